"""The inputs. Each file and model is made when a feature first asks for it, before its clock starts."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

import tppnri
from benchmarks import reading
from tppnri import hawkes, lens
from tppnri.results import write_table

SOURCES_PER_TYPE, STRENGTHS, BASE_RATES = 3, (0.08, 0.3), (0.02, 0.1)
COMMUNITY_SIZE, SHARE_WITHIN, DAYS = 20, 0.9, 100
TEXT_FILES = ("numbers.csv.gz", "numbers.json", *reading.MILLION_ROW_FILES)
WORKBOOKS = ("numbers.xlsx", "numbers.xls", "numbers.ods")


class Size(NamedTuple):
    name: str
    rows: int
    workbook_rows: int  # an .xls sheet holds 65,536
    main: tuple[int, int, int]  # types, events and sequences
    modest: tuple[int, int, int]  # for the methods whose cost per event grows with the types
    links: tuple[int, int]  # nodes and links


SMALL = Size("small", 10_000, 1_000, (10, 10_000, 20), (10, 2_000, 20), (60, 1_000))
LARGE = Size("large", 1_000_000, 50_000, (1_000, 1_000_000, 20), (50, 100_000, 1_000), (1_000, 20_000))


@dataclass
class File:
    """Random events in the format that the name says."""

    location: Path
    rows: int

    def __str__(self) -> str:
        return f"{self.rows:,} rows"

    @cached_property
    def path(self) -> Path:
        self.location.parent.mkdir(parents=True, exist_ok=True)
        reading.write(self.location, self.rows)
        return self.location


@dataclass
class Input:
    folder: Path
    seed: int

    def place(self, name: str) -> Path:
        self.folder.mkdir(parents=True, exist_ok=True)
        return self.folder / name

    def written(self, table: pd.DataFrame, name: str) -> Path:
        write_table(table, path := self.place(name))
        return path


@dataclass
class World(Input):
    """A Hawkes process on a random graph, with text for labels."""

    types: int
    count: int
    sequences: int

    def __str__(self) -> str:
        return f"{self.count:,} events, {self.types:,} types"

    @cached_property
    def drawn(self) -> hawkes.Simulation:
        rng, targets = np.random.default_rng(self.seed), np.repeat(np.arange(self.types), SOURCES_PER_TYPE)
        sources = (targets + rng.integers(1, self.types, len(targets))) % self.types
        weights = sparse.csr_array((rng.uniform(*STRENGTHS, len(targets)), (sources, targets)), (self.types,) * 2)
        base_rates = rng.uniform(*BASE_RATES, self.types)
        rate = sparse.linalg.spsolve(sparse.csc_array(sparse.identity(self.types) - weights.T), base_rates).sum()
        end = float(self.count / self.sequences / rate)
        return hawkes.simulate(weights, base_rates, end, sequences=self.sequences, seed=rng)

    @cached_property
    def frame(self) -> pd.DataFrame:
        return self.drawn.events.assign(type=lambda events: "alarm " + events["type"].astype(str))

    @cached_property
    def truth(self) -> pd.DataFrame:
        return "alarm " + self.drawn.truth().astype(str)

    @cached_property
    def csv(self) -> Path:
        return self.written(self.frame, "events.csv")

    @cached_property
    def events(self) -> tppnri.Events:
        return tppnri.read_events(self.frame)

    def result(self, name: str, **parameters: Any) -> Path:
        """The folder of a fit, which an earlier row's command may have written."""
        if not (folder := self.place(name)).exists():
            tppnri.TPPNRI(**parameters).fit(self.events).save(folder)
        return folder


@dataclass
class Network(Input):
    """Links at random times, most of them within communities."""

    nodes: int
    count: int

    def __str__(self) -> str:
        return f"{self.count:,} links, {self.nodes:,} nodes"

    @cached_property
    def csv(self) -> Path:
        rng = np.random.default_rng(self.seed)
        source, far = rng.integers(self.nodes, size=(2, self.count))
        near = (source - source % COMMUNITY_SIZE + rng.integers(COMMUNITY_SIZE, size=self.count)) % self.nodes
        target, time = np.where(rng.random(self.count) < SHARE_WITHIN, near, far), rng.uniform(0, DAYS, self.count)
        return self.written(pd.DataFrame({"source": source, "target": target, "time": time}), "links.csv")

    def result(self, model: str, epochs: int) -> Path:
        if not (folder := self.place(model)).exists():
            lens.save(lens.fit(lens.read_links(self.csv), model, epochs=epochs), folder)
        return folder


def make_inputs(folder: Path, size: Size, seed: int) -> dict[str, Any]:
    return {
        **{name: File(folder / name, size.rows) for name in TEXT_FILES},
        **{name: File(folder / name, size.workbook_rows) for name in WORKBOOKS},
        "main": World(folder / "main", seed, *size.main),
        "modest": World(folder / "modest", seed, *size.modest),
        "links": Network(folder / "links", seed, *size.links),
    }
