"""The decay rates, and the response shapes that can be built from them.

A shape is a vector of coefficients c, and stands for the function sum(c * exp(-rate * lag)).
"""

import numpy as np
import torch
from torch import Tensor

from tppnri.errors import InputError
from tppnri.events import Events
from tppnri.events.ragged import inner_gaps
from tppnri.ops.traces import TIMESCALES

# Closer rates would need coefficients that cancel beyond float32; further ones leave holes between them.
LEAST_SPAN, MOST_SPAN = 1.6 ** (TIMESCALES - 1), 2.5 ** (TIMESCALES - 1)
MOST_GAPS = 1e5  # a float32 trace cannot count the events of a longer time
FEW_REPEATS, MANY_REPEATS, SOME_GAPS = 40, 500, 30
STAGES = (1, 2, 4, 7)  # more stages give a later, narrower peak
LAGS = 400


class Timescales:
    """Everything here is in `time_unit`, the mean gap between events."""

    def __init__(self, events: Events, max_lag: float | None) -> None:
        if max_lag is not None and max_lag <= events.tick:
            raise InputError(
                f"The largest lag ({max_lag:g}) must exceed the clock's tick ({events.tick:g}), within which no "
                "effect can be seen. Give a larger one."
            )
        self.time_unit = events.observed_time / max(events.num_scored, 1)
        self.max_lag = np.inf if max_lag is None else max_lag / self.time_unit
        self.tick = events.tick / self.time_unit
        self.sequence_length = _typical_length(events) / self.time_unit

        # An effect of one type on another must fit many times into the log, or it is one drift that meets another.
        total = events.observed_time / self.time_unit
        repeated = np.clip(SOME_GAPS, total / MANY_REPEATS, total / FEW_REPEATS)
        self.widest_edge = max(repeated, 2 * self.tick) if max_lag is None else np.inf

        shortest, short = _short_gaps(events) / self.time_unit
        fastest = max(min(shortest, short / 10), self.tick)
        slowest = min(self.sequence_length / 2.5, self.max_lag / 2, MOST_GAPS)
        # Where one end must go, keep a few gaps of one type within reach, unless that would lose a tenth of the gaps.
        reach = max(10.0, 4.0 * events.num_types)
        slowest = min(slowest, max(fastest * MOST_SPAN, min(reach, short / 3 * MOST_SPAN or np.inf)))
        fastest = slowest / np.clip(slowest / (fastest or 1e-300), LEAST_SPAN, MOST_SPAN)
        self.rate = torch.tensor(1 / np.geomspace(fastest, slowest, TIMESCALES)).float().double()

        chains = [torch.stack([self._chain(first, n) for first in range(TIMESCALES - n + 1)]) for n in STAGES]
        self.exponentials = chains[0]
        # Blends of neighbours let one atom stand for a timescale between two rates.
        atoms = torch.cat([*chains, *((chain[1:] + chain[:-1]) / 2 for chain in chains)])
        atoms = atoms[atoms @ self.rate**-2 <= self.max_lag]
        # Within a tick events are placed at random, so a narrower shape could only fit that noise.
        self.narrowest = min(self.tick / 3, 1 / float(self.rate[-2]))
        self.atoms = atoms[self.width(atoms) >= self.narrowest]  # [atoms, TIMESCALES]: densities, never negative
        self.edge_atoms = self.atoms[self.width(self.atoms) <= self.widest_edge]
        self.of_edges = (1 / self.rate >= self.narrowest) & (1 / self.rate <= self.widest_edge)  # a mask of the rates

    def _chain(self, first: int, stages: int) -> Tensor:
        """The density of a sum of exponential waits, one at each of some consecutive rates."""
        rate, shape = self.rate[first : first + stages], torch.zeros_like(self.rate)
        shape[first : first + stages] = rate * (rate[:, None] / (rate[:, None] - rate)).fill_diagonal_(1).prod(0)
        return shape

    def mass(self, shape: Tensor) -> Tensor:
        return shape @ (1 / self.rate)

    def height(self, shape: Tensor) -> Tensor:
        """The function's mean value, weighted by itself."""
        energy = ((shape @ (1 / (self.rate[:, None] + self.rate))) * shape).sum(-1)
        return energy / self.mass(shape).clamp_min(1e-100)

    def width(self, shape: Tensor) -> Tensor:
        """An exponential's timescale. Unlike the mean lag, it is hardly moved by a low, long tail."""
        return self.mass(shape) / (2 * self.height(shape)).clamp_min(1e-100)

    def dilations(self, shape: Tensor) -> Tensor:
        """[..., 3, TIMESCALES]: the shape, and the same mass one timescale slower and one faster."""
        index, mass = torch.arange(TIMESCALES), shape / self.rate
        moved = (torch.zeros_like(mass).index_add_(-1, (index + by).clamp(0, TIMESCALES - 1), mass) for by in (1, -1))
        return torch.stack([mass, *moved], -2) * self.rate

    def lag_grid(self) -> tuple[Tensor, Tensor, Tensor]:
        """Lags up to `max_lag`, the length that each stands for, and the decays there [TIMESCALES, LAGS]."""
        last = min(self.max_lag, 30 / float(self.rate[-1]))
        bounds = torch.tensor(np.append(0, np.geomspace(0.01 / float(self.rate[0]), last, LAGS)))
        lags = (bounds[1:] + bounds[:-1]) / 2
        return lags, bounds.diff(), torch.exp(-self.rate[:, None] * lags)


def _typical_length(events: Events) -> float:
    """The observed time of the sequence that an average event is in."""
    weights = np.diff(events.offsets) * (events.windows.durations > 0)
    return float(np.average(events.windows.durations, weights=weights if weights.any() else None))


def _short_gaps(events: Events) -> np.ndarray:
    """The 1% and 10% quantiles of the gaps that are not 0."""
    gaps = inner_gaps(events.times, events.offsets)
    gaps = gaps[gaps > 0]
    return np.quantile(gaps, [0.01, 0.1]) if len(gaps) else np.zeros(2)
