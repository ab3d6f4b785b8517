"""The parts of a page that opens offline. Each returns `Markup`, and escapes whatever it is given that is not."""

from markupsafe import Markup

from tppnri.report.shell.chart import Chart, Series, draw_chart
from tppnri.report.shell.graph import Arrow, draw_graph
from tppnri.report.shell.markup import Tone, card, cards, facts, join, legend, note, number, p, tag, tiles, warnings
from tppnri.report.shell.matrix import draw_matrix
from tppnri.report.shell.page import Section, write_page
from tppnri.report.shell.table import Column, table

__all__ = [
    "Arrow",
    "Chart",
    "Column",
    "Markup",
    "Section",
    "Series",
    "Tone",
    "card",
    "cards",
    "draw_chart",
    "draw_graph",
    "draw_matrix",
    "facts",
    "join",
    "legend",
    "note",
    "number",
    "p",
    "table",
    "tag",
    "tiles",
    "warnings",
    "write_page",
]
