"""Measures the causal lens and the event explanations: python benchmarks/lens.py DATA [--parts ...] [--seeds ...]

DATA holds enron/edges.csv and collegemsg/CollegeMsg.txt.gz. Times are CPU time on one thread.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

import tppnri
from tppnri import hawkes, lens
from tppnri.lens import experiments
from tppnri.lens.checkins import WORLDS

Rows = Iterator[tuple[str, str, dict[str, Any]]]  # the table, the row, and its measures

KERNELS = {"exponential": hawkes.Exponential(2.0), "power law": hawkes.PowerLaw(0.5, 3.0)}
TYPES, BASE_RATE, END = 12, 0.05, 50.0


def timed(call: Callable[[], Any]) -> tuple[Any, float]:
    began = time.process_time()
    return call(), time.process_time() - began


def explanations(name: str, fitted: lens.Lens) -> Rows:
    features, neighbourhoods = fitted.summary["features"], fitted.summary["neighbourhoods"]
    yield "features", name, features
    yield "neighbourhoods", name, {key: neighbourhoods[key] for key in ("members", "links", "ratio")}
    pairs = fitted.likely_links(100)[["source", "target"]].to_numpy()
    seconds = [timed(partial(fitted.attribute, *pair))[1] for pair in pairs]
    yield "speed", name, {"features_ms": 1e3 * np.median(seconds), "slowest_ms": 1e3 * max(seconds)}


def checkins(data: Path, seed: int) -> Rows:
    for world in WORLDS:
        fitted = experiments.planted_lens(world, seed)
        result = experiments.planted_result(world, fitted)
        yield "planted causes", world, {"auc": result["auc"], "predicts": result["predicts"], **result["shares"]}
        if result["predicts"]:
            yield from explanations(world, fitted)
    simulated = lens.simulate_checkins("both", seed)
    yield "references", "both", experiments.references(simulated, seed)
    for name in experiments.ATTRIBUTE_SETS:
        result = experiments.attribute_experiment(simulated, name, seed)
        yield "attributes", name, {key: result[key] for key in ("auc", "false_positives", "separability")}


def real_links(name: str, links: lens.Links, model: str, seed: int) -> Rows:
    began, marks = time.process_time(), {}
    fitted = lens.fit(links, model, seed=seed, progress=lambda done, stage: marks.update({stage: time.process_time()}))
    yield "fit", name, {"training_s": marks["training"] - began, "with_the_lens_s": time.process_time() - began}
    for row in fitted.summary["prediction"]:
        measures = {key: row[key] for key in ("auc", "average_precision")}
        yield "prediction", f"{name}, {row['predictor']}, {row['negatives']}", measures
    yield from explanations(name, fitted)


def enron(data: Path, seed: int) -> Rows:
    return real_links("enron", lens.read_links(data / "enron" / "edges.csv"), "dysat", seed)


def collegemsg(data: Path, seed: int) -> Rows:
    links = lens.read_links(data / "collegemsg" / "CollegeMsg.txt.gz", source=0, target=1, time=2)
    return real_links("collegemsg", links, "tgn", seed)


def cascade_weights(rng: np.random.Generator) -> np.ndarray:
    """Every type drives two others, and an event has 0.7 children on average."""
    weights = np.zeros((TYPES, TYPES))
    for source in range(TYPES):
        weights[source, (source + 1 + rng.choice(TYPES - 1, 2, replace=False)) % TYPES] = 0.7 * rng.dirichlet([4, 4])
    return weights


def best_guesses(drawn: hawkes.Simulation, kernel: hawkes.Kernel) -> np.ndarray:
    """The true model's likeliest parent of each event, or -1 for the background."""
    guesses = []
    for _, part in drawn.events.groupby("sequence"):
        times, types = part["time"].to_numpy(), part["type"].to_numpy()
        lags = np.abs(times - times[:, None])
        if isinstance(kernel, hawkes.Exponential):
            heights = kernel.rate * np.exp(-kernel.rate * lags)
        else:
            heights = (kernel.offset + lags) ** -kernel.exponent
        terms = np.triu(drawn.weights[types][:, types] * heights, 1)
        guesses.append(np.where(terms.max(0) > BASE_RATE, part.index[terms.argmax(0)], -1))
    return np.concatenate(guesses)


def cascades(data: Path, seed: int) -> Rows:
    """Fits on one draw, and explains another."""
    rng, bases = np.random.default_rng(seed), np.full(TYPES, BASE_RATE)
    weights = cascade_weights(rng)
    for shape, kernel in KERNELS.items():
        draw = partial(hawkes.simulate, weights / kernel.mass, bases, kernel=kernel, seed=rng)
        training, test = draw(END, sequences=200), draw(END, sequences=100)
        read, truth = partial(tppnri.read_events, start=0, end=END), test.parents
        best = best_guesses(test, kernel) == truth
        for variant in ("default", "paper"):
            model = tppnri.TPPNRI(variant=variant, seed=seed).fit(read(training.events))
            right = model.explain(read(test.events))["parent_row"].fillna(-1).to_numpy() == truth
            measures = {"right": right.mean(), "true_model": best.mean(), "ratio": right.mean() / best.mean()}
            measures["ratio_among_caused"] = right[truth >= 0].mean() / best[truth >= 0].mean()
            yield "parents", f"{variant}, {shape}", measures
            for size in (10_000, 100_000, 1_000_000)[: 3 if variant == "default" else 2] * (shape == "exponential"):
                events = tppnri.read_events(draw(size * 0.3 / bases.sum()).events)
                one = max(timed(partial(model.explain, events, row))[1] for row in events.rows[-5:].tolist())
                table = timed(partial(model.explain, events))[1]
                yield (
                    "event speed",
                    f"{variant}, one sequence of about {size:,}",
                    {"one_event_s": one, "table_s": table},
                )


def tppnri_states(data: Path, seed: int) -> Rows:
    rng = np.random.default_rng(seed)
    draw = partial(
        hawkes.simulate, cascade_weights(rng), np.full(TYPES, BASE_RATE), kernel=KERNELS["exponential"], seed=rng
    )
    training, test = tppnri.read_events(draw(END, sequences=200).events, start=0, end=END), draw(50 * END).events
    for variant in ("default", "paper"):
        process = lens.PointProcess(tppnri.TPPNRI(variant=variant, seed=seed).fit(training), test)
        fitted = lens.fit(process.links, process, seed=seed)
        yield "prediction", variant, {"auc": fitted.summary["auc"]}
        yield from explanations(variant, fitted)


PARTS = {part.__name__: part for part in (checkins, enron, collegemsg, tppnri_states, cascades)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    options = parser.parse_args()
    torch.set_num_threads(1)
    for part in options.parts:
        tables: dict[str, list[dict[str, Any]]] = {}
        for seed in options.seeds:
            for table, row, measures in PARTS[part](options.data, seed):
                tables.setdefault(table, []).append({"case": row, **measures})
        for table, rows in tables.items():
            by_seed = (
                pd.DataFrame(rows).groupby("case", sort=False).agg(lambda runs: " ".join(f"{x:.4g}" for x in runs))
            )
            print(f"\n{part}: {table}, by seed\n{by_seed.to_string()}", flush=True)


if __name__ == "__main__":
    main()
