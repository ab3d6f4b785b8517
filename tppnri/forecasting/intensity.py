"""Every type's intensity at times of the user's choice."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import torch

from tppnri import ops
from tppnri.errors import InputError
from tppnri.events import Events
from tppnri.events.ragged import search
from tppnri.forecasting.process import VALUES_PER_CALL, FittedProcess, select_states
from tppnri.steps import NO_TYPE, Steps

MAX_VALUES = 100_000_000


def intensity(process: FittedProcess, events: Events, times: np.ndarray) -> pd.DataFrame:
    """One row per sequence and time, and one column per modelled type, given the events before that time."""
    if times.ndim != 1 or not len(times) or not np.isfinite(times).all():
        raise InputError("Give at least one time, and only finite ones.")
    if len(events) * len(times) * events.num_types > MAX_VALUES:
        raise InputError(
            f"{len(events):,} sequences, {len(times):,} times and {events.num_types:,} types make more than "
            f"{MAX_VALUES:,} values. Ask for fewer times or sequences."
        )
    order = np.argsort(times, kind="stable")
    parts = [part for group in process.groups(events) for part in _read(process, group, times[order])]
    values = np.exp(np.concatenate(parts).astype(float)) / process.fit.time_unit
    values = values.reshape(len(events), len(times), -1)[:, np.argsort(order)].reshape(-1, events.num_types)
    index = pd.MultiIndex.from_product([events.sequence_labels, times], names=["sequence", "time"])
    return pd.DataFrame(values, index, pd.Index(process.labels, name="type")).loc[:, ~process.fit.inputs]


def _read(process: FittedProcess, events: Events, times: np.ndarray) -> Iterator[np.ndarray]:
    """Log-intensities from one walk over the steps, in slices that carry the state of the sequence they divide."""
    steps, asked = _with_questions(process, events, times)
    offsets, length = steps.offsets.numpy(), max(VALUES_PER_CALL // events.num_types, 1)
    carried = None
    for begin in range(0, len(asked), length):
        end = min(begin + length, len(asked))
        first, stop = np.searchsorted(offsets, [begin, end - 1], side="right") - [1, 0]
        state = None
        if carried is not None and offsets[first] < begin:
            state = ops.State(*map(torch.cat, zip(carried, process.fit.start_state(stop - first - 1), strict=True)))
        bounds = steps.offsets[first : stop + 1].clamp(begin, end) - begin
        part = Steps._make([*(field[begin:end] for field in steps[:-1]), bounds])
        trace = ops.trace(part, *process.arguments(events.sequence_labels[first:stop], state))
        carried = select_states(trace.state, slice(-1, None))
        yield trace.log_intensity.numpy()[asked[begin:end]]


def _with_questions(process: FittedProcess, events: Events, times: np.ndarray) -> tuple[Steps, np.ndarray]:
    """The steps that apply an event, with one that reads at each of the sorted times; and a mask of the latter."""
    timeline = events.timeline(process.seed)
    sequences, questions = np.repeat(np.arange(len(events)), len(times)), np.tile(times, len(events))
    # Before a sequence's clock begins, nothing has happened.
    origins = np.where(np.isnan(timeline.origins), times[0], timeline.origins)
    questions = np.maximum(questions, origins[sequences])

    applying = np.flatnonzero(timeline.applies)
    offsets, types = np.searchsorted(applying, timeline.offsets), events.types[timeline.events[applying]]
    places = search(timeline.times[applying], offsets, sequences, questions)
    offsets = offsets + np.arange(len(offsets)) * len(times)
    merged = timeline._replace(times=np.insert(timeline.times[applying], places, questions), offsets=offsets)
    dt, applied = merged._replace(origins=origins).waits() / process.fit.time_unit, np.insert(types, places, NO_TYPE)
    fields = dt, np.zeros(len(dt), dtype=bool), np.full_like(applied, NO_TYPE), applied, offsets
    return Steps(*map(torch.from_numpy, fields)), applied == NO_TYPE
