"""What a wheel holds, and what its kernels ask of a card."""

import re
import subprocess
import zipfile

import pytest

from release import binaries
from release.distributions import PLATFORM, ROOT, toolchain

KERNELS = 8


@pytest.fixture(scope="session")
def libraries(wheel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unpacked")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder)
    return {path.name.split(".")[0]: path for path in folder.rglob("*.so*")}


def test_it_needs_no_torch_cuda_or_cpp_library(wheel, python, libraries):
    tag = f"cp{python.replace('.', '')}"
    assert wheel.name.endswith(f"-{tag}-{tag}-{PLATFORM}.whl")
    assert set(libraries) == {"_cpu", "_cuda"}
    for library in libraries.values():
        needed, search_path = (
            subprocess.check_output([toolchain() / "patchelf", flag, library], text=True).split()
            for flag in ("--print-needed", "--print-rpath")
        )
        allowed = {"ld-linux-x86-64", "libc", "libm", "libdl", "librt", "libpthread", "libgcc_s", "libgomp"}
        assert {name.split(".")[0] for name in needed} <= allowed
        assert not search_path


def test_every_target_has_machine_code_and_the_oldest_has_ptx(libraries, targets):
    assert binaries.machine_code_targets(libraries["_cuda"]) == list(targets)
    assert binaries.ptx_targets(libraries["_cuda"]) == [targets[0]]


def test_registers_spills_and_shared_memory(libraries, targets):
    kernels = binaries.resources(libraries["_cuda"])
    assert len(kernels) == KERNELS * len(targets)
    for name, use in kernels:
        # A block of 512 threads has 65,536 registers.
        assert use["REG"] <= 128, name
        # Spills land on the stack.
        assert use["STACK"] + use["LOCAL"] <= (16 if "PaperGradient" in name else 0), name
        # All shared memory is dynamic, which kernels.cu and the shim hold to 64 KiB. From sm_90 on, the kibibyte
        # that the system reserves for each block is listed here.
        assert use["SHARED"] <= 1024, name
    assert not any(use["SHARED"] for _, use in kernels[:KERNELS])


def test_no_atomics_and_no_memory_of_unknown_kind(libraries):
    instructions = set(
        re.findall(r"^\s*(?:@\S+\s+)?(\w+\.\w+)", binaries.cuobjdump("--dump-ptx", libraries["_cuda"]), re.M)
    )
    accesses = {name for name in instructions if name.split(".")[0] in ("ld", "st", "atom", "red")}
    assert accesses == {"ld.param", "ld.global", "st.global", "ld.shared", "st.shared"}


def test_the_release_workflow_is_valid():
    subprocess.run([toolchain() / "actionlint", ROOT / ".github" / "workflows" / "release.yml"], check=True)
