"""Anderson acceleration, which removes the slow components that cycles cause in sweeps. Nothing here is trusted."""

from collections.abc import Callable

import numpy as np

from verify.mdp.integer_arrays import Floats

_HISTORY_LENGTH = 4
_MAX_MIXED_CHANGE = 0.2  # squared, as a fraction of the newest change; mixing for less disturbs the sweeps


def iterate_with_mixing(update: Callable[[], bool], values: Floats, max_count: int) -> int:
    """Call `update`, which changes `values` in place, until it returns that they have converged. Count the calls."""
    results, changes = np.empty((2, _HISTORY_LENGTH, len(values)))
    products = np.empty((_HISTORY_LENGTH, _HISTORY_LENGTH))
    for index in range(max_count):
        row, known = index % _HISTORY_LENGTH, min(index + 1, _HISTORY_LENGTH)
        changes[row] = values
        if update() or index + 1 == max_count:
            break
        changes[row] -= values
        results[row] = values
        products[row, :known] = products[:known, row] = changes[:known] @ changes[row]
        if index and (weights := _find_mixing_weights(products[:known, :known], row)) is not None:
            np.matmul(weights, results[:known], out=values)
    return index + 1


def _find_mixing_weights(products: Floats, newest: int) -> Floats | None:
    """Return weights with sum 1 that minimise the combined change, or None if that gains little over `newest`.

    `products` holds the inner products of the changes.
    """
    norms = np.sqrt(products.diagonal())
    if not (np.isfinite(products).all() and norms.all()):
        return None
    regularized = products / np.outer(norms, norms) + 1e-11 * np.eye(len(norms))
    weights = np.linalg.solve(regularized, 1 / norms) / norms
    weights /= weights.sum()
    return weights if weights @ products @ weights < _MAX_MIXED_CHANGE * products[newest, newest] else None
