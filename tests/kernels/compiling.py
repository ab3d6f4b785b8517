"""Compiles what the driver would launch on a GPU that is not there, and reads off what each kernel needs."""

import re
import subprocess
import tempfile
from types import SimpleNamespace
from typing import NamedTuple
from unittest import mock

import triton
from triton.backends.compiler import GPUTarget

from tppnri.ops import triton as driver
from tppnri.ops.arguments import checked_process
from tppnri.ops.check import random_case


class Usage(NamedTuple):
    name: str
    threads: int
    registers: int  # per thread
    stack: int  # bytes per thread: what was spilled
    shared: int  # bytes per program
    ptx: str


def _usage(kernel):
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(kernel.asm["cubin"])
        file.flush()
        command = [triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", file.name]
        report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    registers, stack = (int(re.search(rf"{name}:(\d+)", report)[1]) for name in ("REG", "STACK"))
    threads = 32 * kernel.metadata.num_warps
    return Usage(kernel.name, threads, registers, stack, kernel.metadata.shared, kernel.asm["ptx"])


def compile_both_passes(target, variant, types, size, steps=4):
    # Triton keeps its kernels per device, so each target stands in for a device of its own.
    absent_gpu = SimpleNamespace(
        get_current_device=lambda: target,
        get_current_stream=lambda device: 0,
        get_current_target=lambda: GPUTarget("cuda", target, 32),
    )
    compiled = []

    def compile_only(kernel, grid, *arguments, **options):
        compiled.append(kernel.warmup(*arguments, grid=grid, **options))

    case = random_case(variant, types, size, [steps])
    arguments = case.steps, checked_process(1, *case[1:5], case.mask), case.state
    with (
        mock.patch.object(triton.runtime.driver, "_active", absent_gpu),
        mock.patch.multiple(driver, _start=compile_only, DEVICE_TYPE="cpu"),
    ):
        terms = driver.forward(*arguments)
        driver.backward(*arguments, (*terms[:2], None), [True] * len(case.differentiable()))
    return [_usage(kernel) for kernel in compiled]
