"""Spells the rows of a table as text, a column at a time, which is several times as quick as pandas' writers."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

ROWS_PER_BLOCK = 1 << 15
ARROW_EXPONENTS_FROM = 1e10


class Field(NamedTuple):
    """Numbers are spelled so that they read back exactly, and truth values as `true` and `false`."""

    values: pd.Series
    spell: Callable[[str], str]  # for all other values, each distinct one once
    before: str = ""
    after: str = ""
    missing: str = ""  # stands for a missing value, and for the texts before and after it


def spell_rows(opening: str, fields: Sequence[Field], ending: str) -> Iterator[str]:
    """The rows, many at a time."""
    columns = [_to_arrow(field) for field in fields]
    for first in range(0, len(columns[0]), ROWS_PER_BLOCK):
        cells = [
            pc.binary_join_element_wise(field.before, _as_text(column.slice(first, ROWS_PER_BLOCK)), field.after, "")
            for field, column in zip(fields, columns, strict=True)
        ]
        filled = (cell.fill_null(field.missing) for field, cell in zip(fields, cells, strict=True))
        rows = pc.binary_join_element_wise(opening, *filled, ending, "")
        yield pc.binary_join(pa.ListArray.from_arrays([0, len(rows)], rows), "")[0].as_py()


def _to_arrow(field: Field) -> pa.Array:
    if pd.api.types.is_numeric_dtype(field.values):
        return pa.array(field.values, from_pandas=True)
    codes, distinct = pd.factorize(field.values)
    texts = pa.array([field.spell(str(value)) for value in distinct.tolist()], pa.large_string())
    return pa.DictionaryArray.from_arrays(codes, texts, mask=codes < 0)


def _as_text(column: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        return column.dictionary.take(column.indices).cast(pa.string())
    text = column.cast(pa.string())
    if not pa.types.is_floating(column.type):
        return text
    # Arrow spells 1.0 as an integer, which would change the column's type, and a time in milliseconds as 1.7e+12.
    values = column.to_numpy(zero_copy_only=False)
    odd = (values == np.floor(values)) | (np.abs(values) >= ARROW_EXPONENTS_FROM)
    return pc.replace_with_mask(text, odd, pa.array(list(map(repr, values[odd].tolist())), pa.string()))
