"""A cell is one method on one data set. Its result is one file, so a run can stop and go on at any cell."""

import json
import resource
import time
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from benchmarks.paper import data, measures
from tppnri import TPPNRI, Events
from tppnri.atomic import replacing_file

METHODS: dict[str, dict[str, Any]] = {
    "default": {},
    "timewindow": {"method": "timewindow"},
    "hawkes": {"method": "hawkes"},
    "adm4": {"method": "adm4"},
    "attention": {"method": "attention"},
    "sparse": {"variant": "paper", "prior": 0.2},
    "uniform": {"variant": "paper", "prior": 0.5},
    "full": {"variant": "paper", "graph": "full"},
    "true": {"variant": "paper"},
}
KERNELS, PROTOCOLS = ("exp", "power", "mix"), ("paper", "sound")
TEST_SHARE = 0.2


class Size(NamedTuple):
    types: tuple[int, ...]  # the rows of table 4; the first is the size of table 2
    sequences: int
    draws: int
    posterior_graphs: int
    epochs: int | None


FULL = Size((100, 200, 300, 400, 500), sequences=2500, draws=3, posterior_graphs=100, epochs=None)
SMALL = Size((30, 40), sequences=150, draws=1, posterior_graphs=3, epochs=2)


class Cell(NamedTuple):
    table: str
    data: str  # a kernel, a real data set, or a number of types
    version: str  # a draw, or a protocol
    method: str

    def __str__(self) -> str:
        return "/".join(self)

    def path(self, out: Path) -> Path:
        return out / "cells" / f"{'-'.join(self)}.json"


def all_cells(size: Size) -> Iterator[Cell]:
    for draw in range(size.draws):
        yield from (Cell("table2", kernel, str(draw), method) for kernel in KERNELS for method in METHODS)
    scoring = [method for method in METHODS if method not in ("timewindow", "true")]
    for name in data.FILES:
        yield from (Cell("table3", name, protocol, method) for protocol in PROTOCOLS for method in scoring)
    for types in size.types[1:]:
        yield from (Cell("table4", str(types), "0", method) for method in ("default", "adm4", "sparse"))


def load_events(cell: Cell, size: Size, folder: Path | None) -> tuple[Events, Events, np.ndarray | None]:
    """The events that the method sees, the test events, and the true graph if there is one."""
    if cell.table == "table3":
        events = data.real(folder, cell.data, cell.version)
        held_out = np.random.default_rng(0).permutation(len(events)) < TEST_SHARE * len(events)  # for both protocols
        return events[~held_out], events[held_out], None
    kernel, types = (cell.data, size.types[0]) if cell.table == "table2" else ("exp", int(cell.data))
    events, truth = data.synthetic(kernel, types, size.sequences, int(cell.version))
    return *events.split(TEST_SHARE, int(cell.version), "sequence"), truth


def run(cell: Cell, size: Size, folder: Path | None, out: Path) -> dict[str, Any]:
    """Call it in a process of its own, whose peak memory is then the cell's."""
    seen, test, truth = load_events(cell, size, folder)
    parameters = dict(METHODS[cell.method])
    if cell.method == "true":
        parameters["graph"] = [(source, target) for source, target in np.argwhere(truth) if source != target]
    if "variant" in parameters or cell.method == "attention":
        parameters["epochs"] = size.epochs
    started = time.process_time()
    model = TPPNRI(**parameters).fit(seen)
    result = {
        "cpu_seconds": time.process_time() - started,
        "peak_megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
        "threads": torch.get_num_threads(),
        "version": version("tppnri"),
        "events": seen.num_events + test.num_events,
        "chosen": model.summary_.get("chosen"),
    }
    if cell.method != "timewindow":
        result["log_likelihood"] = model.score(test)
    if cell.method in ("sparse", "uniform") and cell.table != "table4":
        result["mean_graph_log_likelihood"] = result["log_likelihood"]
        result["log_likelihood"] = measures.over_posterior_graphs(model, test, size.posterior_graphs)
    if "graph" not in parameters:
        relation, selected = measures.relation_matrix(model), model.matrix("selected").eq(True).to_numpy()
        result |= {} if truth is None else measures.link_prediction(relation, selected, truth)
        result |= {"labels": model.labels_, "relation": relation.tolist(), "selected": selected.astype(int).tolist()}
    with replacing_file(cell.path(out)) as draft:
        draft.write_text(json.dumps(result))
    return result
