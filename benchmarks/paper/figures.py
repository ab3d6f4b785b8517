"""Figures 2 to 4, from the cells that have run."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.metrics import roc_curve

from benchmarks.paper import data
from benchmarks.paper.cells import KERNELS, PROTOCOLS, Cell, Results, Size
from benchmarks.paper.measures import between_types

RANKING_METHODS = ("timewindow", "hawkes", "adm4", "attention", "uniform", "sparse", "default")
FALSE_POSITIVE_RATES = np.geomspace(1e-4, 1, 200)
DOTS_PER_INCH = 80


def draw(results: Results, size: Size, out: Path) -> None:
    truths = [data.synthetic("exp", size.types[0], 1, draw)[1] for draw in range(size.draws)]
    figures = {2: _roc_curves(results, truths), 3: _matrices(results, truths[0]), 4: _stocks(results)}
    for number, figure in figures.items():
        figure.savefig(out / f"figure{number}.png", dpi=DOTS_PER_INCH)


def _roc_curves(results: Results, truths: list[np.ndarray]) -> Figure:
    """The mean over draws, on a logarithmic axis, without which the best curves would lie on the frame."""
    figure = Figure((11, 3.8), layout="constrained")
    for axes, kernel in zip(figure.subplots(1, len(KERNELS), sharey=True), KERNELS, strict=True):
        axes.set(title=kernel, xlabel="false positive rate", xscale="log", xlim=(1e-4, 1), ylim=(0, 1.02))
        for colour, method in enumerate(RANKING_METHODS):
            curves = [
                np.interp(
                    FALSE_POSITIVE_RATES, *roc_curve(*map(between_types, (truth, np.array(cell["relation"]))))[:2]
                )
                for draw, truth in enumerate(truths)
                if (cell := results.get(Cell("table2", kernel, str(draw), method)))
            ]
            if curves:
                axes.plot(FALSE_POSITIVE_RATES, np.mean(curves, 0), f"C{colour}", label=method)
        if axes.lines:
            axes.legend(loc="lower right", fontsize="small")
    figure.axes[0].set_ylabel("true positive rate")
    return figure


def _matrices(results: Results, truth: np.ndarray) -> Figure:
    figure = Figure((10, 5.6), layout="constrained")
    panels = {"truth": truth & ~np.eye(len(truth), dtype=bool)}
    for method in RANKING_METHODS:
        if cell := results.get(Cell("table2", "exp", "0", method)):
            panels[f"{method}, F1 {cell['f1']:.3f}"] = np.array(cell["relation"]) > cell["cut_off"]
    for place, (title, graph) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(2, 4, place, title=title, xticks=[], yticks=[])
        axes.imshow(graph & ~np.eye(len(truth), dtype=bool), cmap="Greys", interpolation="nearest")
    figure.supxlabel("Rows are sources, and columns are targets", fontsize="medium")
    return figure


def _stocks(results: Results) -> Figure:
    figure, image = Figure((10, 9.4), layout="constrained"), None
    for row, method in zip(figure.subplots(2, len(PROTOCOLS)), ("sparse", "default"), strict=True):
        for axes, protocol in zip(row, PROTOCOLS, strict=True):
            cell = results.get(Cell("table3", "stock", protocol, method))
            axes.set(title=f"{method}, {protocol} protocol{'' if cell else ': not run'}", xticks=[], yticks=[])
            if cell:
                image = axes.imshow(cell["relation"], cmap="Blues", vmin=0, vmax=1, interpolation="nearest")
                axes.set_xticks(range(len(cell["labels"])), cell["labels"], rotation=90, fontsize=8)
                axes.set_yticks(range(len(cell["labels"])), cell["labels"], fontsize=8)
    if image:
        figure.colorbar(image, ax=figure.axes, shrink=0.4, label="probability of an edge from row to column")
    return figure
