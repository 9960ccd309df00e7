"""A side condition is proved once, and its proof applies only where the same conditions are known."""

import pytest

from verify.core.evaluation.encoding import decode_statement, encode_statement
from verify.core.terms.definedness import build_solvability_condition
from verify.language import AnyMdp, claim, forall, given, parameter
from verify.prove.context import ProofContext
from verify.prove.engine import prove_claim
from verify.prove.stored.side_conditions import _find_proof, derive_shared_condition


def derive_contraction(m, is_known=lambda condition: True):
    statement = given().then(forall(m.states, lambda s: m.V(s) <= 1))
    [value] = [symbol for symbol in statement.quantities if symbol.is_recursive]
    goal, kernel = build_solvability_condition(value), ProofContext(statement).kernel
    known = [kernel.assume_formula(condition) for condition in statement.conditions if is_known(condition)]
    return statement, goal, derive_shared_condition(kernel, goal, known)


def test_second_mdp_replays_the_proof_with_its_own_symbols():
    derive_contraction(AnyMdp())
    search_count = _find_proof.cache_info().misses
    statement, goal, fact = derive_contraction(AnyMdp())
    assert fact.formula is goal and fact.assumptions <= set(statement.conditions)
    assert _find_proof.cache_info().misses == search_count


def test_proof_is_not_used_without_the_bound_on_the_discount():
    m = AnyMdp()
    assert derive_contraction(AnyMdp())[2] is not None
    assert derive_contraction(m, lambda condition: condition.symbols != m.discount.term.symbols)[2] is None


def test_proof_is_not_used_for_an_mdp_whose_discount_may_be_one():
    assert derive_contraction(AnyMdp())[2] is not None
    assert derive_contraction(AnyMdp(undiscounted=True))[2] is None


def test_step_that_fails_on_replay_gives_no_fact(monkeypatch):
    assert derive_contraction(AnyMdp())[2] is not None
    monkeypatch.setattr("verify.core.proof.kernel.Kernel.derive_by_smt", lambda *arguments, **options: None)
    assert derive_contraction(AnyMdp())[2] is None


@pytest.mark.parametrize("name", ["truth", "ℝ", "\udc80"], ids=ascii)
def test_side_condition_is_proved_for_any_variable_name(name):
    @claim("reciprocal")
    def state_reciprocal_bound():
        return 1 / parameter(name, such_that=lambda c: c > 1) < 1

    assert prove_claim(state_reciprocal_bound).theorem


def test_variable_with_the_name_of_a_builtin_sort_is_decoded():
    statement = given().then(parameter("truth") > 0)
    assert decode_statement(encode_statement(statement)).get_symbol("truth").is_variable
