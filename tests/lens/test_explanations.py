import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from tests.lens.worlds import TeamReader, reader_lens, team_links, team_tables, trained_lens
from tppnri import InputError, lens
from tppnri.lens import neighbourhoods
from tppnri.lens.dictionary import fit_dictionary
from tppnri.lens.moment import Moment
from tppnri.lens.trials import Trials


@pytest.mark.parametrize("model", ["dysat", "tgn"])
def test_attributions_add_up_to_the_change_in_the_score(model):
    fitted = trained_lens(model)
    embeddings, mean = fitted.model.embed(fitted.links, 400.0), fitted.calibration.dictionary.mean
    for source, target in ((0, 3), (5, 1)):
        change = float(fitted.model.score(embeddings[source], embeddings[target]) - fitted.model.score(mean, mean))
        result = fitted.explain(source, target, time=400)
        sums = [table["attribution"].sum() for table in (result.features, result.neurons, result.inputs)]
        assert [sums[0] + result.error, *sums[1:]] == pytest.approx([change] * 3, abs=1e-4)
        assert result.kept["neurons"][-1] == pytest.approx(1, abs=1e-4)


def test_a_known_mechanism_is_traced_from_input_to_link():
    fitted = reader_lens()
    assert {row["input"]: row["share"] for row in fitted.summary["inputs"]} == pytest.approx(
        {"team": 1, "noise": 0, "past links": 0}, abs=1e-5
    )
    result = fitted.explain(0, 3)
    assert result.features["description"][0].startswith("team: ")
    inputs = result.diagram.query("kind == 'input'")
    assert set(inputs["cause"]) == {"team"} and inputs["confirmed"].all()
    assert result.probability == pytest.approx(0.4, abs=0.08)  # 90 links a period fall on 168 pairs of team-mates
    assert result.neighbourhood.close and not fitted.explain(0, 1).neighbourhood.close


def test_a_neighbourhood_that_the_model_ignores_fails():
    fitted = reader_lens()
    found = fitted.explain(0, 3).neighbourhood
    assert set(found.members["node"]) == {str(node) for node in range(6, 24, 3)}
    assert not found.passed and "not a cause" in found.verdict
    assert [warning["code"] for warning in fitted.summary["warnings"]] == ["weak_neighbourhoods"]


def test_a_neighbourhood_that_the_model_uses_passes():
    class Broker(TeamReader):
        """Nodes 0, 3 and 6 sit together, the further out the more links 6 has."""

        def embed(self, links, time):
            return (
                torch.isin(torch.arange(len(links.nodes)), torch.tensor([0, 3, 6]))[:, None]
                * links.touching([6]).sum()
                / 100
            )

    probe = neighbourhoods.Probe(Moment(Broker(), team_links(), 600), 0, 3)
    removal = neighbourhoods.remove(probe, 0.1, 5, np.random.default_rng(0))
    assert removal.links == (team_tables()[0][["source", "target"]] == 6).any(axis=1).sum()
    assert removal.change == pytest.approx(-np.tanh((removal.links / 100) ** 2))
    assert neighbourhoods.ratio([removal]) > 2


def test_the_random_set_matches_in_size_and_in_links_of_the_ends():
    rng = np.random.default_rng(0)
    removed, touches = rng.random((2, 500)) < 0.3
    chosen = neighbourhoods.matched_set(removed, touches, rng)
    assert chosen.sum() == removed.sum() and (chosen & touches).sum() == (removed & touches).sum()
    assert (chosen & removed).sum() < removed.sum() / 2


def test_tau_parts_links_from_other_pairs():
    trials = Trials(None, None, None, np.array([True, True, False, False]), np.ones(4))
    assert 2 < neighbourhoods.choose_tau(trials, np.array([1.0, 2.0, 3.0, 4.0])) < 3


def test_where_nothing_matters_the_lens_says_so():
    fitted = lens.fit(team_links(within=0), TeamReader())
    assert not fitted.summary["inputs"]
    assert fitted.explain(0, 3).warnings[0]["code"] == "no_signal"


def test_the_autoencoder_finds_planted_directions():
    generator = torch.Generator().manual_seed(0)
    directions = torch.nn.functional.normalize(torch.randn(12, 24, generator=generator))
    sizes = torch.rand(2000, 12, generator=generator)
    embeddings = 50 + 100 * (sizes * (sizes >= sizes.topk(2).values[:, -1:])) @ directions
    dictionary = fit_dictionary(embeddings, 80, 0)
    assert dictionary.variance_explained(embeddings) > 0.9
    assert (directions @ dictionary.decoder.T).amax(1).median() > 0.85
    assert (dictionary.encode(embeddings) > 0).sum(1).max() == 4


def test_many_inputs_still_add_up():
    links, attributes = team_tables()
    extra = pd.DataFrame(np.random.default_rng(0).normal(size=(len(attributes), 5))).add_prefix("more")
    moment, pair = Moment(TeamReader(), lens.read_links(links, attributes.join(extra)), 600), np.array([[0], [3]])
    parts = moment.split_by_input(lambda embeddings: moment.scores(*pair, embeddings), 0.0)[:, 0]
    assert parts == pytest.approx([*[0] * 6, moment.scores(*pair).item(), 0], abs=1e-6)


@pytest.mark.parametrize(
    ("method", "broken", "message"),
    [
        ("embed", lambda links, time: torch.zeros(3, 2), "one row for each"),
        ("score", lambda sources, targets, query: sources * targets, "one finite number per pair"),
        ("score", lambda sources, targets, query: (sources * targets).sum(-1).detach(), "no gradient"),
    ],
)
def test_a_model_that_breaks_the_protocol_is_told_how(method, broken, message):
    model = TeamReader()
    setattr(model, method, broken)
    with pytest.raises(InputError, match=message):
        lens.fit(team_links(), model)


def test_the_example_runs(monkeypatch, tmp_path):
    monkeypatch.setattr("sys.argv", ["own_model.py", str(tmp_path / "page.html")])
    names = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "own_model.py"))
    assert names["fitted"].summary["auc"] > 0.7
    assert "SharedPartners" in (tmp_path / "page.html").read_text()
