import numpy as np
import pytest
from scipy import integrate, sparse, stats

from tppnri import hawkes
from tppnri.errors import FitError, InputError

WEIGHTS = np.array([[0.2, 0.5, 0.0], [0.0, 0.0, 0.3], [0.0, 0.0, 0.0]])


def test_long_run_rates_match_theory():
    base_rates = np.array([1.0, 0.2, 0.0])
    events = hawkes.simulate(WEIGHTS, base_rates, 2000, sequences=20, seed=1).events
    expected = np.linalg.solve(np.eye(3) - WEIGHTS.T, base_rates)
    assert np.bincount(events["type"]) / 40_000 == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize(
    ("kernel", "integral"),
    [
        (hawkes.Exponential(2.0), lambda lag: 1 - np.exp(-2 * lag)),
        (hawkes.PowerLaw(0.8, 2.5), lambda lag: (0.8**-1.5 - (0.8 + lag) ** -1.5) / 1.5),
    ],
)
def test_times_rescaled_by_the_stated_intensity_are_poisson(kernel, integral):
    base_rates = np.array([0.5, 0.1, 0.05])
    events = hawkes.simulate(WEIGHTS, base_rates, 1500, kernel=kernel, seed=2).events
    time, kind = events["time"].to_numpy(), events["type"].to_numpy()
    for target in range(3):
        at = time[kind == target]
        compensator = base_rates[target] * at + integral(np.maximum(at[:, None] - time, 0)) @ WEIGHTS[kind, target]
        assert stats.kstest(np.diff(compensator), "expon").pvalue > 0.01


def test_power_law_mass_is_its_integral():
    assert hawkes.PowerLaw(0.5, 3.0).mass == pytest.approx(integrate.quad(lambda t: (0.5 + t) ** -3, 0, np.inf)[0])


def test_rows_are_causes():
    simulation = hawkes.simulate([[0, 0.9], [0, 0]], [1.0, 0.0], 100)
    assert simulation.truth().to_numpy().tolist() == [[0, 1]]
    assert (simulation.events["type"] == 1).sum() > 50


@pytest.mark.parametrize("form", [sparse.coo_array, sparse.csc_matrix])
def test_sparse_weights_give_the_draws_of_dense_ones(form):
    dense, thin = (hawkes.simulate(w, [1.0, 0.2, 0.1], 200, sequences=3) for w in (WEIGHTS, form(WEIGHTS)))
    assert thin.events.equals(dense.events)
    assert thin.truth().to_numpy().tolist() == [[0, 1], [1, 2]]


def test_a_ring_too_large_for_a_dense_matrix():
    types = np.arange(200_000)
    ring = sparse.coo_array((np.full(len(types), 0.5), (types, np.roll(types, -1))))
    drawn = hawkes.simulate(ring, np.full(len(types), 0.1), 5)
    kind, caused = drawn.events["type"].to_numpy(), drawn.parents >= 0
    assert caused.sum() > 50_000
    assert (kind[caused] == (kind[drawn.parents[caused]] + 1) % len(types)).all()


def test_events_are_in_order_and_a_cause_comes_first_even_at_the_same_time():
    drawn = hawkes.simulate([[0.7]], [1.0], 100, sequences=300, kernel=hawkes.Exponential(1e30))
    assert drawn.events.set_index(["sequence", "time"]).index.is_monotonic_increasing
    assert (drawn.parents < np.arange(len(drawn.events))).all()


def test_the_benchmark_has_the_papers_size_and_structure():
    simulation = hawkes.paper_benchmark("mix", sequences=50)
    assert np.abs(np.linalg.eigvals(simulation.weights)).max() == pytest.approx(0.8)
    assert len(simulation.truth()) == 10 * 100 + 18 * 100 - 100  # ten diagonal blocks and their neighbours
    assert simulation.events["time"].between(0, 20).all()
    # The size moves with the draw of the base rates, and the paper's counts include events that we drop.
    draws = (hawkes.paper_benchmark("mix", sequences=250, seed=seed).events for seed in range(10))
    counts = sum(np.bincount(events["sequence"] // 250) for events in draws)
    assert counts == pytest.approx([220_235, 155_825], rel=0.2)


def test_a_benchmark_beyond_any_memory_is_refused():
    with pytest.raises(InputError, match="fewer types"):
        hawkes.paper_benchmark(types=10**7)


def test_a_runaway_stops():
    with pytest.raises(FitError, match="spectral radius"):
        hawkes.simulate([[2.0]], [1.0], 1000, max_events=100_000)


@pytest.mark.parametrize(
    ("weights", "base_rates", "end"),
    [([[0.1]], [1, 1], 1), ([[-0.1]], [1], 1), ([[0.1]], [np.nan], 1), ([[0]], [1], 0)],
)
def test_bad_processes_are_refused(weights, base_rates, end):
    with pytest.raises(InputError):
        hawkes.simulate(weights, base_rates, end)
