from itertools import product

import pytest

from verify.core.evaluation.evaluate import Outcome, evaluate_statement
from verify.language import AnyMdp, Fraction, claim, exists, forall, implies, predicate
from verify.logic.instances.statistics import SearchStatistics
from verify.sample.batch.search import BatchedSearch
from verify.sample.batch.skolemization import skolemize_conclusion
from verify.sample.generation.choice_source import ChoiceSource
from verify.sample.generation.generator import draw_instance


def build_implication(m, has_tie, has_same_reward):
    return forall(m.states, m.states, lambda s, t: implies(has_tie(s, t), has_same_reward(s, t)))


def build_guard(m, has_tie, has_same_reward):
    return forall(m.states, lambda s: forall(m.states.where(lambda t: has_tie(s, t)), lambda t: has_same_reward(s, t)))


def build_negation(m, has_tie, has_same_reward):
    return ~exists(
        m.states, lambda s: exists(m.states.where(lambda t: has_tie(s, t)), lambda t: ~has_same_reward(s, t))
    )


def build_predicate(*arguments):
    return predicate("ties have equal rewards", build_implication(*arguments))


def build_statement(build_conclusion, has_tie):
    @claim("ties")
    def claim_ties(m: AnyMdp):
        def has_same_reward(s, t):
            return forall(m.actions_of(s), lambda a: implies(m.offers(t, a), m.R(s, a) == m.R(t, a)))

        return build_conclusion(m, lambda s, t: has_tie(m, s, t), has_same_reward)

    return claim_ties.statement


for_conclusions = pytest.mark.parametrize("build", [build_implication, build_guard, build_negation, build_predicate])


@for_conclusions
def test_instance_is_a_witness_exactly_if_some_skolem_values_make_it_one(build):
    statement = build_statement(build, lambda m, s, t: m.V(s) == m.V(t))
    skolemized = skolemize_conclusion(statement)
    constants = [variable for variable in skolemized.variables if variable not in statement.variables]
    assert len(constants) == 2
    outcomes, choice_source = set(), ChoiceSource.from_seed(0)
    for _ in range(100):
        instance = draw_instance(statement, choice_source, dict.fromkeys(statement.sorts, 2))
        extensions = (dict(zip(constants, states, strict=True)) for states in product(range(2), repeat=2))
        has_witness = any(
            evaluate_statement(skolemized, instance.copy_with_values(values)) is Outcome.FAILS for values in extensions
        )
        outcomes.add(outcome := evaluate_statement(statement, instance))
        assert has_witness == (outcome is Outcome.FAILS)
    assert outcomes >= {Outcome.HOLDS, Outcome.FAILS}


@for_conclusions
def test_conclusion_with_no_equality_in_its_antecedent_is_kept(build):
    statement = build_statement(build, lambda m, s, t: m.V(s) <= m.V(t))
    assert skolemize_conclusion(statement) is statement


@for_conclusions
def test_search_meets_an_equality_in_the_antecedent(build):
    statement = build_statement(build, lambda m, s, t: m.V(s) == m.V(t) * Fraction(1013, 1009) + Fraction(1, 997))
    statistics = SearchStatistics(statement)
    BatchedSearch(statistics, 0).run_search(100)
    assert evaluate_statement(statement, statistics.witness) is Outcome.FAILS
    assert statistics.witness.copy_with_values({}).keys() == {*statement.sorts, *statement.variables}
