import numpy as np
import pandas as pd
import pytest
import torch

import tppnri
from tests.inference.default.worlds import cascade, edges, fit, silenced
from tests.processes import check_on_ranks
from tppnri import ranks
from tppnri.inference.default import candidates
from tppnri.inference.default.intensity import Intensity
from tppnri.inference.default.newton import expand
from tppnri.inference.default.observations import Observations
from tppnri.inference.default.timescales import Timescales
from tppnri.inference.options import FitOptions
from tppnri.ops.traces import Candidates

CHAIN = 0.5 * np.eye(12, k=1)


def compare_gradients(rank):
    table = cascade(np.random.default_rng(0), CHAIN, np.tile(np.geomspace(0.2, 0.02, 12), (4, 1)), 300)
    events = tppnri.read_events(table, start=0, end=300)
    timescales = Timescales(events, None)

    def newton_model():
        data = Observations(events, timescales, FitOptions.with_nothing_known(12))
        shapes = timescales.exponentials[8].expand(144, -1)
        local = expand(
            Intensity.constant(data).with_better_base(),
            False,
            Candidates.for_each(torch.arange(12).expand(12, 12)),
            shapes,
        )
        return len(data.events.target), local

    held_alone, alone = newton_model()
    with ranks.together():
        held, shared = newton_model()
    assert held == pytest.approx(held_alone / 2, rel=0.03)
    assert alone.gradient.abs().min() > 0
    rounding = 1e-6 * float(alone.exposure.max())  # the gradient is a sum of float32 traces less their exposure
    torch.testing.assert_close(shared, alone, rtol=1e-5, atol=rounding)


def test_two_ranks_hold_half_the_events_each_and_get_the_gradient_of_one(tmp_path):
    check_on_ranks(tmp_path, compare_gradients)


def compare_fits(rank, world):
    rng = np.random.default_rng(0)
    if world == "screened":
        candidates.MOST_DENSE_TYPES = 1
        table = cascade(rng, CHAIN, np.full((3, 12), 0.05), 2000)
    else:  # with fewer types than ranks
        table = silenced(rng, [0.3, 0.3], 2000, source=0, target=1, pause=1)
    alone = fit(table, 2000)
    with ranks.together():
        shared = fit(table, 2000)
    assert alone.edges()["selected"].any()
    pd.testing.assert_frame_equal(edges(shared).sort_index(), edges(alone).sort_index(), rtol=1e-4)


@pytest.mark.parametrize(("world", "count"), [("screened", 2), ("inhibited", 3)])
def test_ranks_find_what_one_process_finds(tmp_path, world, count):
    check_on_ranks(tmp_path, compare_fits, world, count=count, OMP_NUM_THREADS=1)
