"""The op in plain PyTorch: any device, float32 or float64, differentiated by autograd."""

import torch
from torch import Tensor

from tppnri.ops.reference.thinning import sample
from tppnri.ops.reference.walk import Dynamics, Visit, Walk, select
from tppnri.ops.segments import sum_by_sequence
from tppnri.ops.types import Compensators, LeftOut, Process, State, Terms, Trace
from tppnri.steps import NO_TYPE, Steps

__all__ = ["compensators", "leave_out", "log_likelihood", "run", "sample", "trace"]


def _read(dynamics: Dynamics, steps: Steps, visit: Visit) -> tuple[Tensor, Tensor]:
    """Every type's log-intensity at the end of the step, and its integral over the step if observed."""
    dt = steps.dt[visit.steps]
    log_intensity = dynamics.log_intensity(visit.sequences, visit.before, dt)
    return log_intensity, dynamics.integral(visit.sequences, visit.before, dt * steps.observed[visit.steps])


def run(steps: Steps, process: Process, state: State) -> Terms:
    """The two sums of equation 13, step by step."""
    dynamics = Dynamics(process)
    walk = Walk(dynamics, steps, state)
    nothing = process.log_base.flatten()[:0]
    visited, log_intensities, integrals = [steps.offsets[:0]], [nothing], [nothing]
    for visit in walk:
        log_intensity, integral = _read(dynamics, steps, visit)
        visited.append(visit.steps)
        log_intensities.append(dynamics.of_scored(log_intensity, steps.scored[visit.steps]))
        integrals.append(integral.sum(1))
    order = torch.cat(visited).argsort()
    return Terms(torch.cat(log_intensities)[order], torch.cat(integrals)[order], walk.final_state())


def log_likelihood(steps: Steps, process: Process, state: State) -> Tensor:
    terms = run(steps, process, state)
    return sum_by_sequence(terms.log_intensity - terms.integral, steps.offsets)


def trace(steps: Steps, process: Process, state: State, keep_hidden: bool) -> Trace:
    dynamics = Dynamics(process)
    walk = Walk(dynamics, steps, state)
    log_intensity, integral = state.hidden.new_empty(2, len(steps.dt), len(process.mask))
    hidden = state.hidden.new_empty(len(steps.dt), *state.hidden.shape[1:]) if keep_hidden else None
    for visit in walk:
        log_intensity[visit.steps], integral[visit.steps] = _read(dynamics, steps, visit)
        if hidden is not None:
            hidden[visit.steps] = visit.after.hidden
    return Trace(log_intensity, integral, hidden, walk.final_state())


def compensators(steps: Steps, process: Process, state: State) -> Compensators:
    dynamics = Dynamics(process)
    at_events, totals = torch.empty_like(steps.dt), steps.dt.new_zeros(state.hidden.shape[:2])
    for visit in Walk(dynamics, steps, state):
        totals[visit.sequences] += _read(dynamics, steps, visit)[1]
        at_events[visit.steps] = dynamics.of_scored(totals[visit.sequences], steps.scored[visit.steps])
    return Compensators(at_events, totals)


def leave_out(steps: Steps, process: Process, state: State, events: Tensor, horizon: int, max_lag: float) -> LeftOut:
    dynamics = Dynamics(process)
    owners = torch.searchsorted(steps.offsets, events, right=True) - 1
    before = select(state, owners)
    for visit in Walk(dynamics, steps, state):
        asked, rows = (events[:, None] == visit.steps).nonzero(as_tuple=True)
        for field, value in zip(before, visit.before, strict=True):
            field[asked] = value[rows]
    present = dynamics.advance(owners, before, steps.dt[events], steps.applied[events])
    absent = dynamics.advance(owners, before, steps.dt[events], torch.full_like(events, NO_TYPE))

    result = LeftOut(state.hidden.new_zeros(len(events), horizon), *state.hidden.new_zeros(3, *before.hidden.shape[:2]))
    last, lag = steps.offsets[owners + 1] - 1, steps.dt.new_zeros(len(events))
    for ahead in range(horizon):
        at = events + 1 + ahead
        inside, at = at <= last, at.minimum(last)
        if not (inside & (lag <= max_lag)).any():
            break
        dt = steps.dt[at] * inside
        scored = steps.scored[at].masked_fill(~inside | (lag + dt > max_lag), NO_TYPE)
        change = dynamics.log_intensity(owners, present, dt) - dynamics.log_intensity(owners, absent, dt)
        result.log_intensity[:, ahead] = dynamics.of_scored(change, scored)
        counted = dt.minimum(max_lag - lag).clamp(min=0) * steps.observed[at]
        change = dynamics.integral(owners, present, counted) - dynamics.integral(owners, absent, counted)
        result.integral.add_(change)
        result.size.add_(change.abs())
        result.lag.add_(change.abs() * (lag + counted / 2)[:, None])
        present, absent = (dynamics.advance(owners, world, dt, steps.applied[at]) for world in (present, absent))
        lag = lag + dt
    return result
