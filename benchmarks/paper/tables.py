"""The paper's tables as Markdown, with its figures beside those of the cells that have run."""

from collections.abc import Iterable, Sequence

import numpy as np

from benchmarks.paper import data, published
from benchmarks.paper.cells import KERNELS, METHODS, PROTOCOLS, TABLE3_METHODS, TABLE4_METHODS, Cell, Results, Size

NOT_RUN = "not run"
OIL = "CVX", "XOM"


def render(results: Results, size: Size) -> str:
    sections = {
        "Table 2: F1 at the best of ten cut-offs": _table2(results, size, "f1"),
        "Table 2: F1 of the edges that each method selects itself": _table2(results, size, "own_f1"),
        "Table 2: log-likelihood": _table2(results, size, "log_likelihood"),
        "Table 2: log-likelihood of the posterior mean graph": _table2(results, size, "mean_graph_log_likelihood"),
        "Table 2: CPU seconds": _table2(results, size, "cpu_seconds"),
        "Table 3: log-likelihood": _table3(results),
        "Chevron and Exxon": _oil(results),
        "Table 4": _table4(results, size),
    }
    return "\n\n".join(f"## {title}\n\n{table}" for title, table in sections.items()) + "\n"


def _table2(results: Results, size: Size, measure: str) -> str:
    """Each entry lists the draws in order, with a dash for one that has not run."""
    place, rows = {"f1": 0, "log_likelihood": 1}.get(measure), []
    for method in (method for method in METHODS if _has(method, measure)):
        rows.append([f"`{method}`"])
        for column, kernel in enumerate(KERNELS):
            if place is not None:
                rows[-1].append(_show(published.TABLE2[method][column][place]) if method in published.TABLE2 else "")
            draws = [results.get(Cell("table2", kernel, str(draw), method)) for draw in range(size.draws)]
            digits = 0 if measure == "cpu_seconds" else 3
            shown = (_show(draw[measure], digits) if draw else "-" for draw in draws)
            rows[-1].append(", ".join(shown) if any(draws) else NOT_RUN)
    titles = [[f"`{kernel}`"] if place is None else [f"Paper, {kernel}", f"`{kernel}`"] for kernel in KERNELS]
    return _markdown(["Method", *(title for pair in titles for title in pair)], rows)


def _has(method: str, measure: str) -> bool:
    if measure == "mean_graph_log_likelihood":
        return method in ("sparse", "uniform")
    return method not in {"log_likelihood": ("timewindow",), "cpu_seconds": ()}.get(measure, ("full", "true"))


def _table3(results: Results) -> str:
    rows = []
    for name in data.FILES:
        if name in published.TABLE3:
            rows.append([f"{name}, in the paper", *(_show(published.TABLE3[name].get(m)) for m in TABLE3_METHODS)])
        for protocol in PROTOCOLS:
            found = (results.get(Cell("table3", name, protocol, method)) for method in TABLE3_METHODS)
            rows.append(
                [f"`{name}/{protocol}`", *(_show(cell["log_likelihood"]) if cell else NOT_RUN for cell in found)]
            )
    return _markdown(["Data and protocol", *(f"`{method}`" for method in TABLE3_METHODS)], rows)


def _oil(results: Results) -> str:
    rows = []
    for method in (method for method in TABLE3_METHODS if method != "full"):
        rows.append([f"`{method}`"])
        for protocol in PROTOCOLS:
            cell = results.get(Cell("table3", "stock", protocol, method))
            rows[-1] += [_standing(cell, *pair) if cell else NOT_RUN for pair in (OIL, OIL[::-1])]
    titles = [f"`{protocol}`: {' to '.join(pair)}" for protocol in PROTOCOLS for pair in (OIL, OIL[::-1])]
    return _markdown(["Method", *titles], rows)


def _standing(cell: dict, source: str, target: str) -> str:
    pair, relation = (cell["labels"].index(source), cell["labels"].index(target)), np.array(cell["relation"])
    verdict = ", selected" if np.array(cell["selected"])[pair] else ""
    return f"{relation[pair]:.2f}, rank {(relation > relation[pair]).sum() + 1}{verdict}"


def _table4(results: Results, size: Size) -> str:
    rows = []
    for types in size.types:
        for method in TABLE4_METHODS:
            name = (
                Cell("table2", "exp", "0", method)
                if types == size.types[0]
                else Cell("table4", str(types), "0", method)
            )
            f1, seconds = published.TABLE4.get(types, {}).get(method, (None, None))
            measured = [NOT_RUN, "", "", ""]
            if cell := results.get(name):
                digits = {"f1": 3, "own_f1": 3, "cpu_seconds": 0, "peak_megabytes": 0}
                measured = [_show(cell[measure], places) for measure, places in digits.items()]
            rows.append([f"`{name}`", _show(f1), _show(seconds, 0), *measured])
    return _markdown(["Cell", "Paper's F1", "Paper's seconds", "F1", "Own F1", "CPU seconds", "Peak MiB"], rows)


def _show(value: float | None, digits: int = 3) -> str:
    return "" if value is None else f"{value:,.{digits}f}"


def _markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))
