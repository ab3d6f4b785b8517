"""Exact sampling by Ogata's thinning, in windows that adapt to the bound."""

import torch
from torch import Tensor

from tppnri.errors import FitError
from tppnri.ops.reference.walk import Dynamics, select
from tppnri.ops.types import NOT_FINITE, Process, Sample, State
from tppnri.steps import NO_TYPE

# A window is halved until it is expected to hold at most this many candidates.
CANDIDATES_PER_WINDOW = 4.0


def _thin(
    dynamics: Dynamics, sequences: Tensor, state: State, window: Tensor, remaining: Tensor, uniform: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """One attempt: the time that passes, the type drawn at its end if any, and the next window."""
    span = window.minimum(remaining)
    bound = dynamics.intensity_bound(sequences, state, span).sum(1).double()
    if (bound.isnan() | (window == 0)).any():
        raise FitError(NOT_FINITE)
    too_wide = bound * span > CANDIDATES_PER_WINDOW
    wait = -torch.log1p(-uniform[0]) / bound
    candidate = ~too_wide & (wait < span)
    dt = torch.where(candidate, wait, span).masked_fill(too_wide, 0)
    rates = dynamics.intensity_bound(sequences, state._replace(elapsed=state.elapsed + dt), torch.zeros_like(dt))
    drawn = (rates.double().cumsum(1) <= (uniform[1] * bound)[:, None]).sum(1)
    window = torch.where(too_wide, span / 2, torch.where(candidate, window, window.maximum(2 * span)))
    return dt, drawn.masked_fill(~candidate | (drawn == rates.shape[1]), NO_TYPE), window


def sample(process: Process, state: State, duration: Tensor, max_events: int, seed: int, tick: float) -> Sample:
    dynamics = Dynamics(process)
    generator = torch.Generator(duration.device).manual_seed(seed)
    state = State(*(field.clone() for field in state))
    # Time runs up to `stop`: the end of the tick while events wait to be applied.
    now, stop, window = torch.zeros_like(duration), duration.clone(), duration.clone()
    counts, applied = duration.new_zeros(2, len(duration), dtype=torch.int64)
    times, types = duration.new_zeros(len(duration), 1), counts.new_zeros(len(duration), 1)

    def advance(sequences: Tensor, dt: Tensor, source: Tensor) -> None:
        for field, value in zip(state, dynamics.advance(sequences, select(state, sequences), dt, source), strict=True):
            field[sequences] = value

    while len(running := ((now < duration) & (counts < max_events)).nonzero()[:, 0]):
        uniform = torch.rand(2, len(running), generator=generator, dtype=torch.float64, device=now.device)
        remaining = (stop - now)[running]
        dt, drawn, window[running] = _thin(
            dynamics, running, select(state, running), window[running], remaining, uniform
        )
        state.elapsed[running] += dt
        state.clock[running] += dt
        now[running] = torch.where(dt < remaining, now[running] + dt, stop[running])

        if counts.max() == times.shape[1]:
            times, types = times.repeat(1, 2), types.repeat(1, 2)
        fired = running[drawn >= 0]
        times[fired, counts[fired]], types[fired, counts[fired]] = now[fired], drawn[drawn >= 0]
        counts[fired] += 1
        stop[fired] = stop[fired].minimum(((now[fired] / tick).floor() + 1) * tick if tick else now[fired])

        due = (now >= stop) | (counts >= max_events)
        while len(waiting := (due & (applied < counts)).nonzero()[:, 0]):
            advance(waiting, now.new_zeros(len(waiting)), types[waiting, applied[waiting]])
            applied[waiting] += 1
        stop = torch.where(due, duration, stop)

    used = torch.arange(times.shape[1], device=now.device) < counts[:, None]
    offsets = torch.cat([counts.new_zeros(1), counts.cumsum(0)])
    return Sample(times[used], types[used].int(), offsets, counts >= max_events, state)
