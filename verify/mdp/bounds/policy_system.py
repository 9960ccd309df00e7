"""Solves one policy's linear system where Jacobi sweeps are slow, as at discount 1. Nothing here is trusted."""

import numpy as np
from scipy.sparse import csr_array, eye_array

from verify.mdp.bounds.float_model import EPSILON
from verify.mdp.bounds.policy_sweeps import PolicySweeps, convert_for_sweeps
from verify.mdp.integer_arrays import Floats, Indices, compute_segment_ids, get_segment_lengths
from verify.mdp.matvec import SparseRows
lazy from verify.mdp.linalg.fill_in import estimate_factorization_sweeps
lazy from verify.mdp.linalg.float_solvers import build_sparse_solver

DAMPING = 1 - 2.0**-40  # keeps the matrix of an improper policy regular; the caller's later rounds correct the bias
MAX_LU_STATE_COUNT = 2000  # up to this, LU factors are cheap whatever their fill-in
_SWEEPS_PER_BLOCK, _SWEEPS_PER_CHECK, _MAX_SWEEPS = 8, 96, 4000
_RESIDUAL_FRACTION = 1e-4  # that the sweeps leave
_MAX_CHANGE_RATIO = 0.75  # between checks; `_MAX_SWEEPS` suffice at that rate


def solve_policy_system(transitions: csr_array, rewards: Floats, values: Floats, scale: float = 0.0) -> Floats:
    """Sweep in the order of `values` for about as long as a factorisation would take, and only then factorise.

    Sweeps leave a residual that is small against `scale`, which by default is the largest absolute reward.
    """
    size, transitions = len(rewards), DAMPING * transitions
    if size > MAX_LU_STATE_COUNT and (np.diff(transitions.indptr) == 1).all():
        return _solve_by_doubling(transitions.indices.astype(np.int64), transitions.data, rewards)
    may_fill_in = MAX_LU_STATE_COUNT < size < transitions.nnz
    sweep_count = estimate_factorization_sweeps(transitions) if may_fill_in else 0
    if sweep_count >= _SWEEPS_PER_CHECK:
        tolerance = _RESIDUAL_FRACTION * (scale or abs(rewards).max())
        solution = _sweep_in_order(transitions, rewards, values, tolerance, min(sweep_count, _MAX_SWEEPS))
        if solution is not None:
            return solution
    matrix = SparseRows.from_array(csr_array(eye_array(size, format="csr") - transitions))
    return build_sparse_solver(matrix, avoid_fill_in=sweep_count > _MAX_SWEEPS)(rewards)


def _solve_by_doubling(successors: Indices, weights: Floats, rewards: Floats) -> Floats:
    """Evaluate a policy with one entry per row, by doubling the number of steps that a row stands for."""
    while weights.max() > EPSILON:  # at most 46 times, because of `DAMPING`
        rewards = rewards + weights * rewards.take(successors)
        weights, successors = weights * weights.take(successors), successors.take(successors)
    return rewards


def _sweep_in_order(
    transitions: csr_array, rewards: Floats, values: Floats, tolerance: float, max_count: int
) -> Floats | None:
    """Return None if Gauss-Seidel sweeps converge slowly.

    The states are sorted by `values`, in the direction in which most of the probability leads to earlier states.
    """
    size, rows = len(rewards), SparseRows(transitions.indptr, transitions.indices, transitions.data)
    is_rising = rows.weights @ np.sign(values.take(rows.columns) - values.repeat(get_segment_lengths(rows.offsets))) > 0
    order = np.argsort(-values if is_rising else values)
    position = np.empty(size, rows.columns.dtype)
    position[order] = np.arange(size)
    rows = rows._replace(columns=position.take(rows.columns)).select_rows(order)
    convert_for_sweeps(rows, rewards := rewards.take(order), compute_segment_ids(rows.offsets), size)
    sweeps = PolicySweeps(np.zeros(2 * size), rows, rewards, 0, slice(0, size))
    change = np.inf
    for _ in range(max_count // _SWEEPS_PER_CHECK):
        sweeps.sweep_to_tolerance(tolerance, _SWEEPS_PER_BLOCK, _SWEEPS_PER_CHECK // _SWEEPS_PER_BLOCK)
        previous_change, change = change, abs(sweeps.vector[:size] - sweeps.vector[size:]).max()
        if change <= tolerance:
            return sweeps.vector.take(position)
        if not change < _MAX_CHANGE_RATIO * previous_change:
            break
    return None
