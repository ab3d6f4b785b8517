"""Hawkes and ADM4."""

import sys

import numpy as np
import pytest
from scipy.optimize import minimize

from tests.baselines.helpers import BASE_RATE, DECAY, STRENGTH, direct_log_likelihood, fitted, one_way_table, read
from tppnri import TPPNRI, InputError
from tppnri.baselines import adm4, exponential, hawkes
from tppnri.inference.options import FitOptions

OPTIONS = FitOptions.with_nothing_known(0)


@pytest.mark.parametrize("method", ["hawkes", "adm4"])
def test_score_is_the_likelihood_of_the_reported_parameters(method):
    model, later = fitted(method), read(one_way_table(10, seed=1))
    types = model.types()
    strength = model.matrix("strength").fillna(0).to_numpy() + np.diag(types["self_strength"])
    expected = direct_log_likelihood(later, strength, types["base_rate"].to_numpy(), model.edges()["delay"][0])
    assert model.score(later) == pytest.approx(expected, abs=1e-5)
    assert strength[1, 3] == pytest.approx(STRENGTH, abs=0.1)
    assert model.summary_["chosen"]["decay"] == pytest.approx(DECAY, rel=0.4)


def test_hawkes_reaches_the_maximum():
    events = read(one_way_table(4))
    found = hawkes.solve(events, 1 / DECAY, OPTIONS)

    def loss(values):
        return -direct_log_likelihood(events, values[4:].reshape(4, 4), values[:4], 1 / DECAY)

    best = minimize(loss, np.full(20, 0.1), bounds=[(1e-9, None)] * 20)
    assert found.score(events) == pytest.approx(-best.fun, abs=2e-3)


def test_hawkes_carries_its_traces_from_call_to_call(monkeypatch):
    events = read(one_way_table(6), start=5)
    whole = hawkes.solve(events, 2.0, OPTIONS)
    monkeypatch.setattr(hawkes, "VALUES_PER_CALL", 4 * 7)
    assert hawkes.solve(events, 2.0, OPTIONS).strength == pytest.approx(whole.strength, abs=1e-4)


@pytest.mark.parametrize("tick", [0, 0.5])
@pytest.mark.parametrize("joined", [True, False])
def test_adm4_without_a_penalty_agrees_with_hawkes(tick, joined):
    table = one_way_table()
    events = read(table.assign(time=table["time"] // tick * tick) if tick else table, tick=tick)
    ours, theirs = hawkes.solve(events, 0.5, OPTIONS), adm4.solve(events, adm4.Setting(0.5, 1e-4, 0.5), joined)
    assert theirs.strength == pytest.approx(ours.strength, abs=0.02)
    assert theirs.base_rate == pytest.approx(ours.base_rate, abs=0.05 * BASE_RATE)


@pytest.mark.parametrize("method", ["hawkes", "adm4"])
def test_the_unit_of_time_only_shifts_the_score(method):
    table = one_way_table()
    seconds = TPPNRI(method=method).fit(read(table.assign(time=table["time"] * 60), end=1800))
    minutes = fitted(method)
    assert seconds.summary_["log_likelihood"] == pytest.approx(
        minutes.summary_["log_likelihood"] - np.log(60), abs=0.01
    )


@pytest.mark.parametrize("method", ["hawkes", "adm4"])
def test_refuses_more_than_it_can_hold(method, monkeypatch):
    monkeypatch.setattr(exponential, "MAX_TRACES", 100)
    with pytest.raises(InputError, match="events times types"):
        TPPNRI(method=method).fit(read(one_way_table(5)))


def test_says_how_to_get_tick(monkeypatch):
    monkeypatch.setitem(sys.modules, "tick.hawkes", None)
    with pytest.raises(InputError, match=r"\[tick\]"):
        TPPNRI(method="adm4").fit(read(one_way_table(5)))
