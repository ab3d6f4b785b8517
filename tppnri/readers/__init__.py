"""Reads users' files and tables."""

from tppnri.readers.description import describe, describe_text
from tppnri.readers.events import read_events, share_windows
from tppnri.readers.pairs import read_known, read_pairs, read_prior
from tppnri.readers.table import Table, read_table
from tppnri.readers.times import parse_time

__all__ = [
    "Table",
    "describe",
    "describe_text",
    "parse_time",
    "read_events",
    "read_known",
    "read_pairs",
    "read_prior",
    "read_table",
    "share_windows",
]
