"""Each target's intensity at its own events, its base rates, and the likelihood that follows from them."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor

from tppnri.inference.default.makes import find_makes
from tppnri.inference.default.observations import Observations
from tppnri.inference.default.rows import Rows
from tppnri.ops.traces import ProbeWeights, Shares

# Events per type and sequence. With fewer, a sequence's own base rate cannot be told from a burst.
LEAST_EVENTS_PER_CELL = 2
LEAST_SHRINKAGE = 0.4
# Of the time. A base rate that is nearly always held down could grow without limit, and flood other data.
LEAST_UNINHIBITED = 0.1
OWN_RATES_COST = 3.0  # nats
# The prior credits the base rate with a few events, so that no event is ever wholly unexpected.
BASE_EVENTS, BASE_SHARE, MOST_BASE_EVENTS = 0.5, 0.002, 20.0


@dataclass(frozen=True, eq=False)
class Intensity:
    """base * exp(-lowered) + added. A sequence's base rate has a gamma prior around the shared one."""

    data: Observations
    shared: Tensor  # [types]
    shrinkage: float  # the shape of that prior; infinite where sequences have no rates of their own
    credited: Tensor  # [types, sequences or 1]: the events that the base rate accounts for
    added: Tensor  # [events] float32
    by_make: Tensor | None = None  # [types, sequences]: a factor on the shared rate
    lowered: Tensor | None = None  # [events]
    samples: Rows | None = None
    lowered_at_samples: Tensor | None = None

    @classmethod
    def constant(cls, data: Observations, own_rates: bool = True) -> Self:
        own_rates &= data.events_per_cell >= LEAST_EVENTS_PER_CELL
        nothing = torch.zeros(len(data.events.target), dtype=torch.float32)
        counts = data.events.total(None, len(data.durations)) if own_rates else data.counts[:, None]
        shared = (data.counts + BASE_EVENTS) / data.durations.sum()
        return cls(data, shared, 1.0 if own_rates else math.inf, counts, nothing)

    @property
    def sequences(self) -> int:
        return self.credited.shape[1]

    @property
    def prior_events(self) -> Tensor:
        return BASE_EVENTS + (BASE_SHARE * self.data.counts).clamp_max(MOST_BASE_EVENTS)

    @cached_property
    def _exposure(self) -> Tensor:
        """[types, sequences]: the integral of the factors on the base rate."""
        durations = self.data.durations * (1 if self.by_make is None else self.by_make)
        durations = durations if self.sequences > 1 else durations.sum(-1, keepdim=True)
        if self.samples is None or self.samples.duration is None or self.lowered_at_samples is None:
            return durations.expand_as(self.credited)
        weight = self._times_make(self.samples.duration, self.samples)
        whole = self.samples.total(weight, self.sequences)
        left = self.samples.total(weight * torch.exp(-self.lowered_at_samples), self.sequences)
        return durations * torch.where(whole > 0, left / whole, 1).clamp_min(LEAST_UNINHIBITED)

    def _times_make(self, values: Tensor, rows: Rows) -> Tensor:
        if self.by_make is None:
            return values
        return values * self.by_make.reshape(-1).index_select(0, rows.cells(self.by_make.shape[1]))

    @cached_property
    def _scale(self) -> Tensor:
        return self.shared[:, None] / (self.shrinkage + self.shared[:, None] * self._exposure)

    @cached_property
    def base_rates(self) -> Tensor:
        """[types, sequences]: posterior means, but for `by_make`."""
        return self.shared[:, None] if self.sequences == 1 else self._scale * (self.shrinkage + self.credited)

    @cached_property
    def _base(self) -> Tensor:
        """[types, sequences or 1], as the events see it. The variational bound takes a geometric mean here."""
        own = self.sequences > 1
        rates = self._scale * torch.digamma(self.shrinkage + self.credited).exp() if own else self.shared[:, None]
        return rates if self.by_make is None else rates * self.by_make

    @cached_property
    def _shares(self) -> Shares:
        return self.data.events.shares(self._base, self.added, self.lowered)

    @cached_property
    def base_at_samples(self) -> Tensor:
        """The base term's integral over the time that each sample stands for."""
        assert self.samples is not None and self.samples.duration is not None and self.lowered_at_samples is not None
        rates = self.base_rates.reshape(-1).index_select(0, self.samples.cells(self.sequences))
        return self._times_make(rates, self.samples) * self.samples.duration * torch.exp(-self.lowered_at_samples)

    @cached_property
    def bound(self) -> Tensor:
        """[types]: the evidence bound, but for the integral of `added`, which is linear in its parameters."""
        fit = self._shares.totals[0] - (self.base_rates * self._exposure).sum(1)
        if self.sequences == 1:
            return fit
        prior, shape = self.shrinkage, self.shrinkage + self.credited
        expected = self.shared[:, None] * self._exposure / prior
        divergence = self.credited * shape.digamma() - shape.lgamma() + math.lgamma(prior)
        return fit - (divergence + prior * expected.log1p() - shape * expected / (1 + expected)).sum(1)

    @cached_property
    def dispersion(self) -> Tensor:
        """[types]: by what factor events that are logged in batches overstate their evidence. At least 1."""
        data = self.data
        if not (data.batch_size > 1).any():
            return data.batch_size
        by_chance = data.tick * self._shares.totals[2] / data.counts.clamp_min(1)
        return (data.batch_size / (1 + by_chance)).clamp_min(1)

    def with_better_base(self, steps: int = 2) -> Self:
        """Newton steps for a shared rate alone, and mean-field steps where sequences have their own."""
        for _ in range(steps):
            credited, exposure, prior, shared = self._shares.credited, self._exposure, self.prior_events, self.shared
            if self.sequences == 1:
                credited = credited.sum(1, keepdim=True)
                found, expected = credited[:, 0] + prior, shared * exposure[:, 0]
                curvature = self._shares.totals[1] + prior
                shared = shared * (1 + (found - expected) / curvature).maximum(0.7 * found / expected).clamp_max(4)
            else:
                for _ in range(2):
                    weight = 1 / (self.shrinkage + shared[:, None] * exposure)
                    shared = ((credited * weight).sum(1) + prior * weight.mean(1)) / (exposure * weight).sum(1)
            self = self._with_same_exposure(shared=shared, credited=credited)
        return self

    def with_added(self, added: Tensor) -> Self:
        return self._with_same_exposure(added=added)

    def _with_same_exposure(self, **changes: Any) -> Self:
        changed = replace(self, **changes)
        vars(changed)["_exposure"] = self._exposure
        return changed

    def with_better_shrinkage(self) -> Self:
        if self.sequences == 1:
            return self
        pooled = replace(self, shrinkage=math.inf, credited=self.credited.sum(1, keepdim=True))
        shrinkages = self.shrinkage, 2 * self.shrinkage, max(self.shrinkage / 1.5, LEAST_SHRINKAGE)
        tried = [x.with_better_base() for x in (pooled, *(replace(self, shrinkage=k) for k in shrinkages))]
        return max(tried, key=lambda x: float(x.bound.sum()) - OWN_RATES_COST * (x.sequences > 1))

    def with_better_makes(self) -> Self:
        data = self.data
        credited = data.events.shares(self._base.expand(-1, len(data.durations)), self.added, self.lowered).credited
        by_make = find_makes(credited, data.durations)
        return self if by_make is self.by_make else replace(self, by_make=by_make).with_better_base()

    def weights_of_excitation(self) -> ProbeWeights:
        """At the events: the inverse of the intensity, twice, and the base term's share. Too large to be kept."""
        inverse, share = self.data.events.weights(self._base, self.added, self.lowered)
        return ProbeWeights(inverse, inverse, share)

    def weights_of_inhibition(self) -> ProbeWeights:
        """At the samples: the gradient of the integral, and the Fisher information at the mean base share."""
        assert self.samples is not None
        squares, shares = self._shares.totals[1], self._shares.credited.sum(1)
        scale = (self.base_at_samples * (squares / shares.clamp_min(1e-100))[self.samples.target]).sqrt()
        return ProbeWeights(self.base_at_samples, scale, scale)
