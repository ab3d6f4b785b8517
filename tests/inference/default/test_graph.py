import numpy as np
import pandas as pd
import pytest

from tests.inference.default.worlds import cascade, edges, fit, selected, silenced, true_edges

CHAIN = 0.5 * np.eye(5, k=1)


def self_exciting(types):
    return np.diag(np.linspace(0.2, 0.5, types))


@pytest.mark.parametrize("seed", [0, 1])
def test_types_that_excite_only_themselves_have_no_edges(seed):
    model = fit(cascade(np.random.default_rng(seed), self_exciting(12), np.full((200, 12), 0.05), 30), 30)
    assert not selected(model)
    assert edges(model)["probability"].sum() < 1


def test_one_edge_among_many_pairs():
    weights = self_exciting(15)
    weights[3, 7] = 0.4
    assert selected(fit(cascade(np.random.default_rng(0), weights, np.full((200, 15), 0.04), 30), 30)) == {(3, 7)}


@pytest.mark.parametrize(("sequences", "end"), [(1, 900), (1, 20_000), (2000, 5)])
def test_direction_between_two_types(sequences, end):
    table = cascade(np.random.default_rng(0), np.array([[0.2, 0.5], [0, 0.2]]), np.full((sequences, 2), 0.07), end)
    assert selected(fit(table, end)) == {(0, 1)}


def test_two_types_that_drive_each_other():
    table = cascade(np.random.default_rng(0), np.array([[0.4, 0.2], [0.2, 0.4]]), np.full((1, 2), 0.8), 2000)
    model = fit(table, 2000)
    assert selected(model) == {(0, 1), (1, 0)}
    assert "complete_graph" in [warning["code"] for warning in model.summary_["warnings"]]


@pytest.mark.parametrize("types", [2, 4])
def test_office_hours_are_not_edges_among_few_types(types):
    rng = np.random.default_rng(0)
    table = cascade(rng, np.zeros((types, types)), np.full((1, types), 3.0), 24 * 30)
    by_day = (table["time"] % 24).between(9, 17) | (rng.random(len(table)) < 0.03)
    assert not selected(fit(table[by_day], 24 * 30))


def test_inhibition_is_an_edge_with_a_negative_strength():
    model = fit(silenced(np.random.default_rng(0), [0.1, 0.4, 0.2], 10_000, 0, 1, pause=1.0), 10_000)
    assert selected(model) == {(0, 1)}
    # One more source event silences the target for a time of 1, unless another does so already.
    assert edges(model).loc[(0, 1), "strength"] == pytest.approx(-0.4 * np.exp(-0.1), rel=0.2)
    assert edges(model).loc[(0, 1), "delay"] == pytest.approx(0.5, rel=0.5)


def test_tied_times_give_no_reverse_edges_and_rows_may_come_in_any_order():
    table = cascade(np.random.default_rng(0), CHAIN, np.full((200, 5), 0.08), 30)
    table["time"] = (table["time"] * 5).astype(int)
    model = fit(table, 150)
    assert selected(model) == true_edges(CHAIN)
    assert fit(table.iloc[::-1], 150).edges().equals(model.edges())
    assert selected(fit(table, 150, seed=1)) == true_edges(CHAIN)


def test_a_delayed_chain_has_no_shortcuts():
    rng = np.random.default_rng(0)
    table = cascade(rng, CHAIN, np.full((200, 5), 0.08), 30, lambda source, _: rng.gamma(6, 0.1, len(source)))
    assert selected(fit(table, 30)) == true_edges(CHAIN)


def test_sharing_a_device_is_not_an_edge():
    rng, weights = np.random.default_rng(0), 0.2 * np.eye(6)
    weights[0, 1] = 0.3
    rates = rng.lognormal(-3.5, 1.2, (2, 6))[np.arange(20) % 2]
    table = cascade(rng, weights, rates, 1000)
    model = fit(table, 1000)
    assert selected(model) == {(0, 1)}
    fitted = model.record_.fit
    own = fitted.log_base_of([str(device) for device in range(20)]).exp().numpy() / fitted.time_unit
    assert np.median(np.abs(np.log(own / rates))) < 0.2
    seen, unseen = (model.score(table.assign(sequence=table["sequence"] + by)) for by in (0, 100))
    assert seen > unseen > seen - 1


def test_sharing_a_make_is_not_an_edge_when_sequences_are_brief():
    rng, weights = np.random.default_rng(0), 0.2 * np.eye(10)
    weights[0, 1] = 0.3
    rates = rng.lognormal(-3.3, 1.2, (3, 10))[np.arange(1500) % 3]
    assert selected(fit(cascade(rng, weights, rates, 10), 10)) == {(0, 1)}


def test_a_shared_rhythm_is_not_an_edge():
    rng = np.random.default_rng(0)
    table = cascade(rng, np.zeros((10, 10)), np.full((1, 10), 0.2), 30_000)
    model = fit(table[rng.random(len(table)) < 0.5 + 0.48 * np.sin(table["time"] / 16)], 30_000)
    assert not selected(model)
    assert "shared_activity" in [warning["code"] for warning in model.summary_["warnings"]]


def test_events_logged_in_batches_are_not_more_evidence():
    rng = np.random.default_rng(0)
    table = cascade(rng, np.zeros((8, 8)), np.full((1, 8), 0.05), 5000)
    table = table.assign(time=(table["time"] * 20).astype(int)).iloc[np.arange(len(table)).repeat(6)]
    assert not selected(fit(table, 100_000))


def test_small_data_gives_uncertain_edges_rather_than_wrong_ones():
    tables = [cascade(np.random.default_rng(seed), 0.25 * CHAIN, np.full((1, 5), 0.1), 400) for seed in range(8)]
    models = [fit(table, 400) for table in tables]
    false = pd.concat(
        [edges(model).query("selected").drop(list(true_edges(CHAIN)), errors="ignore") for model in models]
    )
    assert len(false) < 0.05 * 16 * len(models)
    assert (false["probability"] < 0.9).all()
    doubtful = [edges(model).loc[sorted(true_edges(CHAIN)), "probability"].between(0.02, 0.98) for model in models]
    assert np.mean(doubtful) > 0.5


def test_a_type_with_too_few_events_is_marked():
    table = cascade(np.random.default_rng(0), np.zeros((3, 3)), np.array([[0.2, 0.2, 0.002]]), 2000)
    status = edges(fit(table, 2000))["status"]
    assert {pair for pair in status.index if status[pair] == "too_few_events"} == {(0, 2), (1, 2), (2, 0), (2, 1)}


def test_a_pinned_edge_gets_a_strength_and_a_pinned_non_edge_none():
    table = cascade(np.random.default_rng(0), CHAIN, np.full((1, 5), 0.08), 4000)
    model = fit(table, 4000, known={("0", "1"): False, ("1", "2"): True})
    assert edges(model).loc[(1, 2), "strength"] == pytest.approx(0.5, rel=0.2)
    assert not model.record_.fit.weights.to_dense().response[0, 1].any()


def test_the_reference_finds_what_the_kernels_find():
    table = cascade(np.random.default_rng(0), CHAIN[:3, :3], np.full((3, 3), 0.08), 600)
    fused, reference = (edges(fit(table, 600, backend=backend)).sort_index() for backend in ("cpu", "reference"))
    np.testing.assert_allclose(fused[["probability", "strength"]], reference[["probability", "strength"]], atol=1e-3)
