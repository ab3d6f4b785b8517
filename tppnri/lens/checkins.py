"""The check-in simulation: people meet because they share communities, live close together, both or neither."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from tppnri.errors import InputError
from tppnri.lens.links import Links, read_links

WORLDS = ("both", "community", "location", "neither")
NODES, COMMUNITIES, DAYS, DAYS_PER_SNAPSHOT = 100, 3, 30, 3
RATE = 0.35  # check-ins per day, of two people in one community and one place
FURTHER_MEMBERSHIP, CENTRE_RADIUS, SPREAD, NOISE_COLUMNS = 0.15, 1.5, 0.7, 3


class CheckIns(NamedTuple):
    links: pd.DataFrame  # source, target, and time: the first day of the snapshot
    attributes: pd.DataFrame  # node, community:A to C, location:x and y, noise:1 to 3
    rates: np.ndarray  # [nodes, nodes] check-ins per day

    def read(self, *inputs: str) -> Links:
        """With the attributes named: "community", "location" or "noise"."""
        attributes = self.attributes.filter(regex=f"^({'|'.join(('node', *inputs))})")
        return read_links(self.links, attributes if inputs else None, directed=False)


def simulate_checkins(world: str = "both", seed: int = 0) -> CheckIns:
    """Only in the world "both" do people live near their communities. All worlds expect as many check-ins."""
    if world not in WORLDS:
        raise InputError(f"The world is one of {', '.join(WORLDS)}, not {world!r}.")
    rng = np.random.default_rng(seed)
    member = rng.random((NODES, COMMUNITIES)) < FURTHER_MEMBERSHIP
    member[np.arange(NODES), rng.integers(COMMUNITIES, size=NODES)] = True
    angles = 2 * np.pi * np.arange(COMMUNITIES) / COMMUNITIES
    centres = CENTRE_RADIUS * np.column_stack([np.cos(angles), np.sin(angles)])
    location = member @ centres / member.sum(1, keepdims=True) + rng.normal(0, SPREAD, (NODES, 2))
    noise, upper = rng.normal(size=(NODES, NOISE_COLUMNS)), np.triu_indices(NODES, 1)

    def nearness() -> np.ndarray:
        return np.exp(-np.linalg.norm(location[:, None] - location, axis=2))

    shared = member.astype(float) @ member.T
    rates = RATE * shared * nearness()
    if world != "both":
        location = rng.permutation(location)
        shape = {"community": shared, "location": nearness(), "neither": np.ones_like(shared)}[world]
        rates = shape * rates[upper].mean() / shape[upper].mean()

    pair = np.repeat(np.arange(len(upper[0])), rng.poisson(rates[upper] * DAYS))
    day = rng.integers(DAYS // DAYS_PER_SNAPSHOT, size=len(pair)) * DAYS_PER_SNAPSHOT
    links = pd.DataFrame({"source": upper[0][pair], "target": upper[1][pair], "time": day})
    columns = {f"community:{name}": member[:, k].astype(int) for k, name in enumerate("ABC")}
    columns |= {"location:x": location[:, 0], "location:y": location[:, 1]}
    columns |= {f"noise:{k + 1}": noise[:, k] for k in range(NOISE_COLUMNS)}
    attributes = pd.DataFrame({"node": np.arange(NODES), **columns})
    return CheckIns(links.sort_values("time", kind="stable", ignore_index=True), attributes, rates)
