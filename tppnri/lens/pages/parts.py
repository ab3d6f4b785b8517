"""What several pages show."""

import math
from collections.abc import Mapping
from typing import Any

from tppnri.report.shell import Chart, Series
from tppnri.report.shell.markup import MISSING


def percent(value: float) -> str:
    return f"{value:.0%}" if math.isfinite(value) else MISSING


def decimals(value: float) -> str:
    return f"{round(value, 3) + 0.0:.3f}" if math.isfinite(value) else MISSING


def distance_chart(curves: Mapping[str, Any]) -> Chart:
    series = [
        Series(curves["others"]["cosine_distance"], curves["others"]["probability"], "points", "muted", "did not link"),
        Series(curves["linked"]["cosine_distance"], curves["linked"]["probability"], "points", "main", "linked"),
    ]
    return Chart(series, "cosine distance between the embeddings", "predicted probability")


def threshold_chart(curves: Mapping[str, Any]) -> Chart:
    series = [
        Series(curves["thresholds"], curves["recall"], "line", "main", "links found"),
        Series(curves["thresholds"], curves["precision"], "line", "accent", "predictions that are right"),
    ]
    return Chart(series, "threshold on the probability", "share")
