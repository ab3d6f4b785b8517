import numpy as np
import pandas as pd
import pytest
import torch

import tppnri
from tests.models import hawkes_events, hawkes_table, quick_model, trained_paper_model
from tppnri.inference.paper.trainer import Trainer


def test_finds_one_way_edges_with_their_strength():
    edges = trained_paper_model().edges().set_index(["source", "target"])
    assert set(edges.index[:2]) == set(edges.index[edges["selected"]]) == {("a", "b"), ("b", "c")}
    for pair, strength in {("a", "b"): 0.6, ("b", "c"): 0.4}.items():
        assert edges.loc[pair, "strength"] == pytest.approx(strength, rel=0.3)


@pytest.mark.parametrize("max_lag", [None, 0.5])
def test_strength_and_delay_follow_from_the_change_in_intensity(max_lag):
    events = hawkes_events(sequences=3, end=6.0)
    model = quick_model(graph="full", max_lag=max_lag, epochs=30).fit(events)
    changes, lags = [], []
    for one in events:
        for index in np.flatnonzero(one.types == 0):
            arrays = [np.delete(one.times, index)], [np.delete(one.types, index)]
            without = tppnri.Events.from_arrays(*arrays, labels=one.labels, start=0, end=6)
            start, end = one.times[index], min(one.times[index] + (max_lag or 6), 6)
            grid = start + (np.arange(4000) + 0.5) / 4000 * (end - start)
            change = model.intensity(one, grid).to_numpy() - model.intensity(without, grid).to_numpy()
            changes.append(change * (end - start) / 4000)
            lags.append(grid - start)
    expected = np.sum(changes, axis=1).mean(0)
    delay = np.average(lags, weights=np.abs(changes)[..., 1])
    assert model.matrix("delay").loc["a", "b"] == pytest.approx(delay, rel=0.1)  # measured from whole gaps
    assert model.matrix("strength").loc["a", ["b", "c"]].tolist() == pytest.approx(expected[1:], abs=2e-3)
    assert model.types()["self_strength"][0] == pytest.approx(expected[0], abs=2e-3)
    assert (model.edges().eval("strength_low < strength < strength_high")).all()


def test_max_lag_bounds_the_timescale():
    fit = quick_model(max_lag=0.01, epochs=10).fit(hawkes_events()).record_.fit
    assert fit.time_unit / fit.weights.rate.min() <= 0.01 * (1 + 1e-5)


def test_stops_early_and_reports_a_held_out_score():
    fit = trained_paper_model().record_.fit
    scores = [row["validation"] for row in fit.curve if "validation" in row]
    assert fit.log_likelihood in scores[:-1] and fit.log_likelihood > max(scores) - 1e-3
    assert not fit.notices
    assert fit.log_likelihood == pytest.approx(
        trained_paper_model().score(hawkes_events(sequences=200, seed=1)), abs=0.05
    )


def test_validation_events_shape_the_final_graph_but_not_the_first_stage():
    train, fits = hawkes_events(), []
    for seed in (1, 2):
        fits.append(quick_model(epochs=1).fit(train, validation=hawkes_events(seed=seed)).record_.fit)
    assert not torch.equal(fits[0].weights.readout, fits[1].weights.readout)
    assert fits[0].curve[0]["objective"] == fits[1].curve[0]["objective"]


def test_the_prior_moves_the_posterior():
    prior = np.full((3, 3), 0.5)
    prior[2, 0], prior[1, 0] = 1e-6, 1 - 1e-6
    probability = quick_model(prior=prior, epochs=30).fit(hawkes_events(sequences=4)).matrix()
    assert probability.loc["c", "a"] < 0.3 and probability.loc["b", "a"] > 0.7


def test_seconds_in_place_of_minutes_shift_the_score_and_leave_the_graph():
    table = hawkes_table()
    minutes, seconds = (tppnri.read_events(table.assign(time=table["time"] * k), start=0, end=30 * k) for k in (1, 60))
    one, other = quick_model().fit(minutes), quick_model().fit(seconds)
    assert other.score(seconds) == pytest.approx(one.score(minutes) - np.log(60), abs=1e-4)
    for column, factor in {"probability": 1, "strength": 1, "delay": 60}.items():
        pd.testing.assert_frame_equal(other.matrix(column), one.matrix(column) * factor, rtol=1e-2, atol=1e-4)


def test_tied_rows_in_another_order_give_the_same_result():
    table = hawkes_table().round({"time": 0})
    first, second = (quick_model().fit(rows).edges() for rows in (table, table.sample(frac=1, random_state=0)))
    pd.testing.assert_frame_equal(first, second, check_exact=True)
    assert not first.equals(quick_model(seed=1).fit(table).edges())


def test_a_type_without_events_and_an_empty_sequence_fit():
    sequences = list(hawkes_events(sequences=5))
    times, types = [one.times for one in sequences] + [[]], [one.types for one in sequences] + [[]]
    model = quick_model().fit(tppnri.Events.from_arrays(times, types, num_types=4, start=0, end=30))
    silent = model.edges().query("source == '3' or target == '3'")
    assert set(silent["status"]) == {"too_few_events"} and not silent["selected"].any()


def test_too_many_types_are_refused():
    events = tppnri.Events.from_arrays([np.arange(20.0)], [np.arange(20)], num_types=2001)
    with pytest.raises(tppnri.InputError, match="2,000 types at most"):
        quick_model().fit(events)


def test_a_diverged_fit_is_an_error(monkeypatch):
    monkeypatch.setattr(Trainer, "_start_from_rates", lambda self, _: self.module.log_base.data.fill_(torch.nan))
    with pytest.raises(tppnri.FitError, match="diverged"):
        quick_model().fit(hawkes_events())
