"""What the sums over traces take and give. D is the number of types, and K that of candidate sources per target."""

from typing import NamedTuple

from torch import Tensor

TIMESCALES = 16
NO_SOURCE = -1  # as a candidate. D stands for events of every type, and D + 1 for one event at time 0.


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
    seen: Tensor  # [probes] int64: how many applied events come before


class ProbeWeights(NamedTuple):
    """How each probe enters `Moments`. All are [probes]."""

    slope: Tensor
    scale: Tensor
    anchor: Tensor  # the scaled feature of the base rate


class Moments(NamedTuple):
    """Sums over each target's probes, for F features x. With z = (scale * x, anchor), all in float64."""

    first: Tensor  # [D, F]: of slope * x
    gram: Tensor  # [D, F + 1, F + 1]: of z z', less u u' / (u[F] + shrinkage) for each sequence's sum u of anchor * z
    # [D, 4, F], or zeros if no sizes are given: of z^2, log(with / without), z / with and (z / with)^2, where
    # without = 1 - size * z and with = without + trial * z.
    profile: Tensor
