import math

import numpy as np
import pytest
import torch

from tppnri.ops import cpu
from tppnri.ops.traces import (
    SCREENED_TIMESCALES,
    TIMESCALES,
    Candidates,
    Probes,
    ProbeWeights,
    Screen,
    Sources,
    TraceSums,
)

RUNNABLE = [name for name in cpu.INSTRUCTION_SETS if not cpu.why_unavailable(name)]


def draw(seed, types, width, events=700, probes=900):
    rng = np.random.default_rng(seed)
    sequence = np.sort(rng.choice([0, 1, 3, 4], events + probes))
    time = np.cumsum(np.exp(rng.uniform(-7, 1, events + probes)))
    time -= time[np.searchsorted(sequence, sequence)]
    kind, applies = rng.integers(types, size=len(time)), rng.permutation(len(time)) < events
    rate = torch.logspace(2, -2, TIMESCALES)
    sources = Sources(rate, *(torch.tensor(x[applies]) for x in (time, kind, sequence)))
    reading = Probes(*(torch.tensor(x[~applies]) for x in (time, kind, sequence, applies.cumsum())))
    widths = np.append(width, rng.choice([0, min(width, 3), width, width], types - 1))
    listed = rng.integers(types + 2, size=widths.sum()), np.arange(types).repeat(widths)
    return sources, reading, Candidates(*map(torch.tensor, listed))


def assert_close(got, expected):
    torch.testing.assert_close(got, expected, rtol=1e-4, atol=1e-5 * float(expected.abs().max()))


def test_the_reference_adds_up_every_earlier_event():
    sources, probes, candidates = draw(0, 3, 2, events=60, probes=40)
    candidates.source.clamp_(max=3)
    coefficients = torch.rand(
        len(candidates.source), TIMESCALES, dtype=torch.float64, generator=torch.Generator().manual_seed(0)
    )
    expected = [
        sum(
            float(coefficients[slot] @ torch.exp(-sources.rate.double() * (time - sources.time[event])))
            for slot, source in enumerate(candidates.source)
            if candidates.target[slot] == target
            for event in range(seen)
            if sources.sequence[event] == sequence and source in (sources.type[event], 3)
        )
        for time, target, sequence, seen in zip(*probes, strict=True)
    ]
    got = TraceSums(sources, probes, 3, "reference").respond(candidates, coefficients)
    np.testing.assert_allclose(got, expected, rtol=1e-7)


@pytest.mark.parametrize("instruction_set", RUNNABLE)
@pytest.mark.parametrize(
    ("types", "width", "shrinkage"), [(1, 1, math.inf), (3, 16, 0.5), (17, 37, 2.0), (60, 7, 1.0), (300, 5, 1.0)]
)
def test_the_kernels_match_the_reference(instruction_set, types, width, shrinkage):
    sources, probes, candidates = draw(types, types, width)
    candidates.source[0], count = 0, len(candidates.source)
    torch.manual_seed(width)
    shapes, weights = torch.rand(count, TIMESCALES), ProbeWeights(*torch.rand(3, len(probes.time)))
    sizes = 1e-4 * torch.rand(count), torch.rand(count)

    def every_sum(backend):
        sums = TraceSums(sources, probes, types, backend)
        by_source = sums.moments(candidates, shapes, weights, shrinkage, sizes)
        by_timescale = sums.moments(candidates, shapes[..., 0], weights, shrinkage)
        simple = sums.respond(candidates, shapes), *sums.collect(candidates, weights.slope)
        return *simple, *by_source[:2], *by_source.profile, *by_timescale[:2]

    with cpu.using(instruction_set):
        for got, expected in zip(every_sum("cpu"), every_sum("reference"), strict=True):
            assert_close(got, expected)


@pytest.mark.parametrize("instruction_set", RUNNABLE)
@pytest.mark.parametrize("sequences", [1, 5])
def test_the_shares_are_those_of_the_formula(instruction_set, sequences):
    sources, probes, _ = draw(0, 7, 1, probes=40_000)
    torch.manual_seed(0)
    base, (added, lowered) = torch.rand(7, sequences, dtype=torch.float64) ** 9, torch.rand(2, 40_000) ** 9 * 30
    first_term = base[probes.target, probes.sequence % sequences] * torch.exp(-lowered.double())
    rate, of_target = (first_term + added).clamp_min(1e-15), (probes.target == torch.arange(7)[:, None]).double()
    share, of_sequence = first_term / rate, probes.sequence[:, None] % sequences == torch.arange(sequences)
    for backend in ("cpu", "reference"):  # float32 holds an exponent of 30 to 2e-6
        with cpu.using(instruction_set):
            sums = TraceSums(sources, probes, 7, backend)
            (credited, totals), weights = sums.shares(base, added, lowered), sums.weights(base, added, lowered)
        np.testing.assert_allclose(credited, of_target @ (share[:, None] * of_sequence), rtol=1e-5)
        np.testing.assert_allclose(totals, torch.stack([rate.log(), share**2, rate]) @ of_target.T, rtol=1e-5)
        np.testing.assert_allclose(weights, [1 / rate, share], rtol=1e-5, atol=1e-37)


@pytest.mark.parametrize(("types", "events"), [(1, 50), (37, 700), (19, 300_000)])  # the last has three stretches
def test_the_screen_matches_the_reference(types, events):
    sources, probes, _ = draw(types, types, 1, events=events, probes=3000)
    torch.manual_seed(types)
    asked, weight = torch.randperm(types)[: max(types - 2, 1)], torch.rand(3000) * (torch.rand(3000) < 0.9)
    rate, jump = sources.rate[::2], torch.rand(types) * (torch.arange(types) != 3)
    usual = TraceSums(sources, probes, types).collect(Candidates.for_each(asked.expand(types, -1)), weight)[0]
    usual = usual.view(types, len(asked), -1).mean(0)[:, ::2]
    task = Screen(asked, rate, usual * (0.5 + torch.rand(len(asked), SCREENED_TIMESCALES)) + 0.01, weight, jump)
    expected = TraceSums(sources, probes, types, "reference").screen(task)
    for instruction_set in RUNNABLE:
        with cpu.using(instruction_set):
            assert_close(TraceSums(sources, probes, types, "cpu").screen(task), expected)


def test_indices_out_of_range_never_reach_the_kernel():
    sources, probes, candidates = draw(0, 3, 2)
    with pytest.raises(ValueError, match="types"):
        TraceSums(sources, probes, 2)
    with pytest.raises(ValueError, match="candidates"):
        TraceSums(sources, probes, 3).collect(candidates._replace(source=candidates.source + 9), probes.time)
