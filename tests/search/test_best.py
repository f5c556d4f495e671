import numpy as np
import pytest
from keras import ops

from kseq.search.base import IMPOSSIBLE
from kseq.search.top_k import top_k_flat
from tests.helpers import normal


@pytest.mark.parametrize(("width", "count"), [(10, 3), (256, 1), (2048, 8), (5003, 8)])
def test_the_best_are_those_of_a_full_sort(width, count):
    scores = normal(4, width)
    scores[1, -count:] += 9  # All in the last block, which may be a partial one.
    scores[2, 1:] = IMPOSSIBLE
    scores[3] = 2 * IMPOSSIBLE
    values, places = map(ops.convert_to_numpy, top_k_flat(ops.array(scores), count))
    np.testing.assert_array_equal(values, -np.sort(-scores)[:, :count])
    np.testing.assert_array_equal(scores.ravel()[places], values.ravel())
    assert len(set(places)) == 4 * count
    np.testing.assert_array_equal(places // width, np.repeat(range(4), count))
