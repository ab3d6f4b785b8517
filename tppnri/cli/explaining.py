"""The explain command."""

from __future__ import annotations

from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from tppnri.cli import flags, output

if TYPE_CHECKING:
    import pandas as pd

    from tppnri.causes import EventExplanation


def register(commands: flags.Commands) -> None:
    parser = flags.add_command(commands, explain)
    flags.add_model_and_events(parser)
    what = parser.add_mutually_exclusive_group()
    what.add_argument("--row", type=flags.whole(0), metavar="N", help="one event, counted from 0 below the header")
    what.add_argument("--out", type=Path, metavar="FILE", help="write the CSV here, not to standard output")


def explain(options: Namespace) -> None:
    """Give the earlier events behind one event, or every event's likeliest parent and root cause as CSV."""
    flags.check_out(options, options.events)
    model, events = flags.load_model_and_events(options)

    def as_written(table: pd.DataFrame) -> pd.DataFrame:
        return table.assign(time=output.as_written(table["time"], events.reading))

    if options.row is None:
        output.deliver(as_written(model.explain(events)), "events", {}, options.out, options.json)
        return
    result = model.explain(events, options.row)
    result = result._replace(causes=as_written(result.causes), chain=as_written(result.chain))
    if options.json:
        output.print_json({**result._asdict(), "time": result.chain["time"].tolist()[-1]})
    else:
        _print_explanation(result, "second" if events.dated else "unit of time")


def _print_explanation(result: EventExplanation, unit: str) -> None:
    causes, chain = (table.astype({"time": str}) for table in (result.causes, result.chain))
    kind, sequence = output.show(result.type), output.show(result.sequence)
    output.print_facts(
        {
            "event": f"row {result.row}: {kind} at {chain['time'].iloc[-1]}, in sequence {sequence}",
            "rate": f"{output.show(result.rate)} per {unit}, just before it",
            "background": f"{result.background_share:.1%} of that rate",
        }
    )
    for verb, sign in (("raised", 1), ("lowered", -1)):
        if len(part := causes[sign * causes["effect"] > 0][::sign]):
            print(f"\nEarlier events that {verb} its rate:")
            output.print_table(part if sign > 0 else part.drop(columns="share"), "use --json")
    if len(chain) == 1:
        print("\nIt is its own root cause: the background is likelier than any one earlier event.")
        return
    print("\nIts likely chain of causes, from the root:")
    output.print_table(chain, "use --json")
