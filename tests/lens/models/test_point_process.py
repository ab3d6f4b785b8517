import numpy as np
import pandas as pd
import pytest

import tppnri
from tests.models import LABELS, hawkes_model, hawkes_table, paper_model
from tppnri import InputError, lens
from tppnri.lens.moment import Moment


def read(table):
    return tppnri.read_events(table, start=0, end=300).relabel(LABELS)


@pytest.mark.parametrize("model", [hawkes_model(inhibition=1.0), paper_model()], ids=["default", "paper"])
def test_score_is_what_one_more_event_does_to_the_target(model):
    table, time, lag = hawkes_table(sequences=1, end=10.0), 10.1, 0.3
    model.record_.fit.pairs["delay"] = lag
    process = lens.PointProcess(model, read(table))
    sources, targets = np.array([0, 1, 2, 1]), np.array([1, 2, 0, 0])
    expected = []
    for source, target in zip(sources, targets, strict=True):
        more = pd.concat([table, pd.DataFrame({"sequence": [0], "time": time, "type": LABELS[source]})])
        present, absent = (model.intensity(read(each), [time + lag]).iloc[0, target] for each in (more, table))
        expected.append(np.log(present / absent))
    np.testing.assert_allclose(Moment(process, process.links, time).scores(sources, targets), expected, atol=1e-5)
    assert np.abs(expected).max() > 0.01


def test_the_lens_works_through_it():
    model, table = hawkes_model(), hawkes_table(sequences=2, end=300.0)
    with pytest.raises(InputError, match="one sequence"):
        lens.PointProcess(model, read(table))
    process = lens.PointProcess(model, read(table), sequence=1)
    fitted = lens.fit(process.links, process)
    assert set(map(tuple, fitted.likely_links(2)[["source", "target"]].to_numpy())) == {("a", "b"), ("b", "c")}
    result = fitted.explain("a", "b")
    assert result.features["attribution"].sum() + result.error == pytest.approx(
        result.logit - result.baseline, abs=1e-3
    )
    assert fitted.explain("b", "a").logit == 0
