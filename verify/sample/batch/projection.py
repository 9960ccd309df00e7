"""The Gauss-Newton step that moves a table onto its constraints."""

import numpy as np

from verify.sample.batch.operations import OPERATION_COST, WorkCounter
from verify.sample.batch.solvers import Array

DIFFERENCE_STEP = 1e-4
_ACTIVE_SET_ITERATIONS = 4
_MAX_RESIDUAL = 1e9
_RIDGE = 1e-12  # relative to the largest entry of the Gram matrix


def solve_bounded_least_squares(
    residuals: Array, start: Array, weights: Array, box: tuple[float, float], work: WorkCounter
) -> Array:
    """Return, per problem, the point of `box` near `start` at which the linearized residuals vanish.

    `residuals[problem, row]` holds the value at `start`, then one per coordinate increased by `DIFFERENCE_STEP`. A
    coordinate moves in proportion to its weight, and is fixed once it reaches the boundary of `box`. It is fixed from
    the start if its increase makes a residual undefined, as that of a terminal reward does at discount 1.
    """
    residuals = residuals[:, residuals.any(axis=(0, 2))]
    is_defined = np.abs(residuals) < _MAX_RESIDUAL
    weights = weights * is_defined[:, :, 1:].all(axis=1)
    residuals = np.where(is_defined, residuals, 0)
    values = residuals[:, :, :1]
    jacobian = (residuals[:, :, 1:] - values) / DIFFERENCE_STEP
    is_underdetermined = jacobian.shape[1] < jacobian.shape[2]  # solve the smaller of the two normal equations
    order = min(jacobian.shape[1:])
    point = start.copy()
    pending = np.arange(len(start) if order else 0)
    for _ in range(_ACTIVE_SET_ITERATIONS):
        if not len(pending):
            break
        scale = np.sqrt(weights[pending])
        scaled = jacobian[pending] * scale[:, None]
        errors = values[pending] + jacobian[pending] @ (point[pending] - start[pending])[:, :, None]
        gram = scaled @ scaled.mT if is_underdetermined else scaled.mT @ scaled
        gram += _RIDGE * (1 + gram.max(axis=(1, 2), keepdims=True)) * np.eye(order)
        step = (
            scaled.mT @ np.linalg.solve(gram, errors)
            if is_underdetermined
            else np.linalg.solve(gram, scaled.mT @ errors)
        )
        moved = point[pending] - scale * step[:, :, 0]
        point[pending] = moved.clip(*box)
        is_outside = np.abs(moved - point[pending]) > 1e-12
        weights[pending] *= ~is_outside
        work.total += 25 * OPERATION_COST + 4 * scaled.size + gram.size * (10 + order)
        pending = pending[is_outside.any(axis=1)]
    return point
