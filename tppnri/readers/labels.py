"""Labels are text, whatever type a reader gave their column."""

import re
import unicodedata
from collections.abc import Iterable

from tppnri.spreadsheet import unescape

_DIGITS = re.compile(r"[0-9]+")


def as_text(value: object) -> str:
    """A whole number has no decimals, since spreadsheets and pandas turn 7 into 7.0."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return value.decode() if isinstance(value, bytes) else str(value)


def as_label(value: object) -> str:
    text = as_text(value)
    if text.isascii() and text.isalnum():
        return text
    return unescape(unicodedata.normalize("NFC", text).strip("\0\ufeff\u200b").strip())


def in_natural_order(labels: Iterable[str]) -> tuple[str, ...]:
    """Without repeats, and with `n2` before `n10`."""

    def padded(label: str) -> str:
        return label.zfill(24) if label.isdecimal() else _DIGITS.sub(lambda digits: digits[0].zfill(24), label)

    return tuple(sorted(sorted(set(labels)), key=padded))
