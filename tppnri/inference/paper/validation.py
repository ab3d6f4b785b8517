"""The likelihood of whole sequences, with long ones spread over all threads and ranks.

A long sequence is cut into stretches, each of which starts from the state that a short run-in leads to. Where that
is not the state in which the stretch before it ends, the stretch is walked again from there. So no history is lost.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from tppnri import ops, ranks
from tppnri.events.ragged import owners, ranges
from tppnri.inference.paper.pieces import Pieces, take_steps
from tppnri.ops.segments import sum_by_sequence
from tppnri.steps import Steps

RUN_IN = 1024  # steps
SHORTEST_STRETCH, LONGEST_STRETCH = 8 * RUN_IN, 256 * RUN_IN
TOLERANCE = 1e-5  # on states, which lie between -1 and 1
STATE_VALUES_PER_CALL, STRETCHES_PER_GPU = 2**22, 128

Run = Callable[[Steps, ops.State], ops.Terms]


class Validation:
    def __init__(self, whole: Pieces, types: int, hidden_size: int) -> None:
        self.steps, self.shape = whole.steps, (types, hidden_size)
        bounds, self.device = whole.steps.offsets.cpu().numpy(), whole.clock.device
        lengths, self.workers = np.diff(bounds), sum(ranks.from_each(self._threads()))
        rounds = math.ceil(bounds[-1] / (self.workers * LONGEST_STRETCH))
        longest = max(math.ceil(bounds[-1] / (self.workers * rounds)), SHORTEST_STRETCH)
        counts = np.ceil(lengths / longest).astype(int).clip(min=1)
        place, offsets = ranges(np.zeros_like(counts), counts)
        sequence = owners(offsets)
        self.first = bounds[sequence] + place * lengths[sequence] // counts[sequence]
        self.stop = np.append(self.first[1:], bounds[-1])
        self.seams = np.flatnonzero(place)  # the stretches that continue another

        self.run_in_first = np.maximum(self.first - RUN_IN, bounds[sequence])
        waited = np.zeros(bounds[-1] + 1)
        np.cumsum(whole.steps.dt.cpu().numpy(), out=waited[1:])
        self.clock, self.run_in_clock = (
            whole.clock.cpu()[sequence] + torch.from_numpy(waited[step] - waited[bounds[sequence]])
            for step in (self.first, self.run_in_first)
        )

    @torch.no_grad()
    def log_likelihood(self, run: Run) -> float:
        values, todo = torch.zeros(len(self.first)), np.arange(len(self.first))
        # A state per seam. The last row stands for no seam: it stays empty in `starts`, and means nothing in `ends`.
        starts = self._run_in(run)
        ends = torch.zeros_like(starts)
        while len(todo):
            new_values, new_ends = torch.zeros_like(values), torch.zeros_like(ends)
            for chosen in self._calls(todo, self.stop - self.first):
                steps = take_steps(self.steps, self.first[chosen], self.stop[chosen])[0]
                terms = run(steps, self._state(starts[self._row(chosen)], self.clock[chosen]))
                new_values[chosen] = sum_by_sequence(terms.log_intensity - terms.integral, steps.offsets).cpu()
                new_ends[self._row(chosen + 1)] = _as_rows(terms.state)
            values[todo] = ranks.add_up(new_values)[todo]
            reached = self._row(todo + 1)
            ends[reached] = ranks.add_up(new_ends)[reached]
            # If the state never forgets, only the first mend of each round lasts, so more would be wasted.
            broken = ((ends - starts).abs() > TOLERANCE)[:-1].any(1).nonzero()[: self.workers, 0]
            starts[broken], todo = ends[broken], self.seams[broken.numpy()]
        return float(values.sum())

    def _run_in(self, run: Run) -> Tensor:
        starts = torch.zeros(len(self.seams) + 1, self.shape[0] * self.shape[1] + 1, dtype=torch.float64)
        for chosen in self._calls(self.seams, np.full(len(self.first), RUN_IN)):
            steps = take_steps(self.steps, self.run_in_first[chosen], self.first[chosen])[0]
            empty = self._state(starts[-1].expand(len(chosen), -1), self.run_in_clock[chosen])
            starts[self._row(chosen)] = _as_rows(run(steps, empty).state)
        return ranks.add_up(starts)

    def _calls(self, stretches: np.ndarray, lengths: np.ndarray) -> Iterator[np.ndarray]:
        """This rank's share, in parts of bounded memory."""
        own = stretches[ranks.share(lengths[stretches])]
        most = STATE_VALUES_PER_CALL // (self.shape[0] * self.shape[1])
        threads, begin, before = self._threads(), 0, np.append(0, np.cumsum(lengths[own]))
        while begin < len(own):
            fitting = int(np.searchsorted(before, before[begin] + threads * LONGEST_STRETCH, side="right")) - 1 - begin
            size = min(fitting - fitting % threads or threads, max(most, threads))
            yield own[begin : begin + size]
            begin += size

    def _threads(self) -> int:
        return torch.get_num_threads() if self.device.type == "cpu" else STRETCHES_PER_GPU

    def _row(self, stretches: np.ndarray) -> np.ndarray:
        return np.where(np.isin(stretches, self.seams), np.searchsorted(self.seams, stretches), -1)

    def _state(self, rows: Tensor, clock: Tensor) -> ops.State:
        fields = rows[:, :-1].unflatten(1, self.shape).float(), rows[:, -1], clock
        return ops.State(*(field.to(self.device) for field in fields))


def _as_rows(state: ops.State) -> Tensor:
    return torch.cat([state.hidden.flatten(1).double(), state.elapsed[:, None]], 1).cpu()
