"""What a fit so far says for each pair's place among the candidates, when they are screened again."""

import math

import numpy as np
import torch
from torch import Tensor

from tppnri.inference.default.leaks import measure_leaks
from tppnri.inference.default.neighbours import edges_of_neighbours
from tppnri.inference.default.prior import COUPLING
from tppnri.inference.default.term import EDGE, Term
from tppnri.inference.default.timescales import Timescales
from tppnri.inference.pairs import PairValues

OCCAM_FACTOR = 2.0  # nats: by about this much a Bayes factor falls short of the likelihood at the best size


def head_starts(terms: list[Term], timescales: Timescales, counts: Tensor) -> PairValues:
    """In nats. The first term is the excitation."""
    excitation, edge = terms[0], terms[0].kind == EDGE
    starts, clear = PairValues(excitation.types, 0.0), math.log(excitation.types)

    def raised(source: np.ndarray, target: np.ndarray, nats: np.ndarray) -> PairValues:
        return starts.updated(source, target, np.maximum(nats, starts.at(source, target)))

    for term in terms:
        # A few close coincidences have a small z-score, but a large Bayes factor.
        factor = term.log_odds - term.priors[EDGE].log_odds + OCCAM_FACTOR
        starts = raised(*term.edge_pairs, (term.z_score.relu() ** 2 / 2).maximum(factor)[term.kind == EDGE].numpy())
    # Each target keeps the pair that would leak most. Without silent ones, a few true edges would pass for a leak.
    for cause in measure_leaks(excitation, timescales, counts).causes[COUPLING + 1 :] if edge.any() else ():
        leak = torch.zeros_like(excitation.size).masked_scatter_(edge, cause)
        starts = raised(*excitation.edge_pairs, clear * ((excitation.places(-leak) == 0) & (leak > 0))[edge].numpy())
    if excitation.structure is not None:
        alike = edges_of_neighbours(
            *excitation.edge_pairs, excitation.probability[edge].numpy(), excitation.types
        ).tocoo()
        starts = starts.updated(alike.row, alike.col, starts.at(alike.row, alike.col) + clear * alike.data)
    return starts
