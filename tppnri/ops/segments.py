"""Between one value per step and one per sequence."""

import torch
from torch import Tensor


def sequence_of_steps(offsets: Tensor, num_steps: int) -> Tensor:
    return torch.searchsorted(offsets, torch.arange(num_steps, device=offsets.device), right=True) - 1


def sum_by_sequence(values: Tensor, offsets: Tensor) -> Tensor:
    """Sums in float64 and in a fixed order; a sequence without steps gives 0."""
    return torch.segment_reduce(values.double(), "sum", offsets=offsets, unsafe=True, initial=0).to(values.dtype)
