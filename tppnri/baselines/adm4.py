"""ADM4 (Zhou, Zha and Song 2013), through tick: a Hawkes process whose matrix is sparse and of low rank."""

from functools import cache
from typing import NamedTuple

import numpy as np
import scipy  # loads its parts on first use
import torch

from tppnri.baselines.exponential import PSEUDO_EVENTS, ExponentialHawkes, require_room
from tppnri.baselines.search import climb, timescale_range
from tppnri.errors import InputError
from tppnri.events import Events
from tppnri.events.ragged import ranges
from tppnri.inference.options import FitOptions, Progress
from tppnri.inference.result import Fit

ITERATIONS, EM_STEPS = 15, 5
LASSO_SHARES = (0.1, 0.5, 0.9)
PENALTY_AT_START, LEAST_PENALTY, MOST_PENALTY = 0.3, 1e-4, 30.0
RHO_PER_PENALTY = 30
# tick keeps a matrix for each realisation. Past this many values in all, the windows are joined into one.
MOST_VALUES, MOST_VALUES_IN_SEARCH = 6e7, 3e6


class Setting(NamedTuple):
    delay: float  # 1 / tick's decay
    penalty: float  # 1 / tick's C, per event of an average type, so that it carries over to more events
    lasso_share: float  # tick's lasso_nuclear_ratio


def fit_adm4(
    train: Events, validation: Events, everything: Events, options: FitOptions, progress: Progress
) -> tuple[Fit, dict[str, float]]:
    """Joined windows are much faster, but each inherits events from the one before. So they are a last resort."""
    require_room(everything)
    values = len(everything.windows.starts) * max(everything.num_types, 20) ** 2

    @cache
    def score(setting: Setting) -> float:
        progress(1 - 0.9 ** score.cache_info().currsize, f"trying setting {score.cache_info().currsize + 1}")
        return solve(train, setting, values > MOST_VALUES_IN_SEARCH).score(validation, options.seed, options.backend)

    share, (delay, *bounds) = LASSO_SHARES[0], timescale_range(everything)
    delay = climb(lambda delay: score(Setting(delay, PENALTY_AT_START, share)), delay, *bounds)
    penalty = climb(lambda size: score(Setting(delay, size, share)), PENALTY_AT_START, LEAST_PENALTY, MOST_PENALTY)
    if not 1 / 2 < penalty / PENALTY_AT_START < 2:  # the best decay depends on it
        delay = climb(lambda delay: score(Setting(delay, penalty, share)), delay, *bounds)
    best = max((Setting(delay, penalty, share) for share in LASSO_SHARES), key=score)
    model = solve(everything, best, values > MOST_VALUES)
    return model.to_fit(everything, score(best)), tick_parameters(everything, best)


def tick_parameters(events: Events, setting: Setting) -> dict[str, float]:
    weight = setting.penalty * events.num_scored / events.num_types
    ratio = setting.lasso_share
    return {"decay": 1 / setting.delay, "C": 1 / weight, "rho": RHO_PER_PENALTY * weight, "lasso_nuclear_ratio": ratio}


def solve(events: Events, setting: Setting, joined: bool = True) -> ExponentialHawkes:
    """One fit by tick, whose matrices are [target, source]."""
    try:
        from tick.hawkes import HawkesADM4
    except ImportError as error:
        raise InputError(f"ADM4 needs tick ({error}). Install tppnri with its extra: pip install '.[tick]'") from error

    class Learner(HawkesADM4):
        def objective(self, *_: object) -> float:
            """tick evaluates it only for its records, at the cost of a second copy of all traces."""
            return 1.0

    size, (trains, ends) = events.num_types, _trains(events, joined)
    # The op counts lags from the end of a clock's tick, so its traces exceed those of tick by this factor on average.
    # An empty realisation puts the base rates at the same disadvantage, or they would take over the edges' events.
    boost = float(scipy.special.exprel(events.tick / setting.delay))
    if boost > 1:
        trains, ends = [*trains, [np.zeros(0)] * size], np.append(ends, (boost - 1) * events.observed_time)
    limits = {"max_iter": ITERATIONS, "em_max_iter": EM_STEPS, "n_threads": torch.get_num_threads()}
    learner = Learner(**tick_parameters(events, setting), **limits)
    rates = (events.scored_counts + PSEUDO_EVENTS) / events.observed_time
    learner.fit(trains, ends, baseline_start=rates / 2, adjacency_start=np.full((size, size), 0.5 / size))
    strength = learner.adjacency.T.clip(min=0) * (events.scored_counts > 0)[:, None]
    base_rate = boost * learner.baseline + PSEUDO_EVENTS / events.observed_time
    return ExponentialHawkes(strength, base_rate, setting.delay)


def _trains(events: Events, joined: bool) -> tuple[list[list[np.ndarray]], np.ndarray]:
    """tick knows neither history nor gaps, so each window is a realisation, unless all are joined end to end."""
    windows = events.windows
    index, offsets = ranges(*windows.locate(events.times, events.offsets))
    window = np.repeat(np.arange(len(windows.starts)), np.diff(offsets))[events.scored[index]]
    index, ends = index[events.scored[index]], windows.ends - windows.starts
    times = events.times[index] - windows.starts[window]
    if joined:
        bounds = np.append(0, np.cumsum(ends))
        times, window, ends = times + bounds[window], np.zeros_like(window), bounds[-1:]
    train = window * events.num_types + events.types[index]
    order, size = np.argsort(train, kind="stable"), events.num_types
    trains = np.split(times[order], np.searchsorted(train[order], np.arange(1, len(ends) * size)))
    return [trains[first : first + size] for first in range(0, len(trains), size)], ends
