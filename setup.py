"""Builds the native kernels. They link no libtorch, so the build needs no torch and outlives its upgrades."""

import os
import re
import shutil
import subprocess
import sys
from glob import glob

from pybind11.setup_helpers import ParallelCompile, Pybind11Extension
from setuptools import find_packages, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError

ParallelCompile("MAX_JOBS").install()

OLDEST_CUDA_TARGET = 75

headers = sorted(glob("csrc/**/*.h", recursive=True))
openmp = ["-fopenmp"] if sys.platform == "linux" else []

cpu = Pybind11Extension(
    "tppnri._cpu",
    sorted(glob("csrc/cpu/*.cpp")),
    depends=headers,
    cxx_std=17,
    # Not -ffast-math: the kernels rely on NaN and on exact rounding. Python's own flags may include -fwrapv, which
    # keeps array indices from being simplified.
    extra_compile_args=["-O3", "-ffp-contract=fast", "-fno-math-errno", "-fno-wrapv", *openmp],
    extra_link_args=openmp,
    # Without a compiler the package still installs, and runs on the reference.
    optional=True,
)

cuda = Pybind11Extension(
    "tppnri._cuda",
    ["csrc/cuda/module.cpp"],
    depends=[*headers, "csrc/cuda/kernels.cu"],
    cxx_std=17,
    extra_compile_args=["-O2"],
    # Its CUDA runtime is static and private, so it works beside whichever one torch brings.
    libraries=["cudart_static", "dl", "rt", "pthread"],
    extra_link_args=["-Wl,--exclude-libs,ALL"],
    optional=True,
)


def find_nvcc() -> str | None:
    if home := os.environ.get("CUDA_HOME"):
        return shutil.which("nvcc", path=f"{home}/bin")
    return shutil.which("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc")


def output_of(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True).stdout


def cuda_targets(nvcc: str) -> list[int]:
    """Those in TPPNRI_CUDA_TARGETS, or else just one: the best that this nvcc has for the oldest card here."""
    if named := os.environ.get("TPPNRI_CUDA_TARGETS"):
        return sorted(map(int, named.split()))
    try:
        listed = output_of("nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader")
    except (OSError, subprocess.CalledProcessError):
        listed = ""
    cards = [int(major + minor) for major, minor in re.findall(r"^(\d+)\.(\d)$", listed, re.MULTILINE)]
    card = min((card for card in cards if card >= OLDEST_CUDA_TARGET), default=OLDEST_CUDA_TARGET)
    known = map(int, re.findall(r"sm_(\d+)", output_of(nvcc, "--list-gpu-code")))
    return [max((target for target in known if target <= card), default=OLDEST_CUDA_TARGET)]


class BuildKernels(build_ext):
    def build_extension(self, extension: Pybind11Extension) -> None:
        if extension is cuda:
            try:
                self.compile_cuda()
            except (OSError, subprocess.CalledProcessError) as error:
                raise CompileError(str(error)) from error
        super().build_extension(extension)

    def compile_cuda(self) -> None:
        if not (nvcc := find_nvcc()):
            raise CompileError("nvcc was not found")
        targets, output = cuda_targets(nvcc), f"{self.build_temp}/cuda_kernels.o"
        # Division is within 2 ulp, not exactly rounded, which makes a sigmoid much cheaper.
        command = [nvcc, "-std=c++17", "-O3", "--prec-div=false", "-Xcompiler=-fPIC,-fvisibility=hidden"]
        command += [f"-gencode=arch=compute_{target},code=sm_{target}" for target in targets]
        # The driver compiles the oldest target's PTX for any card that has no code of its own.
        command += [f"-gencode=arch=compute_{targets[0]},code=compute_{targets[0]}"]
        command += ["-c", "csrc/cuda/kernels.cu", "-o", output]
        os.makedirs(self.build_temp, exist_ok=True)
        subprocess.run(command, check=True)
        cuda.extra_objects = [output]
        cuda.library_dirs += re.findall(r'"-L([^"]+)"', output_of(*command, "--dryrun"))


setup(
    ext_modules=[cpu, cuda] if sys.platform == "linux" else [cpu],
    cmdclass={"build_ext": BuildKernels},
    packages=[*find_packages(include=["tppnri*"]), "tppnri.kernels"],
    package_dir={"tppnri": "tppnri", "tppnri.kernels": "kernels"},
)
