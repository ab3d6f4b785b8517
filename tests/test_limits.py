import tracemalloc

import numpy as np
import pytest

from tests.models import hawkes_events
from tppnri import TPPNRI, Events, InputError, memory

MODELS = [{"variant": "paper"}, *({"method": name} for name in ("timewindow", "hawkes", "adm4", "attention"))]


def one_event_of_each(types):
    return Events.from_arrays([np.arange(float(types))], [np.arange(types)])


@pytest.mark.parametrize("parameters", MODELS, ids=str)
def test_ten_thousand_types_are_refused_before_any_matrix_is_made(parameters):
    events = one_event_of_each(10_000)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=r"takes [25],000 types at most, and these events have 10,000. Keep"):
            TPPNRI(**parameters).fit(events)
        assert tracemalloc.get_traced_memory()[1] < 10_000**2 / 10
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("parameters", MODELS, ids=str)
def test_a_fit_within_the_limits_is_refused_on_a_small_machine(parameters, monkeypatch):
    monkeypatch.setattr(memory, "at_hand", lambda: 10**9)
    with pytest.raises(
        InputError, match=r"2,000 types, needs about \d\.\d GB of memory, but 1.0 GB is available. Give"
    ):
        TPPNRI(**parameters).fit(one_event_of_each(2000))


def test_the_reference_backend_is_refused_where_the_kernel_fits(monkeypatch):
    monkeypatch.setattr(memory, "at_hand", lambda: 10**9)
    events = hawkes_events(sequences=1, end=30_000.0)
    TPPNRI(variant="paper", hidden_size=4, batch_size=8, epochs=1).fit(events)
    with pytest.raises(InputError, match="lower --batch-size or --hidden-size"):
        TPPNRI(variant="paper", hidden_size=256, batch_size=512).fit(events)
