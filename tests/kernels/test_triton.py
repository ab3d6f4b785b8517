"""The Triton kernels, through their driver, against the float64 reference. Every buffer starts as NaN."""

from unittest import mock

import pytest
import torch

from tests.kernels.running import DEVICE, with_kernels
from tests.ops.helpers import assert_near, each_variant, in_float64, make_steps, repeated
from tppnri import ops
from tppnri.errors import InputError
from tppnri.ops import DefaultWeights, PaperWeights, State
from tppnri.ops import triton as driver
from tppnri.ops.check import random_case, values_and_gradients
from tppnri.steps import Steps


def assert_matches_reference(case):
    expected = values_and_gradients(in_float64(case), "reference")
    for name, found in values_and_gradients(case.to(DEVICE, torch.float32), "triton").items():
        assert_near(found, expected[name], name=name)


@pytest.mark.parametrize(
    ("variant", "types", "size", "lengths", "shared"),
    [
        (PaperWeights, 1, 1, [3], True),
        (PaperWeights, 17, 7, [4, 0, 2], False),
        (PaperWeights, 101, 20, [3], True),
        (PaperWeights, 17, 64, [3], True),
        (DefaultWeights, 1, 2, [3], True),
        (DefaultWeights, 17, 6, [4, 0, 2], False),
        (DefaultWeights, 33, 64, [3], True),
    ],
)
@with_kernels
def test_values_and_gradients(variant, types, size, lengths, shared):
    assert_matches_reference(random_case(variant, types, size, lengths, seed=3, shared=shared))


@each_variant
@with_kernels
def test_the_least_scratch_memory_gives_the_same_result(variant):
    """One program takes every sequence and target, sums in float64, and replays from three levels of checkpoints."""
    with mock.patch.multiple(driver, SCRATCH_BYTES=1, FEWEST_TAPE_BITS=1, LONGEST_FLOAT32_SUM=1):
        assert_matches_reference(random_case(variant, 18, 4, [2, 7]))


@each_variant
@with_kernels
def test_huge_and_tiny_gaps_and_overflowing_intensities(variant):
    case = random_case(variant, 5, 4, [0])
    gaps = [(1e-30, 0, 1), (1e9, -1, -1, False), (0.5, 1, 2), (0.0, 3, 0), (1e-9, 2, -1)]
    case = case._replace(steps=make_steps(gaps), mask=torch.zeros(5, dtype=torch.bool))
    if variant is PaperWeights:
        case.weights.slope.abs_().neg_()[0] = 0
        case.weights.self_input.div_(1e9)
    assert_matches_reference(case)
    case.log_base[:3] = torch.tensor([39.5, 300.0, -300.0])
    assert_matches_reference(case._replace(steps=make_steps([(0.3, 0, 1), (0.2, 1, 2)])))


@with_kernels
def test_deep_inhibition_over_six_decades_of_rates():
    case = random_case(DefaultWeights, 3, 32, [0])
    case.weights.rate.copy_(torch.logspace(-3, 3, 16).repeat(2))
    case.weights.response[..., 16:].mul_(10).sub_(0.6)
    steps = make_steps([(1e-4, 0, 1), (0.2, 0, -1), (300.0, 0, -1), (700.0, 0, 0), (2e3, 0, -1)])
    assert_matches_reference(case._replace(steps=steps))


@each_variant
@with_kernels
def test_sliced_and_broadcast_inputs_and_a_gradient_of_stride_zero(variant):
    def every_other(tensor):
        return torch.stack([tensor, torch.zeros_like(tensor)], -1)[..., 0]

    def gradients(backend):
        inputs = list(case.differentiable().values())
        log_intensity, integral, state = ops.run(*case, backend=backend)
        return torch.autograd.grad(log_intensity.sum() + integral.sum() + state.hidden.sum(), inputs)

    case = random_case(variant, 3, 2, [2, 1]).to(DEVICE, torch.float32).map(every_other)
    case = case._replace(
        steps=Steps(*map(every_other, case.steps)),
        state=repeated(State(*(field[:1] for field in case.state)), 2),
        message_weight=case.message_weight.T.expand(2, -1, -1),
    ).map(lambda tensor: tensor.detach().requires_grad_())
    for found, expected in zip(gradients("triton"), gradients("reference"), strict=True):
        assert_near(found, expected)


@each_variant
@pytest.mark.parametrize("lengths", [[], [0, 0]])
@with_kernels
def test_batches_without_steps(variant, lengths):
    case = random_case(variant, 3, 2, lengths).to(DEVICE, torch.float32).map(lambda tensor: tensor.requires_grad_())
    assert ops.run(*case, backend="triton").state.hidden.equal(case.state.hidden)
    values = ops.log_likelihood(*case, backend="triton")
    assert values.tolist() == [0.0] * len(lengths)
    assert not torch.autograd.grad(values.sum(), case.log_base)[0].any()


@with_kernels
def test_steps_that_make_no_sense_give_nan():
    case = random_case(DefaultWeights, 3, 2, [0])
    steps = make_steps([(1.0, 0, 1), (-1.0, 0, 0), (torch.inf, 0, 0), (1.0, 3, 0), (1.0, 0, 10**9)])
    steps.offsets[-1] = 10**9
    terms = ops.run(*case._replace(steps=steps).to(DEVICE, torch.float32), backend="triton")
    assert terms.integral.isnan().tolist() == [False, True, True, True, True]
    assert terms.state.hidden.isfinite().all()


def test_without_a_gpu_the_backend_says_so(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(InputError, match="triton backend cannot run: PyTorch sees no NVIDIA GPU"):
        ops.resolve_backend("triton", "cuda")
