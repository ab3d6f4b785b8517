"""Times `read_events` and the building of steps on shuffled synthetic tables: python benchmarks/reading.py"""

import multiprocessing
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

from tppnri.readers import read_events

DATE_SPELLINGS = {"iso.csv": "%Y-%m-%dT%H:%M:%S+01:00", "day-first.csv": "%d/%m/%Y %H:%M:%S"}
MILLION_ROW_FILES = ("numbers.csv", "numbers.parquet", "spaces.txt", *DATE_SPELLINGS, "numbers.jsonl")
CASES = [("numbers.csv", 10_000), *((name, 1_000_000) for name in MILLION_ROW_FILES), ("numbers.csv", 20_000_000)]


def write(path: Path, rows: int) -> None:
    """A table of random events, in the format that the file's name says."""
    rng = np.random.default_rng(0)
    sizes = {"sequence": max(1, min(1000, rows // 100)), "time": 3_000_000, "type": 100}
    frame = pd.DataFrame({name: rng.integers(size, size=rows) for name, size in sizes.items()})
    if path.name in DATE_SPELLINGS:
        frame["time"] = pd.to_datetime(frame["time"], unit="s").dt.strftime(DATE_SPELLINGS[path.name])
    if path.suffix == ".parquet":
        frame.to_parquet(path)
    elif path.suffix in (".json", ".jsonl"):
        frame.to_json(path, orient="records", lines=path.suffix == ".jsonl")
    elif path.suffix in (".xlsx", ".ods"):
        frame.to_excel(path, index=False)
    elif path.suffix == ".xls":
        write_xls(frame, path)
    else:
        frame.to_csv(path, index=False, sep=" " if path.suffix == ".txt" else ",")


def write_xls(frame: pd.DataFrame, path: Path) -> None:
    import xlwt  # pandas no longer writes this format

    workbook = xlwt.Workbook()
    sheet = workbook.add_sheet("events")
    for row, values in enumerate([list(frame), *frame.to_numpy().tolist()]):
        for column, value in enumerate(values):
            sheet.write(row, column, value)
    workbook.save(path)


def measure(path: Path) -> str:
    wall, started = time.perf_counter(), time.process_time()
    events = read_events(path)
    read, wall = time.process_time(), time.perf_counter() - wall
    events.timeline().waits()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return f"{wall:9.2f} {read - started:9.2f} {time.process_time() - read:9.2f} {peak:9.2f}"


def main() -> None:
    print(f"{'file':16} {'rows':>10} {'read, s':>9} {'CPU s':>9} {'steps, s':>9} {'peak, GB':>9}")
    fresh = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1)  # for a true peak
    with tempfile.TemporaryDirectory() as folder, fresh:
        for name, rows in CASES:
            path = Path(folder, name)
            fresh.submit(write, path, rows).result()
            print(f"{name:16} {rows:10,}", fresh.submit(measure, path).result(), flush=True)


if __name__ == "__main__":
    main()
