"""In a large model, bounds select the best exit of a zero-cost cycle, unless two exits may tie."""

import random
from unittest.mock import Mock

import pytest

from verify import load, solve
from verify.formats import goals


def load_cycles(seed, cost_range):
    """Each stage is a zero-cost cycle of three states, whose exits lead to earlier stages."""
    rng = random.Random(seed)
    costs = [rng.choice(cost_range) for _ in range(30)]

    def list_outcomes(state, action):
        stage, position = state
        if action == "rotate":
            return [(1, (stage, (position + 1) % 3), 0)]
        return [("1/2", (max(stage - step, 0), position), costs[3 * stage + position]) for step in (1, 2)]

    return load(list_outcomes, start=[(9, 0)], actions=["rotate", "exit"], costs=True, target="x0=0")


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("cost_range", "has_ties"), [(range(1, 10**6), False), (range(1, 3), True)])
def test_exact_values_are_computed_only_for_ties(seed, cost_range, has_ties, monkeypatch):
    expected = load_cycles(seed, cost_range)
    monkeypatch.setattr(goals, "_MAX_EXACT_STATE_COUNT", 0)
    monkeypatch.setattr(goals, "solve_mdp", solver_spy := Mock(wraps=goals.solve_mdp))
    actual = load_cycles(seed, cost_range)
    assert solver_spy.called == has_ties
    assert actual.choices == expected.choices
    assert solve(actual).start_value > 0
