import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.utils.validation import check_is_fitted

import tppnri
from tests.models import hawkes_events, hawkes_table, quick_model, trained_paper_model

EVENTS = hawkes_events()


@pytest.fixture(params=["default", "paper"])
def make_model(request):
    return {"default": tppnri.TPPNRI, "paper": quick_model}[request.param]


def pairs(model, query):
    return set(model.edges().query(query)[["source", "target"]].itertuples(index=False, name=None))


def test_importing_the_package_and_asking_for_help_do_not_load_torch():
    code = "import sys, tppnri, tppnri.cli; tppnri.cli.build_parser(); print({'torch', 'pandas'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


def test_follows_scikit_learns_conventions():
    model = quick_model(prior=np.full((3, 3), 0.3), inputs=["a"])
    parameters = model.get_params()
    assert model.fit(EVENTS) is model
    assert all(value is parameters[name] for name, value in model.get_params().items())
    check_is_fitted(model)
    copy = clone(model)
    with pytest.raises(NotFittedError):
        check_is_fitted(copy)
    assert not hasattr(copy, "labels_")
    assert copy.set_params(seed=3).seed == 3
    assert repr(tppnri.TPPNRI(seed=3)) == "TPPNRI(seed=3)"
    assert pickle.loads(pickle.dumps(model)).score(EVENTS) == model.score(EVENTS)


def test_works_in_a_grid_search():
    search = GridSearchCV(quick_model(), {"epochs": [1, 10]}, cv=2, error_score="raise").fit(EVENTS)
    assert search.best_params_ == {"epochs": 10}


def test_the_matrix_has_sources_as_rows():
    matrix = trained_paper_model().matrix()
    assert matrix.loc["a", "b"] > 0.9 > 0.5 > matrix.loc["b", "a"]
    with pytest.raises(tppnri.InputError, match="strength"):
        trained_paper_model().matrix("weight")


def test_known_pairs_are_pinned_whatever_the_data_says(make_model):
    known = {("a", "b"): False, ("c", "a"): True, ("a", "a"): True, ("a", "absent"): True}
    model = make_model(known=known).fit(EVENTS)
    edges = model.edges()[["source", "target", "probability", "selected", "status"]]
    assert edges.iloc[0].tolist() == ["c", "a", 1, True, "pinned"]
    assert edges.iloc[-1].tolist() == ["a", "b", 0, False, "pinned"]
    assert (edges["status"] == "pinned").sum() == 2
    assert "unknown_pinned_labels" in [warning["code"] for warning in model.summary_["warnings"]]


def test_a_fixed_graph(make_model):
    assert len(pairs(make_model(graph="full").fit(EVENTS), "selected and status == 'pinned'")) == 6
    model = make_model(graph=pd.DataFrame({"source": ["b"], "target": ["a"]})).fit(EVENTS)
    assert pairs(model, "selected") == {("b", "a")} and len(pairs(model, "status == 'pinned'")) == 6


def test_nothing_drives_an_input(make_model):
    model = make_model(inputs="b").fit(EVENTS)
    assert pairs(model, "status == 'pinned' and not selected") == {("a", "b"), ("c", "b")}
    assert model.types()["base_rate"].isna().tolist() == [False, True, False]
    assert model.summary_["scored_events"] == EVENTS.counts[[0, 2]].sum()


def test_labels_from_pandas_match_labels_as_text():
    table = hawkes_table()
    table["type"] = table["type"].map({"a": 7, "b": 8, "c": 9})
    model = quick_model(known={(7, "8"): True}, inputs=9).fit(table)
    assert pairs(model, "probability == 1") == {("7", "8")}
    assert model.score(table.astype({"type": str})) == model.score(table)


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"variant": "other"}, "no variant"),
        ({"prior": 1.5}, "between 0 and 1"),
        ({"prior": np.ones((2, 2))}, "shape"),
        ({"prior": {("a", "b"): 0.5}}, "table"),
        ({"epochs": 0}, "epochs"),
        ({"seed": -1}, "seed"),
        ({"max_lag": float("nan")}, "max_lag"),
        ({"inputs": "z"}, "'z'"),
        ({"inputs": ["a", "b", "c"]}, "Every type"),
        ({"inputs": "b", "known": {("a", "b"): True}}, "nothing drives an input"),
        ({"known": {("x", "y"): True}}, "'x', 'y'"),
        ({"known": {"ab": True}}, "tuple"),
        ({"graph": np.eye(3).tolist()}, "list of pairs"),
        ({"graph": ("ab", "bc")}, "list of pairs"),
        ({"backend": "abacus"}, "abacus"),
    ],
)
def test_bad_parameters_are_named(parameters, cause):
    with pytest.raises(tppnri.InputError, match=cause):
        quick_model(**parameters).fit(EVENTS)


@pytest.mark.parametrize("tick", [0, 0.25])
def test_what_a_fitted_model_simulates_passes_its_rescaling_test(make_model, tick):
    model = make_model().fit(tppnri.read_events(hawkes_table(), start=0, end=30, tick=tick))
    assert model.goodness_of_fit(model.simulate(sequences=200)).types["p_value"].min() > 0.001


def test_an_unfitted_model_says_so():
    with pytest.raises(tppnri.InputError, match="not fitted"):
        tppnri.TPPNRI().edges()


def devices(seed, start=0, rates_seed=None):
    """Each device has its own rates."""
    rng, rates = np.random.default_rng(seed), np.random.default_rng(rates_seed or seed).gamma(1, 30, (30, 3))
    cells = np.repeat(np.arange(rates.size), rng.poisson(rates.ravel()))
    return pd.DataFrame({"sequence": cells // 3, "type": cells % 3, "time": start + rng.uniform(0, 100, len(cells))})


def renamed(table):
    return table.assign(sequence=table["sequence"] + 1000)


def test_other_sequences_under_the_same_labels_do_not_inherit_base_rates(tmp_path):
    train, others = devices(1), devices(2)
    tppnri.TPPNRI().fit(train).save(tmp_path)
    model = tppnri.load(tmp_path)
    assert model.score(others) == model.score(renamed(others))
    validated = (tppnri.TPPNRI().fit(train, validation=table) for table in (others, renamed(others)))
    assert len({model.summary_["log_likelihood"] for model in validated}) == 1


def test_the_same_sequences_keep_their_base_rates():
    train, later = devices(1), devices(2, start=100, rates_seed=1)
    model = tppnri.TPPNRI().fit(train)
    for table in (train, later, pd.concat([train, later]).query("50 < time < 150")):
        assert model.score(table) > model.score(renamed(table)) + 0.1
