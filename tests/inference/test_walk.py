from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

import tppnri
from tests.models import LABELS, hawkes_model, hawkes_table, paper_model
from tppnri.inference import walk
from tppnri.ops.fitted import SparseWeights


@pytest.mark.parametrize("tick", [0.0, 0.25])
@pytest.mark.parametrize(
    "make", [lambda tick: hawkes_model(inhibition=2.0, tick=tick), lambda tick: paper_model(tick=tick)]
)
def test_cutting_long_sequences_changes_nothing(monkeypatch, make, tick):
    table = hawkes_table(sequences=4).query("sequence != 2 or time < 3")
    if tick:
        table = table.assign(time=table["time"] // tick * tick)
    events, model = tppnri.read_events(table, start=0, end=30, tick=tick).relabel(LABELS), make(tick)
    windows = events.windows.without(np.array([0.0, 14.0]), np.array([6.0, 21.0]))
    events = replace(events, windows=windows, scored=(events.times >= 21) | (np.abs(events.times - 9.9) < 3.9))
    times = [-1, *events.times[::5], 17, 40]
    whole, rates, ahead = model.goodness_of_fit(events), model.intensity(events, times), model.predict(events).types
    monkeypatch.setattr(walk, "EVENTS_PER_CALL", 7)
    assert model.score(events) == pytest.approx(whole.log_likelihood, rel=1e-5)
    pd.testing.assert_frame_equal(model.goodness_of_fit(events).types, whole.types, rtol=1e-3)
    pd.testing.assert_frame_equal(model.intensity(events, times), rates, rtol=1e-4)
    pd.testing.assert_frame_equal(model.predict(events).types, ahead, rtol=1e-4)


def test_the_reference_backend_answers_as_the_kernels_do():
    model = hawkes_model(inhibition=2.0, start_hidden=torch.tensor([[1.0, 0], [0, 0], [0.5, 0]]))
    events = tppnri.read_events(hawkes_table(sequences=2), start=0, end=30)

    def answers():
        tables = model.goodness_of_fit(events).types, model.intensity(events, [0.1, 7]), model.predict(events).types
        return *tables, model.explain(events)

    on_kernels = answers()
    model.backend = "reference"
    for found, expected in zip(on_kernels, answers(), strict=True):
        pd.testing.assert_frame_equal(found, expected, rtol=1e-3)


def test_every_call_takes_as_many_types_as_no_square_array_could():
    """A ring, in which an event has half a child of the next type."""
    types, model = 200_000, hawkes_model()
    source, response = torch.arange(types), torch.tensor([0.5, 0]).expand(types, 2)
    weights = SparseWeights(torch.ones(2), source, (source + 1) % types, response, torch.zeros(types, 2))
    fields = {"log_base": torch.full((types,), 0.001).log(), "inputs": np.zeros(types, bool), "time_unit": 1.0}
    fit = replace(model.record_.fit, weights=weights, **fields)
    model._record = replace(model.record_, fit=fit, labels=tuple(map(str, range(types))))

    events = model.simulate(50, without_edges=[("0", "1")])
    assert events.num_events == pytest.approx(200 * (2 * 50 - 2), rel=0.05)
    explained = model.explain(events).dropna()
    assert len(explained) == pytest.approx(events.num_events / 2, rel=0.05)
    assert ((explained["type"].cat.codes - explained["parent_type"].cat.codes) % types == 1).all()
    rate = 200 + 0.5 * np.exp(events.times - 50).sum()
    assert model.intensity(events, [50]).to_numpy().sum() == pytest.approx(rate, rel=1e-4)
    assert model.predict(events).sequences["median_wait"][0] == pytest.approx(np.log(2) / rate, rel=0.01)
    poisson = np.log(events.num_events / (50 * types)) - 1
    assert model.score(events) > poisson + 1
