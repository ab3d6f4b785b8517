"""Which sources each target is fitted with: all of them or, among many types, those that a screen finds promising."""

import math
from bisect import bisect
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from tppnri import ranks
from tppnri.inference.default.intensity import Intensity
from tppnri.inference.default.timescales import Timescales
from tppnri.inference.options import UNKNOWN, FitOptions
from tppnri.inference.pairs import PairValues, every_pair
from tppnri.inference.result import LEAST_EVENTS
from tppnri.ops.traces import SCREENED_TIMESCALES, Candidates, Screen

MOST_DENSE_TYPES = 256
# A target gets this many candidates for each source that stands out from chance, and a few to spare.
PER_CLEAR_SOURCE, SPARE = 2, 8
LEAST_PROMISE = 1.0  # nats
# A target's curvature takes the square of its candidates. Their sum caps the candidates, within these bounds.
MOST_CURVATURES, LEAST_CAP, MOST_CAP = 2**25, 30, 400
CONTROLS = 3000
# Picking each target's best costs more than the screen itself, unless a block holds several times as many as are kept.
PAIRS_AT_ONCE, LEAST_SOURCES_AT_ONCE, PAIRS_KEPT = 2**23, 640, 2**22


def score_timescales(intensity: Intensity, candidates: Candidates) -> Tensor:
    """[column, timescale]: by how many standard errors events exceed the model's in the wake of the source."""
    data, weight = intensity.data, intensity.weights_of_excitation().slope
    found, squares = data.events.collect(candidates, weight)
    expected = data.exposure[candidates.source]
    # Where events are missing, they cannot show the variance that they would have had.
    variance = torch.where(
        found < expected, squares.maximum(expected * _jump(intensity, weight)[candidates.target, None]), squares
    )
    return (found - expected) / (variance * intensity.dispersion[candidates.target, None] + 1e-20).sqrt()


def _jump(intensity: Intensity, weight: Tensor) -> Tensor:
    """Per target, the variance over the mean of a sum of traces times `weight`, which is 1 / intensity.

    That is half the weight's mean over time, which for a bursty target is far more than its mean gap. The time that
    its events do not stand for is spent at the base rate.
    """
    data, duration = intensity.data, intensity.data.durations.sum()
    total, squares = (data.events.total(x)[:, 0] for x in (weight, weight.square()))
    mean = (squares + (duration - total).relu() / intensity.shared) / duration
    return mean.maximum(duration / data.counts) / 2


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
    def least_cap(self) -> int:
        """Any target may have this many candidates, however many the others want."""
        return min(max(math.isqrt(MOST_CURVATURES // len(self.counts)), LEAST_CAP), MOST_CAP)

    @cached_property
    def controls(self) -> PairValues:
        """1 for the pairs that are fitted whatever they promise, to show what is known of the pairs that are not."""
        controls, sources = PairValues(len(self.counts), 0.0), np.flatnonzero(self._sources)
        if not (self.screens and self.options.pins.usual == UNKNOWN and len(sources)):
            return controls
        target = np.resize(
            np.random.default_rng(1).permutation(np.flatnonzero(self._targets)),
            min(CONTROLS, len(sources) * int(self._targets.sum()) // 10),
        )
        source = np.random.default_rng(0).choice(sources, len(target))
        free = self.allows(source, target) & (self.options.known(source, target) == UNKNOWN)
        return controls.updated(source[free], target[free], 1)

    def allows(self, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        known, has_data = self.options.known(source, target), self._sources[source] & self._targets[target]
        return np.asarray((known == 1) | ((known == UNKNOWN) & has_data & (source != target)))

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

    def candidates(self, intensity: Intensity, timescales: Timescales, found: PairValues | None = None) -> Candidates:
        """For each target, sources in rising order, itself among them, and then the events of all types.

        `found` holds the evidence, in nats, of the pairs that `intensity` accounts for already.
        """
        types = len(self.counts)
        if self.screens:
            target, source = self._screen(intensity, timescales, found or PairValues(types, 0.0))
        else:
            source, target = torch.from_numpy(self.allows(*every_pair(types))).nonzero().T
        every, modelled = torch.arange(types), torch.from_numpy(np.flatnonzero(~self.options.inputs))
        source, target = (
            torch.cat([source, modelled, torch.full_like(every, types)]),
            torch.cat([target, modelled, every]),
        )
        order = (target * (types + 1) + source).argsort()
        return Candidates(source[order], target[order])

    def _screen(self, intensity: Intensity, timescales: Timescales, found: PairValues) -> Tensor:
        """[2, pairs]: targets and sources."""
        types, head_starts = len(self.counts), self._head_starts(found)
        source, target = head_starts.listed
        certain = head_starts.values == np.inf
        width = min(MOST_CAP, PAIRS_KEPT // types) + int(np.bincount(target[certain], minlength=1).max())
        sources = torch.from_numpy(np.union1d(np.flatnonzero(self._sources), source[certain]))
        best, chosen = torch.zeros(types, 1), torch.zeros(types, 1, dtype=torch.int32)
        task, at_once = self._task(intensity, timescales), max(PAIRS_AT_ONCE // types // 32 * 32, LEAST_SOURCES_AT_ONCE)
        for block in sources.split(at_once) if len(sources) else ():
            promise = intensity.data.events.screen(task._replace(sources=block, expected=task.expected[block]))
            promise /= intensity.dispersion[:, None].float()
            promise[block, torch.arange(len(block))] = -torch.inf
            promise[:, torch.from_numpy(~self._sources)[block]] = 0
            inside = np.isin(source, block.numpy())
            column = torch.searchsorted(block, torch.from_numpy(source[inside]))
            promise[torch.from_numpy(target[inside]), column] += torch.from_numpy(head_starts.values[inside]).float()
            promise, column = promise.topk(min(width, len(block)), sorted=False)
            best, place = torch.cat([best, promise], 1).topk(min(width, best.shape[1] + promise.shape[1]))
            chosen = torch.cat([chosen, block.int()[column]], 1).gather(1, place)

        best[torch.from_numpy(~intensity.data.own)] = 0
        pinned, clear, promising = ((best >= least).sum(1) for least in (torch.inf, math.log(types), LEAST_PROMISE))
        wanted = ranks.add_up((PER_CLEAR_SOURCE * (clear - pinned) + SPARE).minimum(promising - pinned))
        caps = range(LEAST_CAP, MOST_CAP + 1)
        too_many = bisect(caps, MOST_CURVATURES, key=lambda cap: int(wanted.clamp_max(cap).square().sum()))
        wanted = pinned + wanted.clamp_max(caps[max(too_many - 1, 0)])
        kept = (torch.arange(best.shape[1]) < wanted[:, None]) & (best > 0)
        return torch.cat(ranks.from_each(torch.stack([kept.nonzero()[:, 0], chosen[kept].long()])), 1)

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
        """Nats to add to some pairs' promise: what was found, what the user states, and the controls."""
        pins, prior = self.options.pins, self.options.prior
        stated = np.log(prior.values / (1 - prior.values) * prior.types).clip(0)
        starts = found.updated(*prior.listed, found.at(*prior.listed) + np.nan_to_num(stated))
        starts = starts.updated(*pins.listed, np.inf).updated(*self.controls.listed, np.inf)
        return starts.updated(*starts.listed, np.where(self.allows(*starts.listed), starts.values, -np.inf))
