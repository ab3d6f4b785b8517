"""Launches the kernels of tppnri.kernels. Only shapes are read on the host, so the GPU is never waited for."""

import os
import shutil
from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any, NamedTuple

import torch
from torch import Tensor

from tppnri.ops.arguments import check_layout
from tppnri.ops.pointers import Problem, arrays
from tppnri.ops.types import PaperWeights, Process, State, Terms
from tppnri.steps import Steps

# Telling whether a loss weighs all sequences alike would mean waiting for the GPU.
ONE_PASS_LIKELIHOOD = False
DEVICE_TYPE = "cuda"
OLDEST_CAPABILITY = (7, 5)

# For each of the tape, the copies of the gradients and the slices' terms. Only a single group or slice may need more.
SCRATCH_BYTES = 512 * 2**20
MOST_WARPS = {"paper": 1024, "default": 4096}  # about what the largest cards run at once
FEWEST_TAPE_BITS, MOST_TAPE_BITS = 3, 7
LONGEST_FLOAT32_SUM = 2048  # steps per group

_INSTALLED = find_spec("triton") is not None
_HAS_COMPILER = bool(os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang"))


def why_unavailable() -> str | None:
    if not torch.cuda.is_available() or torch.version.hip:
        return "PyTorch sees no NVIDIA GPU"
    if torch.cuda.get_device_capability() < OLDEST_CAPABILITY:
        return "this GPU is older than the RTX 20 series"
    if not _INSTALLED:
        return "Triton is not installed. It comes with PyTorch's CUDA builds for Linux"
    if not _HAS_COMPILER:
        return "Triton needs a C compiler. Install gcc and Python's headers"
    return None


# What `torch.compiler.assume_constant_result` does, without importing the compiler.
why_unavailable._dynamo_marked_constant = True  # type: ignore[attr-defined]


class Plan(NamedTuple):
    """How a call is spread over programs."""

    paper: bool
    channels: int
    targets: int  # per tile
    taped: int  # arrays the size of a state, per slot of the tape
    warps: int
    width: int  # targets per slice
    slices: int
    groups: int


def _ceiling(numerator: int, denominator: int) -> int:
    return -(-numerator // denominator)


def _tile_size(count: int) -> int:
    return max(16, 1 << (count - 1).bit_length())


def _plan(process: Process, state: State, num_steps: int) -> Plan:
    sequences, types, size = state.hidden.shape
    if isinstance(process.weights, PaperWeights):
        channels = _tile_size(size)
        targets = min(_tile_size(types), 1024 // channels)
        warps = max(4, channels * targets // 128)
        return Plan(True, channels, targets, 6, warps, types, 1, min(sequences, MOST_WARPS["paper"] // warps))
    most_slices = max(1, SCRATCH_BYTES // (8 * num_steps + 1))
    width = 16 * _ceiling(_ceiling(types, 16), most_slices)
    slices = _ceiling(types, width)
    groups = min(sequences, _ceiling(MOST_WARPS["default"], 2 * slices))
    return Plan(False, _tile_size(size // 2), 16, 1, 2, width, slices, groups)


def _tape_slots(num_steps: int, bits: int) -> int:
    """As `_slot` in the walk numbers them. No sequence is longer than all steps together."""
    last = max(num_steps, 1)
    lower_levels = (last.bit_length() - 1) // bits
    return lower_levels * (2**bits - 1) + (last >> (lower_levels * bits)) + 1


def _fit_scratch(plan: Plan, num_steps: int, state_bytes: int, num_sums: int) -> tuple[int, torch.dtype, int]:
    """As many groups as the budget allows, the type of their sums, and the bits of the longest tape that then fits."""

    def tape_bytes(bits: int) -> int:
        return (state_bytes + 16 * plan.slices) * _tape_slots(num_steps, bits)

    groups = min(plan.groups, max(1, SCRATCH_BYTES // tape_bytes(FEWEST_TAPE_BITS)))
    for dtype in (torch.float32, torch.float64):
        groups = min(groups, max(1, SCRATCH_BYTES // (dtype.itemsize * num_sums)))
        if num_steps <= LONGEST_FLOAT32_SUM * groups:
            break
    fitting = [bits for bits in range(1, MOST_TAPE_BITS + 1) if groups * tape_bytes(bits) <= SCRATCH_BYTES]
    return groups, dtype, max([FEWEST_TAPE_BITS, *fitting])


def _kernels(module: str) -> ModuleType:
    """Imported on first use: Triton may be missing, and is slow to import."""
    return import_module(f"tppnri.kernels.{module}")


def _empty(like: Tensor, *shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
    return like.new_empty(shape, dtype=dtype)


def _start(kernel: Any, grid: tuple[int, int], *arguments: Any, **options: Any) -> None:
    with torch.cuda.device_of(arguments[0]):
        kernel[grid](*arguments, **options)


def _weights(process: Process, plan: Plan) -> Any:
    weights = type(process.weights)(*(weight.contiguous() for weight in process.weights))
    return _kernels("packing").pack(weights, plan.channels) if plan.paper else weights


def _launch(name: str, plan: Plan, steps: Steps, process: Process, state: State, weights: Any, *arguments: Any) -> None:
    if not plan.groups:
        return
    problem = Problem(steps, process, state)
    hidden, *graph = problem.inputs[:4]
    strides = [stride for _, _, stride in arrays(problem.inputs[:4])]
    sequences, types, size = state.hidden.shape
    _start(
        getattr(_kernels("walk"), name),
        (plan.groups, plan.slices),
        *(*problem.fixed, hidden, tuple(graph), weights, *strides, len(steps.dt), sequences, types, plan.width),
        *arguments,
        PAPER=plan.paper,
        SHAPE=_kernels("layout").Shape(size, plan.channels, plan.targets, plan.taped),
        num_warps=plan.warps,
        enable_fp_fusion=True,
        maxnreg=255,  # left to itself, the assembler sometimes settles for 40 and spills the rest
    )


def forward(steps: Steps, process: Process, state: State) -> Terms:
    check_layout(steps, process, state, DEVICE_TYPE)
    plan = _plan(process, state, len(steps.dt))
    # Steps that bad offsets leave out stay NaN.
    terms = [state.hidden.new_full((plan.slices, len(steps.dt)), torch.nan) for _ in range(2)]
    final = State(*(_empty(field, *field.shape, dtype=field.dtype) for field in state))
    _launch("forward", plan, steps, process, state, _weights(process, plan), *terms, *final)
    log_intensity, integral = (shares.sum(0) for shares in terms)
    return Terms(log_intensity, integral, final)


def backward(
    steps: Steps, process: Process, state: State, upstream: tuple[Tensor, Tensor, Tensor | None], wanted: Sequence[bool]
) -> tuple[None, None, list[Tensor | None]]:
    """The wanted gradients, given those of both terms and of the final state. The terms are not computed again."""
    check_layout(steps, process, state, DEVICE_TYPE)
    count, hidden = len(steps.dt), state.hidden
    plan = _plan(process, state, count)
    weights = _weights(process, plan)
    inputs = [process.message_weight, process.update_gate, process.log_base, *weights]
    own_sums = [index < 3 and len(tensor) != 1 for index, tensor in enumerate(inputs)]
    shapes = [tensor.shape for tensor in inputs]
    if not plan.paper:
        shapes[3] = hidden.shape[1:]  # `rate`, per target
    # Multiples of 16 keep every part aligned alike, whatever the sizes.
    sizes = [16 if own else 16 * _ceiling(shape.numel(), 16) for shape, own in zip(shapes, own_sums, strict=True)]

    groups, dtype, bits = _fit_scratch(plan, count, 4 * plan.taped * hidden.shape[1:].numel(), sum(sizes))
    slots = _tape_slots(count, bits)

    shared = hidden.new_zeros(groups, sum(sizes), dtype=dtype)
    parts = zip(shared.split(sizes, 1), shapes, own_sums, strict=True)
    sums = [hidden.new_zeros(shape, dtype=dtype) if own else part for part, shape, own in parts]
    d_hidden = _empty(hidden, *hidden.shape)
    d_hidden = d_hidden.zero_() if upstream[2] is None else d_hidden.copy_(upstream[2])
    _launch(
        *("backward", plan._replace(groups=groups), steps, process, state, weights),
        *(_empty(hidden, count).copy_(given) for given in upstream[:2]),
        *(d_hidden, tuple(sums[:3]), type(weights)(*sums[3:])),
        *(sum(own << index for index, own in enumerate(own_sums)), sum(sizes)),
        _empty(hidden, groups, slots, plan.taped, *hidden.shape[1:]),
        *(_empty(hidden, groups, plan.slices, slots, 2, dtype=torch.float64), slots, bits),
    )

    totals = zip(torch.ops.aten.split_with_sizes_copy(shared.sum(0), sizes), sums, shapes, own_sums, strict=True)
    gradients = [d_hidden, *(own_sum if own else x[: shape.numel()].view(shape) for x, own_sum, shape, own in totals)]
    if plan.paper:
        gradients[4:] = _kernels("packing").unpack(type(weights)(*gradients[4:]), hidden.shape[2])
    else:
        gradients[4] = gradients[4].sum(0)
    return None, None, [gradient.float() if want else None for gradient, want in zip(gradients, wanted, strict=True)]
