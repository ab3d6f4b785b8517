"""Why a model expects one link, or does not."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tppnri.lens import neighbourhoods
from tppnri.lens.attribution import attribute, sufficiency
from tppnri.lens.calibration import Calibration
from tppnri.lens.diagram import draw_diagram
from tppnri.lens.neighbourhoods import CONVINCING_RATIO, Probe

RANDOM_DRAWS = 10


class FeatureExplanation(NamedTuple):
    """The attributions of the features, `error` and `residual` add up to `logit - baseline`."""

    probability: float  # of a link within the next period
    logit: float
    baseline: float  # the logit of two mean embeddings
    features: pd.DataFrame  # feature, description, at_source, at_target, attribution; the largest first
    error: float
    residual: float


class Neighbourhood(NamedTuple):
    distance: float  # between the two embeddings
    tau: float
    close: bool  # whether that is under tau
    delta: float
    members: pd.DataFrame  # node, distance from the midpoint, and its links: in all, with the source, with the target
    removal: neighbourhoods.Removal
    ratio: float
    passed: bool
    verdict: str


class Explanation(NamedTuple):
    source: str
    target: str
    time: float
    probability: float
    logit: float
    baseline: float
    features: pd.DataFrame
    error: float
    residual: float
    neurons: pd.DataFrame  # neuron, attribution
    inputs: pd.DataFrame  # input, attribution
    kept: dict[str, list[float]]  # for features and neurons: the share of the change that the first 1, 2... keep
    diagram: pd.DataFrame  # kind, cause, effect, attribution, ablation, confirmed
    neighbourhood: Neighbourhood
    warnings: list[dict[str, Any]]


def explain_features(probe: Probe, calibration: Calibration) -> FeatureExplanation:
    found = attribute(probe.moment, calibration.dictionary, probe.source, probe.target)
    activations = found.activations.double().numpy()
    active = np.flatnonzero(activations.any(0))
    active = active[np.argsort(-np.abs(found.features[active]), kind="stable")]
    columns = {
        "feature": active,
        "description": [calibration.features[feature]["description"] for feature in active],
        "at_source": activations[0, active],
        "at_target": activations[1, active],
        "attribution": found.features[active],
    }
    probability = float(calibration.odds.probability(found.logit))
    return FeatureExplanation(
        probability, found.logit, found.baseline, pd.DataFrame(columns), found.error, found.residual
    )


def explain(probe: Probe, calibration: Calibration, warnings: list[dict[str, Any]], seed: int) -> Explanation:
    (moment, source, target), dictionary = probe, calibration.dictionary
    found, pair = attribute(moment, dictionary, source, target), np.array([[source], [target]])
    by_input = moment.split_by_input(lambda embeddings: moment.scores(pair[0], pair[1], embeddings), found.baseline)
    kept = sufficiency(moment, dictionary, source, target, found)

    def ranked(name: str, labels: Any, attributions: np.ndarray) -> pd.DataFrame:
        table = pd.DataFrame({name: labels, "attribution": attributions})
        return table.sort_values("attribution", key=abs, ascending=False, kind="stable", ignore_index=True)

    return Explanation(
        source=moment.links.nodes[source],
        target=moment.links.nodes[target],
        time=moment.time,
        **explain_features(probe, calibration)._asdict(),
        neurons=ranked("neuron", range(len(found.neurons)), found.neurons),
        inputs=ranked("input", moment.inputs, by_input[:, 0]),
        kept={name: shares.tolist() for name, shares in kept._asdict().items()},
        diagram=draw_diagram(moment, dictionary, source, target, found),
        neighbourhood=_neighbourhood(probe, calibration, np.random.default_rng([seed, source, target])),
        warnings=warnings,
    )


def _neighbourhood(probe: Probe, calibration: Calibration, rng: np.random.Generator) -> Neighbourhood:
    (moment, source, target), distances, tau, delta = probe, probe.distances(), calibration.tau, calibration.delta
    members, links = np.argsort(distances, kind="stable")[: (distances < delta).sum()], moment.links

    def count(mask: np.ndarray | slice) -> np.ndarray:
        part = links[mask]
        ends = np.concatenate([part.sources, part.targets[part.sources != part.targets]])
        return np.bincount(ends, minlength=len(distances))[members]

    table = pd.DataFrame(
        {
            "node": [links.nodes[member] for member in members],
            "distance": distances[members],
            "links": count(slice(None)),
            "with_source": count(links.touching([source])),
            "with_target": count(links.touching([target])),
        }
    )
    removal = neighbourhoods.remove(probe, delta, RANDOM_DRAWS, rng)
    ratio = neighbourhoods.ratio([removal])
    passed = bool(ratio >= CONVINCING_RATIO)
    verdict = (
        f"Removing its {removal.links:,} links moves the logit by {removal.change:+.3g}, against "
        f"{removal.random_change:.3g} for matched random links. "
        + (
            "That is at least twice as far: it passes."
            if passed
            else "That is not twice as far: it is context, not a cause."
        )
        if removal.links
        else "No node near the midpoint has any links, so there is nothing to test."
    )
    distance = float((moment.embeddings[source] - moment.embeddings[target]).norm())
    return Neighbourhood(distance, tau, distance < tau, delta, table, removal, ratio, passed, verdict)
