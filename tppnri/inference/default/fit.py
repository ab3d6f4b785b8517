"""From events to a `Fit` of the default variant."""

import math
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from scipy.special import expit

from tppnri import ranks
from tppnri.errors import InputError
from tppnri.events import Events
from tppnri.inference.default.candidates import Choice
from tppnri.inference.default.effects import summarise
from tppnri.inference.default.limits import refuse_if_too_large
from tppnri.inference.default.notices import find_notices
from tppnri.inference.default.observations import Observations
from tppnri.inference.default.posterior import OWN_SHAPES_FROM, Posterior
from tppnri.inference.default.predictive import predictive_model
from tppnri.inference.default.term import EDGE
from tppnri.inference.default.timescales import Timescales
from tppnri.inference.options import FitOptions, Progress, forward_backend
from tppnri.inference.pairs import PairValues, every_pair
from tppnri.inference.result import Fit, pair_table, too_few_events
from tppnri.inference.walk import log_likelihood

# Per phase (the training part, then all events): the most sweeps, and the changes below which a sweep is the last.
MOST_SWEEPS = 8, 12
SETTLED_EDGES = 0.05, 0.02  # a share of the edges
SETTLED_LIKELIHOOD = 5e-3, 2e-3  # nats per event
# A long log begins with a pilot phase on a small part. The early sweeps are cheap there, and among millions of events
# their errors would pass for misfits, which are costly to follow up.
PILOT, PILOT_EVENTS, PILOT_EVENTS_PER_TYPE, LARGEST_PILOT_SHARE = -1, 400_000, 4000, 0.3
STALLED = 3  # sweeps of a settled likelihood that end a phase, since doubtful edges in real logs never come to rest


@dataclass
class _Position:
    phase: int = 0
    sweeps: int = 0  # in this phase
    validation: float = 0.0
    curve: list[dict[str, float]] = field(default_factory=list)


def fit_default(train: Events, validation: Events, everything: Events, options: FitOptions, progress: Progress) -> Fit:
    """Runs on the CPU, where the seed only breaks ties. The posterior mean is what scores."""
    choice = Choice(options, everything.counts, everything.scored_counts)
    refuse_if_too_large(everything, choice)
    timescales, saved = Timescales(everything, options.max_lag), options.checkpoint.restore()
    parts = {0: train, 1: everything}
    if (share := max(PILOT_EVENTS, PILOT_EVENTS_PER_TYPE * train.num_types) / train.num_scored) <= LARGEST_PILOT_SHARE:
        parts |= _pilot(train, share, options)
    position = _Position(**saved["position"]) if saved else _Position(min(parts))
    data = Observations(parts[position.phase], timescales, options)
    progress(0.02, "screening sources" if choice.screens else "inferring edges")
    if saved:
        posterior = Posterior.from_state(saved["posterior"], data, timescales, choice)
    else:
        posterior = Posterior.start(data, timescales, choice)
    del data, saved

    while position.phase < 2:
        progress(
            0.1 + 0.5 * position.phase + 0.4 * position.sweeps / MOST_SWEEPS[position.phase > 0], "inferring edges"
        )
        if _sweep(posterior, position, options):
            if position.phase == 0:
                position.validation = _score(_result(posterior, position, train), validation, options)
                position.curve[-1]["validation"] = position.validation
            elif position.phase == PILOT:  # more events show more of it, so the search starts again
                posterior.inhibition = None
            if position.phase < 1:
                posterior.move_to(parts[position.phase + 1])
            position.phase, position.sweeps = position.phase + 1, 0
        if position.phase < 2 and ranks.count() > 1:  # unlike machines round differently, and would drift apart
            state = ranks.from_first(posterior.state())
            posterior = Posterior.from_state(state, posterior.intensity.data, timescales, choice)
        if position.phase < 2:  # a restored state is rounded differently until its next sweep
            options.checkpoint.offer(partial(dict, position=vars(position), posterior=posterior.state()))
    return _result(posterior, position, everything)


def _pilot(train: Events, share: float, options: FitOptions) -> dict[int, Events]:
    """Nothing if the events are so uneven that the part has too few of them."""
    try:
        part = train.split(1 - share, options.seed)[0]
    except InputError:
        return {}
    return {PILOT: part} if part.scored_counts[~options.inputs].sum() >= PILOT_EVENTS / 10 else {}


def _sweep(posterior: Posterior, position: _Position, options: FitOptions) -> bool:
    """Returns whether this sweep ends its phase."""
    before, likelihood = [term.probability for term in posterior.terms], posterior.log_likelihood()
    posterior.sweep()
    position.sweeps += 1
    after, objective = [term.probability for term in posterior.terms], posterior.log_likelihood()
    position.curve.append({"step": posterior.sweeps, "objective": objective - math.log(posterior.timescales.time_unit)})

    phase = max(position.phase, 0)
    if position.sweeps >= min(MOST_SWEEPS[phase], options.epochs or math.inf):
        return True
    if posterior.sweeps <= OWN_SHAPES_FROM or len(before) != len(after) or position.sweeps < 2:
        return False
    recent = [row["objective"] for row in position.curve[-position.sweeps :][-STALLED - 1 :]]
    if len(recent) > STALLED and np.abs(np.diff(recent)).max() <= SETTLED_LIKELIHOOD[phase]:
        return True
    moved = sum(
        float((new - old)[term.kind == EDGE].abs().sum())
        for term, new, old in zip(posterior.terms, after, before, strict=True)
    )
    edges = sum(float(new[term.kind == EDGE].sum()) for term, new in zip(posterior.terms, after, strict=True))
    return moved <= SETTLED_EDGES[phase] * (edges + 5) and abs(objective - likelihood) <= SETTLED_LIKELIHOOD[phase]


def _score(fit: Fit, events: Events, options: FitOptions) -> float:
    return log_likelihood(fit.for_sequences(events), events, options.seed, forward_backend(options.backend))


def _result(posterior: Posterior, position: _Position, events: Events) -> Fit:
    options, time_unit = posterior.options, posterior.timescales.time_unit
    listed = _listed_pairs(posterior)
    effects, self_strength, lasting = summarise(posterior, listed)
    measures = {name: values.numpy() for name, values in effects._asdict().items()}
    log_odds, too_few = measures.pop("log_odds"), too_few_events(events, listed)
    # Pairs without data were not fitted. They keep the odds of an average pair, but are never selected.
    edges, pairs = (log_odds > 0).sum() + 1, posterior.excitation.priors[EDGE].pairs + 2 * events.num_types
    log_odds[too_few] = min(math.log(edges / pairs), -0.1)
    measures.update(probability=expit(log_odds), delay=measures["delay"] * time_unit)
    return Fit(
        **predictive_model(posterior, events),
        inputs=options.inputs,
        pairs=pair_table(measures, log_odds > 0, log_odds, options.known(*listed), too_few, listed),
        base_rate=np.where(options.inputs, np.nan, posterior.intensity.shared.numpy() / time_unit),
        self_strength=np.where(options.inputs, np.nan, self_strength.numpy()),
        log_likelihood=position.validation,
        curve=position.curve,
        notices=find_notices(posterior, lasting, int((log_odds > 0).sum())),
    )


def _listed_pairs(posterior: Posterior) -> tuple[np.ndarray, np.ndarray]:
    """All pairs or, after a screen, those that were fitted or pinned."""
    types = posterior.excitation.types
    if not posterior.choice.screens:
        source, target = np.broadcast_arrays(*every_pair(types))
        return source.ravel(), target.ravel()
    listed = PairValues(types, 0).updated(*posterior.options.pins.listed, 1)
    for term in posterior.terms:
        listed = listed.updated(*term.edge_pairs, 1)
    return listed.listed
