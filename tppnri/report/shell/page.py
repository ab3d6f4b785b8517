"""One file that holds a page, its style and its script."""

import base64
import hashlib
from collections.abc import Iterable
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from markupsafe import Markup

from tppnri.report.shell.markup import COLOURS, join, tag


class Section(NamedTuple):
    title: str
    body: object  # anything that `join` takes

    @property
    def anchor(self) -> str:
        return "-".join(self.title.lower().split())


def write_page(path: Path, title: str, lead: object, sections: Iterable[Section | None]) -> None:
    """`lead` stands under the title. Sections that are None are left out."""
    shown = [section for section in sections if section]
    template, style, script = (
        Markup((files(__package__) / name).read_text("utf-8")) for name in ("page.html", "page.css", "page.js")
    )
    page = template.format(
        title=title,
        colours=join(f"--{tone}:{colour};" for tone, colour in COLOURS.items()),
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        links=join(tag("a", section.title, href=f"#{section.anchor}") for section in shown),
        lead=join(lead),
        sections=join(tag("section", tag("h2", section.title), section.body, id=section.anchor) for section in shown),
    )
    path.write_text(page, encoding="utf-8")
