"""Selecting, joining, splitting and cutting sequences."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from tppnri.errors import InputError
from tppnri.events.ragged import Array, extremes, offsets_of, owners, ranges, run_starts, search
from tppnri.events.ties import scramble
from tppnri.events.windows import Windows
from tppnri.events.wording import show_labels, show_time

if TYPE_CHECKING:
    from tppnri.events.core import Events

Columns = dict[str, Any]
PER_EVENT = ("times", "types", "rows", "scored", "keys")
FEW_SEQUENCES = 100


def _gather(events: Events, sequences: Array, first: Array, stop: Array, windows: Windows) -> Events:
    index: Array | slice
    if len(first) == 1:  # a view, since one sequence may fill the memory
        index, offsets = slice(first[0], stop[0]), offsets_of(np.maximum(stop - first, 0))
    else:
        index, offsets = ranges(first, stop)
    labels = tuple(events.sequence_labels[sequence] for sequence in sequences.tolist())
    columns = {name: getattr(events, name)[index] for name in PER_EVENT}
    return replace(events, offsets=offsets, windows=windows, sequence_labels=labels, **columns)


def select(events: Events, sequences: Array) -> Events:
    starts, ends, offsets = events.windows
    index, offsets = ranges(offsets[sequences], offsets[sequences + 1])
    windows = Windows(starts[index], ends[index], offsets)
    return _gather(events, sequences, events.offsets[sequences], events.offsets[sequences + 1], windows)


def excerpt(events: Events, sequences: Array, since: Array, starts: Array, ends: Array) -> Events:
    """Per entry of `sequences`, what it holds from its start until its end, and history back to `since`."""
    first, stop = (search(events.times, events.offsets, sequences, bound) for bound in (since, ends))
    part = _gather(events, sequences, first, stop, events.windows.excerpt(sequences, starts, ends))
    return replace(part, scored=part.scored & (part.times >= np.repeat(starts, np.diff(part.offsets))))


def concatenate(batch: Sequence[Events]) -> Events:
    if not batch:
        raise InputError("There are no events to collate.")
    if any(part.labels != batch[0].labels for part in batch):
        raise InputError(
            "Events with different types cannot be collated. Build them with the same num_types or labels."
        )
    if any(part.tick != batch[0].tick for part in batch):
        raise InputError("Events with different ticks cannot be collated. Build them with the same tick.")
    starts, ends, window_offsets = zip(*(part.windows for part in batch), strict=True)
    columns: Columns = {name: np.concatenate([getattr(part, name) for part in batch]) for name in PER_EVENT}
    return replace(
        batch[0],
        offsets=_join_offsets([part.offsets for part in batch]),
        windows=Windows(np.concatenate(starts), np.concatenate(ends), _join_offsets(window_offsets)),
        sequence_labels=tuple(label for part in batch for label in part.sequence_labels),
        **columns,
    )


def _join_offsets(pieces: Sequence[Array]) -> Array:
    return offsets_of(np.concatenate([np.diff(offsets) for offsets in pieces]))


def split(events: Events, share: float, seed: int, by: str | None) -> tuple[Events, Events]:
    if not 0 < share < 1:
        raise InputError(f"The validation share must lie between 0 and 1, not {share}.")
    if by not in (None, "sequence", "time"):
        raise InputError(f"Events are split by 'sequence' or by 'time', not by {by!r}.")
    every = np.arange(len(events))
    if events.num_scored < 2:
        raise InputError(f"Too few events are scored ({events.num_scored}) to hold some out for validation.")
    if by == "sequence" or (by is None and len(events) >= FEW_SEQUENCES):
        keys = np.where(np.diff(events.offsets) > 0, events.keys.take(events.offsets[:-1], mode="clip"), 0)
        empties = np.cumsum(np.diff(events.offsets) == 0) * (np.diff(events.offsets) == 0)
        order = np.argsort(scramble(keys + empties, seed), kind="stable")
        held = min(max(round(share * len(events)), 1), len(events) - 1)
        train, validation = select(events, np.sort(order[held:])), select(events, np.sort(order[:held]))
    else:
        cuts, forever = _cut_times(events, 1 - share), np.full(len(events), np.inf)
        train = excerpt(events, every, -forever, -forever, cuts)
        validation = excerpt(events, every, -forever, cuts, forever)
    if not train.num_scored or not validation.num_scored:
        if by is None and 1 < len(events) < FEW_SEQUENCES:  # sequences too short to be split in time
            return split(events, share, seed, "sequence")
        raise InputError(
            f"Holding out {share:.0%} leaves no event to {'validate' if train.num_scored else 'train'} on. "
            "Give more events, windows that fit them, or separate validation events."
        )
    return train, validation


def _cut_times(events: Events, share: float) -> Array:
    """Per sequence, when `share` of its observed time has passed; never inside the tick of an event."""
    windows, every = events.windows, np.arange(len(events))
    elapsed = np.append(0, np.cumsum(windows.ends - windows.starts))
    goal = elapsed[windows.offsets[:-1]] + share * windows.durations
    window = np.minimum(search(elapsed[1:], windows.offsets, every, goal), windows.offsets[1:] - 1)
    cuts = np.where(np.diff(windows.offsets) > 0, windows.starts[window] + goal - elapsed[window], np.inf)
    previous = search(events.times, events.offsets, every, cuts + 1e-6 * events.tick, "right") - 1
    inside = (previous >= events.offsets[:-1]) & (events.times[previous] + events.tick * (1 - 1e-6) > cuts)
    return np.where(inside, events.times[previous], cuts)


def cut(events: Events, length: int, history: float, max_history: int | None) -> Events:
    return excerpt(events, *cut_bounds(events, length, history, max_history))


def cut_bounds(events: Events, length: int, history: float, max_history: int | None) -> tuple[Array, ...]:
    """The arguments of `excerpt`, with one entry per piece."""
    if length < 1 or not history >= 0:
        raise InputError("Pieces need a length of at least 1, and a history that is not negative.")
    sizes = np.diff(events.offsets)
    counts = np.maximum(-(-sizes // length), 1)
    place, offsets = ranges(np.zeros_like(counts), counts)
    sequences = owners(offsets)
    first = events.offsets[sequences] + place * sizes[sequences] // counts[sequences]
    times = np.append(events.times, np.inf)
    starts = np.where(place > 0, times[first], -np.inf)
    distinct = run_starts(starts, offsets)  # a piece never begins inside a tie
    sequences, starts, first, place = sequences[distinct], starts[distinct], first[distinct], place[distinct]
    ends = np.where(np.roll(place, -1) > 0, np.roll(starts, -1), np.inf)
    since = starts - history
    if max_history is not None:
        oldest = times[np.maximum(first - max_history, events.offsets[sequences])]
        since = np.where(place > 0, np.maximum(since, oldest), since)
    return sequences, since, starts, ends


def prepend(events: Events, earlier: Events) -> Events:
    known = set(events.labels)
    labels = events.labels + tuple(label for label in earlier.labels if label not in known)
    events, earlier = events.relabel(labels), earlier.relabel(labels)
    places = {label: place for place, label in enumerate(earlier.sequence_labels)}
    matches = np.array([places.get(label, -1) for label in events.sequence_labels], np.int64)
    if (matches < 0).all():
        raise InputError(
            f"The history has none of the sequences {show_labels(events.sequence_labels)}; it has "
            f"{show_labels(earlier.sequence_labels)}. Read both with the same sequence column."
        )
    if not earlier.num_events:
        return events
    found = matches >= 0
    first, stop = earlier.offsets[matches * found], earlier.offsets[(matches + 1) * found]
    first = np.minimum(first, stop)
    opens = extremes(events.windows.starts, events.windows.offsets)[0]
    begins = extremes(events.times, events.offsets)[0]
    last = np.where(stop > first, earlier.times[stop - 1], -np.inf)
    # A sequence that already begins with history, such as the later part of a split, needs only what came before.
    holds_history = np.append(~events.scored, False)[events.offsets[:-1]] & (last >= begins) & (last <= opens)
    stop = np.where(holds_history, search(earlier.times, earlier.offsets, matches * found, begins), stop)
    if (overlap := (last > opens) | ((last > begins) & ~holds_history)).any():
        bad = overlap.argmax()
        until, start = (show_time(times[bad], events.dated) for times in (last, np.fmin(opens, begins)))
        raise InputError(
            f"The history of sequence {events.sequence_labels[bad]!r} goes on until {until}, past the start of the "
            f"events that should follow it ({start}). Give a history that ends earlier, or a later start."
        )
    index, offsets = ranges(first, stop)
    at = np.repeat(events.offsets[:-1], np.diff(offsets))
    added = {name: getattr(earlier, name)[index] for name in PER_EVENT} | {"scored": False}
    columns: Columns = {name: np.insert(getattr(events, name), at, values) for name, values in added.items()}
    return replace(events, offsets=events.offsets + offsets, **columns)
