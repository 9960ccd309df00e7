"""A policy's system is factorised only where its fill-in is small, or where sweeps fail."""

from unittest.mock import Mock

import numpy as np
import pytest
from scipy.sparse import coo_array

from tests.mdp.bounds.large_models import SIDE, SIZE, build_grid_choices, tabulate_choices
from tests.mdp.models import build_model
from verify.core.numbers.rationals import ONE, mpq
from verify.mdp.bounds import policy_system, rational_bounds

STATES = np.arange(4096)
ROW, COLUMN = np.divmod(STATES, 64)
GRID_MOVES = [STATES - (COLUMN > 0), STATES - 64 * (ROW > 0), STATES + (COLUMN < 63), STATES + 64 * (ROW < 63)]
RANDOM_MOVES = list(np.random.default_rng(0).integers(len(STATES), size=(3, len(STATES))))


@pytest.fixture
def solver_spy(monkeypatch):
    monkeypatch.setattr(policy_system, "build_sparse_solver", spy := Mock(wraps=policy_system.build_sparse_solver))
    return spy


def assert_system_is_solved(moves, probabilities, values):
    """The states are shuffled, so that their own order is of no use. State 0 terminates."""
    rng = np.random.default_rng(1)
    label, rewards = rng.permutation(len(STATES)), rng.random(len(STATES))
    entries = np.tile(label, len(moves)), label[np.concatenate(moves)]
    transitions = coo_array((np.outer(probabilities, STATES > 0).ravel(), entries), (len(STATES),) * 2).tocsr()
    solution = policy_system.solve_policy_system(transitions, rewards, values[label.argsort()].astype(float))
    assert abs(rewards + transitions @ solution - solution).max() <= 1e-4


@pytest.mark.parametrize("sign", [1, -1])
def test_grid_with_drift_is_swept_in_either_order_of_values(sign, solver_spy, monkeypatch):
    monkeypatch.setattr(policy_system, "_SWEEPS_PER_CHECK", 32)
    assert_system_is_solved(GRID_MOVES, [0.48, 0.48, 0.02, 0.02], sign * (ROW + COLUMN))
    assert not solver_spy.called


def test_expander_is_swept(solver_spy):
    assert_system_is_solved([*RANDOM_MOVES, 0 * STATES], [0.33, 0.33, 0.33, 0.01], STATES)
    assert not solver_spy.called


@pytest.mark.parametrize("reset_probability", [0, 1e-5])
def test_grid_without_drift_is_factorised(reset_probability, solver_spy):
    """With resets, every state is adjacent to state 0, which adds little fill-in."""
    assert_system_is_solved([*GRID_MOVES, 0 * STATES], [(1 - reset_probability) / 4] * 4 + [reset_probability], STATES)
    assert solver_spy.call_args.kwargs == {"avoid_fill_in": False}


def test_expander_is_not_factorised_if_sweeps_fail(solver_spy, monkeypatch):
    monkeypatch.setattr(policy_system, "_sweep_in_order", Mock(return_value=None))
    assert_system_is_solved(RANDOM_MOVES, [0.33] * 3, STATES)
    assert solver_spy.call_args.kwargs == {"avoid_fill_in": True}


def test_undiscounted_grid_is_bounded_by_sweeps_alone(solver_spy, monkeypatch):
    """A move succeeds with probability 8/9, so V* is -9/8 times the distance to the last state."""

    def build_choices(state):
        if state == SIZE - 1:
            return [(0, [(state, 1)])]
        return [(-1, [masses[0], masses[2]]) for _, masses in build_grid_choices(state)]

    monkeypatch.setattr(rational_bounds, "solve_mdp", None)
    monkeypatch.setattr(policy_system, "estimate_factorization_sweeps", Mock(return_value=SIZE**2))
    bounds = rational_bounds.compute_rational_bounds(build_model(tabulate_choices(build_choices), ONE), mpq(1, 10**20))
    for state in range(SIZE):
        low, high = bounds.get_interval(state)
        assert low <= mpq(-9, 8) * (2 * SIDE - 2 - sum(divmod(state, SIDE))) <= high <= low + mpq(1, 10**20)
    assert not solver_spy.called


@pytest.mark.parametrize(("successors", "probability"), [(RANDOM_MOVES[0], 0.9999), (GRID_MOVES[0] // 2, 1.0)])
def test_deterministic_policy_is_not_factorised(successors, probability, solver_spy):
    assert_system_is_solved([successors], [probability], STATES)
    assert not solver_spy.called
