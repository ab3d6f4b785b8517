import json
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.models import hawkes_model
from tppnri import lines
from tppnri.cli import output


def test_json_holds_tables_as_records(capsys, monkeypatch):
    monkeypatch.setattr(lines, "ROWS_PER_BLOCK", 2)
    table = pd.DataFrame(
        {
            "a\n": ['"é\\\n', None, "7"],
            "b": [1.0, np.inf, np.nan],
            "c": pd.array([None, 2, 3]),
            "d": [True, False, True],
        }
    )
    output.print_json({"rows": table, "none": table[:0], "nested": {"rows": table[2:]}, "text": "x\ny"})
    rows = [
        {"a\n": '"é\\\n', "b": 1.0, "c": None, "d": True},
        {"a\n": None, "b": None, "c": 2, "d": False},
        {"a\n": "7", "b": None, "c": 3, "d": True},
    ]
    expected = {"rows": rows, "none": [], "nested": {"rows": rows[2:]}, "text": "x\ny"}
    assert repr(json.loads(capsys.readouterr().out)) == repr(expected)


@pytest.mark.parametrize(("times", "pattern"), [([-86400.0, 1.7e9], "%S"), ([-0.25, 1.7e9 + 0.5], "%S.%f")])
def test_dates_are_written_in_iso_form(times, pattern):
    written = output.as_written(pd.Series(times, index=[3, 3]), {"dated": True})
    assert written.tolist() == [
        datetime.fromtimestamp(time, UTC).strftime(f"%Y-%m-%dT%H:%M:{pattern}Z") for time in times
    ]
    assert written.index.tolist() == [3, 3]


@pytest.mark.parametrize(
    ("commands", "unneeded"),
    [
        (
            [
                "inspect events.csv",
                "evaluate run --truth run/edges.csv",
                "export run --out graph.graphml",
                "simulate --benchmark exp --sequences 5",
            ],
            {"torch", "networkx", "sklearn"},
        ),
        (
            ["explain run events.csv", "predict run events.csv", "simulate run"],
            {"scipy.special", "scipy.optimize", "sklearn", "torch._dynamo"},
        ),
    ],
)
def test_commands_do_not_wait_for_libraries_that_they_do_not_need(run, commands, unneeded):
    hawkes_model().save("run")
    script = f"""
import sys
sys.path.insert(0, {str(Path(output.__file__).parents[2])!r})
from tppnri.cli import main
assert not any(main(line.split()) for line in {commands})
sys.exit(" ".join({unneeded} & set(sys.modules)) or 0)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
