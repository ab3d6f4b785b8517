"""Runs of steps that are cheap to draw batches from."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from tppnri.events import Events
from tppnri.events.ragged import ranges
from tppnri.steps import Steps

# Sequences are cut into pieces of SHORT events where they are typically longer than LONG, else only past VERY_LONG.
SHORT, LONG, VERY_LONG = 128, 256, 1024
HISTORY = 64  # unscored events that lead into a piece


class Pieces(NamedTuple):
    """Parts of sequences. The cell reads the clock, so each part knows how far into its sequence it begins."""

    steps: Steps
    clock: Tensor  # [pieces] float64

    def batches(self, order: np.ndarray, size: int) -> Iterator["Pieces"]:
        """Reorders all steps once, so that a batch is a view and the device is never waited for."""
        bounds = self.steps.offsets.cpu().numpy()
        steps, offsets = take_steps(self.steps, bounds[order], bounds[order + 1])
        clock = self.clock[torch.from_numpy(order).to(self.clock.device)]
        # Batches of equal size: a small last one would be scaled up to a very noisy gradient.
        edges = np.linspace(0, len(order), count_batches(len(order), size) + 1).round().astype(int)
        for first, stop in zip(edges[:-1].tolist(), edges[1:].tolist(), strict=True):
            begin, end = int(offsets[first]), int(offsets[stop])
            per_step = (field[begin:end] for field in steps[:-1])
            yield Pieces(Steps._make([*per_step, steps.offsets[first : stop + 1] - begin]), clock[first:stop])


def cut_if_long(events: Events) -> Events:
    lengths = np.diff(events.offsets)
    return events.cut(SHORT if np.average(lengths, weights=lengths) > LONG else VERY_LONG, max_history=HISTORY)


def count_batches(pieces: int, size: int) -> int:
    return -(-pieces // size)


def take_steps(steps: Steps, first: np.ndarray, stop: np.ndarray) -> tuple[Steps, np.ndarray]:
    """Each range of steps as a sequence of its own, and the new offsets on the host."""
    index, offsets = ranges(first, stop)
    device = steps.dt.device
    on_device = torch.from_numpy(index).to(device)
    return Steps._make([*(field[on_device] for field in steps[:-1]), torch.from_numpy(offsets).to(device)]), offsets
