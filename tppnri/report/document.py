"""report.html: the result of a fit, for an analyst to read."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tppnri.report import checks, figures, meaning, shell
from tppnri.report.findings import Findings
from tppnri.report.shell import Column, Markup, Section, note, number, p, tag

UNSELECTED_ROWS, MOST_ROWS, NAMES_SHOWN = 1000, 250_000, 12


def write_report(findings: Findings, path: Path) -> None:
    sections = [
        _graph(findings),
        _edges(findings),
        _responses(findings),
        _matrix(findings),
        meaning.section(findings),
        checks.goodness_of_fit(findings),
        checks.training(findings),
        checks.data(findings),
    ]
    shell.write_page(path, "Which events drive which", _lead(findings), sections)


def _lead(findings: Findings) -> Markup:
    summary, selected, size = findings.summary, findings.selected, len(findings.types)
    figures_shown = {name: f"{summary[name]:,}" for name in ("events", "types", "sequences")}
    figures_shown[f"edges, of {size * (size - 1):,} pairs"] = f"{len(selected):,}"
    if findings.has("probability") and len(selected):
        figures_shown["expected to be false, if the model holds"] = f"{(1 - selected['probability']).sum():,.1f}"
    return shell.join(
        p(_headline(findings)),
        note(
            "An edge shows that one type predicts another. That is ",
            tag("a", "not proof of cause", href="#meaning"),
            ".",
        ),
        shell.tiles(figures_shown),
        shell.warnings(warning["message"] for warning in summary["warnings"]),
    )


def _headline(findings: Findings) -> Markup | str:
    if findings.selected.empty:
        return "No edge was selected: these events give no clear sign that one type drives another."
    inferred = findings.selected[findings.selected["status"] == "inferred"]
    if inferred.empty:
        return "Every selected edge was given in advance, and only its effect was fitted."
    edge = inferred.iloc[0]
    clearest = shell.join("The clearest edge is ", tag("b", f"{edge.source} → {edge.target}"), ".")
    if not np.isfinite(edge.strength):
        return clearest
    count = f"{number(abs(edge.strength), 2)} {'fewer' if edge.strength < 0 else 'extra'}"
    delay = findings.show_duration(edge.delay) + ("" if findings.in_seconds else " time units")
    when = f", {delay} later" if np.isfinite(edge.delay) else ""
    return shell.join(clearest, f" On average, an event of the first brings {count} events of the second{when}.")


def _graph(findings: Findings) -> Section | None:
    selected = findings.selected
    if selected.empty:
        return None
    labels, arrows = figures.graph(findings)
    keys: list[tuple[str, shell.Tone, str]] = [("raises the target's rate", "main", "line")]
    if any(arrow.weight < 0 for arrow in arrows):
        keys.append(("lowers it", "accent", "line"))
    if any(arrow.dashed for arrow in arrows):
        keys.append((f"probability under {figures.CERTAIN}", "main", "dashed"))
    which = "around the most credible one" if len(findings.types) > figures.MATRIX_TYPES else "the most credible first"
    partial = f" Drawn are {len(arrows):,} of the {len(selected):,} selected edges, {which}."
    linked = {*selected["source"].tolist(), *selected["target"].tolist()}
    alone = [label for label in findings.labels if label not in linked]
    body = [
        p(
            "Arrows lead from a source to its target, and wider ones are stronger. Point at a type to see its edges.",
            partial + " To follow any other type, enter it in the table's filter."
            if len(arrows) < len(selected)
            else None,
        ),
        shell.draw_graph(labels, arrows),
        shell.legend(*keys),
        note("Types without a selected edge: ", _some(alone), ".") if alone else None,
    ]
    return Section("Graph", body)


def _some(labels: Sequence[str]) -> str:
    more = len(labels) - NAMES_SHOWN
    return ", ".join(labels[:NAMES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")


def _edges(findings: Findings) -> Section:
    edges, selected = findings.edges, len(findings.selected)
    rows = edges[edges["selected"].to_numpy() | (np.arange(len(edges)) < selected + UNSELECTED_ROWS)].head(MOST_ROWS)
    optional = {
        "probability": Column("Probability", (), figures.probability, "That the edge exists, if the model holds", True),
        "strength": Column(
            "Strength", (), figures.strength, "Extra target events per source event, if the edge exists", True
        ),
        "strength_low": Column("from", (), figures.strength, "The lower end of the strength's 95% interval"),
        "strength_high": Column("to", (), figures.strength, "The upper end of the strength's 95% interval"),
        "delay": Column("Delay", (), findings.show_duration, "The mean lag of the effect"),
        "score": Column("Score", (), number, "What this method ranks pairs by", True),
    }
    columns = [
        Column("Rank", range(1, len(rows) + 1), "{:,}".format, "The most credible edge comes first"),
        Column("Source", rows["source"]),
        Column("Target", rows["target"]),
        *(column._replace(values=rows[name]) for name, column in optional.items() if findings.has(name)),
        Column("Verdict", map(_verdict, rows["status"].tolist(), rows["selected"].tolist())),
    ]
    unlisted = len(findings.types) * (len(findings.types) - 1) - len(edges)
    body = [
        p(
            tag("b", "Strength"),
            " is the number of extra target events per source event, negative where the source suppresses the target",
            "; “from” and “to” bound its 95% interval" if findings.has("strength_low") else None,
            ". ",
            tag("b", "Delay"),
            " is the mean lag of that effect",
            "" if findings.in_seconds else ", in the unit of your time column",
            "; a faint, long tail can put it far beyond the peak. Click a heading to sort.",
        )
        if findings.has("strength")
        else None,
        shell.table(columns, rows_per_page=int(np.clip(selected + 3, 10, 20)), name="edge-table"),
        note(f"These are the {len(rows):,} most credible of the {len(edges):,} pairs in edges.csv.")
        if len(rows) < len(edges)
        else None,
        note(f"The other {unlisted:,} pairs were screened out, or ruled out, before fitting.") if unlisted else None,
    ]
    return Section("Edges", body)


def _verdict(status: str, selected: bool) -> str:
    if status == "too_few_events" and not selected:
        return "too few events"
    return ("edge" if selected else "no edge") + (" (pinned)" if status == "pinned" else "")


def _responses(findings: Findings) -> Section | None:
    profiles, labels, selected = findings.evidence.profiles, findings.labels, findings.selected
    if not profiles:
        return None
    cards = []
    for profile in profiles:
        source, target = labels[profile.source], labels[profile.target]
        edge = selected[(selected["source"] == source) & (selected["target"] == target)].iloc[0]
        chart = shell.draw_chart(figures.response(findings, profile), with_legend=False)
        cards.append(shell.card(f"{source} → {target}", note(figures.measures(findings, edge)), chart))
    fitted = (
        " The line is the model's direct effect, on top of the usual rate. Bars that stand above it also hold bursts,"
        " indirect paths and common causes."
    )
    keys = figures.response(findings, profiles[0]).series
    body = [
        p(
            "For the most credible edges, the bars count how often the target occurred before and after an event of "
            "the source. No model is involved, and events at the very same time are left out. A believable edge shows "
            "a change just after zero.",
            fitted if profiles[0].response is not None else None,
        ),
        shell.legend(*((series.name, series.tone, series.mark) for series in keys)),
        shell.cards(cards),
    ]
    return Section("Timing", body)


def _matrix(findings: Findings) -> Section:
    labels, values, name, scale = figures.heatmap(findings)
    size = len(findings.types)
    body = [
        p(
            f"The {name} of every pair. Rows are sources and columns are targets. Orange marks a suppressing effect, "
            "and grey a pair that was not judged: a type with itself, too few events, or not fitted.",
            f" Shown are {len(labels):,} of the {size:,} types: those in the graph first, then the most frequent."
            if len(labels) < size
            else None,
        ),
        shell.draw_matrix(values, labels, labels, name, scale),
    ]
    return Section("Matrix", body)
