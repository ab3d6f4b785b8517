"""Walks all sequences side by side, one step at a time, without padding."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from tppnri.ops.arguments import check_contents
from tppnri.ops.reference.default import DefaultEquations
from tppnri.ops.reference.paper import PaperEquations
from tppnri.ops.types import PaperWeights, Process, State
from tppnri.steps import Steps


def select(state: State, index: Tensor | slice) -> State:
    return State(*(field[index] for field in state))


def _rows(tensor: Tensor, sequences: Tensor, source: Tensor | None = None) -> Tensor:
    """`tensor[sequences]` or `tensor[sequences, source]`, also where all sequences share one entry.

    Indexing would sum the gradients of repeated rows in whichever order threads reach them.
    """
    entry = sequences % len(tensor)
    if source is None:
        return tensor.index_select(0, entry)
    return tensor.flatten(0, 1).index_select(0, entry * tensor.shape[1] + source)


class Dynamics:
    """A process's equations for any selection of its sequences, with input types masked."""

    def __init__(self, process: Process) -> None:
        self.process = process
        weights = process.weights
        self.equations = PaperEquations(weights) if isinstance(weights, PaperWeights) else DefaultEquations(weights)

    def log_intensity(self, sequences: Tensor, state: State, dt: Tensor) -> Tensor:
        log_base = _rows(self.process.log_base, sequences)
        values = self.equations.log_intensity(state.hidden, log_base, state.elapsed + dt)
        return values.masked_fill(self.process.mask, -torch.inf)

    def integral(self, sequences: Tensor, state: State, dt: Tensor) -> Tensor:
        values = self.equations.integral(state.hidden, _rows(self.process.log_base, sequences), state.elapsed, dt)
        return values.masked_fill(self.process.mask, 0)

    def intensity_bound(self, sequences: Tensor, state: State, dt: Tensor) -> Tensor:
        log_base = _rows(self.process.log_base, sequences)
        values = self.equations.intensity_bound(state.hidden, log_base, state.elapsed, state.elapsed + dt)
        return values.masked_fill(self.process.mask, 0)

    def of_scored(self, values: Tensor, scored: Tensor) -> Tensor:
        """Each row's value for its scored type; 0 where there is none, or it is an input."""
        types = scored.long().clamp(min=0)
        return values.gather(1, types[:, None])[:, 0].masked_fill((scored < 0) | self.process.mask[types], 0)

    def advance(self, sequences: Tensor, state: State, dt: Tensor, applied: Tensor) -> State:
        """Waits for `dt`, then applies a type where there is one."""
        state = State(state.hidden, state.elapsed + dt, state.clock + dt)
        applies, source = applied >= 0, applied.long().clamp(min=0)
        message_weight = _rows(self.process.message_weight, sequences, source)
        update_gate = _rows(self.process.update_gate, sequences, source)
        hidden = self.equations.apply(state, source, message_weight, update_gate)
        hidden = torch.where(applies[:, None, None], hidden, state.hidden)
        return State(hidden, state.elapsed.masked_fill(applies, 0), state.clock)


class Visit(NamedTuple):
    """The n-th step of every sequence that has one."""

    steps: Tensor
    sequences: Tensor
    before: State
    after: State


class Walk:
    """Iterates over visits. Sequences go longest first, so those still running are always the first few."""

    def __init__(self, dynamics: Dynamics, steps: Steps, initial: State) -> None:
        check_contents(steps, len(dynamics.process.mask))
        self.dynamics, self.steps = dynamics, steps
        lengths, self.order = steps.offsets.diff().sort(descending=True, stable=True)
        self.lengths: list[int] = lengths.tolist()
        self.running = select(initial, self.order)
        self.finished: list[State] = []

    def __iter__(self) -> Iterator[Visit]:
        starts, count = self.steps.offsets[self.order], len(self.lengths)
        for position in range(max(self.lengths, default=0)):
            while self.lengths[count - 1] <= position:
                count -= 1
            if count < len(self.running.clock):
                self.finished.append(State(*(field[count:].clone() for field in self.running)))
                self.running = select(self.running, slice(count))
            at, sequences, before = starts[:count] + position, self.order[:count], self.running
            self.running = self.dynamics.advance(sequences, before, self.steps.dt[at], self.steps.applied[at])
            yield Visit(at, sequences, before, self.running)

    def final_state(self) -> State:
        fields = zip(self.running, *reversed(self.finished), strict=True)
        return select(State(*(torch.cat(parts) for parts in fields)), self.order.argsort())
