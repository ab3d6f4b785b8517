"""The paper's data sets, with every sequence scaled to a length of about 1."""

from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pandas as pd

from tppnri import Events, InputError, hawkes
from tppnri.events.stepping import Timeline

FILES = {
    "stackoverflow": "sx-stackoverflow-a2q.txt",
    "mathoverflow": "sx-mathoverflow-a2q.txt",
    "email": "email-Eu-core-temporal-Dept4.txt",
    "stock": "all_stocks_2006-01-01_to_2018-01-01.csv",
}
DAY, TRADING_DAYS_PER_MONTH, MOST_ACTIVE_USERS = 86_400, 21, 100
NUDGE = 1e-11  # orders tied rows, and is far below any clock's tick


class InRowOrder(Events):
    """The paper's rule for ties: each tied row follows the one above it, after a gap of zero."""

    def timeline(self, seed: int = 0) -> Timeline:
        place = np.arange(self.num_events) - self.offsets[self.sequences]
        apart = Events.timeline(replace(self, times=self.times + NUDGE * place), seed)
        return apart._replace(times=np.where(apart.events < 0, apart.times, self.times[apart.events]))


def synthetic(kernel: str, types: int, sequences: int, draw: int) -> tuple[Events, np.ndarray]:
    """The events and the true graph. The three kernels of one draw share their graph."""
    drawn = hawkes.paper_benchmark(kernel, types=types, sequences=sequences, seed=draw)
    table = drawn.events.assign(time=drawn.events["time"] / drawn.end)
    return _events(table, np.ones(drawn.sequences), num_types=types, tick=0), drawn.weights > 0


def find(folder: Path | None, name: str) -> Path | None:
    """The file of a real data set, compressed or not, anywhere under `folder`."""
    return min(folder.rglob(FILES[name] + "*"), default=None) if folder else None


def real(folder: Path | None, name: str, protocol: str) -> Events:
    """Under the "sound" protocol, repeated rows are one event, and events of one tick cannot explain each other."""
    if not (path := find(folder, name)):
        raise InputError(f"There is no {FILES[name]} under --data. docs/paper.md says where to download it.")
    table, ticks, per_unit = _price_moves(path) if name == "stock" else _messages(path, name)
    types, labels = pd.factorize(table["type"], sort=True)
    table = table.assign(type=types, time=table["time"] / per_unit)
    options = {"ends": ticks / per_unit, "labels": [str(label) for label in labels]}
    if protocol == "sound":
        return _events(table.drop_duplicates(), tick=1 / per_unit, **options)
    table = table.sort_values(["sequence", "time"], kind="stable")
    nudged = table["time"] + NUDGE * table.groupby(["sequence", "time"]).cumcount()
    events = _events(table.assign(time=nudged), tick=0, **options)
    content = {field.name: getattr(events, field.name) for field in fields(events)}
    return InRowOrder(**content | {"times": table["time"].to_numpy()})


def _messages(path: Path, name: str) -> tuple[pd.DataFrame, np.ndarray, int]:
    """A SNAP file. Days, or half days, without any event are left out."""
    rows = pd.read_csv(path, sep=" ", names=["type", "other", "time"], usecols=["type", "time"])
    length = DAY if name == "email" else DAY // 2
    if name != "email":
        rows = rows[rows["type"].isin(rows["type"].value_counts().index[:MOST_ACTIVE_USERS])]
    sequence, periods = pd.factorize(rows["time"] // length, sort=True)
    return rows.assign(sequence=sequence, time=rows["time"] % length), np.full(len(periods), length), length


def _price_moves(path: Path) -> tuple[pd.DataFrame, np.ndarray, int]:
    """Closing prices that moved by over 1%, by month, on a clock of trading days."""
    prices = pd.read_csv(path, usecols=["Date", "Close", "Name"])
    sequence = pd.factorize(prices["Date"].str[:7], sort=True)[0]
    day = prices["Date"].groupby(sequence).transform(lambda dates: pd.factorize(dates, sort=True)[0]).astype(int)
    table = pd.DataFrame({"sequence": sequence, "time": day, "type": prices["Name"]})
    before = prices.groupby("Name")["Close"].shift()
    moved = (prices["Close"] - before).abs() / before > 0.01
    return table[moved], day.groupby(sequence).max().to_numpy() + 1, TRADING_DAYS_PER_MONTH


def _events(table: pd.DataFrame, ends: np.ndarray, **options) -> Events:
    table = table.sort_values(["sequence", "time"], kind="stable")
    bounds = np.searchsorted(table["sequence"], np.arange(1, len(ends)))
    times, types = (np.split(table[column].to_numpy(), bounds) for column in ("time", "type"))
    return Events.from_arrays(times, types, start=0.0, end=ends, **options)
