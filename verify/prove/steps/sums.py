"""Recurrences for sums over steps: a sum is empty, or has one term, or is a multiple of another sum plus one term."""

from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import cast

from verify.core.proof import laws
from verify.core.proof.kernel import Fact
from verify.core.proof.substitution import Substitution
from verify.core.syntax.binders import forall, total
from verify.core.syntax.claims import Claim, claim
from verify.core.syntax.declare import Number, SymbolFunction, finite_set, table
from verify.core.syntax.premises import given
from verify.core.syntax.syntax import ALWAYS, Expr, Range, iff, implies, ite
from verify.core.terms.constructors import ONE_TERM, ZERO_TERM, make_op, make_step
from verify.core.terms.statement import Statement
from verify.core.terms.terms import FALSE, Binder, BinderKind, Lambda, Op, Operator, Term, Var, iter_subterms
from verify.prove.context import ProofContext, WrittenProof
from verify.prove.steps.arithmetic import StepArithmetic, is_symbolic_power


@claim("lemma.empty-sum", expect="proved")
def empty_sum() -> Statement:
    """A sum over nothing is 0."""
    X = finite_set("X")
    G, f = table("G", X, values=bool), table("f", X)
    return given(forall(X, lambda x: ~G(x))).then(total(X.where(G), f) == 0)


@claim("lemma.last-term", expect="proved")
def last_term(c: Number) -> Statement:
    """A sum whose other terms are c times those of a second sum is c times that sum, plus its own term."""
    X = finite_set("X")
    G, H, f, h, y = (
        table("G", X, values=bool),
        table("H", X, values=bool),
        table("f", X),
        table("h", X),
        table("y", values=X)(),
    )
    return given(
        forall(X, lambda x: iff(G(x), H(x) | (x == y))),
        forall(X, lambda x: implies(H(x), (x != y) & (f(x) == c * h(x)))),
    ).then(total(X.where(G), f) == c * total(X.where(H), h) + f(y))


@last_term.proof
def _(
    p: WrittenProof,
    X: Range[Expr],
    G: SymbolFunction,
    H: SymbolFunction,
    f: SymbolFunction,
    h: SymbolFunction,
    c: Expr,
    y: Expr,
) -> None:
    def mask_terms(test: Callable[[Expr], Expr], terms: SymbolFunction) -> Callable[[Expr], Expr]:
        return lambda x: ite(test(x), terms(x), 0)

    own, other, last = mask_terms(G, f), mask_terms(H, h), mask_terms(lambda x: x == y, f)
    p.have(total(X.where(G), f) == total(X, own))
    p.have(total(X.where(H), h) == total(X, other))
    p.use(laws.single_term, X=X, G=lambda _: ALWAYS, f=last, y=y)
    p.have(forall(X, lambda x: own(x) == c * other(x) + last(x)))
    p.use(linear_sum, X=X, f=own, g=other, h=last, c=c)


@claim("lemma.linear-sum", expect="proved")
def linear_sum(c: Number) -> Statement:
    """A linear equation between terms holds between their sums."""
    X = finite_set("X")
    f, g, h = (table(name, X) for name in "fgh")
    return given(forall(X, lambda x: f(x) == c * g(x) + h(x))).then(total(X, f) == c * total(X, g) + total(X, h))


@claim("lemma.equal-sums", expect="proved")
def equal_sums() -> Statement:
    """Sums of the same terms over the same elements are equal."""
    X = finite_set("X")
    G, H, f, h = table("G", X, values=bool), table("H", X, values=bool), table("f", X), table("h", X)
    return given(forall(X, lambda x: iff(G(x), H(x))), forall(X, lambda x: implies(H(x), f(x) == h(x)))).then(
        total(X.where(G), f) == total(X.where(H), h)
    )


@equal_sums.proof
def _(
    p: WrittenProof, X: Range[Expr], G: SymbolFunction, H: SymbolFunction, f: SymbolFunction, h: SymbolFunction
) -> None:
    with p.suppose(total(X.where(H), h) < total(X.where(G), f)):
        p.use(laws.comparison, X=X, G=G, H=H, f=f, h=h)
    with p.suppose(total(X.where(G), f) < total(X.where(H), h)):
        p.use(laws.comparison, X=X, G=H, H=G, f=h, h=f)


def iter_sum_definitions(
    context: ProofContext, arithmetic: StepArithmetic, term: Binder, scalars: Sequence[Term]
) -> Iterator[Fact]:
    """Yield proved equations for the sum `term`. Another sum in one is earlier in `scalars`, or has fewer terms."""
    step = Var(term.range)
    guard, body = term.instantiate_body(step)
    for lemma, values in _iter_candidates(term, step, scalars):
        # The premises are proved first, as they rarely hold and the lemma is slower to prove.
        rules = {lemma.statement.get_symbol(name): value for name, value in (values | {"G": guard, "f": body}).items()}
        substitution = Substitution(
            {lemma.statement.sorts[0]: term.range},
            {symbol: Lambda((step,) if symbol.params else (), value) for symbol, value in rules.items()},
        )
        facts = []
        for premise in map(substitution, lemma.statement.premises):
            if (fact := arithmetic.prove_pointwise(cast(Binder, premise).instantiate_body(step)[1])) is None:
                break
            facts.append(context.kernel.introduce_forall(fact, step))
        else:
            if theorem := context.find_theorem(lemma):
                facts.append(context.kernel.instantiate_theorem(theorem, substitution.sorts, substitution.rules))
                conclusion = substitution(lemma.statement.conclusion)
                yield from filter(None, [context.kernel.derive_by_smt(conclusion, facts, linear=True)])


def _iter_candidates(term: Binder, step: Var, scalars: Sequence[Term]) -> Iterator[tuple[Claim, dict[str, Term]]]:
    guard, body = term.instantiate_body(step)
    sums = [x for x in scalars if isinstance(x, Binder) and x.kind is BinderKind.SUM and x.range is term.range]
    yield empty_sum, {}
    for other in sums[: sums.index(term)] if term in sums else ():
        yield equal_sums, dict(zip("Hh", other.instantiate_body(step), strict=True))
    comparisons = [x for x in iter_subterms(guard) if isinstance(x, Op) and x.name in (Operator.LE, Operator.LT)]
    limits = [side for comparison in comparisons for side in comparison.args if step not in side.free_variables]
    lasts = [make_step(term.range, number) for x in limits for number in (x, make_op(Operator.SUB, x, ONE_TERM))]
    factors = [*(part.children[0] for part in iter_subterms(body) if is_symbolic_power(part)), ONE_TERM]
    others = [*(other.instantiate_body(step) for other in sums if other is not term), (FALSE, ZERO_TERM)]
    for (other_guard, other_body), last, factor in product(others, lasts, dict.fromkeys(factors)):
        if step not in factor.free_variables:
            yield last_term, {"H": other_guard, "h": other_body, "y": last, "c": factor}
