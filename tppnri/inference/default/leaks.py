"""What the rest of the graph may leak into a pair that is no edge.

A parent that was not logged, or fell in the same tick, ties its children and its own parent together. Clocks that
disagree, and episodes that repeat, give an edge an echo in the other direction.
"""

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from tppnri.inference.default.prior import LEAST_CONTRAST, Leaks
from tppnri.inference.default.term import EDGE, Term
from tppnri.inference.default.timescales import Timescales

ROUTES_PER_TARGET = 16
POWER = 8  # a sum of such powers is close to its largest term, and is a matrix product


def measure_leaks(term: Term, timescales: Timescales, counts: Tensor) -> Leaks:
    """For the EDGE columns of the excitation, in their order."""
    edge, types = term.kind == EDGE, len(counts)
    source, target = term.edge_pairs
    # The same misfit, spread over a wider response, has more mass.
    widening = (timescales.width(term.shape) / timescales.width(term.shared[EDGE])).clamp_min(1).sqrt()
    size = term.size * term.scale / widening * edge
    count = counts.clamp_min(1).numpy()

    def matrix(values: np.ndarray) -> csr_array:
        kept = values > 0
        return csr_array((values[kept], (source[kept], target[kept])), (types, types))

    strongest = term.places(-size) < ROUTES_PER_TARGET
    powers = (size * strongest)[edge].numpy() ** POWER
    chains = (matrix(powers) @ matrix(powers))[source, target]
    forks = (matrix(powers).T @ matrix(powers * count[source] ** POWER)).tocsr()[source, target] / count[
        source
    ] ** POWER
    reverse = matrix(size[edge].numpy())[target, source] * count[target] / count[source]
    weaker = reverse > size[edge].numpy()
    returns = matrix(term.probability[edge].numpy())[target, source] * weaker
    unanswered = matrix(np.ones(len(source)))[target, source] == 0
    unlisted = term.probability[edge].numpy() @ unanswered if term.priors[EDGE].pairs > len(source) else 0

    wide, top = widening[edge], size[edge].topk(min(types, len(source))).values
    route, echo = torch.from_numpy((chains + forks) ** (1 / POWER)), torch.from_numpy(reverse * weaker)
    ceiling = wide * top.mean() / LEAST_CONTRAST
    scale = term.scale[edge]
    strong = float((size[edge] / scale).topk(len(top)).values.clamp_min(1e-5).log().mean())
    causes = torch.stack([wide, wide * route, echo]) / scale
    hidden = (timescales.tick / timescales.width(term.shared[EDGE])).clamp_max(1)
    return Leaks(causes, hidden * causes[1], ceiling / scale, torch.from_numpy(returns), float(unlisted), strong)
