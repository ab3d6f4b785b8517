"""Collects the evidence for a table of pairs, in time that is bounded apart from a few passes over the events."""

import math
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from tppnri.events import Events
from tppnri.events.ragged import Array
from tppnri.evidence.calibration import Calibration, calibration
from tppnri.evidence.correlogram import Correlogram, correlogram
from tppnri.evidence.response import response
from tppnri.forecasting.process import FittedProcess
from tppnri.readers.description import describe_lines

PROFILES, ACTIVITY_BINS, DELAYS_SHOWN = 12, 80, 4


class Profile(NamedTuple):
    """One edge over time."""

    source: int
    target: int
    observed: Correlogram
    response: Array | None  # the fitted change in rate, averaged over each of the last bins: those after the event


class Evidence(NamedTuple):
    description: dict[str, str]  # what was read, line by line
    activity_bounds: Array  # [bins + 1] times
    activity: Array  # [bins] events of all types and sequences
    profiles: list[Profile]  # of the most credible selected edges
    calibration: Calibration | None
    curve: list[dict[str, float]]  # as in `Fit`

    @classmethod
    def from_lists(cls, stored: list[Any]) -> Self:
        """From the nested lists that an archive makes of it."""
        raw = cls(*stored)
        profiles = [Profile(source, target, Correlogram(*seen), fitted) for source, target, seen, fitted in stored[3]]
        return raw._replace(profiles=profiles, calibration=raw.calibration and Calibration(*raw.calibration))


def gather(
    events: Events, pairs: pd.DataFrame, process: FittedProcess | None, max_lag: float | None = None, seed: int = 0
) -> Evidence:
    """`pairs` is as in `Fit`. A method that has no `process` gets correlograms and the description of the data."""
    rng, events = np.random.default_rng(seed), events.to("cpu")
    chosen = pairs[pairs["selected"]]
    chosen = chosen[(events.counts[chosen["source"]] > 0) & (events.scored_counts[chosen["target"]] > 0)]
    longest = min(float(events.windows.durations.max()), max_lag or math.inf)
    # Without a delay to go by, look about as far as the next few events.
    typical = min(events.observed_time / events.num_events, longest)
    profiles = [
        _profile(events, process, source, target, delay if 0 < delay < math.inf else typical, longest, rng)
        for source, target, delay in chosen[["source", "target", "delay"]].head(PROFILES).itertuples(index=False)
    ]
    checked = calibration(process, events, rng) if process else None
    curve = list(process.fit.curve) if process else []
    return Evidence(describe_lines(events), *_activity(events), profiles, checked, curve)


def _profile(
    events: Events,
    process: FittedProcess | None,
    source: int,
    target: int,
    delay: float,
    longest: float,
    rng: np.random.Generator,
) -> Profile:
    fitted = response(process, events, source, target, delay, rng) if process else None
    reach = fitted.reach() if fitted and fitted.change.any() else DELAYS_SHOWN * delay
    observed = correlogram(events, source, target, min(reach, longest), rng)
    if fitted is None:
        return Profile(source, target, observed, None)
    lags = np.unique(np.maximum(observed.lags - events.tick / 2, 0))
    return Profile(source, target, observed, np.diff(fitted.accumulated(lags)) / np.diff(lags))


def _activity(events: Events) -> tuple[Array, Array]:
    """Bins hold whole ticks, or a coarse clock would show as stripes."""
    start, end = min(events.times.min(), events.windows.starts.min()), np.nanmax(events.ends)
    width = (end - start) / ACTIVITY_BINS
    if events.tick:
        width = math.ceil(width / events.tick) * events.tick
    bins = math.ceil((end - start) / width - 1e-9)
    places = ((events.times - start + events.tick / 2) / width).astype(np.int64).clip(max=bins - 1)
    return start + width * np.arange(bins + 1), np.bincount(places, minlength=bins)
