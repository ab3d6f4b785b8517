"""The simulate command."""

from argparse import Namespace
from pathlib import Path

from tppnri.cli import flags, output
from tppnri.errors import InputError

MODEL_ONLY = ("duration", "history", "without_edge", "without_source")
BENCHMARK_ONLY = ("types", "truth")


def register(commands: flags.Commands) -> None:
    parser = flags.add_command(commands, simulate)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("model", nargs="?", type=Path, metavar="DIR", help="the folder that `fit` wrote")
    source.add_argument("--benchmark", choices=("exp", "power", "mix"), help="the paper's Hawkes process, by kernel")
    parser.add_argument("--sequences", type=flags.whole(1), metavar="N", help="default: 1, or 2,500 for the benchmark")
    parser.add_argument("--out", type=Path, metavar="FILE", help="write the CSV here, not to standard output")
    flags.add_seed_flag(parser)
    add = parser.add_argument_group("from a model").add_argument
    add("--duration", metavar="T", help="of each sequence (default: that of an average training sequence)")
    add("--history", type=Path, metavar="EVENTS", help="continue each of these sequences from its end")
    add("--without-edge", nargs=2, action="append", metavar=("SOURCE", "TARGET"), help="switch this edge off")
    add("--without-source", nargs="+", action="extend", metavar="TYPE", help="this type no longer occurs")
    add = parser.add_argument_group("the benchmark").add_argument
    add("--types", type=flags.whole(20), metavar="N", help="a multiple of 10 (default: 100)")
    add("--truth", type=Path, metavar="FILE", help="write the true edges here")
    flags.add_reading_flags(parser)
    flags.add_machine_flags(parser)


def simulate(options: Namespace) -> None:
    """Draw events from a fitted model, or from the paper's Hawkes benchmark, as CSV."""
    flags.check_out(options, options.history, options.truth)
    output.check_file(options.truth)
    _refuse(
        options, MODEL_ONLY if options.benchmark else BENCHMARK_ONLY, "a model" if options.benchmark else "--benchmark"
    )
    if not options.history:
        _refuse(options, flags.FILE_FLAGS + flags.WINDOW_FLAGS, "--history (for the length of time, use --duration)")
    if options.benchmark:
        _from_benchmark(options)
    else:
        _from_model(options)


def _refuse(options: Namespace, names: tuple[str, ...], needed: str) -> None:
    if given := [name for name in names if getattr(options, name) is not None]:
        raise InputError(f"--{given[0].replace('_', '-')} only applies with {needed}. Leave it out.")


def _from_benchmark(options: Namespace) -> None:
    from tppnri.hawkes import paper_benchmark

    sizes = {name: getattr(options, name) for name in ("types", "sequences") if getattr(options, name)}
    simulation = paper_benchmark(options.benchmark, **sizes, seed=options.seed)
    if options.truth:
        output.write_file(simulation.truth(), options.truth)
    facts = {"count": len(simulation.events), "sequences": simulation.sequences, "start": 0.0, "end": simulation.end}
    output.deliver(simulation.events, "events", facts, options.out, options.json)
    output.note(f"Read these events with --start 0 --end {simulation.end:g}.")


def _from_model(options: Namespace) -> None:
    import pandas as pd

    model = flags.load_model(options)
    reading = model.record_.reading
    history = options.history and flags.read(options.history, options, reading)
    output.warn(history.notices if history else ())
    if model.types()["input"].any():
        output.note("The model does not say when its inputs occur, so they stay silent in the simulated time.")
    events = model.simulate(
        flags.length_of_time(options.duration, "--duration", reading),
        options.sequences,
        history=history,
        without_edges=options.without_edge or (),
        without_sources=options.without_source or (),
        seed=options.seed,
    )
    table = events.to_frame()[["sequence", "time", "type"]]
    table["time"] = output.as_written(table["time"], reading)
    start, end = float(events.windows.starts.min()), float(events.windows.ends.max())
    facts = {"count": events.num_events, "sequences": len(events), "start": start, "end": end}
    output.deliver(table, "events", facts, options.out, options.json)
    if not history:
        first, last = output.as_written(pd.Series([start, end]), {"dated": reading.get("dated")})
        opening = "--span own" if model.record_.openings else f"--start {first}"
        output.note(f"Read these events with {opening} --end {last}.")
