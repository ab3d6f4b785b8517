"""How well each size on a grid explains the events, one column at a time."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from tppnri.inference.default.prior import SIZES, SPACING

# Each size stands for a narrow normal distribution. Together they cover the range without holes.
_VARIANCES = (SIZES * SPACING / 2) ** 2

# For a * log(1 + size / b) at a size m, with x = m / (b + m): (value - slope * m) / (curvature * m^2) against x.
_SHARES = 1 - np.geomspace(1 - 1e-3, 1e-12, 200)
_BENDS = (-np.log1p(-_SHARES) - _SHARES) / _SHARES**2


class Evidence(NamedTuple):
    """[column, size], under each size's distribution."""

    log_factor: Tensor  # the log Bayes factor against a size of 0
    mean: Tensor
    variance: Tensor


class _Curve(NamedTuple):
    """A log-likelihood against the size, less its value at 0, around the size `at`."""

    at: Tensor
    value: Tensor
    slope: Tensor
    curvature: Tensor


def of_inhibition(size: Tensor, trial: Tensor, gradient: Tensor, precision: Tensor) -> Evidence:
    """The log of a rate is close to normal, so the quadratic model serves."""
    pull = gradient + precision * size
    curve = _Curve(trial, pull * trial - precision * trial**2 / 2, pull - precision * trial, precision)
    return _integrate(curve, None)


def of_excitation(trial: Tensor, gradient: Tensor, precision: Tensor, exposure: Tensor, profile: Tensor) -> Evidence:
    """A few close coincidences are far stronger evidence than any quadratic shows, so this follows the exact profile.

    That holds the other columns fixed. It is flattened to `precision`, which lets them follow.
    """
    alone, gain, slope, curvature = profile.unbind(1)
    alone = alone.clamp_min(1e-12)
    flatten = (precision / alone).clamp_max(1)
    # Flattening must not move the slope at the present size. Far from it, the other columns matter less.
    tilt = (1 - flatten) * gradient * (curvature / alone).clamp_max(1).sqrt()
    value, net_slope = gain - trial * exposure, slope - exposure
    curve = _Curve(trial, flatten * value + tilt * trial, flatten * net_slope + tilt, flatten * curvature)
    # The curve goes on as a logarithm plus a line: to the left through 0, to the right with the integral's slope.
    bend = (gain - slope * trial) / (curvature * trial**2 + 1e-30)
    left = torch.from_numpy(np.interp(bend.numpy(), _BENDS, _SHARES))
    right = (curve.curvature * trial / (curve.slope.clamp_min(0) + exposure + 1e-12)).clamp(1e-5, 1)
    return _integrate(curve, (left / trial, right / trial))


def _integrate(curve: _Curve, easing: tuple[Tensor, Tensor] | None) -> Evidence:
    """Laplace's method for each size. `easing` is 1 / (b + m) of the logarithm on either side."""
    at, value, slope, curvature = (x[..., None] for x in curve)
    shift = (slope - curvature * (SIZES - at)) / (curvature + 1 / _VARIANCES)
    shift = shift.clamp_(-SIZES / 2, SIZES)
    mean = SIZES + shift
    distance = mean - at
    if easing is None:
        bend = -curvature * distance**2 / 2
    else:
        ease = torch.where(distance > 0, easing[1][..., None], easing[0][..., None])
        relative = distance * ease
        bend = curvature / ease**2 * (relative.log1p() - relative)
        curvature = curvature / (1 + relative) ** 2
    narrowing = 1 + curvature * _VARIANCES
    log_factor = value + slope * distance + bend - shift**2 / (2 * _VARIANCES) - narrowing.log() / 2
    return Evidence(log_factor, mean, _VARIANCES / narrowing)
