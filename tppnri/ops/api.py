"""The op's public calls. All take the same parameters; docs/op.md gives the equations.

- `message_weight` and `update_gate` are [D, D] or [sequences, D, D], source first. No `update_gate` means all ones.
- `log_base` is [D] or [sequences, D].
- `state` is where each sequence starts; by default, empty and at clock 0.
- `mask` is [D] bool, true for input types: applied, but never scored, integrated or drawn.
"""

import math

import torch
from torch import Tensor

from tppnri.errors import InputError
from tppnri.ops import fused
from tppnri.ops.arguments import checked_duration, checked_process, checked_state, checked_steps
from tppnri.ops.backends import backend_for, forward_only
from tppnri.ops.reference import backend as reference
from tppnri.ops.types import Compensators, LeftOut, Process, Sample, State, Terms, Trace, Weights
from tppnri.steps import Steps


def _prepare(
    steps: Steps,
    weights: Weights,
    message_weight: Tensor,
    update_gate: Tensor | None,
    log_base: Tensor,
    state: State | None,
    mask: Tensor | None,
) -> tuple[Steps, Process, State]:
    steps = checked_steps(steps, weights.rate.device)
    sequences = len(steps.offsets) - 1
    process = checked_process(sequences, weights, message_weight, update_gate, log_base, mask)
    return steps, process, checked_state(sequences, process, state)


def _full_precision(weights: Weights) -> torch.autocast:
    return torch.autocast(weights.rate.device.type, enabled=False)


def run(
    steps: Steps,
    weights: Weights,
    message_weight: Tensor,
    update_gate: Tensor | None,
    log_base: Tensor,
    state: State | None = None,
    mask: Tensor | None = None,
    backend: str = "auto",
) -> Terms:
    """Each step's log-intensity and integral, and the final state. Differentiable in everything but times."""
    arguments = _prepare(steps, weights, message_weight, update_gate, log_base, state, mask)
    if (backend := backend_for(backend, weights.rate)) != "reference":
        return fused.run(backend, *arguments)
    with _full_precision(weights):
        return reference.run(*arguments)


def log_likelihood(
    steps: Steps,
    weights: Weights,
    message_weight: Tensor,
    update_gate: Tensor | None,
    log_base: Tensor,
    state: State | None = None,
    mask: Tensor | None = None,
    backend: str = "auto",
) -> Tensor:
    """The terms of `run`, summed to one value per sequence. The fastest way to train on their sum or mean."""
    arguments = _prepare(steps, weights, message_weight, update_gate, log_base, state, mask)
    if (backend := backend_for(backend, weights.rate)) != "reference":
        return fused.log_likelihood(backend, *arguments)
    with _full_precision(weights):
        return reference.log_likelihood(*arguments)


@torch.no_grad()
def trace(
    steps: Steps,
    weights: Weights,
    message_weight: Tensor,
    update_gate: Tensor | None,
    log_base: Tensor,
    state: State | None = None,
    mask: Tensor | None = None,
    backend: str = "auto",
    *,
    hidden: bool = False,
) -> Trace:
    """Every type's log-intensity and integral at every step, and the hidden states if asked for."""
    arguments = _prepare(steps, weights, message_weight, update_gate, log_base, state, mask)
    with _full_precision(weights):
        return forward_only(backend, weights.rate).trace(*arguments, hidden)


@torch.no_grad()
def compensators(
    steps: Steps,
    weights: Weights,
    message_weight: Tensor,
    update_gate: Tensor | None,
    log_base: Tensor,
    state: State | None = None,
    mask: Tensor | None = None,
    backend: str = "auto",
) -> Compensators:
    """What time rescaling needs, without the steps-by-types table of `trace`."""
    arguments = _prepare(steps, weights, message_weight, update_gate, log_base, state, mask)
    with _full_precision(weights):
        return forward_only(backend, weights.rate).compensators(*arguments)


@torch.no_grad()
def leave_out(
    steps: Steps,
    weights: Weights,
    message_weight: Tensor,
    update_gate: Tensor | None,
    log_base: Tensor,
    state: State | None = None,
    mask: Tensor | None = None,
    backend: str = "auto",
    *,
    events: Tensor,
    horizon: int,
    max_lag: float = math.inf,
) -> LeftOut:
    """For each step in `events`, what not applying it would change in the next `horizon` steps, up to `max_lag`."""
    arguments = _prepare(steps, weights, message_weight, update_gate, log_base, state, mask)
    events = events.to(weights.rate.device, torch.int64)
    if events.dim() != 1 or ((events < 0) | (events >= len(steps.dt))).any():
        raise InputError(f"events must list step numbers from 0 to {len(steps.dt) - 1}.")
    if horizon < 0 or not max_lag >= 0:
        raise InputError("horizon and max_lag must be at least 0.")
    with _full_precision(weights):
        return forward_only(backend, weights.rate).leave_out(*arguments, events, horizon, max_lag)


@torch.no_grad()
def sample(
    duration: Tensor,
    weights: Weights,
    message_weight: Tensor,
    update_gate: Tensor | None,
    log_base: Tensor,
    state: State | None = None,
    mask: Tensor | None = None,
    backend: str = "auto",
    *,
    max_events: int,
    seed: int,
    tick: float = 0.0,
) -> Sample:
    """Draws one sequence per entry of `duration`, exactly, until it has lasted that long or has `max_events`.

    With a `tick`, counted from the initial state, an event is applied at the end of its tick, or where its sequence
    stops if that comes first.
    """
    duration = checked_duration(duration, weights.rate.device, max_events, tick)
    process = checked_process(len(duration), weights, message_weight, update_gate, log_base, mask)
    state = checked_state(len(duration), process, state)
    with _full_precision(weights):
        return forward_only(backend, weights.rate).sample(process, state, duration, max_events, seed % 2**63, tick)
