"""What an edge does and does not prove."""

from tppnri.report import shell
from tppnri.report.findings import Findings
from tppnri.report.shell import Markup, Section, tag

PREDICTS = {
    "The source predicts the target.": "After an event of the source, the target's rate is not what it would be "
    "expected to be without that event."
}
DIRECT = {
    "The other recorded types do not explain it.": "All types are fitted together, so a chain from A through B to C "
    "should give two edges, and none from A to C."
}
PROBABILITY = {
    "Its probability holds within the model.": "Where the model fits the events badly, probabilities are too sure "
    "of themselves. Trust the ranking more than the number."
}
LIMITS = {
    "That the source causes the target.": "Something unrecorded that drives both, such as load, the weather or the "
    "time of day, also makes an edge. Only an intervention tells the two apart.",
    "That the order is the true one.": "If one type is logged later than it happens, an arrow can point the wrong "
    "way. Effects faster than the clock's resolution cannot be seen.",
    "That a missing edge means no effect.": "A weak effect, or one between rare types, may need more events to show.",
}


def section(findings: Findings) -> Section:
    modelled = findings.evidence.calibration is not None
    shows = PREDICTS | (DIRECT if modelled else {}) | (PROBABILITY if findings.has("probability") else {})
    cards = shell.card("What an edge says", _points(shows)), shell.card("What it does not prove", _points(LIMITS))
    return Section("Meaning", shell.cards(cards, wide=True))


def _points(points: dict[str, str]) -> Markup:
    return tag("ul", (tag("li", tag("b", claim), " ", reason) for claim, reason in points.items()))
