"""A directed graph as SVG. It stays legible up to about 60 nodes and 150 arrows."""

import textwrap
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from markupsafe import Markup

from tppnri.report.shell import layout
from tppnri.report.shell.markup import Tone, join, shorten, tag

LABEL_LENGTH, CHARACTER_WIDTH, LINE_HEIGHT, MARGIN = 42, 7.0, 15, 20


class Arrow(NamedTuple):
    source: int  # indices of two different nodes
    target: int
    weight: float = 1.0  # its size sets the width, and a negative one is orange
    tooltip: str = ""
    dashed: bool = False

    @property
    def tone(self) -> Tone:
        return "accent" if self.weight < 0 else "main"


class Drawing(NamedTuple):
    """In pixels, with y downwards."""

    lines: list[list[str]]  # of each label
    centres: np.ndarray  # [nodes, 2]
    half_sizes: np.ndarray  # [nodes, 2]
    curves: np.ndarray  # [arrows, 3, 2] quadratic curves, each up to the base of its head
    heads: np.ndarray  # [arrows, 3, 2] triangles
    widths: np.ndarray  # [arrows]
    size: np.ndarray  # [2]


def arrange(labels: Sequence[str], arrows: Sequence[Arrow], columns: Sequence[int] | None = None) -> Drawing:
    # Narrow nodes leave a free layout more columns to spread over.
    lines = [textwrap.wrap(shorten(label, LABEL_LENGTH), 17 if columns is None else 26) or [""] for label in labels]
    half_sizes = np.array([[max(16, *map(_text_width, text)) + 16, LINE_HEIGHT * len(text) + 11] for text in lines]) / 2
    ends, largest = np.array([arrow[:2] for arrow in arrows], int).reshape(-1, 2), 2 * half_sizes.max(0)
    if columns is None:
        centres = layout.place_freely(len(labels), ends, largest)
    else:
        centres = layout.place_in_columns(columns, largest)
    curves = layout.route(centres, half_sizes, ends)

    sizes = np.abs(np.nan_to_num([arrow.weight for arrow in arrows]))
    widths = 0.8 + 2.8 * sizes / (sizes.max(initial=0) or 1)
    tips, forward = curves[:, 2].copy(), curves[:, 2] - curves[:, 1]
    forward *= ((6.5 + 1.6 * widths) / np.maximum(np.linalg.norm(forward, axis=1), 1e-9))[:, None]
    sideways = 0.42 * forward[:, ::-1] * [1, -1]
    heads = np.stack([tips, tips - forward + sideways, tips - forward - sideways], axis=1)
    curves[:, 2] -= forward

    middles = curves[:, 0] / 4 + curves[:, 1] / 2 + curves[:, 2] / 4
    extremes = np.concatenate([centres - half_sizes, centres + half_sizes, middles])
    origin, size = extremes.min(0) - MARGIN, np.ptp(extremes, axis=0) + 2 * MARGIN
    return Drawing(lines, centres - origin, half_sizes, curves - origin, heads - origin, widths, size)


def draw_graph(
    labels: Sequence[str],
    arrows: Sequence[Arrow],
    *,
    columns: Sequence[int] | None = None,
    tones: Sequence[Tone | None] | None = None,
) -> Markup:
    """`columns` puts each node in a numbered column, from left to right. `tones` colours nodes."""
    drawing, parts = arrange(labels, arrows, columns), []
    for arrow, curve, head, width in zip(arrows, drawing.curves, drawing.heads, drawing.widths, strict=True):
        path = "M{:.1f} {:.1f}Q{:.1f} {:.1f} {:.1f} {:.1f}".format(*curve.flat)
        shapes = (
            tag("title", arrow.tooltip) if arrow.tooltip else None,
            tag("path", d=path, stroke_width=width, stroke_dasharray="6 4" if arrow.dashed else None),
            tag("polygon", points=" ".join(f"{value:.1f}" for value in head.flat)),
        )
        parts.append(tag("g", shapes, class_=f"arrow {arrow.tone}", data_source=arrow.source, data_target=arrow.target))
    for node, lines in enumerate(drawing.lines):
        (x, y), (across, down) = drawing.centres[node], drawing.half_sizes[node]
        shapes = (
            tag("title", labels[node]),
            tag("rect", x=x - across, y=y - down, width=2 * across, height=2 * down, rx=7),
            join(tag("text", line, x=x, y=y - down + 17.5 + LINE_HEIGHT * at) for at, line in enumerate(lines)),
        )
        parts.append(tag("g", shapes, class_=f"node {tones[node] or '' if tones else ''}", data_node=node, tabindex=0))
    width, height = drawing.size
    style = f"max-width:{width:.0f}px;min-width:{0.7 * width:.0f}px"
    picture = tag("svg", parts, viewBox=f"0 0 {width:.0f} {height:.0f}", class_="graph", style=style)
    return tag("div", picture, class_="scroll panel")


def _text_width(text: str) -> float:
    """An estimate: capitals and digits are wider than the average, and CJK characters about twice as wide."""
    wide = sum(letter.isupper() or letter.isdigit() or letter in "mw" for letter in text)
    return CHARACTER_WIDTH * (len(text) + 0.25 * wide + 0.9 * sum(letter >= "\u2e80" for letter in text))
