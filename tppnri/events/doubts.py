"""What a set of events cannot tell, however well a model is fitted."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from tppnri.errors import Notice
from tppnri.events.ties import count_coincident
from tppnri.events.wording import show_duration, show_labels

if TYPE_CHECKING:
    from tppnri.events.core import Events

RARE = 5


def with_doubts(events: Events, fitting: bool = True) -> Events:
    notices, counts = list(events.notices), events.counts
    coincident = count_coincident(events.times, events.types, events.offsets)
    if coincident and coincident >= 0.05 * events.num_events:
        message = (
            f"{coincident:,} events ({coincident / events.num_events:.1%}) are tied with an event of another type. "
            f"Effects within one tick ({show_duration(events.tick, events.dated)}) cannot be seen, however strong, "
            "so edges show only what happens in later ticks."
        )
        notices.append(Notice("ties", message))
    if fitting and (rare := int((counts < RARE).sum())):
        once = f" ({(counts == 1).sum():,} only once)" if (counts == 1).any() else ""
        message = (
            f"{rare:,} of {events.num_types:,} types occur fewer than {RARE} times{once}, too rarely to tell their "
            "edges. Consider grouping rare types."
        )
        notices.append(Notice("rare_types", message))
    if len(unscored := np.flatnonzero((counts >= RARE) & (events.scored_counts <= 0.05 * counts))):
        why = "begin their sequences" if events.reading.get("span") == "own" else "lie outside the windows"
        message = (
            f"Events of type {show_labels([events.labels[index] for index in unscored])} (nearly) always {why} and so "
            "are never or hardly ever scored. They can be the source of an edge, but not its target."
        )
        notices.append(Notice("never_scored", message))
    return replace(events, notices=tuple(notices))
