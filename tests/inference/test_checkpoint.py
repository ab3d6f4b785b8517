import itertools

import pandas as pd
import pytest
import torch

import tppnri
from tests.models import hawkes_events, hawkes_model, quick_model
from tppnri import archive
from tppnri.inference import checkpoint
from tppnri.inference.paper.effects import EffectMeter
from tppnri.inference.paper.trainer import Trainer

EVENTS = hawkes_events(sequences=12, end=10.0)


def model(**parameters):
    return quick_model(batch_size=4, samples=2, epochs=3, **parameters)  # 3 epochs of 3 steps, then 1 on all events


def interrupt(monkeypatch, path, after_steps):
    calls, step = itertools.count(), Trainer.step

    def interrupted_step(*arguments):
        if next(calls) == after_steps:
            raise KeyboardInterrupt
        return step(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(checkpoint, "SECONDS_BETWEEN_SAVES", 0)
        patch.setattr(Trainer, "step", interrupted_step)
        model().fit(EVENTS, checkpoint=path)


@pytest.mark.parametrize("after_steps", [0, 2, 3, 7, 9, 11])
def test_resuming_takes_only_the_remaining_steps_to_the_same_result(monkeypatch, tmp_path, after_steps):
    expected = model().fit(EVENTS)
    interrupt(monkeypatch, tmp_path / "state", after_steps)
    calls, step = itertools.count(), Trainer.step
    monkeypatch.setattr(Trainer, "step", lambda *arguments: (next(calls), step(*arguments))[1])
    resumed = model().fit(EVENTS, checkpoint=tmp_path / "state", resume=True)

    assert next(calls) == 12 - after_steps
    pd.testing.assert_frame_equal(resumed.edges(), expected.edges(), check_exact=True)
    torch.testing.assert_close(*(each.record_.fit.weights._asdict() for each in (resumed, expected)), rtol=0, atol=0)
    assert resumed.record_.fit.curve == expected.record_.fit.curve
    assert resumed.summary_["warnings"] == expected.summary_["warnings"]


def test_resumes_while_measuring_strengths(monkeypatch, tmp_path):
    expected, measure, measured = model().fit(EVENTS), EffectMeter.measure, []

    def interrupted_once(meter, source):
        measured.append(source)
        if len(measured) == 3:
            raise KeyboardInterrupt
        return measure(meter, source)

    monkeypatch.setattr(checkpoint, "SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(EffectMeter, "measure", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        model().fit(EVENTS, checkpoint=tmp_path / "state")
    resumed = model().fit(EVENTS, checkpoint=tmp_path / "state", resume=True)
    assert measured == [0, 1, 2, 2]
    pd.testing.assert_frame_equal(resumed.edges(), expected.edges(), check_exact=True)
    assert resumed.record_.fit.curve == expected.record_.fit.curve


def test_the_default_variant_resumes_to_the_same_result(monkeypatch, tmp_path):
    events, saves, write = hawkes_events(), itertools.count(), archive.write

    def write_then_stop_once(*arguments):
        write(*arguments)
        if next(saves) == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(checkpoint, "SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(archive, "write", write_then_stop_once)
    with pytest.raises(KeyboardInterrupt):
        tppnri.TPPNRI().fit(events, checkpoint=tmp_path / "state")
    resumed = tppnri.TPPNRI().fit(events, checkpoint=tmp_path / "state", resume=True)
    pd.testing.assert_frame_equal(resumed.edges(), tppnri.TPPNRI().fit(events).edges(), check_exact=True)


@pytest.mark.parametrize(("events", "parameters"), [(EVENTS[1:], {}), (EVENTS, {"prior": 0.3})])
def test_another_fit_does_not_resume(monkeypatch, tmp_path, events, parameters):
    interrupt(monkeypatch, tmp_path / "state", 2)
    with pytest.raises(tppnri.InputError, match="other events or with other settings"):
        model(**parameters).fit(events, checkpoint=tmp_path / "state", resume=True)
    model(**parameters).fit(events, checkpoint=tmp_path / "state")


def test_the_default_variant_resumes_exactly_from_its_last_checkpoint(monkeypatch, tmp_path):
    monkeypatch.setattr(checkpoint, "SECONDS_BETWEEN_SAVES", 0)
    events = hawkes_model(inhibition=4.0).simulate(100, 20)
    finished, resumed = (tppnri.TPPNRI().fit(events, checkpoint=tmp_path / "state", resume=True) for _ in range(2))
    assert finished.edges().query("selected")["strength"].min() < 0
    pd.testing.assert_frame_equal(resumed.edges(), finished.edges(), check_exact=True)
