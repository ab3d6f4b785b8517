"""A cell is one method on one data set. Its result is one file, so a run can stop and go on at any cell."""

import json
import resource
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from benchmarks.paper import data, measures
from tppnri import TPPNRI, Events
from tppnri.atomic import replacing_file
from tppnri.baselines import adm4
from tppnri.baselines.ranking import two_group_cut

METHODS: dict[str, dict[str, Any]] = {
    "timewindow": {"method": "timewindow"},
    "hawkes": {"method": "hawkes"},
    "adm4": {"method": "adm4"},
    "adm4-best": {},  # one fit, at the setting that is best on the exponential benchmark
    "attention": {"method": "attention"},
    "uniform": {"variant": "paper", "prior": 0.5},
    "sparse": {"variant": "paper", "prior": 0.2},
    "full": {"variant": "paper", "graph": "full"},
    "true": {"variant": "paper"},
    "default": {},
}
KERNELS, PROTOCOLS = ("exp", "power", "mix"), ("paper", "sound")
TABLE3_METHODS = ("hawkes", "adm4", "attention", "uniform", "sparse", "full", "default")
TABLE4_METHODS = ("adm4", "adm4-best", "sparse", "default")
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
    for name in data.FILES:
        yield from (Cell("table3", name, protocol, method) for protocol in PROTOCOLS for method in TABLE3_METHODS)
    for types in size.types[1:]:
        yield from (Cell("table4", str(types), "0", method) for method in TABLE4_METHODS)


Results = dict[Cell, dict[str, Any]]


def load_results(size: Size, out: Path) -> Results:
    return {cell: json.loads(cell.path(out).read_text()) for cell in all_cells(size) if cell.path(out).exists()}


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
    started = time.process_time()
    result = (_adm4_at_its_best if cell.method == "adm4-best" else _fit)(cell, size, seen, test, truth)
    result |= {"events": seen.num_events + test.num_events, "threads": torch.get_num_threads()}
    result["cell_seconds"] = time.process_time() - started
    with replacing_file(cell.path(out)) as draft:
        draft.write_text(json.dumps(result))
    return result


def _cost(started: float) -> dict[str, float]:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {"cpu_seconds": time.process_time() - started, "peak_megabytes": peak / 1024}


def _graph(relation: np.ndarray, selected: np.ndarray, truth: np.ndarray | None) -> dict[str, Any]:
    quality = {} if truth is None else measures.link_prediction(relation, selected, truth)
    return {"relation": relation.tolist(), "selected": selected.astype(int).tolist(), **quality}


def _adm4_at_its_best(cell: Cell, size: Size, seen: Events, test: Events, truth: np.ndarray | None) -> dict[str, Any]:
    started = time.process_time()
    model = adm4.solve(seen, measures.adm4_at_its_best(seen), joined=cell.table == "table4")
    result = _cost(started) | {"log_likelihood": model.score(test, seed=0)}
    selected = model.strength > two_group_cut(measures.between_types(model.strength))
    return result | _graph(model.strength, selected, truth)


def _fit(cell: Cell, size: Size, seen: Events, test: Events, truth: np.ndarray | None) -> dict[str, Any]:
    parameters = dict(METHODS[cell.method])
    if cell.method == "true":
        parameters["graph"] = [(source, target) for source, target in np.argwhere(truth) if source != target]
    if "variant" in parameters or cell.method == "attention":
        parameters["epochs"] = size.epochs
    started = time.process_time()
    model = TPPNRI(**parameters).fit(seen)
    result = _cost(started) | {"chosen": model.summary_.get("chosen"), "labels": model.labels_}
    if cell.method != "timewindow":
        result["log_likelihood"] = model.score(test)
    if cell.method in ("sparse", "uniform") and cell.table != "table4":
        result["mean_graph_log_likelihood"] = result["log_likelihood"]
        result["log_likelihood"] = measures.over_posterior_graphs(model, test, size.posterior_graphs)
    if "graph" not in parameters:
        result |= _graph(measures.relation_matrix(model), model.matrix("selected").eq(True).to_numpy(), truth)
    return result
