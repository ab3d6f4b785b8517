"""Results go to standard output, as text or JSON, and everything else to standard error."""

from __future__ import annotations

import json
import math
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tppnri.errors import InputError, Notice

if TYPE_CHECKING:
    import pandas as pd

ROWS_SHOWN = 20


def note(message: str) -> None:
    print(message, file=sys.stderr)


def warn(notices: Iterable[Notice]) -> None:
    for notice in notices:
        note(f"warning: {notice.message}")


def print_json(result: Mapping[str, Any]) -> None:
    """A table, which may have millions of rows, gets a line for each."""
    for place, (name, value) in enumerate(result.items()):
        sys.stdout.write(f"{',' if place else '{'}\n  {json.dumps(name)}: ")
        if hasattr(value, "columns") and len(value):
            _print_records(value)
        else:
            sys.stdout.write(json.dumps(_plain(value), indent=2, allow_nan=False).replace("\n", "\n  "))
    print("\n}")


def _print_records(table: pd.DataFrame) -> None:
    from tppnri.lines import Field, spell_rows

    fields = []
    for place, (name, values) in enumerate(table.items()):
        key = f"{', ' if place else ''}{json.dumps(name)}: "
        finite = values.where(values.abs() < math.inf) if values.dtype.kind == "f" else values
        fields.append(Field(finite, json.dumps, key, missing=key + "null"))
    blocks = spell_rows(",\n    {", fields, "}")
    sys.stdout.write("[" + next(blocks).removeprefix(","))
    sys.stdout.writelines(blocks)
    sys.stdout.write("\n  ]")


def print_facts(facts: Mapping[str, str]) -> None:
    width = max(map(len, facts)) + 2
    print("\n".join(f"{name:<{width}}{text}" for name, text in facts.items()))


def print_table(table: pd.DataFrame, rest: str) -> None:
    """The first rows; `rest` says where to find the others."""
    print(table.head(ROWS_SHOWN).map(show).to_string(index=False))
    if len(table) > ROWS_SHOWN:
        print(f"... and {len(table) - ROWS_SHOWN:,} more: {rest}.")


def show(value: Any) -> str:
    """A short form for the terminal, without control characters."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "-"
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
    return str(value) if str(value).isprintable() else repr(value)


def check_file(path: Path | None, *protected: Path | None) -> None:
    """Refuses, before any work, an output file that cannot be written or that the command also uses."""
    if path is None:
        return
    if path.is_dir() or not path.absolute().parent.is_dir():
        raise InputError(f"Cannot write {path}. Name a file, in a folder that exists.")
    if any(other and other.resolve() == path.resolve() for other in protected):
        raise InputError(f"{path} is also used by this command, and would be overwritten. Choose another name.")


def write_file(table: pd.DataFrame, path: Path) -> None:
    from tppnri.atomic import replacing_file
    from tppnri.results import write_table

    with replacing_file(path) as draft:
        write_table(table, draft)


def deliver(table: pd.DataFrame, name: str, facts: Mapping[str, Any], out: Path | None, as_json: bool) -> None:
    """A table that is the whole result goes to its file, or else to standard output as CSV or JSON."""
    from tppnri.results import write_table

    if out:
        write_file(table, out)
    if as_json:
        print_json({**facts, "file": str(out)} if out else {**facts, name: table})
    elif out:
        print(f"Wrote {len(table):,} rows to {out}.")
    else:
        write_table(table, sys.stdout)


def as_written(times: pd.Series, reading: Mapping[str, Any]) -> pd.Series:
    """Times in a spelling that the reader of the model's events takes."""
    import pandas as pd
    import pyarrow as pa

    spelling = reading.get("time_format") or ""
    if reading.get("dated"):
        dates = pd.to_datetime((times * 1e6).round(), unit="us", utc=True, errors="coerce")
        if "%" in spelling:
            return dates.dt.strftime(spelling)
        # Arrow's own spelling is nearly ISO's, and far quicker than any strftime.
        plain = pa.array(dates).cast(pa.timestamp("us" if (times % 1).any() else "s"), safe=False).cast(pa.string())
        return plain.to_pandas().set_axis(times.index).str.replace(" ", "T") + "Z"
    return times.astype(str).str.replace(".", ",") if spelling == "decimal-comma" else times


def _plain(value: Any) -> Any:
    """What JSON can hold, with null for a number that is not finite."""
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if hasattr(value, "_asdict"):
        return _plain(value._asdict())
    return _plain(value.to_dict("records")) if hasattr(value, "columns") else value
