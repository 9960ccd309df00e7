"""Floating-point estimates of losses, and the sets of ground choices that stay within a budget."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, combinations, islice

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from verify.abstraction.compression.float_mdp import RELATIVE_TOLERANCE, FloatMdp, convert_to_floats
from verify.core.numbers.rationals import Rational, mpq
from verify.mdp.integer_arrays import Floats, Mask
from verify.mdp.model import Mdp
from verify.mdp.progress import report_progress

_MAX_BUDGET = mpq(10**300)  # within the range of a float
_MAX_ACTION_SUBSETS = 200  # of one size
_MAX_RESTRICTED_SOLVES = 24
_REGRET_FRACTIONS = tuple(4.0**-exponent for exponent in range(8))  # of the budget, tried as the largest regret


@dataclass(frozen=True, eq=False)
class LossEstimator:
    """All numbers are in multiples of `unit`. A set of policies is a mask over the ground choices."""

    mdp: Mdp
    model: FloatMdp
    unit: Rational
    values: Floats  # V*
    optimal: Mask
    _start: Floats | None  # per state, its start probability; None if the loss at every state counts
    budget: float = 0
    _losses: dict[bytes, float] = field(default_factory=dict)
    _allowed: Mask | bool = True  # the choices that an acceptable set may have

    @staticmethod
    def from_mdp(mdp: Mdp, start_only: bool, guess: Floats | None) -> LossEstimator:
        """`guess` is an estimate of V* in units of reward."""
        report_progress("estimating the optimal values")
        (model, unit), start = convert_to_floats(mdp), np.zeros(len(mdp.states))
        optimal, values = model.find_greedy_choices(np.zeros(model.size) if guess is None or unit != 1 else guess)
        for state, probability in mdp.start or ():
            start[state] = float(probability)
        return LossEstimator(mdp, model, unit, values, optimal, start if start_only else None)

    def with_budget(self, max_loss: Rational) -> LossEstimator:
        return replace(self, budget=float(min(max_loss / self.unit, _MAX_BUDGET)) + 10 * self.tolerance)

    def restrict_to_choices(self, allowed: Mask) -> LossEstimator:
        """Propose only the `allowed` choices, of which each state must have one."""
        values = self.model.estimate_values(allowed, self.values)
        optimal = self.model.find_near_maxima(np.where(allowed, self.model.compute_backups(values), -np.inf), values)
        return replace(self, values=values, optimal=optimal, _losses={}, _allowed=allowed)

    @cached_property
    def tolerance(self) -> float:
        return float(RELATIVE_TOLERANCE * abs(self.values).max())

    @cached_property
    def regret(self) -> Floats:
        """Per choice, V* - Q*."""
        return self.values[self.model.state] - self.model.compute_backups(self.values)

    @cached_property
    def admissible_mask(self) -> Mask:
        """The choices that a policy within the budget may take: its loss at a state is at least the regret there."""
        importance = 1 if self._start is None else self._start[self.model.state]
        return self.optimal | (self._allowed & (self.regret * importance <= self.budget))

    @cached_property
    def occupancy(self) -> Floats:
        """Per state, a positive weight for its regret: uniform, or about the optimal policy's visits from the start."""
        if self._start is None:
            return np.ones(len(self.values))
        policy = self.model.find_greedy_policy(-self.regret)
        visits = self.model.compute_occupancy(policy, self._start)
        return np.maximum(visits, RELATIVE_TOLERANCE)

    def estimate_loss(self, choices: Mask) -> float:
        """Estimate the worst loss of the policies within `choices`."""
        if (key := np.packbits(choices).tobytes()) not in self._losses:
            self._losses[key] = self._measure_loss(self.model.estimate_values(choices, self.values, minimize=True))
        return self._losses[key]

    def is_within_budget(self, choices: Mask) -> bool:
        return not (choices & ~self.admissible_mask).any() and self.estimate_loss(choices) <= self.budget

    def generate_acceptable_sets(self) -> Iterator[Mask]:
        """Yield sets of choices whose policies are all within the budget: few actions, optimal, then near-optimal."""
        for choices in self._reduce_action_set(), self.optimal:
            if choices is not None:
                # Freeing the unreachable states allows fewer blocks, but their weights may be harder to fit.
                if not np.array_equal(unconstrained := self._unconstrain_unreachable_states(choices), choices):
                    yield unconstrained
                yield choices
        for fraction in _REGRET_FRACTIONS:
            choices = self.optimal | (self._allowed & (self.regret <= fraction * self.budget))
            if np.array_equal(choices, self.optimal):
                return
            if self.is_within_budget(choices):
                yield self._unconstrain_unreachable_states(choices)
                return

    def _reduce_action_set(self) -> Mask | None:
        """Return the best choices within a small set of actions, or None if no action could be removed.

        Each round tries the sets with one action less: first the subsets of the current set, then any others.
        """
        action, values, best = self.mdp.sparse.action, self.values, None
        usage = np.bincount(action[self.optimal], minlength=len(self.mdp.actions))
        by_usage: list[int] = np.argsort(-usage, kind="stable").tolist()
        current = tuple(index for index in by_usage if usage[index])
        solve_count = 0
        while len(current) > 1:
            subsets = chain(combinations(current, len(current) - 1), combinations(by_usage, len(current) - 1))
            for subset in dict.fromkeys(islice(subsets, _MAX_ACTION_SUBSETS)):
                allowed = self.admissible_mask & np.isin(action, subset)
                if not self.model.covers_every_state(allowed):
                    continue
                restricted = values
                if not self.model.covers_every_state(self._find_max_score_choices(allowed, values)):
                    if (solve_count := solve_count + 1) > _MAX_RESTRICTED_SOLVES:
                        return best
                    report_progress(f"solving with {len(subset):,} of the actions")
                    restricted = self.model.estimate_values(allowed, values)
                choices = self._find_max_score_choices(allowed, restricted)
                if self._measure_loss(restricted) <= self.budget and self.model.covers_every_state(choices):
                    current, values, best = subset, restricted, choices
                    break
            else:
                break
        return best

    def _find_max_score_choices(self, allowed: Mask, values: Floats) -> Mask:
        """Return the allowed choices whose backup attains `values`, so that each of their policies does too."""
        return allowed & (self.model.compute_backups(values) >= values[self.model.state] - self.tolerance)

    def _unconstrain_unreachable_states(self, choices: Mask) -> Mask:
        """Add every choice of the states that `choices` cannot reach from the start, if only the start counts."""
        if self._start is None:
            return choices
        size, entries = len(self.values), self.model.matrix[np.flatnonzero(choices)].tocoo()
        graph = csr_array((np.ones(entries.nnz), (self.model.state[choices][entries.row], entries.col)), (size, size))
        is_unreachable: Mask = np.isinf(dijkstra(graph, indices=np.flatnonzero(self._start), min_only=True))
        return choices | is_unreachable[self.model.state]

    def _measure_loss(self, values: Floats) -> float:
        losses = self.values - values
        return float(losses.max() if self._start is None else losses @ self._start)
