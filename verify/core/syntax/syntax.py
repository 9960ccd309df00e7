"""The expressions and ranges of the claim language: Python operators that build terms."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from numbers import Rational as ExactNumber
from typing import Any, NoReturn

lazy from sympy import SympifyError

from verify.core.numbers.rationals import mpq
from verify.core.terms import constructors
from verify.core.terms.statement import Statement
from verify.core.terms.terms import (
    BOOL,
    FALSE,
    REAL,
    TRUE,
    Const,
    FunctionSort,
    Lambda,
    Operator,
    Sort,
    Term,
    Var,
)
from verify.errors import LanguageError

type Value = Any  # an Expr, or an int, Fraction or sympy.Rational


def to_term(value: Value) -> Term:
    """Convert an Expr or an exact number to a Term. Raise LanguageError for any other `value`."""
    if isinstance(value, Expr):
        return value.term
    if isinstance(value, bool):
        raise LanguageError(
            f"Python has already evaluated this to {value}, so it does not depend on the MDP. Compare terms with ==, "
            "not `is` or `in`, and partitions with phi.same_as(psi); for a constant, write ALWAYS or NEVER."
        )
    if isinstance(value, ExactNumber):
        return constructors.make_number(mpq(int(value.numerator), int(value.denominator)))
    if isinstance(value, float):
        raise LanguageError(f"{value!r} is a float, which is not exact. Write a fraction, as in Fraction(1, 3).")
    raise LanguageError(f"expected a term or an exact number, but got {type(value).__name__}. {_get_error_hint(value)}")


def _get_error_hint(value: object) -> str:
    """Return a hint for correcting `value`, which is not a term."""
    match value:
        case None:
            return "Is a `return` missing?"
        case Symbolic(conversion_advice=str(advice)):
            return advice
        case Statement():
            return "A statement cannot be nested in another. Write implies(p, q)."
        case list() | tuple():
            return "Pass them one by one, as in given(p, q), or join formulas with all_of(p, q)."
        case _ if callable(value):
            return "Call it with its arguments."
    return "Write a number as an integer, or as in Fraction(1, 3)."


def apply_user_function(function: Callable[..., Value], *elements: Any) -> Value:
    """Return `function(*elements)`. Raise LanguageError if `function` is not callable with that many arguments."""
    if not callable(function):
        raise LanguageError(f"expected a function, as in lambda x: ..., but got {type(function).__name__}")
    try:
        return function(*elements)
    except TypeError as error:
        if error.__traceback__ is None or error.__traceback__.tb_next is not None:
            raise  # the TypeError comes from the body of `function`, not from its signature
        argument_descriptions = [
            constructors.describe_sort(x.term.sort) if isinstance(x, Expr) else _describe_object(x) for x in elements
        ]
        raise LanguageError(
            f"expected a function that takes {', '.join(argument_descriptions) or 'nothing'}. "
            "Give the lambda a parameter for each."
        ) from None


def _describe_object(value: object) -> str:
    return "a table" if hasattr(value, "symbol") else type(value).__name__.lower()


def make_unsupported_method(message: str) -> Callable[..., NoReturn]:
    """Return a method that raises LanguageError with `message`, for an unsupported Python operator."""

    def raise_language_error(*_: object) -> NoReturn:
        raise LanguageError(message)

    return raise_language_error


class Symbolic:
    """Base class of symbolic objects that are not terms. Truth testing and `==` raise LanguageError."""

    comparison_advice = "Compare it element by element, as in forall(m.states, lambda s: f(s) == g(s))."
    conversion_advice: str | None = None  # for a use in place of a term

    def __bool__(self) -> NoReturn:
        raise LanguageError(
            f"Python's `and`, `or`, `not` and `if` cannot work on this {type(self).__name__}, which has no truth "
            "value. Write a formula, such as count(range) > 0, and join formulas with &, |, ~ and ite."
        )

    def __eq__(self, other: object) -> Any:
        raise LanguageError(f"`==` and `!=` cannot work on this {type(self).__name__}. {self.comparison_advice}")

    __hash__ = object.__hash__


def make_operator(name: Operator, is_reflected: bool = False) -> Callable[..., Expr]:
    def apply_operator(*values: Value) -> Expr:
        return Expr(constructors.make_op(name, *map(to_term, reversed(values) if is_reflected else values)))

    return apply_operator


class Expr:
    """A symbolic number, formula, state, action, block or policy.

    Arithmetic and comparison operators build new expressions. Combine formulas with `&`, `|` and `~`: Python's `and`,
    `or`, `not` and `if` raise LanguageError. Call a policy or another map to apply it to an element.

    Example:
        >>> isinstance((m.discount > 0) & (2 * m.discount < 1), Expr)
        True
    """

    def __init__(self, wrapped_term: Term) -> None:
        self.term = wrapped_term

    __add__, __radd__ = make_operator(Operator.ADD), make_operator(Operator.ADD, is_reflected=True)
    __sub__, __rsub__ = make_operator(Operator.SUB), make_operator(Operator.SUB, is_reflected=True)
    __mul__, __rmul__ = make_operator(Operator.MUL), make_operator(Operator.MUL, is_reflected=True)
    __truediv__, __rtruediv__ = make_operator(Operator.DIV), make_operator(Operator.DIV, is_reflected=True)
    __rpow__ = make_operator(Operator.POW, is_reflected=True)
    __le__, __ge__ = make_operator(Operator.LE), make_operator(Operator.LE, is_reflected=True)
    __lt__, __gt__ = make_operator(Operator.LT), make_operator(Operator.LT, is_reflected=True)
    __neg__, __abs__, __invert__ = (
        make_operator(Operator.NEG),
        make_operator(Operator.ABS),
        make_operator(Operator.NOT),
    )
    __ceil__, __floor__ = make_operator(Operator.CEIL), make_operator(Operator.FLOOR)
    __or__, __ror__ = make_operator(Operator.OR), make_operator(Operator.OR, is_reflected=True)
    implies = make_operator(Operator.IMPLIES)

    __xor__ = __rxor__ = make_unsupported_method("`^` is not a power in Python. Write x ** 2.")
    __rshift__ = make_unsupported_method("`>>` has no meaning on terms. Write implies(p, q).")
    __floordiv__ = __mod__ = __round__ = make_unsupported_method("round a term with floor or ceil, as in floor(x / y).")
    __getitem__ = make_unsupported_method("use parentheses, not brackets, as in pi(s).")
    __float__ = make_unsupported_method(
        "a term has no float value. Use this language's exp, ln, sqrt and ceil, not those of `math`."
    )

    def __pow__(self, exponent: Value) -> Expr:
        if isinstance(power := to_term(exponent), Const) and power.sort is REAL and power.value % 1:
            raise LanguageError("an exponent must be an integer. For a square root, write sqrt(x).")
        return Expr(constructors.make_op(Operator.POW, self.term, power))

    def __pos__(self) -> Expr:
        return Expr(constructors.make_op(Operator.ADD, constructors.make_number(0), self.term))

    def _sympy_(self) -> NoReturn:
        """Raise SympifyError, so that a sympy left operand defers to this class's reflected operator."""

        raise SympifyError(self)

    def __and__(self, other: Value) -> Expr:
        return Expr(constructors.make_conjunction([constructors.make_op(Operator.AND, self.term, to_term(other))]))

    def __rand__(self, other: Value) -> Expr:
        return all_of(other, self)

    def __eq__(self, other: Value) -> Expr:  # type: ignore[override]
        return Expr(constructors.make_op(Operator.EQ, self.term, to_term(other)))

    def __ne__(self, other: Value) -> Expr:  # type: ignore[override]
        return Expr(constructors.make_op(Operator.NOT, (self == other).term))

    def __call__(self, *elements: Value) -> Expr:
        if not isinstance(sort := self.term.sort, FunctionSort):
            raise LanguageError(
                f"this is {constructors.describe_sort(sort)}, which takes no arguments. Drop the (...), or, "
                "where a function is "
                "expected, write lambda x: ..."
            )
        if len(elements) != 1:
            raise LanguageError(
                f"this map takes only {constructors.describe_sort(sort.source)}. Write pi(s) == a, not pi(s, a)."
            )
        element = convert_element(sort.source, to_term(elements[0]))
        return wrap_term(constructors.make_op(Operator.APPLY, self.term, element))

    def __bool__(self) -> NoReturn:
        raise LanguageError(
            "Python's `and`, `or`, `not`, `if`, `max`, `min` and chained comparisons cannot work on a term. "
            "Write (p) & (q), (p) | (q), ~(p), ite(p, x, y), maximum(x, y), minimum(x, y) or (x <= y) & (y <= z)."
        )


ALWAYS = Expr(TRUE)
"""The formula that is true on every instance."""
NEVER = Expr(FALSE)
"""The formula that is false on every instance."""
ceil = make_operator(Operator.CEIL)
"""`ceil(x)` is the least integer that is at least `x`."""
floor = make_operator(Operator.FLOOR)
"""`floor(x)` is the greatest integer that is at most `x`."""
exp = make_operator(Operator.EXP)
"""`exp(x)` is e to the power `x`."""
ln = make_operator(Operator.LN)
"""`ln(x)` is the natural logarithm of `x`. It is undefined unless `x` is positive."""
sqrt = make_operator(Operator.SQRT)
"""`sqrt(x)` is the non-negative square root of `x`. It is undefined if `x` is negative."""
ite = make_operator(Operator.ITE)
"""`ite(p, x, y)` is `x` if the formula `p` holds, and `y` otherwise."""
implies = make_operator(Operator.IMPLIES)
"""`implies(p, q)` is the implication. `q` needs to be defined only where `p` holds."""
iff = make_operator(Operator.EQ)
"""`iff(p, q)` holds if both formulas have the same truth value."""


def all_of(*formulas: Value) -> Expr:
    """Return the conjunction of `formulas`, evaluated from left to right. With no arguments it is `ALWAYS`."""
    return reduce(Expr.__and__, formulas, ALWAYS)


def get_element_term(element: Any) -> Term:
    """Return the term behind an element of a range. A quantified partition is its map to labels."""
    return to_term(element.get_label_map() if hasattr(type(element), "get_label_map") else element)


def convert_element(sort: Sort, element: Term) -> Term:
    """Return `element` as an argument of `sort`. Where a step is expected, a number selects one."""
    return constructors.make_step(sort, element) if sort.kind == "step" and element.sort is REAL else element


def wrap_term(term: Term) -> Expr:
    """Return `term` as a user's function receives it: a step becomes its index, which `convert_element` reverses."""
    return Expr(constructors.make_op(Operator.INDEX, term) if term.sort.kind == "step" else term)


def make_formula(context_name: str, formula_function: Callable[..., Value], *elements: Any) -> Term:
    """Return `formula_function(*elements)` as a Boolean term. `context_name` labels the error for another sort."""
    formula = to_term(apply_user_function(formula_function, *elements))
    constructors.expect_sorts(context_name, (BOOL,), (formula,))
    return formula


class _RangeBase(Symbolic):
    comparison_advice = "Compare membership, as in forall(m.states, lambda s: iff(p(s), q(s)))."

    def __iter__(self) -> NoReturn:
        raise LanguageError(
            "a range has no fixed size, so Python cannot loop over it or measure it. "
            "Write forall(range, lambda x: ...), or exists, total, maximum, minimum or count."
        )

    __len__ = __iter__
    __contains__ = make_unsupported_method(
        "`in` cannot work on a range. Write a formula, such as m.offers(s, a) or phi(s) == b."
    )


@dataclass(frozen=True, eq=False)
class Range[Element](_RangeBase):
    """The elements of a sort that satisfy a guard, such as `m.states` or `m.actions_of(s)`."""

    sort: Sort
    wrap_element: Callable[[Term], Element]  # wraps a term as the argument passed to a binder's body
    guard_rule: Lambda | None = None
    is_nonempty: bool = True  # on every instance; False means that it is not known
    multiplicity: Lambda | None = None  # the number of values of the sort that represent the same element

    def get_guard(self, element: Term) -> Term:
        return self.guard_rule(convert_element(self.sort, element)) if self.guard_rule else TRUE

    def guard(self, element: Element) -> Expr:
        return Expr(self.get_guard(get_element_term(element)))

    def where(self, test: Callable[[Element], Value]) -> Range[Element]:
        """Return the subrange of the elements for which the formula `test(element)` holds.

        Example:
            >>> positive_states = m.states.where(lambda s: m.V(s) > 0)
            >>> formula = count(positive_states) >= 1
        """
        variable = Var(self.sort)
        return self.restrict(variable, make_formula("where", test, self.wrap_element(variable)))

    def restrict(self, variable: Var, formula: Term) -> Range[Element]:
        """Return the elements that satisfy `formula` when substituted for `variable`."""
        guard = constructors.make_conjunction([self.get_guard(variable), formula])
        return self if guard is TRUE else replace(self, guard_rule=Lambda((variable,), guard), is_nonempty=False)

    def normalize_summand(self, variable: Var, summand: Term) -> Term:
        """Scale `summand` so that a sum over the sort counts each element once."""
        return (
            constructors.make_op(Operator.DIV, summand, self.multiplicity(variable)) if self.multiplicity else summand
        )


@dataclass(frozen=True, eq=False)
class DependentRangePair(_RangeBase):
    """A range of pairs in which the range of the second element depends on the first element."""

    first: Range[Any]
    second: Callable[[Any], Range[Any]]

    def where(self, test: Callable[[Any, Any], Value]) -> DependentRangePair:
        """Return the pairs for which the formula `test(first, second)` holds."""
        [(x, _), (y, _)], elements = open_ranges([self])
        rule = Lambda((x,), make_formula("where", test, *elements))
        return DependentRangePair(
            self.first,
            lambda element: self.second(element).restrict(y, rule(convert_element(x.sort, to_term(element)))),
        )


type Ranges = Any  # a Range, a range of pairs, a function from the previous element to a Range, or a tuple


def _flatten_ranges(ranges: Iterable[Ranges]) -> Iterator[Any]:
    for entry in ranges:
        if isinstance(entry, DependentRangePair):
            yield from (entry.first, entry.second)
        else:
            yield from _flatten_ranges(entry) if isinstance(entry, tuple) else [entry]


def resolve_ranges(ranges: Iterable[Ranges]) -> tuple[list[tuple[Var, Range[Any]]], list[Any]]:
    """Return a fresh variable and the Range for each of `ranges`, and the arguments for a binder's body."""
    scopes: list[tuple[Var, Range[Any]]] = []
    elements: list[Any] = []
    for item in _flatten_ranges(ranges):
        element_range = (
            apply_user_function(item, elements[-1])
            if callable(item) and elements and not isinstance(item, Expr)
            else item
        )
        if not isinstance(element_range, Range):
            raise LanguageError(
                f"expected a range, such as m.states or m.actions_of(s), not {type(element_range).__name__}. "
                "To filter a range, write m.states.where(lambda s: ...)."
            )
        variable = Var(element_range.sort)
        elements.append(element_range.wrap_element(variable))
        scopes.append((variable, element_range))
    return scopes, elements


def open_ranges(ranges: Iterable[Ranges]) -> tuple[list[tuple[Var, Term]], list[Any]]:
    """Return a fresh variable and its guard for each of `ranges`, and the arguments for a binder's body."""
    scopes, elements = resolve_ranges(ranges)
    return [(variable, element_range.get_guard(variable)) for variable, element_range in scopes], elements
