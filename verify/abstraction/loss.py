"""The worst loss over all optimal abstract policies, by branch and bound.

Letting the members of a block choose independently gives an upper bound; any one policy gives a lower bound. The
search fixes one block's action at a time until the bounds are equal or the budget is exhausted. The problem is NP-hard.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from heapq import heappop, heappush
from itertools import count
from math import inf
from typing import NamedTuple, cast

import numpy as np

from verify.abstraction.bounded_solution import round_to_decimals
from verify.abstraction.improper_policies import find_improper_policy
from verify.abstraction.optimal_policies import OptimalAbstractPolicies
from verify.abstraction.partition import StatePartition, compute_name_ranks
from verify.abstraction.type_checks import compute_value_ranks
from verify.core.markov.choices import Choice, Row
from verify.core.markov.optimality import compute_backup
from verify.core.numbers.rationals import ZERO, ExtendedRational, Rational
from verify.mdp.integer_arrays import Indices, Mask
from verify.mdp.progress import report_progress
from verify.mdp.ranked_values import RankedValues
from verify.mdp.solution import Solution
lazy from verify.mdp.bounds.value_bounds import compute_policy_value_bounds

SEARCH_BUDGET = 400_000  # per unit of effort: models solved, times their size
_POLICY_ERROR_FACTOR = 10  # the error allowed in a policy's values, as a multiple of the error of V*
OptionalValues = Sequence[Rational | None]  # None stands for minus infinity


class WorstCaseLoss(NamedTuple):
    lower_bound: ExtendedRational
    upper_bound: ExtendedRational
    policy: Mask  # attains the lower bound
    state: int  # the state where it does, or one of the start states


class _LossBound(NamedTuple):
    loss: ExtendedRational
    sources: list[int]  # the ground states whose values determine the loss
    values: OptionalValues


@dataclass(frozen=True)
class LossSearch:
    optimal_policies: OptimalAbstractPolicies
    solution: Solution  # of the ground MDP
    effort: int = 1

    @property
    def _loss_error(self) -> Rational:
        """The maximum error of a computed loss; 0 if `solution` is exact."""
        return (1 + _POLICY_ERROR_FACTOR) * self.solution.error

    def find_worst_state_loss(self) -> WorstCaseLoss:
        """Bound the worst loss over all states. Either both bounds are 0 or neither, unless z3 returned unknown.

        If `solution` has an `error`, only the upper bound tells whether the loss is 0.
        """
        return self._run_branch_and_bound(self._compute_max_loss)

    def find_worst_start_loss(self, start: Row) -> WorstCaseLoss:
        def expected_loss(values: OptionalValues) -> _LossBound:
            total, sources = ZERO, [state for state, _ in start]
            for state, probability in start:
                if isinstance(loss := self._compute_state_loss(state, values), float):
                    return _LossBound(inf, sources, values)
                total += probability * loss
            return _LossBound(total, sources, values)

        worst = self._run_branch_and_bound(expected_loss)
        if self.solution.error and not worst.lower_bound and not self._can_reach_suboptimal_choice(start):
            return worst._replace(upper_bound=ZERO)
        return worst

    def find_preferred_policy(self) -> Mask:
        """Return an optimal abstract policy that prefers actions optimal for every member of the block."""
        abstraction, greedy = self.optimal_policies.abstraction, self.optimal_policies.abstract_solution.optimal
        policy = self.optimal_policies.select_policy(
            greedy & abstraction.find_unanimous_pairs(self.solution.optimal)[abstraction.shared_pairs], greedy
        )
        assert policy is not None, "an MDP has an optimal policy"
        return policy

    def _can_reach_suboptimal_choice(self, start: Row) -> bool:
        model = self.solution.mdp.sparse
        allowed = self.optimal_policies.abstraction.lift_mask(self._initial_search_state[0])
        goals = model.state[allowed & ~self.solution.optimal].tolist()
        reaching = model.graph.compute_backward_reachability(goals, allowed.tolist())
        return any(state in reaching for state, _ in start)

    def _evaluate_policies(self, allowed: Mask) -> OptionalValues:
        """Return `compute_value_lower_bounds(allowed)`, or an approximation if `solution` is one."""
        if error := self.solution.error:
            lower, upper = compute_policy_value_bounds(self.optimal_policies.build_relaxation(allowed))
            diverges = upper == -inf  # an upper bound that merely overflows is finite
            rounded = round_to_decimals(np.where(diverges, 0, lower), np.where(diverges, 0, upper))
            if rounded and rounded[1] <= _POLICY_ERROR_FACTOR * error:
                pairs = zip(rounded[0].tolist(), diverges.tolist(), strict=True)
                return [None if is_infinite else multiple * rounded[1] for multiple, is_infinite in pairs]
        return self.optimal_policies.compute_value_lower_bounds(allowed)

    def _compute_state_loss(self, state: int, values: OptionalValues) -> ExtendedRational:
        return inf if (value := values[state]) is None else self.solution.values[state] - value

    def _compute_max_loss(self, values: OptionalValues) -> _LossBound:
        losses = [self._compute_state_loss(state, values) for state in range(len(values))]
        largest, names = max(losses), self.solution.mdp.states
        state = min((state for state, loss in enumerate(losses) if loss == largest), key=names.__getitem__)
        return _LossBound(largest, [state], values)

    @cached_property
    def _initial_search_state(self) -> tuple[Mask, Mask | None]:
        """The allowed abstract choices and an initial policy with positive loss, or None if every loss is 0."""
        policies, solution = self.optimal_policies, self.solution
        allowed = policies.abstract_solution.optimal.copy()
        allowed[policies.find_dominated_choices()] = False
        ground_choices = policies.abstraction.lift_choices(allowed)
        for choice in self._sort_choices_by_regret(ground_choices[~solution.optimal[ground_choices]]):
            if (policy := policies.select_policy(policies.fix_choice(allowed, choice))) is not None:
                return allowed, policy
            allowed[choice] = False
        may_be_improper = solution.mdp.discount == 1 and not solution.error  # see `solve_with_bounds`
        if may_be_improper and self._compute_max_loss(policies.compute_value_lower_bounds(allowed)).loss:
            improper = find_improper_policy(policies, solution, allowed, self.effort)
            if not improper.is_infeasible:
                return allowed, self.find_preferred_policy() if improper.policy is None else improper.policy
        return allowed, None

    def _sort_choices_by_regret(self, ground_choices: Indices) -> list[int]:
        """Return the abstract choices of `ground_choices` in decreasing order of V* - Q*."""
        if not len(ground_choices):
            return []
        q, state = self.solution.q, self.solution.mdp.sparse.state[ground_choices]
        regret_classes = StatePartition.from_labels(
            q.rank[ground_choices] * len(q.distinct) + compute_value_ranks(self.solution)[state]
        )
        regret = RankedValues.from_numbers(
            [
                self.solution.values[state[index]] - q[ground_choices[index]]
                for index in regret_classes.representatives.tolist()
            ]
        )
        choice = self.optimal_policies.abstraction.abstract_choice[ground_choices]
        by_name = compute_name_ranks(self.solution.mdp.states)[state]
        order = np.lexsort((self.optimal_policies.action_rank[choice], by_name, -regret.rank[regret_classes.block]))
        return list(dict.fromkeys(choice[order].tolist()))

    def _run_branch_and_bound(self, measure: Callable[[OptionalValues], _LossBound]) -> WorstCaseLoss:
        policies, (allowed, policy) = self.optimal_policies, self._initial_search_state
        if policy is None:
            return WorstCaseLoss(ZERO, ZERO, self.find_preferred_policy(), 0)
        incumbent = measure(self._evaluate_policies(policy))
        root = incumbent if np.array_equal(policy, allowed) else measure(self._evaluate_policies(allowed))
        newest_first, budget = count(0, -1), self._budget
        queue = [(-root.loss, next(newest_first), allowed, root)]
        while queue and self._is_larger(queue[0][3].loss, incumbent.loss) and budget > 0:
            report_progress(f"searching the optimal abstract policies: at most {budget:,} more to solve")
            _, _, allowed, bound = heappop(queue)
            candidate, block = self._round_bound_to_policy(allowed, bound)
            candidate_bound, budget = measure(self._evaluate_policies(candidate)), budget - 1
            if candidate_bound.loss > incumbent.loss:
                incumbent, policy = candidate_bound, candidate
            if self._is_larger(bound.loss, incumbent.loss):
                for choice in self._list_block_choices(allowed, block):
                    if policies.select_policy(restricted := policies.fix_choice(allowed, choice)) is not None:
                        bound, budget = measure(self._evaluate_policies(restricted)), budget - 1
                        heappush(queue, (-bound.loss, next(newest_first), restricted, bound))
        upper_bound = max(incumbent.loss, queue[0][3].loss) if queue else incumbent.loss
        if not (error := self._loss_error) or isinstance(loss := incumbent.loss, float):  # an infinite loss is exact
            return WorstCaseLoss(incumbent.loss, upper_bound, policy, incumbent.sources[0])
        if not isinstance(upper_bound, float):
            upper_bound = max(upper_bound, loss + 2 * error) + error  # pruned sets are within 2 `error` of `loss`
        return WorstCaseLoss(max(loss - error, ZERO), upper_bound, policy, incumbent.sources[0])

    def _is_larger(self, loss: ExtendedRational, other: ExtendedRational) -> bool:
        """Return whether `loss` exceeds `other` by more than their errors."""
        return loss > (other if isinstance(other, float) else other + 2 * self._loss_error)

    @property
    def _budget(self) -> int:
        bits: int = max(value.denominator.bit_length() for value in self.solution.q.distinct)
        size = len(self.solution.mdp.sparse.target) * (1 + bits // 500) + 400
        return max(self.effort * SEARCH_BUDGET // size, size < 5 * SEARCH_BUDGET)

    def _list_block_choices(self, allowed: Mask, block: int) -> list[int]:
        first = self.optimal_policies.abstract_solution.mdp.sparse.first_choice
        choices = [choice for choice in range(first[block], first[block + 1]) if allowed[choice]]
        return sorted(choices, key=self.optimal_policies.action_rank.__getitem__)

    def _round_bound_to_policy(self, allowed: Mask, bound: _LossBound) -> tuple[Mask, int]:
        """Round `bound` to an optimal abstract policy; return that policy and the block to branch on.

        In breadth-first order from `bound.sources`, the first visited member selects its block's action. The branch
        block is the first whose members conflict or whose selection is improper, else any with several choices.
        """
        policies, mdp, by_name = self.optimal_policies, self.solution.mdp, self.solution.mdp.states.__getitem__
        block_of, action_of = policies.abstraction.partition.block, policies.abstract_solution.mdp.sparse.action
        selected: dict[int, int] = {}
        minimizing = np.zeros_like(allowed)
        conflicting_blocks, open_blocks = [], []
        queue, seen = sorted(bound.sources, key=by_name), set(bound.sources)
        for state in queue:
            options = self._list_block_choices(allowed, block := int(block_of[state]))
            if len(options) > 1:
                q_values = [
                    _compute_q_value(mdp.choices[state][action_of[c]], mdp.discount, bound.values) for c in options
                ]
                min_q = min(q_values)
                worst = [choice for choice, q_value in zip(options, q_values, strict=True) if q_value == min_q]
                open_blocks.append(block)
            else:
                worst = options
            minimizing[worst] = True
            if selected.setdefault(block, worst[0]) not in worst:
                conflicting_blocks.append(block)
            unvisited = {target for target, _ in mdp.choices[state][action_of[selected[block]]][1]} - seen
            queue += sorted(unvisited, key=by_name)
            seen |= unvisited
        preferred = np.zeros_like(allowed)
        preferred[list(selected.values())] = True
        policy = policies.select_policy(preferred, minimizing, allowed)
        assert policy is not None, "every queued choice set contains an optimal abstract policy"
        conflicting_blocks += (block for block, choice in selected.items() if not policy[choice])
        # If no reachable block has several choices, the policy attains the bound and the block is unused.
        return policy, (conflicting_blocks or open_blocks or [0])[0]


def _compute_q_value(choice: Choice, discount: Rational, values: OptionalValues) -> ExtendedRational:
    if any(values[target] is None for target, _ in choice[1]):
        return -inf
    return compute_backup(choice, discount, cast("Sequence[Rational]", values))
