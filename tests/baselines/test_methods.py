"""What all baselines share: the estimator's methods, the result files and the commands."""

import numpy as np
import pandas as pd
import pytest

import tppnri
from tests.baselines.helpers import METHODS, fitted, one_way_table, read
from tests.cli.conftest import run  # noqa: F401
from tppnri import TPPNRI, InputError, results
from tppnri.baselines.ranking import two_group_cut
from tppnri.baselines.search import climb


@pytest.mark.parametrize("method", METHODS)
def test_finds_the_edge_and_its_direction(method):
    edges = fitted(method).edges()
    selected = {(edge.source, edge.target) for edge in edges[edges["selected"]].itertuples()}
    assert selected == ({("b", "d"), ("d", "b")} if method == "timewindow" else {("b", "d")})
    assert edges["selected"][0] and edges["probability"].isna().all()


@pytest.mark.parametrize("method", METHODS)
def test_survives_saving(method, tmp_path):
    model = fitted(method)
    model.save(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == set(results.RESULT_FILES)
    loaded = tppnri.load(tmp_path)
    assert loaded.method == loaded.summary_["method"] == method
    pd.testing.assert_frame_equal(loaded.edges(), model.edges())
    if method != "timewindow":
        later = read(one_way_table(20, seed=1))
        assert loaded.score(later) == model.score(later)


@pytest.mark.parametrize("method", METHODS)
def test_awkward_events(method):
    """Ties on a coarse clock, history, a type that occurs once, and one long sequence far from time zero."""
    table = one_way_table(12)
    times = (1.7e9 + table["time"] + 30 * table["sequence"]).round()
    table = pd.DataFrame({"time": [*times, 1.7e9 + 359], "type": [*table["type"], "once"]})
    parameters = {"method": method, "epochs": 2 if method == "attention" else None}
    model, shuffled = (
        TPPNRI(**parameters).fit(tppnri.read_events(rows, start=1.7e9 + 20, end=1.7e9 + 361))
        for rows in (table, table.sample(frac=1, random_state=0))
    )
    pd.testing.assert_frame_equal(model.edges(), shuffled.edges())
    rare = model.edges().query("source == 'once' or target == 'once'")
    assert not rare["selected"].any() and (rare["status"] == "too_few_events").all()
    assert rare.index.min() == 12


@pytest.mark.parametrize("method", METHODS)
def test_commands(run, method):  # noqa: F811
    one_way_table(40).to_csv("events.csv", index=False)
    pd.DataFrame({"source": ["b"], "target": ["d"]}).to_csv("truth.csv", index=False)
    fit = run(f"fit events.csv --out run --method {method}" + " --epochs 25" * (method == "attention"))
    assert fit.status == 0 and f"s, {method}, " in fit.out and "does not test them" in fit.err
    assert run("evaluate run --truth truth.csv --json").json()["auc"] > 0.9
    score, predict = run("score run events.csv --json"), run("predict run events.csv")
    if method == "timewindow":
        assert score.status == 2 and "no likelihood" in score.err
    else:
        assert score.json()["gain"] > 0.03
    assert predict.status == (0 if method in ("hawkes", "adm4") else 2)


@pytest.mark.parametrize(
    "given",
    [{"prior": 0.2}, {"inputs": ["a"]}, {"max_lag": 1}, {"epochs": 3}, {"variant": "paper"}, {"backend": "cuda"}],
)
def test_refuses_what_it_would_ignore(given):
    with pytest.raises(InputError, match=f"hawkes method cannot use the {next(iter(given))}"):
        TPPNRI(method="hawkes", **given).fit(read(one_way_table(5)))


def test_unknown_method():
    with pytest.raises(InputError, match="no method 'granger'"):
        TPPNRI(method="granger").fit(read(one_way_table(5)))


@pytest.mark.parametrize("best", [1e-3, 0.4, 1.0, 70.0])
def test_search_ends_near_the_peak_and_inside_its_bounds(best):
    found = climb(lambda value: -(np.log(value / best) ** 2), 1.0, 0.01, 1000.0)
    assert found >= 0.01 and abs(np.log(found / max(best, 0.01))) < np.log(3) / 2


def test_two_group_cut_leaves_the_least_variance():
    values = np.random.default_rng(0).exponential(size=50)

    def within(cut):
        return sum(part.var() * len(part) for part in (values[values <= cut], values[values > cut]))

    assert two_group_cut(values) == min(np.sort(values)[:-1], key=within)


def test_timewindow_is_the_cosine_of_binned_counts():
    model, table = fitted("timewindow"), one_way_table()
    counts = pd.crosstab([table["sequence"], table["time"] // model.summary_["chosen"]["width"]], table["type"])
    unit = counts / np.linalg.norm(counts, axis=0)
    expected = (unit.T @ unit).to_numpy()
    assert model.matrix("score").fillna(1).to_numpy() == pytest.approx(expected)
