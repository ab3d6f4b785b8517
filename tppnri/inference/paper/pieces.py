"""Runs of steps that are cheap to draw batches from."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from tppnri import ranks
from tppnri.events import Events
from tppnri.events.parts import cut_bounds, excerpt
from tppnri.events.ragged import offsets_of, ranges
from tppnri.steps import Steps

# Sequences are cut into pieces of SHORT events where they are typically longer than LONG, else only past VERY_LONG.
SHORT, LONG, VERY_LONG = 128, 256, 1024
HISTORY = 64  # unscored events that lead into a piece
PIECES_PER_BLOCK = 1024  # are laid out or reordered at a time, so that no second copy of all steps is made


class Pieces(NamedTuple):
    """Parts of sequences. The cell reads the clock, so each part knows how far into its sequence it begins."""

    steps: Steps
    clock: Tensor  # [pieces] float64

    def batches(self, order: np.ndarray, size: int, skip: int = 0) -> Iterator["Pieces"]:
        """This rank's share of each batch. They are views of a reordered block, so a GPU is seldom waited for."""
        bounds = self.steps.offsets.cpu().numpy()
        lengths = np.diff(bounds)
        # Batches of equal size: a small last one would be scaled up to a very noisy gradient.
        edges = np.linspace(0, len(order), count_batches(len(order), size) + 1).round().astype(int)
        batches, per_block = np.split(order, edges[1:-1]), count_batches(PIECES_PER_BLOCK, size)
        for block in range(skip, len(batches), per_block):
            shares = [batch[ranks.share(lengths[batch])] for batch in batches[block : block + per_block]]
            chosen, first = np.concatenate(shares), 0
            steps, offsets = take_steps(self.steps, bounds[chosen], bounds[chosen + 1])
            clock = self.clock[torch.from_numpy(chosen).to(self.clock.device)]
            for share in shares:
                stop = first + len(share)
                begin, end = int(offsets[first]), int(offsets[stop])
                per_step = (field[begin:end] for field in steps[:-1])
                yield Pieces(Steps._make([*per_step, steps.offsets[first : stop + 1] - begin]), clock[first:stop])
                first = stop


def piece_length(events: Events) -> int:
    lengths = np.diff(events.offsets)
    return SHORT if lengths @ lengths > LONG * lengths.sum() else VERY_LONG


def cut_if_long(events: Events, lay_out: Callable[[Events], Pieces]) -> Pieces:
    bounds = cut_bounds(events, piece_length(events), np.inf, HISTORY)

    def block(first: int) -> Pieces:
        return lay_out(excerpt(events, *(bound[first : first + PIECES_PER_BLOCK] for bound in bounds)))

    # These grow in place, where joining the blocks at the end would hold every step twice.
    buffers, lengths, clocks = [bytearray() for _ in Steps._fields[:-1]], [], []
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        for steps, clock in pool.map(block, range(0, len(bounds[0]), PIECES_PER_BLOCK)):
            for buffer, field in zip(buffers, steps[:-1], strict=True):
                buffer.extend(field.cpu().numpy().data)
            lengths.append(steps.offsets.diff().cpu().numpy())
            clocks.append(clock)
    fields = [torch.frombuffer(buffer, dtype=like.dtype) for buffer, like in zip(buffers, steps[:-1], strict=True)]
    fields.append(torch.from_numpy(offsets_of(np.concatenate(lengths))))
    return Pieces(Steps._make(field.to(events.device) for field in fields), torch.cat(clocks))


def count_batches(pieces: int, size: int) -> int:
    return -(-pieces // size)


def take_steps(steps: Steps, first: np.ndarray, stop: np.ndarray) -> tuple[Steps, np.ndarray]:
    """Each range of steps as a sequence of its own, and the new offsets on the host."""
    index, offsets = ranges(first, stop)
    device = steps.dt.device
    on_device = torch.from_numpy(index).to(device)
    return Steps._make([*(field[on_device] for field in steps[:-1]), torch.from_numpy(offsets).to(device)]), offsets
