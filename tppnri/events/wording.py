"""Times and labels as messages show them."""

from collections.abc import Sequence

import numpy as np


def show_time(time: float, dated: bool) -> str:
    if not dated:
        return f"{time:.12g}"
    return str(np.datetime64(round(time), "s")).removesuffix("T00:00:00").replace("T", " ")


def show_duration(duration: float, dated: bool) -> str:
    if not dated:
        return f"{duration:,.10g}" if duration >= 1000 else f"{duration:.6g}"
    units = (("day", 86400), ("hour", 3600), ("minute", 60), ("second", 1))
    unit, seconds = next((pair for pair in units if duration >= pair[1]), units[-1])
    return f"{duration / seconds:,.5g} {unit}{'' if duration == seconds else 's'}"


def show_labels(labels: Sequence[str], most: int = 5) -> str:
    shown = ", ".join(repr(label if len(label) <= 60 else label[:57] + "...") for label in labels[:most])
    return shown + (f" and {len(labels) - most:,} more" if len(labels) > most else "")
