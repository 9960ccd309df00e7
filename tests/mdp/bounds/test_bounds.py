"""Certified bounds enclose the exact values."""

import random

import numpy as np
import pytest

from tests.mdp.models import DISCOUNTS, build_model, build_row, generate_random_choices
from verify.core.numbers.rationals import mpq
from verify.errors import NoValuesError
from verify.mdp import choice_groups, matvec
from verify.mdp.bounds import (
    certificate,
    estimation,
    gauss_seidel,
    layer_schedule,
    layering,
    layers,
    level_order,
    proposal,
    rational_bounds,
    stage_solvers,
    stages,
    value_bounds,
)
from verify.mdp.bounds.value_bounds import compute_policy_value_bounds, compute_value_bounds
from verify.mdp.linalg import memory_estimate
from verify.mdp.policies import compute_minimum_values, restrict_choices
from verify.mdp.progress import listen_for_forecast, listening
from verify.mdp.solve import solve_mdp


def generate_solved_models(discount, count=40):
    """Yield tie-rich models that have values, with their exact solutions."""
    rng = random.Random(0)
    while count:
        size = rng.choice([1, 2, 4, 8, 30])
        rewards = rng.choice([(0, 0, 0, -1), (0, 0, -1, mpq(1, 3)), (0, 1), (0,), (-(10**9), 0, mpq(-1, 7))])
        choices = generate_random_choices(rng, size, rewards, largest=rng.choice([1, 3, 10**20]))
        if rng.random() < 0.7:
            choices[0] = {0: (mpq(0), [(0, mpq(1))])}
        mdp = build_model(choices, discount)
        try:
            solution = solve_mdp(mdp)
        except NoValuesError:
            with pytest.raises(NoValuesError):
                compute_value_bounds(mdp)
            continue
        count -= 1
        yield mdp, solution


def assert_bounds_enclose_values(lower, upper, values):
    for low, high, value in zip(lower.tolist(), upper.tolist(), values, strict=True):
        assert low == high == -np.inf if value is None else low <= value <= high


@pytest.mark.parametrize("discount", [*DISCOUNTS, 1])
@pytest.mark.parametrize("precision", [0, 0.1])
def test_bounds_enclose_values_q_values_and_policy_values(discount, precision):
    for mdp, solution in generate_solved_models(discount):
        bounds = compute_value_bounds(mdp, precision)
        assert_bounds_enclose_values(bounds.lower, bounds.upper, solution.values)
        assert_bounds_enclose_values(*bounds.q, [solution.q[choice] for choice in range(len(solution.optimal))])
        assert_bounds_enclose_values(bounds.lower, bounds.upper, solve_mdp(restrict_choices(mdp, bounds.policy)).values)
        assert bounds.possibly_optimal[solution.optimal].all()


@pytest.mark.parametrize("discount", DISCOUNTS[:4])
@pytest.mark.parametrize("precision", [0, 1e-4])
@pytest.mark.parametrize("method", ["layers", "segments", "banded", "stages", "LU", "windows"])
def test_bounds_enclose_values_with_methods_for_large_models(discount, precision, method, monkeypatch):
    monkeypatch.setattr(proposal, "_MIN_STATE_COUNT", 0)
    for name in "_MAX_WIDE_REVERSE_RATIO", "_MAX_NARROW_REVERSE_RATIO", "_MAX_ONE_WAY_REVERSE_RATIO":
        monkeypatch.setattr(proposal, name, 1 if method in ("layers", "segments") else -1)
    if method == "segments":
        monkeypatch.setattr(layer_schedule, "_MIN_SEGMENTED_LAYERS", 0)
        monkeypatch.setattr(layer_schedule, "_SEGMENT_LAYERS", 3)
        monkeypatch.setattr(layers, "_MAX_SMALL_SIZE", 0)
    monkeypatch.setattr(choice_groups, "_BATCH_CHOICES", 8)
    monkeypatch.setattr(stage_solvers, "MAX_BAND_RADIUS", -1 if method == "LU" else 30)
    monkeypatch.setattr(stages, "build_lu_solver", lambda *_: stage_solvers.LuSolver())
    monkeypatch.setattr(layering, "MIN_STAGE_SIZE", 2)
    monkeypatch.setattr(level_order, "MIN_STAGE_SIZE", 2)

    def solve_stages(model, rewards, _steps, max_span, **_):
        boundaries = np.array([0, model.size]) if method == "banded" else layering.find_stage_boundaries(model, 1)
        is_selected = method in ("banded", "stages", "LU")
        return stages.iterate_stage_policies(model, rewards, boundaries, 1, max_span) if is_selected else None

    monkeypatch.setattr(proposal, "_solve_stages", solve_stages)
    monkeypatch.setattr(proposal, "_MIN_RESET_PROBABILITY", 2)
    monkeypatch.setattr(level_order, "_MIN_DEPTH", 0)
    monkeypatch.setattr(proposal, "_PROBE_STEPS", 0)
    monkeypatch.setattr(gauss_seidel, "_MIN_WIDTH", 2)
    monkeypatch.setattr(gauss_seidel, "_MAX_WIDTH", 4)
    monkeypatch.setattr(level_order, "_STATES_PER_LEVEL", 1)
    monkeypatch.setattr(matvec, "_BATCH_SIZE", 16)
    monkeypatch.setattr(gauss_seidel, "_MIN_STEP_STATES", 1)
    monkeypatch.setattr(gauss_seidel, "_MIN_STEP_LEVELS", 1)
    monkeypatch.setattr(value_bounds, "solve_mdp", None)
    for mdp, solution in generate_solved_models(discount, 12):
        bounds = compute_value_bounds(mdp, precision)
        assert_bounds_enclose_values(bounds.lower, bounds.upper, solution.values)


@pytest.mark.parametrize("discount", [mpq(9, 10), 1])
def test_float_bounds_are_tight(discount, monkeypatch):
    monkeypatch.setattr(value_bounds, "solve_mdp", None)
    for mdp, solution in generate_solved_models(discount):
        bounds = compute_value_bounds(mdp)
        assert (bounds.upper - bounds.lower).max() <= 1e-6 * max(1, *map(abs, solution.values))


@pytest.mark.parametrize("discount", [mpq(9, 10), 1])
def test_policy_bounds_enclose_minimum_values(discount):
    for mdp, _ in generate_solved_models(discount):
        for choices in mdp.sparse.first_choice[:-1], np.arange(len(mdp.sparse.action)):
            expected = compute_minimum_values(restrict_choices(mdp, choices))
            assert_bounds_enclose_values(*compute_policy_value_bounds(mdp, choices), expected)


@pytest.mark.parametrize("discount", [mpq(9, 10), 1])
@pytest.mark.parametrize("noise", [1e-14, 1e-9, 1, np.nan])
def test_bounds_are_sound_with_incorrect_estimate(discount, noise, monkeypatch):
    refine, rng = estimation.refine_values, np.random.default_rng(0)

    def refine_with_noise(model, *arguments, **options):
        return (values + noise * rng.normal(size=model.size) for values in refine(model, *arguments, **options))

    for module in certificate, estimation, proposal:
        monkeypatch.setattr(module, "refine_values", refine_with_noise)
    for mdp, solution in generate_solved_models(discount, 15):
        bounds = compute_value_bounds(mdp)
        assert_bounds_enclose_values(bounds.lower, bounds.upper, solution.values)


@pytest.mark.parametrize("reward", [mpq(10**400), mpq(-(10**400)), mpq(1, 10**400), mpq(1, 10**310), mpq(10**308)])
def test_bounds_handle_rewards_outside_float_range(reward):
    bounds = compute_value_bounds(build_model([{0: (reward, [(0, mpq(1))])}], mpq(1, 2)))
    assert_bounds_enclose_values(bounds.lower, bounds.upper, [2 * reward])
    assert_bounds_enclose_values(*bounds.q, [2 * reward])


@pytest.mark.parametrize("discount", [*DISCOUNTS, 1])
@pytest.mark.parametrize("precision", [mpq(1000), mpq(3, 10**7), mpq(1, 10**14), mpq(1, 10**150)], ids=range(4))
def test_rational_bounds_meet_any_precision(discount, precision, monkeypatch):
    if discount in (mpq(9, 10), 1):
        monkeypatch.setattr(rational_bounds, "solve_mdp", None)
    for mdp, solution in generate_solved_models(discount, 12):
        bounds = rational_bounds.compute_rational_bounds(mdp, precision)
        policy_values = solve_mdp(restrict_choices(mdp, bounds.policy)).values
        for state, value in enumerate(solution.values):
            low, high = bounds.get_interval(state)
            assert low <= policy_values[state] <= value <= high <= low + precision


def build_chain(size, discount):
    choices = [
        {
            0: (mpq(0), [(max(state - 1, 0), mpq(1))]),
            1: (mpq(int(state == size - 1)), build_row([(state, 1), (min(state + 1, size - 1), 9)])),
        }
        for state in range(size)
    ]
    return build_model(choices, discount)


@pytest.mark.parametrize("discount", [mpq(99, 100), mpq(999999, 10**6)])
def test_long_chain_is_bounded_without_exact_values(discount, monkeypatch):
    mdp = build_chain(2500, discount)
    monkeypatch.setattr(rational_bounds, "solve_mdp", None)
    bounds = rational_bounds.compute_rational_bounds(mdp, mpq(1, 10**6))
    for state in 0, 1500, 2499:
        low, high = bounds.get_interval(state)
        assert low <= (9 * discount / (10 - discount)) ** (2499 - state) / (1 - discount) <= high <= low + mpq(1, 10**6)


def test_long_path_at_discount_one_takes_few_rounds(monkeypatch):
    """Mixing the two choices, which are tied at first, drifts away from the goal."""
    size, messages = 2500, []
    choices = [
        {0: (mpq(-1), build_row([(max(s - 1, 0), 1)])), 1: (mpq(-1), build_row([(max(s - 1, 0), 1), (s + 1, 3)]))}
        for s in range(size)
    ]
    mdp = build_model([*choices, {0: (mpq(0), build_row([(size, 1)]))}], 1)
    monkeypatch.setattr(rational_bounds, "solve_mdp", None)
    with listening(messages.append):
        low, high = rational_bounds.compute_rational_bounds(mdp, mpq(1, 10**6)).get_interval(0)
    assert low <= 1 - 2 * size - mpq(1, 3**size) <= high
    assert len(messages) < 50


def test_long_exact_run_is_forecast_once(monkeypatch):
    monkeypatch.setattr(memory_estimate, "_MIN_FORECAST_SECONDS", 0.01)
    forecasts = []
    with listen_for_forecast(forecasts.append):
        solve_mdp(build_chain(50, mpq(99, 100)))
        assert not forecasts
        for _ in range(2):
            solve_mdp(build_chain(1000, mpq(99, 100)))
    assert len(forecasts) == 1
    assert "1,000 states have up to about 2,95" in forecasts[0]
    assert "--precision" in forecasts[0]
