"""The folder that a fit writes."""

import csv
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

import pandas as pd

from tppnri.atomic import finish_replacing, replacing_files
from tppnri.errors import InputError
from tppnri.spreadsheet import escape, unescape

EDGES, TYPES, SUMMARY, MODEL, REPORT = "edges.csv", "types.csv", "summary.json", "model.safetensors", "report.html"
RESULT_FILES = (EDGES, TYPES, SUMMARY, MODEL, REPORT)
CHECKPOINT = "checkpoint.safetensors"
LABEL_COLUMNS = ("source", "target", "type", "sequence", "parent_type", "root_type")


def check_destination(folder: Path, names: Sequence[str] = RESULT_FILES, own_key: str = "fit_seconds") -> None:
    """Refuses a folder that cannot take a result, or where a result would replace files that are not one.

    `own_key` is found in the summaries of this kind of result alone.
    """
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        raise InputError(f"Cannot write to {folder}: {nearest} is not a writable folder. Choose another.")
    finish_replacing(folder, names)
    present = [name for name in names if (folder / name).exists()]
    if present and not _is_summary(folder / SUMMARY, own_key):
        raise InputError(
            f"{folder} holds {', '.join(present)} but no earlier result of this kind, and saving would replace "
            f"{'it' if len(present) == 1 else 'them'}. Choose another folder, or move what is there."
        )


@contextmanager
def writing(folder: Path, edges: pd.DataFrame, types: pd.DataFrame, summary: dict[str, Any]) -> Iterator[Path]:
    """Writes the tables and the summary, and yields the folder in which to put the other RESULT_FILES.

    They all replace an earlier result together when the block ends.
    """
    check_destination(folder)
    with replacing_files(folder, RESULT_FILES) as draft:
        write_table(edges, draft / EDGES)
        write_table(types, draft / TYPES)
        (draft / SUMMARY).write_text(json.dumps(summary, indent=2, allow_nan=False) + "\n", encoding="utf-8")
        yield draft


def locate(folder: Path, name: str) -> Path:
    """The path of one file of a result."""
    finish_replacing(folder, RESULT_FILES)
    if (folder / name).is_file():
        return folder / name
    if (folder / CHECKPOINT).exists():
        raise InputError(f"The fit in {folder} has not finished. Repeat its command with --resume.")
    raise InputError(f"There is no {name} in {folder}. Give the folder that `tppnri fit --out` wrote.")


def write_table(table: pd.DataFrame, destination: Path | TextIO) -> None:
    """Writes a CSV file in which labels stay text, and truth values read `true` and `false`."""
    labels = {name: table[name].astype("category") for name in LABEL_COLUMNS if name in table}
    columns = {
        name: column.map(lambda label: escape(str(label)), na_action="ignore") for name, column in labels.items()
    }
    columns |= {name: table[name].map({True: "true", False: "false"}) for name in table.select_dtypes(bool)}
    # Spreadsheets also split unquoted cells at these, which would start a new cell in the middle of a label.
    splits = any(set(str(label)) & set(";\t\r") for column in labels.values() for label in column.cat.categories)
    quoting = csv.QUOTE_NONNUMERIC if splits else csv.QUOTE_MINIMAL
    table.assign(**columns).to_csv(destination, index=False, quoting=quoting)


def read_table(folder: Path, name: str, columns: list[str], with_the_rest: bool = False) -> pd.DataFrame:
    """Some columns of a table of a result, or all if it has those, with the labels as they were."""
    path = locate(folder, name)
    labels = {column: unescape for column in LABEL_COLUMNS if column in columns}
    try:
        names = list({*columns, *(pd.read_csv(path, nrows=0) if with_the_rest else ())})
        missing = {name: [""] for name in names if name not in LABEL_COLUMNS}
        options = {"converters": labels, "dtype": {"selected": bool}, "na_values": missing, "keep_default_na": False}
        return pd.read_csv(path, usecols=names, **options)
    except ValueError as error:
        raise InputError(f"{path} is damaged or is not a result of tppnri ({error}). Fit again.") from error


def _is_summary(path: Path, key: str) -> bool:
    return path.is_file() and f'"{key}":'.encode() in path.read_bytes()
