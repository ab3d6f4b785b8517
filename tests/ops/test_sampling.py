import math
from itertools import pairwise

import pytest
import torch
from scipy import stats

from tests.ops.helpers import INSTRUCTION_SETS, assert_near, each_backend, each_variant, make_steps, repeated
from tppnri import ops
from tppnri.errors import FitError, InputError
from tppnri.ops import DefaultWeights, PaperWeights, cpu
from tppnri.ops.check import random_case


def lively_case(variant, sequences, types=3):
    """A process whose intensities depend strongly on its history, with type 1 as an input."""
    case = random_case(variant, types, 4, [1], seed=5)
    case.log_base.add_(math.log(6 / types))
    if variant is PaperWeights:
        case.weights.readout.mul_(8), case.weights.slope.mul_(4)
    else:
        case.weights.response.mul_(torch.tensor([1 / types, 1 / types, 5, 5])), case.weights.common.div_(4 * types)
    return case._replace(state=repeated(case.state, sequences), mask=torch.arange(types) == 1)


def draw(case, duration, backend, **options):
    durations = torch.full((len(case.state.clock),), float(duration))
    return ops.sample(durations, *case[1:], backend=backend, **{"max_events": 10_000, "seed": 0, **options})


def as_steps(sample, duration, tick):
    """Scores each event at its time and applies it at the end of its tick."""
    sequences = []
    for number, (first, stop) in enumerate(sample.offsets.unfold(0, 2, 1).tolist()):
        events = list(zip(sample.times[first:stop].tolist(), sample.types[first:stop].tolist(), strict=True))
        end = events[-1][0] if sample.capped[number] else duration
        moments = [(time, kind, -1) for time, kind in events]
        moments += [(min((time // tick + 1) * tick if tick else time, end), -1, kind) for time, kind in events]
        moments = [(0.0, -1, -1), *sorted(moments, key=lambda moment: moment[0]), (end, -1, -1)]
        sequences.append([(now[0] - last[0], *now[1:]) for last, now in pairwise(moments)])
    return make_steps(*sequences)


def assert_sample_is_from_the_model(case, backend, tick):
    duration = 4.0
    sample = draw(case, duration, backend, tick=tick, max_events=25)
    case = case._replace(steps=as_steps(sample, duration, tick))
    trace = ops.trace(*case, backend="reference")
    for found, expected in zip(sample.state, trace.state, strict=True):
        assert_near(found, expected)

    # Laid end to end, the rescaled sequences are a Poisson process of rate one.
    rescaled = trace.integral.double().sum(1).cumsum(0)[case.steps.scored >= 0]
    assert len(rescaled) > 1500
    assert stats.kstest(rescaled.diff(), "expon").pvalue > 0.002
    counts, expected = sample.types.bincount(minlength=len(case.mask)), trace.integral.sum(0)
    assert counts[1] == 0
    assert ((counts - expected).abs() <= 4 * expected.sqrt()).all()


@each_variant
@each_backend
@pytest.mark.parametrize("tick", [0.0, 0.5])
def test_samples_pass_time_rescaling(variant, backend, tick):
    assert_sample_is_from_the_model(lively_case(variant, 500), backend, tick)


@each_variant
@pytest.mark.parametrize("instruction_set", INSTRUCTION_SETS)
def test_samples_over_several_vectors_of_types(variant, instruction_set):
    with cpu.using(instruction_set):
        assert_sample_is_from_the_model(lively_case(variant, 200, types=21), "cpu", 0.0)


@each_backend
def test_with_a_falling_intensity_the_next_event_may_never_come(backend):
    case = random_case(PaperWeights, 1, 2, [1])
    case.weights.slope.fill_(-2), case.weights.readout.zero_(), case.log_base.zero_()
    case = case._replace(state=repeated(case.state._replace(elapsed=torch.zeros(1)), 4000))
    came = draw(case, 1e12, backend, max_events=1).capped
    assert stats.binomtest(int(came.sum()), len(came), 1 - math.exp(-1 / 2)).pvalue > 0.002


@each_backend
def test_one_seed_gives_one_sample_on_any_number_of_threads(backend, set_threads):
    case = lively_case(DefaultWeights, 50)
    set_threads(1)
    first = draw(case, 1, backend)
    set_threads(2)
    assert draw(case, 1, backend).times.equal(first.times)
    assert not torch.isin(draw(case, 1, backend, seed=1).times, first.times).any()


@each_backend
def test_a_runaway_stops_at_the_cap(backend):
    weights = DefaultWeights(torch.ones(2), torch.tensor([[[0.0, 3.0]]]), torch.zeros(1, 2))
    arguments = torch.tensor([1e6]), weights, torch.ones(1, 1), torch.zeros(1, 1), torch.zeros(1)
    sample = ops.sample(*arguments, backend=backend, max_events=60, seed=0)
    assert sample.capped.all()
    assert len(sample.times) == 60
    assert sample.state.clock.item() == pytest.approx(sample.times[-1].item())


@each_variant
@each_backend
def test_nan_weights_are_an_error_not_a_hang(variant, backend):
    case = lively_case(variant, 2)
    case.log_base[0] = torch.nan
    with pytest.raises(FitError, match="not a number"):
        draw(case, 1, backend)


@pytest.mark.parametrize("duration", [-1, math.inf, math.nan])
def test_durations_must_be_finite(duration):
    with pytest.raises(InputError, match="duration"):
        draw(lively_case(PaperWeights, 2), duration, "cpu")
