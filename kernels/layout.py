"""What the walk hands to a variant's equations, and how they reach memory. D types, hidden size H."""

from typing import Any, NamedTuple

import triton
import triton.language as tl


class Shape(NamedTuple):
    """Fixed when a kernel is compiled."""

    size: int  # H
    channels: int  # columns of a tile: a power of two that holds H, or half of it in the default variant
    targets: int  # rows of a tile
    taped: int  # [D, H] arrays per slot of the tape


class Sequence(NamedTuple):
    """One sequence's parameters, and the targets that this program looks after."""

    weights: Any  # Packed or DefaultWeights, of pointers
    message_weight: tl.tensor  # to [D, D]
    update_gate: tl.tensor  # to [D, D]
    log_base: tl.tensor  # to [D]
    mask: tl.tensor  # to [D]
    types: tl.tensor
    first: tl.tensor
    stop: tl.tensor


class Sums(NamedTuple):
    """Where gradients add up. No other program touches these elements, so the order is fixed."""

    hidden: tl.tensor  # to [D, H]: the gradient of the state, as far back as the walk has come
    message_weight: tl.tensor
    update_gate: tl.tensor
    log_base: tl.tensor
    weights: Any  # of the first group of sequences
    group: tl.tensor  # the offset from there to this program's


class Step(NamedTuple):
    dt: tl.tensor  # 0 if not observed
    start: tl.tensor  # the time since the last applied event, as the step begins
    end: tl.tensor  # and as it ends
    clock: tl.tensor  # as it ends
    scored: tl.tensor  # negative for none, or for an input
    applied: tl.tensor  # int64; negative for none


@triton.jit
def add_to(pointer, value, mask):
    tl.store(pointer, tl.load(pointer, mask, 0) + value, mask)


@triton.jit
def tile_of(sequence, first, columns: tl.constexpr, SHAPE: tl.constexpr):
    """The targets from `first` on, which of them exist, and the offsets and mask of their first columns in [D, H]."""
    target, channel = first + tl.arange(0, SHAPE.targets), tl.arange(0, SHAPE.channels)
    exists = target < sequence.stop
    return target, exists, target[:, None] * SHAPE.size + channel, exists[:, None] & (channel < columns)


@triton.jit
def is_modelled(sequence, target, exists):
    return tl.load(sequence.mask + target, exists, 1) == 0


@triton.jit
def copy_state(sequence, origin, destination, SHAPE: tl.constexpr):
    block: tl.constexpr = SHAPE.targets * SHAPE.channels
    done, stop = sequence.first * SHAPE.size, sequence.stop * SHAPE.size
    while done < stop:
        at = done + tl.arange(0, block)
        tl.store(destination + at, tl.load(origin + at, at < stop), at < stop)
        done += block
