import pickle

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

from tppnri.errors import InputError
from tppnri.events import Events

TIMES, TYPES = [[0.0, 0.5, 2.0], [], [1.0]], [[0, 1, 0], [], [2]]


def contents(events):
    return events.times.tolist(), events.types.tolist(), events.offsets.tolist(), events.windows.durations.tolist()


def test_every_constructor_gives_the_same_events():
    padded = torch.tensor([[0, 0.5, 2], [9, 9, 9], [1, 9, 9]]), torch.tensor([[0, 1, 0], [3, 3, 3], [2, 3, 3]])
    window = {"start": 0, "end": 3}
    for events in (
        Events.from_arrays(TIMES, TYPES, **window),
        Events.from_padded(*padded, lengths=[3, 0, 1], **window),
        Events.from_padded(*padded, mask=padded[1] != 3, **window),
        Events.from_padded(*padded, pad=3, **window),
        Events.from_gaps([[0, 0.5, 1.5], [], [1]], TYPES, **window),
        Events.from_trains([[[0, 2], [0.5], []], [[], [], []], [[], [], np.array([1])]], **window),
    ):
        assert contents(events) == ([0, 0.5, 2, 1], [0, 1, 0, 2], [0, 3, 3, 4], [3, 3, 3])
        assert (len(events), events.num_scored, events.counts.tolist()) == (3, 4, [2, 1, 1])


def test_without_an_end_gaps_and_trains_stop_at_their_last_event():
    assert contents(Events.from_trains([np.array([1.0, 4.0]), np.array([2.0])])) == ([1, 2, 4], [0, 1, 0], [0, 3], [4])
    assert Events.from_gaps([[1, 2], [4]], [[0, 1], [1]]).windows.durations.tolist() == [3, 4]
    assert Events.from_gaps([[0, 2], [0, 1]], [[0, 1], [1, 0]]).scored.tolist() == [False, True, False, True]


def test_sequences_without_any_event_keep_their_windows():
    events = Events.from_arrays([[], []], [[], []], num_types=3, start=1, end=[2, 4])
    assert events.steps().dt.tolist() == [1, 3]
    assert events.cut(5).observed_time == 4
    assert events[:0].steps().offsets.tolist() == [0]


def test_a_data_loader_batches_events():
    events = pickle.loads(pickle.dumps(Events.from_arrays(TIMES, TYPES, start=0, end=3)))
    batches = list(DataLoader(events, batch_size=2, collate_fn=Events.collate))
    assert [contents(batch) for batch in batches] == [contents(events[:2]), contents(events[torch.tensor([2])])]
    assert contents(events[np.array([False, False, True])]) == contents(events[-1])
    assert events.to("meta")[:2].steps().dt.device.type == "meta"


def test_many_sequences_are_split_whole_whatever_their_order():
    rng = np.random.default_rng(0)
    times, types = rng.uniform(0, 1, (200, 3)), rng.integers(2, size=(200, 3))
    held = [Events.from_arrays(times[::way], types[::way], start=0, end=1).split(0.2, 3)[1] for way in (1, -1)]
    assert len(held[0]) == 40
    assert sorted(held[0].times) == sorted(held[1].times)


def test_sequences_too_short_to_split_in_time_are_split_whole():
    train, validation = Events.from_arrays([[0, k] for k in range(1, 11)], [[0, 1]] * 10).split(0.2, 0)
    assert (train.num_scored, validation.num_scored) == (8, 2)


def test_relabel_renumbers_and_names_an_unseen_label():
    events = Events.from_arrays([[1, 2]], [[0, 1]], labels=["a", "b", "silent"])
    assert events.relabel(["c", "b", "a"]).types.tolist() == [2, 1]
    with pytest.raises(InputError, match="not seen: 'b'"):
        events.relabel(["a", "c"])


def test_history_must_come_first_and_belong_to_the_same_sequences():
    events = Events.from_arrays([[1, 5]], [[0, 1]])
    with pytest.raises(InputError, match="goes on until 5"):
        events.with_history(events)
    with pytest.raises(InputError, match="none of the sequences"):
        events.with_history(Events.from_arrays([[0]], [[0]], sequence_labels=["other"]))


def test_an_event_that_float32_rounds_past_the_end_is_inside():
    assert Events.from_arrays([np.float32([0.05, 0.1])], [[0, 1]], start=0, end=0.1).num_scored == 2


@pytest.mark.parametrize(
    ("times", "types", "options", "message"),
    [
        ([[1, np.nan]], [[0, 1]], {}, "Event 1 .* nan"),
        ([[1, 2]], [[0]], {}, "same lengths"),
        ([1, 2], [0, 1], {}, "one flat array per sequence"),
        ([[1, 2]], [[0, 2]], {"num_types": 2}, "Type 2 is out of range"),
        ([[1, 2]], [[0, -1]], {}, "Type -1"),
        ([[1, 2]], [[0, 0.5]], {}, "whole numbers"),
        ([[1, 2]], [["a", "b"]], {}, "read_events"),
        ([[1, 2]], [[0, 1]], {"start": 1.5, "end": 3}, "before the start"),
        ([[1, 2]], [[0, 1]], {"start": 0, "end": 1.5}, "after the end"),
        ([[1, 2]], [[0, 1]], {"start": 3, "end": 0}, "Swap"),
        ([[1, 2]], [[0, 1]], {"end": [3, 4]}, "one for each"),
        ([[1, 2]], [[0, 1]], {"tick": -1}, "tick"),
        ([[1, 2]], [[0, 1]], {"span": "mine"}, "'shared' or 'own'"),
        ([torch.ones(2, requires_grad=True)], [[0, 1]], {}, "Gradients"),
        ([np.float32(1.7e9 + np.arange(50) * 10)], [[0, 1] * 25], {}, "float32.*already lost"),
    ],
)
def test_bad_input_is_named(times, types, options, message):
    with pytest.raises(InputError, match=message):
        Events.from_arrays(times, types, **options)
