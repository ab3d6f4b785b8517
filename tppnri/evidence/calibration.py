"""Goodness of fit on as many of the events as a report can afford."""

from typing import NamedTuple

import numpy as np

from tppnri import ops
from tppnri.events import Events
from tppnri.events.parts import excerpt
from tppnri.events.ragged import Array
from tppnri.evidence.response import work_per_step
from tppnri.forecasting.process import FittedProcess
from tppnri.forecasting.scoring import compare

WORK, LEAST_EVENTS, MOST_EVENTS, LEAST_SEQUENCES = 1e8, 2000, 50_000, 8
SHARES = np.linspace(0, 1, 101)


class Calibration(NamedTuple):
    """Time rescaling turns each wait into a share, which is uniform from 0 to 1 if the model is right."""

    counts: Array  # [types] scored events in the part that was checked
    expected: Array  # [types]
    distance: Array  # [types] Kolmogorov-Smirnov distance from uniform; NaN without events
    overall_distance: float
    below: Array  # [SHARES] what share of all waits lies below each
    gain: float  # nats per event over the model without edges


def calibration(process: FittedProcess, events: Events, rng: np.random.Generator) -> Calibration | None:
    """None if the part that can be checked has no scored event."""
    weights = process.fit.weights
    fused = ops.resolve_backend(process.backend, "cpu", weights.rate.dtype, len(weights.rate)) != "reference"
    affordable = WORK / work_per_step(process) if fused else 0
    part = _sample(events, int(np.clip(affordable, LEAST_EVENTS, MOST_EVENTS)), rng)
    if not part.scored_counts[~process.fit.inputs].any():
        return None
    compared = compare(process, part)
    shares = [np.sort(-np.expm1(-waits)) for waits in compared.waits]
    pooled = np.sort(-np.expm1(-compared.all_waits))
    return Calibration(
        counts=np.array([len(sample) for sample in shares]),
        expected=compared.expected,
        distance=np.array([_distance(sample) for sample in shares]),
        overall_distance=_distance(pooled),
        below=np.searchsorted(pooled, SHARES, side="right") / len(pooled),
        gain=float((compared.with_edges - compared.without_edges).sum() / len(pooled)),
    )


def _sample(events: Events, size: int, rng: np.random.Generator) -> Events:
    """Random sequences, or the beginnings of long ones, so that no event loses its history."""
    if events.num_events <= size:
        return events
    lengths = np.diff(events.offsets)
    longest = size // min(int(np.count_nonzero(lengths)), LEAST_SEQUENCES)
    order = rng.permutation(len(events))
    chosen = order[: np.searchsorted(np.cumsum(np.minimum(lengths[order], longest)), size) + 1]
    ends = np.where(lengths[chosen] > longest, events.times.take(events.offsets[chosen] + longest, mode="clip"), np.inf)
    beginning = np.full(len(chosen), -np.inf)
    return excerpt(events, chosen, beginning, beginning, ends)


def _distance(ordered: Array) -> float:
    """Written out because importing scipy.stats takes longer than the whole report."""
    if not len(ordered):
        return np.nan
    return float((np.abs(ordered - (np.arange(len(ordered)) + 0.5) / len(ordered))).max() + 0.5 / len(ordered))
