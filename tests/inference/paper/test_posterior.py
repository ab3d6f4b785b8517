import numpy as np
import pytest
import torch
from torch.distributions import Bernoulli, RelaxedBernoulli, kl_divergence

from tppnri.inference.paper.posterior import TEMPERATURE, EdgePosterior

KNOWN = np.array([[-1, 1, -1], [0, -1, -1], [-1, -1, -1]])
FREE = torch.tensor((KNOWN < 0) & ~np.eye(3, dtype=bool))
PRIOR = np.linspace(0.05, 0.9, 9).reshape(3, 3)


@pytest.fixture
def posterior():
    posterior = EdgePosterior(PRIOR, KNOWN)
    posterior.logit.data = torch.linspace(-3, 4, 9).reshape(3, 3)
    return posterior


def test_the_divergence_covers_the_free_pairs(posterior):
    expected = kl_divergence(Bernoulli(logits=posterior.logit), Bernoulli(torch.tensor(PRIOR).float()))[FREE].sum()
    torch.testing.assert_close(posterior.divergence(), expected)


def test_samples_are_gumbel_softmax_and_keep_pinned_pairs(posterior):
    torch.manual_seed(0)
    samples = posterior.sample(torch.rand(20_000, 3, 3)).detach()
    expected = RelaxedBernoulli(torch.tensor(TEMPERATURE), logits=posterior.logit).sample((20_000,))
    for moment in (1, 2):
        torch.testing.assert_close(
            (samples**moment).mean(0)[FREE], (expected**moment).mean(0)[FREE], atol=0.015, rtol=0
        )
    assert (samples[:, 0, 1] == 1).all() and (samples[:, 1, 0] == 0).all()


@pytest.mark.parametrize("uniform", [0.0, 1.0])
@pytest.mark.parametrize("logit", [-200.0, 200.0])
def test_extreme_draws_stay_finite(posterior, uniform, logit):
    posterior.logit.data.fill_(logit)
    total = posterior.sample(torch.full((3, 3), uniform)).sum() + posterior.divergence()
    total.backward()
    assert total.isfinite() and posterior.logit.grad.isfinite().all()
