"""A fitted model as one file."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tppnri import archive
from tppnri.baselines import Ranking
from tppnri.errors import InputError, Notice
from tppnri.evidence import Evidence
from tppnri.inference.result import STATUSES, Fit
from tppnri.ops import PaperWeights
from tppnri.ops.fitted import SparseWeights

KIND, FORMAT_VERSION = "tppnri model", 2


@dataclass(frozen=True, eq=False)
class Record:
    """A `Fit`, with what it takes to speak of it in the user's terms."""

    fit: Fit | Ranking
    labels: tuple[str, ...]
    counts: np.ndarray  # [types] events
    tick: float
    reading: dict[str, Any]  # how the events were read
    settings: dict[str, Any]  # the parameters of TPPNRI, with the contents of files in place of their paths
    summary: dict[str, Any]
    evidence: Evidence
    openings: Sequence[Sequence[int]] = ()  # the types that began some sequences, where those were not scored


def save(record: Record, path: Path) -> None:
    fit = {field.name: getattr(record.fit, field.name) for field in fields(record.fit)}
    pairs = record.fit.pairs.assign(status=pd.Index(STATUSES).get_indexer(record.fit.pairs["status"]).astype(np.int8))
    fit["pairs"] = {name: pairs[name].to_numpy() for name in pairs}
    if isinstance(record.fit, Fit):
        fit["weights"] = record.fit.weights._asdict()
    archive.write(path, {**vars(record), "fit": fit}, KIND, FORMAT_VERSION)


def load(path: Path) -> Record:
    content = archive.read(path, KIND, FORMAT_VERSION, oldest=1)
    try:
        fit = content["fit"]
        fit["pairs"]["status"] = pd.Categorical.from_codes(fit["pairs"]["status"], pd.Index(STATUSES))
        fit |= {"pairs": pd.DataFrame(fit["pairs"]), "notices": [Notice(*notice) for notice in fit["notices"]]}
        result = Fit(**{**fit, **_op_fields(fit)}) if "weights" in fit else Ranking(**fit)
        evidence = Evidence.from_lists(content["evidence"])
        return Record(**{**content, "fit": result, "labels": tuple(content["labels"]), "evidence": evidence})
    except (KeyError, TypeError) as error:
        raise InputError(f"{path} does not hold the parts of a model ({error}). Fit again.") from error


def _op_fields(fit: dict[str, Any]) -> dict[str, Any]:
    weights = fit["weights"]
    if "common" not in weights:
        return {"weights": PaperWeights(**weights)}
    if "responding_pairs" in weights:  # format 1, whose matrices were 1 for every such pair and 0 for every gate
        weights["source"], weights["target"] = weights.pop("responding_pairs").T.contiguous()
    return {"weights": SparseWeights(**weights), "message_weight": None, "update_gate": None}
