import numpy as np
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
