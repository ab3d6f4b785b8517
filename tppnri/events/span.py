"""What the times alone tell about when the sequences were observed."""

import numpy as np

from tppnri.events.ragged import Array, extremes, run_starts

BURST = 4  # events that may come as one burst, and so say no more about the span than one event does
OUTAGE_RATIO = 20  # how many times longer than the long ordinary gaps an outage is


def choose_span(times: Array, offsets: Array, tick: float) -> str:
    """Whether the sequences look like devices on one clock ("shared") or cases that begin and end ("own")."""
    first, last = extremes(times, offsets)
    filled = ~np.isnan(first)
    if filled.sum() < 2 or not filled.all() or not (whole := last.max() - first.min()):
        return "shared"
    moments = np.add.reduceat(run_starts(times, offsets), offsets[:-1], dtype=np.int64)
    starts_by_chance = moments.mean() * tick / whole > 0.5
    if np.mean(first == first.min()) >= 0.95 and not starts_by_chance:
        return "own"  # each clock was set to its sequence's first event
    # n uniform points cover (n - 1) / (n + 1) of their window, on average.
    bursts = 1 + (moments - 1) / BURST
    expected = moments @ ((bursts - 1) / (bursts + 1))
    before, after = moments @ (first - first.min()) / whole, moments @ (last.max() - last) / whole
    brief = moments.sum() - before - after < 0.5 * expected
    cut_short = after - 4 * before > 0.2 * moments.sum() and expected > 0.5 * moments.sum()
    return "own" if brief or cut_short else "shared"


def find_outages(distinct: Array, tick: float) -> tuple[Array, Array]:
    """The starts and ends of the few silences of all sequences at once that are far longer than any other."""
    gaps = np.diff(distinct)
    candidates = len(gaps) // 100
    chosen = np.zeros(len(gaps), bool)
    if candidates:
        longest = np.sort(np.partition(gaps, -candidates - 4)[-candidates - 4 :])[::-1]
        apart = np.flatnonzero(longest[:candidates] > OUTAGE_RATIO * longest[4:])
        if len(apart) and longest[: apart[-1] + 1].sum() >= 0.05 * gaps.sum():
            chosen = gaps >= longest[apart[-1]]
    return distinct[:-1][chosen] + tick, distinct[1:][chosen]


def find_closures(distinct: Array, crowds: Array, tick: float) -> tuple[Array, Array]:
    """The starts and ends of runs of empty ticks, where the others are so crowded that an empty one means closed.

    `crowds` counts the different types and sequences at each distinct time.
    """
    empty = np.rint(np.diff(distinct) / tick) - 1 if tick else np.zeros(0)
    # Ticks that are empty by chance are about as common as ticks with one event, or rarer.
    closed = len(empty) >= 20 and 3 * (crowds == 1).sum() < empty.sum() < 4 * len(distinct) and np.median(crowds) >= 5
    chosen = np.flatnonzero((empty > 0) & closed)
    return distinct[chosen] + tick, distinct[chosen + 1]
