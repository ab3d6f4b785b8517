"""A result in the user's terms, whatever method it came from."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tppnri.evidence import Evidence
from tppnri.report.shell import number

SECONDS = (("days", 86400.0), ("hours", 3600.0), ("minutes", 60.0), ("seconds", 1.0), ("milliseconds", 1e-3))


class Unit(NamedTuple):
    name: str  # in the plural
    size: float  # in the user's time unit


class Findings(NamedTuple):
    edges: pd.DataFrame  # as edges.csv; a measure that the method lacks is NaN throughout
    types: pd.DataFrame  # as types.csv
    summary: dict[str, Any]  # as summary.json
    evidence: Evidence

    @property
    def labels(self) -> list[str]:
        return list(self.types["type"].tolist())

    @property
    def selected(self) -> pd.DataFrame:
        return self.edges[self.edges["selected"]]

    @property
    def in_seconds(self) -> bool:
        """Of any other times, the unit is known only to the user."""
        reading = self.summary.get("reading", {})
        return bool(reading.get("dated")) or reading.get("time_format") == "clock"

    def has(self, column: str) -> bool:
        return column in self.edges and bool(self.edges[column].notna().any())

    def unit_for(self, duration: float) -> Unit:
        if not self.in_seconds:
            return Unit("time units", 1.0)
        return Unit(*next((unit for unit in SECONDS if duration >= 2 * unit[1]), SECONDS[-1]))

    def show_duration(self, duration: float) -> str:
        unit = self.unit_for(duration)
        text = number(duration / unit.size)
        return f"{text} {unit.name}" if self.in_seconds and np.isfinite(duration) else text
