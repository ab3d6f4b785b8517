"""The variational posterior over graphs: one independent Bernoulli variable per pair."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from tppnri.inference.options import UNKNOWN

TEMPERATURE = 0.5


class EdgePosterior(nn.Module):
    """Starts at even odds. Pinned pairs keep their value, and stay out of the divergence."""

    free: Tensor
    pinned: Tensor
    prior_logit: Tensor

    def __init__(self, prior: np.ndarray, known: np.ndarray) -> None:
        super().__init__()
        different = ~np.eye(len(known), dtype=bool)
        self.logit = nn.Parameter(torch.zeros(known.shape))
        self.register_buffer("free", torch.tensor((known == UNKNOWN) & different).float(), persistent=False)
        self.register_buffer("pinned", torch.tensor((known == 1) & different).float(), persistent=False)
        self.register_buffer("prior_logit", torch.tensor(prior).logit(1e-12).float(), persistent=False)

    def mean(self) -> Tensor:
        return self._pin(self.logit.sigmoid())

    def sample(self, uniform: Tensor) -> Tensor:
        """A Gumbel-softmax sample. With two classes, the difference of their Gumbel noises is logistic."""
        return self._pin(((self.logit + uniform.logit(1e-7)) / TEMPERATURE).sigmoid())

    def divergence(self) -> Tensor:
        """KL(posterior || prior), the negative of equation 7."""
        log_odds_ratio = self.logit - self.prior_logit
        terms = self.logit.sigmoid() * log_odds_ratio + logsigmoid(-self.logit) - logsigmoid(-self.prior_logit)
        return (terms * self.free).sum()

    def _pin(self, graph: Tensor) -> Tensor:
        return torch.addcmul(self.pinned, self.free, graph)
