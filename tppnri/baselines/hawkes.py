"""A Hawkes process with exponential kernels, by maximum likelihood."""

from functools import cache

import numpy as np
import torch

from tppnri import ops
from tppnri.baselines.exponential import PSEUDO_EVENTS, ExponentialHawkes, require_room
from tppnri.baselines.search import climb, timescale_range
from tppnri.events import Events
from tppnri.inference.options import FitOptions, Progress
from tppnri.inference.result import Fit
from tppnri.steps import Steps

MOST_ITERATIONS, SETTLED = 300, 2e-5  # nats per event and iteration
VALUES_PER_CALL = 2**22
NO_BASE, NEGLIGIBLE = -40.0, 1e-12  # keep float32 away from its slow, subnormal range


def fit_hawkes(
    train: Events, validation: Events, everything: Events, options: FitOptions, progress: Progress
) -> tuple[Fit, dict[str, float]]:
    require_room(everything)

    @cache
    def score(delay: float) -> float:
        progress(1 - 0.8 ** score.cache_info().currsize, f"trying a decay of {1 / delay:.3g}")
        return solve(train, delay, options).score(validation, options.seed, options.backend)

    delay = climb(score, *timescale_range(everything))
    return solve(everything, delay, options).to_fit(everything, score(delay)), {"decay": 1 / delay}


def solve(events: Events, delay: float, options: FitOptions) -> ExponentialHawkes:
    """Expectation-maximisation, one target at a time."""
    traces, exposure = _traces(events, delay, options)
    exposure = np.append(exposure.clip(min=NEGLIGIBLE), events.observed_time / delay)
    pseudo_events = np.append(np.zeros(events.num_types), PSEUDO_EVENTS)
    rates = np.empty((len(exposure), events.num_types))  # the last row is the base rate
    for target, seen in enumerate(traces):
        rate, before = np.full(len(exposure), (len(seen) + PSEUDO_EVENTS) / exposure.sum()), -np.inf
        for _ in range(MOST_ITERATIONS):
            intensity = seen @ rate[:-1].astype(np.float32) + np.float32(rate[-1])
            now = np.log(intensity).sum(dtype=float) - rate @ exposure + pseudo_events[-1] * np.log(rate[-1])
            if now - before <= SETTLED * len(seen):
                break
            shares = np.append(1 / intensity @ seen, (1 / intensity).sum())
            rate, before = (rate * shares + pseudo_events) / exposure, now
            rate[:-1][rate[:-1] < NEGLIGIBLE] = 0
        rates[:, target] = rate
    return ExponentialHawkes(rates[:-1], rates[-1] / delay, delay)


def _traces(events: Events, delay: float, options: FitOptions) -> tuple[list[np.ndarray], np.ndarray]:
    """Per target, each source's decayed count at its events; and the integrals of those counts.

    They are the intensities of a process in which each type only drives itself, so the op's rules hold for them.
    """
    size, steps = events.num_types, events.steps(delay, options.seed)
    weights = ExponentialHawkes(np.eye(size), np.zeros(size), delay).op_weights()
    process = weights, torch.eye(size), torch.zeros(size, size), torch.full((size,), NO_BASE)
    scored, bounds = steps.scored.numpy(), steps.offsets.numpy()
    places = np.argsort(np.argsort(scored, kind="stable")) - (scored < 0).sum()
    traces, exposure, state = np.empty((events.num_scored, size), np.float32), np.zeros(size), None
    length = VALUES_PER_CALL // size
    for first in range(0, len(scored), length):
        part = slice(first, min(first + length, len(scored)))
        offsets = np.unique(bounds.clip(part.start, part.stop)) - first
        piece = Steps._make([*(field[part] for field in steps[:-1]), torch.from_numpy(offsets)])
        clock = torch.zeros(len(offsets) - 1, dtype=torch.float64)
        start = ops.State(torch.zeros(len(clock), size, 2), clock, clock.clone())
        if state is not None and first not in bounds:  # the last call ended inside a sequence
            for field, carried in zip(start, state, strict=True):
                field[0] = carried[-1]
        trace = ops.trace(piece, *process, start, None, options.backend)
        state = trace.state
        values = trace.log_intensity[piece.scored >= 0].exp()
        traces[places[part][scored[part] >= 0]] = values.masked_fill_(values < NEGLIGIBLE, 0).numpy()
        exposure += trace.integral.sum(0, dtype=torch.float64).numpy()
    return np.split(traces, np.cumsum(events.scored_counts)[:-1]), exposure
