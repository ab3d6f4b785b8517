"""Exact shares for the default variant, whose rate is a background plus one term per earlier event."""

from dataclasses import replace

import numpy as np
import torch

from tppnri.causes.walk import NO_PARENT, Influences, Parents, Walk
from tppnri.events.ragged import offsets_of
from tppnri.ops.fitted import SparseWeights

EVENTS_PER_CALL, LAGS_PER_DECADE = 2**17, 100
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
        pairs, lags = self._peaks()
        peaks = self._terms(pairs, lags)
        order = np.lexsort((-peaks, targets[able][pairs]))
        self.peak_pairs, self.peak_lags, self.peak_heights = pairs[order], lags[order], peaks[order]
        self.peaks_of = offsets_of(np.bincount(targets[able][pairs], minlength=weights.num_types))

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

    def _terms(self, pairs: np.ndarray, lags: np.ndarray) -> np.ndarray:
        return np.asarray(np.einsum("ec,ec->e", self.heights[pairs], np.exp(-lags[:, None] * self.rate)))

    def parents(self, steps: np.ndarray) -> Parents:
        pieces = np.array_split(steps, 1 + len(steps) // EVENTS_PER_CALL)
        best, added = map(np.concatenate, zip(*map(self._largest_terms, pieces), strict=True))
        caused = self.caused[steps]
        return Parents(best, np.minimum(added / np.exp(self.walk.log_rates[steps]), caused), 1 - caused)

    def _largest_terms(self, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Tries each target's peaks from the highest down, for as long as one could beat all that is known."""
        types, first = self.walk.scored[steps], self.walk.sequence_starts(steps)
        total, background = self.caused[steps] * np.exp(self.walk.log_rates[steps]), self.background_rate[steps]
        largest, best = np.zeros(len(steps)), np.full(len(steps), NO_PARENT)
        asking, peaks = np.arange(len(steps)), self.peaks_of[types]
        while len(self.peak_heights):
            possible = np.minimum(self.peak_heights.take(peaks, mode="clip"), total[asking] - largest[asking])
            hopeful = possible * MARGIN > np.maximum(largest[asking], background[asking])
            hopeful &= peaks < self.peaks_of[types[asking] + 1]
            if not hopeful.any():
                break
            asking, peaks = asking[hopeful], peaks[hopeful]
            for earlier in self._beside_peaks(peaks, steps[asking]):
                found = (earlier >= first[asking]) & (earlier < steps[asking])
                at, earlier = asking[found], earlier[found]
                added = self._terms(self.peak_pairs[peaks[found]], self._lags(steps[at], earlier))
                wins = (added > largest[at]) | ((added == largest[at]) & (added > 0) & (earlier > best[at]))
                largest[at[wins]], best[at[wins]] = added[wins], earlier[wins]
            peaks = peaks + 1
        return best, largest

    def _beside_peaks(self, peaks: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """[2, steps]: of one source's events, the one that adds most lies next to a peak, on either side."""
        around, late = steps.copy(), self.peak_lags[peaks] > 0
        moments = self.clock[steps[late]] - self.peak_lags[peaks[late]]
        around[late] = np.searchsorted(self.clock, moments, "right").clip(
            self.walk.sequence_starts(steps[late]), steps[late]
        )
        base = self.sources[self.peak_pairs[peaks]] * self.stride
        order, places = np.argsort(base + around), np.empty_like(steps)  # searches in order stay in the cache
        places[order] = np.searchsorted(self.keys, (base + around)[order])
        return np.asarray(self.keys[places - np.array([[1], [0]])] - base)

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
