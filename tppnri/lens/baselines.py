"""Predictors that learn nothing, for a model to be measured against."""

import numpy as np
import scipy  # loads its parts on first use

from tppnri.lens.links import Links
from tppnri.lens.periods import Periods
from tppnri.lens.trials import Trials, auc, period_trials

DECAYS, PATH_WEIGHTS = (0.2, 0.4, 0.6, 0.8, 1.0), (0.0, 0.01, 0.1, 1.0)


def edge_bank(links: Links, trials: Trials) -> np.ndarray:
    """1 for a pair that has linked before (Poursafaei et al. 2022, with unlimited memory)."""
    known, first = np.unique(links.keys, return_index=True)
    asked = links.key_of(trials.sources, trials.targets)
    place = np.searchsorted(known, asked).clip(max=len(known) - 1)
    return ((known[place] == asked) & (links.times[first[place]] < trials.times)).astype(float)


def counts_and_paths(links: Links, periods: Periods, trials: Trials, decay: float) -> np.ndarray:
    """[2, trials]: a pair's past links, which fade by `decay` per period, and its two-hop paths over those."""
    terms, shape = np.empty((2, len(trials.times))), (len(links.nodes),) * 2
    for time in np.unique(trials.times):
        past, now = links.before(time), trials.times == time
        past, sources, targets = past[past.sources != past.targets], trials.sources[now], trials.targets[now]
        age = np.searchsorted(periods.edges, time) - np.searchsorted(periods.edges, past.times, side="right")
        one_way = scipy.sparse.coo_array((past.weights * decay**age, (past.sources, past.targets)), shape)
        counts = (one_way + one_way.T).tocsr().log1p()
        terms[:, now] = counts[sources, targets], (counts[sources] * counts[targets]).sum(1)
    return terms


def decayed_counts(links: Links, periods: Periods, trials: Trials, seed: int) -> np.ndarray:
    """With the decay and the weight of two-hop paths that do best on the validation periods."""
    validation = period_trials(links, periods, periods.validation, seed)
    terms = {decay: counts_and_paths(links, periods, validation, decay) for decay in DECAYS}
    settings = [(decay, weight) for decay in DECAYS for weight in PATH_WEIGHTS]
    decay, weight = max(settings, key=lambda pair: auc(validation, np.array([1, pair[1]]) @ terms[pair[0]]))
    return np.array([1, weight]) @ counts_and_paths(links, periods, trials, decay)
