"""A fitted model as the op runs it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from tppnri import ops
from tppnri.events import Events, Windows
from tppnri.events.ragged import extremes
from tppnri.inference.result import Fit
from tppnri.inference.walk import VALUES_PER_CALL, parts
from tppnri.ops.fitted import FittedOp, SparseWeights
from tppnri.steps import NO_TYPE, Steps


@dataclass(frozen=True, eq=False)
class FittedProcess:
    fit: Fit
    labels: tuple[str, ...]
    tick: float
    event_rate: float  # events per unit of the user's time in one sequence, as seen in training
    seed: int  # places events inside their ticks
    backend: str

    @cached_property
    def op(self) -> FittedOp:
        return self.fit.op(self.backend)

    def steps(self, events: Events) -> Steps:
        return events.steps(self.fit.time_unit, self.seed)

    def groups(self, events: Events, values_per_sequence: int) -> Iterator[Events]:
        """The sequences in order, as many at a time as fit in memory."""
        size = max(VALUES_PER_CALL // values_per_sequence, 1)
        for first in range(0, len(events), size):
            yield events[first : first + size] if len(events) > size else events

    def final_state(self, events: Events) -> ops.State:
        states, carried = [], None
        for part, goes_on in parts(events, self.fit.state_size):
            log_base, state = self.fit.start(part.sequence_labels)
            state = self.op.final_state(self.steps(part), log_base, carried or state)
            carried = state if goes_on else None
            states += [] if goes_on else [state]
        return states[0] if len(states) == 1 else ops.State(*map(torch.cat, zip(*states, strict=True)))

    def without_edges(self, removed: np.ndarray | None = None) -> Self:
        """The same process with the (source, target) rows of `removed` as non-edges; by default, with no edge."""
        fit, ends = self.fit, None if removed is None else torch.from_numpy(removed).unbind(1)
        if isinstance(weights := fit.weights, SparseWeights):
            kept = weights.source == weights.target
            if ends is not None:
                kept = ~torch.isin(torch.arange(len(kept)), weights.places(*ends))
            return replace(self, fit=replace(fit, weights=weights.only(kept)))
        # In the paper variant, a non-edge still updates its target, with an empty message.
        graph = fit.message_weight
        assert graph is not None
        graph = graph.diag().diag() if ends is None else graph.index_put(ends, graph.new_zeros(()))
        return replace(self, fit=replace(fit, message_weight=graph))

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
