"""Updates of the response shapes. Columns share one per kind, unless the evidence pays for one of their own."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from tppnri.inference.default.intensity import Intensity
from tppnri.inference.default.newton import expand, step_along
from tppnri.inference.default.sparse_fit import sparse_fit
from tppnri.inference.default.term import COMMON, EDGE, SELF, Term
from tppnri.inference.default.timescales import Timescales
from tppnri.ops.traces import TIMESCALES, Candidates

SHARED_ATOM_COST, OWN_ATOM_COST = 4.0, 5.0  # nats
# An edge's own atom must also bring this share of its evidence, so that a slow drift does not pass for its tail.
LEAST_SHARE = 0.01
LARGEST_ATOM = 5.0  # the prior deviation of an atom's size
CLEAR_EDGE = 0.9  # a probability
SLACK = 8.0
NEGLIGIBLE = 1e-9

# A response of all types to all is also a complete graph. Below MANY_TYPES such a graph is plausible, so the response
# must span several events, as a rhythm does. Below SOME_TYPES it must also be much slower than the other responses.
# Neither holds where the raw counts already show a shared rate.
CLEAR_RESPONSE = 0.05
SOME_TYPES, MANY_TYPES, SLOWER, SEVERAL_GAPS = 8, 16, 4.0, 3.0


class _Reshaped(NamedTuple):
    intensity: Intensity
    response: Tensor  # [problems, TIMESCALES]
    own_atoms: Tensor  # [problems]: how many atoms were paid for
    finished: Tensor  # [problems]: whether the whole step was taken
    variance: Tensor  # [problems]: see `Term.shape_variance`


def update_shared_shape(
    term: Term, kind: int, intensity: Intensity, timescales: Timescales, atoms: Tensor | None = None
) -> Intensity:
    """`atoms` replaces the ones that this kind of column may be built from."""
    columns = term.kind == kind
    probability = term.probability * columns
    if kind == EDGE and probability[term.has_own_shape].sum() > (probability.sum() / 2).clamp_min(3):
        # Most edges have gone their own way. The best guess for one more is their mean.
        mean = (term.shape[columns] * (probability / term.scale)[columns, None]).sum(0)
        term.share(kind, mean / term.norm(timescales, mean))
        return term.written_into(intensity).with_better_base()

    sharing = columns & ~term.has_own_shape
    # Doubtful pairs that passed a screen were picked for their close coincidences, and would make the shape a spike.
    picky = kind == EDGE and not term.inhibits and term.priors[EDGE].pairs > int(columns.sum())
    if picky:
        sharing &= term.probability > CLEAR_EDGE
    atoms = _atoms(term, kind, timescales) if atoms is None else atoms
    if not len(atoms) or probability[sharing].sum() < 0.5 or not (term.size * term.scale)[sharing].any():
        return intensity
    if kind == COMMON:
        typical = term.size[columns].log().mean().exp()
        term.size[columns] /= typical
        term.size_if_edge[columns] /= typical
        term.shared[kind] *= typical

    sources = Candidates(term.source[sharing], term.target[sharing]), (term.size * term.scale)[sharing]
    costs = np.full(len(atoms), SHARED_ATOM_COST)
    done = _reshape(term, intensity, timescales, sources, term.shared[kind, None], (atoms, costs), 0.0)
    shape = done.response[0]
    if kind != COMMON:
        norm = term.norm(timescales, shape)
        term.size[sharing] *= norm
        term.size_if_edge[sharing] *= norm.clamp(0.5, 2)
        term.shape_variance[sharing] = done.variance[0]
        shape = shape / norm if norm > NEGLIGIBLE else term.shared[kind]
    term.share(kind, shape)
    return term.written_into(done.intensity).with_better_base() if picky else done.intensity


def _atoms(term: Term, kind: int, timescales: Timescales) -> Tensor:
    types = term.types
    if kind != COMMON or types >= MANY_TYPES:
        return timescales.edge_atoms if kind == EDGE else timescales.atoms
    least = SEVERAL_GAPS
    if types < SOME_TYPES:
        # A rhythm would make each type follow itself, so where nothing responds there is none.
        found = term.kind[(term.probability > 0.5) & (term.size > CLEAR_RESPONSE) & (term.kind != COMMON)].unique()
        least = max(least, SLOWER * min(timescales.width(term.shared[found]).tolist(), default=np.inf))
    return timescales.atoms[timescales.width(timescales.atoms) >= min(least, term.shared_rate_from)]


def update_own_shapes(term: Term, chosen: Tensor, intensity: Intensity, timescales: Timescales) -> Intensity:
    """Refits the `chosen` columns, in rounds that take one column from each target."""
    for kind in (SELF, EDGE):
        waiting = chosen & (term.kind == kind)
        atoms = torch.cat([term.shared[kind, None], _atoms(term, kind, timescales)])
        costs = np.append(0, np.full(len(atoms) - 1, OWN_ATOM_COST))
        columns, turns = waiting.nonzero()[:, 0], term.places(-waiting.int())[waiting]
        for turn in turns.unique():
            at = columns[turns == turn]
            sources = Candidates(term.source[at], term.target[at]), torch.ones(len(at), dtype=torch.float64)
            present = term.shape[at] * term.size[at][:, None]
            done = _reshape(term, intensity, timescales, sources, present, (atoms, costs), LEAST_SHARE * (kind == EDGE))
            intensity, size = done.intensity, term.norm(timescales, done.response) / term.scale[at]
            own = ((done.own_atoms > 0) | (term.has_own_shape[at] & ~done.finished)) & (size > NEGLIGIBLE)
            term.has_own_shape[at], term.shape_cost[at] = own, OWN_ATOM_COST * done.own_atoms
            term.size[at], term.shape[at] = size, done.response / size.clamp_min(NEGLIGIBLE)[:, None]
            term.size_if_edge[at] = torch.where(size > NEGLIGIBLE, size, term.size_if_edge[at])
            term.shape_variance[at] = torch.where(own, done.variance, term.shape_variance[at])
        term.share(kind, term.shared[kind])
    return intensity


def _reshape(
    term: Term,
    intensity: Intensity,
    timescales: Timescales,
    sources: tuple[Candidates, Tensor],
    present: Tensor,
    dictionary: tuple[Tensor, np.ndarray],
    least_share: float,
) -> _Reshaped:
    """A Newton step for the response to a weighted sum of candidates, within sparse mixes of the dictionary's atoms.

    `present` holds one response for all targets, or one for each if they have a single candidate.
    """
    (candidates, weights), (atoms, costs) = sources, dictionary
    jointly = len(present) == 1
    local = expand(intensity, term.inhibits, candidates, weights)
    gradient, curvature = local.gradient.view(-1, TIMESCALES), torch.cat([block.matrix for block in local.curvature])
    if jointly:
        gradient, curvature = gradient.sum(0, keepdim=True), curvature.sum(0, keepdim=True)
    pull = gradient + (curvature @ present[..., None])[..., 0]
    ridge, table = ((term.norm(timescales, atoms) / LARGEST_ATOM) ** 2).numpy(), atoms.numpy()
    proposed, paid = map(
        torch.from_numpy, sparse_fit(pull.numpy(), curvature.numpy(), table, ridge, costs, least_share)
    )

    change = weights[:, None] * (proposed - present)
    intensity, length = step_along(intensity, term.inhibits, candidates, change, SLACK, jointly)
    length = length[candidates.target[: len(present)]]
    response = (1 - length[:, None]) * present + length[:, None] * proposed
    return _Reshaped(intensity, response, paid, length == 1, _variance_from_shape(timescales, response, curvature))


def _variance_from_shape(timescales: Timescales, response: Tensor, curvature: Tensor) -> Tensor:
    """How much the relative variance of the mass grows when the response may also stretch or shrink in time."""
    directions = timescales.dilations(response)
    precision = directions @ curvature @ directions.mT + torch.eye(3)
    free = torch.linalg.solve_ex(precision, torch.ones_like(precision[..., 0]))[0].sum(1)
    return (free - 1 / precision[:, 0, 0]).nan_to_num(1.0).clamp(0, 1)
