from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import stats

from tests.ops.helpers import INSTRUCTION_SETS, assert_near, make_steps, repeated
from tppnri import InputError
from tppnri.ops import DefaultWeights, State, cpu
from tppnri.ops.fitted import DenseOp, SparseOp, SparseWeights


def sparse_op(types, half=16, seed=0):
    """Delayed responses, whose channels have both signs, with inhibition, a common response and one input."""
    generator = torch.Generator().manual_seed(seed)

    def some(share, *shape):
        return torch.rand(shape, generator=generator) * (torch.rand(*shape[:-1], 1, generator=generator) < share)

    rate = torch.logspace(1.3, -0.7, half)
    peaked = some(min(3 / types, 1), types + 1, types, half) * 0.4 / half
    peaked[types] /= types
    additive = peaked.clone()
    additive[..., :-1] -= peaked[..., 1:] * rate[1:] / rate[:-1]
    additive[..., 1:] += peaked[..., 1:] * 0.5
    lowering = -some(min(2 / types, 1), types + 1, types, half) * 2 / half
    lowering[types] /= types
    response = torch.cat([additive, lowering], 2)
    weights = SparseWeights.from_dense(DefaultWeights(rate.repeat(2), response[:types], response[types]))
    return SparseOp(weights, torch.arange(types) == 1)


def reference(op):
    ones = torch.ones(len(op.mask), len(op.mask))
    weights = DefaultWeights(*(weight.double() for weight in op.weights.to_dense()))
    return DenseOp(weights, ones, 0 * ones, op.mask, "reference")


def start_of(op, sequences, shared):
    generator, (types, size) = torch.Generator().manual_seed(1), op.weights.common.shape
    rows = 1 if shared else sequences
    hidden = torch.rand(rows, types, 2, size // 2, generator=generator) * torch.tensor([[1.0], [-1.0]]) / size
    hidden[:, ::2, 1] = 0
    times = torch.rand(2, sequences, generator=generator).double()
    log_base = torch.rand(rows, types, generator=generator) - 2
    return log_base.expand(sequences, -1), State(hidden.flatten(2).expand(sequences, -1, -1), *times)


def random_steps(types, lengths):
    """With ties, history, steps that only read, and waits outside the windows."""
    rng = np.random.default_rng(0)

    def kind():
        return int(rng.integers(types)) if rng.random() < 0.8 else -1

    def step():
        return np.exp(rng.uniform(-6, 1)) * (rng.random() < 0.9), kind(), kind(), rng.random() < 0.8

    return make_steps(*([step() for _ in range(length)] for length in lengths))


def results(op, *arguments):
    scores, readings = op.score(*arguments, by_type=True, keep_state=True), op.read(*arguments)
    modelled = (arguments[0].scored >= 0) & ~op.mask[arguments[0].scored]
    found = {"log_intensity": scores.log_intensity, "integral": scores.integral, "totals": scores.totals}
    found |= {"compensator": scores.compensator[modelled], "rates": readings.log_intensity.exp()}
    return found | {"integrals": readings.integral, "read": readings.state.hidden, **scores.state._asdict()}


@pytest.mark.parametrize(("types", "half", "shared"), [(1, 1, True), (3, 5, False), (20, 16, True), (37, 16, False)])
def test_the_sparse_kernels_match_the_dense_reference(types, half, shared):
    op = sparse_op(types, half)
    arguments = random_steps(types, [90, 0, 1, 40]), *start_of(op, 4, shared)
    expected = results(reference(op), *arguments)
    for instruction_set in INSTRUCTION_SETS:
        with cpu.using(instruction_set):
            for name, found in results(op, *arguments).items():
                assert_near(found, expected[name], name=f"{name} on {instruction_set}")


@pytest.mark.parametrize("lengths", [[12_000], [600] * 20])
def test_threads_change_nothing(set_threads, lengths):
    op = sparse_op(37)
    arguments, found = (random_steps(37, lengths), *start_of(op, len(lengths), False)), []
    for threads in (1, 3):
        set_threads(threads)
        drawn = op.sample(torch.full((len(lengths),), 5.0), *arguments[1:], max_events=10_000, seed=0, tick=0.0)
        found.append({**results(op, *arguments), **drawn._asdict()})
    torch.testing.assert_close(*found, rtol=0, atol=0)


@pytest.mark.parametrize("tick", [0.0, 0.4])
@pytest.mark.parametrize("instruction_set", INSTRUCTION_SETS)
def test_samples_are_distributed_as_those_of_the_dense_kernel(tick, instruction_set):
    op, sequences = sparse_op(5), 4000
    log_base, state = start_of(op, 1, True)
    state = state._replace(hidden=state.hidden * 8)
    arguments = torch.full((sequences,), 6.0), log_base.expand(sequences, -1) + 1, repeated(state, sequences)
    dense = replace(reference(op), weights=op.weights.to_dense(), backend="cpu")
    expected = dense.sample(*arguments, max_events=1000, seed=1, tick=tick)
    with cpu.using(instruction_set):
        found = op.sample(*arguments, max_events=1000, seed=0, tick=tick)

    def counts(drawn):
        """[sequences, types and periods]"""
        owner, period = torch.repeat_interleave(drawn.offsets.diff()), (drawn.times / 6).sqrt().mul(3).long()
        return np.bincount(owner * 15 + drawn.types * 3 + period, minlength=15 * sequences).reshape(sequences, 15)

    assert not counts(found)[:, 3:6].any() and len(found.times) > 10 * sequences
    drawable = np.r_[0:3, 6:15]
    assert stats.ttest_ind(counts(found)[:, drawable], counts(expected)[:, drawable]).pvalue.min() > 1e-3
    gaps = [drawn.times.diff()[drawn.offsets[:-1][drawn.offsets.diff() > 3] + 2] for drawn in (found, expected)]
    assert stats.ks_2samp(*gaps).pvalue > 1e-3


@pytest.mark.parametrize(
    "change",
    [
        lambda weights: {"source": weights.source + 1},
        lambda weights: {"target": weights.target - 1},
        lambda weights: {"response": weights.response[1:]},
        lambda weights: {"common": weights.common.double()},
    ],
)
def test_weights_that_a_kernel_would_misread_are_refused(change):
    weights = sparse_op(3).weights
    with pytest.raises(InputError, match="weights"):
        replace(weights, **change(weights))
