"""The model that scores and forecasts: the posterior mean, with what only helps prediction added after the graph."""

import math
from copy import deepcopy
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from tppnri import ops
from tppnri.events import Events
from tppnri.events.namesakes import landmarks
from tppnri.inference.default.intensity import Intensity
from tppnri.inference.default.posterior import Posterior
from tppnri.inference.default.shapes import update_own_shapes, update_shared_shape
from tppnri.inference.default.sizes import CERTAIN
from tppnri.inference.default.term import COMMON, SELF, Term
from tppnri.inference.default.timescales import Timescales
from tppnri.ops.traces import TIMESCALES

LEAST_EXPECTED_EVENTS = 0.01  # a pair that accounts for fewer is left out
LEAST_STARTS = 10  # sequences, to learn how they begin


def predictive_model(posterior: Posterior, events: Events) -> dict[str, Any]:
    """The fields of `Fit` that the op reads."""
    timescales, intensity, types = posterior.timescales, posterior.intensity, events.num_types
    excitation = deepcopy(posterior.excitation)
    if posterior.has_brief_sequences and (intensity.sequences > 1 or intensity.by_make is not None):
        intensity = _without_own_rates(excitation, intensity, timescales)
    start = None
    if len(events) >= LEAST_STARTS:
        intensity, start = _with_unseen_past(excitation, intensity, timescales)

    response = torch.zeros(types + 1, types, 2 * TIMESCALES)
    for term in (excitation, *posterior.terms[1:]):
        expected = (intensity.data.exposure[term.candidates] * term.response).sum(-1)
        kept = expected * (intensity.shared[:, None] if term.inhibits else 1) >= LEAST_EXPECTED_EVENTS
        channels = response[..., TIMESCALES:] if term.inhibits else response[..., :TIMESCALES]
        values = -term.response if term.inhibits else term.response / timescales.rate
        channels[term.candidates[kept], kept.nonzero()[:, 0]] = values[kept].float()
    own = intensity.sequences > 1
    return {
        "weights": ops.DefaultWeights(timescales.rate.float().repeat(2), response[:types], response[types].clone()),
        "message_weight": response[:types].any(-1).float(),
        "update_gate": torch.zeros(types, types),
        "log_base": intensity.shared.log().float(),
        "time_unit": timescales.time_unit,
        "sequence_labels": events.sequence_labels if own else (),
        "sequence_log_base": intensity.base_rates.T.log().float().contiguous() if own else None,
        "sequence_landmarks": landmarks(events) if own else None,
        "start_hidden": start,
    }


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
    start = Term.start(False, torch.full((data.num_types, 1), data.num_types), data.counts)
    start.candidates += 1
    start.log_odds[:] = CERTAIN
    start.scale *= len(start.scale)  # so that the shape is that of an average type
    for _ in range(3):
        intensity = update_shared_shape(start, COMMON, intensity, timescales, timescales.atoms)
        if not start.shape.any():
            return intensity, None
        for kind in (COMMON, SELF):
            intensity = update_shared_shape(term, kind, intensity, timescales)
    return intensity, torch.nn.functional.pad(start.response[:, 0] / timescales.rate, (0, TIMESCALES)).float()
