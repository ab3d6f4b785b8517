"""One update of a term's edge probabilities and sizes, with its shapes held fixed."""

from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from tppnri.errors import FitError
from tppnri.inference.default import evidence
from tppnri.inference.default.intensity import Intensity
from tppnri.inference.default.leaks import measure_leaks
from tppnri.inference.default.newton import Quadratic, expand, step_along
from tppnri.inference.default.prior import (
    ECHO,
    LOG_FAINT,
    LOG_SILENT,
    SIZES,
    TINY,
    Leaks,
    Likelihoods,
    learn,
    log_normal,
)
from tppnri.inference.default.structure import Prediction, predict_log_odds, within_means
from tppnri.inference.default.term import EDGE, SELF, Term
from tppnri.inference.default.timescales import Timescales
from tppnri.ops.traces import Block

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
COLUMNS_AT_ONCE = 4096  # their grids of sizes stay in the cache


class Stage(NamedTuple):
    """Which parts of the edges' prior are in use. The richer ones wait until the sizes are roughly right."""

    leaks: bool = False
    structure: bool = False
    screened: bool = False


class Beliefs(NamedTuple):
    """What a term is told about each column from outside."""

    stated: Tensor  # the user's prior log odds, or NaN
    rival: Tensor  # the probability that the pair has an edge of the other sign
    is_control: Tensor  # bool: whether the pair is a candidate by lot


class _Priors(NamedTuple):
    """Per column."""

    log_odds: Tensor
    edge_sizes: Tensor  # [kinds, sizes]: logs, the same for all columns of a kind
    non_edge: Tensor  # the row of LOG_FAINT and LOG_SILENT


def update_sizes(term: Term, intensity: Intensity, timescales: Timescales, beliefs: Beliefs, stage: Stage) -> Intensity:
    """An expectation-propagation step."""
    size, trial = term.size, term.size_if_edge
    local = expand(intensity, term.inhibits, term.candidates, term.shape, None if term.inhibits else (size, trial))
    alone = torch.empty_like(size)
    for _, columns, matrix in local.curvature:
        alone[columns] = matrix.diagonal(dim1=1, dim2=2).clamp_min(1e-12)
    ridge = 1e-5 * alone  # covers the rounding of float32 features
    before = torch.where(term.precision < 0, alone / 2 + 1, term.precision)
    # The likelihood's precision about one size when the others follow as far as their priors let them.
    precision = (1 / _solve(local.curvature, before + ridge, None) - before).clamp_min(1e-12)
    if not term.inhibits:
        precision = precision.maximum(LEAST_PRECISION * alone)
    found = _weigh_sizes(term, local, precision)
    priors = _learn_priors(term, found.log_factor, timescales, intensity.data.source_counts, beliefs, stage)
    term.log_odds, mean, variance, size_if_edge, term.variance_if_edge = _posteriors(term, found, priors, beliefs.rival)
    term.size_if_edge = size_if_edge.maximum(LEAST_KEPT * trial)
    term.z_score = (local.gradient + precision * size) / precision.sqrt()

    # A posterior with two modes can be wider than the likelihood, which a normal prior cannot express.
    term.precision = (1 / variance - precision).clamp(0.1 * precision, 1e4 * precision + 1e6)
    change = _solve(local.curvature, term.precision + ridge, (precision + term.precision) * (mean - size))
    change = change.maximum((LEAST_KEPT - 1) * size)
    # All columns move at once, so together they can overshoot. A move back is halved, which ends the swinging.
    change = term.last_change = torch.where(change * term.last_change < 0, change / 2, change)
    slack = (
        10
        + term.total(torch.ones_like(size)) / 2
        + (0 if stage.leaks or term.inhibits else 0.05 * intensity.data.counts)
    )
    intensity, length = step_along(intensity, term.inhibits, term.candidates, term.shape * change[..., None], slack)
    term.size = size + change * length[term.target]
    return intensity


def _weigh_sizes(term: Term, local: Quadratic, precision: Tensor) -> evidence.Evidence:
    """Less what choosing their shapes took."""
    sharing = (term.kind == EDGE) & ~term.has_own_shape
    edges = float(term.probability[(term.kind == EDGE) & (term.precision >= 0)].sum())
    cost = term.shape_cost + sharing * SHARED_SHAPE_COST / max(edges, 1)
    found = evidence.Evidence(*term.size.new_empty(3, len(cost), len(SIZES)))
    columns = (
        term.size,
        term.size_if_edge,
        local.gradient,
        precision,
        local.exposure,
        local.profile.T,
        cost,
        term.shape_cost,
    )
    parts = (x.split(COLUMNS_AT_ONCE) for x in (*found, *columns))
    for log_factor, mean, variance, size, trial, gradient, precision, exposure, profile, cost, own in zip(
        *parts, strict=True
    ):
        if term.inhibits:
            part = evidence.of_inhibition(size, trial, gradient, precision)
        else:
            part = evidence.of_excitation(trial, gradient, precision, exposure, profile)
        if not part.log_factor.sum().isfinite():
            raise FitError("The fit lost its numerical footing, so there is no result. Try a largest lag (--max-lag).")
        # Choosing a shape flatters evidence for an edge, but never evidence against one.
        log_factor[:] = part.log_factor - cost[:, None].minimum(part.log_factor.relu() / 2 + own[:, None])
        mean[:], variance[:] = part.mean, part.variance
    return found


def _posteriors(term: Term, found: evidence.Evidence, priors: _Priors, rival: Tensor) -> Tensor:
    """[5, columns]: the log odds of an edge, the size's mean and variance, and those if there is an edge."""
    results = []
    columns = term.kind, priors.log_odds - BOTH_SIGNS_COST * rival, priors.non_edge, *found
    for kind, prior_odds, non_edge, *rest in zip(*(x.split(COLUMNS_AT_ONCE) for x in columns), strict=True):
        part = evidence.Evidence(*rest)
        as_edge, as_non_edge = part.log_factor + priors.edge_sizes[kind], part.log_factor + LOG_FAINT[non_edge]
        of_non_edge = torch.logaddexp(as_non_edge.logsumexp(-1), LOG_SILENT[non_edge])
        log_odds = prior_odds + as_edge.logsumexp(-1) - of_non_edge
        if_edge, probability = as_edge.softmax(-1), log_odds.sigmoid()[:, None]
        posterior = probability * if_edge + (1 - probability) * (as_non_edge - of_non_edge[:, None]).exp()
        results.append(
            torch.stack([log_odds, *_mean_and_variance(posterior, part), *_mean_and_variance(if_edge, part)])
        )
    return torch.cat(results, 1)


def _mean_and_variance(weights: Tensor, found: evidence.Evidence) -> tuple[Tensor, Tensor]:
    mean = (weights * found.mean).sum(-1)
    return mean, ((weights * (found.mean**2 + found.variance)).sum(-1) - mean**2).clamp_min(1e-16)


def _solve(curvature: list[Block], diagonal: Tensor, right: Tensor | None) -> Tensor:
    """With each curvature plus a diagonal: its inverse times `right`, or else its inverse's diagonal."""
    result = torch.empty_like(diagonal)
    for _, columns, matrix in curvature:
        matrix = matrix + diagonal[columns].diag_embed()
        factor, failed = torch.linalg.cholesky_ex(matrix)
        # Where rounding has spoilt the matrix, its columns are treated as independent.
        factor[failed > 0] = matrix[failed > 0].diagonal(dim1=1, dim2=2).abs().sqrt().diag_embed()
        if right is None:
            identity = torch.eye(matrix.shape[1], dtype=matrix.dtype)
            result[columns] = torch.linalg.solve_triangular(factor, identity, upper=False).square_().sum(1)
        else:
            result[columns] = torch.cholesky_solve(right[columns, None], factor)[..., 0]
    return result


def _learn_priors(
    term: Term, log_factor: Tensor, timescales: Timescales, counts: Tensor, beliefs: Beliefs, stage: Stage
) -> _Priors:
    """Updates `term.priors`, and spells them out for every column."""
    stated = beliefs.stated
    log_odds, non_edge = torch.full_like(stated, CERTAIN), torch.full_like(term.kind, -1)
    for kind in (EDGE, SELF):
        if not (columns := term.kind == kind).any():
            continue
        likelihoods = Likelihoods.from_log_factors(
            log_factor[columns], beliefs.is_control[columns], term.priors[kind].pairs
        )
        if kind == EDGE and not term.inhibits:
            leaks = measure_leaks(term, timescales, counts) if stage.leaks else None
            odds, leaks = _learn_graph_prior(term, likelihoods, leaks, counts, stage)
            if leaks:
                non_edge[columns] = term.priors[EDGE].non_edge_rows(leaks)
        else:
            offset = torch.zeros_like(likelihoods.of_zero)
            term.priors[kind] = learn(term.priors[kind], likelihoods, offset, None, restart=False).prior
            odds = term.priors[kind].odds(offset, None)
        log_odds[columns] = torch.where(stated[columns].isnan(), odds, stated[columns])
    sizes = [*(prior.edge_sizes() for prior in term.priors), log_normal(0.0, COMMON_SPREAD)]
    return _Priors(log_odds, (torch.stack(sizes) + TINY).log(), non_edge)


def _learn_graph_prior(
    term: Term, likelihoods: Likelihoods, leaks: Leaks | None, counts: Tensor, stage: Stage
) -> tuple[Tensor, Leaks | None]:
    """Updates the prior of exciting edges. Returns their log odds, and the leaks that go with them."""
    columns, structured = term.kind == EDGE, term.structure is not None
    offset = torch.zeros_like(likelihoods.of_zero) if term.structure is None else term.structure
    if leaks and structured:  # the structure has its own term for reciprocity
        leaks = leaks._replace(returns=torch.zeros_like(offset), unlisted_returns=0.0)
    if leaks and (structured or stage.screened) and term.probability[columns].sum() >= MANY_SOURCES * term.types:
        leaks.causes[:ECHO] = 0
    _, prior, pair_factor = learn(term.priors[EDGE], likelihoods, offset, leaks, restart=not structured)
    odds = prior.odds(offset, leaks)
    if stage.structure:
        density = (odds + pair_factor).sigmoid().sum() / prior.pairs
        predicted = predict_log_odds(term, pair_factor, float(density), stage.screened)
        if predicted:
            if structured:  # half a step, since the evidence answers to it in turn
                predicted = Prediction((predicted.log_odds + odds) / 2, (predicted.usual + prior.log_odds) / 2)
            odds, usual = within_means(term, predicted.log_odds, pair_factor, counts), predicted.usual
            term.structure, prior = odds - usual, replace(prior, log_odds=usual, reciprocity=0.0)
        elif structured:
            term.structure, prior = None, replace(prior, log_odds=float(density.logit(1e-9)))
            odds = torch.full_like(odds, prior.log_odds)
    term.priors[EDGE] = prior
    return odds, leaks
