"""The sums over traces on the kernels of csrc/cpu/traces.h and its neighbours."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from tppnri.ops import cpu
from tppnri.ops.pointers import addresses
from tppnri.ops.traces.types import TIMESCALES, Moments, ProbeWeights, Problem, Screen, Shares


def _launch(
    name: str, problem: Problem, candidates: Tensor | None, settings: Sequence[Any], arrays: Sequence[Tensor | None]
) -> None:
    sources, probes, probes_of = problem
    listed = (probes_of[:, None] if candidates is None else candidates).to(torch.int32).contiguous()
    traces = (*listed.shape, len(probes.time), addresses(*sources, *probes, probes_of, listed))
    getattr(cpu._cpu, name)(cpu.instruction_set(), torch.get_num_threads(), traces, *settings, addresses(*arrays))


def _floats(*tensors: Tensor | None) -> list[Tensor | None]:
    return [None if tensor is None else tensor.float().contiguous() for tensor in tensors]


def respond(problem: Problem, candidates: Tensor, coefficients: Tensor) -> Tensor:
    response = torch.zeros_like(problem.probes.time, dtype=torch.float32)
    _launch("respond", problem, candidates, (), [*_floats(coefficients), response])
    return response


def collect(problem: Problem, candidates: Tensor, weight: Tensor) -> Tensor:
    sums = problem.probes.time.new_zeros(*candidates.shape, 2, TIMESCALES)
    _launch("collect", problem, candidates, (), [*_floats(weight), sums])
    return sums


def moments(
    problem: Problem,
    candidates: Tensor,
    mixing: Tensor,
    weights: ProbeWeights,
    shrinkage: float,
    sizes: tuple[Tensor, Tensor] | None,
) -> Moments:
    by_timescale, (types, width) = mixing.dim() == 2, candidates.shape
    features = TIMESCALES if by_timescale else width
    shapes = (features,), (features + 1, features + 1), (4, features)
    sums = Moments(*(problem.probes.time.new_zeros(types, *shape) for shape in shapes))
    inputs = _floats(mixing, *weights, *(sizes or (None, None)))
    _launch("moments", problem, candidates, (by_timescale, shrinkage), [*inputs, *sums])
    return sums


def shares(
    problem: Problem, base: Tensor, added: Tensor, lowered: Tensor | None, out: tuple[Tensor, Tensor] | None
) -> Shares:
    base = base.double().contiguous()
    credited, totals = torch.zeros_like(base), base.new_zeros(3, len(base))
    each = out or (None, None)
    _launch("shares", problem, None, base.shape[1:], [base, *_floats(added, lowered), credited, totals, *each])
    return Shares(credited, totals)


def screen(problem: Problem, task: Screen) -> Tensor:
    promise = torch.empty(len(task.jump), len(task.sources), dtype=torch.float32, device="cpu")
    arrays = [
        task.sources.to(torch.int32).contiguous(),
        *_floats(task.rate, task.expected.T, task.weight, task.jump),
        promise,
    ]
    _launch("screen", problem, None, task.sources.shape, arrays)
    return promise
