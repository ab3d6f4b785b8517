"""The sums over traces on the kernels of csrc/cpu/traces.h and moments.h."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from tppnri.ops import cpu
from tppnri.ops.pointers import addresses
from tppnri.ops.traces.types import TIMESCALES, Moments, Probes, ProbeWeights, Sources


def _launch(
    name: str,
    problem: tuple[Sources, Probes, Tensor],
    settings: Sequence[Any],
    inputs: Sequence[Tensor | None],
    outputs: Sequence[Tensor],
) -> None:
    sources, probes, candidates = problem
    candidates = candidates.to(torch.int32).contiguous()
    floats = [None if tensor is None else tensor.float().contiguous() for tensor in inputs]
    traces = (*candidates.shape, len(probes.time), addresses(*sources, *probes, candidates))
    kernel = getattr(cpu._cpu, name)
    kernel(cpu.instruction_set(), torch.get_num_threads(), traces, *settings, addresses(*floats, *outputs))


def respond(sources: Sources, probes: Probes, candidates: Tensor, coefficients: Tensor) -> Tensor:
    response = torch.empty_like(probes.time)
    _launch("respond", (sources, probes, candidates), (), [coefficients], [response])
    return response


def collect(sources: Sources, probes: Probes, candidates: Tensor, weight: Tensor) -> Tensor:
    sums = probes.time.new_zeros(*candidates.shape, 2, TIMESCALES)
    _launch("collect", (sources, probes, candidates), (), [weight], [sums])
    return sums


def moments(
    sources: Sources,
    probes: Probes,
    candidates: Tensor,
    mixing: Tensor,
    weights: ProbeWeights,
    shrinkage: float,
    sizes: tuple[Tensor, Tensor] | None,
) -> Moments:
    by_timescale, (types, width) = mixing.dim() == 2, candidates.shape
    features = TIMESCALES if by_timescale else width
    shapes = (features,), (features + 1, features + 1), (4, features)
    sums = Moments(*(probes.time.new_zeros(types, *shape) for shape in shapes))
    inputs = [mixing, *weights, *(sizes or (None, None))]
    _launch("moments", (sources, probes, candidates), (by_timescale, shrinkage), inputs, sums)
    return sums
