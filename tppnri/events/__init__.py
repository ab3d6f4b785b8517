"""Event sequences with their labels, clock and observation windows."""

from tppnri.events.core import Events
from tppnri.events.windows import Windows

__all__ = ["Events", "Windows"]
