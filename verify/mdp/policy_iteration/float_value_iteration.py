"""Floating-point estimation of an optimal policy."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from verify.mdp.integer_arrays import Floats, Indices, Mask, find_first_marked, get_random_floats
from verify.mdp.linalg.equations import Equations
from verify.mdp.linalg.float_system import FloatSystem, compute_discounted_probabilities, compute_scaled_rewards
from verify.mdp.matvec import MIN_SPARSE_MATVEC_SIZE, Matvec, build_matvec
from verify.mdp.policy_iteration.bellman_sweeps import Sweep, build_sweeps
from verify.mdp.progress import report_forecast, report_progress
from verify.mdp.shortest_paths import GoalDistances
from verify.mdp.sparse import SparseModel

_MAX_ROUNDS, _MAX_QUICK_ROUNDS = 60, 3
_MAX_ROUNDS_OVER_MEMORY_LIMIT = 4  # rounds allowed for replacing a policy whose values exceed the memory limit
_SWEEPS_PER_CHECK = 8  # sweeps between two policy checks
_PROBE_CHECKS = 3  # policy checks after a solve, before its switches are extrapolated
_DAMPING = 1 - 2.0**-30  # an extra discount factor that keeps every policy's values finite
_FLOAT_TOLERANCE, _CLOSE_TOLERANCE = 1e-13, 1e-10  # relative


class _SweepResult(NamedTuple):
    policy: Indices
    values: Floats
    greedy: Mask  # per choice
    is_stable: bool  # further sweeps are unlikely to change the policy
    is_converged: bool  # the last sweep changed no value


class FloatPolicySolver:
    """Alternates value iteration, which is cheap, with direct solves, which propagate values over any distance."""

    def __init__(
        self, model: SparseModel, equations: Equations, before_long_run: Callable[[], None], *, damped: bool
    ) -> None:
        """Set `damped` at or near discount 1, so that ties are broken in favour of the earlier reward.

        `equations` are those of `model`. `before_long_run` is called before each step that may be slow.
        """
        self._equations, self._first_choice, self._action = equations, model.first_choice, model.action
        self._before_long_run, self._damped = before_long_run, damped
        self._rewards, probabilities = compute_scaled_rewards(equations), compute_discounted_probabilities(equations)
        if damped:
            probabilities *= _DAMPING
        self._probabilities = probabilities
        self._build_sweep = build_sweeps(equations, probabilities, model.first_choice)
        self._cached_system: tuple[bytes, FloatSystem] | None = None

    def get_policy_system(self, policy: Indices) -> FloatSystem:
        """Return the system of `policy`. The last one is cached, so exact evaluation reuses its factorisation."""
        if self._cached_system is None or policy.tobytes() != self._cached_system[0]:
            self._cached_system = policy.tobytes(), FloatSystem(self._equations.select_rows(policy))
            report_forecast(partial(self._describe_long_run, self._cached_system[1]))
        return self._cached_system[1]

    def _describe_long_run(self, system: FloatSystem) -> str | None:
        if forecast := system.describe_long_run():
            self._before_long_run()  # which may interrupt the run, and so make the forecast false
        return forecast

    def estimate_optimal_policy(self, policy: Indices, advantages: Floats | None = None) -> tuple[Indices, Floats]:
        """Return an approximately optimal policy and its values, starting from `policy`.

        `advantages` replace the rewards.
        """
        rewards = self._rewards if advantages is None else advantages
        sweep, values = self._build_sweep(rewards), np.zeros(len(policy))
        visited, tried_actions = set(), set[int]()
        check_count = 5 if len(policy) <= MIN_SPARSE_MATVEC_SIZE else 8  # fewer sweeps where a direct solve is cheap
        for round_index in range(_MAX_ROUNDS):
            report_progress(f"guessing the policy, round {round_index + 1}")
            result = self._run_value_iteration(sweep, policy, values, _PROBE_CHECKS if round_index else check_count)
            if round_index and not result.is_stable:
                values = self._extrapolate_switches(rewards, policy, result, tried_actions)
                result = self._run_value_iteration(sweep, result.policy, values, check_count * (round_index + 1))
            # At discount 1, the search starts from shortest paths, which tied states have kept.
            policy = result.policy if self._damped and not round_index else self._break_ties(rewards, result)
            values = result.values
            if result.is_converged or policy.tobytes() in visited:
                break
            visited.add(policy.tobytes())
            system = self.get_policy_system(policy)
            if round_index >= _MAX_ROUNDS_OVER_MEMORY_LIMIT and system.memory_error:
                break
            if round_index >= _MAX_QUICK_ROUNDS or system.may_fill_in:
                self._before_long_run()
            if needs_damping := self._damped and not system.horizon:
                self._before_long_run()
                system = FloatSystem(system.equations, _DAMPING)
            if not system.solver:
                break
            values = system.solver(rewards[policy])
            # Dividing the values by the damping of the sweeps cancels it.
            best = values / _DAMPING if self._damped and not needs_damping else values.copy()
            q_values = sweep(best, 1)
            if not np.count_nonzero(q_values[policy] < _lower_by_tolerance(best)):
                break
        return policy, values

    def has_close_alternative(self, policy: Indices) -> bool:
        """Whether floats leave open that a choice with other transitions improves `policy`."""
        if not (solver := self.get_policy_system(policy).solver):
            return True
        rewards, own_choice = self._rewards, policy[self._equations.state]
        successor_values = self._matvec(solver(rewards[policy])) / (_DAMPING if self._damped else 1)
        q_values = successor_values + rewards
        is_worse = q_values < q_values[own_choice] - _CLOSE_TOLERANCE * (abs(successor_values) + abs(rewards))
        row_hashes = self._matvec(get_random_floats(len(policy)))
        return not (is_worse | (row_hashes == row_hashes[own_choice]) & (rewards == rewards[own_choice])).all()

    @cached_property
    def _matvec(self) -> Matvec:
        rows = self._equations
        return build_matvec(rows.first_entry, rows.target, self._probabilities, len(self._first_choice) - 1)

    def _extrapolate_switches(
        self, rewards: Floats, previous_policy: Indices, result: _SweepResult, tried_actions: set[int]
    ) -> Floats:
        """If all switches go to one new action, raise the values to those of taking that action wherever it is enabled.

        The threshold of a policy moves by one state per sweep. The maximum of two policies' values is still a lower
        bound on V*, and moves the threshold to where they cross.
        """
        policy, values = result.policy, result.values
        actions = set(self._action[policy[policy != previous_policy]].tolist())
        if len(actions) != 1 or actions <= tried_actions:
            return values
        tried_actions |= actions
        choices, extreme_policy = (self._action == actions.pop()).nonzero()[0], policy.copy()
        extreme_policy[self._equations.state[choices]] = choices
        system = FloatSystem(self._equations.select_rows(extreme_policy), _DAMPING if self._damped else 1)
        if system.may_fill_in:
            self._before_long_run()
        return np.fmax(values, system.solver(rewards[extreme_policy])) if system.solver else values

    def _run_value_iteration(self, sweep: Sweep, policy: Indices, values: Floats, check_count: int) -> _SweepResult:
        """Run value iteration until the policy is stable. This overwrites `values`."""
        for _ in range(check_count):
            sweep(values, _SWEEPS_PER_CHECK - 1)
            previous = values.tobytes()
            q_values = sweep(values, 1)
            greedy = ~(q_values < _lower_by_tolerance(values)[self._equations.state])
            switching, is_converged = (~greedy[policy]).nonzero()[0], values.tobytes() == previous
            if not (is_stable := not len(switching)):
                policy, greedy_choices = policy.copy(), greedy.nonzero()[0]
                policy[switching] = greedy_choices[greedy_choices.searchsorted(self._first_choice[switching])]
            if is_converged or is_stable:
                return _SweepResult(policy, values, greedy, True, is_converged)
        return _SweepResult(policy, values, greedy, False, False)

    def _break_ties(self, rewards: Floats, result: _SweepResult) -> Indices:
        """Break ties by distance to the maximum reward; otherwise a long chain needs one round per state."""
        policy, greedy, rows = result.policy, result.greedy, self._equations
        if (
            result.is_converged
            or len(policy) <= MIN_SPARSE_MATVEC_SIZE
            or 4 * np.count_nonzero(greedy) <= 5 * len(policy)
            or 4 * np.count_nonzero(np.bincount(rows.state[greedy]) > 1) <= len(policy)
        ):
            return policy
        goals = np.flatnonzero(np.bincount(rows.state[rewards == rewards.max()]))  # np.unique imports numpy.ma
        distance = GoalDistances(rows.first_entry[self._first_choice], rows.target).compute_distances(goals)
        proximity = np.where(greedy, self._matvec((len(distance) - distance).astype(np.float64)), -1)
        best = np.maximum.reduceat(proximity, self._first_choice[:-1])
        return find_first_marked(proximity == best[rows.state], self._first_choice)


def _lower_by_tolerance(values: Floats) -> Floats:
    return values - _FLOAT_TOLERANCE * abs(values) - 1e-290
