"""CSV, TSV and whitespace tables, parsed by Arrow."""

import csv
import io
import re
from collections.abc import Callable
from contextlib import suppress
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from tppnri.errors import InputError, Notice
from tppnri.readers.columns import (
    LABEL_ROLES,
    SAMPLE_ROWS,
    Layout,
    Loaded,
    Wanted,
    check_memory,
    check_rows,
    is_remark,
    too_large,
)

BLOCK = 1 << 20
MAX_BYTES = 8 << 30
DELIMITERS = ",;\t| "
QUOTED = r'"[^"]*"|["\']'
NOT_UTF8 = "it is not UTF-8 text. Save it as 'CSV UTF-8', or give it the extension of its format."

Opener = Callable[[], pa.NativeFile]


def read_delimited(open_stream: Opener, size: int, wanted: Wanted) -> Loaded:
    with open_stream() as stream:
        head = stream.read(BLOCK)
    # Only the wanted columns need to be valid text, and Arrow checks those.
    text = head.decode("utf-8-sig", errors="replace")
    if "\0" in text[:8] or text[:1000].count("\ufffd") > 100:
        raise InputError(NOT_UTF8)
    lines = list(islice(io.StringIO(text, newline=None), SAMPLE_ROWS))
    if len(head) == BLOCK:
        check_rows(size / BLOCK * head.count(b"\n") / 2)  # halved, since later rows may be longer
        lines = lines[:-1] or lines
    delimiter = _delimiter(lines, wanted)
    rows = [_split(line, delimiter) for line in lines]
    layout = wanted.lay_out(rows)
    num_lines, quoted = _survey(open_stream, size)
    if num_lines <= len(lines) and not "".join(lines[layout.first_row :]).strip():
        return Loaded({role: pa.chunked_array([], pa.string()) for role in layout.places}, layout.names, {})
    check_memory(num_lines, num_lines * _text_per_row(rows[layout.first_row :], layout, whole=delimiter == " "))

    if delimiter == " ":
        columns, comments = _read_spaced(open_stream, layout)
    else:
        width = len(layout.header)
        first = next((row for row in rows[layout.first_row :] if not is_remark(row)), None)
        if first and not any(cell.strip() for cell in first[width:] + layout.header[len(first) :]):
            width = max(len(first), max(layout.places.values()) + 1)  # separators may trail header or rows alone
        table, comments = _parse(open_stream, delimiter, quoted, width, layout)
        if quoted and layout.first_row + len(table) + comments < num_lines:
            _check_quotes(open_stream, delimiter, layout.first_row)
        columns = dict(zip(layout.places, table.columns, strict=True))
    notices = [Notice("skipped_comments", f"Comment lines were skipped: {comments:,}.")] if comments else []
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
    for line in lines if wanted.roles else ():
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


def _survey(open_stream: Opener, size: int) -> tuple[int, bool]:
    """Counts the lines and looks for quotes, so that too large a file is refused before it takes any memory."""
    lines, unpacked, quoted, last = 0, 0, False, b""
    with open_stream() as stream:
        while block := stream.read(BLOCK):
            lines += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n"))) or block.count(b"\r")
            unpacked, quoted, last = unpacked + len(block), quoted or b'"' in block, block[-1:]
            check_rows(lines - 1)
            if max(size, unpacked) > MAX_BYTES:
                raise too_large(f"{MAX_BYTES >> 30} GB of text")
    return lines + (last not in b"\r\n"), quoted


def _text_per_row(rows: list[list[str]], layout: Layout, whole: bool) -> float:
    """The bytes that a row takes once it is parsed, going by the first ones."""
    texts = {place for role, place in layout.places.items() if role not in LABEL_ROLES}
    size = sum(len(cell) for row in rows for place, cell in enumerate(row) if whole or place in texts)
    return size / max(len(rows), 1) + 4 * len(layout.places)


def _ragged(text: str, found: int, width: int) -> InputError:
    return InputError(
        f"the line {text[:120]!r} has {found} fields, where the table has {width}. "
        "Mend or remove it; a value that holds the separator needs quotes."
    )


def _parse(open_stream: Opener, delimiter: str, quoted: bool, width: int, layout: Layout) -> tuple[pa.Table, int]:
    """The wanted columns as text, and the number of comment lines."""
    names, used = list(map(str, range(width))), list(map(str, layout.places.values()))
    kinds = [pa.dictionary(pa.int32(), pa.string()) if role in LABEL_ROLES else pa.string() for role in layout.places]
    comments, ragged = 0, None

    def on_invalid_row(row: arrow_csv.InvalidRow) -> str:
        nonlocal comments, ragged
        text = row.text.replace(delimiter, "").strip()
        if not is_remark([text]):
            ragged = _ragged(row.text, row.actual_columns, width)
            return "error"
        comments += bool(text)
        return "skip"

    def parse(handler: Callable[[arrow_csv.InvalidRow], str] | None) -> pa.Table:
        return arrow_csv.read_csv(
            open_stream(),
            # A Python handler that one of Arrow's threads still holds at exit aborts the interpreter.
            arrow_csv.ReadOptions(column_names=names, skip_rows=layout.first_row, use_threads=handler is None),
            arrow_csv.ParseOptions(
                delimiter=delimiter, quote_char=quoted and '"', newlines_in_values=quoted, invalid_row_handler=handler
            ),
            arrow_csv.ConvertOptions(include_columns=used, column_types=dict(zip(used, kinds, strict=True))),
        )

    with suppress(pa.ArrowInvalid):
        return parse(None), 0
    with io.TextIOWrapper(open_stream(), encoding="utf-8") as text:  # the handler can be given only valid text
        while text.read(BLOCK):
            pass
    try:
        return parse(on_invalid_row), comments
    except pa.ArrowInvalid as error:
        if ragged:
            raise ragged from None
        if "straddl" in str(error):
            raise InputError("a row is longer than 1 MB. Look for a quote that is never closed.") from None
        raise


def _check_quotes(open_stream: Opener, delimiter: str, first_row: int) -> None:
    """Arrow lets a stray quote swallow the rows after it, so fewer rows than lines call for a strict reading."""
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


def _read_spaced(open_stream: Opener, layout: Layout) -> tuple[dict[str, pa.ChunkedArray], int]:
    """Arrow has no separator of varying length, so it reads whole lines, which are split after."""
    table, comments = _parse(open_stream, "\x1f", False, 1, layout._replace(places={"line": 0}))
    chunks: dict[str, list[pa.Array]] = {role: [] for role in layout.places}
    for lines in map(pc.ascii_trim_whitespace, table[0].chunks):
        remarks = pc.match_substring_regex(lines, r"^([#%]+(\s|$)|```)")  # `#tag` may be a label
        comments += remarks.true_count
        lines = lines.filter(pc.and_not(pc.not_equal(lines, ""), remarks))
        fields = pc.ascii_split_whitespace(lines)
        counts = pc.list_value_length(fields).to_numpy()
        if len(bad := np.flatnonzero(counts != len(layout.header))):
            raise _ragged(lines[bad[0]].as_py(), counts[bad[0]], len(layout.header))
        for role, place in layout.places.items():
            chunks[role].append(pc.ascii_trim(pc.list_element(fields, place), '"'))
    return {role: pa.chunked_array(parts, pa.string()) for role, parts in chunks.items()}, comments
