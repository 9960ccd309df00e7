"""Quantifiers, sums and extrema over ranges."""

from collections.abc import Callable
from functools import reduce
from typing import Any

from verify.core.syntax.syntax import (
    DependentRangePair,
    Expr,
    Range,
    Ranges,
    Value,
    apply_user_function,
    make_operator,
    resolve_ranges,
    to_term,
)
from verify.core.terms import constructors
from verify.core.terms.programs import make_program
from verify.core.terms.terms import (
    TRUE,
    BinderKind,
    Operator,
    SimplexSort,
    Term,
)
from verify.errors import LanguageError


def _build_binder(kind: BinderKind, arguments: tuple[Any, ...]) -> Expr:
    if len(arguments) < 2 or not callable(arguments[-1]) or isinstance(arguments[-1], Expr):
        raise LanguageError(f"'{kind}' takes ranges and then a function, as in (m.states, lambda s: ...)")
    scopes, elements = resolve_ranges(arguments[:-1])
    body = to_term(apply_user_function(arguments[-1], *elements))
    inner_nonempty: Term = TRUE  # an extremum over tuples skips a prefix that no tuple extends
    for variable, element_range in reversed(scopes):
        guard = element_range.get_guard(variable)
        make_binder = make_program if isinstance(variable.sort, SimplexSort) else constructors.make_binder
        if kind == BinderKind.MAP and (guard is not TRUE or len(scopes) > 1):
            raise LanguageError(
                "a mapping takes one unfiltered range, such as m.states. Choose its images with ite(...)."
            )
        if kind in (BinderKind.MAX, BinderKind.MIN):
            guard = constructors.make_conjunction([guard, inner_nonempty])
            is_nonempty = element_range.is_nonempty and inner_nonempty is TRUE
            inner_nonempty = TRUE if is_nonempty else make_binder(BinderKind.EXISTS, variable, TRUE, guard)
        body = make_binder(
            kind, variable, guard, element_range.normalize_summand(variable, body) if kind == BinderKind.SUM else body
        )
    return Expr(body)


def forall(*ranges_then_body: Any) -> Expr:
    """Return the formula that the body holds for all elements of the ranges.

    Args:
        *ranges_then_body: One or more ranges, then a function from their elements to a formula. A range after the
            first may be a function of the previous element, such as `m.actions_of`.

    Example:
        >>> formula = forall(m.states, m.actions_of, lambda s, a: m.Q(s, a) <= m.V(s))
    """
    return _build_binder(BinderKind.FORALL, ranges_then_body)


def exists(*ranges_then_body: Any) -> Expr:
    """Return the formula that the body holds for some elements of the ranges.

    Args:
        *ranges_then_body: One or more ranges, then a function from their elements to a formula.

    Example:
        >>> formula = exists(m.pairs, lambda s, a: m.R(s, a) > 0)
    """
    return _build_binder(BinderKind.EXISTS, ranges_then_body)


def total(*ranges_then_body: Any) -> Expr:
    """Return the sum of the body over the ranges.

    Args:
        *ranges_then_body: One or more ranges, then a function from their elements to a number.

    Example:
        >>> mean_value = total(m.states, m.V) / count(m.states)
    """
    return _build_binder(BinderKind.SUM, ranges_then_body)


def count(*ranges: Ranges) -> Expr:
    """Return the number of elements, or tuples of elements, in `ranges`. Filter a range with `.where(test)`.

    Example:
        >>> optimal_pair_count = count(m.pairs.where(m.is_best))
    """
    return total(*ranges, lambda *_: 1)


def mapping(source: Range[Any], image: Callable[[Any], Value]) -> Expr:
    """Return the map, such as a policy, that sends each element `x` of `source` to `image(x)`.

    Args:
        source: An unfiltered range, such as `m.states`.
        image: A function from an element of `source` to a state, action or block.
    """
    return _build_binder(BinderKind.MAP, (source, image))


def maximum(*arguments: Any) -> Expr:
    """Return the maximum of several numbers, or of a function over ranges. It is undefined on an empty range.

    Args:
        *arguments: Two or more numbers; or ranges, then a function from their elements to a number.

    Example:
        >>> reward_bound = maximum(0, maximum(m.pairs, m.R))
    """
    return _build_extremum(BinderKind.MAX, arguments)


def minimum(*arguments: Any) -> Expr:
    """Return the minimum of several numbers, or of a function over ranges. It is undefined on an empty range.

    Args:
        *arguments: Two or more numbers; or ranges, then a function from their elements to a number.
    """
    return _build_extremum(BinderKind.MIN, arguments)


def _build_extremum(kind: BinderKind, arguments: tuple[Any, ...]) -> Expr:
    if len(arguments) < 2 or isinstance(arguments[0], Range | DependentRangePair | tuple):
        return _build_binder(kind, arguments)
    return Expr(to_term(reduce(make_operator(Operator(kind)), arguments)))


def norm(*ranges_then_body: Any) -> Expr:
    """Return the maximum norm: the largest absolute value of the body over the ranges.

    Args:
        *ranges_then_body: One or more ranges, then a function from their elements to a number.

    Example:
        >>> value_error = norm(m.states, lambda s: m.V(s) - m.V_lifted(s))
    """
    if len(ranges_then_body) < 2:
        raise LanguageError("'norm' takes ranges and then a function, as in norm(m.states, lambda s: f(s) - m.V(s))")
    *ranges, body = ranges_then_body
    return maximum(*ranges, lambda *elements: abs(Expr(to_term(apply_user_function(body, *elements)))))
