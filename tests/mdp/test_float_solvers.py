"""The engine falls back to elimination, so only a direct test detects a faulty float solver."""

import random
from itertools import pairwise
from unittest.mock import Mock

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import bicgstab

from tests.mdp.models import build_model, build_row, evaluate_policy
from verify.core.markov.optimality import is_optimal_value_function
from verify.core.numbers.rationals import mpq
from verify.errors import InputError
from verify.mdp.linalg import float_solvers, lu_solver
from verify.mdp.linalg.equations import Equations
from verify.mdp.linalg.float_system import FloatSystem
from verify.mdp.linalg.short_solution import propose_short_solution
from verify.mdp.matvec import SparseRows
from verify.mdp.policy_iteration.engine import compute_optimum
from verify.mdp.solve import solve_mdp


def build_system(policy, discount):
    mdp = build_model([{0: choice} for choice in policy], discount)
    return FloatSystem(Equations.from_model(mdp.sparse, mdp.discount))


@pytest.mark.parametrize(
    ("size", "core"),
    [
        (50, range(50)),
        (300, range(0)),
        (300, range(300)),
        (600, range(0)),
        (600, range(40)),
        (600, range(99, 150)),
        (600, range(560, 600)),
        (1100, range(300, 700)),
    ],
)
def test_float_solver_has_small_residual_on_every_call(size, core):
    """Only the states at the depths in `core` have transitions to greater depths."""
    rng = random.Random(size)
    by_depth, policy = rng.sample(range(size), size), [None] * size
    for depth, state in enumerate(by_depth):
        depths = [max(depth - 1, 0), rng.randint(0, depth), rng.choice(core) if depth in core else depth]
        policy[state] = mpq(0), build_row([(by_depth[d], rng.randint(1, 5)) for d in depths])
    assert_small_residual(build_system(policy, "9/10"))


def assert_small_residual(system):
    rows = system.equations
    for rewards in np.random.default_rng(0).random((6, system.size)):
        values = system.solver(rewards)
        assert abs(rewards + rows.compute_weighted_sums(values) / rows.scale - values).max() < 1e-12


def test_float_solver_handles_many_small_components():
    policy = [(mpq(0), build_row([(s ^ 1, 2), (s // 2, 1), (s // 3, 1)])) for s in range(1200)]
    assert_small_residual(build_system(policy, "9/10"))


def build_layered_matrix(layer_sizes, seed):
    """Each layer is strongly connected, and has transitions to all earlier ones. The states are shuffled."""
    rng, offsets = np.random.default_rng(seed), np.cumsum([0, *layer_sizes])
    transitions = np.zeros((size := offsets[-1], size))
    for start, stop in pairwise(offsets):
        for state in range(start, stop):
            transitions[state, [start + (state + 1 - start) % (stop - start), *rng.integers(stop, size=3)]] = 0.24
    order = rng.permutation(size)
    return np.eye(size) - transitions[order][:, order]


@pytest.mark.parametrize("mode", ["blocks", "direct core", "iterative core"])
@pytest.mark.parametrize(
    "layer_sizes", [[1, 2, 5] * 30, [1] * 100 + [60, 1, 3, 40] + [2] * 60, [50] * 6, [3, 300], [40] + [1] * 60]
)
def test_sparse_solver_matches_dense_solver(monkeypatch, layer_sizes, mode):
    if mode == "direct core":
        monkeypatch.setattr(float_solvers, "_MAX_BLOCK_CELLS", 0)
    matrix = build_layered_matrix(layer_sizes, 0)
    rows = SparseRows.from_array(csr_array(matrix))
    solve_system = float_solvers.build_sparse_solver(rows, avoid_fill_in=mode == "iterative core")
    for rewards in np.random.default_rng(0).random((5, len(matrix))):
        assert solve_system(rewards) == pytest.approx(np.linalg.solve(matrix, rewards), rel=1e-11)


def test_transitions_between_components_are_not_factorized(monkeypatch):
    monkeypatch.setattr(lu_solver, "factorize_transpose", spy := Mock(wraps=lu_solver.factorize_transpose))
    rows = SparseRows.from_array(csr_array(build_layered_matrix([1] * 40 + [50] * 6, 0)))
    float_solvers.build_sparse_solver(rows, avoid_fill_in=False)
    component_count, labels = connected_components(spy.call_args.args[0].to_array(), connection="weak")
    assert (component_count, len(labels)) == (6, 300)


@pytest.mark.parametrize("span", [2, 2000])
def test_system_over_memory_limit_is_iterative_only_if_factors_fill_in(monkeypatch, span):
    monkeypatch.setattr(FloatSystem, "memory_error", InputError("too long"))
    monkeypatch.setattr(float_solvers, "bicgstab", spy := Mock(wraps=bicgstab))
    rng, size = random.Random(0), 2000
    rows = [[((s + step) % size, 1) for step in (1, rng.randint(-span, -1), rng.randint(1, span))] for s in range(size)]
    assert_small_residual(build_system([(mpq(0), build_row(row)) for row in rows], "9/10"))
    assert spy.called == (span == size)


def test_float_solver_factorizes_shared_rows_once(monkeypatch):
    monkeypatch.delattr(lu_solver, "factorize_transpose")
    rng = random.Random(0)
    rows = [build_row([(rng.randrange(300), rng.randint(1, 5)) for _ in range(20)]) for _ in range(30)]
    assert_small_residual(build_system([(mpq(0), rng.choice(rows)) for _ in range(300)], "9/10"))


@pytest.mark.parametrize("seed", range(20))
def test_short_solution_matches_elimination(seed):
    rng = random.Random(seed)
    policy = [
        (mpq(rng.randint(-9, 9), rng.choice([1, 3])), build_row([(rng.randrange(5), 1), (rng.randrange(5), 1)]))
        for _ in range(5)
    ]
    solution = propose_short_solution(build_system(policy, "1/2"))
    values = [mpq(numerator, solution.denominators[0]) for numerator in solution.numerators[solution.label].tolist()]
    assert values == evaluate_policy(policy, mpq(1, 2))


@pytest.mark.parametrize("reward", [1 + mpq(1, 2**55), mpq(2**60 + 1), mpq(10**400), mpq(1, 10**400)])
def test_values_beyond_float_precision_are_exact(reward):
    choices = [{0: (reward, build_row([(0, 1)]))}]
    values, _ = compute_optimum(build_model(choices, "1/2"))
    assert mpq(values.numerators[0], values.denominators[0]) == 2 * reward


@pytest.mark.parametrize("discount", ["9/10", "1"])
@pytest.mark.parametrize("has_back_edge", [False, True])
def test_probabilities_that_round_to_zero_or_one_are_solved(discount, has_back_edge):
    rng, size = random.Random(0), 200
    rows = [[(0, 1)], *([(s - 1, rng.randint(1, 10**6)), (rng.randrange(s), 10**5), (s, 1)] for s in range(1, size))]
    if has_back_edge:
        rows[5].append((150, mpq(1, 10**400)))
    else:
        rows[1:-1] = [[*row, (min(s + 1, size - 2), 10**5)] for s, row in enumerate(rows[1:-1], 1)]
        rows[-1] = [(size - 1, 10**20), (0, 1)]
    choices = [{0: (mpq(int(s > 0)), build_row(row))} for s, row in enumerate(rows)]
    mdp = build_model(choices, discount)
    assert is_optimal_value_function(choices, mdp.discount, solve_mdp(mdp).values)


@pytest.mark.parametrize("exit_mass", [0, 1])
def test_policy_is_proved_proper_only_if_it_terminates(monkeypatch, exit_mass):
    """The proof must hold whatever the solver returns, so this one returns the step counts of a proper policy."""
    rows = [[(0, 1)], [(2, 1)], [(1, 1), (0, 1)] if exit_mass else [(1, 1)]]
    model = build_model([{0: (mpq(0), build_row(row))} for row in rows], 1).sparse
    monkeypatch.setattr(FloatSystem, "solver", lambda self, rewards: np.array([1.0, 5.0, 4.0]))
    assert FloatSystem(Equations.from_model(model, mpq(1), np.arange(3) == 0)).is_proved_proper == bool(exit_mass)
