import pytest
import torch

from tppnri.ops import cpu


@pytest.fixture(autouse=True)
def poisoned_buffers(monkeypatch):
    """Whatever a kernel fails to write, or reads before writing, shows up as NaN."""

    def poisoned(*shape, dtype=torch.float32):
        return torch.full(shape, torch.nan if dtype.is_floating_point else -7, dtype=dtype)

    monkeypatch.setattr(cpu, "_empty", poisoned)


@pytest.fixture
def set_threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)
