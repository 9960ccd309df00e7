"""Modified policy iteration converges or stops within a few rounds, at and near discount 1 too."""

import random
from unittest.mock import Mock

import numpy as np
import pytest

from tests.mdp.bounds.large_models import (
    SIZE,
    build_grid_choices,
    clamp_state,
    convert_choices,
    iterate_values,
    measure_span,
    tabulate_choices,
)
from tests.mdp.models import build_model, build_row
from verify.core.numbers.rationals import ONE, ZERO, mpq
from verify.mdp.bounds import estimation, rational_bounds
from verify.mdp.progress import listening
from verify.mdp.solve import solve_mdp

PRECISION = mpq(1, 10**6)


@pytest.fixture
def solver_spy(monkeypatch):
    monkeypatch.setattr(estimation, "solve_policy_system", solver := Mock(wraps=estimation.solve_policy_system))
    return solver


def assert_bounds_enclose_exact_values(mdp):
    bounds = rational_bounds.compute_rational_bounds(mdp, PRECISION)
    for state, value in enumerate(solve_mdp(mdp).values):
        low, high = bounds.get_interval(state)
        assert low <= value <= high <= low + PRECISION


def build_reachability_grid(width):
    """Moves slip sideways, and some cells terminate. The safest policies have exponentially long horizons."""
    rng, terminal = random.Random(0), width**2
    steps = [(1, 0), (0, 1), (-1, 0), (0, -1)]

    def get_target(state, direction):
        x, y = (min(max(a + b, 0), width - 1) for a, b in zip(divmod(state, width), steps[direction % 4], strict=True))
        return x * width + y

    choices = [
        {0: (ZERO, [(terminal, ONE)])}
        if state and rng.random() < 0.08
        else {
            action: (ZERO, build_row([(get_target(state, action + turn), 1 if turn else 8) for turn in (-1, 0, 1)]))
            for action in range(4)
        }
        for state in range(terminal - 1)
    ]
    return build_model([*choices, {0: (ONE, [(terminal, ONE)])}, {0: (ZERO, [(terminal, ONE)])}], 1)


def build_recurrent_model(size, discount):
    """No policy terminates, so every horizon is 1 / (1 - `discount`)."""
    rng = random.Random(0)
    choices = [
        {
            action: (-ONE, build_row([(rng.randrange(max(state, 1)), rng.randint(1, 99)) for _ in range(3)]))
            for action in range(2)
        }
        for state in range(size)
    ]
    return build_model(choices, discount)


def test_long_horizon_of_reachability_grid_stops_estimate(solver_spy):
    assert_bounds_enclose_exact_values(build_reachability_grid(30))
    assert solver_spy.call_count < 50


@pytest.mark.parametrize("exponent", [12, 25])
def test_small_model_near_discount_one_is_solved_exactly(exponent, solver_spy):
    assert_bounds_enclose_exact_values(build_recurrent_model(200, 1 - mpq(1, 10**exponent)))
    assert solver_spy.call_count < 100


def test_large_model_near_discount_one_is_bounded_without_exact_values(monkeypatch):
    monkeypatch.setattr(rational_bounds, "solve_mdp", None)
    assert_bounds_enclose_exact_values(build_recurrent_model(600, 1 - mpq(1, 10**12)))


def test_boundary_between_actions_crosses_long_chain(solver_spy, monkeypatch):
    """Continuing beats stopping only once the next state continues."""
    size = 1000
    choices = [
        {0: (ONE, [(size, ONE)]), 1: (mpq(-1, size) if state < size - 1 else mpq(5), [(state + 1, ONE)])}
        for state in range(size)
    ]
    monkeypatch.setattr(rational_bounds, "solve_mdp", None)
    assert_bounds_enclose_exact_values(build_model([*choices, {0: (ZERO, [(size, ONE)])}], 1))
    assert solver_spy.call_count < 50


def test_settled_policy_is_evaluated_in_few_rounds():
    """Plain sweeps of this slowly mixing chain would take about 100 rounds."""
    choices = tabulate_choices(lambda s: [(s // 99, [(clamp_state(s + step), 1) for step in (-1, 1)])])
    (model, rewards), messages = convert_choices(choices), []
    with listening(messages.append):
        values = estimation.estimate_values(model, rewards, np.zeros(SIZE), 0.99, 5e-8)
    assert measure_span(model, rewards, values) <= 1e-7
    assert len(messages) <= 12


def build_hub_choices(state, hub, is_absorbing):
    """Random rewards on a grid. Every second state has a self-loop, and all but one in seven lead to `hub`."""
    if state == hub and is_absorbing:
        return [(5, [(hub, 1)])]
    return [
        (state * state * (3 + action) % 19, [*masses[: 2 + state % 2], (hub, 3 + state % 5)][: 4 if state % 7 else 2])
        for action, (_, masses) in enumerate(build_grid_choices(state))
    ]


@pytest.mark.parametrize("hub", [0, 1000])
@pytest.mark.parametrize("is_absorbing", [False, True])
@pytest.mark.parametrize("max_remaining_sweeps", [0, 4000], ids=["solver", "sweeps"])
def test_values_are_correct_without_column_of_hub(hub, is_absorbing, max_remaining_sweeps, monkeypatch):
    monkeypatch.setattr(estimation, "_MAX_REMAINING_SWEEPS", max_remaining_sweeps)
    monkeypatch.setattr(estimation, "_remove_column", spy := Mock(wraps=estimation._remove_column))
    model, rewards = convert_choices(tabulate_choices(lambda state: build_hub_choices(state, hub, is_absorbing)))
    estimates = list(estimation.refine_values(model, rewards, np.zeros(SIZE), 0.99, 1e-10))
    assert spy.call_args.args[0] == hub
    assert abs(np.array(estimates) - iterate_values(model, rewards)).max() <= 2e-7


def test_final_policy_is_yielded_before_its_last_backup(monkeypatch):
    monkeypatch.setattr(estimation, "_improve_policy", spy := Mock(wraps=estimation._improve_policy))
    model, rewards = convert_choices(tabulate_choices(lambda state: build_hub_choices(state, 0, True)[:1]))
    estimates = estimation.refine_values(model, rewards, np.zeros(SIZE), 0.99, 1e-9)
    assert measure_span(model, rewards, next(estimates)) <= 2e-9
    backup_count = spy.call_count
    assert len(list(estimates)) == 1
    assert spy.call_count == backup_count + 1


def test_sweeps_stop_when_rounding_errors_stall_them():
    """Waiting for the residual of a single rounding error would take about 50 rounds."""
    choices = tabulate_choices(lambda state: [(state * state % 101 - 50, [(state ^ 1, 1), (state ^ 7, 2)])])
    (model, rewards), messages = convert_choices(choices), []
    with listening(messages.append):
        values = estimation.estimate_values(model, rewards, np.zeros(SIZE), 0.99, 0.0)
    assert measure_span(model, rewards, values) <= 1e-10
    assert len(messages) <= 10
