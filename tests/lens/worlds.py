"""Small links, and models whose mechanism is known."""

from functools import cache

import numpy as np
import pandas as pd
import torch

from tppnri import lens

NODES = 24


def team_tables(seed=0, within=0.9):
    """Three teams whose members mostly link with each other. Times are tied now and then."""
    rng, count = np.random.default_rng(seed), 900
    sources = rng.integers(NODES, size=count)
    steps = np.where(rng.random(count) < within, 3 * rng.integers(1, NODES // 3, count), rng.integers(1, NODES, count))
    links = pd.DataFrame(
        {"source": sources, "target": (sources + steps) % NODES, "time": rng.integers(600, size=count)}
    )
    teams = np.array(["red", "green", "blue"])[np.arange(NODES) % 3]
    return links, pd.DataFrame({"node": range(NODES), "team": teams, "noise": rng.normal(size=NODES)})


def team_links(**options):
    return lens.read_links(*team_tables(**options))


class TeamReader:
    """Reads the team attribute through a rotation, and nothing else."""

    rotation = torch.linalg.qr(torch.randn(12, 3, generator=torch.Generator().manual_seed(0))).Q.T

    def embed(self, links, time):
        return torch.from_numpy(links.attributes.values[:, -3:]) @ self.rotation

    def score(self, sources, targets, query):
        return (sources * targets).sum(-1).tanh()


@cache
def reader_lens():
    return lens.fit(team_links(), TeamReader(), snapshots=10)


@cache
def trained_lens(model):
    return lens.fit(team_links(), model, epochs=6)
