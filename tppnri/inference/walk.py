"""Takes a fitted model over any number of events, a bounded part at a time."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tppnri.errors import InputError
from tppnri.events import Events, Windows
from tppnri.events.parts import excerpt
from tppnri.inference.result import Fit
from tppnri.ops.fitted import FittedOp, Scores, SparseOp
from tppnri.steps import Steps

EVENTS_PER_CALL = 2**19
VALUES_PER_CALL = 2**23  # bounds the states and the tables by type that are held at once


def log_likelihood(fit: Fit, events: Events, seed: int, backend: str) -> float:
    """Per scored event, in the user's time unit."""
    count = count_scored(events, fit.inputs)
    scored = scored_parts(fit, events, seed, backend)
    total = sum(float(scores.log_intensity.double().sum()) - scores.integral for _, scores in scored)
    return total / count - math.log(fit.time_unit)


def count_scored(events: Events, inputs: np.ndarray) -> int:
    if not (count := int(events.scored_counts[~inputs].sum())):
        raise InputError("None of these events is scored: all are history or inputs. Check their windows.")
    return count


def scored_parts(
    fit: Fit, events: Events, seed: int, backend: str, by_type: bool = False
) -> Iterator[tuple[Steps, Scores]]:
    """All steps in order. Each part's integrals count from its own beginning."""
    op, carried = fit.op(backend), None
    for part, goes_on in parts(events.to("cpu"), values_to_score(fit, op)):
        steps, (log_base, state) = part.steps(fit.time_unit, seed), fit.start(part.sequence_labels)
        scores = op.score(steps, log_base, carried or state, by_type=by_type, keep_state=goes_on)
        carried = scores.state
        yield steps, scores


def values_to_score(fit: Fit, op: FittedOp) -> int:
    """How many are held for each sequence."""
    if isinstance(op, SparseOp):
        return len(fit.log_base) if fit.sequence_labels else 1
    return fit.state_size


def parts(events: Events, values_per_sequence: int, values_per_event: int = 1) -> Iterator[tuple[Events, bool]]:
    """Whole sequences or a period of a long one, and whether the next part continues it."""
    first, offsets, most_sequences = 0, events.offsets, max(VALUES_PER_CALL // values_per_sequence, 1)
    most_events = int(np.clip(VALUES_PER_CALL // values_per_event, 1, EVENTS_PER_CALL))
    while first < len(events):
        fitting = int(np.searchsorted(offsets, offsets[first] + most_events, side="right")) - 1
        stop = min(fitting, first + most_sequences)
        if stop == first:
            yield from _periods(events, first, most_events)
        else:
            yield events[first:stop] if stop - first < len(events) else events, False
        first = max(stop, first + 1)


def _periods(events: Events, sequence: int, length: int) -> Iterator[tuple[Events, bool]]:
    """Each begins with all the events of one time."""
    times = events.times[events.offsets[sequence] : events.offsets[sequence + 1]]
    cuts = np.unique(times[::length])[1:]
    reached = np.zeros(0)
    for start, end in zip([-math.inf, *cuts], [*cuts, math.inf], strict=True):
        period = excerpt(events, np.array([sequence]), *(np.array([time]) for time in (start, start, end)))
        # An empty window makes the clock go on from the last step of the period before.
        starts, ends = (np.append(bounds, reached) for bounds in period.windows[:2])
        yield replace(period, windows=Windows.union(np.zeros(len(starts), int), starts, ends, 1)), end < math.inf
        reached = period.ends
