"""Estimates stop at the rounding error, and reach it, with likely self-loops and with very large penalties."""

from unittest.mock import Mock

import numpy as np
import pytest

from tests.mdp.bounds.large_models import (
    SIZE,
    build_disconnected_choices,
    build_seasonal_choices,
    build_storage_choices,
    clamp_state,
    convert_choices,
    measure_span,
    tabulate_choices,
)
from tests.mdp.models import build_model
from verify.core.numbers.rationals import mpq
from verify.mdp.bounds import estimation, layers, rational_bounds
from verify.mdp.bounds.float_model import FloatModel
from verify.mdp.bounds.value_bounds import compute_value_bounds, convert_rewards
from verify.mdp.progress import listening


@pytest.mark.parametrize(("build_choices", "loop_mass"), [(build_seasonal_choices, 90), (build_storage_choices, 0)])
def test_layers_stop_when_self_loops_amplify_rounding_errors(build_choices, loop_mass):
    loops = [[(state, loop_mass)] * (loop_mass > 0) for state in range(SIZE)]
    choices = tabulate_choices(lambda state: [(reward, row + loops[state]) for reward, row in build_choices(state)])
    mdp, messages = build_model(choices, "999/1000"), []
    model, rewards = FloatModel(mdp.sparse, mdp.discount), convert_rewards(mdp.sparse)
    with listening(messages.append):
        *_, values = layers.sweep_layers(model, rewards, -1, 0.0)
    assert measure_span(model, rewards, values) <= 1e-9
    assert len(messages) <= 10


def test_constant_offset_does_not_limit_accuracy():
    model, rewards = convert_choices(tabulate_choices(build_seasonal_choices))
    values = estimation.estimate_values(model, rewards, np.full(SIZE, -1e12), 0.99, 0.0)
    assert measure_span(model, rewards, values) <= 1e-10


def test_large_penalties_need_no_exact_values(monkeypatch):
    choices = tabulate_choices(
        lambda state: [*build_disconnected_choices(state), (-(10**15), [(clamp_state(state - 2), 1), (state, 1)])]
    )
    monkeypatch.setattr(rational_bounds, "solve_mdp", None)
    bounds = rational_bounds.compute_rational_bounds(build_model(choices, "99/100"), mpq(1, 10**25))
    low, high = bounds.get_interval(1)
    assert low <= -100 <= high <= low + mpq(1, 10**25)


def test_switch_is_extrapolated_when_terminal_state_has_other_choices(monkeypatch):
    """The first policy terminates at once, at a large cost. Walking is better only next to a state that walks."""

    def build_choices(state):
        walk = (-3, [(state - 1, 3), (clamp_state(state + 1), 2)]) if state else (0, [(0, 1)])
        return [(-(10**6), [(0, 1)]), walk][:: 1 if state else -1]

    monkeypatch.setattr(estimation, "solve_policy_system", solver_spy := Mock(wraps=estimation.solve_policy_system))
    bounds = compute_value_bounds(build_model(tabulate_choices(build_choices), 1))
    assert bounds.lower[1] == pytest.approx(-15) == bounds.upper[1]
    assert solver_spy.call_count < 40
