"""Sweeps by layers converge, with or without segments."""

import numpy as np
import pytest

from tests.mdp.bounds.large_models import (
    SIDE,
    SIZE,
    build_storage_choices,
    clamp_state,
    convert_choices,
    measure_proposals,
    measure_span,
    tabulate_choices,
)
from verify.mdp import matvec
from verify.mdp.bounds import layer_schedule, layers
from verify.mdp.bounds.layering import Layering


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize("is_periodic", [False, True])
@pytest.mark.parametrize("loop_mass", [0, 2])
def test_first_policy_of_segments_is_optimal(direction, is_periodic, loop_mass):
    choices = tabulate_choices(lambda state: build_storage_choices(state, direction, is_periodic, loop_mass))
    spans = measure_proposals(choices)
    assert len(spans) >= 2 - is_periodic
    assert spans[-1] <= 1e-7
    assert is_periodic or spans[0] <= 1e-7


def test_short_segments_take_more_rounds_but_converge(monkeypatch):
    monkeypatch.setattr(layer_schedule, "_SEGMENT_LAYERS", 2)
    first_span, last_span = measure_proposals(tabulate_choices(build_storage_choices))
    assert last_span <= 1e-7 < first_span


@pytest.mark.parametrize("direction", [1, -1])
def test_last_targets_give_same_layers_as_all_entries(direction, monkeypatch):
    """Only the terminal states and two in the middle have a self-loop or a later successor."""

    def build_choices(state):
        steps = [-SIDE - 2 * index for index in range(4)] + {1000: [0], 1200: [300]}.get(state, [])
        return [(state * a % 7, [(clamp_state(state + direction * (step - a)), 1) for step in steps]) for a in (0, 1)]

    monkeypatch.setattr(matvec, "_BATCH_SIZE", 1000)
    model, rewards = convert_choices(tabulate_choices(build_choices))
    *_, values = layers.sweep_layers(model, rewards, direction, 1e-7)
    assert measure_span(model, rewards, values) <= 1e-7
    actual = Layering(model, direction)
    assert np.ptp(actual.backward_range) < 0.7 * SIZE
    monkeypatch.setattr("verify.mdp.bounds.layering._MIN_REDUCED_ENTRIES", SIZE)
    expected = Layering(model, direction)
    assert np.array_equal(actual.layer_end, expected.layer_end)
    assert actual.feedback == expected.feedback
