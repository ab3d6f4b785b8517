"""What one event of a source does to a target's intensity, lag by lag, as the fitted model has it."""

from typing import NamedTuple

import numpy as np
import torch

from tppnri import ops
from tppnri.events import Events
from tppnri.events.ragged import Array, extremes, owners, ranges, search
from tppnri.forecasting.process import FittedProcess
from tppnri.ops.fitted import SparseWeights
from tppnri.steps import NO_TYPE, Steps

EVENTS_BEFORE, EVENTS_AFTER = 48, 128
LAGS = np.append(0, np.geomspace(1e-4, 30, 119))  # in multiples of the edge's delay
WORK, LEAST_PROBES, MOST_PROBES = 2e7, 3, 32


class Response(NamedTuple):
    """In the user's time unit. Lags count from when the event takes effect, which is the end of its tick."""

    lags: Array
    change: Array  # in the target's intensity

    def accumulated(self, lags: Array) -> Array:
        """The integral of the change up to each lag."""
        areas = np.diff(self.lags) * (self.change[1:] + self.change[:-1]) / 2
        piece = np.clip(np.searchsorted(self.lags, lags, side="right") - 1, 0, len(areas) - 1)
        rest = (lags - self.lags[piece]) * (self.change[piece] + np.interp(lags, self.lags, self.change)) / 2
        return np.asarray(np.append(0, np.cumsum(areas))[piece] + rest)

    def reach(self) -> float:
        """A lag that shows most of the response, without letting a long tail squeeze its start into one bin."""
        size = self._replace(change=np.abs(self.change)).accumulated(self.lags)
        half, most = np.interp(np.array([0.5, 0.95]) * size[-1], size, self.lags)
        return float(min(1.4 * most, 10 * half))


def work_per_step(process: FittedProcess) -> float:
    """Roughly what a step of the op costs, in values of the default variant's state."""
    weights = process.op.weights
    size, types = len(weights.rate), len(process.labels)
    if isinstance(weights, SparseWeights):
        return size * (len(weights.source) / types + 1)
    return types * size * (size / 2 if isinstance(weights, ops.PaperWeights) else 1)


def response(
    process: FittedProcess, events: Events, source: int, target: int, delay: float, rng: np.random.Generator
) -> Response:
    """The intensity with a source event minus that without it, averaged over some observed ones.

    The events around each are held fixed, as they are for an edge's strength.
    """
    fit, lags = process.fit, LAGS * delay
    cost = 2 * (EVENTS_BEFORE + EVENTS_AFTER + len(lags)) * work_per_step(process)
    candidates = np.flatnonzero(events.types == source)
    count = min(len(candidates), int(np.clip(WORK / cost, LEAST_PROBES, MOST_PROBES)))
    probes = rng.choice(candidates, count, replace=False)
    sequences = np.searchsorted(events.offsets, probes, side="right") - 1
    times, index, offsets = _surroundings(events, probes, sequences, lags)

    dt = np.diff(times, prepend=0) / fit.time_unit
    dt[offsets[:-1]] = 0
    applied = np.where(index < 0, NO_TYPE, events.types[index]).astype(np.int32)
    opened = extremes(events.windows.starts, events.windows.offsets)[0][sequences]
    clock = events.times[probes] - np.fmin(opened, events.times[events.offsets[sequences]]) + times[offsets[:-1]]
    hidden = torch.zeros(len(process.labels), len(fit.weights.rate)).expand(count, -1, -1)
    state = ops.State(hidden, torch.zeros(count, dtype=torch.float64), torch.from_numpy(clock / fit.time_unit))
    log_base = fit.log_base_of([events.sequence_labels[sequence] for sequence in sequences])

    def mean_intensity(applied: Array) -> Array:
        fields = dt, np.zeros(len(dt), bool), np.where(index < 0, target, NO_TYPE), applied, offsets
        scores = process.op.score(Steps(*map(torch.from_numpy, fields)), log_base, state)
        logs = scores.log_intensity.numpy()[index < 0]
        return np.asarray(np.exp(logs.astype(float)).reshape(count, -1).mean(0) / fit.time_unit)

    without = np.where(index == probes[owners(offsets)], np.int32(NO_TYPE), applied)
    return Response(lags, mean_intensity(applied) - mean_intensity(without))


def _surroundings(events: Events, probes: Array, sequences: Array, lags: Array) -> tuple[Array, Array, Array]:
    """Per probe and in order, its neighbours and a reading at each lag: times from it, events or -1, and offsets."""
    first = np.maximum(probes - EVENTS_BEFORE, events.offsets[sequences])
    stop = search(events.times, events.offsets, sequences, events.times[probes] + lags[-1], "right")
    index, offsets = ranges(first, np.minimum(stop, probes + 1 + EVENTS_AFTER))
    owner = owners(offsets)
    times = np.concatenate([events.times[index] - events.times[probes][owner], np.tile(lags, len(probes))])
    index = np.pad(index, (0, len(probes) * len(lags)), constant_values=-1)
    order = np.lexsort((times, np.concatenate([owner, np.repeat(np.arange(len(probes)), len(lags))])))
    return times[order], index[order], offsets + len(lags) * np.arange(len(offsets))
