"""The methods for large models converge unaided. The certificate's fallback would hide a failure, at a cost in time."""

import random
from unittest.mock import Mock

import pytest

from tests.mdp.bounds.large_models import (
    SIZE,
    build_cyclic_end_choices,
    build_disconnected_choices,
    build_epidemic_choices,
    build_finite_horizon_choices,
    build_grid_choices,
    build_hill_choices,
    build_leaking_choices,
    build_queue_choices,
    build_reset_choices,
    build_reversed_choices,
    build_seasonal_choices,
    build_shuffled_choices,
    build_stage_choices,
    build_uneven_choices,
    build_wear_choices,
    build_wrapping_choices,
    measure_proposals,
    tabulate_choices,
)
from tests.mdp.models import generate_random_choices
from verify.mdp.bounds import proposal


@pytest.mark.parametrize(
    ("build_choices", "expected_methods"),
    [
        (build_grid_choices, ["sweep_windows"]),
        (build_reset_choices, ["sweep_windows"]),
        (build_disconnected_choices, ["sweep_windows"]),
        (build_shuffled_choices, ["sweep_windows"]),
        (build_cyclic_end_choices, ["sweep_layers"]),
        (build_wrapping_choices, ["iterate_stage_policies", "sweep_windows"]),
        (build_stage_choices, ["sweep_windows"]),
        (build_epidemic_choices, ["iterate_stage_policies"]),
        (build_wear_choices, ["iterate_stage_policies"]),
        (build_queue_choices, ["iterate_stage_policies"]),
        (build_hill_choices, ["iterate_stage_policies"]),
        (build_finite_horizon_choices, ["sweep_layers"]),
        (build_seasonal_choices, ["sweep_layers"]),
        (build_reversed_choices, ["sweep_layers"]),
        (build_uneven_choices, ["sweep_layers"]),
        (build_leaking_choices, ["sweep_layers"]),
    ],
)
def test_proposal_reaches_requested_residual(build_choices, expected_methods, monkeypatch):
    calls = Mock()
    for name in "sweep_windows", "iterate_stage_policies", "sweep_layers":
        calls.attach_mock(Mock(wraps=getattr(proposal, name)), name)
        monkeypatch.setattr(proposal, name, getattr(calls, name))
    assert measure_proposals(tabulate_choices(build_choices))[-1] <= 1e-7
    assert [call[0] for call in calls.mock_calls] == expected_methods


def test_model_with_frequent_resets_gets_no_proposal():
    choices = tabulate_choices(lambda state: [(r, [*masses, (0, 5)]) for r, masses in build_grid_choices(state)])
    assert not measure_proposals(choices)


def test_model_with_short_paths_gets_no_proposal():
    assert not measure_proposals(generate_random_choices(random.Random(0), SIZE))
