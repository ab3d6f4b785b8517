"""The fused op as a citizen of torch and of the process."""

import subprocess
import sys

import pytest
import torch

from tests.ops.helpers import assert_kernels_match_reference, assert_near, each_backend, each_variant, repeated
from tppnri import ops
from tppnri.errors import InputError
from tppnri.ops import DefaultWeights, PaperWeights, State, cpu
from tppnri.ops.arguments import checked_process
from tppnri.ops.check import random_case, values_and_gradients
from tppnri.ops.pointers import arrays, differentiable_inputs, fixed_inputs
from tppnri.steps import Steps


def trainable(case):
    return case.map(lambda tensor: tensor.detach().requires_grad_())


def gradients(loss, case):
    return torch.autograd.grad(loss, list(case.differentiable().values()))


def flattened(case):
    process = checked_process(len(case.state.clock), *case[1:5], case.mask)
    inputs = [tensor.detach().requires_grad_() for tensor in differentiable_inputs(process, case.state)]
    return fixed_inputs(case.steps, process, case.state), inputs


def run_python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=120, check=True).stdout


@each_variant
def test_opcheck(variant):
    fixed, inputs = flattened(random_case(variant, 3, 2, [3, 2]))
    torch.library.opcheck(torch.ops.tppnri.forward, ("cpu", fixed, inputs))
    arguments = "cpu", fixed, [tensor.detach() for tensor in inputs], [True] * len(inputs)
    torch.library.opcheck(torch.ops.tppnri.likelihood, arguments)
    of_sum = torch.ops.tppnri.likelihood(*arguments)[1:]
    torch.library.opcheck(torch.ops.tppnri.likelihood_backward, (*arguments, of_sum, torch.ones(2)))


@each_variant
def test_compiles_as_one_graph(variant):
    def loss(case):
        terms = ops.run(*case, backend="cpu")
        return terms.integral.sum() + terms.state.hidden.sum() + ops.log_likelihood(*case).mean()

    compiled = torch.compile(loss, fullgraph=True, backend="aot_eager")
    for lengths in ([3, 2], [4, 1, 6]):
        case = trainable(random_case(variant, 3, 2, lengths))
        for found, expected in zip(gradients(compiled(case), case), gradients(loss(case), case), strict=True):
            assert_near(found, expected, 1e-6)


@each_variant
def test_a_plain_sum_passes_a_gradient_of_stride_zero(variant):
    case = trainable(random_case(variant, 5, 4, [6, 3]))

    def total(backend):
        log_intensity, integral, state = ops.run(*case, backend=backend)
        return log_intensity.sum() + integral.sum() + state.hidden.sum()

    for found, expected in zip(gradients(total("cpu"), case), gradients(total("reference"), case), strict=True):
        assert_near(found, expected)


@each_variant
def test_sliced_and_broadcast_inputs(variant):
    def every_other(tensor):
        return torch.stack([tensor, torch.zeros_like(tensor)], -1)[..., 0]

    case = random_case(variant, 17, 6, [5, 4]).map(every_other)
    state = repeated(State(*(field[:1] for field in case.state)), 2)
    case = case._replace(steps=Steps(*map(every_other, case.steps)), mask=every_other(case.mask), state=state)
    assert_kernels_match_reference(case._replace(message_weight=case.message_weight.T.expand(2, -1, -1)))


@each_variant
def test_gradients_of_some_inputs_only(variant):
    case = trainable(random_case(variant, 5, 4, [6, 3]))
    expected = gradients(ops.log_likelihood(*case).sum(), case)
    for (name, only), wanted in zip(case.differentiable().items(), expected, strict=True):
        frozen = case.map(lambda tensor, only=only: tensor if tensor is only else tensor.detach())
        assert torch.autograd.grad(ops.log_likelihood(*frozen).sum(), only)[0].equal(wanted), name


@each_variant
@pytest.mark.parametrize("shared", [True, False])
def test_threads_repeat_exactly_and_agree_with_one(variant, shared, set_threads):
    case = random_case(variant, 40, 16, [30, 5, 44, 0, 17, 60, 9], shared=shared)
    set_threads(1)
    alone = values_and_gradients(case, "cpu")
    set_threads(3)
    first, *others = (values_and_gradients(case, "cpu") for _ in range(4))
    assert not first["rate"].equal(alone["rate"]), "the batch is too small to be split"
    for name, found in first.items():
        assert all(found.equal(other[name]) for other in others), name
        assert_near(found, alone[name], 1e-5, name)


@pytest.mark.parametrize("lengths", [[400], [300, 80]])
def test_threads_share_the_targets_of_a_few_sequences(lengths, set_threads):
    case = random_case(DefaultWeights, 53, 16, lengths, shared=False)

    def results():
        trace, compensators = ops.trace(*case, "cpu", hidden=True), ops.compensators(*case, "cpu")
        tables = {"rates": trace.log_intensity.exp(), "integrals": trace.integral, "states": trace.hidden}
        return {**values_and_gradients(case, "cpu"), **tables, **compensators._asdict()}

    set_threads(1)
    alone = results()
    set_threads(3)
    first, second = results(), results()
    assert not first["integral"].equal(alone["integral"]), "the targets were not shared"
    for name, found in first.items():
        assert found.equal(second[name]), name
        assert_near(found, alone[name], 1e-5, name)


def test_the_reference_repeats_exactly_on_several_threads(set_threads):
    set_threads(2)
    case = random_case(DefaultWeights, 8, 16, [2] * 2000)
    first, second = (values_and_gradients(case, "reference") for _ in range(2))
    assert all(first[name].equal(second[name]) for name in first)


def test_more_than_65535_sequences():
    one, count = trainable(random_case(PaperWeights, 2, 2, [2], seed=1)), 70_000
    steps = Steps(*(field.repeat(count) for field in one.steps[:4]), 2 * torch.arange(count + 1))
    values = ops.log_likelihood(*one._replace(steps=steps, state=repeated(one.state, count)), backend="cpu")
    single = ops.log_likelihood(*one, backend="reference")
    assert_near(values, single.expand(count))
    for found, expected in zip(gradients(values.mean(), one), gradients(single.sum(), one), strict=True):
        assert_near(found, expected)


def test_offsets_beyond_32_bits(tmp_path):
    """The last of 1,100 graphs lies past element 2**32 of a sparse file, whose other pages are never touched."""
    types, count = 2000, 1100
    graphs = torch.from_file(str(tmp_path / "graphs"), shared=True, size=count * types**2).view(count, types, types)
    assert arrays([graphs])[0][2] * (count - 1) > 2**32
    case = random_case(PaperWeights, types, 1, [4])
    for source in case.steps.applied:
        graphs[-1, source] = case.message_weight[source]
    steps = case.steps._replace(offsets=torch.tensor([0] * count + [4]))
    found = ops.run(*case._replace(steps=steps, message_weight=graphs, state=repeated(case.state, count)))
    assert found.state.hidden[-1].equal(ops.run(*case).state.hidden[0])


def test_a_forked_child_finishes_with_the_same_gradients():
    code = """
import os, signal, torch
from tppnri import ops
from tppnri.ops.check import random_case
torch.set_num_threads(2)
case = random_case(ops.PaperWeights, 20, 16, [20, 20]).map(lambda tensor: tensor.requires_grad_())
def gradient(): return torch.autograd.grad(ops.run(*case, backend="cpu").integral.sum(), case.log_base)[0]
expected = gradient()
if os.fork() == 0:
    signal.alarm(30)
    os._exit(0 if gradient().equal(expected) else 1)
print(os.wait()[1], "torch._dynamo" in __import__("sys").modules)
"""
    assert run_python(code).split() == ["0", "False"]


def test_without_the_extension_auto_falls_back_and_cpu_says_why():
    code = """
import sys
sys.modules["tppnri._cpu"] = None
from tppnri import ops
print(ops.resolve_backend("auto"), [check.backend for check in ops.check_backends() if check.passed])
try: ops.resolve_backend("cpu")
except ValueError as error: print(error)
"""
    fallback, message = run_python(code).splitlines()
    assert fallback.startswith("reference")
    assert "'cpu'" not in fallback
    assert "C++ compiler" in message


def test_every_available_backend_passes_its_check():
    checks = ops.check_backends()
    assert {("cpu", "portable"), ("reference", None)} <= {check[:2] for check in checks if check.available}
    assert all(check.passed if check.available else check.detail for check in checks)


@pytest.mark.parametrize("factor", [1.001, torch.nan])
def test_the_check_catches_a_wrong_gradient(monkeypatch, factor):
    def wrong(*arguments, right=cpu.backward):
        *terms, found = right(*arguments)
        return *terms, [*found[:-1], found[-1] * factor]

    monkeypatch.setattr(cpu, "backward", wrong)
    assert not ops.check_backend("cpu").passed


def test_auto_takes_the_kernel_only_where_it_fits():
    assert ops.resolve_backend("auto", hidden_size=64) == "cpu"
    assert ops.resolve_backend("auto", hidden_size=65) == "reference"
    assert ops.resolve_backend("auto", dtype=torch.float64) == "reference"
    for options, message in [({"hidden_size": 65}, "up to 64"), ({"dtype": torch.float64}, "float32")]:
        with pytest.raises(InputError, match=message):
            ops.resolve_backend("cpu", **options)
    with pytest.raises(InputError, match="no backend 'gpu'"):
        ops.resolve_backend("gpu")


@each_backend
@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("dt", -1.0, "Sort the times"),
        ("dt", torch.nan, "must be a number"),
        ("dt", torch.inf, "must be a number"),
        ("scored", 3, "type 3"),
        ("applied", 99, "type 99"),
        ("offsets", 9, "offsets must rise"),
        ("offsets", -1, "offsets must rise"),
    ],
)
def test_bad_steps_are_named(backend, field, value, message):
    case = random_case(PaperWeights, 3, 2, [2, 2])
    getattr(case.steps, field)[1] = value
    with pytest.raises(InputError, match=message):
        ops.run(*case, backend=backend)


def test_bad_arguments_are_named():
    case = random_case(DefaultWeights, 3, 2, [2, 2])
    for change, message in [
        ({"message_weight": torch.ones(5, 3, 3)}, r"message_weight.*\[5, 3, 3\].*\[2, 3, 3\]"),
        ({"weights": case.weights._replace(common=torch.ones(2, 2))}, "common has shape"),
        ({"weights": case.weights._replace(rate=torch.ones(3))}, "even number"),
        ({"state": repeated(State(*(field[:1] for field in case.state)), 3)}, "state.hidden has shape"),
        ({"log_base": case.log_base.to("meta")}, "log_base is on meta"),
        ({"steps": case.steps._replace(dt=case.steps.dt.clone().requires_grad_())}, "times have none"),
    ]:
        with pytest.raises(InputError, match=message):
            ops.run(*case._replace(**change))
    with pytest.raises(InputError, match="step numbers from 0 to 3"):
        ops.leave_out(*case, events=torch.tensor([4]), horizon=1)


def test_the_raw_op_checks_what_it_hands_to_the_kernel():
    fixed, inputs = flattened(random_case(DefaultWeights, 3, 2, [2, 2]))
    for wrong in (inputs[-1].double(), inputs[-1][:2]):
        with pytest.raises(InputError, match="wrong shape, type or device"):
            torch.ops.tppnri.forward("cpu", fixed, [*inputs[:-1], wrong])


def test_second_derivatives_are_refused_not_wrong():
    case = trainable(random_case(DefaultWeights, 3, 2, [4]))
    with pytest.raises(RuntimeError, match="second derivatives"):
        torch.autograd.grad(ops.log_likelihood(*case).sum(), case.log_base, create_graph=True)
