import numpy as np
import pytest
import torch

from tests.baselines.helpers import BASE_RATE, DECAY, STRENGTH, direct_log_likelihood, fitted, one_way_table, read
from tppnri import TPPNRI, Events, InputError
from tppnri.baselines.attention.batches import batches
from tppnri.baselines.attention.network import AttentionRNN

TIMES, TYPES = [0.5, 0.9, 2.0], [1, 0, 1]


@pytest.fixture
def network():
    torch.manual_seed(0)
    return AttentionRNN(2, 8).requires_grad_(False)


def terms(network, times, types, end):
    events = Events.from_arrays(times, types, 2, start=0.0, end=end, tick=0)
    return network(next(batches(events.steps())))


def test_the_integral_is_that_of_the_intensity(network):
    """Each further sequence reads the intensity with a last event at another time."""
    nodes, weights = np.polynomial.legendre.leggauss(20)
    integral = terms(network, [TIMES], [TYPES], 4.0)[1][-1]
    for kind in (0, 1):
        probed = terms(network, [[*TIMES, 3 + node] for node in nodes], [[*TYPES, kind]] * len(nodes), 4.0)[0]
        assert float(integral[kind]) == pytest.approx(probed[3::4].exp().numpy() @ weights, rel=1e-5)


def test_an_event_sees_neither_itself_nor_later_events_nor_other_sequences(network):
    log_intensity, integral = terms(network, [TIMES], [TYPES], 4.0)
    changed = terms(network, [[0.5, 0.9, 2.0, 2.1, 3.0], [0.1]], [[1, 0, 0, 1, 1], [0]], 4.0)
    torch.testing.assert_close(changed[0][:2], log_intensity[:2])
    torch.testing.assert_close(changed[1][:3], integral[:3])


def test_scores_nearly_as_well_as_the_true_model_and_no_better():
    later, strength = read(one_way_table(200, seed=1)), np.zeros((4, 4))
    strength[1, 3] = STRENGTH
    best = direct_log_likelihood(later, strength, np.full(4, BASE_RATE), 1 / DECAY)
    result = fitted("attention").goodness_of_fit(later)
    assert result.log_likelihood == pytest.approx(fitted("attention").score(later))
    assert best - 0.03 < result.log_likelihood < best + 0.003
    assert result.types["expected"].to_numpy() == pytest.approx(later.counts, rel=0.15)


def test_refuses_a_tie_too_large_to_attend_to():
    times = np.append(np.arange(50.0), np.full(700, 7.0))
    with pytest.raises(InputError, match="share a time"):
        TPPNRI(method="attention").fit(Events.from_arrays([times], [np.arange(750) % 2], start=0, end=50))
