"""No engine refutes what another engine proves about a random statement."""

from collections import Counter

import pytest

from tests.logic.random_statements import generate_plausible_statement, generate_random_statement
from verify.core.syntax.claims import Claim
from verify.logic.instances.conversion import get_dimensions
from verify.logic.instances.statistics import SearchStatistics
from verify.prove import engine, strategy
from verify.sample.engine import sample_instances
from verify.smt.engine import bounded, search


def search_counterexamples(statement, seed, states, actions):
    statistics = SearchStatistics(statement)
    sample_instances(statistics, seed, 60, max_states=states, max_actions=actions)
    search(statistics, seed, 0.08, max_states=states, max_actions=actions)
    return statistics


def is_proved(statement):
    return engine.prove_claim(Claim("random", lambda: statement)).theorem is not None


@pytest.mark.usefixtures("short_proof_attempts")
def test_proved_statement_has_no_counterexample(monkeypatch):
    monkeypatch.setattr(strategy, "SIDE_CONDITION_EFFORT", strategy.Effort(instantiation=500, linear=300))
    outcome_counts = Counter()
    for seed in range(60):
        statement = generate_plausible_statement(seed)
        proved = is_proved(statement)
        statistics = search_counterexamples(statement, seed, 3, 2)
        fails = statistics.witness is not None or statistics.undefined_instance is not None
        assert not (proved and fails), seed
        outcome_counts.update(proved=proved, fails=fails)
    assert outcome_counts["proved"] >= 25 and outcome_counts["fails"] >= 15, outcome_counts


def test_bounded_size_has_no_counterexample():
    bounded_count = 0
    for seed in range(20):
        for statement in (generate_plausible_statement(seed), generate_random_statement(seed)):
            if not (sizes := bounded(SearchStatistics(statement), 0.15)):
                continue
            statistics = search_counterexamples(statement, seed, 2, 2)
            for instance in filter(None, (statistics.witness, statistics.undefined_instance)):
                size = get_dimensions(statement, instance)
                assert size not in sizes or any(instance[s] > size[s.kind == "action"] for s in statement.sorts), seed
            bounded_count += 1
    assert bounded_count >= 12
