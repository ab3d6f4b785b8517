"""Which sources each target is fitted with."""

import torch
from torch import Tensor

from tppnri.inference.default.intensity import Intensity
from tppnri.ops.traces import NO_SOURCE

MOST_DENSE_TYPES = 512
CANDIDATES = 46  # with the target itself and the response to all events, three vectors of 16
SCREENED_AT_ONCE = 128


def score_timescales(intensity: Intensity, candidates: Tensor) -> Tensor:
    """[target, column, timescale]: by how many standard errors events exceed the model's in the wake of the source."""
    data = intensity.data
    found, squares = data.events.sums.collect(candidates, 1 / intensity.at_events)
    expected = data.exposure[candidates]
    # Where events are missing, they cannot show the variance that they would have had.
    typical = expected * (data.durations.sum() / (2 * data.counts))[:, None, None]
    variance = torch.where(found < expected, squares.maximum(typical), squares)
    return (found - expected) / (variance * intensity.dispersion[:, None, None] + 1e-20).sqrt()


def choose_candidates(intensity: Intensity, known: Tensor, inputs: Tensor, eligible: Tensor) -> tuple[Tensor, Tensor]:
    """Sources [target, column] in rising order, and their `score_timescales`. Among many types, only the likeliest.

    `known` is [target, source]: 0 leaves a pair out, and 1 keeps it in. `eligible` marks the timescales of edges.
    """
    types = intensity.data.num_types
    own = torch.arange(types)[:, None]
    if types <= MOST_DENSE_TYPES:
        sources = own.T.expand(types, -1)
    else:
        blocks = [block.expand(types, -1) for block in torch.arange(types).split(SCREENED_AT_ONCE)]
        promise = torch.cat([_promise(intensity, block, eligible) for block in blocks], 1)
        promise[known == 0], promise[known == 1] = -1, torch.inf
        width = max(CANDIDATES, int((known == 1).sum(1).max()) + 1)
        sources = promise.fill_diagonal_(torch.inf).topk(width).indices.sort().values
    barred = ((known.gather(1, sources) == 0) & (sources != own)) | inputs[:, None]
    candidates = torch.cat([sources, torch.full_like(own, types)], 1)
    candidates[:, :-1][barred] = NO_SOURCE
    return candidates, score_timescales(intensity, candidates)


def _promise(intensity: Intensity, sources: Tensor, eligible: Tensor) -> Tensor:
    """Shortfalls count half: drifting rates make many of them, and they would crowd out all else."""
    z_scores = score_timescales(intensity, sources)[..., eligible]
    return z_scores.amax(-1).maximum(-z_scores.amin(-1) / 2).float()
