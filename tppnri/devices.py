"""Where a fit runs, and what is said when a GPU lets it down."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from tppnri import ops, ranks
from tppnri.errors import FitError, InputError
from tppnri.ops.backends import FUSED_DEVICES
from tppnri.ops.check import TOLERANCE, largest_error, random_case

_CURE = "Fit with --backend cpu; `tppnri check` shows which backends work."


def choose(variant: str, backend: str, events_device: torch.device, hidden_size: int) -> tuple[torch.device, str]:
    """The device that trains, and the backend that really runs there."""
    needs_gpu, cpu = FUSED_DEVICES.get(backend) == "cuda", torch.device("cpu")
    if variant != "paper":
        if needs_gpu:
            raise InputError(
                f"The {variant} variant is fitted on the CPU, so it cannot use the {backend} backend. "
                "Leave --backend out, or add --variant paper."
            )
        return cpu, ops.resolve_backend(backend)
    gpu = events_device if events_device.type == "cuda" else _own_gpu()
    if backend == "auto":
        device = cpu if ops.resolve_backend("auto", gpu, hidden_size=hidden_size) == "reference" else gpu
    else:
        device = gpu if needs_gpu else cpu if backend == "cpu" else events_device
    return device, ops.resolve_backend(backend, device, hidden_size=hidden_size)


def _own_gpu() -> torch.device:
    """The ranks of a machine take its GPUs in turn."""
    gpus = torch.cuda.device_count() if ranks.count() > 1 else 0
    return torch.device("cuda", ranks.index_here() % gpus) if gpus else torch.device("cuda")


def verify(backend: str, device: torch.device, types: int, hidden_size: int) -> None:
    """Compares a GPU backend with the reference on one tiny batch, at sizes that use the same kernels as the fit."""
    if backend in ("cpu", "reference"):
        return
    try:
        with advice_on_memory():
            case = random_case(ops.PaperWeights, min(types, 130), hidden_size, lengths=[7, 0, 12])
            error = largest_error(case, backend, device)
    except FitError:
        raise
    except Exception as failure:  # a driver, a compiler or Triton, each with errors of its own
        reason = str(failure).strip().split("\n")[-1]
        raise FitError(f"The {backend} backend does not run on this GPU ({reason}). {_CURE}") from failure
    if not error <= TOLERANCE:
        raise FitError(
            f"The {backend} backend differs from the reference by {error:.1e} on this GPU, where {TOLERANCE:.0e} is "
            f"allowed, so its results cannot be trusted. {_CURE}"
        )


@contextmanager
def advice_on_memory() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        # Outside torch's allocator, as when another program has filled the card, only the text tells.
        if not isinstance(error, torch.OutOfMemoryError) and "out of memory" not in str(error):
            raise
        raise FitError(
            "The GPU ran out of memory. Close other programs that use it, lower --batch-size or --hidden-size, "
            "or fit with --backend cpu."
        ) from error
