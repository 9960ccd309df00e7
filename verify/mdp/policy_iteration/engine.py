"""Policy iteration on arrays: floating point proposes a policy, and exact arithmetic evaluates and checks it."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from numpy.typing import NDArray

from verify.core.numbers.rationals import Rational, mpq
from verify.errors import InternalError
from verify.mdp.integer_arrays import Indices, Mask, find_first_marked
from verify.mdp.linalg.equations import Equations, ValueVector
from verify.mdp.linalg.exact_solutions import generate_solutions
from verify.mdp.linalg.float_system import scale_to_floats
from verify.mdp.model import Mdp
from verify.mdp.policy_iteration.bellman import compute_advantage_signs, compute_advantages
from verify.mdp.policy_iteration.float_value_iteration import FloatPolicySolver
from verify.mdp.policy_iteration.termination import add_terminal_choices
from verify.mdp.progress import report_progress
from verify.mdp.sparse import SparseModel

_DAMPING_DISCOUNT_THRESHOLD = 1 - mpq(1, 2**30)

PolicyEvaluation = tuple[ValueVector, NDArray[np.int8]]  # a policy's values and, per choice, the sign of Q - V


def compute_optimum(mdp: Mdp, before_long_run: Callable[[], None] | None = None) -> tuple[ValueVector, Mask]:
    """Return V* and a mask of the optimal choices.

    `before_long_run` is called at most once, before the first step that may be slow unless bisimilar states are merged.
    """
    model, pending_steps = mdp.sparse, [before_long_run] if before_long_run else []

    def run_pending_steps() -> None:
        while pending_steps:
            pending_steps.pop()()

    if mdp.discount < 1:
        values, sign = _PolicyIteration(model, mdp.discount, run_pending_steps).find_optimum(model.first_choice[:-1])
        return values, sign == 0
    terminating = add_terminal_choices(mdp)
    if terminating.may_have_positive_cycle:
        pending_steps.append(partial(model.graph.reject_positive_cycles, mdp.states))
    iteration = _PolicyIteration(terminating.sparse, mdp.discount, run_pending_steps, terminating.is_terminal)
    values, sign = iteration.find_optimum(terminating.proper_policy)
    return values, (sign[terminating.is_original] == 0) | model.is_absorbing & (model.reward_numerator == 0)


class _PolicyIteration:
    def __init__(
        self,
        model: SparseModel,
        discount: Rational,
        before_long_run: Callable[[], None],
        is_terminal: Mask | None = None,
    ) -> None:
        """`before_long_run` is called unless the first policy is found and proved optimal without a slow step."""
        self._model, self._before_long_run, self._terminal_choices = model, before_long_run, is_terminal
        self._equations = Equations.from_model(model, discount, is_terminal)
        self._float_solver = FloatPolicySolver(
            model, self._equations, before_long_run, damped=discount > _DAMPING_DISCOUNT_THRESHOLD
        )
        self._visited_policies: set[bytes] = set()

    def find_optimum(self, initial_policy: Indices) -> PolicyEvaluation:
        policy, values = self._float_solver.estimate_optimal_policy(initial_policy)
        system = self._float_solver.get_policy_system(policy)
        if system.may_fill_in:
            self._before_long_run()
        if self._terminal_choices is not None and not system.is_proved_proper:
            self._before_long_run()
            proper_policy = self._make_policy_proper(policy, initial_policy)
            # A tie between a zero-reward cycle and a terminal choice must not discard the choices that lead there.
            if (proper_policy != policy).any():
                policy = np.where(self._terminal_choices[initial_policy] & (values <= 0), proper_policy, policy)
                policy = self._make_policy_proper(policy, initial_policy)
        while True:
            evaluation, next_policy = self._improve_policy(policy)
            if next_policy is None:
                return evaluation
            policy = next_policy

    def _improve_policy(self, policy: Indices) -> tuple[PolicyEvaluation, Indices | None]:
        """Evaluate `policy` and return the next policy, or None if `policy` is optimal.

        This terminates: a float estimate is used only if it is unvisited, and any other step strictly improves.
        """
        self._visited_policies.add(policy.tobytes())
        for values, sign in self._generate_evaluations(policy):
            improving = sign > 0
            if np.count_nonzero(improving):
                self._before_long_run()
                improved = self._switch_choices(policy, improving)
                estimated = self._make_policy_proper(
                    self._estimate_policy_from_advantages(values, sign, improved), policy
                )
                if estimated.tobytes() not in self._visited_policies:
                    return (values, sign), estimated
                if not values.error:
                    return (values, sign), improved
            elif not values.error:
                return (values, sign), None
        raise InternalError("No computed values satisfy the policy's equations.")

    def _generate_evaluations(self, policy: Indices) -> Iterator[PolicyEvaluation]:
        """Yield the candidate values that satisfy the equations of `policy`, cheapest first."""
        is_doubtful = partial(self._float_solver.has_close_alternative, policy)

        def check_values(values: ValueVector) -> PolicyEvaluation | None:
            report_progress("checking every choice")
            sign = compute_advantage_signs(self._equations, values)
            return None if np.count_nonzero(sign.take(policy)) else (values, sign)

        system = self._float_solver.get_policy_system(policy)
        return generate_solutions(system, check_values, is_doubtful, self._before_long_run)

    def _switch_choices(self, policy: Indices, improving: Mask) -> Indices:
        marked = improving.copy()
        marked[policy] = ~np.logical_or.reduceat(improving, self._model.first_choice[:-1])
        return find_first_marked(marked, self._model.first_choice)

    def _estimate_policy_from_advantages(self, values: ValueVector, sign: NDArray[np.int8], policy: Indices) -> Indices:
        """Re-estimate with Q - V as rewards, which preserves the optimal policies and rescales the remaining gain."""
        float_advantages, nonzero = np.zeros(len(sign)), np.flatnonzero(sign)
        rows = self._equations.select_rows(nonzero)
        denominators = values.denominators[values.group[values.label[rows.state]]]
        float_advantages[nonzero] = scale_to_floats(compute_advantages(rows, values), denominators)
        return self._float_solver.estimate_optimal_policy(policy, float_advantages)[0]

    def _make_policy_proper(self, policy: Indices, fallback: Indices) -> Indices:
        """Return `policy`, with the choices of `fallback` at states that cannot reach a terminal choice."""
        if self._terminal_choices is None:
            return policy
        graph, terminal_choices = self._model.graph, policy[self._terminal_choices.take(policy)]
        approaching = graph.find_approaching_choices(terminal_choices, graph.mark_choices(policy))
        return np.where(approaching < 0, fallback, policy)
