"""Tells sequences that a model has seen from others that only share their labels, as when two files count from 0."""

from collections.abc import Sequence

import numpy as np

from tppnri.events.core import Events
from tppnri.events.ragged import Array, extremes, search

# Of unrelated sequences, about half or more cover a landmark of their namesake. Of the same ones, none lacks it.
CONTRADICTING_SHARE = 0.25


def landmarks(events: Events) -> Array:
    """[sequences, 2]: the times of the first and the last event, NaN without events."""
    return np.column_stack(extremes(events.times, events.offsets))


def are_namesakes(events: Events, labels: Sequence[str], marks: Array) -> bool:
    """Whether the sequences with one of these labels pass over its `landmarks` without having an event there."""
    rows = {label: row for row, label in reversed(list(enumerate(labels)))}
    matches = np.array([rows.get(label, -1) for label in events.sequence_labels], np.int64)
    sequences = np.flatnonzero(matches >= 0)
    first, last = landmarks(events)[sequences].T
    contradicts = np.zeros(len(sequences), bool)
    for mark in marks[matches[sequences]].T:
        covers = (first < mark) & (mark < last)
        nearest = search(events.times, events.offsets, sequences[covers], mark[covers] - events.tick / 2)
        contradicts[covers] |= events.times[nearest] > mark[covers] + events.tick / 2
    return bool(contradicts.sum() > CONTRADICTING_SHARE * len(sequences))
