"""A vectorised simulator of linear Hawkes processes, and the benchmark of the TPP-NRI paper."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from tppnri import memory
from tppnri.errors import FitError, InputError

MAX_EVENTS = 20_000_000


@dataclass(frozen=True)
class Exponential:
    """The kernel `rate * exp(-rate * t)`."""

    rate: float = 2.5

    def __post_init__(self) -> None:
        if not self.rate > 0:
            raise InputError(f"An exponential kernel needs a positive rate, not {self.rate}.")

    @property
    def mass(self) -> float:
        return 1.0

    def draw_lags(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return rng.standard_exponential(count) / self.rate


@dataclass(frozen=True)
class PowerLaw:
    """The kernel `(offset + t) ** -exponent`. Its integral, `mass`, is not one."""

    offset: float = 0.8
    exponent: float = 2.5

    def __post_init__(self) -> None:
        if not (self.offset > 0 and self.exponent > 1):
            raise InputError("A power-law kernel needs a positive offset and an exponent above 1.")

    @property
    def mass(self) -> float:
        return float(self.offset ** (1 - self.exponent) / (self.exponent - 1))

    def draw_lags(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self.offset * np.expm1(rng.standard_exponential(count) / (self.exponent - 1))


Kernel = Exponential | PowerLaw
Seed = int | np.random.Generator
BENCHMARK_KERNELS: dict[str, Sequence[Kernel]] = {
    "exp": [Exponential()],
    "power": [PowerLaw()],
    "mix": [Exponential(), PowerLaw()],
}


class Simulation(NamedTuple):
    """Simulated events with the graph behind them. Every sequence is observed from 0 to `end`."""

    events: pd.DataFrame  # sequence, time, type
    weights: np.ndarray | sparse.csr_array  # [source, target], sparse if given so
    sequences: int
    end: float
    parents: np.ndarray | None = None  # the row of each event's cause, or -1; None where times were disturbed

    def truth(self) -> pd.DataFrame:
        """The edges between different types, as a `source,target` table."""
        source, target = self.weights.nonzero()
        return pd.DataFrame({"source": source, "target": target})[source != target].reset_index(drop=True)


def simulate(
    weights: ArrayLike | sparse.sparray | sparse.spmatrix,
    base_rates: ArrayLike,
    end: float,
    *,
    sequences: int = 1,
    kernel: Kernel | None = None,
    seed: Seed = 0,
    max_events: int = MAX_EVENTS,
) -> Simulation:
    """Draws sequences in which an event of type i adds `weights[i, j] * kernel(lag)` to the intensity of type j.

    Uses the branching form of the process, one generation of all sequences at a time. For many types, give
    `weights` as a scipy sparse matrix: the draws are the same.
    """
    matrix = sparse.csr_array(weights, dtype=float) if sparse.issparse(weights) else np.asarray(weights, dtype=float)
    base_rates = np.asarray(base_rates, dtype=float)
    edges = _checked_edges(matrix, base_rates, end, sequences)
    rng, kernel = np.random.default_rng(seed), kernel or Exponential()
    row_sums, cumulative = edges.sum(1), np.cumsum(edges.data)
    first_edge, last_edge = edges.indptr[:-1], edges.indptr[1:] - 1

    _check_size(base_rates.sum() * end * sequences, max_events)
    kind = np.repeat(np.arange(len(base_rates)), rng.poisson(base_rates * end * sequences))
    sequence, time = rng.integers(sequences, size=len(kind)), rng.uniform(0, end, len(kind))
    generations, total = [(sequence, time, kind, np.full(len(kind), -1))], len(kind)
    while len(kind):
        expected_children = row_sums[kind] * kernel.mass
        _check_size(total + expected_children.sum(), max_events)
        parent = np.repeat(np.arange(len(kind)), rng.poisson(expected_children))
        time = time[parent] + kernel.draw_lags(len(parent), rng)
        parent, time = parent[time < end], time[time < end]
        source = kind[parent]
        # One search in the list of all edges draws each child's type from its parent's row.
        position = cumulative[last_edge[source]] - row_sums[source] * rng.random(len(source))
        kind = edges.indices[np.clip(np.searchsorted(cumulative, position), first_edge[source], last_edge[source])]
        sequence = sequence[parent]
        generations.append((sequence, time, kind, total - len(expected_children) + parent))
        total += len(kind)

    sequence, time, kind, parent = map(np.concatenate, zip(*generations, strict=True))
    generations.clear()
    events, order = _in_order(sequence, time, kind)
    row = np.full(total + 1, -1)  # the last entry serves the events without a parent
    row[order] = np.arange(total)
    return Simulation(events, matrix, sequences, end, row[parent[order]])


def paper_benchmark(kernel: str = "exp", *, types: int = 100, sequences: int = 2500, seed: Seed = 0) -> Simulation:
    """Section 4.1 of the paper: overlapping blocks of types, and standard normal noise on every time.

    `kernel` is "exp", "power" or "mix", which draws `sequences` of each. Events that the noise pushes outside the
    window are dropped.
    """
    if kernel not in BENCHMARK_KERNELS:
        raise InputError(f"The benchmark's kernel is one of {', '.join(BENCHMARK_KERNELS)}, not {kernel!r}.")
    if types < 20 or types % 10:
        raise InputError(f"The benchmark has blocks of 10 types: give 20, 30, 40... types, not {types}.")
    memory.require(10 * types**2, f"The benchmark's matrix of {types:,} types", "Ask for fewer types.")
    rng, end = np.random.default_rng(seed), 20.0
    block_offset = np.arange(types)[:, None] // 10 - np.arange(types // 10 - 1)
    left, right = rng.uniform(0.1, 0.2, (2, *block_offset.shape)) * np.isin(block_offset, (0, 1))
    weights = left @ right.T
    weights *= 0.8 / np.abs(np.linalg.eigvals(right.T @ left)).max()
    base_rates = rng.uniform(0, 0.02, types)

    parts = [
        simulate(weights, base_rates, end, sequences=sequences, kernel=shape, seed=rng).events
        for shape in BENCHMARK_KERNELS[kernel]
    ]
    events = pd.concat(part.assign(sequence=part["sequence"] + k * sequences) for k, part in enumerate(parts))
    time = events["time"].to_numpy() + rng.standard_normal(len(events))
    inside = (time >= 0) & (time < end)
    events, _ = _in_order(events["sequence"].to_numpy()[inside], time[inside], events["type"].to_numpy()[inside])
    return Simulation(events, weights, sequences * len(parts), end)


def _in_order(sequence: np.ndarray, time: np.ndarray, kind: np.ndarray) -> tuple[pd.DataFrame, np.ndarray]:
    order = np.argsort(time)  # several times as quick as a stable sort, so ties are put right afterwards
    ties = np.flatnonzero(np.diff(time[order]) == 0)
    tied = np.union1d(ties, ties + 1)
    order[tied] = order[tied][np.lexsort((order[tied], time[order[tied]]))]
    if last := sequence.max(initial=0):
        order = order[np.argsort(sequence.astype(np.min_scalar_type(last))[order], kind="stable")]
    return pd.DataFrame({"sequence": sequence[order], "time": time[order], "type": kind[order]}, copy=False), order


def _checked_edges(
    weights: np.ndarray | sparse.csr_array, base_rates: np.ndarray, end: float, sequences: int
) -> sparse.csr_array:
    """The positive weights of a process that can be drawn, in order of source and target."""
    if base_rates.ndim != 1 or not len(base_rates) or weights.shape != base_rates.shape * 2:
        raise InputError(
            f"Give one base rate per type and a square matrix of weights, not shapes {base_rates.shape} and "
            f"{weights.shape}."
        )
    edges = sparse.csr_array(weights, copy=True)
    edges.sum_duplicates()
    edges.eliminate_zeros()
    if not all(np.isfinite(values).all() and (values >= 0).all() for values in (edges.data, base_rates)):
        raise InputError("The weights and base rates of a Hawkes process must be finite and not negative.")
    if not (0 < end < np.inf and sequences > 0):
        raise InputError(f"Give a positive end and at least one sequence, not {end} and {sequences}.")
    return edges


def _check_size(expected_events: float, max_events: int) -> None:
    if expected_events > max_events:
        raise FitError(
            f"The simulation would pass {max_events:,} events. Ask for less time or fewer sequences, and check that "
            "the spectral radius of the weights is below 1."
        )
