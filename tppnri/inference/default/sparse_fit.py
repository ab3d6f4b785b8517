"""Picks the few atoms whose non-negative mix is best under a quadratic model of the log-likelihood."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

MOST_MOVES = 12


class Mix(NamedTuple):
    gain: float  # over no atoms at all, less their costs
    atoms: np.ndarray
    weights: np.ndarray


class _Problem:
    """Maximises pull.w - w'Qw / 2 over w >= 0, with the weights scaled so that Q has a unit diagonal."""

    def __init__(self, pull: np.ndarray, curvature: np.ndarray, costs: np.ndarray) -> None:
        self.pull, self.curvature, self.costs = pull, curvature, costs

    def solve(self, atoms: np.ndarray) -> Mix:
        if not len(atoms):
            return Mix(0.0, atoms, np.zeros(0))
        factor = np.linalg.cholesky(self.curvature[atoms][:, atoms])
        goal = np.linalg.solve(factor, self.pull[atoms])
        weights, residual = nnls(factor.T, goal, maxiter=50 * len(atoms))
        used = weights > 0
        return Mix((goal @ goal - residual**2) / 2 - self.costs[atoms[used]].sum(), atoms[used], weights[used])

    def grow(self, atoms: np.ndarray) -> Mix:
        """Adds the atom that gains most once the others have adjusted to it."""
        rows = self.curvature[atoms]
        adjustment = np.linalg.solve(rows[:, atoms], rows)
        pull = np.maximum(self.pull - self.pull[atoms] @ adjustment, 0)
        novelty = self.curvature.diagonal() - (rows * adjustment).sum(0) + 1e-4
        return self.solve(np.union1d(atoms, [np.argmax(pull**2 / (2 * novelty) - self.costs)]))

    def search(self) -> Mix:
        best = self.solve(np.flatnonzero(self.costs == 0))
        for _ in range(MOST_MOVES):
            tried = self.grow(best.atoms)
            if tried.gain <= best.gain + 1e-6 and len(best.atoms):
                fewer = [np.delete(best.atoms, index) for index in range(len(best.atoms))]
                tried = max((move(atoms) for atoms in fewer for move in (self.solve, self.grow)), key=lambda x: x.gain)
            if tried.gain <= best.gain + 1e-6:
                break
            best = tried
        return best


def sparse_fit(
    pull: np.ndarray, curvature: np.ndarray, atoms: np.ndarray, ridge: np.ndarray, costs: np.ndarray, least_share: float
) -> Mix:
    """Maximises pull.x - x' curvature x / 2 over x = weights @ atoms, less a ridge on the weights and a cost per atom.

    Where the costs are below `least_share` of what the best single atom gains, they rise to it.
    """
    energy, directions = np.linalg.eigh(curvature)
    roots = atoms @ directions * np.sqrt(np.maximum(energy, 0))
    full = roots @ roots.T + np.diag(ridge)
    scale = np.sqrt(full.diagonal())
    scaled_pull = atoms @ pull / scale
    costs = costs * max(1.0, least_share * max(scaled_pull.max(), 0) ** 2 / 2 / costs.max())
    best = _Problem(scaled_pull, full / scale / scale[:, None] + 1e-4 * np.eye(len(atoms)), costs).search()
    return best._replace(weights=best.weights / scale[best.atoms])
