"""The float solver for small systems, which needs no SciPy."""

from collections.abc import Callable

import numpy as np

from verify.mdp.integer_arrays import Floats, Indices

type FloatSolver = Callable[[Floats], Floats]


def build_dense_solver(rows: Indices, columns: Indices, entries: Floats, size: int) -> FloatSolver:
    """Invert the matrix with these `entries`, of which repeated ones add up. Raises RuntimeError if it is singular.

    The transpose is factorised, as it needs no pivoting, so that small values keep their relative accuracy.
    """
    try:
        return np.linalg.inv(np.bincount(columns * size + rows, entries, size**2).reshape(size, size)).T.dot
    except np.linalg.LinAlgError as error:
        raise RuntimeError("The matrix is singular in floats.") from error
