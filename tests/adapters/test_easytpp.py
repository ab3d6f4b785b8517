"""The model under EasyTPP's own runner."""

import pickle

import numpy as np
import pytest
import torch
from easy_tpp.config_factory import RunnerConfig
from easy_tpp.runner import Runner
from easy_tpp.utils import RunnerPhase

from tppnri.adapters.easytpp import TPPNRI
from tppnri.errors import InputError

MEAN_GAP = 50.0


def cycling(rng):
    """Types follow each other as 0, 1, 2, 0, at Poisson times."""
    gaps, first = np.append(0, rng.exponential(MEAN_GAP, rng.integers(4, 12))), rng.integers(3)
    return [
        {"time_since_start": time, "time_since_last_event": gap, "type_event": int(first + index) % 3}
        for index, (time, gap) in enumerate(zip(gaps.cumsum().tolist(), gaps.tolist(), strict=True))
    ]


def make_runner(folder, side="right", stage="train", **model_config):
    rng, file = np.random.default_rng(0), folder / "data.pkl"
    splits = {name: [cycling(rng) for _ in range(count)] for name, count in [("train", 256), ("dev", 64)]}
    file.write_bytes(pickle.dumps({"dim_process": 3, **splits}))
    specs = {"num_event_types": 3, "pad_token_id": 3, "padding_side": side}
    thinning = {"num_sample": 8, "dtime_max": 40 * MEAN_GAP, "num_step_gen": 2}
    base = {"stage": stage, "backend": "torch", "runner_id": "std_tpp", "model_id": "TPPNRI", "base_dir": str(folder)}
    config = {
        "data_config": {"train_dir": str(file), "valid_dir": str(file), "data_specs": specs},
        "base_config": base,
        "trainer_config": {"batch_size": 16, "max_epoch": 8, "learning_rate": 0.05},
        "model_config": {"hidden_size": 8, "thinning": thinning, **model_config},
    }
    return Runner.build_from_config(RunnerConfig.parse_from_yaml_config(config, direct_parse=True))


def first_batch(runner):
    return next(iter(runner._data_loader.valid_loader()))


def validate(runner):
    return runner.run_one_epoch(runner._data_loader.valid_loader(), RunnerPhase.VALIDATE)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    runner = make_runner(tmp_path_factory.mktemp("easytpp"))
    runner.run()
    return runner


def test_training_comes_near_the_true_model(trained):
    metrics, gaps = validate(trained), trained._data_loader.valid_loader().dataset.time_delta_seqs
    scored = np.concatenate([sequence[1:] for sequence in gaps])
    assert isinstance(trained.model, TPPNRI)
    assert metrics["num_events"] == len(scored)
    assert metrics["loglike"] == pytest.approx(-np.log(MEAN_GAP) - scored.mean() / MEAN_GAP, abs=0.1)
    assert metrics["acc"] > 0.98
    assert metrics["rmse"] < 1.3 * scored.std()


@pytest.mark.parametrize("variant", ["default", "paper"])
def test_the_loss_is_easytpps_formula_on_the_models_intensities(trained, tmp_path, variant):
    model = trained.model if variant == "default" else make_runner(tmp_path, model_specs={"variant": "paper"}).model
    batch = first_batch(trained)
    times, gaps, types, present, _ = model.resolve_batch_inputs(batch)
    shares = torch.linspace(1, 0, 2000)  # falling, since the model must take sample times in any order
    grid = model.compute_intensities_at_sample_times(times, gaps, types, gaps.roll(-1, 1)[..., None] * shares)[:, :-1]
    events, integrals, count = model.compute_loglikelihood(
        gaps[:, 1:], grid[:, :, 0], grid, present[:, 1:], types[:, 1:]
    )
    loss, scored = model.loglike_loss(**batch)
    assert scored == count
    assert loss.item() / count == pytest.approx((integrals - events).sum().item() / count, abs=2e-3)


def test_padding_on_the_left_gives_the_same_loss(trained, tmp_path):
    left, right = (trained.model.loglike_loss(**first_batch(x)) for x in (make_runner(tmp_path, "left"), trained))
    assert (left[0].item(), left[1]) == pytest.approx((right[0].item(), right[1]))


def test_a_saved_model_evaluates_and_generates(trained, tmp_path):
    restored = make_runner(tmp_path, stage="gen", pretrained_model_dir=trained.get_model_dir())
    assert validate(restored)["loglike"] == pytest.approx(trained.metrics_tracker.current_best["loglike"])
    generated = restored.run_one_epoch(restored._data_loader.valid_loader(), RunnerPhase.PREDICT)
    assert (generated["pred"][1] == generated["label"][1]).mean() > 0.98
    assert generated["pred"][0][:, 1:].mean() == pytest.approx(MEAN_GAP, rel=0.3)


def test_an_unknown_setting_is_named(tmp_path):
    with pytest.raises(InputError, match=r"no model_specs\.layers"):
        make_runner(tmp_path, model_specs={"layers": 2})
