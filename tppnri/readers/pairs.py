"""Tables with one row per pair of types: true edges, known edges and prior probabilities."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from tppnri.errors import InputError
from tppnri.events.ragged import Array
from tppnri.events.wording import show_labels
from tppnri.readers.columns import fold
from tppnri.readers.labels import as_label
from tppnri.readers.table import Table, read_table

Pair = tuple[str, str]
ANSWERS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False, "-1": None}


def _pairs(table: Table, source: str = "source", target: str = "target") -> list[Pair]:
    return list(zip(table.texts(source), table.texts(target), strict=True))


def _answers(table: Table, role: str) -> list[bool | None]:
    codes, labels = table.labels(role)
    numbers = pd.to_numeric(pd.Series(labels, dtype=str).str.replace(",", "."), errors="coerce")
    spellings = [label.lower() if np.isnan(n) else f"{n:g}" for label, n in zip(labels, numbers, strict=True)]
    texts = [spellings[code] for code in codes]
    table.refuse(role, np.array([text not in ANSWERS for text in texts]), "Write 1 for an edge and 0 for none.")
    return [ANSWERS[text] for text in texts]


def _once_each(table: Table, role: str, pairs: Sequence[Pair], values: Sequence[Any]) -> dict[Pair, Any]:
    last = dict(zip(pairs, values, strict=True))
    conflicts = np.array([last[pair] != value for pair, value in zip(pairs, values, strict=True)])
    table.refuse(role, conflicts, "A later row gives the same pair another value. Keep one of them.")
    return last


def read_pairs(source: Any) -> list[Pair]:
    """The edges of a `source,target` table, each once. With a `selected` or `known` column, those where it is true."""
    table = read_table(source, {"source": "source", "target": "target", "edge": ("selected", "known")}, ["edge"])
    kept = _answers(table, "edge") if "edge" in table else [True] * len(table)
    return list(dict.fromkeys(pair for pair, keep in zip(_pairs(table), kept, strict=True) if keep))


def read_known(source: Any) -> dict[Pair, bool]:
    """From a `source,target,known` table, whether each pair is an edge. Pairs marked -1 are unknown, and left out."""
    table = read_table(source, {role: role for role in ("source", "target", "known")})
    known = _once_each(table, "known", _pairs(table), _answers(table, "known"))
    return {pair: answer for pair, answer in known.items() if answer is not None}


def read_prior(source: Any, labels: Sequence[str]) -> dict[Pair, float]:
    """The prior edge probabilities that a table gives for pairs of these types.

    The table has the columns `source,target,probability`, or is a matrix with the targets in its header and the
    sources in its first column.
    """
    if isinstance(source, pd.DataFrame) and set(source.index) == set(source.columns):
        source = source.rename_axis(index="").reset_index()
    table = read_table(source)
    columns = {fold(name): name for name in table.names}
    may_be_types = {"source", "target"} <= set(labels) and set(map(as_label, list(table.names)[1:])) <= set(labels)
    if {"source", "target"} <= set(columns) and not may_be_types:
        if not (value := columns.get("probability", columns.get("prior"))):
            raise InputError(f"The prior in {table.title} has no column named 'probability'. Add one.")
        pairs = _pairs(table, columns["source"], columns["target"])
        given = _once_each(table, value, pairs, _probabilities(table, value).tolist())
    else:
        first, *targets = table.names
        sources, given = table.texts(first), {}
        for target in targets:
            pairs = [(name, as_label(target)) for name in sources]
            given |= _once_each(table, target, pairs, _probabilities(table, target).tolist())
    unknown = sorted({label for pair in given for label in pair} - set(labels))
    if unknown or not given:
        raise InputError(
            f"The prior in {table.title} names {show_labels(unknown) or 'no pairs'}, but the types are "
            f"{show_labels(labels)}. Give a source,target,probability table of these types, or a matrix with them "
            "in its header and first column."
        )
    return {pair: probability for pair, probability in given.items() if probability >= 0}


def _probabilities(table: Table, role: str) -> Array:
    """An empty cell gives -1."""
    values = table.numbers(role, allow_empty=True)
    table.refuse(role, (values < 0) | (values > 1), "A probability lies between 0 and 1.")
    return np.nan_to_num(values, nan=-1)
