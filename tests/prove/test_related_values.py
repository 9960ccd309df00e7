"""Proofs about values that share transitions, and about values that a table multiplies."""

from fractions import Fraction

import pytest

from tests.prove.test_linear_tactic import run_linear_tactic
from verify.language import AnyMdp, Number, Probability, claim, forall, given, quantity, table
from verify.prove.context import TacticFailedError
from verify.prove.engine import prove_claim


def test_equations_with_one_contraction_condition_are_all_unfolded():
    """The value in `lower` occurs only in a premise, and has the same contraction condition as the value in `m`."""

    def state_nonnegative_value(m: AnyMdp):
        policy, lower = m.policy(), m.derived("lower", reward=lambda s, a: m.R(s, a) - 1)
        return given(forall(m.states, lambda s: lower.V_pi(policy, s) >= 0)).then(
            forall(m.states, lambda s: m.V_pi(policy, s) >= 0)
        )

    result = prove_claim(claim("shared-condition")(state_nonnegative_value))
    assert result.theorem, result.failure


def test_linear_combination_of_rewards_bounds_the_value():
    def state_weighted_cost_bound(m: AnyMdp, weight: Number):
        cost, policy = m.variant("c", rewards=True), m.policy()
        penalized = m.derived("penalized", reward=lambda s, a: m.R(s, a) - weight * cost.R(s, a))
        return given(forall(m.states, lambda s: penalized.V_pi(policy, s) >= 0)).then(
            forall(m.states, lambda s: weight * cost.V_pi(policy, s) <= m.V_pi(policy, s))
        )

    combination = claim("reward-combination")(state_weighted_cost_bound).statement
    assert run_linear_tactic(combination).formula is combination.conclusion


def state_discount_monotonicity(minimum_reward):
    def state_ordered_values(m: AnyMdp):
        policy = m.policy()
        low, high = (table(name, m.states, values=Probability) for name in ("low", "high"))

        def define_value(name, factor):
            return quantity(name, m.states, lambda V, s: m.backup(s, policy(s), lambda t: factor(t) * V(t)))

        short, long = define_value("short", low), define_value("long", high)
        return given(
            forall(m.pairs, lambda s, a: m.R(s, a) >= minimum_reward), forall(m.states, lambda s: low(s) <= high(s))
        ).then(forall(m.states, lambda s: short(s) <= long(s)))

    return claim("discount-monotonicity")(state_ordered_values).statement


def test_value_is_monotone_in_a_state_dependent_discount():
    statement = state_discount_monotonicity(0)
    fact = run_linear_tactic(statement, 16_000)
    assert fact.formula is statement.conclusion
    assert fact.assumptions <= {*statement.conditions, *statement.premises}


def test_monotonicity_is_not_derived_for_negative_rewards():
    with pytest.raises(TacticFailedError):
        run_linear_tactic(state_discount_monotonicity(Fraction(-1, 100)), 2_500)
