"""A model's view of the validation or the test periods."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from tppnri.lens.links import Links
from tppnri.lens.moment import Moment
from tppnri.lens.neighbourhoods import Probe
from tppnri.lens.periods import Periods
from tppnri.lens.protocol import LinkModel
from tppnri.lens.trials import Trials, period_trials


class HeldOut:
    def __init__(self, model: LinkModel, links: Links, periods: Periods, which: range, seed: int) -> None:
        self.trials, self.rng = period_trials(links, periods, which, seed), np.random.default_rng([seed, which.start])
        self.moments = {time: Moment(model, links, time) for time in np.unique(self.trials.times).tolist()}
        # Each probe of a neighbourhood costs several passes over the links.
        self.neighbourhood_probes = 30 if len(links) < 20_000 else 12

    def measure(self, function: Callable[[Moment, Trials], np.ndarray]) -> np.ndarray:
        """Joins the results for the trials of each moment along their last axis."""
        parts = [function(moment, self.trials.at(self.trials.times == time)) for time, moment in self.moments.items()]
        return np.concatenate(parts, axis=-1)

    def between_ends(self, function: Callable[[Tensor, Tensor], Tensor]) -> np.ndarray:
        def of_moment(moment: Moment, trials: Trials) -> np.ndarray:
            return function(moment.embeddings[trials.sources], moment.embeddings[trials.targets]).double().numpy()

        return self.measure(of_moment)

    @cached_property
    def scores(self) -> np.ndarray:
        return self.measure(lambda moment, trials: moment.scores(trials.sources, trials.targets))

    @property
    def distances(self) -> np.ndarray:
        return self.between_ends(lambda one, other: (one - other).norm(dim=1))

    @property
    def cosine_distances(self) -> np.ndarray:
        return 1 - self.between_ends(torch.cosine_similarity)

    def probes(self, count: int) -> list[Probe]:
        """A random choice of the links that happened."""
        chosen = self.trials.at(self.rng.permutation(np.flatnonzero(self.trials.linked))[:count])
        return [
            Probe(self.moments[time], int(source), int(target))
            for source, target, time in zip(*chosen[:3], strict=True)
        ]
