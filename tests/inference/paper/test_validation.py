import numpy as np
import pytest
import torch

import tppnri
from tests.inference.paper.test_trainer import make_trainer
from tests.models import hawkes_table
from tests.processes import check_on_ranks
from tppnri import ranks
from tppnri.inference.paper import validation


def compare_with_one_walk(patch, forgets, tied=False):
    """Returns the steps that each sequence of each call had, and the number of all steps."""
    for name, value in {"RUN_IN": 200, "SHORTEST_STRETCH": 400, "LONGEST_STRETCH": 700}.items():
        patch.setattr(validation, name, value)
    table = hawkes_table(sequences=3, end=2000.0).query("sequence != 1 or time < 50")
    events = tppnri.read_events(table.round({"time": 0}) if tied else table, start=0, end=2000)
    trainer = make_trainer(events)
    network, calls = trainer.module.network, []
    network.self_cell.weight_ih.data *= 10  # so that a wrong clock would show
    if not forgets:
        network.log_rate.data.fill_(-30)
        network.self_cell.bias_ih.data[4:8] = 30
        network.affect_cell.bias_ih.data[4:8] = 8
    whole = trainer.pieces(events.split(0.3, by="time")[1])

    def run(steps, state):
        calls.append(steps.offsets.diff().tolist())
        return trainer.run(steps, state)

    found = validation.Validation(whole, 3, 4).log_likelihood(run)
    assert found == pytest.approx(trainer.log_likelihood(whole, trainer.posterior.mean()).item(), rel=1e-6)
    return calls, len(whole.steps.dt)


@pytest.mark.parametrize("tied", [False, True])
def test_a_long_sequence_is_walked_once_by_all_threads_to_the_same_score(monkeypatch, tied):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    calls, steps = compare_with_one_walk(monkeypatch, forgets=True, tied=tied)
    lengths = np.concatenate(calls)
    assert lengths.max() <= 700 and lengths[lengths != 200].sum() == steps
    walks = [call for call in calls if set(call) != {200}]
    assert len(walks) > 2 and all(len(call) >= 2 for call in walks[:-1])


def test_a_state_that_never_forgets_is_carried_through_at_twice_the_work_at_most(monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)
    calls, steps = compare_with_one_walk(monkeypatch, forgets=False)
    lengths = np.concatenate(calls)
    assert 1.5 * steps < lengths[lengths != 200].sum() <= 2 * steps


def share_the_walk(rank):
    torch.set_num_threads(1 + rank)  # machines differ
    with ranks.together():
        compare_with_one_walk(pytest.MonkeyPatch(), forgets=False)
        calls, steps = compare_with_one_walk(pytest.MonkeyPatch(), forgets=True)
    lengths = np.concatenate(calls)
    assert lengths[lengths != 200].sum() == pytest.approx(steps / 2, rel=0.15)


def test_two_ranks_share_the_walk(tmp_path):
    check_on_ranks(tmp_path, share_the_walk)
