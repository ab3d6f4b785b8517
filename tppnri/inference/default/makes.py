"""Groups of sequences with their own mix of types, such as devices of several makes.

A short sequence shows too little for base rates of its own. Without its group's, types that share a make would seem
to drive each other.
"""

import math

import torch
from torch import Tensor

MAKES = (2, 3, 5, 8)
STEPS = 25


def find_makes(credited: Tensor, durations: Tensor) -> Tensor | None:
    """[types, sequences]: each base rate over the type's mean one, or None if one mix of types explains them as well.

    `credited` [types, sequences] counts the events that nothing else accounts for.
    """
    counts, durations = credited.T.float().contiguous(), durations.float()
    best, factors = _fit_mixture(counts, durations, 1)[0], None
    for makes in MAKES:
        score, rates = _fit_mixture(counts, durations, makes)
        if score <= best:
            break
        best, factors = score, (rates / (durations @ rates / durations.sum())).T.double().contiguous()
    return factors


def _fit_mixture(counts: Tensor, durations: Tensor, makes: int) -> tuple[float, Tensor]:
    """A mixture of Poisson rates: its Bayesian information criterion, and the rates [sequences, types]."""
    pooled = (counts.sum(0) + 0.5) / durations.sum()
    noise = torch.randn(makes, counts.shape[1], generator=torch.Generator().manual_seed(0))
    rates, shares = pooled * (0.3 * noise).exp(), torch.full((makes,), 1 / makes)
    for _ in range(STEPS if makes > 1 else 2):
        joint = counts @ rates.log().T - durations[:, None] * rates.sum(1) + shares.log()
        membership = joint.softmax(1)
        shares = membership.mean(0) + 1e-6
        rates = (membership.T @ counts + 1) / ((durations @ membership)[:, None] + 1 / pooled)
    cost = rates.numel() / 2 * math.log(math.e + float(counts.sum()) / rates.numel())
    return float(joint.logsumexp(1).double().sum()) - cost, membership @ rates
