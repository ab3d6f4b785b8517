"""Time, cut into periods for training, validation and testing."""

from typing import NamedTuple

import numpy as np

from tppnri.errors import InputError
from tppnri.lens.links import Links

MOST_NATURAL_SNAPSHOTS, SNAPSHOTS, MAX_SNAPSHOTS, LEAST_PERIODS = 50, 10, 200, 4
HELD_OUT_SHARE, LEAST_LINKS = 0.15, 10  # for validation, and again for testing
EQUAL_SHARES = 20


class Periods(NamedTuple):
    """Period k runs from `edges[k]` up to `edges[k + 1]`. The lens predicts a period from the links before it."""

    edges: np.ndarray
    first_validation: int
    first_test: int

    @property
    def training(self) -> range:
        """Without the first period, which has no past."""
        return range(1, self.first_validation)

    @property
    def validation(self) -> range:
        return range(self.first_validation, self.first_test)

    @property
    def test(self) -> range:
        return range(self.first_test, len(self.edges) - 1)

    def links_of(self, links: Links, periods: range) -> Links:
        return links.between(self.edges[periods.start], self.edges[periods.stop])


def snapshots(links: Links, count: int | None = None) -> Periods:
    """`count` periods of equal length. By default ten, or one per distinct time where those are few."""
    distinct = np.unique(links.times)
    if count is None and len(distinct) <= MOST_NATURAL_SNAPSHOTS:
        return _split(links, distinct)
    if not LEAST_PERIODS <= (count := SNAPSHOTS if count is None else count) <= MAX_SNAPSHOTS:
        raise InputError(f"Give from {LEAST_PERIODS} to {MAX_SNAPSHOTS} snapshots, not {count}.")
    return _split(links, np.linspace(distinct[0], distinct[-1], count + 1)[:-1])


def equal_shares(links: Links) -> Periods:
    """Twenty periods with as many links each, or one per distinct time where those are few."""
    if len(distinct := np.unique(links.times)) <= MOST_NATURAL_SNAPSHOTS:
        return _split(links, distinct)
    return _split(links, links.times[np.arange(EQUAL_SHARES) * len(links) // EQUAL_SHARES])


def _split(links: Links, starts: np.ndarray) -> Periods:
    """Each held-out part takes a share of the periods, and more of them if it would hold too few links."""
    distinct = np.unique(links.times)
    edges = np.append(np.unique(starts), distinct[-1] + (np.diff(distinct).min() if len(distinct) > 1 else 1))
    bounds, proper = [count := len(edges) - 1], links[links.sources != links.targets]
    for _ in ("test", "validation"):
        first = bounds[-1] - max(round(HELD_OUT_SHARE * count), 1)
        while first > 0 and len(proper.between(edges[first], edges[bounds[-1]])) < LEAST_LINKS:
            first -= 1
        bounds.append(max(first, 0))
    periods = Periods(edges, bounds[2], bounds[1])
    if not periods.training or len(periods.links_of(proper, periods.training)) < LEAST_LINKS:
        raise InputError(
            f"{len(proper):,} links between different nodes, in {count} periods, are too few. Training, validation and "
            f"testing each need {LEAST_LINKS}, after a first period. Give more links or, if they come in bursts, more "
            "--snapshots or --model tgn."
        )
    return periods
