"""When each sequence was observed."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from tppnri.errors import InputError
from tppnri.events.ragged import Array, covered, offsets_of, owners, ranges, search

MAX_WINDOWS = 20_000_000


class Windows(NamedTuple):
    """Those of sequence `k` are `offsets[k]:offsets[k + 1]`, disjoint and in order. A sequence may have none."""

    starts: Array
    ends: Array
    offsets: Array

    @classmethod
    def union(cls, sequences: Array, starts: Array, ends: Array, num_sequences: int) -> Windows:
        """From intervals in any order; those of one sequence that touch or overlap are joined."""
        bounds, change = np.concatenate([starts, ends]), np.repeat([1, -1], len(starts))
        owner = np.tile(sequences, 2)
        order = np.lexsort((bounds, owner))  # stable, so at equal times starts come first
        depth = np.cumsum(change[order])
        opens, closes = order[(depth == 1) & (change[order] == 1)], order[depth == 0]
        return cls(bounds[opens], bounds[closes], offsets_of(np.bincount(owner[opens], minlength=num_sequences)))

    @staticmethod
    def check_count(count: int) -> None:
        if count > MAX_WINDOWS:
            raise InputError(f"These events need {count:,} windows; the limit is {MAX_WINDOWS:,}. Use fewer sequences.")

    @property
    def sequences(self) -> Array:
        """The sequence of each window."""
        return owners(self.offsets)

    @property
    def durations(self) -> Array:
        """The observed time of each sequence."""
        return np.bincount(self.sequences, self.ends - self.starts, len(self.offsets) - 1)

    def locate(self, times: Array, offsets: Array) -> tuple[Array, Array]:
        """For each window, the range of the sorted `times` of its sequence that it holds, both ends included."""
        sequences = self.sequences
        return search(times, offsets, sequences, self.starts), search(times, offsets, sequences, self.ends, "right")

    def contain(self, times: Array, offsets: Array) -> Array:
        return covered(*self.locate(times, offsets), len(times))

    def cover_ticks(self, times: Array, offsets: Array, tick: float) -> Windows:
        """Lengthens a window that ends inside the tick of its last event."""
        if not tick or not len(times):
            return self
        first, stop = self.locate(times, offsets)
        needed = times[stop - 1] + tick
        ends = np.where((stop > first) & (needed > self.ends + 1e-6 * tick), needed, self.ends)
        return Windows.union(self.sequences, self.starts, ends, len(offsets) - 1)

    def excerpt(self, sequences: Array, starts: Array, ends: Array) -> Windows:
        """As sequence `k`, the part of the windows of `sequences[k]` from `starts[k]` until `ends[k]`."""
        first, stop = (
            search(self.ends, self.offsets, sequences, starts),
            search(self.starts, self.offsets, sequences, ends),
        )
        self.check_count((stop - first).sum())
        index, offsets = ranges(first, stop)
        part = owners(offsets)
        return Windows(np.maximum(self.starts[index], starts[part]), np.minimum(self.ends[index], ends[part]), offsets)

    def without(self, starts: Array, ends: Array) -> Windows:
        """Takes the same disjoint, ascending periods out of every sequence."""
        open_periods = Windows(np.append(-np.inf, ends), np.append(starts, np.inf), np.array([0, len(starts) + 1]))
        parts = open_periods.excerpt(np.zeros(len(self.starts), int), self.starts, np.nextafter(self.ends, np.inf))
        return Windows(parts.starts, np.minimum(parts.ends, self.ends[parts.sequences]), parts.offsets[self.offsets])
