"""The posterior over one term of the intensity: excitation, which adds to it, or inhibition, which lowers its base."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from tppnri.inference.default.intensity import Intensity
from tppnri.inference.default.prior import Prior
from tppnri.inference.default.timescales import Timescales
from tppnri.inference.pairs import PairValues
from tppnri.ops.traces import TIMESCALES, Candidates

# A column is one candidate source of one target. Its kind says which prior and which shared shape it has.
EDGE, SELF, COMMON = 0, 1, 2
# A source cannot often cause a target that is much rarer. Its sizes shrink once it is this many times as frequent.
MORE_FREQUENT = 3.0
TYPICAL_SIZE = {EDGE: 0.1, SELF: 0.2, COMMON: 1.0}


@dataclass(eq=False)
class Term:
    """A column's response is its size times its shape. Tensors are [columns] and float64 unless noted.

    A shape of excitation has the mass `scale`, and one of inhibition the height 1. The shared shape of COMMON, the
    response to events of any type, carries its own mass, and its sizes stay around 1.
    """

    inhibits: bool
    types: int
    source: Tensor  # int64, as in `Candidates`
    target: Tensor
    kind: Tensor  # int64
    shared: Tensor  # [kinds, TIMESCALES]
    shape: Tensor  # [columns, TIMESCALES]
    scale: Tensor  # of the shared shape in this column
    has_own_shape: Tensor  # bool
    shape_cost: Tensor  # nats of evidence that choosing its own shape took
    shape_variance: Tensor  # the relative variance of the size that comes from not knowing the shape
    size: Tensor  # the posterior mean, the chance of no edge included
    size_if_edge: Tensor
    variance_if_edge: Tensor
    last_change: Tensor  # of the size
    log_odds: Tensor
    z_score: Tensor
    precision: Tensor  # what the prior adds to the size's precision; negative before the first update
    priors: list[Prior]  # of EDGE and SELF
    shared_rate_from: float = math.inf  # the width from which the raw counts look like one rate that all types share
    structure: Tensor | None = None  # per EDGE column, what the shape of the graph adds to its prior log odds

    @classmethod
    def start(cls, inhibits: bool, candidates: Candidates, counts: Tensor) -> Self:
        (source, target), types = candidates, len(counts)
        kind = torch.where(source == types, COMMON, torch.where(source == target, SELF, EDGE))
        zero = torch.zeros(len(source), dtype=torch.float64)
        typical = [1.0 if inhibits else TYPICAL_SIZE[each] for each in (EDGE, SELF, COMMON)]
        scale = torch.where(kind == COMMON, (counts / counts.sum())[target], zero + 1)
        if not inhibits:
            edge = kind == EDGE
            scale[edge] = (MORE_FREQUENT * (counts[target[edge]] + 1) / (counts[source[edge]] + 1)).clamp_max(1)
        return cls(
            inhibits,
            types,
            source,
            target,
            kind,
            shared=zero.new_zeros(3, TIMESCALES),
            shape=zero.new_zeros(*zero.shape, TIMESCALES),
            scale=scale,
            has_own_shape=zero.bool(),
            shape_cost=zero.clone(),
            shape_variance=zero.clone(),
            size=(kind == COMMON).double(),
            size_if_edge=zero.new_tensor(typical)[kind],
            variance_if_edge=zero.clone(),
            last_change=zero.clone(),
            log_odds=zero.clone(),
            z_score=zero.clone(),
            precision=zero - 1,
            priors=[Prior.of_edges(typical[EDGE], types), Prior.of_selves(typical[SELF], types)],
        )

    def with_candidates(self, candidates: Candidates, counts: Tensor) -> Self:
        """The columns that stay keep all that was learned of them."""
        fresh, column = self.start(self.inhibits, candidates, counts), self.find(*candidates)
        for kind, shape in enumerate(self.shared):
            fresh.share(kind, shape)
        for name, values in vars(fresh).items():
            if isinstance(values, Tensor) and name != "shared":
                values[column >= 0] = getattr(self, name)[column[column >= 0]]
        return replace(fresh, priors=self.priors, shared_rate_from=self.shared_rate_from)

    def state(self) -> dict[str, Any]:
        return {**vars(self), "priors": [vars(prior) for prior in self.priors]}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(**{**state, "priors": [Prior(**prior) for prior in state["priors"]]})

    @property
    def candidates(self) -> Candidates:
        return Candidates(self.source, self.target)

    def find(self, source: ArrayLike, target: ArrayLike) -> Tensor:
        """The column of each pair, or -1."""
        columns = PairValues(self.types, -1).updated(self.source, self.target, np.arange(len(self.source)))
        return torch.from_numpy(columns.at(source, target)).long()

    def total(self, values: Tensor) -> Tensor:
        """[types]: the sum over each target's columns."""
        return values.new_zeros(self.types).index_add_(0, self.target, values)

    def places(self, keys: Tensor) -> Tensor:
        """Each column's place among those of its target, by rising keys and counted from 0."""
        order = keys.argsort(stable=True)
        order = order[self.target[order].argsort(stable=True)]
        return order.argsort() - torch.searchsorted(self.target, self.target)

    @property
    def probability(self) -> Tensor:
        return self.log_odds.sigmoid()

    @property
    def edge_pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """The source and the target of each EDGE column."""
        edge = (self.kind == EDGE).numpy()
        return self.source.numpy()[edge], self.target.numpy()[edge]

    @property
    def response(self) -> Tensor:
        return self.shape * self.size[..., None]

    def norm(self, timescales: Timescales, response: Tensor) -> Tensor:
        return timescales.height(response) if self.inhibits else timescales.mass(response)

    def share(self, kind: int, shape: Tensor) -> None:
        """Gives `shape` to the columns of a kind that have none of their own."""
        self.shared[kind] = shape
        sharing = (self.kind == kind) & ~self.has_own_shape
        self.shape[sharing] = shape * self.scale[sharing][:, None]

    def written_into(self, intensity: Intensity) -> Intensity:
        rows = [intensity.data.events, *([intensity.samples] if self.inhibits and intensity.samples else [])]
        values = [each.respond(self.candidates, self.response).clamp_min_(0) for each in rows]
        if self.inhibits:
            return replace(intensity, lowered=values[0], lowered_at_samples=values[1])
        return replace(intensity, added=values[0])
