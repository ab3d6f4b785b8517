"""The resolution of the clock that wrote the times."""

import numpy as np

from tppnri.errors import InputError
from tppnri.events.ragged import Array, inner_gaps, run_starts

JITTER = 0.05  # how far, in ticks, a printed time may lie from its grid point
ENOUGH = 10  # distinct times that rule out a coarse grid by chance


def infer_tick(times: Array, offsets: Array, dated: bool) -> float:
    """The spacing of the grid that tied times lie on: 0 without ties, or without a grid."""
    repeats = ~run_starts(times, offsets)
    if not repeats.any():
        return 0.0
    tied = np.unique(times[repeats])
    if len(tied) >= ENOUGH and (tick := _grid(tied, dated)):
        # A few finer times must not hide the clock that wrote all the others.
        position = (times - tied[0]) / tick
        if np.mean(np.abs(position - np.rint(position)) < JITTER / 5) >= 0.9:
            return tick
    return _grid(np.unique(times), dated)


def _grid(distinct: Array, dated: bool) -> float:
    decimal = _decimal_grid(distinct, 86400 if dated else 1)
    gaps = np.diff(distinct)
    if len(distinct) < ENOUGH or (decimal and gaps.min() * JITTER < decimal):
        return decimal
    return _fractional_grid(gaps, _rounding(distinct), decimal) or decimal


def _rounding(distinct: Array) -> float:
    return 4 * float(np.spacing(max(abs(distinct[0]), abs(distinct[-1]))))


def _decimal_grid(distinct: Array, coarsest: int) -> float:
    """With too few times to go by, the grid divides `coarsest`."""
    for digits in range(13):
        scale = 10**digits
        tolerance = _rounding(distinct) * scale
        if tolerance > (0.01 if digits else 4):
            break
        if all(np.abs(part * scale - np.rint(part * scale)).max() <= tolerance for part in (distinct[:99], distinct)):
            units = np.rint(distinct * scale).astype(np.int64)
            step = np.gcd.reduce(np.diff(units) if len(units) >= ENOUGH else np.append(units, coarsest * scale))
            return int(step) / scale
    return 0.0


def _fractional_grid(gaps: Array, rounding: float, decimal: float) -> float:
    """A grid such as seconds counted in hours, whose points were rounded when they were stored."""
    gaps = np.sort(gaps[gaps > rounding])[:100_000]
    for divisor in range(1, 13 if len(gaps) >= ENOUGH else 0):
        tick = gaps[0] / divisor
        if tick * JITTER < max(rounding, decimal):
            break
        reach = gaps[0]
        while reach < 4 * gaps[-1]:  # each round makes the estimate precise enough to count the ticks of longer gaps
            reach *= 4
            near = gaps[: np.searchsorted(gaps, reach)]
            counts = np.rint(near / tick)
            tick = near.sum() / counts.sum()
            if np.abs(near / tick - counts).max() > JITTER:
                break
        else:
            return float(tick)
    return 0.0


def finer_than(tick: float, times: Array, offsets: Array) -> bool:
    """Whether two distinct times of one sequence are less than a tick apart."""
    gaps = inner_gaps(times, offsets)
    return bool(((gaps > 0) & (gaps < tick * (1 - 2 * JITTER))).any())


def grid_origin(times: Array, tick: float) -> float:
    """A point of the grid: 0, unless most times lie on a shifted one, as days that begin at a local midnight do."""
    phases, counts = np.unique(np.rint(times / tick % 1 * 1440) % 1440, return_counts=True)
    return float(phases[counts.argmax()] / 1440 * tick) if counts.max() > max(len(times) / 2, ENOUGH) else 0.0


def round_down(times: Array, tick: float, origin: float) -> Array:
    position = (times - origin) / tick
    return np.floor(position + 1e-6 + 4 * np.spacing(np.abs(position))) * tick + origin


def check_precision(times: Array, offsets: Array, stored_as: np.dtype) -> None:
    """Refuses times whose gaps a narrow floating-point type has already rounded away."""
    if stored_as.kind != "f" or stored_as.itemsize >= 8 or not len(gaps := inner_gaps(times, offsets)):
        return
    largest = np.abs(times).max()
    spacing = float(np.spacing(largest.astype(stored_as)))
    if spacing <= 1 and (gaps[gaps > 0].min(initial=np.inf) > 8 * spacing or (times == np.rint(times)).all()):
        return
    if np.mean(gaps <= 2 * spacing) > 0.01 and (spacing > 1 or (gaps == 0).any()):
        raise InputError(
            f"The times are {stored_as}, which near {largest:.6g} cannot tell times less than {spacing:.3g} apart, so "
            f"their gaps are already lost. Load them as float64 or integers, or accept the loss with tick={spacing:g}."
        )
