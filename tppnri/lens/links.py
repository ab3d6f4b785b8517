"""Timed links between nodes."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from tppnri.errors import InputError, Notice
from tppnri.events.wording import show_labels
from tppnri.lens.attributes import Attributes, read_attributes
from tppnri.readers import read_table
from tppnri.readers.labels import as_label, in_natural_order

USUAL_NAMES = {"source": "source", "target": "target", "time": ("time", "snapshot", "timestamp"), "weight": "weight"}


@dataclass(frozen=True, eq=False, repr=False)
class Links:
    """Sorted by time. Everything that a model may read, so the lens intervenes by passing a changed copy."""

    sources: np.ndarray  # [links] int64 index into nodes
    targets: np.ndarray
    times: np.ndarray  # [links] float64
    weights: np.ndarray  # [links] float32 above 0: how many links a row stands for
    nodes: Sequence[str]
    attributes: Attributes
    directed: bool = True
    reading: dict[str, Any] = field(default_factory=dict)  # how the times were read
    notices: Sequence[Notice] = ()

    def __len__(self) -> int:
        return len(self.times)

    def __repr__(self) -> str:
        return f"Links({len(self):,} links, {len(self.nodes):,} nodes)"

    def __getitem__(self, index: slice | np.ndarray) -> Self:
        sources, targets = self.sources[index], self.targets[index]
        return replace(self, sources=sources, targets=targets, times=self.times[index], weights=self.weights[index])

    def between(self, start: float, end: float) -> Self:
        """From `start` up to, but not including, `end`."""
        return self[slice(*np.searchsorted(self.times, [start, end]))]

    def before(self, time: float) -> Self:
        return self.between(-np.inf, time)

    def keeping(self, inputs: Collection[str]) -> Self:
        return replace(self, attributes=self.attributes.keeping(inputs))

    def touching(self, nodes: Sequence[int] | np.ndarray) -> np.ndarray:
        return np.isin(self.sources, nodes) | np.isin(self.targets, nodes)

    def key_of(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """One number per pair, which is the same both ways round where links have no direction."""
        if not self.directed:
            sources, targets = np.minimum(sources, targets), np.maximum(sources, targets)
        return sources * len(self.nodes) + targets

    @property
    def keys(self) -> np.ndarray:
        return self.key_of(self.sources, self.targets)

    @property
    def pairs(self) -> np.ndarray:
        """The distinct keys of links between different nodes."""
        return np.unique(self.keys[self.sources != self.targets])

    def find(self, label: object) -> int:
        if (text := as_label(label)) not in self.nodes:
            raise InputError(f"There is no node {text!r}. The nodes are {show_labels(self.nodes)}.")
        return self.nodes.index(text)


def read_links(
    links: Any,
    attributes: Any = None,
    *,
    source: str | int | None = None,
    target: str | int | None = None,
    time: str | int | None = None,
    weight: str | int | None = None,
    time_format: str | None = None,
    directed: bool = True,
) -> Links:
    """Reads a file or a DataFrame in any format that `read_events` takes, and a table of attributes with it.

    `source`, `target`, `time` and `weight` are column names, or positions counted from 0.
    """
    given = {"source": source, "target": target, "time": time, "weight": weight}
    columns = {role: USUAL_NAMES[role] if name is None else name for role, name in given.items()}
    table = read_table(links, columns, ["weight"] if weight is None else [])
    if not len(table):
        raise InputError(f"There are no links in {table.title}: it has a header, but no rows. Check the export.")
    times = table.times("time", time_format)
    weights = np.ones(len(table))
    if "weight" in table:
        weights = table.numbers("weight")
        table.refuse("weight", (weights <= 0) | (weights > 1e30), "A weight counts links, so it must be above 0.")

    ends = [table.labels(role) for role in ("source", "target")]
    nodes = in_natural_order([*ends[0][1], *ends[1][1]])
    described = Attributes(np.zeros((len(nodes), 0), np.float32))
    if attributes is not None:
        listed, described = read_attributes(attributes)
        if missing := in_natural_order(set(nodes) - set(listed)):
            raise InputError(f"The nodes {show_labels(missing)} have links, but no attributes. Add a row for each.")
        nodes, rows = in_natural_order(listed), {label: row for row, label in enumerate(listed)}
        described = replace(described, values=described.values[[rows[node] for node in nodes]])
    places = {label: place for place, label in enumerate(nodes)}
    sources, targets = (np.array([places[label] for label in labels])[codes] for codes, labels in ends)
    reading = {"time_format": times.format, "dated": times.dated}
    fields = sources, targets, times.values.astype(np.float64), weights.astype(np.float32)
    return Links(*fields, nodes, described, directed, reading, table.notices)[
        np.lexsort((weights, *fields[1::-1], fields[2]))
    ]
