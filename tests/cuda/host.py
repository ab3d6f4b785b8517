"""Builds csrc/cuda against the shim, and points the real driver at the result, with host tensors."""

import ctypes
import importlib.util
import os
import subprocess
import sysconfig
from contextlib import contextmanager
from pathlib import Path

import pybind11

from tppnri.ops import backends, cuda

SHIM = Path(__file__).parent / "shim"
SOURCES = Path(__file__).parents[2] / "csrc" / "cuda"
COMPILER = os.environ.get("CXX", "g++")


def build(folder, *kernel_flags):
    """The real binding and kernels as a module `_cuda`. Only the kernels and their host code get `kernel_flags`."""
    headers = [f"-I{path}" for path in (SHIM, pybind11.get_include(), sysconfig.get_path("include"))]
    units = {
        SOURCES / "kernels.cu": ["-O1", "-g1", *kernel_flags, "-x", "c++"],
        SOURCES / "module.cpp": ["-O0"],
        SHIM / "runtime.cpp": ["-O1"],
    }
    objects = [folder / f"{source.stem}.o" for source in units]
    compilers = [
        subprocess.Popen([COMPILER, "-std=c++17", "-fPIC", *headers, *flags, "-c", source, "-o", output])
        for (source, flags), output in zip(units.items(), objects, strict=True)
    ]
    assert [compiler.wait() for compiler in compilers] == [0] * len(units)
    subprocess.run([COMPILER, "-shared", *kernel_flags, *objects, "-o", folder / "_cuda.so"], check=True)
    return folder / "_cuda.so"


class Card(ctypes.Structure):
    """See shim/runtime.cpp."""

    _fields_ = (
        ("multiprocessors", ctypes.c_int),
        ("capability", ctypes.c_int),
        ("device", ctypes.c_int),
        ("stream", ctypes.c_size_t),
        ("reversed", ctypes.c_bool),
        ("capturing", ctypes.c_bool),
        ("dropped_barrier", ctypes.c_char_p),
        ("most_blocks", ctypes.c_int),
    )


class Shim:
    def __init__(self, path):
        spec = importlib.util.spec_from_file_location("_cuda", path)
        self.module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(self.module)
        self._library = ctypes.CDLL(str(path))
        self._library.shim_replay.restype = ctypes.c_char_p
        self.card = Card.in_dll(self._library, "shim_card")

    def install(self, monkeypatch):
        """Replaces the driver's calls into `torch.cuda`, and nothing else. Neither device nor stream is the default."""
        self.card.__init__(1, 75, 1, 0x5EED, False, False, None, 0)
        self._library.shim_forget()

        @contextmanager
        def on_card(device):
            yield 1, 0x5EED

        monkeypatch.setattr(cuda, "_extension", lambda: self.module)
        monkeypatch.setattr(cuda, "_diagnose", lambda: self.module.why_unusable(1) or None)
        monkeypatch.setattr(cuda, "_on", on_card)
        monkeypatch.setattr(cuda, "DEVICE_TYPE", "cpu")
        monkeypatch.setitem(backends.FUSED_DEVICES, "cuda", "cpu")

    def replay(self):
        assert self._library.shim_replay() is None
