import numpy as np
import pytest
from scipy import integrate, linalg

import tppnri
from tests.models import BASE_RATES, DECAY, LABELS, WEIGHTS, hawkes_intensity, hawkes_model, paper_model

TIMES, TYPES = np.array([8.0, 9.7, 9.9]), np.array([1, 0, 0])
HISTORY = tppnri.Events.from_arrays([TIMES, []], [TYPES, []], labels=LABELS, start=0, end=10)


def test_the_next_event_matches_numerical_integration():
    waits = np.linspace(0, 30, 60_001)
    rates = hawkes_intensity(TIMES, TYPES, 10 + waits)
    survival = np.exp(-integrate.cumulative_trapezoid(rates.sum(1), waits, initial=0))
    sequences, types = hawkes_model().predict(HISTORY, horizon=1.0, draws=1)
    expected = [*integrate.trapezoid(rates * survival[:, None], waits, axis=0), *BASE_RATES / BASE_RATES.sum()]
    assert types["probability"].tolist() == pytest.approx(expected, abs=1e-3)
    medians = [waits[np.argmax(survival < 0.5)], np.log(2) / BASE_RATES.sum()]
    assert sequences["median_wait"].tolist() == pytest.approx(medians, rel=5e-3)
    assert sequences["median_time"].tolist() == pytest.approx(10 + sequences["median_wait"])
    assert sequences["probability_none_in_horizon"][0] == pytest.approx(survival[2000], rel=1e-4)
    assert (sequences["type"].tolist(), sequences["probability_none"].tolist()) == (["b", "a"], [0, 0])


def test_with_falling_intensities_the_next_event_may_never_come():
    sequences, types = paper_model(slope=-4.0).predict(HISTORY[1:])
    # Without events the intensity is base * exp(slope * t / 2), so its integral from 10 on is tiny.
    assert sequences["probability_none"][0] == pytest.approx(np.exp(-BASE_RATES.sum() * np.exp(-20) / 2))
    assert sequences["median_wait"][0] == np.inf

    sequences, types = paper_model(slope=-0.4).predict(HISTORY)
    assert sequences["probability_none"][1] == pytest.approx(np.exp(-BASE_RATES.sum() * np.exp(-2) / 0.2), rel=1e-4)
    total = types.groupby("sequence")["probability"].sum().to_numpy() + sequences["probability_none"]
    assert total.tolist() == pytest.approx([1, 1])


def test_expected_counts_follow_the_mean_equation():
    # The mean excitation x and count n obey x' = DECAY (W' (base + x) - x) and n' = base + x.
    system = np.zeros((7, 7))
    system[:3, :3], system[:3, 6] = DECAY * (WEIGHTS.T - np.eye(3)), DECAY * WEIGHTS.T @ BASE_RATES
    system[3:6, :3], system[3:6, 6] = np.eye(3), BASE_RATES
    excitation = hawkes_intensity(TIMES, TYPES, [10])[0] - BASE_RATES
    expected = [(linalg.expm(2 * system) @ np.r_[start, 0, 0, 0, 1])[3:6] for start in (excitation, np.zeros(3))]
    types = hawkes_model().predict(HISTORY, horizon=2, draws=10_000).types
    assert types["expected"].to_numpy() == pytest.approx(np.ravel(expected), rel=0.04)


def test_count_intervals_of_a_poisson_process():
    types = hawkes_model(WEIGHTS * 0).predict(HISTORY[:1], horizon=20, draws=100_000).types
    assert types[["count_low", "count_high"]].to_numpy().tolist() == [[4, 17], [0, 5], [1, 8]]


@pytest.mark.parametrize("options", [{"horizon": 0}, {"horizon": np.inf}, {"horizon": 1e12}, {"draws": 0}])
def test_impossible_requests_are_refused(options):
    with pytest.raises(tppnri.InputError):
        hawkes_model().predict(HISTORY, **options)
