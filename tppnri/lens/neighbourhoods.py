"""Causal neighbourhoods: the nodes whose embeddings lie near the midpoint of a link's two ends."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tppnri.lens.moment import Moment
from tppnri.lens.trials import Trials

SIZES = (2, 4, 8, 16, 32)  # each radius that is tried gives the median link one of these numbers of members
CONVINCING_RATIO = 2.0
DRAWS_IN_A_SURVEY = 2


class Probe(NamedTuple):
    moment: Moment
    source: int
    target: int

    def distances(self) -> np.ndarray:
        """Of every node from the midpoint; infinite for the two ends, which are not members."""
        embeddings, ends = self.moment.embeddings, [self.source, self.target]
        distances = (embeddings - embeddings[ends].mean(0)).norm(dim=1).double().numpy()
        distances[ends] = np.inf
        return distances


class Removal(NamedTuple):
    links: int
    touching_ends: int
    change: float  # of the logit, without the neighbourhood's links
    random_change: float  # the mean size of the change without a matched random set


def matched_set(removed: np.ndarray, touches_ends: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A random mask with as many links as `removed`, and as many that touch the ends."""
    chosen = np.zeros_like(removed)
    for kind in (touches_ends, ~touches_ends):
        chosen[rng.choice(np.flatnonzero(kind), (removed & kind).sum(), replace=False)] = True
    return chosen


def remove(probe: Probe, delta: float, draws: int, rng: np.random.Generator) -> Removal:
    """Takes out every past link of a member, and then as many others."""
    moment, source, target = probe
    removed = moment.links.touching(np.flatnonzero(probe.distances() < delta))
    if not removed.any():
        return Removal(0, 0, 0.0, 0.0)
    touches = moment.links.touching([source, target])
    masks = [removed, *(matched_set(removed, touches, rng) for _ in range(draws))]
    changes = np.array([moment.change_without_links(source, target, mask) for mask in masks])
    return Removal(
        int(removed.sum()), int((removed & touches).sum()), float(changes[0]), float(np.abs(changes[1:]).mean())
    )


def ratio(removals: Sequence[Removal]) -> float:
    """How many times as far the neighbourhoods move the scores as the random sets do. NaN if neither moves them."""
    moved, by_chance = sum(abs(r.change) for r in removals), sum(r.random_change for r in removals)
    return moved / max(by_chance, 1e-6) if max(moved, by_chance) > 1e-6 else np.nan


def survey(probes: Sequence[Probe], delta: float, rng: np.random.Generator) -> list[Removal]:
    return [remove(probe, delta, DRAWS_IN_A_SURVEY, rng) for probe in probes]


def choose_delta(probes: Sequence[Probe], rng: np.random.Generator) -> float:
    """The radius with the best `ratio` on these links."""
    ranked = np.sort([probe.distances() for probe in probes])
    sizes = [size for size in SIZES if size <= ranked.shape[1] / 3] or [1]
    radii = np.nextafter(np.nan_to_num(np.median(ranked[:, np.array(sizes) - 1], axis=0), posinf=0), np.inf)
    return float(max(radii, key=lambda radius: np.nan_to_num(ratio(survey(probes, radius, rng)))))


def choose_tau(trials: Trials, distances: np.ndarray) -> float:
    """The distance for which "closer than this means a link" has the most recall above its false positive rate."""
    from sklearn.metrics import roc_curve  # slow to import, and only fitting needs it

    false_rate, recall, thresholds = roc_curve(trials.linked, -distances, sample_weight=trials.weights)
    return float(np.nextafter(-thresholds[1:][np.argmax((recall - false_rate)[1:])], np.inf))
