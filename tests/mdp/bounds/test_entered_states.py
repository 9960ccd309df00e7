"""States that no other state enters are left out of the iteration, and still get their values."""

import random
from unittest.mock import Mock

import numpy as np
import pytest

from tests.mdp.bounds.large_models import build_grid_choices, convert_choices, tabulate_choices
from tests.mdp.models import build_model, build_row
from verify.core.numbers.rationals import mpq
from verify.mdp import matvec
from verify.mdp.bounds import proposal
from verify.mdp.bounds.entered_states import find_entered_states
from verify.mdp.solve import solve_mdp

SIZE = 2400


def generate_choices(seed, loop_mass):
    """Transitions lead to multiples of 4 or, from those, of 60. A choice may also have a self-loop."""
    rng = random.Random(seed)

    def draw_choice(state):
        masses = [(rng.randrange(0, SIZE, 4 if state % 4 else 60), rng.randint(1, 3)) for _ in range(3)]
        return mpq(rng.randint(-9, 9)), build_row(masses + [(state, loop_mass)] * (loop_mass and rng.randint(0, 1)))

    return [{action: draw_choice(state) for action in range(rng.randint(1, 3))} for state in range(SIZE)]


@pytest.mark.parametrize("loop_mass", [0, 50])
@pytest.mark.parametrize("min_state_count", [100, 2000])
def test_first_estimate_matches_exact_values(loop_mass, min_state_count, monkeypatch):
    monkeypatch.setattr(proposal, "_MIN_STATE_COUNT", min_state_count)
    monkeypatch.setattr(proposal, "refine_values", spy := Mock(wraps=proposal.refine_values))
    choices = generate_choices(0, loop_mass)
    values = next(proposal.generate_estimates(*convert_choices(choices), 0.99, 1e-10))
    expected = [float(value) for value in solve_mdp(build_model(choices, "99/100")).values]
    assert values == pytest.approx(expected, abs=1e-7, rel=0)
    assert spy.call_args.args[0].size <= SIZE // (4 if min_state_count == 2000 else 60)


def test_self_loop_does_not_enter_its_state(monkeypatch):
    monkeypatch.setattr(matvec, "_BATCH_SIZE", 100)
    choices = generate_choices(1, 5)
    expected = {0} | {t for s, actions in enumerate(choices) for _, row in actions.values() for t, _ in row if t != s}
    assert np.flatnonzero(find_entered_states(convert_choices(choices)[0])).tolist() == sorted(expected)


def test_grid_is_not_restricted():
    assert find_entered_states(convert_choices(tabulate_choices(build_grid_choices))[0]) is None
