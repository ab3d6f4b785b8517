"""Tables that a reader can sort, filter and page through."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from markupsafe import Markup, escape

from tppnri.report.shell.markup import number, tag


class Column(NamedTuple):
    """Strings are sorted as text and found by the filter. Other values are sorted as numbers, with NaN last."""

    title: str
    values: Iterable[Any]
    show: Callable[[Any], str] = number  # for numbers
    help: str | None = None
    bar: bool = False  # draws each value's size against the largest one, or against 1 if none is larger


def table(columns: Sequence[Column], *, rows_per_page: int = 25, name: str | None = None) -> Markup:
    """`name` becomes the id of the element around the table."""
    values = [list(column.values) for column in columns]
    textual = [bool(column) and isinstance(column[0], str) for column in values]
    headers = (
        tag("th", tag("button", column.title, title=column.help), scope="col", class_="text" if text else None)
        for column, text in zip(columns, textual, strict=True)
    )
    cells = [
        [f'<td class="text">{escape(value)}' for value in entries] if text else _number_cells(column, entries)
        for column, entries, text in zip(columns, values, textual, strict=True)
    ]
    rows = [f"<tr{' hidden' * (at >= rows_per_page)}>{''.join(row)}" for at, row in enumerate(zip(*cells, strict=True))]
    controls = (
        tag("input", type="search", placeholder="Filter", aria_label="Filter the rows") if any(textual) else None,
        tag("output"),
        tag("button", "Previous", data_step=-1),
        tag("button", "Next", data_step=1),
    )
    content = tag("table", tag("thead", tag("tr", headers)), tag("tbody", Markup("\n".join(rows))))
    return tag(
        "div",
        tag("div", controls, class_="controls", hidden=len(rows) <= rows_per_page),
        tag("div", content, class_="scroll"),
        class_="table",
        id=name,
        data_rows_per_page=rows_per_page,
    )


def _number_cells(column: Column, values: list[Any]) -> list[str]:
    """Written without `tag`, which is too slow for a hundred thousand cells."""
    largest = max([1.0, *(abs(value) for value in values if math.isfinite(value))])

    def cell(value: Any) -> str:
        text = escape(column.show(value))
        if not math.isfinite(value):
            return f"<td>{text}"
        bar = f' class="bar {"accent" if value < 0 else "main"}" style="--size:{abs(value) / largest:.0%}"'
        return f'<td data-key="{float(value):.12g}"{bar * column.bar}>{text}'

    return [cell(value) for value in values]
