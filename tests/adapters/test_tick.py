import pickle

import numpy as np
import pytest
from tick.hawkes import HawkesExpKern, SimuHawkesExpKernels

from tppnri.adapters.tick import HawkesTPPNRI
from tppnri.errors import InputError

NODES, DECAY, END = 12, 2.0, 1000.0
BASELINE = np.linspace(0.2, 0.5, NODES)
ADJACENCY = np.zeros((NODES, NODES))
ADJACENCY[10, 2], ADJACENCY[1, 11], ADJACENCY[3, 3] = 0.6, 0.4, 0.3  # node 2 drives node 10, and so on


def simulate(seed, end=END):
    process = SimuHawkesExpKernels(ADJACENCY, DECAY, baseline=BASELINE, end_time=end, seed=seed, verbose=False)
    process.simulate()
    return process.timestamps


@pytest.fixture(scope="module")
def training():
    return [simulate(seed) for seed in range(1, 5)]


@pytest.fixture(scope="module")
def learner(training):
    return HawkesTPPNRI(seed=0).fit(training, END)


def test_it_recovers_what_tick_simulated_in_ticks_orientation(learner):
    between = ~np.eye(NODES, dtype=bool)
    assert learner.n_nodes == NODES
    assert ((learner.adjacency != 0) == (ADJACENCY != 0))[between].all()
    assert learner.get_kernel_norms() == pytest.approx(ADJACENCY, abs=0.08)
    assert learner.baseline == pytest.approx(BASELINE, abs=0.05)


def test_the_score_is_near_the_true_models_less_ticks_constant(learner):
    new = [simulate(seed) for seed in (11, 12)]
    end_times = np.full(2, END)
    ticks = HawkesExpKern(DECAY, gofit="likelihood").score(new, end_times, baseline=BASELINE, adjacency=ADJACENCY)
    constant = NODES * end_times.sum() / sum(len(times) for realisation in new for times in realisation)
    assert learner.score(new, end_times) == pytest.approx(ticks - constant, abs=0.005)


def test_one_realisation_ends_at_its_last_event_unless_told_otherwise(learner):
    new = simulate(13, end=50.0)
    last = max(times.max() for times in new)
    assert learner.score(new) == learner.score([new], np.array([last]))
    assert learner.score(new, 100.0) < learner.score(new) - 0.5


def test_new_realisations_do_not_inherit_the_base_rates_of_trained_ones(training):
    uneven = [training[0], [times[::8] for times in training[1]]]
    learner = HawkesTPPNRI().fit(uneven, END)
    assert learner.score(uneven, END) == pytest.approx(learner.score(uneven[::-1], END))
    assert pickle.loads(pickle.dumps(learner)).score() > learner.score(uneven, END)


def test_mistakes_are_named(learner, training):
    with pytest.raises(InputError, match="have 3 nodes, but the learner was fitted on 12"):
        learner.score(training[0][:3])
    with pytest.raises(InputError, match="Give both"):
        learner.score(end_times=END)
    with pytest.raises(InputError, match="no parameter 'decay'"):
        HawkesTPPNRI(decay=1.0)
    with pytest.raises(InputError, match="not fitted"):
        HawkesTPPNRI().score()
