"""The steps of some sequences, and what both variants say about them."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch

from tppnri.events import Events
from tppnri.forecasting.process import FittedProcess

NO_PARENT = -1


class Parents(NamedTuple):
    """For each step that was asked about, the earlier step with the largest share of its rate."""

    step: np.ndarray  # NO_PARENT where nothing raised the rate; it may be any step where the background is likelier
    share: np.ndarray
    background: np.ndarray


class Influences(NamedTuple):
    """Of earlier steps on the rate at one step."""

    steps: np.ndarray
    change: np.ndarray  # the rate minus the rate without that step, as a fraction of the rate
    share: np.ndarray  # the chance of being the parent
    background: float


class Walk:
    """History has causes too, so every event is scored here."""

    def __init__(self, process: FittedProcess, events: Events) -> None:
        events = replace(events, scored=np.ones_like(events.scored))
        self.process, self.timeline = process, events.timeline(process.seed)
        steps = process.steps(events)
        self.steps = steps._replace(observed=torch.zeros_like(steps.observed))  # no integral is needed
        self.log_base, self.state = process.fit.start(events.sequence_labels)
        self.scored, self.applied, self.offsets = steps.scored.numpy(), steps.applied.numpy(), steps.offsets.numpy()
        self.scoring_steps = np.empty(events.num_events, np.int64)
        self.scoring_steps[self.timeline.events[self.timeline.scores]] = np.flatnonzero(self.timeline.scores)

    def sequence_starts(self, steps: np.ndarray) -> np.ndarray:
        return self.offsets[np.searchsorted(self.offsets, steps, side="right") - 1]

    @cached_property
    def log_rates(self) -> np.ndarray:
        """Of the type that each step scores, in the model's time unit."""
        return self.process.op.score(self.steps, self.log_base, self.state).log_intensity.double().numpy()
