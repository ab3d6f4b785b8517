import pandas as pd
import pytest

from tests.lens.worlds import reader_lens, trained_lens
from tests.models import hawkes_model
from tppnri import InputError, lens


@pytest.mark.parametrize("model", ["dysat", "tgn"])
def test_a_loaded_lens_explains_alike(model, tmp_path):
    lens.save(trained_lens(model), tmp_path)
    before, after = (each.explain(0, 3) for each in (trained_lens(model), lens.load(tmp_path)))
    assert before.probability == after.probability
    assert before.neighbourhood.removal == after.neighbourhood.removal
    pd.testing.assert_frame_equal(before.diagram, after.diagram)


def test_a_lens_and_a_fit_never_replace_each_other(tmp_path):
    lens.save(trained_lens("dysat"), tmp_path / "lens")
    hawkes_model().save(tmp_path / "fit")
    with pytest.raises(InputError, match="no earlier result"):
        lens.save(trained_lens("dysat"), tmp_path / "fit")
    with pytest.raises(InputError, match="no earlier result"):
        hawkes_model().save(tmp_path / "lens")
    with pytest.raises(InputError, match="There is no lens"):
        lens.load(tmp_path / "fit")


def test_code_is_not_saved(tmp_path):
    with pytest.raises(InputError, match="runs no code"):
        lens.save(reader_lens(), tmp_path)
