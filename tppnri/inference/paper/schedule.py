"""The epochs of Algorithm 1: first with early stopping, then on all events. A checkpoint can resume any stage."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from tppnri import ranks
from tppnri.errors import FitError, Notice
from tppnri.events import Events
from tppnri.inference.options import Progress
from tppnri.inference.paper.effects import EffectMeter, Effects
from tppnri.inference.paper.pieces import Pieces, count_batches, cut_if_long
from tppnri.inference.paper.trainer import Trainer, edge_learning_rate
from tppnri.inference.paper.validation import Validation

# Small data has few steps in an epoch, so each limit is the larger of a number of epochs and a number of steps.
MOST_EPOCHS, MOST_STEPS = 50, 3000
PATIENCE_EPOCHS, PATIENCE_STEPS = 4, 150
LEAST_GAIN = 1e-3  # nats per validation event that count as progress
WARM_UP_LOGITS = 3.0  # no epoch is kept before the logits could move this far from their even odds
FINAL_SHARE = 0.25  # epochs on all events, per epoch that led to the best validation score


@dataclass
class Position:
    """Where the loop stands. With the trainer's snapshot, it is all that a checkpoint holds."""

    final: bool = False  # whether the validation events have joined the training events
    epoch: int = 0  # finished epochs of this stage
    batch: int = 0  # finished batches of this epoch
    steps: int = 0
    elbo_sum: torch.Tensor = field(default_factory=lambda: torch.zeros(()))
    best_score: float = -math.inf
    best_epoch: int = 0
    best_snapshot: dict[str, Any] | None = None
    curve: list[dict[str, float]] = field(default_factory=list)
    effects: list[np.ndarray] = field(default_factory=list)  # of the sources measured so far


class Schedule:
    def __init__(self, trainer: Trainer, progress: Progress) -> None:
        self.trainer, self.options, self.progress = trainer, trainer.options, progress
        self.position, self.notices = Position(), list[Notice]()
        if saved := self.options.checkpoint.restore():
            trainer.restore(saved["trainer"])
            self.position = Position(**saved["position"])
        self.position.elbo_sum = self.position.elbo_sum.to(trainer.device)

    def train_until_no_gain(self, train: Events, validation: Events) -> None:
        """Leaves the trainer at its best validation score."""
        position, trainer = self.position, self.trainer
        held_out = Validation(trainer.pieces(validation), validation.num_types, self.options.hidden_size)
        pieces = cut_if_long(train, trainer.pieces)
        batches = count_batches(len(pieces.clock), self.options.batch_size)
        most_epochs = self.options.epochs or max(MOST_EPOCHS, MOST_STEPS // batches)
        patience = max(PATIENCE_EPOCHS, PATIENCE_STEPS // batches)
        warm_up = WARM_UP_LOGITS / edge_learning_rate(batches)
        while not position.final and position.epoch < min(most_epochs, position.best_epoch + patience):
            row = self._epoch(pieces, self._count(train), min(most_epochs, position.best_epoch + patience))
            total = held_out.log_likelihood(trainer.run)
            score = total / max(self._count(validation), 1) - math.log(trainer.time_unit)
            if not math.isfinite(score):
                continue
            row["validation"] = score
            if score > position.best_score + LEAST_GAIN or position.steps - batches < warm_up:
                position.best_score, position.best_epoch = score, position.epoch
                position.best_snapshot = trainer.snapshot()
        if position.best_epoch == most_epochs:
            message = f"Training had not settled after epoch {most_epochs}, the last. Allow more with --epochs."
            self.notices.append(Notice("not_converged", message))
        if not position.final:
            if position.best_snapshot is None:
                raise FitError("Training diverged: the validation score was never finite. Try another seed.")
            trainer.restore(position.best_snapshot)
            position.final, position.epoch, position.best_snapshot = True, 0, None

    def finish_on(self, everything: Events) -> None:
        """Goes on over all events, while the learning rates fall to zero."""
        pieces = cut_if_long(everything, self.trainer.pieces)
        epochs = math.ceil(FINAL_SHARE * self.position.best_epoch)
        while self.position.epoch < epochs:
            self._epoch(pieces, self._count(everything), epochs)

    def measure_effects(self, meter: EffectMeter) -> Effects:
        """As [source, target] matrices."""
        rows, types = self.position.effects, len(meter.graph)
        for first in range(len(rows), types, ranks.count()):
            self.progress(0.95 + 0.05 * first / types, "strengths and delays")
            measured = np.zeros((min(ranks.count(), types - first), len(Effects._fields), types))
            if ranks.index() < len(measured):
                measured[ranks.index()] = meter.measure(first + ranks.index())
            rows.extend(ranks.add_up(torch.from_numpy(measured)).numpy())
            self._offer_checkpoint()
        return Effects(*np.stack(rows, axis=1))

    def _offer_checkpoint(self) -> None:
        self.options.checkpoint.offer(lambda: {"trainer": self.trainer.snapshot(), "position": vars(self.position)})

    def _count(self, events: Events) -> int:
        return int(events.scored_counts[~self.options.inputs].sum())

    def _epoch(self, pieces: Pieces, events: int, expected_epochs: int) -> dict[str, float]:
        """Runs what is left of the present epoch, and returns its row of the training curve."""
        position, size = self.position, self.options.batch_size
        order = np.random.default_rng([self.options.seed, position.final, position.epoch]).permutation(
            len(pieces.clock)
        )
        batches = count_batches(len(order), size)
        stage = f"{'all events, ' * position.final}epoch {position.epoch + 1}"
        if position.best_epoch:
            stage += f", validation {position.best_score:.3f}"
        for batch in pieces.batches(order, size, skip=position.batch):
            done = (position.epoch + position.batch / batches) / expected_epochs
            self.progress(0.7 + 0.25 * done if position.final else 0.7 * done, stage)
            position.elbo_sum += self.trainer.step(batch, batches, max(events, 1), 1 - done if position.final else 1)
            position.batch, position.steps = position.batch + 1, position.steps + 1
            self._offer_checkpoint()
        elbo = float(position.elbo_sum) / batches - math.log(self.trainer.time_unit)
        if not math.isfinite(elbo):
            raise FitError(f"Training diverged in {stage}, so there is no result. Try another seed.")
        position.epoch, position.batch = position.epoch + 1, 0
        position.elbo_sum.zero_()
        position.curve.append({"step": position.steps, "objective": elbo})
        return position.curve[-1]
