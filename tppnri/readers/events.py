"""Reads a table with one row per event."""

from typing import Any

import numpy as np
import pandas as pd

from tppnri.events import Events
from tppnri.events.build import Builder, Rules


def read_events(source: Any, time: Any = None, type: Any = None, sequence: Any = None, **rules: Any) -> Events:
    time, type = time or "time", type or "type"
    frame = (
        source if isinstance(source, pd.DataFrame) else pd.read_csv(source, dtype={type: str}, keep_default_na=False)
    )
    sequence = sequence or ("sequence" if "sequence" in frame else None)
    types, labels = pd.factorize(frame[type].astype(str), sort=True)
    sequences, names = pd.factorize(frame[sequence] if sequence else np.zeros(len(frame), int), sort=True)
    names = tuple(map(str, names))
    given = Rules(**{"outages": "skip"} | {k: v for k, v in rules.items() if v is not None and k != "time_format"})
    fields = Builder(frame[time].to_numpy(), types, sequences, np.arange(len(frame)), names, given).finish(len(labels))
    fields["reading"] |= {"time": time, "type": type, "sequence": sequence, "time_format": None}
    return Events(**fields, labels=tuple(labels), sequence_labels=names)
