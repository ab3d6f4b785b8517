"""Takes events and parameters through a variant's training to a `Record`."""

import hashlib
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm.auto import tqdm

from tppnri import archive, devices, limits, ranks
from tppnri.baselines import BASELINES
from tppnri.errors import InputError, Notice
from tppnri.events import Events
from tppnri.evidence import Evidence, gather
from tppnri.forecasting.process import FittedProcess
from tppnri.forecasting.simulation import openings_of
from tppnri.inference.checkpoint import Checkpoint
from tppnri.inference.default import fit_default
from tppnri.inference.options import FitOptions, Progress
from tppnri.inference.paper import fit_paper
from tppnri.inference.result import Fit
from tppnri.ops import cpu
from tppnri.settings import DEFAULT_METHOD, check_baseline, self_contained, to_options
from tppnri.storage import Record

VARIANTS: dict[str, Callable[[Events, Events, Events, FitOptions, Progress], Fit]] = {
    "default": fit_default,
    "paper": fit_paper,
}


def train(
    events: Events, validation: Events | float, parameters: Mapping[str, Any], checkpoint: Path | None, resume: bool
) -> Record:
    """`validation` is the share of `events` to hold out, or further events."""
    started = time.perf_counter()
    if parameters["variant"] not in VARIANTS:
        raise InputError(f"There is no variant {parameters['variant']!r}. Choose {' or '.join(VARIANTS)}.")
    if (method := parameters["method"]) != DEFAULT_METHOD:
        if method not in BASELINES:
            raise InputError(f"There is no method {method!r}. Choose {DEFAULT_METHOD}, {', '.join(BASELINES)}.")
        check_baseline(parameters)
        if ranks.count() > 1:
            raise InputError(f"The {method} method cannot be shared among ranks. Run it in a single process.")
    if events.num_types < 2:
        raise InputError("These events have a single type, and a graph needs at least two. Choose another type column.")
    if not events.observed_time > 0:
        raise InputError("No time was observed: every window is empty. Check the time column, or give a start and end.")
    name = method if method in BASELINES else parameters["variant"]
    limits.require_few_types(name, events.num_types)
    settings = self_contained(parameters, events.labels)
    options, notices = to_options(settings, events.labels)
    device, backend = devices.choose(
        settings["variant"], options.backend, torch.device(events.device), options.hidden_size
    )
    if options.backend == "auto" and backend == "reference" and (reason := cpu.why_unavailable()):
        notices = [*notices, Notice("no_kernel", f"tppnri is much slower without its CPU kernel: {reason}.")]
    limits.require_memory(name, [events, validation] if isinstance(validation, Events) else [events], options, backend)

    if checkpoint or ranks.count() > 1:
        data: dict[str, Any] = {"the events": _contents(events)}
        data["the validation events"] = _contents(validation) if isinstance(validation, Events) else validation
        decisive = {**settings, "verbose": None}
        ranks.require_same(data, "Give each the same files, and the same flags for reading them.")
        ranks.require_same({**decisive, "backend": backend}, "Give each the same settings.")
        options = replace(options, checkpoint=Checkpoint(checkpoint, archive.fingerprint(decisive | data), resume))

    parts = _split(events, validation, options.seed)
    scored = [int(part.scored_counts[~options.inputs].sum()) for part in parts]
    if not (scored[0] and scored[1]):
        raise InputError(
            f"No scored event is left to {'validate' if scored[0] else 'train'} on. Give more events, or fewer inputs."
        )
    devices.verify(backend, device, events.num_types, options.hidden_size)
    with progress_bar(settings["verbose"] and not ranks.index()) as progress, devices.advice_on_memory():
        training, held_out, everything = (part.to(device) for part in parts)
        if method in BASELINES:
            fit, chosen = BASELINES[method](training, held_out, everything, options, progress)
            described: dict[str, Any] = {"chosen": chosen}
        else:
            fit = VARIANTS[settings["variant"]](training, held_out, everything, options, progress)
            described = {"variant": fit.variant}

    summary: dict[str, Any] = {
        "events": events.num_events,
        "scored_events": int(events.scored_counts[~options.inputs].sum()),
        "types": events.num_types,
        "sequences": len(events),
        "observed_time": events.observed_time,
        "method": method,
        **described,
        "backend": backend,
        "threads": torch.get_num_threads(),
        "ranks": ranks.count(),
        "seed": options.seed,
        "selected_edges": int(fit.pairs["selected"].sum()),
        "log_likelihood": None if fit.log_likelihood is None else float(fit.log_likelihood),
        "validation": {"events": scored[1], "held_out": _how_held_out(events, validation, parts[0])},
        "warnings": [notice._asdict() for notice in (*events.notices, *notices, *fit.notices)],
        "reading": events.reading,
        "version": version("tppnri"),
        "fit_seconds": time.perf_counter() - started,
    }
    event_rate = summary["scored_events"] / events.observed_time
    process = None
    if isinstance(fit, Fit):
        process = FittedProcess(fit, events.labels, events.tick, event_rate, options.seed, "auto")
    gathered = None if ranks.index() else gather(events, fit.pairs, process, options.max_lag, options.seed)
    evidence = Evidence.from_lists(ranks.from_first(list(gathered or ())))
    read = events.labels, events.counts, events.tick, events.reading
    return Record(fit, *read, settings, summary, evidence, openings_of(events))


def _split(events: Events, validation: Events | float, seed: int) -> tuple[Events, Events, Events]:
    """The training events, the validation events, and all of them."""
    if not isinstance(validation, Events):
        return *events.split(validation, seed), events
    validation = validation.relabel(events.labels)
    if _silences(events, validation) or _silences(validation, events):
        raise InputError(
            "The validation events come from another period than the training events, but their windows overlap, so "
            "each would take the other's period for silence. Leave out --start, --end and --windows, or put all "
            "events in one file and give --validation a share."
        )
    return events, validation, Events.collate([events, validation])


def _silences(earlier: Events, later: Events) -> bool:
    """Whether all of `later` follows all of `earlier`, and yet a window of one reaches into those of the other."""
    if not (earlier.num_scored and later.num_scored) or earlier.times.max() > later.times.min():
        return False
    return bool(earlier.windows.ends.max() > later.windows.starts.min() + 1.5 * earlier.tick)


def _how_held_out(events: Events, validation: Events | float, training: Events) -> str:
    if isinstance(validation, Events):
        return "separate events"
    share = f"{validation:.0%} of the"
    return f"{share} sequences" if len(training) < len(events) else f"the last {share} time"


def _contents(events: Events) -> list[Any]:
    """With digests in place of the arrays, which are too large to copy."""
    arrays = events.times, events.types, events.scored, events.keys, events.offsets, *events.windows
    return [
        *(hashlib.sha256(np.ascontiguousarray(array).data).hexdigest() for array in arrays),
        events.labels,
        events.tick,
    ]


@contextmanager
def progress_bar(shown: bool) -> Iterator[Progress]:
    layout = "{percentage:3.0f}% |{bar:30}| {elapsed} {desc}"
    interval = 0.2 if sys.stderr.isatty() or "ipykernel" in sys.modules else 10  # a log keeps every redraw
    with tqdm(total=1.0, bar_format=layout, disable=not shown, leave=False, mininterval=interval, miniters=0) as bar:

        def progress(done: float, stage: str) -> None:
            bar.set_description_str(stage, refresh=False)
            bar.update(min(max(done, bar.n), 1.0) - bar.n)

        yield progress
