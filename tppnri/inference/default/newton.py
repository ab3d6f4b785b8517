"""The local quadratic model of each target's log-likelihood, and safe steps along what it proposes."""

from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from tppnri.inference.default.intensity import Intensity
from tppnri.ops.traces import TIMESCALES, Block, Candidates

STEP_LENGTHS = (1.0, 0.7, 0.3, 0.1, 0.0)
# Sampled times add their own noise to the gradient of inhibition, so its evidence counts less: by their share
# among the samples and events, within these bounds.
LEAST_TRUST, TRUST_IN_SAMPLES = 0.01, 0.85


class Quadratic(NamedTuple):
    """Per target, with its base rates free to follow."""

    gradient: Tensor  # [F], as in `Moments`
    curvature: list[Block]
    exposure: Tensor  # [F]: the integrals of the features
    profile: Tensor  # [4, F]


def expand(
    intensity: Intensity,
    inhibits: bool,
    candidates: Candidates,
    mixing: Tensor,
    sizes: tuple[Tensor, Tensor] | None = None,
) -> Quadratic:
    """In the features that `mixing` makes of the candidates' traces; see `TraceSums.moments`."""
    events, shrinkage = intensity.data.events, intensity.shrinkage
    targets, owner = candidates.target.unique_consecutive(return_inverse=True)
    of_feature = candidates.target if mixing.dim() == 2 else targets.repeat_interleave(TIMESCALES)

    def mix(traces: Tensor) -> Tensor:
        if mixing.dim() == 2:
            return (traces * mixing).sum(1)
        return traces.new_zeros(len(targets), TIMESCALES).index_add_(0, owner, traces * mixing[:, None]).flatten()

    exposure = mix(intensity.data.exposure[candidates.source])
    at_events, trust = intensity.weights_of_excitation(), 1 / intensity.dispersion
    if inhibits:
        assert intensity.samples is not None
        samples = intensity.samples.counts
        trust = trust * (samples / (samples + intensity.data.counts + 1)).clamp(LEAST_TRUST, TRUST_IN_SAMPLES)
        sums = intensity.samples.moments(candidates, mixing, intensity.weights_of_inhibition(), shrinkage)
        gradient = sums.first - mix(events.collect(candidates, at_events.anchor)[0])
    else:
        sums = events.moments(candidates, mixing, at_events, shrinkage, sizes)
        gradient = sums.first - exposure
    curvature, prior_events = [], intensity.prior_events
    for target, feature, gram in sums.blocks:
        with_base = gram[:, :-1, -1:] / (gram[:, -1, -1] + prior_events[target]).sqrt()[:, None, None]
        matrix = gram[:, :-1, :-1].addcmul_(with_base, with_base.mT, value=-1).mul_(trust[target, None, None])
        curvature.append(Block(target, feature, matrix))
    trust = trust[of_feature]
    return Quadratic(trust * gradient, curvature, trust * exposure, trust * sums.profile)


def step_along(
    intensity: Intensity,
    inhibits: bool,
    candidates: Candidates,
    change: Tensor,
    slack: Tensor | float,
    jointly: bool = False,
) -> tuple[Intensity, Tensor]:
    """Adds as much of `change` [C, TIMESCALES] to a term as loses at most `slack` nats of each target's bound.

    The slack is what the priors may ask for. Returns the step length of each target, which is one for all `jointly`.
    """
    data, samples = intensity.data, intensity.samples
    at_events = data.events.respond(candidates, change)
    at_samples = samples.respond(candidates, change) if inhibits and samples else None
    integral = torch.zeros_like(intensity.shared)
    if not inhibits:
        integral.index_add_(0, candidates.target, (data.exposure[candidates.source] * change).sum(1))

    def moved(values: Tensor | None, by: Tensor | None, length: Tensor, target: Tensor) -> Tensor:
        assert values is not None and by is not None
        return (
            values + by if length.min() == 1 else length.float().index_select(0, target).mul_(by).add_(values)
        ).clamp_min_(0)

    length = torch.ones_like(intensity.shared)
    for shorter in (*STEP_LENGTHS[1:], None):
        if inhibits and samples:
            lowered = moved(intensity.lowered, at_events, length, data.events.target)
            between = moved(intensity.lowered_at_samples, at_samples, length, samples.target)
            tried = replace(intensity, lowered=lowered, lowered_at_samples=between).with_better_base()
        else:
            tried = intensity.with_added(moved(intensity.added, at_events, length, data.events.target))
            tried = tried.with_better_base()
        gain = (tried.bound - intensity.bound - length * integral) / intensity.dispersion
        failed = ~((gain.sum() if jointly else gain) >= -slack)
        if shorter is None or not failed.any():
            break
        length = torch.where(failed, shorter, length)
    return tried, length
