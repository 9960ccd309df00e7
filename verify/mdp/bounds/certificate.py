"""Proves bounds around a float estimate of V*, from the signs or the range of its Bellman residual."""

from typing import NamedTuple

import numpy as np

from verify.core.numbers.rationals import Rational
from verify.mdp.bounds.estimation import estimate_values, refine_values
from verify.mdp.bounds.float_model import EPSILON, FloatModel
from verify.mdp.bounds.proposal import generate_estimates
from verify.mdp.integer_arrays import Floats, Indices

_MIN_DISCOUNT_GAP = 2.0**-30  # nearer to discount 1, dividing the residual by 1 - discount gives useless bounds
_MAX_MAGNITUDE = 1e250  # below this, no backup overflows
_MARGIN_FACTORS = (4, 64, 4096)  # multiples of the rounding error that are added to the rewards


class Certificate(NamedTuple):
    """In exact arithmetic, `lower` <= the value of `policy` <= V* <= `upper`."""

    lower: Floats
    upper: Floats
    policy: Indices


def certify_values(
    model: FloatModel, rewards: Floats, discount: Rational, precision: float, *, is_near_zero: bool = False
) -> Certificate | None:
    """Bound V* of a `CollapsedModel`, to within `precision` if floats allow. Return None if they prove nothing.

    `is_near_zero` is a hint that 0 is a good estimate of V*.
    """
    if not max(rewards.max(), -rewards.min()) < _MAX_MAGNITUDE:
        return None
    gap = float(1 - discount)
    with np.errstate(all="ignore"):
        if gap < _MIN_DISCOUNT_GAP:
            may_restart = discount == 1 and not is_near_zero
            [values] = refine_values(model, rewards, np.zeros(model.size), 1.0, 0.0, may_restart=may_restart)
            return _certify_by_monotonicity(model, rewards, values)
        for values in generate_estimates(model, rewards, 1 - gap, max_span=0.9 * precision * gap):
            certificate = _certify_by_contraction(model, rewards, values, gap)
            if certificate and (certificate.upper - certificate.lower).max() <= precision:
                break
        return certificate


def round_down(values: Floats) -> Floats:
    """Return a lower bound on the exact result of the one float operation that gave `values`."""
    return np.nextafter(values, -np.inf)


def round_up(values: Floats) -> Floats:
    return np.nextafter(values, np.inf)


def _certify_by_contraction(model: FloatModel, rewards: Floats, values: Floats, gap: float) -> Certificate | None:
    """V* - V lies between the least and the greatest of TV - V, divided by `gap`, which is 1 - discount.

    Rounding `gap`, the quotient x, the offset and its sum with V adds an error of at most u (4 |x| + |V|).
    """
    if not (magnitude := abs(values).max()) < _MAX_MAGNITUDE:
        return None
    min_residual, max_residual, policy = model.bound_residuals(rewards, values, magnitude)
    low, high = min_residual / gap, max_residual / gap
    error = EPSILON * (4 * max(-low, high) + magnitude)
    return Certificate(values + (low - error), values + (high + error), policy)


def _certify_by_monotonicity(model: FloatModel, rewards: Floats, values: Floats) -> Certificate | None:
    """Find L < TL and U > TU, by solving with slightly smaller and larger rewards.

    U bounds every proper policy. The policy with L < TL is proper, since a recurrent class of it would have a positive
    mean reward; so L bounds its value.
    """
    for factor in _MARGIN_FACTORS:
        if not (magnitude := abs(values).max()) < _MAX_MAGNITUDE:
            break
        margin = factor * model.bound_rounding_error(rewards, magnitude).clip(min=model.max_relative_error * magnitude)
        tolerance = margin.min() / 4
        # Larger rewards favour longer horizons, so the upper bound is the likelier one to fail.
        upper = estimate_values(model, rewards + margin, values, 1.0, tolerance)
        if not abs(upper).max() < _MAX_MAGNITUDE:
            break
        if not model.bound_advantages(rewards, upper)[1].max() <= 0:
            continue
        lower = estimate_values(model, rewards - margin, values, 1.0, tolerance)
        if not abs(lower).max() < _MAX_MAGNITUDE:
            break
        advantages = model.bound_advantages(rewards, lower)[0]
        policy = model.find_greedy_policy(advantages)
        if advantages[policy].min() >= 0:
            return Certificate(lower, upper, policy)
    return None
