from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch

import tppnri
from tests.models import BASE_RATES, LABELS, WEIGHTS, hawkes_events, hawkes_model, paper_model


def long_run_rates(weights, base_rates=BASE_RATES):
    return np.linalg.solve(np.eye(3) - weights.T, base_rates)


@pytest.mark.parametrize(
    ("switched_off", "expected"),
    [
        ({}, long_run_rates(WEIGHTS)),
        ({"without_edges": [("a", "b")]}, long_run_rates(WEIGHTS * [[1, 0, 1], [1, 1, 1], [1, 1, 1]])),
        ({"without_edges": [("b", "a")]}, long_run_rates(WEIGHTS)),
        ({"without_sources": "b"}, long_run_rates(WEIGHTS * [1, 0, 1], BASE_RATES * [1, 0, 1])),
    ],
)
def test_rates_match_theory(switched_off, expected):
    events = hawkes_model().simulate(2000, 20, **switched_off)
    assert events.counts / events.observed_time == pytest.approx(expected, rel=0.04)


@pytest.mark.parametrize("tick", [0.0, 0.5])
@pytest.mark.parametrize(
    "make_model", [lambda tick: hawkes_model(inhibition=2, tick=tick), lambda tick: paper_model(tick=tick)]
)
def test_simulated_events_pass_the_models_own_rescaling_test(make_model, tick):
    model = make_model(tick)
    events = model.simulate(20, 600)
    assert events.num_events > 5000 and events.tick == tick
    assert model.goodness_of_fit(events).types["p_value"].min() > 0.005
    later = model.simulate(1, history=events, seed=1)
    assert later.times.min() >= 20 and later.times.max() < 21
    assert model.goodness_of_fit(later, history=events).types["p_value"].min() > 0.005


def test_a_continuation_feels_its_history():
    burst, quiet = ([np.linspace(9.9, 9.99, 50)], [np.zeros(50, int)]), ([[]], [[]])
    histories = (tppnri.Events.from_arrays(*arrays, labels=LABELS, start=0, end=10) for arrays in (burst, quiet))
    after_burst, after_quiet = (hawkes_model().simulate(2, history=history).counts[1] for history in histories)
    assert after_burst > 15 > 5 > after_quiet


def test_new_sequences_are_not_taken_for_training_sequences():
    model = hawkes_model(sequence_labels=["0"], sequence_log_base=torch.full((1, 3), 5.0))
    assert model.goodness_of_fit(model.simulate(1000)).p_value > 0.01


def test_one_seed_gives_one_result():
    first, again, other = (paper_model().simulate(10, 5, seed=seed).times for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


@pytest.mark.parametrize("tick", [0.0, 0.5])
def test_a_runaway_stops_with_a_message(tick):
    model = hawkes_model(WEIGHTS + np.eye(3) * 1.5, tick=tick)
    with pytest.raises(tppnri.FitError, match="ran away"):
        model.simulate(1000, 1000)
    with pytest.raises(tppnri.FitError, match="ran away"):
        model.predict(hawkes_events(), horizon=1000)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"duration": -1}, "positive"),
        ({"duration": 1e12}, "limit"),
        ({"sequences": 0}, "at least 1"),
        ({"without_sources": ["z"]}, "'z'"),
        ({"without_edges": ("a", "b")}, "pair"),
        ({"sequences": 2, "history": hawkes_events()}, "one continuation"),
    ],
)
def test_impossible_requests_are_refused(options, cause):
    with pytest.raises(tppnri.InputError, match=cause):
        hawkes_model().simulate(**options)


@pytest.mark.parametrize("tick", [0.0, 0.1])
def test_new_cases_begin_as_the_fitted_ones_did(tick, tmp_path):
    rng, rows = np.random.default_rng(0), []
    for case, start in enumerate(rng.uniform(0, 1e4, 200)):
        rows += [(case, start, "open"), (case, start + rng.uniform(5, 50), "close")]
        rows += [(case, start + lag, "check") for lag in rng.exponential(1, rng.poisson(2))]
    events = tppnri.read_events(pd.DataFrame(rows, columns=["sequence", "time", "type"]), span="own", tick=tick)
    tppnri.TPPNRI().fit(events).save(tmp_path)
    model = tppnri.load(tmp_path)
    drawn = model.simulate(sequences=500).to_frame()
    assert drawn.query("type == 'open' and time == 0 and not scored")["sequence"].nunique() == 500
    assert (drawn["type"] == "check").sum() / 500 == pytest.approx(2, rel=0.15)
    assert "open" not in set(model.simulate(sequences=50, without_sources="open").to_frame()["type"])


def test_a_case_that_has_not_begun_has_no_future():
    table = pd.DataFrame({"sequence": ["old", "old", "new"], "time": [100.0, 101.0, 300.0], "type": ["a", "b", "a"]})
    model, read = hawkes_model(), partial(tppnri.read_events, table, span="own", like={})
    assert model.predict(read(end=200)).sequences[["sequence", "now"]].to_numpy().tolist() == [["old", 200]]
    assert model.simulate(10, history=read(end=200)).times.min() > 200
    with pytest.raises(tppnri.InputError, match="later end"):
        model.predict(read(end=50))
