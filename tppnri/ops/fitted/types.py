"""What a fitted op returns. Its calls take `log_base` as [sequences, D], and a `State`. D is the number of types."""

from typing import NamedTuple

from torch import Tensor

from tppnri.ops.types import State


class Scores(NamedTuple):
    """Integrals are float64, over the observed time of all sequences laid end to end."""

    log_intensity: Tensor  # [steps]: of the scored type; 0 where none is scored
    integral: float  # of all types
    compensator: Tensor | None  # [steps] if `by_type`: the scored type's integral up to the end of the step
    totals: Tensor | None  # [D] if `by_type`
    state: State | None  # if `keep_state`


class Readings(NamedTuple):
    """As `Trace`, but only of the steps that apply nothing."""

    log_intensity: Tensor  # [those steps, D]
    integral: Tensor  # [those steps, D]
    state: State


class Drawn(NamedTuple):
    """As `Sample`, without the state."""

    times: Tensor
    types: Tensor
    offsets: Tensor
    capped: Tensor
