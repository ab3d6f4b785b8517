"""Checks the arguments of the sums over traces, since the kernels trust them, and picks the implementation."""

import torch
from torch import Tensor

from tppnri.ops.backends import resolve_backend
from tppnri.ops.traces import native, reference
from tppnri.ops.traces.types import (
    SCREENED_TIMESCALES,
    TIMESCALES,
    Block,
    Candidates,
    Moments,
    Probes,
    ProbeWeights,
    Problem,
    Screen,
    Shares,
    Sources,
)

ENTRIES_PER_BLOCK = 2**21
_SOURCE_DTYPES = torch.float32, torch.float64, torch.int32, torch.int32
_PROBE_DTYPES = torch.float64, torch.int32, torch.int32, torch.int32


def _within(indices: Tensor, low: int, high: int) -> bool:
    return not indices.numel() or bool(indices.min() >= low and indices.max() <= high)


def _require(fits: bool, what: str) -> None:
    if not fits:
        raise ValueError(f"The {what} do not fit the traces.")


def _empty_moments(features: Tensor) -> Moments:
    """For so many features per target. The matrices lie in the order of their sizes."""
    ordered, targets = features.sort(stable=True)
    entries = (ordered + 1) ** 2 * ordered.sign()
    first_feature, gram_start = features.cumsum(0) - features, (entries.cumsum(0) - entries)[targets.argsort()]
    gram, blocks = torch.zeros(int(entries.sum()), dtype=torch.float64), []
    widths, counts = (x.tolist() for x in ordered.unique_consecutive(return_counts=True))
    for width, alike in zip(widths, targets.split(counts), strict=True):
        side = width + 1
        for part in alike.split(max(ENTRIES_PER_BLOCK // side**2, 1)) if width else ():
            matrices = gram[gram_start[part[0]] :][: len(part) * side**2].view(-1, side, side)
            blocks.append(Block(part, first_feature[part, None] + torch.arange(width), matrices))
    total = int(features.sum())
    return Moments(gram.new_zeros(total), gram, gram.new_zeros(4, total), blocks, first_feature, gram_start)


class TraceSums:
    """Sums over one set of probes."""

    def __init__(self, sources: Sources, probes: Probes, num_types: int, backend: str = "auto") -> None:
        self.sources = Sources(*(x.to("cpu", t).contiguous() for x, t in zip(sources, _SOURCE_DTYPES, strict=True)))
        self.probes = Probes(*(x.to("cpu", t).contiguous() for x, t in zip(probes, _PROBE_DTYPES, strict=True)))
        self.num_types = num_types
        self._backend = native if resolve_backend(backend) == "cpu" else reference
        events, count = len(sources.time), len(probes.time)
        _require(sources.rate.shape == (TIMESCALES,) and all(x.shape == (events,) for x in sources[1:]), "sources")
        _require(all(x.shape == (count,) for x in probes) and _within(probes.seen, 0, events), "probes")
        _require(_within(sources.type, 0, num_types - 1) and _within(probes.target, 0, num_types - 1), "types")
        _require(_within(probes.sequence, 0, 2**31 - 1) and max(events, count) < 2**31, "sequences")
        _require(all((x[1:] >= x[:-1]).all() for x in (probes.sequence, probes.seen)), "probes")
        self.probes_of = torch.bincount(self.probes.target, minlength=num_types)
        self._problem = Problem(self.sources, self.probes, self.probes_of)

    def respond(self, candidates: Candidates, coefficients: Tensor) -> Tensor:
        """[probes] float32: the sum of each probe's traces times `coefficients` [C, TIMESCALES]."""
        _require(coefficients.shape == (*candidates.source.shape, TIMESCALES), "coefficients")
        return self._backend.respond(self._problem, self._checked(candidates), coefficients)

    def collect(self, candidates: Candidates, weight: Tensor) -> Tensor:
        """[2, C, TIMESCALES]: the sums of weight * trace, and of its square, over each target's probes."""
        _require(weight.shape == self.probes.time.shape, "weights")
        return self._backend.collect(self._problem, self._checked(candidates), weight).transpose(0, 1)

    def moments(
        self,
        candidates: Candidates,
        mixing: Tensor,
        weights: ProbeWeights,
        shrinkage: float,
        sizes: tuple[Tensor, Tensor] | None = None,
    ) -> Moments:
        """`mixing` [C, TIMESCALES] makes one feature per candidate, and [C] one per timescale.

        With the former, `sizes` may give each candidate's present and trial size [C], for `Moments.profile`.
        """
        _require(mixing.shape in (candidates.source.shape, (*candidates.source.shape, TIMESCALES)), "coefficients")
        _require(all(weight.shape == self.probes.time.shape for weight in weights), "weights")
        _require(not sizes or (mixing.dim() == 2 and all(size.shape == mixing.shape[:1] for size in sizes)), "sizes")
        widths = torch.bincount(self._checked(candidates).target, minlength=self.num_types)
        sums = _empty_moments(TIMESCALES * widths.sign() if mixing.dim() == 1 else widths)
        self._backend.moments(self._problem, candidates, mixing, weights, shrinkage, sizes, sums)
        return sums

    def shares(self, base: Tensor, added: Tensor, lowered: Tensor | None = None) -> Shares:
        """`base` is [D, sequences], or [D, 1] if they share it. `added` and `lowered` are [probes]."""
        return self._shares(base, added, lowered, None)

    def weights(self, base: Tensor, added: Tensor, lowered: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """[probes] float32: the inverse of the rate, and the share, of which `shares` gives the sums."""
        inverse, share = (torch.empty_like(self.probes.time, dtype=torch.float32) for _ in range(2))
        self._shares(base, added, lowered, (inverse, share))
        return inverse, share

    def _shares(self, base: Tensor, added: Tensor, lowered: Tensor | None, out: tuple[Tensor, Tensor] | None) -> Shares:
        _require(base.dim() == 2 and len(base) == self.num_types and base.shape[1] > 0, "base rates")
        _require(base.shape[1] == 1 or _within(self.probes.sequence[-1:], 0, base.shape[1] - 1), "base rates")
        _require(all(x is None or x.shape == self.probes.time.shape for x in (added, lowered)), "rates")
        return self._backend.shares(self._problem, base, added, lowered, out)

    def screen(self, task: Screen) -> Tensor:
        """[D, M] float32: the evidence, in nats, that a sum of `collect` is not as expected, at its best timescale.

        An excess is judged as a Poisson count of as many equal terms as its sum of squares implies, so that one close
        coincidence does not count as many. A shortfall is judged as normal, and counts half: drifting rates make many.
        """
        count = len(task.sources)
        shapes = (
            (count,),
            (SCREENED_TIMESCALES,),
            (count, SCREENED_TIMESCALES),
            self.probes.time.shape,
            (self.num_types,),
        )
        _require(all(x.shape == shape for x, shape in zip(task, shapes, strict=True)), "screened sources")
        _require(_within(task.sources, 0, self.num_types - 1) and len(task.sources.unique()) == count, "candidates")
        return self._backend.screen(self._problem, task)

    def _checked(self, candidates: Candidates) -> Candidates:
        source, target = candidates
        _require(source.dim() == 1 and source.shape == target.shape and bool((target.diff() >= 0).all()), "candidates")
        _require(_within(source, 0, self.num_types + 1) and _within(target, 0, self.num_types - 1), "candidates")
        return candidates
