"""The sums over traces on the kernels of csrc/cpu/traces.h and its neighbours."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from tppnri.ops import cpu
from tppnri.ops.pointers import addresses
from tppnri.ops.traces.types import TIMESCALES, Candidates, Moments, ProbeWeights, Problem, Screen, Shares


def _launch(
    name: str, problem: Problem, candidates: Candidates | None, settings: Sequence[Any], arrays: Sequence[Tensor | None]
) -> None:
    sources, probes, probes_of = problem
    listed: list[Tensor | None] = [None, None]
    if candidates is not None:
        offsets = torch.searchsorted(candidates.target.contiguous(), torch.arange(len(probes_of) + 1))
        listed = [offsets, candidates.source.to(torch.int32).contiguous()]
    traces = (len(probes_of), len(probes.time), addresses(*sources, *probes, probes_of, *listed))
    getattr(cpu._cpu, name)(cpu.instruction_set(), torch.get_num_threads(), traces, *settings, addresses(*arrays))


def _floats(*tensors: Tensor | None) -> list[Tensor | None]:
    return [None if tensor is None else tensor.float().contiguous() for tensor in tensors]


def respond(problem: Problem, candidates: Candidates, coefficients: Tensor) -> Tensor:
    response = torch.zeros_like(problem.probes.time, dtype=torch.float32)
    _launch("respond", problem, candidates, (), [*_floats(coefficients), response])
    return response


def collect(problem: Problem, candidates: Candidates, weight: Tensor) -> Tensor:
    sums = problem.probes.time.new_zeros(len(candidates.source), 2, TIMESCALES)
    _launch("collect", problem, candidates, (), [*_floats(weight), sums])
    return sums


def moments(
    problem: Problem,
    candidates: Candidates,
    mixing: Tensor,
    weights: ProbeWeights,
    shrinkage: float,
    sizes: tuple[Tensor, Tensor] | None,
    sums: Moments,
) -> None:
    arrays = [sums.first_feature, sums.gram_start, *_floats(mixing, *weights, *(sizes or (None, None))), *sums[:3]]
    _launch("moments", problem, candidates, (mixing.dim() == 1, shrinkage, len(sums.first)), arrays)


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
