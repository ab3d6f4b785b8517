"""The default variant, for a batch of states. `hidden` is [sequences, D, H]; times are [sequences]."""

import torch
from torch import Tensor

from tppnri.ops.reference.numerics import LOG_RATE_FLOOR, capped_exp, quadrature
from tppnri.ops.types import DefaultWeights, State


class DefaultEquations:
    def __init__(self, weights: DefaultWeights) -> None:
        self.weights = weights
        self.additive_rate, self.log_rate = weights.rate.chunk(2)

    def _decayed(self, hidden: Tensor, elapsed: Tensor) -> Tensor:
        return hidden * torch.exp(-self.weights.rate * elapsed.to(hidden)[:, None, None])

    def apply(self, state: State, source: Tensor, message_weight: Tensor, update_gate: Tensor) -> Tensor:
        """The hidden state after an event of type `source`. The two matrices come as that source's rows."""
        kept = (1 - update_gate[..., None]) * self._decayed(state.hidden, state.elapsed)
        return kept + message_weight[..., None] * self.weights.response.index_select(0, source) + self.weights.common

    def _log_base_and_excitation(self, decayed: Tensor, log_base: Tensor) -> tuple[Tensor, Tensor]:
        additive, logarithmic = decayed.chunk(2, -1)
        return log_base + logarithmic.sum(-1), (additive @ self.additive_rate).clamp(min=0)

    def log_intensity(self, hidden: Tensor, log_base: Tensor, elapsed: Tensor) -> Tensor:
        """log(exp(base) + excitation), in float64 since float32 cannot hold exp(-base) under deep inhibition."""
        base, excitation = self._log_base_and_excitation(self._decayed(hidden, elapsed), log_base)
        base = base.double().clamp(min=LOG_RATE_FLOOR)
        return (base + torch.log1p(excitation * torch.exp(-base))).to(hidden)

    def _base_integral(self, hidden: Tensor, log_base: Tensor, end: Tensor) -> Tensor:
        times, weights = quadrature(end, self.log_rate.detach().max().double())
        decay = torch.exp(-self.log_rate[:, None] * times.to(hidden)[:, None])
        base_rate = capped_exp(log_base[..., None] + hidden.chunk(2, -1)[1] @ decay)
        return (base_rate * weights[:, None]).sum(-1)

    def integral(self, hidden: Tensor, log_base: Tensor, elapsed: Tensor, dt: Tensor) -> Tensor:
        """From `elapsed` to `elapsed + dt`. The base term counts from the last event, so that pieces add up."""
        base = self._base_integral(hidden, log_base, elapsed + dt) - self._base_integral(hidden, log_base, elapsed)
        spent = -torch.expm1(-self.additive_rate * dt.to(hidden)[:, None, None])
        return base.to(hidden) + (self._decayed(hidden, elapsed).chunk(2, -1)[0] * spent).sum(-1)

    def intensity_bound(self, hidden: Tensor, log_base: Tensor, start: Tensor, end: Tensor) -> Tensor:
        """At least each intensity between the two elapsed times, and equal to it when they are equal."""
        highest = torch.maximum(self._decayed(hidden, start), self._decayed(hidden, end))
        base, excitation = self._log_base_and_excitation(highest, log_base)
        return capped_exp(base) + excitation
