"""Steps, checked against what a plain walk over them finds."""

import numpy as np
import pandas as pd
import pytest

from tppnri.events import Events
from tppnri.readers import read_events


def walk(events, seed=0):
    """A Hawkes log-likelihood of each sequence, taken one step at a time."""
    steps = [field.numpy() for field in events.steps(seed=seed)]
    totals = []
    for first, stop in zip(steps[4][:-1], steps[4][1:], strict=True):
        total = drive = 0.0
        for dt, observed, scored, applied in zip(*(field[first:stop] for field in steps[:4]), strict=True):
            total -= observed * (0.3 * dt + drive * (1 - np.exp(-dt)))
            drive *= np.exp(-dt)
            total += np.log(0.3 + drive) * (1 + scored) if scored >= 0 else 0
            drive = 0.9 * drive + 0.1 * (1 + applied) if applied >= 0 else drive
        totals.append(total)
    return np.array(totals)


def random_events(seed, tick, sequences=6):
    rng = np.random.default_rng(seed)
    size = 30 * sequences
    times = rng.uniform(0, 20, size)
    frame = pd.DataFrame(
        {
            "sequence": rng.integers(sequences, size=size),
            "time": np.floor(times / tick) * tick if tick else times,
            "type": rng.integers(4, size=size),
        }
    )
    windows = pd.DataFrame(
        [(k, start, end) for k in range(sequences + 1) for start, end in [(2, 7), (9 + k % 3, 21)]],
        columns=["sequence", "start", "end"],
    )
    return frame, windows


def test_continuous_events_take_one_step_each_and_the_window_one_more():
    steps = Events.from_arrays([[1.5, 0.0], []], [[1, 0], []], start=[0, 1], end=4).steps(time_unit=0.5)
    assert steps.dt.tolist() == [0, 3, 5, 6]
    assert steps.scored.tolist() == steps.applied.tolist() == [0, 1, -1, -1]
    assert steps.observed.all()
    assert steps.offsets.tolist() == [0, 3, 4]


def test_history_and_gaps_between_windows_are_not_observed():
    frame = pd.DataFrame({"time": [1, 3, 5, 8], "type": list("abab")})
    events = read_events(frame, windows={"start": [2, 7], "end": [4, 9]})
    steps = events.steps()
    assert steps.dt.tolist() == [0, 1, 1, 1, 1, 2, 1, 1]
    assert steps.observed.int().tolist() == [0, 0, 1, 1, 0, 0, 1, 1]
    assert steps.scored.tolist() == [-1, -1, 1, -1, -1, -1, 1, -1]
    assert events.step_events().tolist() == [0, -1, 1, -1, 2, -1, 3, -1]


@pytest.mark.parametrize("tick", [0, 0.1, 1])
@pytest.mark.parametrize("seed", range(3))
def test_events_are_scored_inside_their_tick_and_applied_at_its_end(tick, seed):
    frame, windows = random_events(seed, tick)
    events = read_events(frame, windows=windows)
    steps, index = events.steps(seed=seed), events.step_events(seed)
    assert events.tick == pytest.approx(tick)
    assert steps.dt[steps.observed].sum() == pytest.approx(
        (windows["end"] - windows["start"]).sum(), abs=7 * tick + 1e-9
    )
    assert steps.dt[steps.observed].sum() == pytest.approx(events.observed_time)
    scores, applies = steps.scored.numpy() >= 0, steps.applied.numpy() >= 0
    assert sorted(index[scores]) == np.flatnonzero(events.scored).tolist()
    assert sorted(index[applies]) == list(range(events.num_events))
    assert steps.observed[scores].all()
    at = events.timeline(seed).times
    assert at[applies] == pytest.approx(events.times[index[applies]] + tick)
    into = at[scores] - events.times[index[scores]]
    assert ((into >= 0) & (into <= tick)).all()
    assert (frame["time"].to_numpy()[events.rows] == events.times).all()


def test_scoring_points_are_uniform_and_ties_apply_in_either_order():
    events = Events.from_arrays([[3, 3]] * 2000, [[0, 1]] * 2000, start=0, end=5)
    timeline = events.timeline(1)
    counts = np.histogram(timeline.times[timeline.scores], bins=4, range=(3, 4))[0]
    assert counts == pytest.approx([1000] * 4, abs=110)
    assert events.types[timeline.events[timeline.applies][::2]].mean() == pytest.approx(0.5, abs=0.045)
    assert not np.array_equal(events.timeline(2).times, timeline.times)


def test_tied_events_do_not_see_each_other_without_a_tick():
    steps = Events.from_arrays([[1.0, 1.0]], [[0, 1]], start=0, end=2, tick=0).steps()
    assert (steps.scored >= 0).tolist() == [True, True, False, False, False]
    assert (steps.applied >= 0).tolist() == [False, False, True, True, False]


@pytest.mark.parametrize("seed", range(4))
def test_rows_labels_and_the_clock_change_no_step(seed):
    frame, _ = random_events(seed, 1)
    other = frame.sample(frac=1, random_state=seed)
    other = other.assign(type=3 - other["type"], sequence=5 - other["sequence"], time=other["time"] * 60 + 1.7e9)
    one, two = read_events(frame).steps(), read_events(other)[::-1].steps(time_unit=60)
    assert two.dt.numpy() == pytest.approx(one.dt.numpy(), abs=1e-7)
    for mine, theirs in ((one.scored, two.scored), (one.applied, two.applied)):
        assert mine.tolist() == [3 - kind if kind >= 0 else -1 for kind in theirs.tolist()]


def test_later_events_change_no_earlier_step():
    times, types = np.repeat(np.arange(12), 3), np.random.default_rng(0).integers(3, size=36)
    types[:9] = np.repeat([2, 0, 1], 3)
    short, long = (Events.from_arrays([times[:size]], [types[:size]], start=0, end=12).steps() for size in (24, 36))
    assert short.applied[:48].tolist() == long.applied[:48].tolist()
    assert short.dt[:48].tolist() == long.dt[:48].tolist()


@pytest.mark.parametrize("tick", [0, 0.1, 1])
@pytest.mark.parametrize("given", [True, False])
def test_selecting_cutting_and_splitting_keep_the_likelihood(tick, given):
    frame, windows = random_events(1, tick)
    events = read_events(frame, windows=windows) if given else read_events(frame, span="own")
    whole = walk(events)
    assert walk(events[[4, 1]]) == pytest.approx(whole[[4, 1]])
    assert walk(Events.collate(list(events))) == pytest.approx(whole)
    for length in (1, 7, 100):
        pieces = events.cut(length)
        owners = [events.sequence_labels.index(label) for label in pieces.sequence_labels]
        assert np.bincount(owners, walk(pieces)) == pytest.approx(whole)
    train, validation = events.split(0.3, 0)
    assert walk(train) + walk(validation) == pytest.approx(whole)
    assert validation.observed_time == pytest.approx(0.3 * events.observed_time, abs=len(events) * tick + 1e-9)
    assert walk(validation.with_history(train)) == pytest.approx(walk(validation))
    train, validation = events.split(0.3, 0, by="sequence")
    assert sorted([*walk(train), *walk(validation)]) == pytest.approx(sorted(whole))


def test_history_joined_later_is_the_same_as_history_read_with_the_events():
    frame, _ = random_events(2, 0)
    earlier, later = (
        read_events(frame[mask], start=a, end=a + 10) for mask, a in ((frame.time < 10, 0), (frame.time >= 10, 10))
    )
    assert walk(later.with_history(earlier[::-1])) == pytest.approx(walk(read_events(frame, start=10, end=20)))


def test_pieces_carry_only_the_history_that_was_asked_for():
    events = Events.from_arrays([np.arange(12.0)], [[0, 1] * 6], start=0, end=12)
    assert events.cut(4, history=2.5)[1].times.tolist() == [2, 3, 4, 5, 6, 7]
    assert events.cut(4, max_history=1)[2].scored.tolist() == [False, True, True, True, True]
    assert events.cut(4, history=0).windows.durations.tolist() == [4, 4, 4]
