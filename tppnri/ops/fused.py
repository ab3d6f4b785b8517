"""The fused backends as `torch.library` ops, so that autograd and `torch.compile` treat them as built-in ones.

A driver is a module with `forward`, `backward`, `why_unavailable` and `ONE_PASS_LIKELIHOOD`, as in cpu.py. Nothing
is saved for the backward pass but the inputs. The ops are declared with `define`, since `custom_op` would import
the compiler, which takes a second, on its first call.
"""

from collections.abc import Sequence
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from tppnri.ops import cpu, cuda, triton
from tppnri.ops.pointers import differentiable_inputs, fixed_inputs
from tppnri.ops.segments import sequence_of_steps, sum_by_sequence
from tppnri.ops.types import DefaultWeights, PaperWeights, Process, State, Terms
from tppnri.steps import Steps

DRIVERS: dict[str, ModuleType] = {"cpu": cpu, "cuda": cuda, "triton": triton}


def _unflatten(fixed: Sequence[Tensor], inputs: Sequence[Tensor]) -> tuple[Steps, Process, State]:
    *steps, mask, elapsed, clock = fixed
    hidden, message_weight, update_gate, log_base, *weights = inputs
    variant = PaperWeights if len(weights) == len(PaperWeights._fields) else DefaultWeights
    process = Process(variant(*weights), message_weight, update_gate, log_base, mask)
    return Steps(*steps), process, State(hidden, elapsed, clock)


def _present(gradients: Sequence[Tensor | None]) -> list[Tensor]:
    return [gradient for gradient in gradients if gradient is not None]


def _forward(backend: str, fixed: list[Tensor], inputs: list[Tensor]) -> tuple[Tensor, ...]:
    terms = DRIVERS[backend].forward(*_unflatten(fixed, inputs))
    return terms.log_intensity, terms.integral, *terms.state


def _backward(
    backend: str, fixed: list[Tensor], inputs: list[Tensor], wanted: list[bool], *upstream: Tensor | None
) -> list[Tensor]:
    return _present(DRIVERS[backend].backward(*_unflatten(fixed, inputs), upstream, wanted)[2])


def _likelihood(backend: str, fixed: list[Tensor], inputs: list[Tensor], wanted: list[bool]) -> list[Tensor]:
    """Each sequence's log-likelihood, followed by the wanted gradients of their sum, all from one pass."""
    steps, process, state = _unflatten(fixed, inputs)
    one = state.hidden.new_ones(())
    log_intensity, integral, gradients = DRIVERS[backend].backward(steps, process, state, (one, -one, None), wanted)
    return [sum_by_sequence(log_intensity - integral, steps.offsets), *_present(gradients)]


def _likelihood_backward(
    backend: str, fixed: list[Tensor], inputs: list[Tensor], wanted: list[bool], of_sum: list[Tensor], upstream: Tensor
) -> list[Tensor]:
    """Scales the gradients of the sum if the loss weighs all sequences alike, and otherwise computes them anew."""
    if len(factors := set(upstream.tolist())) == 1:
        return list(torch._foreach_mul(of_sum, factors.pop()))
    steps = _unflatten(fixed, inputs)[0]
    per_step = upstream[sequence_of_steps(steps.offsets, len(steps.dt))]
    return _backward(backend, fixed, inputs, wanted, per_step, -per_step, None)


def _fake_forward(backend: str, fixed: list[Tensor], inputs: list[Tensor]) -> tuple[Tensor, ...]:
    steps, _, state = _unflatten(fixed, inputs)
    terms = [state.hidden.new_empty(steps.dt.shape) for _ in range(2)]
    return *terms, *(field.new_empty(field.shape) for field in state)


def _fake_gradients(backend: str, fixed: list[Tensor], inputs: list[Tensor], wanted: list[bool], *_: Any) -> Any:
    return [tensor.new_empty(tensor.shape) for tensor, want in zip(inputs, wanted, strict=True) if want]


def _fake_likelihood(backend: str, fixed: list[Tensor], inputs: list[Tensor], wanted: list[bool]) -> list[Tensor]:
    return [inputs[0].new_empty(inputs[0].shape[:1]), *_fake_gradients(backend, fixed, inputs, wanted)]


def _declare(name: str, signature: str, real: Any, fake: Any) -> None:
    torch.library.define(f"tppnri::{name}", f"(str backend, Tensor[] fixed, Tensor[] inputs{signature}")
    torch.library.impl(f"tppnri::{name}", "default", real)
    torch.library.register_fake(f"tppnri::{name}", fake)


_declare("forward", ") -> (Tensor, Tensor, Tensor, Tensor, Tensor)", _forward, _fake_forward)
_declare(
    "backward",
    ", bool[] wanted, Tensor d_log_intensity, Tensor d_integral, Tensor? d_hidden) -> Tensor[]",
    _backward,
    _fake_gradients,
)
_declare("likelihood", ", bool[] wanted) -> Tensor[]", _likelihood, _fake_likelihood)
_declare(
    "likelihood_backward",
    ", bool[] wanted, Tensor[] of_sum, Tensor upstream) -> Tensor[]",
    _likelihood_backward,
    _fake_gradients,
)


def _save(ctx: Any, backend: str, wanted: list[bool], *groups: list[Tensor]) -> None:
    ctx.backend, ctx.wanted, ctx.group_sizes = backend, wanted, [len(group) for group in groups]
    ctx.save_for_backward(*(tensor for group in groups for tensor in group))


def _saved(ctx: Any) -> list[list[Tensor]]:
    if torch.is_grad_enabled():
        raise RuntimeError("The fused op has no second derivatives. Use backend='reference' for them.")
    tensors = iter(ctx.saved_tensors)
    return [[next(tensors) for _ in range(size)] for size in ctx.group_sizes]


def _spread(gradients: list[Tensor], wanted: list[bool]) -> list[Tensor | None]:
    remaining = iter(gradients)
    return [next(remaining) if want else None for want in wanted]


def _setup_forward(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    backend, fixed, differentiable = inputs
    ctx.mark_non_differentiable(*output[3:])
    _save(ctx, backend, [tensor.requires_grad for tensor in differentiable], fixed, differentiable)


def _differentiate_forward(ctx: Any, *upstream: Tensor) -> tuple[Any, ...]:
    fixed, inputs = _saved(ctx)
    gradients = torch.ops.tppnri.backward(ctx.backend, fixed, inputs, ctx.wanted, *upstream[:3])
    return None, [None] * len(fixed), _spread(gradients, ctx.wanted)


torch.library.register_autograd("tppnri::forward", _differentiate_forward, setup_context=_setup_forward)


class _OnePassLikelihood(torch.autograd.Function):
    """Written out, since `register_autograd` spends 2% of a training step on unpacking lists of tensors."""

    @staticmethod
    def forward(ctx: Any, backend: str, fixed: list[Tensor], wanted: list[bool], *inputs: Tensor) -> Tensor:
        values, *of_sum = torch.ops.tppnri.likelihood(backend, fixed, list(inputs), wanted)
        _save(ctx, backend, wanted, fixed, list(inputs), of_sum)
        return values

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        fixed, inputs, of_sum = _saved(ctx)
        gradients = torch.ops.tppnri.likelihood_backward(ctx.backend, fixed, inputs, ctx.wanted, of_sum, upstream)
        return None, None, None, *_spread(gradients, ctx.wanted)


def run(backend: str, steps: Steps, process: Process, state: State) -> Terms:
    fixed, inputs = fixed_inputs(steps, process, state), differentiable_inputs(process, state)
    log_intensity, integral, *final = torch.ops.tppnri.forward(backend, fixed, inputs)
    return Terms(log_intensity, integral, State(*final))


def log_likelihood(backend: str, steps: Steps, process: Process, state: State) -> Tensor:
    inputs = differentiable_inputs(process, state)
    wanted = [tensor.requires_grad for tensor in inputs]
    if DRIVERS[backend].ONE_PASS_LIKELIHOOD and torch.is_grad_enabled() and any(wanted):
        return _OnePassLikelihood.apply(backend, fixed_inputs(steps, process, state), wanted, *inputs)
    terms = run(backend, steps, process, state)
    return sum_by_sequence(terms.log_intensity - terms.integral, steps.offsets)
