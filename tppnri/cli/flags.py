"""Flags that several commands share, and what they stand for."""

from __future__ import annotations

import argparse
import os
import re
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from tppnri.cli import output
from tppnri.errors import InputError

if TYPE_CHECKING:
    from tppnri.events import Events
    from tppnri.model import TPPNRI

Commands: TypeAlias = "argparse._SubParsersAction[Any]"

FILE_FLAGS = ("time", "type", "sequence", "time_format", "tick", "duplicates", "outages", "span")
WINDOW_FLAGS = ("start", "end", "windows")
CPU_BACKENDS = ("auto", "reference", "cpu")


def add_command(commands: Commands, run: Callable[[Namespace], int | None]) -> ArgumentParser:
    """A command with the name of its function, and that function's docstring as its help."""
    parser: ArgumentParser = commands.add_parser(run.__name__, help=run.__doc__, description=run.__doc__)
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    parser.set_defaults(run=run)
    return parser


def whole(least: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.isdecimal() and least <= int(text) < 2**63):
            raise argparse.ArgumentTypeError(f"give a whole number, at least {least}, not {text!r}")
        return int(text)

    return parse


def number_or_path(text: str) -> float | Path:
    try:
        return float(text)
    except ValueError:
        return Path(text)


def add_reading_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("reading the events").add_argument
    add("--time", metavar="COL", help="the column of times, by name or by position from 0")
    add("--type", metavar="COL", help="the column of event types")
    add("--sequence", metavar="COL", help="the column that tells independent sequences apart, such as devices")
    add("--time-format", metavar="FORMAT", help="day-first, month-first, decimal-comma, clock... or a %% pattern")
    add("--tick", type=float, metavar="T", help="the clock's resolution (default: the grid of tied times)")
    add("--duplicates", choices=("keep", "merge"), help="repeated rows count as events, or as one (default: keep)")
    add = parser.add_argument_group("when the sequences were observed").add_argument
    add("--start", metavar="T", help="the start of one window for all sequences; earlier events are history")
    add("--end", metavar="T", help="its end; later events are left out")
    add("--windows", type=Path, metavar="FILE", help="a sequence,start,end table")
    add("--span", choices=("shared", "own"), help="without those: the whole file's span, or each sequence's own")
    add("--outages", choices=("skip", "keep"), help="outages are unobserved, or silence (default: skip)")


def add_machine_flags(parser: ArgumentParser, backends: Sequence[str] = CPU_BACKENDS) -> None:
    group = parser.add_argument_group("running")
    group.add_argument(
        "--backend", choices=backends, default="auto", help="the kernel to use (default: auto, the fastest)"
    )
    add_threads_flag(group)


def add_threads_flag(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--threads", type=whole(1), metavar="N", help="CPU threads (default: one per core)")


def add_seed_flag(parser: ArgumentParser) -> None:
    parser.add_argument("--seed", type=whole(0), default=0, metavar="N", help="for all random draws (default: 0)")


def add_model_and_events(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="DIR", help="the folder that `fit` wrote")
    parser.add_argument("events", type=Path, metavar="EVENTS", help="read as the model's events were, but for flags")
    add_reading_flags(parser)
    add_machine_flags(parser)


def read(path: Path, options: Namespace, like: Mapping[str, Any] | None = None, windows: bool = True) -> Events:
    from tppnri.readers import read_events

    names = FILE_FLAGS + WINDOW_FLAGS if windows else FILE_FLAGS
    return read_events(path, **{name: getattr(options, name) for name in names}, like=like)


def set_threads(options: Namespace) -> None:
    import torch

    if options.threads:
        if options.threads > (most := 4 * (os.cpu_count() or 1) + 64):
            raise InputError(
                f"--threads {options.threads} is far more than this machine has cores. Give {most} at most."
            )
        torch.set_num_threads(options.threads)


def check_out(options: Namespace, *inputs: Path | None) -> None:
    """Refuses an --out file that would replace one of the inputs, or a file of the model."""
    from tppnri.results import RESULT_FILES

    results = [options.model / name for name in RESULT_FILES] if options.model else []
    output.check_file(options.out, *inputs, options.windows, options.model, *results)


def load_model(options: Namespace) -> TPPNRI:
    from tppnri.model import load

    set_threads(options)
    return load(options.model).set_params(backend=options.backend)


def load_model_and_events(options: Namespace) -> tuple[TPPNRI, Events]:
    model = load_model(options)
    events = read(options.events, options, model.record_.reading)
    output.warn(events.notices)
    return model, events


def length_of_time(text: str | None, flag: str, reading: Mapping[str, Any]) -> float | None:
    """A number in the events' unit or, where their times are dates, a length such as 90min or 7D."""
    import pandas as pd

    if text is None:
        return None
    if isinstance(number := number_or_path(text), float):
        return number
    length = pd.to_timedelta(re.sub(r"d\b", "D", text), errors="coerce") if reading.get("dated") else pd.NaT
    if pd.isna(length):
        wanted = "seconds, or a length such as 90min or 7D" if reading.get("dated") else "a number, in the times' unit"
        raise InputError(f"{flag} {text} is not a length of time. Give {wanted}.")
    return float(length.total_seconds())
