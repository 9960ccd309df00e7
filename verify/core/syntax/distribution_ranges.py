"""Ranges of probability distributions. A minimum, maximum or quantifier over one is a linear program."""

from collections.abc import Callable
from typing import Any

from verify.core.syntax.binders import forall, minimum, total
from verify.core.syntax.distribution import Distribution
from verify.core.syntax.syntax import (
    Expr,
    Range,
    Symbolic,
    Value,
    all_of,
    apply_user_function,
    convert_element,
    get_element_term,
    ite,
)
from verify.core.terms.constructors import make_op
from verify.core.terms.terms import BaseSort, Operator, SimplexSort, Term
from verify.errors import LanguageError


class JointDistribution(Symbolic):
    """A weight for each pair of elements of two ranges. `c(x, y)` is the weight of a pair.

    Args:
        first: The range of the first element. The weight is not set to 0 outside it.
        second: The range of the second element.
        probability: A function from two elements to their weight.
    """

    def __init__(self, first: Range[Any], second: Range[Any], probability: Callable[[Any, Any], Value]) -> None:
        self.ranges = tuple(Range(part.sort, part.wrap_element) for part in _check_ranges(first, second))
        self._probability = probability

    def __call__(self, *elements: Any) -> Any:
        if len(elements) != 2:
            raise LanguageError("a joint distribution takes two elements, as in c(x, y). A marginal is c.first(x).")
        return apply_user_function(self._probability, *elements)

    def avg(self, value: Callable[[Any, Any], Value]) -> Expr:
        """Return the expectation of `value`, a function from two elements to a number."""
        first, second = self.ranges
        return total(
            first, lambda x: Distribution(second, lambda y: self(x, y)).avg(lambda y: apply_user_function(value, x, y))
        )

    def chance(self, event: Callable[[Any, Any], Value]) -> Expr:
        """Return the probability of `event`, a function from two elements to a formula."""
        return self.avg(lambda x, y: ite(apply_user_function(event, x, y), 1, 0))

    @property
    def first(self) -> Distribution:
        """The marginal distribution of the first element."""
        return Distribution(self.ranges[0], lambda x: total(self.ranges[1], lambda y: self(x, y)))

    @property
    def second(self) -> Distribution:
        """The marginal distribution of the second element."""
        return Distribution(self.ranges[1], lambda y: total(self.ranges[0], lambda x: self(x, y)))


class _RestrictedDistribution(Distribution):
    """A distribution variable that is 0 outside `support`. Its averages need their values only inside."""

    def __init__(self, support: Range[Any], probability: Callable[[Any], Value]) -> None:
        super().__init__(Range(support.sort, support.wrap_element), probability)
        self._restriction = Distribution(support, probability)

    def avg(self, value: Callable[[Any], Value]) -> Expr:
        return self._restriction.avg(value)


def _check_ranges(*ranges: Any) -> tuple[Range[Any], ...]:
    if not all(isinstance(part, Range) and isinstance(part.sort, BaseSort) for part in ranges):
        raise LanguageError(
            "expected a range of states, actions, blocks, steps or elements, as in distributions(m.states). For pairs, "
            "give two ranges, as in distributions(m.states, m.actions)."
        )
    return ranges


def distributions(over: Range[Any], second: Range[Any] | None = None) -> Range[Any]:
    """Return the range of all probability distributions on `over`, for `minimum`, `maximum`, `exists` and `forall`.

    Narrow it with `.where(constraint)`. The constraint and the body must be linear in the probabilities.

    Args:
        over: The range of outcomes.
        second: A second range, for joint distributions on pairs.

    Example:
        >>> def get_worst_value(s, a):
        ...     nearby = distributions(m.states).where(lambda p: p.distance(m.next(s, a)) <= Fraction(1, 10))
        ...     return minimum(nearby, lambda p: p.avg(m.V))
        >>> formula = forall(m.pairs, lambda s, a: get_worst_value(s, a) <= m.next(s, a).avg(m.V))
    """
    ranges = _check_ranges(over, *([] if second is None else [second]))
    unfiltered = [Range(part.sort, part.wrap_element) for part in ranges]

    def wrap_distribution(variable: Term) -> Distribution | JointDistribution:
        def get_mass(*elements: Any) -> Expr:
            terms = (convert_element(part.sort, get_element_term(x)) for part, x in zip(ranges, elements, strict=True))
            return Expr(make_op(Operator.MASS, variable, *terms))

        return _RestrictedDistribution(over, get_mass) if second is None else JointDistribution(over, second, get_mass)

    def is_supported(p: Any) -> Expr:
        def has_no_mass_outside(*elements: Any) -> Expr:
            is_inside = all_of(*(part.guard(x) for part, x in zip(ranges, elements, strict=True)))
            return (~is_inside).implies(p(*elements) == 0)

        return forall(*unfiltered, has_no_mass_outside)

    sort = SimplexSort(tuple(part.sort for part in ranges if isinstance(part.sort, BaseSort)))
    result = Range(sort, wrap_distribution)
    return result.where(is_supported) if any(part.guard_rule for part in ranges) else result


def couplings(p: Distribution, q: Distribution) -> Range[Any]:
    """Return the range of the joint distributions whose marginals are `p` and `q`.

    An element `c` has `c(x, y)`, `c.avg(lambda x, y: ...)`, and the marginals `c.first` and `c.second`.
    """
    if not (isinstance(p, Distribution) and isinstance(q, Distribution)):
        raise LanguageError("couplings and kantorovich take two distributions, such as m.next(s, a) and m.next(t, a)")
    return distributions(p.range, q.range).where(lambda c: (c.first == p) & (c.second == q))


def kantorovich(p: Distribution, q: Distribution, cost: Callable[[Any, Any], Value]) -> Expr:
    """Return the Kantorovich distance: the least expectation of `cost(x, y)` over the couplings of `p` and `q`.

    Example:
        >>> def update_distance(d, s, t):
        ...     step = lambda a: abs(m.R(s, a) - m.R(t, a)) + m.discount * kantorovich(m.next(s, a), m.next(t, a), d)
        ...     return maximum(m.actions, step)
        >>> metric = quantity("d", m.states, m.states, update_distance)
    """
    return minimum(couplings(p, q), lambda c: c.avg(cost))
