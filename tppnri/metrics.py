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


def evaluate(edges: pd.DataFrame, truth: pd.DataFrame, labels: Iterable[str] | None = None) -> Evaluation:
    """Compares a table like `model.edges()` with a `source,target` table of true edges.

    `labels` are the types that occur, by default those in `edges`. Pairs missing from `edges` tie for last place.
    """
    ranked = _pairs(edges)
    types = {label for pair in ranked for label in pair} if labels is None else set(labels)
    stated = set(_pairs(truth))
    self_pairs = {pair for pair in stated if pair[0] == pair[1]}
    unknown = {pair for pair in stated - self_pairs if not types.issuperset(pair)}
    if unknown and unknown == stated - self_pairs:
        raise InputError(
            f"No true edge joins two types that occur: the truth has {min(unknown)}, and the types include "
            f"{', '.join(map(repr, sorted(types)[:3]))}. Use the labels of the event file."
        )

    is_pinned = (edges["status"] == "pinned").to_numpy() if "status" in edges else np.zeros(len(edges), dtype=bool)
    occurs = np.array([types.issuperset(pair) for pair in ranked], dtype=bool)
    pinned = {pair for pair, pin in zip(ranked, is_pinned & occurs, strict=True) if pin}
    true_edges = stated - self_pairs - unknown - pinned
    judged = occurs & ~is_pinned
    hits = np.array([pair in true_edges for pair in ranked], dtype=bool)[judged]
    chosen = edges["selected"].to_numpy(dtype=bool)[judged]

    positives, selected, correct = len(true_edges), int(chosen.sum()), int((hits & chosen).sum())
    negatives = len(types) * (len(types) - 1) - len(pinned) - positives
    return Evaluation(
        f1=_ratio(2 * correct, selected + positives),
        precision=_ratio(correct, selected),
        recall=_ratio(correct, positives),
        auc=_auc(hits, positives, negatives),
        best_f1=best_f1(hits, positives),
        true_edges=positives,
        selected=selected,
        correct=correct,
        left_out={"self_pairs": len(self_pairs), "pinned": len(pinned), "unknown_labels": len(unknown)},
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


def _pairs(table: pd.DataFrame) -> list[tuple[str, str]]:
    if missing := {"source", "target"} - set(table.columns):
        raise InputError(f"A table of edges needs the columns source and target; {min(missing)} is missing.")
    return list(zip(map(str, table["source"]), map(str, table["target"]), strict=True))


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None
