import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from tests.models import hawkes_events
from tests.processes import check_on_ranks
from tppnri import ranks
from tppnri.inference.options import FitOptions
from tppnri.inference.paper import pieces
from tppnri.inference.paper.trainer import Trainer


def make_trainer(events, **options):
    return Trainer(events, events, FitOptions.with_nothing_known(3, hidden_size=4, **options))


def test_batches_of_pieces_add_up_to_the_whole_likelihood(monkeypatch):
    monkeypatch.setattr(pieces, "HISTORY", 200)
    monkeypatch.setattr(pieces, "PIECES_PER_BLOCK", 7)
    events = hawkes_events(sequences=2, end=600.0)
    trainer = make_trainer(events)
    trainer.module.network.self_cell.weight_ih.data *= 10  # so that a wrong clock would show
    cut, graph = pieces.cut_if_long(events, trainer.pieces), trainer.posterior.mean()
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


def first_step(events, batch_size):
    """The events that this process walks, the ELBO, and the gradients before they are clipped."""
    trainer = make_trainer(events, samples=2)
    torch.nn.utils.clip_grad_norm_ = lambda *_, **__: None
    batch = next(trainer.pieces(events).batches(np.arange(len(events)), batch_size))
    elbo = trainer.step(batch, 7, 100)
    weights = [*trainer.module.parameters(), trainer.posterior.logit]
    return int((batch.steps.applied >= 0).sum()), elbo, [weight.grad for weight in weights]


def compare_gradients(rank):
    events = hawkes_events(sequences=20)
    for batch_size in (20, 1):  # the second leaves a rank without a piece
        walked_alone, *alone = first_step(events, batch_size)
        with ranks.together():
            walked, *shared = first_step(events, batch_size)
        assert all(gradient.any() for gradient in alone[1])
        for found, expected in zip([shared[0], *shared[1]], [alone[0], *alone[1]], strict=True):
            torch.testing.assert_close(found, expected, rtol=0, atol=1e-5 * expected.abs().max().item())
        assert walked == pytest.approx(walked_alone * (0.5 if batch_size > 1 else rank == 0), rel=0.02)


def test_two_ranks_walk_half_the_events_each_and_get_the_gradients_of_one_process(tmp_path):
    check_on_ranks(tmp_path, compare_gradients)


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
