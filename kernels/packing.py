"""The paper variant's weights as two zero-padded arrays.

A kernel then reaches every matrix at a fixed offset from one pointer, without masks. With a pointer per weight, the
addresses alone overflowed the registers.
"""

from itertools import accumulate
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from tppnri.ops.arguments import weight_shapes
from tppnri.ops.types import PaperWeights

# How many H by H blocks, or rows of H, each weight has.
_MATRICES = {"self_hidden": 3, "message_source": 1, "message_target": 1, "affect_input": 3, "affect_hidden": 3}
_VECTORS = {"rate": 1, "self_input": 3, "self_input_bias": 3, "self_hidden_bias": 3, "message_bias": 1}
_VECTORS |= {"affect_input_bias": 3, "affect_hidden_bias": 3, "readout": 1}

FIRST_BLOCK = {
    name: first
    for blocks in (_MATRICES, _VECTORS)
    for name, first in zip(blocks, accumulate(blocks.values(), initial=0), strict=False)
}


class Packed(NamedTuple):
    matrices: Tensor  # [blocks, channels, channels]: output, input
    transposed: Tensor  # the same as input, output: read the other way, threads would queue for one memory bank
    vectors: Tensor  # [blocks, channels]
    slope: Tensor  # [D]


def pack(weights: PaperWeights, channels: int) -> Packed:
    size = len(weights.rate)
    matrices = torch.cat([getattr(weights, name) for name in _MATRICES]).reshape(-1, size, size)
    vectors = torch.cat([getattr(weights, name).flatten() for name in _VECTORS]).view(-1, size)
    margin = (0, channels - size)
    matrices = pad(matrices, 2 * margin)
    return Packed(matrices, matrices.mT.contiguous(), pad(vectors, margin), weights.slope)


def unpack(packed: Packed, size: int) -> PaperWeights:
    """No two of the results share memory, as torch asks of an op's outputs."""
    shapes = dict(zip(PaperWeights._fields, weight_shapes(PaperWeights, len(packed.slope), size), strict=True))
    found = {"slope": packed.slope}
    for blocks, values in ((_MATRICES, packed.matrices[:, :size, :size]), (_VECTORS, packed.vectors[:, :size])):
        parts = torch.split_with_sizes_copy(values.contiguous(), list(blocks.values()))
        found |= {name: part.view(shapes[name]) for name, part in zip(blocks, parts, strict=True)}
    return PaperWeights(**found)
