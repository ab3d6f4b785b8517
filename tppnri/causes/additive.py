"""Exact shares for the default variant, whose rate is a background plus one term per earlier event."""

from dataclasses import replace

import numpy as np
import torch

from tppnri.causes.walk import NO_PARENT, Influences, Parents, Walk
from tppnri.events.ragged import offsets_of, owners, ranges
from tppnri.ops.fitted import SparseWeights

CANDIDATES_PER_CALL, LAGS_PER_DECADE = 2**17, 100
REACH = 30  # in timescales; by then an effect has fallen by 1e-13
NO_BASE_RATE = -80.0  # added to a log base rate
MARGIN = 1.1  # a true peak is higher than the one on the grid of lags, but not by this factor


class AdditiveShares:
    """The term that all types share belongs to no edge, and counts as background."""

    def __init__(self, walk: Walk, weights: SparseWeights) -> None:
        self.walk, self.weights = walk, weights
        self.rate, self.log_rate = np.split(weights.rate.double().numpy(), 2)
        fit = walk.process.fit
        edges_alone = replace(fit, weights=replace(weights, common=weights.common * 0), start_hidden=None)
        sequences = len(walk.log_base)
        no_base = torch.full((), NO_BASE_RATE + float(walk.log_base[:1].min())).expand(walk.log_base.shape)
        scores = edges_alone.op(walk.process.backend).score(walk.steps, no_base, edges_alone.start_state(sequences))
        self.caused = np.exp(scores.log_intensity.numpy() - walk.log_rates).clip(0, 1)
        self.background_rate = (1 - self.caused) * np.exp(walk.log_rates)

        # A parent adds more than the background does. Most pairs never can, and are not searched.
        scored, lowest = walk.scored >= 0, np.full(weights.num_types, np.inf)
        np.minimum.at(lowest, walk.scored[scored], self.background_rate[scored])
        heights, targets = weights.response[:, : len(self.rate)].numpy() * self.rate, weights.target.numpy()
        able = np.flatnonzero(heights.clip(0).sum(1) * MARGIN > lowest[targets])
        able = able[np.argsort(targets[able], kind="stable")]
        self.heights, self.sources = heights[able], weights.source.numpy()[able]
        self.peak_pairs, self.peak_lags = self._peaks()
        self.peak_heights = (self.heights[self.peak_pairs] * np.exp(-self.peak_lags[:, None] * self.rate)).sum(1)
        self.peaks_of = offsets_of(np.bincount(targets[able][self.peak_pairs], minlength=weights.num_types))

        # Sorted keys of the applying steps, by type and then by step, between two that match nothing.
        applying, self.stride = np.flatnonzero(walk.applied >= 0), len(walk.applied) + 1
        keys = np.sort(walk.applied[applying].astype(np.int64) * self.stride + applying)
        self.keys = np.concatenate([[-1], keys, [np.iinfo(np.int64).max]])
        self.clock = np.cumsum(walk.steps.dt.numpy())

    def _peaks(self) -> tuple[np.ndarray, np.ndarray]:
        """The pair and the lag of every local maximum of a response."""
        low, high = -np.log10(self.rate.max()) - 2, np.log10(REACH / self.rate.min())
        lags = np.append(0, np.logspace(low, high, int((high - low) * LAGS_PER_DECADE)))
        decays, found = np.exp(-self.rate[:, None] * lags), [np.empty((0, 2), int)]
        for first in range(0, len(self.heights), 1024):
            values = np.pad(self.heights[first : first + 1024] @ decays, ((0, 0), (1, 1)))
            middle = values[:, 1:-1]
            is_peak = (middle > values[:, :-2].clip(0)) & (middle >= values[:, 2:])
            found.append(np.argwhere(is_peak) + np.array([first, 0]))
        pairs, places = np.concatenate(found).T
        return pairs, lags[places]

    def _lags(self, later: np.ndarray | int, earlier: np.ndarray) -> np.ndarray:
        times = self.walk.timeline.times
        return (times[later] - times[earlier]).clip(0) / self.walk.process.fit.time_unit

    def parents(self, steps: np.ndarray) -> Parents:
        pieces = 1 + np.diff(self.peaks_of)[self.walk.scored[steps]].sum() // CANDIDATES_PER_CALL
        best, added = map(np.concatenate, zip(*map(self._largest_terms, np.array_split(steps, pieces)), strict=True))
        caused = self.caused[steps]
        return Parents(best, np.minimum(added / np.exp(self.walk.log_rates[steps]), caused), 1 - caused)

    def _largest_terms(self, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of one source's events, the one that adds most lies next to a peak of the response, on either side."""
        types = self.walk.scored[steps]
        peaks, offsets = ranges(self.peaks_of[types], self.peaks_of[types + 1])
        asking = owners(offsets)
        high = self.peak_heights[peaks] * MARGIN > self.background_rate[steps][asking]
        asking, peaks = asking[high], peaks[high]
        pairs = self.peak_pairs[peaks]
        at, first, base = steps[asking], self.walk.sequence_starts(steps)[asking], self.sources[pairs] * self.stride
        around = np.searchsorted(self.clock, self.clock[at] - self.peak_lags[peaks], side="right").clip(first, at)
        candidates = self.keys[np.searchsorted(self.keys, base + around) - np.array([[1], [0]])] - base
        side, entry = np.nonzero((candidates >= first) & (candidates < at))
        earlier, asking = candidates[side, entry], asking[entry]
        decays = np.exp(-self._lags(at[entry], earlier)[:, None] * self.rate)
        added = np.einsum("ec,ec->e", self.heights[pairs[entry]], decays)

        largest, best = np.zeros(len(steps)), np.full(len(steps), NO_PARENT)
        np.maximum.at(largest, asking, added)
        wins = (added > 0) & (added == largest[asking])
        np.maximum.at(best, asking[wins], earlier[wins])
        return best, largest

    def influences(self, step: int) -> Influences:
        walk, target = self.walk, int(self.walk.scored[step])
        response, own = np.zeros(self.weights.common.shape), self.weights.only(self.weights.target == target)
        response[own.source.numpy()] = own.response.numpy()
        common = self.weights.common[target].double().numpy()
        reach = REACH / min(self.rate.min(), self.log_rate.min())
        first = max(walk.sequence_starts(np.array(step)), np.searchsorted(self.clock, self.clock[step] - reach))
        earlier = first + np.flatnonzero(walk.applied[first:step] >= 0)
        sources, lags = walk.applied[earlier], self._lags(step, earlier)

        def terms(values: np.ndarray, rates: np.ndarray) -> np.ndarray:
            total = np.zeros(len(earlier))
            for channel in np.flatnonzero(values.any(0)):
                total += values[sources, channel] * np.exp(-rates[channel] * lags)
            return total

        (additive, logarithmic), rate = np.split(response, 2, axis=1), np.exp(walk.log_rates[step])
        added, scaled = terms(additive * self.rate, self.rate).clip(0), terms(logarithmic, self.log_rate)
        shared = terms(np.broadcast_to(common[len(self.rate) :], logarithmic.shape), self.log_rate)
        sequence = np.searchsorted(walk.offsets, step, side="right") - 1
        log_base = float(walk.log_base[sequence, target]) + scaled.sum() + shared.sum()
        change = added + np.exp(log_base) - np.exp(log_base - scaled)
        return Influences(earlier, change / rate, added / rate, 1 - self.caused[step])
