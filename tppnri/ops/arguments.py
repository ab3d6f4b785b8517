"""Checks a call's arguments and brings them to the one form that backends take."""

import math

import torch
from torch import Tensor

from tppnri.errors import InputError
from tppnri.ops.types import MAX_DURATION, DefaultWeights, Process, State, Weights
from tppnri.steps import Steps


def weight_shapes(variant: type[Weights], types: int, size: int) -> list[tuple[int, ...]]:
    if variant is DefaultWeights:
        return [(size,), (types, types, size), (types, size)]
    square, gates, bias = (size, size), (3 * size, size), (3 * size,)
    self_cell, affect_cell = [(3 * size, 1), gates, bias, bias], [gates, gates, bias, bias]
    return [(size,), *self_cell, square, square, (size,), *affect_cell, (size,), (types,)]


def conform(name: str, tensor: Tensor, dtype: torch.dtype, device: torch.device, *shapes: tuple[int, ...]) -> Tensor:
    if tensor.shape not in shapes:
        expected = " or ".join(dict.fromkeys(str(list(shape)) for shape in shapes))
        raise InputError(f"{name} has shape {list(tensor.shape)}, but must have shape {expected}.")
    if tensor.device != device:
        raise InputError(f"{name} is on {tensor.device} and the weights are on {device}. Move it with .to().")
    return tensor if tensor.dtype == dtype else tensor.to(dtype)


def _refuse_gradient(name: str, times: Tensor) -> None:
    if times.requires_grad and torch.is_grad_enabled():
        raise InputError(f"{name} requires a gradient, but times have none. Pass them detached.")


def checked_steps(steps: Steps, device: torch.device) -> Steps:
    _refuse_gradient("dt", steps.dt)
    per_step, per_sequence = (steps.dt.numel(),), (max(steps.offsets.numel(), 1),)
    return Steps(
        conform("dt", steps.dt, torch.float64, device, per_step),
        conform("observed", steps.observed, torch.bool, device, per_step),
        conform("scored", steps.scored, torch.int32, device, per_step),
        conform("applied", steps.applied, torch.int32, device, per_step),
        conform("offsets", steps.offsets, torch.int64, device, per_sequence),
    )


def no_steps(sequences: int) -> Steps:
    """What sampling passes to a CPU kernel."""
    dtypes = torch.float64, torch.bool, torch.int32, torch.int32
    fields = [torch.empty(0, dtype=dtype, device="cpu") for dtype in dtypes]
    return Steps._make([*fields, torch.zeros(sequences + 1, dtype=torch.int64, device="cpu")])


def checked_duration(duration: Tensor, device: torch.device, max_events: int, tick: float) -> Tensor:
    duration = duration.to(device, torch.float64).contiguous()
    if duration.dim() != 1 or not ((duration >= 0) & (duration <= MAX_DURATION)).all():
        raise InputError(f"duration must hold one length of time per sequence, from 0 to {MAX_DURATION:g}.")
    if max_events < 1 or not 0 <= tick < math.inf:
        raise InputError("max_events must be at least 1, and tick a finite number of at least 0.")
    return duration


def check_contents(steps: Steps, types: int) -> None:
    """Reads the steps on the host, so backends call it where that stalls neither a GPU nor the compiler."""
    dt, _, scored, applied, offsets = (field.numpy(force=True) for field in steps)
    if offsets[0] != 0 or offsets[-1] != len(dt) or (offsets[1:] < offsets[:-1]).any():
        raise InputError(f"offsets must rise from 0 to the number of steps, {len(dt)}.")
    if not (dt.min(initial=0) >= 0 and dt.max(initial=0) <= MAX_DURATION):
        raise InputError(f"Every dt must be a number from 0 to {MAX_DURATION:g}. Sort the times, or change their unit.")
    if (highest := max(scored.max(initial=0), applied.max(initial=0))) >= types:
        raise InputError(f"A step has type {highest}, but the weights know only types 0 to {types - 1}.")


def checked_process(
    sequences: int,
    weights: Weights,
    message_weight: Tensor,
    update_gate: Tensor | None,
    log_base: Tensor,
    mask: Tensor | None,
) -> Process:
    """Computes in float64 if the weights are, and otherwise in float32, also for half-precision inputs."""
    dtype, device = torch.promote_types(weights.rate.dtype, torch.float32), weights.rate.device
    types, size = log_base.shape[-1] if log_base.dim() else 0, weights.rate.numel()
    if types == 0 or size == 0:
        raise InputError("The op needs at least one type and one hidden channel.")
    if isinstance(weights, DefaultWeights) and size % 2:
        raise InputError(f"The default variant needs an even number of channels, not {size}. Add an empty one.")

    def with_leading_size(name: str, tensor: Tensor, *shape: int) -> Tensor:
        tensor = conform(name, tensor, dtype, device, shape, (1, *shape), (sequences, *shape))
        return tensor if tensor.dim() > len(shape) else tensor[None]

    named = zip(weights._fields, weights, weight_shapes(type(weights), types, size), strict=True)
    if update_gate is None:
        update_gate = torch.ones(types, types, dtype=dtype, device=device)
    if mask is None:
        mask = torch.zeros(types, dtype=torch.bool, device=device)
    return Process(
        type(weights)(*[conform(name, weight, dtype, device, shape) for name, weight, shape in named]),
        with_leading_size("The graph (message_weight)", message_weight, types, types),
        with_leading_size("The graph (update_gate)", update_gate, types, types),
        with_leading_size("log_base", log_base, types),
        conform("mask", mask, torch.bool, device, (types,)),
    )


def checked_state(sequences: int, process: Process, state: State | None) -> State:
    """The given state, or the empty one."""
    rate = process.weights.rate
    shape = (sequences, len(process.mask), len(rate))
    if state is None:
        zero = rate.new_zeros(sequences, dtype=torch.float64)
        return State(rate.new_zeros(()).expand(shape), zero, zero)
    _refuse_gradient("state.elapsed", state.elapsed)
    _refuse_gradient("state.clock", state.clock)
    return State(
        conform("state.hidden", state.hidden, rate.dtype, rate.device, shape),
        conform("state.elapsed", state.elapsed, torch.float64, rate.device, (sequences,)),
        conform("state.clock", state.clock, torch.float64, rate.device, (sequences,)),
    )


def check_layout(steps: Steps, process: Process, state: State, device_type: str) -> None:
    """The last guard before addresses reach a kernel, since the `torch.ops.tppnri` ops can be called directly."""
    sequences, types, size = state.hidden.shape
    count, real = steps.dt.shape[:1], torch.float32
    shapes = weight_shapes(type(process.weights), types, size)
    expected = [
        *zip(steps[:4], [count] * 4, (torch.float64, torch.bool, torch.int32, torch.int32), strict=True),
        (steps.offsets, (sequences + 1,), torch.int64),
        (process.mask, (types,), torch.bool),
        (state.hidden, state.hidden.shape, real),
        *((times, (sequences,), torch.float64) for times in state[1:]),
        *((weight, shape, real) for weight, shape in zip(process.weights, shapes, strict=True)),
    ]
    for tensor, shape in zip(process[1:4], ((types, types), (types, types), (types,)), strict=True):
        expected.append((tensor, (1 if len(tensor) == 1 else sequences, *shape), real))
    device = state.hidden.device
    if device.type != device_type or any((x.shape, x.dtype, x.device) != (*want, device) for x, *want in expected):
        raise InputError("A tensor has the wrong shape, type or device for the kernel. Call it through tppnri.ops.")
