"""The trusted axioms about finite sets, sums, steps and real functions. Proofs assume nothing else about these.

Each law holds for all finite, non-empty sets and all tables. `w`, `p` and `q` are weights of any sign unless a
premise requires a distribution.
"""

from collections.abc import Callable
from itertools import permutations
from typing import Any

from verify.core.syntax.binders import count, exists, forall, mapping, maximum, minimum, total
from verify.core.syntax.claims import Claim, claim
from verify.core.syntax.declare import Natural, Number, SymbolFunction, finite_set, table
from verify.core.syntax.distribution import Distribution
from verify.core.syntax.map_ranges import maps
from verify.core.syntax.premises import given
from verify.core.syntax.sequences import make_step_range
from verify.core.syntax.syntax import Expr, Range, all_of, ceil, exp, iff, implies, ite, ln, sqrt
from verify.core.terms.constructors import make_step
from verify.core.terms.statement import Statement
from verify.core.terms.terms import BaseSort


def _declare_sets(names: str) -> list[Range[Expr]]:
    return [finite_set(name) for name in names]


def _declare_tables(names: str, *ranges: Range[Expr]) -> list[SymbolFunction]:
    return [table(name, *ranges) for name in names]


def _declare_subset(name: str, X: Range[Expr]) -> Range[Expr]:
    return X.where(table(name, X, values=bool))


def _is_distribution(X: Range[Expr], w: Callable[[Expr], Expr]) -> Expr:
    return forall(X, lambda x: w(x) >= 0) & (total(X, w) == 1)


def _build_average(X: Range[Expr], w: Callable[[Expr], Expr], f: Callable[[Expr], Any]) -> Expr:
    return Distribution(X, w).avg(f)


# Extrema


@claim("law.maximum")
def law_maximum() -> Statement:
    """A maximum bounds every value, and is attained if there is any."""
    X = finite_set("X")
    G, f = _declare_subset("G", X), table("f", X)
    attained = implies(exists(X, G.guard), exists(G, lambda x: f(x) == maximum(G, f)))
    return given().then(forall(G, lambda x: f(x) <= maximum(G, f)), attained)


@claim("law.minimum")
def law_minimum() -> Statement:
    """A minimum bounds every value, and is attained if there is any."""
    X = finite_set("X")
    G, f = _declare_subset("G", X), table("f", X)
    attained = implies(exists(X, G.guard), exists(G, lambda x: f(x) == minimum(G, f)))
    return given().then(forall(G, lambda x: minimum(G, f) <= f(x)), attained)


def _build_worst_case_statement(names: str) -> Statement:
    """State that f attains its maximum on any non-empty subset of the product of the sets called `names`."""
    sets = _declare_sets(names)
    allowed, f = table("G", *sets, values=bool), table("f", *sets)
    start = [table(X.sort.name.lower() + "0", values=X)() for X in sets]

    def is_maximizer(*xs: Expr) -> Expr:
        is_upper_bound = forall(*sets, lambda *ys: implies(allowed(*ys), f(*ys) <= f(*xs)))
        return all_of(allowed(*xs), f(*start) <= f(*xs), is_upper_bound)

    return given(allowed(*start)).then(exists(*sets, is_maximizer))


@claim("law.worst-case")
def worst_case() -> Statement:
    """If there is a case, there is a worst one."""
    return _build_worst_case_statement("X")


@claim("law.worst-pair")
def worst_pair() -> Statement:
    """If there is a pair, there is a worst one."""
    return _build_worst_case_statement("XY")


@claim("law.worst-triple")
def worst_triple() -> Statement:
    """If there is a triple, there is a worst one."""
    return _build_worst_case_statement("XYZ")


# Averages


@claim("law.mean")
def mean() -> Statement:
    """Some point of the support is at least the average; and above it, unless none is below."""
    X = finite_set("X")
    w, f = _declare_tables("wf", X)
    support, average = X.where(lambda x: w(x) > 0), _build_average(X, w, f)
    none_below = forall(support, lambda y: average <= f(y))
    return given(_is_distribution(X, w)).then(
        exists(support, lambda x: (average <= f(x)) & implies(f(x) <= average, none_below))
    )


@claim("law.linear")
def linear(c: Number) -> Statement:
    """Averages are linear."""
    X = finite_set("X")
    w, f, h = _declare_tables("wfh", X)
    return given().then(
        _build_average(X, w, lambda x: c * f(x) + h(x)) == c * _build_average(X, w, f) + _build_average(X, w, h)
    )


@claim("law.constant")
def constant(c: Number) -> Statement:
    """The average of a constant is that constant times the total weight."""
    X = finite_set("X")
    w = table("w", X)
    return given().then(_build_average(X, w, lambda _: c) == c * total(X, w))


@claim("law.congruence")
def congruence() -> Statement:
    """An average depends only on the weights, and on the values that have weight."""
    X = finite_set("X")
    p, q, f, h = _declare_tables("pqfh", X)
    agree_on_support = forall(X, lambda x: (p(x) == q(x)) & implies(p(x) != 0, f(x) == h(x)))
    return given(agree_on_support).then(_build_average(X, p, f) == _build_average(X, q, h))


@claim("law.mixture")
def mixture() -> Statement:
    """An average over a mixture is the mixture of the averages."""
    X, Y = _declare_sets("XY")
    w, p, f = table("w", X), table("p", X, Y), table("f", Y)
    mixed = _build_average(Y, lambda y: _build_average(X, w, lambda x: p(x, y)), f)
    return given().then(mixed == _build_average(X, w, lambda x: _build_average(Y, lambda y: p(x, y), f)))


@claim("law.pushforward")
def pushforward() -> Statement:
    """A function of a label may be averaged over the labels' masses, or over the elements."""
    X, Y = _declare_sets("XY")
    w, label, f = table("w", X), table("label", X, values=Y), table("f", Y)
    over_labels = _build_average(Y, lambda y: Distribution(X, w).chance(lambda x: label(x) == y), f)
    return given().then(over_labels == _build_average(X, w, lambda x: f(label(x))))


@claim("law.total-variation")
def total_variation(delta: Number) -> Statement:
    """Averages under two distributions differ by at most half their distance, times the spread of the values."""
    X = finite_set("X")
    p, q, f = _declare_tables("pqf", X)
    within_distance, difference = (
        Distribution(X, p).distance(Distribution(X, q)) <= delta,
        abs(_build_average(X, p, f) - _build_average(X, q, f)),
    )
    return given(_is_distribution(X, p), _is_distribution(X, q), within_distance).then(
        exists(X, X, lambda x, y: (f(y) <= f(x)) & (2 * difference <= delta * (f(x) - f(y))))
    )


# Sums and counts


@claim("law.weighted-sum")
def weighted_sum() -> Statement:
    """An average is the sum of weight times value."""
    X = finite_set("X")
    w, f = _declare_tables("wf", X)
    return given().then(_build_average(X, w, f) == total(X, lambda x: w(x) * f(x)))


@claim("law.unit-weights")
def unit_weights() -> Statement:
    """A sum is an average with weights of 1 and 0."""
    X = finite_set("X")
    G, f = _declare_subset("G", X), table("f", X)
    return given().then(total(G, f) == _build_average(X, lambda x: ite(G.guard(x), 1, 0), f))


@claim("law.comparison")
def comparison() -> Statement:
    """A sum can exceed another only if some term does."""
    X = finite_set("X")
    G, H, (f, h) = _declare_subset("G", X), _declare_subset("H", X), _declare_tables("fh", X)
    return given(total(H, h) < total(G, f)).then(
        exists(X, lambda x: ite(H.guard(x), h(x), 0) < ite(G.guard(x), f(x), 0))
    )


@claim("law.non-negative")
def non_negative() -> Statement:
    """A sum of terms that are not negative is at least each of them, and is 0 if they all are."""
    X = finite_set("X")
    G, f = _declare_subset("G", X), table("f", X)
    some_term = (total(G, f) == 0) | exists(G, lambda x: f(x) > 0)
    return given(forall(G, lambda x: f(x) >= 0)).then(forall(G, lambda x: f(x) <= total(G, f)), some_term)


@claim("law.single-term")
def single_term() -> Statement:
    """A sum whose other terms are 0 is its one term."""
    X = finite_set("X")
    G, f, y = _declare_subset("G", X), table("f", X), table("y", values=X)()
    return given(forall(G, lambda x: (x == y) | (f(x) == 0))).then(total(G, f) == ite(G.guard(y), f(y), 0))


@claim("law.swap")
def swap() -> Statement:
    """A sum of averages is the average of the sums."""
    X, Y = _declare_sets("XY")
    G, w, f = _declare_subset("G", X), table("w", Y), table("f", X, Y)
    sum_of_averages = total(G, lambda x: _build_average(Y, w, lambda y: f(x, y)))
    return given().then(sum_of_averages == _build_average(Y, w, lambda y: total(G, lambda x: f(x, y))))


@claim("law.whole-count")
def whole_count() -> Statement:
    """A count is a whole number."""
    G = _declare_subset("G", finite_set("X"))
    return given().then(count(G) >= 0, ceil(count(G)) == count(G))


@claim("law.fibres")
def fibres() -> Statement:
    """A set can be counted one label at a time."""
    X, Y = _declare_sets("XY")
    label = table("label", X, values=Y)
    return given().then(count(X) == total(Y, lambda y: count(X.where(lambda x: label(x) == y))))


@claim("law.digits")
def digits(k: Natural) -> Statement:
    """Elements that differ in some digit, from 0 to k, are no more than the strings of digits."""
    X, Y = _declare_sets("XY")
    G, digit = _declare_subset("G", X), table("digit", X, Y)
    in_range = forall(G, Y, lambda x, y: (digit(x, y) >= 0) & (digit(x, y) <= k) & (ceil(digit(x, y)) == digit(x, y)))
    distinct = forall(G, G, lambda x, z: implies(forall(Y, lambda y: digit(x, y) == digit(z, y)), x == z))
    return given(in_range, distinct).then(count(G) <= (k + 1) ** count(Y))


# Maps


@claim("law.map")
def law_map() -> Statement:
    """Any choice of an image for each element is a map."""
    X, Y = _declare_sets("XY")
    image = table("image", X, values=Y)
    return given().then(forall(X, lambda x: mapping(X, image)(x) == image(x)))


@claim("law.equal-maps")
def equal_maps() -> Statement:
    """Maps that agree everywhere are equal."""
    X, Y = _declare_sets("XY")
    f, h = (table(name, values=maps(X, Y))() for name in "fh")
    return given(forall(X, lambda x: f(x) == h(x))).then(f == h)


# Steps


@claim("law.index")
def law_index() -> Statement:
    """Different steps have different indices, which are whole numbers below the number of steps."""
    sort = BaseSort("K", "step")
    K, index = Range(sort, Expr), make_step_range(sort).wrap_element
    in_range = forall(make_step_range(sort), lambda k: (k >= 0) & (ceil(k) == k) & (k + 1 <= count(K)))
    return given().then(in_range, forall(K, K, lambda k, j: implies(index(k.term) == index(j.term), k == j)))


@claim("law.step")
def law_step(n: Natural) -> Statement:
    """Every whole number below the number of steps is the index of a step."""
    K = make_step_range(BaseSort("K", "step"))
    return given(n + 1 <= count(K)).then(K.wrap_element(make_step(K.sort, n.term)) == n)


# Real functions


@claim("law.product")
def product(x: Number, y: Number) -> Statement:
    """The rule of signs. Citing it keeps the solver's steps linear."""
    kept, reversed_ = (iff(y < 0, below) & iff(y > 0, above) for below, above in permutations([x * y < 0, x * y > 0]))
    return given().then(implies(x > 0, kept), implies(x < 0, reversed_), implies(x == 0, x * y == 0))


@claim("law.quotient")
def quotient(x: Number, y: Number) -> Statement:
    """Multiplying undoes dividing by anything but 0."""
    return given(y != 0).then(y * (x / y) == x)


@claim("law.whole-numbers")
def whole_numbers(x: Number, y: Number) -> Statement:
    """Different whole numbers are at least 1 apart."""
    return given(ceil(x) == x, ceil(y) == y).then((x == y) | (abs(x - y) >= 1))


@claim("law.exp-bound")
def exp_bound(x: Number) -> Statement:
    """exp is positive, and touches the line 1 + x from above at 0."""
    return given().then(exp(x) > 0, ite(x == 0, exp(x) == 1, 1 + x < exp(x)))


@claim("law.exp-order")
def exp_order(x: Number, y: Number) -> Statement:
    """exp is increasing."""
    return given(x != y).then(iff(x < y, exp(x) < exp(y)), iff(y < x, exp(y) < exp(x)))


@claim("law.exp-sum")
def exp_sum(x: Number, y: Number) -> Statement:
    """exp turns sums into products."""
    return given().then(exp(x + y) == exp(x) * exp(y))


@claim("law.ln")
def law_ln(x: Number) -> Statement:
    """exp undoes ln."""
    return given(x > 0).then(exp(ln(x)) == x)


@claim("law.sqrt")
def law_sqrt(x: Number) -> Statement:
    """A square root is not negative, and squaring undoes it."""
    return given(x >= 0).then(sqrt(x) >= 0, sqrt(x) * sqrt(x) == x)


@claim("law.power")
def power(x: Number, n: Natural) -> Statement:
    """A power is a repeated product."""
    return given().then(implies(n == 0, x**n == 1), x ** (n + 1) == x * x**n)


@claim("law.power-order")
def power_order(x: Number, y: Number, n: Natural) -> Statement:
    """Powers keep the order of numbers that are not negative."""
    return given(x >= 0, x <= y).then(x**n >= 0, x**n <= y**n, implies(x > 0, x**n > 0), implies(x <= 1, x**n <= 1))


LAWS = tuple(value for value in list(globals().values()) if isinstance(value, Claim))
