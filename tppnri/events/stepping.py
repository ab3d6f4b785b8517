"""Turns events and windows into the steps that a model walks."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tppnri.events.ragged import Array, covered, extremes, offsets_of, run_starts
from tppnri.events.ties import BLOCK, scramble, sort_ties

if TYPE_CHECKING:
    from tppnri.events.core import Events


class Timeline(NamedTuple):
    """One entry per step, in the user's time."""

    times: Array
    events: Array  # the event that the step scores or applies, or -1
    scores: Array
    applies: Array
    observed: Array  # whether the wait before the step lies in a window
    offsets: Array
    origins: Array  # per sequence, where its first wait begins

    def waits(self) -> Array:
        waits = np.empty_like(self.times)
        np.subtract(self.times[1:], self.times[:-1], out=waits[1:])
        filled = np.diff(self.offsets) > 0
        first = self.offsets[:-1][filled]
        waits[first] = self.times[first] - self.origins[filled]
        return np.maximum(waits, 0, out=waits)


def lay_out(events: Events, seed: int) -> Timeline:
    times, index, scores, applies, offsets = _event_steps(events, seed)
    windows = events.windows
    first, stop = windows.locate(times, offsets)
    observed = covered(first, stop, len(times))
    origins = np.fmin(extremes(times, offsets)[0], extremes(windows.starts, windows.offsets)[0])

    # Every window gets a closing step, and an opening step if an unobserved wait comes before it.
    sequences = windows.sequences
    opening = np.arange(len(first)) > windows.offsets[sequences]
    opening |= first > offsets[sequences]
    wanted = np.column_stack([opening, np.ones_like(opening)]).ravel()
    places = np.column_stack([first, stop]).ravel()[wanted]
    times = np.insert(times, places, np.column_stack([windows.starts, windows.ends]).ravel()[wanted])
    index = np.insert(index, places, -1)
    return Timeline(
        times,
        index,
        np.insert(scores, places, False),
        np.insert(applies, places, False),
        np.insert(observed, places, np.tile([False, True], len(first))[wanted]),
        offsets + offsets_of(1 + opening)[windows.offsets],
        origins,
    )


def _event_steps(events: Events, seed: int) -> tuple[Array, Array, Array, Array, Array]:
    """All events of a tick are scored, each at a random point in it, before any is applied at its end."""
    starts = run_starts(events.times, events.offsets)
    order: Array = np.arange(events.num_events, dtype=np.int32 if events.num_events < 2**30 else np.int64)
    if not events.tick and starts.all():
        return events.times, order, events.scored, starts, events.offsets
    draws = scramble(events.keys, seed)
    tied, sources = sort_ties(starts, draws)
    order[tied] = sources
    scored = events.scored[order]
    apart = scored.copy() if events.tick else np.zeros_like(scored)  # scored by a step of its own
    apart[tied] = scored[tied]
    del tied, sources

    before = np.append(np.zeros(1, order.dtype), np.cumsum(apart, dtype=order.dtype))
    offsets = events.offsets + before[events.offsets]
    # An event is applied after the scoring steps of its own and all earlier ticks.
    places = np.where(np.append(starts[1:], True), before[1:], before[-1])
    places = np.minimum.accumulate(places[::-1])[::-1] + np.arange(len(order), dtype=order.dtype)
    applies = np.zeros(offsets[-1], bool)
    applies[places] = True
    index, scores = np.empty(len(applies), order.dtype), ~applies
    index[places], index[scores] = order, order[apart]
    del before, order
    times = events.times[index]
    if events.tick:
        for first in range(0, len(times), BLOCK):
            part = slice(first, first + BLOCK)
            times[part] += np.where(applies[part], 1, (draws[index[part]] + 0.5) / 2**32) * events.tick
    scores[places] = scored & ~apart
    return times, index, scores, applies, offsets
