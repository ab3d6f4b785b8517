"""From events to a `Fit` of the paper variant."""

import numpy as np
import torch

from tppnri.events import Events
from tppnri.inference.options import FitOptions, Progress
from tppnri.inference.pairs import every_pair
from tppnri.inference.paper.effects import EffectMeter
from tppnri.inference.paper.schedule import Schedule
from tppnri.inference.paper.trainer import Trainer
from tppnri.inference.result import Fit, pair_table, too_few_events


def fit_paper(train: Events, validation: Events, everything: Events, options: FitOptions, progress: Progress) -> Fit:
    """Trains on the events' device. The graph that scores is the posterior mean."""
    trainer = Trainer(everything, train, options)
    schedule = Schedule(trainer, progress)
    with torch.enable_grad():
        schedule.train_until_no_gain(train, validation)
        schedule.finish_on(everything)

    meter = EffectMeter(everything, trainer)
    effects, graph, log_base = schedule.measure_effects(meter), meter.graph, meter.log_base

    logit = trainer.posterior.logit.detach().cpu().numpy()
    too_few = too_few_events(everything)
    measures = {"probability": graph.numpy(), **effects._asdict()}
    # A pair without data keeps about its prior, which must not rank it among the pairs that the data supports.
    credibility = np.where(too_few, np.minimum(logit, 0), logit)
    return Fit(
        weights=meter.weights,
        message_weight=graph,
        update_gate=torch.ones_like(graph),
        log_base=log_base,
        time_unit=trainer.time_unit,
        inputs=options.inputs,
        pairs=pair_table(measures, credibility > 0, credibility, options.known(*every_pair(len(graph))), too_few),
        base_rate=np.where(options.inputs, np.nan, log_base.double().exp().numpy() / trainer.time_unit),
        self_strength=np.where(options.inputs, np.nan, effects.strength.diagonal()),
        log_likelihood=schedule.position.best_score,
        curve=schedule.position.curve,
        notices=schedule.notices,
    )
