"""The result of a method that gives each pair a number, but no probability."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from torch import Tensor

from tppnri.errors import Notice
from tppnri.events import Events
from tppnri.inference.options import UNKNOWN
from tppnri.inference.result import MEASURES, pair_table, too_few_events

NO_TEST = Notice(
    "ranking_only",
    "This method ranks pairs but does not test them. The upper of two groups is selected even where there is no edge.",
)


@dataclass(frozen=True, eq=False)
class Ranking:
    """Stands in for a `Fit` where the op cannot run the method."""

    pairs: pd.DataFrame
    log_likelihood: float | None = None  # per scored validation event
    network: dict[str, Tensor] = field(default_factory=dict)  # the attention RNN's weights
    time_unit: float = 1.0
    notices: Sequence[Notice] = (NO_TEST,)


def ranked_pairs(values: np.ndarray, events: Events, **measures: np.ndarray) -> pd.DataFrame:
    """By falling `values` [source, target], with pairs of too few events last. Other measures stay empty."""
    too_few = too_few_events(events)
    selected = ~too_few & (values > two_group_cut(values[~too_few & ~np.eye(len(values), dtype=bool)]))
    measures = {name: measures.get(name, np.full(values.shape, np.nan)) for name in MEASURES}
    credibility = values - too_few * (np.ptp(values) + 1)
    return pair_table(measures, selected, credibility, np.full(values.shape, UNKNOWN), too_few)


def scored_pairs(values: np.ndarray, events: Events) -> pd.DataFrame:
    """For `values` that are not strengths, and so get a column of their own."""
    pairs = ranked_pairs(values, events)
    return pairs.assign(score=values[pairs["source"], pairs["target"]].astype(float))


def two_group_cut(values: np.ndarray) -> float:
    """Otsu's rule: the top of the lower of the two groups that leave the least variance within them."""
    if len(values) < 2:
        return np.inf
    ordered, below = np.sort(values), np.arange(1, len(values))
    between_groups = np.cumsum(ordered - ordered.mean())[:-1] ** 2 / (below * (len(values) - below))
    return float(ordered[between_groups.argmax()])
