"""One small table, saved in the ways that people save it."""

import datetime
import gzip
import io
import json

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

from tppnri import memory
from tppnri.errors import InputError
from tppnri.readers import columns, delimited, read_events

ROWS = [(0.5, "007", "x"), (1.25, "NA", "x"), (3.0, "7", "y"), (12.0, "café", "x")]
FRAME = pd.DataFrame(ROWS, columns=["time", "type", "sequence"])
CSV = FRAME.to_csv(index=False)
SPELLINGS = {
    "plain": CSV,
    "tabs": CSV.replace(",", "\t"),
    "bars": CSV.replace(",", "|"),
    "decimal commas": CSV.replace(",", ";").replace(".", ","),
    "BOM and CRLF": "\ufeff" + CSV.replace("\n", "\r\n"),
    "CR": CSV.replace("\n", "\r"),
    "header": CSV.replace("time,type", " Time ,TYPE"),
    "spaces after commas": CSV.replace(",", ", "),
    "quotes": FRAME.to_csv(index=False, quoting=1),
    "blank rows": CSV.replace("x\n", "x\n\n  \n,,\n"),
    "title": "Alarms over time\n\nExported;today\n" + CSV,
    "padded title and CRLF": ("Alarms,,\n\n,,\n" + CSV).replace("\n", "\r\n"),
    "trailing separators": CSV.replace("\n", ",\n"),
    "trailing separators below the header": CSV.replace("\n", ",\n").replace("sequence,", "sequence"),
    "comments": "# time, type and sequence\n" + CSV + "# end\n",
    "aligned": FRAME.to_string(index=False),
    "decomposed accents": CSV.replace("é", "e\u0301"),
    "line break in another column": FRAME.assign(note='a,\n"b"').to_csv(index=False),
}


def listed(events):
    return sorted(events.to_frame()[["time", "type", "sequence"]].itertuples(index=False, name=None))


def save(folder, name, content):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_text_tables(tmp_path, spelling):
    assert listed(read_events(save(tmp_path, "a.csv", SPELLINGS[spelling]))) == ROWS


def test_other_formats(tmp_path):
    FRAME.astype({"type": "category"}).to_parquet(tmp_path / "a.parquet")
    sources = [
        FRAME,
        FRAME.set_index("time"),
        FRAME.astype(object),
        FRAME.astype("category"),
        pa.table(FRAME),
        io.StringIO(CSV),
        tmp_path / "a.parquet",
        save(tmp_path, "a[1].CSV.GZ", gzip.compress(CSV.encode())),
        save(tmp_path, "a.jsonl", "\ufeff" + FRAME.to_json(orient="records", lines=True) + "\n"),
        save(tmp_path, "a.json", FRAME.to_json(orient="records", indent=1)),
    ]
    for source in sources:
        assert listed(read_events(source)) == ROWS


def test_a_workbook_with_a_cover_sheet_a_title_dates_and_numbers_for_labels(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("Log")
    day = datetime.datetime(1970, 1, 2)
    for row in (["Alarms"], [], ["Time", "Type"], [day, 7], [], [day.replace(second=30), "007"]):
        sheet.append(row)
    book.save(tmp_path / "a.xlsx")
    assert listed(read_events(tmp_path / "a.xlsx")) == [(86400, "7", "0"), (86430, "007", "0")]


@pytest.mark.parametrize("lines", [False, True])
def test_easytpp_json(tmp_path, lines):
    records = [{"dim_process": 2, "time_since_start": [0, k + 0.5], "type_event": [k, 1]} for k in range(2)]
    events = read_events(
        save(tmp_path, "a.json", "\n".join(map(json.dumps, records)) if lines else json.dumps(records))
    )
    assert listed(events) == [(0, "0", "0"), (0, "1", "1"), (0.5, "1", "0"), (1.5, "1", "1")]
    assert events.num_scored == 2


@pytest.mark.parametrize(
    "text",
    [
        "0 2 10\n2 1 11\n",
        "# From, to, when\n0  2\t10\n 2 1   11\n",
        "0,2,10\n2,1,11",
        "0\t2\t10\n2\t1\t11\n",
        "a;b;t\n0;2;10,0\n2;1;11\n",
    ],
)
def test_columns_by_position(tmp_path, text):
    assert listed(read_events(save(tmp_path, "a.txt", text), time=2, type="0")) == [(10, "0", "0"), (11, "2", "0")]


def test_labels_are_the_same_text_from_pandas_and_from_a_file(tmp_path):
    file = save(tmp_path, "a.csv", "time,type\n1,7\n2,10\n")
    for values in ([7, 10], [7.0, 10.0], [7, "10"]):
        assert read_events({"time": [1, 2], "type": values}).labels == read_events(file).labels == ("7", "10")


def test_rows_are_remembered_and_dropped_ones_counted(tmp_path):
    events = read_events(save(tmp_path, "a.csv", "Title\ntime,type\n5,a\n,\n2,b\n9,a\n1,b\n"), start=2, end=6)
    assert events.rows.tolist() == [4, 2, 0]
    counted = {notice.code for notice in events.notices if "1" in notice.message}
    assert counted >= {"skipped_lines", "dropped_blank", "dropped_late", "outside_windows"}


def test_a_file_of_several_blocks(tmp_path):
    frame = pd.DataFrame({"time": range(60_000), "type": [1, 2] * 29_999 + [1, "last"], "note": "x" * 20})
    frame.to_csv(tmp_path / "a.csv")
    frame.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    for name in ("a.csv", "a.jsonl"):
        assert read_events(tmp_path / name).counts.tolist() == [30_000, 29_999, 1]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "empty"),
        ("a.csv", "\n \n", "empty"),
        ("a.csv", "time,type", "no rows"),
        ("a.csv", "tiem,type\n1,a\n", "no column named 'time'.*Did you mean 'tiem'"),
        ("a.txt", "1 2 3\n4 5 6\n", "positions counted from 0"),
        ("a.csv", "time,type,type\n1,a,b\n", "2 columns named 'type'"),
        ("a.csv", "time,type\n1,a\n2,b,c\n3,a\n", "'2,b,c' has 3 fields"),
        ("a.csv", 'time,type\n1,a\n2,"b\n3,a\n4,b\n', "quote"),
        ("a.txt", "time type\n1 a\n2\n", "'2' has 1 fields"),
        ("a.csv", 'time,type,note\n1,a,"x\n2,b,y\n3,a,"z\n4,b,y\n', "quote in line 2"),
        ("a.csv", "time,type\n1,a\nNaN,b\n", "'NaN' in row 1"),
        ("a.csv", "time,type\n1,a\n,b\n", "'time' is empty or NaN in row 1"),
        ("a.csv", "time,type\n1,a\n2,\n", "'type' is empty"),
        ("a.csv", CSV.encode("cp1252"), "not UTF-8"),
        ("a.csv", CSV.encode("utf-16"), "not UTF-8"),
        ("a.csv.gz", gzip.compress(CSV.encode())[:-12], "whole"),
        ("a.parquet", CSV, "extension"),
        ("a.xlsx", CSV, "workbook"),
        ("a.jsonl", '{"time": 1, "type": "a"}\n{"time": 2, "ty', "not valid JSON"),
        ("a.json", "[1, 2]", "must be an object"),
        ("a.json", '[{"time": [1, 2], "type": [1]}]', "differ in length"),
        ("a.pkl", "x", "not read"),
    ],
)
def test_a_bad_file_gets_a_message_that_names_it_and_the_cause(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message) as raised:
        read_events(save(tmp_path, name, content))
    assert name in str(raised.value)


def test_too_many_rows_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(columns, "MAX_ROWS", 3)
    FRAME.to_parquet(tmp_path / "a.parquet")
    for source in (FRAME, tmp_path / "a.parquet", save(tmp_path, "a.csv", CSV)):
        with pytest.raises(InputError, match="limit is 3 rows"):
            read_events(source)


def test_a_table_beyond_the_memory_is_refused_and_a_text_file_before_it_is_parsed(tmp_path, monkeypatch):
    many = pd.concat([FRAME] * 5000)
    many.to_parquet(tmp_path / "a.parquet")
    many.to_csv(tmp_path / "a.csv", index=False)
    many.to_json(tmp_path / "a.json", orient="records")
    monkeypatch.setattr(memory, "at_hand", lambda: 10**6)
    assert read_events(FRAME).num_events == len(FRAME)
    monkeypatch.delattr(delimited, "_parse")
    for source in (many, *tmp_path.iterdir()):
        with pytest.raises(InputError, match=r"needs about \d MB of memory, but 1 MB is available. Keep a shorter"):
            read_events(source)


def test_labels_that_first_appear_in_later_blocks_keep_their_rows(tmp_path):
    rows = pd.RangeIndex(60_000)
    frame = pd.DataFrame({"time": rows, "type": (rows // 7000 + rows % 2).map("a rather long label {}".format)})
    frame.to_csv(tmp_path / "a.csv", index=False)
    frame.to_parquet(tmp_path / "a.parquet", row_group_size=10_000)
    assert (tmp_path / "a.csv").stat().st_size > delimited.BLOCK
    for path in tmp_path.iterdir():
        assert read_events(path).to_frame()["type"].tolist() == frame["type"].tolist()


def test_a_category_without_rows_is_no_type_and_a_blank_one_no_label():
    kinds = pd.Categorical(["b", "a", " ", "b"], ["unused", "b", " ", "a"])
    events = read_events(pd.DataFrame({"time": [1, 2, None, 4], "type": kinds}))
    assert (events.labels, events.types.tolist(), events.rows.tolist()) == (("a", "b"), [1, 0, 1], [0, 1, 3])
    with pytest.raises(InputError, match="'type' is empty or NaN in row 2"):
        read_events(pd.DataFrame({"time": [1, 2, 3, 4], "type": kinds}))
