from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

import tppnri
from tests.models import DECAY, LABELS, WEIGHTS, as_model, hawkes_events, hawkes_model, paper_model
from tppnri import ops
from tppnri.evidence import calibration, correlogram, gather
from tppnri.evidence.response import response
from tppnri.ops.fitted import SparseWeights
from tppnri.report import figures


def edge(source, target, delay=1 / DECAY):
    return pd.DataFrame({"source": [source], "target": [target], "delay": delay, "selected": True})


@pytest.mark.parametrize("tick", [0.0, 0.05])
def test_the_fitted_response_is_the_kernel_and_lies_on_the_correlogram(monkeypatch, tick):
    monkeypatch.setattr(correlogram, "MOST_SOURCES", 20_000)
    weights = np.array([[0, 0.6, 0], [0, 0, 0], [0, 0, 0]])
    model = hawkes_model(weights, tick=tick)
    events = model.simulate(duration=100, sequences=400)
    evidence = gather(events, edge(0, 1), model._process)
    (profile,) = evidence.profiles
    lags = profile.observed.lags[-len(profile.response) - 1 :] - tick / 2
    assert lags[0] == pytest.approx(0) and 2 < DECAY * lags[-1] < 6
    assert profile.response == pytest.approx(-0.6 * np.diff(np.exp(-DECAY * lags)) / np.diff(lags), rel=0.05)

    bars, _, line = figures.response(model.findings_, profile).series
    assert bars.y[-len(line.y) :] == pytest.approx(line.y, abs=0.13)
    assert evidence.activity.sum() == events.num_events


def mixed_model():
    """The default variant with all that makes a response depend on other events; c has no edge to b."""
    torch.manual_seed(0)
    graph = torch.tensor([[1.0, 1, 0], [0, 1, 1], [1, 0, 1]])
    scale = torch.tensor([0.5, -2.0])
    weights = ops.DefaultWeights(torch.tensor([2.0, 1.0]), torch.rand(3, 3, 2) * scale, torch.rand(3, 2) * scale / 4)
    weights = SparseWeights.from_dense(weights._replace(response=weights.response * graph[..., None]))
    return as_model(weights, None, None, torch.zeros(3), 2.0)


@pytest.mark.parametrize("make", [mixed_model, paper_model])
def test_the_response_is_the_change_in_intensity_from_removing_the_event(make):
    model, options = make(), {"labels": LABELS, "start": -1, "end": 9}
    times, types = np.array([0, 0.4, 1, 1.3, 1.75, 2.6]), np.array([2, 1, 0, 2, 1, 2])
    events = tppnri.Events.from_arrays([times], [types], **options)
    without = tppnri.Events.from_arrays([times[types != 0]], [types[types != 0]], **options)
    found = response(model._process, events, 0, 1, 0.2, np.random.default_rng(0))
    at = 1 + found.lags[1:]
    expected = (model.intensity(events, at) - model.intensity(without, at))["b"].to_numpy()
    assert np.abs(expected).max() > 0.01
    assert found.change[1:] == pytest.approx(expected, abs=1e-5)


def test_calibration_agrees_with_the_score_command():
    model, events = hawkes_model(), hawkes_events()
    found, scored = gather(events, edge(0, 1), model._process).calibration, model.goodness_of_fit(events)
    assert (found.overall_distance, found.gain) == pytest.approx((scored.ks_statistic, scored.gain))
    assert found.distance == pytest.approx(scored.types["ks_statistic"].to_numpy())


@pytest.mark.parametrize(("sequences", "end"), [(1, 20_000), (2000, 10)])
def test_a_sample_of_the_events_tells_a_right_model_from_a_wrong_one(monkeypatch, sequences, end):
    monkeypatch.setattr(calibration, "MOST_EVENTS", 6000)
    events = hawkes_events(sequences=sequences, end=end)
    right, wrong = (gather(events, edge(0, 1), hawkes_model(w)._process).calibration for w in (WEIGHTS, WEIGHTS.T))
    assert right.counts.sum() == pytest.approx(6000, rel=0.01)
    assert right.overall_distance < 1.63 / np.sqrt(6000) < wrong.overall_distance


def test_many_rare_types_do_not_fail_a_right_model():
    rng, size = np.random.default_rng(0), 600
    events = tppnri.Events.from_trains([np.sort(rng.uniform(0, 4, rng.poisson(4))) for _ in range(size)], end=4)
    process, none = hawkes_model()._process, torch.zeros(0, dtype=torch.int64)
    weights = SparseWeights(torch.ones(2), none, none, torch.zeros(0, 2), torch.zeros(size, 2))
    fit = replace(process.fit, weights=weights, log_base=torch.zeros(size))
    process = replace(process, fit=replace(fit, time_unit=1.0, inputs=np.zeros(size, bool)), labels=events.labels)
    found = calibration.calibration(process, events, rng)
    assert found.overall_distance < 1.63 / np.sqrt(events.num_events)
