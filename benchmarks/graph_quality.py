"""The default variant beside ADM4 on simulated worlds: python -m benchmarks.graph_quality [WORLD...] [--seeds N...]."""

import argparse
import itertools

import numpy as np
import pandas as pd

import tppnri
from benchmarks import worlds
from tppnri.baselines import adm4


def best_f1(scores, truth):
    hits = truth[np.argsort(-scores, kind="stable")].cumsum()
    return (2 * hits / (np.arange(1, len(hits) + 1) + truth.sum())).max()


def adm4_with_hindsight(train, test, truth, typical_delay):
    """The best F1 and the best likelihood over a grid of settings, each picked with the answer in hand."""
    pairs, results = ~np.eye(len(truth), dtype=bool), []
    for stretch, penalty in itertools.product((0.5, 1, 2), (0.03, 0.3)):
        model = adm4.solve(train, adm4.Setting(stretch * typical_delay, penalty, 0.9))
        results.append((best_f1(model.strength[pairs], truth[pairs]), model.score(test)))
    return np.max(results, axis=0)


def measure(events, truth, typical_delay):
    """`truth` is [source, target], in the order of the events' labels. Both methods fit the same 80% of the events."""
    train, test = events.split(0.2, 0)
    model, reseeded = (tppnri.TPPNRI(seed=seed).fit(train) for seed in (0, 1))
    selected, again = (each.matrix("selected").eq(True).to_numpy() for each in (model, reseeded))
    truth = truth & ~np.eye(len(truth), dtype=bool)
    adm4_f1, adm4_score = adm4_with_hindsight(train, test, truth, typical_delay)
    claimed = model.matrix().to_numpy()[selected]
    return {
        "events": events.num_events,
        "f1": 2 * (selected & truth).sum() / max(selected.sum() + truth.sum(), 1),
        "adm4_best_f1": adm4_f1,
        "overclaim": claimed.mean() - truth[selected].mean() if selected.any() else 0.0,
        "likelihood_gain": model.score(test) - adm4_score,
        "changed_by_seed": (selected != again).sum() / max(selected.sum(), 1),
    }


def main():
    makers = {make.__name__: make for make in (*worlds.DEVELOPMENT, *worlds.HELD_OUT)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("worlds", nargs="*", default=list(makers))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    arguments, rows = parser.parse_args(), {}
    for name, seed in itertools.product(arguments.worlds, arguments.seeds):
        world = makers[name](np.random.default_rng(seed))
        events = tppnri.read_events(world.events, start=0, end=world.end)
        order = [int(label) for label in events.labels]
        delay = 10.0 if name == "batches" else 0.5
        rows[name, seed] = measure(events, world.weights[np.ix_(order, order)] > 0, delay)
    print(pd.DataFrame(rows).T.groupby(level=0, sort=False).mean().round(3).to_string())


if __name__ == "__main__":
    main()
