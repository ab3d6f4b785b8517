"""A Hawkes process with one exponential kernel, which is the default variant's op with one additive channel."""

from typing import NamedTuple

import numpy as np
import torch

from tppnri import ops
from tppnri.baselines.ranking import NO_TEST, ranked_pairs
from tppnri.errors import InputError
from tppnri.events import Events
from tppnri.inference.result import Fit
from tppnri.inference.walk import log_likelihood
from tppnri.ops.fitted import SparseWeights

# Both solvers hold every type's trace at every event.
MAX_TRACES, MAX_TYPES = 600_000_000, 2000
# Added to each type's count of spontaneous events, so that no later event is impossible.
PSEUDO_EVENTS = 0.5


class ExponentialHawkes(NamedTuple):
    """An event of type i adds `strength[i, j] * exp(-lag / delay) / delay` to the intensity of type j."""

    strength: np.ndarray
    base_rate: np.ndarray
    delay: float

    def op_weights(self) -> ops.DefaultWeights:
        """With `delay` as the unit of time."""
        response = torch.nn.functional.pad(torch.tensor(self.strength, dtype=torch.float32)[..., None], (0, 1))
        return ops.DefaultWeights(torch.ones(2), response, torch.zeros_like(response[0]))

    def to_fit(self, events: Events, validation_score: float = 0.0) -> Fit:
        shape = self.strength.shape
        return Fit(
            weights=SparseWeights.from_dense(self.op_weights()),
            message_weight=None,
            update_gate=None,
            log_base=torch.tensor(np.log(self.base_rate * self.delay), dtype=torch.float32),
            time_unit=self.delay,
            inputs=np.zeros(len(self.base_rate), dtype=bool),
            pairs=ranked_pairs(self.strength, events, strength=self.strength, delay=np.full(shape, self.delay)),
            base_rate=self.base_rate,
            self_strength=self.strength.diagonal(),
            log_likelihood=validation_score,
            notices=[NO_TEST],
            has_posterior=False,
        )

    def score(self, events: Events, seed: int = 0, backend: str = "auto") -> float:
        """The log-likelihood per scored event, exactly as for any other model."""
        return log_likelihood(self.to_fit(events), events, seed, backend)


def require_room(events: Events) -> None:
    if events.num_types > MAX_TYPES or events.num_events * events.num_types > MAX_TRACES:
        raise InputError(
            f"This method takes {MAX_TYPES:,} types and {MAX_TRACES:,} events times types at most, but there are "
            f"{events.num_events:,} events of {events.num_types:,} types. Give fewer, or use the default method."
        )
