"""The default variant's `fit_seconds` on the paper's exponential benchmark, beside one ADM4 fit at its best setting."""

import time

import numpy as np
import pytest
import torch

from benchmarks.paper import data, measures
from tppnri import TPPNRI
from tppnri.baselines import adm4

pytest.importorskip("tick.hawkes")  # which also keeps its slow import out of the timing


@pytest.fixture(params=[1, 2], ids=["1 thread", "2 threads"])
def threads(request):
    before = torch.get_num_threads()
    torch.set_num_threads(request.param)
    yield request.param
    torch.set_num_threads(before)


def test_default_fit_beside_adm4(benchmark, capsys, threads):
    """The two take turns, so that a busy machine slows both. ADM4 is spared its search, and fits joined sequences."""
    events, truth = data.synthetic("exp", types=100, sequences=2500, draw=0)
    setting, rounds = measures.adm4_at_its_best(events), []

    def both():
        started, cpu_started = time.perf_counter(), time.process_time()
        strength = adm4.solve(events, setting, joined=True).strength
        adm4_seconds, cpu_between = time.perf_counter() - started, time.process_time()
        model = TPPNRI().fit(events)
        cpu_seconds = cpu_between - cpu_started, time.process_time() - cpu_between
        rounds.append((adm4_seconds, model.summary_["fit_seconds"], *cpu_seconds))
        return strength, model.matrix("selected").eq(True).to_numpy()

    strength, selected = benchmark.pedantic(both, rounds=3)
    quality = measures.link_prediction(strength, selected, truth)
    assert min(quality["f1"], quality["own_f1"]) > 0.95  # the time of a wrong answer is of no interest
    adm4_seconds, fit_seconds, adm4_cpu, default_cpu = np.min(rounds, axis=0)
    benchmark.extra_info.update(adm4_seconds=adm4_seconds, fit_seconds=fit_seconds)
    with capsys.disabled():
        print(
            f"\n{threads} thread(s): default {fit_seconds:.2f} s (F1 {quality['own_f1']:.3f}), one ADM4 fit "
            f"{adm4_seconds:.2f} s (F1 {quality['f1']:.3f} at its best cut-off), ratio {fit_seconds / adm4_seconds:.2f}"
            f"; CPU time {default_cpu:.2f} s with the report's evidence, and {adm4_cpu:.2f} s"
        )
