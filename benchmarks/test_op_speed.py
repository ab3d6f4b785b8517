"""Forward and backward of the op beside its peers: `make bench`. The summary gives microseconds per event."""

import time
from functools import cache

import numpy as np
import pytest
import torch

from benchmarks.op_peers import EagerLikelihood, apply_event
from tppnri import ops
from tppnri.events import Events
from tppnri.hawkes import paper_benchmark
from tppnri.inference.options import UNKNOWN, FitOptions
from tppnri.inference.paper.trainer import Trainer
from tppnri.nn import MessagePassingTPP
from tppnri.ops import cpu

PAPER_FLOP_PER_EVENT = 3 * 2 * 7 * 100 * 20**2  # seven H by H products per target; backward costs twice forward


@cache
def paper_sequences(sequences, types=100):
    """The paper's benchmark on [0, 1]. For other numbers of types, the same times get types at random."""
    frame = paper_benchmark(sequences=sequences + sequences // 8 + 8).events
    groups = [group for _, group in frame.groupby("sequence")][:sequences]
    rng = np.random.default_rng(0)
    kinds = [g["type"].to_numpy() if types == 100 else rng.integers(types, size=len(g)) for g in groups]
    return Events.from_arrays([g["time"].to_numpy() / 20 for g in groups], kinds, types, start=0.0, end=1.0)


class Workload:
    def __init__(self, sequences=32, types=100, variant="paper", hidden_size=20, backend="cpu"):
        torch.manual_seed(0)
        self.events = paper_sequences(sequences, types)
        self.steps = self.events.steps()
        self.module = MessagePassingTPP(types, hidden_size, variant, backend)
        with torch.no_grad():
            self.module.log_base.fill_(np.log(70 / types))
            if variant == "paper":
                self.module.network.slope.uniform_(-1, -0.1)
            else:
                self.module.network.logarithmic.normal_(0, 0.01)
        self.adjacency = torch.rand(types, types, requires_grad=True)

    def likelihood(self):
        return self.module.log_likelihood(self.steps, self.adjacency).sum()

    def terms(self):
        terms = self.module(self.steps, self.adjacency)
        return terms.log_intensity.sum() - terms.integral.sum()

    def differentiate(self, likelihood):
        return lambda: torch.autograd.grad(likelihood(), [self.adjacency, *self.module.parameters()])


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
        trainer = Trainer(events, events, FitOptions(np.full((100, 100), UNKNOWN, np.int8), np.zeros(100, bool)))
        batch = trainer.pieces(events)
        measure(lambda: trainer.step(batch, 1, events.num_events), events.num_events)

    def test_fused_with_terms_per_step(self, measure):
        work = Workload()
        measure(work.differentiate(work.terms), work.events.num_events)

    def test_fused_forward_only(self, measure):
        work = Workload()
        measure(torch.no_grad()(work.likelihood), work.events.num_events)

    @pytest.mark.parametrize("peer", ["packed", "padded", "compiled"])
    def test_pytorch(self, measure, peer):
        work = Workload()
        apply = torch.compile(apply_event, dynamic=True) if peer == "compiled" else apply_event
        likelihood = EagerLikelihood(work.steps, peer != "padded", apply)
        run = work.differentiate(lambda: likelihood(work.module, work.adjacency))
        for found, expected in zip(run(), work.differentiate(work.likelihood)(), strict=True):
            assert (found - expected).abs().max() <= 1e-3 * expected.abs().max()
        measure(run, work.events.num_events, seconds=4)

    def test_multiply_add_peak(self, measure):
        measure(lambda: cpu.multiply_adds(10**6), seconds=0.5, flop=cpu.multiply_adds(10**6))


@pytest.mark.benchmark(group="sizes")
@pytest.mark.parametrize("backend", ["cpu", "reference"])
@pytest.mark.parametrize(
    ("types", "sequences"), [(2, 32), (10, 32), (100, 32), (1000, 8), (100, 1), (2, 4096), (10, 4096)]
)
@pytest.mark.parametrize(("variant", "hidden_size"), [("paper", 20), ("default", 32)])
def test_size(measure, variant, hidden_size, types, sequences, backend):
    work = Workload(sequences, types, variant, hidden_size, backend)
    parameters = work.module.op_parameters(work.adjacency)
    # The op alone: making the default variant's responses from the module's parameters is no part of it.
    weights, *others = [x if x is None else _as_leaves(x) for x in parameters]
    leaves = [*weights, *(x for x in others if x is not None)]

    def run():
        return torch.autograd.grad(ops.log_likelihood(work.steps, weights, *others, backend=backend).sum(), leaves)

    measure(run, work.events.num_events, seconds=0.5)


def _as_leaves(x):
    return type(x)(*map(_as_leaves, x)) if isinstance(x, tuple) else x.detach().clone().requires_grad_()


@pytest.mark.benchmark(group="sampling: 100 types")
@pytest.mark.parametrize(("variant", "hidden_size"), [("paper", 20), ("default", 32)])
def test_sampling(measure, variant, hidden_size):
    work = Workload(variant=variant, hidden_size=hidden_size)
    parameters = work.module.op_parameters(work.adjacency)

    def draw():
        return ops.sample(torch.ones(256), *parameters, max_events=10_000, seed=0)

    measure(draw, len(draw().times), seconds=1)
