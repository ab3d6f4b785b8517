"""The table of `tppnri check --benchmark`."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from tppnri.model import TPPNRI
from tppnri.ops.backends import FUSED_DEVICES, why_unavailable
from tppnri.speed.peers import EagerLikelihood
from tppnri.speed.workload import HIDDEN_SIZES, Workload, largest_difference, paper_sequences

SIZES = ((100, 32), (10, 32), (1000, 32), (100, 1), (100, 1024))  # types and sequences
SECONDS_PER_TIMING = 0.5
AGREEMENT = 1e-3  # between two float32 gradients of a whole batch
# Events times types times hidden size. Beyond it PyTorch needs gigabytes, and a CPU cannot recover from running out.
LARGEST_PEER_ON_CPU = 10**7

Run = Callable[[], Sequence[Tensor]]


class Timing(NamedTuple):
    variant: str
    types: int
    sequences: int
    events: int
    method: str
    seconds: float | None = None  # of the fastest round, forward and backward
    problem: str = ""  # why there is no time
    wrong: bool = False


def fused_backends() -> list[str]:
    return [backend for backend in FUSED_DEVICES if not why_unavailable(backend)]


def _fastest(run: Run, device: str) -> float:
    rounds: list[float] = []
    while len(rounds) < 2 or sum(rounds) < SECONDS_PER_TIMING:
        torch.get_device_module(device).synchronize()
        start = time.perf_counter()
        run()
        torch.get_device_module(device).synchronize()
        rounds.append(time.perf_counter() - start)
    return min(rounds)


def _as_cuda_graph(run: Run) -> Run:
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            run()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=side):
        gradients = run()

    def replay(holding_its_inputs: Run = run) -> Sequence[Tensor]:
        graph.replay()
        return gradients

    return replay


def _fused(workload: Callable[..., Workload], backend: str) -> Run:
    return workload(backend, FUSED_DEVICES[backend]).op_alone()


def _peer(workload: Callable[..., Workload], device: str, compiled: bool, graphed: bool) -> Run:
    work = workload("reference", device)
    run = work.op_alone(EagerLikelihood(work.steps, work.module.network.weights(), compiled=compiled))
    return _as_cuda_graph(run) if graphed else run


def _methods(workload: Callable[..., Workload], device: str) -> Iterator[tuple[str, str, Callable[[], Run]]]:
    """Name, device and set-up. The first that runs is what the others must agree with."""
    for backend in reversed(fused_backends()):
        yield backend, FUSED_DEVICES[backend], partial(_fused, workload, backend)
    for graphed in (False, True) if device == "cuda" else (False,):
        for compiled, name in ((False, "eager"), (True, "compiled")):
            yield name + "+graph" * graphed, device, partial(_peer, workload, device, compiled, graphed)


def time_size(variant: str, types: int, sequences: int, device: str) -> Iterator[Timing]:
    """Every fused backend, then PyTorch on `device`. A method is timed only if its gradients are right."""
    events, expected = paper_sequences(sequences, types).num_events, None
    too_large = device == "cpu" and events * types * HIDDEN_SIZES[variant] > LARGEST_PEER_ON_CPU
    for method, place, prepare in _methods(partial(Workload, sequences, types, variant), device):
        timing = Timing(variant, types, sequences, events, method)
        if too_large and method not in FUSED_DEVICES:
            yield timing._replace(problem="not run, since it would need gigabytes")
            continue
        try:
            run = prepare()
            found = [gradient.cpu() for gradient in run()]
            expected = expected or found
            if (difference := largest_difference(found, expected)) <= AGREEMENT:
                timing = timing._replace(seconds=_fastest(run, place))
            else:
                timing = timing._replace(problem=f"its gradients differ by {difference:.1e}", wrong=True)
            del run
        except torch.OutOfMemoryError:
            timing = timing._replace(problem="out of memory")
        except RuntimeError as error:  # as when torch.compile finds no compiler
            timing = timing._replace(problem=str(error).strip().split("\n")[0], wrong=method in FUSED_DEVICES)
        yield timing


def time_paper_fit(backend: str) -> float:
    """Seconds for the paper variant's whole fit on the paper's 2,500 sequences, with the kernels already compiled."""
    TPPNRI(variant="paper", backend=backend, epochs=1).fit(paper_sequences(128))
    return TPPNRI(variant="paper", backend=backend).fit(paper_sequences(2500)).summary_["fit_seconds"]
