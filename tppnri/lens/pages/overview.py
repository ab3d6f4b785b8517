"""The page of a fitted lens: how well the model predicts, what it relies on, and how far to trust explanations."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from tppnri.atomic import replacing_file
from tppnri.events.wording import show_time
from tppnri.lens.core import RANKED_NODES, Lens
from tppnri.lens.pages.parts import decimals, distance_chart, percent, threshold_chart
from tppnri.model import Location
from tppnri.report.shell import (
    Chart,
    Column,
    Section,
    Series,
    card,
    cards,
    draw_chart,
    facts,
    note,
    number,
    p,
    table,
    tag,
    tiles,
    warnings,
    write_page,
)


def write_overview(lens: Lens, path: Location) -> None:
    with replacing_file(Path(path)) as draft:
        text = p("How well the model predicts, what it relies on, and how far its explanations can be trusted.")
        write_page(draft, f"What {lens.summary['model']} bases its links on", [text, lead(lens)], sections(lens))


def lead(lens: Lens) -> list[object]:
    summary, dated = lens.summary, bool(lens.links.reading.get("dated"))
    edges, validation, test = lens.periods
    headline = {
        "nodes": f"{summary['nodes']:,}",
        "links": f"{summary['links']:,}",
        "test AUC, one period ahead": decimals(summary["auc"]),
        "largest input": summary["inputs"][0]["input"] if summary["inputs"] else "none",
    }
    split = (
        f"Time is cut into {len(edges) - 1} periods. Validation begins at {show_time(edges[validation], dated)}, and "
        f"the test periods, on which this page measures the model, at {show_time(edges[test], dated)}. "
        "An explanation says what the model relies on, which is a cause in the world only if the model is right."
    )
    return [tiles(headline), warnings(warning["message"] for warning in summary["warnings"]), note(split)]


def sections(lens: Lens) -> list[Section | None]:
    summary = lens.summary
    return [_inputs(summary), _prediction(summary), _features(lens), _neighbourhoods(summary), _next_links(lens)]


def _inputs(summary: Mapping[str, Any]) -> Section:
    if not summary["predicts"]:
        return Section("Inputs", p("None: the model does no better than chance, so no input is credited."))
    inputs = pd.DataFrame(summary["inputs"])
    columns = [
        Column("Input", inputs["input"]),
        Column("Share of the attribution", inputs["share"], percent, bar=True),
        Column("AUC without it", inputs["auc_without"], decimals),
    ]
    text = (
        "Each test link's score is split among the inputs. Past links get what no attribute accounts for, including "
        "what the model learned about each node from them, which stays when they are removed. With every input, "
        f"the AUC is {decimals(summary['auc'])}."
    )
    return Section("Inputs", [p(text), table(columns, name="input-table")])


def _prediction(summary: Mapping[str, Any]) -> Section:
    body: list[object] = []
    charts = {
        "Closeness and probability": distance_chart(summary["curves"]),
        "Choosing a threshold": threshold_chart(summary["curves"]),
    }
    if "prediction" in summary:
        rows, curve = pd.DataFrame(summary["prediction"]), summary["curve"]
        charts["Training"] = Chart([Series(range(1, len(curve) + 1), curve)], "epoch", "validation AUC", whole_x=True)
        text = (
            "Can the model tell test links from other pairs? Chance gives 0.5. Historical pairs, which have linked "
            "before, are the harder ones. EdgeBank predicts every pair that has ever linked."
        )
        columns = [
            Column("Predictor", rows["predictor"]),
            Column("Other pairs", rows["negatives"]),
            Column("AUC", rows["auc"], decimals),
            Column("Average precision", rows["average_precision"], decimals),
        ]
        body += [p(text), table(columns)]
    return Section("Prediction", [body, cards(card(title, draw_chart(chart)) for title, chart in charts.items())])


def _features(lens: Lens) -> Section:
    found, features = lens.summary["features"], lens.features().sort_values("active", ascending=False)
    headline = {
        "of the embeddings' variance is in features": percent(found["variance_explained"]),
        "of a link's logit is kept by six features": percent(found["kept_by_six"]),
        "features keep 80% of it": number(found["features_needed"]),
        "neurons keep 80% of it": number(found["neurons_needed"]),
    }
    columns = [
        Column("Feature", features["feature"]),
        Column("Goes with", features["description"]),
        Column("Fit of the description", features["explained"], percent, "The share of variance explained", bar=True),
        Column("Active", features["active"], percent, "The share of embeddings that have it"),
        Column("Strongest at", features["nodes"].map(", ".join)),
    ]
    return Section(
        "Features",
        [
            p("A sparse autoencoder writes each node's embedding as the mean, at most four features, and an error."),
            tiles(headline),
            note(f"Medians over {found['links']:,} test links, of the logit above that of mean embeddings."),
            table(columns, rows_per_page=12, name="feature-table"),
        ],
    )


def _neighbourhoods(summary: Mapping[str, Any]) -> Section:
    found = summary["neighbourhoods"]
    text = (
        "Two nodes are close if their embeddings lie within \N{GREEK SMALL LETTER TAU} of each other. A link's "
        "neighbourhood is the other nodes within \N{GREEK SMALL LETTER DELTA} of its midpoint. "
        "Both were chosen on the validation periods."
    )
    rows = {
        "\N{GREEK SMALL LETTER TAU}": f"{number(found['tau'])}: {percent(found['recall'])} of test links are close, "
        f"and {percent(found['false_positive_rate'])} of other pairs",
        "\N{GREEK SMALL LETTER DELTA}": f"{number(found['delta'])}: typically {found['members']:.0f} members",
        "Removal test": f"{'Passed' if found['passed'] else 'Failed'}. Over {found['links']} test links, removing the "
        f"members' links moves the score {number(found['ratio'])} times as far as removing matched random links. "
        "It takes 2 to pass.",
    }
    return Section("Neighbourhoods", [p(text), facts(rows)])


def _next_links(lens: Lens) -> Section:
    likely = lens.likely_links()
    columns = [
        Column("Source", likely["source"]),
        Column("Target", likely["target"]),
        Column("Probability", likely["probability"], decimals, bar=True),
        Column("Past links", likely["past_links"]),
    ]
    among = f", among the {RANKED_NODES} nodes that were active last" if len(lens.links.nodes) > RANKED_NODES else ""
    text = p(f"The pairs most likely to link in the next period{among}. ", tag("code", "lens explain"), " says why.")
    return Section("Next links", [text, table(columns, rows_per_page=10, name="link-table")])
