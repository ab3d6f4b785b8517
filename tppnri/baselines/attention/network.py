"""An LSTM with attention from each type to earlier events, after Xiao et al. (2019) and Wang et al. (2017)."""

import math

import torch
from torch import Tensor, nn

from tppnri.baselines.attention.batches import Batch

TIMESCALES = (0.3, 3.0, 30.0)  # at the start, in mean gaps
FORGOTTEN = 30.0  # an event's weight stops falling after this many timescales, short of float32's slow range


class AttentionRNN(nn.Module):
    """With h[k] the state after event k, and n the last event, the intensity of type j is

    `exp(log_base[j] + level(h[n])) + sum over k <= n of attention(h[k])[j] * value(h[k]) . decay(age of k)`,

    where `decay` is a few exponential densities. So its integral has a closed form.
    """

    def __init__(self, num_types: int, hidden_size: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(num_types + 1, hidden_size - 1)
        self.lstm = nn.LSTM(hidden_size, hidden_size, batch_first=True)
        self.attend = nn.Linear(hidden_size, num_types)
        self.value, self.level = nn.Linear(hidden_size, len(TIMESCALES)), nn.Linear(hidden_size, 1)
        self.log_base = nn.Parameter(torch.zeros(num_types))
        self.log_rate = nn.Parameter(-torch.tensor(TIMESCALES).log())
        nn.init.constant_(self.attend.bias, -math.log(num_types))
        nn.init.constant_(self.value.bias, -1.5)

    def read(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The states [pieces, positions, hidden], and each target's attention to each event [..., types]."""
        gaps = batch.times.diff(prepend=batch.times[:, :1]).clamp_min(0).log1p().float()
        states = self.lstm(torch.cat([self.embedding(batch.types), gaps[..., None]], -1))[0]
        return states, self.attend(states).sigmoid() * (batch.types > 0)[..., None]

    def forward(self, batch: Batch, edges: bool = True) -> tuple[Tensor, Tensor]:
        """The log-intensities [scored steps] and every type's integral [steps, types], as the op defines them.

        Without `edges`, a type attends only to its own events.
        """
        (states, attention), steps, rate = self.read(batch), batch.steps, self.log_rate.exp()
        if not edges:
            attention = attention * (batch.types[..., None] == torch.arange(len(self.log_base)) + 1)
        age = (batch.times[:, None, :, None] - batch.times[:, None, None, :]).abs().float()
        value = nn.functional.softplus(self.value(states)).transpose(1, 2)[:, :, None]
        weight = (_decay(age * rate[:, None, None]) * value).tril()  # [pieces, timescales, now, then]
        context = torch.bmm(weight.flatten(1, 2), attention).unflatten(1, weight.shape[1:3])
        context = context[batch.piece, :, batch.last]  # [steps, timescales, types]
        base = (self.log_base + self.level(states[batch.piece, batch.last])).exp()

        wait = (steps.dt * steps.observed).float()[:, None]
        lost = _decay((batch.elapsed - steps.dt).float()[:, None] * rate) * -(-wait * rate).expm1()
        integral = base * wait + (lost[:, None] @ context)[:, 0]
        at = (steps.scored >= 0).nonzero()[:, 0]
        kind, left = steps.scored[at].long(), rate * _decay(batch.elapsed[at, None].float() * rate)
        return (base[at, kind] + (context[at, :, kind] * left).sum(1)).log(), integral


def _decay(timescales: Tensor) -> Tensor:
    return timescales.clamp(0, FORGOTTEN).neg().exp()
