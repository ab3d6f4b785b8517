"""Flattens the nested lists, arrays and tensors that Python callers hold their events in."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tppnri.errors import InputError
from tppnri.events.build import Builder, Rules
from tppnri.events.ragged import Array, offsets_of, owners


def as_array(values: Any, name: str) -> Array:
    if getattr(values, "requires_grad", False):
        raise InputError(f"Gradients with respect to the {name} are not supported. Pass them detached.")
    try:
        array = np.asarray(values.cpu() if hasattr(values, "cpu") else values)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"The {name} are not an array of numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        raise InputError(f"The {name} must be numbers, not {array.dtype}. For dates and labels use read_events.")
    return array


def flatten(sequences: Any, name: str) -> tuple[Array, Array]:
    """The values of all sequences, and their offsets."""
    parts = [as_array(part, name) for part in sequences]
    if any(part.ndim != 1 for part in parts):
        raise InputError(f"Give the {name} as one flat array per sequence. Put a single sequence in a list.")
    filled = [part for part in parts if len(part)]
    return np.concatenate(filled) if filled else np.zeros(0), offsets_of([len(part) for part in parts])


def flatten_pair(times: Any, types: Any) -> tuple[Array, Array, Array]:
    (times, offsets), (types, type_offsets) = flatten(times, "times"), flatten(types, "types")
    if not np.array_equal(offsets, type_offsets):
        raise InputError("The times and the types must have the same number of sequences, of the same lengths.")
    return times, types, offsets


def unpad(times: Any, types: Any, lengths: Any, mask: Any, pad: int | None) -> tuple[Array, Array, Array]:
    times, types = as_array(times, "times"), as_array(types, "types")
    if times.ndim != 2 or times.shape != types.shape:
        raise InputError(
            f"The times and the types must both be [sequences, length], not {times.shape} and {types.shape}."
        )
    if sum(option is not None for option in (lengths, mask, pad)) != 1:
        raise InputError("Say which entries are events with exactly one of lengths, mask and pad (the padding's type).")
    if lengths is not None and (lengths := as_array(lengths, "lengths")).ndim == 2:
        lengths, mask = None, lengths
    if lengths is not None:
        if lengths.shape != times.shape[:1] or ((lengths < 0) | (lengths > times.shape[1])).any():
            raise InputError(f"The lengths must be {len(times)} numbers from 0 to {times.shape[1]}.")
        mask = np.arange(times.shape[1]) < lengths[:, None]
    mask = types != pad if mask is None else as_array(mask, "mask").astype(bool)
    if mask.shape != times.shape:
        raise InputError(f"The mask must have the shape of the times, {times.shape}, not {mask.shape}.")
    return times[mask], types[mask], offsets_of(mask.sum(1))


def flatten_trains(trains: Any) -> tuple[Array, Array, Array, int]:
    """Also returns the number of types."""
    nested = any(hasattr(item, "__len__") and getattr(item, "ndim", 1) for train in trains for item in train[:1])
    realisations = trains if nested else [trains]
    num_types = len(realisations[0])
    if not num_types or any(len(realisation) != num_types for realisation in realisations):
        raise InputError("Every sequence needs one array of times for each type. Give an empty one for a silent type.")
    times, offsets = flatten((train for realisation in realisations for train in realisation), "times")
    return times, owners(offsets) % num_types, offsets[::num_types], num_types


def _names(given: Sequence[Any] | None, count: int, what: str) -> tuple[str, ...]:
    names = tuple(map(str, range(count) if given is None else given))
    if not len(names) == len(set(names)) == count:
        raise InputError(f"{count} different {what} labels are needed, but {len(set(names))} were given.")
    return names


def build_fields(
    times: Array,
    types: Array,
    offsets: Array,
    num_types: int | None = None,
    *,
    labels: Sequence[Any] | None = None,
    sequence_labels: Sequence[Any] | None = None,
    start: Any = None,
    end: Any = None,
    span: str | None = None,
    tick: float | None = None,
    duplicates: str = "keep",
) -> dict[str, Any]:
    """The fields of `Events`. A program states its windows on purpose, so an event outside them is an error."""
    if not (np.isfinite(types) & (types == np.floor(types))).all():
        raise InputError("The types must be whole numbers, counted from 0.")
    if num_types is None:
        num_types = int(types.max(initial=0)) + 1 if labels is None else len(labels)
    if (bad := (types < 0) | (types >= num_types)).any():
        raise InputError(
            f"Type {types[bad][0]} is out of range: with {num_types} types they run from 0 to {num_types - 1}."
        )
    labels, names = _names(labels, num_types, "type"), _names(sequence_labels, len(offsets) - 1, "sequence")
    start, end = (None if bound is None else as_array(bound, "window bounds") for bound in (start, end))
    if times.dtype.kind == "f" and times.dtype.itemsize < 8 and len(times):
        # An event on a bound may have been rounded just past it.
        start, end = (_absorb_rounding(bound, times, offsets) for bound in (start, end))
    sequences = owners(offsets)
    rules = Rules(start, end, span=span, tick=tick, duplicates=duplicates)
    fields = Builder(times, types, sequences, np.arange(len(times)), names, rules).finish(num_types)
    for name, bound, beyond in (("before the start", start, np.less), ("after the end", end, np.greater)):
        if bound is not None and (outside := beyond(times, np.broadcast_to(bound, len(names))[sequences])).any():
            event = outside.argmax()
            raise InputError(
                f"{outside.sum():,} events lie {name} of their window, the first at time {times[event]} in sequence "
                f"{names[sequences[event]]}. Widen the window, or pass earlier events to with_history."
            )
    return {**fields, "labels": labels, "sequence_labels": names}


def _absorb_rounding(bound: Array | None, times: Array, offsets: Array) -> Array | None:
    if bound is None or bound.shape not in ((), (len(offsets) - 1,)):
        return bound
    bound = np.broadcast_to(bound, len(offsets) - 1).astype(np.float64)
    sequences = owners(offsets)
    on_bound = times == bound.astype(times.dtype)[sequences]
    bound[sequences[on_bound]] = times[on_bound]
    return bound
