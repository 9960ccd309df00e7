"""Translation of terms to quantifier-free SMT-LIB. Part of the trusted core.

Finite sets become uninterpreted sorts. A binder becomes an uninterpreted function, one per term shape, applied to the
element subterms that do not depend on its bound variable. The solver can therefore use only congruence on binders.
"""

import re
from collections.abc import Hashable, Iterable, Sequence
from functools import lru_cache

from verify.core.numbers.limits import MAX_SOLVER_BITS, count_bits
from verify.core.terms.constructors import is_finite
from verify.core.terms.terms import BOOL, REAL, Binder, BoundVar, Call, Const, Op, Operator, Sort, Term, Var

MAX_EXPANDED_POWER = 8
MAX_FACTOR_COUNT = 64  # a product or power with more factors, once multiplied out, is uninterpreted
ROUNDING_OPERATORS = (Operator.CEIL, Operator.FLOOR)

_OPERATIONS = frozendict(
    {
        Operator.ADD: "(+ {} {})",
        Operator.SUB: "(- {} {})",
        Operator.MUL: "(* {} {})",
        Operator.DIV: "(/ {} {})",  # SMT-LIB leaves x / 0 open, so nothing follows from it
        Operator.NEG: "(- {})",
        Operator.MAX: "(let ((x {}) (y {})) (ite (<= x y) y x))",
        Operator.MIN: "(let ((x {}) (y {})) (ite (<= x y) x y))",
        Operator.ABS: "(let ((x {})) (ite (<= 0.0 x) x (- x)))",
        Operator.FLOOR: "(to_real (to_int {}))",
        Operator.CEIL: "(- (to_real (to_int (- {}))))",
        Operator.EQ: "(= {} {})",
        Operator.LE: "(<= {} {})",
        Operator.LT: "(< {} {})",
        Operator.NOT: "(not {})",
        Operator.IMPLIES: "(=> {} {})",
        Operator.ITE: "(ite {} {} {})",
    }
)


class SmtlibTranslation:
    """With `linear`, products of unknowns are uninterpreted as well; without `rounding`, so are ceil and floor."""

    def __init__(self, linear: bool = False, rounding: bool = True) -> None:
        self.declarations: list[str] = []
        self._linear, self._opaque = linear, () if rounding else ROUNDING_OPERATORS
        self._names: dict[Hashable, str] = {REAL: "Real", BOOL: "Bool"}
        self._texts: dict[Term, str] = {}

    def build_script(self, assertions: Iterable[Term]) -> str:
        """Return a complete script that declares all symbols, asserts `assertions` and checks satisfiability."""
        asserted = [f"(assert {self.translate_term(formula)})" for formula in assertions]
        return "\n".join(["(set-logic ALL)", *self.declarations, *asserted, "(check-sat)", ""])

    def translate_term(self, term: Term) -> str:
        """Return the SMT-LIB expression for `term`, appending any new declarations to `declarations`."""
        if term not in self._texts:
            self._texts[term] = self._translate_uncached_term(term)
        return self._texts[term]

    def _translate_uncached_term(self, term: Term) -> str:
        match term:
            case Const(value=bool(truth)):
                return "true" if truth else "false"
            case Const(value=value):
                magnitude = f"{abs(value.numerator)}.0"
                magnitude = magnitude if value.denominator == 1 else f"(/ {magnitude} {value.denominator}.0)"
                return f"(- {magnitude})" if value < 0 else magnitude
            case Call():
                return self._apply_uninterpreted_function(term.symbol, term.symbol.name, term.args, term.sort)
            case Binder():
                shape, arguments = abstract_binder(term)
                return self._apply_uninterpreted_function(shape, term.kind, arguments, term.sort)
            case Op():
                return self._translate_operation(term)
        return self._apply_uninterpreted_function(term, "some", (), term.sort)

    def _translate_operation(self, term: Op) -> str:
        name, args = term.name, term.args
        if name in (Operator.AND, Operator.OR):
            return f"({name} {' '.join(map(self.translate_term, args))})"
        is_opaque = name in self._opaque or (self._linear and is_nonlinear(term)) or is_oversized(term)
        if name in _OPERATIONS and not is_opaque:
            return _OPERATIONS[name].format(*map(self.translate_term, args))
        if (exponent := get_small_exponent(term)) is not None and not self._linear:
            return f"(* 1.0 {' '.join([self.translate_term(args[0])] * exponent)})" if exponent else "1.0"
        return self._apply_uninterpreted_function((name, args[0].sort, term.sort), name, args, term.sort)

    def _apply_uninterpreted_function(self, key: Hashable, hint: str, args: Sequence[Term], sort: Sort) -> str:
        """Apply the uninterpreted function identified by `key` to `args`, declaring it on first use."""
        if key not in self._names:
            signature = f"({' '.join([self._declare_sort(arg.sort) for arg in args])}) {self._declare_sort(sort)}"
            self.declarations.append(f"(declare-fun {self._create_identifier(key, hint)} {signature})")
        return f"({self._names[key]} {' '.join(map(self.translate_term, args))})" if args else self._names[key]

    def _declare_sort(self, sort: Sort) -> str:
        if sort not in self._names:
            self.declarations.append(f"(declare-sort {self._create_identifier(sort, sort.kind.title())} 0)")
        return self._names[sort]

    def _create_identifier(self, key: Hashable, hint: str) -> str:
        """Create a unique identifier for `key`. Only ASCII letters of `hint` are kept, which prevents injection."""
        self._names[key] = f"{re.sub('[^A-Za-z]', '', hint)[:20] or 'f'}_{len(self._names)}"
        return self._names[key]


def get_small_exponent(term: Term) -> int | None:
    """Return the exponent if `term` is a power that is expanded into a product, otherwise None."""
    match term:
        case Op(name=Operator.POW, args=(_, Const(value=exponent))) if exponent in range(MAX_EXPANDED_POWER + 1):
            return None if is_oversized(term) else int(exponent)
    return None


def is_oversized(term: Term) -> bool:
    """Whether the term is a product, quotient or power that is too large to multiply out."""
    is_product = isinstance(term, Op) and term.name in (Operator.MUL, Operator.DIV, Operator.POW)
    return is_product and _count_factors(term) > MAX_FACTOR_COUNT


@lru_cache(maxsize=16384)
def _count_factors(term: Term) -> float:
    """Return the expanded degree, or a lower bound above the limit. Constants count in proportion to bit length."""
    match term:
        case Const(value=value):
            return count_bits(value) * MAX_FACTOR_COUNT / MAX_SOLVER_BITS
        case Op(name=Operator.MUL | Operator.DIV, args=args):
            return min(sum(map(_count_factors, args)), MAX_FACTOR_COUNT + 1)
        case Op(name=Operator.POW, args=(base, Const(value=exponent))) if exponent in range(MAX_EXPANDED_POWER + 1):
            return int(exponent) * max(_count_factors(base), 1)
        case Call(symbol=symbol) if symbol.equation is not None and not symbol.is_recursive:
            return _count_factors(symbol.equation)  # z3 may be given the equation
        case Op(args=args):
            return max(map(_count_factors, args))
    return 1


def is_nonlinear(term: Op) -> bool:
    """Return whether `term` is a power, a product of non-constants, or a division by a non-constant or by 0."""
    if term.name == Operator.MUL:
        return not any(isinstance(arg, Const) for arg in term.args)
    return term.name == Operator.POW or (
        term.name == Operator.DIV and not (isinstance(term.args[1], Const) and term.args[1].value)
    )


@lru_cache(maxsize=16384)
def abstract_binder(binder: Binder) -> tuple[Hashable, tuple[Term, ...]]:
    """Return a hashable shape of `binder`, and the element subterms that were abstracted from it, in order."""
    arguments: list[Term] = []
    shape = binder.kind, binder.range, *[_abstract_term(child, arguments) for child in binder.children]
    return shape, tuple(arguments)


def _abstract_term(term: Term, arguments: list[Term]) -> Hashable:
    if isinstance(term, (Const, BoundVar)):
        return term
    if isinstance(term, Var) or (not term.loose_bound_range and is_finite(term.sort)):
        arguments.append(term)
        return term.sort
    child_shapes = [_abstract_term(child, arguments) for child in term.children]
    if isinstance(term, Binder):
        return term.kind, term.range, *child_shapes
    assert isinstance(term, (Call, Op))
    return term.symbol if isinstance(term, Call) else term.name, term.sort, *child_shapes
