"""Exact optimal values by policy iteration."""

from collections.abc import Callable, Sequence
from operator import itemgetter

from verify.core.markov.choices import Choice, Choices
from verify.core.markov.graph import TransitionGraph
from verify.core.markov.optimality import compute_backup
from verify.core.numbers.rationals import ONE, ZERO, Rational
from verify.mdp.linalg.gauss_jordan import solve_linear_system
from verify.mdp.model import Mdp
lazy from verify.mdp.backward_induction import solve_by_backward_induction
lazy from verify.mdp.policy_iteration.engine import compute_optimum
lazy from verify.mdp.solution import Solution

MAX_DENSE_STATE_COUNT = 12  # state count above which arrays are faster than lists
_TERMINAL_CHOICE: Choice = (
    ZERO,
    (),
)  # for zero-reward states at discount 1; values only increase, so it is never reselected


def compute_optimal_values(choices: Choices, discount: Rational, names: Sequence[str] | None = None) -> list[Rational]:
    """Return V* of a model on plain lists. To evaluate a policy, pass only its choices."""
    if len(choices) > MAX_DENSE_STATE_COUNT:
        return solve_mdp(Mdp(names or (), (), discount, choices)).values
    if discount == 1:
        all_choices = [choice for enabled_actions in choices for choice in enabled_actions.values()]
        proper_policy = TransitionGraph.from_choices(choices).find_proper_policy(names)
        policy = [
            _TERMINAL_CHOICE if choice is None else all_choices[choice] for _, choice in sorted(proper_policy.items())
        ]
    else:
        policy = [max(enabled_actions.values(), key=itemgetter(0)) for enabled_actions in choices]
    while True:
        values, next_policy = _improve_policy(choices, discount, policy)
        if next_policy is None:
            return values
        policy = next_policy


def _improve_policy(
    choices: Choices, discount: Rational, policy: list[Choice]
) -> tuple[list[Rational], list[Choice] | None]:
    rows = [[ZERO] * len(choices) + [reward] for reward, _ in policy]
    for state, (_, row) in enumerate(policy):
        rows[state][state] = ONE
        for target, probability in row:
            rows[state][target] -= discount * probability
    values = solve_linear_system(rows)
    improved = False
    for state, enabled_actions in enumerate(choices):
        best, current = values[state], policy[state]
        for choice in enabled_actions.values():
            if choice is not current and (q_value := compute_backup(choice, discount, values)) > best:
                best, policy[state], improved = q_value, choice, True
    return values, policy if improved else None


def solve_mdp(mdp: Mdp, before_long_run: Callable[[], None] | None = None) -> Solution:
    """V*, Q* and the optimal choices of a model of any size. `before_long_run` is as in `compute_optimum`."""
    if mdp.sparse.size <= MAX_DENSE_STATE_COUNT:
        return Solution.from_candidate_values(mdp, compute_optimal_values(mdp.choices, mdp.discount, mdp.states))

    optimum = solve_by_backward_induction(mdp) or compute_optimum(mdp, before_long_run)
    return Solution.from_verified_values(mdp, *optimum)


def solve_by_policy_iteration(mdp: Mdp, before_long_run: Callable[[], None] | None = None) -> Solution:
    return Solution.from_verified_values(mdp, *compute_optimum(mdp, before_long_run))
