"""The commands of the causal lens: demo, fit and explain."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tppnri.cli import flags, output
from tppnri.errors import InputError, Notice

if TYPE_CHECKING:
    from tppnri.lens import Lens

COLUMNS = ("source", "target", "time", "weight")


def register(commands: flags.Commands) -> None:
    text = "Predict links in a temporal graph, explain the predictions, and test the explanations."
    group = commands.add_parser("lens", help=text, description=text)
    commands = group.add_subparsers(title="commands", metavar="COMMAND", required=True)

    parser = flags.add_command(commands, demo)
    parser.add_argument("--out", type=Path, default=Path("lens-demo"), metavar="DIR", help="(default: lens-demo)")
    _add_training_flags(parser)

    parser = flags.add_command(commands, fit)
    add = parser.add_argument
    add("links", type=Path, metavar="LINKS", help="a table with one row per link: source, target, time")
    add("--out", type=Path, required=True, metavar="DIR", help="the folder for the results")
    add("--model", choices=("dysat", "tgn"), default="dysat", help="on snapshots, or link by link (default: dysat)")
    add("--attributes", type=Path, metavar="FILE", help="a table with a node column and one column per attribute")
    add("--snapshots", type=flags.whole(1), metavar="N", help="cut time into this many periods of equal length")
    _add_training_flags(parser)
    add = parser.add_argument_group("reading the links").add_argument
    for role in COLUMNS:
        add(f"--{role}", metavar="COL", help=f"the column of {role}s, by name or by position from 0")
    add("--time-format", metavar="FORMAT", help="as for `tppnri fit`")

    parser = flags.add_command(commands, explain)
    add = parser.add_argument
    add("lens", type=Path, metavar="DIR", help="the folder that `lens fit` or `lens demo` wrote")
    add("--source", required=True, metavar="A", help="the node that the link would come from")
    add("--target", required=True, metavar="B", help="the node that it would go to")
    add("--at", metavar="T", help="use only the links before this time (default: all)")
    add("--out", type=Path, metavar="FILE", help="the page (default: explanation.html in DIR)")
    flags.add_threads_flag(parser)


def _add_training_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--epochs", type=flags.whole(1), metavar="N", help="the most epochs of training")
    flags.add_seed_flag(parser)
    flags.add_threads_flag(parser)


def demo(options: Namespace) -> None:
    """Simulate check-ins with planted causes, train DySAT on them, and say whether the lens finds the causes."""
    import pandas as pd

    from tppnri.lens import storage, write_explanation
    from tppnri.lens.experiments import run_experiments
    from tppnri.lens.pages.demo import write_demo
    from tppnri.results import REPORT, write_table
    from tppnri.training import progress_bar

    flags.set_threads(options)
    storage.check_destination(options.out)
    with progress_bar(shown=True) as progress:
        world, lens = run_experiments(options.seed, options.epochs, progress)
    source, target = lens.likely_links(1).loc[0, ["source", "target"]]
    with storage.writing(lens, options.out) as draft:
        write_demo(lens, draft / REPORT)
        write_explanation(lens, lens.explain(source, target), draft / storage.EXPLANATION)
        write_table(world.links, draft / "demo-links.csv")
        write_table(world.attributes, draft / "demo-attributes.csv")
    if options.json:
        output.print_json(lens.summary)
        return
    experiments = lens.summary["experiments"]
    print("Shares of the attribution in four worlds, named for what matters in each:")
    planted = [{"world": row["world"], "auc": row["auc"], **row["shares"]} for row in experiments["planted"]]
    output.print_table(pd.DataFrame(planted), "")
    for row in experiments["planted"]:
        if not row["predicts"]:
            print(f"In the world {row['world']!r}, the lens says that nothing matters.")
    print("\nWhere both matter, by the attributes that the model is given:")
    output.print_table(pd.DataFrame(experiments["attributes"]).drop(columns="curves"), "")
    print(f"\nOpen {options.out / REPORT} in a browser, and {storage.EXPLANATION} beside it for one link.")


def fit(options: Namespace) -> None:
    """Train DySAT or TGN on timed links, fit the lens to it, and test both on the latest links."""
    from tppnri import lens
    from tppnri.events.wording import show_labels, show_time
    from tppnri.lens import storage
    from tppnri.training import progress_bar

    flags.set_threads(options)
    storage.check_destination(options.out)
    for path in filter(None, (options.links, options.attributes)):
        if path.resolve() in {(options.out / name).resolve() for name in storage.FILES}:
            raise InputError(f"The results would replace {path}. Choose another folder for --out.")
    reading = {name: getattr(options, name) for name in (*COLUMNS, "time_format")}
    links = lens.read_links(options.links, options.attributes, **reading)
    first, last = (show_time(time, links.reading["dated"]) for time in links.times[[0, -1]])
    attributes = f"the attributes {show_labels(links.attributes.inputs)}" if options.attributes else "no attributes"
    say = output.note if options.json else print
    say(f"Read {len(links):,} links among {len(links.nodes):,} nodes, from {first} to {last}, with {attributes}.\n")
    with progress_bar(shown=True) as progress:
        settings = {name: getattr(options, name) for name in ("snapshots", "epochs", "seed")}
        fitted = lens.fit(links, options.model, **settings, progress=progress)
    lens.save(fitted, options.out)
    _warn(fitted.summary["warnings"])
    if options.json:
        output.print_json(fitted.summary)
    else:
        _print_findings(fitted, options.out)


def explain(options: Namespace) -> None:
    """Say why the model expects a link, or does not: its features, its inputs and its causal neighbourhood."""
    from tppnri import lens
    from tppnri.lens import storage

    flags.set_threads(options)
    fitted, page = lens.load(options.lens), options.out or options.lens / storage.EXPLANATION
    output.check_file(page, *(options.lens / name for name in storage.FILES if name != storage.EXPLANATION))
    result = fitted.explain(options.source, options.target, options.at)
    lens.write_explanation(fitted, result, page)
    _warn(result.warnings)
    if options.json:
        output.print_json({**result._asdict(), "page": str(page)})
        return
    members = result.neighbourhood.members["node"]
    shown = ", ".join(map(output.show, members[:10])) + (f" and {len(members) - 10:,} more" * (len(members) > 10))
    output.print_facts(
        {
            "probability": f"{result.probability:.3g} of a link in the next period",
            "logit": f"{result.logit:.3g}, against {result.baseline:.3g} for two average nodes",
            "by input": ", ".join(f"{output.show(name)} {value:+.3g}" for name, value in result.inputs.to_numpy()),
            "neighbourhood": shown or "empty",
            "its test": result.neighbourhood.verdict,
        }
    )
    print(f"\nBy feature, with {result.error:+.3g} left to the error term:")
    output.print_table(result.features, "use --json")
    print(f"\nOpen {page} in a browser for the causal diagram.")


def _warn(warnings: list[dict[str, Any]]) -> None:
    output.warn(Notice(**warning) for warning in warnings)


def _print_findings(lens: Lens, folder: Path) -> None:
    import pandas as pd

    from tppnri.results import REPORT

    summary, show = lens.summary, output.show
    features, inputs = summary["features"], (f"{show(row['input'])} {row['share']:.0%}" for row in summary["inputs"])
    print("On the test periods:")
    output.print_table(pd.DataFrame(summary["prediction"]), "")
    print()
    output.print_facts(
        {
            "attribution": ", ".join(inputs) or "none, since nothing predicts the links",
            "80% of a logit": f"takes {show(features['features_needed'])} of the features, or "
            f"{show(features['neurons_needed'])} of the neurons",
            "neighbourhoods": f"move a score {show(summary['neighbourhoods']['ratio'])} times as far as random links",
            "results": f"{folder}; open {folder / REPORT} in a browser",
        }
    )
