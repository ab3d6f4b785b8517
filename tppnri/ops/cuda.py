"""Launches the kernels of csrc/cuda, on the tensors' device and its current stream, without waiting for them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import Any

import torch
from torch import Tensor

from tppnri.ops.arguments import check_layout
from tppnri.ops.pointers import Problem, addresses, arrays, differentiable_inputs
from tppnri.ops.types import Process, State, Terms
from tppnri.steps import Steps

# That path looks at a gradient on the host, which would stall the GPU.
ONE_PASS_LIKELIHOOD = False

DEVICE_TYPE = "cuda"

# Bytes for the backward pass's tape, and as many again for the blocks' copies of sums. See csrc/cuda/plan.h.
SCRATCH_BUDGET = 512 * 2**20


@cache
def _extension() -> Any:
    return import_module("tppnri._cuda")


@cache
def _diagnose() -> str | None:
    reasons = []
    if torch.version.cuda is None:
        reasons.append("this build of torch has no CUDA")
    elif not torch.cuda.is_available():
        reasons.append("torch finds no GPU")
    try:
        extension = _extension()
    except ImportError as error:
        cure = "On Linux, install a tppnri wheel, or put nvcc on the PATH and reinstall tppnri"
        return ", and ".join([*reasons, f"its extension did not load ({error}). {cure}"])
    if reasons:
        return reasons[0]
    # One usable card is enough. A launch on another one raises CUDA's own error.
    reasons = [extension.why_unusable(index) for index in range(torch.cuda.device_count())]
    return reasons[0] if all(reasons) else None


def why_unavailable() -> str | None:
    return _diagnose()


# What `torch.compiler.assume_constant_result` does, without importing the compiler.
why_unavailable._dynamo_marked_constant = True  # type: ignore[attr-defined]


def _empty(device: torch.device, *shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
    return torch.empty(shape, dtype=dtype, device=device)


@contextmanager
def _on(device: torch.device) -> Iterator[tuple[int, int]]:
    """Makes the device current, and gives its index and its current stream."""
    with torch.cuda.device(device):
        yield device.index, torch.cuda.current_stream(device).cuda_stream


def _launch(kernel: Any, steps: Steps, process: Process, state: State, *arguments: Any) -> None:
    check_layout(steps, process, state, DEVICE_TYPE)
    device = state.hidden.device
    # Torch's allocator hands freed memory only to later work on the same stream, so these need not outlive the call.
    problem, scratch = Problem(steps, process, state), []

    def allocate(size: int) -> int:
        scratch.append(_empty(device, size, dtype=torch.uint8))
        return scratch[-1].data_ptr()

    with _on(device) as (index, stream):
        kernel((index, stream, len(steps.dt), SCRATCH_BUDGET, allocate), problem.argument, *arguments)


def forward(steps: Steps, process: Process, state: State) -> Terms:
    device = state.hidden.device
    final = State(*(_empty(device, *field.shape, dtype=field.dtype) for field in state))
    terms = Terms(_empty(device, len(steps.dt)), _empty(device, len(steps.dt)), final)
    _launch(_extension().forward, steps, process, state, addresses(*terms[:2], *[None] * 5, *final))
    return terms


def backward(
    steps: Steps,
    process: Process,
    state: State,
    upstream: tuple[Tensor, Tensor, Tensor | None],
    wanted: Sequence[bool],
) -> tuple[None, None, list[Tensor | None]]:
    """The wanted gradients, given those of both terms and of the final state. The terms are not computed again."""
    device, inputs = state.hidden.device, differentiable_inputs(process, state)
    gradients = [_empty(device, *x.shape) if want else None for x, want in zip(inputs, wanted, strict=True)]
    given = [
        None if tensor is None else tensor.to(device, torch.float32).expand_as(like).contiguous()
        for tensor, like in zip(upstream, (steps.dt, steps.dt, state.hidden), strict=True)
    ]
    _launch(_extension().backward, steps, process, state, addresses(*given, None, None), arrays(gradients))
    return None, None, gradients
