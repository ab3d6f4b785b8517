"""The inferred graph for other graph tools."""

from __future__ import annotations

import re
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from tppnri.atomic import replacing_file
from tppnri.errors import InputError

if TYPE_CHECKING:
    import networkx as nx

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def to_networkx(edges: pd.DataFrame, types: pd.DataFrame, all_pairs: bool = False) -> nx.DiGraph:
    """Every type and the selected edges, or all pairs, with the tables' other columns as attributes."""
    import networkx as nx  # slow to import, and fitting never needs it

    graph = nx.DiGraph()
    graph.add_nodes_from((row.pop("type"), row) for row in _present(types))
    rows = _present(edges if all_pairs else edges[edges["selected"]])
    graph.add_edges_from((row.pop("source"), row.pop("target"), row) for row in rows)
    return graph


def write_graphml(graph: nx.DiGraph, path: str | PathLike[str]) -> None:
    """Each node's label is its id and its `label`. Characters that XML cannot hold are written as in `\\x07`."""
    import networkx as nx

    names = {label: _NOT_XML.sub(lambda found: ascii(found[0])[1:-1], label) for label in graph}
    if len(set(names.values())) < len(names):
        raise InputError("Two labels differ only in characters that GraphML cannot hold. Rename one of them.")
    graph = nx.relabel_nodes(graph, names)
    nx.set_node_attributes(graph, {name: name for name in graph}, "label")
    with replacing_file(Path(path)) as draft, draft.open("wb") as file:
        nx.write_graphml_xml(graph, file, named_key_ids=True)


def _present(table: pd.DataFrame) -> list[dict[str, Any]]:
    """The rows without their missing values, which graph tools do not agree how to spell."""
    return [{name: value for name, value in row.items() if value == value} for row in table.to_dict("records")]
