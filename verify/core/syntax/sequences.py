"""Ranges of whole numbers, and sequences that are defined by recursion on them.

The range 0, …, n is a finite sort of n + 1 steps. A step is passed to users' functions as its index, which is a number,
and a number that is passed to a table or a sequence is converted back to the step with that index.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

from verify.core.syntax.binders import count
from verify.core.syntax.declare import SymbolFunction
from verify.core.syntax.definitions import declare_quantity, has_condition
from verify.core.syntax.syntax import Expr, Range, Ranges, Value, apply_user_function, ceil, ite, to_term, wrap_term
from verify.core.terms.constructors import describe_sort, make_conjunction
from verify.core.terms.contraction import is_sequence
from verify.core.terms.terms import REAL, BaseSort, Call, Const, Op, Operator, Sort, Symbol
from verify.errors import LanguageError

MAX_HORIZON = 999


def up_to(last: Value) -> Range[Expr]:
    """Return the range of the whole numbers 0, 1, …, `last`.

    Args:
        last: A `Natural` parameter, an integer, or an element of another such range.

    Example:
        >>> horizon = Natural("H")
        >>> formula = total(up_to(horizon), lambda k: m.discount**k) <= 1 / (1 - m.discount)
    """
    term = to_term(last)
    if isinstance(term, Op) and term.name is Operator.INDEX:
        return replace(make_step_range(term.args[0].sort).where(lambda k: k <= last), is_nonempty=True)
    if isinstance(term, Const) and term.sort is REAL and term.value in range(MAX_HORIZON + 1):
        return _declare_constant_steps(int(term.value))
    number = Expr(term)
    if not (
        isinstance(term, Call)
        and term.sort is REAL
        and has_condition(term, number >= 0)
        and has_condition(term, ceil(number) == number)
    ):
        raise LanguageError(
            f"up_to takes a Natural parameter, an integer from 0 to {MAX_HORIZON}, or a step. "
            "For another limit, narrow the range, as in up_to(H).where(lambda k: k < H)."
        )
    sorts = [sort for sort in term.symbol.condition.binder_sorts if getattr(sort, "horizon", None) is term.symbol]
    return (
        make_step_range(sorts[0]) if sorts else _declare_steps(term.symbol, BaseSort(f"0…{term.symbol.name}", "step"))
    )


@cache
def _declare_constant_steps(last: int) -> Range[Expr]:
    """All claims and proofs share this range. Its negative serial keeps their order independent of the first use."""
    serial = last - MAX_HORIZON - 1
    horizon = Symbol(f"last_{last}", (), REAL, "the last step", equation=to_term(last), serial=serial)
    return _declare_steps(horizon, BaseSort(f"0…{last}", "step", serial=serial))


def _declare_steps(horizon: Symbol, sort: BaseSort) -> Range[Expr]:
    sort.horizon, steps = horizon, make_step_range(sort)
    has_size = count(steps) == Expr(Call(horizon, (), REAL)) + 1
    horizon.condition = make_conjunction([horizon.condition, has_size.term])
    return steps


def make_step_range(sort: Sort) -> Range[Expr]:
    return Range(sort, wrap_term)


class _PreviousTable(SymbolFunction):
    """The table of a sequence at the previous step."""

    def __call__(self, *args: Value) -> Expr:
        if len(args) == len(self.symbol.params):
            raise LanguageError(
                f"a step of {self.symbol.name} receives only the previous table, which takes no step number: "
                "write previous(s), not previous(k - 1, s)"
            )
        return super().__call__(*args)


def sequence(
    name: str,
    steps: Range[Expr],
    *ranges: Ranges,
    start: Callable[..., Value] | Value,
    step: Callable[..., Value],
    meaning: str = "",
) -> SymbolFunction:
    """Define a sequence of numbers or tables by recursion. Its equation need not be a contraction.

    Args:
        name: The name in printed statements.
        steps: The range of step numbers, as in `up_to(H)`.
        *ranges: The index ranges of each table.
        start: The value at step 0: a number, or a function of the elements of `ranges`.
        step: The value at step k ≥ 1: a function of the previous value, k, and the elements of `ranges`. With
            `ranges`, the previous value is a function of their elements.
        meaning: A description for reports.

    Returns:
        A function from a step number and elements of `ranges` to the value.

    Example:
        >>> horizon = Natural("H")
        >>> best_backup = lambda previous, k, s: maximum(m.actions_of(s), lambda a: m.backup(s, a, previous))
        >>> V = sequence("V", up_to(horizon), m.states, start=0, step=best_backup)
        >>> error = norm(m.states, lambda s: V(horizon, s) - m.V(s))
    """
    if not isinstance(steps, Range) or steps.sort.kind != "step" or steps.guard_rule:
        raise LanguageError('a sequence takes its name and then all its steps, as in sequence("V", up_to(H), ...)')

    def build_equation(function: SymbolFunction, k: Expr, *elements: Any) -> Expr:
        if not all(isinstance(param.sort, BaseSort) for param in function.symbol.params):
            raise LanguageError(
                f"{name} cannot range over policies or distributions. Declare one before it, as in pi = m.policy()."
            )
        is_constant = isinstance(start, Expr) or not callable(start)
        first = start if is_constant else apply_user_function(start, *elements)
        previous = _PreviousTable(function.symbol, to_term(k - 1)) if ranges else function(k - 1)
        update = apply_user_function(step, previous, k, *elements)
        for argument_name, value in ("start", first), ("step", update):
            if (sort := to_term(value).sort) is not REAL:
                raise LanguageError(f"the {argument_name} of {name} must be a number, not {describe_sort(sort)}")
        return ite(k == 0, first, update)

    function = declare_quantity(name, steps, *ranges, build_equation, meaning=meaning)
    if function.symbol.is_recursive and not is_sequence(function.symbol):
        raise LanguageError(f"each step of {name} may use only the step before it")
    return function
