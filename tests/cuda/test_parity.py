"""The CUDA kernels against the float64 reference, through the public op."""

import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.cuda.helpers import assert_matches_reference, case_of, gradients, results, trainable
from tests.ops.helpers import assert_near, each_variant, in_float64, repeated
from tppnri import ops
from tppnri.ops import DefaultWeights, PaperWeights, State, cuda
from tppnri.steps import Steps


@each_variant
@settings(
    max_examples=20,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    types=st.integers(1, 70),
    size=st.integers(1, 64),
    lengths=st.lists(st.integers(0, 5), min_size=1, max_size=3).filter(any),
    seed=st.integers(0, 2**16),
    shared=st.booleans(),
)
def test_random_shapes(device, variant, types, size, lengths, seed, shared):
    assert_matches_reference(case_of(variant, types, size, lengths, seed=seed, shared=shared), device)


@each_variant
@pytest.mark.parametrize(("types", "size"), [(1, 1), (17, 7), (100, 20), (101, 20), (32, 64), (70, 33), (530, 3)])
def test_odd_sizes_full_blocks_and_several_tiles(device, variant, types, size):
    assert_matches_reference(case_of(variant, types, size, [5, 0, 2]), device)


@each_variant
@pytest.mark.parametrize("shared", [True, False])
@pytest.mark.parametrize("budget", [1, 2**15, 2**30], ids=["none", "tight", "ample"])
def test_blocks_that_walk_several_sequences_in_pieces(device, monkeypatch, variant, shared, budget):
    monkeypatch.setattr(cuda, "SCRATCH_BUDGET", budget)
    assert_matches_reference(case_of(variant, 6, 4, [13, 1, 0, 4, 21, 2, 3, 8] * 3, shared=shared), device)


@each_variant
def test_pieces_of_several_tiles(device, monkeypatch, variant):
    monkeypatch.setattr(cuda, "SCRATCH_BUDGET", 1)
    assert_matches_reference(case_of(variant, 33, 64, [7, 3], shared=False), device)


@each_variant
@pytest.mark.parametrize("gap", [0.0, 1e-30, 1e-9, 1e4, 1e12])
def test_huge_and_tiny_gaps(device, variant, gap):
    case = case_of(variant, 5, 4, [8, 8])
    case.steps.dt[::3] = gap
    if variant is PaperWeights:
        # Float32 cannot hold exp(slope * gap) or a cell's response to the clock to four digits unless these are tame.
        case.weights.slope.abs_().neg_()[0] = 0
        case.weights.self_input.div_(max(gap, 1))
    assert_matches_reference(case, device)


@each_variant
def test_overflowing_intensities_follow_one_rule(device, variant):
    case = case_of(variant, 5, 4, [6])
    case.log_base[:3] = torch.tensor([39.5, 300.0, -300.0])
    case.steps.scored[case.steps.scored == 2] = 0
    assert_matches_reference(case, device)


def test_deep_inhibition_over_six_decades_of_rates(device):
    case = case_of(DefaultWeights, 18, 32, [15, 15])
    case.weights.rate.copy_(torch.logspace(-3, 3, 16).repeat(2))
    case.weights.response[..., 16:].mul_(10).sub_(0.6)
    case.steps.dt.copy_(10 ** (9 * case.steps.dt - 4))
    assert_matches_reference(case, device)


def test_empty_log_channels_take_the_fast_path_to_the_same_result(device):
    case = case_of(DefaultWeights, 40, 32, [9, 4])
    for channels in (case.weights.response, case.weights.common, case.state.hidden):
        channels[..., :30, 16:] = 0
    assert_matches_reference(case, device)


@each_variant
@pytest.mark.parametrize("lengths", [[], [0], [0, 0]])
def test_batches_without_steps(device, variant, lengths):
    case = case_of(variant, 3, 2, lengths)
    found = results(case, device)
    assert found["final_hidden"].equal(case.state.hidden.double())
    assert found["clock"].equal(case.state.clock)
    assert found["hidden"].all()
    assert not any(found[name].any() for name in case.differentiable() if name != "hidden")


@each_variant
def test_sliced_and_broadcast_inputs_and_a_gradient_of_stride_zero(device, variant):
    def every_other(tensor):
        return torch.stack([tensor, torch.zeros_like(tensor)], -1)[..., 0]

    def of_sum(case, backend):
        case = case.map(every_other)
        case = case._replace(
            steps=Steps(*map(every_other, case.steps)),
            message_weight=case.message_weight.T.expand(2, -1, -1),
            state=repeated(State(*(field[:1] for field in case.state)), 2),
            mask=every_other(case.mask),
        )
        log_intensity, integral, state = ops.run(*case, backend=backend)
        return gradients(log_intensity.sum() + integral.sum() + state.hidden.sum(), case)

    case = case_of(variant, 9, 6, [5, 4])
    expected = of_sum(in_float64(trainable(case, "cpu")), "reference")
    for found, wanted in zip(of_sum(trainable(case, device), "cuda"), expected, strict=True):
        assert_near(found, wanted)


@each_variant
@pytest.mark.parametrize("shared", [True, False])
def test_gradients_of_some_inputs_only(device, variant, shared):
    case = trainable(case_of(variant, 5, 4, [6, 3], shared=shared), device)
    expected = gradients(ops.log_likelihood(*case, backend="cuda").sum(), case)
    for (name, only), wanted in zip(case.differentiable().items(), expected, strict=True):
        frozen = case.map(lambda tensor, only=only: tensor if tensor is only else tensor.detach())
        (found,) = torch.autograd.grad(ops.log_likelihood(*frozen, backend="cuda").sum(), only)
        assert found.cpu().equal(wanted), name
