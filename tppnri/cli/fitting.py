"""The commands that lead from a file to a graph: demo, inspect, fit and evaluate."""

from __future__ import annotations

import sys
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from tppnri.cli import flags, output
from tppnri.errors import InputError, Notice

if TYPE_CHECKING:
    from tppnri.events import Events
    from tppnri.metrics import Evaluation
    from tppnri.model import TPPNRI

BACKENDS = (*flags.CPU_BACKENDS, "cuda", "triton")
METHODS = ("tppnri", "timewindow", "hawkes", "adm4", "attention")
PAPER_FLAGS = ("hidden_size", "batch_size", "samples")
MODEL_FLAGS = ("variant", "method", "prior", "known", "graph", "inputs", "epochs", *PAPER_FLAGS)

DEMO_EDGES = {
    ("power dip", "fan stop"): 0.5,
    ("power dip", "link down"): 0.6,
    ("fan stop", "overheat"): 0.7,
    ("overheat", "restart"): 0.5,
    ("restart", "link down"): 0.4,
    ("link down", "packet loss"): 0.8,
    ("packet loss", "timeout"): 0.5,
    ("disk full", "timeout"): 0.6,
}
DEMO_BYSTANDERS = ("door open", "login")


def register(commands: flags.Commands) -> None:
    parser = flags.add_command(commands, demo)
    parser.add_argument("--out", type=Path, default=Path("demo"), metavar="DIR", help="for the results (default: demo)")
    flags.add_seed_flag(parser)
    flags.add_machine_flags(parser, BACKENDS)

    parser = flags.add_command(commands, inspect)
    parser.add_argument("events", type=Path, metavar="EVENTS", help="a table with one row per event")
    flags.add_reading_flags(parser)

    parser = flags.add_command(commands, fit)
    parser.add_argument("events", type=Path, metavar="EVENTS", help="a table with one row per event")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the folder for the results")
    parser.add_argument("--resume", action="store_true", help="go on with the interrupted fit in that folder")
    flags.add_seed_flag(parser)
    flags.add_reading_flags(parser)
    add = parser.add_argument_group("the model").add_argument
    add("--variant", metavar="default|paper", help="paper is the model and the training of the TPP-NRI paper")
    add("--method", choices=METHODS, help="tppnri (the default), or a baseline with its settings chosen on validation")
    add("--prior", type=flags.number_or_path, metavar="P", help="an edge's probability, or a file with one per pair")
    add("--known", type=Path, metavar="FILE", help="a source,target,known table of edges (1) and non-edges (0)")
    add("--graph", metavar="full|FILE", help="fix the whole graph: every edge, or those of a source,target table")
    add("--inputs", nargs="+", action="extend", metavar="TYPE", help="types that only drive others")
    add("--max-lag", metavar="T", help="the longest timescale, and the lag up to which strengths are counted")
    add("--epochs", type=flags.whole(1), metavar="N", help="the most passes over the training events")
    add(
        "--validation",
        type=flags.number_or_path,
        default=0.2,
        metavar="SHARE|FILE",
        help="the share to hold out, or further events (default: 0.2); the final graph uses both parts",
    )
    add = parser.add_argument_group("the paper variant").add_argument
    add("--hidden-size", type=flags.whole(1), metavar="N", help="of each type's state (default: 20)")
    add("--batch-size", type=flags.whole(1), metavar="N", help="sequences per step (default: 32)")
    add("--samples", type=flags.whole(1), metavar="L", help="graphs drawn per step (default: 1)")
    flags.add_machine_flags(parser, BACKENDS)

    parser = flags.add_command(commands, evaluate)
    parser.add_argument("result", type=Path, metavar="DIR", help="the folder that `fit` wrote")
    parser.add_argument("--truth", type=Path, required=True, metavar="FILE", help="a source,target table of true edges")


def demo(options: Namespace) -> None:
    """Simulate alarms that follow a known graph, recover the graph, and say how well."""
    import numpy as np
    import pandas as pd

    from tppnri import hawkes, metrics, results
    from tppnri.model import TPPNRI
    from tppnri.readers import read_events

    flags.set_threads(options)
    results.check_destination(options.out)
    labels = sorted({label for edge in DEMO_EDGES for label in edge} | set(DEMO_BYSTANDERS))
    weights = [[DEMO_EDGES.get((source, target), 0.0) for target in labels] for source in labels]
    simulation = hawkes.simulate(weights, np.full(len(labels), 0.05), 50, sequences=300, seed=options.seed)
    table = simulation.events.assign(type=np.array(labels)[simulation.events["type"]])
    truth = pd.DataFrame(list(DEMO_EDGES), columns=["source", "target"])
    if not options.json:
        print(f"Simulated {len(table):,} alarms of {len(labels)} types, joined by {len(truth)} one-way edges.")

    model = TPPNRI(seed=options.seed, backend=options.backend, verbose=True)
    _fit_and_save(model, read_events(table, start=0, end=simulation.end), 0.2, options.out, resume=False)
    output.write_file(table, options.out / "demo-events.csv")
    output.write_file(truth, options.out / "demo-truth.csv")
    edges = model.edges()
    evaluation = metrics.evaluate(edges, truth)
    if options.json:
        output.print_json({**model.summary_, **evaluation._asdict()})
        return
    edges["true_strength"] = [DEMO_EDGES.get(pair, 0.0) for pair in zip(edges["source"], edges["target"], strict=True)]
    shown = edges.loc[edges["selected"] | (edges["true_strength"] > 0)]
    print()
    output.print_table(shown[["source", "target", "probability", "strength", "true_strength"]], "see edges.csv")
    print()
    _print_evaluation(evaluation)
    print(f"\nFitted in {model.summary_['fit_seconds']:.1f} s. The events and the results are in {options.out}.")
    print(f"Open {options.out / results.REPORT} in a browser to see them.")


def inspect(options: Namespace) -> None:
    """Show what is read from a file: columns, counts, span, tick, top types and warnings."""
    from tppnri.readers import describe, describe_text

    events = flags.read(options.events, options)
    if options.json:
        output.print_json(describe(events))
    else:
        print(describe_text(events))


def fit(options: Namespace) -> None:
    """Infer which types drive which, and write the edges and the model to a folder."""
    from tppnri import ranks, results
    from tppnri.model import TPPNRI
    from tppnri.readers import describe_text, share_windows

    flags.set_threads(options)
    if writes := ranks.index() == 0:  # the others may be on machines that do not have the folder
        results.check_destination(options.out)
        if options.events.resolve() in {(options.out / name).resolve() for name in results.RESULT_FILES}:
            raise InputError(f"The results would replace {options.events}. Choose another folder for --out.")
    events, validation = flags.read(options.events, options), options.validation
    if isinstance(validation, Path):
        validation = flags.read(validation, options, events.reading)
        if options.windows:
            events, validation = share_windows(events, validation)
        output.warn(validation.notices)
    print(describe_text(events), end="\n\n", file=sys.stderr if options.json else sys.stdout, flush=True)

    given = {name: getattr(options, name) for name in MODEL_FLAGS if getattr(options, name) is not None}
    max_lag = flags.length_of_time(options.max_lag, "--max-lag", events.reading)
    model = TPPNRI(**given, max_lag=max_lag, seed=options.seed, backend=options.backend, verbose=True)
    if not writes:
        model.fit(events, validation=validation)
        return
    _fit_and_save(model, events, validation, options.out, options.resume)
    summary = model.summary_
    output.warn(Notice(**warning) for warning in summary["warnings"][len(events.notices) :])
    if options.json:
        output.print_json(summary)
        return
    selected = model.edges().query("selected")
    if len(selected):
        shown = selected.drop(columns="selected").dropna(axis="columns", how="all")
        output.print_table(shown, f"see {options.out / results.EDGES}")
        print()
    score, held_out = summary["log_likelihood"], summary["validation"]["held_out"]
    if "variant" in summary:
        how = f"{summary['variant']} variant, {summary['backend']} backend"
        how += f", {summary['ranks']} ranks" * (summary["ranks"] > 1)
    else:
        how = ", ".join([summary["method"], *(f"{name} {value:.3g}" for name, value in summary["chosen"].items())])
    output.print_facts(
        {
            "edges": f"{len(selected):,} selected of {events.num_types * (events.num_types - 1):,} pairs",
            "validation": held_out if score is None else f"{score:.4f} nats per event, on {held_out}",
            "fit": f"{summary['fit_seconds']:.1f} s, {how}",
            "results": f"{options.out}; open {options.out / results.REPORT} in a browser",
        }
    )


def evaluate(options: Namespace) -> None:
    """Compare a result with a known graph: F1, precision, recall and AUC."""
    import pandas as pd

    from tppnri import metrics, results
    from tppnri.readers import read_pairs

    edges = results.read_table(options.result, results.EDGES, ["source", "target", "selected", "status"])
    types = results.read_table(options.result, results.TYPES, ["type", "count", "input"])
    truth = pd.DataFrame(read_pairs(options.truth), columns=["source", "target"])
    evaluation = metrics.evaluate(edges, truth, types["type"][types["count"] > 0], types["type"][types["input"]])
    if options.json:
        output.print_json(evaluation._asdict())
    else:
        _print_evaluation(evaluation)


def _fit_and_save(model: TPPNRI, events: Events, validation: Events | float, folder: Path, resume: bool) -> None:
    from tppnri.results import CHECKPOINT

    checkpoint = folder / CHECKPOINT
    if resume and not checkpoint.exists():
        output.note(f"There is no checkpoint in {folder}, so the fit starts from the beginning.")
    try:
        model.fit(events, validation=validation, checkpoint=checkpoint, resume=resume)
    except KeyboardInterrupt as interrupt:
        if checkpoint.exists():
            interrupt.add_note("Repeat the command with --resume to go on.")
        raise
    model.save(folder)
    checkpoint.unlink(missing_ok=True)


def _print_evaluation(result: Evaluation) -> None:
    def score(value: float | None) -> str:
        return "undefined" if value is None else f"{value:.3f}"

    left_out = ", ".join(f"{count:,} {why.replace('_', ' ')}" for why, count in result.left_out.items() if count)
    output.print_facts(
        {
            "F1": score(result.f1),
            "precision": f"{score(result.precision)} ({result.correct:,} of {result.selected:,} selected are true)",
            "recall": f"{score(result.recall)} ({result.correct:,} of {result.true_edges:,} true edges are selected)",
            "AUC": score(result.auc),
            "best F1": f"{score(result.best_f1)} (at the best cut-off of the ranking, chosen with the truth)",
            **({"left out": left_out} if left_out else {}),
        }
    )
