from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

import tppnri
from tests.models import (
    BASE_RATES,
    DECAY,
    LABELS,
    WEIGHTS,
    as_model,
    hawkes_model,
    hawkes_table,
    paper_model,
)
from tppnri import InputError, hawkes, ops
from tppnri.ops.fitted import SparseWeights

LOW_RATES = BASE_RATES / 13  # so that chains grow long


def read(table, **options):
    return tppnri.read_events(table, start=0, end=30, **options).relabel(LABELS)


def two_peaked_model():
    """Every response has a sharp peak at lag 0, and another near lag 1.4."""
    rate, response = torch.tensor([20.0, 1.0, 0.5]), torch.zeros(3, 3, 6)
    response[..., :3] = torch.tensor(WEIGHTS)[..., None] * torch.tensor([0.02, -1.0, 2.0])
    weights = ops.DefaultWeights(rate.repeat(2), response, torch.zeros(3, 6))
    model = as_model(SparseWeights.from_dense(weights), None, None, torch.tensor(LOW_RATES).log().float(), 1.0)
    return model, lambda lag: 0.4 * np.exp(-20 * lag) - np.exp(-lag) + np.exp(-0.5 * lag), LOW_RATES


@pytest.mark.parametrize(
    "case",
    [(hawkes_model(base_rates=LOW_RATES), lambda lag: DECAY * np.exp(-DECAY * lag), LOW_RATES), two_peaked_model()],
)
def test_table_matches_the_branching_probabilities(case):
    model, kernel, base_rates = case
    table = hawkes_table(sequences=25).sample(frac=1, random_state=0, ignore_index=True)
    types, times, sequences = table["type"].map(LABELS.index).to_numpy(), *table[["time", "sequence"]].to_numpy().T
    lags = times - times[:, None]
    terms = WEIGHTS[types][:, types] * kernel(np.abs(lags)) * (lags > 0) * (sequences == sequences[:, None])
    rates = terms.sum(0) + base_rates[types]
    parents = np.where(terms.max(0) > base_rates[types], terms.argmax(0), -1)

    result = model.explain(read(table))
    assert result["parent_row"].fillna(-1).tolist() == parents.tolist()
    np.testing.assert_allclose(result["background_share"], base_rates[types] / rates, atol=1e-5)
    np.testing.assert_allclose(result["parent_share"][parents >= 0], (terms.max(0) / rates)[parents >= 0], rtol=1e-4)
    for row, root, depth in result[["row", "root_row", "depth"]].to_numpy():
        for _ in range(depth):
            row = parents[row]
        assert row == root and parents[root] == -1
    assert result["depth"].max() >= 3


@pytest.mark.parametrize("model", [hawkes_model(inhibition=2.0), paper_model()], ids=["default", "paper"])
def test_effect_is_what_deleting_the_event_changes(model):
    table = hawkes_table(sequences=1)
    signs = set()
    for row in table.index[-6:]:
        result = model.explain(read(table), row)

        def rate(events, result=result):
            return model.intensity(read(events), [result.time])[result.type].item()

        assert result.rate == pytest.approx(rate(table), rel=1e-4)
        assert result.causes["share"].sum() + result.background_share == pytest.approx(1, abs=2e-3)
        for cause in pd.concat([result.causes.head(2), result.causes.tail(2)]).itertuples():
            assert cause.effect == pytest.approx(rate(table) - rate(table.drop(cause.row)), abs=1e-4 * result.rate)
            signs.add(np.sign(cause.effect))
    assert signs == {-1, 1}


@pytest.mark.parametrize("model", [hawkes_model(base_rates=BASE_RATES / 1e4), paper_model(readout_scale=20.0)])
def test_one_event_agrees_with_the_table(model, monkeypatch):
    monkeypatch.setattr("tppnri.causes.tables.FIRST_BLOCK", 1)
    events = read(hawkes_table(sequences=3))
    table = model.explain(events)
    deepest = table.loc[table["depth"].idxmax()]
    result = model.explain(events, deepest["row"])
    assert len(result.chain) == deepest["depth"] + 1 > 1
    assert result.chain["row"].iloc[[0, -2]].tolist() == [deepest["root_row"], deepest["parent_row"]]
    assert result.causes["row"][0] == deepest["parent_row"]
    assert result.causes["share"][0] == pytest.approx(deepest["parent_share"], rel=1e-4)


@pytest.mark.parametrize("model", [hawkes_model(), paper_model()], ids=["default", "paper"])
def test_working_in_pieces_changes_nothing(model, monkeypatch):
    events = read(hawkes_table(sequences=3))
    whole = model.explain(events)
    monkeypatch.setattr("tppnri.causes.additive.EVENTS_PER_CALL", 7)
    monkeypatch.setattr("tppnri.causes.left_out.VALUES_PER_CALL", 1000)
    monkeypatch.setattr("tppnri.forecasting.process.VALUES_PER_CALL", 2)
    pd.testing.assert_frame_equal(model.explain(events), whole)


def test_a_parent_is_never_in_the_same_tick():
    table = hawkes_table().assign(time=lambda table: np.floor(table["time"] * 4) / 4)
    result = hawkes_model(tick=0.25).explain(read(table, tick=0.25)).dropna()
    assert len(result) > 50
    assert (table["time"][result["parent_row"]].to_numpy() < result["time"]).all()


def test_history_is_explained_and_inputs_have_no_cause():
    events = read(hawkes_table(sequences=2))
    model, history = hawkes_model(inputs=["b"]), replace(events, scored=events.times > 15)
    result = model.explain(history)
    pd.testing.assert_frame_equal(result, model.explain(events))
    inputs = result.query("type == 'b'")
    assert inputs["parent_row"].isna().all() and (inputs["background_share"] == 1).all()
    assert "b" in set(result["parent_type"])
    assert model.explain(events, inputs["row"].iloc[-1]).causes.empty


def test_a_model_without_edges_blames_nothing():
    model, events = hawkes_model(weights=0 * WEIGHTS), read(hawkes_table(sequences=1))
    assert model.explain(events)["depth"].max() == 0
    assert len(model.explain(events, 0).chain) == len(paper_model().explain(events, 0).chain) == 1
    with pytest.raises(InputError, match="Row 9999 holds no events"):
        model.explain(events, 9999)


def test_shares_are_the_chances_of_being_the_true_parent():
    drawn = hawkes.simulate(WEIGHTS, BASE_RATES, 30, sequences=200, kernel=hawkes.Exponential(DECAY))
    result = hawkes_model().explain(read(drawn.events.assign(type=np.array(LABELS)[drawn.events["type"]])))
    assert result["background_share"].mean() == pytest.approx((drawn.parents < 0).mean(), abs=0.015)
    right = (result["parent_row"] == drawn.parents).dropna()
    assert right.mean() == pytest.approx(result["parent_share"].mean(), abs=0.025)
