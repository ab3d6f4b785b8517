"""The paper's measures of a fitted model."""

from dataclasses import replace

import numpy as np
import torch
from sklearn.metrics import f1_score, roc_auc_score

from tppnri import TPPNRI, Events
from tppnri.baselines import adm4
from tppnri.forecasting.scoring import log_likelihood

CUT_OFFS = 10


def adm4_at_its_best(events: Events) -> adm4.Setting:
    """Found with the truth in hand on the exponential benchmark: decay 1 in its own time, C 0.001 and rho 30,000."""
    return adm4.Setting(delay=1 / 20, penalty=1000 * events.num_types / events.num_scored, lasso_share=0.1)


def relation_matrix(model: TPPNRI) -> np.ndarray:
    """[source, target]: the first of probability, score and strength that the method has; 0 on the diagonal."""
    edges = model.edges()
    column = next(name for name in ("probability", "score", "strength") if name in edges and edges[name].notna().any())
    return model.matrix(column).fillna(0).to_numpy()


def between_types(matrix: np.ndarray) -> np.ndarray:
    return matrix[~np.eye(len(matrix), dtype=bool)]


def link_prediction(relation: np.ndarray, selected: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """`f1` follows the paper: the best of ten even cut-offs. `own_f1` is of the edges that the method selects."""
    values, chosen, true = map(between_types, (relation, selected, truth))
    cut_offs = np.linspace(values.min(), values.max(), CUT_OFFS, endpoint=False)
    f1, cut_off = max((f1_score(true, values > cut_off), cut_off) for cut_off in cut_offs)
    return {"f1": f1, "cut_off": cut_off, "own_f1": f1_score(true, chosen), "auc": roc_auc_score(true, values)}


def over_posterior_graphs(model: TPPNRI, events: Events, graphs: int) -> float:
    """The paper variant's log-likelihood per event, averaged over graphs of zeros and ones from its posterior."""
    process, generator = model._process, torch.Generator().manual_seed(0)
    drawn = (torch.bernoulli(process.fit.message_weight, generator=generator) for _ in range(graphs))
    fits = (replace(process.fit, message_weight=graph) for graph in drawn)
    return float(np.mean([log_likelihood(replace(process, fit=fit), events) for fit in fits]))
