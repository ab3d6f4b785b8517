"""What training returns, whatever the variant: all that scoring, forecasting, storage and the report need."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from tppnri import memory
from tppnri.errors import FitError, Notice
from tppnri.events import Events
from tppnri.events.namesakes import are_namesakes
from tppnri.inference.options import UNKNOWN
from tppnri.inference.pairs import every_pair
from tppnri.ops import PaperWeights, State, resolve_backend
from tppnri.ops.fitted import DenseOp, FittedOp, SparseOp, SparseWeights

INFERRED, PINNED, TOO_FEW_EVENTS = "inferred", "pinned", "too_few_events"
STATUSES = (INFERRED, PINNED, TOO_FEW_EVENTS)
MEASURES = ("probability", "strength", "strength_low", "strength_high", "delay")
LEAST_EVENTS = 10  # of the source and of the target, for a pair to be judged


@dataclass(frozen=True, eq=False)
class Fit:
    """A trained model. Tensors are float32, on the CPU and in `time_unit`; the rest is in the user's time unit."""

    # The op's arguments, for the graph that scoring and forecasting use.
    weights: PaperWeights | SparseWeights
    message_weight: Tensor | None  # [source, target], in the paper variant
    update_gate: Tensor | None  # likewise
    log_base: Tensor  # [types], for any sequence without one of its own
    time_unit: float  # the op sees gaps divided by this
    inputs: np.ndarray  # [types] bool: never scored or integrated

    pairs: pd.DataFrame  # as `pair_table` builds it
    base_rate: np.ndarray  # [types]; NaN for inputs
    self_strength: np.ndarray  # [types]
    log_likelihood: float  # per scored validation event, before those events were trained on
    curve: Sequence[dict[str, float]] = ()  # rows of "step", "objective" and, where measured, "validation"
    notices: Sequence[Notice] = ()
    has_posterior: bool = True  # a baseline has none, and leaves the probabilities empty

    sequence_labels: Sequence[str] = ()
    sequence_log_base: Tensor | None = None  # [len(sequence_labels), types]
    sequence_landmarks: np.ndarray | None = None  # [len(sequence_labels), 2], to know those sequences again
    start_hidden: Tensor | None = None  # [types, H]: what the unseen past has left in a new sequence's state

    def __post_init__(self) -> None:
        tensors = [*self.weights._asdict().values(), self.message_weight, self.update_gate]
        tensors += [self.log_base, self.sequence_log_base, self.start_hidden]
        # A sum is finite only if all its terms are, and takes no copy of gigabytes of weights.
        finite = all(tensor is None or tensor.sum().isfinite() for tensor in tensors)
        judged = self.pairs["probability" if self.has_posterior else "strength"].notna().all()
        if not (finite and np.isfinite(self.log_likelihood) and judged):
            raise FitError("Training diverged, so there is no result. Try another seed.")

    @property
    def variant(self) -> str:
        return "paper" if isinstance(self.weights, PaperWeights) else "default"

    @property
    def state_size(self) -> int:
        return len(self.log_base) * len(self.weights.rate)

    def op(self, backend: str) -> FittedOp:
        weights, mask = self.weights, torch.from_numpy(self.inputs)
        if isinstance(weights, PaperWeights):
            assert self.message_weight is not None and self.update_gate is not None
            return DenseOp(weights, self.message_weight, self.update_gate, mask, backend)
        if resolve_backend(backend) == "cpu":
            return SparseOp(weights, mask)
        types = len(mask)
        cure = "Use the backend 'auto'; `tppnri check` says whether its CPU kernel is installed."
        memory.require(4 * types * (self.state_size + 2 * types), f"The reference backend, with {types:,} types,", cure)
        return DenseOp(weights.to_dense(), torch.ones(types, types), torch.zeros(types, types), mask, backend)

    def start(self, sequence_labels: Sequence[str]) -> tuple[Tensor, State]:
        """What every call of the op takes after its first argument, for sequences from their beginning."""
        return self.log_base_of(sequence_labels), self.start_state(len(sequence_labels))

    def for_sequences(self, events: Events) -> Self:
        """Without the sequences' own base rates, if these are other sequences under the same labels."""
        if self.sequence_landmarks is None or not are_namesakes(events, self.sequence_labels, self.sequence_landmarks):
            return self
        return replace(self, sequence_labels=(), sequence_log_base=None, sequence_landmarks=None)

    def log_base_of(self, sequence_labels: Sequence[str]) -> Tensor:
        """[sequences, types]: each sequence's own log base rates, or the shared ones if it was not in the fit."""
        rows = torch.tensor([self._sequence_rows.get(label, -1) for label in sequence_labels], dtype=torch.int64)
        if self.sequence_log_base is None or (rows < 0).all():
            return self.log_base.expand(len(sequence_labels), -1)
        return torch.where(rows[:, None] < 0, self.log_base, self.sequence_log_base[rows])

    def start_state(self, sequences: int) -> State:
        hidden = (
            torch.zeros(len(self.log_base), len(self.weights.rate)) if self.start_hidden is None else self.start_hidden
        )
        zero = torch.zeros(sequences, dtype=torch.float64)
        return State(hidden.expand(sequences, -1, -1), zero, zero)

    @cached_property
    def _sequence_rows(self) -> dict[str, int]:
        """Of sequences with one label, the first counts."""
        return {label: row for row, label in reversed(list(enumerate(self.sequence_labels)))}


def too_few_events(events: Events, pairs: tuple[np.ndarray, np.ndarray] | None = None) -> np.ndarray:
    """For the given sources and targets, or else as a [source, target] matrix."""
    source, target = pairs or every_pair(events.num_types)
    return np.asarray((events.counts[source] < LEAST_EVENTS) | (events.scored_counts[target] < LEAST_EVENTS))


def pair_table(
    measures: dict[str, np.ndarray],
    selected: np.ndarray,
    credibility: np.ndarray,
    known: np.ndarray,
    too_few: np.ndarray,
    pairs: tuple[np.ndarray, np.ndarray] | None = None,
) -> pd.DataFrame:
    """One row per pair of different types, by falling `credibility`.

    The arrays go with the sources and targets in `pairs`, or else are [source, target] matrices. `measures` has the
    keys in MEASURES. Pinned pairs get their known probability and selection, and go to the top or the bottom. The
    table's source and target are indices.
    """
    pinned = known != UNKNOWN
    measures = {**measures, "probability": np.where(pinned, known, measures["probability"])}
    credibility = np.where(pinned, np.where(known == 1, np.inf, -np.inf), credibility)
    source, target = np.broadcast_arrays(*(pairs or every_pair(len(known))))
    different = np.nonzero(source != target)
    order = np.argsort(-credibility[different], kind="stable")
    pair = tuple(index[order] for index in different)
    status = np.select([pinned[pair], too_few[pair]], [STATUSES.index(PINNED), STATUSES.index(TOO_FEW_EVENTS)])
    return pd.DataFrame(
        {
            "source": source[pair],
            "target": target[pair],
            **{name: measures[name][pair].astype(float) for name in MEASURES},
            "selected": np.where(pinned, known == 1, selected)[pair],
            "status": pd.Categorical.from_codes(status, pd.Index(STATUSES)),
        }
    )
