"""Groups of sequences with their own mix of types, such as devices of several makes.

A short sequence shows too little for base rates of its own. Without its group's, types that share a make would seem
to drive each other.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

MOST_MAKES = 8
SPLITS_TRIED = 3
STEPS = 20


class _Mixture(NamedTuple):
    score: float  # the Bayesian information criterion
    rates: Tensor  # [makes, types]
    membership: Tensor  # [sequences, makes]


def find_makes(credited: Tensor, durations: Tensor) -> Tensor | None:
    """[types, sequences]: each base rate over the type's mean one, or None if one mix of types explains them as well.

    `credited` [types, sequences] counts the events that nothing else accounts for.
    """
    counts, durations = credited.T.float().contiguous(), durations.float()
    pooled = (counts.sum(0) + 0.5) / durations.sum()
    best, generator = _improve(pooled[None], counts, durations, pooled, 1), torch.Generator().manual_seed(0)
    while len(best.rates) < MOST_MAKES:
        # Splitting one of the larger makes keeps what was found, which a fresh start would often lose.
        tried = []
        for make in best.membership.sum(0).argsort(descending=True)[:SPLITS_TRIED]:
            nudge = (0.3 * torch.randn(len(pooled), generator=generator)).exp()
            rates = torch.cat([best.rates, best.rates[make, None] * nudge])
            rates[make] /= nudge
            tried.append(_improve(rates, counts, durations, pooled, STEPS))
        better = max(tried, key=lambda mixture: mixture.score)
        if better.score <= best.score:
            break
        best = better
    if len(best.rates) == 1:
        return None
    rates = best.membership @ best.rates
    return (rates / (durations @ rates / durations.sum())).T.double().contiguous()


def _improve(rates: Tensor, counts: Tensor, durations: Tensor, pooled: Tensor, steps: int) -> _Mixture:
    """Expectation-maximisation for a mixture of Poisson rates, each shrunk to the pooled one by one event."""
    shares = torch.full((len(rates),), 1 / len(rates))
    for _ in range(steps):
        joint = counts @ rates.log().T - durations[:, None] * rates.sum(1) + shares.log()
        membership = joint.softmax(1)
        shares = membership.mean(0) + 1e-6
        rates = (membership.T @ counts + 1) / ((durations @ membership)[:, None] + 1 / pooled)
    cost = rates.numel() / 2 * math.log(math.e + float(counts.sum()) / rates.numel())
    return _Mixture(float(joint.logsumexp(1).double().sum()) - cost, rates, membership)
