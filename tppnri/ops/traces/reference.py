"""The sums over traces in plain PyTorch, one target at a time."""

from collections.abc import Iterator

import torch
from torch import Tensor

from tppnri.ops.traces.types import Candidates, Moments, ProbeWeights, Problem, Screen, Shares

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


def _by_target(problem: Problem, candidates: Candidates) -> Iterator[tuple[int, Tensor, Tensor, Tensor]]:
    """Each target that has candidates, their indices, those of its probes, and [probes, candidates, TIMESCALES]."""
    sources, probes, probes_of = problem
    rate, histories = sources.rate.double(), {}
    for source in candidates.source.unique().tolist():
        events = ((sources.type == source) | (source == len(probes_of))).nonzero()[:, 0]
        if len(events):
            histories[source] = events, _traces_after_events(sources.time[events], sources.sequence[events], rate)
    for target in candidates.target.unique().tolist():
        own = (candidates.target == target).nonzero()[:, 0]
        rows = (probes.target == target).nonzero()[:, 0]
        traces = torch.zeros(len(rows), len(own), len(rate), dtype=torch.float64)
        for slot, source in enumerate(candidates.source[own].tolist()):
            if source == len(probes_of) + 1:
                traces[:, slot] = torch.exp(-probes.time[rows, None] * rate)
            elif source in histories:
                events, after = histories[source]
                last = torch.searchsorted(events, probes.seen[rows].long()) - 1
                heard = (last >= 0) & (sources.sequence[events[last]] == probes.sequence[rows])
                age = (probes.time[rows] - sources.time[events[last]]).abs()
                traces[:, slot] = after[last] * torch.exp(-age[:, None] * rate) * heard[:, None]
        yield target, own, rows, traces


def respond(problem: Problem, candidates: Candidates, coefficients: Tensor) -> Tensor:
    response = torch.zeros_like(problem.probes.time)
    for _, own, rows, traces in _by_target(problem, candidates):
        response[rows] = (traces * coefficients[own]).sum((1, 2))
    return response.float()


def collect(problem: Problem, candidates: Candidates, weight: Tensor) -> Tensor:
    sums = problem.probes.time.new_zeros(len(candidates.source), 2, len(problem.sources.rate))
    for _, own, rows, traces in _by_target(problem, candidates):
        weighted = traces * weight[rows, None, None]
        sums[own] = torch.stack([weighted.sum(0), weighted.square().sum(0)], 1)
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
    for target, own, rows, traces in _by_target(problem, candidates):
        x = (traces * mixing[own, None]).sum(1) if mixing.dim() == 1 else (traces * mixing[own]).sum(2).relu()
        slope, scale, anchor = (weight[rows, None].double() for weight in weights)
        scaled = x * scale
        z = torch.cat([scaled, anchor], 1)
        present, sequence = problem.probes.sequence[rows].unique(return_inverse=True)
        by_sequence = z.new_zeros(len(present), z.shape[1]).index_add_(0, sequence, z * anchor)
        gram = z.T @ z - by_sequence.T @ (by_sequence / (by_sequence[:, -1:] + shrinkage))
        sums.gram[sums.gram_start[target] :][: gram.numel()] = gram.flatten()
        sums.first[sums.first_feature[target] :][: x.shape[1]] = (x * slope).sum(0)
        if sizes:
            without = (1 - scaled * sizes[0][own]).clamp_min(LEAST_SHARE_LEFT)
            tried = without + scaled * sizes[1][own]
            terms = [scaled**2, (tried / without).log(), scaled / tried, (scaled / tried) ** 2]
            sums.profile[:, own] = torch.stack(terms).sum(1)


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
    sums = collect(problem, Candidates.for_each(task.sources.expand(len(task.jump), -1)), task.weight)
    (found, squares), jump = sums.unflatten(0, (len(task.jump), -1)).unbind(2), task.jump[:, None, None]
    ratio = found / task.expected
    excess = found**2 / squares * (ratio.log() - 1 + 1 / ratio)
    shortfall = (task.expected - found) ** 2 / (4 * squares.maximum(task.expected * jump))
    promise = torch.where(ratio > 1, excess, shortfall)
    return torch.where((task.expected > 0) & (jump > 0), promise, 0).amax(-1).float()
