"""Certified float bounds on V*, Q* and the values of given policies."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from sys import float_info

import numpy as np

from verify.core.numbers.rationals import Rational, mpq
from verify.mdp.bounds.certificate import certify_values, round_down, round_up
from verify.mdp.bounds.collapse import CollapsedModel
from verify.mdp.bounds.float_model import FloatModel
from verify.mdp.integer_arrays import Floats, Indices, Mask
from verify.mdp.linalg.float_system import divide_to_floats
from verify.mdp.model import Mdp
from verify.mdp.policies import negate_rewards, restrict_choices
from verify.mdp.solution import Solution
from verify.mdp.solve import solve_mdp
from verify.mdp.sparse import SparseModel

type Intervals = tuple[Floats, Floats]  # lower and upper bounds; each float stands for its exact value


@dataclass(frozen=True, eq=False)
class ValueBounds:
    """Per state, `lower` <= the value of `policy` <= V* <= `upper`. Choices are numbered as in `mdp.sparse`."""

    mdp: Mdp
    lower: Floats
    upper: Floats
    policy: Indices
    solution: Solution | None = None  # the exact one, if floats proved nothing

    @cached_property
    def q(self) -> Intervals:
        """Bounds on Q* per choice."""
        model, rewards = FloatModel(self.mdp.sparse, self.mdp.discount), convert_rewards(self.mdp.sparse)
        with np.errstate(all="ignore"):
            error = model.bound_rounding_error(rewards, max(-self.lower.min(), self.upper.max()))
            lower = model.compute_q_values(rewards, self.lower) - error
            upper = model.compute_q_values(rewards, self.upper) + error
        return np.where(np.isfinite(lower), lower, -np.inf), np.where(np.isfinite(upper), upper, np.inf)

    @cached_property
    def possibly_optimal(self) -> Mask:
        """Per choice, whether it may be optimal. Every optimal choice is marked, so a state's only mark is optimal."""
        return self.q[1] >= self.lower[self.mdp.sparse.state]


def compute_value_bounds(mdp: Mdp, precision: float = 0.0) -> ValueBounds:
    """Bound V*, to within `precision` or else as tightly as floats allow. Raises NoValuesError as `solve_mdp` does.

    Where floats prove nothing, the exact values are computed and rounded outwards.
    """
    collapsed = CollapsedModel(mdp)
    model = FloatModel(collapsed.sparse, mdp.discount)
    if certificate := certify_values(model, convert_rewards(collapsed.sparse), mdp.discount, precision):
        lower, upper, policy = certificate
        return ValueBounds(mdp, lower[collapsed.label], upper[collapsed.label], collapsed.lift_policy(policy))
    solution = solve_mdp(mdp)
    return ValueBounds(mdp, *round_outwards(solution.values), solution.policy, solution)


def compute_policy_value_bounds(mdp: Mdp, choices: Mask | Indices | None = None, precision: float = 0.0) -> Intervals:
    """Bound the least value of any policy within `choices` (a mask or increasing indices; by default all).

    Both bounds are minus infinity where that value is. At discount 1, no end component may have a positive reward.
    """
    negated, diverges = negate_rewards(mdp if choices is None else restrict_choices(mdp, choices))
    bounds = compute_value_bounds(negated, precision)
    return np.where(diverges, -np.inf, -bounds.upper), np.where(diverges, -np.inf, -bounds.lower)


def convert_rewards(model: SparseModel) -> Floats:
    """If a reward overflows, all results are NaN, which no certificate accepts."""
    try:
        return divide_to_floats(model.reward_numerator, model.reward_denominator)
    except OverflowError:
        return np.full(len(model.action), np.nan)


def round_outwards(numbers: Sequence[Rational]) -> Intervals:
    limit = mpq(int(float_info.max))
    nearest = np.array([float(max(-limit, min(number, limit))) for number in numbers])
    with np.errstate(over="ignore"):
        return round_down(nearest), round_up(nearest)
