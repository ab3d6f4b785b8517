"""Picks the few atoms whose non-negative mix is best under a quadratic model of the log-likelihood.

Thousands of responses are refitted in a sweep, so the search takes many problems at once.
"""

from typing import NamedTuple

import numpy as np

MOST_MOVES = 12
PROBLEMS_AT_ONCE = 256
JITTER = 1e-4  # on the unit diagonal, since some atoms are mixes of others
NOTHING = -1  # an empty place among a mix's atoms


class _Mixes(NamedTuple):
    gain: np.ndarray  # [problems]: over no atoms at all, less their costs
    atoms: np.ndarray  # [problems, places]
    weights: np.ndarray  # [problems, places]


class _Problems:
    """Each maximises pull.w - w'Qw / 2 over w >= 0, where Q = roots @ roots' + diag(ridge) has about a unit diagonal.

    Arrays are [problems, atoms]. One more atom at their end, which can do nothing, stands for NOTHING.
    """

    def __init__(self, pull: np.ndarray, roots: np.ndarray, ridge: np.ndarray, costs: np.ndarray) -> None:
        self.pull, self.costs = (np.concatenate([x, np.zeros_like(x[:, :1])], 1) for x in (pull, costs))
        self.roots = np.concatenate([roots, np.zeros_like(roots[:, :1])], 1)
        self.ridge = np.concatenate([ridge + JITTER, np.ones_like(ridge[:, :1])], 1)

    def _curvature(self, which: np.ndarray, atoms: np.ndarray) -> np.ndarray:
        roots = self.roots[which[:, None], atoms]
        return roots @ roots.swapaxes(1, 2) + self.ridge[which[:, None], atoms, None] * np.eye(atoms.shape[1])

    def solve(self, which: np.ndarray, atoms: np.ndarray) -> _Mixes:
        """Drops the atom with the most negative weight until none has one."""
        atoms, weights, rows = atoms.copy(), np.zeros(atoms.shape), np.arange(len(atoms))
        while len(rows):
            pull = self.pull[which[rows, None], atoms[rows], None]
            weights[rows] = np.linalg.solve(self._curvature(which[rows], atoms[rows]), pull)[..., 0]
            rows = rows[(weights[rows] < 0).any(1)]
            atoms[rows, weights[rows].argmin(1)] = NOTHING
        atoms[weights == 0] = NOTHING
        at = which[:, None], atoms
        return _Mixes((self.pull[at] * weights / 2 - self.costs[at]).sum(1), atoms, weights)

    def grow(self, which: np.ndarray, atoms: np.ndarray) -> _Mixes:
        """Adds the atom that gains most once the others have adjusted to it. Each mix must have an empty place."""
        at, every = (which[:, None], atoms), np.arange(len(which))
        rows = self.roots[at] @ self.roots[which].swapaxes(1, 2)
        adjustment = np.linalg.inv(self._curvature(which, atoms)) @ rows
        pull = np.maximum(self.pull[which] - (self.pull[at][:, None] @ adjustment)[:, 0], 0)
        gain = pull**2 / (2 * (1 + 2 * JITTER - (rows * adjustment).sum(1))) - self.costs[which]
        gain[every[:, None], atoms] = -np.inf
        grown = atoms.copy()
        grown[every, atoms.argmin(1)] = gain.argmax(1)
        return self.solve(which, grown)

    def swap(self, which: np.ndarray, atoms: np.ndarray) -> _Mixes:
        """The best of dropping one atom, and of exchanging one for another."""
        row, place = np.nonzero(atoms != NOTHING)
        fewer = atoms[row]
        fewer[np.arange(len(row)), place] = NOTHING
        tried = _Mixes(
            *map(np.concatenate, zip(self.solve(which[row], fewer), self.grow(which[row], fewer), strict=True))
        )
        row = np.tile(row, 2)
        order = np.lexsort((-tried.gain, row))
        return _Mixes(*(x[order[np.searchsorted(row[order], np.arange(len(which)))]] for x in tried))

    def search(self, free: np.ndarray) -> _Mixes:
        which = np.arange(len(self.pull))
        best = self.solve(which, np.tile(np.append(free, NOTHING), (len(which), 1)))
        for _ in range(MOST_MOVES):
            if (best.atoms[which] != NOTHING).all(1).any():
                empty = np.zeros((len(best.gain), 1), int)
                best = _Mixes(best.gain, np.hstack([best.atoms, empty + NOTHING]), np.hstack([best.weights, empty]))
            atoms, least = best.atoms[which], best.gain[which] + 1e-6
            tried = self.grow(which, atoms)
            if (stuck := (tried.gain <= least) & (atoms != NOTHING).any(1)).any():
                for values, swapped in zip(tried, self.swap(which[stuck], atoms[stuck]), strict=True):
                    values[stuck] = swapped
            better = tried.gain > least
            if not len(which := which[better]):
                break
            for values, found in zip(best, tried, strict=True):
                values[which] = found[better]
        return best


def sparse_fit(
    pull: np.ndarray, curvature: np.ndarray, atoms: np.ndarray, ridge: np.ndarray, costs: np.ndarray, least_share: float
) -> tuple[np.ndarray, np.ndarray]:
    """For each problem, the best x = weights @ atoms, and how many of the atoms that it uses have a cost.

    It maximises pull.x - x' curvature x / 2, less a ridge on the weights and a cost per atom. Where the costs are
    below `least_share` of what the best single atom gains, they rise to it.
    """
    responses, paid = np.empty_like(pull), np.empty(len(pull))
    for first in range(0, len(pull), PROBLEMS_AT_ONCE):
        part = slice(first, first + PROBLEMS_AT_ONCE)
        energy, directions = np.linalg.eigh(curvature[part])
        roots = atoms @ (directions * np.sqrt(np.maximum(energy, 0))[:, None])
        scale = np.sqrt(np.einsum("pat,pat->pa", roots, roots) + ridge)
        scaled_pull = pull[part] @ atoms.T / scale
        factor = np.maximum(least_share * scaled_pull.max(1).clip(0) ** 2 / 2 / costs.max(), 1)
        problems = _Problems(scaled_pull, roots / scale[..., None], ridge / scale**2, costs * factor[:, None])
        best = problems.search(np.flatnonzero(costs == 0))
        weights = best.weights / np.take_along_axis(scale, best.atoms, 1)
        responses[part] = (weights[:, None] @ atoms[best.atoms])[:, 0]
        paid[part] = ((costs[best.atoms] > 0) & (weights > 0)).sum(1)
    return responses, paid
