import os

import pytest
import torch

from tests.cuda import host
from tppnri.ops import cuda


@pytest.fixture(scope="session")
def built_shim(tmp_path_factory):
    """release/test_sanitizers.py runs these tests again, on a build that it names."""
    return host.Shim(os.environ.get("TPPNRI_SHIM") or host.build(tmp_path_factory.mktemp("shim")))


@pytest.fixture
def shim(built_shim, monkeypatch):
    built_shim.install(monkeypatch)
    return built_shim


@pytest.fixture(params=["shim", "gpu"] if torch.cuda.is_available() else ["shim"])
def device(request):
    """Where to put tensors for the cuda backend: on the host for the shim, and on a real GPU if there is one."""
    if request.param == "gpu":
        return "cuda"
    request.getfixturevalue("shim")
    return "cpu"


@pytest.fixture(autouse=True)
def poisoned_buffers(monkeypatch):
    """Whatever a kernel fails to write, or reads before writing, shows up as NaN."""

    def poisoned(device, *shape, dtype=torch.float32):
        return torch.full(shape, torch.nan if dtype.is_floating_point else 0xFF, dtype=dtype, device=device)

    monkeypatch.setattr(cuda, "_empty", poisoned)
