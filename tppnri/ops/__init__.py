"""The point process's likelihood as one op, for both variants and on every backend."""

from tppnri.ops.api import compensators, leave_out, log_likelihood, run, sample, trace
from tppnri.ops.backends import BACKENDS, resolve_backend
from tppnri.ops.check import BackendCheck, check_backend, check_backends
from tppnri.ops.segments import sum_by_sequence
from tppnri.ops.types import (
    Compensators,
    DefaultWeights,
    LeftOut,
    PaperWeights,
    Sample,
    State,
    Terms,
    Trace,
    Weights,
)

__all__ = [
    "BACKENDS",
    "BackendCheck",
    "Compensators",
    "DefaultWeights",
    "LeftOut",
    "PaperWeights",
    "Sample",
    "State",
    "Terms",
    "Trace",
    "Weights",
    "check_backend",
    "check_backends",
    "compensators",
    "leave_out",
    "log_likelihood",
    "resolve_backend",
    "run",
    "sample",
    "sum_by_sequence",
    "trace",
]
