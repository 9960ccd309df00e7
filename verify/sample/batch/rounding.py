"""Conversion of one float instance to rationals, restoring what rounding breaks: row sums, equalities, tight bounds."""

from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from functools import lru_cache
from typing import Any

import numpy as np

from verify.core.evaluation.compiler import compile_listing, compile_table
from verify.core.evaluation.values import iter_entries
from verify.core.numbers.enclosure import RealInterval, get_bounds
from verify.core.numbers.limits import count_bits
from verify.core.numbers.rationals import ONE, ZERO, Rational, mpq
from verify.core.terms.constructors import make_op
from verify.core.terms.terms import KERNEL_ROLES, REAL, TRUE, FunctionSort, Operator, Role, Symbol
from verify.logic.instances.conversion import list_allowed_targets
from verify.logic.instances.instance import Instance
from verify.sample.batch.constraints import Constraint, iter_constraints
from verify.sample.batch.decoder import Decoder
from verify.sample.batch.evaluator import Batch
from verify.sample.batch.operations import OPERATION_COST
from verify.sample.batch.plan import VariablePlan
from verify.sample.batch.solvers import Array
from verify.sample.generation.tables import build_table_from_entries, get_shape
from verify.sample.repair import from_q_view

type Entries = dict[tuple[int, ...], Any]

_MAX_DENOMINATORS = (4, 20, 200, 10**4, 10**7)
_DIFFERENCE_STEP = mpq(1, 10**12)
_BITS_PER_COST, _MAX_SLOPE_BITS = 48, 300
_EXACT_ENTRY_COST = 2 * OPERATION_COST


@lru_cache(maxsize=4096)
def _round_number(value: float, max_denominator: int) -> Rational:
    return mpq(Fraction(value).limit_denominator(max_denominator))


def iter_roundings(
    decoder: Decoder,
    batch: Batch,
    column: int,
    q_genome: Array | None = None,
    max_denominators: tuple[int, ...] = _MAX_DENOMINATORS,
) -> Iterator[Instance]:
    """Yield exact instances near `column` of `batch`, the shortest numbers first. None is checked.

    If the column was decoded from Q*, `q_genome` is its genome. Rounding Q* instead of the rewards preserves ties.
    """
    for max_denominator in max_denominators:
        decoder.work.total += _EXACT_ENTRY_COST * (30 + decoder.gene_count)
        with suppress(ArithmeticError, ValueError):  # a zero row, an undefined premise, or a NaN
            yield _round_instance(decoder, batch, column, q_genome, max_denominator)


def _round_instance(
    decoder: Decoder, batch: Batch, column: int, q_genome: Array | None, max_denominator: int
) -> Instance:
    instance = Instance({**decoder.sizes, **{sort: int(counts[column]) for sort, counts in batch.block_counts.items()}})
    for plan in decoder.plan.variables:
        variable = plan.variable
        is_q_table = q_genome is not None and decoder.q_view_model and variable is decoder.q_view_model.reward
        table = batch.tables[variable][..., column]
        if is_q_table and q_genome is not None:
            table = q_genome[decoder.rows[variable]].reshape(table.shape)
        positions = iter_entries(compile_table(variable, TRUE)(instance), len(variable.params))
        entries: Entries = {position: table[position].item() for position, _ in positions}
        if isinstance(sort := variable.sort, FunctionSort):
            base, sources = decoder.sizes[sort.target], range(instance[sort.source])
            entries = {at: tuple(code // base**source % base for source in sources) for at, code in entries.items()}
            if variable.role is Role.POLICY and variable.support:  # rounding may have broken a tie
                choices = zip(entries[()], list_allowed_targets(variable, instance), strict=True)
                entries[()] = tuple(x if x in allowed or not allowed else allowed[0] for x, allowed in choices)
        elif sort is REAL:
            entries = {position: _round_number(value, max_denominator) for position, value in entries.items()}
            if is_q_table:
                entries = _derive_rewards(decoder, plan, instance, entries)
            _repair_entries(decoder, plan, instance, entries)
        instance = _assign_entries(instance, variable, entries)
    return instance


def _assign_entries(instance: Instance, variable: Symbol, entries: Entries) -> Instance:
    table = build_table_from_entries(get_shape(variable, instance), entries) if variable.params else entries[()]
    return instance.copy_with_values({variable: table})


def _derive_rewards(decoder: Decoder, plan: VariablePlan, instance: Instance, q_values: Entries) -> Entries:
    table = from_q_view(decoder.statement, _assign_entries(instance, plan.variable, q_values))[plan.variable]
    rewards = dict(iter_entries(table, len(plan.variable.params)))
    least, greatest = min(rewards.values()), max(rewards.values())
    low, high = (_round_number(x, 10**7) if np.isfinite(x) else None for x in (plan.low, plan.high))
    scale = (high - low) / (greatest - least) if low is not None and high is not None and greatest > least else ONE
    offset = low - scale * least if low is not None else ZERO if high is None else high - greatest
    return {position: scale * reward + offset for position, reward in rewards.items()}


def _repair_entries(decoder: Decoder, plan: VariablePlan, instance: Instance, entries: Entries) -> None:
    variable, equalities = plan.variable, plan.equalities

    def list_residuals(constraints: list[Constraint], changes: Entries) -> list[Rational]:
        changed = _assign_entries(instance, variable, entries | changes)
        listings = (compile_listing((make_op(Operator.SUB, *c.formula.children),), c.scopes) for c in constraints)
        residuals = [residual for listing in listings for (residual,) in listing(changed)]
        residuals = [_round_upwards(x) if isinstance(x, RealInterval) else x for x in residuals]
        length_factor = max(1, max(map(count_bits, residuals), default=0) // _BITS_PER_COST)
        decoder.work.total += OPERATION_COST * (10 + len(entries) + len(residuals)) * length_factor
        return residuals

    if variable.role in KERNEL_ROLES:
        totals: Entries = {}
        for position, value in entries.items():
            totals[position[:-1]] = totals.get(position[:-1], ZERO) + value
        entries.update({position: value / totals[position[:-1]] for position, value in entries.items()})
        if equalities:
            equalities = [*equalities, *(c for c in iter_constraints(variable.condition) if c.relation is Operator.EQ)]
    elif not variable.params and not plan.is_integer:
        bounds = [c for c in (*plan.repairable_constraints, *plan.exact_bounds) if c.relation is Operator.LE]
        for intercept, at_one in zip(
            list_residuals(bounds, {(): ZERO}), list_residuals(bounds, {(): ONE}), strict=True
        ):
            if at_one != intercept and intercept + entries[()] * (at_one - intercept) > 0:
                entries[()] = intercept / (intercept - at_one)
    if not equalities or not any(residuals := list_residuals(equalities, {})):
        return
    # Entries inside the box are the unknowns, so that zeros and attained bounds stay as they are.
    is_fixed = {at: value in (0, plan.low, plan.high) for at, value in entries.items()}
    unknowns = sorted(entries, key=lambda at: (is_fixed[at], -abs(entries[at])))
    unknowns = [at for at in unknowns if entries[at] or variable.role not in KERNEL_ROLES]

    def compute_slopes(at: tuple[int, ...], step: Rational) -> list[Rational] | None:
        perturbed = list_residuals(equalities, {at: entries[at] + step})
        if len(perturbed) != len(residuals):  # a guard reads the variable
            return None
        return [(after - before) / step for before, after in zip(residuals, perturbed, strict=True)]

    jacobian = []
    for at in unknowns:
        if (slopes := compute_slopes(at, _DIFFERENCE_STEP)) is None:
            return
        # One step cannot solve a non-linear system, and eliminating its long slopes would take minutes.
        if max(map(count_bits, slopes)) > _MAX_SLOPE_BITS and slopes != compute_slopes(at, 2 * _DIFFERENCE_STEP):
            return
        jacobian.append(slopes)
    for index, step in _solve_linear_system([list(row) for row in zip(*jacobian, residuals, strict=True) if any(row)]):
        entries[unknowns[index]] -= step


def _round_upwards(interval: RealInterval) -> Rational:
    return _round_number(float(get_bounds(interval)[1]), 10**6) + mpq(1, 10**6)


def _solve_linear_system(rows: list[list[Rational]]) -> list[tuple[int, Rational]]:
    """Return (index, value) for the pivot unknowns of an augmented matrix, preferring low indices. The rest are 0."""
    pivots: dict[int, int] = {}
    for column in range(len(rows[0]) - 1):
        index = next((i for i, row in enumerate(rows) if row[column] and i not in pivots), None)
        if index is not None:
            pivots[index], pivot = column, [entry / rows[index][column] for entry in rows[index]]
            rows = [
                [x - row[column] * y for x, y in zip(row, pivot, strict=True)] if row[column] else row for row in rows
            ]
            rows[index] = pivot
    return [(column, rows[index][-1]) for index, column in pivots.items()]
