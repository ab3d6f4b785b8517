"""How much the paper variant and the baselines take. They judge every pair, so they are refused before they start."""

from typing import NamedTuple

import numpy as np
import torch

from tppnri import memory, ranks
from tppnri.baselines import adm4, exponential
from tppnri.errors import InputError
from tppnri.events import Events
from tppnri.inference.options import FitOptions
from tppnri.inference.paper.pieces import HISTORY, piece_length


class Appetite(NamedTuple):
    """Sizes are bytes at the peak of a fit and its saving, rounded up from measurements."""

    most_types: int
    fixed: float
    per_type: float = 0
    per_event_and_type: float = 0


APPETITES = {
    "paper": Appetite(2000, 50e6),
    "timewindow": Appetite(5000, 20e6),
    "hawkes": Appetite(exponential.MAX_TYPES, 200e6, per_event_and_type=4),
    "adm4": Appetite(exponential.MAX_TYPES, 200e6, per_event_and_type=8),
    "attention": Appetite(5000, 220e6, per_type=300e3),
}
PER_PAIR, PER_EVENT, PER_EVENT_ON_TICKS = 360, 90, 160  # on a coarse clock, an event takes two steps
PER_THREAD = 25e6  # the backward kernel's tape
PER_REFERENCE_VALUE = 70  # what autograd keeps for each step, type and channel of a batch
PER_TRAIN = 400  # tick's arrays for one type in one window


def require_few_types(name: str, types: int) -> None:
    """`name` is that of a variant or a baseline. The default variant has checks of its own."""
    if name in APPETITES and types > (most := APPETITES[name].most_types):
        raise InputError(
            f"{_subject(name)} takes {most:,} types at most, and these events have {types:,}. Keep only the most "
            "frequent types, or use the default method and variant."
        )


def require_memory(name: str, parts: list[Events], options: FitOptions, backend: str) -> None:
    """`parts` are the events and any separate validation events."""
    if name in APPETITES:
        smaller = "lower --batch-size or --hidden-size, " if (name, backend) == ("paper", "reference") else ""
        memory.require(
            needed_bytes(name, parts, options, backend),
            f"{_subject(name)}, on {parts[0].num_events:,} events of {parts[0].num_types:,} types,",
            f"Give fewer events or types, {smaller}or use the default method and variant.",
        )


def needed_bytes(name: str, parts: list[Events], options: FitOptions, backend: str) -> float:
    """Beyond what the events hold already."""
    appetite, types, events = APPETITES[name], parts[0].num_types, sum(part.num_events for part in parts)
    per_event = (PER_EVENT_ON_TICKS if parts[0].tick else PER_EVENT) + types * appetite.per_event_and_type
    needed = appetite.fixed + types * appetite.per_type + types**2 * PER_PAIR + events * per_event
    if name == "paper":
        needed += _for_a_batch(parts[0], options, backend)
    elif name == "adm4":
        windows = sum(len(part.windows.starts) for part in parts)
        if (values := windows * max(types, 20) ** 2) <= adm4.MOST_VALUES:
            needed += 8 * values + windows * types * PER_TRAIN
    return needed


def _for_a_batch(events: Events, options: FitOptions, backend: str) -> float:
    if backend != "reference":
        return min(torch.get_num_threads(), options.batch_size) * PER_THREAD
    longest = min(int(np.diff(events.offsets).max()), piece_length(events) + HISTORY)
    steps = min(options.batch_size * longest, 1.5 * events.num_events) / ranks.count()
    return steps * events.num_types * options.hidden_size * PER_REFERENCE_VALUE


def _subject(name: str) -> str:
    return "The paper variant" if name == "paper" else f"The {name} method"
