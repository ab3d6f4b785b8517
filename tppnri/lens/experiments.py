"""Experiments on the check-in simulation: what attributes do to a model, and whether the lens finds planted causes."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.metrics import silhouette_score

from tppnri.lens import training
from tppnri.lens.audit import curves
from tppnri.lens.baselines import counts_and_paths
from tppnri.lens.calibration import fit_odds
from tppnri.lens.checkins import WORLDS, CheckIns, simulate_checkins
from tppnri.lens.core import Lens, fit
from tppnri.lens.heldout import HeldOut
from tppnri.lens.periods import snapshots
from tppnri.lens.trials import auc, period_trials

EVERYTHING = ("community", "location", "noise")
ATTRIBUTE_SETS = {
    "none": (),
    "location": ("location",),
    "community": ("community",),
    "both": ("community", "location"),
    "both and noise": EVERYTHING,
}
RECALL = 0.8  # at which false positives are counted


def references(world: CheckIns, seed: int) -> dict[str, float]:
    """The test AUC of the true rates, which no model can expect to beat, and of plain past counts."""
    periods = snapshots(links := world.read())
    trials = period_trials(links, periods, periods.test, seed)
    rates, counts = world.rates[trials.sources, trials.targets], counts_and_paths(links, periods, trials, 1.0)[0]
    return {"true_rates": auc(trials, rates), "past_counts": auc(trials, counts)}


def attribute_experiment(world: CheckIns, name: str, seed: int, epochs: int | None = None) -> dict[str, Any]:
    """Trains DySAT with one of ATTRIBUTE_SETS. Separability is the silhouette of nodes that have one community."""
    periods = snapshots(links := world.read(*ATTRIBUTE_SETS[name]))
    model, _ = training.train("dysat", links, periods, seed, epochs, lambda done: None)
    validation, test = (HeldOut(model, links, periods, which, seed) for which in (periods.validation, periods.test))
    predicted = test.scores >= np.quantile(test.scores[test.trials.linked], 1 - RECALL)
    member = world.attributes.filter(like="community").to_numpy()
    single, embeddings = member.sum(1) == 1, test.moments[max(test.moments)].embeddings.numpy()
    return {
        "attributes": name,
        "auc": auc(test.trials, test.scores),
        "false_positives": round(test.trials.weights[predicted & ~test.trials.linked].sum()),
        "separability": float(silhouette_score(embeddings[single], member[single].argmax(1))),
        "curves": curves(test, fit_odds(validation)),
    }


def planted_lens(world: str, seed: int, epochs: int | None = None) -> Lens:
    """DySAT is given every attribute, whichever of them matter."""
    return fit(simulate_checkins(world, seed).read(*EVERYTHING), seed=seed, epochs=epochs)


def planted_result(world: str, lens: Lens) -> dict[str, Any]:
    shares = {row["input"]: row["share"] for row in lens.summary["inputs"]}
    return {"world": world, "auc": lens.summary["auc"], "predicts": lens.summary["predicts"], "shares": shares}


def run_experiments(seed: int, epochs: int | None, progress: Callable[[float, str], None]) -> tuple[CheckIns, Lens]:
    """The world in which both causes matter, and its lens, whose summary also holds every experiment."""
    world, stages = simulate_checkins("both", seed), len(WORLDS) + len(ATTRIBUTE_SETS)
    lenses: dict[str, Lens] = {}
    attributes: list[dict[str, Any]] = []
    for name in WORLDS:
        progress(len(lenses) / stages, f"planted cause: {name}")
        lenses[name] = planted_lens(name, seed, epochs)
    for name in ATTRIBUTE_SETS:
        progress((len(lenses) + len(attributes)) / stages, f"attributes: {name}")
        attributes.append(attribute_experiment(world, name, seed, epochs))
    planted = [planted_result(name, lens) for name, lens in lenses.items()]
    experiments = {"references": references(world, seed), "planted": planted, "attributes": attributes}
    lenses["both"].summary["experiments"] = experiments
    return world, lenses["both"]
