"""Tight bounds about programs over distributions are proved, and the same bounds with a smaller constant are not."""

from fractions import Fraction

import pytest

from verify.language import (
    ALWAYS,
    AnyMdp,
    Distribution,
    JointDistribution,
    NonNegative,
    claim,
    couplings,
    distribution,
    distributions,
    exists,
    finite_set,
    forall,
    given,
    ite,
    kantorovich,
    maximum,
    minimum,
    quantity,
    table,
    total,
)
from verify.prove.context import ProofContext, TacticFailedError
from verify.prove.engine import prove_claim
from verify.prove.programs.tactic import ProgramTactic
from verify.prove.strategy import Strategy
from verify.run.certificates.certificate import build_certificate, replay_certificate
from verify.run.counterexample_search import CounterexampleSearch
from verify.run.options import Options


def declare_distributions():
    X = finite_set("X")
    return X, distribution("p", X), distribution("q", X), table("d", X, X)


def state_weak_duality(scale):
    (X, p, q, d), epsilon = declare_distributions(), NonNegative("epsilon")
    f = table("f", X)
    return given(forall(X, X, lambda x, y: f(x) - f(y) <= d(x, y)), kantorovich(p, q, d) <= epsilon).then(
        p.avg(f) - q.avg(f) <= scale * epsilon
    )


def state_triangle_inequality():
    X, p, q, d = declare_distributions()
    r = distribution("r", X)
    return given(forall(X, X, X, lambda x, y, z: d(x, z) <= d(x, y) + d(y, z))).then(
        kantorovich(p, r, d) <= kantorovich(p, q, d) + kantorovich(q, r, d)
    )


def state_maximal_coupling(scale):
    _, p, q, _ = declare_distributions()
    return given().then(kantorovich(p, q, lambda x, y: ite(x == y, 0, 1)) <= scale * p.distance(q) / 2)


def state_best_mixture(scale):
    m = AnyMdp()
    return given().then(
        forall(
            m.states,
            lambda s: maximum(distributions(m.actions_of(s)), lambda p: p.avg(lambda a: m.Q(s, a))) == scale * m.V(s),
        )
    )


def state_nonempty_intervals(scale):
    X = finite_set("X")
    low, high = table("low", X, values=NonNegative), table("high", X)
    intervals = distributions(X).where(lambda p: forall(X, lambda x: (low(x) <= p(x)) & (p(x) <= high(x))))
    return given(forall(X, lambda x: low(x) <= high(x)), total(X, low) <= 1, total(X, high) >= scale).then(
        exists(intervals, lambda _: ALWAYS)
    )


STATEMENTS = pytest.mark.parametrize(
    "build_statement",
    [
        state_weak_duality,
        state_maximal_coupling,
        state_best_mixture,
        state_nonempty_intervals,
    ],
)


def run_tactic(statement):
    context = ProofContext(statement)
    known = [context.kernel.assume_formula(formula) for formula in (*statement.conditions, *statement.premises)]
    Strategy(context).prove_contractions([statement.conclusion], known)
    return ProgramTactic(context, 800).prove_goal(statement.conclusion, known)


def replay_proof(stated):
    proof = prove_claim(stated)
    assert proof.theorem, proof.failure
    search = CounterexampleSearch(stated.statement, Options())
    search.run_initial_sampling()
    replayed = replay_certificate(build_certificate(stated, proof, search.valid_instance), {stated.id: stated})
    assert replayed.known and replayed.proof.steps == proof.steps
    return proof


@STATEMENTS
def test_true_statement_is_derived_from_its_premises_alone(build_statement):
    statement = build_statement(1)
    fact = run_tactic(statement)
    assert fact.formula is statement.conclusion
    assert fact.assumptions <= {*statement.conditions, *statement.premises}


@STATEMENTS
def test_statement_with_a_smaller_constant_is_not_derived(build_statement):
    with pytest.raises(TacticFailedError):
        run_tactic(build_statement(Fraction(99, 100)))


@pytest.mark.usefixtures("default_search")  # the search projects onto the triangle inequalities
def test_proof_by_gluing_replays_and_is_confirmed():
    stated = claim("triangle")(state_triangle_inequality)
    assert "lemma.gluing" in replay_proof(stated).lemmas
    pytest.importorskip("cvc5")
    assert prove_claim(stated, cvc5=True).confirmed_by_cvc5


def test_proof_about_a_robust_value_replays():
    @claim("robust")
    def robust(m: AnyMdp, delta: NonNegative):
        def compute_backup(W, s, a):
            ball = distributions(m.states).where(lambda p: p.distance(m.next(s, a)) <= delta)
            return m.R(s, a) + m.discount * minimum(ball, lambda p: p.avg(W))

        W = quantity("W", m.states, lambda W, s: maximum(m.actions_of(s), lambda a: compute_backup(W, s, a)))
        return forall(m.states, lambda s: W(s) <= m.V(s))

    assert replay_proof(robust).automatic


def test_coupling_of_weights_that_are_no_distribution_is_not_assumed_to_exist():
    @claim("weights")
    def weights():
        X = finite_set("X")
        w = Distribution(X, table("w", X, values=NonNegative))
        return exists(couplings(w, w), lambda _: ALWAYS)

    with pytest.raises(TacticFailedError):
        run_tactic(weights.statement)


def test_considered_distribution_is_a_candidate_after_its_block():
    @claim("midpoint")
    def midpoint(m: AnyMdp):
        def has_midpoint(s, a):
            def get_reward(t):
                return maximum(m.actions_of(t), lambda b: m.R(t, b))

            target = m.next(s, a).avg(get_reward) + get_reward(s)
            return exists(distributions(m.states), lambda p: 2 * p.avg(get_reward) == target)

        return forall(m.pairs, has_midpoint)

    @midpoint.proof
    def _(p, m):
        with p.fix(m.pairs) as (s, a):
            p.consider(Distribution(m.states, lambda t: (m.P(s, a, t) + ite(t == s, 1, 0)) / 2))

    assert any("Consider" in step for step in replay_proof(midpoint).steps)


def test_chosen_optimizer_and_considered_coupling_prove_a_step():
    @claim("transpose")
    def transpose():
        _, first, second, d = declare_distributions()
        cost = kantorovich(first, second, d)
        return given().then(exists(couplings(second, first), lambda c: c.avg(lambda x, y: d(y, x)) == cost))

    @transpose.proof
    def _(p, X, first, second, d, cost):
        best = p.choose(couplings(first, second), lambda c: c.avg(d) == cost, name="best")
        p.have(best.first == first)
        p.consider(JointDistribution(X, X, lambda x, y: best(y, x)))

    assert replay_proof(transpose).steps[0].startswith("Choose best from")


def test_choice_for_each_state_is_a_function():
    @claim("choices")
    def choices(m: AnyMdp):
        return forall(m.pairs, lambda s, a: m.Q(s, a) <= m.V(s))

    @choices.proof
    def _(p, m):
        same = p.choose(m.pairs, distributions(m.states), lambda s, a, q: q == m.next(s, a))
        p.have(forall(m.pairs, lambda s, a: same(s, a).avg(m.V) == m.next(s, a).avg(m.V)))

    replay_proof(choices)


def test_choice_from_an_empty_range_fails():
    @claim("empty")
    def empty(m: AnyMdp):
        return forall(m.states, lambda s: m.V(s) == 0)

    @empty.proof
    def _(p, m):
        p.choose(distributions(m.states), lambda q: total(m.states, q) == 2)

    result = prove_claim(empty)
    assert not result.theorem and result.failed_steps[0].number == 1
