"""The numerical rules that every backend follows. csrc/intensity.h holds the same constants."""

import numpy as np
import torch
from torch import Tensor

LOG_RATE_CAP = 40.0
LOG_RATE_FLOOR = -600.0
PANEL_WIDTH = 4.0
PANEL_NODES = 8

_NODES, _WEIGHTS = (torch.from_numpy(values) for values in np.polynomial.legendre.leggauss(PANEL_NODES))


def capped_exp(x: Tensor) -> Tensor:
    """The overflow rule: exp up to the cap, then its tangent, so that the gradient still points back."""
    below = x.clamp(max=LOG_RATE_CAP)
    return below.exp() * (1 + (x - below))


def mean_decay(x: Tensor) -> Tensor:
    """The mean of exp(-x u) over u in [0, 1], for x >= 0. Near 0, the quotient's gradient would cancel."""
    near, far = x.clamp(max=0.02), x.clamp(min=0.01)
    series = 1 - near / 2 * (1 - near / 3 * (1 - near / 4 * (1 - near / 5 * (1 - near / 6))))
    return torch.where(x < 0.02, series, -torch.expm1(-far) / far)


def quadrature(end: Tensor, fastest_rate: Tensor) -> tuple[Tensor, Tensor]:
    """Times and weights, both [sequences, nodes], for an integral from 0 to `end`.

    Gauss-Legendre on panels of log(1 + rate * time). Only the last panel depends on `end`, and each panel's
    weights add up to its length, so a constant is integrated exactly.
    """
    log_end = torch.log1p(end * fastest_rate)[:, None]
    panels = int(log_end.max().item() / PANEL_WIDTH) + 1
    edges = torch.minimum(PANEL_WIDTH * torch.arange(panels + 1).to(end), log_end)
    log_times = edges[:, :-1, None] + edges.diff()[..., None] * (_NODES.to(end) + 1) / 2
    shares = (log_times + _WEIGHTS.to(end).log()).softmax(-1)
    lengths = edges.expm1().diff() / fastest_rate
    return (log_times.expm1() / fastest_rate).flatten(1), (shares * lengths[..., None]).flatten(1)
