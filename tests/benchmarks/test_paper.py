"""The reproduction's loaders and measures, on files written here in the publishers' formats."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from benchmarks.paper import data, measures
from tppnri import InputError

DAY = data.DAY


def write_messages(path, rows):
    pd.DataFrame(rows).to_csv(path, sep=" ", header=False, index=False)


def test_the_protocols_differ_only_in_their_ties(tmp_path):
    rows = [(9, 1, 600), (9, 2, 600), (4, 9, 600), (4, 9, 3 * DAY + 60)]
    write_messages(tmp_path / (data.FILES["email"] + ".gz"), rows)
    paper, sound = (data.real(tmp_path, "email", protocol) for protocol in ("paper", "sound"))
    assert (len(paper), paper.observed_time, paper.num_events) == (2, 2.0, 4)
    assert (len(sound), sound.observed_time, sound.num_events) == (2, 2.0, 3)

    steps = paper[0].steps()
    assert steps.scored.tolist() == steps.applied.tolist() == [1, 1, 0, -1]
    assert steps.dt.tolist() == pytest.approx([600 / DAY, 0, 0, 1 - 600 / DAY], abs=1e-15)
    steps = sound[0].steps()
    assert (steps.scored[:2] >= 0).all() and (steps.applied[:2] < 0).all()


@pytest.mark.parametrize("name", ["stackoverflow", "mathoverflow"])
def test_keeps_the_most_active_answerers_by_half_day(tmp_path, monkeypatch, name):
    monkeypatch.setattr(data, "MOST_ACTIVE_USERS", 2)
    write_messages(tmp_path / data.FILES[name], [(5, 1, 10), (6, 1, 20), (7, 1, 30), (5, 1, DAY // 2), (7, 1, DAY - 1)])
    events = data.real(tmp_path, name, "sound")
    assert events.labels == ("5", "7") and events.times == pytest.approx([20 / DAY, 60 / DAY, 0, 1 - 2 / DAY])


def test_price_moves_count_trading_days(tmp_path):
    dates = ["2006-01-27", "2006-01-30", "2006-01-31", "2006-02-01"]
    prices = {"Date": dates * 2, "Close": [100, 102, 102.5, 90, 5, 5, 4, 4], "Name": ["X"] * 4 + ["A"] * 4}
    pd.DataFrame(prices).to_csv(tmp_path / data.FILES["stock"])
    events = data.real(tmp_path, "stock", "sound")
    assert events.to_frame()["type"].tolist() == ["X", "A", "X"]
    assert events.times * 21 == pytest.approx([1, 2, 0]) and events.windows.ends * 21 == pytest.approx([3, 1])


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match="Dept4"):
        data.real(tmp_path, "email", "sound")


def test_f1_takes_the_best_cut_off_and_ignores_the_diagonal():
    truth = np.array([[0, 1, 0], [0, 0, 1], [0, 0, 1]], dtype=bool)
    relation = np.array([[99, 1.0, 0.6], [0.1, 99, 0.5], [0, 0.2, 0]])
    quality = measures.link_prediction(relation, relation > 0.9, truth)
    assert (quality["f1"], quality["own_f1"], quality["auc"]) == pytest.approx((4 / 5, 2 / 3, 7 / 8))


def test_a_run_goes_on_where_it_stopped(tmp_path):
    def run(pattern):
        command = [sys.executable, "-m", "benchmarks.paper", "--small", "--out", tmp_path, pattern]
        return subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, check=True).stdout

    (tmp_path / "small/cells").mkdir(parents=True)
    finished = '{"f1": 0.123, "own_f1": 0, "cpu_seconds": 0, "relation": %s}' % np.eye(30).tolist()  # noqa: UP031
    (tmp_path / "small/cells/table2-mix-0-timewindow.json").write_text(finished)
    assert run("table2/*/timewindow").splitlines()[:-1] == ["table2/exp/0/timewindow", "table2/power/0/timewindow"]
    table = (tmp_path / "small/tables.md").read_text()
    assert "| 0.123 |" in table and "not run" in table
