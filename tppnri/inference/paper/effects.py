"""The strength and delay of each pair, measured by leaving single source events out."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from tppnri import ops
from tppnri.events import Events
from tppnri.inference.options import FitOptions, forward_backend
from tppnri.inference.paper.pieces import take_steps
from tppnri.inference.paper.trainer import empty_state

STEPS_BEFORE, STEPS_AFTER = 128, 256
PROBES_IN_ALL, LEAST_PROBES_PER_SOURCE = 4000, 16
NORMAL_QUANTILE = 1.96


class Effects(NamedTuple):
    """[source, target] matrices in the user's time unit; NaN in the row of a source without events."""

    strength: np.ndarray
    strength_low: np.ndarray
    strength_high: np.ndarray
    delay: np.ndarray


def measure_effects(
    events: Events, weights: ops.PaperWeights, graph: Tensor, log_base: Tensor, time_unit: float, options: FitOptions
) -> Effects:
    """Each source's effects as they are with all of its edges present, and the rest of the graph as given."""
    steps, rng = events.to("cpu").steps(time_unit, options.seed), np.random.default_rng(options.seed)
    dt, offsets, types = steps.dt.numpy(), steps.offsets.numpy(), events.num_types
    began = np.cumsum(dt) - dt
    by_type = np.argsort(steps.applied.numpy(), kind="stable")
    bounds = np.searchsorted(steps.applied.numpy()[by_type], np.arange(types + 1))

    strength, sampling_variance, delay = np.full((3, types, types), np.nan)
    for source in np.flatnonzero(np.diff(bounds)):
        candidates = by_type[bounds[source] : bounds[source + 1]]
        count = min(len(candidates), max(PROBES_IN_ALL // types, LEAST_PROBES_PER_SOURCE))
        probes = np.sort(rng.choice(candidates, count, replace=False))
        sequences = np.searchsorted(offsets, probes, side="right") - 1
        first = np.maximum(probes - STEPS_BEFORE, offsets[sequences])
        excerpts, starts = take_steps(steps, first, np.minimum(probes + 1 + STEPS_AFTER, offsets[sequences + 1]))
        clock = torch.from_numpy(began[first] - began[offsets[sequences]])
        change = ops.leave_out(
            excerpts,
            weights,
            graph.index_fill(0, torch.tensor(source), 1),
            None,
            log_base,
            empty_state(clock, types, len(weights.rate)),
            torch.from_numpy(options.inputs),
            forward_backend(options.backend),
            events=torch.from_numpy(starts[:-1] + probes - first),
            horizon=STEPS_AFTER,
            max_lag=(options.max_lag or math.inf) / time_unit,
        )
        strength[source] = change.integral.mean(0)
        sampling_variance[source] = change.integral.var(0, correction=0) * (1 / count - 1 / len(candidates))
        delay[source] = change.lag.sum(0) / change.size.sum(0) * time_unit

    # The noise of counting the caused events, and those that would have come anyway while the effect lasts.
    counted = np.abs(strength) + 2 * np.nan_to_num(delay) * events.scored_counts / events.observed_time
    margin = NORMAL_QUANTILE * np.sqrt(sampling_variance + counted / np.maximum(events.counts, 1)[:, None])
    return Effects(strength, strength - margin, strength + margin, delay)
