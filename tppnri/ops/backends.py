"""Which implementation runs a call."""

from types import ModuleType

import torch

from tppnri.errors import InputError
from tppnri.ops.reference import backend as reference

BACKENDS = ("cuda", "triton", "cpu", "reference")


def resolve_backend(
    backend: str, device: torch.device | str = "cpu", dtype: torch.dtype = torch.float32, hidden_size: int = 1
) -> str:
    if backend not in ("auto", "reference"):
        raise InputError(f"The {backend} backend is not built.")
    return "reference"


def implementation(backend: str, rate: torch.Tensor) -> ModuleType:
    resolve_backend(backend)
    return reference
