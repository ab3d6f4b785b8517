"""Signs that the wrong column was chosen."""

from collections import Counter

import numpy as np

from tppnri.errors import InputError, Notice
from tppnri.events.ragged import Array
from tppnri.events.wording import show_labels, show_time
from tppnri.readers.labels import as_text
from tppnri.readers.table import Table
from tppnri.readers.times import COMPACT_DATES, Times

SERIAL_DAYS = 32874, 54789  # 1990 and 2050, as spreadsheets count


def type_labels(table: Table, fitting: bool) -> tuple[Array, tuple[str, ...]]:
    codes, values = table.encode("type")
    column = f"The type column {table.names['type']!r} of {table.title}"
    if fitting and len(values) >= 20 and len(values) > len(table) / 2:
        raise InputError(
            f"{column} has {len(values):,} different values in {len(table):,} rows, like an identifier or a "
            f"measurement. A type must recur: choose another column with --type.{_suggestion(table)}"
        )
    codes, labels = table.name_values("type", codes, values)
    if fitting and len(labels) == 1:
        raise InputError(
            f"{column} holds a single type, {show_labels(labels)}, and a graph needs at least two. "
            f"Choose another column with --type.{_suggestion(table)}"
        )
    return codes, labels


def column_notices(
    table: Table,
    times: Times,
    types: Array,
    labels: tuple[str, ...],
    sequence_labels: tuple[str, ...],
    fitting: bool,
    span: str | None,
) -> list[Notice]:
    notices = []
    counts = np.bincount(types)
    if fitting and counts.max() >= 0.95 * len(types):
        message = (
            f"{counts.max() / len(types):.1%} of the type column {table.names['type']!r} is one value, "
            f"{show_labels([labels[counts.argmax()]])}. If another column tells events apart, name it with --type."
        )
        notices.append(Notice("dominant_type", message + _suggestion(table)))
    if times.format in COMPACT_DATES.values():
        message = f"The times were read as dates ({times.format}). For numbers, give --time-format decimal-point."
        notices.append(Notice("compact_dates", message))
    if not times.dated and SERIAL_DAYS[0] < float(times.values.min()) <= float(times.values.max()) < SERIAL_DAYS[1]:
        message = "The times may be a spreadsheet's day numbers. They were read as numbers, so results keep their unit."
        notices.append(Notice("serial_dates", message))
    if "sequence" not in table and span is None:
        notices += _stacked_runs(table, times)
    elif fitting and span is None and 20 <= 0.9 * len(table) < len(sequence_labels) <= len(table):
        raise InputError(
            f"The {len(table):,} rows of {table.title} fall into {len(sequence_labels):,} sequences, so hardly an "
            f"event follows another. Choose another column with --sequence, or none.{_suggestion(table)}"
        )
    return notices


def _stacked_runs(table: Table, times: Times) -> list[Notice]:
    """Runs that each count time from their own first event pile up at the earliest time."""
    earliest = times.values.min()
    pile = int((times.values == earliest).sum())
    if pile < 5:
        return []
    usual = np.unique(times.values[times.values > earliest], return_counts=True)[1].max(initial=0)
    if not usual or pile < 4 * usual:
        return []
    message = (
        f"{pile:,} events share the earliest time, {show_time(earliest, times.dated)}, and at most {usual:,} any "
        "other, as if separate runs had landed on one clock. Name the column that tells the runs apart with "
        f"--sequence, or confirm that there is only one with --span shared.{_suggestion(table)}"
    )
    if pile >= 20 * usual and not times.dated:
        raise InputError(message)
    return [Notice("stacked_runs", message)]


def _suggestion(table: Table) -> str:
    """Names the unused columns whose first values look like labels: they recur, and none dominates."""
    likely = []
    for name, values in table.sample.items():
        counts = Counter(map(as_text, values))
        measured = any(not text or ("." in text and text[-1].isdigit()) or text in ("nan", "None") for text in counts)
        recurring = 1 < len(counts) <= len(values) / 4 and max(counts.values()) < 0.9 * len(values)
        if name not in table.names.values() and recurring and not measured:
            likely.append(name)
    return f" Columns that look like labels: {show_labels(likely, 8)}." if likely else ""
