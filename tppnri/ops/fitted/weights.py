"""The default variant's weights, for the pairs that have any."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from tppnri.errors import InputError
from tppnri.ops.types import DefaultWeights

HALF_CHANNELS = 16  # as in csrc/cpu/sparse/task.h


@dataclass(frozen=True, eq=False)
class SparseWeights:
    """`DefaultWeights` with message weights of 1 and no forget gate. A pair is listed once at most.

    As in every fitted model, the additive channels never add up to less than 0, nor the log channels to more.
    """

    rate: Tensor  # [H] float32
    source: Tensor  # [pairs] int64
    target: Tensor  # [pairs] int64
    response: Tensor  # [pairs, H] float32
    common: Tensor  # [D, H] float32

    def __post_init__(self) -> None:
        """The kernels trust all this, and it may come from a file."""
        size, pairs, real, whole = self.rate.numel(), self.source.numel(), torch.float32, torch.int64
        shapes = (size,), (pairs,), (pairs,), (pairs, size), (self.num_types, size)
        expected = list(zip(shapes, (real, whole, whole, real, real), strict=True))
        if [(tensor.shape, tensor.dtype) for tensor in self._asdict().values()] != expected:
            raise InputError("The weights have shapes or number types that do not fit each other. Fit again.")
        if size % 2 or not 0 < size <= 2 * HALF_CHANNELS:
            raise InputError(f"A fitted model has an even number of channels up to {2 * HALF_CHANNELS}, not {size}.")
        if any(((end < 0) | (end >= self.num_types)).any() for end in (self.source, self.target)):
            raise InputError(f"The weights list a pair outside their {self.num_types} types. Fit again.")

    @classmethod
    def from_dense(cls, weights: DefaultWeights) -> Self:
        source, target = weights.response.any(-1).nonzero(as_tuple=True)
        return cls(weights.rate, source, target, weights.response[source, target], weights.common)

    def to_dense(self) -> DefaultWeights:
        response = self.common.new_zeros(self.num_types, *self.common.shape)
        response[self.source, self.target] = self.response
        return DefaultWeights(self.rate, response, self.common)

    def _asdict(self) -> dict[str, Tensor]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def num_types(self) -> int:
        return len(self.common)

    def only(self, kept: Tensor) -> Self:
        """With the pairs of a mask."""
        return replace(self, source=self.source[kept], target=self.target[kept], response=self.response[kept])

    def places(self, source: Tensor, target: Tensor) -> Tensor:
        """Where each of these pairs is listed, or -1."""
        return find_pairs(self.source * self.num_types + self.target, source * self.num_types + target)

    @cached_property
    def packed(self) -> list[Tensor]:
        """The arrays that `SparseProblem` of csrc/cpu/sparse/task.h adds, in its order."""
        types, half = self.num_types, len(self.rate) // 2
        source = torch.cat([self.source, torch.full((types,), types)])
        target = torch.cat([self.target, torch.arange(types)])
        additive, logarithmic = torch.cat([self.response, self.common]).chunk(2, 1)

        def grouped(by: Tensor, other: Tensor, response: Tensor) -> list[Tensor]:
            listed = response.any(1).nonzero()[:, 0]
            keys, order = (by[listed] * (types + 1) + other[listed]).sort()
            offsets = torch.searchsorted(keys, torch.arange(types + 2) * (types + 1))
            padded = torch.nn.functional.pad(response[listed[order]], (0, HALF_CHANNELS - half))
            return [offsets, other[listed[order]].int(), padded.contiguous()]

        rate = self.rate.view(2, half)[:, torch.arange(HALF_CHANNELS).clamp(max=half - 1)].contiguous()
        by_source = *grouped(source, target, additive), *grouped(source, target, logarithmic)
        return [rate, *grouped(target, source, additive), *by_source]


def find_pairs(listed: Tensor, asked: Tensor) -> Tensor:
    """The place in `listed` of each key in `asked`, or -1."""
    keys, order = torch.cat([listed, torch.tensor([torch.iinfo(torch.int64).max])]).sort()
    found = torch.searchsorted(keys, asked)
    return torch.where(keys[found] == asked, order[found], -1)
