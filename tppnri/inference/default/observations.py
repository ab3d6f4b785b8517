"""Events as the sums over traces see them, and the integrals that depend on no parameter."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from tppnri import ranks
from tppnri.events import Events
from tppnri.events.ragged import run_starts, search
from tppnri.events.stepping import Timeline
from tppnri.inference.default.rows import Rows
from tppnri.inference.default.timescales import Timescales
from tppnri.inference.options import FitOptions, forward_backend
from tppnri.ops.traces import Candidates, Probes, Sources, TraceSums

# Inhibition has no closed-form integral, so a target that may be inhibited is also read between its events.
SAMPLES_PER_EVENT, LEAST_SAMPLES, MOST_SAMPLES = 6, 3000, 4_000_000
EVENTS_AT_ONCE = 2**20


class _Bounds(NamedTuple):
    """[windows, 2]: where each run of observed time starts and ends."""

    time: np.ndarray
    sequence: np.ndarray
    seen: np.ndarray  # as in `Probes`


class Observations:
    """Times count from each sequence's origin, in the timescales' unit."""

    def __init__(self, events: Events, timescales: Timescales, options: FitOptions) -> None:
        self.num_types, self._backend = events.num_types, forward_backend(options.backend)
        self.durations = torch.tensor(events.windows.durations / timescales.time_unit)
        self.tick, self.batch_size = timescales.tick, _batch_sizes(events)
        self.own = np.isin(np.arange(self.num_types), ranks.share(events.scored_counts * ~options.inputs))  # targets

        steps = events.timeline(options.seed)
        types, time = events.types[steps.events], steps.times
        steps = steps._replace(events=steps.events[:0])  # every array here is hundreds of megabytes in a long log
        sequence = np.repeat(np.arange(len(events), dtype=np.int32), np.diff(steps.offsets))
        time -= np.repeat(steps.origins, np.diff(steps.offsets)) if len(events) > 1 else steps.origins
        time /= timescales.time_unit
        seen = np.cumsum(steps.applies, dtype=np.int32)
        seen -= steps.applies
        self._bounds = _find_bounds(steps, sequence, seen)
        scored = steps.scores & ~options.inputs[types]
        self.span = float(time.min(where=scored, initial=np.inf)), float(time.max(where=scored, initial=0))

        self._sources = Sources(
            timescales.rate.float(), *(torch.from_numpy(x[steps.applies]) for x in (time, types, sequence))
        )
        scored &= self.own[types]
        probes = Probes(*(torch.from_numpy(x[scored]) for x in (time, types, sequence, seen)))
        del steps, time, types, sequence, seen, scored
        self.events = Rows(self._sources, probes, self.num_types, self._backend)
        self.counts = self.events.counts
        self.source_counts = torch.bincount(self._sources.type, minlength=self.num_types).double()
        self.exposure = self._exposure() / timescales.rate  # [source, TIMESCALES]: integrals of the traces

    @property
    def events_per_cell(self) -> float:
        """0 for a single sequence, which has no others to differ from."""
        sequences = len(self.durations)
        return float(self.counts.sum()) / (sequences * self.num_types) if sequences > 1 else 0.0

    def _exposure(self) -> Tensor:
        """What each trace loses to decay in the windows: its events and its value at their starts, less its rest.

        Backwards in time, the last two are the traces of the bounds, read at the events.
        """
        (rate, *events), types, last = self._sources, self.num_types, len(self.durations) - 1
        time, sequence, seen = (torch.from_numpy(x).flatten() for x in self._bounds)
        is_end = torch.arange(len(time)) % 2
        bounds = Sources(rate, -time.flip(0), is_end.flip(0), last - sequence.flip(0))
        both = Candidates.for_each(torch.arange(2).expand(types, 2))
        lost = torch.zeros(types, len(rate), dtype=torch.float64)
        for index in torch.arange(len(events[0]), dtype=torch.int32).split(EVENTS_AT_ONCE):
            index = index.flip(0)
            time_of, type_of, sequence_of = (x.index_select(0, index) for x in events)
            later = len(seen) - torch.searchsorted(seen, index, right=True)
            sums = TraceSums(bounds, Probes(-time_of, type_of, last - sequence_of, later), types, self._backend)
            at_starts, at_ends = sums.collect(both, torch.ones(len(index)))[0].view(types, 2, -1).unbind(1)
            lost += torch.bincount(type_of, (later % 2).double(), types)[:, None] + at_starts - at_ends
        of_start = torch.stack([(1 - 2 * is_end).double() @ torch.exp(-time * each) for each in rate])
        return torch.cat([lost, lost.sum(0, keepdim=True), of_start[None]]).clamp_min(0)

    def sample(self, targets: Tensor) -> Rows:
        """Stratified times for each of `targets`, denser in the sequences where it is more frequent."""
        sequences = len(self.durations) if self.events_per_cell >= 1 else 1
        starts, ends = self._bounds.time.T
        elapsed = np.cumsum(ends - starts)
        lengths = self.durations.numpy() if sequences > 1 else elapsed[-1:]
        bounds, counts = np.append(0, np.cumsum(lengths)), self.events.total(None, sequences).numpy()
        wanted = (SAMPLES_PER_EVENT * self.counts[targets]).clamp_min(LEAST_SAMPLES)
        wanted *= min(1.0, MOST_SAMPLES / float(wanted.sum()))
        parts, rng = [], np.random.default_rng(0)
        for target, number in zip(targets.tolist(), wanted.ceil().long().tolist(), strict=True):
            density = (counts[target] + 1) / ((counts[target].sum() + 1) * lengths / bounds[-1] + 1)
            mass = np.append(0, np.cumsum(density * lengths))
            drawn = (np.arange(number) + rng.uniform(1e-6, 1 - 1e-6, number)) * mass[-1] / number
            drawn = drawn[: number * int(self.own[target])]
            duration = mass[-1] / number / density[np.searchsorted(mass, drawn) - 1]
            parts.append((np.interp(drawn, mass, bounds), np.full(len(drawn), target, np.int32), duration))
        place, target_of, durations = map(np.concatenate, zip(*parts, strict=True))
        order = np.argsort(place, kind="stable")
        place = np.minimum(place[order], elapsed[-1])
        window = np.searchsorted(elapsed, place)
        time, sequence = (
            (ends[window] - (elapsed[window] - place)).clip(starts[window]),
            self._bounds.sequence[window, 0],
        )
        offsets = np.searchsorted(self._sources.sequence.numpy(), np.arange(len(self.durations) + 1, dtype=np.int32))
        seen = search(self._sources.time.numpy(), offsets, sequence, time)
        probes = Probes(*map(torch.from_numpy, (time, target_of[order], sequence, seen)))
        return Rows(self._sources, probes, self.num_types, self._backend, torch.from_numpy(durations[order]))


def _find_bounds(steps: Timeline, sequence: np.ndarray, seen: np.ndarray) -> _Bounds:
    goes_on = np.append(steps.observed[1:] & steps.observed[:-1], False)
    goes_on[steps.offsets[1:] - 1] = False
    first, last = (np.flatnonzero(steps.observed & ~joined) for joined in (np.roll(goes_on, 1), goes_on))
    starts = np.where(first == steps.offsets[sequence[first]], 0, steps.times[first - 1])
    both = np.column_stack([first, last])
    return _Bounds(np.column_stack([starts, steps.times[last]]), sequence[both], seen[both])


def _batch_sizes(events: Events) -> Tensor:
    """[types]: how many events of its type share an average event's time, itself included."""
    starts = run_starts(events.times, events.offsets)
    tied = ~(starts & np.append(starts[1:], True))
    batches, sizes = np.unique(np.cumsum(starts)[tied] * events.num_types + events.types[tied], return_counts=True)
    others = np.bincount(batches % events.num_types, sizes * (sizes - 1.0), events.num_types)
    return torch.from_numpy(1 + others / np.maximum(events.counts, 1))
