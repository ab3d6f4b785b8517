"""The page that explains one link."""

from pathlib import Path

import pandas as pd

from tppnri.atomic import replacing_file
from tppnri.events.wording import show_time
from tppnri.lens.core import Lens
from tppnri.lens.diagram import ERROR, LINK
from tppnri.lens.explanation import Explanation
from tppnri.lens.pages.parts import decimals, percent
from tppnri.model import Location
from tppnri.report.shell import (
    Arrow,
    Chart,
    Column,
    Section,
    Series,
    Tone,
    card,
    cards,
    draw_chart,
    draw_graph,
    legend,
    note,
    number,
    p,
    table,
    tiles,
    warnings,
    write_page,
)

MEMBERS_SHOWN = 500


def write_explanation(lens: Lens, result: Explanation, path: Location) -> None:
    ends = f"{result.source} {'to' if lens.links.directed else 'and'} {result.target}"
    title = f"Will {result.source} link {'to' if lens.links.directed else 'with'} {result.target}?"
    time = show_time(result.time, bool(lens.links.reading.get("dated")))
    headline = {
        "chance of a link in the next period": f"{result.probability:.1%}",
        "the model's logit": number(result.logit),
        "the logit of two average nodes": number(result.baseline),
        "largest input": result.inputs["input"][0],
    }
    lead = [
        p(f"How {lens.summary['model']} arrives at its score for this pair, from the links before time {time}."),
        tiles(headline),
        warnings(warning["message"] for warning in result.warnings),
    ]
    with replacing_file(Path(path)) as draft:
        write_page(draft, title, lead, [_diagram(result, ends), _attribution(result), _members(result)])


def _diagram(result: Explanation, ends: str) -> Section:
    features, arrows = result.features.sort_values("attribution", ascending=False), result.diagram
    names = {str(feature): f"{feature}: {text}" for feature, text in features[["feature", "description"]].to_numpy()}
    layers = [
        {name: name for name in result.inputs["input"] if name in set(arrows.query("kind == 'input'")["cause"])},
        {**names, ERROR: "not in any feature"},
        {LINK: ends},
    ]
    nodes = [(column, key) for column, layer in enumerate(layers) for key in layer]
    largest, drawn, rows = arrows.query("kind != 'input'")["attribution"].abs().max() or 1.0, [], []
    for kind, cause, effect, attribution, ablation, confirmed in arrows.itertuples(index=False):
        column, show = (0, percent) if kind == "input" else (1, decimals)
        weight = attribution / largest if column else min(max(attribution, -1), 1) / 2
        tooltip = f"attributed {show(attribution)}; ablation takes away {show(ablation)}"
        drawn.append(
            Arrow(nodes.index((column, cause)), nodes.index((column + 1, effect)), weight, tooltip, not confirmed)
        )
        rows.append(
            [
                layers[column][cause],
                layers[column + 1][effect],
                show(attribution),
                show(ablation),
                "yes" if confirmed else "no",
            ]
        )
    tones: list[Tone | None] = [("muted", None, "main")[column] for column, _ in nodes]
    titles = "From", "To", "Attributed", "Lost under ablation", "Confirmed"
    return Section(
        "Causal diagram",
        [
            p("Inputs switch features on at the two nodes, and the features move the score."),
            draw_graph(
                [layers[column][key] for column, key in nodes], drawn, columns=[c for c, _ in nodes], tones=tones
            ),
            legend(("raises", "main", "line"), ("lowers", "accent", "line"), ("not confirmed", "muted", "dashed")),
            note(
                "An arrow is confirmed if removing its cause takes away at least a quarter of its attribution. "
                "Sizes are shares of the feature's activation, or logits."
            ),
            table([Column(*column) for column in zip(titles, zip(*rows, strict=True), strict=True)], rows_per_page=8),
        ],
    )


def _attribution(result: Explanation) -> Section:
    def bars(title: str, names: list[str], values: list[float] | pd.Series) -> object:
        return table([Column(title, names), Column("Attribution", values, decimals, bar=True)], rows_per_page=10)

    features = result.features
    names = [*features["feature"].astype(str).str.cat(features["description"], sep=": "), "not in any feature"]
    tones: dict[str, Tone] = {"features": "main", "neurons": "accent"}
    series = [Series(range(len(kept) + 1), [0, *kept], "line", tones[name], name) for name, kept in result.kept.items()]
    chart = Chart(series, "how many are kept, the most important first", "share of the change", whole_x=True)
    text = (
        f"The logit differs from that of two average nodes by {decimals(result.logit - result.baseline)}. Each table "
        f"splits that whole change in another way (to within {abs(result.residual):.0e})."
    )
    return Section(
        "Attribution",
        [
            p(text),
            cards(
                card("By feature", bars("Feature", names, [*features["attribution"], result.error])),
                card(
                    "By neuron", bars("Neuron", list(map(str, result.neurons["neuron"])), result.neurons["attribution"])
                ),
                card("By input", bars("Input", list(result.inputs["input"]), result.inputs["attribution"])),
                card("How many does it take?", draw_chart(chart, 520, 230)),
                wide=True,
            ),
        ],
    )


def _members(result: Explanation) -> Section:
    found, members = result.neighbourhood, result.neighbourhood.members.head(MEMBERS_SHOWN)
    text = (
        f"The two embeddings are {number(found.distance)} apart, {'within' if found.close else 'beyond'} the "
        f"{number(found.tau)} at which pairs tend to link. Other nodes within {number(found.delta)} of their midpoint: "
        f"{len(found.members):,}."
    )
    columns = [
        Column("Member", members["node"]),
        Column("Distance from the midpoint", members["distance"]),
        Column("Links", members["links"]),
        Column(f"With {result.source}", members["with_source"]),
        Column(f"With {result.target}", members["with_target"]),
    ]
    verdict = p(found.verdict) if found.passed else warnings([found.verdict])
    return Section("Neighbourhood", [p(text), verdict, table(columns, rows_per_page=10) if len(members) else None])
