"""Steps in the padded form that an LSTM takes."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from tppnri.errors import InputError
from tppnri.events import Events
from tppnri.events.ragged import owners
from tppnri.inference.paper.pieces import HISTORY, SHORT, take_steps
from tppnri.steps import Steps

PIECES_PER_BATCH = 32
MAX_PIECE = 600  # events; attention is quadratic in them


class Batch(NamedTuple):
    """Position 0 of each piece stands for its start, and the applied events follow."""

    steps: Steps
    types: Tensor  # [pieces, positions]: 0 at the start and in the padding, else the type plus 1
    times: Tensor  # [pieces, positions] float64
    piece: Tensor  # [steps]
    last: Tensor  # [steps]: the position of the last event that was applied before the step
    elapsed: Tensor  # [steps] float64: from that event to the end of the step's wait


def piece_steps(events: Events, time_unit: float, seed: int) -> Steps:
    pieces = events.cut(SHORT, max_history=HISTORY)
    if np.diff(pieces.offsets).max() > MAX_PIECE:
        raise InputError(
            f"So many events share a time that the attention RNN would have to read over {MAX_PIECE} at once. "
            "Merge repeated rows with --duplicates merge, or use another method."
        )
    return pieces.steps(time_unit, seed)


def batches(steps: Steps, order: np.ndarray | None = None) -> Iterator[Batch]:
    bounds = steps.offsets.numpy()
    order = np.arange(len(bounds) - 1) if order is None else order
    for chosen in np.array_split(order, -(-len(order) // PIECES_PER_BATCH)):
        yield _pad(take_steps(steps, bounds[chosen], bounds[chosen + 1])[0])


def _pad(steps: Steps) -> Batch:
    piece, applies = torch.from_numpy(owners(steps.offsets.numpy())).long(), steps.applied >= 0

    def within_piece(values: Tensor) -> Tensor:
        totals = torch.nn.functional.pad(values.cumsum(0), (1, 0))
        return totals[1:] - totals[steps.offsets[piece]]

    clock, position = within_piece(steps.dt), within_piece(applies)
    shape = len(steps.offsets) - 1, int(position.numpy().max(initial=0)) + 1
    types, times = torch.zeros(shape, dtype=torch.int64), torch.zeros(shape, dtype=torch.float64)
    places = piece[applies], position[applies]
    types[places], times[places] = steps.applied[applies].long() + 1, clock[applies]
    last = position - applies.long()
    return Batch(steps, types, times, piece, last, clock - times[piece, last])
