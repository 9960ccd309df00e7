"""Lemmas about logsumexp and squares. They are proved when first used, not trusted."""

from collections.abc import Callable

from verify.core.proof import laws
from verify.core.syntax.binders import count, exists, forall, maximum, total
from verify.core.syntax.claims import Claim, claim
from verify.core.syntax.declare import Number, distribution, finite_set, table
from verify.core.syntax.distribution import Distribution, logsumexp
from verify.core.syntax.premises import given
from verify.core.syntax.syntax import ALWAYS, Expr, Range, exp, implies, ite, ln, sqrt
from verify.core.terms.statement import Statement
from verify.prove.context import WrittenProof

type Function = Callable[[Expr], Expr]


@claim("lemma.squares", expect="proved")
def compare_squares(x: Number, y: Number) -> Statement:
    """A number is at most a non-negative number whose square is at least its own."""
    return given(y >= 0, x * x <= y * y).then(x <= y)


@claim("lemma.root-lower-bound", expect="proved")
def root_lower_bound(x: Number, y: Number) -> Statement:
    """A number whose square is at most y is at most the root of y."""
    return given(x * x <= y).then(x <= sqrt(y))


@root_lower_bound.proof
def _(p: WrittenProof, x: Expr, y: Expr) -> None:
    p.use(laws.product, x=x, y=x)
    p.use(laws.law_sqrt, x=y)
    p.use(compare_squares, x=x, y=sqrt(y))


@claim("lemma.root-upper-bound", expect="proved")
def root_upper_bound(x: Number, y: Number) -> Statement:
    """A non-negative number whose square is at least y is at least the root of y."""
    return given(y >= 0, x >= 0, y <= x * x).then(sqrt(y) <= x)


@root_upper_bound.proof
def _(p: WrittenProof, x: Expr, y: Expr) -> None:
    p.use(laws.law_sqrt, x=y)
    p.use(compare_squares, x=sqrt(y), y=x)


@claim("lemma.root-bound", expect="proved")
def root_bound(x: Number, y: Number) -> Statement:
    """A number whose square is at most y is within the root of y of 0."""
    return given(x**2 <= y).then(abs(x) <= sqrt(y))


@root_bound.proof
def _(p: WrittenProof, x: Expr, y: Expr) -> None:
    p.use(laws.product, x=x, y=x)
    p.have((x * x <= y) & (y >= 0))
    p.use(root_lower_bound, x=x, y=y)
    p.use(root_lower_bound, x=-x, y=y)


@claim("lemma.mean-square", expect="proved")
def mean_square() -> Statement:
    """The square of an average is at most the average of the squares."""
    X = finite_set("X")
    w, f = distribution("w", X), table("f", X)
    return given().then(w.avg(f) * w.avg(f) <= w.avg(lambda x: f(x) ** 2), w.avg(f) ** 2 == w.avg(f) * w.avg(f))


@mean_square.proof
def _(p: WrittenProof, X: Range[Expr], w: Distribution, f: Function) -> None:
    mean = w.avg(f)
    with p.fix(X) as x:
        p.use(square_tangent, a=mean, b=f(x))
    p.use(linear_mean, X=X, w=w, f=f, h=lambda x: f(x) ** 2, a=2 * mean, b=mean * mean)


@claim("lemma.square-tangent", expect="proved")
def square_tangent(a: Number, b: Number) -> Statement:
    """A square is above each of its tangents."""
    return given().then(2 * a * b - a * a <= b**2)


@square_tangent.proof
def _(p: WrittenProof, a: Expr, b: Expr) -> None:
    p.use(laws.product, x=b - a, y=b - a)
    p.have((b - a) * (b - a) >= 0)


@claim("lemma.linear-mean", expect="proved")
def linear_mean(a: Number, b: Number) -> Statement:
    """The average of values above a line is above the line at the average."""
    X = finite_set("X")
    w, f, h = distribution("w", X), table("f", X), table("h", X)
    return given(forall(X, lambda x: a * f(x) - b <= h(x))).then(a * w.avg(f) - b <= w.avg(h))


@claim("lemma.logarithms", expect="proved")
def take_logarithms(a: Number, b: Number, c: Number) -> Statement:
    """Logarithms can be taken of an inequality between positive numbers."""
    return given(a > 0, b > 0, a <= exp(c) * b).then(ln(a) <= c + ln(b))


@take_logarithms.proof
def _(p: WrittenProof, a: Expr, b: Expr, c: Expr) -> None:
    p.use(laws.law_ln, x=a)
    p.use(laws.law_ln, x=b)
    p.use(laws.exp_sum, x=c, y=ln(b))
    with p.suppose(c + ln(b) < ln(a)):
        p.use(laws.exp_order, x=c + ln(b), y=ln(a))


@claim("lemma.exp-shift", expect="proved")
def exp_shift(c: Number) -> Statement:
    """exp turns a bound on a difference into a bound on a ratio."""
    X = finite_set("X")
    f, h = table("f", X), table("h", X)
    return given().then(forall(X, lambda x: implies(f(x) <= c + h(x), exp(f(x)) <= exp(c) * exp(h(x)))))


@exp_shift.proof
def _(p: WrittenProof, X: Range[Expr], f: Function, h: Function, c: Expr) -> None:
    with p.fix(X) as x:
        p.use(laws.exp_sum, x=c, y=h(x))
        p.have(implies(f(x) <= c + h(x), exp(f(x)) <= exp(c + h(x))))


@claim("lemma.weighted-sums", expect="proved")
def weighted_sums(c: Number) -> Statement:
    """A bound by a multiple carries over from positive terms to their sums under larger weights."""
    X = finite_set("X")
    v, w, f, h = (table(name, X) for name in "vwfh")
    return given(
        exists(X, lambda x: v(x) > 0),
        c >= 0,
        forall(
            X, lambda x: (0 <= v(x)) & (v(x) <= w(x)) & (f(x) > 0) & (h(x) > 0) & implies(v(x) > 0, f(x) <= c * h(x))
        ),
    ).then(
        Distribution(X, v).avg(f) > 0,
        Distribution(X, w).avg(h) > 0,
        Distribution(X, v).avg(f) <= c * Distribution(X, w).avg(h),
    )


@weighted_sums.proof
def _(p: WrittenProof, X: Range[Expr], v: Function, w: Function, f: Function, h: Function, c: Expr) -> None:
    p.use(positive_mean, X=X, w=v, f=f)
    p.use(positive_mean, X=X, w=w, f=h)
    with p.fix(X) as x:
        p.use(weighted_term, v=v(x), w=w(x), f=f(x), h=h(x), c=c)
    p.use(scaled_sum, X=X, v=v, w=w, f=f, h=h, c=c)


@claim("lemma.weighted-term", expect="proved")
def weighted_term(v: Number, w: Number, f: Number, h: Number, c: Number) -> Statement:
    """A bound by a multiple carries over to products with ordered weights."""
    return given(v >= 0, v <= w, h > 0, c >= 0, implies(v > 0, f <= c * h)).then(v * f <= c * (w * h))


@weighted_term.proof
def _(p: WrittenProof, v: Expr, w: Expr, f: Expr, h: Expr, c: Expr) -> None:
    with p.suppose(v > 0):
        p.use(scale_inequality, a=v, x=f, y=c * h)
    p.have(v * f <= v * (c * h))
    p.have(c * h >= 0)
    p.use(scale_inequality, a=c * h, x=v, y=w)


@claim("lemma.scaled-sum", expect="proved")
def scaled_sum(c: Number) -> Statement:
    """A bound on each weighted term by a multiple of another carries over to the sums."""
    X = finite_set("X")
    v, w, f, h = (table(name, X) for name in "vwfh")
    return given(forall(X, lambda x: v(x) * f(x) <= c * (w(x) * h(x)))).then(
        Distribution(X, v).avg(f) <= c * Distribution(X, w).avg(h)
    )


@claim("lemma.positive-mean", expect="proved")
def positive_mean() -> Statement:
    """Positive values have a positive sum under non-negative weights that are not all 0."""
    X = finite_set("X")
    w, f = table("w", X), table("f", X)
    return given(exists(X, lambda x: w(x) > 0), forall(X, lambda x: (w(x) >= 0) & (f(x) > 0))).then(
        Distribution(X, w).avg(f) > 0
    )


@positive_mean.proof
def _(p: WrittenProof, X: Range[Expr], w: Function, f: Function) -> None:
    y = p.choose(X, lambda x: w(x) > 0)
    p.have(w(y) * f(y) > 0)
    p.have(forall(X, lambda x: w(x) * f(x) >= 0))
    p.use(laws.non_negative, X=X, G=lambda _: ALWAYS, f=lambda x: w(x) * f(x))
    p.use(laws.weighted_sum, X=X, w=w, f=f)


@claim("lemma.logsumexp-shift", expect="proved")
def shift_logsumexp(c: Number) -> Statement:
    """Under non-negative weights, logsumexp is monotone in the weights and the values, and commutes with a shift."""
    X = finite_set("X")
    v, w, f, h = (table(name, X) for name in "vwfh")
    return given(
        exists(X, lambda x: v(x) > 0),
        forall(X, lambda x: (0 <= v(x)) & (v(x) <= w(x)) & implies(v(x) > 0, f(x) <= c + h(x))),
    ).then(
        Distribution(X, v).avg(_exponentiate(f)) > 0,
        Distribution(X, w).avg(_exponentiate(h)) > 0,
        logsumexp(Distribution(X, v), f) <= c + logsumexp(Distribution(X, w), h),
    )


def _exponentiate(function: Function) -> Function:
    return lambda x: exp(function(x))


@shift_logsumexp.proof
def _(p: WrittenProof, X: Range[Expr], v: Function, w: Function, f: Function, h: Function, c: Expr) -> None:
    p.use(exp_shift, X=X, f=f, h=h, c=c)
    p.use(weighted_sums, X=X, v=v, w=w, f=_exponentiate(f), h=_exponentiate(h), c=exp(c))
    p.use(take_logarithms, a=Distribution(X, v).avg(_exponentiate(f)), b=Distribution(X, w).avg(_exponentiate(h)), c=c)


def _declare_subset(name: str, X: Range[Expr]) -> Range[Expr]:
    return X.where(table(name, X, values=bool))


def _get_indicator(subset: Range[Expr]) -> Function:
    return lambda x: ite(subset.guard(x), 1, 0)


@claim("lemma.logsumexp-positive", expect="proved")
def state_positive_sum() -> Statement:
    """A non-empty sum of exponentials is positive."""
    X = finite_set("X")
    G, f = _declare_subset("G", X), table("f", X)
    return given(exists(X, G.guard)).then(total(G, _exponentiate(f)) > 0)


@state_positive_sum.proof
def _(p: WrittenProof, X: Range[Expr], G: Range[Expr], f: Function) -> None:
    p.use(laws.exp_bound, x=f(p.choose(X, G.guard)))
    p.use(laws.non_negative, X=X, G=G.guard, f=_exponentiate(f))


@claim("lemma.weighted-logsumexp-positive", expect="proved")
def weighted_positivity() -> Statement:
    """An average of exponentials is positive."""
    X = finite_set("X")
    w, f = distribution("w", X), table("f", X)
    return given().then(w.avg(_exponentiate(f)) > 0)


@claim("lemma.logsumexp-difference", expect="proved")
def bound_difference() -> Statement:
    """logsumexp is a non-expansion, and grows with its range."""
    X = finite_set("X")
    G, H, f, h = _declare_subset("G", X), _declare_subset("H", X), table("f", X), table("h", X)
    return given(exists(X, G.guard), forall(G, H.guard)).then(
        total(G, _exponentiate(f)) > 0,
        total(H, _exponentiate(h)) > 0,
        logsumexp(G, f) <= maximum(G, lambda x: f(x) - h(x)) + logsumexp(H, h),
    )


@bound_difference.proof
def _(p: WrittenProof, X: Range[Expr], G: Range[Expr], H: Range[Expr], f: Function, h: Function) -> None:
    p.use(shift_logsumexp, X=X, v=_get_indicator(G), w=_get_indicator(H), f=f, h=h, c=maximum(G, lambda x: f(x) - h(x)))
    p.use(laws.unit_weights, X=X, G=G.guard, f=_exponentiate(f))
    p.use(laws.unit_weights, X=X, G=H.guard, f=_exponentiate(h))


@claim("lemma.logsumexp-range", expect="proved")
def subset_range() -> Statement:
    """logsumexp is at least the maximum, and exceeds it by at most the logarithm of the number of terms."""
    X = finite_set("X")
    G, f = _declare_subset("G", X), table("f", X)
    return given(exists(X, G.guard)).then(
        total(G, _exponentiate(f)) > 0,
        count(G) >= 1,
        count(G) <= count(X),
        maximum(G, f) <= logsumexp(G, f),
        logsumexp(G, f) <= maximum(G, f) + ln(count(G)),
        ln(count(G)) <= ln(count(X)),
    )


@subset_range.proof
def _(p: WrittenProof, X: Range[Expr], G: Range[Expr], f: Function) -> None:
    top, sum_of_powers = maximum(G, f), total(G, _exponentiate(f))
    p.use(exp_shift, X=X, f=f, h=lambda _: 0, c=top)
    p.have(forall(X, lambda x: (exp(f(x)) > 0) & implies(G.guard(x), exp(f(x)) <= exp(top))))
    p.use(laws.non_negative, X=X, G=G.guard, f=_exponentiate(f))
    best = p.choose(G, lambda x: f(x) == top)
    p.have((exp(top) > 0) & (exp(f(best)) <= sum_of_powers) & (exp(top) <= sum_of_powers))
    p.have(count(G) >= 1)
    with p.suppose(count(X) < count(G)):
        p.use(laws.comparison, X=X, G=G.guard, H=lambda _: ALWAYS, f=lambda _: 1, h=lambda _: 1)
    p.have(count(G) <= count(X))
    p.use(scaled_count, X=X, G=G.guard, f=_exponentiate(f), c=exp(top))
    p.use(take_logarithms, a=sum_of_powers, b=count(G), c=top)
    p.use(take_logarithms, a=count(G), b=count(X), c=0)
    p.use(laws.law_ln, x=sum_of_powers)
    p.have(top <= ln(sum_of_powers))


@claim("lemma.scaled-count", expect="proved")
def scaled_count(c: Number) -> Statement:
    """A sum is at most the number of its terms times a bound on them."""
    X = finite_set("X")
    G, f = _declare_subset("G", X), table("f", X)
    return given(forall(G, lambda x: f(x) <= c)).then(total(G, f) <= c * count(G))


@claim("lemma.weighted-logsumexp-difference", expect="proved")
def weighted_difference() -> Statement:
    """logsumexp under a distribution is a non-expansion."""
    X = finite_set("X")
    w, f, h = distribution("w", X), table("f", X), table("h", X)
    support = X.where(lambda x: w(x) > 0)
    return given().then(
        w.avg(_exponentiate(f)) > 0,
        w.avg(_exponentiate(h)) > 0,
        logsumexp(w, f) <= maximum(support, lambda x: f(x) - h(x)) + logsumexp(w, h),
    )


@weighted_difference.proof
def _(p: WrittenProof, X: Range[Expr], w: Distribution, f: Function, h: Function, support: Range[Expr]) -> None:
    p.use(laws.mean, X=X, w=w, f=f)
    p.use(shift_logsumexp, X=X, v=w, w=w, f=f, h=h, c=maximum(support, lambda x: f(x) - h(x)))


@claim("lemma.weighted-logsumexp-range", expect="proved")
def weighted_range() -> Statement:
    """logsumexp under a distribution is between the average and the maximum."""
    X = finite_set("X")
    w, f = distribution("w", X), table("f", X)
    support = X.where(lambda x: w(x) > 0)
    return given().then(
        w.avg(_exponentiate(f)) > 0, w.avg(f) <= logsumexp(w, f), logsumexp(w, f) <= maximum(support, f)
    )


@weighted_range.proof
def _(p: WrittenProof, X: Range[Expr], w: Distribution, f: Function, support: Range[Expr]) -> None:
    mean, top, mean_power = w.avg(f), maximum(support, f), w.avg(_exponentiate(f))
    p.use(laws.mean, X=X, w=w, f=f)
    p.have(forall(X, lambda x: (exp(f(x)) > 0) & implies(w(x) > 0, exp(f(x)) <= exp(top))))
    p.have((mean_power > 0) & (mean_power <= exp(top)))
    with p.fix(X) as x:
        p.use(bound_by_tangent, a=mean, b=f(x))
    p.use(tangent_mean, X=X, w=w, f=f, h=_exponentiate(f), c=exp(mean))
    p.use(laws.law_ln, x=mean_power)
    p.have((mean <= ln(mean_power)) & (ln(mean_power) <= top))


@claim("lemma.exp-tangent", expect="proved")
def bound_by_tangent(a: Number, b: Number) -> Statement:
    """exp is above each of its tangents."""
    return given().then(exp(a) * (1 + b - a) <= exp(b))


@bound_by_tangent.proof
def _(p: WrittenProof, a: Expr, b: Expr) -> None:
    p.use(laws.exp_sum, x=a, y=b - a)
    p.have((exp(a) * exp(b - a) == exp(b)) & (exp(a) > 0) & (1 + b - a <= exp(b - a)))
    p.use(scale_inequality, a=exp(a), x=1 + b - a, y=exp(b - a))


@claim("lemma.scaling-order", expect="proved")
def scale_inequality(a: Number, x: Number, y: Number) -> Statement:
    """Multiplying by a non-negative number keeps order."""
    return given(a >= 0, x <= y).then(a * x <= a * y)


@claim("lemma.tangent-mean", expect="proved")
def tangent_mean(c: Number) -> Statement:
    """The average of values above a line is above the line at the average."""
    X = finite_set("X")
    w, f, h = distribution("w", X), table("f", X), table("h", X)
    return given(forall(X, lambda x: c * (1 + f(x) - w.avg(f)) <= h(x))).then(c <= w.avg(h))


@claim("lemma.gibbs", expect="proved")
def bound_entropy() -> Statement:
    """An average plus the entropy of its distribution is at most logsumexp."""
    X = finite_set("X")
    G, w, f = _declare_subset("G", X), distribution("w", X), table("f", X)
    return given(forall(X, lambda x: implies(w(x) > 0, G.guard(x)))).then(
        total(G, _exponentiate(f)) > 0, w.avg(lambda x: f(x) - ln(w(x))) <= logsumexp(G, f)
    )


@bound_entropy.proof
def _(p: WrittenProof, X: Range[Expr], G: Range[Expr], w: Distribution, f: Function) -> None:
    def add_entropy(x: Expr) -> Expr:
        return f(x) - ln(w(x))

    p.use(weighted_range, X=X, w=w, f=add_entropy)
    with p.fix(X) as x:
        with p.suppose(w(x) > 0):
            p.use(laws.law_ln, x=w(x))
            p.use(laws.exp_sum, x=ln(w(x)), y=add_entropy(x))
            p.have(w(x) * exp(add_entropy(x)) == exp(f(x)))
        p.use(laws.product, x=w(x), y=exp(add_entropy(x)))
        p.use(laws.exp_bound, x=f(x))
        p.have(w(x) * exp(add_entropy(x)) <= ite(G.guard(x), exp(f(x)), 0))
    p.have(w.avg(_exponentiate(add_entropy)) <= total(G, _exponentiate(f)))
    p.use(take_logarithms, a=w.avg(_exponentiate(add_entropy)), b=total(G, _exponentiate(f)), c=0)


LEMMAS = tuple(value for value in list(globals().values()) if isinstance(value, Claim))
