import io
from types import SimpleNamespace

import matplotlib.pyplot as plt
import pytest

from tests.report.results import FIRST, SECOND, THIRD, chain, made_up
from tppnri import InputError, plots

plt.switch_backend("agg")


@pytest.mark.parametrize("name", plots.__all__)
def test_figures_render_although_a_label_is_broken_mathtext(name):
    picture = io.BytesIO()
    getattr(plots, name)(chain()).savefig(picture, format="png", dpi=40)
    assert plt.imread(io.BytesIO(picture.getvalue()))[..., :3].std() > 0.02
    assert not plt.get_fignums()


def test_the_matrix_has_sources_as_rows():
    axes = plots.matrix(chain()).axes[0]
    first, second = chain().labels_.index(FIRST), chain().labels_.index(SECOND)
    values = axes.images[0].get_array()
    assert values[first, second] > 0.9 > abs(values[second, first])
    assert (axes.get_ylabel(), axes.get_yticklabels()[second].get_text()) == ("source", SECOND)


def test_an_excerpt_of_the_matrix_says_so():
    axes = plots.matrix(SimpleNamespace(findings_=made_up(20_000, 5000, selected=3000))).axes[0]
    assert axes.images[0].get_array().shape == (60, 60) and "60 of 20,000 types" in axes.get_title()


def test_responses_are_in_the_users_units():
    (axes,) = (axes for axes in plots.responses(chain()).axes if axes.get_title() == f"{SECOND} → {THIRD}")
    assert axes.get_xlabel().split()[0] in ("minutes", "hours")
    usual, fitted = axes.lines
    area = (fitted.get_ydata() - usual.get_ydata()[0]).sum() * (fitted.get_xdata()[1] - fitted.get_xdata()[0])
    assert area == pytest.approx(0.4, rel=0.25)


@pytest.mark.parametrize("draw", [plots.graph, plots.responses, plots.training, plots.goodness_of_fit])
def test_what_a_result_lacks_is_named(draw):
    with pytest.raises(InputError, match=" no "):
        draw(SimpleNamespace(findings_=made_up(4, 12, selected=0)))
