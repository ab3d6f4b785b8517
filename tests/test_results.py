import csv

import pandas as pd
import pytest

from tests.models import hawkes_model, paper_model
from tppnri import results, storage
from tppnri.errors import InputError

LABELS = ["=1+1", "@x", "007", "NA", "a,b", 'say "hi"', "'=1", "-3", "é"]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("labels", [LABELS, [*LABELS, "x;=1+1", "x\r=1+1"]])
def test_labels_stay_text_and_come_back(tmp_path, labels):
    results.write_table(pd.DataFrame({"source": labels, "selected": True}), tmp_path / results.EDGES)
    with open(tmp_path / results.EDGES, newline="", encoding="utf-8") as file:
        rows = list(csv.reader(file))[1:]
    assert rows[0] == ["'=1+1", "true"] and not any(row[0].startswith(("=", "@")) for row in rows)
    assert results.read_table(tmp_path, results.EDGES, ["source"])["source"].tolist() == labels


def test_a_failed_save_leaves_the_earlier_result(tmp_path, monkeypatch):
    paper_model().save(tmp_path)
    before = contents(tmp_path)
    monkeypatch.setattr(storage, "save", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        hawkes_model(inputs=["a"]).save(tmp_path)
    assert contents(tmp_path) == before


def test_files_that_are_not_a_result_are_not_replaced(tmp_path):
    (tmp_path / "edges.csv").write_text("mine")
    with pytest.raises(InputError, match="no earlier result"):
        hawkes_model().save(tmp_path)
    with pytest.raises(InputError, match="not a writable folder"):
        hawkes_model().save(tmp_path / "edges.csv" / "run")
    assert contents(tmp_path) == {"edges.csv": b"mine"}
