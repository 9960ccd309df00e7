"""The optimal policies of an abstract MDP, and bounds on their values in the ground MDP."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from verify.abstraction.bisimulation import solve_via_quotient
from verify.abstraction.end_components import find_dominated_choices, find_zero_reward_end_components
from verify.abstraction.partition import compute_name_ranks
from verify.abstraction.quotient import Abstraction
from verify.core.markov.graph import find_strong_components
from verify.core.numbers.rationals import ONE, ZERO, Rational
from verify.mdp.integer_arrays import Indices, Mask, build_mask, compute_segment_ids, find_equal_key_segments
from verify.mdp.model import Mdp
from verify.mdp.policies import compute_minimum_values, restrict_choices
from verify.mdp.solution import Solution


@dataclass(frozen=True)
class OptimalAbstractPolicies:
    """The optimal abstract policies. A policy or a set of policies is a mask over the abstract choices.

    Below discount 1 any greedy policy is optimal. At discount 1 it must also be proper: it reaches a zero-reward
    end component of value 0 with probability 1.
    """

    abstraction: Abstraction
    abstract_solution: Solution  # of the abstract MDP

    @property
    def block(self) -> Indices:
        """Per abstract choice, its block."""
        return self.abstract_solution.mdp.sparse.state

    @cached_property
    def action_rank(self) -> Indices:
        """Per abstract choice, the rank of its action's name."""
        return compute_name_ranks(self.abstract_solution.mdp.actions)[self.abstract_solution.mdp.sparse.action]

    def fix_choice(self, allowed: Mask, choice: int) -> Mask:
        """Return `allowed` with `choice` as the only choice of its block."""
        restricted: Mask = allowed & (self.block != self.block[choice])
        restricted[choice] = True
        return restricted

    def select_policy(self, *preference_sets: Mask) -> Mask | None:
        """Select an optimal policy within the last of these nested sets of greedy choices, preferring earlier sets."""
        if self.abstract_solution.mdp.discount == 1:
            return self._find_proper_policy(preference_sets)
        order = np.lexsort((self.action_rank, -np.sum(preference_sets, axis=0), self.block))
        return build_mask(order[find_equal_key_segments(self.block)[:-1]], len(self.block))

    def find_dominated_choices(self) -> list[int]:
        """Return the greedy choices that no proper policy takes, because their own block dominates their targets."""
        if self.abstract_solution.mdp.discount < 1:
            return []
        graph, greedy = self.abstract_solution.mdp.sparse.graph, self.abstract_solution.optimal
        zero_reward = graph.find_closed_choices(np.flatnonzero(greedy & self.zero_reward_choices).tolist())
        return sorted(
            set(find_dominated_choices(graph, {graph.state[choice] for choice in zero_reward}, greedy.tolist()))
            - set(zero_reward)
        )

    def compute_value_lower_bounds(self, allowed: Mask) -> list[Rational | None]:
        """Per ground state, a lower bound on the value of the optimal policies in `allowed`; None is minus infinity."""
        return compute_minimum_values(self.build_relaxation(allowed), solve_via_quotient)

    def build_relaxation(self, allowed: Mask) -> Mdp:
        """Return a ground model whose minimum values are `compute_value_lower_bounds(allowed)`.

        The members of a block choose independently, so the bound is exact for a single policy.
        """
        ground_choices = self.abstraction.lift_choices(allowed)
        ground = restrict_choices(self.abstraction.ground, ground_choices)
        if ground.discount < 1:
            return ground
        return self._collapse_end_components(ground, np.flatnonzero(self._transient_choices[ground_choices]).tolist())

    @cached_property
    def zero_reward_choices(self) -> Mask:
        """The abstract choices with reward 0 whose block has value 0."""
        has_zero_value = np.array([not value for value in self.abstract_solution.values])
        is_zero_reward: Mask = has_zero_value[self.block] & (self.abstract_solution.mdp.sparse.reward_numerator == 0)
        return is_zero_reward

    def _find_proper_policy(self, preference_sets: tuple[Mask, ...]) -> Mask | None:
        graph, policy = self.abstract_solution.mdp.sparse.graph, dict[int, int]()
        for preferred in preference_sets:
            for choice in sorted(
                graph.find_closed_choices(np.flatnonzero(preferred & self.zero_reward_choices).tolist())
            ):
                policy.setdefault(graph.state[choice], choice)
            steps = graph.compute_backward_reachability(policy, preferred.tolist())
            policy |= {block: step for block, step in steps.items() if step is not None}
        return build_mask(list(policy.values()), len(self.block)) if len(policy) == graph.size else None

    @cached_property
    def _transient_choices(self) -> Mask:
        """Ground choices that cannot by themselves form a recurrent class of a lifted optimal policy.

        Each enters every block that its abstract choice enters, so a ground cycle of them would also be an abstract
        cycle, in blocks where staying on zero rewards is not optimal.
        """
        abstraction, abstract = self.abstraction, self.abstract_solution.mdp.sparse
        ground, choice = (
            abstraction.ground.sparse.relabel_targets(abstraction.partition.block),
            abstraction.abstract_choice,
        )
        size, entry_choice = abstract.size, compute_segment_ids(ground.first_entry)
        in_abstract_support = np.isin(
            choice[entry_choice] * size + ground.target,
            compute_segment_ids(abstract.first_entry) * size + abstract.target,
        )
        has_full_support = (
            np.bincount(entry_choice[in_abstract_support], minlength=len(choice))
            == np.diff(abstract.first_entry)[choice]
        )
        transient: Mask = has_full_support & ~self.zero_reward_choices[choice]
        return transient

    @staticmethod
    def _collapse_end_components(mdp: Mdp, transient_choices: list[int]) -> Mdp:
        """Collapse each zero-reward end component of `transient_choices` to one state with only its exit choices."""
        graph = mdp.sparse.graph
        if not (inner := set(find_zero_reward_end_components(graph, transient_choices))):
            return mdp
        successors: list[list[int]] = [[] for _ in mdp.states]
        for choice in inner:
            successors[graph.state[choice]] += graph.targets[choice]
        choices, first_choice = list(mdp.choices), mdp.sparse.first_choice.tolist()
        for members in find_strong_components(successors):
            if successors[representative := members[0]]:
                exits = [
                    choice
                    for state in members
                    for choice_index, choice in enumerate(choices[state].values(), first_choice[state])
                    if choice_index not in inner
                ]
                for state in members:
                    choices[state] = dict(
                        enumerate(exits if state == representative else [(ZERO, [(representative, ONE)])])
                    )
        return replace(mdp, actions=[""] * max(len(mdp.actions), *map(len, choices)), storage=choices)
