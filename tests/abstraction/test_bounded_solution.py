"""Audits and coarsest abstractions from bounds agree with those from exact values."""

import random
from contextlib import suppress
from dataclasses import replace
from math import inf
from unittest.mock import Mock

import pytest

from tests.mdp.models import build_model, build_row, expand_with_bisimilar_states, generate_random_choices
from verify.abstraction import bounded_solution
from verify.api.audit import AuditOptions, audit_without_sympy
from verify.api.ranking import rank_variables_without_sympy
from verify.api.solve import ALL_TYPES, find_coarsest_abstractions
from verify.core.numbers.rationals import mpq
from verify.errors import NoValuesError
from verify.mdp.bounds.value_bounds import compute_value_bounds
from verify.mdp.solve import solve_mdp

TINY = mpq(1, 10**30)


@pytest.fixture
def force_bounds(monkeypatch):
    monkeypatch.setattr(bounded_solution, "MAX_EXACT_BITS", -1)
    monkeypatch.setattr(bounded_solution, "MAX_SHORT_VALUE_BITS", -1)
    monkeypatch.setattr(bounded_solution, "_solve_without_long_run", lambda _: None)


@pytest.fixture(params=["discounted", "undiscounted"])
def generate_models(request):
    return generate_discounted_models if request.param == "discounted" else generate_undiscounted_models


def add_blocks_and_variables(rng, mdp):
    size = len(mdp.states)
    variables = {name: [rng.randrange(3) for _ in range(size)] for name in "xyz"}
    return replace(mdp, blocks=[rng.randrange(size) for _ in range(size)], start=[(0, mpq(1))], variables=variables)


def generate_undiscounted_models(count, seed=1):
    """Yield models with cycles of cost 0 or more, tiny values, and policies that never reach the last state."""
    rng = random.Random(seed)
    while count:
        size, rewards = rng.randint(3, 7), rng.choice([(0, -1), (0, -TINY, -1), range(-50, 0), range(-20, 1)])
        choices = [
            {
                action: (mpq(rng.choice(rewards)), build_row([(t, rng.randint(1, 5)) for t in targets]))
                for action in range(2)
                for targets in [rng.choices(range(size), k=rng.randint(1, 2))]
            }
            for _ in range(size - 1)
        ]
        choices.append(dict.fromkeys(range(2), (mpq(0), [(size - 1, mpq(1))])))
        if rng.random() < 0.3:
            choices[rng.randrange(size - 1)][1] = mpq(rng.randint(1, 9)), [(size - 1, mpq(1))]
        mdp = build_model(expand_with_bisimilar_states(rng, choices, size + rng.choice([0, 0, 2])), 1)
        with suppress(NoValuesError):
            solve_mdp(mdp)
            count -= 1
            yield add_blocks_and_variables(rng, mdp)


def generate_discounted_models(count, seed=1):
    """Yield models with ties, near-ties below float precision, and bisimilar states."""
    rng = random.Random(seed)
    for _ in range(count):
        rewards = rng.choice([(0, 1), (0, 1, 1 + TINY), range(50), [mpq(k, 7) for k in range(-30, 30)]])
        choices = generate_random_choices(rng, rng.randint(2, 6), rewards, largest=rng.choice([1, 5]), actions=2)
        if rng.random() < 0.8:
            duplicate_rate = rng.choice([0, 0.5])
            choices = [
                {0: state[min(state)], 1: state[min(state) if rng.random() < duplicate_rate else max(state)]}
                | {2: other[min(other)]}
                for state, other in zip(choices, generate_random_choices(rng, len(choices), rewards), strict=True)
            ]
        if rng.random() < 0.3:
            choices = expand_with_bisimilar_states(rng, choices, len(choices) + 2)
        yield add_blocks_and_variables(rng, build_model(choices, rng.choice([mpq(1, 2), mpq(9, 10)])))


def test_bounded_solve_returns_exact_choices_and_values_within_error(force_bounds, generate_models):
    errors = []
    for mdp in generate_models(100):
        actual, expected = bounded_solution.solve_with_bounds(mdp), solve_mdp(mdp)
        assert actual.optimal_actions == expected.optimal_actions
        assert all(abs(actual.q[c] - expected.q[c]) <= actual.error for c in range(len(actual.optimal)))
        assert len(set(zip(actual.q.rank, expected.q.rank, strict=True))) == len(set(actual.q.rank))
        assert mdp.discount < 1 or [not value for value in actual.values] == [not value for value in expected.values]
        errors.append(actual.error)
    assert 50 < sum(map(bool, errors)) < 100


def test_bounded_audit_returns_exact_verdicts_and_numbers_within_precision(force_bounds, generate_models):
    bounded_count = 0
    for mdp in generate_models(50):
        exact = audit_without_sympy(mdp, options=AuditOptions(exact=True))
        loss, eps = (0, 0) if exact.problem else (min(exact.loss.at_most, 1000), exact.smallest_eps or 0)
        for options in (
            {},
            {"tolerance": "10%", "eps": "1/3", "width": "3/7"},
            {"tolerance": loss},
            {"tolerance": loss * (1 - TINY)},
            {"tolerance": 0, "start_only": True},
            {"eps": eps},
            {"eps": eps * (1 - TINY)},
        ):
            actual, expected = (
                audit_without_sympy(mdp, options=AuditOptions(exact=flag, **options)) for flag in (False, True)
            )
            for name in "types", "safe", "ok", "safe_for_any_weights", "lost_actions", "problem", "policy":
                assert getattr(actual, name) == getattr(expected, name), name
            assert not expected.precision
            bounded_count += bool(actual.precision)
            if expected.smallest_eps is not None:
                assert 0 <= actual.smallest_eps - expected.smallest_eps <= actual.precision
            if not expected.problem:
                for bounds, value in (actual.loss, expected.loss), (actual.start_loss, expected.start_loss):
                    assert bounds.at_least <= value.at_least <= bounds.at_most <= bounds.at_least + actual.precision
    assert bounded_count > 90


def test_bounded_ranking_matches_exact_order(force_bounds, generate_models):
    for mdp in generate_models(25):
        actual, expected = (rank_variables_without_sympy(mdp, AuditOptions(exact=flag)) for flag in (False, True))
        assert [result.dropped for result in actual] == [result.dropped for result in expected]


@pytest.mark.parametrize("kind", ALL_TYPES)
def test_bounded_coarsest_matches_exact_abstractions(kind, request, generate_models):
    options = {"q_star_eps": {"eps": 1}, "buckets": {"width": "7/3"}}.get(kind, {})

    def find_sizes():
        return [find_coarsest_abstractions(mdp, [kind], **options)[0].size for mdp in generate_models(40)]

    expected = find_sizes()
    request.getfixturevalue("force_bounds")
    assert find_sizes() == expected


def test_ranking_orders_equal_losses_without_exact_values(force_bounds):
    choices = [
        {0: (mpq(3), [(0, mpq(1))]), 1: (mpq(0), [(0, mpq(1))])},
        {0: (mpq(1), [(1, mpq(1))]), 1: (mpq(2), [(1, mpq(1))])},
    ]
    mdp = replace(build_model(choices, mpq(1, 2)), variables={"y": [0, 0], "x": [0, 0]})
    ranking = rank_variables_without_sympy(mdp, AuditOptions())
    assert [result.dropped for result in ranking] == [("x",), ("y",)]
    assert all(result.precision and result.loss.at_least < 2 < result.loss.at_most for result in ranking)


def test_infinite_loss_needs_no_exact_values(force_bounds):
    """The block prefers action 0, on which state 0 never leaves."""
    choices = [
        {0: (mpq(-1), [(0, mpq(1))]), 1: (mpq(-9), [(2, mpq(1))])},
        {0: (mpq(-1), [(2, mpq(1))]), 1: (mpq(-9), [(2, mpq(1))])},
        {0: (mpq(0), [(2, mpq(1))])},
    ]
    result = audit_without_sympy(replace(build_model(choices, 1), blocks=[0, 0, 1]))
    assert result.precision
    assert result.loss.at_least == inf


@pytest.mark.parametrize("has_long_values", [False, True])
def test_undiscounted_model_uses_bounds_only_for_long_values(monkeypatch, has_long_values):
    """A walk towards state 0, which may step back only if `has_long_values`."""
    monkeypatch.setattr(bounded_solution, "compute_value_bounds", spy := Mock(wraps=compute_value_bounds))
    size, back = 4000, int(has_long_values)
    rows = [
        build_row([(s - 1, 90 + s % 7), (min(s + back, size - 1), 9 * back + s % 3 * back)]) for s in range(1, size)
    ]
    rows = [[entry for entry in row if entry[1]] for row in rows]
    choices = [{0: (mpq(0), [(0, mpq(1))])}, *({0: (mpq(-1), row), 1: (mpq(-9), [(size - 1, mpq(1))])} for row in rows)]
    solution = bounded_solution.solve_with_bounds(build_model(choices, 1))
    assert bool(solution.error) == spy.called == has_long_values


def test_exact_values_behind_failed_bounds_are_reused(force_bounds, monkeypatch):
    monkeypatch.setattr(bounded_solution, "solve_mdp", None)
    mdp = build_model([{0: (mpq(10**400), [(0, mpq(1))])}], "1/2")  # the reward overflows a float
    assert bounded_solution.solve_with_bounds(mdp).values == [2 * 10**400]
