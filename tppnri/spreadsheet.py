"""Keeps labels text in a spreadsheet that opens a CSV file."""

import re

# Labels that already start with apostrophes get one more, so that escaping can be undone.
_FORMULA = re.compile(r"'*(?:[\t\r]|\s*[=+\-@])")
_NEGATIVE_NUMBER = re.compile(r"'*-\d+(?:\.\d+)?")


def _runs_as_formula(label: str) -> bool:
    return bool(_FORMULA.match(label)) and not _NEGATIVE_NUMBER.fullmatch(label)


def escape(label: str) -> str:
    """Puts an apostrophe before a label that a spreadsheet would run as a formula."""
    return f"'{label}" if _runs_as_formula(label) else label


def unescape(label: str) -> str:
    """Undoes `escape`."""
    return label[1:] if label.startswith("'") and _runs_as_formula(label) else label
