import numpy as np

from tppnri.inference.pairs import PairValues, every_pair


def test_updates_act_as_on_a_matrix():
    rng, matrix, values = np.random.default_rng(0), np.full((6, 6), 0.5), PairValues(6, 0.5)
    for count in (0, 3, 40, 2):
        source, target, new = *rng.integers(6, size=(2, count)), rng.random(count)
        for one, other, value in zip(source, target, new, strict=True):
            matrix[one, other] = value
        values = values.updated(source, target, new)
        assert (values.at(*every_pair(6)) == matrix).all()
        assert (matrix[values.listed] == values.values).all()
