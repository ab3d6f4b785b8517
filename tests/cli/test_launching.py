"""`tppnri fit` on two ranks. Run as a module, this file is a `tppnri` whose rank 1 is killed during the fit."""

import itertools
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import joblib
import pandas as pd
import pytest
import torch

from tests.models import hawkes_table
from tests.processes import PATIENCE, free_port, run_ranks
from tppnri.cli import main
from tppnri.inference import checkpoint

FIT = "fit events.csv --out run --start 0 --end 30"
PAPER = f"{FIT} --variant paper --hidden-size 4 --batch-size 4 --epochs 3"


@pytest.fixture
def folder(tmp_path):
    """Each rank has its own copy of the events."""
    for rank in "01":
        (tmp_path / rank).mkdir()
        hawkes_table().to_csv(tmp_path / rank / "events.csv", index=False)
    return tmp_path


def command(rank, *lines):
    return main(lines[rank % len(lines)].split())


def killed_command(rank, line):
    offers, offer = itertools.count(), checkpoint.Checkpoint.offer

    def offer_or_die(*arguments):
        if rank == 1 and next(offers) == 2:
            os.kill(os.getpid(), signal.SIGKILL)
        offer(*arguments)

    checkpoint.SECONDS_BETWEEN_SAVES, checkpoint.Checkpoint.offer = 0, offer_or_die
    return command(rank, line)


def resumed_command(rank, line):
    """Fails unless this rank goes on from a saved state."""
    states, restore = [], checkpoint.Checkpoint.restore
    checkpoint.Checkpoint.restore = lambda self: states.append(restore(self)) or states[-1]
    status = command(rank, f"{line} --resume")
    assert states[0]
    return status


def assert_as_one_process(run, line, found):
    expected = run(f"{line} --json").json()
    summary = json.loads((found / "summary.json").read_text())
    assert (summary["ranks"], expected["ranks"]) == (2, 1)
    assert summary["log_likelihood"] == pytest.approx(expected["log_likelihood"], rel=1e-5)
    tables = [pd.read_csv(path / "edges.csv", index_col=[0, 1]).sort_index() for path in (found, Path("run"))]
    pd.testing.assert_frame_equal(*tables, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("line", [FIT, PAPER], ids=["default", "paper"])
def test_a_killed_rank_ends_the_run_which_resumes_to_the_result_of_one_process(run, folder, line):
    survivor, killed = run_ranks(folder, killed_command, line)
    assert (survivor.status, killed.status) == (1, -signal.SIGKILL)
    assert survivor.err.endswith("rank 0 cannot go on. Start all ranks again, with --resume.\n")
    assert os.listdir(folder / "0/run") == ["checkpoint.safetensors"]

    first, second = run_ranks(folder, resumed_command, line)
    assert first.status == 0 and "2 ranks" in first.out
    assert second == (0, "", "") and os.listdir(folder / "1") == ["events.csv"]
    assert_as_one_process(run, line, folder / "0/run")


def test_torchrun_ends_when_a_worker_is_killed_and_then_resumes(run, folder):
    def torchrun(module, line):
        agent = f"-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {free_port()}"
        variables = {**os.environ, "GLOO_SOCKET_IFNAME": "lo", "PYTHONPATH": str(Path(__file__).parents[2])}
        words = [sys.executable, *f"{agent} -m -- {module} {line}".split()]
        return subprocess.run(words, cwd=folder / "0", env=variables, capture_output=True, text=True, timeout=PATIENCE)

    assert torchrun("tests.cli.test_launching", PAPER).returncode != 0
    assert os.listdir(folder / "0/run") == ["checkpoint.safetensors"]
    resumed = torchrun("tppnri", f"{PAPER} --resume --json")
    assert resumed.returncode == 0 and "no checkpoint" not in resumed.stderr, resumed.stderr
    assert json.loads(resumed.stdout)["ranks"] == 2
    assert_as_one_process(run, PAPER, folder / "0/run")


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([f"{FIT} --time when"], "when"),
        ([FIT, f"{FIT} --epoks 3"], "On rank 1: unrecognized arguments: --epoks"),
        ([FIT, FIT.replace("events.csv", "absent.csv")], "On rank 1: "),
        ([FIT.replace("run", "events.csv")], "Cannot write to events.csv"),
        ([FIT, FIT.replace("30", "29")], "Ranks 0 and 1 differ in the events. Give each the same files"),
        ([FIT, f"{FIT} --seed 5"], "Ranks 0 and 1 differ in seed (0 and 5)."),
    ],
)
def test_a_mistake_on_any_rank_is_told_once_and_ends_all(folder, lines, message):
    first, second = run_ranks(folder, command, *lines)
    assert second == (2, "", "") and first.status == 2
    assert first.err.startswith("tppnri: ") and message in first.err and first.err.count("\n") == 1


@pytest.mark.parametrize(
    ("variables", "message"),
    [({"WORLD_SIZE": "2"}, "or unset WORLD_SIZE"), ({"WORLD_SIZE": "2", "TPPNRI_TIMEOUT": "5min"}, "of seconds")],
)
def test_an_unusable_environment_is_named(run, monkeypatch, variables, message):
    monkeypatch.delenv("RANK", raising=False)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    outcome = run(FIT)
    assert outcome.status == 2 and message in outcome.err


def test_a_rank_that_never_comes_is_not_waited_for(folder):
    first, _ = run_ranks(folder, command, FIT, "--version", TPPNRI_TIMEOUT=1)
    assert first.status == 1 and first.err.startswith("tppnri: The ranks could not meet")


def count_threads(rank):
    joblib.cpu_count = lambda only_physical_cores: 12
    torch.set_num_threads = lambda threads: print(threads, file=sys.__stdout__)
    return main(["fit"])


@pytest.mark.parametrize(("variables", "threads"), [({"TORCHELASTIC_RUN_ID": "none"}, "6\n"), ({}, "")])
def test_ranks_share_the_cores_unless_the_user_chose_a_number(tmp_path, variables, threads):
    outcomes = run_ranks(tmp_path, count_threads, OMP_NUM_THREADS=1, **variables)
    assert [outcome.out for outcome in outcomes] == [threads] * 2


if __name__ == "__main__":
    sys.exit(killed_command(int(os.environ["RANK"]), " ".join(sys.argv[1:])))
