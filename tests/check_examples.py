"""Runs the examples and the manual's Python. Too slow for `make test`, so pytest runs it only by name."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]

# What each example must print.
EXPECTED = {
    "alarm_log.py": r"delay\n( *(fan stop +overheat|overheat +restart) .*\n){2}\n",
    "own_loop.py": r"\[\[0\. +0\.[1-9]\d* +0\.0?\d? *\]\n \[0\.0?\d? +0\. +0\.[1-9]",
    "own_model.py": r"Test AUC (0\.[6-9]|1\.)",
    "with_easytpp.py": r"on dev: -1\.\d+",
    "with_tick.py": r"\n \[0\.[45]\d* +-?0\.\d* +0\. *\]\n \[0\. +0\.[34]",
}


def run(script, folder):
    done = subprocess.run([sys.executable, script], cwd=folder, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("example", sorted((ROOT / "examples").glob("*.py")), ids=lambda path: path.name)
def test_example(example, tmp_path):
    printed = run(example, tmp_path)
    assert re.search(EXPECTED[example.name], printed), printed


@pytest.mark.parametrize("page", ["README.md", "docs/drop-in.md"])
def test_the_python_blocks_of_a_page_run_in_order(page, tmp_path):
    blocks = re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)
    assert blocks
    script = tmp_path / "page.py"
    script.write_text("\n".join(blocks))
    run(script, tmp_path)
