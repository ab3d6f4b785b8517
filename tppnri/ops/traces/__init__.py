"""Sums over the default variant's state, split by source, from which its graph is inferred.

Without a forget gate, a target's state is a weighted sum of its sources' traces. So these sums visit only a target's
own probes and candidates, however many other types and events there are.
"""

from tppnri.ops.traces.sums import TraceSums
from tppnri.ops.traces.types import (
    SCREENED_TIMESCALES,
    TIMESCALES,
    Block,
    Candidates,
    Moments,
    Probes,
    ProbeWeights,
    Screen,
    Shares,
    Sources,
)

__all__ = [
    "SCREENED_TIMESCALES",
    "TIMESCALES",
    "Block",
    "Candidates",
    "Moments",
    "ProbeWeights",
    "Probes",
    "Screen",
    "Shares",
    "Sources",
    "TraceSums",
]
