"""The host's side of the Triton backend. Tensors on the meta device have no values, so reading one is an error."""

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from tests.inference.paper.test_trainer import make_trainer
from tests.models import hawkes_events
from tests.ops.helpers import each_variant
from tppnri.ops import PaperWeights, backends
from tppnri.ops import triton as driver
from tppnri.ops.arguments import checked_process, checked_state, weight_shapes
from tppnri.ops.pointers import differentiable_inputs
from tppnri.steps import Steps


@pytest.fixture
def launches(monkeypatch):
    """The arguments of each launch, none of which runs."""
    launched = []
    monkeypatch.setattr(driver, "_start", lambda kernel, grid, *arguments, **options: launched.append(arguments))
    monkeypatch.setattr(driver, "why_unavailable", lambda: None)
    monkeypatch.setitem(backends.FUSED_DEVICES, "triton", "cpu")
    return launched


def both_passes_without_values(variant, types, size, sequences, count):
    with torch.device("meta"):
        kinds = torch.empty(count, dtype=torch.int32)
        steps = Steps(kinds.double(), kinds.bool(), kinds, kinds, torch.empty(sequences + 1, dtype=torch.int64))
        weights = variant(*map(torch.empty, weight_shapes(variant, types, size)))
        process = checked_process(sequences, weights, torch.empty(types, types), None, torch.empty(types), None)
    state = checked_state(sequences, process, None)
    inputs = differentiable_inputs(process, state)
    terms = driver.forward(steps, process, state)
    gradients = driver.backward(steps, process, state, (*terms[:2], None), [True] * len(inputs))[2]
    assert [(x.shape, x.dtype) for x in gradients] == [(x.shape, x.dtype) for x in inputs]


@each_variant
@pytest.mark.parametrize(("types", "sequences", "count"), [(1000, 32, 2300), (100, 70_000, 10**7), (1000, 1, 10**7)])
def test_one_launch_per_pass_with_bounded_scratch_and_no_value_read(
    launches, monkeypatch, variant, types, sequences, count
):
    monkeypatch.setattr(driver, "DEVICE_TYPE", "meta")
    both_passes_without_values(variant, types, 20 if variant is PaperWeights else 32, sequences, count)
    forward, backward = launches
    terms, d_weights, tape, tape_times = forward[-5:-3], backward[-7], *backward[-4:-2]
    assert sum(x.nbytes for x in terms) <= driver.SCRATCH_BYTES
    assert sum(x.nbytes for x in d_weights) <= driver.SCRATCH_BYTES
    assert tape.nbytes + tape_times.nbytes <= driver.SCRATCH_BYTES


class NoHostValues(TorchFunctionMode):
    """Forbids what would wait for a GPU or copy to it, and never reaches the dispatcher."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        assert function.__name__ not in {"tolist", "numpy", "cpu", "tensor", "as_tensor", "new_tensor", "__array__"}
        return function(*args, **(kwargs or {}))


class NoValueDependentOperators(TorchDispatchMode):
    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        assert not {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(operator.tags), operator
        return operator(*args, **(kwargs or {}))


def test_the_paper_variants_training_step_never_waits_for_the_device(launches, monkeypatch):
    monkeypatch.setattr(driver, "DEVICE_TYPE", "cpu")
    events = hawkes_events(sequences=4)
    trainer = make_trainer(events, backend="triton", samples=2)
    batch = trainer.pieces(events)
    with NoHostValues(), NoValueDependentOperators():
        elbo = trainer.step(batch, 1, events.num_events)
        for waiting in (float, torch.Tensor.tolist, torch.nonzero):
            with pytest.raises(AssertionError):
                waiting(elbo)
    assert len(launches) == 2 * 2
