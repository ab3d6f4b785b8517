"""Explanations in the user's terms: rows, times and labels."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from tppnri.causes.additive import AdditiveShares
from tppnri.causes.left_out import LeftOutShares
from tppnri.causes.walk import NO_PARENT, Walk
from tppnri.errors import InputError
from tppnri.events import Events
from tppnri.forecasting.process import FittedProcess
from tppnri.inference.walk import values_to_score
from tppnri.ops.fitted import SparseWeights

LEAST_CHANGE = 1e-4  # of the rate, for an earlier event to be listed
FIRST_BLOCK = 64  # a chain is followed through blocks of events that double in size


class EventExplanation(NamedTuple):
    row: int
    sequence: str
    time: float
    type: str
    rate: float  # of its type just before it, per unit of time; NaN for an input
    background_share: float
    causes: pd.DataFrame  # row, time, type, lag, effect, share; the largest share first, the most lowering last
    chain: pd.DataFrame  # row, time, type, parent_share, background_share; from the root cause to the event


class _Explainer:
    def __init__(self, process: FittedProcess, events: Events) -> None:
        fit = process.fit
        self.walk, self.is_input = Walk(process, events), fit.inputs[events.types]
        self.shares: AdditiveShares | LeftOutShares
        if isinstance(fit.weights, SparseWeights):
            self.shares = AdditiveShares(self.walk, fit.weights)
        else:
            self.shares = LeftOutShares(self.walk)

    def parents(self, events: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The parent event, its share and the background's. There is no parent where the background is likelier."""
        step, share, background = self.shares.parents(self.walk.scoring_steps[events])
        background = np.where(self.is_input[events], 1, background)
        caused = (step != NO_PARENT) & (share > background)
        return np.where(caused, self.walk.timeline.events[step], NO_PARENT), np.where(caused, share, np.nan), background

    def chain(self, event: int) -> pd.DataFrame:
        links, size = [], FIRST_BLOCK
        while event != NO_PARENT:
            first, size = max(event + 1 - size, 0), 2 * size
            parents, shares, backgrounds = self.parents(slice(first, event + 1))
            while event >= first:
                links.append((event, shares[event - first], backgrounds[event - first]))
                event = parents[event - first]
        return pd.DataFrame(links[::-1], columns=["event", "parent_share", "background_share"])


def explain_all(process: FittedProcess, events: Events) -> pd.DataFrame:
    """One row per event, in the order of the input's rows."""
    groups = process.groups(events, values_to_score(process.fit, process.op))
    tables = [_explain_group(process, group) for group in groups if group.num_events]
    if not tables:
        raise InputError("There are no events to explain. Check --start, --end and --windows.")
    return pd.concat(tables).sort_values("row", kind="stable", ignore_index=True)


def _explain_group(process: FittedProcess, events: Events) -> pd.DataFrame:
    parents, shares, background = _Explainer(process, events).parents(slice(None))
    orphan = parents == NO_PARENT
    roots, depth = np.where(orphan, np.arange(len(parents)), parents), (~orphan).astype(np.int64)
    while not orphan[roots].all():  # each round doubles the distance covered
        roots, depth = roots[roots], depth + depth[roots]

    def labels(codes: np.ndarray) -> pd.Categorical:
        return pd.Categorical.from_codes(codes, pd.Index(events.labels))

    return pd.DataFrame(
        {
            "row": events.rows,
            "sequence": np.array(events.sequence_labels, object)[events.sequences],
            "time": events.times,
            "type": labels(events.types),
            "parent_row": pd.arrays.IntegerArray(events.rows[parents].astype(np.int64), orphan),
            "parent_type": labels(np.where(orphan, -1, events.types[parents])),
            "parent_share": shares,
            "root_row": events.rows[roots],
            "root_type": labels(events.types[roots]),
            "depth": depth,
            "background_share": background,
        }
    )


def explain_event(process: FittedProcess, events: Events, row: int) -> EventExplanation:
    found = np.flatnonzero(events.rows == row)
    if len(found) != 1:
        raise InputError(
            f"Row {row} holds {len(found) or 'no'} events. Rows count from 0 below the header, here up to "
            f"{events.rows.max(initial=0)}; blank rows, merged duplicates and rows after the end are left out."
        )
    sequence = int(np.searchsorted(events.offsets, found[0], side="right") - 1)
    event, events = int(found[0] - events.offsets[sequence]), events[sequence]
    explainer, labels = _Explainer(process, events), np.array(events.labels, object)
    walk, step = explainer.walk, explainer.walk.scoring_steps[event]

    def described(index: np.ndarray) -> pd.DataFrame:
        columns = {"row": events.rows[index], "time": events.times[index], "type": labels[events.types[index]]}
        return pd.DataFrame(columns)

    influences, is_input = explainer.shares.influences(step), explainer.is_input[event]
    rate = np.nan if is_input else float(np.exp(walk.log_rates[step]) / process.fit.time_unit)
    listed = (np.maximum(np.abs(influences.change), influences.share) >= LEAST_CHANGE) & ~is_input
    causes = described(walk.timeline.events[influences.steps[listed]])
    causes = causes.assign(
        lag=events.times[event] - causes["time"],
        effect=influences.change[listed] * rate,
        share=influences.share[listed],
    ).sort_values(["share", "effect", "lag"], ascending=[False, False, True], ignore_index=True)
    chain = explainer.chain(event)
    chain = described(chain.pop("event").to_numpy()).join(chain)
    background = 1.0 if is_input else float(influences.background)
    time, kind = float(events.times[event]), labels[events.types[event]]
    return EventExplanation(int(row), events.sequence_labels[0], time, kind, rate, background, causes, chain)
