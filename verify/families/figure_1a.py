"""Figures 1(a) and 1(c) of Li et al., reconstructed from the prose."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, cycle

from verify.core.markov.optimality import compute_backup
from verify.core.numbers.rationals import ONE, ZERO, Rational, mpq
from verify.errors import InputError
from verify.families.behaviours import build_behaviour_example
from verify.logic.instances.conversion import Example
from verify.mdp.model import Mdp
from verify.mdp.solve import compute_optimal_values
lazy from verify.learning.behaviour import (
    BehaviourPolicy,
    build_epsilon_greedy_policy,
    build_limit_model,
    compute_occupancy,
    sample_trajectory,
)
lazy from verify.learning.runs import QLearner, StepSize
lazy from verify.learning.view import LearnerView

MERGED_BLOCK = 1  # the block of the two middle states
_PLOT_POINT_COUNT = 600


@dataclass(frozen=True)
class Chattering:
    """The Q-values of the merged state during one Q-learning run."""

    steps: list[int]
    values: dict[str, list[float]]  # per action, its Q-value after each of `steps`
    limits: dict[str, list[Rational]]  # per action, its exact fixed point under each of the two policies
    switches: list[int]  # the steps at which a phase ends


@dataclass(frozen=True)
class Figure1a:
    """The start state's two actions lead to two merged states. There, a1 has reward `best`, a2 `first` or `second`.

    Each of the two behaviour policies prefers one action. Their limits differ if first ≠ second and exploration < 1.
    """

    discount: Rational = mpq(9, 10)
    best: Rational = mpq(2)
    first: Rational = ONE
    second: Rational = ZERO
    exploration: Rational = mpq(1, 10)

    def __post_init__(self) -> None:
        if not 0 < self.exploration <= 1:
            raise InputError(f"exploration must be above 0 and at most 1, not {self.exploration}")

    @property
    def mdp(self) -> Mdp:
        to_first, to_second, to_end = ([(state, ONE)] for state in (1, 2, 3))
        choices = [
            {0: (ZERO, to_first), 1: (ZERO, to_second)},
            {0: (self.best, to_end), 1: (self.first, to_end)},
            {0: (self.best, to_end), 1: (self.second, to_end)},
            {0: (ZERO, to_end), 1: (ZERO, to_end)},
        ]
        return Mdp(
            ["start", "first", "second", "end"],
            ["a1", "a2"],
            self.discount,
            choices,
            [0, MERGED_BLOCK, MERGED_BLOCK, 2],
        )

    @property
    def policies(self) -> list[BehaviourPolicy]:
        return [
            build_epsilon_greedy_policy(LearnerView(self.mdp), preferred_action, self.exploration)
            for preferred_action in (0, 1)
        ]

    def build_example(self) -> Example:
        return build_behaviour_example(self.mdp, *self.policies)

    def run(self, phases: Sequence[int], step_size: StepSize, seed: int = 0) -> Chattering:
        """Run Q-learning, alternating between the two policies. `phases` gives the step count of each phase."""
        view, switches = LearnerView(self.mdp), list(accumulate(phases))
        learner, record_interval = QLearner(view, step_size), -(-switches[-1] // _PLOT_POINT_COUNT)
        steps, q_history = [], []
        for step_number, transition in enumerate(
            sample_trajectory(view, zip(cycle(self.policies), phases), seed), start=1
        ):
            learner.update_q_value(transition)
            if step_number % record_interval == 0:
                steps.append(step_number)
                q_history.append(list(learner.q[MERGED_BLOCK].values()))
        limits = [self._compute_limit_values(view, policy) for policy in self.policies]
        values = {name: [row[action] for row in q_history] for action, name in enumerate(view.mdp.actions)}
        fixed_points = {name: [row[action] for row in limits] for action, name in enumerate(view.mdp.actions)}
        return Chattering(steps, values, fixed_points, switches)

    def _compute_limit_values(self, view: LearnerView, policy: BehaviourPolicy) -> list[Rational]:
        choices = build_limit_model(view, policy, compute_occupancy(view, policy)).choices
        values = compute_optimal_values(choices, self.discount)
        return [compute_backup(choice, self.discount, values) for choice in choices[MERGED_BLOCK].values()]
