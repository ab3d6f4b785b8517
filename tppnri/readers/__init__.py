"""Reads users' files and tables."""

from tppnri.readers.events import read_events

__all__ = ["read_events"]
