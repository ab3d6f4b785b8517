from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch

import tppnri
from tests.models import LABELS, WEIGHTS, hawkes_events, hawkes_model, quick_model
from tppnri import archive, storage

EVENTS = hawkes_events()


@pytest.mark.parametrize(
    "make_model",
    [
        lambda: quick_model(prior=np.full((3, 3), 0.3), known={("a", "b"): True}, inputs=["a"]).fit(EVENTS),
        lambda: hawkes_model(inhibition=1.0, sequence_labels=["3"], sequence_log_base=torch.ones(1, 3)),
    ],
)
def test_a_loaded_model_answers_as_the_saved_one(tmp_path, make_model):
    model = make_model()
    model.save(tmp_path)
    for loaded in (tppnri.load(tmp_path), tppnri.load(str(tmp_path / "model.safetensors"))):
        assert loaded.score(EVENTS) == model.score(EVENTS)
        assert loaded.summary_ == model.summary_
        pd.testing.assert_frame_equal(loaded.edges(), model.edges(), check_exact=True)
        pd.testing.assert_frame_equal(loaded.types(), model.types(), check_exact=True)


def test_a_loaded_model_refits_without_the_files_of_its_settings(tmp_path):
    (tmp_path / "known.csv").write_text("source,target,known\nc,a,1\n")
    (tmp_path / "prior.csv").write_text("source,target,probability\nb,a,0.9\n")
    model = quick_model(known=tmp_path / "known.csv", prior=tmp_path / "prior.csv").fit(EVENTS)
    model.save(tmp_path / "run")
    for path in tmp_path.glob("*.csv"):
        path.unlink()
    pd.testing.assert_frame_equal(tppnri.load(tmp_path / "run").fit(EVENTS).edges(), model.edges())


def test_a_prior_on_types_named_source_and_target_survives_saving(tmp_path):
    table = EVENTS.to_frame().astype({"type": str}).replace({"a": "source", "b": "target"})
    labels = ["source", "target", "c"]
    model = quick_model(prior=pd.DataFrame(np.triu(np.full((3, 3), 0.4)), labels, labels)).fit(table)
    model.save(tmp_path)
    pd.testing.assert_frame_equal(tppnri.load(tmp_path).fit(table).edges(), model.edges())


@pytest.mark.parametrize(("weights", "pairs"), [(WEIGHTS, 4), (0 * WEIGHTS, 0)])
def test_pairs_without_a_response_take_no_room(tmp_path, weights, pairs):
    hawkes_model(weights).save(tmp_path)
    assert tppnri.load(tmp_path).score(EVENTS) == hawkes_model(weights).score(EVENTS)
    assert len(safetensors.torch.load_file(tmp_path / "model.safetensors")["fit.weights.response"]) == pairs


@pytest.mark.parametrize(
    ("name", "score", "strengths"),
    [("default", -2.8293937, 1.1726980), ("hawkes", -2.5652903, 1.1745889), ("paper", -2.8952523, 0.0653163)],
)
def test_a_file_of_format_1_answers_as_it_did(tmp_path, name, score, strengths):
    """The figures come from the code that wrote the files. The first has inhibition, a start state and own rates."""
    arrays = [[0.5, 1, 1.2, 3, 3.1, 7]] * 2, [[0, 1, 2, 2, 0, 1]] * 2
    events = tppnri.Events.from_arrays(*arrays, labels=LABELS, sequence_labels=["3", "x"], start=0, end=8)
    old = tppnri.load(Path(__file__).parent / "format1" / f"{name}.safetensors")
    old.save(tmp_path)
    for model in (old, tppnri.load(tmp_path)):
        assert (model.score(events), model.edges()["strength"].sum()) == pytest.approx((score, strengths), abs=2e-5)
        assert len(model.findings_.evidence.profiles) == 2


def test_a_file_without_the_parts_of_a_model_is_refused(tmp_path):
    archive.write(tmp_path / "model.safetensors", {"fit": {}}, storage.KIND, storage.FORMAT_VERSION)
    with pytest.raises(tppnri.InputError, match="parts of a model"):
        tppnri.load(tmp_path)
