"""The export command."""

from argparse import Namespace
from pathlib import Path

from tppnri.cli import flags, output


def register(commands: flags.Commands) -> None:
    parser = flags.add_command(commands, export)
    parser.add_argument("result", type=Path, metavar="DIR", help="the folder that `fit` wrote")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="such as graph.graphml")
    parser.add_argument("--all-pairs", action="store_true", help="every row of edges.csv, not only the selected edges")


def export(options: Namespace) -> None:
    """Write a result's graph as GraphML, for Gephi, Cytoscape, yEd, igraph or networkx."""
    from tppnri import results
    from tppnri.export import write_graphml

    output.check_file(options.out, *(options.result / name for name in results.RESULT_FILES))
    edges = results.read_table(options.result, results.EDGES, ["source", "target", "selected"], with_the_rest=True)
    types = results.read_table(options.result, results.TYPES, ["type"], with_the_rest=True)
    count = write_graphml(edges, types, options.out, options.all_pairs)
    if options.json:
        output.print_json({"types": len(types), "edges": count, "file": str(options.out)})
    else:
        print(f"Wrote {len(types):,} types and {count:,} edges to {options.out}.")
