"""Which sources each target is fitted with: all of them or, among many types, those that a screen finds promising."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from tppnri import ranks
from tppnri.inference.default.intensity import Intensity
from tppnri.inference.default.timescales import Timescales
from tppnri.inference.options import UNKNOWN, FitOptions
from tppnri.inference.pairs import PairValues, every_pair
from tppnri.inference.result import LEAST_EVENTS
from tppnri.ops.traces import NO_SOURCE, SCREENED_TIMESCALES, Screen

MOST_DENSE_TYPES = 256
# A target gets this many candidates for each source that stands out from chance, and a few to spare.
PER_CLEAR_SOURCE, SPARE = 2, 8
LEAST_PROMISE = 1.0  # nats
# The curvature takes types * candidates^2 numbers, which caps the candidates, though not below the least.
MOST_CURVATURES, LEAST_CAP, MOST_CAP = 2**25, 30, 254
PAIRS_AT_ONCE = 2**23


def score_timescales(intensity: Intensity, candidates: Tensor) -> Tensor:
    """[target, column, timescale]: by how many standard errors events exceed the model's in the wake of the source."""
    data, weight = intensity.data, intensity.weights_of_excitation().slope
    found, squares = data.events.collect(candidates, weight)
    expected = data.exposure[candidates]
    # Where events are missing, they cannot show the variance that they would have had.
    variance = torch.where(found < expected, squares.maximum(expected * _jump(intensity, weight)[:, None, None]), squares)
    return (found - expected) / (variance * intensity.dispersion[:, None, None] + 1e-20).sqrt()


def _jump(intensity: Intensity, weight: Tensor) -> Tensor:
    """Per target, the variance over the mean of a sum of traces times `weight`, which is 1 / intensity.

    That is half the weight's mean over time, which for a bursty target is far more than its mean gap.
    """
    data = intensity.data
    duration = data.durations.sum()
    return (data.events.total(weight.square())[:, 0] / duration).maximum(duration / data.counts) / 2


@dataclass(frozen=True, eq=False)
class Choice:
    """Counts are those of all the data, whichever part of it is being fitted."""

    options: FitOptions
    counts: np.ndarray
    scored_counts: np.ndarray

    @property
    def screens(self) -> bool:
        return len(self.counts) > MOST_DENSE_TYPES and self.options.pins.usual != 1

    @property
    def cap(self) -> int:
        """The most sources of one target, pinned ones aside."""
        types = len(self.counts)
        return min(max(math.isqrt(MOST_CURVATURES // types), LEAST_CAP), MOST_CAP) if self.screens else types - 1

    def allows(self, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        known = self.options.known(source, target)
        return np.asarray((known == 1) | ((known == UNKNOWN) & self._has_data(source, target) & (source != target)))

    def _has_data(self, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        return np.asarray(self._sources[source] & self._targets[target])

    @property
    def _sources(self) -> np.ndarray:
        return self.counts >= LEAST_EVENTS

    @property
    def _targets(self) -> np.ndarray:
        return np.asarray((self.scored_counts >= LEAST_EVENTS) & ~self.options.inputs)

    @property
    def open_pairs(self) -> int:
        """How many `allows` is true of."""
        pins, sources, targets = self.options.pins, self._sources, self._targets
        if pins.usual == 1:
            sources, targets = np.ones_like(sources), ~self.options.inputs
        source, target = pins.listed
        usual = int(sources.sum()) * int(targets.sum()) - (sources & targets).sum()
        usual -= (sources[source] & targets[target] & (source != target)).sum()
        return int(usual * (pins.usual != 0) + self.allows(source, target).sum())

    def candidates(self, intensity: Intensity, timescales: Timescales, found: PairValues | None = None) -> Tensor:
        """[target, column]: sources in rising order, the target among them, and then the events of all types.

        `found` holds the evidence, in nats, of the pairs that `intensity` accounts for already.
        """
        types = len(self.counts)
        own = torch.arange(types)[:, None]
        if self.screens:
            sources = self._screen(intensity, timescales, found or PairValues(types, 0.0))
        else:
            sources = torch.where(torch.from_numpy(self.allows(*every_pair(types)).T), own.T, NO_SOURCE)
        columns = torch.cat([sources, torch.where(torch.from_numpy(self.options.inputs)[:, None], NO_SOURCE, own)], 1)
        columns = torch.cat([columns, torch.full_like(own, types)], 1)
        last = types + 1
        columns = torch.where(columns == NO_SOURCE, last, columns).sort().values
        columns = columns[:, : int((columns < last).sum(1).max())]
        return torch.where(columns == last, NO_SOURCE, columns)

    def _screen(self, intensity: Intensity, timescales: Timescales, found: PairValues) -> Tensor:
        types, head_starts = len(self.counts), self._head_starts(found)
        source, target = head_starts.listed
        certain = head_starts.values == np.inf
        width = self.cap + int(np.bincount(target[certain], minlength=1).max())
        sources = torch.from_numpy(np.union1d(np.flatnonzero(self._sources), source[certain]))
        best, chosen = torch.zeros(types, 1), torch.full((types, 1), NO_SOURCE)
        task = self._task(intensity, timescales)
        for block in sources.split(max(PAIRS_AT_ONCE // types // 32, 1) * 32) if len(sources) else ():
            promise = intensity.data.events.screen(task._replace(sources=block, expected=task.expected[block]))
            promise /= intensity.dispersion[:, None].float()
            promise[block, torch.arange(len(block))] = -torch.inf
            promise[:, torch.from_numpy(~self._sources)[block]] = 0
            inside = np.isin(source, block.numpy())
            column = torch.searchsorted(block, torch.from_numpy(source[inside]))
            promise[torch.from_numpy(target[inside]), column] += torch.from_numpy(head_starts.values[inside]).float()
            promise, column = promise.topk(min(width, len(block)), sorted=False)
            best, place = torch.cat([best, promise], 1).topk(min(width, best.shape[1] + promise.shape[1]))
            chosen = torch.cat([chosen, block[column]], 1).gather(1, place)

        pinned, clear = (best == torch.inf).sum(1, keepdim=True), (best > math.log(types)).sum(1, keepdim=True)
        wanted = pinned + (PER_CLEAR_SOURCE * (clear - pinned) + SPARE).clamp_max(self.cap)
        chosen[(torch.arange(best.shape[1]) >= wanted) | ~(best >= LEAST_PROMISE)] = NO_SOURCE
        return ranks.add_up(chosen * torch.from_numpy(intensity.data.own)[:, None])

    def _task(self, intensity: Intensity, timescales: Timescales) -> Screen:
        """About all sources, on timescales that are spread over those that an edge may have."""
        eligible = timescales.of_edges.nonzero()[:, 0] if timescales.of_edges.any() else torch.zeros(1).long()
        spread = eligible[torch.linspace(0, len(eligible) - 1, SCREENED_TIMESCALES).round().long()]
        data, asked = intensity.data, torch.from_numpy(self._targets & (self.options.pins.usual == UNKNOWN))
        asked &= data.counts > 0
        weight = intensity.weights_of_excitation().slope * asked.index_select(0, data.events.target)
        jump = torch.where(asked & torch.from_numpy(data.own), _jump(intensity, weight), 0)
        return Screen(torch.arange(len(asked)), timescales.rate[spread], data.exposure[:, spread], weight, jump)

    def _head_starts(self, found: PairValues) -> PairValues:
        """Nats to add to some pairs' promise: what was found, and what the user states."""
        pins, prior = self.options.pins, self.options.prior
        stated = np.log(prior.values / (1 - prior.values) * prior.types).clip(0)
        starts = found.updated(*prior.listed, found.at(*prior.listed) + np.nan_to_num(stated))
        starts = starts.updated(*pins.listed, np.inf)
        return starts.updated(*starts.listed, np.where(self.allows(*starts.listed), starts.values, -np.inf))
