from datetime import UTC, datetime

import pandas as pd
import pytest

from tppnri.errors import InputError
from tppnri.readers import parse_time, read_events

MOMENTS = [datetime(2024, 2, 1, 9, 5, tzinfo=UTC), datetime(2024, 3, 13, 17, 30, tzinfo=UTC)]
SECONDS = [moment.timestamp() for moment in MOMENTS]


def read(times, **options):
    return read_events({"time": times, "type": [k % 2 for k in range(len(times))]}, **options)


@pytest.mark.parametrize(
    "pattern",
    [
        "%Y-%m-%dT%H:%M:%SZ",
        "%Y-%m-%d %H:%M",
        "%Y-%m-%d %H:%M:%S,000",
        "%Y-%m-%d %H:%M:%S UTC",
        "%Y-%m-%d %I:%M %p",
        "%Y/%m/%d %H:%M:%S",
        "%Y%m%dT%H%M%S",
        "%d/%m/%Y %H:%M",
        "%d.%m.%Y %H:%M:%S",
        "%d.%m.%y %H:%M",
        "%d-%m-%Y %H:%M",
        "%m/%d/%Y %I:%M %p",
        "%-m/%-d/%y %H:%M",
        "%d %b %Y %H:%M",
        "%d-%b-%y %H:%M",
        "%B %d, %Y %I:%M:%S %p",
        "%a, %d %b %Y %H:%M:%S +0000",
        "%a %b %d %H:%M:%S %Y",
        "%d/%b/%Y:%H:%M:%S +0000",
    ],
)
def test_date_spellings(pattern):
    for moments in (MOMENTS, MOMENTS[::-1]):
        events = read([moment.strftime(pattern) for moment in moments])
        assert (events.times.tolist(), events.dated) == (SECONDS, True)


@pytest.mark.parametrize("pattern", ["%d/%m/%Y %H:%M:%S.%f", "%-m/%-d/%Y %-I:%M:%S.%f %p", "%d.%m.%y %-H:%M:%S,%f"])
def test_many_dates_agree_with_their_iso_spelling(pattern):
    moments = pd.date_range("2023-12-25", periods=300, freq="37123456ms")
    assert read(moments.strftime(pattern)).times.tolist() == read(moments.astype(str)).times.tolist()


@pytest.mark.parametrize("wrong", ["31/02/2024 08:00", "14/02/2024 25:00", "14/02/2024 08:61"])
def test_an_impossible_day_or_clock_time_is_shown(wrong):
    with pytest.raises(InputError, match=f"'{wrong}' in row 1"):
        read(["13/02/2024 08:00", wrong, "15/02/2024 09:00"])


@pytest.mark.parametrize(
    "times",
    [
        ["2024-02-01 10:05:00.000+01:00", "2024-03-13T19:30+02:00"],
        ["01/02/2024 09:05", "13/03/2024 17:30:00"],
        ["2024-02-01 09:05", "13/03/2024 17:30"],
        pd.Series(MOMENTS).dt.tz_convert("Asia/Tokyo"),
        MOMENTS,
    ],
)
def test_mixed_offsets_and_spellings(times):
    assert read(times).times.tolist() == SECONDS


@pytest.mark.parametrize(
    ("times", "time_format", "expected"),
    [
        (["0,5", "1.234,5"], None, [0.5, 1234.5]),
        (["1,234.5", "2,000"], None, [1234.5, 2000]),
        ([" 1e-1", "1\u00a0234,5"], "decimal-comma", [0.1, 1234.5]),
        (["1,234", "2,000"], "decimal-comma", [1.234, 2]),
        (["1,234", "2,000"], "decimal-point", [1234, 2000]),
        (["0:00:01.5", "25:10"], "clock", [1.5, 90600]),
        (["01/02/1970", "02/02/1970"], "day-first", [31 * 86400, 32 * 86400]),
        (["01/02/1970", "02/02/1970"], "%m/%d/%Y", [86400, 32 * 86400]),
        ([19700130, 19700131, 19700201, 19700202, 19700203], None, [day * 86400 for day in range(29, 34)]),
        (pd.to_timedelta([1, 2], unit="min"), None, [60, 120]),
    ],
)
def test_numbers_and_stated_formats(times, time_format, expected):
    assert read(times, time_format=time_format).times.tolist() == expected


@pytest.mark.parametrize(
    ("times", "options", "message"),
    [
        (["01/02/2024", "03/04/2024"], {}, "'01/02/2024', day and month are ambiguous.*--time-format"),
        (["13/02/2024", "03/14/2024"], {}, "different orders"),
        (["01/02/2024", "03/14/2024"], {"time_format": "day-first"}, "'03/14/2024' is not day-first"),
        (["24-01-31", "24-02-01"], {}, "year is ambiguous"),
        (["1,234", "2,000"], {}, "1234 or 1.234"),
        (["2024-01-01 10:00Z", "2024-01-01 11:00"], {}, "has none"),
        (["10:00:00", "11:00:00"], {}, "no date"),
        (["Jun 14 15:16:01", "Jun 15 15:16:01"], {}, "with its year"),
        (["2024-01-31", "2024-02-30"], {}, "'2024-02-30' in row 1"),
        (["2024-01-31", "2024-02-01", "45000"], {}, "'45000' in row 2"),
        (["2024-01-31", "2024-02-01", "3000"], {}, "'3000' in row 2"),
        (["2024-01-31 10:00 EST", "2024-02-01 10:00 EDT"], {}, "E[SD]T"),
        (["2024-01-31", "2024-02-01"], {"time_format": "%d.%m.%Y"}, "does not fit"),
        (["1", "2"], {"time_format": "dmy"}, "not known"),
        ([1, float("inf")], {}, "'inf' in row 1"),
        ([1, None], {}, "NaN in row 1"),
        ([1, 2], {"start": "2024-01-01"}, "times are numbers"),
    ],
)
def test_doubtful_times_are_refused(times, options, message):
    with pytest.raises(InputError, match=message):
        read(times, **options)


def test_a_remembered_reading_settles_later_files_and_single_times():
    reading = read(["13/01/1970", "01/02/1970"]).reading
    assert read(["02/01/1970"], like=reading).times.tolist() == [86400]
    assert [parse_time(value, reading) for value in ("02/01/1970", "1970-01-02", datetime(1970, 1, 2), 86400)] == [
        86400
    ] * 4
    with pytest.raises(InputError, match="are numbers, but the model's were dates"):
        read([1, 2], like=reading)
