"""The cuda backend as a citizen of torch and of the card."""

import sys

import pytest
import torch

from tests.cuda.helpers import case_of, gradients, results, trainable
from tests.ops.helpers import assert_near, each_variant, repeated
from tppnri import ops
from tppnri.errors import InputError
from tppnri.ops import DefaultWeights, PaperWeights, State, cuda
from tppnri.ops.arguments import checked_process, checked_state, weight_shapes
from tppnri.ops.pointers import differentiable_inputs, fixed_inputs
from tppnri.steps import Steps


def as_the_driver_takes_it(case):
    sequences = len(case.steps.offsets) - 1
    process = checked_process(sequences, *case[1:5], case.mask)
    return case.steps, process, checked_state(sequences, process, case.state)


def there_and_back(steps, process, state, one):
    """Every output of both of the driver's calls."""
    log_intensity, integral, final = cuda.forward(steps, process, state)
    wanted = [True] * len(differentiable_inputs(process, state))
    return [log_intensity, integral, *final, *cuda.backward(steps, process, state, (one, one, None), wanted)[2]]


def tensors_of(steps, process, state):
    return [*fixed_inputs(steps, process, state), *differentiable_inputs(process, state)]


def test_the_check_passes_and_auto_takes_it(device):
    assert ops.check_backend("cuda").passed
    assert ops.resolve_backend("auto", device) == "cuda"


@each_variant
@pytest.mark.parametrize("shared", [True, False])
def test_the_order_of_threads_and_blocks_changes_no_bit(shim, variant, shared):
    shim.card.multiprocessors = 4
    case = case_of(variant, 35, 64, [4, 0, 2, 3], shared=shared)
    first = results(case, "cpu")
    assert shim.card.most_blocks >= 4
    shim.card.reversed = True
    for name, found in results(case, "cpu").items():
        assert found.equal(first[name]), name


@each_variant
def test_work_captured_before_its_inputs_exist_can_be_replayed(shim, monkeypatch, variant):
    """As in a CUDA graph, so the host reads no tensor, and each replay clears its own sums."""
    kept, one = [], torch.ones(6)
    arguments = as_the_driver_takes_it(case_of(variant, 5, 4, [3, 3]).map(torch.zeros_like))
    for tensor in tensors_of(*arguments):
        tensor.fill_(-1)
    monkeypatch.setattr(cuda, "_empty", lambda *a, empty=cuda._empty, **k: kept.append(empty(*a, **k)) or kept[-1])
    shim.card.capturing = True
    outputs = there_and_back(*arguments, one)
    shim.card.capturing = False
    for seed, lengths in enumerate([[1, 5], [6, 0]]):
        fresh = as_the_driver_takes_it(case_of(variant, 5, 4, lengths, seed=seed))
        torch._foreach_copy_(tensors_of(*arguments), tensors_of(*fresh))
        shim.replay()
        assert all(map(torch.equal, outputs, there_and_back(*fresh, one)))


@each_variant
@pytest.mark.parametrize(
    ("field", "index", "value"),
    [
        ("dt", 1, -1.0),
        ("dt", 3, torch.nan),
        ("dt", 1, torch.inf),
        ("scored", 1, 3),
        ("applied", 2, 2**30),
        ("offsets", 0, -1),
        ("offsets", 1, 2**40),
        ("offsets", 1, -1),
        ("offsets", 2, 3),
    ],
)
def test_bad_steps_make_every_output_nan(device, variant, field, index, value):
    case = case_of(variant, 3, 2, [2, 2])
    getattr(case.steps, field)[index] = value
    for name, found in results(case, device).items():
        assert found.isnan().all(), name


@pytest.mark.parametrize("rate", [torch.nan, torch.inf, -5.0])
def test_a_senseless_rate_gives_nan_and_no_wild_index(device, rate):
    case = case_of(DefaultWeights, 3, 2, [6])
    case.weights.rate.fill_(rate)
    assert results(case, device)["integral"].isnan().any()


@each_variant
def test_more_than_65535_sequences(device, variant):
    one, count = trainable(case_of(variant, 2, 1, [1], seed=1), device), 66_000
    offsets = torch.arange(count + 1, device=device)
    many = one._replace(
        steps=Steps(*(x.repeat(count) for x in one.steps[:4]), offsets), state=repeated(one.state, count)
    )
    values, single = ops.log_likelihood(*many, backend="cuda"), ops.log_likelihood(*one, backend="reference")
    assert_near(values.detach(), single.detach().expand(count))
    expected = torch.autograd.grad(single.sum(), [one.log_base, one.weights.rate], materialize_grads=True)
    for found, wanted in zip(
        torch.autograd.grad(values.mean(), [one.log_base, one.weights.rate]), expected, strict=True
    ):
        assert_near(found, wanted)


def test_offsets_beyond_32_bits(shim, tmp_path):
    """The last of 1,100 graphs lies past element 2**32 of a sparse file, whose other pages are never touched."""
    types, count = 2000, 1100
    graphs = torch.from_file(str(tmp_path / "graphs"), shared=True, size=count * types**2).view(count, types, types)
    case = case_of(PaperWeights, types, 1, [4])
    for source in case.steps.applied:
        graphs[-1, source] = case.message_weight[source]
    many = case._replace(
        steps=case.steps._replace(offsets=torch.tensor([0] * count + [4])),
        message_weight=graphs,
        state=repeated(case.state, count),
    )
    assert ops.run(*many, backend="cuda").state.hidden[-1].equal(ops.run(*case, backend="cuda").state.hidden[0])


@pytest.mark.parametrize(
    ("variant", "types", "size", "sequences", "length", "most_mebibytes", "fewest_blocks"),
    [
        (PaperWeights, 100, 20, 32, 90, 400, 32),
        (PaperWeights, 1000, 20, 1024, 90, 1600, 64),
        (PaperWeights, 100, 20, 1, 10**6, 120, 1),
        (DefaultWeights, 100, 32, 32, 90, 150, 132),
        (DefaultWeights, 1000, 32, 1024, 90, 700, 132),
    ],
)
def test_scratch_memory_on_a_large_card(
    shim, monkeypatch, variant, types, size, sequences, length, most_mebibytes, fewest_blocks
):
    """Only planned: the launches are captured and never run, so no page is touched."""
    scratch, count = [], sequences * length

    def counted(device, *shape, dtype=torch.float32):
        scratch.append(shape[0] if dtype is torch.uint8 else 0)
        return torch.empty(shape, dtype=dtype)

    kinds = torch.float64, torch.bool, torch.int32, torch.int32
    steps = Steps(*(torch.empty(count, dtype=kind) for kind in kinds), torch.empty(sequences + 1, dtype=torch.int64))
    weights = variant(*map(torch.empty, weight_shapes(variant, types, size)))
    process = checked_process(sequences, weights, *torch.empty(2, types, types), torch.empty(types), None)
    state = checked_state(sequences, process, None)
    monkeypatch.setattr(cuda, "_empty", counted)
    shim.card.multiprocessors, shim.card.capturing = 132, True
    cuda.backward(steps, process, state, (torch.ones(()), torch.ones(()), None), [True] * (4 + len(weights)))
    assert sum(scratch) <= most_mebibytes * 2**20
    assert shim.card.most_blocks >= fewest_blocks


def test_running_out_of_memory_is_torchs_own_error(shim, monkeypatch):
    def full(device, *shape, dtype=torch.float32):
        if dtype is torch.uint8:
            raise torch.OutOfMemoryError
        return torch.empty(shape, dtype=dtype)

    monkeypatch.setattr(cuda, "_empty", full)
    with pytest.raises(torch.OutOfMemoryError):
        ops.run(*case_of(PaperWeights, 3, 2, [2]), backend="cuda")


def test_a_failed_launch_raises(shim):
    shim.card.stream += 1
    with pytest.raises(RuntimeError, match=r"CUDA error.*the wrong stream"):
        ops.run(*case_of(PaperWeights, 3, 2, [2]), backend="cuda")


def test_an_old_card_is_named(shim):
    shim.card.capability = 61
    with pytest.raises(InputError, match="built for sm_75 and newer, and this card is sm_61"):
        ops.resolve_backend("cuda")
    shim.card.capability = 121
    assert ops.resolve_backend("cuda") == "cuda"


@pytest.mark.parametrize(
    ("torch_cuda", "cards", "reason"),
    [(None, 0, "has no CUDA"), ("12.8", 0, "finds no GPU"), ("12.8", 1, "NVIDIA driver"), ("12.8", 2, None)],
)
def test_it_needs_torchs_cuda_and_one_usable_card(built_shim, monkeypatch, torch_cuda, cards, reason):
    """Only the shim's second card answers."""
    diagnose = cuda._diagnose.__wrapped__
    built_shim.install(monkeypatch)
    monkeypatch.setattr(torch.version, "cuda", torch_cuda)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: cards > 0)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: cards)
    assert reason in diagnose() if reason else diagnose() is None


def test_a_missing_extension_is_named_with_its_cure(monkeypatch):
    monkeypatch.setitem(sys.modules, "tppnri._cuda", None)
    for name in ("_extension", "_diagnose"):
        monkeypatch.setattr(cuda, name, getattr(cuda, name).__wrapped__)
    check = ops.check_backend("cuda")
    assert not check.available
    assert "nvcc" in check.detail


def test_the_raw_op_checks_what_it_hands_to_the_kernel(device):
    steps, process, state = as_the_driver_takes_it(case_of(DefaultWeights, 3, 2, [2]).to(device, torch.float32))
    with pytest.raises(InputError, match="wrong shape, type or device"):
        cuda.forward(steps, process, State(state.hidden.double(), *state[1:]))


def test_compiles_as_one_graph(device):
    def loss(case):
        return ops.log_likelihood(*case, backend="cuda").mean()

    case = trainable(case_of(PaperWeights, 3, 2, [3, 2]), device)
    compiled = torch.compile(loss, fullgraph=True, backend="aot_eager")
    for found, expected in zip(gradients(compiled(case), case), gradients(loss(case), case), strict=True):
        assert_near(found, expected, 1e-6)


if torch.cuda.is_available():

    @each_variant
    def test_graph_capture_on_a_side_stream_of_the_last_gpu(variant):
        """Capture fails on any wait for the GPU, and misses work that goes to another stream."""
        device = torch.device("cuda", torch.cuda.device_count() - 1)
        captured, fresh = (
            as_the_driver_takes_it(case_of(variant, 100, 20, lengths, seed=seed).to(device, torch.float32))
            for seed, lengths in enumerate([[40, 50], [83, 7]])
        )
        one = torch.ones((), device=device)
        expected = there_and_back(*fresh, one)
        with torch.cuda.device(device):
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph, stream=torch.cuda.Stream()):
                outputs = there_and_back(*captured, one)
            for old, new in zip(tensors_of(*captured), tensors_of(*fresh), strict=True):
                old.copy_(new)
            graph.replay()
            assert all(map(torch.equal, outputs, expected))
