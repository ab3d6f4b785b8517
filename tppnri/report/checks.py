"""The sections of report.html that say how far to trust it: goodness of fit, training and the data."""

import math

import numpy as np

from tppnri.report import figures, shell
from tppnri.report.findings import Findings
from tppnri.report.shell import Chart, Column, Markup, Section, note, number, p, tag

CHANCE = 1.63  # a true model's distance passes this over the root of the number of waits once in a hundred
SLIGHT = 0.05
SETTINGS = ("method", "variant", "backend", "seed", "version")


def goodness_of_fit(findings: Findings) -> Section | None:
    checked = findings.evidence.calibration
    if checked is None:
        return None
    count, total = int(checked.counts.sum()), findings.summary["scored_events"]
    chance = CHANCE / math.sqrt(count)
    if checked.overall_distance <= chance:
        verdict = "The waits between events are as the model predicts, within chance."
    elif checked.overall_distance <= SLIGHT:
        verdict = "The waits between events differ slightly from what the model predicts."
    else:
        verdict = "The waits between events differ clearly from what the model predicts: doubt its probabilities."
    rows = np.flatnonzero(checked.counts)
    limits = CHANCE / np.sqrt(checked.counts[rows])
    order = np.argsort(-checked.distance[rows] / limits, kind="stable")
    rows, limits = rows[order], limits[order]
    misfits = (checked.distance[rows] > limits).sum()
    columns = [
        Column("Type", findings.types["type"].iloc[rows]),
        Column("Observed", checked.counts[rows]),
        Column("Predicted", checked.expected[rows], "{:,.0f}".format),
        Column("Largest gap", checked.distance[rows], "{:.1%}".format, "The Kolmogorov-Smirnov distance", bar=True),
        Column(
            "Within chance up to", np.minimum(limits, 1), "{:.1%}".format, "A true model stays below 99 times in 100"
        ),
    ]
    body = [
        p(
            tag("b", verdict),
            f" The largest gap between the line and the diagonal below is {checked.overall_distance:.1%}, and chance "
            f"explains up to {min(chance, 1):.1%}. The edges add about {number(checked.gain, 2)} nats per event to the "
            "log-likelihood of a model without them.",
        ),
        _charts(figures.goodness_of_fit(checked)),
        p(f"Type by type, the worst first: {misfits:,} of {len(rows):,} differ by more than chance."),
        shell.table(columns, rows_per_page=10, name="fit-table"),
        note(
            f"Checked on {f'{count:,} of the' if count < total else 'all'} {total:,} scored events that the model was "
            "fitted to, which flatters it. For a test on other events, run ",
            tag("code", "tppnri score"),
            ".",
        ),
    ]
    return Section("Goodness of fit", body)


def training(findings: Findings) -> Section:
    summary, charts = findings.summary, figures.training(findings)
    facts = {name: summary[name] for name in SETTINGS if name in summary}
    facts["time to fit"] = f"{number(summary['fit_seconds'])} s"
    if summary.get("log_likelihood") is not None:
        held_out = summary["validation"]
        facts["validation"] = (
            f"{summary['log_likelihood']:.4f} nats per event, on {held_out['held_out']} ({held_out['events']:,} "
            "events); the final graph uses all the data"
        )
    advice = p("Higher is better. A curve that still climbs steeply at its end asks for more training.")
    return Section("Training", [advice if charts else None, _charts(charts, shell.card("The fit", shell.facts(facts)))])


def data(findings: Findings) -> Section:
    types, doubts = findings.types.sort_values("count", ascending=False, kind="stable"), findings.summary["warnings"]
    unit = findings.unit_for(findings.summary["observed_time"] / findings.summary["events"] * len(types))
    columns = [Column("Type", types["type"]), Column("Events", types["count"], bar=True)]
    if "base_rate" in types and types["base_rate"].notna().any():
        rates = types["base_rate"] * unit.size
        columns.append(Column(f"Base rate per {unit.name[:-1]}", rates, help="In one sequence, if nothing drives it"))
    if "self_strength" in types and types["self_strength"].notna().any():
        columns.append(Column("Effect on itself", types["self_strength"], figures.strength, "Extra events per event"))
    for title, end in (("Edges out", "source"), ("Edges in", "target")):
        columns.append(Column(title, findings.selected[end].value_counts().reindex(types["type"], fill_value=0)))
    chart = shell.draw_chart(figures.activity(findings), 1080, 190)
    body = [
        p(
            "What was read. ",
            ("See also the ", tag("a", "warnings", href="#top"), " at the top.") if doubts else "It raised no warning.",
        ),
        shell.facts({name: text for name, text in findings.evidence.description.items() if name != "top types"}),
        shell.card(
            "Events over time", note("Gaps, trends and daily rhythms that types share can pass for edges."), chart
        ),
        shell.table(columns, rows_per_page=10, name="type-table"),
    ]
    return Section("Data", body)


def _charts(charts: dict[str, Chart], *others: Markup) -> Markup:
    drawn = [shell.card(title, shell.draw_chart(chart, 520, 260)) for title, chart in charts.items()]
    return shell.cards(drawn, others, wide=True)
