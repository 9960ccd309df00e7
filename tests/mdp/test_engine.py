"""Models too large for brute force, verified by the list-based check, which is independent of the array engine."""

import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.mdp.models import (
    DISCOUNTS,
    build_model,
    build_row,
    build_seeded_strategy,
    expand_with_bisimilar_states,
    generate_random_choices,
    solve_by_brute_force,
)
from tests.mdp.test_solve import assert_valid_solution
from verify.core.markov.graph import TransitionGraph
from verify.core.markov.optimality import compute_backup, is_optimal_value_function
from verify.core.numbers.rationals import mpq
from verify.errors import InputError, NoValuesError
from verify.mdp import array_graph, progress
from verify.mdp.linalg import float_system, lu_solver, memory_estimate, sparse_elimination
from verify.mdp.linalg.equations import Equations
from verify.mdp.linalg.iterative_refinement import IterativeRefinement
from verify.mdp.policy_iteration import engine, float_value_iteration
from verify.mdp.policy_iteration.float_value_iteration import FloatPolicySolver
from verify.mdp.solution import Solution
from verify.mdp.solve import compute_optimal_values, solve_by_policy_iteration, solve_mdp


def solve_and_verify(choices, discount):
    solution = solve_mdp(build_model(choices, discount))
    assert is_optimal_value_function(choices, mpq(discount), solution.values)
    assert solution.optimal.tolist() == [
        compute_backup(choice, mpq(discount), solution.values) == value
        for value, enabled_actions in zip(solution.values, choices, strict=True)
        for choice in enabled_actions.values()
    ]
    return solution


def build_chain(size, reward, backward_weight=0):
    """Action 0 moves left. Action 1 moves right, stays or moves left, weighted 9 : 1 : `backward_weight`.

    The last state is absorbing.
    """

    def build_choices(s):
        masses = [(s + 1, 9), (s, 1), *[(max(s - 1, 0), backward_weight)] * bool(backward_weight)]
        return {0: (mpq(reward(s)), build_row([(max(s - 1, 0), 1)])), 1: (mpq(reward(s)), build_row(masses))}

    return [*map(build_choices, range(size - 1)), {0: (mpq(reward(size - 1)), build_row([(size - 1, 1)]))}]


@pytest.fixture
def disabled_elimination(monkeypatch):
    """Remove the elimination fallback, which would mask a bug in iterative refinement."""
    monkeypatch.delattr(sparse_elimination, "solve_by_components")


@pytest.mark.parametrize("size", [30, 130])
@pytest.mark.parametrize(
    ("discount", "options"),
    [
        (0, {}),
        ("9/10", {}),
        ("999999/1000000", {}),
        ("12345678901234567/100000000000000000", {"successors": 2}),
        ("9/10", {"largest": 10**17, "successors": 2}),
        ("9/10", {"largest": 10**12, "successors": 2}),
        ("9/10", {"rewards": (10**400, 3 * 10**400 + 1, -1)}),
        ("9/10", {"rewards": (1, 0, -(10**400))}),
        ("9/10", {"rewards": (mpq(1, 10**400), 0)}),
        ("9/10", {"rewards": (2**62 - 1, 1 - 2**62, 2**61)}),
        ("9/10", {"rewards": (1, 1 + mpq(1, 10**30), 1 - mpq(1, 10**700))}),
        ("9/10", {"rewards": [mpq(1, k) for k in range(1, 200)]}),
        ("9/10", {"rewards": (0,)}),
    ],
)
def test_iterative_refinement_solves_extreme_numbers(disabled_elimination, size, discount, options):
    solve_and_verify(generate_random_choices(random.Random(size), size, **options), discount)


@settings(max_examples=40)
@given(
    build_seeded_strategy(lambda rng: generate_random_choices(rng, rng.randint(13, 40), successors=2)),
    st.sampled_from(DISCOUNTS),
)
def test_elimination_matches_default_solver(choices, discount):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(IterativeRefinement, "from_system", lambda system: None)
        values = solve_and_verify(choices, discount).values
    assert compute_optimal_values(choices, discount) == values


@settings(max_examples=40)
@given(build_seeded_strategy(lambda rng: rng), st.sampled_from([mpq(9, 10), mpq(1)]))
def test_solve_is_exact_with_random_policy_estimates(rng, discount):
    choices = generate_random_choices(rng, 16, rewards=(0, -1, -2))
    choices = [{**enabled_actions, 3: (mpq(rng.randint(-9, 2)), build_row([(16, 1)]))} for enabled_actions in choices]
    choices.append({0: (mpq(0), build_row([(16, 1)]))})
    guesses = iter(range(3))

    def estimate_random_policy(self, policy, advantages=None):
        if next(guesses, None) is not None:
            policy = np.array([rng.randrange(*self._first_choice[s : s + 2]) for s in range(17)])
        return policy, np.array([float(rng.randrange(3)) for _ in policy])

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(FloatPolicySolver, "estimate_optimal_policy", estimate_random_policy)
        solve_and_verify(choices, discount)


@pytest.mark.parametrize("stage_size", [1, 7, 100])
@pytest.mark.parametrize("branch_count", [1, 3])
def test_refinement_solves_sequences_of_components(disabled_elimination, monkeypatch, stage_size, branch_count):
    """Each group of components has its own denominator."""
    monkeypatch.setattr(sparse_elimination, "is_elimination_cheap", lambda system: False)
    rng, stride = random.Random(stage_size), stage_size * branch_count

    def draw_choice(s):
        stage = range(s - s % stage_size, s - s % stage_size + stage_size)
        targets = [stage[(s + 1) % stage_size], rng.choice(stage), s - stride if s >= stride else s]
        return mpq(rng.randrange(9), rng.choice([1, 7])), build_row([(t, rng.randint(1, 10**6)) for t in targets])

    choices = [{action: draw_choice(s) for action in range(2)} for s in range(stage_size * (300 // stage_size))]
    values, optimal = engine.compute_optimum(mdp := build_model(choices, "9/10"))
    assert len(set(values.denominators)) > 2
    solution = Solution.from_verified_values(mdp, values, optimal)
    assert is_optimal_value_function(choices, mdp.discount, solution.values)
    assert [solution.q[choice] for choice in range(6)] == [
        compute_backup(choice, mdp.discount, solution.values) for actions in choices[:3] for choice in actions.values()
    ]


def test_solve_handles_shared_distributions(disabled_elimination):
    rng = random.Random(0)
    rows = [build_row([(rng.randrange(200), rng.randint(1, 5)) for _ in range(20)]) for _ in range(20)]
    solve_and_verify([{a: (mpq(rng.randrange(99)), rng.choice(rows)) for a in range(3)} for _ in range(200)], "9/10")


@settings(max_examples=200)
@given(build_seeded_strategy(lambda rng: rng), st.sampled_from([(0,), (0, 0, 0, 0, 1), (0, 0, 0, mpq(1, 3), 2)]))
def test_nonnegative_totals_match_brute_force(rng, rewards):
    choices = generate_random_choices(rng, size := rng.randint(1, 4), rewards=(0,), successors=2)
    for enabled_actions in choices:
        for action, (_, row) in enabled_actions.items():
            if reward := rng.choice(rewards):  # and the choice usually may terminate
                enabled_actions[action] = mpq(reward), build_row([(row[0][0], 1), (rng.choice([0, size, size]), 1)])
    choices.append({0: (mpq(0), build_row([(size, 1)]))})
    mdp, expected = build_model(choices, 1), solve_by_brute_force(choices, mpq(1))
    if expected is None:
        with pytest.raises(NoValuesError, match="can gain a positive reward"):
            engine.compute_optimum(mdp)
    else:
        assert_valid_solution(Solution.from_verified_values(mdp, *engine.compute_optimum(mdp)), expected)


@pytest.mark.parametrize("reward", [-99, 99])
@pytest.mark.parametrize("mass", [2**55, 2**61 // 10 - 2, 2**61, 10**30])
def test_solve_handles_single_large_denominator(disabled_elimination, reward, mass):
    choices = generate_random_choices(random.Random(0), 30)
    choices[0][3] = mpq(reward), build_row([(1, 1), (2, mass)])
    solve_and_verify(choices, "9/10")


@pytest.mark.parametrize("largest", [9, 10**17])
def test_solve_is_exact_with_faulty_float_solver(monkeypatch, largest):
    monkeypatch.setattr(float_system.FloatSystem, "solver", property(lambda system: lambda rewards: 1.5 * rewards))
    solve_and_verify(generate_random_choices(random.Random(0), 40, largest=largest), "9/10")


def test_solve_separates_values_below_float_precision():
    choices = expand_with_bisimilar_states(random.Random(0), generate_random_choices(random.Random(1), 5), 60)
    distinct_count = len(set(solve_and_verify(choices, "9/10").values))
    choices[7] = {action: (reward + mpq(1, 10**40), targets) for action, (reward, targets) in choices[7].items()}
    assert len(set(solve_and_verify(choices, "9/10").values)) > distinct_count


@pytest.mark.parametrize(
    ("discount", "reward", "backward_weight"),
    [
        ("1/10", lambda s: s == 599, 0),
        ("1/2", lambda s: -(s < 599), 0),
        ("1/2", lambda s: -(s < 599), 1),
        ("1/2", lambda s: (s == 599) + mpq(s == 0, 10**30) + 1, 0),
        ("1", lambda s: -(s < 599), 1),
        ("1", lambda s: -(s < 599), 20),
    ],
)
def test_solve_chain_bounds_iteration_count(monkeypatch, discount, reward, backward_weight):
    rounds, step = [], engine._PolicyIteration._improve_policy
    monkeypatch.setattr(
        engine._PolicyIteration, "_improve_policy", lambda self, policy: rounds.append(policy) or step(self, policy)
    )
    solution = solve_and_verify(build_chain(600, lambda s: reward(s) + 0, backward_weight), discount)
    assert solution.optimal_actions[400] == [1]
    assert len(rounds) <= 5


def test_acyclic_policy_is_solved_without_factorization(disabled_elimination, monkeypatch):
    monkeypatch.delattr(lu_solver, "factorize_transpose")
    rng, size = random.Random(0), 600
    name = rng.sample(range(size), size)  # per depth, a state

    def draw_choice(depth):
        targets = [name[max(depth - rng.randrange(50), 0)] for _ in range(3)]
        return mpq(rng.randrange(9)), build_row([(target, rng.randint(1, 3)) for target in targets])

    choices = [{action: draw_choice(name.index(s)) for action in range(2)} for s in range(size)]
    mdp = build_model(choices, "9/10")
    assert is_optimal_value_function(choices, mdp.discount, solve_by_policy_iteration(mdp).values)


def test_lu_solver_handles_hub_state(disabled_elimination):
    size = 1500
    solve_and_verify(
        [{0: (mpq(s % 7), build_row([(700, 2), (s + 1 if s % 5 < 4 else s - 4, 1)]))} for s in range(size)], "9/10"
    )


@given(
    build_seeded_strategy(
        lambda rng: generate_random_choices(rng, rng.randint(1, 12), rewards=(0, 0, 0, 1, -1), successors=2)
    ),
    st.sampled_from([0, 0.2, 2]),
)
def test_array_graph_matches_list_graph(choices, min_pass_fraction):
    list_graph, array_based_graph = TransitionGraph.from_choices(choices), build_model(choices, 1).sparse.graph
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(array_graph, "_MIN_VECTORIZED_SIZE", 0)
        patch.setattr(array_graph, "_MIN_PASS_FRACTION", min_pass_fraction)
        assert array_based_graph.get_zero_reward_choices() == list_graph.get_zero_reward_choices()
        allowed = [choice % 3 > 0 for choice in range(len(list_graph.state))]
        for arguments in ([0], allowed), ([list_graph.size - 1, 0],), ([],):
            steps = array_based_graph.compute_backward_reachability(*arguments)
            assert list(steps.items()) == list(list_graph.compute_backward_reachability(*arguments).items())
        assert [array_based_graph.find_end_component_choices(sign) for sign in (-1, 0, 1)] == [
            list_graph.find_end_component_choices(sign) for sign in (-1, 0, 1)
        ]
    assert (array_based_graph.targets, array_based_graph.incoming_choices) == (
        list_graph.targets,
        list_graph.incoming_choices,
    )


def test_solve_rejects_values_over_memory_limit(monkeypatch):
    monkeypatch.setattr(memory_estimate, "get_memory_limit", lambda: 2**28)
    with pytest.raises(InputError, match="would not fit in memory: 20,000 states"):
        solve_mdp(build_model(build_chain(20_000, lambda s: int(s == 19_999)), "99/100"))


def test_solve_accepts_large_model_with_small_values(monkeypatch):
    monkeypatch.setattr(memory_estimate, "get_memory_limit", lambda: 2**27)
    size = 20_000
    walk = [{0: (mpq(-1), build_row([(s - 1, 1), (s + 1, 1)]))} for s in range(1, size)]
    ends = [{0: (mpq(0), build_row([(s, 1)]))} for s in (0, size)]
    assert solve_mdp(build_model([ends[0], *walk, ends[1]], 1)).values == [-s * (size - s) for s in range(size + 1)]


@pytest.mark.parametrize("values", [lambda s: 20, lambda s: mpq(s * s % 1009, 7)])
def test_solve_accepts_rewards_that_cancel_large_determinant(monkeypatch, values):
    monkeypatch.setattr(memory_estimate, "get_memory_limit", lambda: 2**16)
    monkeypatch.setattr(memory_estimate, "_MIN_AVAILABLE_BYTES", 0)
    choices, discount, expected = (
        generate_random_choices(random.Random(0), 1000),
        mpq(9, 10),
        list(map(values, range(1000))),
    )
    with pytest.raises(InputError, match="would not fit"):
        solve_mdp(build_model(choices, discount))
    for value, enabled_actions in zip(expected, choices, strict=True):
        for loss, (action, (_, targets)) in enumerate(enabled_actions.items()):
            enabled_actions[action] = value - loss - compute_backup((0, targets), discount, expected), targets
    assert solve_mdp(build_model(choices, discount)).values == expected


def test_solve_accepts_intermediate_policy_over_memory_limit(monkeypatch):
    """The exit is optimal in every state, but the first value-iteration sweeps do not select it."""
    monkeypatch.setattr(memory_estimate, "get_memory_limit", lambda: 2**16)
    monkeypatch.setattr(memory_estimate, "_MIN_AVAILABLE_BYTES", 0)
    choices = generate_random_choices(random.Random(0), 1000, rewards=(-1, -2), actions=1)
    choices = [{**enabled_actions, 1: (mpq(-90), build_row([(1000, 1)]))} for enabled_actions in choices] + [
        {0: (mpq(0), build_row([(1000, 1)]))}
    ]
    assert solve_mdp(build_model(choices, "999/1000")).values == [-90] * 1000 + [0]


def test_progress_is_reported_only_inside_listener_context():
    mdp, messages = build_model(generate_random_choices(random.Random(0), 50), "9/10"), []
    with progress.listening(messages.append):
        solve_mdp(mdp)
    assert any(step.startswith("exact values") for step in messages)
    count = len(messages)
    solve_mdp(mdp)
    assert len(messages) == count


def count_calls(monkeypatch, owner, name):
    calls, method = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: calls.append(None) or method(*arguments))
    return calls


def test_distant_policy_threshold_needs_few_sweeps(monkeypatch):
    """The small reward at the left end is optimal for several hundred states."""
    checks = count_calls(monkeypatch, float_value_iteration, "_lower_by_tolerance")
    choices = [
        {
            0: (mpq(s == 0, 200), build_row([(max(s - 1, 0), 1)])),
            1: (mpq(s == 599), build_row([(min(s + 1, 599), 7), (s, 12), (max(s - 1, 0), 1)])),
        }
        for s in range(600)
    ]
    assert solve_and_verify(choices, "19/20").optimal_actions[400] == [0]
    assert len(checks) <= 24


@pytest.mark.parametrize("goal_cycle_length", [1, 2])
def test_zero_reward_cycle_does_not_discard_estimated_policy(monkeypatch, goal_cycle_length):
    """Two actions make the same step, so that ties are broken, and the shortest path to the goal is not optimal."""
    rounds = count_calls(monkeypatch, engine._PolicyIteration, "_improve_policy")
    choices = [{0: (mpq(0), build_row([((s + 1) % goal_cycle_length, 1)]))} for s in range(2)]
    for s in range(2, 200):
        step = mpq(-1), build_row([(s - 1, 4), (s, 1)])
        choices.append({0: step, 1: step, 2: (mpq(-999), build_row([(0, 1)])), 3: (mpq(-2), build_row([(199, 1)]))})
    assert solve_and_verify(choices, 1).values[199] == mpq(-5, 4) * 198
    assert len(rounds) == 1


@pytest.mark.parametrize(("perturbation", "expected_sizes"), [(0, [30]), (mpq(1, 10**17), [40])])
def test_few_equal_values_are_merged_only_if_their_equations_are_equal(monkeypatch, perturbation, expected_sizes):
    """The last 10 states copy the first 10, apart from a difference in one reward that floats do not show."""
    choices = generate_random_choices(rng := random.Random(0), 30, rewards=(0,), largest=99, actions=1)
    choices = [{0: (mpq(rng.randint(2, 9)), actions[0][1])} for actions in choices]
    choices += [{0: (choices[s][0][0] + perturbation * (s == 0), choices[s][0][1])} for s in range(10)]
    sizes, build_refinement = [], IterativeRefinement.from_system
    monkeypatch.setattr(IterativeRefinement, "from_system", lambda s: sizes.append(s.size) or build_refinement(s))
    solve_and_verify(choices, "9/10")
    assert sizes == expected_sizes


@pytest.mark.parametrize(("exit_count", "is_cheap"), [(2, True), (20, False)])
def test_elimination_is_cheap_only_with_few_entries_per_state(exit_count, is_cheap):
    """Independent pairs of states have exits to 20 absorbing states."""
    rng = random.Random(0)
    rows = [[(t, rng.randint(1, 10**6)) for t in (s ^ 1, *range(exit_count))] for s in range(20, 600)]
    choices = [{0: (mpq(1), build_row(row))} for row in [*([(s, 1)] for s in range(20)), *rows]]
    system = float_system.FloatSystem(Equations.from_model(build_model(choices, 0).sparse, mpq(9, 10)))
    assert sparse_elimination.is_elimination_cheap(system) == is_cheap
