"""Vectorised operations on flat arrays that offsets divide into segments."""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]


def offsets_of(lengths: ArrayLike) -> Array:
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def owners(offsets: Array) -> Array:
    """The segment that each element belongs to."""
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def ranges(first: Array, stop: Array) -> tuple[Array, Array]:
    """The indices of every `range(first[k], stop[k])` laid end to end, and their offsets."""
    lengths = np.maximum(stop - first, 0)
    offsets = offsets_of(lengths)
    index = np.repeat(first - offsets[:-1], lengths)
    index += np.arange(offsets[-1])
    return index, offsets


def covered(first: Array, stop: Array, size: int) -> Array:
    """A mask of the indices that lie in one of the disjoint, ascending ranges."""
    edges = np.concatenate([[0], np.column_stack([first, stop]).ravel(), [size]])
    return np.repeat(np.arange(len(edges) - 1) % 2 == 1, np.diff(edges))


def search(
    values: Array, offsets: Array, segments: Array, queries: Array, side: Literal["left", "right"] = "left"
) -> Array:
    """`np.searchsorted` of each query within its own segment, as an index into `values`."""
    low, high = offsets[segments], offsets[segments + 1]
    while (active := low < high).any():
        middle = (low + high) // 2
        probe = values.take(middle, mode="clip")
        above = active & (probe < queries if side == "left" else probe <= queries)
        low, high = np.where(above, middle + 1, low), np.where(active & ~above, middle, high)
    return low


def extremes(values: Array, offsets: Array) -> tuple[Array, Array]:
    """The first and the last value of each segment, NaN where it is empty."""
    first, last = np.full((2, len(offsets) - 1), np.nan)
    filled = offsets[1:] > offsets[:-1]
    first[filled], last[filled] = values[offsets[:-1][filled]], values[offsets[1:][filled] - 1]
    return first, last


def run_starts(values: Array, offsets: Array) -> Array:
    """A mask of the elements that open a segment or differ from the one before."""
    starts = np.ones(len(values), bool)
    starts[1:] = values[1:] != values[:-1]
    starts[offsets[offsets < len(values)]] = True
    return starts


def run_offsets(starts: Array) -> Array:
    return np.append(np.flatnonzero(starts), len(starts))


def inner_gaps(values: Array, offsets: Array) -> Array:
    """The differences between neighbours of the same segment."""
    inner = offsets[(offsets > 0) & (offsets < len(values))]
    return np.delete(np.diff(values), inner - 1) if len(inner) else np.diff(values)


def sort_order(values: Array, segments: Array, offsets: Array) -> Array:
    """The order that sorts by segment, and within each by value."""
    if len(offsets) == 2:
        return np.argsort(values)
    narrow = segments.astype(np.min_scalar_type(len(offsets)))  # NumPy radix-sorts up to 16 bits
    if len(values) < 200 * len(offsets):
        order = np.argsort(values)
        return order[np.argsort(narrow[order], kind="stable")]
    order = np.argsort(narrow, kind="stable")
    for part in np.split(order, offsets[1:-1]):  # long segments sort faster one by one, in the cache
        part[:] = part[np.argsort(values[part])]
    return order
