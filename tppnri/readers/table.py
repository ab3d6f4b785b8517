"""The one way in which tables are read, whatever their format and purpose."""

import json
import os
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tppnri.errors import InputError, Notice
from tppnri.events.ragged import Array
from tppnri.readers.columns import Loaded, Wanted, check_memory, check_rows
from tppnri.readers.formats import load
from tppnri.readers.labels import as_label, in_natural_order
from tppnri.readers.times import Times, parse_times

NO_LABEL = "Fill in a label, or remove such rows."


def read_table(
    source: Any, columns: Mapping[str, str | int | Sequence[str]] | None = None, optional: Collection[str] = ()
) -> "Table":
    """Reads a file or a DataFrame.

    `columns` gives for each role the name of its column, its position, or several names to try. The roles in
    `optional` may be missing. Without `columns`, every column is read and its name is its role.
    """
    title = str(source) if isinstance(source, str | os.PathLike) else "the table"
    roles = {role: [str(name)] if np.ndim(name) == 0 else name for role, name in (columns or {}).items()}
    try:
        return Table(title, load(source, Wanted(roles, optional)))  # type: ignore[arg-type]
    except InputError as error:
        raise InputError(f"Cannot read {title}: {error}") from None
    except UnicodeDecodeError:
        raise InputError(f"Cannot read {title}: it is not UTF-8 text. Save it as UTF-8 ('CSV UTF-8').") from None
    except json.JSONDecodeError as error:
        raise InputError(f"Cannot read {title}: it is not valid JSON ({error}). Mend it or export it again.") from None
    except (OSError, ValueError, RecursionError, pa.ArrowException) as error:
        cure = "Check that it is whole and readable, and that its extension fits its format."
        raise InputError(f"Cannot read {title}: {str(error)[:300].rstrip('.')}. {cure}") from None


class Table:
    """Columns by role. Blank rows are left out, and `rows` holds the number of each other row, counted from 0."""

    def __init__(self, title: str, loaded: Loaded) -> None:
        self.title, self.names, self.sample, self.notices = title, loaded.names, loaded.sample, loaded.notices
        self._semicolons, self._columns = loaded.semicolons, _unnest(loaded.columns)
        # An encoded column is the quickest to search for empty cells.
        first, *others = sorted(self._columns, key=lambda role: not pa.types.is_dictionary(self._columns[role].type))
        check_memory(len(self._columns[first]))
        blank = self.is_empty(first)
        for role in others if blank.any() else ():
            blank = blank & self.is_empty(role)
        self.rows = np.flatnonzero(~blank)
        if blank.any():
            self._columns = {role: column.filter(~blank) for role, column in self._columns.items()}
            self.notices.append(
                Notice("dropped_blank", f"Rows whose used columns are all empty were left out: {blank.sum():,}.")
            )

    def __len__(self) -> int:
        return len(self.rows)

    def __contains__(self, role: str) -> bool:
        return role in self._columns

    def is_empty(self, role: str) -> Array:
        return _is_empty(self._columns[role])

    def encode(self, role: str) -> tuple[Array, pa.Array]:
        """For each row, the index of its value among the distinct ones, and those."""
        column = self._columns[role]
        if column.null_count or pa.types.is_floating(column.type):
            self.refuse(role, self.is_empty(role), NO_LABEL)
        encoded = pc.dictionary_encode(column).combine_chunks()
        codes, used = encoded.indices.to_numpy(), np.zeros(len(encoded.dictionary), bool)
        used[codes] = True  # a column that came encoded may list values that no row has
        if used.all():
            return codes, encoded.dictionary
        return (np.cumsum(used, dtype=np.int32) - 1)[codes], encoded.dictionary.filter(used)

    def labels(self, role: str) -> tuple[Array, tuple[str, ...]]:
        """For each row, the index of its label, and the labels in an order that does not depend on the rows."""
        return self.name_values(role, *self.encode(role))

    def name_values(self, role: str, codes: Array, values: pa.Array) -> tuple[Array, tuple[str, ...]]:
        """`labels`, given what `encode` returned."""
        texts = [as_label(value) for value in values.to_pylist()]
        labels = in_natural_order(texts)
        places = {label: place for place, label in enumerate(labels)}
        codes = np.array([places[text] for text in texts], np.int32)[codes]
        if "" in places:
            self.refuse(role, codes == places[""], NO_LABEL)
        return codes, labels

    def texts(self, role: str) -> list[str]:
        """The label of each row."""
        codes, labels = self.labels(role)
        return [labels[code] for code in codes]

    def times(self, role: str, time_format: str | None = None, allow_empty: bool = False) -> Times:
        """Numbers, or dates as seconds. With `allow_empty`, an empty cell gives NaN."""
        cure = (
            f"It does not fit the time format {time_format!r}. Mend such rows, or change --time-format."
            if time_format and "%" in time_format
            else "A time must be a finite number, or a date with its year. Mend such rows, or give --time-format."
        )
        return self._parse(role, time_format, allow_empty, cure)

    def numbers(self, role: str, allow_empty: bool = False) -> Array:
        parsed = self._parse(role, None, allow_empty, "A finite number is needed. Mend or remove such rows.")
        return parsed.values.astype(np.float64)

    def _parse(self, role: str, time_format: str | None, allow_empty: bool, cure: str) -> Times:
        try:
            times = parse_times(self._columns[role], time_format, self._semicolons)
        except (InputError, pa.ArrowException) as error:
            raise InputError(f"Cannot read column {self.names[role]!r} of {self.title}. {error}") from None
        bad = ~np.isfinite(times.values)
        self.refuse(role, bad & ~self.is_empty(role) if allow_empty else bad, cure)
        return times

    def refuse(self, role: str, bad: Array, cure: str) -> None:
        """Raises an error that shows the first bad value, if there is one."""
        if bad.any():
            first = int(bad.argmax())
            value = self._columns[role][first].as_py()
            shown = "is empty or NaN" if self.is_empty(role)[first] else f"holds {str(value)[:80]!r}"
            raise InputError(
                f"In {self.title}, column {self.names.get(role, role)!r} {shown} in row {self.rows[first]} "
                f"(counted from 0, below the header). {cure}"
            )


def _is_empty(column: pa.ChunkedArray) -> Array:
    if pa.types.is_dictionary(column.type):
        parts = [pa.array(_is_empty(pa.chunked_array([part.dictionary]))).take(part.indices) for part in column.chunks]
        return pa.chunked_array(parts, pa.bool_()).fill_null(True).to_numpy()
    if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
        return pc.or_(pc.equal(pc.binary_length(column), 0), pc.ascii_is_space(column)).fill_null(True).to_numpy()
    return pc.is_null(column, nan_is_null=True).to_numpy()


def _unnest(columns: dict[str, pa.ChunkedArray]) -> dict[str, pa.ChunkedArray]:
    """Where each record holds a whole sequence as lists, as EasyTPP's do, makes one row per event."""
    lists = {role: column for role, column in columns.items() if pa.types.is_nested(column.type)}
    if not lists:
        return columns
    if "time" not in lists or any(pa.types.is_struct(column.type) for column in lists.values()):
        raise InputError(f"the {next(iter(lists))} column holds lists or objects. Give one plain value per row.")
    parents = pc.list_parent_indices(lists["time"])
    check_rows(len(parents))
    if not all(pc.list_parent_indices(column).equals(parents) for column in lists.values()):
        raise InputError("the lists of one record differ in length. Give every event a time and a type.")
    flat = {
        role: pc.list_flatten(column) if role in lists else column.take(parents) for role, column in columns.items()
    }
    return {"sequence": parents, **flat}
