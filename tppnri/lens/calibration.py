"""Everything that the lens learns about a model. It sees no test period."""

from typing import Any, NamedTuple

import numpy as np
import torch

from tppnri.lens.descriptions import Sample, describe
from tppnri.lens.dictionary import Dictionary, fit_dictionary
from tppnri.lens.heldout import HeldOut
from tppnri.lens.links import Links
from tppnri.lens.neighbourhoods import choose_delta, choose_tau
from tppnri.lens.periods import Periods
from tppnri.lens.protocol import LinkModel, embeddings_at

SAMPLED_TIMES, SAMPLED_NODES = 12, 500


class Odds(NamedTuple):
    """Turns a model's logit, which assumes one random pair per link, into the chance of a link in one period."""

    slope: float
    intercept: float

    def probability(self, logits: Any) -> Any:
        return np.exp(-np.logaddexp(0, -(self.slope * logits + self.intercept)))


class Calibration(NamedTuple):
    dictionary: Dictionary
    features: list[dict[str, Any]]  # feature, description, explained, active, nodes
    odds: Odds
    tau: float
    delta: float


def fit_odds(validation: HeldOut) -> Odds:
    from sklearn.linear_model import LogisticRegression  # slow to import, and only fitting needs it

    scale, trials = validation.scores.std() or 1.0, validation.trials
    regression = LogisticRegression(tol=1e-8).fit(validation.scores[:, None] / scale, trials.linked, trials.weights)
    return Odds(regression.coef_.item() / scale, regression.intercept_.item())


def calibrate(model: LinkModel, links: Links, periods: Periods, seed: int) -> Calibration:
    links, rng = links.before(periods.edges[periods.first_test]), np.random.default_rng(seed)
    chosen = np.unique(np.linspace(0, periods.first_test - 1, SAMPLED_TIMES).round().astype(int))
    samples = [_sample(links, periods.edges[period], periods.edges[period + 1], rng) for period in chosen]
    embeddings = torch.cat([embeddings_at(model, links, sample.time)[sample.nodes] for sample in samples])
    dictionary = fit_dictionary(embeddings, len(links.nodes), seed)
    features = describe(links, samples, dictionary.encode(embeddings).numpy())
    validation = HeldOut(model, links, periods, periods.validation, seed)
    delta = choose_delta(validation.probes(validation.neighbourhood_probes), rng)
    tau = choose_tau(validation.trials, validation.distances)
    return Calibration(dictionary, features, fit_odds(validation), tau, delta)


def _sample(links: Links, start: float, end: float, rng: np.random.Generator) -> Sample:
    """Among many nodes most are idle, so half of the sample comes from the ends of the period's links."""
    nodes, recent = np.arange(len(links.nodes)), links.between(start, end)
    if len(nodes) > SAMPLED_NODES:
        pools = nodes, np.concatenate([recent.sources, recent.targets]) if len(recent) else nodes
        nodes = np.concatenate([rng.choice(pool, SAMPLED_NODES // 2) for pool in pools])
    return Sample(start, end, nodes)
