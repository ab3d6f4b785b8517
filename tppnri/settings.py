"""Checks the parameters of `TPPNRI`, and turns their labels into indices."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from tppnri.errors import InputError, Notice
from tppnri.events.wording import show_labels
from tppnri.inference.options import UNKNOWN, FitOptions, forward_backend
from tppnri.inference.pairs import PairValues
from tppnri.readers import read_known, read_pairs, read_prior
from tppnri.readers.labels import as_text

PAPER_ONLY = ("hidden_size", "batch_size", "samples")
NOT_FOR_BASELINES = ("prior", "known", "graph", "inputs", "max_lag", "epochs")
DEFAULT_VARIANT, DEFAULT_METHOD = "default", "tppnri"


def require_whole(name: str, value: Any, least: int = 1) -> None:
    if not (isinstance(value, Integral) and least <= int(value) < 2**63):
        raise InputError(f"{name} must be a whole number, at least {least}, not {value!r}.")


def require_positive(name: str, value: Any) -> None:
    if not (isinstance(value, Real) and 0 < float(value) < math.inf):
        raise InputError(f"{name} must be a positive length of time, not {value!r}.")


def find_types(names: Any, labels: Sequence[str], role: str) -> list[int]:
    """The indices of one label, or of several."""
    places = {label: place for place, label in enumerate(labels)}
    names = _as_labels(names)
    if unknown := [name for name in names if name not in places]:
        raise InputError(f"There is no type {show_labels(unknown)} to {role}. The types are {show_labels(labels, 10)}.")
    return [places[name] for name in names]


def check_baseline(parameters: Mapping[str, Any]) -> None:
    """Refuses what the chosen baseline would ignore."""
    method = parameters["method"]
    given = [name for name in NOT_FOR_BASELINES if parameters[name] is not None]
    given = [name for name in given if name != "inputs" or _as_labels(parameters[name])]
    given += ["variant"] * (parameters["variant"] != "default")
    given += ["backend"] * (forward_backend(parameters["backend"]) != parameters["backend"])
    if ignored := [name for name in given if (method, name) != ("attention", "epochs")]:
        raise InputError(f"The {method} method cannot use the {ignored[0]} given. Leave it out, or use method tppnri.")


def self_contained(parameters: Mapping[str, Any], labels: Sequence[str]) -> dict[str, Any]:
    """The checked parameters, with the contents of every file and table as plain lists and arrays."""
    settings = dict(parameters)
    require_whole("seed", settings["seed"], least=0)
    for name in ("epochs", *PAPER_ONLY):
        if settings[name] is not None:
            require_whole(name, settings[name])
            if name in PAPER_ONLY and settings["variant"] != "paper":
                raise InputError(f"{name} belongs to the paper variant. Leave it out, or choose that variant.")
    if settings["max_lag"] is not None:
        require_positive("max_lag", settings["max_lag"])
    settings["inputs"] = _as_labels(settings["inputs"])
    settings["prior"] = _read_prior(settings["prior"], labels)
    if settings["known"] is not None:
        settings["known"] = _read_known(settings["known"])
    graph = settings["graph"]
    if graph is not None and not (isinstance(graph, str) and graph == "full"):
        pairs = graph if isinstance(graph, list | tuple | set) else read_pairs(graph)
        if not all(isinstance(pair, list | tuple | np.ndarray) and len(pair) == 2 for pair in pairs):
            raise InputError("Each edge of the graph is a source and a target. Give a list of pairs, not a matrix.")
        settings["graph"] = sorted([as_text(source), as_text(target)] for source, target in pairs)
    return settings


def to_options(settings: Mapping[str, Any], labels: Sequence[str]) -> tuple[FitOptions, list[Notice]]:
    """From the result of `self_contained`."""
    size, notices = len(labels), list[Notice]()
    inputs = np.isin(np.arange(size), find_types(settings["inputs"], labels, "take as an input"))
    if inputs.all():
        raise InputError("Every type is an input, so there is nothing to model. Leave at least one out of the inputs.")

    known, prior = PairValues(size, UNKNOWN), _prior_by_pair(settings["prior"], labels)
    if settings["graph"] is None:
        certain = np.isin(prior.values, (0, 1))
        known = replace(known, keys=prior.keys[certain], values=prior.values[certain])
    else:
        known = PairValues(size, settings["graph"] == "full")
        if settings["graph"] != "full":
            known = _pin(known, [(*pair, True) for pair in settings["graph"]], labels, notices)
    known = _pin(known, settings["known"] or [], labels, notices)
    prior = replace(prior, values=np.where(np.isin(prior.values, (0, 1)), np.nan, prior.values))
    sources, targets = known.listed
    if (conflicts := np.flatnonzero((known.values == 1) & inputs[targets] & (sources != targets))).size:
        source, target = labels[sources[conflicts[0]]], labels[targets[conflicts[0]]]
        raise InputError(f"{source!r} -> {target!r} is pinned as an edge, but nothing drives an input. Drop either.")

    passed_on = ("max_lag", "epochs", "seed", "backend", *PAPER_ONLY)
    given = {name: settings[name] for name in passed_on if settings[name] is not None}
    given = {name: value.item() if isinstance(value, np.generic) else value for name, value in given.items()}
    return FitOptions(known, prior, inputs, **given), notices


def _as_labels(names: Any) -> list[str]:
    if names is None:
        return []
    several = isinstance(names, Iterable) and not isinstance(names, str)
    return [as_text(name) for name in (names if several else [names])]


def _read_prior(prior: Any, labels: Sequence[str]) -> float | np.ndarray | dict[str, list[Any]] | None:
    """A table stays one, as its columns."""
    if prior is None:
        return None
    if isinstance(prior, Real):
        if not 0 < float(prior) < 1:
            raise InputError(f"The prior is the probability of an edge, and must lie between 0 and 1, not {prior}.")
        return float(prior)
    if not (isinstance(prior, list) or hasattr(prior, "dtype")):
        given = sorted(read_prior(prior, labels).items())
        sources, targets = ([pair[end] for pair, _ in given] for end in (0, 1))
        return {"source": sources, "target": targets, "probability": [value for _, value in given]} if given else None
    matrix = np.array(prior, dtype=float)
    if matrix.shape != (len(labels), len(labels)) or ((matrix < 0) | (matrix > 1)).any():
        raise InputError(
            f"A prior matrix must be [{len(labels)}, {len(labels)}], source first in the order of the labels, and "
            f"hold probabilities; this one has shape {list(matrix.shape)}."
        )
    return matrix


def _prior_by_pair(prior: Any, labels: Sequence[str]) -> PairValues:
    """From the result of `_read_prior`."""
    if prior is None or isinstance(prior, float):
        return PairValues(len(labels), prior or np.nan)
    nothing = PairValues(len(labels), np.nan)
    if isinstance(prior, dict):
        source, target = (pd.Index(labels).get_indexer(pd.Index(prior[end])) for end in ("source", "target"))
        return nothing.updated(source, target, prior["probability"])
    source, target = np.nonzero(~np.isnan(prior))
    return nothing.updated(source, target, prior[source, target])


def _read_known(known: Any) -> list[list[Any]]:
    if isinstance(known, Mapping) and not all(isinstance(pair, tuple) for pair in known):
        raise InputError("Each key of the known pairs is a tuple: (source, target).")
    if not isinstance(known, list | tuple):
        stated = known if isinstance(known, Mapping) else read_known(known)
        known = [(*pair, value) for pair, value in stated.items()]
    if any(len(row) != 3 or row[2] not in (0, 1) for row in known):
        raise InputError("Each known pair needs a source, a target, and 1 for an edge or 0 for none.")
    return sorted([as_text(source), as_text(target), bool(value)] for source, target, value in known)


def _pin(known: PairValues, rows: Sequence[Sequence[Any]], labels: Sequence[str], notices: list[Notice]) -> PairValues:
    """Adds rows of source, target and value to `known`, and to `notices` what it leaves out."""
    places = {label: place for place, label in enumerate(labels)}
    usable = [row for row in rows if row[0] in places and row[1] in places]
    known = known.updated(
        [places[row[0]] for row in usable], [places[row[1]] for row in usable], [row[2] for row in usable]
    )
    if len(usable) == len(rows):
        return known
    absent = show_labels(sorted({label for row in rows for label in row[:2]} - places.keys()))
    if not usable:
        raise InputError(f"No pinned pair joins two types that occur: there is no {absent}. Use the events' labels.")
    message = f"{len(rows) - len(usable):,} pinned pairs were left out, as they name types that never occur: {absent}."
    notices.append(Notice("unknown_pinned_labels", message))
    return known
