"""What each picture shows. The page draws these as SVG, and `tppnri.plots` with matplotlib."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from tppnri.events.wording import show_time
from tppnri.evidence import Profile
from tppnri.evidence.calibration import SHARES, Calibration
from tppnri.report.findings import Findings
from tppnri.report.shell import Arrow, Chart, Series, Tone, number

GRAPH_TYPES, GRAPH_EDGES, MATRIX_TYPES = 60, 120, 500
EXCERPT_TYPES = 60  # of a larger matrix, so that their labels can be read
CERTAIN = 0.9


class Heatmap(NamedTuple):
    labels: list[str]
    values: np.ndarray  # [source, target]; negative for inhibition, NaN for a pair that was not judged
    name: str
    scale: float


def graph(
    findings: Findings, most_types: int = GRAPH_TYPES, most_edges: int = GRAPH_EDGES
) -> tuple[list[str], list[Arrow]]:
    """The selected edges and their types. Of too many, the most credible edges, and others among the same types.

    Among very many types those would be unconnected pairs, so there the edges around the most credible are taken.
    """
    nodes: dict[str, int] = {}
    arrows, edges = [], findings.selected
    if len(findings.types) > MATRIX_TYPES:
        edges = _among(edges, findings.types["type"][_around_the_first(findings, most_types)])
    for edge in edges.head(100 * most_edges).itertuples():
        if len(nodes) + sum(label not in nodes for label in (edge.source, edge.target)) > most_types:
            continue
        source, target = (nodes.setdefault(label, len(nodes)) for label in (edge.source, edge.target))
        tooltip = f"{edge.source} → {edge.target}\n{measures(findings, edge)}"
        arrows.append(Arrow(source, target, edge.strength, tooltip, edge.probability < CERTAIN))
        if len(arrows) == most_edges:
            break
    return list(nodes), arrows


def _around_the_first(findings: Findings, most: int) -> np.ndarray:
    """A mask of types: those of the most credible edge, then again and again that of the next edge to touch them."""
    labels, selected = pd.Index(findings.types["type"]), findings.selected
    source, target = (labels.get_indexer(selected[end]) for end in ("source", "target"))
    taken = np.zeros(len(labels), bool)
    while (room := most - taken.sum()) > 0:
        leads_out = taken[source] != taken[target]
        if not (choice := leads_out if leads_out.any() or room == 1 else ~taken[source]).any():
            break
        taken[[source[choice.argmax()], target[choice.argmax()]]] = True
    return taken


def _among(edges: pd.DataFrame, labels: pd.Index | pd.Series) -> pd.DataFrame:
    return edges[edges["source"].isin(labels) & edges["target"].isin(labels)]


def measures(findings: Findings, edge: pd.Series) -> str:
    shown = {"probability": probability, "strength": lambda value: number(value, 2), "delay": findings.show_duration}
    values = {name: getattr(edge, name) for name in shown}
    return ", ".join(f"{name} {shown[name](value)}" for name, value in values.items() if np.isfinite(value))


def probability(value: float) -> str:
    """Rounding never claims certainty."""
    if np.isnan(value):
        return number(value)
    return ">0.99" if value > 0.99 else "<0.01" if value < 0.01 else f"{value:.2f}"


def strength(value: float) -> str:
    """With a fixed number of decimals, so that a column lines up."""
    return f"{value:z,.3f}" if np.isfinite(value) else number(value)


def heatmap(findings: Findings) -> Heatmap:
    """Probabilities, or else scores or strengths. Of too many types, those of the graph and then the busiest."""
    edges, labels = findings.edges, pd.Index(findings.labels)
    if len(labels) > MATRIX_TYPES:
        order = np.lexsort((-findings.types["count"], ~_around_the_first(findings, EXCERPT_TYPES)))
        labels = labels[np.sort(order[:EXCERPT_TYPES])]
        edges = _among(edges, labels)
    name = next((name for name in ("probability", "score") if findings.has(name)), "strength")
    sizes = np.where(edges["status"] == "too_few_events", np.nan, edges[name].abs())
    values = np.full((len(labels), len(labels)), np.nan)
    source, target = (pd.Categorical(edges[end], labels).codes for end in ("source", "target"))
    values[source, target] = np.where(edges["strength"] < 0, -sizes, sizes)
    scale = 1.0 if name == "probability" else float(np.nanmax(sizes, initial=0)) or 1.0
    return Heatmap(list(labels), values, name, scale)


def response(findings: Findings, profile: Profile) -> Chart:
    observed = profile.observed
    unit = findings.unit_for(observed.lags[-1])
    lags, usual = observed.lags / unit.size, observed.usual_rate * unit.size
    series = [
        Series(lags, observed.rate * unit.size, "bars", "muted", "observed rate of the target"),
        Series(lags[[0, -1]], [usual, usual], "dashed", "muted", "its usual rate"),
    ]
    if profile.response is not None:
        middles = ((lags[1:] + lags[:-1]) / 2)[-len(profile.response) :]
        fitted = np.maximum(usual + profile.response * unit.size, 0)
        tone: Tone = "accent" if profile.response.sum() < 0 else "main"
        series.append(Series(middles, fitted, "line", tone, "usual rate plus the fitted direct effect"))
    return Chart(series, f"{unit.name} after the source event", f"events per {unit.name[:-1]}")


def training(findings: Findings) -> dict[str, Chart]:
    """By title. After its last validation, training goes on with all events, where the objective is another one."""
    curve = findings.evidence.curve
    validated = [row for row in curve if "validation" in row]
    first = [row for row in curve if not validated or row["step"] <= validated[-1]["step"]]

    def line(rows: list[dict[str, float]], value: str, tone: Tone = "main", name: str = "") -> list[Series]:
        steps, values = [row["step"] for row in rows], [row[value] for row in rows]
        dots = [Series(steps, values, "points", tone)] if len(rows) <= 40 else []
        return [Series(steps, values, "line", tone, name), *dots] if rows else []

    objective = line(first, "objective", name="on the training events")
    objective += line(curve[len(first) :], "objective", "accent", "then on all events")
    lines = {
        "Training objective": objective,
        "Log-likelihood of the validation events": line(validated, "validation") if len(validated) > 1 else [],
    }
    return {title: Chart(series, "step", "nats per event", whole_x=True) for title, series in lines.items() if series}


def goodness_of_fit(checked: Calibration) -> dict[str, Chart]:
    """By title."""
    waits = [
        Series([0, 1], [0, 1], "dashed", "muted", "a perfect model"),
        Series(SHARES, checked.below, name="all waits"),
    ]
    modelled = checked.expected > 0
    largest = [0, 1.03 * max(checked.expected.max(), checked.counts.max())]
    counts = [
        Series(largest, largest, "dashed", "muted", "a perfect model"),
        Series(checked.expected[modelled], checked.counts[modelled], "points", name="each type"),
    ]
    return {
        "Are the waits as long as predicted?": Chart(waits, "predicted share of shorter waits", "observed share"),
        "Are there as many events as predicted?": Chart(counts, "predicted events", "observed events"),
    }


def activity(findings: Findings) -> Chart:
    bounds, counts = findings.evidence.activity_bounds, findings.evidence.activity
    unit, dated = findings.unit_for(bounds[-1] - bounds[0]), bool(findings.summary.get("reading", {}).get("dated"))
    # Times far from zero would make tick labels that differ only in their last digits.
    origin = bounds[0] if dated or abs(bounds[0]) > bounds[-1] - bounds[0] else 0
    label = f"{unit.name} since {show_time(origin, dated)}" if origin or dated else f"time, in {unit.name}"
    return Chart([Series((bounds - origin) / unit.size, counts, "bars")], label, "events")
