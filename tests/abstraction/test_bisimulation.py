import random
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.mdp.models import (
    build_model,
    build_row,
    build_seeded_strategy,
    build_small_choices_strategy,
    expand_with_bisimilar_states,
    generate_random_choices,
    solve_by_brute_force,
)
from verify.abstraction import bisimulation, refinement
from verify.abstraction.bisimulation import compute_coarsest_bisimulation, find_unstable_pair, solve_via_quotient
from verify.core.markov.optimality import is_optimal_value_function
from verify.core.numbers.rationals import mpq
from verify.errors import NoValuesError
from verify.mdp import solution
from verify.mdp.linalg import lu_solver, memory_estimate
from verify.mdp.policies import compute_minimum_values, restrict_choices
from verify.mdp.progress import listen_for_forecast
from verify.mdp.solve import solve_mdp


def compute_signature(enabled_actions, block):
    return tuple(
        (a, r, tuple(build_row([(block[t], p) for t, p in targets]))) for a, (r, targets) in enabled_actions.items()
    )


def compute_reference_bisimulation(choices):
    block = [0] * len(choices)
    while True:
        seen = {}
        finer = [seen.setdefault(compute_signature(enabled_actions, block), len(seen)) for enabled_actions in choices]
        if finer == block:
            return block
        block = finer


def generate_expanded_choices(rng):
    """A model with bisimilar copies of each state, sometimes with one reward changed so that splits propagate."""
    rewards = rng.choice([(0,), (0, 0, 0, 1), (0, 10**30, 10**30 + 2**61 - 1)])
    base = generate_random_choices(rng, rng.randint(1, 8), rewards, rng.choice([2, 10**20]), rng.randint(1, 2), 2)
    choices = expand_with_bisimilar_states(rng, base, rng.randint(8, 30))
    if rng.random() < 0.3:
        choices[0] = {action: (mpq(7), targets) for action, (_, targets) in choices[0].items()}
    return choices


@pytest.mark.parametrize(
    "change",
    [
        (),
        (refinement, "_MAX_ROUNDS", 1),
        (refinement, "_MAX_ROUNDS", 5),
        (refinement, "_PRIME_BITS", 2),
        (refinement, "_MAX_PACKED_SIZE", 0),
        (refinement, "_MAX_HALF_WORD_SIZE", 0),
        (bisimulation, "refine_labels", lambda model, label, *_: label),
        (bisimulation, "_BATCH_SIZE", 3),
    ],
    ids=[
        "default",
        "by splitters",
        "with distances",
        "with hash collisions",
        "unpacked",
        "with whole words",
        "with no hash",
        "in batches",
    ],
)
@given(build_seeded_strategy(generate_expanded_choices))
def test_coarsest_bisimulation_matches_reference(change, choices):
    with pytest.MonkeyPatch.context() as patch:
        if change:
            patch.setattr(*change)
        assert compute_coarsest_bisimulation(build_model(choices, "1/2")).tolist() == compute_reference_bisimulation(
            choices
        )


def generate_layered_choices(rng, direction, loop_mass):
    """Many equal layers before two absorbing states. Copies of a state split its probabilities differently.

    Some states only lead to an absorbing one, to which they are bisimilar.
    """
    width, layer_count = 6, rng.randint(20, 40)
    size = 2 + width * layer_count
    templates = [[(rng.randrange(3), rng.randint(1, 2)) for _ in range(2)] for _ in range(6)]

    def build_choices(state):
        layer, cell = divmod(state - 2, width)
        if layer <= 0:
            return [(state % 2, [(state % 2, 1)])] * 2
        first = 2 + width * (layer - 1)
        return [
            (0, [(first + kind + 3 * rng.randrange(2), mass) for kind, mass in template * 2] + [(state, loop_mass)])
            for template in templates[cell % 3 :: 3]
        ]

    index = list(range(size))[::direction]
    return [
        {
            action: (mpq(reward), build_row([(index[target], mass) for target, mass in masses if mass]))
            for action, (reward, masses) in enumerate(build_choices(state))
        }
        for state in index
    ]


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize("loop_mass", [0, 1])
@pytest.mark.parametrize("seed", range(6))
def test_acyclic_sweep_separates_no_bisimilar_states(seed, loop_mass, direction):
    choices = generate_layered_choices(random.Random(seed), direction, loop_mass)
    mdp, expected = build_model(choices, "1/2"), compute_reference_bisimulation(choices)
    assert compute_coarsest_bisimulation(mdp).tolist() == expected
    hashed = refinement._HashedModel(mdp.sparse, 0)
    assert (hashed.acyclic_sweep is None) == bool(loop_mass)
    if hashed.acyclic_sweep:
        hashes = hashed.acyclic_sweep(refinement._hash_actions(mdp.sparse, 0)).tolist()
        assert len(set(zip(expected, hashes, strict=True))) == len(set(expected))
        assert len(set(hashes)) > len(set(refinement._hash_actions(mdp.sparse, 0)))


@pytest.mark.parametrize("max_mass", [3, 2**28, 10**17, 10**20])
@pytest.mark.parametrize("seed", range(5))
def test_exact_check_alone_refines_model_with_sparse_kernels(seed, max_mass, monkeypatch):
    """With the larger masses, common denominators approach or exceed 64 bits."""
    monkeypatch.setattr(bisimulation, "refine_labels", lambda model, label, *_: label)
    rng = random.Random(seed)
    choices = expand_with_bisimilar_states(rng, generate_random_choices(rng, 9, (0, 0, 1), max_mass, 2, 2), 120)
    assert compute_coarsest_bisimulation(build_model(choices, "1/2")).tolist() == compute_reference_bisimulation(
        choices
    )


@given(build_small_choices_strategy((0, 0, 0, 1)))
def test_unstable_pair_matches_definition(choices):
    mdp = build_model(choices, "1/2")
    for block in product(range(2), repeat=len(choices)):
        pairs = [(s, t) for s, t in product(range(len(block)), repeat=2) if block[s] == block[t]]
        unstable_pairs = [
            (s, t) for s, t in pairs if compute_signature(choices[s], block) != compute_signature(choices[t], block)
        ]
        assert find_unstable_pair(mdp, np.array(block)) in (unstable_pairs or [None])


def test_bisimulation_separates_different_enabled_actions():
    loop = mpq(0), build_row([(0, 1)])
    assert compute_coarsest_bisimulation(
        build_model([{0: loop}, {1: loop}, {0: loop, 1: loop}, {1: loop}], 0)
    ).tolist() == [
        0,
        1,
        2,
        1,
    ]


@pytest.mark.parametrize("copy_count", [1, 2])
def test_distances_refine_long_path_with_two_ends(monkeypatch, copy_count):
    """A walk of 1,500 positions would take more signature rounds than the limit."""
    monkeypatch.delattr(refinement, "_refine_by_splitters")
    rng, size = random.Random(0), 1500

    def draw_choices(position):
        neighbours = max(position - 1, 0), min(position + 1, size - 1)
        row = build_row([(neighbour + size * rng.randrange(copy_count), 1) for neighbour in neighbours])
        return {0: (mpq((position == size - 1) - (position == 0)), row)}

    choices = [draw_choices(state % size) for state in range(size * copy_count)]
    assert compute_coarsest_bisimulation(build_model(choices, "1/2")).tolist() == list(range(size)) * copy_count


def test_bisimulation_propagates_splits_around_long_cycle():
    size = 3000
    ring = [{0: (mpq(int(s % 1000 == 0)), build_row([((s + 1) % size, 1), ((s - 1) % size, 1)]))} for s in range(size)]
    assert compute_coarsest_bisimulation(build_model(ring, "1/2")).tolist() == [
        min(s % 1000, -s % 1000) for s in range(size)
    ]


@given(build_small_choices_strategy((0, 0, 0, -1, 1)), st.sampled_from([mpq(1), mpq(9, 10)]))
def test_solve_via_quotient_matches_direct_solve(base, discount):
    mdp = build_model(expand_with_bisimilar_states(random.Random(0), base, 20), discount)
    if not (values := solve_by_brute_force(base, discount)):
        with pytest.raises(NoValuesError):
            solve_via_quotient(mdp)
        return
    reduced, direct = solve_via_quotient(mdp), solve_mdp(mdp)
    assert (
        reduced.values
        == direct.values
        == (values * 20)[:20]
        == compute_minimum_values(restrict_choices(mdp, reduced.policy))
    )
    assert reduced.optimal_actions == direct.optimal_actions
    assert (reduced.q.distinct, reduced.q.rank.tolist()) == (direct.q.distinct, direct.q.rank.tolist())


@pytest.mark.parametrize(("block_count", "expected_sizes"), [(20, [640, 20]), (320, [640, 320]), (340, [640])])
def test_solve_merges_states_only_if_that_halves_them(monkeypatch, block_count, expected_sizes):
    """Floats cannot tell these values apart, as most underflow."""
    ring = [{0: (mpq(int(not s)), build_row([((s + 1) % block_count, 1)]))} for s in range(block_count)]
    mdp = build_model(expand_with_bisimilar_states(random.Random(0), ring, 640), mpq(1, 2**55))
    assert record_solved_sizes(monkeypatch, mdp) == expected_sizes


@pytest.mark.parametrize(("size", "expected_sizes"), [(400, [400]), (2000, [2000, 30])])
def test_solve_merges_states_only_before_a_large_factorization(monkeypatch, size, expected_sizes):
    rng = random.Random(0)
    choices = [{0: (mpq(s), build_row([(t % 30, 1) for t in (s + 1, rng.randrange(30))]))} for s in range(30)]
    mdp = build_model(expand_with_bisimilar_states(rng, choices, size), "9/10")
    calls, factorize = [], lu_solver.factorize_transpose
    monkeypatch.setattr(
        lu_solver,
        "factorize_transpose",
        lambda *arguments: calls.append(1) or factorize(*arguments),
    )
    assert record_solved_sizes(monkeypatch, mdp) == expected_sizes
    assert bool(calls) == (size == 400)


def test_solve_merges_states_before_factorizing_many_components(monkeypatch):
    """No component has over 120 states, but the transitions between them would fill in."""
    monkeypatch.delattr(lu_solver, "factorize_transpose")
    choices = [{0: (mpq(s), build_row([(s ^ 1, 1), (s // 2, 1)]))} for s in range(20)]
    mdp = build_model(expand_with_bisimilar_states(random.Random(0), choices, 1200), "9/10")
    assert record_solved_sizes(monkeypatch, mdp) == [1200, 20]


def test_q_values_are_ranked_on_the_quotient_after_a_quick_solve(monkeypatch):
    choices = generate_random_choices(rng := random.Random(0), 20)
    mdp = build_model(expand_with_bisimilar_states(rng, choices, 200), "9/10")
    sizes, rank = [], solution.rank_q_values
    monkeypatch.setattr(solution, "rank_q_values", lambda m, *rest: sizes.append(m.sparse.size) or rank(m, *rest))
    expected, actual = solve_mdp(mdp).q, bisimulation.solve_with_merging(mdp).q
    assert sizes == [200, 20]
    assert (actual.distinct, actual.rank.tolist()) == (expected.distinct, expected.rank.tolist())


def test_no_long_run_is_forecast_for_a_model_that_merges(monkeypatch):
    monkeypatch.setattr(memory_estimate, "_MIN_FORECAST_SECONDS", 1e-3)
    choices = generate_random_choices(rng := random.Random(0), 20)
    mdp, forecasts = build_model(expand_with_bisimilar_states(rng, choices, 400), "999/1000"), []
    with listen_for_forecast(forecasts.append):
        bisimulation.solve_with_merging(mdp)
        assert not forecasts
        solve_mdp(mdp)
    assert len(forecasts) == 1


def record_solved_sizes(monkeypatch, mdp):
    sizes, solve = [], bisimulation.solve_by_policy_iteration
    monkeypatch.setattr(
        bisimulation, "solve_by_policy_iteration", lambda m, *hook: sizes.append(len(m.states)) or solve(m, *hook)
    )
    assert is_optimal_value_function(mdp.choices, mdp.discount, bisimulation.solve_with_merging(mdp).values)
    return sizes
