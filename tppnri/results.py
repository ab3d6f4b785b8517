"""The folder that a fit writes."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, TextIO

import pandas as pd
import pyarrow as pa
from pyarrow import csv

from tppnri.atomic import finish_replacing, replacing_files
from tppnri.errors import InputError
from tppnri.lines import Field, spell_rows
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
    # Spreadsheets also split unquoted cells at these, which would start a new cell in the middle of a label.
    labels = (str(label) for name in LABEL_COLUMNS if name in table for label in table[name].unique().tolist())
    to_quote = re.compile("" if re.search("[;\t\r]", "".join(labels)) else '[,"\n\r]')

    def cell(text: str) -> str:
        return '"' + text.replace('"', '""') + '"' if to_quote.search(text) else text

    fields = [
        Field(values, (lambda label: cell(escape(label))) if name in LABEL_COLUMNS else cell, comma, missing=comma)
        for comma, (name, values) in zip(["", *"," * (table.shape[1] - 1)], table.items(), strict=True)
    ]
    with (
        open(destination, "w", encoding="utf-8") if isinstance(destination, Path) else nullcontext(destination) as file
    ):
        file.write(",".join(map(cell, table)) + "\n")
        file.writelines(spell_rows("", fields, "\n"))


def read_table(folder: Path, name: str, columns: list[str], with_the_rest: bool = False) -> pd.DataFrame:
    """Some columns of a table of a result, or all if it has those, with the labels as they were."""
    path = locate(folder, name)
    kinds = dict.fromkeys(LABEL_COLUMNS, pa.dictionary(pa.int32(), pa.string()))
    kinds |= dict.fromkeys(("selected", "input"), pa.bool_())
    wanted = csv.ConvertOptions(column_types=kinds, null_values=[""], include_columns=[] if with_the_rest else columns)
    try:
        with pa.OSFile(os.fsencode(path)) as file:
            table = csv.read_csv(file, parse_options=csv.ParseOptions(newlines_in_values=True), convert_options=wanted)
        if lacking := [name for name in columns if name not in table.column_names or table[name].null_count]:
            raise KeyError(f"column {lacking[0]} is missing or has gaps")
    except (ValueError, KeyError) as error:
        raise InputError(f"{path} is damaged or is not a result of tppnri ({error}). Fit again.") from error
    frame = table.to_pandas()
    return frame.assign(**{name: frame[name].map(unescape) for name in LABEL_COLUMNS if name in frame})


def _is_summary(path: Path, key: str) -> bool:
    return path.is_file() and f'"{key}":'.encode() in path.read_bytes()
