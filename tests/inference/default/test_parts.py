import itertools

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.optimize import nnls

import tppnri
from tppnri.inference.default import observations
from tppnri.inference.default.intensity import Intensity
from tppnri.inference.default.observations import Observations
from tppnri.inference.default.sparse_fit import sparse_fit
from tppnri.inference.default.structure import within_means
from tppnri.inference.default.term import EDGE, Term
from tppnri.inference.default.timescales import Timescales
from tppnri.inference.options import FitOptions
from tppnri.ops.traces import Candidates

WINDOWS = pd.DataFrame({"sequence": [0, 0, 1, 2, 2], "start": [5, 40, 0, 30, 90], "end": [30, 100, 60, 35, 100]})


@pytest.fixture(params=[0, 1], ids=["continuous", "ticks"])
def observed(request, monkeypatch):
    monkeypatch.setattr(observations, "EVENTS_AT_ONCE", 50)
    rng, tick = np.random.default_rng(0), request.param
    time = rng.uniform(0, 59, 200) // 1 if tick else rng.uniform(0, 59, 200)
    table = pd.DataFrame({"sequence": rng.integers(3, size=200), "time": time, "type": rng.integers(3, size=200)})
    events = tppnri.read_events(table, windows=WINDOWS, tick=tick)
    timescales = Timescales(events, None)
    return events, timescales, Observations(events, timescales, FitOptions.with_nothing_known(3))


def test_the_exposure_is_the_integral_of_each_trace_over_the_windows(observed):
    events, timescales, data = observed
    windows = events.windows
    rate, expected = timescales.rate.numpy() / timescales.time_unit, np.zeros((3, 16))
    for sequence, time, kind in zip(events.sequences, events.times + events.tick, events.types, strict=True):
        own = (windows.sequences == sequence) & (windows.ends > time)
        for start, end in zip(windows.starts[own], windows.ends[own], strict=True):
            expected[kind] += (np.exp(-rate * max(start - time, 0)) - np.exp(-rate * (end - time))) / rate
    np.testing.assert_allclose(data.exposure[:4] * timescales.time_unit, [*expected, expected.sum(0)], rtol=1e-5)


def test_sampled_times_integrate_the_traces_too(observed):
    *_, data = observed
    samples = data.sample(torch.tensor([1]))
    sampled = samples.collect(Candidates(torch.arange(5), torch.ones(5).long()), samples.duration)[0]
    assert float(samples.duration.sum()) == pytest.approx(float(data.durations.sum()), rel=1e-3)
    np.testing.assert_allclose(sampled[:, 10:], data.exposure[:5, 10:], rtol=0.03, atol=0.01)


def test_the_prior_on_a_base_rate_fades_among_many_events():
    """Otherwise every source is followed by a shortfall, which passes for slow inhibition."""
    count = 2_000_000
    times = np.sort(np.random.default_rng(0).uniform(0, 1000, count))
    events = tppnri.Events.from_arrays([times], [np.arange(count) % 2], start=0, end=1000)
    data = Observations(events, Timescales(events, None), FitOptions.with_nothing_known(2))
    expected = Intensity.constant(data).with_better_base(5).shared * data.durations.sum()
    assert (expected - data.counts).abs().max() < 0.1 * (count / 2) ** 0.5


def test_structure_cannot_give_a_target_more_events_than_it_has():
    counts = torch.full((50,), 100.0, dtype=torch.float64)
    term = Term.start(False, Candidates.for_each(torch.arange(50).expand(2, 50)), counts)
    target = term.target[term.kind == EDGE]
    odds = torch.where(target == 0, 3.0, -3.0).double()  # edges of 0.1 from nearly all 49 sources, or from a few
    lowered = within_means(term, odds, torch.zeros_like(odds), counts)
    assert 1 < 0.1 * lowered[target == 0].sigmoid().sum() < 1.3
    assert (lowered[target == 1] == -3).all()


def test_the_search_for_atoms_mostly_finds_the_best_of_all_subsets():
    rng, costs, ridge = np.random.default_rng(0), np.array([0, 1, 1, 1, 1, 1.0]), np.full(6, 0.01)
    atoms, roots, pull = rng.random((6, 8)), rng.normal(size=(60, 8, 8)), 6 * rng.normal(size=(60, 8)) + 3
    curvature = roots @ roots.swapaxes(1, 2)

    def best(pull, curvature):
        full, mixes = atoms @ curvature @ atoms.T + np.diag(ridge), [(0.0, np.zeros(8))]
        for chosen in map(list, itertools.chain(*(itertools.combinations(range(6), size) for size in range(1, 7)))):
            factor = np.linalg.cholesky(full[np.ix_(chosen, chosen)])
            weights = nnls(factor.T, np.linalg.solve(factor, atoms[chosen] @ pull))[0]
            mixes.append((weights @ atoms[chosen] @ pull / 2 - costs[chosen].sum(), weights @ atoms[chosen]))
        return max(mixes, key=lambda mix: mix[0])[1]

    found, paid = sparse_fit(pull, curvature, atoms, ridge, costs, 0.0)
    assert np.isclose(found, list(map(best, pull, curvature)), rtol=0.01).all(1).mean() > 0.9
    assert {0, 1, 2} <= set(paid)
