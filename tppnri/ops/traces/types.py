"""What the sums over traces take and give. D is the number of types, and C that of all candidates."""

from typing import NamedTuple, Self

import torch
from torch import Tensor

TIMESCALES, SCREENED_TIMESCALES = 16, 8


class Sources(NamedTuple):
    """The applied events, in order. A source's trace is the sum of exp(-rate * age) over its events in a sequence."""

    rate: Tensor  # [TIMESCALES] float32
    time: Tensor  # [events] float64
    type: Tensor  # [events] int32
    sequence: Tensor  # [events] int32


class Probes(NamedTuple):
    """The moments at which targets read their candidates' traces, in the same order."""

    time: Tensor  # [probes] float64
    target: Tensor  # [probes] int32
    sequence: Tensor  # [probes] int32
    seen: Tensor  # [probes] int32: how many applied events come before


class Candidates(NamedTuple):
    """The sources whose traces each target reads, target after target."""

    source: Tensor  # [C] int64. D stands for events of every type, and D + 1 for one event at time 0.
    target: Tensor  # [C] int64

    @classmethod
    def for_each(cls, sources: Tensor) -> Self:
        """From a row of sources for each target."""
        return cls(sources.flatten(), torch.arange(len(sources)).repeat_interleave(sources.shape[1]))


class Problem(NamedTuple):
    """Checked, as the implementations receive it."""

    sources: Sources
    probes: Probes
    probes_of: Tensor  # [D] int64: how many probes each target has


class Shares(NamedTuple):
    """Of the rate at each probe, base * exp(-lowered) + added, and of its first term's share in it."""

    credited: Tensor  # [D, sequences or 1] float64: sums of the shares
    totals: Tensor  # [3, D] float64: sums of the log rates, of the squared shares and of the rates


class Screen(NamedTuple):
    """What `TraceSums.screen` asks about M sources, on SCREENED_TIMESCALES timescales."""

    sources: Tensor  # [M], all different
    rate: Tensor  # [SCREENED_TIMESCALES]
    expected: Tensor  # [M, SCREENED_TIMESCALES]: the sum of weight * trace where the source has no effect
    weight: Tensor  # [probes]
    jump: Tensor  # [D]: the variance of that sum over its mean; 0 leaves the target out


class ProbeWeights(NamedTuple):
    """How each probe enters `Moments`. All are [probes]."""

    slope: Tensor
    scale: Tensor
    anchor: Tensor  # the scaled feature of the base rate


class Block(NamedTuple):
    """The square matrices of some targets that have equally many features."""

    target: Tensor  # [targets]
    feature: Tensor  # [targets, features]: their places among those of all targets
    matrix: Tensor


class Moments(NamedTuple):
    """Float64 sums over the probes of each target that has a candidate. Their features x, F in all, lie end to end.

    Here z = (scale * x, anchor).
    """

    first: Tensor  # [F]: of slope * x
    # For each target, of z z', less u u' / (u[-1] + shrinkage) for each sequence's sum u of anchor * z.
    gram: Tensor
    # [4, F], or zeros if no sizes are given: of z^2, log(with / without), z / with and (z / with)^2, where
    # without = 1 - size * z and with = without + trial * z.
    profile: Tensor
    blocks: list[Block]  # views of `gram`
    first_feature: Tensor  # [D]: where each target begins in `first`
    gram_start: Tensor  # [D]
