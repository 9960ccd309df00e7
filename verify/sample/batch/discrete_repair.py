"""Repairs of tables whose entries a premise restricts to a lattice or to a finite set of constants."""

from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from verify.core.terms.constructors import ZERO_TERM, make_number, make_op
from verify.core.terms.terms import KERNEL_ROLES, REAL, Binder, BinderKind, Const, Op, Operator, Term, iter_subterms
from verify.logic.instances.instance import Instance
from verify.sample.batch.constraints import Constraint
from verify.sample.batch.direct_repair import compute_affine_coefficients
from verify.sample.batch.evaluator import Batch
from verify.sample.batch.operations import OPERATION_COST, to_float
from verify.sample.batch.plan import VariablePlan
from verify.sample.batch.solvers import Array

_POLYNOMIAL_OPERATORS = (Operator.ADD, Operator.SUB, Operator.NEG, Operator.MUL, Operator.POW)


class DiscreteDomain(NamedTuple):
    lattices: list[Constraint]  # the residual of each is affine in one entry, and must be an integer
    values: list[float]  # the only values that an entry may take, or empty if there is no such restriction


@lru_cache(maxsize=1024)
def find_discrete_domain(plan: VariablePlan) -> DiscreteDomain | None:
    """Recognize `floor(e) == e` for an affine function `e` of an entry, equations with few solutions such as
    `(entry == c1) | (entry == c2)`, and that a row of a kernel has an entry 1.
    """
    lattices, values = [], list[float]()
    for item in plan.constraints:
        if plan.variable.role in KERNEL_ROLES and (lattice := _match_deterministic_row(plan, item)):
            lattices.append(lattice)
        if (entry := plan.get_sole_entry(item)) is None:
            continue
        match item.formula:
            case Op(name=Operator.EQ, args=sides):
                for side in sides:
                    if make_op(Operator.FLOOR, side) in sides or make_op(Operator.CEIL, side) in sides:
                        lattice = Constraint(item.scopes, make_op(Operator.EQ, side, ZERO_TERM))
                        lattices += [lattice] * lattice.is_affine_in(plan.variable)
        if plan.variable.role not in KERNEL_ROLES and item.guard_variables <= plan.domain_variables:
            solutions = _list_solutions(item.formula, entry)
            values = solutions if len(solutions) > 1 else values
    return DiscreteDomain(lattices, values) if lattices or values else None


def _match_deterministic_row(plan: VariablePlan, item: Constraint) -> Constraint | None:
    """Return the integer lattice of the entries, if `item` requires one to be 1, or each to be 0 or 1."""
    expected = [0, 1]
    if isinstance(item.formula, Binder) and item.formula.kind is BinderKind.EXISTS:
        outcome, _, body = item.formula.opened_form
        item, expected = Constraint((*item.scopes, outcome), body), [1]
    entry = plan.get_sole_entry(item)
    if entry is None or _list_solutions(item.formula, entry) != expected:
        return None
    return Constraint(item.scopes, make_op(Operator.EQ, entry, ZERO_TERM))


def _list_solutions(formula: Term, entry: Term) -> list[float]:
    """Return the values of `entry` that satisfy `formula`, if that is a disjunction of polynomial equations in it.

    Only 0, ±1 and the constants of `formula` are tried.
    """
    cases = formula.args if isinstance(formula, Op) and formula.name is Operator.OR else (formula,)
    parts = [part for case in cases for side in case.children for part in iter_subterms(side)]
    is_polynomial = all(
        part.name in _POLYNOMIAL_OPERATORS for part in parts if isinstance(part, Op) and part.sort is REAL
    )
    is_equation = all(isinstance(case, Op) and case.name is Operator.EQ for case in cases)
    if not (is_equation and is_polynomial and formula.symbols == entry.symbols and not formula.binder_sorts):
        return []

    def substitute_entry(term: Term, value: Term) -> Term:
        return (
            value if term is entry else term.replace_children(tuple(substitute_entry(x, value) for x in term.children))
        )

    constants = {part.value for part in parts if isinstance(part, Const)}
    solutions = []
    for value in sorted({-1, 0, 1, *constants}):
        with suppress(ArithmeticError):
            if not (closed := substitute_entry(formula, make_number(value))).free_variables:
                solutions += [to_float(value)] * bool(Instance().evaluate_term(closed))
    return solutions


def round_entries(plan: VariablePlan, domain: DiscreteDomain, genes: Array, batch: Batch) -> None:
    """Move each entry to the nearest point of `domain`. A row of a kernel keeps its sum."""
    if domain.values:
        values = np.array(domain.values)
        genes[:] = values[np.abs(genes[..., None] - values).argmin(axis=-1)]
    for intercepts, slopes in compute_affine_coefficients(domain.lattices, plan.variable, batch):
        scaled = slopes * genes + intercepts
        if plan.variable.role in KERNEL_ROLES:  # rounding the partial sums preserves the total
            integers = np.diff(np.floor(scaled.cumsum(axis=-2) + 0.5), axis=-2, prepend=0)
        else:
            integers = np.round(scaled)
        rounded = (integers - intercepts) / slopes
        np.copyto(genes, rounded, where=np.isfinite(rounded))
    batch.work.total += 10 * (OPERATION_COST + genes.size)
