"""Checks a call's arguments and brings them to the one form that backends take."""

import torch
from torch import Tensor

from tppnri.errors import InputError
from tppnri.ops.types import DefaultWeights, Process, State, Weights
from tppnri.steps import Steps


def weight_shapes(variant: type[Weights], types: int, size: int) -> list[tuple[int, ...]]:
    if variant is DefaultWeights:
        return [(size,), (types, types, size), (types, size)]
    square, gates, bias = (size, size), (3 * size, size), (3 * size,)
    self_cell, affect_cell = [(3 * size, 1), gates, bias, bias], [gates, gates, bias, bias]
    return [(size,), *self_cell, square, square, (size,), *affect_cell, (size,), (types,)]


def _conform(name: str, tensor: Tensor, dtype: torch.dtype, device: torch.device, *shapes: tuple[int, ...]) -> Tensor:
    if not any(tensor.shape == shape for shape in shapes):
        expected = " or ".join(dict.fromkeys(str(list(shape)) for shape in shapes))
        raise InputError(f"{name} has shape {list(tensor.shape)}, but must have shape {expected}.")
    if tensor.device != device:
        raise InputError(f"{name} is on {tensor.device} and the weights are on {device}. Move it with .to().")
    return tensor.to(dtype)


def _refuse_gradient(name: str, times: Tensor) -> None:
    if times.requires_grad and torch.is_grad_enabled():
        raise InputError(f"{name} requires a gradient, but times have none. Pass them detached.")


def checked_steps(steps: Steps, device: torch.device) -> Steps:
    _refuse_gradient("dt", steps.dt)
    per_step, per_sequence = (steps.dt.numel(),), (max(steps.offsets.numel(), 1),)
    return Steps(
        _conform("dt", steps.dt, torch.float64, device, per_step),
        _conform("observed", steps.observed, torch.bool, device, per_step),
        _conform("scored", steps.scored, torch.int32, device, per_step),
        _conform("applied", steps.applied, torch.int32, device, per_step),
        _conform("offsets", steps.offsets, torch.int64, device, per_sequence),
    )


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
        tensor = _conform(name, tensor, dtype, device, shape, (1, *shape), (sequences, *shape))
        return tensor if tensor.dim() > len(shape) else tensor[None]

    named = zip(weights._fields, weights, weight_shapes(type(weights), types, size), strict=True)
    if update_gate is None:
        update_gate = torch.ones(types, types, dtype=dtype, device=device)
    if mask is None:
        mask = torch.zeros(types, dtype=torch.bool, device=device)
    return Process(
        type(weights)(*[_conform(name, weight, dtype, device, shape) for name, weight, shape in named]),
        with_leading_size("The graph (message_weight)", message_weight, types, types),
        with_leading_size("The graph (update_gate)", update_gate, types, types),
        with_leading_size("log_base", log_base, types),
        _conform("mask", mask, torch.bool, device, (types,)),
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
        _conform("state.hidden", state.hidden, rate.dtype, rate.device, shape),
        _conform("state.elapsed", state.elapsed, torch.float64, rate.device, (sequences,)),
        _conform("state.clock", state.clock, torch.float64, rate.device, (sequences,)),
    )
