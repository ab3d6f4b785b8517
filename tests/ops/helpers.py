import pytest
import torch

from tppnri.ops import DefaultWeights, PaperWeights, State, cpu
from tppnri.ops.check import TOLERANCE, values_and_gradients
from tppnri.steps import Steps

INSTRUCTION_SETS = [name for name in cpu.INSTRUCTION_SETS if name == "portable" or not cpu.why_unavailable(name)]

each_variant = pytest.mark.parametrize("variant", [PaperWeights, DefaultWeights], ids=["paper", "default"])
each_backend = pytest.mark.parametrize("backend", ["reference", "cpu"])


def make_steps(*sequences):
    """From one list of (dt, scored, applied) or (dt, scored, applied, observed) per sequence."""
    rows = [(*step, True)[:4] for sequence in sequences for step in sequence]
    dt, scored, applied, observed = zip(*rows, strict=True) if rows else [()] * 4
    return Steps(
        torch.tensor(dt, dtype=torch.float64),
        torch.tensor(observed, dtype=torch.bool),
        torch.tensor(scored, dtype=torch.int32),
        torch.tensor(applied, dtype=torch.int32),
        torch.tensor([0, *map(len, sequences)]).cumsum(0),
    )


def steps_of(steps, sequence):
    """The inverse of `make_steps`, for one sequence."""
    columns = (steps.dt, steps.scored, steps.applied, steps.observed)
    part = slice(*steps.offsets[sequence : sequence + 2].tolist())
    return list(zip(*(column[part].tolist() for column in columns), strict=True))


def repeated(state, times):
    return State(*(field.expand(times, *field.shape[1:]) for field in state))


def in_float64(case):
    return case.to("cpu", torch.float64)


def assert_near(found, expected, tolerance=TOLERANCE, name="", floor=1e-2):
    """Relative to the largest expected value, or to `floor` if a tensor holds only sums that happen to cancel."""
    found, expected = torch.as_tensor(found).double(), torch.as_tensor(expected).double()
    assert found.shape == expected.shape, name
    if expected.numel():
        error = (found - expected).abs().max() / expected.abs().max().clamp(min=floor)
        assert error <= tolerance, f"{name} is off by {error:.1e}"


def assert_kernels_match_reference(case):
    expected = values_and_gradients(in_float64(case), "reference")
    for instruction_set in INSTRUCTION_SETS:
        with cpu.using(instruction_set):
            for name, found in values_and_gradients(case, "cpu").items():
                assert_near(found, expected[name], name=f"{name} on {instruction_set}")
