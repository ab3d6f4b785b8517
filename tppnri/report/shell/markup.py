"""HTML elements and small blocks. Plain strings are always escaped, so users' text stays text."""

import math
from collections.abc import Iterable, Mapping
from typing import Literal

from markupsafe import Markup, escape

Tone = Literal["main", "accent", "muted"]  # blue, orange and grey; negative values are orange
MISSING = "\N{EN DASH}"
COLOURS: dict[Tone, str] = {"main": "#2563b0", "accent": "#d1600f", "muted": "#98a2b0"}


def join(*parts: object) -> Markup:
    """Lists and generators are flattened, and None is left out."""
    pieces = (
        join(*part) if isinstance(part, Iterable) and not isinstance(part, str) else escape(part)
        for part in parts
        if part is not None
    )
    return Markup("".join(pieces))


def tag(name: str, /, *children: object, **attributes: object) -> Markup:
    """An element. `class_` and `data_key` stand for `class` and `data-key`; None and False leave an attribute out."""
    written = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{escape(round(value, 2) if isinstance(value, float) else value)}"'
        for key, value in attributes.items()
        if value is not None and value is not False
    )
    closing = "" if name in ("input", "meta", "link") else f"</{name}>"
    return Markup(f"<{name}{written}>{join(*children)}{closing}")


def number(value: float, digits: int = 3) -> str:
    if not math.isfinite(value):
        return MISSING
    return f"{value:,.0f}" if 10**digits - 0.5 <= abs(value) < 1e12 else f"{value + 0.0:.{digits}g}"


def shorten(text: str, most: int) -> str:
    """Keeps both ends, since long labels often differ only in their last characters."""
    tail = most // 3
    return text if len(text) <= most else f"{text[: most - tail - 1]}\N{HORIZONTAL ELLIPSIS}{text[-tail:]}"


def p(*children: object) -> Markup:
    return tag("p", *children)


def note(*children: object) -> Markup:
    """Small print."""
    return tag("p", *children, class_="note")


def tiles(values: Mapping[str, object]) -> Markup:
    """Headline figures, by caption."""
    return tag("div", (tag("div", tag("b", value), caption) for caption, value in values.items()), class_="tiles")


def facts(values: Mapping[str, object]) -> Markup:
    return tag("dl", ((tag("dt", name), tag("dd", value)) for name, value in values.items()), class_="facts")


def warnings(messages: Iterable[object]) -> Markup:
    items = [tag("li", message) for message in messages]
    return tag("ul", items, class_="warnings") if items else Markup()


def card(title: object, *children: object) -> Markup:
    return tag("figure", tag("figcaption", title), *children, class_="card")


def cards(*children: object, wide: bool = False) -> Markup:
    """Three cards to a row, or two wide ones."""
    return tag("div", *children, class_="cards wide" if wide else "cards")


def legend(*entries: tuple[str, Tone, str]) -> Markup:
    """Each entry is a text, a tone and a mark: "line", "dashed", "bars" or "points"."""
    keys = (tag("span", tag("i", class_=f"{tone} {mark}"), text) for text, tone, mark in entries)
    return tag("div", keys, class_="legend")
