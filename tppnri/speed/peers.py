"""Both variants as one would write them in PyTorch for speed alone, for plain sequences from an empty state.

Unlike the reference they have no masks or read-only steps, use torch's own GRU cell, take all intensities in one go
after the loop, and never wait for a GPU, so that a CUDA graph can hold them.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear
from torch.nn.utils.rnn import pad_sequence

from tppnri.ops import DefaultWeights, PaperWeights, Weights
from tppnri.ops.reference.numerics import quadrature
from tppnri.steps import Steps


def _apply_paper(w: PaperWeights, hidden: Tensor, decay: Tensor, clock: Tensor, source: Tensor, edges: Tensor) -> Any:
    hidden = hidden * decay
    at_source = (torch.arange(len(source), device=source.device), source)
    own = torch.gru_cell(clock, hidden[at_source], w.self_input, w.self_hidden, w.self_input_bias, w.self_hidden_bias)
    content = linear(own, w.message_source, w.message_bias)[:, None] + linear(hidden, w.message_target)
    cell = w.affect_input, w.affect_hidden, w.affect_input_bias, w.affect_hidden_bias
    affected = torch.gru_cell((edges * content.tanh()).flatten(0, 1), hidden.flatten(0, 1), *cell)
    hidden = affected.view_as(hidden).index_put(at_source, own)
    return hidden, hidden @ w.readout


def _apply_default(hidden: Tensor, decay: Tensor, kept: Tensor, added: Tensor) -> Tensor:
    return hidden * decay * kept + added


class EagerLikelihood:
    """The sum over a batch, which is laid out once, outside any timing. Each sequence must end with its window."""

    def __init__(self, steps: Steps, weights: Weights, packed: bool = True, compiled: bool = False) -> None:
        device, lengths = weights.rate.device, steps.offsets.cpu().diff()
        order = lengths.argsort(descending=True).tolist()

        def time_major(values: Tensor, padding: int) -> Tensor:
            pieces = values.cpu().split(lengths.tolist())
            return pad_sequence([pieces[index] for index in order], padding_value=padding)

        dt, types = time_major(steps.dt, 0), time_major(steps.applied.long(), -1)
        events = (types[:-1] >= 0).sum(1)
        self.sequences = len(lengths)
        self.widths = events.tolist() if packed else [self.sequences] * len(events)
        kept = torch.arange(self.sequences) < torch.tensor([self.sequences, *self.widths])[:, None]
        # An event's step, and the step after it, which reads the state that it left.
        self.gap, self.clock = (x[:-1][kept[1:]][:, None].to(device, torch.float32) for x in (dt, dt.cumsum(0)))
        self.source = types[:-1][kept[1:]].clamp(min=0).to(device)
        self.dt = dt[kept][:, None].to(device, torch.float32)
        scored = types[kept][:, None].to(device)
        self.scored, self.scores = scored.clamp(min=0), scored >= 0

        apply: Callable[..., Any] = _apply_paper
        if isinstance(weights, DefaultWeights):
            apply = _apply_default
            fastest = weights.rate.detach().chunk(2)[1].max().double()
            self.nodes = [x.float() for x in quadrature(dt[kept].to(device), fastest)]
        self.apply = torch.compile(apply, dynamic=True) if compiled else apply

    def __call__(
        self, weights: Weights, message_weight: Tensor, update_gate: Tensor | None, log_base: Tensor
    ) -> Tensor:
        hidden = log_base.new_zeros(self.sequences, len(log_base), len(weights.rate))
        decay, edges = torch.exp(-weights.rate * self.gap)[:, None], message_weight[self.source][..., None]
        if isinstance(weights, PaperWeights):
            log_intensity, integral = self._paper(weights, log_base, hidden, decay, edges)
        else:
            assert update_gate is not None
            log_intensity, integral = self._default(weights, log_base, hidden, decay, edges, update_gate)
        return (log_intensity * self.scores).sum() - integral

    def _paper(self, w: PaperWeights, log_base: Tensor, hidden: Tensor, decay: Tensor, edges: Tensor) -> Any:
        levels = [hidden[..., 0]]
        inputs = (x.split(self.widths) for x in (decay, self.clock, self.source, edges))
        for width, *event in zip(self.widths, *inputs, strict=True):
            hidden, level = self.apply(w, hidden if width == len(hidden) else hidden[:width], *event)
            levels.append(level)
        level, change = torch.cat(levels) + log_base, w.slope * self.dt
        return (level + change).gather(1, self.scored), (level.exp() * change.expm1() / w.slope).sum()

    def _default(
        self, w: DefaultWeights, log_base: Tensor, hidden: Tensor, decay: Tensor, edges: Tensor, gate: Tensor
    ) -> Any:
        states, added = [hidden], edges * w.response.index_select(0, self.source) + w.common
        inputs = (x.split(self.widths) for x in (decay, 1 - gate[self.source][..., None], added))
        for width, *event in zip(self.widths, *inputs, strict=True):
            states.append(self.apply(states[-1] if width == len(states[-1]) else states[-1][:width], *event))
        hidden, (rate, log_rate), (times, shares) = torch.cat(states), w.rate.chunk(2), self.nodes
        additive, logarithmic = hidden.chunk(2, -1)
        at_nodes = log_base[:, None] + logarithmic @ torch.exp(-log_rate[:, None] * times[:, None])
        integral = (at_nodes.exp().sum(1) * shares).sum() - (additive.sum(1) * torch.expm1(-rate * self.dt)).sum()
        own = hidden.take_along_dim(self.scored[..., None], 1)[:, 0] * torch.exp(-w.rate * self.dt)
        additive, logarithmic = own.chunk(2, -1)
        base = log_base[self.scored] + logarithmic.sum(1, keepdim=True)
        return (base.exp() + additive @ rate[:, None]).log(), integral
