"""Events as the sums over traces see them, and the integrals that depend on no parameter."""

import numpy as np
import torch
from torch import Tensor

from tppnri.events import Events
from tppnri.events.ragged import run_starts
from tppnri.inference.default.timescales import Timescales
from tppnri.inference.options import FitOptions, forward_backend
from tppnri.ops.traces import NO_SOURCE, Probes, Sources, TraceSums

# Inhibition has no closed-form integral, so a target that may be inhibited is also read between its events.
SAMPLES_PER_EVENT, LEAST_SAMPLES, MOST_SAMPLES = 6, 3000, 4_000_000


class Rows:
    """A set of probes. A cell is one target in one sequence."""

    def __init__(self, sums: TraceSums, duration: Tensor | None = None) -> None:
        self.sums, self.target = sums, sums.probes.target
        self.duration = duration  # the observed time that each sampled probe stands for

    def cells(self, sequences: int) -> Tensor:
        return self.target if sequences == 1 else self.target * sequences + self.sums.probes.sequence

    def total(self, values: Tensor, sequences: int = 1) -> Tensor:
        """[types, sequences]; with 1, all sequences are pooled."""
        return torch.bincount(self.cells(sequences), values, self.sums.num_types * sequences).view(-1, sequences)


class Observations:
    def __init__(self, events: Events, timescales: Timescales, options: FitOptions) -> None:
        self.num_types, self._backend = events.num_types, forward_backend(options.backend)
        self._steps = steps = events.timeline(options.seed)
        self._unit = timescales.time_unit
        self.durations = torch.tensor(events.windows.durations / self._unit)

        applied = np.flatnonzero(steps.applies)
        self._seen = np.cumsum(steps.applies) - steps.applies
        time, sequence = self._locate(applied)
        types = torch.from_numpy(events.types[steps.events[applied]].astype(np.int32))
        self._sources = Sources(timescales.rate.float(), time, types, sequence)
        self.source_counts = torch.bincount(types, minlength=self.num_types).double()

        scored = np.flatnonzero(steps.scores)
        scored = scored[~options.inputs[events.types[steps.events[scored]]]]
        self.events = Rows(self._probe(scored, events.types[steps.events[scored]]))
        self.counts = torch.bincount(self.events.target, minlength=self.num_types).double()
        self.tick, self.batch_size = timescales.tick, _batch_sizes(events)
        self.exposure = self._exposure(applied) / timescales.rate  # [candidate, TIMESCALES]: integrals of the traces

    @property
    def events_per_cell(self) -> float:
        """0 for a single sequence, which has no others to differ from."""
        sequences = len(self.durations)
        return float(self.counts.sum()) / (sequences * self.num_types) if sequences > 1 else 0.0

    def _locate(self, step: np.ndarray, earlier: np.ndarray | float = 0.0) -> tuple[Tensor, Tensor]:
        sequence = np.searchsorted(self._steps.offsets, step, "right") - 1
        time = (self._steps.times[step] - self._steps.origins[sequence] - earlier) / self._unit
        return torch.from_numpy(time), torch.from_numpy(sequence.astype(np.int32))

    def _probe(self, step: np.ndarray, target: np.ndarray, earlier: np.ndarray | float = 0.0) -> TraceSums:
        """Probes that read `earlier` before these steps, which must be in order."""
        time, sequence = self._locate(step, earlier)
        probes = Probes(time, torch.from_numpy(target), sequence, torch.from_numpy(self._seen[step]))
        return TraceSums(self._sources, probes, self.num_types, self._backend)

    def _exposure(self, applied: np.ndarray) -> Tensor:
        """What each trace loses to decay in the windows: its value at their starts and its events, less its rest."""
        observed, types = self._steps.observed, self.num_types
        goes_on = np.append(observed[1:] & observed[:-1], False)
        goes_on[self._steps.offsets[1:] - 1] = False
        first = np.flatnonzero(observed & ~np.roll(goes_on, 1))
        last = np.flatnonzero(observed & ~goes_on)
        inside = torch.bincount(self._sources.type[goes_on[applied]], minlength=types).double()
        # The sources are dealt out to stand-in targets, each of which reads its own at every bound of a window.
        width = min(types + 2, 128)
        readers = -(-(types + 2) // width)
        candidates = torch.full((types, width), NO_SOURCE)
        candidates.view(-1)[: types + 2] = torch.arange(types + 2)

        def traces(step: np.ndarray, earlier: np.ndarray) -> Tensor:
            sums = self._probe(step.repeat(readers), np.tile(np.arange(readers), len(step)), earlier.repeat(readers))
            return sums.collect(candidates, torch.ones(len(step) * readers))[0][:readers].flatten(0, 1)[: types + 2]

        change = traces(first, self._steps.waits()[first]) - traces(last, np.zeros(len(last)))
        lost = torch.cat([inside, inside.sum(0, keepdim=True), inside.new_zeros(1)])[:, None] + change
        return torch.nn.functional.pad(lost.clamp_min(0), (0, 0, 0, 1))  # the last row serves NO_SOURCE

    def sample(self, targets: Tensor) -> Rows:
        """Stratified times for each of `targets`, denser in the sequences where it is more frequent."""
        sequences = len(self.durations) if self.events_per_cell >= 1 else 1
        elapsed = np.cumsum(self._steps.waits() * self._steps.observed)
        lengths = self.durations.numpy() * self._unit if sequences > 1 else elapsed[-1:]
        bounds = np.append(0, np.cumsum(lengths))
        counts = self.events.total(torch.ones_like(self.events.sums.probes.time), sequences).numpy()
        wanted = (SAMPLES_PER_EVENT * self.counts[targets]).clamp_min(LEAST_SAMPLES)
        wanted *= min(1.0, MOST_SAMPLES / float(wanted.sum()))
        parts, rng = [], np.random.default_rng(0)
        for target, number in zip(targets.tolist(), wanted.ceil().long().tolist(), strict=True):
            density = (counts[target] + 1) / ((counts[target].sum() + 1) * lengths / bounds[-1] + 1)
            mass = np.append(0, np.cumsum(density * lengths))
            drawn = (np.arange(number) + rng.uniform(1e-6, 1 - 1e-6, number)) * mass[-1] / number
            duration = mass[-1] / number / density[np.searchsorted(mass, drawn) - 1]
            parts.append((np.interp(drawn, mass, bounds), np.full(number, target), duration))
        place, target_of, durations = map(np.concatenate, zip(*parts, strict=True))
        order = np.argsort(place, kind="stable")
        step = np.searchsorted(elapsed, np.minimum(place[order], elapsed[-1]))
        sums = self._probe(step, target_of[order], np.maximum(elapsed[step] - place[order], 0))
        return Rows(sums, torch.from_numpy(durations[order] / self._unit))


def _batch_sizes(events: Events) -> Tensor:
    """[types]: how many events of its type share an average event's time, itself included."""
    starts = run_starts(events.times, events.offsets)
    tied = ~(starts & np.append(starts[1:], True))
    batches, sizes = np.unique(np.cumsum(starts)[tied] * events.num_types + events.types[tied], return_counts=True)
    others = np.bincount(batches % events.num_types, sizes * (sizes - 1.0), events.num_types)
    return torch.from_numpy(1 + others / np.maximum(events.counts, 1))
