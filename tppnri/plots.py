"""The report's pictures as matplotlib figures, for notebooks and papers. Needs the `plot` extra."""

import math
from collections.abc import Mapping
from typing import Protocol

import numpy as np

from tppnri.errors import InputError
from tppnri.report import figures
from tppnri.report.findings import Findings
from tppnri.report.shell import Chart
from tppnri.report.shell.graph import arrange
from tppnri.report.shell.markup import COLOURS, shorten

try:
    from matplotlib import pyplot as plt
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("tppnri.plots needs matplotlib: pip install matplotlib", name=error.name) from error
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch, PathPatch, Polygon
from matplotlib.path import Path

__all__ = ["goodness_of_fit", "graph", "matrix", "responses", "training"]

PIXELS_PER_INCH, MOST_TICK_LABELS = 96, 60


class Fitted(Protocol):
    @property
    def findings_(self) -> Findings: ...


def graph(model: Fitted, most_types: int = figures.GRAPH_TYPES, most_edges: int = figures.GRAPH_EDGES) -> Figure:
    """The selected edges, the most credible first. Width is strength, orange inhibits, and dashed is uncertain."""
    findings = model.findings_
    labels, arrows = figures.graph(findings, most_types, most_edges)
    if not arrows:
        raise InputError("There is no selected edge to draw. plots.matrix shows the other pairs.")
    drawing = arrange(labels, arrows)
    figure = plt.figure(figsize=tuple(drawing.size / PIXELS_PER_INCH))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, drawing.size[0]), ylim=(drawing.size[1], 0))
    axes.set_axis_off()
    for arrow, curve, head, width in zip(arrows, drawing.curves, drawing.heads, drawing.widths, strict=True):
        colour, path = COLOURS[arrow.tone], Path(curve, [Path.MOVETO, Path.CURVE3, Path.CURVE3])
        axes.add_patch(PathPatch(path, fill=False, color=colour, lw=0.75 * width, ls="--" if arrow.dashed else "-"))
        axes.add_patch(Polygon(head, color=colour, lw=0))
    for lines, centre, half in zip(drawing.lines, drawing.centres, drawing.half_sizes, strict=True):
        corner, (width, height) = tuple(centre - half + 6), 2 * half - 12
        axes.add_patch(FancyBboxPatch(corner, width, height, "round,pad=6", fc="white", ec="dimgrey"))
        axes.text(
            centre[0], centre[1], "\n".join(lines), ha="center", va="center", size=9, color="black", parse_math=False
        )
    if len(arrows) < len(findings.selected):
        figure.text(0.01, 0.005, f"{len(arrows):,} of {len(findings.selected):,} selected edges", size=8)
    return _finished(figure)


def matrix(model: Fitted) -> Figure:
    """Each pair's probability, with sources as rows. Inhibition counts as negative, and unjudged pairs are grey."""
    findings = model.findings_
    labels, values, name, scale = figures.heatmap(findings)
    side = float(np.clip(2.5 + 0.17 * len(labels), 4.5, 11))
    figure, axes = plt.subplots(figsize=(side + 1, side), layout="constrained")
    signed = bool((values < -0.05 * scale).any())
    colours = LinearSegmentedColormap.from_list(name, [COLOURS["accent"], "white", COLOURS["main"]][not signed :])
    image = axes.imshow(values, colours.with_extremes(bad="#e6e9ec"), vmin=-scale * signed, vmax=scale)
    figure.colorbar(image, shrink=0.7, label=name + (", negative for inhibition" if signed else ""))
    at = np.arange(0, len(labels), math.ceil(len(labels) / MOST_TICK_LABELS))
    texts = [shorten(labels[index], 22) for index in at]
    axes.set_xticks(at, texts, rotation=90, size=8, parse_math=False)
    axes.set_yticks(at, texts, size=8, parse_math=False)
    axes.set(xlabel="target", ylabel="source")
    if len(labels) < len(findings.types):
        axes.set_title(f"{len(labels):,} of {len(findings.types):,} types, around the most credible edge", size=10)
    return _finished(figure)


def responses(model: Fitted, most: int = 6) -> Figure:
    """The fitted response of the `most` credible edges (up to 12), over their raw correlograms."""
    findings = model.findings_
    labels, profiles = findings.labels, findings.evidence.profiles[:most]
    charts = {f"{labels[one.source]} → {labels[one.target]}": figures.response(findings, one) for one in profiles}
    return _panels(charts, "There is no selected edge to draw.")


def training(model: Fitted) -> Figure:
    """The training objective, and the validation log-likelihood where it was measured."""
    return _panels(figures.training(model.findings_), "This model has no training curve.")


def goodness_of_fit(model: Fitted) -> Figure:
    """Time rescaling and expected counts, on the events that the model was fitted to."""
    checked = model.findings_.evidence.calibration
    return _panels(figures.goodness_of_fit(checked) if checked else {}, "This model has no goodness of fit.")


def _panels(charts: Mapping[str, Chart], if_none: str) -> Figure:
    if not charts:
        raise InputError(if_none)
    columns, rows = min(len(charts), 3), math.ceil(len(charts) / 3)
    figure = plt.figure(figsize=(4 * columns, 2.9 * rows + 0.3), layout="constrained")
    for place, (title, chart) in enumerate(charts.items(), 1):
        axes = figure.add_subplot(rows, columns, place)
        axes.set_title(shorten(title, 48), size=10, parse_math=False)
        _draw(axes, chart)
    keys = {name: key for axes in figure.axes for key, name in zip(*axes.get_legend_handles_labels(), strict=True)}
    figure.legend(keys.values(), keys, loc="outside lower center", ncols=3, fontsize=8, frameon=False)
    return _finished(figure)


def _draw(axes: Axes, chart: Chart) -> None:
    for x, y, mark, tone, name in chart.series:
        if mark == "bars":
            axes.stairs(y, x, fill=True, color=COLOURS[tone], alpha=0.5, label=name)
        else:
            axes.plot(x, y, {"line": "-", "dashed": "--", "points": "."}[mark], color=COLOURS[tone], label=name)
    axes.set(xlabel=chart.x_label, ylabel=chart.y_label)
    if chart.whole_x:
        axes.locator_params("x", integer=True)
    axes.spines[["top", "right"]].set_visible(False)


def _finished(figure: Figure) -> Figure:
    """Left with pyplot, a figure would show twice in a notebook, and stay in memory in a script."""
    plt.close(figure)
    return figure
