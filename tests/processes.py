"""Starts ranks on the loopback interface, as a user would by hand: through the environment, with no agent."""

import multiprocessing
import os
import socket
import sys
from pathlib import Path
from typing import NamedTuple

PATIENCE = 120  # seconds, after which a rank counts as hanging

# Ranks are forked from a server that has imported all this once.
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["pytest", "tppnri.cli", "tppnri.model"])


class Outcome(NamedTuple):
    status: int | None  # None for a rank that was not waited for
    out: str
    err: str


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def run_ranks(folder, function, *arguments, count=2, wait_for=None, **variables):
    """Calls `function(rank, *arguments)` on each, in its own subfolder, as on machines that share no disk."""
    variables |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port(), "GLOO_SOCKET_IFNAME": "lo"}
    processes = [
        _CONTEXT.Process(target=_run, args=(folder, rank, function, arguments, {"WORLD_SIZE": count, **variables}))
        for rank in range(count)
    ]
    try:
        for process in processes:
            process.start()
        for rank in wait_for or range(count):
            processes[rank].join(PATIENCE)
            assert processes[rank].exitcode is not None, f"rank {rank} hangs"
        return [
            Outcome(process.exitcode, *((folder / f"{rank}.{name}").read_text() for name in ("out", "err")))
            for rank, process in enumerate(processes)
        ]
    finally:
        for process in processes:
            process.kill()
            process.join()


def check_on_ranks(folder, function, *arguments, **options):
    """For a function that makes its own assertions."""
    outcomes = run_ranks(folder, function, *arguments, **options)
    assert all(outcome.status == 0 for outcome in outcomes), "\n".join(outcome.err for outcome in outcomes)


def _run(folder, rank, function, arguments, variables):
    os.environ.update({name: str(value) for name, value in variables.items()}, RANK=str(rank))
    for name, descriptor in (("out", 1), ("err", 2)):
        with Path(folder, f"{rank}.{name}").open("w") as file:
            os.dup2(file.fileno(), descriptor)
    Path(folder, str(rank)).mkdir(exist_ok=True)
    os.chdir(Path(folder, str(rank)))
    sys.exit(function(rank, *arguments))
