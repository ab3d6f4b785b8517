import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from tests.lens.worlds import NODES, team_links, team_tables
from tppnri import InputError, lens
from tppnri.lens import baselines, periods, trials
from tppnri.lens.experiments import references


def test_row_order_and_file_layout_do_not_matter(tmp_path):
    table, attributes = team_tables()
    table.sample(frac=1, random_state=0).to_csv(tmp_path / "links.txt", sep=" ", header=False, index=False)
    read = lens.read_links(tmp_path / "links.txt", attributes[::-1], source=0, target=1, time=2)
    expected = table.sort_values(["time", "source", "target"])
    np.testing.assert_array_equal(np.column_stack([read.sources, read.targets, read.times]), expected)
    assert read.attributes.inputs == ["noise", "team"]
    red = read.attributes.values[:, read.attributes.columns.index("team: red")] > 0
    assert red.tolist() == (attributes["team"] == "red").tolist()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda links, nodes: (links[:0], nodes), "no links"),
        (lambda links, nodes: (links.assign(weight=0), nodes), "above 0"),
        (lambda links, nodes: (links, nodes[1:]), "'0' have links, but no attributes"),
        (lambda links, nodes: (links, pd.concat([nodes, nodes])), "same node"),
        (lambda links, nodes: (links, nodes.drop(columns="node")), "column named node"),
        (lambda links, nodes: (links, nodes.assign(age=["n/a", *map(str, range(1, NODES))])), "'n/a'"),
        (lambda links, nodes: (links.assign(time=links["time"] % 3), nodes), "too few"),
        (lambda links, nodes: (links.assign(target=links["source"]), nodes), "too few"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(InputError, match=message):
        lens.fit(lens.read_links(*change(*team_tables())))


def test_sampled_pairs_stand_for_all(monkeypatch):
    links = team_links()
    cut = periods.snapshots(links)
    everything = trials.period_trials(links, cut, cut.test, 0)
    assert len(everything.times) == len(cut.test) * NODES * (NODES - 1)
    monkeypatch.setattr(trials, "MOST_PAIRS", 50)
    sampled = trials.period_trials(links, cut, cut.test, 0)
    assert np.bincount(sampled.linked, sampled.weights) == pytest.approx(np.bincount(everything.linked))


@pytest.mark.parametrize("make", [trials.period_trials, trials.link_trials])
def test_edge_bank_knows_the_past_alone(make):
    links = team_links()
    cut = periods.snapshots(links)
    asked, historical = (make(links, cut, cut.test, 0, kind) for kind in (False, True))
    seen = [
        ((links.sources == s) & (links.targets == t) & (links.times < time)).any()
        for s, t, time, *_ in zip(*asked, strict=True)
    ]
    assert baselines.edge_bank(links, asked).tolist() == seen
    assert trials.auc(asked, np.array(seen)) == pytest.approx(roc_auc_score(asked.linked, seen))
    assert baselines.edge_bank(links, historical)[~historical.linked].all()


def test_decayed_counts_by_hand():
    links = lens.read_links(pd.DataFrame({"source": [0, 1, 2, 0], "target": [1, 0, 1, 2], "time": [0, 1, 1, 2]}))
    asked = trials.Trials(np.array([0, 0]), np.array([1, 2]), np.array([2.0, 2.0]), None, None)
    terms = baselines.counts_and_paths(links, periods.Periods(np.arange(4.0), 1, 2), asked, 0.5)
    np.testing.assert_allclose(terms, [[np.log(2.5), 0], [0, np.log(2.5) * np.log(2)]], rtol=1e-6)


def test_each_world_has_only_its_own_cause():
    upper = np.triu_indices(100, 1)
    for world, expected in {"community": [True, False], "location": [False, True], "neither": [False, False]}.items():
        drawn = lens.simulate_checkins(world)
        member, place = (drawn.attributes.filter(like=name).to_numpy() for name in ("community", "location"))
        causes = (member @ member.T)[upper], -np.linalg.norm(place[:, None] - place, axis=2)[upper]
        counts = np.zeros((100, 100))
        np.add.at(counts, (drawn.links["source"], drawn.links["target"]), 1)
        assert [abs(np.corrcoef(cause, counts[upper])[0, 1]) > 0.1 for cause in causes] == expected
    found = references(lens.simulate_checkins(), 0)
    assert found["true_rates"] > found["past_counts"] > 0.75
