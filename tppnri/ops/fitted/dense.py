"""A fitted op on the public calls: for the paper variant, and for the reference."""

from dataclasses import dataclass

from torch import Tensor

from tppnri.ops import api
from tppnri.ops.fitted.types import Drawn, Readings, Scores
from tppnri.ops.segments import sequence_of_steps
from tppnri.ops.types import State, Weights
from tppnri.steps import Steps

Arguments = tuple[Weights, Tensor, Tensor, Tensor, State, Tensor, str]


@dataclass(frozen=True, eq=False)
class DenseOp:
    weights: Weights
    message_weight: Tensor
    update_gate: Tensor
    mask: Tensor
    backend: str

    def arguments(self, log_base: Tensor, state: State) -> Arguments:
        """What every call in `tppnri.ops` takes after its first argument."""
        return self.weights, self.message_weight, self.update_gate, log_base, state, self.mask, self.backend

    def score(
        self, steps: Steps, log_base: Tensor, state: State, *, by_type: bool = False, keep_state: bool = False
    ) -> Scores:
        terms = api.run(steps, *self.arguments(log_base, state))
        integral, final = float(terms.integral.double().sum()), terms.state if keep_state else None
        if not by_type:
            return Scores(terms.log_intensity, integral, None, None, final)
        at_events, totals = api.compensators(steps, *self.arguments(log_base, state))
        earlier = (totals.cumsum(0) - totals)[sequence_of_steps(steps.offsets, len(steps.dt)), steps.scored]
        return Scores(terms.log_intensity, integral, at_events + earlier * (steps.scored >= 0), totals.sum(0), final)

    def read(self, steps: Steps, log_base: Tensor, state: State) -> Readings:
        trace, reads = api.trace(steps, *self.arguments(log_base, state)), steps.applied < 0
        return Readings(trace.log_intensity[reads], trace.integral[reads], trace.state)

    def final_state(self, steps: Steps, log_base: Tensor, state: State) -> State:
        return api.run(steps, *self.arguments(log_base, state)).state

    def sample(
        self, duration: Tensor, log_base: Tensor, state: State, *, max_events: int, seed: int, tick: float
    ) -> Drawn:
        drawn = api.sample(duration, *self.arguments(log_base, state), max_events=max_events, seed=seed, tick=tick)
        return Drawn(*drawn[:4])
