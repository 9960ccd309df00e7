import random
from math import lcm

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.mdp.models import DISCOUNTS, build_model, build_row, build_seeded_strategy, solve_by_brute_force
from tests.mdp.test_solve import EXTREME_REWARDS, assert_valid_solution
from verify.core.markov.optimality import is_optimal_value_function
from verify.core.numbers.rationals import mpq
from verify.errors import NoValuesError
from verify.mdp import backward_induction, level_recursion
from verify.mdp.backward_induction import solve_by_backward_induction
from verify.mdp.policy_iteration.engine import compute_optimum
from verify.mdp.solution import Solution
from verify.mdp.solve import solve_mdp


def generate_acyclic_choices(rng, size, rewards, max_mass=3, finite=False):
    """States in random order, with self-loops and disabled actions. `finite` excludes infinite totals."""
    by_depth, choices = rng.sample(range(size), size), [{} for _ in range(size)]
    for depth, state in enumerate(by_depth):
        for action in sorted(rng.sample(range(3), rng.randint(1, 3))):
            targets = rng.choices(by_depth[max(0, depth - 20) : depth + 1], k=rng.randint(1, 3))
            reward = 0 if finite and set(targets) == {state} else rng.choice(rewards)
            choices[state][action] = mpq(reward), build_row([(t, rng.randint(1, max_mass)) for t in targets])
    return choices


@pytest.mark.parametrize("min_entries_per_level", [0, 10**9])
@settings(max_examples=250)
@given(
    build_seeded_strategy(lambda rng: rng),
    st.sampled_from([*DISCOUNTS, *[mpq(1)] * 5]),
    st.sampled_from([(0, 0, 0, -1, 1), (0, 0, -1, mpq(-1, 2)), EXTREME_REWARDS]),
    st.sampled_from([1, 3, 2**61, 10**30]),
)
def test_backward_induction_matches_brute_force(min_entries_per_level, rng, discount, rewards, max_mass):
    choices = generate_acyclic_choices(rng, rng.randint(1, 4), rewards, max_mass)
    mdp, expected = build_model(choices, discount), solve_by_brute_force(choices, discount)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(level_recursion, "_MIN_ENTRIES_PER_LEVEL", min_entries_per_level)
        result = solve_by_backward_induction(mdp)
    if expected is None:
        assert result is None
    else:
        assert_valid_solution(Solution.from_verified_values(mdp, *result), expected)


@pytest.mark.parametrize("discount", ["9/10", 1])
@pytest.mark.parametrize("seed", range(4))
def test_backward_induction_matches_policy_iteration(seed, discount):
    mdp = build_model(generate_acyclic_choices(random.Random(seed), 150, (0, 1, -1, mpq(1, 7)), finite=True), discount)
    actual, expected = (
        Solution.from_verified_values(mdp, *solver(mdp)) for solver in (solve_by_backward_induction, compute_optimum)
    )
    assert (actual.values, actual.optimal_actions) == (expected.values, expected.optimal_actions)
    assert (actual.q.distinct, actual.q.rank.tolist()) == (expected.q.distinct, expected.q.rank.tolist())


@pytest.mark.parametrize("back_edge_source", range(1, 20))
def test_backward_induction_rejects_single_cycle(back_edge_source):
    choices = [{action: (mpq(1), build_row([(max(s - 1, 0), 1)])) for action in range(3)} for s in range(21)]
    choices[back_edge_source][1] = mpq(2), build_row([(0, 1), (20, 1)])
    assert solve_by_backward_induction(build_model(choices, "1/2")) is None


@pytest.mark.parametrize(("reward", "message"), [(1, "'s0' can gain"), (-1, "'s0' never reaches")])
def test_solve_rejects_acyclic_model_with_infinite_total(reward, message):
    choices = [{0: (mpq(reward), build_row([(max(s - 1, 0), 1)]))} for s in range(20)]
    with pytest.raises(NoValuesError, match=message):
        solve_mdp(build_model(choices, 1))


def test_solve_falls_back_to_policy_iteration_over_denominator_limit():
    choices = [{0: (mpq(s == 0), build_row([(max(s - 1, 0), 1)]))} for s in range(100)]
    mdp = build_model(choices, discount := mpq(1, 10**4000))
    assert solve_by_backward_induction(mdp) is None
    assert solve_mdp(mdp).values == [discount**s / (1 - discount) for s in range(100)]


def test_backward_induction_accepts_long_rows_whose_products_exceed_the_budget_of_states(monkeypatch):
    monkeypatch.setattr(backward_induction, "_SMALL_MODEL_BITS", 0)
    rows = [build_row([(t, 1 + (s + t) % 2) for t in range(s // 100 * 100 - 100, s // 100 * 100)]) for s in range(600)]
    choices = [{0: (mpq(s % 7), row) if s >= 100 else (mpq(0), build_row([(s, 1)]))} for s, row in enumerate(rows)]
    solution = Solution.from_verified_values(mdp := build_model(choices, 1), *solve_by_backward_induction(mdp))
    assert is_optimal_value_function(choices, mdp.discount, solution.values)


@pytest.mark.parametrize("reward_bits", range(30, 64, 3))
@pytest.mark.parametrize("min_entries_per_level", [0, 10**9])
def test_backward_induction_is_exact_around_int64_limit(monkeypatch, min_entries_per_level, reward_bits):
    monkeypatch.setattr(level_recursion, "_MIN_ENTRIES_PER_LEVEL", min_entries_per_level)
    choices = [{0: (mpq(0), build_row([(0, 1)]))}]
    choices += [{0: (mpq(2**reward_bits - 1, 3), build_row([(s, 1), (s // 2, 1)]))} for s in range(15)]
    solution = Solution.from_verified_values(mdp := build_model(choices, 1), *solve_by_backward_induction(mdp))
    assert is_optimal_value_function(choices, mpq(1), solution.values)


@pytest.fixture
def filtered_row_counts(monkeypatch):
    """Apply the float filter to every model, and record how many rows it removes."""
    for name in "MIN_KERNEL_ENTRIES", "_MIN_FILTERED_ENTRIES_PER_LEVEL", "_MIN_FILTERED_ROWS_PER_STATE":
        monkeypatch.setattr(backward_induction, name, 0)
    monkeypatch.setattr(backward_induction, "_MIN_FILTERED_BITS", 0)
    counts, find_contenders = [], backward_induction._find_contenders

    def record_count(problem):
        counts.append(len(problem.rows) - len(contenders := find_contenders(problem)))
        return contenders

    monkeypatch.setattr(backward_induction, "_find_contenders", record_count)
    return counts


@pytest.mark.parametrize("seed", range(12))
def test_float_filter_keeps_choices_that_differ_below_float_precision(filtered_row_counts, seed):
    rng = random.Random(seed)
    rewards = [2**60 + offset for offset in (0, 1, 2, 300, -(2**40))]
    choices = generate_acyclic_choices(rng, 60, [*rewards, -(2**60)] if seed % 2 else rewards)
    for actions in choices:  # a near-copy of a choice, whose rounding differs
        reward, row = rng.choice(list(actions.values()))
        actions[3] = reward + rng.randint(-1, 1), build_row([(t, p + mpq(rng.randint(0, 1), 2**52)) for t, p in row])
    mdp = build_model(choices, "1/2")
    actual, expected = (
        Solution.from_verified_values(mdp, *solver(mdp)) for solver in (solve_by_backward_induction, compute_optimum)
    )
    assert (actual.values, actual.optimal_actions) == (expected.values, expected.optimal_actions)
    assert filtered_row_counts[0] > 0


@pytest.mark.parametrize("min_entries_per_level", [0, 10**9])
@pytest.mark.parametrize("max_mass", [1, 5, 2**20, 2**70])
def test_recursion_keeps_least_denominators_across_skipped_levels(monkeypatch, min_entries_per_level, max_mass):
    monkeypatch.setattr(level_recursion, "_MIN_ENTRIES_PER_LEVEL", min_entries_per_level)
    monkeypatch.setattr(level_recursion, "MIN_KERNEL_ENTRIES", 0)
    monkeypatch.setattr(level_recursion, "MAX_PYTHON_INTEGER_BITS", 200)
    choices = generate_acyclic_choices(random.Random(max_mass), 80, (0, 0, 1, -3, 2**30), max_mass, finite=True)
    values, optimal = solve_by_backward_induction(mdp := build_model(choices, 1))
    solution = Solution.from_verified_values(mdp, values, optimal)
    assert is_optimal_value_function(choices, mdp.discount, solution.values)
    assert values.denominators[-1] == lcm(*(value.denominator for value in solution.values))


def test_large_value_does_not_overflow_while_it_is_rescaled(monkeypatch):
    """Only the last state enters state 1, and the small values in between multiply the denominator by 3**20."""
    monkeypatch.setattr(level_recursion, "_MIN_ENTRIES_PER_LEVEL", 0)
    choices = [{0: (mpq(reward), build_row([(0, 1)]))} for reward in (0, 2**50, 1)]
    choices += [{0: (mpq(0), build_row([(s, 1), (0, 2)]))} for s in range(2, 22)]
    choices.append({0: (mpq(0), build_row([(1, 1), (22, 1)]))})
    solution = Solution.from_verified_values(mdp := build_model(choices, 1), *solve_by_backward_induction(mdp))
    assert solution.values[-1] == 2**49 + mpq(1, 2 * 3**20)
