"""The rules of tppnri/ops/reference/numerics.py in float32, with their derivatives."""

import numpy as np
import triton
import triton.language as tl

from tppnri.ops.reference import numerics

LOG_RATE_CAP = tl.constexpr(numerics.LOG_RATE_CAP)
LOG_RATE_FLOOR = tl.constexpr(numerics.LOG_RATE_FLOOR)
PANEL_WIDTH = tl.constexpr(numerics.PANEL_WIDTH)
PANEL_NODES = tl.constexpr(numerics.PANEL_NODES)
LAST_PANEL = tl.constexpr(int(np.log(np.finfo(np.float32).max) / numerics.PANEL_WIDTH) - 1)

_nodes, _weights = np.polynomial.legendre.leggauss(numerics.PANEL_NODES)
POSITIONS, SHARES = tl.constexpr(tuple(((_nodes + 1) / 2).tolist())), tl.constexpr(tuple((_weights / 2).tolist()))


@triton.jit
def at_most(x, limit):
    """Unlike `tl.minimum`, keeps NaN."""
    return tl.where(x > limit, limit, x)


@triton.jit
def at_least(x, limit):
    return tl.where(x < limit, limit, x)


@triton.jit
def tanh(x):
    return 1 - 2 / (1 + tl.exp(2 * x))


@triton.jit
def log1p(x):
    return tl.where(x < 0.01, x * (1 - x * (0.5 - x / 3)), tl.log(1 + x))


@triton.jit
def capped_exp(x):
    """Value and derivative of the overflow rule: exp up to the cap, then its tangent."""
    below = at_most(x, LOG_RATE_CAP)
    slope = tl.exp(below)
    return slope * (1 + (x - below)), slope


@triton.jit
def mean_decay(x):
    """Value and derivative of the mean of exp(-x u) over u in [0, 1]: a series where the quotient would cancel."""
    near, far = at_most(x, 0.5), at_least(x, 0.5)
    series, slope = 1 - near / 8, -1 / 8
    for order in tl.static_range(7, 1, -1):
        series, slope = 1 - near * series * (1 / order), (series + near * slope) * (-1 / order)
    left = tl.exp(-far)
    mean = (1 - left) / far
    return tl.where(x < 0.5, series, mean), tl.where(x < 0.5, slope, (left - mean) / far)


@triton.jit
def expm1(x):
    return tl.exp(x) * (x * mean_decay(x)[0])


@triton.jit
def panel_at(time, fastest_rate):
    panel = log1p(time * fastest_rate) / PANEL_WIDTH
    return tl.where(panel >= 0, at_most(panel, LAST_PANEL), 0).to(tl.int32)


@triton.jit
def panel_range(start, end, fastest_rate):
    """The panels that hold the two times, and where a loop over `panel_pair` begins."""
    first = panel_at(start, fastest_rate)
    return first, panel_at(end, fastest_rate), first - (start > 0).to(tl.int32)


@triton.jit
def panel_pair(index, first, last, start, end, fastest_rate):
    """Times and weights of panels `index` and `index + 1`, two at once since a matrix product is 16 wide at least.

    The integral is F(end) - F(start). Whole panels before `first` cancel, and what is left of F(start) comes as panel
    `first - 1`, with negative weights.
    """
    node = tl.arange(0, PANEL_NODES)[None, :]
    position = tl.full([1, PANEL_NODES], 0, tl.float32)
    share = position
    for k in tl.static_range(PANEL_NODES):
        position, share = tl.where(node == k, POSITIONS[k], position), tl.where(node == k, SHARES[k], share)

    panel = index + tl.arange(0, 2)[:, None]
    subtracted = panel < first
    low = PANEL_WIDTH * tl.minimum(tl.maximum(panel, first), last)
    scale = tl.exp(low) / fastest_rate
    begin = (tl.exp(low) - 1) / fastest_rate
    stop = tl.where(subtracted, start, tl.where(panel < last, (tl.exp(low + PANEL_WIDTH) - 1) / fastest_rate, end))
    length = tl.where(panel > last, 0, stop - begin)
    growth = expm1(log1p(length / scale) * position)
    weight = share * (1 + growth)
    weight *= tl.where(subtracted, -length, length) / tl.sum(weight, 1, keep_dims=True)
    return tl.reshape(begin + scale * growth, [2 * PANEL_NODES]), tl.reshape(weight, [2 * PANEL_NODES])
