import pytest
import torch

from tests.ops.helpers import assert_near, each_backend
from tests.test_nn import each_variant, make_module
from tppnri.errors import InputError
from tppnri.events import Events

TIMES, TYPES = [[0.0, 0.2, 0.7], [], [0.5, 0.6]], [[0, 2, 1], [], [1, 0]]
NAN = torch.nan


@pytest.fixture
def batch():
    """The same events as gaps, with padding on either side that holds nonsense. Each sequence ends at 1."""
    gaps = torch.tensor([[0.0, 0.2, 0.5], [NAN, -1.0, 3.0], [NAN, 0.5, 0.1]])
    types = torch.tensor([[0, 2, 1], [3, -100, 0], [3, 1, 0]])
    present = torch.tensor([[1, 1, 1], [0, 0, 0], [0, 1, 1]])
    return {"gaps": gaps, "types": types, "present": present, "tail": torch.tensor([0.3, 1.0, 0.4])}


@each_variant
@each_backend
@pytest.mark.parametrize("hidden", [False, True])
def test_padded_batches_give_what_events_do(variant, backend, hidden, batch):
    module, graphs = make_module(variant, backend), torch.rand(3, 3, 3, requires_grad=True)
    events = Events.from_arrays(TIMES, TYPES, 3, start=0.0, end=1.0)
    terms, expected = module.padded(adjacency=graphs, hidden=hidden, **batch), module(events, graphs)
    present, at_events = batch["present"].bool(), events.steps().scored >= 0
    assert_near(terms.log_intensity[present], expected.log_intensity[at_events], 1e-5)
    assert_near(terms.integral[present], expected.integral[at_events], 1e-5)
    assert not terms.log_intensity[~present].any() and not terms.integral[~present].any()
    assert_near(terms.state.hidden, expected.state.hidden, 1e-5)
    totals = terms.log_likelihood, module.log_likelihood(events, graphs)
    assert_near(*totals, 1e-5)
    for pair in zip(*(torch.autograd.grad(x.sum(), [graphs, *module.parameters()]) for x in totals), strict=True):
        assert_near(*pair)


@each_variant
def test_an_unscored_first_event_still_acts_on_the_others(variant, batch):
    module, graph = make_module(variant), torch.rand(3, 3)
    whole, rest = (module.padded(adjacency=graph, score_first=first, **batch) for first in (True, False))
    later = torch.tensor([[0, 1, 1], [0, 0, 0], [0, 0, 1]])
    assert_near(rest.log_intensity, whole.log_intensity * later, 1e-6)
    assert_near(rest.integral, whole.integral * later, 1e-6)


@each_variant
def test_hidden_states_are_those_after_each_event_and_have_gradients(variant, batch):
    module, graph = make_module(variant), torch.rand(3, 3, requires_grad=True)
    found = module.padded(adjacency=graph, hidden=True, **batch).hidden[0, 1]
    expected = module(Events.from_arrays([TIMES[0][:2]], [TYPES[0][:2]], 3, start=0.0, end=1.0), graph).state.hidden[0]
    assert_near(found, expected, 1e-5)
    assert_near(*(torch.autograd.grad(x.square().sum(), graph)[0] for x in (found, expected)))


@each_variant
@each_backend
def test_autocast_changes_neither_values_nor_gradients(variant, backend, batch):
    module, encoder = make_module(variant, backend), torch.nn.Linear(3, 3)
    with torch.autocast("cpu", torch.bfloat16):
        graph = encoder(torch.eye(3)).sigmoid()
        found = module.padded(adjacency=graph, hidden=True, **batch).log_likelihood
    expected = module.padded(adjacency=graph.float(), **batch).log_likelihood
    assert (graph.dtype, found.dtype) == (torch.bfloat16, torch.float32)
    assert_near(found, expected, 1e-6)
    for pair in zip(*(torch.autograd.grad(x.sum(), [*module.parameters()]) for x in (found, expected)), strict=True):
        assert_near(*pair, 1e-5)


def test_compiles_as_one_graph(batch):
    module, graph = make_module("default"), torch.rand(3, 3)

    def likelihood(batch):
        return module.padded(adjacency=graph, **batch).log_likelihood

    assert_near(torch.compile(likelihood, fullgraph=True, backend="aot_eager")(batch), likelihood(batch), 1e-6)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"present": None, "types": torch.zeros(3, 3, dtype=torch.int64)}, "must be a number"),
        ({"types": torch.full((3, 3), -1)}, "know only types 0 to 2"),
        ({"types": torch.zeros(3, 3)}, "swapped"),
        ({"present": torch.ones(3)}, "one shape"),
        ({"tail": torch.ones(2)}, "each of the 3 sequences"),
        ({"gaps": torch.ones(3, 3, requires_grad=True)}, "times have none"),
    ],
)
def test_mistakes_are_named(batch, change, message):
    with pytest.raises(InputError, match=message):
        make_module("default").padded(adjacency=torch.ones(3, 3), **batch | change)
