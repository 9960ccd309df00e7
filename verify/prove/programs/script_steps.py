"""Conversions between the distributions of a written proof and the weights that the kernel takes."""

from verify.core.syntax.distribution import Distribution
from verify.core.syntax.distribution_ranges import JointDistribution
from verify.core.syntax.syntax import Expr, get_element_term, open_ranges, to_term
from verify.core.terms.constructors import expect_sorts
from verify.core.terms.terms import Lambda


def to_weights(distribution: Distribution | JointDistribution) -> Lambda:
    ranges = distribution.ranges if isinstance(distribution, JointDistribution) else [distribution.range]
    scopes, elements = open_ranges(ranges)
    return Lambda(tuple(variable for variable, _ in scopes), to_term(distribution(*elements)))


def to_distribution(weights: Lambda, like: Distribution | JointDistribution) -> Distribution | JointDistribution:
    """Return `weights` as a distribution over the ranges of `like`."""

    def get_probability(*elements: Expr) -> Expr:
        arguments = tuple(map(get_element_term, elements))
        expect_sorts("this distribution", tuple(param.sort for param in weights.params), arguments)
        return Expr(weights(*arguments))

    if isinstance(like, JointDistribution):
        return JointDistribution(like.ranges[0], like.ranges[1], get_probability)
    return Distribution(like.range, get_probability)
