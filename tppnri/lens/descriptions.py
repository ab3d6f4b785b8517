"""Says what each feature stands for, in terms of the attributes and the links."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tppnri.lens.links import Links

HUBS, TOP_NODES = 100, 4
HUB_PREFERENCE = 0.7  # among so many partners, one would often win by chance
LEAST_GAINS = (0.1, 0.05)  # of a feature's variance, for a first and a second term


class Sample(NamedTuple):
    """Some nodes at the end of a period."""

    start: float
    time: float
    nodes: np.ndarray


def describe(links: Links, samples: Sequence[Sample], activations: np.ndarray) -> list[dict[str, Any]]:
    """Each feature by the one or two traits that best predict its activation, and by the nodes where it is largest."""
    degrees = np.bincount(np.concatenate([links.sources, links.targets]), minlength=len(links.nodes))
    hubs = np.argsort(-degrees, kind="stable")[:HUBS]
    parts = [_traits(links, sample, hubs) for sample in samples]
    words = list(parts[0])
    traits = _unit_columns(np.concatenate([np.column_stack(list(part.values())) for part in parts]))
    preference = np.where(np.arange(len(words)) < len(words) - len(hubs), 1, HUB_PREFERENCE)
    nodes, rows = np.concatenate([sample.nodes for sample in samples]), []
    for feature, values in enumerate(activations.T):
        left, candidates, terms, explained = _unit_columns(values[:, None])[:, 0], traits, [], 0.0
        for least in LEAST_GAINS:
            correlations = left @ candidates
            if correlations[best := (np.abs(correlations) * preference).argmax()] ** 2 < least:
                break
            terms.append(words[best][int(correlations[best] < 0)])
            explained, chosen = explained + correlations[best] ** 2, candidates[:, best]
            candidates = _unit_columns(candidates - np.outer(chosen, chosen @ candidates))
        totals = np.bincount(nodes, values)
        top = [links.nodes[node] for node in np.argsort(-totals, kind="stable")[:TOP_NODES] if totals[node] > 0]
        description = ", ".join(terms) or (f"nodes such as {', '.join(top[:2])}" if top else "never active")
        measures = {"explained": float(explained), "active": float((values > 0).mean())}
        rows.append({"feature": feature, "description": description, **measures, "nodes": top})
    return rows


def _traits(links: Links, sample: Sample, hubs: np.ndarray) -> dict[tuple[str, str], np.ndarray]:
    """By the words for a high and for a low value. The hubs come last."""
    size, past, traits = len(links.nodes), links.before(sample.time), {}
    for name, values in zip(links.attributes.columns, links.attributes.values.T, strict=True):
        traits[(name, f"not {name}") if len(np.unique(values)) == 2 else (f"high {name}", f"low {name}")] = values
    for when, part in (("so far", past), ("lately", past.between(sample.start, sample.time))):
        sent, received = (np.bincount(ends, part.weights, size) for ends in (part.sources, part.targets))
        counts = {"links sent": sent, "links received": received} if links.directed else {"links": sent + received}
        traits |= {(f"many {what} {when}", f"few {what} {when}"): np.log1p(count) for what, count in counts.items()}
    ends, others = np.concatenate([past.sources, past.targets]), np.concatenate([past.targets, past.sources])
    latest = np.zeros(size)
    np.maximum.at(latest, ends, np.tile(np.arange(len(past)), 2))
    traits["just active", "long quiet"] = -np.log1p(len(past) - latest)
    for hub in hubs:
        words = f"often linked with {links.nodes[hub]}", f"seldom linked with {links.nodes[hub]}"
        traits[words] = np.log1p(np.bincount(others[ends == hub], minlength=size))
    return {words: values[sample.nodes] for words, values in traits.items()}


def _unit_columns(values: np.ndarray) -> np.ndarray:
    centred = values - values.mean(0, dtype=float)
    lengths = np.linalg.norm(centred, axis=0)
    return centred / np.where(lengths > 1e-6, lengths, np.inf)
