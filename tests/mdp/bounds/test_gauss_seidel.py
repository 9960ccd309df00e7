"""Sweeps of a window converge in each order of the states."""

from unittest.mock import Mock

import numpy as np
import pytest

from tests.mdp.bounds.large_models import (
    SIZE,
    build_collection_choices,
    build_room_choices,
    build_stage_choices,
    convert_choices,
    iterate_values,
    measure_proposals,
    tabulate_choices,
)
from verify.mdp.bounds import gauss_seidel, level_order


def test_window_holds_few_components_at_a_time(monkeypatch):
    monkeypatch.setattr(gauss_seidel, "_MIN_WIDTH", 200)
    monkeypatch.setattr(gauss_seidel, "_MAX_WIDTH", 200)
    monkeypatch.setattr(gauss_seidel, "PolicySweeps", spy := Mock(wraps=gauss_seidel.PolicySweeps))
    assert measure_proposals(tabulate_choices(build_stage_choices))[-1] <= 1e-7
    assert max(len(call.args[2]) for call in spy.mock_calls if call.args) < SIZE / 3


@pytest.mark.parametrize("direction", [1, -1])
def test_order_by_distance_follows_stages(direction):
    model, rewards = convert_choices(tabulate_choices(lambda state: build_collection_choices(state, direction)))
    order = level_order.order_by_distance(model, rewards)
    assert (order.states // 384).tolist() == np.arange(6)[::direction].repeat(384).tolist()
    assert set(np.diff(order.level)) == {0, 1}
    values = gauss_seidel.sweep_windows(model, rewards, order, 0.99, 1e-9)
    assert values == pytest.approx(iterate_values(model, rewards), abs=2e-7, rel=0)
    assert not values[order.states[:384]].round(200).any()  # the closed stage starts from its own lower bound, 0


@pytest.mark.parametrize("has_door", [True, False])
def test_components_are_swept_from_their_exits(has_door):
    model, rewards = convert_choices(tabulate_choices(lambda state: build_room_choices(state, has_door)))
    order = level_order.order_by_component(model)
    assert order.period == 64
    assert order.states[64] % 64 == 63 * has_door
    values = gauss_seidel.sweep_windows(model, rewards, order, 0.99, 1e-9)
    assert values == pytest.approx(iterate_values(model, rewards), abs=2e-7, rel=0)


def test_repeated_components_start_from_converged_values(monkeypatch):
    """Far from the last stage, all stages have the same values, so the window needs no sweeps there."""

    def build_choices(state):
        stage, cell = divmod(state, 12)
        return [
            (cell * step % 7, [(12 * stage + (cell + step) % 12, 1), (12 * max(stage - 1, 0) + cell * step % 12, 1)])
            for step in (1, 5)
        ]

    monkeypatch.setattr(gauss_seidel, "_MIN_WIDTH", 200)
    monkeypatch.setattr(gauss_seidel, "_MAX_WIDTH", 200)
    monkeypatch.setattr(gauss_seidel, "PolicySweeps", spy := Mock(wraps=gauss_seidel.PolicySweeps))
    assert measure_proposals(tabulate_choices(build_choices))[-1] <= 1e-7
    assert max(call.args[3] for call in spy.mock_calls if call.args) < SIZE / 2
