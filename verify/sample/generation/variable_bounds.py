"""What the form of a premise says about a variable: the limits that it sets, and how badly it fails."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache, reduce
from math import ceil
from typing import Any, NamedTuple, cast

from verify.core.evaluation.compiler import MAX_LOOPS, CompiledFunction, compile_listing
from verify.core.numbers.enclosure import RealInterval
from verify.core.numbers.rationals import ONE, Rational, mpq
from verify.core.terms.constructors import ONE_TERM, ZERO_TERM, make_binder, make_op
from verify.core.terms.statement import collect_transitive_dependencies
from verify.core.terms.terms import (
    REAL,
    BaseSort,
    Binder,
    BinderKind,
    Call,
    Const,
    FunctionSort,
    Op,
    Operator,
    SimplexSort,
    Sort,
    Symbol,
    Term,
    Var,
    list_base_sorts,
)
from verify.errors import LanguageError
from verify.logic.dependencies import unfold_definition
from verify.logic.instances.instance import Instance

Position = tuple[Any, ...]
Scopes = tuple[Term, ...]  # variables to range over and formulas that must hold, outermost first

LOWER, EXACT, UPPER = -1, 0, 1
_STRICT_BOUND_MARGIN = mpq(1, 100)
_ROUNDING_DENOMINATOR = 1000  # an irrational limit is rounded to this many parts


@lru_cache(maxsize=8192)
def collect_required_variables(item: Term | Symbol | Sort) -> frozenset[Symbol]:
    """The variables that must have values before this can be evaluated."""
    parts: Iterable[Term | Symbol | Sort]
    match item:
        case BaseSort():
            return frozenset(item.dependencies)
        case FunctionSort() | SimplexSort():
            parts = list_base_sorts(item)
        case Term():
            parts = *item.symbols, *item.binder_sorts
        case Symbol(equation=None):
            return frozenset(
                filter(
                    lambda symbol: symbol.is_variable,
                    collect_transitive_dependencies([item]) if item.procedure else [item],
                )
            )
        case Symbol(equation=Term() as equation):
            parts = *(equation.symbols - {item}), *equation.binder_sorts, item.domain, *(p.sort for p in item.params)
    return frozenset().union(*map(collect_required_variables, parts))


def has_procedure(symbols: Iterable[Symbol]) -> bool:
    """Python may count on every earlier premise, so only the evaluator, which reads them in order, may run it."""
    return any(symbol.procedure for symbol in collect_transitive_dependencies(symbols))


class VariableBound(NamedTuple):
    side: int
    strict: bool
    constant: bool
    listing: CompiledFunction  # instance -> [(*position, the limit there)]


def extract_bounds(formulas: Iterable[Term], variable: Symbol, known: frozenset[Symbol]) -> tuple[VariableBound, ...]:
    """The limits that the formulas set on a number or a table of numbers, in terms of the known variables.

    They only guide the drawing, so they may be wrong: a factor that is not a constant is taken to be positive.
    """
    bounds = []
    for formula in formulas:
        with suppress(LanguageError):  # written out in full, the formula is too large
            for scopes, (name, left, right) in _iter_comparisons(formula, variable, (), holds=True):
                side = EXACT if name == Operator.EQ else UPPER
                for solved in (
                    *_solve_for_variable(left, side, right, variable, scopes),
                    *_solve_for_variable(right, -side, left, variable, scopes),
                ):
                    inner, entry, direction, limit = solved
                    evaluable = all(
                        collect_required_variables(part) | collect_required_variables(part.sort) <= known
                        for part in (*inner, *entry.args, limit)
                    )
                    if evaluable and sum(isinstance(scope, Var) for scope in inner) <= MAX_LOOPS:
                        listing = compile_listing((*entry.args, limit), inner)
                        bounds.append(
                            VariableBound(
                                direction, name == Operator.LT, not collect_required_variables(limit), listing
                            )
                        )
    return tuple(bounds)


def _iter_comparisons(
    formula: Term, variable: Symbol, scopes: Scopes, holds: bool
) -> Iterator[tuple[Scopes, tuple[str, Term, Term]]]:
    """The comparisons that must be true, each within its scopes, if the formula holds or if it does not."""
    if variable not in collect_required_variables(formula):
        return
    match formula:
        case Op(name=Operator.NOT, args=(inner,)):
            yield from _iter_comparisons(inner, variable, scopes, not holds)
        case Op(name=Operator.AND | Operator.OR as name, args=args):
            for arg in args:
                others = [make_op(Operator.NOT, other) if holds else other for other in args if other is not arg]
                yield from _iter_comparisons(
                    arg, variable, scopes if (name == Operator.AND) == holds else (*scopes, *others), holds
                )
        case Op(name=Operator.IMPLIES, args=(premise, conclusion)):
            yield from _iter_comparisons(
                make_op(Operator.OR, make_op(Operator.NOT, premise), conclusion), variable, scopes, holds
            )
        case Binder(kind=BinderKind.FORALL | BinderKind.EXISTS as kind) if (kind == BinderKind.FORALL) == holds:
            element, guard, body = formula.opened_form
            yield from _iter_comparisons(body, variable, (*scopes, element, guard), holds)
        case Op(name=Operator.LE | Operator.LT | Operator.EQ as name, args=(left, right)) if left.sort is REAL:
            if holds:
                yield scopes, (name, left, right)
            elif name != Operator.EQ:
                yield scopes, (Operator.LT if name == Operator.LE else Operator.LE, right, left)
        case _ if definition := unfold_definition(formula):
            yield from _iter_comparisons(definition, variable, scopes, holds)


def _solve_for_variable(
    term: Term, side: int, limit: Term, variable: Symbol, scopes: Scopes
) -> Iterator[tuple[Scopes, Call, int, Term]]:
    """Turn a limit on the term into limits on entries of the variable."""
    if variable not in collect_required_variables(term):
        return
    if isinstance(term, Call) and term.symbol is variable:
        yield scopes, term, side, limit
    elif isinstance(term, Binder) and (term.kind, side) in ((BinderKind.MAX, UPPER), (BinderKind.MIN, LOWER)):
        element, guard, body = term.opened_form
        yield from _solve_for_variable(body, side, limit, variable, (*scopes, element, guard))
    elif definition := unfold_definition(term):
        yield from _solve_for_variable(definition, side, limit, variable, scopes)
    else:
        for part, operand_side, operand_bound in _invert_operation(term, side, limit):
            yield from _solve_for_variable(part, operand_side, operand_bound, variable, scopes)


def _invert_operation(term: Term, side: int, limit: Term) -> list[tuple[Term, int, Term]]:
    """The limit that each operand has, the others being fixed."""

    def get_scaled_direction(factor: Term) -> int:
        return -side if isinstance(factor, Const) and factor.value < 0 else side

    match term:
        case Op(name=Operator.ADD, args=(x, y)):
            return [(x, side, make_op(Operator.SUB, limit, y)), (y, side, make_op(Operator.SUB, limit, x))]
        case Op(name=Operator.SUB, args=(x, y)):
            return [(x, side, make_op(Operator.ADD, limit, y)), (y, -side, make_op(Operator.SUB, x, limit))]
        case Op(name=Operator.MUL, args=(x, y)):
            return [
                (x, get_scaled_direction(y), make_op(Operator.DIV, limit, y)),
                (y, get_scaled_direction(x), make_op(Operator.DIV, limit, x)),
            ]
        case Op(name=Operator.DIV, args=(x, y)):
            return [
                (x, get_scaled_direction(y), make_op(Operator.MUL, limit, y)),
                (y, -get_scaled_direction(x), make_op(Operator.DIV, x, limit)),
            ]
        case Op(name=Operator.NEG, args=(x,)):
            return [(x, -side, make_op(Operator.NEG, limit))]
        case Op(name=Operator.ABS, args=(x,)) if side != LOWER:
            return [(x, UPPER, limit), (x, LOWER, make_op(Operator.NEG, limit))]
        case Op(name=Operator.MAX | Operator.MIN as name, args=args) if side == (
            UPPER if name == Operator.MAX else LOWER
        ):
            return [(x, side, limit) for x in args]
    return []


class FeasibleInterval:
    """The values that limits leave for one number."""

    def __init__(self) -> None:
        self.low: Rational | None = None
        self.high: Rational | None = None
        self._open = {LOWER: False, UPPER: False}

    def apply_bound(self, limit: VariableBound, values: list[Any]) -> None:
        if limit.side != UPPER:
            low = round_bound(max(values), LOWER)
            if self.low is None or (low, limit.strict) > (self.low, False):
                self.low, self._open[LOWER] = low, limit.strict
        if limit.side != LOWER:
            high = round_bound(min(values), UPPER)
            if self.high is None or (-high, limit.strict) > (-self.high, False):
                self.high, self._open[UPPER] = high, limit.strict

    def get_endpoint(self, side: int, unit: Rational = ONE) -> Rational | None:
        """The end of the span, or a value just inside it if the end itself is ruled out."""
        end = self.low if side == LOWER else self.high
        if end is None or not self._open[side]:
            return end
        return end - side * _STRICT_BOUND_MARGIN * (
            unit if self.low is None or self.high is None else self.high - self.low
        )

    def has_value(self, value: Rational) -> bool:
        above = self.low is None or value > self.low or (value == self.low and not self._open[LOWER])
        return above and (self.high is None or value < self.high or (value == self.high and not self._open[UPPER]))

    def clamp_value(self, value: Rational) -> Rational:
        if self.has_value(value):
            return value
        return cast("Rational", self.get_endpoint(LOWER if self.low is not None and value <= self.low else UPPER))


def round_bound(limit: Any, side: int) -> Rational:
    """Return `limit` if it is rational. Otherwise round it up for `side` LOWER, and down for UPPER."""
    return (
        mpq(-side * ceil(limit * (-side * _ROUNDING_DENOMINATOR)), _ROUNDING_DENOMINATOR)
        if isinstance(limit, RealInterval)
        else ONE * limit
    )


def compute_intervals(bounds: Iterable[VariableBound], instance: Instance) -> dict[Position, FeasibleInterval]:
    """By position in the variable's table; a single number is at ()."""
    result: dict[Position, FeasibleInterval] = {}
    for limit in bounds:
        with suppress(ArithmeticError):
            for position, values in group_by_prefix(limit.listing(instance)).items():
                result.setdefault(position, FeasibleInterval()).apply_bound(limit, values)
    return result


def group_by_prefix(rows: list[tuple[Any, ...]]) -> dict[Position, list[Any]]:
    """The last items of the rows, by what comes before."""
    if rows and len(rows[0]) == 1:  # the common case, and much quicker
        return {(): [value for (value,) in rows]}
    groups: dict[Position, list[Any]] = {}
    for row in rows:
        groups.setdefault(row[:-1], []).append(row[-1])
    return groups


def build_violation_term(formula: Term) -> Term:
    """A number that is 0 where the formula holds, and grows with the amount by which it fails."""
    try:
        return _build_violation_recursively(formula)
    except LanguageError:
        return make_op(Operator.ITE, formula, ZERO_TERM, ONE_TERM)


def _build_violation_recursively(formula: Term) -> Term:
    match formula:
        case Op(name=Operator.AND, args=(first, *rest)):  # a later part may have no value where an earlier one fails
            later = _build_violation_recursively(
                reduce(lambda one, other: make_op(Operator.AND, other, one), reversed(rest))
            )
            return make_op(
                Operator.ITE, first, later, make_op(Operator.ADD, ONE_TERM, _build_violation_recursively(first))
            )
        case Op(name=Operator.IMPLIES, args=(premise, conclusion)):
            return make_op(Operator.ITE, premise, _build_violation_recursively(conclusion), ZERO_TERM)
        case Binder(kind=BinderKind.FORALL):
            element, guard, body = formula.opened_form
            return make_binder(BinderKind.SUM, element, guard, _build_violation_recursively(body))
        case Op(name=Operator.LE | Operator.LT | Operator.EQ, args=(left, right)) if left.sort is REAL:
            return make_op(
                Operator.ITE,
                formula,
                ZERO_TERM,
                make_op(Operator.ADD, ONE_TERM, make_op(Operator.ABS, make_op(Operator.SUB, left, right))),
            )
        case _ if definition := unfold_definition(formula):
            return _build_violation_recursively(definition)
    return make_op(Operator.ITE, formula, ZERO_TERM, ONE_TERM)
