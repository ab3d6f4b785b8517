"""Prior odds from the shape of the graph: types that behave alike tend to have the same edges."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad, softplus

from tppnri.events.ties import scramble
from tppnri.inference.default.neighbours import LEAST_BELIEF, edges_of_neighbours
from tppnri.inference.default.term import EDGE, Term
from tppnri.inference.pairs import PairValues

FOLDS = 8
LEAST_TYPES = 6
LEAST_GAIN = 10.0  # nats of evidence, below which the graph counts as having no structure
SHARPNESS = 20.0  # how fast a type's weight falls as its cosine with another does
MOST_CAUSED = 1.2  # times a target's events
SCREENED_OUT = -2.0  # the log Bayes factor of a pair that did not pass the screen
ALIKE_SCALE = 8.0  # brings the weight of a share of edges near 1, as that of a standardised feature is


class Prediction(NamedTuple):
    log_odds: Tensor  # of each EDGE column
    usual: float  # those of a typical pair


class _Design(NamedTuple):
    """Its first pairs are the EDGE columns."""

    alike: Tensor  # [models, pairs]: how often the types that are like a pair's have an edge
    reverse: Tensor  # [pairs]: the belief in the reverse edge
    counts: Tensor  # [pairs]: how many pairs each stands for


def predict_log_odds(term: Term, log_factor: Tensor, density: float, screened: bool) -> Prediction | None:
    """Prior log odds from the EDGE columns' Bayes factors, or None if no structure helps.

    No pair vouches for itself: each is predicted from the other folds, and the evidence then picks the model.
    """
    if term.types < LEAST_TYPES or len(log_factor) < 2:
        return None
    density = min(density, 1 - 1e-6)  # any closer to 1, its float32 log odds are infinite
    log_factor, flat = log_factor.clamp(-30, 30).float(), float(torch.tensor(density).logit(1e-9))
    alike, reverse, counts = (_among_screened if screened else _among_all)(term, (log_factor + flat).sigmoid())
    listed = len(log_factor)
    log_factor = pad(log_factor, (0, len(counts) - listed), value=SCREENED_OUT)
    features = torch.stack([torch.ones_like(alike), alike, 2 * reverse.expand_as(alike)], 1)
    log_odds, score = _regress(features, log_factor, counts, flat)
    best = log_odds[score.argmax()].double()
    if score.max() - _regress(features[:1, :1], log_factor, counts, flat)[1][0] < LEAST_GAIN:
        return None
    return Prediction(best[:listed], float(best[-1] if screened else best.mean()))


def within_means(term: Term, log_odds: Tensor, log_factor: Tensor, counts: Tensor) -> Tensor:
    """Lowers the odds of a target whose edges would cause more events than it has.

    Events that nothing explains yet speak for all of its sources at once, which would vouch for each other.
    """
    edge = term.kind == EDGE
    target, caused = term.target[edge], (term.size_if_edge * term.scale)[edge] * counts[term.source[edge]]
    lowering = torch.zeros_like(counts)
    for _ in range(10):
        belief = (log_odds + log_factor - lowering[target]).sigmoid()
        share = torch.zeros_like(counts).index_add_(0, target, belief * caused) / counts.clamp_min(1)
        lowering += (share / MOST_CAUSED).clamp_min(1).log()
    return log_odds - lowering[target]


def _among_all(term: Term, belief: Tensor) -> _Design:
    """One model for each rank."""
    source, target = term.edge_pairs
    graph, pairs = torch.zeros(term.types, term.types), torch.zeros(term.types, term.types, dtype=torch.bool)
    graph[target, source], pairs[target, source] = belief - belief.mean(), True
    alike = _from_alike_types(graph, pairs)[:, target, source]
    alike = (alike - alike.mean(1, keepdim=True)) / alike.std(1, keepdim=True).clamp_min(1e-9)
    return _Design(alike, graph[source, target], torch.ones_like(belief))


def _among_screened(term: Term, belief: Tensor) -> _Design:
    """Pairs that were screened out count too: one by one where anything speaks for them, and last all the others."""
    (source, target), types, likely = term.edge_pairs, term.types, belief.numpy() >= LEAST_BELIEF
    keys, alike = source * types + target, PairValues(types, 0.0)
    folds = scramble(keys) % FOLDS
    for fold in range(FOLDS):
        mean = edges_of_neighbours(source, target, belief.numpy() * (folds != fold), types).tocoo()
        own = (scramble(mean.row.astype(np.int64) * types + mean.col) % FOLDS == fold) & (mean.row != mean.col)
        alike = alike.updated(mean.row[own], mean.col[own], mean.data[own])
    reverse = PairValues(types, 0.0).updated(target[likely], source[likely], belief.numpy()[likely])
    pairs = np.divmod(np.append(keys, np.setdiff1d(np.append(alike.keys, reverse.keys), keys)), types)
    columns = (pad(torch.from_numpy(values.at(*pairs)).float(), (0, 1)) for values in (alike, reverse))
    counts = pad(torch.ones(len(pairs[0])), (0, 1), value=max(term.priors[EDGE].pairs - len(pairs[0]), 0))
    return _Design(ALIKE_SCALE * next(columns)[None], next(columns), counts)


def _from_alike_types(graph: Tensor, pairs: Tensor) -> Tensor:
    """[ranks, types, types]: the mean entry over rows and columns that are close in the graph's leading directions."""
    types = len(graph)
    ranks = sorted({round(1.5**power) for power in range(20) if 1.5**power <= types / 4})
    fold = (torch.randperm(types**2, generator=torch.Generator().manual_seed(0)) % FOLDS).view(types, types)
    nudge = torch.linspace(1e-6, 2e-6, types).diag()  # many equal eigenvalues can make the solver fail
    predicted = graph.new_zeros(len(ranks), types, types)
    for held_out in (fold == index for index in range(FOLDS)):
        seen = graph * ~held_out
        energy, directions = (x.float() for x in torch.linalg.eigh((seen @ seen.T).double() + nudge))
        energy, directions = energy.flip(0)[: ranks[-1]], directions.flip(1)[:, : ranks[-1]]
        rows, columns = directions * energy.clamp_min(0).sqrt(), seen.T @ directions
        values = torch.stack([seen, (pairs & ~held_out).float()])
        for index, rank in enumerate(ranks):
            total, weight = _closeness(rows[:, :rank]) @ values @ _closeness(columns[:, :rank])
            predicted[index] += held_out * total / (weight + 1)
    return predicted


def _closeness(points: Tensor) -> Tensor:
    points = torch.nn.functional.normalize(points, dim=1)
    return ((points @ points.T - 1) * SHARPNESS).exp()


def _regress(features: Tensor, log_factor: Tensor, counts: Tensor, intercept: float) -> tuple[Tensor, Tensor]:
    """Logistic regressions [models, features, pairs] on edges that are known only by their Bayes factors."""
    penalty = torch.tensor([1e-3, 0.1, 0.1])[: features.shape[1]]
    weights = features.new_zeros(len(features), 1, len(penalty))
    weights[..., 0] = intercept
    for _ in range(15):
        log_odds = weights @ features
        chance = log_odds.sigmoid()
        gradient = (counts * ((log_odds + log_factor).sigmoid() - chance)) @ features.mT - penalty * weights
        # The curvature with the edges known is too large by the information that is missing.
        curvature = (features * (0.7 * counts * chance * (1 - chance))) @ features.mT + penalty.diag()
        weights = weights + torch.linalg.solve(curvature.double(), gradient.mT.double()).mT.clamp(-1, 1).float()
    log_odds = (weights @ features)[:, 0]
    evidence = (softplus(log_odds + log_factor) - softplus(log_odds)).double() @ counts.double()
    return log_odds, evidence - (penalty * weights[:, 0] ** 2).sum(1) / 2
