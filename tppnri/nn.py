"""The likelihood as a torch module, for any training loop."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, softplus

from tppnri import ops
from tppnri.errors import InputError
from tppnri.padded import PaddedTerms, run_padded
from tppnri.steps import Steps

if TYPE_CHECKING:
    from tppnri.events import Events


class _PaperNetwork(nn.Module):
    def __init__(self, num_types: int, hidden_size: int) -> None:
        super().__init__()
        self.log_rate = nn.Parameter(torch.zeros(()))
        self.self_cell = nn.GRUCell(1, hidden_size)
        self.message = nn.Linear(2 * hidden_size, hidden_size)
        self.affect_cell = nn.GRUCell(hidden_size, hidden_size)
        self.readout = nn.Parameter(torch.empty(hidden_size).uniform_(-1, 1) / math.sqrt(hidden_size))
        self.slope = nn.Parameter(torch.zeros(num_types))

    def weights(self) -> ops.PaperWeights:
        own, affect = self.self_cell, self.affect_cell
        source, target = self.message.weight.chunk(2, 1)
        return ops.PaperWeights(
            self.log_rate.exp().expand(own.hidden_size),
            *(own.weight_ih, own.weight_hh, own.bias_ih, own.bias_hh),
            *(source, target, self.message.bias),
            *(affect.weight_ih, affect.weight_hh, affect.bias_ih, affect.bias_hh),
            self.readout,
            self.slope,
        )

    def matrices(self, adjacency: Tensor) -> tuple[Tensor, Tensor | None]:
        return adjacency, None


class _DefaultNetwork(nn.Module):
    def __init__(self, num_types: int, hidden_size: int) -> None:
        super().__init__()
        channels = (hidden_size + 1) // 2
        self.log_rate = nn.Parameter(torch.linspace(math.log(0.01), math.log(100), channels + 2)[1:-1].repeat(2))
        # An event starts out causing half an event in all, so the process is stable on any graph.
        self.additive = nn.Parameter(torch.full((num_types, num_types, channels), -math.log(2 * num_types * channels)))
        self.logarithmic = nn.Parameter(torch.zeros(num_types, num_types, hidden_size - channels))
        # What all of a target's sources have in common, such as a delay, is learned from all their events at once.
        self.shared_logarithmic = nn.Parameter(torch.zeros(num_types, hidden_size - channels))
        self.forget_logit = nn.Parameter(torch.full((num_types, num_types), -math.log(num_types + 1) / 2))

    def weights(self) -> ops.DefaultWeights:
        response = torch.cat([softplus(self.additive), self.logarithmic + self.shared_logarithmic], -1)
        response = pad(response, (0, len(self.log_rate) - response.shape[-1]))
        return ops.DefaultWeights(self.log_rate.exp(), response, torch.zeros_like(response[0]))

    def matrices(self, adjacency: Tensor) -> tuple[Tensor, Tensor | None]:
        diagonal = torch.eye(adjacency.shape[-1], dtype=torch.bool, device=adjacency.device)
        adjacency = adjacency.masked_fill(diagonal, 1)
        return adjacency, adjacency * self.forget_logit.sigmoid()


class MessagePassingTPP(nn.Module):
    """A point process in which each event sends messages along the edges of a graph.

    `adjacency` is [source, target], or one such matrix per sequence, with entries from 0 (no edge) to 1. Its
    diagonal is ignored. The initial weights suit times of order one. `state` continues earlier sequences, and
    `mask` is true for input types, which act on others but are not modelled.
    """

    def __init__(self, num_types: int, hidden_size: int = 20, variant: str = "default", backend: str = "auto") -> None:
        super().__init__()
        if variant not in ("default", "paper"):
            raise InputError(f"There is no variant {variant!r}. Choose 'default' or 'paper'.")
        if num_types < 1 or hidden_size < 1:
            raise InputError("num_types and hidden_size must be at least 1.")
        self.num_types, self.hidden_size, self.variant, self.backend = num_types, hidden_size, variant, backend
        self.network: _PaperNetwork | _DefaultNetwork
        self.network = (_PaperNetwork if variant == "paper" else _DefaultNetwork)(num_types, hidden_size)
        self.log_base = nn.Parameter(torch.zeros(num_types))

    def extra_repr(self) -> str:
        return f"{self.num_types}, hidden_size={self.hidden_size}, variant={self.variant!r}, backend={self.backend!r}"

    def op_parameters(self, adjacency: Tensor) -> tuple[ops.Weights, Tensor, Tensor | None, Tensor]:
        """Weights, message_weight, update_gate and log_base, as every call in `tppnri.ops` takes them."""
        types = self.num_types
        if adjacency.dim() not in (2, 3) or adjacency.shape[-2:] != (types, types):
            raise InputError(
                f"adjacency has shape {list(adjacency.shape)}, but must be [{types}, {types}], or one per sequence."
            )
        return self.network.weights(), *self.network.matrices(adjacency), self.log_base

    def forward(
        self, events: Events | Steps, adjacency: Tensor, state: ops.State | None = None, mask: Tensor | None = None
    ) -> ops.Terms:
        """The log-intensity and integral of each of `events.steps()`, and the final state."""
        return ops.run(self._steps(events), *self.op_parameters(adjacency), state, mask, self.backend)

    def log_likelihood(
        self, events: Events | Steps, adjacency: Tensor, state: ops.State | None = None, mask: Tensor | None = None
    ) -> Tensor:
        """One value per sequence, in nats."""
        return ops.log_likelihood(self._steps(events), *self.op_parameters(adjacency), state, mask, self.backend)

    def padded(
        self,
        gaps: Tensor,
        types: Tensor,
        adjacency: Tensor,
        present: Tensor | None = None,
        *,
        tail: Tensor | float = 0.0,
        score_first: bool = True,
        hidden: bool = False,
        state: ops.State | None = None,
        mask: Tensor | None = None,
    ) -> PaddedTerms:
        """The terms of each event in `[sequences, length]` tensors, which stay on their device.

        `gaps` is each event's wait since the one before, or since the start. `present` is false at padding, whose
        gaps and types may hold anything. `tail` is the time observed after each sequence's last event. Without
        `score_first`, each sequence's first event is only history. `hidden` also returns the state after each event.
        """
        parameters = self.op_parameters(adjacency)

        def run(steps: Steps, state: ops.State | None) -> ops.Terms:
            return ops.run(steps, *parameters, state, mask, self.backend)

        return run_padded(run, gaps, types, present, tail, score_first, hidden, state)

    def _steps(self, events: Events | Steps) -> Steps:
        if isinstance(events, Steps):
            return events
        if events.num_types > self.num_types:
            raise InputError(
                f"The events have {events.num_types} types, but the module was built for {self.num_types}."
            )
        return events.steps()
