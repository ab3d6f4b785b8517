"""All that the lens asks of a model."""

from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from tppnri.errors import InputError
from tppnri.lens.links import Links


class Query(NamedTuple):
    """Which links are scored, for a model whose score needs more than the two embeddings."""

    sources: Tensor  # [pairs] int64
    targets: Tensor
    time: float
    links: Links  # those before that time


class LinkModel(Protocol):
    """It may also have `embed_nodes(links, time, nodes)`: those rows of `embed`, where they are quicker to get."""

    def embed(self, links: Links, time: float) -> Tensor:
        """[nodes, size] at `time`, computed from `links`. The lens passes only links before that time."""

    def score(self, sources: Tensor, targets: Tensor, query: Query) -> Tensor:
        """[pairs] logits from two [pairs, size] embeddings, differentiable in both."""


@torch.no_grad()
def embeddings_at(model: LinkModel, links: Links, time: float) -> Tensor:
    embeddings = torch.as_tensor(model.embed(links.before(time), time)).float()
    if embeddings.dim() != 2 or len(embeddings) != len(links.nodes) or not embeddings.isfinite().all():
        raise InputError(
            f"The model's embed must return finite numbers, one row for each of the {len(links.nodes):,} nodes, even "
            f"without links. At time {time:.12g} it returned shape {tuple(embeddings.shape)}, with "
            f"{int((~embeddings.isfinite()).sum())} that are not finite."
        )
    return embeddings


@torch.no_grad()
def score_of_link(model: LinkModel, links: Links, time: float, source: int, target: int) -> float:
    """From `links`, which lie before `time`."""
    ends = np.array([source, target])
    if hasattr(model, "embed_nodes"):
        pair = torch.as_tensor(model.embed_nodes(links, time, ends)).float()
    else:
        pair = embeddings_at(model, links, time)[ends]
    query = Query(torch.tensor([source]), torch.tensor([target]), time, links)
    return _checked_scores(model, pair[:1], pair[1:], query).item()


@torch.no_grad()
def scores_of(
    model: LinkModel, embeddings: Tensor, sources: np.ndarray, targets: np.ndarray, time: float, links: Links
) -> np.ndarray:
    query = Query(torch.as_tensor(sources), torch.as_tensor(targets), time, links.before(time))
    return _checked_scores(model, embeddings[query.sources], embeddings[query.targets], query)


def _checked_scores(model: LinkModel, sources: Tensor, targets: Tensor, query: Query) -> np.ndarray:
    scores = model.score(sources, targets, query)
    if not isinstance(scores, Tensor) or scores.shape != query.sources.shape or not scores.isfinite().all():
        raise InputError("The model's score must return a tensor with one finite number per pair.")
    return scores.double().numpy()
