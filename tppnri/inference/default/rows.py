"""The moments at which targets are read. Under several ranks each holds some targets', and all get every sum."""

import torch
from torch import Tensor

from tppnri import ranks
from tppnri.ops.traces import Candidates, Moments, Probes, ProbeWeights, Shares, Sources, TraceSums


class Rows(TraceSums):
    """A cell is one target in one sequence. Values per probe stay on their rank, and so does the result of `screen`."""

    def __init__(
        self, sources: Sources, probes: Probes, num_types: int, backend: str, duration: Tensor | None = None
    ) -> None:
        super().__init__(sources, probes, num_types, backend)
        self.target, self.counts = self.probes.target, ranks.add_up(self.probes_of.double())
        self.duration = duration  # the observed time that each sampled probe stands for

    def cells(self, sequences: int) -> Tensor:
        return self.target if sequences == 1 else self.target.long() * sequences + self.probes.sequence

    def total(self, values: Tensor | None, sequences: int = 1) -> Tensor:
        """[types, sequences]; with 1, all sequences are pooled. Without `values`, it counts the probes."""
        totals = torch.bincount(self.cells(sequences), values, self.num_types * sequences)
        return ranks.add_up(totals.double()).view(-1, sequences)

    def collect(self, candidates: Candidates, weight: Tensor) -> Tensor:
        return ranks.add_up(super().collect(candidates, weight).transpose(0, 1)).transpose(0, 1)

    def moments(
        self,
        candidates: Candidates,
        mixing: Tensor,
        weights: ProbeWeights,
        shrinkage: float,
        sizes: tuple[Tensor, Tensor] | None = None,
    ) -> Moments:
        sums = super().moments(candidates, mixing, weights, shrinkage, sizes)
        for values in (sums.first, sums.gram, sums.profile):
            ranks.add_up(values)
        return sums

    def shares(self, base: Tensor, added: Tensor, lowered: Tensor | None = None) -> Shares:
        return Shares(*map(ranks.add_up, super().shares(base, added, lowered)))
