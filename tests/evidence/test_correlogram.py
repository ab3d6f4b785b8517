import numpy as np
import pandas as pd
import pytest

import tppnri
from tppnri.evidence.correlogram import correlogram


def test_whole_ticks_are_counted_as_by_hand():
    rng = np.random.default_rng(0)
    times, types = rng.integers(0, 60, (2, 80)), rng.integers(0, 2, (2, 80))
    events = tppnri.Events.from_arrays(list(times + 1.7e9), list(types), start=1.7e9, end=1.7e9 + 60)
    found = correlogram(events, 0, 1, reach=9, rng=rng)
    lags = (found.lags[1:] + found.lags[:-1]) / 2
    assert lags.tolist() == list(range(-3, 10))

    def by_hand(lag):
        asked = [(row, time + lag) for row in (0, 1) for time in times[row][types[row] == 0] if 0 <= time + lag < 60]
        return np.mean([np.sum(times[row][types[row] == 1] == time) for row, time in asked]) if lag else np.nan

    np.testing.assert_allclose(found.rate, [by_hand(lag) for lag in lags])


@pytest.mark.parametrize("tick", [None, 0.01])
def test_independent_types_are_flat_whatever_was_not_observed(tick):
    """Without the correction for observed time, rates would fall with the lag: windows are as short as the reach."""
    rng, starts = np.random.default_rng(1), np.arange(400) * 3.0
    times = np.repeat(starts, 30) + rng.uniform(0, 2, 400 * 30)
    table = pd.DataFrame({"time": times, "type": rng.choice(["a", "b"], len(times), p=[1 / 3, 2 / 3]), "sequence": 0})
    windows = pd.DataFrame({"sequence": 0, "start": starts, "end": starts + 2})
    found = correlogram(tppnri.read_events(table, windows=windows, tick=tick), 0, 1, reach=2, rng=rng)
    assert found.usual_rate == pytest.approx(10, rel=0.03)
    assert np.isnan(found.rate).sum() == 1
    assert found.rate[~np.isnan(found.rate)] == pytest.approx(10, rel=0.1)


def test_dense_events_are_subsampled_without_bias():
    rng = np.random.default_rng(2)
    events = tppnri.Events.from_trains([np.sort(rng.uniform(0, 100, 50_000)) for _ in range(2)], end=100)
    found = correlogram(events, 0, 1, reach=10, rng=rng)
    assert found.sources < 100
    assert np.nanmean(found.rate) == pytest.approx(500, rel=0.02)
