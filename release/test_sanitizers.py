"""tests/cuda again, with the kernels built under sanitizers. Each sanitizer must also catch a planted fault."""

import os
import subprocess
import sys

import pytest

from release.conftest import EVERYTHING
from release.distributions import ROOT
from tests.cuda import host

# With fused multiply-adds where the processor has them, as on a GPU.
ADDRESS = "-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-O2", "-march=native", "-ffp-contract=fast"

# These run no new kernel code, or are too long under a sanitizer.
LEFT_OUT = "not (gpu or compiles or 65535 or 32_bits or scratch_memory)"

PLANTED = """
import os, pytest, torch
from tests.cuda import helpers, host
from tppnri.ops import PaperWeights, cuda
shim = host.Shim(os.environ["TPPNRI_SHIM"])
shim.install(pytest.MonkeyPatch())
{fault}
helpers.results(helpers.case_of(PaperWeights, 100, 20, [3]), "cpu")
"""


def sanitized(library, runtime):
    """Runs Python with that runtime loaded first, and the C++ library after it so that exceptions work."""
    names = runtime, "libstdc++.so"
    paths = [subprocess.check_output([host.COMPILER, f"-print-file-name={name}"], text=True).strip() for name in names]
    environment = os.environ | {
        "TPPNRI_SHIM": str(library),
        "LD_PRELOAD": " ".join(paths),
        "ASAN_OPTIONS": "detect_leaks=0",
        "TSAN_OPTIONS": "halt_on_error=1",
        "OMP_NUM_THREADS": "1",
        "CUDA_VISIBLE_DEVICES": "",
    }
    return lambda *arguments: subprocess.run(
        [sys.executable, *arguments], cwd=ROOT, env=environment, capture_output=True, text=True
    )


@pytest.fixture(scope="module")
def with_asan(tmp_path_factory):
    return sanitized(host.build(tmp_path_factory.mktemp("asan"), *ADDRESS), "libasan.so")


@pytest.fixture(scope="module")
def with_tsan(tmp_path_factory):
    return sanitized(host.build(tmp_path_factory.mktemp("tsan"), "-fsanitize=thread"), "libtsan.so")


def assert_tests_pass(python, selection):
    done = python("-m", "pytest", "tests/cuda", "--quiet", "--capture=no", "-k", selection)
    assert done.returncode == 0, done.stdout + done.stderr


def test_no_bad_address_or_undefined_behaviour(with_asan):
    assert_tests_pass(with_asan, LEFT_OUT)


def test_no_race(with_tsan):
    assert_tests_pass(with_tsan, LEFT_OUT if EVERYTHING else "odd_sizes or pieces or fast_path")


def test_a_short_buffer_is_caught(with_asan):
    fault = """
def short(device, *shape, dtype=torch.float32):
    return torch.empty(shape[0] - 4 if dtype is torch.uint8 and shape[0] > 4 else shape, dtype=dtype)
cuda._empty = short
"""
    assert "AddressSanitizer: " in with_asan("-c", PLANTED.format(fault=fault)).stderr


def test_a_dropped_barrier_is_caught(with_tsan):
    lines = (host.SOURCES / "paper_gradient.h").read_text().splitlines()
    last = max(number for number, line in enumerate(lines, 1) if "__syncthreads();" in line)
    fault = f"shim.card.dropped_barrier = b'paper_gradient.h:{last}'"
    assert "ThreadSanitizer: data race" in with_tsan("-c", PLANTED.format(fault=fault)).stderr
