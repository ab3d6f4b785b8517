"""Finds the wanted columns in a header, and the header among the rows above a table."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import NamedTuple

import pyarrow as pa

from tppnri import memory
from tppnri.errors import InputError, Notice
from tppnri.events.wording import show_labels

MAX_ROWS = 50_000_000
SAMPLE_ROWS = 500
LABEL_ROLES = ("type", "sequence", "source", "target")  # their values recur, so a reader holds each only once
BYTES_PER_ROW = 60  # at the peak of turning loaded columns into events
CURE = "Keep a shorter period, or fewer sequences or columns."


def too_large(what: str) -> InputError:
    return InputError(f"it is too large: the limit is {what}. {CURE}")


def check_rows(count: float) -> None:
    if count > MAX_ROWS:
        raise too_large(f"{MAX_ROWS:,} rows")


def check_memory(rows: float, loading_bytes: float = 0) -> None:
    memory.require(rows * BYTES_PER_ROW + loading_bytes, "it", CURE)


def fold(name: object) -> str:
    return " ".join(str(name).split()).strip('"').casefold()


@dataclass
class Loaded:
    """What the reader of a format returns, each mapping but `sample` by the role of the column."""

    columns: dict[str, pa.ChunkedArray]
    names: dict[str, str]  # as the source spells them
    sample: dict[str, Sequence[object]]  # the first values of every column, to suggest better ones from
    notices: list[Notice] = field(default_factory=list)
    semicolons: bool = False  # a sign that numbers may have decimal commas


class Layout(NamedTuple):
    header: list[str]  # positions, where the table has none
    first_row: int
    places: dict[str, int]
    notices: list[Notice]

    @property
    def names(self) -> dict[str, str]:
        return {role: self.header[place] for role, place in self.places.items()}

    def sample(self, rows: Sequence[Sequence[object]]) -> dict[str, Sequence[object]]:
        full = [row for row in rows[self.first_row :][:SAMPLE_ROWS] if len(row) >= len(self.header)]
        return dict(zip(self.header, zip(*full, strict=False), strict=False))


@dataclass(frozen=True)
class Wanted:
    """For each role, the names that its column may have, the preferred one first. With no roles, every column."""

    roles: Mapping[str, Sequence[str]]
    optional: Collection[str] = ()

    @property
    def required(self) -> list[str]:
        return [role for role in self.roles if role not in self.optional]

    @property
    def by_name(self) -> bool:
        return any(not self.roles[role][0].isdecimal() for role in self.required)

    def _place(self, role: str, header: Sequence[str]) -> int | None:
        folded = [fold(name) for name in header]
        for name in self.roles[role]:
            exact = [place for place, known in enumerate(header) if known == name]
            places = exact or [place for place, known in enumerate(folded) if known == fold(name)]
            if len(places) > 1:
                raise InputError(f"it has {len(places)} columns named {name!r}. Rename or remove all but one.")
            if places:
                return places[0]
        return next((int(name) for name in self.roles[role] if name.isdecimal() and int(name) < len(header)), None)

    def count_in(self, row: Sequence[str]) -> int:
        """How many of the required columns this row names."""
        folded = {fold(cell) for cell in row}
        names = ([name for name in self.roles[role] if not name.isdecimal()] for role in self.required)
        return sum(any(fold(name) in folded for name in choices) for choices in names)

    def find(self, header: Sequence[str]) -> dict[str, int]:
        """The place of each role's column."""
        if not self.roles:
            if repeated := [name for name, count in Counter(header).items() if count > 1 and name]:
                raise InputError(f"it has several columns named {repeated[0]!r}. Rename or remove all but one.")
            return {name: place for place, name in enumerate(header) if name or not place}
        places: dict[str, int] = {}
        for role in sorted(self.roles, key=lambda role: role in self.optional):
            place = self._place(role, header)
            taken = next((other for other in places if places[other] == place), None)
            if place is not None and taken is None:
                places[role] = place
            elif role not in self.optional:
                twice = f"one column cannot be both the {taken} and the {role}. Name a different one for each."
                raise InputError(twice if taken else self._missing(role, header))
        return places

    def _missing(self, role: str, header: Sequence[str]) -> str:
        name = self.roles[role][0]
        if name.isdecimal():
            return f"it has no column {name} for the {role}: its {len(header)} columns are counted from 0."
        message = f"it has no column named {name!r}. Its columns are {show_labels(header, 25)}."
        if close := get_close_matches(fold(name), header, 1):
            message += f" Did you mean {close[0]!r}?"
        if role not in ("time", "type", "sequence") and "time" not in self.roles:  # a side table has no flags
            return f"{message} Give it a header with {', '.join(self.required)}."
        if any(_is_number(cell) for cell in header):
            example = "--source 0 --target 1 --time 2" if "source" in self.roles else "--time 2 --type 0"
            return f"{message} If it has no header, give positions counted from 0, as in {example}."
        return f"{message} Say which one holds the {role} with --{role}."

    def lay_out(self, rows: Sequence[Sequence[str]]) -> Layout:
        """The header is the first row that names the wanted columns, or else the first of the usual width."""
        widths = Counter(len(row) for row in rows if not is_remark(row))
        if not widths and not any(map(self.count_in, rows)):
            raise InputError("it is empty. Check that the export worked.")
        top = max(range(len(rows)), key=lambda line: self.count_in(rows[line]))
        if not self.count_in(rows[top]):
            width = max(widths, key=lambda width: (widths[width], width))
            usual = [line for line, row in enumerate(rows) if len(row) == width and not is_remark(row)]
            # A spreadsheet pads a title to the table's width.
            top = next((line for line in usual if sum(map(bool, rows[line])) >= min(2, width - 1)), usual[0])
        header, first_row = [cell.strip().strip('"') for cell in rows[top]], top + 1
        if self.roles and not self.by_name and self.count_in(header) < len(self.required):
            positions = [str(place) for place in range(len(header))]
            places = self.find(positions)
            if any(character.isdigit() for character in header[places.get("time", 0)]):
                header, first_row = positions, top
        above = sum(not re.match(r"[#%]+(\s|$)|\s*$", " ".join(row)) for row in rows[:top])
        notices = [Notice("skipped_lines", f"Lines above the table were skipped: {above}.")] if above else []
        return Layout(header, first_row, self.find(header), notices)


def is_remark(row: Sequence[str]) -> bool:
    """Whether a line is blank or a comment."""
    text = "".join(row).strip()
    return not text or text.startswith(("#", "%", "```"))


def _is_number(text: str) -> bool:
    return text.replace(".", "", 1).isdecimal()
