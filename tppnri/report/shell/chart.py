"""Lines, bars and points on two axes, as SVG."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike

from tppnri.report.shell.markup import Tone, join, legend, tag

RIGHT, TOP, BOTTOM = 16, 10, 38  # margins, in pixels
TICK_CHARACTER = 6.2


class Series(NamedTuple):
    """For "bars", `x` holds their edges, one more than `y`. Values that are not finite are left out."""

    x: ArrayLike
    y: ArrayLike
    mark: Literal["line", "dashed", "bars", "points"] = "line"
    tone: Tone = "main"
    name: str = ""  # for the legend


class Chart(NamedTuple):
    series: Sequence[Series]
    x_label: str
    y_label: str
    whole_x: bool = False  # marks only whole numbers on the x axis


class _Axis(NamedTuple):
    low: float
    high: float
    first_pixel: float
    last_pixel: float

    def pixels(self, values: ArrayLike) -> np.ndarray:
        share = (np.asarray(values, float) - self.low) / (self.high - self.low)
        return self.first_pixel + share * (self.last_pixel - self.first_pixel)


def draw_chart(chart: Chart, width: int = 340, height: int = 200, *, with_legend: bool = True) -> Markup:
    """The default size suits a card, and 520 by 280 a wide one."""
    floor = [0.0] if any(series.mark == "bars" for series in chart.series) else []
    x_range = _extent([series.x for series in chart.series], margin=0)
    y_range = _extent([floor, *(series.y for series in chart.series)], margin=0.05)
    y_ticks = _ticks(*y_range, height // 45)
    left = 26 + TICK_CHARACTER * max(map(len, y_ticks.values()))
    x, y = _Axis(*x_range, left, width - RIGHT), _Axis(*y_range, height - BOTTOM, TOP)

    parts = []
    for value, text in y_ticks.items():
        at = float(y.pixels(value))
        parts += [tag("line", x1=left, x2=x.last_pixel, y1=at, y2=at), _text(text, left - 5, at + 4, "end")]
    for value, text in _ticks(*x_range, width // 65, chart.whole_x).items():
        at, base = float(x.pixels(value)), y.first_pixel
        parts += [tag("line", x1=at, x2=at, y1=base, y2=base + 4), _text(text, at, base + 16)]
    parts += [
        *(_marks(series, x, y) for series in chart.series),
        _text(chart.x_label, (left + x.last_pixel) / 2, height - 4),
        tag("g", _text(chart.y_label, -(y.first_pixel + TOP) / 2, 11), transform="rotate(-90)"),
    ]
    description = f"{chart.y_label} against {chart.x_label}"
    frame = {"viewBox": f"0 0 {width} {height}", "style": f"max-width:{1.3 * width:.0f}px"}
    picture = tag("svg", parts, **frame, class_="chart", role="img", aria_label=description)
    named = [(series.name, series.tone, series.mark) for series in chart.series if series.name]
    return join(picture, legend(*named) if named and with_legend else None)


def _text(text: str, x: float, y: float, anchor: str = "middle") -> Markup:
    return tag("text", text, x=x, y=y, text_anchor=anchor)


def _extent(arrays: Sequence[ArrayLike], margin: float) -> tuple[float, float]:
    values = np.concatenate([np.ravel(array) for array in arrays]).astype(float)
    values = values[np.isfinite(values)]
    low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 1.0)
    if math.isclose(low, high):
        return (low - abs(low) / 2, high + abs(high) / 2) if low else (0.0, 1.0)
    room = margin * (high - low)
    return low and low - room, high + room  # an axis that starts at zero stays there


def _ticks(low: float, high: float, about: int, whole: bool = False) -> dict[float, str]:
    """Round values, with as many digits as it takes to tell them apart."""
    rough = max((high - low) / max(about, 4), whole)
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= 0.8 * rough)
    values = [step * count for count in range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)]
    if not 1e-4 <= step < 1e7:
        return {value: f"{value:.6g}" if abs(value) >= 1 else f"{value:.3g}" for value in values}
    return {value: f"{value:,.{max(-math.floor(math.log10(step) + 1e-9), 0)}f}" for value in values}


def _marks(series: Series, x: _Axis, y: _Axis) -> Markup:
    across, up = x.pixels(series.x), y.pixels(series.y)
    if series.mark == "bars":
        floor, bars = y.pixels(0), zip(across[:-1], across[1:], up, strict=True)
        path = "".join(f"M{a:.1f} {floor:.1f}V{top:.1f}H{b:.1f}V{floor:.1f}z" for a, b, top in bars if np.isfinite(top))
    else:
        points = [f"{a:.1f} {b:.1f}" for a, b in zip(across, up, strict=True) if math.isfinite(a + b)]
        # A segment of no length is drawn as a dot.
        dots = series.mark == "points" or len(points) < 2
        path = "".join(f"M{point}h0" for point in points) if dots else "M" + "L".join(points)
    return tag("path", d=path, class_=f"{series.tone} {series.mark}")
