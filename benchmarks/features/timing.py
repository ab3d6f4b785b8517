"""The clocks, and the table."""

import signal
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import FrameType
from typing import Any

from benchmarks.features.catalogue import Feature

HEADER = (
    "| Feature | Large input | Command, small | large | Python, small | large | Largest cost in Python |\n"
    "|---|---|---:|---:|---:|---:|---|"
)
SAMPLE_EVERY = 0.002  # seconds


def time_command(arguments: Sequence[Any]) -> float:
    line, began = [sys.executable, "-m", "tppnri", *map(str, arguments)], time.perf_counter()
    done = subprocess.run(line, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{' '.join(line)} failed: {done.stderr}")
    return time.perf_counter() - began


def time_call(call: Callable[[], object]) -> tuple[float, str]:
    """The seconds, and the module of the package in which, or in whose libraries, most of them went."""
    spent: Counter[str] = Counter()
    began = last = time.perf_counter()

    def sample(_: int, frame: FrameType | None) -> None:
        # A signal waits for native code to return, so a sample stands for all the time since the last one.
        nonlocal last
        previous, last = last, time.perf_counter()
        spent[_module_at(frame)] += last - previous

    before = signal.signal(signal.SIGALRM, sample)
    signal.setitimer(signal.ITIMER_REAL, SAMPLE_EVERY, SAMPLE_EVERY)
    try:
        call()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
    seconds = time.perf_counter() - began
    return seconds, "".join(f"`{module}`, {part / seconds:.0%}" for module, part in spent.most_common(1))


def _module_at(frame: FrameType | None) -> str:
    """The innermost module of the package on the stack or, without one, the innermost library."""
    names = []
    while frame:
        names.append(frame.f_globals.get("__name__", ""))
        frame = frame.f_back
    own = (name.removeprefix("tppnri.") for name in names if name.startswith("tppnri."))
    return next(own, names[0].partition(".")[0])


def table(features: Sequence[Feature], small: Mapping[str, Any], large: Mapping[str, Any]) -> Iterator[str]:
    """The lines of a Markdown table. A feature that takes no input has only its small times."""
    yield HEADER
    for feature in features:
        inputs = [small[feature.input], large[feature.input]] if feature.input else [None]
        commands = [time_command(feature.command(each)) for each in inputs] if feature.command else []
        calls = []
        if feature.call:
            feature.call(inputs[0])()  # imports that wait for a first call count under the command line alone
            calls = [time_call(feature.call(each)) for each in inputs]
        cells = [*_show(commands), *_show([seconds for seconds, _ in calls]), calls[-1][1] if calls else ""]
        yield f"| {' | '.join([feature.name, str(inputs[-1] or ''), *cells])} |"


def _show(times: list[float]) -> list[str]:
    return [f"{seconds:.{3 if seconds < 0.1 else 2 if seconds < 10 else 1}f}" for seconds in times] + [""] * (
        2 - len(times)
    )
