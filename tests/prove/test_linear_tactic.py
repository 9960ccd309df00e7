"""The linear tactic proves each tight bound, and fails on the same statement with a smaller constant."""

from fractions import Fraction

import pytest

from verify.language import (
    AnyMdp,
    NonNegative,
    Positive,
    Setting,
    claim,
    distribution,
    exists,
    exp,
    forall,
    given,
    maximum,
    minimum,
    table,
    total,
)
from verify.prove import engine, proof
from verify.prove.context import ProofContext, TacticFailedError
from verify.prove.engine import prove_claim
from verify.prove.linear.tactic import LinearTactic
from verify.prove.strategy import Strategy


def state_rational_identity(scale):
    def statement(m: AnyMdp, x: NonNegative, y: NonNegative):
        horizon = 1 / (1 - m.discount)
        return (x + m.discount * y * horizon) * horizon == scale * (x + m.discount * (y - x)) * horizon**2

    return statement


def state_residual_bound(scale):
    def statement(m: AnyMdp, epsilon: NonNegative):
        estimate = table("f", m.states)

        def get_residual(s):
            return abs(maximum(m.actions_of(s), lambda a: m.backup(s, a, estimate)) - estimate(s))

        return given(forall(m.states, lambda s: get_residual(s) <= epsilon)).then(
            forall(m.states, lambda s: abs(m.V(s) - estimate(s)) <= scale * epsilon / (1 - m.discount))
        )

    return statement


def state_simulation_bound(scale):
    def statement(m: AnyMdp, delta: NonNegative):
        model = m.variant("model", transitions=True)
        bound = scale * m.discount * delta / (2 * (1 - m.discount) ** 2)
        return given(
            m.rewards_within(0, 1), forall(m.pairs, lambda s, a: m.next(s, a).distance(model.next(s, a)) <= delta)
        ).then(forall(m.states, lambda s: m.V(s) - model.V(s) <= bound))

    return statement


def state_bisimulation_values(scale):
    def statement(m: Setting):
        return given(m.phi.is_model).then(forall(m.states, lambda s: m.V(s) == scale * m.abstract.V(m.phi(s))))

    return statement


def state_summation_order(scale):
    def statement(m: AnyMdp):
        f, g = table("f", m.states), table("g", m.states)
        product = total(m.states, lambda s: total(m.states, lambda t: f(s) * g(t)))
        return product == scale * total(m.states, lambda t: total(m.states, lambda s: g(t) * f(s)))

    return statement


def state_jensen_for_squares(scale):
    def statement(m: AnyMdp):
        mu, f = distribution("μ", m.states), table("f", m.states)
        return mu.avg(f) ** 2 <= scale * mu.avg(lambda s: f(s) ** 2)

    return statement


def state_jensen_for_exp(scale):
    def statement(m: AnyMdp):
        mu, f = distribution("μ", m.states), table("f", m.states)
        return exp(mu.avg(f)) <= scale * mu.avg(lambda s: exp(f(s)))

    return statement


def state_markov_inequality(scale):
    def statement(m: AnyMdp, threshold: Positive):
        mu, f = distribution("μ", m.states), table("f", m.states, values=NonNegative)
        return mu.chance(lambda s: f(s) >= threshold) <= scale * mu.avg(f) / threshold

    return statement


def state_event_probability_bound(scale):
    def statement(m: AnyMdp, delta: NonNegative):
        p, q = distribution("p", m.states), distribution("q", m.states)
        event = table("E", m.states, values=bool)
        return given(p.distance(q) <= delta).then(p.chance(event) - q.chance(event) <= scale * delta / 2)

    return statement


def state_absorbing_value(scale):
    def statement(m: AnyMdp):
        goals = m.states.where(table("goal", m.states, values=bool))
        return given(forall(goals, m.actions_of, lambda s, a: (m.P(s, a, s) == 1) & (m.R(s, a) == 1))).then(
            forall(goals, lambda s: m.V(s) <= scale / (1 - m.discount))
        )

    return statement


STATEMENTS = pytest.mark.parametrize(
    "state_claim",
    [
        state_rational_identity,
        state_residual_bound,
        state_simulation_bound,
        state_bisimulation_values,
        state_summation_order,
        state_jensen_for_squares,
        state_jensen_for_exp,
        state_markov_inequality,
        state_event_probability_bound,
        state_absorbing_value,
    ],
)


def run_linear_tactic(statement, work=4_000):
    context = ProofContext(statement)
    known = [context.kernel.assume_formula(formula) for formula in (*statement.conditions, *statement.premises)]
    Strategy(context).prove_contractions([statement.conclusion, *statement.premises], known)
    return LinearTactic(context, work).prove_goal(statement.conclusion, known)


@STATEMENTS
def test_true_statement_is_derived_from_its_premises_alone(state_claim):
    statement = claim("true")(state_claim(1)).statement
    fact = run_linear_tactic(statement)
    assert fact.formula is statement.conclusion
    assert fact.assumptions <= {*statement.conditions, *statement.premises}


@STATEMENTS
def test_statement_with_a_smaller_constant_is_not_derived(state_claim):
    with pytest.raises(TacticFailedError):
        run_linear_tactic(claim("false")(state_claim(Fraction(99, 100))).statement)


def state_optimal_policy_exists(m: AnyMdp):
    return exists(m.policies, m.is_optimal)


def state_positive_values(m: AnyMdp):
    return given(forall(m.pairs, lambda s, a: m.R(s, a) > 0)).then(forall(m.states, lambda s: m.V(s) > 0))


def state_optimality_under_full_support(m: AnyMdp):
    policy, mu = m.policy(), distribution("μ", m.states)
    is_optimal_on_average = mu.avg(m.V) <= mu.avg(lambda s: m.V_pi(policy, s))
    return given(forall(m.states, lambda s: mu(s) > 0), is_optimal_on_average).then(m.is_optimal(policy))


def state_minimum_of_supersolutions(m: AnyMdp):
    f, g, policy = table("f", m.states), table("g", m.states), m.policy()

    def get_minimum(s):
        return minimum(f(s), g(s))

    return given(*(forall(m.states, lambda s, h=h: m.backup(s, policy(s), get_minimum) <= h(s)) for h in (f, g))).then(
        forall(m.states, lambda s: m.V_pi(policy, s) <= get_minimum(s))
    )


@pytest.mark.parametrize(
    "state_claim",
    [
        state_optimal_policy_exists,
        state_positive_values,
        state_optimality_under_full_support,
        state_minimum_of_supersolutions,
    ],
)
def test_goal_that_needs_a_witness_or_a_worst_case_is_derived(state_claim):
    statement = claim("true")(state_claim).statement
    fact = run_linear_tactic(statement, 16_000)
    assert fact.formula is statement.conclusion
    assert fact.assumptions <= {*statement.conditions, *statement.premises}


@pytest.fixture
def short_instantiation(monkeypatch):
    """Shorten the instantiation that precedes the linear tactic, and that uses its whole budget on these goals."""
    for module, name in (engine, "CLAIM_EFFORT"), (proof, "STEP_EFFORT"):
        monkeypatch.setattr(module, name, getattr(module, name)._replace(instantiation=100))


@pytest.mark.usefixtures("short_instantiation")
def test_cvc5_confirms_the_steps_of_a_linear_proof():
    pytest.importorskip("cvc5")
    result = prove_claim(claim("simulation")(state_simulation_bound(1)), cvc5=True)
    assert result.automatic and result.confirmed_by_cvc5


@pytest.mark.usefixtures("short_instantiation")
def test_step_about_a_fixed_state_is_proved():
    scoped_claim = claim("scoped")(state_simulation_bound(1))

    @scoped_claim.proof
    def prove_at_fixed_state(p, m, model, bound):
        with p.fix(m.states) as s:
            p.have(m.V(s) - model.V(s) <= bound)

    result = prove_claim(scoped_claim)
    assert result.theorem, result.failure
