"""How well a ranked table of edges agrees with a known graph."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from tppnri.errors import InputError


class Evaluation(NamedTuple):
    """Scores over directed pairs of different types. One that is undefined, such as recall without truth, is None."""

    f1: float | None  # of the selected edges
    precision: float | None
    recall: float | None
    auc: float | None  # of the order of the rows
    best_f1: float | None  # over all cut-offs of that order, which only someone who knows the truth can pick
    true_edges: int
    selected: int
    correct: int
    left_out: dict[str, int]  # self_pairs and unknown_labels count true edges; pinned counts pairs


def evaluate(
    edges: pd.DataFrame, truth: pd.DataFrame, labels: Iterable[str] | None = None, inputs: Iterable[str] = ()
) -> Evaluation:
    """Compares a table like `model.edges()` with a `source,target` table of true edges.

    `labels` are the types that occur: by default those in `edges` and, unless it has all their pairs, in `truth`.
    Pairs missing from `edges` tie for last place. They count as pinned if they lead to one of the `inputs`, or if all
    others are pinned, as in a given graph.
    """
    listed, stated = _labelled(edges), _labelled(truth).drop_duplicates()
    types = _types_in(listed, stated) if labels is None else pd.Index(list(map(str, labels)), dtype=str).unique()
    ranked, is_self = _numbered(listed, types), stated["source"] == stated["target"]
    between = stated[~is_self]
    true_pairs = _numbered(between, types)
    unknown = int((true_pairs < 0).sum())
    if 0 < unknown == len(between):
        raise InputError(
            f"No true edge joins two types that occur: the truth has {min(between.itertuples(False, None))}, and the "
            f"types include {', '.join(map(repr, sorted(types)[:3]))}. Use the labels of the event file."
        )

    is_pinned = (edges["status"] == "pinned").to_numpy() if "status" in edges else np.zeros(len(edges), dtype=bool)
    closed = types.isin(list(map(str, inputs))) | (is_pinned.any() and is_pinned.all())  # targets: all pairs pinned

    def is_open(pairs: np.ndarray) -> np.ndarray:
        return np.isin(pairs % max(len(types), 1), np.flatnonzero(~closed)) & (pairs >= 0)

    pinned_rows = np.unique(ranked[is_pinned & is_open(ranked)])
    pinned = len(pinned_rows) + int(closed.sum()) * (len(types) - 1)
    true_edges = np.setdiff1d(true_pairs[is_open(true_pairs)], pinned_rows)
    judged = is_open(ranked) & ~is_pinned
    hits = pd.Index(ranked[judged]).isin(true_edges)
    chosen = edges["selected"].to_numpy(dtype=bool)[judged]

    positives, selected, correct = len(true_edges), int(chosen.sum()), int((hits & chosen).sum())
    negatives = len(types) * (len(types) - 1) - pinned - positives
    return Evaluation(
        f1=_ratio(2 * correct, selected + positives),
        precision=_ratio(correct, selected),
        recall=_ratio(correct, positives),
        auc=_auc(hits, positives, negatives),
        best_f1=best_f1(hits, positives),
        true_edges=positives,
        selected=selected,
        correct=correct,
        left_out={"self_pairs": int(is_self.sum()), "pinned": pinned, "unknown_labels": unknown},
    )


def best_f1(hits: np.ndarray, positives: int) -> float | None:
    """The highest F1 over all cut-offs of a ranking, where `hits` says which of its rows are true."""
    if not positives:
        return None
    return float(np.max(2 * np.cumsum(hits) / (np.arange(len(hits)) + 1 + positives), initial=0.0))


def _auc(hits: np.ndarray, positives: int, negatives: int) -> float | None:
    """The chance that a true edge comes before a false one, with half a point for a tie."""
    negatives_after = negatives - np.cumsum(~hits)
    unlisted_ties = (positives - hits.sum()) * (negatives - (~hits).sum())
    return _ratio(negatives_after[hits].sum() + unlisted_ties / 2, positives * negatives)


def _labelled(table: pd.DataFrame) -> pd.DataFrame:
    if missing := {"source", "target"} - set(table.columns):
        raise InputError(f"A table of edges needs the columns source and target; {min(missing)} is missing.")
    return table[["source", "target"]].astype(str)


def _types_in(listed: pd.DataFrame, stated: pd.DataFrame) -> pd.Index:
    """A screen can leave a type without a row, and its true edges are then missed, not unknown."""
    types, true_types = (pd.Index(pd.concat([x["source"], x["target"]]), dtype=str).unique() for x in (listed, stated))
    screened = len(listed) < len(types) * (len(types) - 1) and true_types.isin(types).any()
    return types.append(true_types).unique() if screened or listed.empty else types


def _numbered(pairs: pd.DataFrame, types: pd.Index) -> np.ndarray:
    """A number for each pair, or -1 if one of its labels is not among the types."""
    source, target = (
        types.get_indexer(labels).astype(np.int64)[codes]
        for codes, labels in (pd.factorize(pairs[end], use_na_sentinel=False) for end in pairs)
    )
    return np.where((source < 0) | (target < 0), -1, source * len(types) + target)


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None
