import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from tests.models import hawkes_events
from tppnri.inference.options import UNKNOWN, FitOptions
from tppnri.inference.paper import pieces
from tppnri.inference.paper.trainer import Trainer


def make_trainer(events, **options):
    return Trainer(events, events, FitOptions(np.full((3, 3), UNKNOWN), np.zeros(3, bool), hidden_size=4, **options))


def test_batches_of_pieces_add_up_to_the_whole_likelihood(monkeypatch):
    monkeypatch.setattr(pieces, "HISTORY", 200)
    events = hawkes_events(sequences=2, end=600.0)
    trainer = make_trainer(events)
    trainer.module.network.self_cell.weight_ih.data *= 10  # so that a wrong clock would show
    cut, graph = trainer.pieces(pieces.cut_if_long(events)), trainer.posterior.mean()
    batches = list(cut.batches(np.random.default_rng(0).permutation(len(cut.clock)), 5))
    assert len(batches) > 2
    total = sum(trainer.log_likelihood(batch, graph) for batch in batches)
    whole = trainer.log_likelihood(trainer.pieces(events), graph)
    assert total.item() == pytest.approx(whole.item(), rel=1e-5)


def test_a_step_estimates_the_elbo_of_all_the_data_from_its_samples():
    events = hawkes_events(sequences=4)
    trainer = make_trainer(events, samples=3, seed=5)
    batch = trainer.pieces(events)
    graphs = trainer.posterior.sample(torch.rand(3, 3, 3, generator=torch.Generator().manual_seed(5)))
    likelihood = sum(trainer.log_likelihood(batch, graph) for graph in graphs) / 3
    divergence = 6 * (0.5 * np.log(0.5 / 0.2) + 0.5 * np.log(0.5 / 0.8))
    assert trainer.step(batch, 7, 100).item() == pytest.approx((7 * likelihood.item() - divergence) / 100, rel=1e-5)


def test_fused_and_reference_training_agree():
    events = hawkes_events(sequences=4, end=8.0)
    curves = []
    for backend in ("cpu", "reference"):
        trainer = make_trainer(events, backend=backend)
        batch = trainer.pieces(events)
        curves.append([trainer.step(batch, 1, events.num_events).item() for _ in range(8)])
    assert curves[0] == pytest.approx(curves[1], rel=1e-4)


class RecordOperators(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = set()

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        self.names.add(operator.overloadpacket.__name__)
        return operator(*args, **(kwargs or {}))


def test_a_step_reads_no_value_back_from_the_device():
    events = hawkes_events(sequences=4)
    trainer = make_trainer(events, backend="cpu")
    batch = trainer.pieces(events)
    with RecordOperators() as recorded:
        trainer.step(batch, 1, events.num_events)
    assert "_fused_adam_" in recorded.names
    assert not recorded.names & {"_local_scalar_dense", "nonzero", "masked_select", "is_nonzero", "equal"}
