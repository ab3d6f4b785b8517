"""Compares each backend on this machine with the float64 reference."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import NamedTuple

import torch
from torch import Tensor

from tppnri.ops import api, backends, cpu
from tppnri.ops.arguments import weight_shapes
from tppnri.ops.types import DefaultWeights, PaperWeights, State, Weights
from tppnri.steps import NO_TYPE, Steps

TOLERANCE = 1e-4


class BackendCheck(NamedTuple):
    backend: str
    instruction_set: str | None  # for the cpu backend
    available: bool
    passed: bool
    error: float | None  # the largest relative difference in any value or gradient, of either variant
    detail: str  # why it is unavailable; otherwise empty


class Case(NamedTuple):
    """Arguments of `ops.run`, in its order."""

    steps: Steps
    weights: Weights
    message_weight: Tensor
    update_gate: Tensor
    log_base: Tensor
    state: State
    mask: Tensor

    def differentiable(self) -> dict[str, Tensor]:
        matrices = {"message_weight": self.message_weight, "update_gate": self.update_gate}
        return {**self.weights._asdict(), **matrices, "log_base": self.log_base, "hidden": self.state.hidden}

    def map(self, change: Callable[[Tensor], Tensor]) -> "Case":
        """With every differentiable tensor changed, in the order of `differentiable`."""
        *weights, message_weight, update_gate, log_base, hidden = map(change, self.differentiable().values())
        state = self.state._replace(hidden=hidden)
        return Case(self.steps, type(self.weights)(*weights), message_weight, update_gate, log_base, state, self.mask)

    def to(self, device: torch.device | str, dtype: torch.dtype) -> "Case":
        steps, state = Steps(*(x.to(device) for x in self.steps)), State(*(x.to(device) for x in self.state))
        return self._replace(steps=steps, state=state, mask=self.mask.to(device)).map(lambda x: x.to(device, dtype))


def random_case(
    variant: type[Weights], types: int, size: int, lengths: list[int], seed: int = 0, shared: bool = True
) -> Case:
    """A float32 batch with every kind of step, an initial state and some input types."""
    generator = torch.Generator().manual_seed(seed)

    def uniform(*shape: int, low: float = 0.0, high: float = 1.0) -> Tensor:
        return low + (high - low) * torch.rand(shape, generator=generator, dtype=torch.float32)

    count, sequences = sum(lengths), len(lengths)
    drawn = torch.randint(types, (count,), generator=generator, dtype=torch.int32)
    scored, applied = (drawn.masked_fill(uniform(count) < 0.2, NO_TYPE) for _ in range(2))
    dt = (uniform(count) * (uniform(count) < 0.9)).double()
    steps = Steps(dt, uniform(count) < 0.8, scored, applied, torch.tensor([0, *lengths]).cumsum(0))

    scale = size**-0.5
    weights = variant(*(uniform(*shape, low=-scale, high=scale) for shape in weight_shapes(variant, types, size)))
    weights = weights._replace(rate=uniform(size, low=-2, high=2).exp())
    hidden = uniform(sequences, types, size, low=-scale, high=scale)
    if isinstance(weights, DefaultWeights):
        for channels in (weights.response, weights.common, hidden):
            channels[..., : size // 2].abs_()
    batch = () if shared else (sequences,)
    message_weight, update_gate = (uniform(*batch, types, types) for _ in range(2))
    state = State(hidden, uniform(sequences).double(), uniform(sequences, low=1, high=2).double())
    mask = (uniform(types) < 0.2) & (torch.arange(types) > 0)
    return Case(steps, weights, message_weight, update_gate, uniform(*batch, types, low=-2, high=0), state, mask)


def values_and_gradients(case: Case, backend: str) -> dict[str, Tensor]:
    """Every output of `ops.run`, and every gradient of a loss that weighs each element differently."""
    case = case.map(lambda tensor: tensor.detach().requires_grad_())
    with torch.enable_grad():
        log_intensity, integral, state = api.run(*case, backend=backend)
        outputs = {"log_intensity": log_intensity, "integral": integral, "final_hidden": state.hidden}
        flat = torch.cat([output.flatten() for output in outputs.values()])
        loss = flat @ (1.5 + torch.arange(len(flat)).sin()).to(flat)
        inputs = case.differentiable()
        gradients = torch.autograd.grad(loss, list(inputs.values()), materialize_grads=True)
    results = {**outputs, "elapsed": state.elapsed, "clock": state.clock, **dict(zip(inputs, gradients, strict=True))}
    return {name: tensor.detach().cpu().double() for name, tensor in results.items()}


def largest_error(case: Case, backend: str, device: torch.device | str) -> float:
    """The largest relative difference from the float64 reference, in any value or gradient."""
    expected = values_and_gradients(case.to("cpu", torch.float64), "reference")
    found = values_and_gradients(case.to(device, torch.float32), backend)
    return torch.stack([(found[name] - x).abs().max() / x.abs().max() for name, x in expected.items()]).max().item()


def check_backend(backend: str, instruction_set: str | None = None) -> BackendCheck:
    """Runs one tiny batch of each variant, forward and backward."""
    reason = None
    if backend != "reference":
        reason = cpu.why_unavailable(instruction_set) if instruction_set else backends.why_unavailable(backend)
    if reason:
        return BackendCheck(backend, instruction_set, False, False, None, reason)
    with cpu.using(instruction_set) if instruction_set else nullcontext():
        cases = [random_case(variant, 19, 6, [7, 0, 12]) for variant in (PaperWeights, DefaultWeights)]
        errors = [largest_error(case, backend, backends.FUSED_DEVICES.get(backend, "cpu")) for case in cases]
    error = torch.tensor(errors, dtype=torch.float64).max().item()  # unlike Python's max, keeps NaN
    return BackendCheck(backend, instruction_set, True, error <= TOLERANCE, error, "")


def check_backends() -> list[BackendCheck]:
    """Every backend, and every instruction set of the cpu backend."""
    return [
        check_backend(backend, instruction_set)
        for backend in backends.BACKENDS
        for instruction_set in (cpu.INSTRUCTION_SETS if backend == "cpu" else (None,))
    ]
