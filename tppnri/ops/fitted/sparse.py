"""A fitted op on the kernels of csrc/cpu/sparse, whose cost per event follows the pairs of that event's type."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from tppnri.errors import FitError
from tppnri.ops import cpu
from tppnri.ops.arguments import check_contents, checked_duration, checked_state, checked_steps, conform, no_steps
from tppnri.ops.fitted.types import Drawn, Readings, Scores
from tppnri.ops.fitted.weights import SparseWeights
from tppnri.ops.pointers import Problem, addresses
from tppnri.ops.types import NOT_FINITE, DefaultWeights, Process, State
from tppnri.steps import Steps

CPU = torch.device("cpu")


@dataclass(frozen=True, eq=False)
class SparseOp:
    weights: SparseWeights
    mask: Tensor

    def score(
        self, steps: Steps, log_base: Tensor, state: State, *, by_type: bool = False, keep_state: bool = False
    ) -> Scores:
        log_intensity = torch.zeros(len(steps.dt), dtype=torch.float32)
        compensator = torch.zeros(len(steps.dt), dtype=torch.float64) if by_type else None
        totals = torch.zeros(self.weights.num_types, dtype=torch.float64)
        self._launch("sparse_score", steps, log_base, state, addresses(log_intensity, compensator, totals))
        final = self.final_state(steps, log_base, state) if keep_state else None
        return Scores(log_intensity, float(totals.sum()), compensator, totals if by_type else None, final)

    def read(self, steps: Steps, log_base: Tensor, state: State) -> Readings:
        shape = int((steps.applied < 0).sum()), self.weights.num_types
        result = Readings(cpu._empty(*shape), cpu._empty(*shape), cpu._empty_like(state))
        self._launch("sparse_read", steps, log_base, state, addresses(*result[:2], *result.state))
        return result

    def final_state(self, steps: Steps, log_base: Tensor, state: State) -> State:
        final = cpu._empty_like(state)
        self._launch("sparse_read", steps, log_base, state, addresses(None, None, *final))
        return final

    def sample(
        self, duration: Tensor, log_base: Tensor, state: State, *, max_events: int, seed: int, tick: float
    ) -> Drawn:
        duration = checked_duration(duration, CPU, max_events, tick)
        settings = max_events, seed % 2**63, tick, duration.data_ptr()
        try:
            drawn = self._launch("sparse_sample", no_steps(len(duration)), log_base, state, *settings)
        except OverflowError:
            raise FitError(NOT_FINITE) from None
        times, types, offsets = map(torch.from_numpy, drawn)
        return Drawn(times, types, offsets, offsets.diff() >= max_events)

    def _launch(self, kernel: str, steps: Steps, log_base: Tensor, state: State, *arguments: Any) -> Any:
        steps, types, absent = checked_steps(steps, CPU), self.weights.num_types, torch.empty(0)
        check_contents(steps, types)
        sequences = len(steps.offsets) - 1
        log_base = conform("log_base", log_base, torch.float32, CPU, (sequences, types))
        mask = conform("mask", self.mask, torch.bool, CPU, (types,))
        process = Process(DefaultWeights(self.weights.rate, absent, absent), absent, absent, log_base, mask)
        problem = Problem(steps, process, checked_state(sequences, process, state))
        argument = problem.argument, addresses(*self.weights.packed)
        return getattr(cpu._cpu, kernel)(cpu.instruction_set(), torch.get_num_threads(), argument, *arguments)
