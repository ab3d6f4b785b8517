"""From events to a `Fit` of the default variant."""

import math
from dataclasses import dataclass, field

import numpy as np
import torch
from scipy.special import expit

from tppnri.errors import InputError, Notice
from tppnri.events import Events
from tppnri.inference.default.effects import summarise
from tppnri.inference.default.observations import Observations
from tppnri.inference.default.posterior import NOTABLE_COMMON_SHARE, OWN_SHAPES_FROM, Posterior
from tppnri.inference.default.predictive import predictive_model
from tppnri.inference.default.term import EDGE
from tppnri.inference.default.timescales import Timescales
from tppnri.inference.options import UNKNOWN, FitOptions, Progress, forward_backend
from tppnri.inference.result import Fit, pair_table, too_few_events
from tppnri.inference.walk import log_likelihood

MOST_TYPES = 3000  # the op holds a response for every pair, which is 1.2 GB here
# Per phase (the training part, then all events): the most sweeps, and the changes below which a sweep is the last.
MOST_SWEEPS = 8, 12
SETTLED_EDGES = 0.05, 0.02  # a share of the edges
SETTLED_LIKELIHOOD = 5e-3, 2e-3  # nats per event


@dataclass
class _Position:
    phase: int = 0
    sweeps: int = 0  # in this phase
    validation: float = 0.0
    curve: list[dict[str, float]] = field(default_factory=list)


def fit_default(train: Events, validation: Events, everything: Events, options: FitOptions, progress: Progress) -> Fit:
    """Runs on the CPU, where the seed only breaks ties. The posterior mean is what scores."""
    if everything.num_types > MOST_TYPES:
        raise InputError(
            f"There are {everything.num_types:,} types, and the default variant takes {MOST_TYPES:,} at most. Keep the "
            "most frequent ones, or group them."
        )
    timescales, saved = Timescales(everything, options.max_lag), options.checkpoint.restore()
    position = _Position(**saved["position"]) if saved else _Position()
    data = Observations(everything if position.phase else train, timescales, options)
    if saved:
        posterior = Posterior.from_state(saved["posterior"], data, timescales, options)
    else:
        known = np.where(too_few_events(everything) & (options.known == UNKNOWN), 0, options.known)
        posterior = Posterior.start(data, timescales, options, known, torch.tensor(everything.counts).double())
    del data

    while position.phase < 2:
        progress(0.1 + 0.5 * position.phase + 0.4 * position.sweeps / MOST_SWEEPS[position.phase], "inferring edges")
        if _sweep(posterior, position, options):
            if position.phase == 0:
                position.validation = _score(_result(posterior, position, train), validation, options)
                position.curve[-1]["validation"] = position.validation
                posterior.move_to(Observations(everything, timescales, options))
            position.phase, position.sweeps = position.phase + 1, 0
        if position.phase < 2:  # a restored state is rounded differently until its next sweep
            options.checkpoint.offer(lambda: {"position": vars(position), "posterior": posterior.state()})
    return _result(posterior, position, everything)


def _sweep(posterior: Posterior, position: _Position, options: FitOptions) -> bool:
    """Returns whether this sweep ends its phase."""
    before, likelihood = [term.probability for term in posterior.terms], posterior.log_likelihood()
    posterior.sweep()
    position.sweeps += 1
    after, objective = [term.probability for term in posterior.terms], posterior.log_likelihood()
    position.curve.append({"step": posterior.sweeps, "objective": objective - math.log(posterior.timescales.time_unit)})

    phase = position.phase
    if position.sweeps >= min(MOST_SWEEPS[phase], options.epochs or math.inf):
        return True
    if posterior.sweeps <= OWN_SHAPES_FROM or len(before) != len(after) or position.sweeps < 2:
        return False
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
    effects, self_strength, lasting = summarise(posterior)
    measures = {name: values.numpy() for name, values in effects._asdict().items()}
    log_odds, too_few = measures.pop("log_odds"), too_few_events(events)
    # Pairs without data were not fitted. They keep the odds of an average pair, but are never selected.
    edges, pairs = (log_odds > 0).sum() + 1, (~too_few).sum() + len(too_few)
    log_odds[too_few] = min(math.log(edges / pairs), -0.1)
    measures.update(probability=expit(log_odds), delay=measures["delay"] * time_unit)
    return Fit(
        **predictive_model(posterior, events),
        inputs=options.inputs,
        pairs=pair_table(measures, log_odds > 0, log_odds, options.known, too_few),
        base_rate=np.where(options.inputs, np.nan, posterior.intensity.shared.numpy() / time_unit),
        self_strength=np.where(options.inputs, np.nan, self_strength.numpy()),
        log_likelihood=position.validation,
        curve=position.curve,
        notices=_notices(posterior, lasting, int((log_odds > 0).sum())),
    )


def _notices(posterior: Posterior, lasting: int, edges: int) -> list[Notice]:
    data, common, notices = posterior.intensity.data, posterior.common_share, []
    if common >= NOTABLE_COMMON_SHARE:
        message = (
            f"{common:.0%} of the events follow the activity of all types together, as under a shared rhythm or a "
            "hidden cause, and count toward no edge. If every type does drive every other, the strengths are too low."
        )
        notices.append(Notice("shared_activity", message))
    if edges == data.num_types * (data.num_types - 1) and (posterior.options.known == UNKNOWN).all():
        message = (
            "Every type is found to drive every other. A shared rhythm, a hidden cause, or sequences that were "
            "observed for only part of their windows can look the same. Check the windows (--span, --windows)."
        )
        notices.append(Notice("complete_graph", message))
    if lasting:
        message = (
            f"{lasting} of the pairs are linked for much of a sequence's length, which cannot be told from sharing "
            "the sequence, so they are not selected. If such slow effects are real, give a largest lag (--max-lag)."
        )
        notices.append(Notice("lasting_effects", message))
    if posterior.excitation.candidates.shape[1] <= data.num_types:
        count = posterior.excitation.candidates.shape[1] - 2
        message = f"With {data.num_types:,} types, each was fitted with its {count} likeliest sources only."
        notices.append(Notice("screened", message))
    return notices
