import numpy as np
import pytest
import torch
from scipy import optimize, stats

import tppnri
from tests.models import BASE_RATES, DECAY, LABELS, WEIGHTS, hawkes_events, hawkes_intensity, hawkes_model, paper_model
from tppnri.forecasting.scoring import _test_exponential
from tppnri.inference import walk

SELF_ONLY = np.diag(np.diag(WEIGHTS))


def hawkes_terms(events, end):
    """The intensity at each event, and each type's integral."""
    own = [hawkes_intensity(one.times, one.types, one.times)[np.arange(one.num_events), one.types] for one in events]
    spent = -np.expm1(-DECAY * (end - events.times))
    return np.concatenate(own), BASE_RATES * end * len(events) + spent @ WEIGHTS[events.types]


def test_score_is_the_log_likelihood_per_event_in_the_users_unit():
    events = hawkes_events()
    intensities, integrals = hawkes_terms(events, 30)
    expected = (np.log(intensities).sum() - integrals.sum()) / events.num_events
    result = hawkes_model().goodness_of_fit(events)
    assert hawkes_model().score(events) == pytest.approx(expected, abs=1e-5)
    assert result.log_likelihood == pytest.approx(expected, abs=1e-5)
    assert result.types["expected"].to_numpy() == pytest.approx(integrals, rel=1e-5)


@pytest.mark.parametrize("model", [hawkes_model(), paper_model()])
def test_a_history_makes_two_parts_add_up_to_the_whole(model):
    table = hawkes_events(sequences=3).to_frame()
    early = tppnri.read_events(table[table["time"] < 20], start=0, end=20)
    late = tppnri.read_events(table[table["time"] >= 20], start=20, end=30)
    parts = model.score(early) * early.num_events + model.score(late, history=early) * late.num_events
    assert parts / len(table) == pytest.approx(model.score(tppnri.read_events(table, start=0, end=30)), abs=1e-5)


def test_rescaling_accepts_the_true_model_on_short_sequences_and_names_the_type_that_misfits():
    events = hawkes_events(sequences=1500, end=4.0)
    assert hawkes_model().goodness_of_fit(events).types["p_value"].min() > 0.01
    wrong = hawkes_model(WEIGHTS * [1, 0.5, 1]).goodness_of_fit(events).types.set_index("type")["p_value"]
    assert wrong["b"] < 1e-6 < 0.01 < wrong[["a", "c"]].min()


def test_the_model_without_edges_has_its_best_rates():
    events = hawkes_events(sequences=5)
    no_edges = hawkes_model(SELF_ONLY)
    expected = no_edges.goodness_of_fit(events).types["expected"]
    own = np.concatenate([no_edges.intensity(one, one.times).to_numpy() for one in events])
    best = 0.0
    for kind in range(3):
        shape = own[events.types == kind, kind]

        def loss(x, shape=shape, kind=kind):
            return x[0] * expected[kind] + x[1] * events.observed_time - np.log(x[0] * shape + x[1]).sum()

        best -= optimize.minimize(loss, [1.0, 0.1], bounds=[(1e-9, None)] * 2).fun
    result = hawkes_model().goodness_of_fit(events)
    assert result.no_edge_log_likelihood == pytest.approx(best / events.num_events, abs=1e-4)
    assert result.no_edge_log_likelihood > no_edges.score(events) + 0.1
    assert result.gain > 0.05


def test_edges_that_only_stand_in_for_base_rates_gain_nothing():
    events = hawkes_events(SELF_ONLY, sequences=100)
    assert hawkes_model(WEIGHTS * 0.2 + SELF_ONLY * 0.8, BASE_RATES * [1, 0.3, 1]).goodness_of_fit(events).gain < 0


def test_groups_of_sequences_change_nothing(monkeypatch):
    events, model = hawkes_events(), paper_model()
    whole = model.goodness_of_fit(events)
    monkeypatch.setattr(walk, "VALUES_PER_CALL", 3 * 8 * 7)
    assert model.goodness_of_fit(events)[:-1] == pytest.approx(whole[:-1], rel=1e-6)


def test_inputs_are_not_scored():
    events = hawkes_events()
    intensities, integrals = hawkes_terms(events, 30)
    driven = events.types > 0
    model = hawkes_model(inputs=["a"])
    expected = (np.log(intensities[driven]).sum() - integrals[1:].sum()) / driven.sum()
    assert model.score(events) == pytest.approx(expected, abs=1e-5)
    assert model.goodness_of_fit(events).types["type"].tolist() == ["b", "c"]


def test_a_sequence_has_its_own_base_rates_and_an_unseen_one_the_shared():
    own_rates = torch.tensor(BASE_RATES * 3 * 10).log().float()[None]
    model = hawkes_model(sequence_labels=["busy"], sequence_log_base=own_rates)
    events = tppnri.Events.from_arrays(
        [[], []], [[], []], labels=LABELS, sequence_labels=["new", "busy"], start=0, end=1
    )
    assert model.intensity(events, 0.5).to_numpy() == pytest.approx(np.outer([1, 10], BASE_RATES), rel=1e-5)


def test_an_empty_sequence_adds_its_integral():
    alone = tppnri.Events.from_arrays([[1.0]], [[0]], labels=LABELS, start=0, end=5)
    with_empty = tppnri.Events.from_arrays([[1.0], []], [[0], []], labels=LABELS, start=0, end=5)
    assert hawkes_model().score(with_empty) == pytest.approx(hawkes_model().score(alone) - 5 * BASE_RATES.sum())


def test_an_unseen_label_is_named():
    with pytest.raises(tppnri.InputError, match="'newcomer'"):
        hawkes_model().score(hawkes_events().to_frame().replace({"c": "newcomer"}))


def test_the_rescaling_test_agrees_with_scipys_exact_one():
    rng = np.random.default_rng(0)
    samples = [rng.exponential(1 + stretch / n**0.5, n) for n in (1, 7, 99, 100, 300, 5000) for stretch in range(6)]
    statistics, p_values = _test_exponential([*samples, np.zeros(0)])
    exact = [stats.kstest(sample, "expon", method="exact") for sample in samples]
    assert statistics[:-1] == pytest.approx([result.statistic for result in exact])
    assert p_values[:-1] == pytest.approx([result.pvalue for result in exact], abs=2e-4)
    assert p_values[:-1] == pytest.approx([result.pvalue for result in exact], rel=0.1)
    assert np.isnan([statistics[-1], p_values[-1]]).all()
