"""What is timed: batches of the paper's benchmark, and a model of either variant for them."""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tppnri import ops
from tppnri.events import Events
from tppnri.hawkes import paper_benchmark
from tppnri.nn import MessagePassingTPP

HIDDEN_SIZES = {"paper": 20, "default": 32}


@cache
def paper_sequences(sequences: int, types: int = 100) -> Events:
    """The paper's benchmark on [0, 1]. For other numbers of types, the same times get types at random."""
    frame = paper_benchmark(sequences=sequences + sequences // 8 + 8).events
    groups = [group for _, group in frame.groupby("sequence")][:sequences]
    rng = np.random.default_rng(0)
    kinds = [g["type"].to_numpy() if types == 100 else rng.integers(types, size=len(g)) for g in groups]
    return Events.from_arrays([g["time"].to_numpy() / 20 for g in groups], kinds, types, start=0.0, end=1.0)


def _as_leaves(x: Any) -> Any:
    if isinstance(x, tuple):
        return type(x)(*map(_as_leaves, x))
    return x if x is None else x.detach().clone(memory_format=torch.contiguous_format).requires_grad_()


class Workload:
    def __init__(
        self, sequences: int = 32, types: int = 100, variant: str = "paper", backend: str = "cpu", device: str = "cpu"
    ) -> None:
        self.events = paper_sequences(sequences, types)
        self.steps = self.events.to(device).steps()
        with torch.random.fork_rng(devices=[]), torch.no_grad():
            torch.default_generator.manual_seed(0)
            self.module = MessagePassingTPP(types, HIDDEN_SIZES[variant], variant, backend)
            self.module.log_base.fill_(math.log(70 / types))
            if variant == "paper":
                self.module.get_parameter("network.slope").uniform_(-1, -0.1)
            else:
                self.module.get_parameter("network.logarithmic").normal_(0, 0.01)
            self.adjacency = torch.rand(types, types).to(device).requires_grad_()
        self.module.to(device)

    def likelihood(self) -> Tensor:
        return self.module.log_likelihood(self.steps, self.adjacency).sum()

    def differentiate(self, likelihood: Callable[[], Tensor]) -> Callable[[], Sequence[Tensor]]:
        """Forward and backward through the module."""
        return lambda: torch.autograd.grad(likelihood(), [self.adjacency, *self.module.parameters()])

    def op_alone(self, likelihood: Callable[..., Tensor] | None = None) -> Callable[[], Sequence[Tensor]]:
        """Forward and backward of the op, or of a peer, without making its arguments from the module's parameters."""
        weights, *others = map(_as_leaves, self.module.op_parameters(self.adjacency))
        leaves = [*weights, *(x for x in others if x is not None)]
        run = likelihood or partial(ops.log_likelihood, self.steps, backend=self.module.backend)
        return lambda: torch.autograd.grad(run(weights, *others).sum(), leaves)


def largest_difference(found: Sequence[Tensor], expected: Sequence[Tensor]) -> float:
    """Relative to the largest element of each expected tensor."""
    pairs = zip(found, expected, strict=True)
    return float(torch.stack([(x.cpu() - y.cpu()).abs().max() / y.abs().max().cpu() for x, y in pairs]).max())
