"""Examples with behaviour policies and their exact occupancy measures."""

from verify.core.numbers.rationals import ONE, ZERO, Rational, mpq
from verify.logic.instances.conversion import Example
from verify.mdp.model import Mdp
lazy from verify.learning.behaviour import BehaviourPolicy, compute_occupancy
lazy from verify.learning.view import LearnerView


def build_behaviour_example(mdp: Mdp, *behaviours: BehaviourPolicy) -> Example:
    """Bind `behaviours` to σ, σ′, ... and their occupancies to μ, μ′, .... Episodes start in state 0."""
    values: dict[str, object] = {"start": 0}
    for index, behaviour in enumerate(behaviours):
        values["σ" + "′" * index] = [
            [action_probabilities.get(a, ZERO) for a in range(len(mdp.actions))] for action_probabilities in behaviour
        ]
        values["μ" + "′" * index] = compute_occupancy(LearnerView(mdp), behaviour)
    return Example([mdp], values)


def build_tie_breaking_example(discount: Rational = mpq(1, 2), bias: Rational = mpq(1, 2)) -> Example:
    """Build two merged, alternating states with two tied suboptimal actions.

    The behaviour policy prefers a different tied action in each state, by `bias`.
    """
    to_first, to_second = [(0, ONE)], [(1, ONE)]
    choices = [
        {0: (mpq(2), to_second), 1: (ONE, to_second), 2: (ONE, to_second)},
        {0: (mpq(2), to_first), 1: (ZERO, to_first), 2: (ZERO, to_first)},
    ]
    mdp = Mdp(["rich", "poor"], ["best", "a1", "a2"], discount, choices, blocks=[0, 0])
    high_probability, low_probability = (1 + bias) / 3, (1 - bias) / 3
    return build_behaviour_example(
        mdp,
        [{0: ONE / 3, 1: high_probability, 2: low_probability}, {0: ONE / 3, 1: low_probability, 2: high_probability}],
    )


def build_rare_action_example(discount: Rational = mpq(1, 2), cost: Rational = ONE) -> Example:
    """Build a one-state MDP with two actions, whose rewards are 0 and -`cost`."""
    choices = [{0: (ZERO, [(0, ONE)]), 1: (-cost, [(0, ONE)])}]
    return Example([Mdp(["s"], ["usual", "rare"], discount, choices, blocks=[0])])
