"""A labelled heat map, which the page's script paints, so that it stays quick at 500 by 500."""

import json
from collections.abc import Sequence

import numpy as np
from markupsafe import Markup

from tppnri.report.shell.markup import number, shorten, tag

LEVELS = 1000
SIDE, READABLE_CELL, LARGEST_CELL = 860, 13, 34  # in pixels


def draw_matrix(values: np.ndarray, rows: Sequence[str], columns: Sequence[str], name: str, scale: float) -> Markup:
    """`scale` gets the full colour: blue, or orange for negative values. NaN is grey. `name` says what values are."""
    levels = np.nan_to_num(np.clip(values / scale, -1, 1) * LEVELS, nan=LEVELS + 1).round().astype(int)
    cell = min(SIDE / max(values.shape), LARGEST_CELL)
    crowded = cell < READABLE_CELL

    def axis(labels: Sequence[str], side: str) -> Markup:
        return tag("div", (tag("span", shorten(label, 22), title=label) for label in labels), class_=side)

    canvas = tag("canvas", width=len(columns), height=len(rows), role="img", aria_label=f"Matrix of {name}")
    zoom = tag("label", tag("input", type="checkbox"), " Zoom in and show labels") if crowded else None
    ramp = tag("span", f"{name}: 0", tag("i", class_="ramp"), number(scale))
    return tag(
        "div",
        tag("div", ramp, zoom, tag("output", "Point at a cell to read it."), class_="controls"),
        tag("div", tag("div", class_="corner"), axis(columns, "columns"), axis(rows, "rows"), canvas, class_="grid"),
        class_="matrix panel crowded" if crowded else "matrix panel",
        style=f"--fitted:{cell:.3f}px;--readable:{READABLE_CELL}px;--rows:{len(rows)};--columns:{len(columns)}",
        data_name=name,
        data_scale=repr(float(scale)),
        data_full=LEVELS,
        data_levels=json.dumps(levels.ravel().tolist(), separators=(",", ":")),
    )
