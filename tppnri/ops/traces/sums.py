"""Checks the arguments of the sums over traces, since the kernels trust them, and picks the implementation."""

import torch
from torch import Tensor

from tppnri.ops.backends import resolve_backend
from tppnri.ops.traces import native, reference
from tppnri.ops.traces.types import NO_SOURCE, TIMESCALES, Moments, Probes, ProbeWeights, Sources

_SOURCE_DTYPES = torch.float32, torch.float64, torch.int32, torch.int32
_PROBE_DTYPES = torch.float64, torch.int32, torch.int32, torch.int64


def _within(indices: Tensor, low: int, high: int) -> bool:
    return not indices.numel() or bool(indices.min() >= low and indices.max() <= high)


def _require(fits: bool, what: str) -> None:
    if not fits:
        raise ValueError(f"The {what} do not fit the traces.")


class TraceSums:
    """Sums over one set of probes. `candidates` is [D, K]: the sources whose traces each target reads."""

    def __init__(self, sources: Sources, probes: Probes, num_types: int, backend: str = "auto") -> None:
        self.sources = Sources(*(x.to("cpu", t).contiguous() for x, t in zip(sources, _SOURCE_DTYPES, strict=True)))
        self.probes = Probes(*(x.to("cpu", t).contiguous() for x, t in zip(probes, _PROBE_DTYPES, strict=True)))
        self.num_types = num_types
        self._backend = native if resolve_backend(backend) == "cpu" else reference
        events, count = len(sources.time), len(probes.time)
        _require(sources.rate.shape == (TIMESCALES,) and all(x.shape == (events,) for x in sources[1:]), "sources")
        _require(all(x.shape == (count,) for x in probes) and _within(probes.seen, 0, events), "probes")
        _require(_within(sources.type, 0, num_types - 1) and _within(probes.target, 0, num_types - 1), "types")
        _require(_within(probes.sequence, 0, 2**31 - 1), "sequences")

    def respond(self, candidates: Tensor, coefficients: Tensor) -> Tensor:
        """[probes]: the sum of each probe's traces times `coefficients` [D, K, TIMESCALES]."""
        _require(coefficients.shape == (*candidates.shape, TIMESCALES), "coefficients")
        return self._backend.respond(*self._problem(candidates), coefficients)

    def collect(self, candidates: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
        """[D, K, TIMESCALES]: the sums of weight * trace, and of its square, over each target's probes."""
        _require(weight.shape == self.probes.time.shape, "weights")
        sums = self._backend.collect(*self._problem(candidates), weight)
        return sums[:, :, 0], sums[:, :, 1]

    def moments(
        self,
        candidates: Tensor,
        mixing: Tensor,
        weights: ProbeWeights,
        shrinkage: float,
        sizes: tuple[Tensor, Tensor] | None = None,
    ) -> Moments:
        """`mixing` [D, K, TIMESCALES] makes one feature per candidate, and [D, K] one per timescale.

        With the former, `sizes` may give each candidate's present and trial size [D, K], for `Moments.profile`.
        """
        _require(mixing.shape in (candidates.shape, (*candidates.shape, TIMESCALES)), "coefficients")
        _require(all(weight.shape == self.probes.time.shape for weight in weights), "weights")
        _require(not sizes or (mixing.dim() == 3 and all(size.shape == candidates.shape for size in sizes)), "sizes")
        return self._backend.moments(*self._problem(candidates), mixing, weights, shrinkage, sizes)

    def _problem(self, candidates: Tensor) -> tuple[Sources, Probes, Tensor]:
        _require(candidates.dim() == 2 and len(candidates) == self.num_types, "candidates")
        _require(_within(candidates, NO_SOURCE, self.num_types + 1), "candidates")
        return self.sources, self.probes, candidates
