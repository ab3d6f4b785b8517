"""The inferred graph for other graph tools."""

from __future__ import annotations

import html
import re
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from tppnri.atomic import replacing_file
from tppnri.errors import InputError
from tppnri.lines import Field, spell_rows

if TYPE_CHECKING:
    import networkx as nx

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_SPACES = {ord(space): f"&#{ord(space)};" for space in "\t\n\r"}  # a parser would turn these into others
_ATTRIBUTE_TYPES = {"b": "boolean", "i": "long", "u": "long", "f": "double"}


def to_networkx(edges: pd.DataFrame, types: pd.DataFrame, all_pairs: bool = False) -> nx.DiGraph:
    """Every type and the selected edges, or all pairs, with the tables' other columns as attributes."""
    import networkx as nx  # slow to import, and fitting never needs it

    graph = nx.DiGraph()
    graph.add_nodes_from((row.pop("type"), row) for row in _present(types))
    rows = _present(edges if all_pairs else edges[edges["selected"]])
    graph.add_edges_from((row.pop("source"), row.pop("target"), row) for row in rows)
    return graph


def write_graphml(edges: pd.DataFrame, types: pd.DataFrame, path: str | PathLike[str], all_pairs: bool = False) -> int:
    """Writes the graph of `to_networkx`, which networkx's own writer is too slow for, and counts its edges.

    Each node's label is its id and its `label`. Characters that XML cannot hold are written as in `\\x07`.
    """
    if len(set(map(_as_xml, types["type"].tolist()))) < len(types):
        raise InputError("Two labels differ only in characters that GraphML cannot hold. Rename one of them.")
    nodes, edges = types.assign(label=types["type"]), edges if all_pairs else edges[edges["selected"]]
    node_keys, node_rows = _elements("node", nodes[["type"]].set_axis(["id"], axis=1), nodes.drop(columns="type"))
    edge_keys, edge_rows = _elements("edge", edges[["source", "target"]], edges.drop(columns=["source", "target"]))
    with replacing_file(Path(path)) as draft, draft.open("w", encoding="utf-8") as file:
        file.write('<?xml version="1.0" encoding="utf-8"?>\n<graphml xmlns="http://graphml.graphdrawing.org/xmlns">\n')
        file.write(f'{node_keys}{edge_keys}<graph edgedefault="directed">\n')
        file.writelines(node_rows)
        file.writelines(edge_rows)
        file.write("</graph>\n</graphml>\n")
    return len(edges)


def _elements(kind: str, names: pd.DataFrame, data: pd.DataFrame) -> tuple[str, Iterator[str]]:
    """The declarations of the columns of `data`, and an element for each row with `names` as its XML attributes."""
    keys, fields = "", [Field(values, _as_xml, f' {name}="', '"') for name, values in names.items()]
    fields[-1] = fields[-1]._replace(after='">')
    for name, values in data.dropna(axis="columns", how="all").items():
        key, held = _as_xml(name), _ATTRIBUTE_TYPES.get(values.dtype.kind, "string")
        keys += f'<key id="{key}" for="{kind}" attr.name="{key}" attr.type="{held}"/>\n'
        fields.append(Field(values, _as_xml, f'<data key="{key}">', "</data>"))
    return keys, spell_rows(f"<{kind}", fields, f"</{kind}>\n")


def _as_xml(text: str) -> str:
    return html.escape(_NOT_XML.sub(lambda found: ascii(found[0])[1:-1], text)).translate(_SPACES)


def _present(table: pd.DataFrame) -> list[dict[str, Any]]:
    """The rows without their missing values, which graph tools do not agree how to spell."""
    names, rows = list(table), zip(*(values.tolist() for _, values in table.items()), strict=True)
    return [{name: value for name, value in zip(names, row, strict=True) if value == value} for row in rows]
