import csv

import numpy as np
import pandas as pd
import pytest

from tests.models import hawkes_model, paper_model
from tppnri import lines, results, storage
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


def test_a_table_is_written_as_pandas_writes_it(tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "ROWS_PER_BLOCK", 4)
    table = pd.DataFrame(
        {
            "type": pd.Categorical(["a,b", None, 'say "hi"', "two\nlines", "é", "a,b"]),
            "time": [1.0, -0.0, 0.1 + 0.2, 1_700_000_000_123.5, np.nan, -np.inf],
            "share": np.float32([0.1, 1, 0.25, np.nan, 3.3, 0]),
            "parent_row": pd.array([1, None, 2**60, 0, -1, 5]),
            "text, other": ["x", "1,5", None, "", "x", "y"],
        },
        index=[5, 5, 3, 2, 1, 0],
    )
    for rows in (table, table[:0]):
        results.write_table(rows, tmp_path / "table.csv")
        assert (tmp_path / "table.csv").read_bytes() == rows.to_csv(index=False).encode()


def test_numbers_come_back_exactly(tmp_path):
    rng = np.random.default_rng(0)
    values = rng.normal(size=5000) * 10.0 ** rng.integers(-300, 300, 5000)
    results.write_table(pd.DataFrame({"strength": values}), tmp_path / results.EDGES)
    assert results.read_table(tmp_path, results.EDGES, ["strength"])["strength"].tolist() == values.tolist()


@pytest.mark.parametrize("text", ["", "source\na\n", "source,selected\na,\n", "source,selected\na,maybe\n", "\xff\0"])
@pytest.mark.parametrize("with_the_rest", [False, True])
def test_a_damaged_table_is_refused(tmp_path, text, with_the_rest):
    (tmp_path / results.EDGES).write_text(text, "latin-1")
    with pytest.raises(InputError, match="damaged"):
        results.read_table(tmp_path, results.EDGES, ["source", "selected"], with_the_rest)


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
