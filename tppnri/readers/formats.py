"""Loads the wanted columns of a file or a data frame into Arrow."""

import io
import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from tppnri.errors import InputError, Notice
from tppnri.events.wording import show_labels
from tppnri.readers.columns import LABEL_ROLES, SAMPLE_ROWS, Loaded, Wanted, check_memory, check_rows, too_large
from tppnri.readers.delimited import read_delimited
from tppnri.readers.labels import as_text

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
MAX_JSON_BYTES = 500 << 20  # of one document or line, which is parsed whole
MAX_WORKBOOK_BYTES = 100 << 20
JSON_GROWTH, WORKBOOK_GROWTH = 5, 10  # the memory that parsing takes, in multiples of the file's size


def load(source: Any, wanted: Wanted) -> Loaded:
    if isinstance(source, str | Path) or hasattr(source, "__fspath__"):
        return _read_file(Path(source).expanduser(), wanted)
    if hasattr(source, "read"):
        content = source.read()
        return _read_bytes(content.encode() if isinstance(content, str) else content, wanted)
    if isinstance(source, Mapping):
        source = pd.DataFrame(source)
    if isinstance(source, pd.DataFrame):
        return _read_frame(source, wanted)
    if hasattr(source, "__arrow_c_stream__"):
        table = pa.table(source)
        return _read_arrow(table.column_names, table.select, table, wanted)
    raise InputError(
        f"it is a {type(source).__name__}, not a path or a DataFrame. "
        "For lists, arrays and tensors use Events.from_arrays, from_trains or from_padded."
    )


def _read_bytes(content: bytes, wanted: Wanted) -> Loaded:
    copy = pa.BufferOutputStream()  # Arrow's threads must not hold a Python object when the interpreter exits
    copy.write(content)
    buffer = copy.getvalue()
    return read_delimited(lambda: pa.BufferReader(buffer), len(content), wanted)


def _read_file(path: Path, wanted: Wanted) -> Loaded:
    if not path.exists() or path.is_dir():
        raise InputError(
            f"{'it is a folder, not a file' if path.is_dir() else 'there is no such file'}. Check the path."
        )
    if not path.is_file():  # a pipe, which can be read only once
        return _read_bytes(path.read_bytes(), wanted)
    compression, size = COMPRESSIONS.get(path.suffix.lower()), path.stat().st_size
    suffix = (path.with_suffix("") if compression else path).suffix.lower()
    if not size:
        raise InputError("it is empty. Check that the export worked.")

    def open_stream() -> pa.NativeFile:
        return pa.input_stream(pa.OSFile(os.fsencode(path)), compression=compression)

    if suffix in (".parquet", ".pq"):
        return _read_parquet(path, wanted)
    if suffix in (".xlsx", ".xlsm", ".xls", ".ods"):
        return _read_workbook(path, wanted)
    if suffix in (".json", ".jsonl", ".ndjson"):
        with io.TextIOWrapper(open_stream(), encoding="utf-8-sig") as text:
            return _read_records(_json_batches(text, size), wanted)
    if suffix in (".zip", ".xz", ".7z", ".tar", ".pkl", ".pickle", ".npy", ".npz", ".pt"):
        raise InputError(f"{suffix} files are not read. Unpack it, or save it as CSV, Parquet, JSON or xlsx.")
    return read_delimited(open_stream, size, wanted)


def _column(values: Any) -> pa.ChunkedArray:
    try:
        array = pa.array(values, from_pandas=True)
        if isinstance(array.type, pa.BaseExtensionType):  # such as pandas' periods, which Arrow holds as counts
            array = pa.array(_as_texts(values))
    except (pa.ArrowException, OverflowError, TypeError):  # values of several kinds
        array = pa.array(_as_texts(values))
    return array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])


def _as_texts(values: Any) -> list[Any]:
    return [
        _as_texts(value) if isinstance(value, list) else None if pd.isna(value) is True else as_text(value)
        for value in values
    ]


def _read_frame(frame: pd.DataFrame, wanted: Wanted) -> Loaded:
    check_rows(len(frame))
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        columns = {name: frame.index.get_level_values(name) for name in frame.index.names if name not in frame.columns}
        frame = frame.assign(**{str(name): values for name, values in columns.items() if name is not None})
    header = [str(name) for name in frame.columns]
    places = wanted.find(header)
    return Loaded(
        {role: _column(frame.iloc[:, place]) for role, place in places.items()},
        {role: header[place] for role, place in places.items()},
        {name: frame.iloc[:SAMPLE_ROWS, place].tolist() for place, name in enumerate(header)},
    )


def _read_arrow(header: list[str], select: Callable[[list[str]], pa.Table], head: Any, wanted: Wanted) -> Loaded:
    names = {role: header[place] for role, place in wanted.find(header).items()}
    table = select(list(names.values()))
    check_rows(len(table))
    plain = [field.name for field in head.schema if not pa.types.is_nested(field.type)]
    sample = head.select(plain).slice(0, SAMPLE_ROWS).to_pydict()
    return Loaded({role: table[name] for role, name in names.items()}, names, sample)


def _read_parquet(path: Path, wanted: Wanted) -> Loaded:
    from pyarrow.parquet import ParquetFile

    with ParquetFile(path) as file:
        check_rows(file.metadata.num_rows)
        head = next(file.iter_batches(SAMPLE_ROWS), file.schema_arrow.empty_table())
        header = head.schema.names
        places = wanted.find(header)
        check_memory(file.metadata.num_rows, 8 * len(places) * file.metadata.num_rows)
    texts = {field.name for field in head.schema if field.type in (pa.string(), pa.large_string())}
    labels = texts & {header[place] for role, place in places.items() if role in LABEL_ROLES}
    with ParquetFile(path, read_dictionary=labels) as file:
        return _read_arrow(header, file.read, head, wanted)


def _read_workbook(path: Path, wanted: Wanted) -> Loaded:
    """Reads the first sheet that has the wanted columns."""
    from python_calamine import CalamineError, CalamineWorkbook

    if path.stat().st_size > MAX_WORKBOOK_BYTES:
        raise too_large(f"{MAX_WORKBOOK_BYTES >> 20} MB for a workbook")
    check_memory(0, WORKBOOK_GROWTH * path.stat().st_size)
    try:
        with path.open("rb") as file:
            workbook = CalamineWorkbook.from_filelike(file)
        sheets = {name: workbook.get_sheet_by_name(name, load_merged_cells=False) for name in workbook.sheet_names}
    except CalamineError as error:
        raise InputError(f"it is not a readable workbook ({error}). Save it again, or as CSV.") from None
    heads = {
        name: [list(map(as_text, row)) for row in sheet.to_python(nrows=SAMPLE_ROWS)] for name, sheet in sheets.items()
    }
    fits = {name: max(map(wanted.count_in, head), default=-1) for name, head in heads.items()}
    chosen, *others = (name for name in fits if fits[name] == max(fits.values()))
    layout = wanted.lay_out(heads[chosen])
    if others:
        layout.notices.append(
            Notice("skipped_sheets", f"Only the sheet {chosen!r} was read, not {show_labels(others)}.")
        )
    rows = sheets[chosen].to_python()[layout.first_row :]
    columns = {role: _column([as_text(row[place]) for row in rows]) for role, place in layout.places.items()}
    return Loaded(columns, layout.names, layout.sample(heads[chosen]), layout.notices)


def _json_batches(text: io.TextIOWrapper, size: int) -> Iterator[list[Any]]:
    """The records of JSON Lines, a block at a time, or of one document."""
    limit = f"{MAX_JSON_BYTES >> 20} MB for a JSON document (JSON Lines may be longer)"
    opening = ""
    while not opening.strip() and (opening := text.readline(1 << 20)):
        pass
    if opening.lstrip().startswith("{") and opening.rstrip().endswith("}"):
        lines = [opening]
        while lines := lines + text.readlines(1 << 20):
            filled = [line for line in lines if not line.isspace()]
            try:
                yield json.loads(f"[{','.join(filled)}]")
            except json.JSONDecodeError as error:
                line = error.doc.split("\n")[error.lineno - 1].strip("[],")
                raise InputError(
                    f"the line {line[:120]!r} is not valid JSON ({error.msg}). Mend or remove it."
                ) from None
            lines = []
    elif opening:
        if size > MAX_JSON_BYTES or len(document := opening + text.read(MAX_JSON_BYTES)) > MAX_JSON_BYTES:
            raise too_large(limit)
        check_memory(0, JSON_GROWTH * len(document))
        records = json.loads(document)
        yield records if isinstance(records, list) else [records]


def _read_records(batches: Iterator[list[Any]], wanted: Wanted) -> Loaded:
    first = next(batches, [])
    if not first:
        raise InputError("it is empty. Check that the export worked.")
    head = [record for record in first[:SAMPLE_ROWS] if isinstance(record, dict)]
    keys = list(dict.fromkeys(key for record in head for key in record))
    names: dict[str, str] = {}
    chunks: dict[str, list[pa.Array]] = {}
    count = 0
    for batch in chain([first], batches):
        if set(map(type, batch)) - {dict}:
            raise InputError('every JSON record must be an object, such as {"time": 1.5, "type": "a"}.')
        names = names or {role: keys[place] for role, place in wanted.find(keys).items()}
        check_rows(count := count + len(batch))
        for role, name in names.items():
            chunks.setdefault(role, []).extend(_column([record.get(name) for record in batch]).chunks)
    sample: dict[str, Sequence[object]] = {key: [record.get(key) for record in head] for key in keys}
    return Loaded({role: _join(parts) for role, parts in chunks.items()}, names, sample)


def _join(chunks: list[pa.Array]) -> pa.ChunkedArray:
    """One column from blocks that may have been given different types."""
    tables = [pa.table({"values": chunk}) for chunk in chunks]
    try:
        return pa.concat_tables(tables, promote_options="permissive")["values"]
    except pa.ArrowException:
        return pa.chunked_array([chunk.cast(pa.string()) for chunk in chunks])
