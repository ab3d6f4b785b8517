"""Builds an sdist, and from it one manylinux wheel per Python version. Needs x86-64 Linux and micromamba."""

import os
import shutil
import subprocess
import sys
from argparse import ArgumentParser
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parents[1]
ENVIRONMENTS = ROOT / "build" / "release"
PYTHONS = ("3.11", "3.12", "3.13")
CUDA_TARGETS = ("75", "80", "86", "89", "90", "120")
PLATFORM = "manylinux_2_28_x86_64"


def run(*command: str | Path, **environment: str) -> None:
    subprocess.run(command, check=True, env=os.environ | environment)


def conda_environment(name: str, *specification: str | Path) -> Path:
    """Its folder of programs. It is made once, and again when the toolchain's file changes."""
    prefix, wanted = ENVIRONMENTS / name, (ROOT / "release" / "toolchain.yml").read_text()
    stamp = prefix / "made-for.yml"
    if not stamp.exists() or stamp.read_text() != wanted:
        if not shutil.which("micromamba"):
            sys.exit("Building wheels needs micromamba on the PATH, to fetch the compilers from conda-forge.")
        shutil.rmtree(prefix, ignore_errors=True)
        run("micromamba", "create", "--yes", "--quiet", "--prefix", prefix, "--channel", "conda-forge", *specification)
        stamp.write_text(wanted)
    return prefix / "bin"


def toolchain() -> Path:
    return conda_environment("toolchain", "--file", ROOT / "release" / "toolchain.yml")


def interpreter(version: str) -> Path:
    return conda_environment(f"python{version}", f"python={version}", "pip") / "python"


def build_sdist(folder: Path) -> Path:
    with TemporaryDirectory() as work:
        run(toolchain() / "python", "-m", "build", "--sdist", "--outdir", work, ROOT)
        (sdist,) = Path(work).iterdir()
        return Path(shutil.copy(sdist, folder))


def compile_wheel(sdist: Path, python: str, targets: Sequence[str], folder: Path) -> None:
    tools = toolchain()
    compiler = f"{tools}/x86_64-conda-linux-gnu-g++"
    # Users may have an older libstdc++ than the compiler's, so each extension carries a private copy.
    linker = f"{compiler} -shared -s -static-libstdc++ -Wl,--exclude-libs,ALL"
    run(
        *(interpreter(python), "-m", "pip", "wheel", "--no-deps", "--no-cache-dir", "-v", "--wheel-dir", folder, sdist),
        CC=compiler,
        CXX=compiler,
        CFLAGS="-DNDEBUG",
        CXXFLAGS="-DNDEBUG",
        LDSHARED=linker,
        LDCXXSHARED=linker,
        CUDA_HOME=str(tools.parent),
        NVCC_PREPEND_FLAGS=f"-ccbin {compiler}",
        TPPNRI_CUDA_TARGETS=" ".join(targets),
    )


def build_wheel(sdist: Path, python: str, targets: Sequence[str], folder: Path) -> Path:
    tools = toolchain()
    with TemporaryDirectory() as name:
        work = Path(name)
        compile_wheel(sdist, python, targets, work)
        (plain,) = work.glob("*.whl")
        run(tools / "wheel", "unpack", "--dest", work / "unpacked", plain)
        (contents,) = (work / "unpacked").iterdir()
        for module in ("_cpu", "_cuda"):
            # To setup.py both are optional.
            if not (libraries := list(contents.glob(f"tppnri/{module}.*.so"))):
                sys.exit(f"tppnri.{module} did not build; the compiler's message is above.")
            run(tools / "patchelf", "--remove-rpath", *libraries)
        run(tools / "wheel", "pack", "--dest-dir", work, contents)
        # OpenMP is torch's, which is loaded first: a second copy would start a second pool of threads.
        repair = "repair", "--plat", PLATFORM, "--only-plat", "--exclude", "libgomp.so.1"
        run(tools / "auditwheel", *repair, "-w", work / "repaired", plain, PATH=f"{tools}:{os.environ['PATH']}")
        (wheel,) = (work / "repaired").iterdir()
        return Path(shutil.copy(wheel, folder))


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--python", nargs="+", default=PYTHONS, metavar="VERSION")
    pythons, folder = parser.parse_args().python, ROOT / "dist"
    folder.mkdir(exist_ok=True)
    sdist = build_sdist(folder)
    print(sdist, *[build_wheel(sdist, python, CUDA_TARGETS, folder) for python in pythons], sep="\n")


if __name__ == "__main__":
    main()
