"""Which implementation runs a call."""

from types import ModuleType

import torch
from torch import Tensor

from tppnri.errors import InputError
from tppnri.ops.fused import DRIVERS
from tppnri.ops.reference import backend as reference
from tppnri.ops.types import MAX_FUSED_HIDDEN_SIZE

# Fastest first, each with the kind of device that it runs on.
FUSED_DEVICES = {"cuda": "cuda", "triton": "cuda", "cpu": "cpu"}
BACKENDS = (*FUSED_DEVICES, "reference")


def why_unavailable(backend: str) -> str | None:
    """Why a fused backend cannot run on this machine at all, or None if it can."""
    return DRIVERS[backend].why_unavailable() if backend in DRIVERS else "it is not part of this installation"


def _why_unfit(backend: str, device_type: str, dtype: torch.dtype, hidden_size: int) -> str | None:
    if reason := why_unavailable(backend):
        return reason
    if device_type != FUSED_DEVICES[backend]:
        return f"it needs tensors on {FUSED_DEVICES[backend]}, and these are on {device_type}"
    if dtype == torch.float64:
        return "it computes in float32, and the weights are float64"
    if hidden_size > MAX_FUSED_HIDDEN_SIZE:
        return f"it takes hidden sizes up to {MAX_FUSED_HIDDEN_SIZE}, not {hidden_size}"
    return None


def resolve_backend(
    backend: str, device: torch.device | str = "cpu", dtype: torch.dtype = torch.float32, hidden_size: int = 1
) -> str:
    """The backend that will run: for "auto" the fastest that fits, and otherwise the named one or an error."""
    device_type = torch.device(device).type
    if backend == "auto":
        for name, needed in FUSED_DEVICES.items():
            if needed == device_type and not _why_unfit(name, device_type, dtype, hidden_size):
                return name
        return "reference"
    if backend not in BACKENDS:
        raise InputError(f"There is no backend {backend!r}. Choose from auto, {', '.join(BACKENDS)}.")
    if backend != "reference" and (reason := _why_unfit(backend, device_type, dtype, hidden_size)):
        raise InputError(f"The {backend} backend cannot run: {reason}. The backend 'auto' picks one that can.")
    return backend


def backend_for(backend: str, rate: Tensor) -> str:
    return resolve_backend(backend, rate.device, rate.dtype, len(rate))


def forward_only(backend: str, rate: Tensor) -> ModuleType:
    """The module that traces, leaves out and samples. The CPU has kernels for those; GPUs use the reference."""
    return DRIVERS["cpu"] if backend_for(backend, rate) == "cpu" else reference
