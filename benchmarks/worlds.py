"""Simulated logs with a known graph, each awkward in its own way. Unless a world says otherwise, lags average 0.5."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from tests.inference.default.worlds import cascade


class World(NamedTuple):
    events: pd.DataFrame
    weights: np.ndarray  # [source, target]
    end: float


def _graph(rng, types, density, low=0.1, high=0.4, own=0.15):
    weights = (rng.random((types, types)) < density) * rng.uniform(low, high, (types, types))
    np.fill_diagonal(weights, own)
    return _stable(weights)


def _stable(weights):
    return weights * min(1, 0.75 / max(np.abs(np.linalg.eigvals(weights)).max(), 1e-9))


def _world(rng, weights, sequences, end, rates=None, draw_lags=None):
    rates = rng.lognormal(-3.2, 0.7, len(weights)) if rates is None else rates
    return World(cascade(rng, weights, np.broadcast_to(rates, (sequences, len(weights))), end, draw_lags), weights, end)


def dense(rng):
    """Half of all pairs are edges."""
    return _world(rng, _graph(rng, 15, 0.5, 0.05, 0.15), 600, 30)


def cycles(rng):
    """A ring, with some of its edges returned."""
    ring = np.roll(np.eye(20), 1, 1)
    return _world(
        rng, _stable((ring + ring.T * (rng.random((20, 20)) < 0.4)) * rng.uniform(0.2, 0.5, (20, 20))), 600, 30
    )


def heavy_tails(rng):
    """Lags with no mean."""
    return _world(rng, _graph(rng, 25, 0.07), 1, 25_000, draw_lags=lambda source, _: 0.3 * rng.pareto(0.9, len(source)))


def uneven_rates(rng):
    """Rates a thousandfold apart."""
    rates = np.geomspace(0.002, 2, 20)
    return _world(
        rng, _stable(_graph(rng, 20, 0.1, 0.2, 0.5) * np.minimum(1, rates / rates[:, None])), 1, 12_000, rates
    )


def one_sequence(rng):
    """One long sequence."""
    return _world(rng, _graph(rng, 30, 0.06), 1, 20_000)


def short_sequences(rng):
    """5,000 sequences of about five events."""
    return _world(rng, _graph(rng, 15, 0.1), 5000, 4, 0.05)


def small(rng):
    """Ten types and about 400 events."""
    return _world(rng, _graph(rng, 10, 0.12, 0.2, 0.5), 1, 500, 0.05)


def mixed_delays(rng):
    """Each target answers after its own delay, from 0.03 to 5."""
    delays = np.geomspace(0.03, 5, 25)
    return _world(rng, _graph(rng, 25, 0.05), 1, 20_000, draw_lags=lambda _, target: rng.gamma(2, delays[target] / 2))


def brief_devices(rng):
    """900 short sequences of three makes, each with its own mix of types."""
    rates = rng.lognormal(-3.7, 1.2, (3, 20))[np.arange(900) % 3] * rng.lognormal(0, 0.5, (900, 20))
    return _world(rng, _graph(rng, 20, 0.04), 900, 30, rates)


def hubs(rng):
    """Each type has two sources, and a few sources drive most types."""
    weights, appeal = 0.1 * np.eye(60), 1 / np.arange(1, 61)
    for target in range(2, 60):
        sources = rng.choice(target, 2, replace=False, p=appeal[:target] / appeal[:target].sum())
        weights[sources, target] = rng.uniform(0.1, 0.3, 2)
    return _world(rng, weights, 20, 400)


def lost_events(rng):
    """A random third of the events is never logged."""
    world = _world(rng, _graph(rng, 25, 0.05, 0.2, 0.5), 1, 25_000)
    return world._replace(events=world.events[rng.random(len(world.events)) < 2 / 3])


def storms(rng):
    """Every base rate is eight times as high in one stretch out of ten."""
    weights = _graph(rng, 20, 0.05)
    calm, storm = (_world(rng, weights, 400, 50, rate).events for rate in (0.03, 0.21))
    events = pd.concat([calm, storm[storm["sequence"].isin(rng.choice(400, 40, replace=False))]])
    return World(events.assign(sequence=0, time=events["time"] + 50 * events["sequence"]), weights, 20_000)


def batches(rng):
    """Whole ticks, and each event is logged two or three times on average."""
    world = _world(rng, _graph(rng, 20, 0.06), 1, 20_000)
    events = world.events.iloc[np.repeat(np.arange(len(world.events)), rng.geometric(0.4, len(world.events)))]
    return World(events.assign(time=(events["time"] * 20).astype(int)), world.weights, 400_000)


def fast_and_slow(rng):
    """Every effect has two parts, a hundredfold apart in time."""

    def draw_lags(source, _):
        return rng.exponential(rng.choice([0.05, 5.0], len(source)))

    return _world(rng, _graph(rng, 25, 0.06), 30, 600, draw_lags=draw_lags)


# Worlds of these kinds were looked at while the defaults were chosen.
DEVELOPMENT = [
    dense, cycles, heavy_tails, uneven_rates, one_sequence, short_sequences, small, mixed_delays, brief_devices
]  # fmt: skip
# These were written afterwards. Keep it so: add a new one rather than tune to them.
HELD_OUT = [hubs, lost_events, storms, batches, fast_and_slow]
