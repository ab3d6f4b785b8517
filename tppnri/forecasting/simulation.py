"""Drawing events from a fitted model."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch

from tppnri import ops
from tppnri.errors import FitError, InputError
from tppnri.events import Events
from tppnri.events.ragged import extremes, search
from tppnri.forecasting.process import FittedProcess, select_states
from tppnri.hawkes import MAX_EVENTS
from tppnri.inference.walk import VALUES_PER_CALL, values_to_score
from tppnri.ops.fitted import Drawn

# A sequence has run away when it has this many times the events of an average one, and this many more.
RUNAWAY_FACTOR, RUNAWAY_MARGIN = 30, 100_000
MOST_OPENINGS = 1000


def simulate(
    process: FittedProcess,
    changed: FittedProcess,
    history: Events | None,
    openings: Sequence[Sequence[int]],
    sequences: int,
    duration: float,
    rng: np.random.Generator,
) -> Events:
    """New sequences from time 0, or one continuation of each in `history`. The future follows `changed`.

    A model that never scored how sequences begin cannot draw that, so a new one begins with one of the `openings`.
    """
    history = None if history is None else begun(history)
    sequences = sequences if history is None else len(history)
    if process.tick:
        duration = math.ceil(duration / process.tick * (1 - 1e-12)) * process.tick
    refuse_beyond(process, sequences, duration, MAX_EVENTS, "Ask for a shorter duration or fewer sequences.")
    if history is not None:
        return _continue(process, changed, history, history.sequence_labels, duration, rng)
    # Numbers would be taken for the training sequences of those names, which may have their own base rates.
    labels = tuple(f"simulated-{number}" for number in range(sequences))
    if not openings:
        return _continue(process, changed, None, labels, duration, rng)
    silenced = changed.fit.inputs & ~process.fit.inputs
    allowed = [np.array([kind for kind in opening if not silenced[kind]], np.int32) for opening in openings]
    types = [allowed[index] for index in rng.integers(len(allowed), size=sequences)]
    times = [np.zeros(len(opening)) for opening in types]
    first = Events.from_arrays(
        times, types, labels=process.labels, sequence_labels=labels, start=0, end=process.tick, tick=process.tick
    )
    return _continue(process, changed, first, labels, duration, rng).with_history(first)


def openings_of(events: Events) -> list[list[int]]:
    """The types at the first time of up to MOST_OPENINGS sequences whose window opens only with that time."""
    first, opens = (extremes(*ragged)[0] for ragged in ((events.times, events.offsets), events.windows[::2]))
    unscored = ~np.append(events.scored, True)[events.offsets[:-1]] & (np.diff(events.offsets) > 0)
    chosen = np.flatnonzero(unscored & ~(opens > first + 1.5 * events.tick) & (events.reading.get("span") == "own"))
    chosen = chosen[:: len(chosen) // MOST_OPENINGS + 1]
    stops = search(events.times, events.offsets, chosen, first[chosen], "right")
    return [events.types[start:stop].tolist() for start, stop in zip(events.offsets[chosen], stops, strict=True)]


def _continue(
    process: FittedProcess,
    changed: FittedProcess,
    history: Events | None,
    labels: Sequence[str],
    duration: float,
    rng: np.random.Generator,
) -> Events:
    if history is None:
        starts, samples = np.zeros(len(labels)), draw(changed, labels, None, 1, duration, rng)
    else:
        starts = history.ends
        samples = (
            sample
            for group in process.groups(history, process.fit.state_size)
            for sample in draw(changed, group.sequence_labels, process.final_state(group), 1, duration, rng)
        )

    times, types, total = [], [], 0
    for sample in samples:
        if (total := total + len(sample.times)) > MAX_EVENTS:
            raise FitError(f"The simulation passed {MAX_EVENTS:,} events. Ask for less time or fewer sequences.")
        waits = np.minimum(sample.times.numpy() * process.fit.time_unit, duration * (1 - 1e-15))
        times += np.split(waits // process.tick * process.tick if process.tick else waits, sample.offsets[1:-1].numpy())
        types += np.split(sample.types.numpy(), sample.offsets[1:-1].numpy())
    times = [start + waits for start, waits in zip(starts, times, strict=True)]
    return Events.from_arrays(
        times,
        types,
        labels=process.labels,
        sequence_labels=labels,
        start=starts,
        end=starts + duration,
        tick=process.tick,
    )


def draw(
    process: FittedProcess,
    sequence_labels: Sequence[str],
    state: ops.State | None,
    repeats: int,
    duration: float,
    rng: np.random.Generator,
) -> Iterator[Drawn]:
    """`repeats` futures of each sequence, in order. Calls begin small, so that a runaway shows quickly."""
    expected = process.event_rate * duration
    limit = min(int(RUNAWAY_FACTOR * expected) + RUNAWAY_MARGIN, MAX_EVENTS)
    held = process.fit.state_size if state else values_to_score(process.fit, process.op)
    largest = max(VALUES_PER_CALL // max(held, int(expected)), 1)
    first, size, time_unit = 0, 2, process.fit.time_unit
    while first < len(sequence_labels) * repeats:
        rows = torch.arange(first, min(first + size, len(sequence_labels) * repeats)) // repeats
        log_base, unseen_past = process.fit.start([sequence_labels[row] for row in rows.tolist()])
        sample = process.op.sample(
            torch.full(rows.shape, duration / time_unit, dtype=torch.float64),
            log_base,
            select_states(state, rows) if state else unseen_past,
            max_events=limit,
            tick=process.tick / time_unit,
            seed=int(rng.integers(2**62)),
        )
        if sample.capped.any():
            reached = float(sample.times[sample.offsets[1:][sample.capped] - 1].min()) * time_unit
            raise FitError(
                f"The simulation ran away: a sequence reached {limit:,} events after {reached:,.6g} of its "
                f"{duration:,.6g} units of time, where the data would have about {expected:,.0f} in all. The fitted "
                "effects feed each other without bound. Ask for less time, or switch off an edge of the loop."
            )
        yield sample
        first, size = first + size, min(4 * size, largest)


def begun(history: Events) -> Events:
    """Without the sequences that have neither events nor windows, and so no time from which to look ahead."""
    unknown = np.isnan(history.ends)
    if unknown.all():
        raise InputError("No sequence has an event or a window to go on from. Give a later end, or a start too.")
    return history[~unknown] if unknown.any() else history


def refuse_beyond(process: FittedProcess, sequences: int, duration: float, limit: int, cure: str) -> None:
    if (expected := sequences * max(process.event_rate * duration, 1)) > limit:
        raise InputError(f"This would draw about {expected:,.0f} events, and the limit is {limit:,}. {cure}")
