"""Float solvers for recursive equations. Leading axes index the unknowns; trailing axes index the instances."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]

_MAX_POLICY_ITERATIONS = 12
_MAX_NEWTON_ITERATIONS = 8
_MAX_VALUE = 1e8  # a larger magnitude means that the total reward diverges
_MAX_ROUNDING_ERROR = 1e-13
_RELATIVE_TOLERANCE = 1e-11
_DIFFERENCE_STEP = 1e-4


def solve_linear_systems(matrix: Array, vector: Array) -> Array:
    """Solve `x = vector + matrix @ x`. The contraction makes `I - matrix` diagonally dominant, so no pivot search."""
    size = len(vector)
    system = np.empty((size, size + 1, *vector.shape[1:]))
    np.negative(matrix, out=system[:, :size])
    system[:, size] = vector
    system.reshape(size * (size + 1), -1)[:: size + 2] += 1  # the diagonal
    for k in range(size):
        system[k, k + 1 :] /= system[k, k]
        system[k + 1 :, k + 1 :] -= system[k + 1 :, k, None] * system[k, k + 1 :]
    solution = system[:, size]
    for k in range(size - 1, 0, -1):
        solution[:k] -= system[:k, k] * solution[k]
    return solution


def solve_bellman_equations(rewards: Array, matrices: Array, *, may_diverge: bool) -> tuple[Array, int]:
    """Return the optimal values, NaN where they diverge, and the number of policy iterations.

    `rewards[a, s]` is -inf for a disabled action. `matrices[a, s, t]` includes the discount, which is
    just below 1 in some instances if `may_diverge`.
    """
    if may_diverge:
        rewards = np.where(np.abs(rewards) < _MAX_ROUNDING_ERROR, 0, rewards)
    policy_rewards, policy_matrix = np.maximum(rewards[0], -_MAX_VALUE), matrices[0].copy()
    q_values, threshold, values = rewards, policy_rewards.copy(), policy_rewards
    iteration_count = 0
    while iteration_count < _MAX_POLICY_ITERATIONS:
        iteration_count += 1
        for action, q_value in enumerate(q_values):
            if (is_better := q_value > threshold).any():
                np.copyto(threshold, q_value, where=is_better)
                np.copyto(policy_rewards, rewards[action], where=is_better)
                np.copyto(policy_matrix, matrices[action], where=is_better[:, None])
        values = solve_linear_systems(policy_matrix, policy_rewards)
        if len(rewards) == 1:
            break
        q_values = rewards + np.einsum("ast...,t...->as...", matrices, values)
        threshold = values + _RELATIVE_TOLERANCE * (1 + np.abs(values))
        if not (q_values > threshold).any():
            break
    is_finite = np.abs(values) < _MAX_VALUE
    if may_diverge:  # a tiny reward that recurs for ever would otherwise pass for a moderate value
        is_finite &= solve_linear_systems(policy_matrix, 1.0 * (policy_rewards != 0)) < _MAX_VALUE
    return np.where(is_finite, values, np.nan), iteration_count + may_diverge


def solve_fixed_points(apply_equation: Callable[[Array], Array], size: int, shape: tuple[int, ...]) -> Array:
    """Run Newton's method on `x = f(x)`, with NaN where it does not converge.

    `apply_equation` maps an array of shape (size, size + 1, *shape), which holds `x` and its perturbations, to f.
    """
    values = np.zeros((size, *shape))
    # Each probe perturbs one more unknown. Separate perturbations would give slope 1 to every tied term of a maximum.
    perturbations = _DIFFERENCE_STEP * np.tri(size + 1, size, -1).T.reshape(size, size + 1, *[1] * len(shape))
    for _ in range(_MAX_NEWTON_ITERATIONS):
        images = apply_equation(values[:, None] + perturbations)
        residuals = images[:, 0] - values
        is_pending = np.abs(residuals) > _RELATIVE_TOLERANCE * (1 + np.abs(values))
        if not is_pending.any():
            break
        values = values + solve_linear_systems(np.diff(images, axis=1) / _DIFFERENCE_STEP, residuals)
    return np.where(is_pending, np.nan, values)
