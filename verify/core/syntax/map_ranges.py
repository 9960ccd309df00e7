"""Functions from one range to another: the range of all, and a variable that is one."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from verify.core.syntax.binders import count, forall
from verify.core.syntax.declare import check_closed_formula, declare_symbol
from verify.core.syntax.definitions import define
from verify.core.syntax.syntax import (
    Expr,
    Range,
    Value,
    to_term,
)
from verify.core.terms.terms import (
    BaseSort,
    FunctionSort,
    Lambda,
    Role,
    Term,
    Var,
)
from verify.errors import LanguageError


def maps(source: Range[Any], target: Range[Any]) -> Range[Any]:
    """Return the range of all functions from `source` to `target`.

    Args:
        source: A range of states, actions or blocks. If it is filtered, the functions are undefined outside it.
        target: A range of states, actions or blocks.

    Example:
        >>> formula = exists(maps(m.states, m.actions), lambda pi: forall(m.states, lambda s: m.is_best(s, pi(s))))
    """
    if not (isinstance(source, Range) and isinstance(target, Range)):
        raise LanguageError("maps takes two ranges, as in maps(m.states, m.actions)")
    if not isinstance(source.sort, BaseSort) or not isinstance(target.sort, BaseSort):
        raise LanguageError("the source and target of a map must be states, actions, blocks or steps")
    all_maps = Range(FunctionSort(source.sort, target.sort), Expr)
    result = all_maps.where(lambda f: forall(source, lambda x: target.guard(f(x)))) if target.guard_rule else all_maps
    result = replace(result, is_nonempty=target.is_nonempty)
    if source.guard_rule is None:
        return result
    variable = Var(all_maps.sort)
    extension_count = count(all_maps.where(lambda f: forall(source, lambda x: f(x) == Expr(variable)(x))))

    def wrap_restriction(total_map: Term) -> Any:
        return define("restriction", source, lambda x: Expr(total_map)(x), meaning="a map on a part of its source")

    return replace(result, wrap_element=wrap_restriction, multiplicity=Lambda((variable,), extension_count.term))


def declare_choice(
    name: str, source: Range[Any], target: Range[Any], is_allowed: Callable[..., Value], meaning: str
) -> Expr:
    """Declare an arbitrary map `f` from `source` to `target` such that `is_allowed(x, f(x))` holds for every `x`."""
    function = declare_symbol(name, (), maps(source, target).sort, meaning, Role.POLICY)
    params = Var(source.sort), Var(target.sort)
    function.symbol.support = Lambda(params, to_term(is_allowed(*map(Expr, params))))
    check_closed_formula(name, function.symbol.support.body, params)
    function.symbol.condition = forall(source, lambda element: is_allowed(element, function()(element))).term
    return function()
