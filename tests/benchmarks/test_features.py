"""The table of features, on inputs too tiny for its times to mean anything."""

import time

import pytest

from benchmarks.features import inputs, timing
from benchmarks.features.catalogue import FEATURES
from tppnri import hawkes
from tppnri.cli import main

TINY = inputs.Size("tiny", 1000, 1000, (4, 600, 4), (3, 200, 10), (24, 300))


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return inputs.make_inputs(tmp_path_factory.mktemp("features"), TINY, seed=0)


@pytest.mark.parametrize("feature", [feature for feature in FEATURES if feature.input], ids=lambda each: each.name)
def test_every_feature_runs(tiny, feature):
    given = tiny[feature.input]
    if feature.command:
        assert main(list(map(str, feature.command(given)))) == 0
    feature.call(given)()


def test_a_row_has_four_times_and_names_a_module(tiny):
    chosen = [feature for feature in FEATURES if feature.name in ("`--help`", "Read Parquet")]
    _, help_row, row = (line.split("|")[1:-1] for line in timing.table(chosen, tiny, tiny))
    assert [bool(cell.strip()) for cell in help_row] == [True, False, True, False, False, False, False]
    assert row[1] == " 1,000 rows " and all(float(cell) > 0 for cell in row[2:6])


def test_a_failed_command_is_not_timed():
    with pytest.raises(RuntimeError, match="no such file"):
        timing.time_command(["inspect", "absent.csv"])


def test_time_in_a_library_goes_to_the_module_that_called_it():
    class Slow(hawkes.Exponential):
        def draw_lags(self, count, rng):
            time.sleep(0.05)
            return super().draw_lags(count, rng)

    _, largest = timing.time_call(lambda: hawkes.simulate([[0]], [1], 10, kernel=Slow()))
    assert largest.startswith("`hawkes`")
