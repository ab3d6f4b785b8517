"""The strength and delay of each pair, measured by leaving single source events out."""

import math
from typing import NamedTuple

import numpy as np
import torch

from tppnri import ops
from tppnri.events import Events
from tppnri.inference.options import forward_backend
from tppnri.inference.paper.pieces import take_steps
from tppnri.inference.paper.trainer import Trainer, empty_state

STEPS_BEFORE, STEPS_AFTER = 128, 256
PROBES_IN_ALL, LEAST_PROBES_PER_SOURCE = 4000, 16
NORMAL_QUANTILE = 1.96


class Effects(NamedTuple):
    """Of one source on every target, in the user's time unit."""

    strength: np.ndarray
    strength_low: np.ndarray
    strength_high: np.ndarray
    delay: np.ndarray


class EffectMeter:
    """Holds the trained parameters on the CPU."""

    def __init__(self, events: Events, trainer: Trainer) -> None:
        self.events, self.options, self.time_unit = events, trainer.options, trainer.time_unit
        self.weights = ops.PaperWeights(*(weight.detach().cpu().contiguous() for weight in trainer.weights()))
        self.graph, self.log_base = trainer.posterior.mean().detach().cpu(), trainer.module.log_base.detach().cpu()
        # Made once: a pair of new matrices for each source would fragment the heap into gigabytes.
        self._probed_graph, self._gate = self.graph.clone(), torch.ones_like(self.graph)
        self._steps = events.to("cpu").steps(self.time_unit, self.options.seed)
        dt, applied = self._steps.dt.numpy(), self._steps.applied.numpy()
        self._began = np.cumsum(dt)
        self._began -= dt
        narrow = applied.astype(np.int16)  # NumPy radix-sorts up to 16 bits
        applying = np.argsort(narrow, kind="stable")[(applied < 0).sum() :]
        self._steps_by_type = np.split(applying, events.counts.cumsum()[:-1])

    def measure(self, source: int) -> Effects:
        """As they are with all of the source's edges present; NaN if it has no events."""
        events, candidates = self.events, self._steps_by_type[source]
        if not len(candidates):
            return Effects(*np.full((len(Effects._fields), events.num_types), np.nan))
        count = min(len(candidates), max(PROBES_IN_ALL // events.num_types, LEAST_PROBES_PER_SOURCE))
        probes = np.random.default_rng([self.options.seed, source]).choice(candidates, count, replace=False)
        change = self._leave_out(source, np.sort(probes))

        strength = change.integral.double().mean(0).numpy()
        delay = (change.lag.sum(0) / change.size.sum(0)).double().numpy() * self.time_unit
        sampling_variance = change.integral.var(0, correction=0).numpy() * (1 / count - 1 / len(candidates))
        # The noise of counting the caused events, and those that would have come anyway while the effect lasts.
        counted = np.abs(strength) + 2 * np.nan_to_num(delay) * events.scored_counts / events.observed_time
        margin = NORMAL_QUANTILE * np.sqrt(sampling_variance + counted / len(candidates))
        return Effects(strength, strength - margin, strength + margin, delay)

    def _leave_out(self, source: int, probes: np.ndarray) -> ops.LeftOut:
        """Runs only an excerpt around each probed step."""
        offsets = self._steps.offsets.numpy()
        sequences = np.searchsorted(offsets, probes, side="right") - 1
        first = np.maximum(probes - STEPS_BEFORE, offsets[sequences])
        excerpts, starts = take_steps(self._steps, first, np.minimum(probes + 1 + STEPS_AFTER, offsets[sequences + 1]))
        clock = torch.from_numpy(self._began[first] - self._began[offsets[sequences]])
        self._probed_graph[source] = 1
        change = ops.leave_out(
            excerpts,
            self.weights,
            self._probed_graph,
            self._gate,
            self.log_base,
            empty_state(clock, len(self.graph), self.options.hidden_size),
            torch.from_numpy(self.options.inputs),
            forward_backend(self.options.backend),
            events=torch.from_numpy(starts[:-1] + probes - first),
            horizon=STEPS_AFTER,
            max_lag=(self.options.max_lag or math.inf) / self.time_unit,
        )
        self._probed_graph[source] = self.graph[source]
        return change
