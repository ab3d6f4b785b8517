"""The paper variant as one would write it in PyTorch for speed alone, for plain sequences from an empty state.

Unlike the reference it has no masks, gates or read-only steps, uses torch's own GRU cells, and takes all
intensities in one go after the loop.
"""

import torch
from torch.nn.functional import linear
from torch.nn.utils.rnn import pad_sequence


def apply_event(network, hidden, decay, clock, source, edges):
    hidden = hidden * decay[:, None, None]
    at_source = (torch.arange(len(source)), source)
    own = network.self_cell(clock[:, None], hidden[at_source])
    from_source, from_target = network.message.weight.chunk(2, 1)
    content = linear(own, from_source, network.message.bias)[:, None] + linear(hidden, from_target)
    message = edges[..., None] * content.tanh()
    hidden = network.affect_cell(message.flatten(0, 1), hidden.flatten(0, 1)).view_as(hidden).index_put(at_source, own)
    return hidden, hidden @ network.readout


class EagerLikelihood:
    """Lays the batch out once, outside any timing. Each sequence's last step must be the end of its window."""

    def __init__(self, steps, packed, apply=apply_event):
        lengths = steps.offsets.diff()
        order = lengths.argsort(descending=True)

        def time_major(values, padding):
            pieces = values.split(lengths.tolist())
            return pad_sequence([pieces[index] for index in order], padding_value=padding)

        dt, types = time_major(steps.dt, 0), time_major(steps.applied.long(), -1)
        events = (types[:-1] >= 0).sum(1)
        self.widths = events.tolist() if packed else [len(lengths)] * len(events)
        kept = torch.arange(len(lengths)) < torch.tensor([len(lengths), *self.widths])[:, None]
        # An event's step, and the step after it, which reads the state that it left.
        self.gap, self.clock, self.source = (x[:-1][kept[1:]] for x in (dt.float(), dt.cumsum(0).float(), types))
        self.source = self.source.clamp(min=0)
        self.dt, self.scored = dt.float()[kept][:, None], types[kept]
        self.sequences, self.apply = len(lengths), apply

    def __call__(self, module, adjacency):
        """The sum over all sequences."""
        network = module.network
        hidden = torch.zeros(self.sequences, module.num_types, module.hidden_size)
        levels = [hidden[..., 0]]
        decay = torch.exp(-network.log_rate.exp() * self.gap)
        inputs = (x.split(self.widths) for x in (decay, self.clock, self.source, adjacency[self.source]))
        for width, *event in zip(self.widths, *inputs, strict=True):
            hidden, level = self.apply(network, hidden if width == len(hidden) else hidden[:width], *event)
            levels.append(level)
        level, change = torch.cat(levels) + module.log_base, network.slope * self.dt
        log_intensity = (level + change).gather(1, self.scored.clamp(min=0)[:, None])[self.scored >= 0]
        return log_intensity.sum() - (level.exp() * change.expm1() / network.slope).sum()
