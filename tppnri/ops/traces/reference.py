"""The sums over traces in plain PyTorch, one target at a time."""

from collections.abc import Iterator

import torch
from torch import Tensor

from tppnri.ops.traces.types import NO_SOURCE, Moments, ProbeWeights, Problem, Screen, Shares

LEAST_RATE = 1e-15
LEAST_SHARE_LEFT = 1e-7  # of an intensity without one source, which float32 cannot resolve below this


def _traces_after_events(time: Tensor, sequence: Tensor, rate: Tensor) -> Tensor:
    """[events, TIMESCALES], for the events of one source. Each round doubles the history that is summed."""
    traces, reach = torch.ones(len(time), len(rate), dtype=torch.float64), 1
    while (same := sequence[reach:] == sequence[:-reach]).any():
        decay = torch.exp(-(time[reach:] - time[:-reach]).abs()[:, None] * rate) * same[:, None]
        traces[reach:] += decay * traces[:-reach]
        reach *= 2
    return traces


def _by_target(problem: Problem, candidates: Tensor) -> Iterator[tuple[int, Tensor, Tensor]]:
    """Each target, the indices of its probes and their traces [probes, K, TIMESCALES]."""
    sources, probes, _ = problem
    rate, histories = sources.rate.double(), {}
    for source in set(candidates.unique().tolist()) - {NO_SOURCE}:
        events = ((sources.type == source) | (source == len(candidates))).nonzero()[:, 0]
        if len(events):
            histories[source] = events, _traces_after_events(sources.time[events], sources.sequence[events], rate)
    for target, own in enumerate(candidates.tolist()):
        rows = (probes.target == target).nonzero()[:, 0]
        traces = torch.zeros(len(rows), len(own), len(rate), dtype=torch.float64)
        for slot, source in enumerate(own):
            if source == len(candidates) + 1:
                traces[:, slot] = torch.exp(-probes.time[rows, None] * rate)
            elif source in histories:
                events, after = histories[source]
                last = torch.searchsorted(events, probes.seen[rows].long()) - 1
                heard = (last >= 0) & (sources.sequence[events[last]] == probes.sequence[rows])
                age = (probes.time[rows] - sources.time[events[last]]).abs()
                traces[:, slot] = after[last] * torch.exp(-age[:, None] * rate) * heard[:, None]
        yield target, rows, traces


def respond(problem: Problem, candidates: Tensor, coefficients: Tensor) -> Tensor:
    response = torch.zeros_like(problem.probes.time)
    for target, rows, traces in _by_target(problem, candidates):
        response[rows] = (traces * coefficients[target]).sum((1, 2))
    return response.float()


def collect(problem: Problem, candidates: Tensor, weight: Tensor) -> Tensor:
    sums = []
    for _, rows, traces in _by_target(problem, candidates):
        weighted = traces * weight[rows, None, None]
        sums.append(torch.stack([weighted.sum(0), weighted.square().sum(0)], 1))
    return torch.stack(sums)


def moments(
    problem: Problem,
    candidates: Tensor,
    mixing: Tensor,
    weights: ProbeWeights,
    shrinkage: float,
    sizes: tuple[Tensor, Tensor] | None,
) -> Moments:
    parts = []
    for target, rows, traces in _by_target(problem, candidates):
        by_timescale = mixing.dim() == 2
        x = (traces * mixing[target, :, None]).sum(1) if by_timescale else (traces * mixing[target]).sum(2).relu()
        slope, scale, anchor = (weight[rows, None].double() for weight in weights)
        scaled = x * scale
        z = torch.cat([scaled, anchor], 1)
        present, sequence = problem.probes.sequence[rows].unique(return_inverse=True)
        own = z.new_zeros(len(present), z.shape[1]).index_add_(0, sequence, z * anchor)
        gram = z.T @ z - own.T @ (own / (own[:, -1:] + shrinkage))
        profile = x.new_zeros(4, x.shape[1])
        if sizes:
            without = (1 - scaled * sizes[0][target]).clamp_min(LEAST_SHARE_LEFT)
            tried = without + scaled * sizes[1][target]
            profile = torch.stack([scaled**2, (tried / without).log(), scaled / tried, (scaled / tried) ** 2]).sum(1)
        parts.append(((x * slope).sum(0), gram * (candidates[target] != NO_SOURCE).any(), profile))
    return Moments(*map(torch.stack, zip(*parts, strict=True)))


def shares(
    problem: Problem, base: Tensor, added: Tensor, lowered: Tensor | None, out: tuple[Tensor, Tensor] | None
) -> Shares:
    target, (types, sequences) = problem.probes.target.long(), base.shape
    cell = target if sequences == 1 else target * sequences + problem.probes.sequence
    first_term = base.double().flatten()[cell] * (1 if lowered is None else torch.exp(-lowered))
    rate = (first_term + added).clamp_min(LEAST_RATE)
    share = first_term / rate
    credited = rate.new_zeros(base.numel()).index_add_(0, cell, share).view(types, sequences)
    if out:
        out[0][:], out[1][:] = 1 / rate, share
    return Shares(credited, rate.new_zeros(3, types).index_add_(1, target, torch.stack([rate.log(), share**2, rate])))


def screen(problem: Problem, task: Screen) -> Tensor:
    problem = problem._replace(sources=problem.sources._replace(rate=task.rate))
    sums = collect(problem, task.sources.expand(len(task.jump), -1), task.weight)
    found, squares, jump = sums[:, :, 0], sums[:, :, 1], task.jump[:, None, None]
    ratio = found / task.expected
    excess = found**2 / squares * (ratio.log() - 1 + 1 / ratio)
    shortfall = (task.expected - found) ** 2 / (4 * squares.maximum(task.expected * jump))
    promise = torch.where(ratio > 1, excess, shortfall)
    return torch.where((task.expected > 0) & (jump > 0), promise, 0).amax(-1).float()
