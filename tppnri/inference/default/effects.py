"""What the posterior says about each pair, in the terms of edges.csv."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from tppnri.inference.default.posterior import Posterior
from tppnri.inference.default.sizes import CERTAIN, COLUMNS_AT_ONCE
from tppnri.inference.default.term import EDGE, SELF, Term
from tppnri.inference.default.timescales import Timescales

INTERVAL = 1.96  # standard deviations, for 95%
# An effect is no edge if it touches under 1% of the source's events and of the target's, repeats aside. In a graph
# whose strongest edges are that weak, the bar is a share of theirs.
NEGLIGIBLE, OF_STRONGEST = 0.01, 1 / 8
# An effect that lasts for this share of a sequence cannot be told from sharing the sequence. The second share is
# enough for one that also lasts several times as long as the others.
LASTING, FAIRLY_LASTING, SEVERAL = 1 / 4, 1 / 10, 4


class Effects(NamedTuple):
    """Per pair, or per column. Delays are in the timescales' unit."""

    log_odds: Tensor
    strength: Tensor
    strength_low: Tensor
    strength_high: Tensor
    delay: Tensor


class Summary(NamedTuple):
    pairs: Effects
    self_strength: Tensor
    lasting_pairs: int  # that would be edges but for LASTING


def summarise(posterior: Posterior, pairs: tuple[np.ndarray, np.ndarray]) -> Summary:
    """For the given sources and targets."""
    by_term = [_of_columns(posterior, term) for term in posterior.terms]
    types = posterior.excitation.types
    self_strength, lasting, listed = torch.zeros(types, dtype=torch.float64), 0, []
    for term, effects in zip(posterior.terms, by_term, strict=True):
        self_strength += term.total(torch.where(term.kind == SELF, effects.strength * term.probability, 0).nan_to_num())
        log_odds = _beyond_negligible(posterior, term, effects)
        wide = _is_lasting(posterior.timescales, term)
        lasting += int((wide & (log_odds > 0) & (term.kind == EDGE)).sum())
        if term.inhibits:
            wide |= posterior.timescales.width(term.shape) >= posterior.rhythm_width
        # Such a pair keeps the odds that it had before any evidence.
        log_odds = torch.where(wide, log_odds.clamp_max(-torch.tensor(types).log()), log_odds)
        listed.append(_at_pairs(term, effects._replace(log_odds=log_odds), pairs))
    return Summary(listed[0] if len(listed) == 1 else _combine(*listed), self_strength, lasting)


def _is_lasting(timescales: Timescales, term: Term) -> Tensor:
    width, usual = (timescales.width(shape) / timescales.sequence_length for shape in (term.shape, term.shared[EDGE]))
    return (width > (SEVERAL * usual).clamp(FAIRLY_LASTING, LASTING)) & (timescales.max_lag == torch.inf)


def _of_columns(posterior: Posterior, term: Term) -> Effects:
    """If there is an edge, with its size taken as log-normal."""
    spread = (term.variance_if_edge / term.size_if_edge**2 + term.shape_variance).log1p().sqrt()
    low, high = (term.size_if_edge * torch.exp(side * INTERVAL * spread - spread**2 / 2) for side in (-1, 1))
    timescales, intensity = posterior.timescales, posterior.intensity
    lags, lengths, decays = timescales.lag_grid()
    lengths = lengths * (lags < _horizons(posterior)[:, None])  # [source, lag]
    if not term.inhibits:
        mass, moment = ((term.shape * (x @ decays.T)[term.source]).sum(-1) for x in (lengths, lengths * lags))
        return Effects(term.log_odds, term.size_if_edge * mass, low * mass, high * mass, moment / mass)

    # One more source event takes a share of the base rate that its own inhibition has not yet lowered. That rate
    # follows from the lowered one that is seen in the wake of source events.
    assert intensity.samples is not None
    seen = (intensity.samples.collect(term.candidates, intensity.base_at_samples)[0] * term.shape).sum(-1)
    sizes, effects = torch.stack([term.size_if_edge, high, low]), term.size.new_zeros(4, *term.size.shape)
    for at in torch.arange(len(seen)).split(COLUMNS_AT_ONCE):
        shape, source = term.shape[at], term.source[at]
        profile, reached, mass = (shape @ decays).clamp_min(0), lengths[source], timescales.mass(shape)
        source_events = (intensity.data.exposure[source] * shape).sum(-1) / mass
        lowered = (profile * torch.expm1(-term.size[at][:, None] * profile) * reached).sum(-1)
        taken = -torch.expm1(-sizes[:, at, None] * profile) * reached
        effects[:3, at] = -seen[at] / (source_events * (mass + lowered)) * taken.sum(-1)
        effects[3, at] = taken[0] @ lags / taken[0].sum(-1)
    return Effects(term.log_odds, *effects)


def _horizons(posterior: Posterior) -> Tensor:
    """Per source, the lag up to which effects count: windows that end soon after its events show no later ones."""
    data, rate = posterior.intensity.data, posterior.timescales.rate
    counts = torch.nn.functional.pad(data.source_counts, (0, 2))
    unseen = data.exposure * rate < 0.5 * counts[:, None]
    return torch.where(unseen, 1 / rate, torch.inf).amin(1)


def _beyond_negligible(posterior: Posterior, term: Term, effects: Effects) -> Tensor:
    """The log odds of an edge that is also large enough to matter."""
    data, excitation, edge = posterior.intensity.data, posterior.excitation, term.kind == EDGE
    source = term.source.clamp_max(data.num_types - 1)
    fresh = (1 - excitation.total(excitation.size * (excitation.kind == SELF))).clamp(0.05, 1)
    reach = (1 / fresh[source]).maximum(data.source_counts[source] / (data.counts.clamp_min(1) * fresh)[term.target])
    strongest = (
        excitation.size_if_edge * excitation.scale * (excitation.kind == EDGE) * (excitation.probability > 0.9)
    ).max()
    least = min(NEGLIGIBLE, OF_STRONGEST * float(strongest)) if strongest > 0 else NEGLIGIBLE

    low, high = ((bound.abs() * reach / least).clamp_min(1e-100).log() for bound in effects[2:4])
    margin = (low + high) * INTERVAL / ((high - low).abs() + 1e-3)
    likely = logsigmoid(term.log_odds) + torch.special.log_ndtr(margin)
    unlikely = torch.logaddexp(logsigmoid(-term.log_odds), logsigmoid(term.log_odds) + torch.special.log_ndtr(-margin))
    return torch.where(edge, (likely - unlikely).nan_to_num(-CERTAIN), -CERTAIN)


def _at_pairs(term: Term, columns: Effects, pairs: tuple[np.ndarray, np.ndarray]) -> Effects:
    blanks, column = [-CERTAIN, *[torch.nan] * 4], term.find(*pairs)
    return Effects(*(torch.where(column < 0, blank, x[column]) for x, blank in zip(columns, blanks, strict=True)))


def _combine(excitation: Effects, inhibition: Effects) -> Effects:
    """A pair is an edge if either term has one. The likelier term describes it, or both if both are likely."""
    neither = logsigmoid(-excitation.log_odds) + logsigmoid(-inhibition.log_odds)
    either = torch.logaddexp(
        logsigmoid(excitation.log_odds), logsigmoid(-excitation.log_odds) + logsigmoid(inhibition.log_odds)
    )
    inhibits = inhibition.log_odds > excitation.log_odds.clamp_max(0)
    excites = ~inhibits | (excitation.log_odds > 0)

    def total(excited: Tensor, inhibited: Tensor) -> Tensor:
        return torch.where(excites, excited, 0) + torch.where(inhibits, inhibited, 0)

    sizes = excitation.strength.abs(), inhibition.strength.abs()
    delay = total(sizes[0] * excitation.delay, sizes[1] * inhibition.delay) / total(*sizes)
    strength, low, high = map(total, excitation[1:4], inhibition[1:4])
    return Effects(either - neither, strength, low, high, delay)
