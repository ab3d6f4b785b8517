"""Ticks, spans and outages, on times whose clock and windows are known."""

import numpy as np
import pandas as pd
import pytest

from tppnri.events import Events
from tppnri.readers import read_events


def read(times, sequences=0, types=None, **options):
    types = np.arange(len(times)) % 2 if types is None else types
    return read_events(pd.DataFrame({"time": times, "type": types, "sequence": sequences}), **options)


def codes(events):
    return {notice.code for notice in events.notices}


@pytest.mark.parametrize(
    ("tick", "origin", "digits"),
    [
        (1, 0, 0),
        (60, 1.7e9 + 7, 0),
        (5e-5, 0, 5),
        (1e-3, 1.7e9, 3),
        (0.1, -3, 18),
        (1 / 3600, 0, 18),
        (1 / 30, 0, 4),
        (1e6, 1.7e18, 0),
    ],
)
def test_the_tick_is_the_grid_of_tied_times(tick, origin, digits):
    counts = np.random.default_rng(0).integers(20_000, size=2000)
    events = read(np.round(origin + counts * tick, digits))
    assert events.tick == pytest.approx(tick, rel=1e-4)
    assert "rounded" not in codes(events)


def test_without_ties_or_without_a_grid_time_is_continuous():
    times = np.random.default_rng(0).uniform(0, 100, 500)
    assert read(np.arange(100)).tick == 0
    assert read(np.tile(np.arange(100), 2), np.repeat([0, 1], 100)).tick == 0
    assert read(np.append(times, times[:30])).tick == 0


def test_one_tie_does_not_make_a_coarse_tick():
    assert read([0, 0, 5]).tick == 1
    assert read([100, 100, 200, 200, 250.25]).tick == 0.25


def test_a_stray_fine_time_does_not_hide_the_clock():
    events = read(np.append(np.repeat(np.arange(50), 2), 12.3456))
    assert (events.tick, (events.times == 12).sum()) == (1, 3)
    assert "rounded" in codes(events)


def test_a_given_tick_rounds_times_down_and_never_reverses_them():
    events = read([59, 61, 119.9, 120, 200], tick=60)
    assert events.times.tolist() == [0, 60, 60, 120, 180]
    assert (events.observed_time, events.num_scored) == (240, 5)


def test_exact_float32_times_are_accepted():
    times = np.float32(np.random.default_rng(0).integers(50, size=200))
    assert Events.from_arrays([times], [np.arange(200) % 2]).tick == 1
    assert Events.from_arrays([times / 10], [np.arange(200) % 2]).tick == pytest.approx(0.1)


@pytest.mark.parametrize("length", [2, 5, 200])
def test_devices_on_one_clock_share_their_span(length):
    rng = np.random.default_rng(0)
    events = read(rng.uniform(0, 100, 100 * length), np.arange(100 * length) % 100)
    assert events.reading["span"] == "shared"
    assert events.observed_time == pytest.approx(100 * np.ptp(events.times))


def test_busy_devices_on_a_coarse_clock_share_their_span():
    rng = np.random.default_rng(0)
    assert read(rng.integers(30, size=4000), np.arange(4000) % 10).reading["span"] == "shared"


@pytest.mark.parametrize("layout", ["cases", "runs from zero", "cut short"])
def test_sequences_that_begin_and_end_get_their_own_span(layout):
    rng = np.random.default_rng(0)
    times = rng.exponential(rng.uniform(0.2, 1, (80, 1)), (80, 40)).cumsum(1)
    times += {"cases": rng.uniform(0, 500, (80, 1)), "runs from zero": -times[:, :1], "cut short": 0}[layout]
    events = read(times.ravel(), np.repeat(np.arange(80), 40))
    assert (events.reading["span"], events.num_scored) == ("own", 80 * 39)
    assert events.observed_time == pytest.approx(np.ptp(times, axis=1).sum())
    assert "never_scored" not in codes(events)
    assert ("brief_sequences" in codes(read(times.ravel(), np.repeat(np.arange(80), 40), start=0))) == (
        layout == "cases"
    )


def test_an_outage_is_not_silence():
    times = np.random.default_rng(0).uniform(0, 1000, 3000)
    times[times > 900] += 500
    events = read(times, np.arange(3000) % 3)
    assert events.observed_time == pytest.approx(3000, rel=0.01)
    assert (events.num_scored, codes(events)) == (3000, {"outage"})
    assert read(times, outages="keep").observed_time == np.ptp(times)


@pytest.mark.parametrize("seed", range(5))
def test_bursts_are_not_outages(seed):
    rng = np.random.default_rng(seed)
    times = (rng.uniform(0, 1e5, (300, 1)) + rng.exponential(1, (300, 10))).ravel()
    assert read(times).observed_time == np.ptp(times)


def test_nights_between_trading_hours_are_not_silence():
    rng = np.random.default_rng(0)
    assert read(24 * rng.integers(20, size=20_000) + rng.uniform(9, 17, 20_000)).observed_time == pytest.approx(
        160, rel=0.01
    )


def test_closed_days_are_not_silence_but_quiet_days_are():
    rng = np.random.default_rng(0)
    days = pd.bdate_range("2024-01-01", periods=100)
    events = read(days[rng.integers(100, size=1500)], types=rng.integers(30, size=1500))
    assert (events.tick, events.observed_time) == (86400, 100 * 86400)
    assert {"closed", "ties"} <= codes(events)
    quiet = read(rng.integers(1000, size=1500), types=rng.integers(30, size=1500))
    assert quiet.observed_time == np.ptp(quiet.times) + 1
