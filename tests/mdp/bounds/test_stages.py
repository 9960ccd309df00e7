"""Policy iteration by stages converges, or leaves the model to another method."""

from unittest.mock import Mock

import numpy as np
import pytest

from tests.mdp.bounds.large_models import (
    SIZE,
    build_epidemic_choices,
    build_walk_choices,
    build_wear_choices,
    convert_choices,
    iterate_values,
    tabulate_choices,
)
from verify.core.numbers.rationals import mpq
from verify.mdp.bounds import proposal, stage_solvers, stages
from verify.mdp.bounds.certificate import certify_values
from verify.mdp.bounds.layering import find_stage_boundaries


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize(("stage_size", "steps"), [(100, (-1, 1)), (329, (-1, 1)), (100, (-3, 0, 1, 2))])
def test_stage_solver_matches_value_iteration(stage_size, steps, direction, monkeypatch):
    """With 329 states per stage, the last stage is a single state."""
    monkeypatch.setattr(stages, "_BATCH_CHOICES", 1000)
    monkeypatch.setattr(proposal, "sweep_windows", Mock(side_effect=AssertionError))
    model, rewards = convert_choices(tabulate_choices(lambda s: build_walk_choices(s, stage_size, steps, direction)))
    [values] = proposal.propose_values(model, rewards, 0.99, 1e-9)
    assert values == pytest.approx(iterate_values(model, rewards), abs=2e-7, rel=0)


@pytest.mark.parametrize("direction", [1, -1])
def test_acyclic_rows_are_joined_into_stages(direction):
    model, rewards = convert_choices(tabulate_choices(lambda state: build_epidemic_choices(state, direction)))
    boundaries = find_stage_boundaries(model, direction)
    assert boundaries.tolist() == list(range(0, SIZE + 1, 96))
    values = stages.iterate_stage_policies(model, rewards, boundaries, direction, 1e-9)
    assert values == pytest.approx(iterate_values(model, rewards), abs=2e-7, rel=0)


@pytest.mark.parametrize("direction", [1, -1])
def test_wide_stages_are_solved_with_lu_factors(direction, monkeypatch):
    monkeypatch.setattr(stage_solvers, "factorize_transpose", spy := Mock(wraps=stage_solvers.factorize_transpose))
    monkeypatch.setattr(proposal, "sweep_windows", Mock(side_effect=AssertionError))
    model, rewards = convert_choices(tabulate_choices(lambda state: build_wear_choices(state, direction)))
    [values] = proposal.propose_values(model, rewards, 0.99, 1e-9)
    assert spy.called
    assert values == pytest.approx(iterate_values(model, rewards), abs=2e-7, rel=0)


@pytest.mark.parametrize(
    ("build_choices", "max_solves"),
    [
        (lambda state: build_walk_choices(state, 20, (-1, 1), 1), 100),
        (lambda state: build_walk_choices(state, SIZE // 2, (-1, 1), 1), 100),
        (lambda state: build_walk_choices(state, 100, (-9, 1), 1), 100),
        (lambda state: build_walk_choices(state, 100, (-1, 1), 1), 1),
        (lambda state: build_wear_choices(state, exit_mass=9), 100),
        (lambda state: build_wear_choices(state, noise=5), 100),
    ],
    ids=["small stages", "few stages", "wide band", "many solves", "likely exits", "dissimilar stages"],
)
def test_other_methods_take_over_from_stage_solver(build_choices, max_solves, monkeypatch):
    monkeypatch.setattr(stages, "_MAX_SOLVES", max_solves)

    def assert_solver_declines(*arguments):
        assert stages.iterate_stage_policies(*arguments) is None

    monkeypatch.setattr(proposal, "iterate_stage_policies", assert_solver_declines)
    model, rewards = convert_choices(tabulate_choices(build_choices))
    lower, upper, _ = certify_values(model, rewards, mpq(99, 100), 1e-7)
    assert [*lower, *upper] == pytest.approx(np.tile(iterate_values(model, rewards), 2), abs=2e-7, rel=0)


def test_stages_are_factorised_only_once_their_policies_settle(monkeypatch):
    """Three choices always leave the stage, but the fourth never does, so sweeps alone would be slow."""

    def build_choices(state):
        choices = build_wear_choices(state, exit_mass=0)
        jumps = [(state - 256 + step) % 256 + max(state // 256 - 1, 0) * 256 for step in (5, 40, 131)]
        drift = choices[0][0], [transition for _, masses in choices for transition in masses[:2]]
        return [drift, *((drift[0] - 20, [(target, 1)]) for target in jumps if state >= 256)]

    monkeypatch.setattr(stage_solvers, "factorize_transpose", spy := Mock(wraps=stage_solvers.factorize_transpose))
    monkeypatch.setattr(proposal, "sweep_windows", Mock(side_effect=AssertionError))
    model, rewards = convert_choices(tabulate_choices(build_choices))
    [values] = proposal.propose_values(model, rewards, 0.99, 1e-9)
    assert values == pytest.approx(iterate_values(model, rewards), abs=2e-7, rel=0)
    factorisation_count = spy.call_count
    spy.reset_mock()
    monkeypatch.setattr(stage_solvers, "_MAX_SETTLED_CHANGES", 1)
    next(proposal.propose_values(model, rewards, 0.99, 1e-9))
    assert 0 < factorisation_count < 0.75 * spy.call_count


def test_backups_save_solves_of_dissimilar_stages(monkeypatch):
    solve_policy, policies = stage_solvers.BandSolver.solve_policy, []
    monkeypatch.setattr(stage_solvers.BandSolver, "solve_policy", lambda *a: policies.append(a[1]) or solve_policy(*a))
    model, rewards = convert_choices(tabulate_choices(lambda state: build_walk_choices(state, 100, (-3, 0, 1, 2), 1)))
    next(proposal.propose_values(model, rewards, 0.99, 1e-9))
    assert 0 < len(policies) <= 67  # 75 without the backups


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize("stage_size", [64, 70])
def test_pipeline_saves_solves_of_small_stages(stage_size, direction, monkeypatch):
    """With 70 states per stage, the last stage is shorter."""
    solve_policy, policies = stage_solvers.BandSolver.solve_policy, []
    monkeypatch.setattr(stage_solvers.BandSolver, "solve_policy", lambda *a: policies.append(a[1]) or solve_policy(*a))
    monkeypatch.setattr(stages, "_BATCH_CHOICES", 1500)
    model, rewards = convert_choices(tabulate_choices(lambda s: build_walk_choices(s, stage_size, (-1, 1), direction)))
    boundaries = find_stage_boundaries(model, direction)
    values = stages.iterate_stage_policies(model, rewards, boundaries, direction, 1e-9)
    assert values == pytest.approx(iterate_values(model, rewards), abs=2e-7, rel=0)
    solve_count = len(policies)
    policies.clear()
    monkeypatch.setattr(stages, "_MAX_PIPELINED_SIZE", 0)
    stages.iterate_stage_policies(model, rewards, boundaries, direction, 1e-9)
    assert solve_count < 0.9 * len(policies)
