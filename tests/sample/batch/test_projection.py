import numpy as np
import pytest

from verify.sample.batch.operations import WorkCounter
from verify.sample.batch.projection import DIFFERENCE_STEP, solve_bounded_least_squares


@pytest.mark.parametrize("undefined", [np.nan, np.inf, -1e12])
def test_coordinate_whose_increase_is_undefined_stays_fixed(undefined):
    residuals = np.array([[[3, 3 + DIFFERENCE_STEP, undefined]]])
    point = solve_bounded_least_squares(residuals, np.array([[5.0, 0]]), np.ones((1, 2)), (-10, 10), WorkCounter())
    assert point == pytest.approx(np.array([[2, 0]]))
