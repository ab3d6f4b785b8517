"""Sorts and validates a table of events, and settles its tick and windows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tppnri.errors import InputError, Notice
from tppnri.events import clock
from tppnri.events.ragged import Array, extremes, inner_gaps, offsets_of, run_starts, sort_order
from tppnri.events.span import choose_span, find_closures, find_outages
from tppnri.events.ties import event_keys, rank_types, sort_ties
from tppnri.events.windows import Windows
from tppnri.events.wording import show_duration, show_time

LARGEST_TIME = 1e25
CHOICES = {"span": (None, "shared", "own"), "duplicates": ("keep", "merge"), "outages": ("skip", "keep")}


class Rules(NamedTuple):
    """How to treat time. None asks for the choice to be made from the data."""

    start: ArrayLike | None = None
    end: ArrayLike | None = None
    windows: Windows | None = None
    span: str | None = None
    tick: float | None = None
    duplicates: str = "keep"
    outages: str = "keep"
    dated: bool = False  # times are seconds since 1970, and messages show them as dates

    def check(self) -> None:
        for name, choices in CHOICES.items():
            if (value := getattr(self, name)) not in choices:
                raise InputError(f"{name} must be {' or '.join(map(repr, filter(None, choices)))}, not {value!r}.")
        if self.tick is not None and not 0 <= self.tick < np.inf:
            raise InputError(f"The tick must be 0 or a positive length of time, not {self.tick}.")
        if self.windows is not None and (self.start is not None or self.end is not None):
            raise InputError("Give either windows, or a start and an end, not both.")


class Builder:
    """Holds the per-event arrays while they are put in order. It takes over `rows`."""

    def __init__(
        self, times: Array, types: Array, sequences: Array, rows: Array, sequence_labels: Sequence[str], rules: Rules
    ) -> None:
        rules.check()
        self.rules, self.sequence_labels, self.stored_as = rules, sequence_labels, times.dtype
        self.times, self.types, self.rows = times.astype(np.float64), types.astype(np.int32), rows
        self.notices: list[Notice] = []
        if not (finite := np.abs(self.times) < LARGEST_TIME).all():
            bad = finite.argmin()
            raise InputError(
                f"Event {rows[bad]} (counted from 0) has the time {times[bad]}. A time must be a number between "
                f"-{LARGEST_TIME:g} and {LARGEST_TIME:g}."
            )
        self.offsets = offsets_of(np.bincount(sequences, minlength=len(sequence_labels)))
        if (sequences[1:] < sequences[:-1]).any() or (inner_gaps(self.times, self.offsets) < 0).any():
            self._take(sort_order(self.times, sequences, self.offsets))

    def _take(self, index: Array) -> None:
        self.times = self.times[index]
        self.types = self.types[index]
        self.rows = self.rows[index]

    def _keep(self, mask: Array) -> None:
        self._take(mask)
        self.offsets = offsets_of(mask)[self.offsets]

    def finish(self, num_types: int) -> dict[str, Any]:
        """The fields of `Events`, but for its labels."""
        rules = self.rules
        if rules.tick is None:
            clock.check_precision(self.times, self.offsets, self.stored_as)
        tick = clock.infer_tick(self.times, self.offsets, rules.dated) if rules.tick is None else float(rules.tick)
        span = "given" if rules.windows is not None or (rules.start is not None and rules.end is not None) else None
        span = span or rules.span or choose_span(self.times, self.offsets, tick)
        windows = self._windows(span)
        self._drop_late(windows)
        if tick and clock.finer_than(tick, self.times, self.offsets):
            windows = self._round_down(tick, windows)
        if outside := int((~windows.contain(self.times, self.offsets)).sum()):
            self._note(
                "outside_windows", f"{outside:,} events outside the windows count as history and are not scored."
            )
        stated, windows = windows, windows.cover_ticks(self.times, self.offsets, tick)
        self._check_stated(stated, windows, tick)
        ranks = self._order_ties(num_types)
        if rules.outages == "skip" and rules.windows is None and len(self.times):
            windows = self._skip_outages(windows, tick)
        if rules.duplicates == "merge":
            self._keep(~self._repeats())
        scored = stated.contain(self.times, self.offsets)
        if span == "own" and rules.start is None:
            first = extremes(self.times, self.offsets)[0]
            scored &= self.times > np.repeat(first, np.diff(self.offsets))
            every = np.arange(len(first))
            windows = windows.excerpt(every, np.nan_to_num(first + tick), np.full(len(first), np.inf))
        return {
            "times": self.times,
            "types": self.types,
            "rows": self.rows,
            "scored": scored,
            "keys": event_keys(self.times, ranks[self.types], self.offsets),
            "offsets": self.offsets,
            "windows": windows,
            "tick": tick,
            "notices": tuple(self.notices),
            "reading": {"tick": tick, "span": span, "duplicates": rules.duplicates, "outages": rules.outages},
        }

    def _note(self, code: str, message: str) -> None:
        self.notices.append(Notice(code, message))

    def _windows(self, span: str) -> Windows:
        if self.rules.windows is not None:
            return self.rules.windows
        first, last = extremes(self.times, self.offsets)
        if span != "own" and len(self.times):
            first, last = np.full_like(first, np.nanmin(first)), np.full_like(last, np.nanmax(last))
        starts, ends = self._bound("start", first), self._bound("end", last)
        if span == "given" and (starts > ends).any():
            bad = (starts > ends).argmax()
            start, end = (show_time(bound[bad], self.rules.dated) for bound in (starts, ends))
            raise InputError(f"The start ({start}) lies after the end ({end}). Swap them.")
        filled = starts <= ends
        return Windows(starts[filled], ends[filled], offsets_of(filled))

    def _bound(self, name: str, default: Array) -> Array:
        if (value := getattr(self.rules, name)) is None:
            return default
        bound = np.asarray(value, dtype=np.float64)
        if bound.shape not in ((), default.shape) or not np.isfinite(bound).all():
            raise InputError(f"The {name} must be one finite number, or one for each of the {len(default)} sequences.")
        return np.broadcast_to(bound, default.shape)

    def _check_stated(self, stated: Windows, used: Windows, tick: float) -> None:
        rules, exposure = self.rules, used.durations.sum()
        if (rules.end is not None or rules.windows is not None) and exposure - stated.durations.sum() > tick / 2 > 0:
            self._note("end_tick", "A window that ended inside the tick of its last event now ends with that tick.")
        if rules.windows is None and rules.start is not None and len(self.times):
            first, last = extremes(self.times, self.offsets)
            own = np.nansum(last - first + tick)
            if exposure > 10 * own > 0 and choose_span(self.times, self.offsets, tick) == "own":
                self._note(
                    "brief_sequences",
                    f"The window is {exposure / own:,.0f} times as long as the sequences are, on average. If they are "
                    "cases that begin and end, leave out --start and --end, or give each its own with --windows.",
                )

    def _drop_late(self, windows: Windows) -> None:
        ends = extremes(windows.ends, windows.offsets)[1]
        in_time = self.times <= np.repeat(ends, np.diff(self.offsets))
        if late := int((~in_time).sum()):
            self._keep(in_time)
            self._note(
                "dropped_late", f"{late:,} events were left out: no window of their sequence holds or follows them."
            )

    def _round_down(self, tick: float, windows: Windows) -> Windows:
        origin = clock.grid_origin(self.times, tick)
        rounded = clock.round_down(self.times, tick, origin)
        moved = int((self.times - rounded > 1e-3 * tick).sum())
        length = show_duration(tick, self.rules.dated)
        self._note("rounded", f"{moved:,} times were finer than the tick ({length}) and were rounded down to it.")
        self.times = rounded
        starts = clock.round_down(windows.starts, tick, origin)
        ends = np.maximum(windows.ends, clock.round_down(windows.ends, tick, origin))
        return Windows.union(windows.sequences, starts, ends, len(self.offsets) - 1)

    def _order_ties(self, num_types: int) -> Array:
        if not len(self.times):
            return np.zeros(num_types, np.uint32)
        ranks = rank_types(self.times, self.types, self.offsets, num_types)
        places, sources = sort_ties(run_starts(self.times, self.offsets), ranks[self.types])
        self.types[places], self.rows[places] = self.types[sources], self.rows[sources]
        if repeats := int(self._repeats().sum()):
            what = f"{repeats:,} rows ({repeats / len(self.times):.1%}) repeat the time and type of another row"
            if self.rules.duplicates == "merge":
                self._note("dropped_duplicates", f"{what} and were merged into it.")
            elif repeats >= 0.05 * len(self.times):
                cure = "If they are one event, such as one e-mail to several recipients, use --duplicates merge."
                self._note("duplicates", f"{what}. Each counts as an event. {cure}")
        return ranks

    def _repeats(self) -> Array:
        return ~(run_starts(self.times, self.offsets) | run_starts(self.types, self.offsets))

    def _skip_outages(self, windows: Windows, tick: float) -> Windows:
        distinct, crowds = np.unique(self.times[~self._repeats()], return_counts=True)
        starts, ends = find_closures(distinct, crowds, tick)
        code, what = (
            "closed",
            "in which nothing happens, between ticks that are all busy, look like closed days or hours",
        )
        if not len(starts):
            starts, ends = find_outages(distinct, tick)
            code, what = "outage", "without any event, far longer than all other gaps, look like an outage"
        if not len(starts):
            return windows
        dated, longest = self.rules.dated, (ends - starts).argmax()
        self._note(
            code,
            f"Periods {what} and were left out of the observed time: {len(starts):,} in all, lasting "
            f"{show_duration((ends - starts).sum(), dated)} ({(ends - starts).sum() / np.ptp(distinct):.0%} of the "
            f"span), the longest from {show_time(starts[longest], dated)} to {show_time(ends[longest], dated)}. "
            "To score them as silence, use --outages keep.",
        )
        return windows.without(starts, ends)
