"""Q* is the same whether it is ranked in machine integers, long integers or fractions."""

import random

import pytest

from tests.mdp.models import build_model, generate_random_choices
from verify.core.markov.optimality import compute_backup
from verify.core.numbers.rationals import mpq
from verify.mdp import ranked_values
from verify.mdp.solve import solve_mdp


@pytest.mark.parametrize("max_unit_bits", [0, 500])
@pytest.mark.parametrize("reward_bits", [0, 40, 50, 55, 58, 61, 63, 600])
@pytest.mark.parametrize(("discount", "successors"), [("0", 3), ("1/2", 1), ("9/10", 3)])
def test_ranked_q_values_equal_backups(monkeypatch, discount, successors, reward_bits, max_unit_bits):
    monkeypatch.setattr(ranked_values, "_MAX_UNIT_BITS", max_unit_bits)
    rewards = [0, 1, mpq(1, 3), -(2**reward_bits), 2**reward_bits - 1]
    choices = generate_random_choices(random.Random(reward_bits), 20, rewards, successors=successors)
    solution = solve_mdp(mdp := build_model(choices, discount))
    expected = [compute_backup(c, mdp.discount, solution.values) for actions in choices for c in actions.values()]
    assert [solution.q[choice] for choice in range(len(expected))] == expected
    assert solution.q.distinct == sorted(set(expected))
