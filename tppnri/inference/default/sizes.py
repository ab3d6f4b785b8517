"""One update of a term's edge probabilities and sizes, with its shapes held fixed."""

from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from tppnri.errors import FitError
from tppnri.inference.default import evidence
from tppnri.inference.default.intensity import Intensity
from tppnri.inference.default.leaks import measure_leaks
from tppnri.inference.default.newton import expand, step_along
from tppnri.inference.default.prior import ECHO, TINY, Likelihoods, learn, log_normal
from tppnri.inference.default.structure import predict_log_odds
from tppnri.inference.default.term import COMMON, EDGE, SELF, Term
from tppnri.inference.default.timescales import Timescales

CERTAIN = 1e4  # log odds
COMMON_SPREAD = 0.5  # of the targets' log shares in the response to all events
SHARED_SHAPE_COST = 3.0  # nats, split among the edges from which the shared shape was learned
BOTH_SIGNS_COST = 8.0  # nats: an excitation and an inhibition that cancel can mimic any misfit
# Of a size's precision with the other sizes fixed. Columns that share a few events look interchangeable nearby but
# are not, and each would count on the others to make room for it.
LEAST_PRECISION = 0.5
# Per type. In such dense blocks every pair has indirect routes, and leaks along them would only hide weak edges.
MANY_SOURCES = 10
LEAST_KEPT = 0.1  # of a size in one update: the curvature near 0 says little about the way back
SOLVED_AT_ONCE = 2**23  # matrix entries


class Stage(NamedTuple):
    """Which parts of the edges' prior are in use. The richer ones wait until the sizes are roughly right."""

    leaks: bool = False
    structure: bool = False


class Beliefs(NamedTuple):
    """What a term is told about each column from outside."""

    stated: Tensor  # the user's prior log odds, or NaN
    rival: Tensor  # the probability that the pair has an edge of the other sign


class _Priors(NamedTuple):
    log_odds: Tensor  # [target, column]
    edge_sizes: Tensor  # [target, column, size]
    non_edge_sizes: Tensor
    non_edge_zero: Tensor  # [target, column]


def update_sizes(term: Term, intensity: Intensity, timescales: Timescales, beliefs: Beliefs, stage: Stage) -> Intensity:
    """An expectation-propagation step."""
    size, trial = term.size, term.size_if_edge
    local = expand(intensity, term.inhibits, term.candidates, term.shape, None if term.inhibits else (size, trial))
    alone = local.curvature.diagonal(dim1=1, dim2=2).clamp_min(1e-12)
    ridge = 1e-5 * alone  # covers the rounding of float32 features
    before = torch.where(term.precision < 0, alone / 2 + 1, term.precision)
    # The likelihood's precision about one size when the others follow as far as their priors let them.
    precision = (1 / _solve(local.curvature, before + ridge, None) - before).clamp_min(1e-12)
    if term.inhibits:
        found = evidence.of_inhibition(size, trial, local.gradient, precision)
    else:
        precision = precision.maximum(LEAST_PRECISION * alone)
        found = evidence.of_excitation(size, trial, local, precision)
    if not found.log_factor.isfinite().all():
        raise FitError("The fit lost its numerical footing, so there is no result. Try a largest lag (--max-lag).")
    sharing = (term.kind == EDGE) & ~term.has_own_shape
    edges = float(term.probability[(term.kind == EDGE) & (term.precision >= 0)].sum())
    cost = (term.shape_cost + sharing * SHARED_SHAPE_COST / max(edges, 1))[..., None]
    # Choosing a shape flatters evidence for an edge, but never evidence against one.
    log_factor = found.log_factor - cost.minimum(found.log_factor.relu() / 2 + term.shape_cost[..., None])

    priors = _learn_priors(term, log_factor, timescales, intensity.data.source_counts, beliefs.stated, stage)
    as_edge, as_non_edge = log_factor + priors.edge_sizes, log_factor + priors.non_edge_sizes
    of_non_edge = torch.logaddexp(as_non_edge.logsumexp(-1), priors.non_edge_zero)
    term.log_odds = priors.log_odds - BOTH_SIGNS_COST * beliefs.rival + as_edge.logsumexp(-1) - of_non_edge
    if_edge, probability = as_edge.softmax(-1), term.log_odds.sigmoid()[..., None]
    posterior = probability * if_edge + (1 - probability) * (as_non_edge - of_non_edge[..., None]).exp()
    mean, variance = _mean_and_variance(posterior, found)
    size_if_edge, term.variance_if_edge = _mean_and_variance(if_edge, found)
    term.size_if_edge = size_if_edge.maximum(LEAST_KEPT * trial)
    term.z_score = (local.gradient + precision * size) / precision.sqrt()

    # A posterior with two modes can be wider than the likelihood, which a normal prior cannot express.
    term.precision = (1 / variance - precision).clamp(0.1 * precision, 1e4 * precision + 1e6)
    change = _solve(local.curvature, term.precision + ridge, (precision + term.precision) * (mean - size))
    change = change.maximum((LEAST_KEPT - 1) * size) * (term.kind >= 0)
    # All columns move at once, so together they can overshoot. A move back is halved, which ends the swinging.
    change = term.last_change = torch.where(change * term.last_change < 0, change / 2, change)
    slack = 10 + size.shape[1] / 2 + (0 if stage.leaks or term.inhibits else 0.05 * intensity.data.counts)
    intensity, length = step_along(intensity, term.inhibits, term.candidates, term.shape * change[..., None], slack)
    term.size = size + change * length[:, None]
    return intensity


def _mean_and_variance(weights: Tensor, found: evidence.Evidence) -> tuple[Tensor, Tensor]:
    mean = (weights * found.mean).sum(-1)
    return mean, ((weights * (found.mean**2 + found.variance)).sum(-1) - mean**2).clamp_min(1e-16)


def _solve(curvature: Tensor, diagonal: Tensor, right: Tensor | None) -> Tensor:
    """With each curvature plus a diagonal: its inverse times `right`, or else its inverse's diagonal."""
    parts, batch = [], max(1, SOLVED_AT_ONCE // curvature[0].numel())
    for first in range(0, len(curvature), batch):
        part = slice(first, first + batch)
        matrix = curvature[part] + diagonal[part].diag_embed()
        factor, failed = torch.linalg.cholesky_ex(matrix)
        # Where rounding has spoilt the matrix, its columns are treated as independent.
        factor[failed > 0] = matrix[failed > 0].diagonal(dim1=1, dim2=2).abs().sqrt().diag_embed()
        if right is None:
            identity = torch.eye(matrix.shape[1], dtype=matrix.dtype)
            parts.append(torch.linalg.solve_triangular(factor, identity, upper=False).square_().sum(1))
        else:
            parts.append(torch.cholesky_solve(right[part, :, None], factor)[..., 0])
    return torch.cat(parts)


def _learn_priors(
    term: Term, log_factor: Tensor, timescales: Timescales, counts: Tensor, stated: Tensor, stage: Stage
) -> _Priors:
    """Updates `term.priors`, and spells them out for every column, as logs."""
    log_odds = torch.where(term.kind == COMMON, CERTAIN, -CERTAIN).double()
    edge_sizes = (log_normal(0.0, COMMON_SPREAD) + TINY).log().repeat(*term.kind.shape, 1)
    priors = _Priors(log_odds, edge_sizes, torch.full_like(log_factor, -CERTAIN * 1e6), torch.zeros_like(log_odds))
    for kind in (EDGE, SELF):
        columns, prior = term.kind == kind, term.priors[kind]
        if not columns.any():
            continue
        graph = kind == EDGE and not term.inhibits
        likelihoods = Likelihoods.from_log_factors(log_factor[columns])
        leaks = measure_leaks(term, timescales, counts) if graph and stage.leaks else None
        structured = graph and term.structure is not None
        offset = term.structure if graph and term.structure is not None else torch.zeros_like(likelihoods.of_zero)
        if leaks and structured:  # the structure has its own term for reciprocity
            leaks = leaks._replace(returns=torch.zeros_like(offset))
            if term.probability[columns].sum() >= MANY_SOURCES * len(columns):
                leaks.causes[:ECHO] = 0
        _, prior, pair_factor = learn(prior, likelihoods, offset, leaks, restart=not structured)
        odds = prior.odds(offset, leaks)
        if graph and stage.structure:
            density = (odds + pair_factor).sigmoid().mean()
            predicted = predict_log_odds(_as_square(term, columns), pair_factor, float(density))
            if predicted is not None and structured:  # half a step, since the evidence answers to it in turn
                predicted = (predicted + odds) / 2
            term.structure = None if predicted is None else predicted - predicted.mean()
            if predicted is not None:
                odds, prior = predicted, replace(prior, log_odds=float(predicted.mean()), reciprocity=0.0)
            elif structured:
                prior = replace(prior, log_odds=float(density.logit(1e-9)))
                odds = torch.full_like(odds, prior.log_odds)
        term.priors[kind] = prior
        log_odds[columns] = torch.where(stated[columns].isnan(), odds, stated[columns])
        edge_sizes[columns] = (prior.edge_sizes() + TINY).log()
        if leaks:
            faint, silent = prior.non_edge_sizes(leaks)
            priors.non_edge_sizes[columns], priors.non_edge_zero[columns] = faint.log(), silent.log()
    return priors


def _as_square(term: Term, columns: Tensor) -> Tensor:
    """[target, source]. The candidates are in rising order, so the true entries keep theirs."""
    square = torch.zeros(len(columns), len(columns), dtype=torch.bool)
    square[columns.nonzero()[:, 0], term.candidates[columns]] = True
    return square
