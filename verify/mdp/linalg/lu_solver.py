"""Sparse LU factors of a policy's matrix, I - discount * P."""

from typing import Any, Literal

import numpy as np
lazy from scipy.sparse.linalg._dsolve._superlu import gstrf

from verify.mdp.integer_arrays import Floats, get_segment_lengths
from verify.mdp.linalg.substitution import Factors, build_row_solver, build_scatter_solver
from verify.mdp.matvec import SparseRows

_CALLS_BEFORE_COPY = 4  # a float estimate needs fewer solves, and exact values need many more
_MAX_COPIED_ENTRIES = 2**24  # of the factors, which bounds the memory
_MAX_SCATTERED_FILL = 20  # entries of the factors per state
_MIN_HUB_DEGREE = 1000  # neighbours


def factorize_transpose(matrix: SparseRows, order: Literal["MMD_AT_PLUS_A", "NATURAL"]) -> Any:
    """Return SuperLU's factors. No entry may be repeated. Raises RuntimeError if `matrix` is singular.

    This is the call that SciPy's `splu` makes, whose validation takes longer than factorising 200 states.
    """
    offsets, columns = (indices.astype(np.intc, copy=False) for indices in matrix[:2])
    options = {"ColPerm": order, "DiagPivotThresh": 0, "PanelSize": 1, "Relax": 1, "SymmetricMode": True}
    size, entry_count = len(offsets) - 1, len(columns)
    lu = gstrf(size, entry_count, matrix.weights, columns, offsets, csc_construct_func=_wrap_factor, options=options)
    if lu.perm_c.tobytes() != lu.perm_r.tobytes():  # a pivot on the diagonal was 0
        raise RuntimeError("The matrix is singular in floats.")
    return lu


def _wrap_factor(arrays: tuple[Any, Any, Any], _shape: object) -> Any:
    """SuperLU's attributes `L` and `U` are then the rows of those factors' transposes."""
    return SparseRows(*arrays[::-1])


def compute_factors(matrix: SparseRows, *, keep_order: bool = False) -> Factors:
    """Factorise in an order with little fill-in, unless `keep_order`. Raises RuntimeError if `matrix` is singular."""
    if (size := len(matrix.offsets) - 1) > _MIN_HUB_DEGREE // 2 and not keep_order:
        degree = np.bincount(matrix.columns, minlength=size) + get_segment_lengths(matrix.offsets)
        if np.count_nonzero(is_hub := degree > max(_MIN_HUB_DEGREE, 20 * len(matrix.columns) // size)):
            # A high-degree state makes the minimum-degree ordering quadratic, so such states are placed last.
            array, non_hubs = matrix.to_array(), np.flatnonzero(~is_hub)
            superlu = factorize_transpose(SparseRows.from_array(array[non_hubs][:, non_hubs]), "MMD_AT_PLUS_A")
            order = np.concatenate([non_hubs[superlu.perm_c.argsort()], np.flatnonzero(is_hub)])
            return Factors(factorize_transpose(SparseRows.from_array(array[order][:, order]), "NATURAL"), order)
    return Factors(factorize_transpose(matrix, "NATURAL" if keep_order else "MMD_AT_PLUS_A"), np.arange(size))


class LuSolver:
    """SuperLU's triangular solves have an overhead per row, so factors that are used often become a substitution."""

    def __init__(self, matrix: SparseRows) -> None:
        self._factors: Factors | None = compute_factors(matrix)
        self._call_count = 0

    def __call__(self, right_hand_side: Floats) -> Floats:
        self._call_count += 1
        if factors := self._factors:
            if self._call_count < _CALLS_BEFORE_COPY or factors.superlu.nnz > _MAX_COPIED_ENTRIES:
                values = np.empty(len(right_hand_side))
                values[factors.states] = factors.superlu.solve(right_hand_side.take(factors.states), "T")
                return values
            if factors.superlu.nnz <= _MAX_SCATTERED_FILL * len(right_hand_side):
                self._substitute = build_scatter_solver(factors, None, np.zeros(len(right_hand_side), np.int64))
            else:
                self._substitute = build_row_solver(factors)
            self._factors = None
        return self._substitute(right_hand_side)
