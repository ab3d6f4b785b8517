import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sklearn_metrics

from tppnri.errors import InputError
from tppnri.metrics import evaluate

LABELS = list("abcdef")


def table(pairs, **columns):
    return pd.DataFrame(list(pairs), columns=["source", "target"]).assign(**columns)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("listed", [30, 17])
def test_agrees_with_scikit_learn(seed, listed):
    rng = np.random.default_rng(seed)
    pairs = rng.permutation(list(itertools.permutations(LABELS, 2)))
    is_true = rng.random(30) < np.linspace(0.9, 0.2, 30)  # dense enough to hold two-way edges
    selected = (rng.random(30) < 0.5) & (np.arange(30) < listed)
    result = evaluate(table(pairs[:listed], selected=selected[:listed]), table(pairs[is_true]), LABELS)

    assert result.f1 == pytest.approx(sklearn_metrics.f1_score(is_true, selected))
    assert result.precision == pytest.approx(sklearn_metrics.precision_score(is_true, selected))
    assert result.recall == pytest.approx(sklearn_metrics.recall_score(is_true, selected))
    assert result.auc == pytest.approx(sklearn_metrics.roc_auc_score(is_true, -np.minimum(np.arange(30), listed)))
    cuts = (sklearn_metrics.f1_score(is_true, np.arange(30) <= cut) for cut in range(listed))
    assert result.best_f1 == pytest.approx(max(cuts))


def test_a_reversed_edge_is_wrong():
    result = evaluate(table([("b", "a"), ("a", "b")], selected=[True, False]), table([("a", "b")]))
    assert (result.f1, result.auc) == (0, 0)


def test_leaves_out_and_counts_what_cannot_be_judged():
    edges = table(
        itertools.permutations("abc", 2), selected=[True, True] + [False] * 4, status=["pinned"] + ["inferred"] * 5
    )
    result = evaluate(edges, table([("a", "b"), ("a", "c"), ("a", "c"), ("b", "b"), ("a", "z")]))
    assert result.left_out == {"self_pairs": 1, "pinned": 1, "unknown_labels": 1}
    assert (result.true_edges, result.selected, result.f1) == (1, 1, 1)


def test_undefined_scores_are_none():
    result = evaluate(table([("a", "b"), ("b", "a")], selected=False), table([]))
    assert (result.f1, result.precision, result.recall, result.auc, result.best_f1) == (None,) * 5


def test_a_truth_with_other_labels_is_refused():
    with pytest.raises(InputError, match="labels of the event file"):
        evaluate(table([("a", "b")], selected=True), table([(1, 2)]))


@pytest.mark.parametrize(("rows", "recall"), [(2, 0.5), (0, 0)])
def test_edges_of_a_type_that_the_screen_left_without_a_row_are_missed(rows, recall):
    edges = table([("a", "b"), ("b", "c")], selected=[True, False]).head(rows)
    result = evaluate(edges, table([("a", "b"), ("c", "d")]))
    assert (result.recall, result.left_out["unknown_labels"]) == (recall, 0)


@pytest.mark.parametrize("given_graph", [False, True])
def test_pinned_pairs_count_the_same_whether_listed_or_not(given_graph):
    whole = table(itertools.permutations(LABELS, 2), selected=np.arange(30) % 4 == 0)
    whole = whole.assign(selected=whole["selected"] & (whole["target"] != "a"))
    pinned = (whole["target"] == "a") | given_graph
    whole["status"] = np.where(pinned, "pinned", "inferred")
    truth = whole.iloc[[0, 2, 4, 5, 10, 13]]
    listed = whole[whole["selected"] | ~pinned]
    assert evaluate(listed, truth, LABELS, ["a"]) == evaluate(whole, truth)
    assert evaluate(whole, truth).left_out["pinned"] == pinned.sum()
