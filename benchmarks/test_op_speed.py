"""Forward and backward of the op beside its peers: `make bench`. The summary gives microseconds per event."""

import time

import numpy as np
import pytest
import torch

from tppnri import ops
from tppnri.inference.options import FitOptions
from tppnri.inference.paper.trainer import Trainer
from tppnri.ops import cpu
from tppnri.speed.peers import EagerLikelihood
from tppnri.speed.workload import Workload, largest_difference, paper_sequences

PAPER_FLOP_PER_EVENT = 3 * 2 * 7 * 100 * 20**2  # seven H by H products per target; backward costs twice forward


@pytest.fixture
def measure(benchmark):
    """Times on one thread unless told otherwise, after a call that warms up."""
    before = torch.get_num_threads()

    def measure(function, events=None, threads=1, seconds=2.0, **info):
        torch.set_num_threads(threads)
        function()
        start = time.perf_counter()
        function()
        rounds = int(np.clip(seconds / (time.perf_counter() - start), 2, 200))
        benchmark.extra_info.update(events=events, **info)
        benchmark.pedantic(function, rounds=rounds)

    yield measure
    torch.set_num_threads(before)


@pytest.mark.benchmark(group="paper variant: 100 types, hidden size 20, 32 sequences")
class TestHeadline:
    @pytest.mark.parametrize("instruction_set", [s for s in cpu.INSTRUCTION_SETS if not cpu.why_unavailable(s)])
    def test_fused(self, measure, instruction_set):
        work = Workload()
        with cpu.using(instruction_set):
            flop = PAPER_FLOP_PER_EVENT * work.events.num_events
            measure(work.differentiate(work.likelihood), work.events.num_events, flop=flop)

    def test_fused_two_threads(self, measure):
        work = Workload()
        measure(work.differentiate(work.likelihood), work.events.num_events, threads=2)

    def test_whole_training_step(self, measure):
        events = paper_sequences(32)
        trainer = Trainer(events, events, FitOptions.with_nothing_known(100))
        batch = trainer.pieces(events)
        measure(lambda: trainer.step(batch, 1, events.num_events), events.num_events)

    def test_fused_with_terms_per_step(self, measure):
        work = Workload()

        def terms():
            log_intensity, integral, _ = work.module(work.steps, work.adjacency)
            return log_intensity.sum() - integral.sum()

        measure(work.differentiate(terms), work.events.num_events)

    def test_fused_forward_only(self, measure):
        work = Workload()
        measure(torch.no_grad()(work.likelihood), work.events.num_events)

    @pytest.mark.parametrize("peer", ["packed", "padded", "compiled"])
    def test_pytorch(self, measure, peer):
        work = Workload()
        likelihood = EagerLikelihood(work.steps, work.module.network.weights(), peer != "padded", peer == "compiled")
        run = work.differentiate(lambda: likelihood(*work.module.op_parameters(work.adjacency)))
        assert largest_difference(run(), work.differentiate(work.likelihood)()) <= 1e-3
        measure(run, work.events.num_events, seconds=4)

    def test_multiply_add_peak(self, measure):
        measure(lambda: cpu.multiply_adds(10**6), seconds=0.5, flop=cpu.multiply_adds(10**6))


@pytest.mark.benchmark(group="sizes")
@pytest.mark.parametrize("backend", ["cpu", "reference"])
@pytest.mark.parametrize(
    ("types", "sequences"), [(2, 32), (10, 32), (100, 32), (1000, 8), (100, 1), (2, 4096), (10, 4096)]
)
@pytest.mark.parametrize("variant", ["paper", "default"])
def test_size(measure, variant, types, sequences, backend):
    work = Workload(sequences, types, variant, backend)
    measure(work.op_alone(), work.events.num_events, seconds=0.5)


@pytest.mark.benchmark(group="sampling: 100 types")
@pytest.mark.parametrize("variant", ["paper", "default"])
def test_sampling(measure, variant):
    work = Workload(variant=variant)
    parameters = work.module.op_parameters(work.adjacency)

    def draw():
        return ops.sample(torch.ones(256), *parameters, max_events=10_000, seed=0)

    measure(draw, len(draw().times), seconds=1)
