"""Builds the native kernels. They link no libtorch, so the build needs no torch and outlives its upgrades."""

import sys
from glob import glob

from pybind11.setup_helpers import ParallelCompile, Pybind11Extension
from setuptools import setup

ParallelCompile("MAX_JOBS").install()

openmp = ["-fopenmp"] if sys.platform == "linux" else []

cpu = Pybind11Extension(
    "tppnri._cpu",
    sorted(glob("csrc/cpu/*.cpp")),
    depends=sorted(glob("csrc/**/*.h", recursive=True)),
    cxx_std=17,
    # Not -ffast-math: the kernels rely on NaN and on exact rounding. Python's own flags may include -fwrapv, which
    # keeps array indices from being simplified.
    extra_compile_args=["-O3", "-ffp-contract=fast", "-fno-math-errno", "-fno-wrapv", *openmp],
    extra_link_args=openmp,
    # Without a compiler the package still installs, and runs on the reference.
    optional=True,
)

setup(ext_modules=[cpu])
