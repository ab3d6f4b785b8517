"""What is known about each node besides its links."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from tppnri.errors import InputError
from tppnri.events.wording import show_labels
from tppnri.readers import Table, read_table
from tppnri.readers.columns import fold
from tppnri.readers.labels import in_natural_order

MAX_COLUMNS, MAX_CATEGORIES, MAX_INPUTS = 1000, 200, 30
HISTORY = "past links"  # the input that every model has


@dataclass(frozen=True, eq=False)
class Attributes:
    """Columns named `location:x` and `location:y` are parts of one input, `location`."""

    values: np.ndarray  # [nodes, columns] float32, each with mean 0 and, unless constant, deviation 1
    columns: Sequence[str] = ()

    @property
    def input_of_column(self) -> list[str]:
        return [column.partition(":")[0].strip() for column in self.columns]

    @property
    def inputs(self) -> list[str]:
        return list(dict.fromkeys(self.input_of_column))

    def keeping(self, inputs: Collection[str]) -> Self:
        """Every node has the average value of each other input."""
        return replace(self, values=self.values * np.isin(self.input_of_column, list(inputs)))


def read_attributes(source: Any) -> tuple[list[str], Attributes]:
    """The nodes of a table with a `node` column, and its other columns. Text becomes one column per category."""
    table = read_table(source)
    key = next((name for name in table.names if fold(name) == "node"), None)
    others = in_natural_order(name for name in table.names if name and name != key)
    if key is None or not others or not len(table):
        raise InputError(f"The attributes in {table.title} need a column named node, another column, and some rows.")
    nodes = table.texts(key)
    repeated = ~np.isin(np.arange(len(nodes)), np.unique(nodes, return_index=True)[1])
    table.refuse(key, repeated, "An earlier row has the same node. Keep one of them.")
    columns = {title: values for name in others for title, values in _encode(table, name).items()}
    values = np.column_stack(list(columns.values())).astype(float)
    deviation = np.where(np.ptp(values, axis=0) > 0, values.std(0), np.inf)
    attributes = Attributes(((values - values.mean(0)) / deviation).astype(np.float32), tuple(columns))
    if len(columns) > MAX_COLUMNS or len(attributes.inputs) > MAX_INPUTS:
        raise InputError(
            f"{table.title} has {len(attributes.inputs)} attributes in {len(columns):,} columns; the limits are "
            f"{MAX_INPUTS} and {MAX_COLUMNS:,}. Drop some, or join them under one name, as in topic:1 and topic:2."
        )
    if HISTORY in attributes.inputs:
        raise InputError(f"The name {HISTORY!r} stands for the links themselves. Rename that column of {table.title}.")
    return nodes, attributes


def _encode(table: Table, name: str) -> dict[str, np.ndarray]:
    codes, categories = table.labels(name)
    numeric = np.array([label.lstrip("+-.,")[:1].isdecimal() for label in categories])
    if numeric.mean() > 0.5:  # so that a stray "n/a" is refused, and does not turn numbers into categories
        return {name: table.numbers(name)}
    if len(categories) > MAX_CATEGORIES:
        raise InputError(
            f"Column {name!r} of {table.title} has {len(categories):,} categories, such as "
            f"{show_labels(categories, 2)}; the limit is {MAX_CATEGORIES}. Remove it, or merge rare ones."
        )
    return {f"{name}: {category}": codes == code for code, category in enumerate(categories)}
