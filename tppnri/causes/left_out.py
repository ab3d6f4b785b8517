"""Shares for a model whose effects do not add up, from leaving out one earlier event at a time."""

from collections.abc import Iterator

import numpy as np
import torch

from tppnri import ops
from tppnri.causes.walk import NO_PARENT, Influences, Parents, Walk
from tppnri.inference.walk import VALUES_PER_CALL
from tppnri.ops.fitted import DenseOp

HORIZON = 128  # steps; causes further back count as background


class LeftOutShares:
    """Events that raised the log rate by `raised` in all leave `exp(-raised)` to the background, and split the rest."""

    def __init__(self, walk: Walk) -> None:
        assert isinstance(walk.process.op, DenseOp)
        self.walk, self.arguments = walk, walk.process.op.arguments(walk.log_base, walk.state)

    def _log_changes(self, steps: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Applying steps that reach any of `steps`, with [those, HORIZON] changes at the steps that follow each."""
        walk, first = self.walk, self.walk.sequence_starts(steps.min())
        begin = max(first, steps.min() - HORIZON)
        causes = begin + np.flatnonzero(walk.applied[begin : steps.max()] >= 0)
        size = VALUES_PER_CALL // max(HORIZON, len(walk.process.labels))
        for start in range(0, len(causes), size):
            part = causes[start : start + size]
            left_out = ops.leave_out(walk.steps, *self.arguments, events=torch.from_numpy(part), horizon=HORIZON)
            yield part, left_out.log_intensity.numpy()

    def parents(self, steps: np.ndarray) -> Parents:
        size = len(self.walk.applied) + HORIZON + 1
        raised, largest, best = np.zeros(size), np.zeros(size), np.full(size, NO_PARENT)
        for causes, changes in self._log_changes(steps):
            for ahead, change in enumerate(changes.T.clip(0)):
                at = causes + 1 + ahead
                raised[at] += change
                wins = change > largest[at]
                largest[at[wins]], best[at[wins]] = change[wins], causes[wins]
        return Parents(best[steps], _shares(largest[steps], raised[steps]), np.exp(-raised[steps]))

    def influences(self, step: int) -> Influences:
        nothing = np.zeros(0, int), np.zeros((0, HORIZON))
        causes, changes = next(self._log_changes(np.array([step])), nothing)
        change = changes[np.arange(len(causes)), step - causes - 1].astype(float)
        raised = change.clip(0).sum()
        return Influences(causes, -np.expm1(-change), _shares(change.clip(0), raised), np.exp(-raised))


def _shares(changes: np.ndarray, raised: np.ndarray) -> np.ndarray:
    return -np.expm1(-raised) * changes / np.maximum(raised, np.finfo(float).tiny)
