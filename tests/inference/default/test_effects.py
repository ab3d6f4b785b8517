import numpy as np
import pandas as pd
import pytest

import tppnri
from tests.inference.default.worlds import cascade, edges, fit, selected, silenced, true_edges
from tests.models import hawkes_model
from tppnri.errors import InputError
from tppnri.inference.default import fit as fitting


def test_a_pilot_phase_leads_to_the_same_result(monkeypatch):
    table = pd.concat(
        [
            cascade(np.random.default_rng(0), 0.5 * np.eye(4, k=1), np.full((1, 4), 0.1), 20_000),
            silenced(np.random.default_rng(1), [0.1, 0.1], 20_000, 0, 1, pause=1).eval("type = type + 4"),
        ]
    )
    direct = fit(table, 20_000)
    monkeypatch.setattr(fitting, "PILOT_EVENTS", 2000)
    monkeypatch.setattr(fitting, "PILOT_EVENTS_PER_TYPE", 0)
    piloted, pairs = fit(table, 20_000), [(0, 1), (1, 2), (2, 3), (4, 5)]
    assert selected(piloted) == selected(direct) == set(pairs)
    assert piloted.record_.fit.curve[0] != direct.record_.fit.curve[0]
    np.testing.assert_allclose(*(edges(model).loc[pairs, "strength"] for model in (piloted, direct)), rtol=0.05)


def test_each_edge_has_its_own_delay():
    rng, weights, delays = np.random.default_rng(0), np.zeros((4, 4)), np.array([0, 0.05, 0.5, 5.0])
    weights[0, 1:] = 0.5
    table = cascade(rng, weights, np.full((1, 4), 0.02), 100_000, lambda _, target: rng.gamma(2, delays[target] / 2))
    found = edges(fit(table, 100_000)).loc[0].sort_index()
    np.testing.assert_allclose(found["delay"], delays[1:], rtol=0.15)
    np.testing.assert_allclose(found["strength"], 0.5, rtol=0.12)


def test_intervals_cover_about_95_percent_and_are_not_needlessly_wide():
    errors, covered = [], []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        weights = (rng.random((10, 10)) < 0.2) * rng.uniform(0.1, 0.3, (10, 10))
        found = edges(fit(cascade(rng, weights, np.full((1, 10), 0.05), 8000), 8000))
        for pair in true_edges(weights):
            low, strength, high = found.loc[pair, ["strength_low", "strength", "strength_high"]]
            covered.append(low < weights[pair] < high)
            errors.append((strength - weights[pair]) / ((high - low) / 3.92))
    assert np.mean(covered) > 0.88
    assert 0.7 < np.std(errors) < 1.3


def test_base_rates_and_self_strengths():
    weights, rates = np.array([[0.4, 0.3], [0.0, 0.0]]), np.array([[0.1, 0.3]])
    types = fit(cascade(np.random.default_rng(0), weights, rates, 30_000), 30_000).types()
    np.testing.assert_allclose(types["base_rate"], rates[0], rtol=0.08)
    np.testing.assert_allclose(types["self_strength"], [0.4, 0], atol=0.04)


def test_the_time_unit_changes_only_delays_and_the_score():
    table = cascade(np.random.default_rng(0), 0.5 * np.eye(3, k=1), np.full((1, 3), 0.1), 3000)
    minutes, seconds = fit(table, 3000), fit(table.assign(time=60 * table["time"]), 180_000)
    np.testing.assert_allclose(edges(seconds)["delay"], 60 * edges(minutes)["delay"], rtol=1e-3)
    np.testing.assert_allclose(edges(seconds)["probability"], edges(minutes)["probability"], atol=1e-3)
    shift = seconds.summary_["log_likelihood"] - minutes.summary_["log_likelihood"]
    assert shift == pytest.approx(-np.log(60), abs=1e-3)


def test_a_largest_lag_hides_slower_effects():
    rng, weights, delays = np.random.default_rng(0), np.zeros((3, 3)), np.array([0, 0.2, 30.0])
    weights[0, 1:] = 0.5
    table = cascade(rng, weights, np.full((1, 3), 0.01), 100_000, lambda _, target: rng.gamma(8, delays[target] / 8))
    found = edges(fit(table, 100_000, max_lag=2.0))
    assert list(found.query("selected").index) == [(0, 1)]
    assert found["delay"].max() < 2
    with pytest.raises(InputError, match="tick"):
        fit(table.assign(time=table["time"] // 10), 10_000, max_lag=0.5)


def test_held_out_likelihood_is_close_to_the_true_models():
    weights, rates = np.array([[0.2, 0.4, 0], [0, 0, 0.3], [0, 0, 0.3]]), np.array([0.1, 0.05, 0.1])
    truth = hawkes_model(weights, rates)
    past, later = (truth.simulate(50.0, 400, seed=seed) for seed in (0, 1))
    assert truth.score(later) - 0.01 < tppnri.TPPNRI().fit(past).score(later) < truth.score(later) + 0.002


def test_the_training_objective_is_the_likelihood_that_the_op_computes():
    """Several windows, history before them and ties all enter the closed-form integrals."""
    table = cascade(np.random.default_rng(0), 0.5 * np.eye(3, k=1), np.full((1, 3), 0.1), 6000)
    table["time"] = (table["time"] * 10).astype(int)
    windows = table.iloc[:3][["sequence"]].assign(start=[500, 20_000, 20_030], end=[15_000, 20_010, 60_000])
    events = tppnri.read_events(table, windows=windows)
    model = tppnri.TPPNRI().fit(events)
    assert model.record_.fit.curve[-1]["objective"] == pytest.approx(model.score(events), abs=2e-4)


def test_sequences_cut_from_a_running_process_begin_excited():
    table = cascade(np.random.default_rng(0), np.array([[0.8, 0.0], [0.0, 0.8]]), np.full((1, 2), 0.2), 4000)
    table = table.assign(sequence=(table["time"] // 5).astype(int), time=table["time"] % 5)
    model = fit(table, 5)
    # The process runs at 0.2 / (1 - 0.8) events per type, from the first moment of every piece.
    early = model.intensity(table[table["sequence"] == table["sequence"].iloc[0]], [0.0])
    np.testing.assert_allclose(early, 1.0, rtol=0.3)
    assert model.simulate(5.0, 2000).num_events / (2000 * 5 * 2) == pytest.approx(1.0, rel=0.12)


def test_a_delay_a_hundred_million_times_shorter_than_the_gaps():
    rng = np.random.default_rng(0)
    table = cascade(
        rng, np.eye(2, k=1), np.array([[3e-5, 0]]), 1e7, lambda source, _: rng.exponential(1e-4, len(source))
    )
    assert edges(fit(table, 1e7)).loc[(0, 1), "delay"] == pytest.approx(1e-4, rel=0.25)
