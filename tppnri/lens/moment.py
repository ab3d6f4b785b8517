"""A model at one time, with the interventions that explanations need."""

from collections.abc import Callable
from functools import cache, cached_property
from itertools import permutations

import numpy as np
import torch
from torch import Tensor

from tppnri.lens.attributes import HISTORY
from tppnri.lens.links import Links
from tppnri.lens.protocol import LinkModel, Query, embeddings_at, score_of_link, scores_of

MOST_EXACT_INPUTS, SAMPLED_ORDERS = 4, 2  # each sampled order is also walked backwards


class Moment:
    def __init__(self, model: LinkModel, links: Links, time: float) -> None:
        self.model, self.time, self.links = model, time, links.before(time)
        self.attributes = links.attributes.inputs
        self._kept: dict[frozenset[str], Tensor] = {}
        self._whole_scores: dict[tuple[int, int], float] = {}

    @property
    def inputs(self) -> list[str]:
        return [*self.attributes, HISTORY]

    @cached_property
    def embeddings(self) -> Tensor:
        return embeddings_at(self.model, self.links, self.time)

    def _ablated(self, links: Links) -> Tensor:
        """Nodes that are all alike are new to a model, and shift together. That says nothing of any pair: undo it."""
        embeddings = embeddings_at(self.model, links, self.time)
        return embeddings + (self.embeddings.mean(0) - embeddings.mean(0))

    def keeping(self, attributes: frozenset[str]) -> Tensor:
        """The embeddings if all nodes had the average of every other attribute."""
        if len(attributes) == len(self.attributes):
            return self.embeddings
        if attributes not in self._kept:
            self._kept[attributes] = self._ablated(self.links.keeping(attributes))
        return self._kept[attributes]

    def without(self, name: str) -> Tensor:
        """The embeddings with one input ablated."""
        if name == HISTORY:
            return self._ablated(self.links[:0])
        return self.keeping(frozenset(self.attributes) - {name})

    def scores(self, sources: np.ndarray, targets: np.ndarray, embeddings: Tensor | None = None) -> np.ndarray:
        embeddings = self.embeddings if embeddings is None else embeddings
        return scores_of(self.model, embeddings, sources, targets, self.time, self.links)

    def change_without_links(self, source: int, target: int, removed: np.ndarray) -> float:
        """Both scores take the same route, so that rounding does not pass for a change."""
        if (source, target) not in self._whole_scores:
            self._whole_scores[source, target] = score_of_link(self.model, self.links, self.time, source, target)
        score = score_of_link(self.model, self.links[~removed], self.time, source, target)
        return score - self._whole_scores[source, target]

    def score_versions(self, source: int, target: int, ends: Tensor) -> Tensor:
        """One link's score for each of [versions, 2, size] embeddings of its ends."""
        query = Query(torch.full((len(ends),), source), torch.full((len(ends),), target), self.time, self.links)
        return self.model.score(ends[:, 0], ends[:, 1], query)

    def split_by_input(self, measure: Callable[[Tensor], np.ndarray], baseline: np.ndarray | float) -> np.ndarray:
        """[inputs, ...] parts that add up to the embeddings' measure above `baseline`.

        The attributes get their Shapley values. Past links get what is there without any attribute.
        """
        value, count = cache(lambda kept: measure(self.keeping(kept))), len(self.attributes)
        if count <= MOST_EXACT_INPUTS:
            orders = list(permutations(self.attributes))
        else:
            rng = np.random.default_rng(0)
            drawn = [tuple(self.attributes[k] for k in rng.permutation(count)) for _ in range(SAMPLED_ORDERS)]
            orders = drawn + [order[::-1] for order in drawn]

        def gain(name: str, order: tuple[str, ...]) -> np.ndarray:
            before = frozenset(order[: order.index(name)])
            return value(before | {name}) - value(before)

        shapley = [np.mean([gain(name, order) for order in orders], axis=0) for name in self.attributes]
        return np.stack([*shapley, value(frozenset()) - baseline])
