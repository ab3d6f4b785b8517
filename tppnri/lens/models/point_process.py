"""A fitted TPP-NRI as a link model, whose nodes are the event types."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from tppnri import ops
from tppnri.causes import explain_all
from tppnri.errors import InputError
from tppnri.events.wording import show_labels
from tppnri.inference.walk import VALUES_PER_CALL
from tppnri.lens.attributes import Attributes
from tppnri.lens.links import Links
from tppnri.lens.protocol import Query
from tppnri.model import TPPNRI, EventSource
from tppnri.ops.fitted import DenseOp, SparseWeights
from tppnri.ops.fitted.weights import find_pairs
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
        self.pair_keys = torch.tensor(
            pairs["source"].to_numpy(np.int64) * events.num_types + pairs["target"].to_numpy()
        )
        # The last entry is for the pairs that are not listed.
        self.lags = np.append(np.nan_to_num(pairs["delay"]) / self.process.fit.time_unit, 0)

    def _clock(self, times: np.ndarray) -> np.ndarray:
        return (times - self.origin) / self.process.fit.time_unit

    def embed(self, links: Links, time: float) -> Tensor:
        """As the last event before `time` left them."""
        links = links.before(time)
        dt, types = np.diff(self._clock(links.times + self.process.tick), prepend=0), torch.from_numpy(links.targets)
        steps = _steps(dt.clip(0)[None], torch.full_like(types, NO_TYPE), types)
        return self.process.op.final_state(steps, *self.process.fit.start([self.sequence])).hidden[0]

    def score(self, sources: Tensor, targets: Tensor, query: Query) -> Tensor:
        """The change in the log of the target's intensity, at the pair's mean delay after `query.time`."""
        fit, last = self.process.fit, query.links.times[-1] + self.process.tick if len(query.links) else self.origin
        then, now = self._clock(np.array([last, query.time]))
        elapsed, clock = torch.tensor([[max(now - then, 0)], [now]], dtype=torch.float64).expand(2, len(sources))
        lags = self.lags[find_pairs(self.pair_keys, query.sources * len(fit.log_base) + query.targets).numpy()]
        pairs = _Pairs(query.sources, query.targets, sources, targets, elapsed, clock, torch.from_numpy(lags))
        log_base = fit.log_base_of([self.sequence])[0]
        if isinstance(fit.weights, SparseWeights):
            effects = _linear_effects(fit.weights, log_base, pairs, self.process.backend)
            return effects.masked_fill(torch.from_numpy(fit.inputs)[query.targets], 0)
        assert isinstance(self.process.op, DenseOp)
        chunks = zip(*(values.split(max(VALUES_PER_CALL // fit.state_size, 1)) for values in pairs), strict=True)
        return torch.cat([_effects(self.process.op, log_base, _Pairs(*chunk)) for chunk in chunks])


class _Pairs(NamedTuple):
    source: Tensor
    target: Tensor
    at_source: Tensor  # [pairs, H]
    at_target: Tensor
    elapsed: Tensor  # float64, as are the next two
    clock: Tensor
    lag: Tensor


def _steps(dt: np.ndarray, scored: Tensor, applied: Tensor) -> Steps:
    """Sequences of equal length, one per row."""
    offsets, unobserved = torch.arange(len(dt) + 1) * dt.shape[1], torch.zeros(dt.size, dtype=torch.bool)
    return Steps(torch.from_numpy(dt.ravel()), unobserved, scored.flatten().int(), applied.flatten().int(), offsets)


def _effects(op: DenseOp, log_base: Tensor, pairs: _Pairs) -> Tensor:
    """An event's direct effect depends on no third type's state."""
    pair, nothing = torch.arange(len(pairs.source)), torch.full_like(pairs.source, NO_TYPE)
    hidden = pairs.at_source.new_zeros(len(pair), len(log_base), pairs.at_source.shape[1])
    hidden = hidden.index_put((pair, pairs.source), pairs.at_source).index_put((pair, pairs.target), pairs.at_target)
    arguments = op.arguments(log_base, ops.State(hidden, pairs.elapsed, pairs.clock))
    dt, scored = np.column_stack([np.zeros(len(pair)), pairs.lag.numpy()]), torch.stack([nothing, pairs.target], 1)
    present, absent = (
        ops.run(_steps(dt, scored, torch.stack([first, nothing], 1)), *arguments) for first in (pairs.source, nothing)
    )
    return (present.log_intensity - absent.log_intensity)[1::2]


def _linear_effects(weights: SparseWeights, log_base: Tensor, pairs: _Pairs, backend: str) -> Tensor:
    """Here it depends on the target's state alone, so each pair is a sequence of one type, and keeps its gradients."""
    nothing, zero, only = torch.zeros(1, 1), torch.zeros_like(pairs.lag), torch.zeros_like(pairs.target)
    silent = ops.DefaultWeights(weights.rate, torch.zeros(1, 1, len(weights.rate)), torch.zeros(1, len(weights.rate)))

    def run(hidden: Tensor, dt: Tensor, scored: Tensor, applied: Tensor) -> ops.Terms:
        steps, state = _steps(dt.numpy()[:, None], scored, applied), ops.State(hidden, zero, zero)
        return ops.run(steps, silent, nothing, nothing, log_base[pairs.target, None], state, backend=backend)

    before = run(pairs.at_target[:, None], pairs.elapsed, only + NO_TYPE, only).state.hidden
    places, added = weights.places(pairs.source, pairs.target), weights.common[pairs.target]
    added[places >= 0] += weights.response[places[places >= 0]]
    present, absent = (run(hidden, pairs.lag, only, only + NO_TYPE) for hidden in (before + added[:, None], before))
    return present.log_intensity - absent.log_intensity
