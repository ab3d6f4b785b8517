"""A fitted model as the op runs it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from tppnri import ops
from tppnri.events import Events, Windows
from tppnri.events.ragged import extremes
from tppnri.inference.result import Fit
from tppnri.steps import NO_TYPE, Steps

VALUES_PER_CALL = 2**23  # bounds the states and the steps-by-types tables that are held at once

Arguments = tuple[ops.Weights, Tensor, Tensor, Tensor, ops.State | None, Tensor, str]


@dataclass(frozen=True, eq=False)
class FittedProcess:
    fit: Fit
    labels: tuple[str, ...]
    tick: float
    event_rate: float  # events per unit of the user's time in one sequence, as seen in training
    seed: int  # places events inside their ticks
    backend: str

    @property
    def state_size(self) -> int:
        return len(self.labels) * len(self.fit.weights.rate)

    def arguments(self, sequence_labels: Sequence[str], state: ops.State | None = None) -> Arguments:
        """What every call in `tppnri.ops` takes after its first argument."""
        fit = self.fit
        log_base, mask = fit.log_base_of(sequence_labels), torch.from_numpy(fit.inputs)
        state = state or fit.start_state(len(sequence_labels))
        return fit.weights, fit.message_weight, fit.update_gate, log_base, state, mask, self.backend

    def steps(self, events: Events) -> Steps:
        return events.steps(self.fit.time_unit, self.seed)

    def groups(self, events: Events, values_per_sequence: int = 0) -> Iterator[Events]:
        """The sequences in order, as many at a time as fit in memory."""
        size = max(VALUES_PER_CALL // max(self.state_size, values_per_sequence), 1)
        for first in range(0, len(events), size):
            yield events[first : first + size] if len(events) > size else events

    def final_state(self, events: Events) -> ops.State:
        return ops.run(self.steps(events), *self.arguments(events.sequence_labels)).state

    def without_edges(self, removed: np.ndarray) -> Self:
        """The same process with the pairs of a [source, target] mask as non-edges."""
        cut, fit = torch.from_numpy(removed), self.fit
        # In the paper variant, a non-edge still updates its target, with an empty message.
        update_gate = fit.update_gate if fit.variant == "paper" else fit.update_gate.masked_fill(cut, 0)
        changed = replace(fit, message_weight=fit.message_weight.masked_fill(cut, 0), update_gate=update_gate)
        return replace(self, fit=changed)

    def without_types(self, silenced: np.ndarray) -> Self:
        """The same process, in which the types of a mask never occur."""
        return replace(self, fit=replace(self.fit, inputs=self.fit.inputs | silenced))


def following(history: Events, events: Events) -> Events:
    """The events with their history. An empty window keeps the start of its clock, which the paper cell reads."""
    joined = events.with_history(history)
    opens = dict(
        zip(history.sequence_labels, extremes(history.windows.starts, history.windows.offsets)[0], strict=True)
    )
    begins = np.array([opens.get(label, np.nan) for label in joined.sequence_labels])
    known, (starts, ends, _) = np.flatnonzero(~np.isnan(begins)), joined.windows
    starts, ends = np.append(starts, begins[known]), np.append(ends, begins[known])
    return replace(joined, windows=Windows.union(np.append(joined.windows.sequences, known), starts, ends, len(joined)))


def waiting_steps(dt: Tensor) -> Steps:
    """Observed steps that only read the state, from [sequences, steps] waits."""
    nothing = torch.full((dt.numel(),), NO_TYPE, dtype=torch.int32)
    offsets = torch.arange(len(dt) + 1) * dt.shape[1]
    return Steps(dt.flatten(), torch.ones_like(nothing, dtype=torch.bool), nothing, nothing, offsets)


def select_states(state: ops.State, index: Tensor | slice) -> ops.State:
    return ops.State(*(field[index] for field in state))
