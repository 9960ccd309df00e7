"""Lemmas that construct distributions. The kernel proves each on first use, from the laws about sums.

Each concludes that a program is feasible, so the Skolem weights of that program are a table with its constraints.
"""

from collections.abc import Sequence
from functools import cache

from verify.core.proof import laws
from verify.core.proof.kernel import Fact, ProvedTheorem
from verify.core.syntax.binders import exists, forall, total
from verify.core.syntax.declare import finite_set, table
from verify.core.syntax.distribution import Distribution
from verify.core.syntax.distribution_ranges import couplings, distributions
from verify.core.syntax.premises import given
from verify.core.syntax.syntax import ALWAYS, Expr, Range, all_of, implies, ite
from verify.core.terms.constructors import ONE_TERM, ZERO_TERM, make_op
from verify.core.terms.statement import Statement
from verify.core.terms.terms import TRUE, Binder, Lambda, Operator, SimplexSort, Term, Var
from verify.prove.context import ProofContext, split_implication
from verify.prove.linear.builders import make_add, make_eq, make_le, make_mul, make_sub, make_summation
from verify.prove.linear.first_order import FirstOrderSolver
from verify.prove.linear.summation import SumRules
from verify.prove.linear.tactic import LinearTactic

IDENTITY_BUDGET = 2_000


class _Construction(SumRules):
    """The proof of one lemma. Each derived fact is generalized and remembered for first-order reasoning."""

    def __init__(self, statement: Statement) -> None:
        super().__init__(ProofContext(statement))
        self._premises = list(map(self.kernel.assume_formula, statement.premises))
        self._solver = FirstOrderSolver(self)
        self.product_facts: list[Fact] = []  # the sign and the support of the last constructed product
        self.remember_facts(*self._premises)

    def remember_facts(self, *facts: Fact | None) -> None:
        for fact in filter(None, facts):
            variables = sorted(fact.formula.free_variables, key=lambda variable: variable.serial)
            self._solver.add_fact(self.generalize_fact(fact, variables))

    def derive_formula(self, formula: Term, *facts: Fact | None) -> Fact:
        """Derive `formula` from `facts` and the remembered facts."""
        self.remember_facts(*facts)
        self.remember_facts(fact := self._solver.derive_implication(formula))
        return fact

    def derive_sum_equation(self, left: Term, right: Term) -> Fact:
        """Derive the closed equation `left` = `right` from the premises, by the linearity of sums."""
        return LinearTactic(self.context, IDENTITY_BUDGET).prove_goal(make_eq(left, right), self._premises)

    def derive_division_facts(self, part: Term, whole: Term) -> tuple[Term, list[Fact]]:
        """Return `part` / `whole`, with facts that give its sign and its product with `whole`."""
        quotient = make_op(Operator.DIV, part, whole)
        law = self.context.instantiate_law(laws.quotient, x=part, y=whole)
        return quotient, [law, *self.list_sign_rules([whole, quotient])]

    def construct_product(self, x: Var, y: Var, first: Term, second: Term) -> Term:
        """Return a weight over `x` and `y` whose marginals are `first` and `second`, and remember its properties.

        The marginals must be known to be non-negative and to have equal totals.
        """
        mass = make_summation([x], first)
        inverse, facts = self.derive_division_facts(ONE_TERM, mass)
        weight, error = make_mul(make_mul(first, inverse), second), make_sub(make_mul(mass, inverse), ONE_TERM)
        facts.append(self.derive_formula(make_eq(mass, make_summation([y], second))))
        for kept, marginal, summed, other in (x, first, y, second), (y, second, x, first):
            non_negative, factor = self.derive_formula(make_le(ZERO_TERM, marginal)), make_mul(marginal, inverse)
            facts += [non_negative, self.derive_term_bound([kept], non_negative)]
            reordered = self.derive_identities((weight, make_mul(factor, other)))
            steps = [
                reordered and self.derive_summed([summed], reordered),
                self.derive_scaling(summed, factor, other),
                self.derive_identities((make_mul(factor, mass), make_add(marginal, make_mul(marginal, error)))),
                *self.list_sign_rules([marginal, error]),
            ]
            equation = make_eq(make_summation([summed], weight), marginal)
            self.remember_facts(self.derive_linearly(equation, [*facts, *steps]))
        facts += [*self.list_sign_rules([first, inverse]), *self.list_sign_rules([make_mul(first, inverse), second])]
        is_zero = make_op(Operator.OR, make_eq(first, ZERO_TERM), make_eq(second, ZERO_TERM))
        support = make_op(Operator.IMPLIES, is_zero, make_eq(weight, ZERO_TERM))
        self.product_facts = [self.derive_linearly(goal, facts) for goal in (make_le(ZERO_TERM, weight), support)]
        self.remember_facts(*self.product_facts)
        return weight

    def conclude_lemma(self, label: str, weights: Lambda, pointwise: Sequence[Fact] = ()) -> ProvedTheorem:
        """Conclude by the feasible `weights`. The `pointwise` facts hold at the parameters of `weights`."""
        program = self.kernel.statement.conclusion
        assert isinstance(program, Binder)
        instance = self.kernel.instantiate_program(program, weights)
        self.remember_facts(*pointwise)
        feasible = self._solver.derive_implication(split_implication(instance)[0])
        return self.kernel.conclude_theorem(f"lemma.{label}", [], self.derive_linearly(program, [instance, feasible]))


@cache
def prove_gluing() -> ProvedTheorem:
    """Two joint distributions that share a marginal are the marginals of one on triples."""
    X, Y, Z = (finite_set(name) for name in "XYZ")
    f, h = table("f", X, Y), table("h", Y, Z)

    def is_glued(variable: Expr) -> Expr:
        def get_mass(*elements: Expr) -> Expr:
            return Expr(make_op(Operator.MASS, variable.term, *(element.term for element in elements)))

        return all_of(
            forall(X, Y, lambda x, y: total(Z, lambda z: get_mass(x, y, z)) == f(x, y)),
            forall(Y, Z, lambda y, z: total(X, lambda x: get_mass(x, y, z)) == h(y, z)),
            forall(X, Y, Z, lambda x, y, z: implies((f(x, y) == 0) | (h(y, z) == 0), get_mass(x, y, z) == 0)),
        )

    statement = given(
        forall(X, Y, lambda x, y: f(x, y) >= 0),
        forall(Y, Z, lambda y, z: h(y, z) >= 0),
        forall(Y, lambda y: total(X, lambda x: f(x, y)) == total(Z, lambda z: h(y, z))),
        total(X, Y, f) == 1,
    ).then(exists(Range(SimplexSort((X.sort, Y.sort, Z.sort)), Expr), is_glued))  # type: ignore[arg-type]
    proof, (x, y, z) = _Construction(statement), (Var(part.sort) for part in (X, Y, Z))
    first = f(Expr(x), Expr(y)).term
    weight = proof.construct_product(x, z, first, h(Expr(y), Expr(z)).term)
    mass = proof.derive_summed([x, y], proof.derive_formula(make_eq(make_summation([z], weight), first)))
    return proof.conclude_lemma("gluing", Lambda((x, y, z), weight), [mass])


@cache
def prove_maximal_coupling() -> ProvedTheorem:
    """Some coupling has at most the total variation distance off its diagonal."""
    X = finite_set("X")
    p, q = (Distribution(X, table(name, X)) for name in "pq")
    premises = [forall(X, lambda x, w=w: w(x) >= 0) & (total(X, w) == 1) for w in (p, q)]
    statement = given(*premises).then(
        exists(couplings(p, q), lambda c: 2 * total(X, X, lambda x, y: ite(x == y, 0, c(x, y))) <= p.distance(q))
    )
    proof, x, y = _Construction(statement), Var(X.sort), Var(X.sort)

    def get_excess(left: Distribution, right: Distribution, point: Var) -> Term:
        return ((abs(p(Expr(point)) - q(Expr(point))) + left(Expr(point)) - right(Expr(point))) / 2).term

    first, second = get_excess(p, q, x), get_excess(q, p, y)
    for variable, excess in (x, first), (y, second):
        proof.remember_facts(proof.derive_sum_equation(make_summation([variable], excess), (p.distance(q) / 2).term))
    rest = proof.construct_product(x, y, first, second)
    diagonal = make_op(Operator.ITE, make_eq(x, y), make_sub(p(Expr(x)).term, first), ZERO_TERM)
    weight = make_add(diagonal, rest)
    for summed, kept, marginal in (y, x, p), (x, y, q):
        law = proof.context.instantiate_law(laws.single_term, summed, G=TRUE, f=diagonal, y=kept)
        equation = make_eq(make_summation([summed], weight), marginal(Expr(kept)).term)
        fact = proof.derive_formula(equation, law, proof.derive_additivity(summed, diagonal, rest))
        proof.remember_facts(proof.derive_summed([kept], fact))
    off_diagonal = make_le(make_op(Operator.ITE, make_eq(x, y), ZERO_TERM, weight), rest)
    facts = [
        proof.derive_summed([x, y], proof.derive_linearly(off_diagonal, proof.product_facts)),
        proof.derive_summed([x], proof.derive_formula(make_eq(make_summation([y], rest), first))),
    ]
    return proof.conclude_lemma("maximal-coupling", Lambda((x, y), weight), facts)


@cache
def prove_interval_feasibility() -> ProvedTheorem:
    """Intervals contain a distribution if their lower bounds sum to at most 1 and their upper bounds to at least 1."""
    X = finite_set("X")
    low, high = table("low", X), table("high", X)
    intervals = distributions(X).where(lambda p: forall(X, lambda x: (low(x) <= p(x)) & (p(x) <= high(x))))
    statement = given(
        forall(X, lambda x: (low(x) >= 0) & (low(x) <= high(x))), total(X, low) <= 1, total(X, high) >= 1
    ).then(exists(intervals, lambda _: ALWAYS))
    proof, x = _Construction(statement), Var(X.sort)
    base = low(Expr(x)).term
    width = make_sub(high(Expr(x)).term, base)
    missing, available = (1 - total(X, low)).term, make_summation([x], width)
    quotient, facts = proof.derive_division_facts(missing, available)
    fraction = make_op(Operator.ITE, make_eq(available, ZERO_TERM), ZERO_TERM, quotient)
    increment, complement = make_mul(fraction, width), make_sub(ONE_TERM, fraction)
    identities = (
        (make_mul(fraction, available), make_mul(available, fraction)),
        (make_mul(available, complement), make_sub(available, make_mul(available, fraction))),
        (make_mul(complement, width), make_sub(width, increment)),
    )
    pairs = (available, fraction), (available, complement), (fraction, width), (complement, width)
    steps = [
        *facts,
        *map(proof.derive_identities, identities),
        *(rule for pair in pairs for rule in proof.list_sign_rules(pair)),
        proof.derive_sum_equation(available, (total(X, high) - total(X, low)).term),
        proof.derive_scaling(x, fraction, width),
        proof.derive_additivity(x, base, increment),
    ]
    proof.remember_facts(*steps)
    return proof.conclude_lemma("intervals", Lambda((x,), make_add(base, increment)))
