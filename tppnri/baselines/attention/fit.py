"""Trains a few attention RNNs briefly, and the best of them to the end."""

import copy
import itertools
import math

import numpy as np
import torch

from tppnri.baselines.attention.batches import PIECES_PER_BATCH, batches, piece_steps
from tppnri.baselines.attention.network import AttentionRNN
from tppnri.baselines.attention.scoring import mean_log_likelihood
from tppnri.baselines.ranking import Ranking, scored_pairs
from tppnri.errors import FitError
from tppnri.events import Events
from tppnri.inference.options import FitOptions, Progress
from tppnri.steps import Steps

HIDDEN_SIZES, LEARNING_RATES = (16, 48), (0.01, 0.03)
LEAST_STEPS = 30  # between two validations, which small data would otherwise reach after every step
MOST_EPOCHS, MOST_STEPS = 50, 350  # whichever is more
LEAST_GAIN, SLOW_DOWN, MOST_SLOW_DOWNS = 1e-3, 0.3, 3


class _Run:
    def __init__(self, train: Events, hidden_size: int, learning_rate: float, seed: int) -> None:
        self.chosen = {"hidden_size": hidden_size, "learning_rate": learning_rate}
        with torch.random.fork_rng(devices=[]), torch.no_grad():
            torch.default_generator.manual_seed(seed)
            self.network = AttentionRNN(train.num_types, hidden_size)
            shares = torch.from_numpy((train.scored_counts + 0.5) / train.num_scored)
            self.network.log_base.copy_((shares / 2).log())
        self.optimizer = torch.optim.Adam(self.network.parameters(), learning_rate)
        self.rng, self.best_score = np.random.default_rng(seed), -math.inf
        self.best = copy.deepcopy(self.network.state_dict())

    @torch.enable_grad()
    def train(self, steps: Steps, epochs: int) -> None:
        pieces = len(steps.offsets) - 1
        events_per_batch = int((steps.scored >= 0).sum()) * min(PIECES_PER_BATCH / pieces, 1)
        for _ in range(epochs):
            for batch in batches(steps, self.rng.permutation(pieces)):
                self.optimizer.zero_grad()
                log_intensity, integral = self.network(batch)
                ((integral.sum() - log_intensity.sum()) / events_per_batch).backward()
                torch.nn.utils.clip_grad_norm_(self.network.parameters(), 1.0)
                self.optimizer.step()

    def gains(self, held_out: Steps, time_unit: float) -> bool:
        """Keeps the best weights so far, and slows down when progress has stopped."""
        score = mean_log_likelihood(self.network, held_out, time_unit)
        gained = score > self.best_score + LEAST_GAIN
        if score > self.best_score:
            self.best_score, self.best = score, copy.deepcopy(self.network.state_dict())
        if not gained:
            self.network.load_state_dict(self.best)
            self.optimizer.param_groups[0]["lr"] *= SLOW_DOWN
        return gained


def fit_attention(
    train: Events, validation: Events, everything: Events, options: FitOptions, progress: Progress
) -> tuple[Ranking, dict[str, float]]:
    time_unit = everything.observed_time / everything.num_scored
    steps, held_out, whole = (piece_steps(part, time_unit, options.seed) for part in (train, validation, everything))
    steps_per_epoch = math.ceil((len(steps.offsets) - 1) / PIECES_PER_BATCH)
    most_epochs = options.epochs or max(MOST_EPOCHS, MOST_STEPS // steps_per_epoch)
    stride = min(math.ceil(LEAST_STEPS / steps_per_epoch), most_epochs)

    runs = [_Run(train, *setting, options.seed) for setting in itertools.product(HIDDEN_SIZES, LEARNING_RATES)]
    for number, run in enumerate(runs):
        progress(0.3 * number / len(runs), f"trying setting {number + 1}")
        run.train(steps, stride)
        run.gains(held_out, time_unit)
    run, epochs, slow_downs = max(runs, key=lambda run: run.best_score), stride, 0
    while slow_downs < MOST_SLOW_DOWNS and epochs + stride <= most_epochs:
        progress(0.3 + 0.2 * slow_downs, f"epoch {epochs + 1}, validation {run.best_score:.3f}")
        run.train(steps, stride)
        epochs, slow_downs = epochs + stride, slow_downs + (not run.gains(held_out, time_unit))
    run.train(whole, stride)

    attention = _mean_attention(run.network, whole)
    if not (np.isfinite(attention).all() and math.isfinite(run.best_score)):
        raise FitError("Training diverged, so there is no result. Try another seed.")
    ranking = Ranking(scored_pairs(attention, everything), run.best_score, dict(run.network.state_dict()), time_unit)
    return ranking, {**run.chosen, "epochs": epochs}


@torch.no_grad()
def _mean_attention(network: AttentionRNN, steps: Steps) -> np.ndarray:
    """[source, target], over the source's events."""
    size = len(network.log_base)
    total, counts = torch.zeros(size + 1, size, dtype=torch.float64), torch.zeros(size + 1)
    for batch in batches(steps):
        total.index_add_(0, batch.types.flatten(), network.read(batch)[1].flatten(0, 1).double())
        counts += torch.bincount(batch.types.flatten(), minlength=size + 1)
    return (total / counts.clamp_min(1)[:, None])[1:].numpy()
