import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.mdp.models import (
    DISCOUNTS,
    build_model,
    build_row,
    build_small_choices_strategy,
    enumerate_policies,
    evaluate_policy,
    solve_by_brute_force,
)
from verify.core.markov.optimality import compute_backup, is_optimal_value_function
from verify.core.numbers.rationals import mpq
from verify.errors import InternalError, NoValuesError
from verify.mdp.policy_iteration.engine import compute_optimum
from verify.mdp.ranked_values import RankedValues
from verify.mdp.solution import Solution
from verify.mdp.solve import compute_optimal_values, solve_mdp

MOSTLY_ZERO_REWARDS = (0, 0, 0, 0, -1, -1, -2, 1)
EXTREME_REWARDS = (0, 1, 1 + mpq(1, 10**40), 10**400, -(10**400), mpq(1, 10**400), mpq(2**62), mpq(1, 3))


def solve_on_arrays(mdp):
    return Solution.from_verified_values(mdp, *compute_optimum(mdp))


def assert_valid_solution(solution, expected):
    mdp = solution.mdp
    all_choices = [
        (s, a, choice) for s, enabled_actions in enumerate(mdp.choices) for a, choice in enabled_actions.items()
    ]
    q = [compute_backup(choice, mdp.discount, expected) for _, _, choice in all_choices]
    assert solution.values == expected
    assert [solution.q[choice] for choice in range(len(q))] == q
    assert solution.q.distinct == sorted(set(q))
    best = [(s, a) for (s, a, _), q_value in zip(all_choices, q, strict=True) if q_value == expected[s]]
    assert [(s, a) for s, actions in enumerate(solution.optimal_actions) for a in actions] == best
    assert [all_choices[choice][0] for choice in solution.policy] == list(range(len(expected)))
    assert evaluate_policy([all_choices[choice][2] for choice in solution.policy], mdp.discount) == expected


@pytest.mark.parametrize("solver", [solve_mdp, solve_on_arrays])
@settings(max_examples=150)
@given(build_small_choices_strategy() | build_small_choices_strategy(EXTREME_REWARDS), st.sampled_from(DISCOUNTS))
def test_solve_discounted_matches_brute_force(solver, choices, discount):
    assert_valid_solution(solver(build_model(choices, discount)), solve_by_brute_force(choices, discount))


@pytest.mark.parametrize("solver", [solve_mdp, solve_on_arrays])
@settings(max_examples=300)
@given(build_small_choices_strategy(MOSTLY_ZERO_REWARDS))
def test_solve_undiscounted_matches_brute_force(solver, choices):
    if expected := solve_by_brute_force(choices, 1):
        assert_valid_solution(solver(build_model(choices, 1)), expected)
    else:
        with pytest.raises(NoValuesError, match=r"state 's\d'"):
            solver(build_model(choices, 1))


@settings(max_examples=300)
@given(build_small_choices_strategy(MOSTLY_ZERO_REWARDS), st.sampled_from([mpq(1), mpq(1), mpq(1, 2)]))
def test_optimality_check_accepts_only_optimal_values(choices, discount):
    expected = solve_by_brute_force(choices, discount)
    policy_values = [evaluate_policy(policy, discount) for policy in enumerate_policies(choices)]
    finite = [[mpq(max(value, -99)) for value in vector] for vector in policy_values]
    for values in [[value + shift for value in vector] for vector in finite for shift in (0, -1, 5)]:
        assert is_optimal_value_function(choices, discount, values) == (values == expected)


@pytest.mark.parametrize(("value", "expected"), [(-1, False), (0, True), (5, False)])
def test_optimality_check_rejects_other_bellman_fixed_points(value, expected):
    choices = [
        {0: (mpq(0), build_row([(0, 1)])), 1: (mpq(-1), build_row([(1, 1)]))},
        {0: (mpq(0), build_row([(1, 1)]))},
    ]
    assert is_optimal_value_function(choices, mpq(1), [mpq(value), mpq(0)]) == expected


def test_optimal_values_reject_undiscounted_negative_cycle():
    choices = [{0: (mpq(0), build_row([(0, 1)]))}, {0: (mpq(-10), build_row([(1, 1)]))}]
    assert compute_optimal_values(choices, mpq(9, 10)) == [0, -100]
    with pytest.raises(NoValuesError, match="state 1 never reaches"):
        compute_optimal_values(choices, mpq(1))


def test_solve_error_names_state_in_positive_cycle():
    choices = [{0: (mpq(1), build_row([(1, 1)]))}, {0: (mpq(1), build_row([(1, 1)])), 1: (mpq(0), build_row([(1, 1)]))}]
    with pytest.raises(NoValuesError, match="state 's1' can gain"):
        solve_mdp(build_model(choices, 1))


def test_solution_rejects_incorrect_values():
    with pytest.raises(InternalError):
        Solution.from_candidate_values(build_model([{0: (mpq(1), build_row([(0, 1)]))}], "1/2"), [2 + mpq(1, 10**50)])


def test_ranks_distinguish_values_below_float_precision():
    ranked = RankedValues.from_numbers([1 + mpq(1, 10**99), mpq(-(10**999)), mpq(1), 1 + mpq(1, 10**99)])
    assert ranked.rank.tolist() == [2, 0, 1, 2]


@given(st.lists(st.tuples(st.integers(-9, 9), st.integers(1, 9), st.sampled_from([-70, -1, 0, 64, 70]), st.booleans())))
def test_ranks_preserve_order_for_any_magnitude_and_sign(parts):
    numbers = [
        (mpq(numerator, denominator) + mpq(perturbed, 2**64)) * mpq(2) ** power
        for numerator, denominator, power, perturbed in parts
    ]
    ranked = RankedValues.from_numbers([mpq(0), *numbers])
    assert ranked.distinct == sorted({0, *numbers})
    assert [ranked[item + 1] for item in range(len(numbers))] == numbers


def test_small_model_solver_does_not_import_numpy():
    code = """
import sys
from verify.core.numbers.rationals import ONE, ZERO
from verify.core.markov.optimality import is_optimal_value_function
from verify.mdp.solve import compute_optimal_values
choices = [{0: (ZERO, [(0, ONE)])}]
assert is_optimal_value_function(choices, ONE, compute_optimal_values(choices, ONE))
assert not {"numpy", "scipy"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
