"""Large fits through the command line, beside tick's ADM4: python -m benchmarks.scale [PART...] [--data DIR]."""

import argparse
import itertools
import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from scipy.sparse import coo_array, eye_array

import tppnri
from benchmarks import worlds
from tppnri import hawkes, memory, metrics, results
from tppnri.baselines import adm4
from tppnri.inference.default import candidates

SOURCES_PER_TYPE, RATE_PER_TYPE, EVENTS_PER_TYPE = 3, 0.1, 1000
PENALTIES = 0.03, 0.1, 0.3, 1.0


def write_world(folder, types, events, seed):
    """One sequence with lags of mean 1. Times are rounded to a millisecond, so many are tied, as in real logs."""
    rng = np.random.default_rng(seed)
    source, target = np.unique(rng.integers(types, size=(2, SOURCES_PER_TYPE * types)), axis=1)
    strengths = rng.uniform(0.1, 0.3, len(source)) * (source != target)
    weights = (coo_array((strengths, (source, target)), (types, types)) + 0.1 * eye_array(types)).tocsr()
    base_rates = rates = rng.lognormal(0, 0.7, types)
    for _ in range(200):
        rates = base_rates + weights.T @ rates
    base_rates, end = base_rates * RATE_PER_TYPE / rates.mean(), events / (RATE_PER_TYPE * types)
    world = hawkes.simulate(weights, base_rates, end, kernel=hawkes.Exponential(1), seed=rng, max_events=2 * events)
    results.write_table(world.events[["time", "type"]].round(3), folder / "events.csv")
    results.write_table(world.truth(), folder / "truth.csv")


def apart(function, *arguments):
    """In a new process, since a child's peak memory starts from its parent's."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def fit(events, truth, *flags):
    """From starting the command to its last file."""
    with tempfile.TemporaryDirectory() as out:
        command, started = [sys.executable, "-m", "tppnri", "fit", events, "--out", out, *flags], time.perf_counter()
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
        seconds = time.perf_counter() - started
        if status:
            sys.exit("The fit failed.")
        edges = results.read_table(Path(out), results.EDGES, ["source", "target", "selected", "status"])
        types = results.read_table(Path(out), results.TYPES, ["type", "count"])
    found = metrics.evaluate(edges, pd.read_csv(truth), types["type"])
    cost = {
        "seconds": seconds,
        "cores": (usage.ru_utime + usage.ru_stime) / seconds,
        "GB": usage.ru_maxrss * 1024 / 1e9,
    }
    size = {"types": len(types), "events": types["count"].sum()}
    return {"method": "tppnri", **size, **cost, "F1": found.f1, "best F1": found.best_f1, "AUC": found.auc}


def fit_adm4(path, truth, setting, type_column=None):
    """One fit, from reading the file to having the matrix."""
    started, used = time.perf_counter(), time.process_time()
    events = tppnri.read_events(path, type=type_column)
    strength = adm4.solve(events, setting).strength
    seconds, peak = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    cost = {"seconds": seconds, "cores": (time.process_time() - used) / seconds, "GB": peak * 1024 / 1e9}
    source, target = np.unravel_index(np.argsort(-strength, axis=None, kind="stable"), strength.shape)
    labels, listed = np.array(events.labels), (source != target) & (strength[source, target] > 0)
    edges = pd.DataFrame({"source": labels[source], "target": labels[target], "selected": False})[listed]
    found = metrics.evaluate(edges, pd.read_csv(truth), events.labels)
    size, method = {"types": events.num_types, "events": events.num_events}, f"ADM4 {tuple(setting)}"
    return {"method": method, **size, **cost, "best F1": found.best_f1, "AUC": found.auc}


def fits(options, *sizes):
    for types, events in sizes:
        apart(write_world, options.folder, types, int(events * options.share), options.seed)
        yield fit(options.folder / "events.csv", options.folder / "truth.csv")


def types(options):
    return fits(options, (5000, 500_000), (5000, 5_000_000))


def events(options):
    return fits(options, (100, 2_000_000), (100, 20_000_000))


def tick(options):
    """ADM4 gets the true decay, and the penalty that is best at the smaller size. It keeps events x types doubles."""
    files = options.folder / "events.csv", options.folder / "truth.csv"
    yield from fits(options, (250, 250 * EVENTS_PER_TYPE))
    settings = {setting: apart(fit_adm4, *files, setting) for setting in (adm4.Setting(1, x, 0.9) for x in PENALTIES)}
    best = max(settings, key=lambda setting: settings[setting]["best F1"])
    yield settings[best]
    largest = options.tick_types or int((0.85 * memory.at_hand() / 8 / EVENTS_PER_TYPE) ** 0.5) // 250 * 250
    yield from fits(options, (largest, largest * EVENTS_PER_TYPE))
    yield apart(fit_adm4, *files, best)


def memetracker(options):
    """Needs memetracker/events.csv.gz (time,site) and truth.csv under --data. ADM4 is tuned with the truth."""
    files = options.data / "memetracker/events.csv.gz", options.data / "memetracker/truth.csv"
    yield fit(*files, "--type", "site")
    tried = {}
    for delay in (3, 30, 300, 3000):
        yield tried.setdefault(delay, apart(fit_adm4, *files, adm4.Setting(delay, 0.03, 0.9), "site"))
    delay = max(tried, key=lambda delay: tried[delay]["AUC"])
    for penalty, lasso_share in ((0.001, 0.9), (0.03, 0.1)):
        yield apart(fit_adm4, *files, adm4.Setting(delay, penalty, lasso_share), "site")


def screen(options):
    """F1 with all pairs fitted, and with the screen forced on."""
    for make in (*worlds.DEVELOPMENT, *worlds.HELD_OUT):
        world = make(np.random.default_rng(options.seed))
        yield _both_ways(make.__name__, hawkes.Simulation(world.events, world.weights, 0, world.end))
    for kernel, size in (*itertools.product(hawkes.BENCHMARK_KERNELS, [100]), ("exp", 300)):
        yield _both_ways(f"paper {kernel} {size}", hawkes.paper_benchmark(kernel, types=size, seed=options.seed))


def _both_ways(name, world):
    row, events = {"world": name}, tppnri.read_events(world.events, start=0, end=world.end)
    for path, most in (("dense", 10**6), ("screened", 1)):
        with mock.patch.object(candidates, "MOST_DENSE_TYPES", most):
            model = tppnri.TPPNRI().fit(events)
        row[f"{path} F1"] = metrics.evaluate(model.edges(), world.truth(), events.labels).f1
        row[f"{path} seconds"] = model.summary_["fit_seconds"]
    return row


def main(arguments=None):
    parts = {part.__name__: part for part in (types, events, tick, memetracker, screen)}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scale", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(parts)} (default: all)")
    parser.add_argument("--data", type=Path, metavar="DIR", help="holds the folder memetracker")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--share", type=float, default=1, help="of the simulated events, for a quick check")
    parser.add_argument("--tick-types", type=int, help="for ADM4's larger fit (default: what the memory allows)")
    options = parser.parse_args(arguments)
    chosen = options.parts or [name for name in parts if options.data or name != "memetracker"]
    if set(chosen) - set(parts) or ("memetracker" in chosen and not options.data):
        parser.error(f"choose from {', '.join(parts)}; memetracker needs --data")
    for name in chosen:
        with tempfile.TemporaryDirectory() as folder:
            options.folder = Path(folder)
            print(f"{name}\n{pd.DataFrame(parts[name](options)).round(3).to_string(index=False)}\n", flush=True)


if __name__ == "__main__":
    main()
