"""The page of the demo: the experiments on simulated check-ins, and then the lens of one of their models."""

import math
from pathlib import Path

import pandas as pd

from tppnri.lens.core import Lens
from tppnri.lens.experiments import EVERYTHING, RECALL
from tppnri.lens.pages import overview
from tppnri.lens.pages.parts import decimals, distance_chart, percent
from tppnri.report.shell import (
    Chart,
    Column,
    Section,
    Series,
    Tone,
    card,
    cards,
    draw_chart,
    note,
    p,
    table,
    write_page,
)

COMPARED: dict[str, Tone] = {"none": "muted", "location": "accent", "both": "main"}
NOTABLE_SHARE = 0.25  # of four inputs, one always has this


def write_demo(lens: Lens, path: Path) -> None:
    experiments = lens.summary["experiments"]
    text = (
        "A hundred simulated people check in with each other for 30 days, more often if they share communities and "
        "live close together. DySAT learns to predict the check-ins. The causes are planted, so the lens can be judged."
    )
    sections = [_planted(experiments["planted"]), _attributes(experiments), *overview.sections(lens)]
    write_page(path, "The causal lens on simulated check-ins", [p(text), overview.lead(lens)], sections)


def _planted(worlds: list[dict]) -> Section:
    columns = [
        Column("What matters", [world["world"] for world in worlds]),
        Column("AUC", [world["auc"] for world in worlds], decimals),
        *(
            Column(name.capitalize(), [world["shares"].get(name, math.nan) for world in worlds], percent, bar=True)
            for name in (*EVERYTHING, "past links")
        ),
        Column("The lens says", [_verdict(world["shares"]) for world in worlds]),
    ]
    text = "In each of four worlds the model is given every attribute. Where does the lens put the attribution?"
    return Section("Planted causes", [p(text), table(columns, name="planted-table")])


def _verdict(shares: dict[str, float]) -> str:
    return " and ".join(name for name, share in shares.items() if share >= NOTABLE_SHARE) or "nothing matters"


def _attributes(experiments: dict) -> Section:
    rows, references = pd.DataFrame(experiments["attributes"]), experiments["references"]
    curves = dict(zip(rows["attributes"], rows["curves"], strict=True))
    columns = [
        Column("Attributes", rows["attributes"]),
        Column("AUC", rows["auc"], decimals),
        Column(f"False positives at {RECALL:.0%} recall", rows["false_positives"], bar=True),
        Column("Separability", rows["separability"], decimals, "The silhouette of the communities' embeddings", True),
    ]
    series = [
        Series(curves[name]["thresholds"][1:], curves[name]["false_positives"][1:], "line", tone, name)
        for name, tone in COMPARED.items()
    ]
    text = (
        "Where both causes matter, what does the model gain from being told them? The true rates reach an AUC of "
        f"{decimals(references['true_rates'])}, and counting past links {decimals(references['past_counts'])}."
    )
    charts = cards(
        (card(f"Attributes: {name}", draw_chart(distance_chart(each))) for name, each in curves.items()),
        card("The threshold", draw_chart(Chart(series, "threshold on the probability", "false positives"))),
    )
    rest = note("The sections below are about the model with both attributes and noise.")
    return Section("Attributes", [p(text), table(columns), charts, rest])
