"""Maxima and greedy choices, for each layout of the choices."""

from itertools import pairwise

import numpy as np
import pytest

from verify.mdp import choice_groups
from verify.mdp.choice_groups import ChoiceGroups


@pytest.mark.parametrize(
    "action_counts", [[1] * 6, [2] * 6, [5] * 6, [20] * 6, [1, 4, 2, 1, 3, 2], [2, 3, 2, 3, 1, 3], [1, 90, 2, 40, 3, 1]]
)
@pytest.mark.parametrize(("start", "stop"), [(0, 6), (2, 5), (5, 6)])
def test_greedy_policy_takes_first_maximum(action_counts, start, stop, monkeypatch):
    first_choice, rng = np.cumsum([0, *action_counts]), np.random.default_rng(0)
    q_values, groups = rng.choice([-np.inf, 0.0, 1.0], first_choice[-1]), ChoiceGroups(first_choice)
    expected = [first + q_values[first:last].argmax() for first, last in pairwise(first_choice[start : stop + 1])]
    in_range = q_values[first_choice[start] : first_choice[stop]]
    best = groups.store_maxima(in_range, np.empty(6), start, stop)
    assert best.tolist() == q_values[expected].tolist()
    for fraction, max_argmax_states in (0, 0), (0, 6), (1, 6):
        monkeypatch.setattr(choice_groups, "_MAX_ARGMAX_STATES", max_argmax_states)
        assert groups.find_greedy_policy(in_range, best, start).tolist() == expected
        monkeypatch.setattr(choice_groups, "_MAX_SELECTED_FRACTION", fraction)
        policy = np.full(stop - start, -1)
        groups.improve_policy(policy, in_range, best, np.arange(stop - start) != 1, start)
        assert policy.tolist() == [-1 if index == 1 else choice for index, choice in enumerate(expected)]


@pytest.mark.parametrize("state_count", [5, 3000])
def test_state_of_each_choice_matches_offsets(state_count):
    lengths = np.random.default_rng(0).integers(1, 5, state_count)
    assert np.array_equal(ChoiceGroups(np.append(0, lengths.cumsum())).state, np.arange(state_count).repeat(lengths))
