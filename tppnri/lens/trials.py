"""Held-out links beside pairs that did not link, and how well scores tell them apart."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tppnri.errors import InputError
from tppnri.lens.links import Links
from tppnri.lens.periods import Periods
from tppnri.lens.protocol import LinkModel, embeddings_at, scores_of

MOST_PAIRS = 20_000  # of each kind, in one period
LINKS_PER_ROUND = 200


class Trials(NamedTuple):
    """Sorted by time. Each asks about a pair, given the links before that time."""

    sources: np.ndarray
    targets: np.ndarray
    times: np.ndarray
    linked: np.ndarray
    weights: np.ndarray  # how many pairs each stands for

    def at(self, index: np.ndarray) -> "Trials":
        return Trials(*(field[index] for field in self))


def period_trials(links: Links, periods: Periods, which: range, seed: int, historical: bool = False) -> Trials:
    """The pairs of each period, against all others or a sample of them. `historical` others have linked before."""
    parts, nodes = [], len(links.nodes)
    for period in which:
        rng, time = np.random.default_rng([seed, period]), periods.edges[period]
        linked = links.between(time, periods.edges[period + 1]).pairs
        if historical:
            others = np.setdiff1d(links.before(time).pairs, linked)
            population = len(others)
        else:
            sources, targets = np.divmod(rng.choice(nodes**2, min(nodes**2, 3 * MOST_PAIRS), replace=False), nodes)
            others = np.setdiff1d(links.key_of(sources, targets)[sources != targets], linked)
            population = nodes * (nodes - 1) // (1 if links.directed else 2) - len(linked)
        for keys, count, answer in ((linked, len(linked), True), (others, population, False)):
            kept = rng.permutation(keys)[:MOST_PAIRS]
            parts.append(_trials(links, kept, np.full(len(kept), time), answer, count / max(len(kept), 1)))
    trials = _in_order(parts)
    if trials.linked.all() and not historical:
        raise InputError("Every pair links in every held-out period, so there is nothing to predict. Use shorter ones.")
    return trials


def link_trials(links: Links, periods: Periods, which: range, seed: int, historical: bool = False) -> Trials:
    """Each link at its own time, against one from its source to a random node.

    With `historical`, against a pair that has linked before, but not among the 200 links around it.
    """
    rng, asked, nodes = np.random.default_rng(seed), periods.links_of(links, which), len(links.nodes)
    asked = asked[asked.sources != asked.targets]
    parts = [_trials(links, asked.keys, asked.times, True)]
    if not historical:
        others = (asked.sources + rng.integers(1, nodes, len(asked))) % nodes
        return _in_order([*parts, _trials(links, links.key_of(asked.sources, others), asked.times, False)])
    proper = links[links.sources != links.targets]
    known = proper[np.sort(np.unique(proper.keys, return_index=True)[1])]  # each pair's first link
    for first in range(0, len(asked), LINKS_PER_ROUND):
        part = asked[first : first + LINKS_PER_ROUND]
        drawn = known[rng.integers(max(len(known.before(part.times[0])), 1), size=8 * len(part))].keys
        drawn = drawn[~np.isin(drawn, part.keys)][: len(part)]
        parts.append(_trials(links, drawn, part.times[: len(drawn)], False))
    return _in_order(parts)


def _trials(links: Links, keys: np.ndarray, times: np.ndarray, linked: bool, weight: float = 1.0) -> Trials:
    return Trials(*np.divmod(keys, len(links.nodes)), times, np.full(len(keys), linked), np.full(len(keys), weight))


def _in_order(parts: Sequence[Trials]) -> Trials:
    trials = Trials(*map(np.concatenate, zip(*parts, strict=True)))
    return trials.at(np.argsort(trials.times, kind="stable"))


def score_trials(model: LinkModel, links: Links, trials: Trials) -> np.ndarray:
    scores = np.empty(len(trials.times))
    for time in np.unique(trials.times):
        now, embeddings = trials.times == time, embeddings_at(model, links, time)
        scores[now] = scores_of(model, embeddings, trials.sources[now], trials.targets[now], time, links)
    return scores


def auc(trials: Trials, scores: np.ndarray) -> float:
    from sklearn.metrics import roc_auc_score  # slow to import, and only fitting needs it

    if trials.linked.all():
        return np.nan
    return float(roc_auc_score(trials.linked, scores, sample_weight=trials.weights))


def average_precision(trials: Trials, scores: np.ndarray) -> float:
    """As if there were as many other pairs as links, so that chance gives 0.5."""
    from sklearn.metrics import average_precision_score

    if trials.linked.all():
        return np.nan
    totals = np.bincount(trials.linked, trials.weights)[trials.linked.astype(int)]
    return float(average_precision_score(trials.linked, scores, sample_weight=trials.weights / totals))
