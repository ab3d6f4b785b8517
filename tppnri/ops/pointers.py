"""Tensors as the sizes and addresses that csrc/binding.h reads. Shapes and types were checked in arguments.py."""

from collections.abc import Sequence

from torch import Tensor

from tppnri.ops.types import Process, State
from tppnri.steps import Steps

# The first few differentiable inputs have a leading size of 1 or one entry per sequence.
_BATCHED_INPUTS = 4

Array = tuple[int, int, int]


def differentiable_inputs(process: Process, state: State) -> list[Tensor]:
    """In the order of `Input` in csrc/problem.h, which is also the order of gradients."""
    return [state.hidden, process.message_weight, process.update_gate, process.log_base, *process.weights]


def fixed_inputs(steps: Steps, process: Process, state: State) -> list[Tensor]:
    return [*steps, process.mask, state.elapsed, state.clock]


def addresses(*tensors: Tensor | None) -> list[int]:
    return [0 if tensor is None else tensor.data_ptr() for tensor in tensors]


def arrays(tensors: Sequence[Tensor | None]) -> list[Array]:
    """Address, size per sequence and stride between sequences of contiguous inputs or gradients."""

    def describe(tensor: Tensor | None, batched: bool) -> Array:
        if tensor is None or not tensor.numel():
            return 0, 0, 0
        if batched and len(tensor) > 1:
            return tensor.data_ptr(), tensor.stride(0), tensor.stride(0)
        return tensor.data_ptr(), tensor.numel(), 0

    return [describe(tensor, index < _BATCHED_INPUTS) for index, tensor in enumerate(tensors)]


class Problem:
    """Holds contiguous copies where they are needed: keep it alive for as long as `argument` is in use."""

    def __init__(self, steps: Steps, process: Process, state: State) -> None:
        inputs = differentiable_inputs(process, state)
        # What is only broadcast over sequences, as the empty state is, need not be copied for each of them.
        inputs[:_BATCHED_INPUTS] = [x if x.stride(0) else x[:1] for x in inputs[:_BATCHED_INPUTS]]
        self.inputs = [tensor.contiguous() for tensor in inputs]
        self.fixed = [tensor.contiguous() for tensor in fixed_inputs(steps, process, state)]
        sequences, types, hidden_size = state.hidden.shape
        self.argument = (types, hidden_size, sequences, addresses(*self.fixed), arrays(self.inputs))
