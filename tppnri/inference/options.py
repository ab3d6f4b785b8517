"""What a variant's training is told, with labels already turned into indices."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from tppnri.inference.checkpoint import Checkpoint

UNKNOWN = -1

# Called with the share of the work that is done, from 0 to 1, and a few words on the present stage.
Progress = Callable[[float, str], None]


@dataclass(frozen=True, eq=False)
class FitOptions:
    """Checked settings. Matrices are [source, target], and their diagonals mean nothing."""

    known: np.ndarray  # int8: 1 pins an edge, 0 a non-edge (as for every pair into an input); else UNKNOWN
    inputs: np.ndarray  # [types] bool: types that only drive others, and are never scored or integrated
    prior: np.ndarray | None = None  # of each unpinned pair, inside (0, 1); NaN or None leaves it to the variant
    max_lag: float | None = None  # in the user's time unit
    epochs: int | None = None  # the most passes over the data; None leaves it to the variant
    seed: int = 0
    backend: str = "auto"
    checkpoint: Checkpoint = field(default_factory=Checkpoint)

    # Only the paper variant reads these.
    hidden_size: int = 20
    batch_size: int = 32
    samples: int = 1  # graphs drawn per step, the paper's L


def forward_backend(backend: str) -> str:
    """The backend for all that is not training, which runs on the CPU."""
    return "auto" if backend in ("cuda", "triton") else backend
