"""Quantities: functions of the variables, defined by a term, an equation or Python code."""

from collections.abc import Callable, Iterable
from typing import Any

from verify.core.syntax.declare import SymbolFunction, check_flag, check_name, declare_symbol
from verify.core.syntax.snapshot import freeze_bindings
from verify.core.syntax.syntax import (
    Expr,
    Ranges,
    Value,
    all_of,
    apply_user_function,
    open_ranges,
    to_term,
)
from verify.core.terms import constructors
from verify.core.terms.contraction import match_bellman_form
from verify.core.terms.requirements import add_requirement, make_requirement
from verify.core.terms.terms import (
    BOOL,
    REAL,
    Call,
    Const,
    Symbol,
    Term,
    Var,
)
from verify.errors import LanguageError


def define(name: str, *ranges_then_body: Any, meaning: str = "") -> SymbolFunction:
    """Define a named number or formula that depends on the elements of the ranges.

    Args:
        name: The name in printed statements.
        *ranges_then_body: Zero or more ranges, then a function from their elements to the defining term.
        meaning: A description for reports.

    Returns:
        A function from elements of the ranges to the defined term.

    Example:
        >>> advantage = define("advantage", m.pairs, lambda s, a: m.Q(s, a) - m.V(s))
        >>> formula = forall(m.pairs, lambda s, a: advantage(s, a) <= 0)
    """
    *ranges, body = ranges_then_body
    scopes, elements = open_ranges(ranges)
    check_name(name, meaning)
    equation = to_term(apply_user_function(body, *elements))
    domain = constructors.make_conjunction(guard for _, guard in scopes)
    params = [variable for variable, _ in scopes]
    enclosing_variables = sorted(
        (equation.free_variables | domain.free_variables) - set(params), key=lambda variable: variable.serial
    )
    return SymbolFunction(
        Symbol(name, (*enclosing_variables, *params), equation.sort, meaning, domain, equation), *enclosing_variables
    )


def predicate(name: str, *formulas: Value) -> Expr:
    """Define a named formula, such as an abstraction type.

    Args:
        name: The name in printed statements.
        *formulas: The formulas whose conjunction is the definition.

    Example:
        >>> same_rewards = predicate("φ preserves rewards", m.phi.agrees(lambda s, t, a: m.R(s, a) == m.R(t, a)))
    """
    return define(name, lambda: all_of(*formulas))()


def quantity(name: str, *ranges_then_equation: Any, meaning: str = "") -> SymbolFunction:
    """Define a quantity as the unique solution of an equation that is a contraction in the maximum norm.

    Args:
        name: The name in printed statements.
        *ranges_then_equation: Ranges, then the right-hand side: a function of the quantity itself and the elements.
        meaning: A description for reports.

    Returns:
        A function from elements of the ranges to the solution. It is undefined if the equation does not contract.

    Example:
        >>> pi = m.policy()
        >>> steps = quantity("steps", m.states, lambda steps, s: 1 + m.discount * m.next(s, pi(s)).avg(steps))
    """
    function = declare_quantity(name, *ranges_then_equation, meaning=meaning)
    symbol = function.symbol
    # At discount 1 the evaluator solves a Bellman equation as a total reward, which is valid only for MDP values.
    if symbol.is_recursive and (form := match_bellman_form(symbol)) and not is_proper_discount(form.discount):
        below_one = constructors.make_forall(symbol.params, (Expr(form.discount) < 1).term, symbol.domain)
        add_requirement(symbol, make_requirement(f"the factor in the equation of {name} is below 1", below_one))
    return function


def has_condition(value: Term, formula: Expr) -> bool:
    """Return whether `value` is a variable whose condition includes `formula`."""
    return isinstance(value, Call) and formula.term in constructors.list_conjuncts(value.symbol.condition)


def is_proper_discount(discount: Term) -> bool:
    """Return whether `discount` is in [0, 1) by its value or its declaration."""
    if isinstance(discount, Const):
        return bool(0 <= discount.value < 1)
    return has_condition(discount, Expr(discount) >= 0) and has_condition(discount, Expr(discount) < 1)


def declare_quantity(name: str, *ranges_then_equation: Any, meaning: str = "") -> SymbolFunction:
    """Declare the solution of an equation, which may be an undiscounted Bellman equation."""
    *ranges, equation = ranges_then_equation
    scopes, elements = open_ranges(ranges)
    params = tuple(variable for variable, _ in scopes)
    symbol = Symbol(name, params, REAL, meaning, constructors.make_conjunction(guard for _, guard in scopes))
    check_name(name, meaning)
    body = to_term(apply_user_function(equation, SymbolFunction(symbol), *elements))
    if body.sort is not REAL or not (body.free_variables | symbol.domain.free_variables) <= set(params):
        raise LanguageError(f"{name} must equal a number, and cannot use a variable of an enclosing forall or sum")
    symbol.equation = body
    symbol.serial = Var(REAL).serial  # order the symbol after any that its equation declared
    return SymbolFunction(symbol)


def computed(
    name: str, *ranges: Ranges, by: Callable[[Any], Any], uses: Iterable[Symbol], meaning: str, truth: bool = False
) -> SymbolFunction:
    """Declare a number, truth value or table that a Python function computes from each instance.

    A claim that uses it can be sampled and replayed, but not proved.

    Args:
        name: The name in printed statements.
        *ranges: The index ranges.
        by: A function from an instance to exact values, in one level of lists for each range.
        uses: The variables that `by` reads, such as `m.symbols`.
        meaning: A description for reports.
        truth: Whether the entries are truth values instead of numbers.

    Returns:
        A function from elements of `ranges` to the entry.
    """
    dependencies = tuple(uses)
    check_flag("truth", truth)
    if not callable(by) or not all(isinstance(symbol, Symbol) for symbol in dependencies):
        raise LanguageError("by must be a function of an instance, and uses a list of symbols, as in uses=m.symbols")
    function = declare_symbol(name, ranges, BOOL if truth else REAL, meaning)
    function.symbol.procedure, function.symbol.dependencies = freeze_bindings(by), dependencies
    return function
