"""The prior over a column's size, which is learned from all columns of its kind.

An edge has a log-normal size. A non-edge has none or, if the data shows that non-edges are not quite silent, a
half-normal one whose mean follows the ways in which a real log departs from the model.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import torch
from scipy.special import expit, log_expit
from torch import Tensor

SPACING = 0.4
SIZES = torch.exp(torch.arange(-28, 9, dtype=torch.float64) * SPACING)
_LOG_SIZES = SIZES.log()
SPREAD = 1.2  # of the log size: the first guess, and the uncertainty of the typical size
# The least is what the grid resolves. Beyond the most, every trace of misfit would count as one more weak edge.
LEAST_SPREAD, MOST_SPREAD = 0.25, 1.5
TINY = 1e-200

# Half-normal distributions on SIZES, by their means, and the chance under each of a size too small for the grid.
_LOWEST_MEAN = -44
_MEANS = torch.exp(torch.arange(_LOWEST_MEAN, 3, dtype=torch.float64) * SPACING)
_ABOVE = torch.erfc(SIZES * math.exp(SPACING / 2) / (_MEANS[:, None] * math.sqrt(math.pi)))
_FAINT, _SILENT = TINY - torch.diff(_ABOVE, prepend=_ABOVE[:, :1]), 1 - _ABOVE[:, 0] + TINY
# Their last row is for a non-edge that is always silent.
LOG_FAINT, LOG_SILENT = torch.cat([_FAINT, 0 * _FAINT[:1]]).log(), torch.cat([_SILENT.log(), 0 * _SILENT[:1]])

# The weights tried for each cause in `Leaks`, and the nats that using one costs.
_LEAK_WEIGHTS = (
    (0.0, *(math.exp(-11 + SPACING * step) for step in range(26))),
    (0.0, 0.03, 0.06, 0.12, 0.25, 0.5, 1.0, 1.5, 2.0, 3.0),
    (0.0, 0.04, 0.08, 0.16),
)
COUPLING, ECHO = 0, 2
MOST_UNLISTED = 3.0  # the log Bayes factor of a pair that was screened out
LEAK_COST = 3.0
LEAST_CONTRAST = 4.0  # edges are at least this many times what leaks


class Leaks(NamedTuple):
    """Why a non-edge may still show a size. Tensors are per pair."""

    causes: Tensor  # [3, pairs]: weak coupling of all types, the strongest indirect route, the echo of a reverse edge
    certain: Tensor  # what leaks along the route whatever the weights, because events of one tick hide each other
    ceiling: Tensor
    returns: Tensor  # the chance that the reverse pair is a stronger edge
    unlisted_returns: float  # how many more pairs return an edge, but were screened out
    strong: float  # the log size of the strongest pairs


class Likelihoods(NamedTuple):
    """Per pair, on a scale of its own."""

    of_sizes: Tensor  # [pairs, sizes]
    of_zero: Tensor
    of_unlisted: Tensor  # [sizes]: the mean Bayes factor of the pairs that were screened out

    @classmethod
    def from_log_factors(cls, log_factors: Tensor, is_control: Tensor, pairs: int) -> Self:
        """Controls were drawn by lot from all `pairs`, so the weaker ones stand for those that a screen dropped."""
        top = log_factors.amax(1, keepdim=True).clamp_min(0)
        count = int(int(is_control.sum()) * max(1 - len(top) / pairs, 0))
        of_unlisted = torch.zeros_like(SIZES)
        if count > 1:
            dropped = (
                log_factors[is_control][top[is_control, 0].argsort(stable=True)[:count]].clamp_max(MOST_UNLISTED).exp()
            )
            # On the low side, since any error counts for millions of pairs.
            of_unlisted = (dropped.mean(0) - 2 * dropped.std(0) / math.sqrt(count)).clamp(0, 1)
        return cls((log_factors - top).exp(), (-top[:, 0]).exp(), of_unlisted)


@dataclass(frozen=True)
class Prior:
    pairs: int  # of this kind that may be edges, screened out or not
    guess: float  # of the typical log size
    pseudo_counts: tuple[float, float]  # of edges and non-edges: the beta prior of the density
    location: float
    spread: float
    log_odds: float
    reciprocity: float = 0.0  # added to the log odds of a pair that returns an edge
    leak_weights: tuple[float, ...] = (0.0, 0.0, 0.0)

    @classmethod
    def of_edges(cls, size: float, types: int) -> Self:
        """Before any evidence, fewer edges than types are expected, which keeps the graph of noise empty."""
        return cls(types * (types - 1), math.log(size), (1.0, types), math.log(size), SPREAD, -math.log(types))

    @classmethod
    def of_selves(cls, size: float, types: int) -> Self:
        return cls(types, math.log(size), (1.0, 1.0), math.log(size), SPREAD, 0.0)

    def edge_sizes(self) -> Tensor:
        return log_normal(self.location, self.spread)

    def non_edge_rows(self, leaks: Leaks) -> Tensor:
        """Per pair, the row of LOG_FAINT (the chances of SIZES) and of LOG_SILENT (that of 0)."""
        return _leak_index(leaks, torch.tensor(self.leak_weights, dtype=torch.float64))

    def odds(self, offset: Tensor, leaks: Leaks | None) -> Tensor:
        """The log odds of each pair. `offset` is what the graph's structure adds."""
        return self.log_odds + offset + (self.reciprocity * leaks.returns if leaks else 0)


def log_normal(location: float, spread: float) -> Tensor:
    return torch.softmax(-(((_LOG_SIZES - location) / spread) ** 2) / 2, 0)


def _leak_index(leaks: Leaks, weights: Tensor) -> Tensor:
    mean = (weights @ leaks.causes + leaks.certain).minimum(leaks.ceiling).clamp_min(TINY)
    return ((mean.log() / SPACING).round().long() - _LOWEST_MEAN).clamp(0, len(_MEANS) - 1)


class Learned(NamedTuple):
    score: float
    prior: Prior
    log_factor: Tensor  # per pair, of edge against non-edge


def learn(prior: Prior, likelihoods: Likelihoods, offset: Tensor, leaks: Leaks | None, restart: bool) -> Learned:
    """Empirical Bayes. A few edges among leaks and many edges of all sizes are separate optima, so both are tried."""
    if leaks is None:
        return _climb(prior, likelihoods, offset, None)
    of_means = likelihoods.of_sizes @ _FAINT.T + likelihoods.of_zero[:, None] * _SILENT
    # A pair that was picked from k may owe a Bayes factor of k to luck, which would pass for a leak.
    of_picked = of_means.minimum(likelihoods.of_zero[:, None]).maximum(of_means * min(len(of_means) / prior.pairs, 1))
    starts = [prior]
    if restart:
        blank = replace(prior, leak_weights=(0.0, 0.0, 0.0), reciprocity=0.0)
        few = replace(blank, location=leaks.strong, spread=0.5, log_odds=-math.log(prior.pairs) / 2)
        starts += [few, replace(blank, spread=SPREAD, log_odds=-1.0, reciprocity=4.0)]
    return max(
        (_climb(start, likelihoods, offset, (leaks, of_means, of_picked)) for start in starts), key=lambda x: x.score
    )


def _climb(
    prior: Prior, likelihoods: Likelihoods, offset: Tensor, leaking: tuple[Leaks, Tensor, Tensor] | None
) -> Learned:
    """Expectation-maximisation. `leaking` comes with each pair's likelihood under each half-normal distribution,
    and the same without the luck of having been picked.
    """
    leaks, of_non_edge = leaking[0] if leaking else None, likelihoods.of_zero
    unlisted = max(prior.pairs - len(offset), 0)
    for step in range(12):
        sizes, chance = prior.edge_sizes(), prior.odds(offset, leaks).sigmoid()
        of_edge = likelihoods.of_sizes @ sizes + TINY
        if leaking and step % 4 == 0:
            prior, of_non_edge = _with_better_leaks(prior, chance * of_edge, 1 - chance, *leaking)
        marginal = chance * of_edge + (1 - chance) * of_non_edge + TINY
        posterior = chance * of_edge / marginal
        usual = expit(prior.log_odds)
        of_unlisted = 1 - usual + usual * float(likelihoods.of_unlisted @ sizes)
        weights = (chance / marginal) @ likelihoods.of_sizes + unlisted * usual / of_unlisted * likelihoods.of_unlisted
        by_size, edges = sizes * weights, float(sizes @ weights)

        location = (float(by_size @ _LOG_SIZES) + prior.guess) / (edges + 1)
        squares = float(by_size @ (_LOG_SIZES - location) ** 2) + (location - prior.guess) ** 2 + 2 * SPREAD**2
        density = (edges + prior.pseudo_counts[0]) / (prior.pairs + sum(prior.pseudo_counts))
        present = float(((chance.sum() + unlisted * usual) / (len(chance) + unlisted)).clamp(1e-12, 1 - 1e-12))
        reciprocity = prior.reciprocity
        if leaks:
            unseen = leaks.unlisted_returns * expit(prior.log_odds + reciprocity)
            slope = (posterior - chance) @ leaks.returns - unseen - reciprocity / 9
            reciprocity += min(2.0, float(slope / ((chance * (1 - chance)) @ leaks.returns**2 + unseen + 1 / 9)))
        prior = replace(
            prior,
            location=location,
            spread=min(max(math.sqrt(squares / (edges + 2)), LEAST_SPREAD), MOST_SPREAD),
            log_odds=prior.log_odds + _logit(density) - _logit(present),
            reciprocity=max(reciprocity, 0.0),
        )
    score = float(marginal.log().sum()) - LEAK_COST * sum(map(bool, prior.leak_weights)) - prior.reciprocity**2 / 18
    score += prior.pseudo_counts[0] * math.log(present) + prior.pseudo_counts[1] * math.log1p(-present)
    score += unlisted * math.log(of_unlisted + TINY)
    if leaks:
        score += leaks.unlisted_returns * (log_expit(-prior.log_odds - prior.reciprocity) - log_expit(-prior.log_odds))
    score -= ((prior.location - prior.guess) / SPREAD) ** 2 / 2
    return Learned(score, prior, of_edge.log() - (of_non_edge + TINY).log())


def _with_better_leaks(
    prior: Prior, as_edge: Tensor, non_edge_chance: Tensor, leaks: Leaks, of_means: Tensor, of_picked: Tensor
) -> tuple[Prior, Tensor]:
    """Searches one cause's weight at a time. Returns each pair's likelihood as a non-edge too."""
    best = torch.tensor(prior.leak_weights, dtype=torch.float64)
    for cause, values in enumerate(_LEAK_WEIGHTS):
        limit = math.exp(prior.location) / LEAST_CONTRAST if cause == COUPLING else math.inf
        tried = best.repeat(len(values), 1)
        tried[:, cause] = best.new_tensor(values)
        # An echo, once found, stays: it fits much as wide-ranging edges do, and claims less.
        tried = tried[(tried[:, cause] <= limit) & ((tried[:, cause] > 0) | (cause != ECHO) | (best[cause] == 0))]
        rows = _leak_index(leaks, tried)
        of_non_edge = of_picked.T.gather(0, rows)
        scores = (as_edge + non_edge_chance * of_non_edge + TINY).log().sum(1) - LEAK_COST * (tried[:, cause] > 0)
        best = tried[scores.argmax()]
    return replace(prior, leak_weights=tuple(best.tolist())), of_means.gather(1, rows[scores.argmax(), :, None])[:, 0]


def _logit(chance: float) -> float:
    return math.log(chance) - math.log1p(-chance)
