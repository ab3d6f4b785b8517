import copy

import numpy as np
import pytest
import torch

from tests.ops.helpers import assert_near, each_backend
from tppnri import hawkes, ops
from tppnri.errors import InputError
from tppnri.events import Events
from tppnri.nn import MessagePassingTPP

each_variant = pytest.mark.parametrize("variant", ["paper", "default"])


def make_module(variant, backend="auto", types=3, hidden_size=5):
    torch.manual_seed(0)
    return MessagePassingTPP(types, hidden_size, variant, backend)


@pytest.fixture
def events():
    return Events.from_arrays([[0.0, 0.2, 0.7], [], [0.5, 0.6]], [[0, 2, 1], [], [1, 1]], 3, start=0.0, end=1.0)


def chain_events(sequences, seed):
    """Type 0 drives type 1, and nothing else happens."""
    frame = hawkes.simulate([[0, 0.9], [0, 0]], [1.0, 0.2], 4.0, sequences=sequences, seed=seed).events
    groups = [frame[frame["sequence"] == number] for number in range(sequences)]
    times, types = ([group[column].to_numpy() for group in groups] for column in ("time", "type"))
    return Events.from_arrays(times, types, 2, start=0.0, end=4.0)


def train(module, events, steps):
    logit = torch.zeros(module.num_types, module.num_types, requires_grad=True)
    optimizer, packed, curve = torch.optim.Adam([logit, *module.parameters()], lr=0.05), events.steps(), []
    for _ in range(steps):
        optimizer.zero_grad()
        loss = -module.log_likelihood(packed, logit.sigmoid()).sum() / events.num_scored
        loss.backward()
        optimizer.step()
        curve.append(loss.item())
    return curve, logit.detach().sigmoid()


@each_variant
def test_kernel_and_reference_train_along_the_same_curve(variant):
    events = chain_events(12, seed=0)
    fused, reference = (train(make_module(variant, name, 2), events, 12)[0] for name in ("cpu", "reference"))
    assert reference[-1] < reference[0] - 0.03
    assert_near(fused, reference)


@each_variant
def test_training_finds_the_one_edge_that_matters(variant):
    module, held_out = make_module(variant, types=2, hidden_size=8), chain_events(300, seed=1)
    _, graph = train(module, chain_events(300, seed=0), 120)

    def score(keep):
        return module.log_likelihood(held_out, graph * torch.tensor(keep)).sum() / held_out.num_scored

    assert score([[0, 1], [0, 0]]) > score([[0, 0], [1, 0]]) + 0.05


@each_variant
@each_backend
def test_gradients_reach_every_weight_and_the_graph_but_not_its_diagonal(variant, backend, events):
    module, adjacency = make_module(variant, backend), torch.rand(3, 3, requires_grad=True)
    values = module.log_likelihood(events, adjacency)
    values.sum().backward()
    assert all(parameter.grad.any() for parameter in module.parameters())
    assert (adjacency.grad != 0).equal(~torch.eye(3, dtype=torch.bool))
    assert_near(module.log_likelihood(events, adjacency + 5 * torch.eye(3)), values, 1e-6)


@each_variant
def test_one_graph_per_sequence_and_terms_that_add_up(variant, events):
    module, graphs = make_module(variant), torch.rand(3, 3, 3)
    alone = torch.cat([module.log_likelihood(events[number], graphs[number]) for number in range(3)])
    terms = module(events, graphs)
    assert_near(module.log_likelihood(events, graphs), alone, 1e-6)
    assert_near(ops.sum_by_sequence(terms.log_intensity - terms.integral, events.steps().offsets), alone, 1e-6)


@each_variant
def test_the_final_state_continues_a_sequence(variant):
    def window(start, end):
        times, types = np.array([0.1, 0.4, 0.6, 0.9]), np.array([0, 1, 2, 0])
        inside = (times >= start) & (times < end)
        return Events.from_arrays([times[inside]], [types[inside]], 3, start=start, end=end)

    module, graph = make_module(variant), torch.rand(3, 3)
    later = module.log_likelihood(window(0.5, 1), graph, module(window(0, 0.5), graph).state)
    assert_near(module.log_likelihood(window(0, 0.5), graph) + later, module.log_likelihood(window(0, 1), graph), 1e-6)


def test_without_edges_the_default_variant_keeps_types_independent():
    module = make_module("default")
    torch.nn.init.normal_(module.network.logarithmic)
    quiet, busy = (
        Events.from_arrays([times], [types], 3, start=0.0, end=1.0).steps()
        for times, types in [([0.1, 0.8], [0, 0]), ([0.1, 0.3, 0.5, 0.8], [0, 1, 2, 0])]
    )
    first, second = (module(steps, torch.zeros(3, 3)).log_intensity[steps.scored == 0] for steps in (quiet, busy))
    assert_near(second, first, 1e-6)


@each_variant
@each_backend
def test_autocast_and_other_precisions(variant, backend, events):
    module, graph = make_module(variant, backend), torch.rand(3, 3).bfloat16()
    expected = module.log_likelihood(events, graph.float())
    with torch.autocast("cpu", torch.bfloat16):
        assert_near(module.log_likelihood(events, graph), expected, 1e-6)
    precise = copy.deepcopy(module).double()
    precise.backend = "auto"
    assert precise.log_likelihood(events, graph > 0.5).dtype == torch.float64


@each_variant
def test_compiles_as_one_graph(variant, events):
    module, graph = make_module(variant), torch.rand(3, 3)
    compiled = torch.compile(module, fullgraph=True, backend="aot_eager")
    assert_near(compiled(events.steps(), graph).integral, module(events, graph).integral, 1e-6)


def test_mistakes_are_named(events):
    with pytest.raises(InputError, match="no variant 'fast'"):
        MessagePassingTPP(3, variant="fast")
    with pytest.raises(InputError, match=r"adjacency has shape \[2, 2\]"):
        make_module("paper").log_likelihood(events, torch.ones(2, 2))
    with pytest.raises(InputError, match="have 3 types"):
        make_module("paper", types=2).log_likelihood(events, torch.ones(2, 2))
