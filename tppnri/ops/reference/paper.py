"""The paper's equations 8 to 12, for a batch of states. `hidden` is [sequences, D, H]; times are [sequences]."""

import torch
from torch import Tensor
from torch.nn.functional import linear

from tppnri.ops.reference.numerics import capped_exp, mean_decay
from tppnri.ops.types import PaperWeights, State


def _gru(from_input: Tensor, from_hidden: Tensor, hidden: Tensor) -> Tensor:
    input_reset, input_keep, input_candidate = from_input.chunk(3, -1)
    hidden_reset, hidden_keep, hidden_candidate = from_hidden.chunk(3, -1)
    reset = torch.sigmoid(input_reset + hidden_reset)
    keep = torch.sigmoid(input_keep + hidden_keep)
    candidate = torch.tanh(input_candidate + reset * hidden_candidate)
    return torch.lerp(candidate, hidden, keep)


class PaperEquations:
    def __init__(self, weights: PaperWeights) -> None:
        self.weights = weights

    def apply(self, state: State, source: Tensor, message_weight: Tensor, update_gate: Tensor) -> Tensor:
        """The hidden state after an event of type `source`. The two matrices come as that source's rows."""
        w = self.weights
        at_source = (torch.arange(len(source), device=source.device), source)

        # Equations 8 and 9: external drive.
        hidden = state.hidden * torch.exp(-w.rate * state.elapsed.to(w.rate)[:, None, None])

        # Equation 10: self-update.
        own = hidden[at_source]
        from_clock = linear(state.clock.to(own)[:, None], w.self_input, w.self_input_bias)
        own = _gru(from_clock, linear(own, w.self_hidden, w.self_hidden_bias), own)

        # Equation 11: message and affected-update.
        from_source = linear(own, w.message_source, w.message_bias)[:, None]
        message = message_weight[..., None] * torch.tanh(from_source + linear(hidden, w.message_target))
        from_message = linear(message, w.affect_input, w.affect_input_bias)
        affected = _gru(from_message, linear(hidden, w.affect_hidden, w.affect_hidden_bias), hidden)
        return torch.lerp(hidden, affected, update_gate[..., None]).index_put(at_source, own)

    def log_intensity(self, hidden: Tensor, log_base: Tensor, elapsed: Tensor) -> Tensor:
        """Equation 12."""
        return hidden @ self.weights.readout + self.weights.slope * elapsed.to(hidden)[:, None] + log_base

    def integral(self, hidden: Tensor, log_base: Tensor, elapsed: Tensor, dt: Tensor) -> Tensor:
        """Of equation 12 from `elapsed` to `elapsed + dt`, taken from its higher end so that nothing overflows."""
        length = dt.to(hidden)[:, None]
        change = self.weights.slope * length
        rise = change.clamp(min=0)
        peak = self.log_intensity(hidden, log_base, elapsed) + rise
        return capped_exp(peak) * (length * mean_decay(2 * rise - change))

    def intensity_bound(self, hidden: Tensor, log_base: Tensor, start: Tensor, end: Tensor) -> Tensor:
        """At least each intensity between the two elapsed times, and equal to it when they are equal."""
        at_start, at_end = self.log_intensity(hidden, log_base, start), self.log_intensity(hidden, log_base, end)
        return capped_exp(torch.maximum(at_start, at_end))
