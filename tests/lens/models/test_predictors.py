from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import torch

from tests.lens.worlds import NODES, team_links, team_tables, trained_lens
from tppnri.lens import read_links, training, trials
from tppnri.lens.models import tgn


@pytest.fixture(params=["dysat", "tgn"])
def fitted(request):
    return trained_lens(request.param)


def rewired_from(links, time):
    return replace(links, targets=np.where(links.times >= time, (links.targets + 1) % NODES, links.targets))


def test_it_learns_the_teams(fitted):
    assert fitted.summary["prediction"][0]["auc"] > 0.75
    assert fitted.summary["inputs"][0]["input"] == "team"


def test_embeddings_do_not_see_the_future(fitted):
    model, links, time = fitted.model, fitted.links, fitted.links.times[500]
    assert torch.equal(model.embed(links, time), model.embed(rewired_from(links, time), time))
    assert not torch.equal(model.embed(links, time), model.embed(rewired_from(links, time - 5), time))


def test_a_few_nodes_get_the_embeddings_that_they_get_among_all(fitted):
    model, time, nodes = fitted.model, fitted.links.times[500], np.array([7, 2])
    for links in (fitted.links, fitted.links[~fitted.links.touching([2])], fitted.links[:0]):
        torch.testing.assert_close(model.embed_nodes(links, time, nodes), model.embed(links, time)[nodes])


def test_tgn_hears_each_nodes_last_contact_of_a_batch(monkeypatch):
    monkeypatch.setattr(tgn, "BATCH", 7)
    contacts, updated = tgn.Contacts(team_links()), {}
    for (start, stop), (last, waits) in zip(pairwise(contacts.bounds), contacts.messages(), strict=True):
        expected = dict(sorted({contacts.nodes[contact]: contact for contact in range(start, stop)}.items()))
        times = {node: contacts.times[contact] for node, contact in expected.items()}
        assert last.tolist() == list(expected.values())
        assert waits.tolist() == [time - updated.get(node, time) for node, time in times.items()]
        updated |= times


def test_dysat_trains_on_embeddings_that_do_not_see_later_snapshots():
    fitted = trained_lens("dysat")
    model, links, edges = fitted.model, fitted.links, fitted.periods.edges
    whole = model(links, model.snapshots(links, edges[-1]))
    for snapshot in range(len(edges) - 1):
        torch.testing.assert_close(whole[:, snapshot], model.embed(links, edges[snapshot + 1]))


def test_tgn_scores_a_link_without_seeing_it_or_its_ties(monkeypatch):
    fitted = trained_lens("tgn")
    monkeypatch.setattr("tppnri.lens.models.tgn.BATCH", 7)
    model, links = fitted.model, fitted.links
    asked = trials.link_trials(links, fitted.periods, fitted.periods.test, 0)
    scores = model.predict(links, asked)
    for time in np.unique(asked.times)[:8]:
        same = model.predict(rewired_from(links, time), asked) == scores
        assert same[asked.times <= time].all() and not same.all()
    monkeypatch.setattr("tppnri.lens.models.tgn.BATCH", 1)
    few = asked.at(np.arange(6))
    np.testing.assert_allclose(model.predict(links, few), trials.score_trials(model, links, few), atol=1e-5)


def test_dysat_learns_from_the_validation_periods_too():
    links, periods = read_links(team_tables()[0], directed=False), trained_lens("dysat").periods
    later, other = links.times >= periods.edges[periods.first_validation], np.random.default_rng(0).permutation(NODES)
    sources, targets = (np.where(later, other[ends], ends) for ends in (links.sources, links.targets))
    regrouped = replace(links, sources=sources, targets=targets)
    asked = trials.period_trials(regrouped, periods, periods.test, 0)
    models = (training.train("dysat", each, periods, 0, 1, lambda done: None)[0] for each in (regrouped, links))
    informed, uninformed = (trials.auc(asked, model.predict(regrouped, asked)) for model in models)
    assert informed > uninformed


def test_training_is_seeded_and_blind_to_the_test_periods(fitted):
    links, periods, name = replace(team_links(), directed=fitted.links.directed), fitted.periods, fitted.model.name
    one, other = (
        training.train(name, each, periods, 3, 1, lambda done: None)
        for each in (links, rewired_from(links, periods.edges[periods.first_test]))
    )
    assert one[1] == other[1]
    torch.testing.assert_close(one[0].state_dict(), other[0].state_dict(), rtol=0, atol=0)
