"""Splits a link's logit, above that of mean embeddings, among features and among neurons."""

from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from tppnri.errors import InputError
from tppnri.lens.dictionary import Dictionary
from tppnri.lens.moment import Moment

NODES, PANELS, TOLERANCE = 16, (1, 8, 64), 1e-4  # the path is refined until the parts add up to within this
ENOUGH = 0.8


class Attribution(NamedTuple):
    """`features.sum() + error + residual`, and likewise `neurons.sum() + residual`, are `logit - baseline`."""

    logit: float
    baseline: float
    activations: Tensor  # [2, features] at the source and the target
    features: np.ndarray  # of each feature, at both ends together
    error: float  # of what the features leave out of the embeddings
    neurons: np.ndarray
    residual: float  # of the numerical integration


class Sufficiency(NamedTuple):
    """Entry m is the share of `logit - baseline` that is left with only the m + 1 most important ones."""

    features: np.ndarray
    neurons: np.ndarray

    def kept_by(self, count: int) -> float:
        return float(self.features[:count][-1])

    def needed(self) -> tuple[float, float]:
        """The fewest features and neurons that keep ENOUGH; infinite if all together do not."""
        features, neurons = (float(min(np.flatnonzero(kept >= ENOUGH) + 1, default=np.inf)) for kept in self)
        return features, neurons


@cache
def _path(panels: int) -> tuple[Tensor, Tensor]:
    """Gauss-Legendre points in [0, 1] and their weights, after the two ends with weight 0."""
    points, weights = np.polynomial.legendre.leggauss(NODES)
    points = (np.arange(panels)[:, None] + (points + 1) / 2) / panels
    weights = np.tile(weights, panels) / (2 * panels)
    return torch.tensor(np.append([0, 1], points)).float(), torch.tensor(np.append([0, 0], weights)).float()


@torch.enable_grad()
def attribute(moment: Moment, dictionary: Dictionary, source: int, target: int) -> Attribution:
    """Integrated gradients, along the line on which both ends move from the mean to their embeddings."""
    ends = moment.embeddings[[source, target]]
    offsets = ends - dictionary.mean
    for panels in PANELS:
        points, weights = _path(panels)
        path = (dictionary.mean + points[:, None, None] * offsets).requires_grad_()
        scores = moment.score_versions(source, target, path)
        if not scores.requires_grad:
            raise InputError("The model's score has no gradient. Compute it from the two embeddings, in PyTorch.")
        slope = torch.tensordot(weights, torch.autograd.grad(scores.sum(), path)[0], 1)
        baseline, logit = scores[:2].tolist()
        neurons = (slope * offsets).sum(0).double().numpy()
        if abs(residual := logit - baseline - float(neurons.sum())) <= TOLERANCE * max(abs(logit - baseline), 1):
            break
    activations = dictionary.encode(ends)
    features = (activations * (slope @ dictionary.decoder.T)).sum(0).double().numpy()
    error = float((slope * (ends - dictionary.decode(activations))).sum())
    return Attribution(logit, baseline, activations, features, error, neurons, residual)


@torch.no_grad()
def sufficiency(moment: Moment, dictionary: Dictionary, source: int, target: int, found: Attribution) -> Sufficiency:
    """Scores the link again with all else, the error included, set to the mean."""
    change, offsets = found.logit - found.baseline, moment.embeddings[[source, target]] - dictionary.mean

    def masks(parts: np.ndarray, usable: np.ndarray) -> Tensor:
        ranks = np.lexsort((-np.sign(change) * parts, ~usable)).argsort()
        return torch.from_numpy(ranks <= np.arange(max(usable.sum(), 1))[:, None])[:, None]

    by_features = dictionary.decode(found.activations * masks(found.features, found.activations.any(0).numpy()))
    by_neurons = dictionary.mean + offsets * masks(found.neurons, np.ones(len(found.neurons), bool))
    scores = moment.score_versions(source, target, torch.cat([by_features, by_neurons])).double().numpy()
    return Sufficiency(*np.split((scores - found.baseline) / (change or np.nan), [len(by_features)]))
