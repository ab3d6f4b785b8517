import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import tppnri
from tests.models import hawkes_table, trained_paper_model
from tppnri.inference.paper.trainer import Trainer

FIT = "fit events.csv --variant paper --epochs 2 --hidden-size 4 --out run"


def test_demo_recovers_its_graph(run):
    result = run("demo --out shown --json").json()
    assert result["f1"] >= 0.9
    assert run("evaluate shown --truth shown/demo-truth.csv --json").json()["f1"] == result["f1"]


def test_inspect(run):
    assert run("inspect events.csv --json").json()["events"] == len(hawkes_table())
    assert "top types" in run("inspect events.csv").out


def test_fit_says_what_it_read_and_writes_every_file(run):
    outcome = run(FIT)
    assert outcome.status == 0 and outcome.out.startswith("columns") and "validation" in outcome.out
    assert {"edges.csv", "types.csv", "summary.json", "model.safetensors"} <= {p.name for p in Path("run").iterdir()}
    pd.testing.assert_frame_equal(pd.read_csv("run/edges.csv"), tppnri.load("run").edges())
    assert pd.read_csv("run/types.csv")["count"].tolist() == hawkes_table()["type"].value_counts().sort_index().tolist()

    summary = run(FIT + " --json").json()
    assert summary == json.loads(Path("run/summary.json").read_text())
    assert (summary["events"], summary["types"], summary["sequences"]) == (len(hawkes_table()), 3, 20)
    assert summary.keys() >= {"backend", "log_likelihood", "warnings", "fit_seconds"}


def test_flags_reach_the_model(run):
    Path("known.csv").write_text("source,target,known\na,c,1\n")
    hawkes_table(seed=1).to_csv("held.csv", index=False)
    flags = "--known known.csv --inputs a --max-lag 2 --prior 0.1 --samples 2 --seed 4 --validation held.csv --json"
    summary = run(f"{FIT} {flags}").json()
    assert summary["validation"]["events"] == (hawkes_table(seed=1)["type"] != "a").sum()
    expected = {"known": [["a", "c", True]], "inputs": ["a"], "max_lag": 2, "prior": 0.1, "samples": 2, "seed": 4}
    assert tppnri.load("run").get_params().items() >= expected.items()


def test_evaluate_keeps_direction_and_counts_what_it_leaves_out(run):
    trained_paper_model().save("run")
    Path("truth.csv").write_text("source,target\na,b\nc,b\na,a\na,z\n")
    result = run("evaluate run --truth truth.csv --json").json()
    assert (result["precision"], result["recall"]) == (0.5, 0.5)
    assert result["left_out"] == {"self_pairs": 1, "pinned": 0, "unknown_labels": 1}
    assert "1 self pairs" in run("evaluate run --truth truth.csv").out


def test_labels_like_formulas_survive_the_journey(run):
    hawkes_table().replace({"a": "=1+1", "b": "007", "c": "NA"}).to_csv("events.csv", index=False)
    assert run(FIT + " --graph full").status == 0
    assert "\n=" not in Path("run/edges.csv").read_text() and ",=" not in Path("run/edges.csv").read_text()
    assert run(FIT + " --epochs 40").status == 0
    assert run("evaluate run --truth run/edges.csv --json").json()["f1"] == 1


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("fit absent.csv --out run", "absent.csv"),
        (FIT + " --time when", "'when'"),
        (FIT + " --prior 2", "between 0 and 1"),
        (FIT + " --epochs 0", "--epochs"),
        (FIT + " --max-lag soon", "--max-lag"),
        (FIT + " --validation 1", "validation share"),
        (FIT + " --out events.csv", "not a writable folder"),
        ("fit events.csv", "--out"),
        ("evaluate run --truth events.csv", "no edges.csv"),
        ("score run events.csv", "no model.safetensors"),
        ("score events.csv run", "not a model"),
        ("", "COMMAND"),
    ],
)
def test_a_mistake_gets_status_2_and_a_short_message(run, line, cause):
    outcome = run(line)
    assert outcome.status == 2 and cause in outcome.err.splitlines()[-1]
    assert not Path("run").exists()


def test_a_diverged_fit_fails_and_writes_nothing(run, monkeypatch):
    monkeypatch.setattr(Trainer, "_start_from_rates", lambda self, _: self.module.log_base.data.fill_(float("nan")))
    outcome = run(FIT)
    assert outcome.status == 1 and "diverged" in outcome.err and not Path("run").exists()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_fit_keeps_the_earlier_result_and_resumes_to_the_same_one(run, stop):
    line = FIT + " --epochs 60 --batch-size 8"
    run(line + " --out uninterrupted")
    run(FIT)
    earlier = Path("run/edges.csv").read_text()
    slow_with_checkpoints = (
        "import sys, time, signal; from tppnri import archive, cli; from tppnri.inference import checkpoint;"
        "signal.signal(signal.SIGINT, signal.default_int_handler); checkpoint.SECONDS_BETWEEN_SAVES = 0;"
        "write = archive.write; archive.write = lambda *a: (write(*a), time.sleep(0.2)); sys.exit(cli.main())"
    )
    command = [sys.executable, "-c", slow_with_checkpoints, *line.split()]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not Path("run/checkpoint.safetensors").exists():
            time.sleep(0.02)
        process.send_signal(stop)
        message = process.communicate()[1]
    if stop == signal.SIGINT:
        assert process.returncode == 130 and "--resume" in message and "Traceback" not in message
    assert Path("run/edges.csv").read_text() == earlier

    outcome = run(line + " --resume")
    assert outcome.status == 0 and "no checkpoint" not in outcome.err
    assert Path("run/edges.csv").read_text() == Path("uninterrupted/edges.csv").read_text() != earlier
    assert not Path("run/checkpoint.safetensors").exists()


def test_one_table_of_windows_serves_the_training_and_the_validation_file(run):
    hawkes_table().query("sequence < 15").to_csv("train.csv", index=False)
    hawkes_table().query("sequence >= 15").to_csv("held.csv", index=False)
    pd.DataFrame({"sequence": range(20), "start": 0, "end": 30}).to_csv("windows.csv", index=False)
    fit = "fit train.csv --validation held.csv --out run --json"
    expected, found = (run(f"{fit} {flags}").json() for flags in ("--start 0 --end 30", "--windows windows.csv"))
    assert found["log_likelihood"] == pytest.approx(expected["log_likelihood"])
    assert (found["sequences"], found["warnings"]) == (15, [])

    pd.DataFrame({"sequence": range(21), "start": 0, "end": 30}).to_csv("windows.csv", index=False)
    found = run(f"{fit} --windows windows.csv").json()
    assert found["sequences"] == 16 and "sequences '20' have no events" in found["warnings"][0]["message"]


def test_a_validation_period_is_not_taken_for_silence(run):
    hawkes_table().query("time < 20").to_csv("early.csv", index=False)
    hawkes_table().query("time >= 20").to_csv("late.csv", index=False)
    assert run("fit early.csv --validation late.csv --out run").status == 0
    for files in ("early.csv --validation late.csv", "late.csv --validation early.csv"):
        for window in ("--start 0", "--end 30"):
            outcome = run(f"fit {files} {window} --out run")
            assert outcome.status == 2 and "windows overlap" in outcome.err


@pytest.mark.parametrize("allocate", [np.empty, torch.empty])
def test_a_failed_allocation_gives_one_line(run, monkeypatch, allocate):
    monkeypatch.setattr(Trainer, "step", lambda *_: allocate(2**55))
    outcome = run("fit events.csv --out run --variant paper")
    assert outcome.status == 1 and outcome.err.splitlines()[-1].startswith("tppnri: Out of memory. Use fewer")
