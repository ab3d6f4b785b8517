"""CSV, TSV and whitespace tables, parsed by Arrow."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from tppnri.errors import InputError, Notice
from tppnri.readers.columns import SAMPLE_ROWS, Layout, Loaded, Wanted, check_rows, is_remark, too_large

HEAD_BYTES = 1 << 20
MAX_BYTES = 4 << 30  # of the wanted columns
DELIMITERS = ",;\t| "
QUOTED = r'"[^"]*"|["\']'
NOT_UTF8 = "it is not UTF-8 text. Save it as 'CSV UTF-8', or give it the extension of its format."


def read_delimited(open_stream: Callable[[], pa.NativeFile], size: int, wanted: Wanted) -> Loaded:
    with open_stream() as stream:
        head = stream.read(HEAD_BYTES)
    # Only the wanted columns need to be valid text, and Arrow checks those.
    text = head.decode("utf-8-sig", errors="replace")
    if "\0" in text[:8] or text[:1000].count("\ufffd") > 100:
        raise InputError(NOT_UTF8)
    lines = list(islice(io.StringIO(text, newline=None), SAMPLE_ROWS))
    if len(head) == HEAD_BYTES:
        check_rows(size / HEAD_BYTES * head.count(b"\n") / 2)  # halved, since later rows may be longer
        lines = lines[:-1] or lines
    delimiter = _delimiter(lines, wanted)
    rows = [_split(line, delimiter) for line in lines]
    layout = wanted.lay_out(rows)
    if len(lines) < SAMPLE_ROWS and not "".join(lines[layout.first_row :]).strip():
        return Loaded({role: pa.chunked_array([], pa.string()) for role in layout.places}, layout.names, {})

    width = len(layout.header)
    first = next((row for row in rows[layout.first_row :] if not is_remark(row)), None)
    if first and not any(cell.strip() for cell in first[width:] + layout.header[len(first) :]):
        width = max(len(first), max(layout.places.values()) + 1)  # separators may trail the header or the rows alone
    remarks: list[str] = []
    chunks: dict[str, list[pa.Array]] = {role: [] for role in layout.places}
    count = held = 0
    with open_stream() as stream:
        for batch in _batches(stream, delimiter, width, layout, remarks):
            for role, column in batch.items():
                chunks[role].append(column)
                held += column.nbytes
            check_rows(count := count + len(column))
            if held > MAX_BYTES:
                raise too_large(f"{MAX_BYTES >> 30} GB in the columns that are used")
    if delimiter != " ":
        _check_quotes(open_stream, delimiter, layout.first_row, count + len(remarks))
    notices = [Notice("skipped_comments", f"Comment lines were skipped: {len(remarks):,}.")] if remarks else []
    columns = {role: pa.chunked_array(parts, pa.string()) for role, parts in chunks.items()}
    return Loaded(columns, layout.names, layout.sample(rows), layout.notices + notices, semicolons=delimiter == ";")


def _split(line: str, delimiter: str) -> list[str]:
    return (
        line.split()
        if delimiter == " "
        else next(csv.reader([line[: csv.field_size_limit()]], delimiter=delimiter), [])
    )


def _delimiter(lines: list[str], wanted: Wanted) -> str:
    """The one under which a line names the most wanted columns; with no names to go by, the standard sniffer's."""
    named = dict.fromkeys(DELIMITERS, 0)
    for line in lines if wanted.by_name else ():
        for delimiter in DELIMITERS:
            if delimiter != " " or not (line.startswith("#") or set(line) & set(",;\t|")):
                named[delimiter] = max(named[delimiter], wanted.count_in(_split(line, delimiter)))
        if max(named.values()) == len(wanted.required):
            break
    if max(named.values()):
        return max(named, key=named.__getitem__)
    sniffer = csv.Sniffer()
    sniffer.preferred = list("\t;|, ")  # commas and spaces also occur inside values
    body = "".join(re.sub(QUOTED, "x", line[:2000]) for line in lines if not is_remark([line]))
    try:
        return sniffer.sniff(body[:20_000], DELIMITERS).delimiter
    except csv.Error:  # no separator occurs equally often in every line, as in a table aligned with spaces
        return next((delimiter for delimiter in ";|," if delimiter in body.partition("\n")[0]), " ")


def _check_quotes(open_stream: Callable[[], pa.NativeFile], delimiter: str, first_row: int, rows: int) -> None:
    """Arrow lets a stray quote swallow the rows after it, so fewer rows than lines call for a strict reading."""
    lines, quoted, last = 0, False, b""
    with open_stream() as stream:
        while block := stream.read(HEAD_BYTES):
            last = block[-1:]
            lines += block.count(b"\n") or block.count(b"\r")
            quoted = quoted or b'"' in block
    if not quoted or lines + (last not in b"\r\n") <= first_row + rows:
        return
    with io.TextIOWrapper(open_stream(), encoding="latin-1", newline="") as text:
        reader, done = csv.reader(islice(text, first_row, None), delimiter=delimiter, strict=True), 0
        while True:
            try:
                next(reader)
            except StopIteration:
                return
            except csv.Error:
                if reader.line_num > done + 1:
                    raise InputError(f"a quote in line {first_row + done + 1} is not closed. Mend that line.") from None
            done = reader.line_num


def _ragged(text: str, found: int, width: int) -> InputError:
    return InputError(
        f"the line {text[:120]!r} has {found} fields, where the table has {width}. "
        "Mend or remove it; a value that holds the separator needs quotes."
    )


def _batches(
    stream: pa.NativeFile, delimiter: str, width: int, layout: Layout, remarks: list[str]
) -> Iterator[dict[str, pa.Array]]:
    ragged = []

    def on_invalid_row(row: arrow_csv.InvalidRow) -> str:
        if not is_remark([row.text.replace(delimiter, "")]):
            ragged.append(_ragged(row.text, row.actual_columns, width))
            return "error"
        if row.text.replace(delimiter, "").strip():
            remarks.append("")
        return "skip"

    spaced = delimiter == " "  # Arrow has no separator of varying length, so it reads whole lines and splits them after
    names = [str(place) for place in range(1 if spaced else width)]
    used = names if spaced else [str(place) for place in layout.places.values()]
    try:
        for batch in arrow_csv.open_csv(
            stream,
            arrow_csv.ReadOptions(
                column_names=names, skip_rows=layout.first_row, block_size=HEAD_BYTES, use_threads=False
            ),
            arrow_csv.ParseOptions(
                delimiter="\x1f" if spaced else delimiter,
                quote_char=not spaced and '"',
                newlines_in_values=not spaced,
                invalid_row_handler=on_invalid_row,
            ),
            arrow_csv.ConvertOptions(include_columns=used, column_types=dict.fromkeys(used, pa.string())),
        ):
            if spaced:
                yield _split_on_spaces(batch[0], width, layout, remarks)
            else:
                yield {role: batch[str(place)] for role, place in layout.places.items()}
    except pa.ArrowInvalid as error:
        if ragged:
            raise ragged[0] from None
        if "UTF8" in str(error):
            raise InputError(NOT_UTF8) from None
        if "straddl" in str(error):
            raise InputError("a row is longer than 1 MB. Look for a quote that is never closed.") from None
        raise


def _split_on_spaces(lines: pa.Array, width: int, layout: Layout, remarks: list[str]) -> dict[str, pa.Array]:
    lines = pc.ascii_trim_whitespace(lines)
    comments = pc.or_(pc.starts_with(lines, "#"), pc.starts_with(lines, "%"))
    remarks += [""] * comments.true_count
    lines = lines.filter(pc.and_not(pc.not_equal(lines, ""), comments))
    fields = pc.ascii_split_whitespace(lines)
    counts = pc.list_value_length(fields).to_numpy()
    if len(bad := np.flatnonzero(counts != width)):
        raise _ragged(lines[bad[0]].as_py(), counts[bad[0]], width)
    return {role: pc.ascii_trim(pc.list_element(fields, place), '"') for role, place in layout.places.items()}
