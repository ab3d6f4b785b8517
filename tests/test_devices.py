"""What a fit does about GPUs. Where there is none, the CPU kernel stands in for a GPU backend."""

import pytest
import torch

from tests.models import hawkes_events
from tppnri import TPPNRI, devices, training
from tppnri.errors import FitError, InputError
from tppnri.ops import backends, cpu, fused

CPU = torch.device("cpu")


def pretend_available(monkeypatch, *names):
    for name in ("cuda", "triton"):
        monkeypatch.setattr(fused.DRIVERS[name], "why_unavailable", lambda name=name: None if name in names else "no")


@pytest.fixture
def stand_in(monkeypatch):
    monkeypatch.setitem(fused.DRIVERS, "triton", cpu)
    monkeypatch.setitem(backends.FUSED_DEVICES, "triton", "cpu")
    return TPPNRI(variant="paper", backend="triton", hidden_size=4, epochs=1)


@pytest.mark.parametrize(
    ("available", "hidden_size", "expected"),
    [
        (("cuda", "triton"), 20, ("cuda", "cuda")),
        (("triton",), 20, ("cuda", "triton")),
        ((), 20, ("cpu", "cpu")),
        (("cuda", "triton"), 65, ("cpu", "reference")),
    ],
)
def test_auto_takes_the_fastest_backend_that_is_available(monkeypatch, available, hidden_size, expected):
    pretend_available(monkeypatch, *available)
    device, backend = devices.choose("paper", "auto", CPU, hidden_size)
    assert (device.type, backend) == expected


def test_the_default_variant_stays_on_the_cpu(monkeypatch):
    pretend_available(monkeypatch, "cuda", "triton")
    events = hawkes_events(sequences=4)
    assert TPPNRI().fit(events.to("cuda")).summary_["backend"] == "cpu"
    for backend in ("cuda", "triton"):
        with pytest.raises(InputError, match=f"fitted on the CPU, so it cannot use the {backend} backend"):
            TPPNRI(backend=backend).fit(events)


def test_a_backend_that_agrees_with_the_reference_is_used_and_named(stand_in):
    assert stand_in.fit(hawkes_events(sequences=4)).summary_["backend"] == "triton"


@pytest.mark.parametrize("factor", [1.001, torch.nan])
def test_a_backend_that_differs_stops_the_fit(stand_in, monkeypatch, factor):
    def wrong(*arguments, right=cpu.backward):
        *terms, found = right(*arguments)
        return *terms, [x if x is None else x * factor for x in found]

    monkeypatch.setattr(cpu, "backward", wrong)
    with pytest.raises(FitError, match=r"triton backend differs from the reference.*--backend cpu"):
        stand_in.fit(hawkes_events(sequences=4))


def failing(error):
    def fail(*arguments):
        raise error

    return fail


def test_a_backend_that_does_not_run_stops_the_fit(stand_in, monkeypatch):
    monkeypatch.setattr(cpu, "forward", failing(OSError("Python.h: No such file")))
    with pytest.raises(FitError, match=r"does not run on this GPU \(Python.h"):
        stand_in.fit(hawkes_events(sequences=4))


@pytest.mark.parametrize("error", [torch.OutOfMemoryError("Tried 2 GiB"), RuntimeError("CUDA error: out of memory")])
def test_running_out_of_gpu_memory_gives_advice(monkeypatch, error):
    monkeypatch.setitem(training.VARIANTS, "paper", failing(error))
    with pytest.raises(FitError, match=r"ran out of memory.*--batch-size"):
        TPPNRI(variant="paper").fit(hawkes_events(sequences=4))
