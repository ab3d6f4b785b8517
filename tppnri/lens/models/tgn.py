"""TGN (Rossi et al. 2020): a memory per node, and attention over its latest neighbours."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from tppnri.lens.links import Links
from tppnri.lens.models.inputs import NodeInputs
from tppnri.lens.periods import Periods
from tppnri.lens.protocol import Query
from tppnri.lens.trials import Trials, link_trials

SIZE, HEADS, FREQUENCIES, NEIGHBOURS, BATCH, DROPOUT = 32, 2, 14, 10, 200, 0.1
RANDOM_PAIR_WEIGHT = 0.2
CONTACT = FREQUENCIES + 2  # a contact is described by its age, its direction and its weight


def stable_order(indices: np.ndarray) -> np.ndarray:
    return np.argsort(indices.astype(np.min_scalar_type(indices.max(initial=0))), kind="stable")  # narrow ones by radix


class Contacts:
    """Each link as seen from either end: link k gives contacts 2k and 2k + 1."""

    def __init__(self, links: Links) -> None:
        ends = np.column_stack([links.sources, links.targets])
        self.nodes, self.others, self.times = ends.ravel(), ends[:, ::-1].ravel(), links.times.repeat(2)
        received = np.tile([0, links.directed], len(links))
        self.traits = torch.from_numpy(np.column_stack([received, np.log(links.weights).repeat(2)])).float()
        self.order = stable_order(self.nodes)
        self.stride = len(self.nodes) + 1
        self.keys = self.nodes[self.order] * self.stride + self.order
        # No batch parts links of one time, or memory would hold a link that is not yet past.
        self.bounds = np.append(np.unique(np.searchsorted(self.times, self.times[:: 2 * BATCH])), len(self.times))

    def messages(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each batch, the last contact of each node in it, and the time since that node's last such one."""
        nodes = self.nodes[self.order]
        batch = np.repeat(np.arange(len(self.bounds) - 1), np.diff(self.bounds))[self.order]
        is_last = (np.diff(nodes, append=-1) != 0) | (np.diff(batch, append=-1) != 0)
        last, nodes, batch = self.order[is_last], nodes[is_last], batch[is_last]
        waits = np.where(np.diff(nodes, prepend=-1) == 0, np.diff(self.times[last], prepend=0), 0)
        by_batch = stable_order(batch)
        for start, stop in pairwise(np.append(0, np.bincount(batch).cumsum())):
            yield last[by_batch[start:stop]], waits[by_batch[start:stop]]

    def latest(self, nodes: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """[nodes, NEIGHBOURS] contacts from before each time, the last first, and which of them exist."""
        first = np.searchsorted(self.keys, nodes * self.stride)
        stop = np.searchsorted(self.keys, nodes * self.stride + np.searchsorted(self.times, times))
        places = stop[:, None] - 1 - np.arange(NEIGHBOURS)
        return self.order[places.clip(0)], places >= first[:, None]


class Memory(NamedTuple):
    """`stored` holds no gradient, so the latest batch's rows are kept apart, with theirs."""

    stored: Tensor  # [nodes, size]
    fresh: Tensor  # [updated nodes, size]
    row: np.ndarray  # [nodes] in `fresh`, or -1

    def of(self, nodes: np.ndarray) -> Tensor:
        stored = self.stored.index_select(0, torch.from_numpy(nodes))
        if not self.fresh.requires_grad:
            return stored
        row = torch.from_numpy(self.row[nodes])
        return torch.where(row[:, None] < 0, stored, self.fresh.index_select(0, row.clamp(min=0)))


class TGN(nn.Module):
    name = "tgn"
    epochs, patience, learning_rate, sparsity = 20, 4, 0.003, 0.02
    averaging, further_epochs = 0.0, 0
    trials = staticmethod(link_trials)

    def __init__(self, links: Links, periods: Periods) -> None:
        super().__init__()
        training = links.before(periods.edges[periods.first_validation])
        self.time_unit = float(np.median(np.diff(np.unique(training.times))))
        self.inputs = NodeInputs(links, SIZE, 0.5, learned=False)  # learned ones memorise who used to be popular
        self.time_encoding = nn.Linear(1, FREQUENCIES)
        self.cell = nn.GRUCell(SIZE + CONTACT, SIZE)
        self.query, self.key_and_value = nn.Linear(SIZE, SIZE), nn.Linear(SIZE + CONTACT, 2 * SIZE)
        self.merge = nn.Sequential(nn.Linear(2 * SIZE + FREQUENCIES, 2 * SIZE), nn.SiLU(), nn.Linear(2 * SIZE, SIZE))
        self.decoder = nn.Sequential(nn.Linear(3 * SIZE, 2 * SIZE), nn.SiLU(), nn.Linear(2 * SIZE, 1))

    def _encode(self, ages: np.ndarray) -> Tensor:
        """Cosines of the log of an age, since ages span many decades."""
        return self.time_encoding(torch.from_numpy(np.log1p(ages / self.time_unit) / 4).float()[..., None]).cos()

    def _replay(self, contacts: Contacts, nodes: int) -> Iterator[tuple[slice, Memory]]:
        """Each batch of contacts with the memory before it, and then an empty batch with the final memory."""
        stored, row = torch.zeros(nodes, SIZE), np.full(nodes, -1)
        memory, heard = Memory(stored, stored[:0], row), np.zeros(0, int)
        for (start, stop), (last, waits) in zip(pairwise(contacts.bounds), contacts.messages(), strict=True):
            yield slice(start, stop), memory
            row[heard] = -1
            heard = contacts.nodes[last]  # a node takes in only its last message of a batch
            own, others, taken = map(torch.from_numpy, (heard, contacts.others[last], last))
            parts = stored.index_select(0, others), self._encode(waits), contacts.traits.index_select(0, taken)
            fresh = self.cell(torch.cat(parts, 1), stored.index_select(0, own))
            stored.index_copy_(0, own, fresh.detach())
            row[heard] = np.arange(len(heard))
            memory = Memory(stored, fresh, row)
        yield slice(len(contacts.times), None), memory

    def _attend(
        self, contacts: Contacts, memory: Memory, inputs: Tensor, nodes: np.ndarray, times: np.ndarray
    ) -> Tensor:
        def state(nodes: np.ndarray) -> Tensor:
            return memory.of(nodes) + inputs.index_select(0, torch.from_numpy(nodes))

        own = state(nodes)
        if not len(contacts.times):
            return self.merge(functional.pad(own, (0, SIZE + FREQUENCIES)))
        latest, exists = contacts.latest(nodes, times)
        present = torch.from_numpy(exists)[..., None]
        ages = self._encode((times[:, None] - contacts.times[latest]) * exists) * present
        neighbours = state(contacts.others[latest].ravel()).unflatten(0, latest.shape)
        seen = torch.cat([neighbours, ages, contacts.traits[latest]], -1)
        keys, values = self.key_and_value(seen).unflatten(-1, (2, HEADS, -1)).unbind(2)
        logits = (keys * self.query(own).unflatten(-1, (HEADS, -1))[:, None]).sum(-1) / keys.shape[-1] ** 0.5
        weights = logits.masked_fill(~present, -1e9).softmax(1) * present
        heard = (functional.dropout(weights, DROPOUT, self.training)[..., None] * values).sum(1).flatten(1)
        return self.merge(torch.cat([own, heard, ages[:, 0]], -1))

    def embed(self, links: Links, time: float) -> Tensor:
        return self.embed_nodes(links, time, np.arange(len(links.nodes)))

    def embed_nodes(self, links: Links, time: float, nodes: np.ndarray) -> Tensor:
        contacts = Contacts(links.before(time))
        *_, (_, memory) = self._replay(contacts, len(links.nodes))
        return self._attend(contacts, memory, self.inputs(links), nodes, np.full(len(nodes), time))

    def score(self, sources: Tensor, targets: Tensor, query: Query | None = None) -> Tensor:
        return self.decoder(torch.cat([sources, targets, sources * targets], -1))[..., 0]

    @torch.no_grad()
    def predict(self, links: Links, trials: Trials) -> np.ndarray:
        """In one pass: memory is as of the start of each trial's batch, and neighbours as of its time."""
        contacts, inputs = Contacts(links.before(np.nextafter(trials.times[-1], np.inf))), self.inputs(links)
        starts, scores = np.append(contacts.times, np.inf), np.empty(len(trials.times))
        for batch, memory in self._replay(contacts, len(links.nodes)):
            first, stop = np.searchsorted(
                trials.times, [starts[batch.start] if batch.start else -np.inf, starts[batch.stop or -1]]
            )
            if first < stop:
                nodes = np.concatenate([trials.sources[first:stop], trials.targets[first:stop]])
                ends = self._attend(contacts, memory, inputs, nodes, np.tile(trials.times[first:stop], 2))
                scores[first:stop] = self.score(ends[: stop - first], ends[stop - first :]).numpy()
        return scores

    def losses(self, links: Links, rng: np.random.Generator) -> Iterator[Tensor]:
        """One pass, in which each link should score above its source with a random node, and above a random pair.

        Without random pairs, the scores of idle sources would never be trained.
        """
        contacts = Contacts(links)
        for batch, memory in self._replay(contacts, len(links.nodes)):
            sources, targets, times = (field[batch][::2] for field in (contacts.nodes, contacts.others, contacts.times))
            if len(times):
                nodes = np.concatenate([sources, targets, rng.integers(len(links.nodes), size=len(times))])
                ends = self._attend(contacts, memory, self.inputs(links), nodes, np.tile(times, 3))
                source, target, random = ends.chunk(3)
                scores = self.score(torch.cat([source, source, random]), torch.cat([target, random, random.roll(1, 0)]))
                linked, unlinked, unrelated = scores.chunk(3)
                loss = functional.softplus(-linked) + functional.softplus(unlinked)
                yield (loss + RANDOM_PAIR_WEIGHT * functional.softplus(unrelated)).mean()
