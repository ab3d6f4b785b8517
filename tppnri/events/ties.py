"""An order and random draws for tied events that depend on neither rows nor labels, nor on the clock's unit or zero."""

import numpy as np

from tppnri.events.ragged import Array, run_offsets, run_starts

BLOCK = 1 << 15  # stays in the cache


def scramble(values: Array, seed: int = 0) -> Array:
    """A uniform 32-bit number for each integer (the SplitMix64 generator, which can jump to any position)."""
    offset = np.random.SeedSequence(seed % 2**64).generate_state(1, np.uint64)
    result = np.empty(len(values), np.uint32)
    for first in range(0, len(values), BLOCK):
        state = values[first : first + BLOCK].astype(np.uint64) + offset
        for multiplier, shift in ((0x9E3779B97F4A7C15, 30), (0xBF58476D1CE4E5B9, 27), (0x94D049BB133111EB, 32)):
            state *= np.uint64(multiplier)
            state ^= state >> np.uint64(shift)
        result[first : first + BLOCK] = state
    return result


def is_tied(starts: Array) -> Array:
    """Which events share their time with another, given the mask of those that open a new time."""
    tied = ~starts
    tied[:-1] |= ~starts[1:]
    return tied


def sort_ties(starts: Array, keys: Array) -> tuple[Array, Array]:
    """The tied places, and the index that belongs at each when every tie is sorted by `keys` (below 2**32)."""
    places = np.flatnonzero(is_tied(starts))
    combined = np.cumsum(starts[places], dtype=np.int64)
    combined <<= 32
    combined += keys[places]
    return places, places[np.argsort(combined, kind="stable")]


def rank_types(times: Array, types: Array, offsets: Array, num_types: int) -> Array:
    """Numbers the types by first appearance and then by where else they occur, so that labels play no part."""
    earliest = np.full(num_types, np.inf)
    np.minimum.at(earliest, types, times)
    moments = np.cumsum(run_starts(times, offsets))
    lengths = np.diff(offsets)
    moments -= np.repeat(moments.take(offsets[:-1], mode="clip") - (lengths << 32), lengths)
    signature = np.zeros(num_types, np.uint32)
    np.add.at(signature, types, scramble(moments))
    total = np.bincount(types, times, num_types).astype(np.float32)  # rounded, to forget the order of summation
    return np.argsort(np.lexsort((total, signature, earliest))).astype(np.uint32)


def event_keys(times: Array, ranks: Array, offsets: Array) -> Array:
    """What seeds each event's draws: its place in its sequence, and that sequence's place when sorted by content."""
    firsts = np.unique(offsets)[:-1]
    lengths = np.diff(firsts, append=len(times))
    places = np.arange(len(times))
    places -= np.repeat(firsts, lengths)
    if len(firsts) > 1:
        signature = np.add.reduceat(scramble(places) * (2 * ranks + 1), firsts, dtype=np.uint32)
        order = np.lexsort((np.add.reduceat(times, firsts), signature, times[firsts]))
        places += np.repeat(np.argsort(order) << 32, lengths)
    return scramble(places)


def count_coincident(times: Array, types: Array, offsets: Array) -> int:
    """How many events share their time with an event of another type in the same sequence."""
    starts = run_starts(times, offsets)
    if starts.all():
        return 0
    tied = is_tied(starts)
    types, bounds = types[tied], run_offsets(starts[tied])
    mixed = np.minimum.reduceat(types, bounds[:-1]) != np.maximum.reduceat(types, bounds[:-1])
    return int(np.diff(bounds)[mixed].sum())
