"""Compiles the Triton kernels for each GPU generation. Too slow for `make test`, so pytest runs it only by name."""

import os
import re

import pytest

from tests.kernels.compiling import compile_both_passes
from tppnri.ops import DefaultWeights, PaperWeights

TARGETS = (75, 80, 86, 89, 90, 120) if os.environ.get("TPPNRI_ALL_TARGETS") else (86,)
REGISTERS_PER_PROGRAM = 65536
SHARED_BYTES = 48 * 1024  # what every card grants without being asked


@pytest.mark.parametrize("target", TARGETS, ids="sm_{}".format)
@pytest.mark.parametrize(
    ("variant", "types", "size", "steps", "spilled_bytes"),
    [
        (PaperWeights, 100, 20, 4, 320),
        (PaperWeights, 10, 20, 4, 640),
        (PaperWeights, 100, 7, 4, 320),
        (PaperWeights, 1000, 64, 4096, 1280),
        (DefaultWeights, 100, 32, 4, 64),
        (DefaultWeights, 100, 64, 4096, 256),
    ],
)
def test_kernels_fit(target, variant, types, size, steps, spilled_bytes):
    kernels = compile_both_passes(target, variant, types, size, steps)
    assert [kernel.name for kernel in kernels] == ["forward", "backward"]
    for name, threads, registers, stack, shared, ptx in kernels:
        print(f"sm_{target} {name}: {threads} threads, {registers} registers, {stack} spilled, {shared} shared")
        assert f".target sm_{target}" in ptx
        assert threads * registers <= REGISTERS_PER_PROGRAM
        assert stack <= spilled_bytes
        assert shared <= SHARED_BYTES
        assert not re.search(r"\b(atom|red)\.", ptx), "atomics would sum in no fixed order"
        assert "tf32" not in ptx, "matrix products must keep float32's digits"
