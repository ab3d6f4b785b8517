"""Results to report on: one that was really fitted, and made-up ones of any size."""

from functools import cache

import numpy as np
import pandas as pd

import tppnri
from tests.models import LABELS, hawkes_table
from tppnri.evidence import Evidence
from tppnri.report.findings import Findings

FIRST, SECOND, THIRD = AWKWARD = ("</script><script>alert(1)</script>", "=1+1", '"><img src=x>&amp;$\\x{0}$')


@cache
def chain():
    """FIRST -> SECOND -> THIRD, with dates for times, and delays of half an hour."""
    table = hawkes_table(sequences=150)
    times = pd.Timestamp("2024-03-01") + pd.to_timedelta(table["time"], unit="h")
    table = table.assign(time=times, type=table["type"].map(dict(zip(LABELS, AWKWARD, strict=True))))
    return tppnri.TPPNRI().fit(table)


def made_up(types, pairs, selected, seed=0):
    rng, labels = np.random.default_rng(seed), np.array([f"n{index}" for index in range(types)])
    source, step = np.divmod(rng.choice(types * (types - 1), pairs, replace=False), types - 1)
    strength, rank = rng.normal(0.2, 0.3, pairs), np.arange(pairs)
    edges = pd.DataFrame(
        {
            "source": labels[source],
            "target": labels[(source + 1 + step) % types],
            "probability": np.where(
                rank < selected, 1 - 0.5 * rank / max(selected, 1), 0.4 / (1 + rank - selected).clip(1)
            ),
            "strength": strength,
            "strength_low": strength - 0.1,
            "strength_high": strength + 0.1,
            "delay": np.where(rank % 7 == 3, np.nan, rng.lognormal(2, 2, pairs)),
            "selected": rank < selected,
            "status": "inferred",
        }
    )
    summary = {"events": 50 * types, "types": types, "sequences": 1, "observed_time": 9.0, "fit_seconds": 1.0}
    evidence = Evidence({}, np.array([0.0, 9.0]), np.array([50 * types]), [], None, [])
    return Findings(edges, pd.DataFrame({"type": labels, "count": 50}), {**summary, "warnings": []}, evidence)
