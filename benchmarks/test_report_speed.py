"""What report.html adds to a fit: collecting the evidence, and writing the page."""

import numpy as np
import pandas as pd
import pytest
import torch

from tppnri import Events
from tppnri.evidence import gather
from tppnri.forecasting.process import FittedProcess
from tppnri.inference.result import Fit
from tppnri.ops.fitted import SparseWeights
from tppnri.report.document import write_report
from tppnri.report.findings import Findings

CHANNELS, EDGES_PER_TYPE, PAIRS_PER_TYPE, SEQUENCES = 32, 2, 500, 100


@pytest.mark.parametrize(("types", "size"), [(100, 200_000), (500, 1_000_000), (100, 5_000_000), (5000, 5_000_000)])
def test_report(benchmark, tmp_path, types, size):
    """The cost depends on sizes alone, so the events and the model of the default variant are random."""
    rng, length = np.random.default_rng(0), size // SEQUENCES
    times = np.sort(rng.uniform(0, length / types, (SEQUENCES, length)))
    events = Events.from_arrays(list(times), list(rng.integers(types, size=times.shape)), types, start=0)
    listed = rng.choice(types * (types - 1), types * min(types - 1, PAIRS_PER_TYPE), replace=False)
    source, step = np.divmod(listed, types - 1)
    pairs = pd.DataFrame({"source": source, "target": (source + 1 + step) % types, "status": "inferred"})
    pairs[["probability", "strength", "strength_low", "strength_high", "delay"]] = rng.random((len(pairs), 5))
    pairs["selected"] = pairs.index < EDGES_PER_TYPE * types
    ends = tuple(torch.tensor(pairs.query("selected")[end].to_numpy()) for end in ("source", "target"))
    response = torch.zeros(len(ends[0]), CHANNELS)
    response[:, 0] = 0.2
    weights = SparseWeights(torch.logspace(0, 2, CHANNELS), *ends, response, torch.zeros(types, CHANNELS))
    zeros = np.zeros(types)
    fit = Fit(weights, None, None, torch.zeros(types), 1.0, zeros > 0, pairs, zeros, zeros, 0.0)
    process = FittedProcess(fit, events.labels, 0.0, types, 0, "auto")

    labels = pd.Index(events.labels)
    edges = pairs.assign(source=labels[pairs["source"]], target=labels[pairs["target"]])
    counts = pd.DataFrame({"type": labels, "count": events.counts})
    summary = {"events": size, "scored_events": size, "types": types, "sequences": SEQUENCES, "warnings": []}
    summary |= {"observed_time": events.observed_time, "fit_seconds": 0.0}

    def report():
        write_report(Findings(edges, counts, summary, gather(events, pairs, process)), tmp_path / "report.html")

    benchmark.pedantic(report, rounds=3)
    benchmark.extra_info["page_bytes"] = (tmp_path / "report.html").stat().st_size
