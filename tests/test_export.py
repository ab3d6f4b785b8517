from xml.etree import ElementTree

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from tests.report.results import AWKWARD, FIRST, SECOND, THIRD, chain, made_up
from tppnri import InputError, results
from tppnri.cli import main
from tppnri.export import write_graphml

GRAPHML = "{http://graphml.graphdrawing.org/xmlns}"


def test_networkx_gets_every_type_and_edges_from_source_to_target():
    model = chain()
    graph = model.to_networkx()
    assert set(graph) == set(AWKWARD)
    assert set(graph.edges) == {(FIRST, SECOND), (SECOND, THIRD)}
    assert graph.edges[FIRST, SECOND]["strength"] == model.matrix("strength").loc[FIRST, SECOND]
    assert sum(count for _, count in graph.nodes(data="count")) == model.summary_["events"]
    assert model.to_networkx(all_pairs=True).size() == 6


@pytest.mark.parametrize("all_pairs", [False, True])
def test_the_command_and_the_method_write_the_same_graphml(tmp_path, all_pairs):
    chain().save(tmp_path)
    chain().to_graphml(tmp_path / "method.graphml", all_pairs)
    assert (
        main(["export", str(tmp_path), "--out", str(tmp_path / "command.graphml"), *["--all-pairs"][:all_pairs]]) == 0
    )
    method, command = (nx.read_graphml(tmp_path / f"{name}.graphml") for name in ("method", "command"))
    expected = chain().to_networkx(all_pairs)
    nx.set_node_attributes(expected, {label: label for label in expected}, "label")
    for written in (method, command):
        assert (dict(written.nodes), dict(written.edges)) == (dict(expected.nodes), dict(expected.edges))

    graph = ElementTree.parse(tmp_path / "command.graphml").find(f"{GRAPHML}graph")
    assert graph.get("edgedefault") == "directed"
    assert {node.get("id") for node in graph.iter(f"{GRAPHML}node")} == set(AWKWARD)
    edges = {(edge.get("source"), edge.get("target")) for edge in graph.iter(f"{GRAPHML}edge")}
    assert (FIRST, SECOND) in edges and ((SECOND, FIRST) in edges) == all_pairs


def test_labels_stay_text_and_missing_values_are_left_out(tmp_path):
    edges, types, summary, _ = made_up(5, 20, selected=20)
    names = dict(zip(types["type"], ["007", "7", "NA", " two\nlines\t", "bell\a"], strict=True))
    with results.writing(tmp_path, edges.assign(probability=np.nan).replace(names), types.replace(names), summary):
        pass
    assert main(["export", str(tmp_path), "--out", str(tmp_path / "graph.graphml")]) == 0
    graph = nx.read_graphml(tmp_path / "graph.graphml")
    assert list(graph) == ["007", "7", "NA", " two\nlines\t", "bell\\x07"]
    assert not nx.get_edge_attributes(graph, "probability")
    assert sorted(nx.get_edge_attributes(graph, "delay").values()) == sorted(edges["delay"].dropna())


def test_labels_that_graphml_would_merge_are_refused(tmp_path):
    with pytest.raises(InputError, match="Rename"):
        write_graphml(made_up(2, 0, 0).edges, pd.DataFrame({"type": ["\a", "\\x07"]}), tmp_path / "graph.graphml")


@pytest.mark.parametrize(("folder", "out"), [(".", "edges.csv"), (".", "no/graph.graphml"), ("no", "graph.graphml")])
def test_mistakes_change_nothing(tmp_path, folder, out):
    chain().save(tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert main(["export", str(tmp_path / folder), "--out", str(tmp_path / out)]) == 2
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
