"""TimeWindow: the cosine similarity of two types' counts in bins of time. It has no direction and no likelihood."""

import numpy as np
import scipy  # loads its parts on first use

from tppnri.baselines.ranking import Ranking, scored_pairs
from tppnri.baselines.search import climb, timescale_range
from tppnri.events import Events
from tppnri.inference.options import FitOptions, Progress


def fit_timewindow(
    train: Events, validation: Events, everything: Events, options: FitOptions, progress: Progress
) -> tuple[Ranking, dict[str, float]]:
    """The width is that at which training and validation events agree best on which pairs occur together."""

    def agreement(width: float) -> float:
        first, second = (_beyond_chance(events, width) for events in (train, validation))
        return float(first @ second / (np.linalg.norm(first) * np.linalg.norm(second) or 1))

    start, shortest, longest = timescale_range(everything)
    width = climb(agreement, start, max(shortest, everything.tick), max(longest, everything.tick))
    counts = _counts(everything, width)
    return Ranking(scored_pairs(_cosine((counts.T @ counts).toarray()), everything)), {"width": width}


def _counts(events: Events, width: float) -> "scipy.sparse.csr_array":
    """[bins that hold an event, types]. A sequence's bins are counted from the start of its first window."""
    sequence = events.sequences[events.scored]
    since_start = events.times[events.scored] - events.windows.starts[events.windows.offsets[sequence]]
    place = (since_start + events.tick / 2) // width
    bins = np.cumsum((np.diff(place, prepend=-1) != 0) | (np.diff(sequence, prepend=-1) != 0)) - 1
    shape = bins[-1] + 1, events.num_types
    return scipy.sparse.csr_array((np.ones(len(bins)), (bins, events.types[events.scored])), shape=shape)


def _cosine(products: np.ndarray) -> np.ndarray:
    lengths = np.sqrt(products.diagonal().clip(min=1e-300))
    return np.asarray(products / lengths / lengths[:, None])


def _beyond_chance(events: Events, width: float) -> np.ndarray:
    """The similarities less what the types' rates alone would give, on which wide bins always agree."""
    counts, totals = _counts(events, width), events.scored_counts
    products = (counts.T @ counts).toarray()
    by_chance = np.outer(totals, totals) / max(events.observed_time / width, counts.shape[0])
    lengths = np.sqrt(products.diagonal().clip(min=1))
    return np.asarray((products - by_chance) / lengths / lengths[:, None])[np.triu_indices(events.num_types, 1)]
