"""Rational bounds on V* at any precision."""

from dataclasses import dataclass
from math import ceil, floor

import numpy as np
from gmpy2 import mpz

from verify.core.numbers.rationals import Rational, mpq
from verify.mdp.bounds.certificate import Certificate, certify_values
from verify.mdp.bounds.collapse import CollapsedModel
from verify.mdp.bounds.float_model import FloatModel
from verify.mdp.bounds.value_bounds import convert_rewards
from verify.mdp.integer_arrays import Floats, Indices, Integers, to_integer_array
from verify.mdp.linalg.equations import Equations, ValueVector
from verify.mdp.model import Mdp
from verify.mdp.policy_iteration.bellman import compute_advantages
from verify.mdp.solve import solve_mdp
from verify.mdp.sparse import SparseModel

_MAX_EXACT_POWER_OF_TEN = 10**22  # the largest that is a float
_MAX_REGRET = 4  # in widths of the current bounds; larger regrets, which no optimal choice has, are clipped
_MAX_SMALL_STATE_COUNT = 500  # up to this, exact values are faster than many rounds
_MIN_SMALL_MODEL_REDUCTION = 1000  # of the width in one round; only horizons beyond about 10^11 steps give less


@dataclass(frozen=True, eq=False)
class RationalBounds:
    """Per state, `lower` / `denominator` <= the value of `policy` <= V* <= `upper` / `denominator`."""

    lower: Integers
    upper: Integers
    denominator: int  # a power of 10
    policy: Indices

    def get_interval(self, state: int) -> tuple[Rational, Rational]:
        return mpq(int(self.lower[state]), self.denominator), mpq(int(self.upper[state]), self.denominator)


def compute_rational_bounds(mdp: Mdp, precision: Rational) -> RationalBounds:
    """Return bounds on V* that are at most `precision` apart. Raises NoValuesError as `solve_mdp` does.

    While they are too wide, the exact Q - V of the lower bounds V replace the rewards. That model's optimal values are
    V* - V, so each round gains the relative accuracy of floats again.
    """
    denominator = 10 ** len(str(mpz(ceil(10 / precision) - 1)))
    max_width = floor(precision * denominator)
    collapsed = CollapsedModel(mdp)
    model, rewards = FloatModel(collapsed.sparse, mdp.discount), convert_rewards(collapsed.sparse)
    certificate = certify_values(model, rewards, mdp.discount, float(min(precision, mpq(2**500)) * 3 / 4))
    offset: Integers | None = None
    scale, previous_width = denominator, None
    min_reduction = _MIN_SMALL_MODEL_REDUCTION if model.size <= _MAX_SMALL_STATE_COUNT else 2
    while certificate:
        lower, upper = _scale_down(certificate.lower, scale), -_scale_down(-certificate.upper, scale)
        if offset is not None:
            lower, upper = offset + lower, offset + upper
        if (width := int((upper - lower).max())) <= max_width:
            label = collapsed.label
            return RationalBounds(lower[label], upper[label], denominator, collapsed.lift_policy(certificate.policy))
        if previous_width and min_reduction * width > previous_width:
            break
        offset, scale, previous_width = lower.astype(object), width, width
        certificate = _certify_remainder(collapsed.sparse, model, mdp.discount, offset, denominator, scale)
    solution = solve_mdp(mdp)
    lower, upper = (to_integer_array([int(f(value * denominator)) for value in solution.values]) for f in (floor, ceil))
    return RationalBounds(lower, upper, denominator, solution.policy)


def _certify_remainder(
    sparse: SparseModel, model: FloatModel, discount: Rational, offset: Integers, denominator: int, scale: int
) -> Certificate | None:
    """Bound (V* * `denominator` - `offset`) / `scale`."""
    values = ValueVector.from_groups([offset.tolist()], [denominator], np.arange(model.size))
    rewards = np.array(
        [
            max(int(difference), -_MAX_REGRET * scale * unit) / (scale * unit)
            for differences, units in compute_advantages(Equations.from_model(sparse, discount), values)
            for difference, unit in zip(differences.tolist(), units.tolist(), strict=True)
        ]
    )
    certificate = certify_values(model, rewards, discount, 0.0, is_near_zero=True)
    # Clipping raises a reward, so the upper bounds stay valid; the lower bounds do if the policy avoids it.
    return certificate if certificate and rewards[certificate.policy].min() > -float(_MAX_REGRET) else None


def _scale_down(values: Floats, scale: int) -> Integers:
    """Return integers that are at most `values` * `scale`, and less than 2 below."""
    if scale <= _MAX_EXACT_POWER_OF_TEN and float(scale) == scale and max(values.max(), -values.min()) * scale < 2**50:
        # Rounding is monotone, so an integer below the rounded product is below the exact one.
        products = values * float(scale)
        integers = np.ceil(products, out=products).astype(np.int64)
        integers -= 1
        return integers
    ratios = map(float.as_integer_ratio, values.tolist())
    return np.array([numerator * scale // denominator for numerator, denominator in ratios], dtype=object)
