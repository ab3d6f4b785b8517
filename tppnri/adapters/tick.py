"""A learner in the manner of `tick.hawkes`. It takes tick's data and fits tick's plots, but does not need tick."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from tppnri.errors import InputError
from tppnri.events import Events
from tppnri.model import TPPNRI


class HawkesTPPNRI:
    """Takes the parameters of `TPPNRI`, which it keeps as `model`. As in tick, matrices are [target, source].

    `events` is one array of times per node, or a list of such realisations. Each is observed from 0 to its entry of
    `end_times`, or else to its last event.
    """

    def __init__(self, **parameters: Any) -> None:
        self.model = TPPNRI().set_params(**parameters)

    def fit(self, events: Any, end_times: Any = None) -> Self:
        trained_on = Events.from_trains(events, end=end_times)
        self.model.fit(trained_on)
        self._trained_on = trained_on
        return self

    def score(self, events: Any = None, end_times: Any = None) -> float:
        """The log-likelihood per event, by default of the training events.

        tick's `score` of a likelihood is higher by a constant: `n_nodes * sum(end_times) / number of events`.
        """
        n_nodes = self.n_nodes
        if events is None:
            if end_times is not None:
                raise InputError("end_times belong to events. Give both, or neither to score the training events.")
            return self.model.score(self._trained_on)
        new = Events.from_trains(events, end=end_times)
        if new.num_types != n_nodes:
            raise InputError(f"These events have {new.num_types} nodes, but the learner was fitted on {n_nodes}.")
        # Under the same names, they would get the base rates that were fitted to single training realisations.
        return self.model.score(replace(new, sequence_labels=tuple(f"new {name}" for name in new.sequence_labels)))

    @property
    def n_nodes(self) -> int:
        return len(self.model.labels_)

    @property
    def baseline(self) -> np.ndarray:
        return self.model.types()["base_rate"].to_numpy(copy=True)

    @property
    def adjacency(self) -> np.ndarray:
        """Extra events of the row's node per event of the column's: negative for inhibition, 0 without an edge."""
        norms, pairs = np.diag(self.model.types()["self_strength"].fillna(0)), self.model.record_.fit.pairs
        selected = pairs[pairs["selected"]]
        norms[selected["target"], selected["source"]] = selected["strength"]
        return norms

    def get_kernel_norms(self) -> np.ndarray:
        return self.adjacency
