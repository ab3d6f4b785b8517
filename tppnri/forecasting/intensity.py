"""Every type's intensity at times of the user's choice."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import torch

from tppnri.errors import InputError
from tppnri.events import Events
from tppnri.events.ragged import search
from tppnri.forecasting.process import FittedProcess
from tppnri.inference.walk import parts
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
    order = np.argsort(times, kind="stable")
    values = np.exp(np.concatenate(list(_read(process, events, times[order])), dtype=float)) / process.fit.time_unit
    values = values.reshape(len(events), len(times), -1)[:, np.argsort(order)].reshape(-1, events.num_types)
    index = pd.MultiIndex.from_product([events.sequence_labels, times], names=["sequence", "time"])
    return pd.DataFrame(values, index, pd.Index(process.labels, name="type")).loc[:, ~process.fit.inputs]


def _read(process: FittedProcess, events: Events, times: np.ndarray) -> Iterator[np.ndarray]:
    """Log-intensities at the sorted times, from one walk over the events."""
    # The dense op makes a row for every step, and the sparse one only for those that ask.
    values_per_event = 1 if isinstance(process.op, SparseOp) else 2 * events.num_types
    carried, left = None, times
    for part, goes_on in parts(events, process.fit.state_size, values_per_event):
        count = int(np.searchsorted(left, part.ends[0], side="right")) if goes_on else len(left)
        # A further question takes the state to where the next part begins.
        asked = np.append(left[:count], part.ends) if goes_on else left
        log_base, state = process.fit.start(part.sequence_labels)
        readings = process.op.read(_with_questions(process, part, asked), log_base, carried or state)
        yield readings.log_intensity.numpy()[: count * len(part)]
        carried, left = (readings.state, left[count:]) if goes_on else (None, times)


def _with_questions(process: FittedProcess, events: Events, times: np.ndarray) -> Steps:
    """The steps that apply an event, with one that reads at each of the sorted times."""
    timeline = events.timeline(process.seed)
    sequences, questions = np.repeat(np.arange(len(events)), len(times)), np.tile(times, len(events))
    # Before a sequence's clock begins, nothing has happened.
    origins = np.where(np.isnan(timeline.origins), times.min(initial=np.inf), timeline.origins)
    questions = np.maximum(questions, origins[sequences])

    applying = np.flatnonzero(timeline.applies)
    offsets, types = np.searchsorted(applying, timeline.offsets), events.types[timeline.events[applying]]
    places = search(timeline.times[applying], offsets, sequences, questions)
    offsets = offsets + np.arange(len(offsets)) * len(times)
    merged = timeline._replace(times=np.insert(timeline.times[applying], places, questions), offsets=offsets)
    dt, applied = merged._replace(origins=origins).waits() / process.fit.time_unit, np.insert(types, places, NO_TYPE)
    fields = dt, np.zeros(len(dt), dtype=bool), np.full_like(applied, NO_TYPE), applied, offsets
    return Steps(*map(torch.from_numpy, fields))
