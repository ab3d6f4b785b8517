"""Reads a table with one row per event."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from tppnri.errors import InputError, Notice
from tppnri.events import Events, Windows
from tppnri.events.build import Builder, Rules
from tppnri.events.doubts import with_doubts
from tppnri.events.ragged import Array
from tppnri.events.wording import show_labels
from tppnri.readers import checks
from tppnri.readers.labels import in_natural_order
from tppnri.readers.table import Table, read_table
from tppnri.readers.times import Times, parse_time

# Our own names, then EasyTPP's, then those of process-mining logs (XES).
USUAL_NAMES = {
    "time": ("time", "time_since_start", "time:timestamp"),
    "type": ("type", "type_event", "concept:name"),
    "sequence": ("sequence", "seq_idx", "case:concept:name"),
}


def read_events(
    source: Any,
    time: str | int | None = None,
    type: str | int | None = None,
    sequence: str | int | None = None,
    *,
    start: Any = None,
    end: Any = None,
    windows: Any = None,
    span: str | None = None,
    tick: float | None = None,
    duplicates: str | None = None,
    outages: str | None = None,
    time_format: str | None = None,
    like: Mapping[str, Any] | None = None,
) -> Events:
    """Reads events from a CSV, TSV, whitespace, Parquet, JSON or xlsx file, or from a DataFrame.

    Args:
        time, type, sequence: Column names, or positions counted from 0. Columns with these names need no argument.
        start, end: One window for all sequences. Earlier events are history, and later ones are left out.
        windows: A table with the columns sequence, start and end, in place of `start` and `end`.
        span: Where neither says, "shared" (the whole file's span) or "own" (each sequence's first event to its last).
        tick: The clock's resolution. By default, the grid that tied times lie on.
        duplicates: "keep" (the default) or "merge" rows with the same sequence, time and type.
        outages: "skip" (the default) leaves outages and closed days out of the observed time; "keep" does not.
        time_format: "day-first", "month-first", "decimal-comma", "decimal-point", "clock" or a `strptime` pattern.
        like: The `reading` of earlier events, which supplies every choice that is not given here. Events read
            this way are not checked for being enough to fit a model on.
    """
    remembered = like or {}
    table = _read_columns(source, {"time": time, "type": type, "sequence": sequence}, remembered)
    if not len(table):
        raise InputError(f"There are no events in {table.title}: it has a header, but no rows. Check the export.")
    times = table.times("time", time_format) if time_format or not remembered else _times_like(table, remembered)
    reading = {role: table.names.get(role) for role in USUAL_NAMES} | {
        "time_format": times.format,
        "dated": times.dated,
    }

    types, labels = checks.type_labels(table, fitting=like is None)
    sequences, names = table.labels("sequence") if "sequence" in table else (np.zeros(len(table), np.int32), ("0",))
    if windows is not None:
        windows, sequences, names = _read_windows(windows, sequences, names, reading)
    notices = table.notices + checks.column_notices(table, times, types, labels, names, like is None, span)
    if windows is not None:
        notices += _silence([names[k] for k in np.flatnonzero(np.bincount(sequences, minlength=len(names)) == 0)])
    rules = Rules(
        start=None if start is None else parse_time(start, reading),
        end=None if end is None else parse_time(end, reading),
        windows=windows,
        span=span or (remembered.get("span") if remembered.get("span") != "given" else None),
        tick=remembered.get("tick") if tick is None else tick,
        duplicates=duplicates or remembered.get("duplicates", "keep"),
        outages=outages or remembered.get("outages", "skip"),
        dated=times.dated,
    )
    title, rows = table.title, table.rows
    del table
    pa.default_memory_pool().release_unused()  # the text is larger than the events
    builder = Builder(times.values, types, sequences, rows, names, rules)
    del times, types, sequences, rows
    pa.default_memory_pool().release_unused()
    events = Events(**builder.finish(len(labels)), labels=labels, sequence_labels=names)
    if like is None and not events.num_scored:
        raise InputError(
            f"No event of {title} lies in an observed period. "
            "Check --start, --end, --windows and --span against its times, and --sequence against its columns."
        )
    events = replace(events, notices=(*notices, *events.notices), reading=events.reading | reading)
    return with_doubts(events, fitting=like is None)


def share_windows(events: Events, validation: Events) -> tuple[Events, Events]:
    """Of two files that were read with one table of windows, neither takes the other's sequences for silence."""
    validation = validation[np.diff(validation.offsets) > 0]
    held_out, names = set(validation.sequence_labels), np.array(events.sequence_labels, object)
    empty = np.diff(events.offsets) == 0
    kept = ~empty | np.array([name not in held_out for name in names])

    def noting(part: Events, silent: list[str]) -> Events:
        others = (notice for notice in part.notices if notice.code != "empty_sequences")
        return replace(part, notices=(*_silence(silent), *others))

    return noting(events[kept], names[kept & empty].tolist()), noting(validation, [])


def _silence(names: list[str]) -> list[Notice]:
    message = f"The sequences {show_labels(names)} have no events: their windows are silence."
    return [Notice("empty_sequences", message)] if names else []


def _read_columns(source: Any, given: Mapping[str, str | int | None], remembered: Mapping[str, Any]) -> Table:
    columns = {
        role: [str(name)] if name is not None else [*filter(None, [remembered.get(role)]), *USUAL_NAMES[role]]
        for role, name in given.items()
    }
    return read_table(
        source, columns, ["sequence"] if given["sequence"] is None and not remembered.get("sequence") else []
    )


def _times_like(table: Table, remembered: Mapping[str, Any]) -> Times:
    try:
        times = table.times("time", remembered.get("time_format"))
    except InputError:  # a later file may spell its times in another way, as long as that is unambiguous
        times = table.times("time")
    if remembered.get("time") and remembered.get("dated", times.dated) != times.dated:
        now, before = ("dates", "numbers") if times.dated else ("numbers", "dates")
        raise InputError(f"The times in {table.title} are {now}, but the model's were {before}. Write them alike.")
    return times


def _read_windows(
    source: Any, sequences: Array, names: tuple[str, ...], reading: Mapping[str, Any]
) -> tuple[Windows, Array, tuple[str, ...]]:
    """The windows, and the events' sequences renumbered to make room for those that have windows but no events."""
    table = read_table(source, {role: role for role in ("sequence", "start", "end")}, optional=["sequence"])
    if not len(table):
        raise InputError(f"There are no windows in {table.title}. Give it one row per window: sequence, start, end.")
    bounds = []
    for role in ("start", "end"):
        times = table.times(role, reading["time_format"], allow_empty=True)
        kind = "dates" if reading["dated"] else "numbers"
        table.refuse(role, ~table.is_empty(role) & (times.dated != reading["dated"]), f"The events' times are {kind}.")
        bounds.append(times.values.astype(np.float64))
    starts, ends = bounds
    for role, bad in (("start", np.isnan(starts) & ~np.isnan(ends)), ("end", ~np.isnan(starts) & ~(ends >= starts))):
        table.refuse(role, bad, "A window needs a start, and an end after it.")

    if "sequence" in table:
        owners, listed = table.labels("sequence")
        if reading["sequence"] is None and len(names) == len(listed) == 1:
            names = listed
    else:  # the same windows for every sequence
        Windows.check_count(len(names) * len(table))
        owners, listed = np.repeat(np.arange(len(names)), len(table)), names
        starts, ends = np.tile(starts, len(names)), np.tile(ends, len(names))
    if missing := in_natural_order(set(names) - set(listed)):
        raise InputError(
            f"The sequences {show_labels(missing)} have events, but no row in {table.title}, which lists "
            f"{show_labels(listed)}. Add their windows, or rows with an empty start and end to leave them out."
        )
    places = {name: place for place, name in enumerate(listed)}
    filled = ~np.isnan(starts)
    windows = Windows.union(owners[filled], starts[filled], ends[filled], len(listed))
    return windows, np.array([places[name] for name in names], np.int32)[sequences], listed
