"""What a variant's training is told, with labels already turned into indices."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from tppnri.inference.checkpoint import Checkpoint
from tppnri.inference.pairs import PairValues

UNKNOWN = -1

# Called with the share of the work that is done, from 0 to 1, and a few words on the present stage.
Progress = Callable[[float, str], None]


@dataclass(frozen=True, eq=False)
class FitOptions:
    """Checked settings."""

    pins: PairValues  # 1 for an edge, 0 for a non-edge, else UNKNOWN
    prior: PairValues  # of each unpinned pair, inside (0, 1); NaN leaves it to the variant
    inputs: np.ndarray  # [types] bool: types that only drive others, and are never scored or integrated
    max_lag: float | None = None  # in the user's time unit
    epochs: int | None = None  # the most passes over the data; None leaves it to the variant
    seed: int = 0
    backend: str = "auto"
    checkpoint: Checkpoint = field(default_factory=Checkpoint)

    # Only the paper variant reads these.
    hidden_size: int = 20
    batch_size: int = 32
    samples: int = 1  # graphs drawn per step, the paper's L

    @classmethod
    def with_nothing_known(cls, types: int, **settings: Any) -> Self:
        return cls(PairValues(types, UNKNOWN), PairValues(types, np.nan), np.zeros(types, bool), **settings)

    def known(self, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        """As `pins`, in int8, but nothing drives an input, and a type's effect on itself is never pinned."""
        pinned = np.where(self.inputs[target], 0, self.pins.at(source, target))
        return np.where(source == target, UNKNOWN, pinned).astype(np.int8)


def forward_backend(backend: str) -> str:
    """The backend for all that is not training, which runs on the CPU."""
    return "auto" if backend in ("cuda", "triton") else backend
