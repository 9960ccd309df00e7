"""Linear programs in floats, for a batch of instances. Leading axes index rows and columns; the rest, the programs."""

from collections.abc import Callable
from math import prod
from typing import NamedTuple

import numpy as np

from verify.core.terms.programs import LinearProgram
from verify.core.terms.terms import Term, Var
from verify.sample.batch.solvers import Array

_PENALTY = 1e6  # the cost of an artificial variable; the other costs are scaled to [0, 1]
_TOLERANCE = 1e-8

type Tabulator = Callable[[Term, tuple[Var, ...]], Array]  # as `Batch.tabulate_term`; 0 or false at padding


class Solution(NamedTuple):
    point: Array  # the optimal probabilities; NaN where the iteration limit was reached
    infeasibility: Array  # the total violation of the constraints
    pivot_work: int


def tabulate_constraints(program: LinearProgram, tabulate: Tabulator) -> tuple[Array, Array]:
    """Return the equality and the inequality rows, as `Matrix` has them. A row outside its scope is 0."""
    blocks: list[tuple[Array, Array | None, bool]] = []
    for constraint in program.constraints:
        variables = tuple(scope for scope in constraint.scopes if isinstance(scope, Var))
        rows = tabulate(constraint.term, (*variables, *program.columns))
        for condition in (scope for scope in constraint.scopes if not isinstance(scope, Var)):
            rows = np.where(tabulate(condition, (*variables, *program.columns)), rows, 0)
        row_count, shape = prod(rows.shape[: len(variables)]), rows.shape[len(variables) + len(program.columns) :]
        summands = None
        if constraint.summation_variable:
            summands = tabulate(constraint.summand, (*variables, constraint.summation_variable, *program.columns))
            summands = summands.reshape(row_count, summands.shape[len(variables)], -1, *shape)
            for condition in (scope for scope in constraint.scopes if not isinstance(scope, Var)):
                summands = np.where(tabulate(condition, variables).reshape(row_count, 1, 1, *shape), summands, 0)
        blocks.append((rows.reshape(row_count, -1, *shape), summands, constraint.is_equality))
    return _assemble_rows(blocks)


def _assemble_rows(blocks: list[tuple[Array, Array | None, bool]]) -> tuple[Array, Array]:
    _, column_count, *shape = blocks[0][0].shape
    width = column_count + sum(prod(summands.shape[:2]) for _, summands, _ in blocks if summands is not None)

    def widen_rows(rows: Array) -> Array:
        return np.concatenate([rows, np.zeros((len(rows), width - column_count, *shape))], axis=1)

    equalities, inequalities, start = [np.zeros((0, width, *shape))], [np.zeros((0, width, *shape))], column_count
    for rows, summands, is_equality in blocks:
        (equalities if is_equality else inequalities).append(rows := widen_rows(rows))
        if summands is not None:
            indices = np.arange(prod(summands.shape[:2]))
            rows[indices // summands.shape[1], start + indices] = 1
            for sign in 1, -1:
                inequalities.append(widen_rows(sign * summands.reshape(len(indices), column_count, *shape)))
                inequalities[-1][indices, start + indices] = -1
            start += len(indices)
    return np.concatenate(equalities), np.concatenate(inequalities)


def solve_programs(costs: Array, is_column: Array, equalities: Array, inequalities: Array) -> Solution:
    """Minimise `costs` over the distributions that satisfy the rows. `is_column` is false for padding."""
    costs = np.where(is_column, costs, np.nan)
    costs -= np.fmin.reduce(costs)
    return _run_simplex(np.nan_to_num(costs / np.fmax.reduce(costs)), is_column, equalities, inequalities)


def minimize_excess(is_column: Array, equalities: Array, inequalities: Array) -> Solution:
    """Minimise the largest residual of the inequalities, each relative to its largest coefficient.

    The `point` of the result is that minimum, or -1 if that is larger. It is positive if the program is infeasible.
    """
    column_count, *shape = is_column.shape
    scales = np.abs(inequalities).max(axis=1, keepdims=True)
    is_active = scales > _TOLERANCE
    inequalities = np.where(is_active, inequalities / scales, 0)
    inequalities[:, :column_count] += is_active  # so that the new unknown, the excess plus 1, is not negative
    inequalities = np.insert(inequalities, column_count, -1.0 * is_active[:, 0], axis=1)
    costs = np.concatenate([np.zeros(is_column.shape), np.ones((1, *shape))])
    solution = _run_simplex(costs, is_column, np.insert(equalities, column_count, 0, axis=1), inequalities)
    return solution._replace(point=solution.point[-1] - 1)


def _run_simplex(costs: Array, is_column: Array, equalities: Array, inequalities: Array) -> Solution:
    """Run the simplex method with penalised artificial variables. The point has one unknown per row of `costs`."""
    (cost_count, *shape), column_count = costs.shape, len(is_column)
    rows = np.concatenate([np.zeros((1, *equalities.shape[1:])), equalities, inequalities])
    rows[0, :column_count] = 1
    rows[:, :column_count] = np.where(is_column, rows[:, :column_count], 0)
    (row_count, width), artificial_count = rows.shape[:2], 1 + len(equalities)

    # One program per leading index. The columns are the unknowns, the slack variables and the right-hand side.
    tableau = np.zeros((prod(shape), row_count + 1, width + len(inequalities) + 1))
    tableau[:, :-1, :width] = np.moveaxis(rows.reshape(row_count, width, -1), -1, 0)
    tableau[:, artificial_count:-1, width:-1] = np.eye(len(inequalities))
    tableau[:, 0, -1] = 1
    tableau[:, -1, :cost_count] = costs.reshape(cost_count, -1).T
    tableau[:, -1] -= _PENALTY * tableau[:, :artificial_count].sum(axis=1)
    basis = np.tile(np.arange(row_count) - artificial_count + width, (len(tableau), 1))
    basis[:, :artificial_count] = -1
    values, pending, work = np.full(basis.shape, np.nan), np.arange(len(tableau)), 0
    for _ in range(4 * row_count + 4):
        columns = tableau[:, -1, :-1].argmin(axis=1)
        pivot_columns = tableau[np.arange(len(pending)), :, columns]
        is_open = pivot_columns[:, -1] < -_TOLERANCE
        if not is_open.all():
            values[pending[~is_open]] = tableau[~is_open, :-1, -1]
            tableau, pending, columns, pivot_columns = (x[is_open] for x in (tableau, pending, columns, pivot_columns))
        if not len(pending):
            break
        entries, programs = pivot_columns[:, :-1], np.arange(len(pending))
        # The offset breaks the ties of degenerate rows in favour of the largest pivot.
        pivots = np.where(entries > _TOLERANCE, (tableau[:, :-1, -1] + 1e-13) / entries, np.inf).argmin(axis=1)
        pivot_rows = tableau[programs, pivots] / entries[programs, pivots, None]
        tableau -= pivot_columns[:, :, None] * pivot_rows[:, None, :]
        tableau[programs, pivots], basis[pending, pivots] = pivot_rows, columns
        work += 3 * tableau.size
    point = np.zeros((len(basis), cost_count + 1))
    np.put_along_axis(point, np.where((basis >= 0) & (basis < cost_count), basis, cost_count), values, axis=1)
    infeasibility = np.where(basis < 0, values, 0 * values).sum(axis=1)
    return Solution(point[:, :-1].T.reshape(cost_count, *shape), infeasibility.reshape(shape), work)
