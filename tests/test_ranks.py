import os
import signal
import time

import numpy as np
import pandas as pd
import pytest
import torch
import torch.distributed as dist

from tests.models import hawkes_events, quick_model
from tests.processes import check_on_ranks, run_ranks
from tppnri import TPPNRI, FitError, InputError, devices, ranks, training


def exchange(rank):
    with ranks.together():
        assert (ranks.index(), ranks.count(), ranks.index_here(), ranks.count_here()) == (rank, 3, rank, 3)
        strided = (torch.arange(6).reshape(2, 3) * 10**rank).T
        assert ranks.add_up(strided) is strided and strided.T.flatten().tolist() == [0, 111, 222, 333, 444, 555]
        first = ranks.from_first({"a": [np.arange(3), torch.ones(0, 2)], "b": "é"} if rank == 0 else None)
        assert (first["a"][0].tolist(), first["a"][1].shape, first["b"]) == ([0, 1, 2], (0, 2), "é")

        sizes = np.random.default_rng(0).geometric(0.01, 32)
        shares = ranks.from_each(ranks.share(sizes))
        assert sorted(np.concatenate(shares)) == list(range(32))
        assert np.ptp([sizes[share].sum() for share in shares]) < 0.01 * sizes.sum()

        torch.cuda.device_count = lambda: 2
        devices.ops.resolve_backend = lambda backend, *_, **__: backend
        assert devices.choose("paper", "cuda", torch.device("cpu"), 20)[0] == torch.device("cuda", [0, 1, 0][rank])
    assert ranks.count() == 1 and not dist.is_initialized()


def test_three_ranks_exchange_values_and_share_work_and_gpus(tmp_path):
    check_on_ranks(tmp_path, exchange, count=3)


def fall_out_of_step(rank):
    """Also meets several times through one store, as after restarts."""
    with pytest.raises(FitError, match="out of step"), ranks.together():
        ranks.add_up(torch.ones(2 + rank))
    with pytest.raises(FitError, match="out of step"), ranks.together():
        for _ in range(2 + rank):
            ranks.add_up(torch.ones(2))
    with pytest.raises(FitError, match="out of step"), ranks.together():
        if rank:
            ranks.add_up(torch.ones(2))
        ranks.add_up(torch.ones(2))
    with pytest.raises([FitError, KeyError][rank], match=["On rank 1: 'bug'", "bug"][rank]), ranks.together():
        ranks.add_up(torch.ones(2) if rank == 0 else {}["bug"])
    ranks.version = lambda package: f"2.{rank}" if package == "numpy" else f"1.0+build{rank}"
    with pytest.raises(InputError, match=r"version of numpy \(2.0 and 2.1\)"), ranks.together():
        pass


def test_ranks_that_differ_or_fail_end_in_an_error_on_all(tmp_path):
    check_on_ranks(tmp_path, fall_out_of_step)


def work_then_freeze(rank):
    dist.init_process_group("gloo")
    with pytest.raises(FitError, match="silent for 2 s"), ranks.together(timeout=2):
        if rank == 0:
            time.sleep(3)
        print(ranks.add_up(torch.ones(())).item(), flush=True)
        if rank == 1:
            os.kill(os.getpid(), signal.SIGSTOP)
        ranks.add_up(torch.ones(()))


def test_a_busy_rank_is_waited_for_past_the_timeout_but_a_frozen_one_is_not(tmp_path):
    assert run_ranks(tmp_path, work_then_freeze, wait_for=[0])[0] == (0, "2.0\n", "")


def fit_in_a_program_with_its_own_group(rank):
    dist.init_process_group("gloo")
    events = hawkes_events()
    if rank == 0:  # would hang, or fail, if it drew in the other
        assert quick_model().fit(events).summary_["ranks"] == 1
    alone = quick_model(batch_size=5).fit(events)
    if rank == 1:
        training.gather = None  # evidence is for rank 0 to gather
    with ranks.together():
        shared = quick_model(batch_size=5).fit(events)
        with pytest.raises(InputError, match="single process"):
            TPPNRI(method="hawkes").fit(events)
    assert shared.summary_["ranks"] == 2
    pd.testing.assert_frame_equal(shared.matrix("strength"), alone.matrix("strength"), rtol=1e-3, atol=1e-5)
    shared.save("run")
    dist.barrier()


def test_python_shares_a_fit_only_when_asked_and_leaves_the_programs_group_working(tmp_path):
    check_on_ranks(tmp_path, fit_in_a_program_with_its_own_group)
    assert (tmp_path / "0/run/edges.csv").read_text() == (tmp_path / "1/run/edges.csv").read_text()


def test_a_lone_process_may_enter_too():
    with ranks.together():
        assert ranks.count() == 1 and ranks.add_up(torch.ones(())) == 1
