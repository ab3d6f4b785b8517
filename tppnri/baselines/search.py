"""Chooses a setting on validation events."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from tppnri.events import Events
from tppnri.events.ragged import inner_gaps

FACTOR = 3.0
LEAST_GAIN = 2e-4  # of a score, for a further step to be worth a fit
GAPS_AT_START = 5


def climb(score: Callable[[float], float], start: float, low: float, high: float) -> float:
    """Steps by FACTOR while `score` rises, then tries half a step toward the better neighbour."""
    start = min(max(start, low), high)

    @cache
    def at(step: float) -> float:
        value = start * FACTOR**step
        result = score(value) if low <= value <= high else -math.inf
        return -math.inf if math.isnan(result) else result

    best = 0.0
    for direction in (1, -1):
        while at(best + direction) > at(best) + LEAST_GAIN:
            best += direction
    between = best + (0.5 if at(best + 1) > at(best - 1) else -0.5)
    return float(start * FACTOR ** max(best, between, key=at))


def timescale_range(events: Events) -> tuple[float, float, float]:
    """A first guess, then the shortest and the longest timescale that the events could show."""
    gaps, longest = inner_gaps(events.times, events.offsets), float(events.windows.durations.max())
    short_gap = float(np.quantile(gaps[gaps > 0], 0.01)) if gaps.any() else longest
    shortest = min(max(short_gap, events.tick) / FACTOR, longest)
    return GAPS_AT_START * events.observed_time / events.num_scored, shortest, longest
