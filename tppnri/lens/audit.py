"""Tests the model and its explanations on the test periods."""

from typing import Any

import numpy as np
import torch

from tppnri.errors import Notice
from tppnri.lens import neighbourhoods
from tppnri.lens.attribution import ENOUGH, attribute, sufficiency
from tppnri.lens.calibration import Calibration, Odds
from tppnri.lens.dictionary import Dictionary
from tppnri.lens.heldout import HeldOut
from tppnri.lens.moment import Moment
from tppnri.lens.protocol import Query
from tppnri.lens.trials import Trials, auc

STANDARD_ERRORS = 3  # by which the AUC must beat chance
FEW_FEATURES, ATTRIBUTED_LINKS, DRAWN_PAIRS = 6, 200, 200


def audit(test: HeldOut, calibration: Calibration) -> dict[str, Any]:
    trials, measured = test.trials, auc(test.trials, test.scores)
    linked, others = trials.linked.sum(), (~trials.linked).sum()
    predicts = measured > 0.5 + STANDARD_ERRORS * np.sqrt((linked + others + 1) / (12 * linked * others))
    findings = {
        "auc": measured,
        "predicts": bool(predicts),
        "inputs": _inputs(test, calibration.dictionary) if predicts else [],
        "features": _features(test, calibration.dictionary),
        "neighbourhoods": _neighbourhoods(test, calibration),
        "curves": curves(test, calibration.odds),
    }
    return {**findings, "warnings": [notice._asdict() for notice in _doubts(findings)]}


def _inputs(test: HeldOut, dictionary: Dictionary) -> list[dict[str, Any]]:
    """Each input's share of all attribution over the test links, and the AUC that is left without it."""

    @torch.no_grad()
    def parts(moment: Moment, trials: Trials) -> np.ndarray:
        sources, targets = trials.at(trials.linked)[:2]
        means = dictionary.mean.expand(len(sources), -1)
        query = Query(torch.from_numpy(sources), torch.from_numpy(targets), moment.time, moment.links)
        baseline = moment.model.score(means, means, query).numpy()
        return moment.split_by_input(lambda embeddings: moment.scores(sources, targets, embeddings), baseline)

    def auc_without(name: str) -> float:
        return auc(test.trials, test.measure(lambda moment, trials: moment.scores(*trials[:2], moment.without(name))))

    sizes, names = np.abs(test.measure(parts)).sum(1), next(iter(test.moments.values())).inputs
    shares = sorted(zip(names, (sizes / sizes.sum()).tolist(), strict=True), key=lambda pair: -pair[1])
    return [{"input": name, "share": share, "auc_without": auc_without(name)} for name, share in shares]


def _features(test: HeldOut, dictionary: Dictionary) -> dict[str, Any]:
    """Medians, over the test links that score above mean embeddings."""
    found = [(probe, attribute(probe.moment, dictionary, *probe[1:])) for probe in test.probes(ATTRIBUTED_LINKS)]
    raised = [sufficiency(p.moment, dictionary, *p[1:], each) for p, each in found if each.logit > each.baseline]
    kept = np.array([each.kept_by(FEW_FEATURES) for each in raised] or [np.nan])
    needed = np.median([each.needed() for each in raised] or [(np.nan, np.nan)], axis=0)
    ends = torch.cat([probe.moment.embeddings[list(probe[1:])] for probe, _ in found])
    return {
        "links": len(raised),
        "variance_explained": dictionary.variance_explained(ends),
        "largest_residual": max(abs(each.residual) for _, each in found),
        "kept_by_six": float(np.median(kept)),
        "links_where_six_suffice": float((kept >= ENOUGH).mean()),
        "features_needed": float(needed[0]),
        "neurons_needed": float(needed[1]),
    }


def _neighbourhoods(test: HeldOut, calibration: Calibration) -> dict[str, Any]:
    probes, trials = test.probes(test.neighbourhood_probes), test.trials
    removals, close = neighbourhoods.survey(probes, calibration.delta, test.rng), test.distances < calibration.tau
    ratio = neighbourhoods.ratio(removals)
    return {
        "tau": calibration.tau,
        "recall": float(np.average(close, weights=trials.weights * trials.linked)),
        "false_positive_rate": float(np.average(close, weights=trials.weights * ~trials.linked)),
        "delta": calibration.delta,
        "members": float(np.median([(probe.distances() < calibration.delta).sum() for probe in probes])),
        "links": len(probes),
        "ratio": ratio,
        "passed": bool(ratio >= neighbourhoods.CONVINCING_RATIO),
    }


def curves(test: HeldOut, odds: Odds) -> dict[str, Any]:
    """Probability against cosine distance for some pairs of each kind, and what each threshold would give."""
    trials, probabilities, distances = test.trials, odds.probability(test.scores), test.cosine_distances
    drawn: dict[str, Any] = {}
    for name, kind in (("linked", trials.linked), ("others", ~trials.linked)):
        chosen = test.rng.permutation(np.flatnonzero(kind))[:DRAWN_PAIRS]
        drawn[name] = {"cosine_distance": distances[chosen].tolist(), "probability": probabilities[chosen].tolist()}
    thresholds = np.linspace(0, probabilities.max(), 41)[:-1]
    predicted = (probabilities >= thresholds[:, None]) * trials.weights
    right, wrong = predicted @ trials.linked, predicted @ ~trials.linked
    rates = {"recall": right / right[0], "precision": right / (right + wrong), "false_positives": wrong}
    return {**drawn, "thresholds": thresholds.tolist(), **{name: values.tolist() for name, values in rates.items()}}


def _doubts(findings: dict[str, Any]) -> list[Notice]:
    if not findings["predicts"]:
        message = (
            "Nothing is seen to matter: the model does not predict the test links clearly better than chance "
            f"(AUC {findings['auc']:.2f}), so its explanations may describe noise. Do not act on them."
        )
        return [Notice("no_signal", message)]
    notices = []
    if not findings["neighbourhoods"]["passed"]:
        message = (
            "Neighbourhoods failed their test: over the test links, removing their links did not move scores twice as "
            "far as removing matched random links. Read them as context, not as causes."
        )
        notices.append(Notice("weak_neighbourhoods", message))
    if not findings["features"]["kept_by_six"] >= ENOUGH:
        message = f"Six features keep under {ENOUGH:.0%} of a typical link's logit, so much is left to the error term."
        notices.append(Notice("weak_features", message))
    return notices
