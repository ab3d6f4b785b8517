"""Models with known parameters, and small event sets, for the tests of everything above the op."""

from functools import cache

import numpy as np
import torch

import tppnri
from tppnri import hawkes, ops
from tppnri.evidence import Evidence
from tppnri.inference.options import UNKNOWN
from tppnri.inference.result import MEASURES, Fit, pair_table
from tppnri.ops.fitted import SparseWeights
from tppnri.storage import Record

LABELS = ("a", "b", "c")
WEIGHTS = np.array([[0.2, 0.6, 0.0], [0.0, 0.0, 0.4], [0.0, 0.0, 0.1]])  # a -> b -> c
BASE_RATES = np.array([0.5, 0.1, 0.2])
DECAY = 2.0


def as_model(weights, graph, update_gate, log_base, time_unit, tick=0.0, inputs=(), **fit_fields):
    square = np.zeros((3, 3))
    measures = dict.fromkeys(MEASURES, square)
    pairs = pair_table(measures, square > 0, square, np.full((3, 3), UNKNOWN), square > 0)
    mask = np.isin(LABELS, inputs)
    fit = Fit(weights, graph, update_gate, log_base, time_unit, mask, pairs, square[0], square[0], 0.0, **fit_fields)
    summary = {"scored_events": 150, "observed_time": 100.0, "sequences": 5, "seed": 0, "fit_seconds": 0.0}
    summary |= {"events": 150, "types": 3, "warnings": []}
    evidence = Evidence({}, np.array([0.0, 20.0]), np.array([150]), [], None, [])
    model = tppnri.TPPNRI()
    model._record = Record(fit, LABELS, np.ones(3, int), tick, {"tick": tick}, {}, summary, evidence)
    return model


def hawkes_model(weights=WEIGHTS, base_rates=BASE_RATES, inhibition=0.0, time_unit=3.0, **options):
    """The default variant, set to a linear Hawkes process. With `inhibition`, c also holds a back."""
    response = torch.zeros(3, 3, 2)
    response[..., 0], response[2, 0, 1] = torch.tensor(weights), -inhibition
    op_weights = ops.DefaultWeights(torch.full((2,), DECAY * time_unit), response, torch.zeros(3, 2))
    log_base = torch.tensor(base_rates * time_unit).log().float()
    return as_model(SparseWeights.from_dense(op_weights), None, None, log_base, time_unit, **options)


def paper_model(slope=0.3, readout_scale=3.0, **options):
    """The paper variant with random weights, and the same graph."""
    torch.manual_seed(0)
    graph = torch.tensor(WEIGHTS > 0).float()
    weights = tppnri.nn.MessagePassingTPP(3, 8, "paper").op_parameters(graph)[0]
    weights = ops.PaperWeights(*(weight.detach().clone() for weight in weights))
    weights = weights._replace(slope=torch.full((3,), slope), readout=weights.readout * readout_scale)
    return as_model(weights, graph, torch.ones(3, 3), torch.tensor(BASE_RATES * 2).log().float(), 2.0, **options)


def hawkes_table(weights=WEIGHTS, sequences=20, end=30.0, seed=0):
    kernel = hawkes.Exponential(DECAY)
    table = hawkes.simulate(weights, BASE_RATES, end, sequences=sequences, kernel=kernel, seed=seed).events
    return table.assign(type=np.array(LABELS)[table["type"]])


def hawkes_events(weights=WEIGHTS, sequences=20, end=30.0, seed=0):
    return tppnri.read_events(hawkes_table(weights, sequences, end, seed), start=0, end=end).relabel(LABELS)


def hawkes_intensity(times, types, at):
    """[len(at), types], straight from the definition."""
    lags = np.asarray(at)[:, None] - times
    return BASE_RATES + np.where(lags > 0, DECAY * np.exp(-DECAY * np.abs(lags)), 0) @ WEIGHTS[types]


def quick_model(**parameters):
    return tppnri.TPPNRI(**{"variant": "paper", "epochs": 2, "hidden_size": 4, **parameters})


@cache
def trained_paper_model():
    return tppnri.TPPNRI(variant="paper", hidden_size=8).fit(hawkes_events(sequences=200))
