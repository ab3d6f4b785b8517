"""Every type's intensity at times of the user's choice."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import torch

from tppnri import ops
from tppnri.errors import InputError
from tppnri.events import Events
from tppnri.events.ragged import search
from tppnri.forecasting.process import FittedProcess, select_states
from tppnri.inference.walk import VALUES_PER_CALL
from tppnri.ops.fitted import SparseOp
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
    order, groups = np.argsort(times, kind="stable"), process.groups(events, process.fit.state_size)
    parts = [part for group in groups for part in _read(process, group, times[order])]
    values = np.exp(np.concatenate(parts).astype(float)) / process.fit.time_unit
    values = values.reshape(len(events), len(times), -1)[:, np.argsort(order)].reshape(-1, events.num_types)
    index = pd.MultiIndex.from_product([events.sequence_labels, times], names=["sequence", "time"])
    return pd.DataFrame(values, index, pd.Index(process.labels, name="type")).loc[:, ~process.fit.inputs]


def _read(process: FittedProcess, events: Events, times: np.ndarray) -> Iterator[np.ndarray]:
    """Log-intensities from one walk over the steps, in slices that carry the state of the sequence they divide."""
    steps, fit, carried = _with_questions(process, events, times), process.fit, None
    offsets, count = steps.offsets.numpy(), len(steps.dt)
    # The dense op makes a row for every step, and the sparse one only for those that ask.
    length = count if isinstance(process.op, SparseOp) else max(VALUES_PER_CALL // events.num_types, 1)
    for begin in range(0, count, length):
        end = min(begin + length, count)
        first, stop = np.searchsorted(offsets, [begin, end - 1], side="right") - [1, 0]
        log_base, state = fit.start(events.sequence_labels[first:stop])
        if carried is not None and offsets[first] < begin:
            state = ops.State(*map(torch.cat, zip(carried, fit.start_state(stop - first - 1), strict=True)))
        bounds = steps.offsets[first : stop + 1].clamp(begin, end) - begin
        readings = process.op.read(Steps._make([*(field[begin:end] for field in steps[:-1]), bounds]), log_base, state)
        carried = select_states(readings.state, slice(-1, None))
        yield readings.log_intensity.numpy()


def _with_questions(process: FittedProcess, events: Events, times: np.ndarray) -> Steps:
    """The steps that apply an event, with one that reads at each of the sorted times."""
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
    return Steps(*map(torch.from_numpy, fields))
