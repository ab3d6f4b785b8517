"""Numbers and dates, as people spell them."""

import datetime
import re
import warnings
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format

from tppnri.errors import InputError
from tppnri.events.ragged import Array

ISO = "ISO8601"
CLOCK = "clock"
ORDERS = ("day-first", "month-first")
DECIMALS = ("decimal-point", "decimal-comma")
PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
COMPACT_DATES = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
NUMERIC_DATE = r"^(?P<first>\d{1,2})[./-] ?(?P<second>\d{1,2})[./-] ?(?P<year>\d{4}|\d{2})\b"
CLOCK_TIME = r"^\d+:[0-5]\d(:[0-5]\d([.,]\d+)?)?$"
TIME_OF_DAY = r"^\d\d?:\d\d(:\d\d([.,]\d+)?)?( ?[AP]M)?$"


class Times(NamedTuple):
    values: Array  # NaN where a value could not be read
    dated: bool
    format: str | None  # reads another file in the same way


def parse_times(column: pa.ChunkedArray, time_format: str | None = None, semicolons: bool = False) -> Times:
    """Dates become seconds since 1970 in UTC, and durations seconds."""
    if time_format not in (None, ISO, CLOCK, *ORDERS, *DECIMALS) and "%" not in str(time_format):
        raise InputError(
            f"The time format {time_format!r} is not known. "
            f"Use {', '.join((*ORDERS, *DECIMALS, CLOCK))} or a pattern such as '%d/%m/%Y %H:%M'."
        )
    pattern = time_format if time_format and "%" in time_format else None
    kind = column.type
    if pa.types.is_dictionary(kind):
        return parse_times(column.cast(kind.value_type), time_format, semicolons)
    if pa.types.is_date(kind) or pa.types.is_timestamp(kind):
        return Times(_seconds(column.cast(pa.timestamp("ms")) if pa.types.is_date(kind) else column), True, ISO)
    if pa.types.is_duration(kind):
        return Times(_seconds(column), False, None)
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        return (
            _parse_text(column.cast(pa.string()), pattern) if pattern else _unless_dates(column.to_numpy(), time_format)
        )
    column = column.cast(pa.string())
    if not pattern and time_format != "decimal-comma" and not semicolons:
        with suppress(pa.ArrowInvalid):
            return _unless_dates(column.cast(pa.float64()).to_numpy(), time_format)
    for zone in () if pattern else (None, "UTC"):
        with suppress(pa.ArrowInvalid):
            return Times(_seconds(column.cast(pa.timestamp("ns", zone))), True, time_format or ISO)
    by_halves = None if pattern else _parse_halves(column, time_format)
    return by_halves or _parse_text(column, time_format, semicolons)


def parse_time(value: Any, reading: Mapping[str, Any]) -> float:
    """One time from a user, such as a start or an end, on the clock of the events that were read as `reading` says."""
    if isinstance(value, datetime.date | np.datetime64):
        value = pd.Timestamp(value).isoformat()
    with suppress(ValueError, TypeError):
        if np.isfinite(number := float(value)) and not (
            reading.get("dated") and len(str(value)) in (4, *COMPACT_DATES)
        ):
            return number
    column = pa.chunked_array([[str(value)]])
    for time_format in (reading.get("time_format"), COMPACT_DATES.get(len(str(value))), None):
        times = parse_times(column, time_format)
        if np.isfinite(times.values[0]) and times.dated == bool(reading.get("dated")):
            return float(times.values[0])
    kind = (
        "dates. Give one such as 2024-01-31 or 2024-01-31T08:00" if reading.get("dated") else "numbers. Give a number"
    )
    raise InputError(f"The time {value!r} does not fit these events, whose times are {kind}.")


def _seconds(column: pa.ChunkedArray | pa.Array) -> Array:
    per_second = PER_SECOND[column.type.unit]
    whole, part = np.divmod(pc.fill_null(column.cast(pa.int64()), 0).to_numpy(), per_second)
    seconds = whole + part / per_second
    seconds[np.asarray(column.is_null())] = np.nan
    return seconds


def _unless_dates(values: Array, time_format: str | None) -> Times:
    """Numbers, unless so many are valid dates such as 20240131 that it cannot be chance."""
    if not time_format and len(values):
        for digits, pattern in COMPACT_DATES.items():
            year = 10.0 ** (digits - 4)
            if (
                1900 * year < float(values[0]) < 2100 * year
                and 1900 * year < values.min() <= values.max() < 2100 * year
            ):
                distinct, index = np.unique(values, return_inverse=True)
                if (distinct % 1 == 0).all() and len(distinct) >= 5 and np.ptp(distinct) >= year / 10**4:
                    seconds = _strptime(pd.Series(distinct.astype(np.int64).astype(str)), pattern)
                    if np.isfinite(seconds).all():
                        return Times(seconds[index], True, pattern)
    return Times(values, False, time_format)


def _matches(text: pa.Array, pattern: str) -> Array:
    return np.asarray(pc.match_substring_regex(text, pattern))


def _parse_halves(column: pa.ChunkedArray, time_format: str | None) -> Times | None:
    """Times such as 31/01/2024 08:00 rarely recur, but their days and clock times do, and are parsed once each."""
    if column.null_count or not len(column) or not re.search(NUMERIC_DATE, column[0].as_py()):
        return None
    pieces: list[list[pa.Array]] = [[], []]
    for chunk in column.chunks:
        halves = pc.split_pattern(chunk, " ", max_splits=1)
        if len(halves.values) != 2 * len(halves):
            return None
        for place, parts in enumerate(pieces):
            parts.append(pc.list_element(halves, place))
    day, clock = (pc.dictionary_encode(pa.chunked_array(parts)).combine_chunks() for parts in pieces)
    if not (_matches(day.dictionary, NUMERIC_DATE + "$").all() and _matches(clock.dictionary, TIME_OF_DAY).all()):
        return None
    days = _parse_dates(day.dictionary, time_format)
    clocks = parse_times(pa.chunked_array([pc.binary_join_element_wise("1970-01-01", clock.dictionary, " ")]))
    return days._replace(values=days.values[day.indices.to_numpy()] + clocks.values[clock.indices.to_numpy()])


def _parse_text(column: pa.ChunkedArray, time_format: str | None, semicolons: bool = False) -> Times:
    encoded = pc.dictionary_encode(pc.fill_null(column, "")).combine_chunks()
    text = encoded.dictionary
    if not pc.all(pc.string_is_ascii(text)).as_py():
        text = pc.replace_substring(pc.utf8_normalize(text, "NFKC"), "\u2212", "-")
    text = pc.utf8_trim_whitespace(text)
    spread = text.take(np.linspace(0, len(text) - 1, min(len(text), 200), dtype=int))
    if time_format and "%" in time_format:
        times = Times(_strptime(text.to_pandas(), time_format), True, time_format)
    elif _matches(spread, CLOCK_TIME).mean() > 0.5:
        if time_format != CLOCK:
            raise InputError(
                f"Times such as {text[0].as_py()!r} have no date, so all days would fall on one. Join date and time in "
                "one column, or give --time-format clock if these are one day's times or elapsed hours:minutes:seconds."
            )
        full = pc.replace_substring_regex(pc.replace_substring(text, ",", "."), r"^(\d+:\d+)$", r"\1:00")
        durations = pd.to_timedelta(full.to_pandas().where(_matches(text, CLOCK_TIME)), errors="coerce")
        times = Times(durations.dt.total_seconds().to_numpy(), False, CLOCK)
    elif _matches(spread, r"\d[/:T-]\d|\d\. ?\d\d?\. ?\d\d|[[:alpha:]]{3}.*\d{4}|\d.[[:alpha:]]{3}.\d").mean() >= 0.5:
        times = _parse_dates(text, time_format)
    else:
        times = _unless_dates(_parse_numbers(text, time_format, semicolons), time_format)
    return times._replace(values=times.values[encoded.indices.to_numpy()])


def _parse_numbers(text: pa.Array, time_format: str | None, semicolons: bool) -> Array:
    """Reads with the decimal mark that fits more values. If both fit all and disagree, the user must choose."""
    readings = {}
    for name, mark, group in zip(DECIMALS, ".,", ",.", strict=True):
        if time_format not in DECIMALS or time_format == name:
            fits = _matches(
                text, rf"^[+-]?((\d+|[1-9]\d{{0,2}}([{group} ']\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?$"
            )
            plain = text.filter(fits)
            for old, new in ((group, ""), (" ", ""), ("'", ""), (mark, ".")):
                plain = pc.replace_substring(plain, old, new)
            readings[name] = np.full(len(text), np.nan)
            readings[name][fits] = plain.cast(pa.float64()).to_numpy()
    best, *other = sorted(readings.values(), key=lambda values: np.isnan(values).sum())
    if other and not np.isnan(other[0]).any() and (differ := best != other[0]).any():
        example = text[differ.argmax()].as_py()
        if semicolons or "," in example:
            raise InputError(
                f"The number {example!r} may be {best[differ][0]:.12g} or {other[0][differ][0]:.12g}. "
                "Say which with --time-format decimal-point or --time-format decimal-comma."
            )
    return best


def _strptime(text: pd.Series, pattern: str, day_first: bool = False) -> Array:
    try:
        with warnings.catch_warnings(action="error", category=FutureWarning):  # pandas 2 ignores unknown time zones
            parsed = pd.to_datetime(text, format=pattern, dayfirst=day_first, utc=True, errors="coerce", cache=False)
    except (ValueError, FutureWarning) as error:
        raise InputError(f"The time format {pattern!r} cannot be used: {error}") from None
    return _seconds(pa.array(parsed))


def _day_order(text: pa.Array, time_format: str | None) -> str | None:
    """Whether dates such as 01/02/2024 have the day first; None if there are no such dates."""
    parts = pc.extract_regex(text, NUMERIC_DATE)
    dates, parts = text.filter(parts.is_valid()), parts.drop_null()
    if not len(dates):
        return time_format
    first, second = (parts.field(name).cast(pa.int8()).to_numpy() for name in ("first", "second"))
    day_first, month_first = first > 12, second > 12
    if time_format in ORDERS:
        if (against := month_first if time_format == "day-first" else day_first).any():
            raise InputError(
                f"The date {dates[against.argmax()].as_py()!r} is not {time_format}. Change --time-format."
            )
        return time_format
    if (short := _matches(dates, r"^\d\d-\d\d-\d\d\b")).any():
        raise InputError(
            f"In the date {dates[short.argmax()].as_py()!r} the year is ambiguous. "
            "Give --time-format day-first, month-first or a pattern such as '%y-%m-%d %H:%M'."
        )
    if day_first.any() and month_first.any():
        one, other = dates[day_first.argmax()].as_py(), dates[month_first.argmax()].as_py()
        raise InputError(f"The dates {one!r} and {other!r} have day and month in different orders. Spell all alike.")
    if not day_first.any() and not month_first.any():
        if (first == second).all():
            return None
        raise InputError(
            f"In dates such as {dates[(first != second).argmax()].as_py()!r}, day and month are ambiguous. "
            "Give --time-format day-first or --time-format month-first."
        )
    return ORDERS[int(month_first.any())]


def _parse_dates(text: pa.Array, time_format: str | None) -> Times:
    zoned = _matches(text, r":\d\d([.,]\d+)? ?([AP]M )?(Z|UTC|GMT|[+-]\d\d(:?\d\d)?)\b")
    dates = _matches(text, rf"\d{{4}}|{NUMERIC_DATE}|\d.[[:alpha:]]{{3}}.\d\d\b")  # anything else lacks a year
    dates &= ~_matches(text, r"^[+-]?\d*[.,]?\d*$")
    if zoned.any() and (local := dates & ~zoned).any():
        one, other = text[zoned.argmax()].as_py(), text[local.argmax()].as_py()
        raise InputError(
            f"The time {one!r} has a UTC offset, but {other!r} has none. Give one to all times or to none."
        )
    order = _day_order(text, time_format)
    values = np.full(len(text), np.nan)
    text = pc.replace_substring_regex(text, r"(:\d\d),(\d)", r"\1.\2")  # as Python's logging writes it
    text = pc.replace_substring_regex(text, r"(/\d{4}):", r"\1 ")  # as web servers do
    if order in ORDERS:  # ISO dates parse several times faster
        iso = r"\3-\2-\1" if order == "day-first" else r"\3-\1-\2"
        text = pc.replace_substring_regex(text, r"^(\d\d)[./-](\d\d)[./-](\d{4})\b", iso)
    remaining = text.to_pandas()[dates]
    for _ in range(12):  # one column may mix a few spellings, such as times with and without seconds
        if remaining.empty:
            break
        example = remaining.iloc[0]
        day_first = order == "day-first" and not example[:4].isdecimal()
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            pattern = guess_datetime_format(example, dayfirst=day_first)
        if pattern and pattern.startswith("%Y-%m-%d") and "%p" not in pattern and "%Z" not in pattern:
            pattern = ISO
        if not pattern or np.isnan(_strptime(remaining[:1], pattern)[0]):
            pattern = "mixed"  # slow, so it gets only the values that begin like this one
        alike = remaining[remaining.str.match(r"\d{4}") == example[:4].isdecimal()] if pattern == "mixed" else remaining
        if np.isnan(_strptime(alike[:1], pattern, day_first)[0]):
            break
        values[alike.index] = _strptime(alike, pattern, day_first)
        remaining = remaining[np.isnan(values[remaining.index])]
    return Times(values, True, order or ISO)
