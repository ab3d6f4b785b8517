"""Tables that a reader can sort, filter and page through."""

import json
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from markupsafe import Markup

from tppnri.report.shell.markup import join, number, tag


class Column(NamedTuple):
    """Strings are sorted as text and found by the filter. Other values are sorted as numbers, with NaN last."""

    title: str
    values: Iterable[Any]
    show: Callable[[Any], str] = number  # for numbers
    help: str | None = None
    bar: bool = False  # draws each value's size against the largest one, or against 1 if none is larger


class _Cells(NamedTuple):
    """A column as the script takes it. Neighbouring numbers that look the same share one text and bar: a run."""

    text: bool
    keys: list[int]  # [rows] the place among the distinct values, which for numbers are in ascending order
    known: int  # a key from here on stands for a missing number
    texts: list[str]  # of each label, or each run
    starts: list[int]  # the first key of each run
    bars: list[int]  # of each run, in per cent and with its sign; empty without bars


def table(columns: Sequence[Column], *, rows_per_page: int = 25, name: str | None = None) -> Markup:
    """`name` becomes the id of the element around the table.

    Only the first page is written as HTML. The script draws the others from data, which a browser loads far quicker.
    """
    packed = [_pack(column) for column in columns]
    count = len(packed[0].keys)
    headers = (
        tag("th", tag("button", column.title, title=column.help), scope="col", class_="text" if cells.text else None)
        for column, cells in zip(columns, packed, strict=True)
    )
    rows = (tag("tr", (_cell(cells, row) for cells in packed)) for row in range(min(count, rows_per_page)))
    data = json.dumps([cells._asdict() for cells in packed], separators=(",", ":"))
    controls = (
        tag("input", type="search", placeholder="Filter", aria_label="Filter the rows")
        if any(cells.text for cells in packed)
        else None,
        tag("output"),
        tag("button", "Previous", data_step=-1),
        tag("button", "Next", data_step=1),
    )
    body = Markup(f"<tbody data-columns='{_in_apostrophes(data)}'>{join(rows)}</tbody>")
    content = tag("table", tag("thead", tag("tr", headers)), body)
    return tag(
        "div",
        tag("div", controls, class_="controls", hidden=count <= rows_per_page),
        tag("div", content, class_="scroll"),
        class_="table",
        id=name,
        data_rows_per_page=rows_per_page,
    )


def _pack(column: Column) -> _Cells:
    values = pd.Series(column.values)
    if len(values) and isinstance(values.iloc[0], str):
        keys, labels = pd.factorize(values)
        return _Cells(True, keys.tolist(), len(labels), labels.tolist(), [], [])
    distinct, keys = np.unique(values.where(np.isfinite(values.astype(float))).to_numpy(), return_inverse=True)
    known = distinct[np.isfinite(distinct.astype(float))]
    texts = np.array([str(column.show(value)) for value in distinct.tolist()], object)
    bars = np.zeros(len(distinct))
    if column.bar:
        bars[: len(known)] = np.round(100 * known / np.abs(known).max(initial=1))
    starts = np.flatnonzero(np.append(len(texts) > 0, (texts[1:] != texts[:-1]) | (bars[1:] != bars[:-1])))
    shown_bars = bars[starts].astype(int).tolist() if column.bar else []
    return _Cells(False, keys.tolist(), len(known), texts[starts].tolist(), starts.tolist(), shown_bars)


def _cell(cells: _Cells, row: int) -> Markup:
    key = cells.keys[row]
    if cells.text:
        return tag("td", cells.texts[key], class_="text")
    run = bisect_right(cells.starts, key) - 1
    if not cells.bars or key >= cells.known:
        return tag("td", cells.texts[run])
    bar = cells.bars[run]
    return tag("td", cells.texts[run], class_=f"bar {'accent' if bar < 0 else 'main'}", style=f"--size:{abs(bar)}%")


def _in_apostrophes(data: str) -> str:
    """JSON as the value of an attribute, in which escaping each of its quotes would double its size."""
    return data.replace("&", "&amp;").replace("'", "&#39;").replace("<", "&lt;")
