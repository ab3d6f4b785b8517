"""The commands that put events to a fitted model: score, predict and intensity."""

from __future__ import annotations

from argparse import Namespace
from pathlib import Path

from tppnri.cli import flags, output
from tppnri.errors import InputError

MAX_POINTS = 1_000_000


def register(commands: flags.Commands) -> None:
    parser = flags.add_command(commands, score)
    flags.add_model_and_events(parser)
    parser.add_argument("--history", type=Path, metavar="FILE", help="earlier events of the same sequences")

    parser = flags.add_command(commands, predict)
    flags.add_model_and_events(parser)
    parser.add_argument("--horizon", metavar="T", help="also give each type's count over this length of time")
    parser.add_argument("--draws", type=flags.whole(1), default=400, metavar="N", help="for the counts (default: 400)")
    parser.add_argument("--out", type=Path, metavar="FILE", help="write a CSV row for each sequence and type")
    flags.add_seed_flag(parser)

    parser = flags.add_command(commands, intensity)
    flags.add_model_and_events(parser)
    when = parser.add_mutually_exclusive_group()
    when.add_argument("--at", nargs="+", action="extend", metavar="T", help="times, written as in the file")
    when.add_argument("--points", type=flags.whole(2), default=101, metavar="N", help="even times (default: 101)")
    parser.add_argument("--out", type=Path, metavar="FILE", help="write the CSV here, not to standard output")


def score(options: Namespace) -> None:
    """Give the log-likelihood of events, its gain over a model with no edges, and each type's goodness of fit."""
    model, events = flags.load_model_and_events(options)
    history = options.history and flags.read(options.history, options, model.record_.reading, windows=False)
    result = model.goodness_of_fit(events, history)
    if options.json:
        output.print_json({**result._asdict(), "warnings": list(events.notices)})
        return
    output.print_facts(
        {
            "log-likelihood": f"{result.log_likelihood:.4f} nats per event, on {result.events:,} events",
            "without edges": f"{result.no_edge_log_likelihood:.4f}, with its rates refitted to these events",
            "gain": f"{result.gain:.4f}",
            "time rescaling": f"KS statistic {result.ks_statistic:.3f} (0 is a perfect fit), p = {result.p_value:.2g}",
        }
    )
    print("\nBy type, the clearest misfit first:")
    output.print_table(result.types.sort_values(["p_value", "ks_statistic"], ascending=[True, False]), "use --json")


def predict(options: Namespace) -> None:
    """Say what happens next after the end of each sequence, and how much of it within a horizon."""
    from tppnri.events.wording import show_time

    flags.check_out(options, options.events)
    model, events = flags.load_model_and_events(options)
    horizon = flags.length_of_time(options.horizon, "--horizon", model.record_.reading)
    sequences, types = model.predict(events, horizon, draws=options.draws, seed=options.seed)
    if options.out:
        output.write_file(types.merge(sequences.drop(columns=["type", "probability"]), on="sequence"), options.out)
    if options.json:
        output.print_json({"horizon": horizon, "sequences": sequences, "types": types})
        return
    rest = f"see {options.out}" if options.out else "use --out or --json"
    print("The next event, and its most likely type:")
    now = [show_time(time, events.dated) for time in sequences["now"]]
    output.print_table(sequences.drop(columns="median_time").assign(now=now), rest)
    print(f"\nBy type, for sequence {output.show(sequences['sequence'][0])}:")
    first = types[types["sequence"] == sequences["sequence"][0]].drop(columns="sequence")
    output.print_table(first.sort_values("probability", ascending=False), rest)


def intensity(options: Namespace) -> None:
    """Give each type's rate of events at any times, given the events before them, as CSV."""
    import numpy as np

    from tppnri.readers import parse_time

    flags.check_out(options, options.events)
    model, events = flags.load_model_and_events(options)
    if options.at:
        times = np.array([parse_time(time, events.reading) for time in options.at])
    elif len(events.windows.starts) and options.points <= MAX_POINTS:
        times = np.linspace(events.windows.starts.min(), events.windows.ends.max(), options.points)
    else:
        raise InputError(f"--points needs an observed period, and is {MAX_POINTS:,} at most. Give times with --at.")
    wide = model.intensity(events, times)
    keys = wide.index.to_frame(index=False)
    keys["time"] = output.as_written(keys["time"], events.reading)
    table = keys.loc[keys.index.repeat(wide.shape[1])]
    table = table.assign(type=np.tile(wide.columns, len(wide)), intensity=wide.to_numpy().ravel())
    output.deliver(table, "intensities", {}, options.out, options.json)
