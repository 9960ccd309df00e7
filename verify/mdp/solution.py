"""The solution of an MDP: V*, Q* and an optimal policy."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from verify.core.numbers.rationals import ZERO, Rational
from verify.errors import InternalError
from verify.mdp.integer_arrays import Indices, Mask, compute_offsets, find_first_marked, to_segment_lists
from verify.mdp.linalg.batch_gcd import reduce_fractions
from verify.mdp.linalg.equations import Equations, ValueVector
from verify.mdp.model import Mdp
from verify.mdp.policy_iteration.bellman import compute_advantage_signs
from verify.mdp.ranked_values import RankedValues, rank_q_values


class PrecisionError(Exception):
    """Approximate values cannot decide a comparison, so the caller must repeat it with exact ones."""


@dataclass(frozen=True, eq=False)
class Solution:
    """A model's optimum. Choices are numbered as in `mdp.sparse`. Q* and the policy are computed lazily.

    With a positive `error`, `values` and `q` are proved to be within `error` of the exact numbers. `optimal` is exact
    even then, and equal ranks of `q` mean equal Q*, but distinct ranks prove nothing until `require_gap` accepts them.
    """

    mdp: Mdp
    values: list[Rational]  # V* per state
    optimal: Mask  # per choice
    find_q: Callable[[], RankedValues] = field(repr=False)
    find_policy: Callable[[], Indices] = field(repr=False)
    error: Rational = ZERO

    @staticmethod
    def from_verified_values(mdp: Mdp, values: ValueVector, optimal: Mask) -> Solution:
        """From values that have passed the Bellman check."""
        reduced = values.fractions or reduce_fractions(values.list_groups())
        per_state = list(map(reduced.__getitem__, values.label.tolist()))
        find_q = partial(rank_q_values, mdp, values, reduced, optimal)
        return Solution(mdp, per_state, optimal, find_q, partial(_find_proper_optimal_policy, mdp, per_state, optimal))

    @staticmethod
    def from_candidate_values(mdp: Mdp, values: list[Rational]) -> Solution:
        model, candidate = mdp.sparse, ValueVector.from_fractions(values)
        sign = compute_advantage_signs(Equations.from_model(model, mdp.discount), candidate)
        if np.maximum.reduceat(sign, model.first_choice[:-1]).any():
            raise InternalError("The computed values do not satisfy Bellman's equation.")
        return Solution.from_verified_values(mdp, candidate, sign == 0)

    def require_gap(self, difference: Rational) -> None:
        """Raise PrecisionError unless the sign of `difference`, which involves at most two values, is the exact one."""
        if self.error and abs(difference) <= 2 * self.error:
            raise PrecisionError

    @cached_property
    def q(self) -> RankedValues:
        """Q* per choice."""
        return self.find_q()

    @cached_property
    def policy(self) -> Indices:
        """One choice per state; this policy attains V*."""
        return self.find_policy()

    @cached_property
    def optimal_actions(self) -> list[list[int]]:
        model = self.mdp.sparse
        return to_segment_lists(model.action[self.optimal], compute_offsets(self.optimal)[model.first_choice])


def _find_proper_optimal_policy(mdp: Mdp, values: list[Rational], optimal: Mask) -> Indices:
    """Return an optimal policy. At discount 1 it must be proper, so it moves to zero-reward states of value 0."""
    model = mdp.sparse
    if mdp.discount < 1:
        return find_first_marked(optimal, model.first_choice)
    zero_reward_choices = {
        state: choice for state, choice in model.graph.get_zero_reward_choices().items() if not values[state]
    }
    proper_policy = model.graph.compute_backward_reachability(zero_reward_choices, optimal.tolist())
    return np.array([zero_reward_choices.get(state, proper_policy[state]) for state in range(model.size)])
