"""Reads the GPU code inside a built extension."""

import re
import subprocess

from release.distributions import toolchain


def cuobjdump(flag, library):
    return subprocess.run([toolchain() / "cuobjdump", flag, library], capture_output=True, text=True, check=True).stdout


def machine_code_targets(library):
    return re.findall(r"\.sm_(\d+)\.cubin", cuobjdump("--list-elf", library))


def ptx_targets(library):
    return re.findall(r"\.sm_(\d+)\.ptx", cuobjdump("--list-ptx", library))


def resources(library):
    """For each kernel on each target, its name and its use of each resource."""
    listed = re.findall(r"Function (\S+):\n(.*)", cuobjdump("--dump-resource-usage", library))
    return [(name, {key: int(value) for key, value in re.findall(r"(\w+):(\d+)", use)}) for name, use in listed]
