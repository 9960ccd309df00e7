"""A linear system's solution by updates of its right-hand side in place, given the LU factors of its cycles."""

from typing import Any, NamedTuple

import numpy as np

from verify.mdp.integer_arrays import (
    Floats,
    Indices,
    compute_offsets,
    compute_segment_ids,
    find_equal_key_segments,
    get_segment_lengths,
)
from verify.mdp.linalg.dense_solver import FloatSolver
from verify.mdp.matvec import SparseEntries, SparseRows, build_scatter


class Factors(NamedTuple):
    superlu: Any  # of the transposed matrix, with every pivot on the diagonal
    states: Indices  # per row of that matrix

    def get_triangles(self) -> tuple[SparseRows, SparseRows, Indices]:
        """Return the lower and the upper factor of the matrix itself, and the state of each of their rows."""
        lower, upper = (factor.slice_rows(0, len(self.states)) for factor in (self.superlu.U, self.superlu.L))
        return lower, upper, self.states.take(self.superlu.perm_c.argsort())


def build_scatter_solver(factors: Factors | None, entries: SparseEntries | None, component: Indices) -> FloatSolver:
    """Add each value, once final, to those that depend on it, which is faster than summing short rows.

    `factors` cover each `component` of several states. `entries` are the others' diagonal entries, and those that lead
    to an earlier component.
    """
    # Each state is the source of two steps. A component's first steps follow its pivots, and its second ones reverse.
    offsets, parts = 2 * compute_offsets(np.bincount(component)).astype(np.int32), []
    first_step, second_step = offsets.take(component), offsets[1:].take(component) - 1
    if factors:
        lower, upper, states = factors.get_triangles()
        keys = np.sort(component.take(states) << 32 | np.arange(len(states)))
        starts, sorted_states = find_equal_key_segments(keys >> 32), states.take(keys & 2**32 - 1)
        rank = np.arange(len(states)) - starts[:-1].repeat(get_segment_lengths(starts))
        first_step[sorted_states] += rank
        second_step[sorted_states] -= rank
        for factor, step in (lower, first_step), (upper, second_step):
            rows, columns, weights = factor.to_entries()
            parts.append((step.take(states).take(columns), states.take(rows), weights))
    if entries:
        rows, columns, weights = entries
        parts.append((second_step.take(columns) - (rows == columns), rows, weights))
    state_by_step = np.zeros(offsets[-1], np.int32)
    state_by_step[first_step] = state_by_step[second_step] = np.arange(len(component))
    updates = SparseEntries(*map(np.concatenate, zip(*parts, strict=True))).to_rows(len(state_by_step))
    steps, targets, weights = updates.to_entries()
    diagonal = ((sources := state_by_step.take(steps)) == targets).nonzero()[0]
    weights[diagonal] = 1 - 1 / weights.take(diagonal)  # subtracting this multiple of a value divides it by its pivot
    substitute = build_scatter(targets, sources, np.negative(weights, weights))

    def solve_system(right_hand_side: Floats) -> Floats:
        substitute(values := right_hand_side.copy(), values)
        return values

    return solve_system


def build_row_solver(factors: Factors) -> FloatSolver:
    """Solve by two products in place, the second with the states reversed. `factors` must cover every state."""
    forward, upper, states = factors.get_triangles()
    diagonal, last = forward.get_diagonal(), len(states) - 1
    for factor, scales in (forward, -1 / diagonal), (upper, np.full(len(states), -1.0)):
        factor.weights[factor.columns == compute_segment_ids(factor.offsets)] = 0
        factor.scale_rows(scales)
    backward = SparseRows(
        upper.offsets[-1] - upper.offsets[::-1], last - upper.columns[::-1], upper.weights[::-1].copy()
    )
    position = last - states.argsort()

    def solve_system(right_hand_side: Floats) -> Floats:
        values = right_hand_side.take(states)
        values /= diagonal
        values = forward.add_product(values, values)[::-1].copy()
        backward.add_product(values, values)
        solution: Floats = values.take(position)
        return solution

    return solve_system
