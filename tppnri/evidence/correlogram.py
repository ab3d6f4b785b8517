"""How often one type occurs around the events of another, with no model involved."""

import math
from typing import NamedTuple

import numpy as np

from tppnri.events import Events
from tppnri.events.ragged import Array, owners, ranges, search

BINS_AFTER, SHARE_BEFORE = 24, 1 / 3
MOST_SOURCES, MOST_PAIRS = 4000, 200_000


class Correlogram(NamedTuple):
    lags: Array  # [bins + 1] edges, in the user's time unit. The bin around 0 holds the ties, and its rate is NaN.
    rate: Array  # [bins] scored target events per unit of observed time; NaN where none was observed
    usual_rate: float  # the target's mean rate in the sequences of the source events
    sources: int  # how many of them were used


def correlogram(events: Events, source: int, target: int, reach: float, rng: np.random.Generator) -> Correlogram:
    """Lags up to about `reach`, and a third as far back. Both types must occur. Bins hold whole ticks."""
    tick = events.tick
    width = math.ceil(reach / BINS_AFTER / tick) * tick if tick else reach / BINS_AFTER
    after = max(round(reach / width), 6)
    before = math.ceil(after * SHARE_BEFORE)
    # A timestamp stands for the whole tick that begins at it.
    bounds = np.concatenate([np.arange(-before, 1) * width, tick + np.arange(after + 1) * width])
    lags = bounds - tick / 2

    targets = np.flatnonzero((events.types == target) & events.scored)
    target_times, offsets = events.times[targets], np.searchsorted(targets, events.offsets)
    sources = np.flatnonzero(events.types == source)
    sources = rng.choice(sources, min(len(sources), MOST_SOURCES), replace=False)
    times, sequences = events.times[sources], np.searchsorted(events.offsets, sources, side="right") - 1
    first, stop = (search(target_times, offsets, sequences, times + lag) for lag in lags[[0, -1]])
    used = max(min(len(sources), MOST_PAIRS * len(sources) // max(int((stop - first).sum()), 1)), 1)
    times, sequences = times[:used], sequences[:used]

    index, pairs = ranges(first[:used], stop[:used])
    differences = target_times[index] - times[owners(pairs)]
    counts = np.histogram(differences[differences != 0], lags)[0]
    seen = events.windows.excerpt(sequences, times + bounds[0], times + bounds[-1])
    exposure = observed_between(seen.starts - times[seen.sequences], seen.ends - times[seen.sequences], bounds)
    exposure[before] = 0
    rate = np.divide(counts, exposure, out=np.full(len(counts), np.nan), where=exposure > 1e-3 * width)
    # Each source event weighs as much as the time observed around it, as it does in the bins.
    weights = np.divide(
        seen.durations, events.windows.durations[sequences], out=np.zeros(used), where=seen.durations > 0
    )
    usual = weights @ np.diff(offsets)[sequences] / (seen.durations.sum() or 1)
    return Correlogram(lags, rate, float(usual), used)


def observed_between(starts: Array, ends: Array, bounds: Array) -> Array:
    """The total length of the intervals that lies between each two neighbouring `bounds`."""

    def elapsed_since(times: Array) -> Array:
        times = np.sort(times - bounds[0])
        passed = np.searchsorted(times, bounds - bounds[0])
        return np.asarray(passed * (bounds - bounds[0]) - np.append(0, np.cumsum(times))[passed])

    return np.diff(elapsed_since(starts) - elapsed_since(ends))
