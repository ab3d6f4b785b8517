import torch

from tests.ops.helpers import assert_near, in_float64
from tppnri.ops import DefaultWeights
from tppnri.ops.check import random_case, values_and_gradients


def case_of(variant, types, size, lengths, **options):
    return random_case(variant, types, size + size % 2 if variant is DefaultWeights else size, lengths, **options)


def results(case, device):
    return values_and_gradients(case.to(device, torch.float32), "cuda")


def assert_matches_reference(case, device):
    expected = values_and_gradients(in_float64(case), "reference")
    for name, found in results(case, device).items():
        assert_near(found, expected[name], name=name)


def trainable(case, device):
    return case.to(device, torch.float32).map(lambda tensor: tensor.detach().requires_grad_())


def gradients(loss, case):
    return [gradient.cpu() for gradient in torch.autograd.grad(loss, list(case.differentiable().values()))]
