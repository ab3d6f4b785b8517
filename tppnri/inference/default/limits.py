"""Refuses a fit that is past the stated limits, or would not fit in memory."""

import numpy as np

from tppnri import memory
from tppnri.errors import InputError
from tppnri.events import Events
from tppnri.inference.default.candidates import Choice
from tppnri.inference.default.observations import MOST_SAMPLES, SAMPLES_PER_EVENT
from tppnri.inference.default.posterior import BRIEF

MOST_TYPES, MOST_EVENTS = 50_000, 500_000_000
# Bytes at the peak, on top of the events themselves. Rounded up from measured peaks.
PER_EVENT, PER_SAMPLE, PER_CELL, PER_COLUMN, PER_CURVATURE = 85, 120, 100, 3000, 16
USUAL_CANDIDATES = 20


def refuse_if_too_large(events: Events, choice: Choice) -> None:
    types, count = events.num_types, events.num_events
    if types > MOST_TYPES:
        raise InputError(
            f"There are {types:,} types, and the default variant takes {MOST_TYPES:,} at most. Check that the type "
            "column holds no identifiers. Then keep the most frequent types, or group them."
        )
    if count > MOST_EVENTS:
        raise InputError(f"There are {count:,} events, and a fit takes {MOST_EVENTS:,} at most. Fit a shorter period.")
    pins = choice.options.pins
    pinned = np.bincount(pins.listed[1][pins.values == 1], minlength=types)
    columns = USUAL_CANDIDATES + pinned if choice.screens else np.full(types, types)
    needed = PER_EVENT * count + int((PER_COLUMN * columns + PER_CURVATURE * columns**2).sum())
    needed += PER_SAMPLE * min(SAMPLES_PER_EVENT * count, MOST_SAMPLES)
    if count >= BRIEF[0] * len(events) * types:  # with fewer, nothing is kept per type and sequence
        needed += PER_CELL * len(events) * types
    cure = "Fit a shorter period (--start, --end), fewer sequences or fewer types, or use a larger machine."
    if pins.usual == 1:
        cure = "A full graph has a pair for every two types. Leave --graph out, or keep fewer types."
    elif choice.screens and pinned.mean() > USUAL_CANDIDATES:
        cure = f"Each of the {pinned.sum():,} pinned edges is fitted. Pin fewer, or use a larger machine."
    memory.require(needed, f"Fitting {count:,} events of {types:,} types", cure)
