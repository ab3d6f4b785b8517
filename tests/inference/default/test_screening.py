import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import coo_array

import tppnri
from tests.inference.default.worlds import cascade, edges, fit, selected, silenced, true_edges
from tppnri import hawkes, memory
from tppnri.errors import InputError
from tppnri.inference import checkpoint
from tppnri.inference.default import candidates, limits

TYPES, END = 300, 1500
WEIGHTS = 0.35 * (np.eye(TYPES, k=1) + np.eye(TYPES, k=7)) * (np.arange(TYPES) % 3 > 0)


@pytest.fixture(scope="module")
def table():
    return cascade(np.random.default_rng(0), WEIGHTS, np.full((1, TYPES), 0.08), END)


@pytest.fixture
def screen_from_few_types(monkeypatch):
    monkeypatch.setattr(candidates, "MOST_DENSE_TYPES", 1)


def warnings(model):
    return [warning["code"] for warning in model.summary_["warnings"]]


def test_many_types_are_screened_without_being_asked(table):
    model, truth = fit(table, END), true_edges(WEIGHTS)
    assert len(selected(model) ^ truth) < 0.03 * len(truth)
    assert edges(model).loc[sorted(selected(model) & truth), "strength"].mean() == pytest.approx(0.35, rel=0.05)
    assert warnings(model) == ["screened"] and len(model.edges()) < 20 * TYPES + candidates.CONTROLS


def test_what_the_user_states_outranks_the_screen(table):
    prior = pd.DataFrame({"source": [200, 3], "target": [100, 4], "probability": [0.9, 0]})
    model = fit(table, END, known={(0, 1): False, (50, 9): True}, inputs=2, prior=prior, epochs=2)
    found = edges(model)
    assert found.loc[[(0, 1), (3, 4), (50, 9)], "probability"].tolist() == [0, 0, 1]
    assert found.loc[(200, 100), "status"] == "inferred" and np.isfinite(found.loc[(50, 9), "strength"])
    assert 2 not in found.index.get_level_values("target")


def test_sources_screened_in_blocks_give_the_same_fit(table, monkeypatch):
    settings = {"known": {(0, 1): False, (50, 9): True, (290, 9): True}, "epochs": 1}
    at_once = edges(fit(table, END, **settings)).sort_index()
    monkeypatch.setattr(candidates, "PAIRS_AT_ONCE", 1)
    monkeypatch.setattr(candidates, "LEAST_SOURCES_AT_ONCE", 32)
    pd.testing.assert_frame_equal(edges(fit(table, END, **settings)).sort_index(), at_once)


def test_a_given_graph_is_all_that_is_fitted(table):
    model = fit(table, END, graph=sorted(true_edges(WEIGHTS)), epochs=3)
    found = edges(model)
    assert "screened" not in warnings(model)
    assert set(found.index) == true_edges(WEIGHTS) and found["strength"].mean() == pytest.approx(0.35, rel=0.05)


@pytest.mark.parametrize("most_dense", [1, 256])
@pytest.mark.parametrize("count", [1, 7])
def test_a_given_graph_may_hold_nothing_but_clear_edges(monkeypatch, most_dense, count):
    monkeypatch.setattr(candidates, "MOST_DENSE_TYPES", most_dense)
    weights = 0.6 * np.eye(8, k=1) * (np.arange(8) <= count)
    table = cascade(np.random.default_rng(0), weights, np.full((1, 8), 0.1), 3000)
    found = edges(fit(table, 3000, graph=sorted(true_edges(weights)))).query("selected")
    assert found["strength"].tolist() == pytest.approx([0.6] * count, abs=0.15)


def test_noise_that_passes_the_screen_gives_no_edges():
    assert not selected(fit(cascade(np.random.default_rng(0), 0.2 * np.eye(400), np.full((1, 400), 0.1), 1000), 1000))


def test_weak_evidence_gives_some_edges_and_no_spike():
    """The screen picks noise for its close coincidences, and drops most true edges."""
    rng = np.random.default_rng(0)
    weights = coo_array((rng.uniform(0.1, 0.3, 3000), rng.integers(1000, size=(2, 3000))), (1000, 1000))
    world = hawkes.simulate(weights, np.full(1000, 0.08), 400, kernel=hawkes.Exponential(1), seed=rng)
    found = edges(fit(world.events, world.end)).query("selected")
    assert len(found) > 200 and found.index.isin(true_edges(weights.toarray())).mean() > 0.85
    assert 0.5 < found["delay"].median() < 1.2  # the edges that stand out are those whose lags happen to be short


def test_a_target_with_many_sources_keeps_them(screen_from_few_types):
    weights = np.zeros((60, 60))
    weights[1:41, 0] = 0.5
    model = fit(cascade(np.random.default_rng(0), weights, np.full((1, 60), 0.01), 30_000), 30_000)
    assert selected(model) == true_edges(weights)


def test_a_target_with_more_sources_than_places_is_reported(screen_from_few_types, monkeypatch):
    monkeypatch.setattr(candidates, "MOST_CURVATURES", 0)
    monkeypatch.setattr(candidates, "CONTROLS", 0)
    weights = np.zeros((45, 45))
    weights[1:, 0] = 0.5
    model = fit(cascade(np.random.default_rng(0), weights, np.full((1, 45), 0.01), 30_000), 30_000)
    assert len(selected(model)) == candidates.LEAST_CAP and "crowded_targets" in warnings(model)


def test_dense_blocks_are_not_taken_for_leaks(screen_from_few_types):
    world = hawkes.paper_benchmark("exp", seed=5)
    found, truth = selected(fit(world.events, world.end)), true_edges(world.weights)
    assert len(found ^ truth) < 0.03 * len(truth)


def test_inhibition_passes_the_screen(screen_from_few_types):
    model = fit(silenced(np.random.default_rng(0), [0.3] * 30, 4000, source=3, target=8, pause=1), 4000)
    assert selected(model) == {(3, 8)} and edges(model).loc[(3, 8), "strength"] < 0


def test_types_that_all_have_too_few_events_give_an_empty_table():
    rng = np.random.default_rng(0)
    model = fit(pd.DataFrame({"time": rng.uniform(0, 100, 900), "type": np.arange(900) % 300}), 100)
    assert model.edges().empty and len(model.types()) == 300
    assert "300 of the types took no part" in model.summary_["warnings"][-1]["message"]


def test_rare_types_cost_no_square_array(table):
    rare = pd.DataFrame(
        {"sequence": 0, "time": np.linspace(0, END - 1, 80_000), "type": np.arange(80_000) // 4 + TYPES}
    )
    events = tppnri.read_events(pd.concat([table.query("type < 30"), rare]), start=0, end=END)
    prior = pd.DataFrame({"source": [1], "target": [2], "prior": 0.5})
    tracemalloc.start()
    model = tppnri.TPPNRI(epochs=1, prior=prior).fit(events)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (1, 2) in selected(model) and peak < events.num_types**2 / 4


def test_a_screened_fit_resumes_exactly(screen_from_few_types, monkeypatch, tmp_path):
    monkeypatch.setattr(checkpoint, "SECONDS_BETWEEN_SAVES", 0)
    table = cascade(np.random.default_rng(0), WEIGHTS[:30, :30], np.full((1, 30), 0.08), END)
    events = tppnri.read_events(table, start=0, end=END)
    whole = tppnri.TPPNRI().fit(events, checkpoint=tmp_path / "state")  # leaves the state before its last sweep
    resumed = tppnri.TPPNRI().fit(events, checkpoint=tmp_path / "state", resume=True)
    pd.testing.assert_frame_equal(resumed.edges(), whole.edges(), check_exact=True)


@pytest.mark.parametrize(
    ("module", "name", "value", "message"),
    [
        (limits, "MOST_TYPES", 299, "300 types.*most frequent"),
        (limits, "MOST_EVENTS", 1000, "shorter period"),
        (memory, "at_hand", lambda: 10**7, "needs about .* but 10 MB is available.*shorter period"),
    ],
)
def test_a_fit_past_a_limit_is_refused(table, monkeypatch, module, name, value, message):
    events = tppnri.read_events(table)
    monkeypatch.setattr(module, name, value)
    with pytest.raises(InputError, match=message):
        tppnri.TPPNRI().fit(events)


def test_pinned_edges_count_toward_the_memory(table, monkeypatch):
    monkeypatch.setattr(memory, "at_hand", lambda: 2 * 10**8)
    with pytest.raises(InputError, match="44,850 pinned edges"):
        fit(table, END, prior=np.tri(TYPES, k=-1))
