"""Premises as constraints: their normal form and their float residuals."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from verify.core.terms.constructors import ZERO_TERM, make_number, make_op
from verify.core.terms.terms import (
    REAL,
    TRUE,
    Binder,
    BinderKind,
    Call,
    Const,
    Op,
    Operator,
    Symbol,
    Term,
    Var,
    iter_subterms,
)
from verify.logic.dependencies import collect_variable_dependencies, unfold_definition
from verify.sample.batch.evaluator import Batch
from verify.sample.batch.margin import MarginEvaluator
from verify.sample.batch.operations import OPERATION_COST, TOLERANCE, Scope, broadcast_array
from verify.sample.batch.solvers import Array
from verify.sample.generation.variable_bounds import collect_required_variables

STRICT_MARGIN = 1e-4  # the distance kept from a strict bound
_EVERYWHERE = np.array(True)


@dataclass(frozen=True)
class Constraint:
    scopes: tuple[Term, ...]  # universally quantified variables and their guards, outermost first
    formula: Term

    @cached_property
    def relation(self) -> Operator | None:
        """EQ, LE or LT if `formula` compares two numbers."""
        return self.formula.name if isinstance(self.formula, Op) and self.formula.args[0].sort is REAL else None

    @cached_property
    def guard_variables(self) -> frozenset[Symbol]:
        return frozenset().union(
            *(collect_required_variables(item.sort if isinstance(item, Var) else item) for item in self.scopes)
        )

    @cached_property
    def variables(self) -> frozenset[Symbol]:
        return self.guard_variables | collect_required_variables(self.formula)

    @cached_property
    def is_continuous(self) -> bool:
        """Whether it compares numbers without `floor` or `ceil`, so that a Newton step can repair it."""
        names = {term.name for term in iter_subterms(self.formula) if isinstance(term, Op)}
        return bool(self.relation) and names.isdisjoint((Operator.FLOOR, Operator.CEIL))

    def is_affine_in(self, scalar: Symbol) -> bool:
        sides = self.formula.children
        return bool(self.relation) and scalar not in self.guard_variables and all(_is_affine(x, scalar) for x in sides)

    def is_pointwise_in(self, policy: Symbol) -> bool:
        """Whether the map or table of elements `policy` is read only at the outermost variables, in their order."""
        terms = [part for term in (*self.scopes, self.formula) for part in iter_subterms(term)]
        reads = [
            term for term in terms if isinstance(term, Call) and policy in collect_variable_dependencies(term.symbol)
        ]
        if policy.params:
            outermost = tuple(item for item in self.scopes if isinstance(item, Var))[: len(policy.params)]
            return bool(reads) and all(read.symbol is policy and read.args == outermost for read in reads)
        uses = [t for t in terms if isinstance(t, Op) and t.name is Operator.APPLY and t.args[0] in reads]
        return len(reads) == len(uses) > 0 and all(use.args[1] in self.scopes[:1] for use in uses)

    def open_scopes(self, batch: Batch) -> tuple[Scope, Array]:
        """Return the scope of `formula`, and where all guards hold."""
        scope, masks = batch.root, []
        for item in self.scopes:
            if isinstance(item, Var):
                scope = batch.extend_scope(scope, item)
                if (padding := batch.compute_padding_mask(item.sort, scope.values[item])) is not None:
                    masks.append(padding)
            elif not (mask := batch.evaluate_cached(item, scope, (self.scopes, scope.shape))).all():
                masks.append(mask)
        return scope, reduce(np.logical_and, masks) if masks else _EVERYWHERE

    def compute_residuals(self, batch: Batch) -> Array:
        """Return left minus right, or minus the margin of another formula, with a row per value of the scopes."""
        scope, mask = self.open_scopes(batch)
        if self.relation:
            left, right = (batch.evaluate_cached(side, scope, self.scopes) for side in self.formula.children)
            residuals = left - right
        else:
            residuals = -MarginEvaluator(batch, is_absolute=True).compute_margin(self.formula, True, scope)
        if mask is not _EVERYWHERE:
            residuals = np.where(mask, residuals, -float(self.relation is not Operator.EQ))
        residuals = broadcast_array(residuals, scope.shape).reshape(-1, batch.width)
        batch.work.total += 4 * (2 * OPERATION_COST + residuals.size)
        return residuals

    def compute_violations(self, batch: Batch) -> Array:
        """Return non-negative rows that are 0 where the constraint holds, and NaN where it is undefined."""
        residuals = self.compute_residuals(batch)
        if self.relation is Operator.EQ:
            residuals = np.abs(residuals)
        offset = {Operator.LT: STRICT_MARGIN / 100, None: 0.0}.get(self.relation, -TOLERANCE)
        return np.maximum(residuals + offset, 0)


def _is_affine(term: Term, scalar: Symbol) -> bool:
    if scalar not in collect_variable_dependencies(term) or (isinstance(term, Call) and term.symbol is scalar):
        return True
    if (definition := unfold_definition(term)) is not None:
        return _is_affine(definition, scalar)
    dependent = [child for child in term.children if scalar in collect_variable_dependencies(child)]
    match term:
        case Op(name=Operator.ADD | Operator.SUB | Operator.NEG):
            return all(_is_affine(child, scalar) for child in dependent)
        case Op(name=Operator.MUL):
            return len(dependent) == 1 and _is_affine(dependent[0], scalar)
        case Op(name=Operator.DIV, args=(numerator, _)):
            return dependent == [numerator] and _is_affine(numerator, scalar)
        case Binder(kind=BinderKind.SUM | BinderKind.AVG):
            return dependent == [term.raw_body] and _is_affine(term.opened_form[2], scalar)
    return False


def iter_constraints(formula: Term, scopes: tuple[Term, ...] = ()) -> Iterator[Constraint]:
    """Split `formula` at conjunctions, conditionals, universal quantifiers, and upper bounds on `abs` or a maximum.

    In a disjunction with one case about numbers, the negations of the others become its guards.
    """
    match formula:
        case Op(name=Operator.AND, args=args):
            for arg in args:
                yield from iter_constraints(arg, scopes)
        case Op(name=Operator.IMPLIES, args=(guard, body)):
            yield from iter_constraints(body, (*scopes, guard))
        case Op(name=Operator.OR, args=cases) if len(numeric := list(filter(_compares_numbers, cases))) == 1:
            guards = [make_op(Operator.NOT, case) for case in cases if case not in numeric]
            yield from iter_constraints(numeric[0], (*scopes, *guards))
        case Op(name=Operator.ITE, args=(guard, if_true, if_false)):
            yield from iter_constraints(if_true, (*scopes, guard))
            yield from iter_constraints(if_false, (*scopes, make_op(Operator.NOT, guard)))
        case Binder(kind=BinderKind.FORALL):
            yield from iter_constraints(formula.opened_form[2], _extend_scopes(scopes, formula))
        case Call() if (definition := unfold_definition(formula)) is not None:
            yield from iter_constraints(definition, scopes)
        case Op(name=Operator.LE, args=(Op(name=Operator.ABS, args=(inner,)), Const(value=0))):
            yield Constraint(scopes, make_op(Operator.EQ, inner, ZERO_TERM))
        case Op(
            name=Operator.LE | Operator.LT as name, args=(Op(name=Operator.ABS, args=(Call() as x,)), Const() as c)
        ):
            yield Constraint(scopes, make_op(name, x, c))
            yield Constraint(scopes, make_op(name, make_number(-c.value), x))
        case Op(name=Operator.LE | Operator.LT as name, args=(Binder(kind=BinderKind.MAX) as left, right)):
            yield from iter_constraints(make_op(name, left.opened_form[2], right), _extend_scopes(scopes, left))
        case Op(
            name=Operator.LE | Operator.EQ,
            args=(Binder(kind=BinderKind.SUM, raw_body=Op(name=Operator.ABS)) as left, Const(value=0)),
        ):
            bound = make_op(Operator.LE, left.opened_form[2], ZERO_TERM)
            yield from iter_constraints(bound, _extend_scopes(scopes, left))
        case _ if formula is not TRUE:
            yield Constraint(scopes, formula)


def _compares_numbers(formula: Term) -> bool:
    return any(symbol.sort is REAL for symbol in collect_variable_dependencies(formula))


def _extend_scopes(scopes: tuple[Term, ...], binder: Binder) -> tuple[Term, ...]:
    variable, guard, _ = binder.opened_form
    return (*scopes, variable) if guard is TRUE else (*scopes, variable, guard)
