"""Tells a rate that a few types share, as under office hours, from edges between all of them."""

import math

import numpy as np
import torch
from scipy.ndimage import median_filter

from tppnri import ranks
from tppnri.inference.default.observations import Observations
from tppnri.inference.default.timescales import Timescales
from tppnri.ops.traces import Candidates

FREQUENT = 0.02  # a share of the events; rarer types say too little
CLEAR, ALIKE = 2.0, 3.0  # standard errors
SPECTRAL_LINE = 40.0  # times the median power nearby, which noise exceeds once in 10^12 frequencies
MOST_BINS = 2**18
FEW_GAPS, MANY_GAPS, LASTING_SHARE = 2.0, 8.0, 0.65  # how much of the excess over the one must last over the other


def shared_rate_from(data: Observations, timescales: Timescales) -> float:
    """The least width of a response to all events. Every type must be in excess after every one.

    A shared rate then shows by following a clock, or by excesses that last. If those differ, only their slow part can
    be shared.
    """
    frequent = (data.counts >= FREQUENT * data.counts.sum()).nonzero()[:, 0]
    weight = (data.durations.sum() / data.counts).float().index_select(0, data.events.target)
    found, squares = data.events.collect(
        Candidates(frequent.repeat(len(frequent)), frequent.repeat_interleave(len(frequent))), weight
    )
    expected = data.exposure[frequent].repeat(len(frequent), 1)
    excess, error = found / expected - 1, squares.sqrt() / expected
    weakest = (excess / error).nan_to_num(0).amin(0)
    clearest = int(weakest.argmax())
    soon, later = np.interp(np.log([FEW_GAPS, MANY_GAPS]), -timescales.rate.log(), excess.mean(0), right=0)
    if weakest[clearest] < CLEAR:
        return math.inf
    if _keeps_time(data):
        return 0.0
    if not later >= LASTING_SHARE * soon > 0:
        return math.inf
    return 0.0 if ((excess - excess.mean(0)).abs() < ALIKE * error)[:, clearest].all() else MANY_GAPS


def _keeps_time(data: Observations) -> bool:
    """Whether the events have a sharp period, which no cascade of random delays can keep."""
    counts = np.histogram(data.events.probes.time.numpy(), min(int(data.counts.sum()) + 1, MOST_BINS), data.span)[0]
    counts = ranks.add_up(torch.from_numpy(counts)).numpy()
    power = np.abs(np.fft.rfft(counts - counts.mean())) ** 2
    return bool((power > SPECTRAL_LINE * median_filter(power, 41, mode="mirror"))[5:].any())
