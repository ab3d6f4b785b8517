import resource
from types import SimpleNamespace

import psutil
import pytest

from tppnri import memory, ranks
from tppnri.errors import InputError

GB = 10**9


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Has 64 GB free. Returns a function that writes its files on control groups."""
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=64 * GB))
    monkeypatch.setattr(memory, "MEMBERSHIPS", tmp_path / "memberships")
    monkeypatch.setattr(memory, "CGROUPS", tmp_path)

    def write(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n")

    return write


def test_the_refusal_gives_both_sizes_and_the_cure(machine):
    memory.require(64 * GB, "This fit", "Use less.")
    with pytest.raises(
        InputError, match=r"^This fit needs about 70.0 GB of memory, but 64.0 GB is available. Use less"
    ):
        memory.require(70 * GB, "This fit", "Use less.")


def test_the_ranks_of_a_machine_share_it(machine, monkeypatch):
    monkeypatch.setattr(ranks, "count_here", lambda: 4)
    with pytest.raises(InputError, match=r"16.0 GB is available to each of the 4 ranks"):
        memory.require(17 * GB, "This fit", "Use less.")


def test_a_job_is_limited_by_a_group_above_its_own_and_cached_files_count_as_free(machine):
    machine({"memberships": "0::/job/step"})
    machine({"job/step/memory.max": "max", "job/step/memory.current": GB, "job/step/memory.stat": "anon 1"})
    machine({"job/memory.max": 8 * GB, "job/memory.current": 7 * GB})
    machine({"job/memory.stat": f"anon {4 * GB}\nactive_file {GB}\ninactive_file {2 * GB}"})
    assert memory.at_hand() == 4 * GB


def test_a_version_1_container_sees_its_own_group_as_the_root(machine):
    machine({"memberships": "5:cpu,cpuacct:/docker/abc\n4:memory:/docker/abc\n0::/"})
    machine({"memory/memory.limit_in_bytes": 2 * GB, "memory/memory.usage_in_bytes": 2 * GB})
    machine({"memory/memory.stat": f"inactive_file 0\ntotal_inactive_file {GB}"})
    assert memory.at_hand() == GB


def test_an_address_space_limit_counts_what_is_mapped_already(machine):
    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + GB, before[1]))
    try:
        assert memory.at_hand() == pytest.approx(GB, rel=0.05)
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)
