import numpy as np
import pytest

import tppnri
from tests.models import BASE_RATES, hawkes_events, hawkes_intensity, hawkes_model, paper_model
from tppnri.inference import walk


@pytest.mark.parametrize(
    ("backend", "values_per_call"), [("reference", 3), ("reference", 3 * 17), ("cpu", 5), ("cpu", 2**23)]
)
def test_matches_the_definition_at_any_times(monkeypatch, backend, values_per_call):
    monkeypatch.setattr(walk, "VALUES_PER_CALL", values_per_call)
    events = hawkes_events(sequences=3)
    times = np.r_[np.random.default_rng(0).uniform(0, 30, 20), -5, 100, events.times[:3], events.times[0]]
    table = hawkes_model().set_params(backend=backend).intensity(events, times)
    for label, one in zip(events.sequence_labels, events, strict=True):
        assert table.loc[label].index.tolist() == times.tolist()
        assert table.loc[label].to_numpy() == pytest.approx(hawkes_intensity(one.times, one.types, times), rel=1e-4)


def test_the_paper_variants_intensity_gives_its_score():
    events, model = hawkes_events(sequences=1, end=5.0), paper_model()
    own = model.intensity(events, events.times).to_numpy()[np.arange(events.num_events), events.types]
    integral = model.intensity(events, np.linspace(0, 5, 20_001)).to_numpy().sum(1).mean() * 5
    assert (np.log(own).sum() - integral) / events.num_events == pytest.approx(model.score(events), abs=1e-3)


def test_an_event_acts_from_the_end_of_its_tick():
    events = tppnri.Events.from_arrays([[3]], [[0]], labels="abc", start=0, end=10)
    inside, after = hawkes_model(tick=1.0).intensity(events, [3.5, 4.001])["b"]
    assert inside == pytest.approx(BASE_RATES[1]) and after > 1


@pytest.mark.parametrize("times", [[], [np.nan], ["soon"]])
def test_bad_times_are_refused(times):
    with pytest.raises(tppnri.InputError, match="time"):
        hawkes_model().intensity(hawkes_events(), times)
