"""The op in plain PyTorch: any device, float32 or float64, differentiated by autograd."""

import torch
from torch import Tensor

from tppnri.errors import FitError
from tppnri.ops.reference.walk import Dynamics, Visit, Walk, select
from tppnri.ops.segments import sum_by_sequence
from tppnri.ops.types import NOT_FINITE, Compensators, LeftOut, Process, Sample, State, Terms, Trace
from tppnri.steps import NO_TYPE, Steps

# Thinning halves its window until it expects at most this many candidates.
CANDIDATES_PER_WINDOW = 4.0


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


def sample(process: Process, state: State, duration: Tensor, max_events: int, seed: int) -> Sample:
    """Ogata's thinning, in windows that adapt to the bound."""
    dynamics = Dynamics(process)
    generator = torch.Generator(duration.device).manual_seed(seed)
    state = State(*(field.clone() for field in state))
    now, window, counts = torch.zeros_like(duration), duration.clone(), torch.zeros_like(duration, dtype=torch.int64)
    owners, times, types = [counts[:0]], [now[:0]], [counts[:0]]
    while len(running := ((now < duration) & (counts < max_events)).nonzero()[:, 0]):
        current, remaining = select(state, running), (duration - now)[running]
        span = window[running].minimum(remaining)
        bound = dynamics.intensity_bound(running, current, span).sum(1).double()
        if (bound.isnan() | (span == 0)).any():
            raise FitError(NOT_FINITE)
        too_wide = bound * span > CANDIDATES_PER_WINDOW
        for_wait, for_type = torch.rand(2, len(running), generator=generator, dtype=torch.float64, device=now.device)
        wait = -torch.log1p(-for_wait) / bound
        candidate = ~too_wide & (wait < span)
        dt = torch.where(candidate, wait, span).masked_fill(too_wide, 0)
        rates = dynamics.intensity_bound(running, current._replace(elapsed=current.elapsed + dt), torch.zeros_like(dt))
        drawn = (rates.double().cumsum(1) <= (for_type * bound)[:, None]).sum(1)
        accepted = candidate & (drawn < len(process.mask))

        advanced = dynamics.advance(running, current, dt, drawn.masked_fill(~accepted, NO_TYPE))
        for field, value in zip(state, advanced, strict=True):
            field[running] = value
        now[running] = torch.where(dt < remaining, now[running] + dt, duration[running])
        window[running] = torch.where(too_wide, span / 2, torch.where(candidate, span, 2 * span))
        counts[running] += accepted
        owners.append(running[accepted])
        times.append(now[running[accepted]])
        types.append(drawn[accepted])
    order = torch.cat(owners).argsort(stable=True)
    offsets = torch.cat([counts.new_zeros(1), counts.cumsum(0)])
    return Sample(torch.cat(times)[order], torch.cat(types)[order].int(), offsets, counts >= max_events, state)
