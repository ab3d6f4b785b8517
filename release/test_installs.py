"""Each way to install, in a clean environment outside the checkout."""

import json
import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from release import binaries
from release.distributions import PYTHONS, ROOT, interpreter, toolchain

# Between them, the wheels meet the torch of development, the oldest that is supported and the newest.
TORCH = {"3.11": ["--constraint", ROOT / "constraints-cpu.txt"], "3.12": ["torch==2.11.*"], "3.13": []}

# Errors cross from each extension's own C++ runtime, and the real CUDA runtime answers. No machine has GPU 999.
EXTENSIONS_RAISE = """
import torch
from tppnri import _cpu, _cuda
assert "NVIDIA driver" in _cuda.why_unusable(999)
problem = 1, 2, 0, [0] * 8, [(0, 0, 0)] * 7
for call, expected in [
    (lambda: _cuda.forward((999, 0, 0, 1, int), problem, [0] * 10), "CUDA error"),
    (lambda: _cpu.multiply_adds("abacus", 1), "cannot run abacus"),
]:
    try:
        call()
    except (RuntimeError, ValueError) as error:
        assert expected in str(error), error
    else:
        raise AssertionError(expected)
"""


class Environment:
    def __init__(self, folder):
        self.folder, self.programs = folder, folder / "venv" / "bin"

    def run(self, program, *arguments, **variables):
        inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        command = [self.programs / program, *arguments]
        done = subprocess.run(command, cwd=self.folder, env=inherited | variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def install(self, *arguments, **variables):
        self.run("pip", "uninstall", "--yes", "tppnri")
        self.run("pip", "install", "--no-compile", "--no-cache-dir", *arguments, **variables)

    def libraries(self):
        return {path.name.split(".")[0]: path for path in self.folder.glob("venv/lib/*/site-packages/tppnri/*.so")}

    def check(self):
        return json.loads(self.run("tppnri", "check", "--json"))

    def why_missing(self, backend):
        return next(entry["detail"] for entry in self.check()["backends"] if entry["backend"] == backend)

    def demo(self):
        """Its summary."""
        results = self.folder / "results"
        shutil.rmtree(results, ignore_errors=True)
        self.run("tppnri", "demo", "--out", results)
        assert (results / "report.html").stat().st_size
        assert ",true," in (results / "edges.csv").read_text()
        return json.loads((results / "summary.json").read_text())


@contextmanager
def clean_environment(python):
    with TemporaryDirectory() as folder:
        subprocess.run([interpreter(python), "-m", "venv", f"{folder}/venv"], check=True)
        yield Environment(Path(folder))


@pytest.fixture(scope="session")
def first_python():
    """Shared, since installing the dependencies takes longer than all else."""
    with clean_environment(PYTHONS[0]) as environment:
        yield environment


@pytest.fixture
def environment(python, first_python):
    if python == PYTHONS[0]:
        yield first_python
    else:
        with clean_environment(python) as environment:
            yield environment


def test_the_wheel_needs_no_compiler(environment, wheel, python):
    environment.install(wheel, *TORCH[python], PATH=str(environment.programs))
    assert environment.check()["auto"] == "cpu"
    assert environment.demo()["backend"] == "cpu"
    environment.run("python", "-c", EXTENSIONS_RAISE)


def test_a_git_url_builds_for_one_target(first_python):
    """Of the last commit. It uses this machine's nvcc if there is one."""
    path = f"{os.environ['PATH']}:{toolchain()}"
    first_python.install(f"git+{ROOT.as_uri()}", *TORCH[PYTHONS[0]], PATH=path)
    assert len(binaries.machine_code_targets(first_python.libraries()["_cuda"])) == 1
    assert first_python.demo()["backend"] == "cpu"
    first_python.run("python", "-c", EXTENSIONS_RAISE)


def test_without_nvcc_the_cpu_kernel_is_there_and_check_says_what_is_not(first_python, sdist, tmp_path):
    first_python.install(sdist, *TORCH[PYTHONS[0]], CUDA_HOME=str(tmp_path))
    assert set(first_python.libraries()) == {"_cpu"}
    assert "nvcc" in first_python.why_missing("cuda")


def test_without_any_compiler_it_runs_on_the_reference_and_says_that_it_is_slower(first_python, sdist):
    first_python.install(sdist, *TORCH[PYTHONS[0]], PATH=str(first_python.programs))
    assert not first_python.libraries()
    assert "C++ compiler" in first_python.why_missing("cpu")
    summary = first_python.demo()
    assert summary["backend"] == "reference"
    assert any("much slower" in warning["message"] for warning in summary["warnings"])
