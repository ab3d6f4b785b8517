"""The container that everything else takes its events from."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from tppnri.errors import InputError, Notice
from tppnri.events import arrays, parts
from tppnri.events.doubts import with_doubts
from tppnri.events.ragged import Array, extremes, owners
from tppnri.events.stepping import Timeline, lay_out
from tppnri.events.windows import Windows
from tppnri.events.wording import show_labels

if TYPE_CHECKING:
    import pandas as pd
    import torch

    from tppnri.steps import Steps


@dataclass(frozen=True, eq=False, repr=False)
class Events:
    """Sequences of typed events, laid end to end and sorted by time, with the windows in which they were observed.

    Build one with `tppnri.read_events` or a `from_*` method, which validate. The arrays are NumPy's and must not be
    changed. An event that is not scored is history: it acts on later events, but its own likelihood is not counted.
    """

    times: Array  # [events] float64, the start of each event's tick
    types: Array  # [events] int32 index into labels
    rows: Array  # [events] int64 row of the input, counted from 0
    scored: Array  # [events] bool
    keys: Array  # [events] uint32, seeds the event's draws in any selection or cut
    offsets: Array  # [sequences + 1] int64
    windows: Windows
    labels: tuple[str, ...]
    sequence_labels: tuple[str, ...]
    tick: float = 0.0
    notices: tuple[Notice, ...] = ()
    reading: dict[str, Any] = field(default_factory=dict)  # the arguments that read another file in the same way
    device: torch.device | str = "cpu"  # where `steps` puts its tensors

    @classmethod
    def from_arrays(cls, times: Any, types: Any, num_types: int | None = None, **options: Any) -> Events:
        """From one array of times and one of types (counted from 0) per sequence, in any order.

        Options: `start` and `end` (one number, or one per sequence), `labels`, `sequence_labels`, and `span`, `tick`
        and `duplicates` as in `read_events`.
        """
        return cls._from_fields(arrays.build_fields(*arrays.flatten_pair(times, types), num_types, **options))

    @classmethod
    def from_padded(
        cls, times: Any, types: Any, lengths: Any = None, *, mask: Any = None, pad: int | None = None, **options: Any
    ) -> Events:
        """From `[sequences, length]` arrays or tensors, with the options of `from_arrays`.

        One of `lengths`, `mask` (true at events) and `pad` (the type of padding) says which entries are events.
        """
        return cls._from_fields(arrays.build_fields(*arrays.unpad(times, types, lengths, mask, pad), **options))

    @classmethod
    def from_gaps(cls, gaps: Any, types: Any, num_types: int | None = None, start: Any = 0.0, **options: Any) -> Events:
        """From each event's wait since the previous one, or since `start`, with the options of `from_arrays`.

        Without `end`, a sequence ends at its last event; if every first gap is then 0, the first events are history.
        """
        flat, types, offsets = arrays.flatten_pair(gaps, types)
        if (flat < 0).any():
            raise InputError(f"A gap cannot be negative, but one is {flat.min()}. For times, use from_arrays.")
        start = arrays.as_array(start, "starts")
        if start.shape not in ((), (len(offsets) - 1,)):
            raise InputError(f"The start must be one number, or one for each of the {len(offsets) - 1} sequences.")
        times = np.concatenate([np.cumsum(part, dtype=np.float64) for part in np.split(flat, offsets[1:-1])])
        times += np.broadcast_to(start, len(offsets) - 1)[owners(offsets)]
        anchored = options.get("end") is None and not (extremes(flat, offsets)[0] > 0).any()
        options = {"span": "own", "start": None if anchored else start, **options}
        return cls._from_fields(arrays.build_fields(times, types, offsets, num_types, **options))

    @classmethod
    def from_trains(cls, trains: Any, start: Any = 0.0, end: Any = None, **options: Any) -> Events:
        """From one array of times per type, or a list of such lists, with the options of `from_arrays`.

        Without `end`, a sequence ends at its last event.
        """
        return cls._from_fields(
            arrays.build_fields(*arrays.flatten_trains(trains), start=start, end=end, **{"span": "own", **options})
        )

    @classmethod
    def _from_fields(cls, fields: dict[str, Any]) -> Events:
        return with_doubts(cls(**fields))

    @staticmethod
    def collate(batch: Sequence[Events]) -> Events:
        """The sequences of all the given events, one after another: the `collate_fn` for a `DataLoader`."""
        return parts.concatenate(batch)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: Any) -> Events:
        """The sequences that a number, a slice, an array of numbers or a mask selects."""
        if isinstance(index, slice | int | np.integer):
            chosen = np.atleast_1d(np.array(range(len(self))[index], dtype=np.int64))
        else:
            index = arrays.as_array(index, "indices")
            chosen = np.atleast_1d(np.arange(len(self))[index if index.size else slice(0)])
        return parts.select(self, chosen)

    def __iter__(self) -> Iterator[Events]:
        return (self[index] for index in range(len(self)))

    def __repr__(self) -> str:
        return f"Events({self.num_events:,} events, {self.num_types:,} types, {len(self):,} sequences)"

    @property
    def num_types(self) -> int:
        return len(self.labels)

    @property
    def num_events(self) -> int:
        """History included."""
        return len(self.times)

    @cached_property
    def num_scored(self) -> int:
        return int(self.scored.sum())

    @cached_property
    def counts(self) -> Array:
        """Events per type, history included."""
        return np.bincount(self.types, minlength=self.num_types)

    @cached_property
    def scored_counts(self) -> Array:
        return np.bincount(self.types[self.scored], minlength=self.num_types)

    @cached_property
    def observed_time(self) -> float:
        """The total length of all windows."""
        return float(self.windows.durations.sum())

    @property
    def sequences(self) -> Array:
        """The sequence of each event."""
        return owners(self.offsets)

    @property
    def ends(self) -> Array:
        """Per sequence, the time of its last step; NaN if it has neither events nor windows."""
        last_event = extremes(self.times, self.offsets)[1] + self.tick
        return np.fmax(last_event, extremes(self.windows.ends, self.windows.offsets)[1])

    @property
    def dated(self) -> bool:
        """Whether the times were read from dates, and so count seconds since 1970 in UTC."""
        return bool(self.reading.get("dated"))

    def to(self, device: torch.device | str) -> Events:
        return replace(self, device=device)

    def to_frame(self) -> pd.DataFrame:
        """One row per event: sequence, time, type, row and scored."""
        import pandas as pd

        sequence, kind = (
            np.array(self.sequence_labels, object)[self.sequences],
            np.array(self.labels, object)[self.types],
        )
        return pd.DataFrame(
            {"sequence": sequence, "time": self.times, "type": kind, "row": self.rows, "scored": self.scored}
        )

    def timeline(self, seed: int = 0) -> Timeline:
        """The steps as NumPy arrays, with the time and the event of each."""
        return lay_out(self, seed)

    def steps(self, time_unit: float = 1.0, seed: int = 0) -> Steps:
        """The steps that a model walks, with waits in multiples of `time_unit`. `seed` draws the points in ticks."""
        import torch  # here, so that reading and describing a file need not wait for it

        from tppnri.steps import NO_TYPE, Steps

        timeline = self.timeline(seed)
        waits, types = timeline.waits(), np.append(self.types, np.int32(NO_TYPE))[timeline.events]
        waits /= time_unit
        scored, applied = (np.where(mask, types, NO_TYPE) for mask in (timeline.scores, timeline.applies))
        fields = waits, timeline.observed, scored, applied, timeline.offsets
        return Steps(*(torch.from_numpy(values).to(self.device) for values in fields))

    def step_events(self, seed: int = 0) -> Array:
        """For each step, the index of the event that it scores or applies, or -1."""
        return self.timeline(seed).events.astype(np.int64)

    def split(self, share: float = 0.2, seed: int = 0, by: str | None = None) -> tuple[Events, Events]:
        """Training and validation events, the latter a `share` of the sequences or, where those are few, of the time.

        `by` is "sequence" or "time". Split by time, the validation part holds the earlier events as history.
        """
        return parts.split(self, share, seed, by)

    def cut(self, length: int, history: float = np.inf, max_history: int | None = None) -> Events:
        """Pieces of about `length` events, which keep their sequence's label and together score what it scored.

        Each carries the events of the `history` units of time before it as history, about `max_history` at most.
        """
        return parts.cut(self, length, history, max_history)

    def with_history(self, earlier: Events) -> Events:
        """These events, each sequence preceded by the unscored events of the one with its label in `earlier`."""
        return parts.prepend(self, earlier)

    def relabel(self, labels: Sequence[str]) -> Events:
        """The same events with their types numbered as in `labels`, such as a fitted model's."""
        labels = tuple(map(str, labels))
        if labels == self.labels:
            return self
        places = {label: place for place, label in enumerate(labels)}
        if unseen := [
            label for label, count in zip(self.labels, self.counts, strict=True) if count and label not in places
        ]:
            raise InputError(
                f"These events have types that the model has not seen: {show_labels(unseen)}. "
                "Remove their rows, or fit the model on data that has them."
            )
        numbers = np.array([places.get(label, -1) for label in self.labels], np.int32)
        return replace(self, types=numbers[self.types], labels=labels)
