"""Both backends against things that neither was written from."""

import itertools
import math

import numpy as np
import pytest
import torch
from scipy import integrate

from tests.ops.helpers import assert_near, each_backend, each_variant, in_float64, make_steps, repeated, steps_of
from tppnri import ops
from tppnri.ops import DefaultWeights, PaperWeights, State
from tppnri.ops.check import random_case


def gru_cell(input_weight, hidden_weight, input_bias, hidden_bias):
    cell = torch.nn.GRUCell(input_weight.shape[1], hidden_weight.shape[1]).double()
    for parameter, value in zip(cell.parameters(), (input_weight, hidden_weight, input_bias, hidden_bias), strict=True):
        parameter.data = value
    return cell


@each_backend
@torch.no_grad()
def test_paper_variant_worked_through_equations_8_to_13(backend):
    case = random_case(PaperWeights, 3, 4, [1])
    _, w, adjacency, _, b, _, _ = in_float64(case)
    self_cell, affect_cell = gru_cell(*w[1:5]), gru_cell(*w[8:12])
    events, end = [(0.0, 0), (0.3, 2), (0.45, 2), (1.2, 1)], 2.0

    h, last, expected = [torch.zeros(4).double()] * 3, 0.0, 0.0
    for time, i in [*events, (end, None)]:

        def intensity(t, j, h=h, last=last):
            return math.exp(w.readout @ h[j] + w.slope[j] * (t - last) + b[j])

        expected -= sum(integrate.quad(intensity, last, time, args=(j,))[0] for j in range(3))
        if i is not None:
            expected += math.log(intensity(time, i))
            h = [torch.exp(-w.rate * (time - last)) * h_j for h_j in h]
            h[i] = self_cell(torch.tensor([time]).double(), h[i])
            for j in {0, 1, 2} - {i}:
                content = torch.cat([w.message_source, w.message_target], 1) @ torch.cat([h[i], h[j]]) + w.message_bias
                h[j] = affect_cell(adjacency[i, j] * content.tanh(), h[j])
            last = time

    gaps = np.diff([0.0, *(time for time, _ in events), end]).tolist()
    steps = make_steps([(gap, i, i) for gap, i in zip(gaps, [0, 2, 2, 1, -1], strict=True)])
    found = ops.log_likelihood(steps, case.weights, case.message_weight, None, case.log_base, backend=backend)
    assert_near(found, [expected], 1e-6)


@each_backend
def test_default_variant_without_gates_or_log_channels_is_a_hawkes_process(backend):
    base, decay, end = np.array([0.4, 0.1]), 2.5, 3.0
    branching = np.array([[0.2, 0.7], [0.0, 0.1]])  # type 0 drives type 1, and not the other way
    times, types = np.array([0.2, 0.5, 0.6, 2.0]), np.array([0, 1, 1, 0])
    expected = -base.sum() * end - (branching[types].sum(1) * (1 - np.exp(-decay * (end - times)))).sum()
    for n, (time, kind) in enumerate(zip(times, types, strict=True)):
        expected += np.log(base[kind] + branching[types[:n], kind] @ (decay * np.exp(-decay * (time - times[:n]))))

    weights = DefaultWeights(torch.tensor([decay, 1.0]), torch.tensor([1.0, 0.0]).expand(2, 2, 2), torch.zeros(2, 2))
    gaps = np.diff([0, *times, end]).tolist()
    steps = make_steps([(gap, i, i) for gap, i in zip(gaps, [*types.tolist(), -1], strict=True)])
    arguments = torch.tensor(branching), torch.zeros(2, 2), torch.tensor(base).log()
    assert_near(ops.log_likelihood(steps, weights, *arguments, backend=backend), [expected], 1e-6)


@each_backend
@pytest.mark.parametrize("depth", [-10.0, 3.0])
def test_base_term_is_integrated_to_a_thousandth_over_six_decades(backend, depth):
    rates, gaps = np.geomspace(1e-3, 1e3, 7), np.geomspace(1e-4, 1e5, 28)
    hidden = torch.cat([torch.zeros(7, 7), depth * torch.eye(7)], 1)  # one type for each timescale
    weights = DefaultWeights(torch.tensor(rates).float().repeat(2), torch.zeros(7, 7, 14), torch.zeros(7, 14))
    state = repeated(State(hidden[None], *torch.zeros(2, 1).double()), len(gaps))
    steps = make_steps(*([(gap, -1, -1)] for gap in gaps))
    found = ops.trace(steps, weights, torch.zeros(7, 7), None, torch.zeros(7), state, backend=backend).integral

    for (row, gap), (column, rate) in itertools.product(enumerate(gaps), enumerate(rates)):
        settled = min(gap * rate, 40)
        changing = integrate.quad(lambda x: math.exp(depth * math.exp(-x)), 0, settled, epsabs=0, epsrel=1e-8)[0]
        assert found[row, column].item() == pytest.approx(gap + (changing - settled) / rate, rel=1e-3)


@each_variant
@each_backend
def test_density_of_whole_sequences_integrates_to_one(variant, backend):
    """Over a window: no event, one, two, and the density of a third, after which anything may follow."""
    case = random_case(variant, 2, 4, [1], seed=3)._replace(mask=None)
    nodes, node_weights = np.polynomial.legendre.leggauss(8)
    end, sequences, volumes = 1.5, [], []

    def extend(steps, now, volume):
        sequences.append(steps if len(steps) == 3 else [*steps, (end - now, -1, -1)])
        volumes.append(volume)
        for node, weight, kind in (
            [] if len(steps) == 3 else zip(nodes.repeat(2), node_weights.repeat(2), [0, 1] * 8, strict=True)
        ):
            gap = (end - now) * (node + 1) / 2
            extend([*steps, (gap, kind, kind)], now + gap, volume * weight * (end - now) / 2)

    extend([], 0.0, 1.0)
    case = case._replace(steps=make_steps(*sequences), state=repeated(case.state, len(sequences)))
    density = ops.log_likelihood(*case, backend=backend).double().exp()
    assert (density @ torch.tensor(volumes)).item() == pytest.approx(1, abs=2e-5)


@each_variant
@each_backend
def test_inserted_empty_steps_change_nothing(variant, backend):
    case = random_case(variant, 5, 4, [12])
    case.steps.dt.mul_(20)
    if variant is PaperWeights:
        case.weights.slope.mul_(0.1)
    split = []
    for dt, scored, applied, observed in steps_of(case.steps, 0):
        split += [(0.3 * dt, -1, -1, observed), (0.0, -1, -1), (0.7 * dt, scored, applied, observed)]
    whole, pieces = (ops.run(*case._replace(steps=s), backend=backend) for s in (case.steps, make_steps(split)))
    assert_near(pieces.log_intensity[2::3], whole.log_intensity, 1e-5)
    assert_near(pieces.integral.view(-1, 3).sum(1), whole.integral, 1e-5)
    for found, expected in zip(pieces.state, whole.state, strict=True):
        assert_near(found, expected, 1e-5)


@each_variant
@each_backend
def test_a_cut_with_the_state_carried_changes_nothing(variant, backend):
    case = random_case(variant, 5, 4, [10])
    whole, steps = ops.run(*case, backend=backend), steps_of(case.steps, 0)
    for cut in range(1, 10):
        first = ops.run(*case._replace(steps=make_steps(steps[:cut])), backend=backend)
        second = ops.run(*case._replace(steps=make_steps(steps[cut:]), state=first.state), backend=backend)
        assert torch.cat([first.log_intensity, second.log_intensity]).equal(whole.log_intensity)
        assert torch.cat([first.integral, second.integral]).equal(whole.integral)


@each_variant
@each_backend
def test_no_event_leaks_into_its_own_or_earlier_intensities(variant, backend):
    case = random_case(variant, 4, 4, [1])._replace(mask=None)
    past = [(0.2, 0, 0), (0.1, 3, 3)]
    steps = make_steps([*past, (0.4, 1, 1), (0.1, 2, 2)], [*past, (0.4, 2, 2), (0.1, 0, 0)])
    trace = ops.trace(*case._replace(steps=steps, state=None), backend=backend)
    for table in (trace.log_intensity, trace.integral):
        assert_near(table[:3], table[4:7], 1e-6)
        assert (table[3] - table[7]).abs().max() > 1e-4


@each_variant
@each_backend
def test_the_first_index_is_the_cause(variant, backend):
    case = random_case(variant, 2, 4, [1])._replace(state=None, mask=None)
    one_way = torch.tensor([[0.0, 1.0], [0.0, 0.0]])

    def effect(source, target):
        steps = make_steps([(0.1, -1, source), (0.1, target, -1)])
        with_edge, without = (
            ops.run(steps, case.weights, graph, graph, case.log_base, backend=backend).log_intensity[1]
            for graph in (one_way, torch.zeros(2, 2))
        )
        return (with_edge - without).abs()

    assert effect(0, 1) > 1e-3
    assert effect(1, 0) == 0


@each_variant
@each_backend
def test_input_types_act_but_are_neither_scored_nor_integrated(variant, backend):
    case = random_case(variant, 3, 4, [1])._replace(steps=make_steps([(0.2, 1, 1), (0.3, 0, 0), (0.1, -1, -1)]))
    free = ops.trace(*case._replace(mask=None), backend=backend)
    masked = ops.run(*case._replace(mask=torch.tensor([False, True, False])), backend=backend)
    assert_near(masked.log_intensity, [0, free.log_intensity[1, 0], 0], 1e-6)
    assert_near(masked.integral, free.integral[:, [0, 2]].sum(1), 1e-6)


@each_variant
@each_backend
def test_an_empty_window_contributes_its_integral(variant, backend):
    case = random_case(variant, 3, 4, [1])._replace(steps=make_steps([(2.5, -1, -1)]), state=None, mask=None)
    if variant is PaperWeights:
        case.weights.slope.zero_()
    assert_near(ops.log_likelihood(*case, backend=backend), [-2.5 * case.log_base.exp().sum()], 1e-6)


@each_variant
@each_backend
@pytest.mark.parametrize("gap", [1e-300, 1e9])
def test_extreme_gaps_give_finite_values_and_gradients(variant, backend, gap):
    case = random_case(variant, 5, 4, [8]).map(lambda tensor: tensor.requires_grad_())
    case.steps.dt[::2] = gap
    total = ops.log_likelihood(*case, backend=backend).sum()
    assert all(x.isfinite().all() for x in (total, *torch.autograd.grad(total, list(case.differentiable().values()))))


@each_variant
@each_backend
def test_leaving_an_event_out_equals_running_without_it(variant, backend):
    case = random_case(variant, 4, 4, [1])._replace(mask=None)
    before, after = [(0.2, 0, 0)], [(0.1, 1, 1), (0.2, 3, -1, False), (0.3, 2, 2)]
    steps = make_steps([*before, (0.3, 2, 2), *after, (1.0, 0, 0)])
    found = ops.leave_out(*case._replace(steps=steps), backend=backend, events=torch.tensor([1]), horizon=6, max_lag=1)

    def trace(applied):
        cut_at_max_lag = make_steps([*before, (0.3, 2, applied), *after, (0.4, -1, -1)])
        return ops.trace(*case._replace(steps=cut_at_max_lag), backend=backend)

    log_intensity, integral = (x[2:] - y[2:] for x, y in zip(trace(2)[:2], trace(-1)[:2], strict=True))
    assert_near(found.log_intensity[0], [log_intensity[0, 1], log_intensity[1, 3], log_intensity[2, 2], 0, 0, 0])
    assert_near(found.integral[0], integral.sum(0))
    assert_near(found.size[0], integral.abs().sum(0))
    assert_near(found.lag[0], torch.tensor([0.05, 0.2, 0.45, 0.8]) @ integral.abs())


@each_backend
def test_compensators_of_a_poisson_process(backend):
    weights = DefaultWeights(torch.ones(2), torch.zeros(2, 2, 2), torch.zeros(2, 2))
    steps = make_steps([(1.0, 0, 0), (5.0, -1, 1, False), (2.0, 1, 1), (1.0, -1, -1)])
    found = ops.compensators(steps, weights, torch.ones(2, 2), None, torch.tensor([2.0, 3.0]).log(), backend=backend)
    assert_near(found.at_events, [2, 0, 9, 0], 1e-6)
    assert_near(found.totals, [[8, 12]], 1e-6)
