"""A symbolic distribution on a range, and the soft maximum that it may weight."""

from collections.abc import Callable
from typing import Any

from verify.core.syntax.binders import forall, total
from verify.core.syntax.syntax import (
    Expr,
    Range,
    Symbolic,
    Value,
    apply_user_function,
    convert_element,
    exp,
    get_element_term,
    ite,
    ln,
    open_ranges,
    to_term,
)
from verify.core.terms import constructors
from verify.core.terms.terms import (
    REAL,
    TRUE,
    BinderKind,
    Lambda,
    Operator,
    Var,
)
from verify.errors import LanguageError


def logsumexp(*ranges_then_body: Any, temperature: Value = 1) -> Expr:
    """Return the soft maximum `temperature * ln(total(ranges, exp(body / temperature)))`.

    It is a non-expansion, so the equation of a `quantity` may use it as it uses a maximum.

    Args:
        *ranges_then_body: One range, or a Distribution that weights the terms; then a function from an element to a
            number.
        temperature: A number other than 0. A negative one gives a soft minimum.

    Example:
        >>> def compute_soft_backup(V, s):
        ...     return logsumexp(m.actions_of(s), lambda a: m.backup(s, a, V), temperature=Fraction(1, 2))
        >>> soft_value = quantity("V_soft", m.states, compute_soft_backup)
    """
    if len(ranges_then_body) != 2 or not isinstance(ranges_then_body[0], Range | Distribution):
        raise LanguageError(
            "'logsumexp' takes one range or distribution and then a function, as in "
            "(m.actions_of(s), lambda a: ..., temperature=tau). For pairs, nest two calls."
        )
    (elements, body), is_scaled = ranges_then_body, to_term(temperature) is not constructors.ONE_TERM

    def exponentiate_body(element: Any) -> Expr:
        value = Expr(to_term(apply_user_function(body, element)))
        return exp(value / temperature if is_scaled else value)

    result = ln(
        elements.avg(exponentiate_body) if isinstance(elements, Distribution) else total(elements, exponentiate_body)
    )
    return Expr(to_term(temperature)) * result if is_scaled else result


class Distribution(Symbolic):
    """A weight for each element of a sort. The weights are neither normalised nor assumed to sum to 1.

    Calling it with an element returns that element's weight. `p == q` is the formula that all weights are equal.

    Args:
        range: The range outside which the weight is 0.
        probability: A function from an element of `range` to its weight.

    Example:
        >>> uniform = Distribution(m.states, lambda s: 1 / count(m.states))
        >>> expected_value = uniform.avg(m.V)
    """

    conversion_advice = "Use a probability, as in p(x), or an average, as in p.avg(lambda x: ...)."

    def __init__(self, range: Range[Any], probability: Callable[[Any], Value]) -> None:
        if not isinstance(range, Range):
            raise LanguageError("a Distribution is over one range, as in Distribution(m.states, lambda s: ...)")
        variable = Var(range.sort)
        mass, guard = to_term(apply_user_function(probability, range.wrap_element(variable))), range.get_guard(variable)
        if mass.sort is not REAL:
            raise LanguageError(
                f"a probability must be a number, not {constructors.describe_sort(mass.sort)}. Write ite(p, 1, 0)."
            )
        self._mass = Lambda(
            (variable,),
            mass if guard is TRUE else constructors.make_op(Operator.ITE, guard, mass, constructors.make_number(0)),
        )
        self.range: Range[Any] = range if range.multiplicity else Range(range.sort, range.wrap_element)

    def __call__(self, element: Any) -> Expr:
        value = convert_element(self.range.sort, get_element_term(element))
        constructors.expect_sorts("this distribution", (self.range.sort,), (value,))
        return Expr(self._mass(value))

    probability = __call__

    def __eq__(self, other: Distribution) -> Expr:  # type: ignore[override]
        return forall(self.range, lambda element: self(element) == apply_user_function(other, element))

    def __ne__(self, other: Distribution) -> Expr:  # type: ignore[override]
        return Expr(constructors.make_op(Operator.NOT, (self == other).term))

    def avg(self, value: Callable[[Any], Value]) -> Expr:
        """Return the expectation of `value`, a function from an element to a number."""
        [(variable, _)], [element] = open_ranges([self.range])
        weight = self._mass(variable)
        if self.range.multiplicity:
            weight = constructors.make_op(
                Operator.ITE, self.range.get_guard(variable), self.range.normalize_summand(variable, weight), weight
            )
        return Expr(
            constructors.make_binder(BinderKind.AVG, variable, weight, to_term(apply_user_function(value, element)))
        )

    def chance(self, event: Callable[[Any], Value]) -> Expr:
        """Return the probability of `event`, a function from an element to a formula."""
        return self.avg(lambda element: ite(apply_user_function(event, element), 1, 0))

    def distance(self, other: Distribution) -> Expr:
        """Return the L1 distance to `other`, which is twice the total variation distance."""
        return total(self.range, lambda element: abs(self(element) - apply_user_function(other, element)))


def make_point_distribution(element_range: Range[Any], element: Value) -> Distribution:
    """Return the distribution over `element_range` that assigns probability 1 to `element`."""
    return Distribution(element_range, lambda other: ite(other == element, 1, 0))
