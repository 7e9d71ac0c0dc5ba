import numpy as np
import pytest
from numpy.testing import assert_array_equal

from briskit._engines.argmax import best_classes


@pytest.mark.parametrize("n_rows", [10, 300_001])
def test_first_of_the_highest_scores_wins(n_rows):
    scores = np.random.default_rng(0).integers(3, size=(n_rows, 4)).astype(float)
    classes = np.array(list("abcd"))
    assert_array_equal(best_classes(classes, scores), classes[scores.argmax(axis=1)])
