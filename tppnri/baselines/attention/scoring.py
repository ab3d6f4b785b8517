"""Scores events under a trained attention RNN, by the same steps as any other model."""

import math

import numpy as np
import torch

from tppnri.baselines.attention.batches import batches, piece_steps
from tppnri.baselines.attention.network import AttentionRNN
from tppnri.baselines.ranking import Ranking
from tppnri.errors import InputError
from tppnri.events import Events
from tppnri.forecasting import scoring
from tppnri.inference.walk import count_scored
from tppnri.steps import Steps


def log_likelihood(ranking: Ranking, events: Events, seed: int) -> float:
    return mean_log_likelihood(*_restore(ranking, events, seed), ranking.time_unit)


def goodness_of_fit(ranking: Ranking, events: Events, seed: int) -> scoring.GoodnessOfFit:
    network, steps = _restore(ranking, events, seed)
    with_edges, without_edges = (_terms(network, steps, ranking.time_unit, edges) for edges in (True, False))
    comparison = scoring.compare_terms(with_edges, without_edges, events.observed_time)
    return scoring.summarise(comparison, events.labels, np.zeros(events.num_types, dtype=bool))


def mean_log_likelihood(network: AttentionRNN, steps: Steps, time_unit: float) -> float:
    terms = _terms(network, steps, time_unit)
    return float((terms.log_intensity.sum() - terms.expected.sum()) / len(terms.types))


def _restore(ranking: Ranking, events: Events, seed: int) -> tuple[AttentionRNN, Steps]:
    if not ranking.network:
        raise InputError("The timewindow method has no likelihood, so it cannot score events. Fit another method.")
    count_scored(events, np.zeros(events.num_types, dtype=bool))
    with torch.random.fork_rng(devices=[]):
        network = AttentionRNN(*ranking.network["attend.weight"].shape)
    network.load_state_dict(ranking.network)
    return network, piece_steps(events, ranking.time_unit, seed)


@torch.no_grad()
def _terms(network: AttentionRNN, steps: Steps, time_unit: float, edges: bool = True) -> scoring.Terms:
    parts, expected = [], np.zeros(len(network.log_base))
    for batch in batches(steps):
        log_intensity, integral = (values.double().numpy() for values in network(batch, edges))
        scored = batch.steps.scored.numpy()
        at = np.flatnonzero(scored >= 0)
        parts.append((scored[at], log_intensity, expected[scored[at]] + integral.cumsum(0)[at, scored[at]]))
        expected = expected + integral.sum(0)
    types, log_intensity, rescaled_time = map(np.concatenate, zip(*parts, strict=True))
    return scoring.Terms(types, log_intensity - math.log(time_unit), rescaled_time, expected)
