"""The lens that users fit, question and save."""

import time as clock
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from tppnri.errors import InputError
from tppnri.events.wording import show_time
from tppnri.lens import explanation, training
from tppnri.lens.audit import audit
from tppnri.lens.calibration import Calibration, calibrate
from tppnri.lens.heldout import HeldOut
from tppnri.lens.links import Links
from tppnri.lens.moment import Moment
from tppnri.lens.neighbourhoods import Probe
from tppnri.lens.periods import Periods, equal_shares
from tppnri.lens.periods import snapshots as equal_lengths
from tppnri.lens.protocol import LinkModel
from tppnri.readers import parse_time
from tppnri.settings import require_whole

RANKED_NODES = 300  # `likely_links` pairs the nodes that were active last


@dataclass(eq=False, repr=False)
class Lens:
    """A model, what the lens learned about it, and how both did on the test periods. Build one with `fit`.

    A `time` is a number or a date. By default it is just after the last link.
    """

    model: LinkModel
    links: Links
    periods: Periods
    calibration: Calibration
    summary: dict[str, Any]
    _moment: Moment | None = field(default=None, init=False)

    def features(self) -> pd.DataFrame:
        """Each feature's description, the share of its variance that this explains, and where it is active."""
        return pd.DataFrame(self.calibration.features)

    def attribute(self, source: Any, target: Any, time: Any = None) -> explanation.FeatureExplanation:
        """The link's features alone. Embeddings are kept between calls for one time, so this is quick."""
        return explanation.explain_features(self._probe(source, target, time), self.calibration)

    def explain(self, source: Any, target: Any, time: Any = None) -> explanation.Explanation:
        """Features, neurons, inputs, the causal diagram and the neighbourhood, with their ablations."""
        probe = self._probe(source, target, time)
        return explanation.explain(probe, self.calibration, self.summary["warnings"], self.summary["seed"])

    def likely_links(self, count: int = 100, time: Any = None) -> pd.DataFrame:
        """The pairs most likely to link in the next period, among the 300 nodes that were active last."""
        moment = self._at(time)
        links, labels = moment.links, np.array(self.links.nodes, object)
        nodes = pd.unique(np.column_stack([links.sources, links.targets]).ravel()[::-1])[:RANKED_NODES]
        sources, targets = np.repeat(nodes, len(nodes)), np.tile(nodes, len(nodes))
        wanted = sources != targets if links.directed else sources < targets
        sources, targets = sources[wanted], targets[wanted]
        probability = self.calibration.odds.probability(moment.scores(sources, targets))
        past = pd.Series(links.keys).value_counts().reindex(links.key_of(sources, targets), fill_value=0).to_numpy()
        columns = {"source": labels[sources], "target": labels[targets], "probability": probability, "past_links": past}
        return pd.DataFrame(columns).nlargest(count, "probability").reset_index(drop=True)

    def _at(self, time: Any) -> Moment:
        time = float(self.periods.edges[-1]) if time is None else parse_time(time, self.links.reading)
        if time <= self.links.times[0]:
            first = show_time(self.links.times[0], bool(self.links.reading.get("dated")))
            raise InputError(f"There are no links before that time. Give one after the first link, at {first}.")
        if self._moment is None or self._moment.time != time:
            self._moment = Moment(self.model, self.links, time)
        return self._moment

    def _probe(self, source: Any, target: Any, time: Any) -> Probe:
        probe = Probe(self._at(time), self.links.find(source), self.links.find(target))
        if probe.source == probe.target:
            raise InputError("The lens explains links between two different nodes. Name another target.")
        return probe


def fit(
    links: Links,
    model: str | LinkModel = "dysat",
    *,
    snapshots: int | None = None,
    epochs: int | None = None,
    seed: int = 0,
    progress: Callable[[float, str], None] = lambda done, stage: None,
) -> Lens:
    """Trains "dysat" or "tgn", or takes a trained model, and fits the lens to it.

    `snapshots` cuts time into that many periods of equal length. `progress` gets the share done and the stage.
    """
    require_whole("seed", seed, least=0)
    if not isinstance(links, Links):
        raise InputError("The lens takes Links. Read the file or the table with tppnri.lens.read_links first.")
    if epochs is not None:
        require_whole("epochs", epochs)
    if isinstance(model, str) and model not in training.PREDICTORS:
        raise InputError(f"The model is dysat, tgn or an object with embed and score, not {model!r}.")
    if model == "dysat":
        links = replace(links, directed=False)
    periods = equal_lengths(links, snapshots) if model == "dysat" or snapshots is not None else equal_shares(links)
    summary: dict[str, Any] = {
        "model": type(model).__name__,
        "nodes": len(links.nodes),
        "links": len(links),
        "seed": seed,
    }
    if isinstance(model, str):
        began = clock.perf_counter()
        trained, curve = training.train(
            model, links, periods, seed, epochs, lambda done: progress(0.7 * done, "training")
        )
        summary |= {"model": training.TITLES[model], "train_seconds": clock.perf_counter() - began, "curve": curve}
        summary["prediction"], model = training.compare(trained, links, periods, seed), trained
    progress(0.7, "finding features and neighbourhoods")
    calibration = calibrate(model, links, periods, seed)
    progress(0.9, "testing the explanations")
    summary |= audit(HeldOut(model, links, periods, periods.test, seed), calibration)
    summary["warnings"] += [notice._asdict() for notice in links.notices]
    return Lens(model, links, periods, calibration, summary)
