import json

import pytest
import torch

from tppnri.cli import main
from tppnri.ops import cpu
from tppnri.speed import timing
from tppnri.speed.peers import EagerLikelihood
from tppnri.speed.workload import Workload, largest_difference


@pytest.mark.parametrize("variant", ["paper", "default"])
@pytest.mark.parametrize("packed", [True, False])
def test_the_peers_compute_what_the_op_does(variant, packed):
    work = Workload(3, 5, variant)
    peer = EagerLikelihood(work.steps, work.module.network.weights(), packed)
    assert peer(*work.module.op_parameters(work.adjacency)).item() == pytest.approx(work.likelihood().item(), rel=1e-5)
    assert largest_difference(work.op_alone(peer)(), work.op_alone()()) < 1e-4


@pytest.fixture
def small_table(monkeypatch):
    """On the CPU, and with torch.compile as on a machine without a compiler."""

    def no_compiler(*arguments, **options):
        raise RuntimeError("No working C++ compiler found\nand a long story")

    monkeypatch.setattr(torch, "compile", no_compiler)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(timing, "fused_backends", lambda: ["cpu"])
    monkeypatch.setattr(timing, "SIZES", [(4, 1)])
    monkeypatch.setattr(timing, "SECONDS_PER_TIMING", 0)


def test_the_table_has_a_row_per_variant_and_says_what_is_missing(small_table, capsys):
    assert main(["check", "--benchmark"]) == 0
    header, paper, default, note = capsys.readouterr().out.splitlines()[-4:]
    assert header.split() == ["variant", "types", "sequences", "events", "cpu", "eager", "compiled"]
    for variant, row in (("paper", paper.split()), ("default", default.split())):
        assert row[:3] == [variant, "4", "1"]
        assert float(row[4]) > 0 and row[6] == "-"
    assert note == "Where compiled has no time: No working C++ compiler found."


def test_methods_that_disagree_get_no_time_and_fail_the_check(small_table, monkeypatch, capsys):
    def wrong_at_this_size(steps, process, *more, right=cpu.backward):
        *terms, found = right(steps, process, *more)
        return *terms, [x * 1.01 if x is not None and len(process.mask) == 4 else x for x in found]

    monkeypatch.setattr(cpu, "backward", wrong_at_this_size)
    assert main(["check", "--benchmark", "--json"]) == 1
    eager = [row for row in json.loads(capsys.readouterr().out)["benchmark"]["timings"] if row["method"] == "eager"]
    assert [(row["wrong"], row["seconds"]) for row in eager] == [(True, None)] * 2
