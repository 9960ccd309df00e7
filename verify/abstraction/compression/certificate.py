"""Rigorous bounds on the worst loss of the optimal abstract policies, for the exact weights of a candidate."""

from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np

from verify.abstraction.bisimulation import solve_via_quotient
from verify.abstraction.bounded_solution import solve_with_bounds
from verify.abstraction.loss import LossSearch
from verify.abstraction.optimal_policies import OptimalAbstractPolicies
from verify.abstraction.partition import StatePartition
from verify.abstraction.quotient import Abstraction
from verify.core.numbers.rationals import ZERO, Rational, mpq
from verify.errors import NoValuesError
from verify.mdp.bounds.certificate import round_down, round_up
from verify.mdp.bounds.value_bounds import ValueBounds, compute_policy_value_bounds, compute_value_bounds
from verify.mdp.integer_arrays import Floats, Indices, Mask
from verify.mdp.model import Mdp
from verify.mdp.progress import report_progress
from verify.mdp.solution import Solution

MAX_EXACT_TRANSITIONS = 4_000  # up to this size, exact values are cheap
_DIGIT_COUNT = 10  # significant digits of a reported bound


class Certificate(NamedTuple):
    abstraction: Abstraction
    lower_bound: Rational  # on the worst loss of an optimal abstract policy
    upper_bound: Rational
    actions: Indices  # per block, the action of a policy that loses at most `upper_bound`


class LossCertifier:
    """Uses certified float bounds, and exact values on small models and where the bounds are inconclusive."""

    def __init__(self, mdp: Mdp, start_only: bool, effort: int) -> None:
        """Raises NoValuesError if V* is undefined."""
        self.mdp, self.start_only, self.effort = mdp, start_only, effort
        self._bounds: ValueBounds | None = None
        self._losses: dict[bytes, tuple[Rational, Rational] | None] = {}
        if len(mdp.sparse.target) > MAX_EXACT_TRANSITIONS:
            bounds = compute_value_bounds(mdp)
            if np.isfinite(bounds.lower).all() and np.isfinite(bounds.upper).all():
                self._bounds = bounds

    @cached_property
    def _solution(self) -> Solution:
        return solve_via_quotient(self.mdp)

    @cached_property
    def _optimal_choices(self) -> Mask:
        """The exact optimal choices, which often need no exact values."""
        solution = solve_with_bounds(self.mdp, choices_only=True)
        if not solution.error:
            self._solution = solution
        return solution.optimal

    @property
    def value_estimates(self) -> Floats | None:
        return self._bounds.lower if self._bounds else None

    def find_possibly_optimal_choices(self, max_loss: Rational) -> Mask:
        """Return a superset of the optimal choices. It is exact if certifying `max_loss` needs those anyway."""
        if not self._bounds:
            return self._solution.optimal
        choices = self._bounds.possibly_optimal
        return choices if max_loss or np.count_nonzero(choices) == len(self._bounds.lower) else self._optimal_choices

    def get_value_bounds(self, state: int) -> tuple[Rational, Rational]:
        """Return bounds on V* at `state`."""
        if self._bounds:
            return mpq(self._bounds.lower[state]), mpq(self._bounds.upper[state])
        return self._solution.values[state], self._solution.values[state]

    def compute_magnitude_bounds(self) -> tuple[Rational, Rational]:
        """Return bounds on the largest |V*|."""
        if self._bounds:
            lower, upper = self._bounds.lower, self._bounds.upper
            return _round_bounds_outward(max(lower.max(), -upper.min(), 0.0), max(upper.max(), -lower.min()))
        largest = max(map(abs, self._solution.values))
        return largest, largest

    def certify_abstraction(
        self, partition: StatePartition, counts: Indices | None, max_loss: Rational
    ) -> Certificate | None:
        """Return None unless the loss is proved to be at most `max_loss`. The weights are proportional to `counts`."""
        report_progress(f"certifying {partition.size:,} blocks")
        abstraction = Abstraction(self.mdp, partition, None if counts is None else _to_weights(partition, counts))
        try:
            if self._bounds and (certificate := self._certify_by_bounds(abstraction, self._bounds)):
                if certificate.upper_bound <= max_loss:
                    return certificate
                if certificate.lower_bound > max_loss:
                    return None
            policies = OptimalAbstractPolicies(abstraction, solve_via_quotient(abstraction.abstract))
        except NoValuesError:  # of the abstract MDP
            return None
        return self._certify_by_exact_values(policies, max_loss)

    def _certify_by_bounds(self, abstraction: Abstraction, bounds: ValueBounds) -> Certificate | None:
        """Every optimal abstract policy takes only choices that may be optimal, so their worst values bound its own."""
        abstract_bounds = compute_value_bounds(abstraction.abstract)
        candidates = abstract_bounds.possibly_optimal
        choices = abstraction.lift_mask(candidates)
        if (key := np.packbits(choices).tobytes()) not in self._losses:
            self._losses[key] = self._bound_worst_loss(choices, bounds)
        if (loss := self._losses[key]) is None:
            return None
        # With several candidates in a block, the worst values need not be those of an optimal abstract policy.
        is_unique = np.count_nonzero(candidates) == abstraction.partition.size
        actions = abstraction.abstract.sparse.action[abstract_bounds.policy]
        return Certificate(abstraction, loss[0] if is_unique else ZERO, loss[1], actions)

    def _bound_worst_loss(self, choices: Mask, bounds: ValueBounds) -> tuple[Rational, Rational] | None:
        """Bound the worst loss of the ground policies within `choices`. Return None if a bound is not finite."""
        if (
            self.mdp.discount < 1
            and np.array_equal(choices, bounds.possibly_optimal)
            and choices.sum() == len(bounds.lower)
        ):
            return ZERO, ZERO  # each state's only choice that may be optimal
        lower, upper = compute_policy_value_bounds(self.mdp, choices)
        with np.errstate(all="ignore"):
            least, greatest = round_down(bounds.lower - upper).clip(min=0), round_up(bounds.upper - lower)
        if not self.start_only:
            return _round_bounds_outward(least.max(), greatest.max()) if np.isfinite(greatest).all() else None
        start = self.mdp.start or ()
        if not all(np.isfinite(greatest[state]) for state, _ in start):
            return None
        low, high = (
            sum((probability * mpq(losses[state]) for state, probability in start), ZERO)
            for losses in (least, greatest)
        )
        return _round_bounds_outward(low, high)

    def _certify_by_exact_values(self, policies: OptimalAbstractPolicies, max_loss: Rational) -> Certificate | None:
        abstraction = policies.abstraction
        if self._bounds and self.mdp.discount < 1:
            solution = policies.abstract_solution
            if self._optimal_choices[abstraction.lift_choices(solution.optimal)].all():
                return Certificate(abstraction, ZERO, ZERO, solution.mdp.sparse.action[solution.policy])
        search = LossSearch(policies, self._solution, self.effort)
        worst = (
            search.find_worst_start_loss(self.mdp.start or ()) if self.start_only else search.find_worst_state_loss()
        )
        if worst.upper_bound > max_loss:
            return None
        actions = abstraction.abstract.sparse.action[search.find_preferred_policy()]
        return Certificate(
            abstraction, cast("Rational", worst.lower_bound), cast("Rational", worst.upper_bound), actions
        )


def _round_bounds_outward(lower: float | Rational, upper: float | Rational) -> tuple[Rational, Rational]:
    """Round both bounds outwards to short decimals."""
    low, high = (
        mpq(*Context(_DIGIT_COUNT, rounding).divide(*map(int, bound.as_integer_ratio())).as_integer_ratio())
        for bound, rounding in ((lower, ROUND_FLOOR), (upper, ROUND_CEILING))
    )
    return low, high


def _to_weights(partition: StatePartition, counts: Indices) -> list[Rational]:
    totals = np.zeros(partition.size, dtype=np.int64)
    np.add.at(totals, partition.block, counts)
    pairs = zip(counts.tolist(), totals[partition.block].tolist(), strict=True)
    return [mpq(count, total) if count else ZERO for count, total in pairs]
