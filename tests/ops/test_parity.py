"""The kernels against the float64 reference, on every instruction set that this machine has."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.ops.helpers import (
    INSTRUCTION_SETS,
    assert_kernels_match_reference,
    assert_near,
    each_variant,
    in_float64,
    make_steps,
)
from tppnri import ops
from tppnri.ops import DefaultWeights, PaperWeights, cpu
from tppnri.ops.check import random_case, values_and_gradients


def even_if_needed(variant, size):
    return size + size % 2 if variant is DefaultWeights else size


@each_variant
@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(
    types=st.integers(1, 130),
    size=st.integers(1, 64),
    lengths=st.lists(st.integers(0, 9), min_size=1, max_size=4).filter(any),
    seed=st.integers(0, 2**16),
    shared=st.booleans(),
)
def test_values_and_gradients(variant, types, size, lengths, seed, shared):
    assert_kernels_match_reference(random_case(variant, types, even_if_needed(variant, size), lengths, seed, shared))


@each_variant
@pytest.mark.parametrize(("types", "size"), [(1, 1), (17, 7), (101, 20), (16, 64), (80, 33)])
def test_odd_sizes(variant, types, size):
    assert_kernels_match_reference(random_case(variant, types, even_if_needed(variant, size), [12, 0, 5]))


@each_variant
@pytest.mark.parametrize("gap", [0.0, 1e-30, 1e-9, 1e4, 1e12])
def test_huge_and_tiny_gaps(variant, gap):
    case = random_case(variant, 5, 4, [8, 8])
    case.steps.dt[::3] = gap
    if variant is PaperWeights:
        # Float32 cannot hold exp(slope * gap) or a cell's response to the clock to four digits unless these are tame.
        case.weights.slope.abs_().neg_()[0] = 0
        case.weights.self_input.div_(max(gap, 1))
    assert_kernels_match_reference(case)


@each_variant
def test_overflowing_intensities_follow_one_rule(variant):
    case = random_case(variant, 5, 4, [6])
    case.log_base[:3] = torch.tensor([39.5, 300.0, -300.0])
    case.steps.scored[case.steps.scored == 2] = 0
    assert_kernels_match_reference(case)


def test_deep_inhibition_over_six_decades_of_rates():
    case = random_case(DefaultWeights, 18, 32, [15, 15])
    case.weights.rate.copy_(torch.logspace(-3, 3, 16).repeat(2))
    case.weights.response[..., 16:] *= 10
    case.weights.response[..., 16:] -= 0.6
    case.steps.dt.copy_(10 ** (9 * case.steps.dt - 4))
    assert_kernels_match_reference(case)


def test_empty_log_channels_and_missing_edges_take_the_fast_paths_to_the_same_result():
    case = random_case(DefaultWeights, 40, 8, [9, 4])
    for channels in (case.weights.response, case.weights.common, case.state.hidden):
        channels[..., :32, 4:] = 0
    case.message_weight[:, 16:32] = 0
    assert_kernels_match_reference(case)


@pytest.mark.parametrize(
    ("variant", "types", "length"), [(PaperWeights, 400, 100), (PaperWeights, 3400, 60), (DefaultWeights, 520, 400)]
)
def test_sequences_longer_than_the_tape_match_their_pieces_chained(variant, types, length):
    case = random_case(variant, types, 64 if variant is PaperWeights else 32, [length])
    case.weights.rate.mul_(0.01)
    if variant is DefaultWeights:
        case.update_gate.mul_(0.02), case.weights.response.mul_(0.02), case.weights.common.mul_(0.02)
    case = case.map(lambda tensor: tensor.requires_grad_())

    def gradients(piece):
        state, total = case.state, 0
        for first in range(0, length, piece):
            fields = [field[first : first + piece] for field in case.steps[:4]]
            steps = type(case.steps)(*fields, torch.tensor([0, len(fields[0])]))
            log_intensity, integral, state = ops.run(*case._replace(steps=steps, state=state), backend="cpu")
            total = total + log_intensity.sum() - integral.sum()
        return torch.autograd.grad(total + state.hidden.sum(), list(case.differentiable().values()))

    for name, whole, chained in zip(case.differentiable(), gradients(length), gradients(length // 4), strict=True):
        assert_near(whole, chained, name=name)


def test_more_pieces_than_checkpoints_change_no_gradient():
    """Steps that do nothing stretch the sequence to about 2,700 pieces, for 370 checkpoints."""
    case, spacing = random_case(DefaultWeights, 520, 32, [200]), 5000
    case.weights.rate.mul_(0.01), case.update_gate.mul_(0.02), case.weights.response.mul_(0.02)
    case = case.map(lambda tensor: tensor.requires_grad_())
    padded = zip(case.steps[:4], (0, 0, -1, -1), strict=True)
    fields = [torch.nn.functional.pad(field[:, None], (0, spacing - 1), value=x).flatten() for field, x in padded]
    stretched = case._replace(steps=type(case.steps)(*fields, case.steps.offsets * spacing))
    found, expected = (
        torch.autograd.grad(ops.log_likelihood(*each, backend="cpu").sum(), list(case.differentiable().values()))
        for each in (stretched, case)
    )
    for name, *gradients in zip(case.differentiable(), found, expected, strict=True):
        assert_near(*gradients, 1e-5, name)


@each_variant
def test_nan_left_in_scratch_memory_by_one_call_does_not_reach_the_next(variant):
    poison = random_case(variant, 48, 20, [30]).map(lambda tensor: torch.full_like(tensor, torch.nan))
    for instruction_set in INSTRUCTION_SETS:
        with cpu.using(instruction_set):
            assert values_and_gradients(poison, "cpu")["integral"].isnan().any()
    assert_kernels_match_reference(random_case(variant, 19, 6, [9, 4]))


@each_variant
@pytest.mark.parametrize("shared", [True, False])
@pytest.mark.parametrize("loss_weights", [[-0.5, -0.5, -0.5], [1.0, 2.0, -3.0]], ids=["equal", "unequal"])
def test_log_likelihood_under_any_weighting_of_sequences(variant, shared, loss_weights):
    def value_and_gradients(case, backend):
        case = case.map(lambda tensor: tensor.detach().requires_grad_())
        values = ops.log_likelihood(*case, backend=backend)
        loss = values @ values.new_tensor(loss_weights)
        return values, *torch.autograd.grad(loss, list(case.differentiable().values()))

    case = random_case(variant, 19, 6, [7, 0, 12], shared=shared)
    expected = value_and_gradients(in_float64(case), "reference")
    for found, wanted in zip(value_and_gradients(case, "cpu"), expected, strict=True):
        assert_near(found, wanted)
    with torch.no_grad():
        assert_near(ops.log_likelihood(*case, backend="cpu"), expected[0])


@each_variant
@pytest.mark.parametrize("instruction_set", INSTRUCTION_SETS)
def test_forward_only_calls(variant, instruction_set):
    case = random_case(variant, 21, 6, [9, 0, 14], shared=False)
    left_out = {"events": torch.tensor([20, 0, 8, 9, 3, 22, 3]), "horizon": 6, "max_lag": 1.7}

    def results(case, backend):
        trace = ops.trace(*case, backend=backend, hidden=True)
        tables = trace.log_intensity.exp(), trace.integral, trace.hidden, *trace.state
        return *tables, *ops.compensators(*case, backend=backend), *ops.leave_out(*case, backend=backend, **left_out)

    with cpu.using(instruction_set):
        for found, expected in zip(results(case, "cpu"), results(in_float64(case), "reference"), strict=True):
            assert_near(found, expected)


@each_variant
@pytest.mark.parametrize("lengths", [[], [0], [0, 0]])
def test_batches_without_steps(variant, lengths):
    case = random_case(variant, 3, 2, lengths).map(lambda tensor: tensor.requires_grad_())
    assert case.steps.offsets.equal(make_steps(*[[]] * len(lengths)).offsets)
    for backend in ("cpu", "reference"):
        assert ops.run(*case, backend=backend).state.hidden.equal(case.state.hidden)
        assert ops.compensators(*case, backend=backend).totals.equal(torch.zeros(len(lengths), 3).double())
        values = ops.log_likelihood(*case, backend=backend)
        assert values.tolist() == [0.0] * len(lengths)
        assert not torch.autograd.grad(values.sum(), case.log_base)[0].any()


@each_variant
def test_gradcheck_of_the_reference(variant):
    case = in_float64(random_case(variant, 3, 2, [3, 2]))
    # The quadrature's nodes are constants to autograd, which is exact only as far as the quadrature is.
    case.weights.rate.clamp_(max=2)

    def run(*tensors):
        replacements = iter(tensors)
        log_intensity, integral, state = ops.run(*case.map(lambda _: next(replacements)), backend="reference")
        return log_intensity, integral, state.hidden

    assert torch.autograd.gradcheck(run, [tensor.requires_grad_() for tensor in case.differentiable().values()])
