"""Trains DySAT or TGN, and measures it beside predictors that learn nothing."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.optim.swa_utils import get_ema_multi_avg_fn

from tppnri.errors import FitError
from tppnri.lens.baselines import decayed_counts, edge_bank
from tppnri.lens.links import Links
from tppnri.lens.models.dysat import DySAT
from tppnri.lens.models.tgn import TGN
from tppnri.lens.periods import Periods
from tppnri.lens.trials import auc, average_precision

Predictor = DySAT | TGN
PREDICTORS: dict[str, type[Predictor]] = {"dysat": DySAT, "tgn": TGN}
TITLES = {"dysat": "DySAT", "tgn": "TGN"}
AS_GOOD = 0.003  # of two epochs this close in AUC, the later has shed more useless attributes


def train(
    name: str, links: Links, periods: Periods, seed: int, epochs: int | None, progress: Callable[[float], None]
) -> tuple[Predictor, list[float]]:
    """The model, and the validation AUC after each epoch.

    From the last epoch that is about as good as any, the model takes its `further_epochs` on the validation periods
    too. Its weights are a running average over the steps, with `averaging` as the decay.
    """
    rng = np.random.default_rng(seed)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        model = PREDICTORS[name](links, periods)
        averaged = copy.deepcopy(model).eval().requires_grad_(False)
        update_average = get_ema_multi_avg_fn(model.averaging)
        validation = model.trials(links, periods, periods.validation, seed)
        optimiser = torch.optim.Adam(model.parameters(), model.learning_rate, fused=True)

        def run_epoch(first_unseen: int) -> None:
            for loss in model.losses(links.before(periods.edges[first_unseen]), rng):
                if not loss.isfinite():
                    raise FitError("Training diverged, so there is no result. Try another seed.")
                optimiser.zero_grad()
                (loss + model.sparsity * model.inputs.penalty()).backward()
                optimiser.step()
                update_average(list(averaged.parameters()), list(model.parameters()), None)

        curve: list[float] = []
        for epoch in range(epochs := epochs or model.epochs):
            run_epoch(periods.first_validation)
            curve.append(auc(validation, averaged.predict(links, validation)))
            progress((epoch + 1) / epochs)
            if curve[-1] >= max(curve) - AS_GOOD:
                best = copy.deepcopy(averaged.state_dict())
            if epoch - np.argmax(curve) >= model.patience:
                break
        model.load_state_dict(best)
        averaged.load_state_dict(best)
        for _ in range(model.further_epochs):
            run_epoch(periods.first_test)
    return averaged, curve


def compare(model: Predictor, links: Links, periods: Periods, seed: int) -> list[dict[str, Any]]:
    """AUC and average precision on the test periods, by predictor and by kind of negative."""
    rows = []
    for negatives in ("random", "historical"):
        trials = model.trials(links, periods, periods.test, seed, negatives == "historical")
        scores = {TITLES[model.name]: model.predict(links, trials), "EdgeBank": edge_bank(links, trials)}
        if isinstance(model, DySAT):
            scores["decayed counts with two-hop paths"] = decayed_counts(links, periods, trials, seed)
        for predictor, values in scores.items():
            measures = {"auc": auc(trials, values), "average_precision": average_precision(trials, values)}
            rows.append({"predictor": predictor, "negatives": negatives, **measures})
    return rows
