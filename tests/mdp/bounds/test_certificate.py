"""The rounding bounds hold against exact arithmetic, on numbers chosen to round badly."""

import random

import numpy as np
import pytest

from tests.mdp.models import build_model, build_row
from verify.core.numbers.rationals import ONE, mpq
from verify.mdp import choice_groups
from verify.mdp.bounds.certificate import _certify_by_contraction
from verify.mdp.bounds.float_model import FloatModel
from verify.mdp.bounds.rational_bounds import _scale_down
from verify.mdp.bounds.value_bounds import convert_rewards
from verify.mdp.solve import solve_mdp

DISCOUNTS = [mpq(1, 3), mpq(99, 100), 1 - mpq(1, 3**18), mpq(1, 10**320)]


def generate_models(discount, count):
    """Masses and rewards just miss a float, and rewards nearly cancel the values or are far from their magnitude."""
    rng = random.Random(0)
    for _ in range(count):
        size, base_mass = rng.choice([1, 1, 2, 6]), rng.choice([0, 2**53, 2**56, 2**80])
        unit = rng.choice([1, 1, mpq(1, 10**318), mpq(10) ** 200])
        choices = [
            {
                action: (
                    unit
                    * rng.choice([1, 1, -1, -(10**12)])
                    * mpq(2**54 + rng.randrange(99), 2**54 + rng.randrange(99)),
                    build_row([(target, base_mass + rng.randint(1, 99)) for target in range(size)]),
                )
                for action in range(rng.randint(1, 3))
            }
            for _ in range(size)
        ]
        mdp = build_model(choices, discount)
        yield mdp, FloatModel(mdp.sparse, discount), convert_rewards(mdp.sparse)


@pytest.mark.parametrize("discount", DISCOUNTS)
@pytest.mark.parametrize("batch_size", [2, 1000])
def test_bounds_enclose_exact_residuals_and_values(discount, batch_size, monkeypatch):
    monkeypatch.setattr(choice_groups, "_BATCH_CHOICES", batch_size)
    for mdp, model, rewards in generate_models(discount, 60):
        optimal = solve_mdp(mdp).values
        nearest = np.array([float(value) for value in optimal])
        for values in nearest, np.zeros(model.size), -nearest, nearest * 1e9:
            exact = list(map(mpq, values.tolist()))
            advantages = [
                reward + discount * sum(probability * exact[target] for target, probability in row) - exact[state]
                for state, actions in enumerate(mdp.choices)
                for reward, row in actions.values()
            ]
            low, high, policy = model.bound_residuals(rewards, values, abs(values).max())
            assert mpq(float(low)) < min(advantages[choice] for choice in policy) <= max(advantages) < mpq(float(high))
            assert model.state[policy].tolist() == list(range(model.size))
            lower, upper, _ = _certify_by_contraction(model, rewards, values, float(1 - discount))
            for bounds in zip(map(mpq, lower.tolist()), optimal, map(mpq, upper.tolist()), strict=True):
                assert bounds[0] <= bounds[1] <= bounds[2]


@pytest.mark.parametrize("entry_count", [1, 300])
def test_residual_bounds_cover_choices_that_rounding_hides(entry_count):
    """The choices' exact Q values differ by less than their rounding errors, and the rewards may cancel the values."""
    rng, discount, size = random.Random(0), mpq(99, 100), 300
    values = np.array([rng.choice([1, 1, -1]) * (1e6 + rng.random()) for _ in range(size)])
    exact = list(map(mpq, values.tolist()))
    for advantage in 0, mpq(10**12, 3), mpq(-(10**12), 3):
        choices, advantages = [{} for _ in range(size)], []
        for state, actions in enumerate(choices):
            for action in range(3):
                targets = rng.sample(range(size), entry_count if state % 50 == action == 0 else 1)
                row = build_row([(target, 2**53 + rng.randint(1, 99)) for target in targets])
                advantages.append(advantage + mpq(rng.randint(-9, 9), 10**13))
                actions[action] = advantages[-1] + exact[state] - discount * sum(p * exact[t] for t, p in row), row
        sparse = build_model(choices, discount).sparse
        low, high, policy = FloatModel(sparse, discount).bound_residuals(convert_rewards(sparse), values, 1e6 + 1)
        assert mpq(float(low)) < min(advantages[choice] for choice in policy) <= max(advantages) < mpq(float(high))


def test_residual_bounds_propagate_nan_from_any_batch(monkeypatch):
    monkeypatch.setattr(choice_groups, "_BATCH_CHOICES", 1)
    model = FloatModel(build_model([{0: (ONE, [(state, ONE)])} for state in range(3)], "1/2").sparse, mpq(1, 2))
    for state in range(3):
        values = np.where(np.arange(3) == state, np.nan, 2.0)
        assert np.isnan(model.bound_residuals(np.ones(3), values, 2.0)[:2]).all()


@pytest.mark.parametrize("scale", [1, 10, 10**7])
def test_scaled_values_round_down_next_to_integers(scale):
    nearest = np.arange(-300, 300) / scale
    values = np.concatenate([nearest, np.nextafter(nearest, -np.inf), np.nextafter(nearest, np.inf)])
    for value, scaled in zip(values.tolist(), _scale_down(values, scale).tolist(), strict=True):
        assert scaled <= mpq(value) * scale < scaled + 2
