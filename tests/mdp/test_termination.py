"""Policy iteration at discount 1, on models that are too large for the solver on lists."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.mdp.models import (
    build_model,
    build_row,
    build_seeded_strategy,
    expand_with_bisimilar_states,
    generate_random_choices,
    solve_by_brute_force,
)
from verify.core.numbers.rationals import mpq
from verify.errors import NoValuesError
from verify.mdp import array_graph
from verify.mdp.linalg import lu_solver
from verify.mdp.linalg.iterative_refinement import IterativeRefinement
from verify.mdp.solve import compute_optimal_values, solve_by_policy_iteration


@settings(max_examples=150)
@given(
    build_seeded_strategy(lambda rng: rng),
    st.sampled_from([(0, 0, 0, 0, 0, 1), (0, 0, -1), (0, 0, 0, 0, -1, -1, 2)]),
    st.sampled_from([0, 10**6]),
)
def test_expanded_model_matches_brute_force(rng, rewards, min_vectorized_size):
    choices = generate_random_choices(rng, size := rng.randint(1, 4), rewards, successors=2)
    expected = solve_by_brute_force(choices, mpq(1))
    mdp = build_model(expand_with_bisimilar_states(rng, choices, 10 * size), 1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(array_graph, "_MIN_VECTORIZED_SIZE", min_vectorized_size)
        if expected is None:
            with pytest.raises(NoValuesError):
                solve_by_policy_iteration(mdp)
        else:
            assert solve_by_policy_iteration(mdp).values == 10 * expected


@pytest.mark.parametrize("reward", [mpq(1), mpq(1, 10**30), mpq(1, 10**400)])
def test_positive_cycle_below_float_precision_is_rejected(reward):
    exit_choice = mpq(1), build_row([(0, 1)])
    choices = [{0: (mpq(0), build_row([(0, 1)]))}]
    choices += [{0: exit_choice, 1: (reward * (s == 5), build_row([(s % 20 + 1, 1)]))} for s in range(1, 21)]
    with pytest.raises(NoValuesError, match="'s5' can gain a positive reward"):
        solve_by_policy_iteration(build_model(choices, 1))


@pytest.mark.parametrize("is_reversed", [False, True])
def test_states_with_equal_values_share_one_equation(monkeypatch, is_reversed):
    """Each value belongs to a path of 20 states, of which only the last one has an equation that determines it."""
    rng, length = random.Random(0), 20
    rows = [[(rng.randrange(8), rng.randint(1, 10**6)) for _ in range(3)] + [(8, 10**5)] for _ in range(8)]
    base = [{0: (mpq(rng.randint(1, 9)), build_row(row))} for row in rows] + [{0: (mpq(0), build_row([(8, 1)]))}]
    path, choices = range(length)[:: -1 if is_reversed else 1], {}
    for index, actions in enumerate(base):
        for position in range(length - 1):
            choices[index * length + path[position]] = mpq(0), build_row([(index * length + path[position + 1], 1)])
        reward, row = actions[0]
        choices[index * length + path[-1]] = reward, [(target * length + path[0], p) for target, p in row]
    sizes, build_refinement = [], IterativeRefinement.from_system
    monkeypatch.setattr(IterativeRefinement, "from_system", lambda s: sizes.append(s.size) or build_refinement(s))
    solution = solve_by_policy_iteration(build_model([{0: choices[state]} for state in sorted(choices)], 1))
    assert solution.values == [value for value in compute_optimal_values(base, mpq(1)) for _ in range(length)]
    assert sizes == [len(base)]


@pytest.mark.parametrize("cycle_reward", [mpq(1), mpq(1, 10**30)])
def test_large_model_with_positive_cycle_is_rejected_before_factorization(monkeypatch, cycle_reward):
    monkeypatch.delattr(lu_solver, "factorize_transpose")
    rng, size = random.Random(0), 1500
    rows = [[(0, 1), (rng.randrange(size), 9), (rng.randrange(size), 9), (s % (size - 1) + 1, 9)] for s in range(size)]
    choices = [{0: (mpq(0), build_row([(0, 1)]))}, *({0: (mpq(1), build_row(row))} for row in rows[1:])]
    choices[7][1] = cycle_reward, build_row([(7, 1)])
    with pytest.raises(NoValuesError, match="'s7' can gain a positive reward"):
        solve_by_policy_iteration(build_model(choices, 1))
