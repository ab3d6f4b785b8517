"""The packed form in which every backend and every inference method sees events."""

from typing import NamedTuple

from torch import Tensor

NO_TYPE = -1


class Steps(NamedTuple):
    """Sequences of steps, laid end to end.

    A step waits for `dt`, then scores a type, then applies a type. An ordinary event does both, history only
    applies, and the end of a window does neither. A step that applies nothing only reads the state.
    """

    dt: Tensor  # [steps] float64, at least 0
    observed: Tensor  # [steps] bool: whether the intensities are integrated over dt
    scored: Tensor  # [steps] int32 type, or NO_TYPE
    applied: Tensor  # [steps] int32 type, or NO_TYPE
    offsets: Tensor  # [sequences + 1] int64
