"""DySAT (Sankar et al. 2020): attention over each snapshot's neighbours, then over each node's own past."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from tppnri.errors import InputError
from tppnri.lens.links import Links
from tppnri.lens.models.inputs import NodeInputs
from tppnri.lens.periods import Periods
from tppnri.lens.protocol import Query
from tppnri.lens.trials import Trials, period_trials, score_trials

SIZE, HEADS, DROPOUT, NEGATIVES = 64, 4, 0.5, 4
MAX_CELLS = 500_000  # nodes times snapshots
STEPS_PER_EPOCH, MOST_LINKS_PER_STEP = 5, 20_000
LAST = slice(-1, None)


class Snapshots(NamedTuple):
    """All snapshots as one graph, whose vertex `snapshot * nodes + node` also links to itself."""

    senders: Tensor
    receivers: Tensor
    strengths: Tensor  # [edges] log(1 + links)
    vertices: int


class DySAT(nn.Module):
    name = "dysat"
    epochs, patience, learning_rate, sparsity = 60, 10, 0.01, 0.6
    averaging, further_epochs = 0.9, 5
    trials = staticmethod(period_trials)

    def __init__(self, links: Links, periods: Periods) -> None:
        super().__init__()
        self.periods, count = periods, len(periods.edges) - 1
        if len(links.nodes) * count > MAX_CELLS:
            raise InputError(
                f"{len(links.nodes):,} nodes in {count} snapshots pass DySAT's limit of {MAX_CELLS:,} for their "
                "product. Use fewer --snapshots, or --model tgn."
            )
        self.inputs = NodeInputs(links, SIZE, 0.01 if links.attributes.columns else 0.3)
        self.value, self.affinity = nn.Linear(SIZE, SIZE, bias=False), nn.Linear(SIZE, 2 * HEADS)
        self.offset = nn.Parameter(torch.empty(SIZE).uniform_(-1, 1))
        self.by_age = nn.Parameter(-torch.logspace(-1.3, 0.2, HEADS)[:, None] * torch.arange(count))
        self.query_and_key, self.feed_forward = nn.Linear(SIZE, 2 * SIZE), nn.Linear(SIZE, SIZE)
        self.bias = nn.Parameter(torch.tensor(-1.0))

    def snapshots(self, links: Links, time: float) -> Snapshots:
        """Those that begin before `time`. The last one takes in any later links."""
        starts, nodes, links = self.periods.edges[:-1], len(links.nodes), links.before(time)
        count, links = max(int(np.searchsorted(starts, time)), 1), links[links.sources != links.targets]
        first, vertices = np.searchsorted(starts[1:], links.times, side="right") * nodes, count * nodes
        one, other = first + links.sources, first + links.targets
        keys = np.concatenate([one * vertices + other, other * vertices + one, np.arange(vertices) * (vertices + 1)])
        keys, edge = np.unique(keys, return_inverse=True)
        strengths = np.log1p(np.bincount(edge, np.concatenate([links.weights, links.weights, np.ones(vertices)])))
        receivers, senders = map(torch.from_numpy, np.divmod(keys, vertices))
        return Snapshots(senders, receivers, torch.from_numpy(strengths).float(), vertices)

    def forward(self, links: Links, graph: Snapshots) -> Tensor:
        """[nodes, snapshots, size]. An embedding depends only on its own snapshot and earlier ones."""
        inputs = functional.dropout(self.inputs(links), DROPOUT, self.training)
        return self._temporal(self._structural(inputs, graph))

    def _structural(self, inputs: Tensor, graph: Snapshots) -> Tensor:
        nodes, vertices = len(inputs), graph.vertices
        senders, receivers = graph.senders % nodes, graph.receivers % nodes
        sending, receiving = self.affinity(inputs).chunk(2, -1)
        logits = functional.leaky_relu(sending.index_select(0, senders) + receiving.index_select(0, receivers), 0.2)
        weights = graph.strengths[:, None] * logits.clamp(-20, 20).exp()
        totals = weights.new_zeros(vertices, HEADS).index_add(0, graph.receivers, weights)
        messages = weights[..., None] * self.value(inputs).index_select(0, senders).unflatten(1, (HEADS, -1))
        heard = messages.new_zeros(vertices, *messages.shape[1:]).index_add(0, graph.receivers, messages)
        heard = functional.elu((heard / totals[..., None]).flatten(1) + self.offset)
        return (heard.unflatten(0, (-1, nodes)) + inputs).transpose(0, 1)

    def _temporal(self, states: Tensor, wanted: slice = slice(None)) -> Tensor:
        """The embeddings in the `wanted` snapshots."""

        def by_head(values: Tensor) -> Tensor:
            return values.unflatten(2, (HEADS, -1)).transpose(1, 2)

        position = torch.arange(states.shape[1])
        age = position[wanted, None] - position
        mask = self.by_age[:, age.clamp(min=0)].masked_fill(age < 0, -torch.inf)
        query, key = map(by_head, self.query_and_key(states).chunk(2, -1))
        recalled = functional.scaled_dot_product_attention(query[:, :, wanted], key, by_head(states), mask)
        recalled = recalled.transpose(1, 2).flatten(2)
        return recalled + functional.relu(self.feed_forward(recalled))

    def embed(self, links: Links, time: float) -> Tensor:
        return self._temporal(self._structural(self.inputs(links), self.snapshots(links, time)), LAST)[:, 0]

    def embed_nodes(self, links: Links, time: float, nodes: np.ndarray) -> Tensor:
        """A node hears only its neighbours, so the graph of its own links is enough."""
        own = links[links.touching(nodes)]
        near, places = np.unique(np.concatenate([nodes, own.sources, own.targets]), return_inverse=True)
        asked, sources, targets = np.split(places, [len(nodes), len(nodes) + len(own)])
        own = replace(own, sources=sources, targets=targets, nodes=[links.nodes[node] for node in near])
        return self._temporal(self._structural(self.inputs(links)[near], self.snapshots(own, time))[asked], LAST)[:, 0]

    def score(self, sources: Tensor, targets: Tensor, query: Query | None = None) -> Tensor:
        return (sources * targets).sum(-1) / SIZE**0.5 + self.bias

    def predict(self, links: Links, trials: Trials) -> np.ndarray:
        return score_trials(self, links, trials)

    def losses(self, links: Links, rng: np.random.Generator) -> Iterator[Tensor]:
        """Each snapshot's embeddings should tell the next one's pairs from random ones."""
        graph, nodes = self.snapshots(links, np.nextafter(links.times[-1], np.inf)), len(links.nodes)
        later = np.flatnonzero((graph.senders >= nodes) & (graph.senders < graph.receivers))
        for _ in range(STEPS_PER_EPOCH):
            embeddings = self(links, graph).transpose(0, 1).flatten(0, 1)
            embeddings = functional.dropout(embeddings, DROPOUT)
            chosen = rng.permutation(later)[:MOST_LINKS_PER_STEP]
            one, other = graph.senders[chosen] - nodes, graph.receivers[chosen] - nodes
            first = rng.integers(nodes, size=(NEGATIVES, len(one)))
            random = torch.from_numpy(np.stack([first, (first + rng.integers(1, nodes, first.shape)) % nodes]))
            random = (random + one // nodes * nodes).flatten(1)
            sources, targets = embeddings.index_select(0, torch.cat([one, random[0], other, random[1]])).chunk(2)
            linked, unlinked = self.score(sources, targets).tensor_split([len(one)])
            yield functional.softplus(-linked).mean() + functional.softplus(unlinked).mean()
