"""The model that scores and forecasts: the posterior mean, with what only helps prediction added after the graph."""

import math
from copy import deepcopy
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from tppnri.events import Events
from tppnri.events.namesakes import landmarks
from tppnri.inference.default.intensity import Intensity
from tppnri.inference.default.posterior import Posterior
from tppnri.inference.default.shapes import update_own_shapes, update_shared_shape
from tppnri.inference.default.sizes import CERTAIN
from tppnri.inference.default.term import COMMON, SELF, Term
from tppnri.inference.default.timescales import Timescales
from tppnri.ops.fitted import SparseWeights
from tppnri.ops.traces import TIMESCALES, Candidates

LEAST_EXPECTED_EVENTS = 0.01  # a pair that accounts for fewer is left out
LEAST_STARTS = 10  # sequences, to learn how they begin


def predictive_model(posterior: Posterior, events: Events) -> dict[str, Any]:
    """The fields of `Fit` that the op reads."""
    timescales, intensity = posterior.timescales, posterior.intensity
    excitation = deepcopy(posterior.excitation)
    if posterior.has_brief_sequences and (intensity.sequences > 1 or intensity.by_make is not None):
        intensity = _without_own_rates(excitation, intensity, timescales)
    start = None
    if len(events) >= LEAST_STARTS:
        intensity, start = _with_unseen_past(excitation, intensity, timescales)

    own = intensity.sequences > 1
    return {
        "weights": _weights([excitation, *posterior.terms[1:]], intensity, timescales),
        "message_weight": None,
        "update_gate": None,
        "log_base": intensity.shared.log().float(),
        "time_unit": timescales.time_unit,
        "sequence_labels": events.sequence_labels if own else (),
        "sequence_log_base": intensity.base_rates.T.log().float().contiguous() if own else None,
        "sequence_landmarks": landmarks(events) if own else None,
        "start_hidden": start,
    }


def _weights(terms: list[Term], intensity: Intensity, timescales: Timescales) -> SparseWeights:
    """A pair that both excites and inhibits is listed once. The source after the last type gives `common`."""
    types, keys, responses = intensity.data.num_types, [], []
    for term in terms:
        response = term.response
        expected = (intensity.data.exposure[term.source] * response).sum(-1)
        kept = expected * (intensity.shared[term.target] if term.inhibits else 1) >= LEAST_EXPECTED_EVENTS
        values = -response[kept] if term.inhibits else response[kept] / timescales.rate
        responses.append(torch.nn.functional.pad(values.float(), (TIMESCALES, 0) if term.inhibits else (0, TIMESCALES)))
        keys.append((term.source * types + term.target)[kept])
    pairs, places = torch.cat(keys).unique(return_inverse=True)
    joined = torch.zeros(len(pairs), 2 * TIMESCALES).index_add_(0, places, torch.cat(responses))
    source, target = pairs // types, pairs % types
    own, common = source < types, torch.zeros(types, 2 * TIMESCALES)
    common[target[~own]] = joined[~own]
    return SparseWeights(timescales.rate.float().repeat(2), source[own], target[own], joined[own], common)


def _without_own_rates(term: Term, intensity: Intensity, timescales: Timescales) -> Intensity:
    """Where sequences are brief, the next ones are new. Slow responses to their own past then stand in for rates."""
    credited = intensity.credited.sum(1, keepdim=True)
    intensity = replace(intensity, shrinkage=math.inf, credited=credited, by_make=None).with_better_base()
    for _ in range(2):
        intensity = update_own_shapes(term, term.kind == SELF, intensity, timescales)
        intensity = update_shared_shape(term, COMMON, intensity, timescales)
    return intensity


def _with_unseen_past(term: Term, intensity: Intensity, timescales: Timescales) -> tuple[Intensity, Tensor | None]:
    """Sequences that are cut from a running process begin excited. Returns the state that they begin in, if any.

    This waits until the graph is settled, or it would compete with the events that open every sequence.
    """
    data = intensity.data
    start = Term.start(False, Candidates.for_each(torch.full((data.num_types, 1), data.num_types)), data.counts)
    start.source += 1
    start.log_odds[:] = CERTAIN
    start.scale *= len(start.scale)  # so that the shape is that of an average type
    for _ in range(3):
        intensity = update_shared_shape(start, COMMON, intensity, timescales, timescales.atoms)
        if not start.shape.any():
            return intensity, None
        for kind in (COMMON, SELF):
            intensity = update_shared_shape(term, kind, intensity, timescales)
    return intensity, torch.nn.functional.pad(start.response / timescales.rate, (0, TIMESCALES)).float()
