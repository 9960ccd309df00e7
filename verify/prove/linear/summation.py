"""Lemmas about finite sums, which the kernel proves from the laws on first use, and rules that apply them."""

from collections.abc import Callable, Sequence
from functools import cache

from verify.core.proof import laws
from verify.core.proof.kernel import Fact, ProvedTheorem
from verify.core.syntax.binders import forall, total
from verify.core.syntax.declare import Number, SymbolFunction, finite_set, table
from verify.core.syntax.distribution import Distribution
from verify.core.syntax.premises import given
from verify.core.syntax.syntax import Expr, Range
from verify.core.terms.constructors import ONE_TERM, ZERO_TERM, list_conjuncts, make_op
from verify.core.terms.statement import Statement
from verify.core.terms.terms import TRUE, Binder, BinderKind, Lambda, Operator, Term, Var
from verify.prove.context import ProofContext, split_implication
from verify.prove.linear.builders import (
    get_head,
    make_add,
    make_eq,
    make_indicator,
    make_le,
    make_mul,
    make_sub,
    make_summation,
)
from verify.prove.linear.derivation import Derivation
from verify.prove.linear.first_order import FirstOrderSolver

_UNIT_WEIGHT = make_indicator(TRUE)


class SumRules(Derivation):
    """The lemmas, applied to terms. Methods that return lists leave the final linear step to the caller."""

    def list_congruence_facts(self, variable: Var, equation: Fact) -> list[Fact]:
        """From f = h, with `variable` free, give Σ f = Σ h."""
        left, right = equation.formula.children
        lemma = self.context.instantiate_law(_prove_congruence(), variable, f=left, h=right)
        return [lemma, self.kernel.introduce_forall(equation, variable)]

    def derive_summed(self, variables: Sequence[Var], fact: Fact) -> Fact:
        """From f = h or f ≤ h, derive the same relation between the sums over `variables`."""
        relation = fact.formula
        prove_lemma = _prove_congruence if get_head(relation) is Operator.EQ else _prove_monotonicity
        for variable in reversed(variables):
            left, right = fact.formula.children
            lemma = self.context.instantiate_law(prove_lemma(), variable, f=left, h=right)
            facts = [lemma, self.kernel.introduce_forall(fact, variable)]
            goal = split_implication(lemma)[1]
            if right is ZERO_TERM:
                facts.append(self.context.instantiate_law(_prove_zero_sum(), variable, f=ZERO_TERM))
                goal = goal.replace_children((goal.children[0], ZERO_TERM))
                facts.append(self.kernel.introduce_forall(self._derive_reflexivity(ZERO_TERM), variable))
            fact = self.derive_linearly(goal, facts)
        return fact

    def derive_term_bound(self, variables: Sequence[Var], non_negative: Fact) -> Fact:
        """From 0 ≤ f, with `variables` free, derive that f is at most its sum over them."""
        body, facts = non_negative.formula.children[1], []
        for variable in reversed(variables):
            law = self.context.instantiate_law(laws.non_negative, variable, G=TRUE, f=non_negative.formula.children[1])
            bound = list_conjuncts(split_implication(law)[1])[0]
            assert isinstance(bound, Binder)
            facts += [
                law,
                self.kernel.introduce_forall(non_negative, variable),
                self.kernel.instantiate_quantifier(bound, variable),
            ]
            non_negative = self.derive_linearly(
                make_le(ZERO_TERM, bound.instantiate_body(variable)[1].children[1]), [*facts, non_negative]
            )
        return self.derive_linearly(make_le(body, non_negative.formula.children[1]), facts)

    def derive_scaling(self, variable: Var, factor: Term, body: Term) -> Fact:
        """Derive Σ (factor · body) = factor · Σ body."""
        return self.context.instantiate_law(_prove_scaling(), variable, c=factor, f=body)

    def derive_additivity(self, variable: Var, left: Term, right: Term) -> Fact:
        return self.context.instantiate_law(_prove_additivity(), variable, f=left, h=right)

    def list_reordering_facts(self, source: Sequence[Var], target: Sequence[Var], body: Term) -> list[Fact]:
        """Give that the sums of `body` over `source` and over its permutation `target` are equal."""
        facts, order = [], list(source)
        for position, variable in enumerate(target):
            for index in range(order.index(variable), position, -1):
                inner = make_summation(order[index + 1 :], body)
                swap = self.context.instantiate_law(_prove_fubini(), order[index - 1], order[index], f=inner)
                facts.append(self.derive_summed(order[: index - 1], swap))
                order[index - 1 : index + 1] = order[index], order[index - 1]
        return facts

    def list_unweighting_facts(self, term: Binder, variable: Var) -> list[Fact]:
        """Give that the average or guarded sum `term` equals the plain sum of `get_summand(term, variable)`."""
        guard, body = term.instantiate_body(variable)
        if term.kind is BinderKind.AVG:
            return [self.context.instantiate_law(laws.weighted_sum, variable, w=guard, f=body)]
        if guard is TRUE:
            return []
        return [
            self.context.instantiate_law(laws.unit_weights, variable, G=guard, f=body),
            self.context.instantiate_law(laws.weighted_sum, variable, w=make_indicator(guard), f=body),
        ]

    def derive_holder_bound(self, variable: Var, **values: Term) -> Fact:
        """Instantiate Hölder's inequality for the total variation distance."""
        return self.context.instantiate_law(_prove_holder_bound(), variable, **values)

    def list_exp_tangent_facts(self, x: Term, y: Term) -> list[Fact | None]:
        """Give that exp(y) · (1 + (x − y)) ≤ exp(x)."""
        step, instantiate_law = make_sub(x, y), self.context.instantiate_law
        scale, growth, tangent = make_op(Operator.EXP, y), make_op(Operator.EXP, step), make_add(ONE_TERM, step)
        margin = make_sub(tangent, growth)
        return [
            instantiate_law(laws.exp_sum, x=y, y=step),
            *(instantiate_law(laws.exp_bound, x=exponent) for exponent in (y, step)),
            self.derive_identities(
                (make_mul(scale, margin), make_sub(make_mul(scale, tangent), make_mul(scale, growth)))
            ),
            *self.list_sign_rules([scale, margin]),
        ]

    def _derive_reflexivity(self, term: Term) -> Fact:
        if make_eq(term, term) not in self._identities:
            self._identities[make_eq(term, term)] = self.derive_linearly(make_eq(term, term), [])
        return self._identities[make_eq(term, term)]


def get_summand(term: Binder, variable: Var) -> Term:
    guard, body = term.instantiate_body(variable)
    if term.kind is BinderKind.AVG:
        return make_mul(guard, body)
    return body if guard is TRUE else make_mul(make_indicator(guard), body)


def _prove_lemma(label: str, statement: Statement, list_facts: Callable[[SumRules], Sequence[Fact]]) -> ProvedTheorem:
    """Prove `statement` by first-order reasoning from its premises and the facts that `list_facts` returns."""
    rules = SumRules(ProofContext(statement))
    facts = [*map(rules.kernel.assume_formula, statement.premises), *list_facts(rules)]
    conclusion = rules.kernel.derive_by_smt(statement.conclusion, facts, linear=True)
    if conclusion is None:
        solver = FirstOrderSolver(rules)
        for fact in facts:
            solver.add_fact(fact)
        conclusion = solver.derive_implication(statement.conclusion)
    return rules.kernel.conclude_theorem(f"lemma.{label}", [], conclusion)


def _declare_tables() -> tuple[Range[Expr], SymbolFunction, SymbolFunction, Var, Term, Term]:
    """Return a set X, tables f and h over it, a variable x, and the terms f(x) and h(x)."""
    domain = finite_set("X")
    f, h, x = table("f", domain), table("h", domain), Var(domain.sort)
    return domain, f, h, x, f(Expr(x)).term, h(Expr(x)).term


def _list_unit_averages(rules: SumRules, x: Var, *bodies: Term) -> list[Fact]:
    return [rules.context.instantiate_law(laws.unit_weights, x, G=TRUE, f=body) for body in bodies]


@cache
def _prove_monotonicity() -> ProvedTheorem:
    domain, f, h, x, fx, hx = _declare_tables()
    statement = given(forall(domain, lambda x: f(x) <= h(x))).then(total(domain, f) <= total(domain, h))
    return _prove_lemma(
        "sum-monotone",
        statement,
        lambda rules: [rules.context.instantiate_law(laws.comparison, x, G=TRUE, H=TRUE, f=fx, h=hx)],
    )


@cache
def _prove_congruence() -> ProvedTheorem:
    domain, f, h, x, fx, hx = _declare_tables()
    statement = given(forall(domain, lambda x: f(x) == h(x))).then(total(domain, f) == total(domain, h))

    def list_facts(rules: SumRules) -> list[Fact]:
        law = rules.context.instantiate_law(laws.congruence, x, p=_UNIT_WEIGHT, q=_UNIT_WEIGHT, f=fx, h=hx)
        return [law, *_list_unit_averages(rules, x, fx, hx)]

    return _prove_lemma("sum-congruence", statement, list_facts)


@cache
def _prove_zero_sum() -> ProvedTheorem:
    domain, f, _, x, fx, _ = _declare_tables()
    statement = given(forall(domain, lambda x: f(x) == 0)).then(total(domain, f) == 0)
    return _prove_lemma(
        "zero-sum", statement, lambda rules: [rules.context.instantiate_law(laws.non_negative, x, G=TRUE, f=fx)]
    )


@cache
def _prove_additivity() -> ProvedTheorem:
    domain, f, h, x, fx, hx = _declare_tables()
    statement = given().then(total(domain, lambda x: f(x) + h(x)) == total(domain, f) + total(domain, h))

    def list_facts(rules: SumRules) -> list[Fact]:
        scaled = make_add(make_mul(ONE_TERM, fx), hx)
        return [
            rules.context.instantiate_law(laws.linear, x, c=ONE_TERM, w=_UNIT_WEIGHT, f=fx, h=hx),
            rules.derive_summed([x], rules.derive_linearly(make_eq(scaled, make_add(fx, hx)), [])),
            *_list_unit_averages(rules, x, scaled, fx, hx),
        ]

    return _prove_lemma("sum-additive", statement, list_facts)


@cache
def _prove_scaling() -> ProvedTheorem:
    (domain, f, _, x, fx, _), c = _declare_tables(), Number("c")
    statement = given().then(total(domain, lambda x: c * f(x)) == c * total(domain, f))

    def list_facts(rules: SumRules) -> list[Fact]:
        padded = make_add(make_mul(c.term, fx), fx)
        return [
            rules.context.instantiate_law(laws.linear, x, c=c.term, w=_UNIT_WEIGHT, f=fx, h=fx),
            rules.derive_additivity(x, make_mul(c.term, fx), fx),
            *_list_unit_averages(rules, x, padded, fx),
        ]

    return _prove_lemma("sum-scaling", statement, list_facts)


@cache
def _prove_fubini() -> ProvedTheorem:
    rows, columns = finite_set("X"), finite_set("Y")
    f, x, y = table("f", rows, columns), Var(rows.sort), Var(columns.sort)
    body = f(Expr(x), Expr(y)).term

    def list_facts(rules: SumRules) -> list[Fact]:
        swap = rules.context.instantiate_law(
            laws.swap, x, y, G=Lambda((x,), TRUE), w=Lambda((y,), _UNIT_WEIGHT), f=body
        )
        inner, outer = _list_unit_averages(rules, y, body, make_summation([x], body))
        return [swap, rules.derive_summed([x], inner), outer]

    return _prove_lemma(
        "fubini", Statement((), make_eq(make_summation([x, y], body), make_summation([y, x], body))), list_facts
    )


@cache
def _prove_holder_bound() -> ProvedTheorem:
    domain, f, _, x, fx, _ = _declare_tables()
    p, q = table("p", domain), table("q", domain)
    delta, low, high = Number("delta"), Number("low"), Number("high")
    first, second = Distribution(domain, p), Distribution(domain, q)
    weights = {"p": p(Expr(x)).term, "q": q(Expr(x)).term}
    statement = given(
        *(forall(domain, lambda x, w=w: w(x) >= 0) & (total(domain, w) == 1) for w in (p, q)),
        first.distance(second) <= delta,
        forall(domain, lambda x: low <= f(x)),
        forall(domain, lambda x: f(x) <= high),
    ).then(2 * abs(first.avg(f) - second.avg(f)) <= delta * (high - low))

    def list_facts(rules: SumRules) -> list[Fact]:
        context = rules.context
        facts = [context.instantiate_law(laws.total_variation, x, f=fx, delta=delta.term, **weights)]
        formula = split_implication(facts[0])[1]
        for _ in range(2):
            assert isinstance(formula, Binder)
            facts.append(context.get_skolem_witness(formula)[1])
            formula = split_implication(facts[-1])[1]
        product, limit = list_conjuncts(formula)[-1].children[1], statement.conclusion.children[1]
        margin = make_sub(limit.children[1], product.children[1])
        difference = make_op(Operator.ABS, make_sub(*weights.values()))
        non_negative = rules.derive_linearly(make_le(ZERO_TERM, difference), [])
        return [
            *facts,
            *filter(None, [rules.derive_identities((make_sub(limit, product), make_mul(delta.term, margin)))]),
            *rules.list_sign_rules([delta.term, margin]),
            rules.derive_summed([x], non_negative),
            rules.derive_summed([x], rules.derive_linearly(make_eq(ZERO_TERM, ZERO_TERM), [])),
        ]

    return _prove_lemma("holder", statement, list_facts)
