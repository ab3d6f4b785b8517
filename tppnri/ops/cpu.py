"""Launches the kernels of csrc/cpu."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import torch
from torch import Tensor

from tppnri.errors import FitError, InputError
from tppnri.ops.arguments import check_contents, check_layout, no_steps
from tppnri.ops.pointers import Problem, addresses, arrays, differentiable_inputs
from tppnri.ops.types import NOT_FINITE, Compensators, LeftOut, Process, Sample, State, Terms, Trace
from tppnri.steps import Steps

INSTRUCTION_SETS = ("avx512", "avx2", "portable")

# The backward kernel runs the forward pass anyway, and looking at a gradient on the host costs nothing.
ONE_PASS_LIKELIHOOD = True

try:
    _cpu = import_module("tppnri._cpu")
except ImportError as error:
    _runnable: list[str] = []
    _missing: str | None = f"its extension did not load ({error}). Install a C++ compiler, then reinstall tppnri"
else:
    _runnable, _missing = _cpu.instruction_sets(), None

_chosen: list[str] = []


def why_unavailable(instruction_set: str = "portable") -> str | None:
    if _missing is None and instruction_set not in _runnable:
        return f"this processor has no {instruction_set} instructions"
    return _missing


def instruction_set() -> str:
    """The one in use: the fastest that this processor has, outside `using`."""
    return _chosen[-1] if _chosen else _runnable[0]


@contextmanager
def using(instruction_set: str) -> Iterator[None]:
    """Switches the whole process to another instruction set, for checks and benchmarks."""
    if reason := why_unavailable(instruction_set):
        raise InputError(f"The cpu backend cannot run: {reason}.")
    _chosen.append(instruction_set)
    try:
        yield
    finally:
        _chosen.pop()


def multiply_adds(rounds: int) -> float:
    """Runs nothing but multiply-adds on one core, and returns how many operations that was."""
    return _cpu.multiply_adds(instruction_set(), rounds)


def _launch(kernel: Any, steps: Steps, process: Process, state: State, *arguments: Any) -> Any:
    check_layout(steps, process, state, "cpu")
    check_contents(steps, len(process.mask))
    problem = Problem(steps, process, state)
    return kernel(instruction_set(), torch.get_num_threads(), problem.argument, *arguments)


def _empty(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
    return torch.empty(shape, dtype=dtype, device="cpu")


def _empty_like(state: State) -> State:
    return State(*(_empty(*field.shape, dtype=field.dtype) for field in state))


def forward(steps: Steps, process: Process, state: State) -> Terms:
    terms = Terms(_empty(len(steps.dt)), _empty(len(steps.dt)), _empty_like(state))
    _launch(_cpu.forward, steps, process, state, addresses(*terms[:2], *[None] * 5, *terms.state))
    return terms


def backward(
    steps: Steps,
    process: Process,
    state: State,
    upstream: tuple[Tensor, Tensor, Tensor | None],
    wanted: Sequence[bool],
) -> tuple[Tensor, Tensor, list[Tensor | None]]:
    """Log-intensities, integrals and the wanted gradients, given those of both terms and of the final state."""
    inputs = differentiable_inputs(process, state)
    gradients = [_empty(*tensor.shape) if want else None for tensor, want in zip(inputs, wanted, strict=True)]
    log_intensity, integral = _empty(len(steps.dt)), _empty(len(steps.dt))
    given = [
        None if tensor is None else _empty(*like.shape).copy_(tensor)
        for tensor, like in zip(upstream, (steps.dt, steps.dt, state.hidden), strict=True)
    ]
    _launch(_cpu.backward, steps, process, state, addresses(*given, log_intensity, integral), arrays(gradients))
    return log_intensity, integral, gradients


def trace(steps: Steps, process: Process, state: State, keep_hidden: bool) -> Trace:
    shape = (len(steps.dt), *state.hidden.shape[1:])
    result = Trace(_empty(*shape[:2]), _empty(*shape[:2]), _empty(*shape) if keep_hidden else None, _empty_like(state))
    outputs = addresses(None, None, result.log_intensity, result.integral, None, None, result.hidden, *result.state)
    _launch(_cpu.forward, steps, process, state, outputs)
    return result


def compensators(steps: Steps, process: Process, state: State) -> Compensators:
    result = Compensators(
        _empty(len(steps.dt), dtype=torch.float64), _empty(*state.hidden.shape[:2], dtype=torch.float64)
    )
    _launch(_cpu.forward, steps, process, state, addresses(*[None] * 4, *result, *[None] * 4))
    return result


def leave_out(steps: Steps, process: Process, state: State, events: Tensor, horizon: int, max_lag: float) -> LeftOut:
    events = events.contiguous()
    result = LeftOut(_empty(len(events), horizon), *_empty(3, len(events), len(process.mask)))
    _launch(_cpu.leave_out, steps, process, state, len(events), horizon, max_lag, addresses(events, *result))
    return result


def sample(process: Process, state: State, duration: Tensor, max_events: int, seed: int, tick: float) -> Sample:
    duration, final = duration.contiguous(), _empty_like(state)
    steps = no_steps(len(duration))
    try:
        drawn = _launch(_cpu.sample, steps, process, state, max_events, seed, tick, addresses(duration, *final))
    except OverflowError:
        raise FitError(NOT_FINITE) from None
    times, types, offsets = map(torch.from_numpy, drawn)
    return Sample(times, types, offsets, offsets.diff() >= max_events, final)
