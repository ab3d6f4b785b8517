"""Trains tppnri's EasyTPP model beside RMTPP, NHP and THP on the taxi data, all under EasyTPP's runner.

    python benchmarks/easytpp_taxi.py DATA_DIR

DATA_DIR holds train.csv.gz, dev.csv and test.csv, with the columns seq_idx, time_since_start, time_since_last_event
and type_event. Each model trains on one thread until its budget of CPU time is spent, and its best epoch on dev is
tested. Times count the training passes alone, batching included.
"""

import argparse
import copy
import logging
import pickle
import tempfile
import time
from pathlib import Path

import pandas as pd
import torch
from easy_tpp.config_factory import RunnerConfig
from easy_tpp.runner import Runner
from easy_tpp.utils import RunnerPhase, logger

import tppnri.adapters.easytpp  # noqa: F401 (makes the model known to the runner)

FILES = {"train": "train.csv.gz", "dev": "dev.csv", "test": "test.csv"}
NUM_TYPES, BATCH_SIZE = 10, 64
THINNING = {"num_sample": 20, "num_exp": 200, "dtime_max": 5}
FINE_GRID = 200

# By default EasyTPP integrates by the mean of 20 even points, which NHP learns to exploit. Its trapezoids are nearer.
TRAPEZOID = {"use_mc_samples": False}

# CPU seconds, model, learning rate and model_config. Rates and sizes are the best on dev in a few short trials.
MODELS = {
    "TPPNRI": (20, "TPPNRI", 0.02, {"hidden_size": 32}),
    "RMTPP": (30, "RMTPP", 0.003, {"hidden_size": 64, **TRAPEZOID}),
    "THP": (80, "THP", 0.003, {"hidden_size": 32, **TRAPEZOID}),
    "NHP": (200, "NHP", 0.01, {"hidden_size": 64, **TRAPEZOID}),
    "NHP, default rule": (100, "NHP", 0.01, {"hidden_size": 64}),
}


def convert(data, folder):
    """To EasyTPP's pickles."""
    for split, name in FILES.items():
        sequences = [rows.to_dict("records") for _, rows in pd.read_csv(data / name).groupby("seq_idx")]
        (folder / f"{split}.pkl").write_bytes(pickle.dumps({"dim_process": NUM_TYPES, split: sequences}))


def make_runner(folder, model, learning_rate, model_config, seed):
    files = {
        f"{role}_dir": str(folder / f"{split}.pkl")
        for role, split in zip(("train", "valid", "test"), FILES, strict=True)
    }
    specs = {"num_event_types": NUM_TYPES, "pad_token_id": NUM_TYPES, "padding_side": "right"}
    base = {"stage": "train", "backend": "torch", "runner_id": "std_tpp", "model_id": model, "base_dir": str(folder)}
    config = {
        "data_config": {**files, "data_format": "pkl", "data_specs": specs},
        "base_config": base,
        "trainer_config": {"batch_size": BATCH_SIZE, "shuffle": True, "learning_rate": learning_rate, "seed": seed},
        "model_config": {**model_config, "thinning": THINNING},
    }
    return Runner.build_from_config(RunnerConfig.parse_from_yaml_config(config, direct_parse=True))


def train(runner, budget):
    """Leaves the model at its best epoch, and returns the CPU time and the dev likelihood after each."""
    model, loaders = runner.model, runner._data_loader
    training, dev = loaders.train_loader(), loaders.valid_loader()
    sampler, model.event_sampler = model.event_sampler, None  # so that no epoch spends time on predictions
    curve, spent, best = {}, 0.0, None
    while spent < budget:
        start = time.process_time()
        events = runner.run_one_epoch(training, RunnerPhase.TRAIN)["num_events"]
        spent += time.process_time() - start
        curve[spent] = runner.run_one_epoch(dev, RunnerPhase.VALIDATE)["loglike"]
        if curve[spent] == max(curve.values()):
            best = copy.deepcopy(model.state_dict())
    model.load_state_dict(best)
    model.event_sampler = sampler
    return pd.Series(curve), events * len(curve) / spent


@torch.no_grad()
def on_a_fine_grid(model, loader):
    """One rule for all models, from their intensities alone. The runner's 20 points flatter some and harm others."""
    total, count = 0.0, 0
    shares = torch.linspace(0, 1, FINE_GRID) ** 2  # denser just after an event, where intensities change fastest
    for batch in loader:
        history = [batch[name][:, :-1] for name in ("time_seqs", "time_delta_seqs", "type_seqs")]
        waits, types, scored = (batch[name][:, 1:] for name in ("time_delta_seqs", "type_seqs", "seq_non_pad_mask"))
        grid = waits[..., None] * shares
        intensities = model.compute_intensities_at_sample_times(*history, grid)[scored]
        total += intensities[:, -1].gather(1, types[scored][:, None]).log().sum().item()
        total -= torch.trapezoid(intensities.sum(-1), grid[scored]).sum().item()
        count += scored.sum().item()
    return total / count


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--budget", type=float, default=1.0, help="a factor on every model's CPU time")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    torch.set_num_threads(1)
    logger.setLevel(logging.CRITICAL + 1)

    rows, curves = {}, {}
    with tempfile.TemporaryDirectory() as scratch:
        convert(options.data, Path(scratch))
        for name, (seconds, *settings) in MODELS.items():
            runner = make_runner(Path(scratch), *settings, options.seed)
            curves[name], speed = train(runner, seconds * options.budget)
            test = runner._data_loader.test_loader()
            metrics = runner.run_one_epoch(test, RunnerPhase.VALIDATE)
            rows[name] = {
                "dev": curves[name].max(),
                "test": metrics["loglike"],
                "test, fine grid": on_a_fine_grid(runner.model, test),
                "type accuracy": metrics["acc"],
                "time RMSE": metrics["rmse"],
                "events/s": round(speed),
                "epochs": len(curves[name]),
                "CPU s": curves[name].index[-1],
                "CPU s to best": curves[name].idxmax(),
            }
    table = pd.DataFrame.from_dict(rows, orient="index")
    for goal in MODELS:
        reached = {name: curve.index[curve >= curves[goal].max()].min() for name, curve in curves.items()}
        table[f"CPU s to {goal}'s dev"] = pd.Series(reached)
    print(table.T.to_string(float_format=lambda x: f"{x:,.0f}" if x >= 1000 else f"{x:.4g}", na_rep="-"))


if __name__ == "__main__":
    main()
