"""The whole posterior, and the sweep that improves each of its parts in turn."""

import math
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from tppnri.events import Events
from tppnri.inference.default.candidates import Choice, score_timescales
from tppnri.inference.default.head_starts import head_starts
from tppnri.inference.default.intensity import Intensity
from tppnri.inference.default.observations import Observations
from tppnri.inference.default.shapes import MANY_TYPES, update_own_shapes, update_shared_shape
from tppnri.inference.default.shared_rate import shared_rate_from
from tppnri.inference.default.sizes import CERTAIN, Beliefs, Stage, update_sizes
from tppnri.inference.default.term import COMMON, EDGE, SELF, Term
from tppnri.inference.default.timescales import Timescales
from tppnri.ops.traces import Candidates

# The sweeps from which on each refinement is in use.
LEAKS_FROM, STRUCTURE_FROM, OWN_SHAPES_FROM = 2, 2, 3
# In standard errors: a size from which a shape can be learned, and a misfit at one timescale that calls for it.
CLEAR_SIZE, CLEAR_MISFIT = 6.0, 4.0
# A shortfall of events that starts the search for inhibition, and one that puts a pair on its list.
CLEAR_SHORTFALL, SOME_SHORTFALL = -4.5, -2.0
BRIEF = 0.1, 5.0  # events per type and sequence: too few for precise rates of their own, but enough to show a make
MANY_SEQUENCES = 50
NOTABLE_COMMON_SHARE = 0.15
MOST_INHIBITORS = 12
DEEPEST_INHIBITION = 40.0  # nats: the data may allow any depth, but one stray event would then cost dearly
FALSE_ALARM = 0.2  # the search ends if no pair is this likely to inhibit


class Posterior:
    def __init__(
        self, timescales: Timescales, choice: Choice, excitation: Term, intensity: Intensity, sweeps: int = 0
    ) -> None:
        self.timescales, self.choice, self.options, self.intensity = timescales, choice, choice.options, intensity
        self.excitation, self.sweeps = excitation, sweeps
        self.inhibition: Term | None = None
        self.seeks_inhibition = True

    @classmethod
    def start(cls, data: Observations, timescales: Timescales, choice: Choice) -> "Posterior":
        """Fits what is no edge first: base rates, each type's effect on itself, and what all types share."""
        types, counts = torch.arange(data.num_types), torch.tensor(choice.counts).double()
        term = Term.start(
            False, Candidates.for_each(torch.stack([types, torch.full_like(types, len(types))], 1)), counts
        )
        term.share(SELF, timescales.exponentials.mean(0))
        if len(types) < MANY_TYPES:
            term.shared_rate_from = shared_rate_from(data, timescales)
        # Self-excitation and edges together can mimic a shared rate, so whichever the counts suggest goes first.
        shared = term.shared_rate_from == 0
        term.size[term.kind == SELF], term.log_odds[:] = 0.02 if shared else 0.3, CERTAIN
        intensity = term.written_into(Intensity.constant(data)).with_better_base(3)
        for kind in (COMMON,) * 4 * shared + (SELF, SELF, COMMON, SELF, COMMON, SELF, COMMON):
            intensity = update_shared_shape(term, kind, intensity, timescales)

        full = Term.start(False, choice.candidates(intensity, timescales), counts)
        z_scores = score_timescales(intensity, full.candidates)
        full.shared_rate_from = term.shared_rate_from
        excess = (z_scores[full.kind == EDGE].clamp_min(0) ** 2 - 4).clamp_min(0).sum(0) + 1e-3
        excess *= timescales.of_edges
        full.share(EDGE, excess / excess.sum() @ timescales.exponentials)
        full.priors[EDGE] = replace(full.priors[EDGE], pairs=max(choice.open_pairs, 1))
        for kind in (SELF, COMMON):
            full.share(kind, term.shared[kind])
        full.size[full.kind == SELF] = term.size[term.kind == SELF].max().clamp_min(0.02)
        return cls(timescales, choice, full, _find_sizes(full, intensity))

    @property
    def terms(self) -> list[Term]:
        return [self.excitation, *([self.inhibition] if self.inhibition else [])]

    def log_likelihood(self) -> float:
        """Per event, at the posterior mean, in the timescales' unit."""
        data, term = self.intensity.data, self.excitation
        integral = (data.exposure[term.source] * term.response).sum()
        return float((self.intensity.bound.sum() - integral) / data.counts.sum())

    def move_to(self, events: Events) -> None:
        """Goes on with other events, once the present ones have left the memory."""
        before, self.seeks_inhibition = self.state()["base"], True
        mean_rate = self.intensity.data.counts / self.intensity.data.durations.sum()
        del self.intensity
        data = Observations(events, self.timescales, self.options)
        intensity = Intensity.constant(data, own_rates=before["credited"].shape[1] > 1)
        if intensity.sequences > 1:
            intensity = replace(intensity, shrinkage=before["shrinkage"])
        # A type's new events are its base rate's until shown otherwise, or edges would rush in to explain them.
        self.intensity = intensity = replace(intensity, shared=before["shared"] + (intensity.shared - mean_rate).relu())
        self._rewrite()
        self.intensity = self.intensity.with_better_base(8 if intensity.sequences > 1 else 3)
        if before["by_make"] is not None:
            self.intensity = self.intensity.with_better_makes()
        if self.choice.screens:
            self._screen_again()

    def _screen_again(self) -> None:
        """What the edges explain no longer crowds out the rest, and sources that came to nothing make room."""
        found = head_starts(self.terms, self.timescales, self.intensity.data.source_counts)
        candidates = self.choice.candidates(self.intensity, self.timescales, found)
        self.excitation = self.excitation.with_candidates(candidates, torch.tensor(self.choice.counts).double())
        self._rewrite()
        self.intensity = self.intensity.with_better_base()

    def sweep(self) -> None:
        """Depends on nothing but `state()` and the events, so that a resumed fit goes the same way."""
        self._rewrite()
        self._update(
            self.excitation, Stage(self.sweeps >= LEAKS_FROM, self.sweeps >= STRUCTURE_FROM, self.choice.screens)
        )
        if self.has_brief_sequences:
            self.intensity = self.intensity.with_better_makes()
        if self.sweeps >= 1:
            self.intensity = self.intensity.with_better_shrinkage()
        if self.sweeps >= LEAKS_FROM:
            z_scores = score_timescales(self.intensity, self.excitation.candidates)
            if self.sweeps >= OWN_SHAPES_FROM:
                self._refine(self.excitation, z_scores.amax(-1) > CLEAR_MISFIT)
            if self.inhibition is None and self.seeks_inhibition:
                self._look_for_inhibition(z_scores)
        if self.inhibition is not None:
            settled = bool((self.inhibition.precision >= 0).all())
            self._update(self.inhibition, Stage())
            if settled:
                self._refine(self.inhibition, False)
            self.inhibition.size.clamp_max_(DEEPEST_INHIBITION)
            if (
                self.inhibition.probability.max() < FALSE_ALARM
                and self.inhibition.z_score.max() < -self._clear_shortfall
            ):
                self.inhibition, self.seeks_inhibition = None, False
                self.intensity = replace(self.intensity, lowered=None, samples=None, lowered_at_samples=None)
        self.sweeps += 1

    @property
    def common_share(self) -> float:
        """Of the events: those that answer to events of any type."""
        data, term = self.intensity.data, self.excitation
        return float((term.response[term.kind == COMMON] @ data.exposure[data.num_types]).sum() / data.counts.sum())

    @property
    def rhythm_width(self) -> float:
        """Under a shared rhythm, every type falls short after every other. This is the timescale from which it does."""
        shared = self.common_share >= NOTABLE_COMMON_SHARE
        return float(self.timescales.width(self.excitation.shared[COMMON])) if shared else torch.inf

    @property
    def has_brief_sequences(self) -> bool:
        data = self.intensity.data
        return len(data.durations) >= MANY_SEQUENCES and BRIEF[0] <= data.events_per_cell < BRIEF[1]

    @property
    def _clear_shortfall(self) -> float:
        """A screen brings up the deepest that chance makes among all pairs."""
        by_chance = math.sqrt(2 * math.log(self.excitation.priors[EDGE].pairs)) + 0.5
        return min(CLEAR_SHORTFALL, -by_chance) if self.choice.screens else CLEAR_SHORTFALL

    def _update(self, term: Term, stage: Stage) -> None:
        is_control = torch.from_numpy(self.choice.controls.at(*term.candidates) > 0) & (term.kind == EDGE)
        beliefs = Beliefs(self._stated(term), self._rival(term), is_control & (not term.inhibits))
        self.intensity = update_sizes(term, self.intensity, self.timescales, beliefs, stage)
        for kind in (EDGE, SELF, COMMON):
            self.intensity = update_shared_shape(term, kind, self.intensity, self.timescales)

    def _refine(self, term: Term, misfit: Tensor | bool) -> None:
        chosen = term.has_own_shape | (term.z_score > CLEAR_SIZE) | misfit
        self.intensity = update_own_shapes(term, chosen, self.intensity, self.timescales)

    def pinned(self, term: Term) -> Tensor:
        return (term.kind == EDGE) & torch.from_numpy(self.options.pins.at(*term.candidates) == 1)

    def _stated(self, term: Term) -> Tensor:
        """The user's prior log odds of each column, or NaN. A pinned edge excites, unless it is seen to inhibit."""
        stated, edge = torch.full_like(term.size, torch.nan), term.kind == EDGE
        stated[edge] = torch.from_numpy(self.options.prior.at(*term.edge_pairs)).logit()
        pinned = self.pinned(term)
        stated[pinned] = (
            0.0 if term.inhibits else torch.where(term.z_score[pinned] > SOME_SHORTFALL, CERTAIN, 0).double()
        )
        return stated

    def _rival(self, term: Term) -> Tensor:
        if self.inhibition is None:
            return torch.zeros_like(term.size)
        other = self.excitation if term.inhibits else self.inhibition
        same = other.find(*term.candidates)
        # Each is charged by the one with the stronger evidence, so that the two do not take turns.
        return other.probability[same] * ((same >= 0) & (other.z_score[same] > term.z_score) & (term.kind == EDGE))

    def _look_for_inhibition(self, z_scores: Tensor) -> None:
        excitation, timescales = self.excitation, self.timescales
        # A shortfall that lasts about as long as a sequence is a difference between sequences.
        shortfall, deepest = z_scores.min(-1)
        width = 1 / timescales.rate[deepest]
        shortfall *= (width <= timescales.sequence_length / 8) & (excitation.kind != COMMON)
        plausible = timescales.of_edges[deepest] & (width < self.rhythm_width)
        shortfall *= plausible | ((excitation.kind == SELF) & (width >= timescales.narrowest))
        if shortfall.min() >= self._clear_shortfall:
            return
        shortfall *= (excitation.kind == SELF) | (shortfall < SOME_SHORTFALL + self._clear_shortfall - CLEAR_SHORTFALL)
        place = excitation.places(shortfall)
        listed = ((shortfall < SOME_SHORTFALL) & (place < MOST_INHIBITORS)).nonzero()[:, 0]
        listed = listed[(excitation.target * MOST_INHIBITORS + place)[listed].argsort()]
        candidates = Candidates(excitation.source[listed], excitation.target[listed])
        term = self.inhibition = Term.start(True, candidates, torch.ones(excitation.types))
        for kind in (EDGE, SELF):
            excess = (z_scores[(excitation.kind == kind) & (shortfall < 0)].clamp_max(0) ** 2 - 4).clamp_min(0).sum(0)
            shape = timescales.exponentials[excess.argmax()]
            term.share(kind, shape / term.norm(timescales, shape))
        self._rewrite()

    def _rewrite(self) -> None:
        """Computes the intensity afresh from the terms."""
        intensity = self.intensity
        if self.inhibition is not None and intensity.samples is None:
            targets = self.inhibition.target.unique()
            intensity = replace(intensity, samples=intensity.data.sample(targets))
        for term in self.terms:
            intensity = term.written_into(intensity)
        self.intensity = intensity

    def state(self) -> dict[str, Any]:
        base = {name: getattr(self.intensity, name) for name in ("shared", "shrinkage", "credited", "by_make")}
        return {
            "sweeps": self.sweeps,
            "terms": [term.state() for term in self.terms],
            "base": base,
            "seeks_inhibition": self.seeks_inhibition,
        }

    @classmethod
    def from_state(
        cls, state: dict[str, Any], data: Observations, timescales: Timescales, choice: Choice
    ) -> "Posterior":
        excitation, *rest = map(Term.from_state, state["terms"])
        posterior = cls(
            timescales, choice, excitation, replace(Intensity.constant(data), **state["base"]), state["sweeps"]
        )
        posterior.inhibition, posterior.seeks_inhibition = rest[0] if rest else None, state["seeks_inhibition"]
        posterior._rewrite()
        return posterior


def _find_sizes(term: Term, intensity: Intensity, steps: int = 5) -> Intensity:
    """Expectation-maximisation finds sizes of any magnitude in a few steps, where Newton's method only doubles them."""
    data, edge = intensity.data, term.kind == EDGE
    of_sources = term.total(torch.nn.functional.pad(data.source_counts, (0, 1))[term.source]).clamp_min(1)
    term.size = torch.where(edge, 0.3 * (data.counts / of_sources)[term.target] / term.scale, term.size)
    exposure = (data.exposure[term.source] * term.shape).sum(-1).clamp_min(1e-20)
    for _ in range(steps):
        intensity = term.written_into(intensity).with_better_base(1)
        found = (data.events.collect(term.candidates, intensity.weights_of_excitation().slope)[0] * term.shape).sum(-1)
        term.size = torch.where(term.kind == COMMON, term.size, term.size * found.clamp_min(0) / exposure)
    term.size_if_edge = term.size.clamp_min(0.01)
    return term.written_into(intensity).with_better_base()
