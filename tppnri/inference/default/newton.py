"""The local quadratic model of each target's log-likelihood, and safe steps along what it proposes."""

from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from tppnri.inference.default.intensity import Intensity

STEP_LENGTHS = (1.0, 0.7, 0.3, 0.1, 0.0)
# Sampled times add their own noise to the gradient of inhibition, so its evidence counts less: by their share
# among the samples and events, within these bounds.
LEAST_TRUST, TRUST_IN_SAMPLES = 0.01, 0.85


class Quadratic(NamedTuple):
    """Per target, with its base rates free to follow."""

    gradient: Tensor  # [types, F]
    curvature: Tensor  # [types, F, F]
    exposure: Tensor  # [types, F]: the integrals of the features
    profile: Tensor  # as in `Moments`


def expand(
    intensity: Intensity, inhibits: bool, candidates: Tensor, mixing: Tensor, sizes: tuple[Tensor, Tensor] | None = None
) -> Quadratic:
    """In the features that `mixing` makes of the candidates' traces; see `TraceSums.moments`."""
    events, shrinkage = intensity.data.events, intensity.shrinkage

    def mix(traces: Tensor) -> Tensor:
        return (traces * mixing).sum(2) if mixing.dim() == 3 else (traces * mixing[..., None]).sum(1)

    exposure = mix(intensity.data.exposure[candidates])
    at_events, trust = intensity.weights_of_excitation(), 1 / intensity.dispersion[:, None]
    if inhibits:
        assert intensity.samples is not None
        samples = intensity.samples.counts
        trust = trust * (samples / (samples + intensity.data.counts + 1)).clamp(LEAST_TRUST, TRUST_IN_SAMPLES)[:, None]
        sums = intensity.samples.moments(candidates, mixing, intensity.weights_of_inhibition(), shrinkage)
        gradient = sums.first - mix(events.collect(candidates, at_events.anchor)[0])
    else:
        sums = events.moments(candidates, mixing, at_events, shrinkage, sizes)
        gradient = sums.first - exposure
    with_base = sums.gram[:, :-1, -1:] / (sums.gram[:, -1, -1] + intensity.prior_events).sqrt()[:, None, None]
    curvature = sums.gram[:, :-1, :-1].addcmul_(with_base, with_base.mT, value=-1)
    return Quadratic(
        trust * gradient, curvature.mul_(trust[..., None]), trust * exposure, trust[..., None] * sums.profile
    )


def step_along(
    intensity: Intensity,
    inhibits: bool,
    candidates: Tensor,
    change: Tensor,
    slack: Tensor | float,
    jointly: bool = False,
) -> tuple[Intensity, Tensor]:
    """Adds as much of `change` [types, K, TIMESCALES] to a term as loses at most `slack` nats of each target's bound.

    The slack is what the priors may ask for. Returns the step length of each target, which is one for all `jointly`.
    """
    data, samples = intensity.data, intensity.samples
    at_events = data.events.respond(candidates, change)
    at_samples = samples.respond(candidates, change) if inhibits and samples else None
    integral = 0.0 if inhibits else (data.exposure[candidates] * change).sum((1, 2))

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
