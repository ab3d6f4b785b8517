"""A fitted TPP-NRI as a link model, whose nodes are the event types."""

import numpy as np
import torch
from torch import Tensor

from tppnri import ops
from tppnri.causes import explain_all
from tppnri.errors import InputError
from tppnri.events.wording import show_labels
from tppnri.forecasting.process import VALUES_PER_CALL
from tppnri.lens.attributes import Attributes
from tppnri.lens.links import Links
from tppnri.lens.protocol import Query
from tppnri.model import TPPNRI, EventSource
from tppnri.steps import NO_TYPE, Steps


class PointProcess:
    """Embeddings are the hidden states, and a link's score is what one more source event would do to the target.

    In `links`, each event of the `sequence` is a link to its type from its likeliest parent's type, or from its own if
    it has no parent. So removing links removes events.
    """

    def __init__(self, model: TPPNRI, events: EventSource, sequence: object = None) -> None:
        self.process, events = model._process, model._conform(events)
        labels = events.sequence_labels
        if (sequence is not None or len(labels) > 1) and str(sequence) not in labels:
            raise InputError(f"The lens follows one sequence. Give one of {show_labels(labels)} as sequence=.")
        events = events[0 if sequence is None else labels.index(str(sequence))]
        self.sequence, self.origin = events.sequence_labels[0], float(events.timeline().origins[0])

        table = explain_all(self.process, events).sort_values(["time", "type", "parent_type"])
        ends = (
            kinds.cat.codes.to_numpy(np.int64) for kinds in (table["parent_type"].fillna(table["type"]), table["type"])
        )
        fields = next(ends), next(ends), table["time"].to_numpy(), np.ones(len(table), np.float32)
        self.links = Links(
            *fields, events.labels, Attributes(np.zeros((events.num_types, 0), np.float32)), True, events.reading
        )

        pairs = self.process.fit.pairs
        self.lags = np.zeros((events.num_types,) * 2)
        self.lags[pairs["source"], pairs["target"]] = np.nan_to_num(pairs["delay"]) / self.process.fit.time_unit

    def _clock(self, times: np.ndarray) -> np.ndarray:
        return (times - self.origin) / self.process.fit.time_unit

    def _run(self, dt: np.ndarray, scored: Tensor, applied: Tensor, state: ops.State | None) -> ops.Terms:
        """Sequences of equal length, one per row."""
        offsets, unobserved = torch.arange(len(dt) + 1) * dt.shape[1], torch.zeros(dt.size, dtype=torch.bool)
        steps = Steps(
            torch.from_numpy(dt.ravel()), unobserved, scored.flatten().int(), applied.flatten().int(), offsets
        )
        state = state or self.process.fit.start_state(len(dt))
        weights, message_weight, gate, log_base, *rest = self.process.arguments([self.sequence], state)
        return ops.run(steps, weights, message_weight, gate, log_base[0], *rest)  # type: ignore[arg-type]

    def embed(self, links: Links, time: float) -> Tensor:
        """As the last event before `time` left them."""
        links = links.before(time)
        dt, types = np.diff(self._clock(links.times + self.process.tick), prepend=0), torch.from_numpy(links.targets)
        return self._run(dt.clip(0)[None], torch.full_like(types, NO_TYPE), types, None).state.hidden[0]

    def score(self, sources: Tensor, targets: Tensor, query: Query) -> Tensor:
        """The change in the log of the target's intensity, at the pair's mean delay after `query.time`."""
        last = query.links.times[-1] + self.process.tick if len(query.links) else self.origin
        size, (then, now) = (
            max(VALUES_PER_CALL // self.process.state_size, 1),
            self._clock(np.array([last, query.time])),
        )
        chunks = zip(*(values.split(size) for values in (sources, targets, query.sources, query.targets)), strict=True)
        return torch.cat([self._effects(chunk, max(now - then, 0), now) for chunk in chunks])

    def _effects(self, chunk: tuple[Tensor, ...], elapsed: float, clock: float) -> Tensor:
        """An event's direct effect depends on no third type's state."""
        at_source, at_target, source, target = chunk
        pair, nothing = torch.arange(len(source)), torch.full_like(source, NO_TYPE)
        hidden = at_source.new_zeros(len(pair), len(self.lags), at_source.shape[1])
        hidden = hidden.index_put((pair, source), at_source).index_put((pair, target), at_target)
        state = ops.State(hidden, *(torch.full(pair.shape, value, dtype=torch.float64) for value in (elapsed, clock)))
        dt = np.column_stack([np.zeros(len(pair)), self.lags[source.numpy(), target.numpy()]])
        scored = torch.stack([nothing, target], 1)
        present, absent = (
            self._run(dt, scored, torch.stack([first, nothing], 1), state) for first in (source, nothing)
        )
        return (present.log_intensity - absent.log_intensity)[1::2]
