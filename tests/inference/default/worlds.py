"""Small event streams with a known graph, simulated without the package."""

import numpy as np
import pandas as pd

import tppnri


def cascade(rng, weights, rates, end, draw_lags=None):
    """A Hawkes process by branching. `rates` is [sequences, types]; `draw_lags(sources, targets)` defaults to 0.5."""
    sequence, kind = np.nonzero(np.ones_like(rates))
    counts = rng.poisson(rates.ravel() * end)
    generations = [(sequence.repeat(counts), rng.uniform(0, end, counts.sum()), kind.repeat(counts))]
    while len(generations[-1][0]):
        sequence, time, kind = generations[-1]
        children = rng.poisson(weights[kind])
        parent, target = (index.repeat(children[children > 0]) for index in np.nonzero(children))
        time = time[parent] + (draw_lags(kind[parent], target) if draw_lags else rng.exponential(0.5, len(parent)))
        generations.append((sequence[parent][time < end], time[time < end], target[time < end]))
    return pd.DataFrame(dict(zip(("sequence", "time", "type"), np.concatenate(generations, 1), strict=True))).astype(
        {"sequence": int, "type": int}
    )


def silenced(rng, rates, end, source, target, pause):
    """Poisson events, of which `target` loses those within `pause` after one of `source`."""
    table = cascade(rng, np.zeros((len(rates),) * 2), np.array([rates]), end).sort_values("time")
    last = table["time"].where(table["type"] == source).ffill()
    return table[~((table["type"] == target) & (table["time"] - last < pause))]


def fit(table, end, **parameters):
    return tppnri.TPPNRI(**parameters).fit(tppnri.read_events(table, start=0, end=end))


def edges(model):
    table = model.edges().astype({"source": int, "target": int})
    return table.set_index(["source", "target"])


def selected(model):
    return set(edges(model).query("selected").index)


def true_edges(weights):
    return {(source, target) for source, target in np.argwhere(weights).tolist() if source != target}
