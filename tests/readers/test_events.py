"""Windows, repeated rows, wrong columns and the description of what was read."""

import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from tppnri.errors import InputError
from tppnri.readers import describe, describe_text, read_events

FRAME = pd.DataFrame({"sequence": list("aaab"), "time": [1, 4, 8, 2], "type": list("xyxy")})


def messages(events):
    return {notice.code: notice.message for notice in events.notices}


def test_a_windows_file_gives_several_overlapping_and_empty_windows(tmp_path):
    (tmp_path / "w.csv").write_text("Sequence;Start;End\na;7;9,5\na;0;2\na;1;3\nb;;\nquiet;5;6\n")
    events = read_events(FRAME, windows=tmp_path / "w.csv")
    assert events.sequence_labels == ("a", "b", "quiet")
    assert events.windows.durations.tolist() == [5.5, 0, 1]
    assert events.scored.tolist() == [True, False, True]
    assert {"outside_windows", "dropped_late", "empty_sequences"} <= set(messages(events))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"windows": {"sequence": ["a"], "start": [0], "end": [9]}}, "'b' have events, but no row"),
        ({"windows": {"start": [5], "end": [1]}}, "an end after it"),
        ({"windows": {"start": ["2024-01-01"], "end": ["2024-01-02"]}}, "times are numbers"),
        ({"windows": {"start": [0], "end": [9]}, "start": 0}, "not both"),
        ({"start": 20, "end": 30}, "No event"),
        ({"start": 20}, "No event"),
        ({"end": 0}, "No event"),
        ({"sequence": "device"}, "no column named 'device'"),
        ({"type": "time"}, "both the time and the type"),
    ],
)
def test_options_that_do_not_fit_the_table(options, message):
    with pytest.raises(InputError, match=message):
        read_events(FRAME, **options)


def test_repeated_rows_count_unless_merged():
    frame = pd.concat([FRAME, FRAME.iloc[:2]])
    kept, merged = read_events(frame), read_events(frame, duplicates="merge")
    assert (kept.num_events, merged.num_events, merged.tick) == (6, 4, 1)
    assert "--duplicates merge" in messages(kept)["duplicates"]
    assert messages(merged)["dropped_duplicates"].startswith("2 rows")


def test_a_wrong_type_column_is_named_with_a_better_one():
    frame = pd.DataFrame({"time": range(100), "id": range(100), "one": "a", "net": list("pqrs") * 25})
    for column, message in (("id", "100 different values"), ("one", "single type")):
        with pytest.raises(InputError, match=f"{message}.*'net'"):
            read_events(frame, type=column)
    with pytest.raises(InputError, match="100 sequences"):
        read_events(frame, type="net", sequence="id")
    assert "'net'" in messages(read_events(frame.assign(type=["a"] * 98 + ["b"] * 2)))["dominant_type"]


def test_runs_that_land_on_one_clock_are_refused():
    times = np.random.default_rng(0).uniform(0, 9, (50, 10)) * (np.arange(10) > 0)
    frame = pd.DataFrame({"time": times.ravel(), "type": ["open", *"abcabcabc"] * 50, "run": np.repeat(range(50), 10)})
    with pytest.raises(InputError, match=r"--sequence.*'run'"):
        read_events(frame)
    assert len(read_events(frame, span="shared")) == 1
    assert "'open'" in messages(read_events(frame, sequence="run"))["never_scored"]


def test_a_reading_survives_json_and_reads_another_table_alike():
    frame = pd.concat([FRAME, FRAME]).set_axis(["device", "at", "alarm"], axis=1)
    first = read_events(frame, time="at", type="alarm", sequence="device", span="own", duplicates="merge")
    again = read_events(frame.iloc[[0, 2]], like=json.loads(json.dumps(first.reading)))
    assert (again.reading, again.num_scored, again.labels) == (first.reading, 1, ("x",))


def test_the_description():
    events = read_events({"time": ["2024-01-01", "2024-01-01", "2024-01-02"], "type": ["a", "b\x1b[2J", "a"]})
    facts = json.loads(json.dumps(describe(events), allow_nan=False))
    assert (facts["events"], facts["coincident"], facts["tick"], facts["observed_time"]) == (3, 2, 86400, 2 * 86400)
    assert facts["top_types"][0] == {"type": "a", "count": 2}
    assert {warning["code"] for warning in facts["warnings"]} == {"ties", "rare_types"}
    text = describe_text(events)
    assert "2024-01-01 to 2024-01-03" in text
    assert "\x1b" not in text


def test_reading_does_not_import_torch():
    script = "import sys, tppnri; tppnri.read_events({'time': [1, 2], 'type': [0, 1]}); print('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "False\n"


def test_remembered_positions_and_formats_give_way_to_the_usual_names_and_spellings():
    for time_format, text, later in (("clock", "0:01", "60"), ("%d.%m.%y", "02.01.70", "1970-01-02")):
        first = read_events(io.StringIO(f"a {text}\nb {text}\n"), time=1, type=0, time_format=time_format)
        again = read_events(io.StringIO(f"sequence,type,time\n0,a,{later}\n"), like=first.reading)
        assert (again.times.tolist(), again.labels) == ([first.times[0]], ("a",))


def test_periods_are_dates_and_day_numbers_are_pointed_out():
    days = pd.period_range("1970-01-02", periods=2, freq="D")
    assert read_events({"time": days, "type": [0, 1]}).times.tolist() == [86400, 2 * 86400]
    assert "serial_dates" in messages(read_events({"time": [45304.5, 45305.25], "type": [0, 1]}))
