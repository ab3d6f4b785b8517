"""Prior odds from the shape of the graph: types that behave alike tend to have the same edges."""

import torch
from torch import Tensor
from torch.nn.functional import softplus

FOLDS = 8
LEAST_TYPES = 6
LEAST_GAIN = 10.0  # nats of evidence, below which the graph counts as having no structure
SHARPNESS = 20.0  # how fast a type's weight falls as its cosine with another does


def predict_log_odds(pairs: Tensor, log_factor: Tensor, density: float) -> Tensor | None:
    """Prior log odds for the true entries of `pairs` [types, types], or None if no structure helps.

    No pair vouches for itself: each is predicted from the other folds, and the evidence then picks the rank.
    """
    types, density = len(pairs), min(max(density, 1e-6), 1 - 1e-6)
    if types < LEAST_TYPES:
        return None
    log_factor, flat = log_factor.clamp(-30, 30).float(), float(torch.tensor(density).logit())
    belief, graph = (log_factor + flat).sigmoid(), torch.zeros(types, types)
    graph[pairs] = belief - belief.mean()

    alike = _from_alike_types(graph, pairs)[:, pairs]
    alike = (alike - alike.mean(1, keepdim=True)) / alike.std(1, keepdim=True).clamp_min(1e-9)
    features = torch.stack([torch.ones_like(alike), alike, 2 * graph.T[pairs].expand_as(alike)], 1)
    log_odds, score = _regress(features, log_factor, flat)
    best = score.argmax()
    gain = score[best] - _regress(features[:1, :1], log_factor, flat)[1][0]
    return log_odds[best].double() if gain >= LEAST_GAIN else None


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


def _regress(features: Tensor, log_factor: Tensor, intercept: float) -> tuple[Tensor, Tensor]:
    """Logistic regressions [models, features, pairs] on edges that are known only by their Bayes factors."""
    penalty = torch.tensor([1e-3, 0.1, 0.1])[: features.shape[1]]
    weights = features.new_zeros(len(features), 1, len(penalty))
    weights[..., 0] = intercept
    for _ in range(15):
        log_odds = weights @ features
        chance = log_odds.sigmoid()
        gradient = ((log_odds + log_factor).sigmoid() - chance) @ features.mT - penalty * weights
        # The curvature with the edges known is too large by the information that is missing.
        curvature = (features * (0.7 * chance * (1 - chance))) @ features.mT + penalty.diag()
        weights = weights + torch.linalg.solve(curvature.double(), gradient.mT.double()).mT.clamp(-1, 1).float()
    log_odds = (weights @ features)[:, 0]
    evidence = (softplus(log_odds + log_factor) - softplus(log_odds)).double().sum(1)
    return log_odds, evidence - (penalty * weights[:, 0] ** 2).sum(1) / 2
