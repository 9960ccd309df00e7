"""Policy iteration with direct solves, on one stage after the other. Nothing here is trusted.

A stage is a range of states that is never re-entered, as where wear or progress is irreversible. Its values depend only
on itself and on stages that are solved already, and those usually give a good first estimate. A model whose transitions
all stay near the diagonal is a single stage.
"""

from itertools import count, pairwise

import numpy as np

from verify.mdp.bounds.float_model import RELATIVE_NOISE, SUBNORMAL_GUARD, TransitionMatrix
from verify.mdp.bounds.level_order import compute_goal_distances
from verify.mdp.bounds.stage_solvers import USUAL_SOLVES, BandSolver, build_band_solver, build_lu_solver
from verify.mdp.choice_groups import ChoiceGroups
from verify.mdp.integer_arrays import Floats, Indices, select_segments, sort_distinct
from verify.mdp.matvec import split_into_batches
from verify.mdp.progress import report_progress

_MAX_MEAN_SOLVES, _MAX_SOLVES = 8, 100  # per stage; more mean that improvements spread slowly, and sweeps are faster
_BATCH_CHOICES = 2**14
_PIPELINE_LENGTH, _MAX_PIPELINED_SIZE = 3, 400  # stages, and states per stage; larger ones gain nothing
_MIN_PIPELINED_SOLVES = 1.6  # per stage; after a batch with more, the rest is pipelined
_STEP_OVERHEAD = 300  # the fixed cost of backing up some states, in states


def iterate_stage_policies(
    model: TransitionMatrix, rewards: Floats, boundaries: Indices, direction: int, max_span: float
) -> Floats | None:
    """Estimate V*, aiming at a residual of at most `max_span`. Return None if sweeps are likely to be faster."""
    solver = _StageSolver(model, rewards, boundaries, direction, max_span)
    for first, last in split_into_batches(model.first_choice[boundaries], _BATCH_CHOICES)[::direction]:
        report_progress(f"bounding the values: stage {first + 1:,} of {len(boundaries) - 1:,}")
        if not solver.solve_batch(boundaries[first : last + 1]):
            return None
    return solver.values


class _StageSolver:
    """Choices and states count from the first of their batch."""

    def __init__(
        self, model: TransitionMatrix, rewards: Floats, boundaries: Indices, direction: int, max_span: float
    ) -> None:
        self._model, self._all_rewards, self._direction, self._max_span = model, rewards, direction, max_span
        self.values, self._solves_left, self._min_gain = np.zeros(model.size), _MAX_SOLVES, max_span / 2
        self._history, self._is_smooth = [np.zeros(1)] * 3, False  # the last stages' values; whether to extrapolate
        self._solve_count, self._is_pipelined = 0, False  # the count is the previous stage's
        self._lu_solver = build_lu_solver(model, rewards, boundaries)

    def solve_batch(self, boundaries: Indices) -> bool:
        """Solve the stages between `boundaries`, or return False if that is slow."""
        model, base, stage_count = self._model, boundaries.item(0), len(boundaries) - 1
        choices = model.get_choices(base, boundaries.item(-1))
        self._rows = model.rows.slice_rows(choices.start, choices.stop)
        self._rewards = self._all_rewards[choices] + SUBNORMAL_GUARD
        self._groups = groups = ChoiceGroups(model.first_choice[base : boundaries[-1] + 1] - choices.start)
        self._base, self._best, self._batch_solve_count = base, np.empty(groups.size), 0
        band = build_band_solver(self._rows, groups.first_choice, boundaries, self._direction)
        offsets = (boundaries - base)[:: self._direction].tolist()
        if self._is_pipelined and band and band.radius == 1 and groups.size < _MAX_PIPELINED_SIZE * stage_count:
            is_solved = self._solve_pipelined(band, offsets)
        else:
            is_solved = all(self._solve_stage(band, *sorted(stage)) for stage in pairwise(offsets))
        self._is_pipelined |= self._batch_solve_count > _MIN_PIPELINED_SOLVES * stage_count
        oldest, older, newest = self._history
        self._is_smooth = bool(4 * abs(newest - 2 * older + oldest).sum() < abs(newest - older).sum())
        return is_solved

    def _solve_pipelined(self, band: BandSolver, offsets: list[int]) -> bool:
        """Solve the next stages in the same calls, from estimates, so that one more solve usually finishes each."""
        head = end = 0  # the pipeline has the stages from `head` to `end`, in the order of `offsets`
        values, stage_count = self.values[self._base :], len(offsets) - 1
        for step in count():
            if end < min(head + _PIPELINE_LENGTH, stage_count):
                self._estimate_stage(*sorted(offsets[end : end + 2]))
                end += 1
            start, stop = sorted((offsets[head], offsets[end]))
            q_values, best = self._back_up(start, stop)
            residual = best - values[start:stop]
            gains = residual[:: self._direction][: (head_size := abs(offsets[head + 1] - offsets[head]))]
            if self._solves_left < _MAX_SOLVES - USUAL_SOLVES or not step:
                self._min_gain = max(self._max_span / 2, RELATIVE_NOISE * abs(best).max())
            unsolved = slice(None)
            if step and not gains.item(gains.argmax()) > self._min_gain:
                unsolved = slice(head_size, None) if self._direction > 0 else slice(-head_size)
                head, self._solves_left = head + 1, min(self._solves_left + _MAX_MEAN_SOLVES, _MAX_SOLVES)
            if head == stage_count or not self._solves_left:
                break
            policy, self._solves_left = self._groups.find_greedy_policy(q_values, best, start), self._solves_left - 1
            values[start:stop][unsolved] -= band.solve_policy(policy[unsolved], residual[unsolved])
        return head == stage_count

    def _solve_stage(self, band: BandSolver | None, start: int, stop: int) -> bool:
        model, values = self._model, self._estimate_stage(start, stop)
        for _ in range(self._solve_count - 1):  # if the estimates are poor, backups save solves
            values[:] = self._back_up(start, stop)[1]
        for solve_count in range(max_count := min(self._solves_left + _MAX_MEAN_SOLVES, _MAX_SOLVES)):
            q_values, best = self._back_up(start, stop)
            residual = best - values  # nonnegative after a banded solve
            if solve_count > USUAL_SOLVES or not start:  # too slow to repeat for every small stage
                self._min_gain = max(self._max_span / 2, RELATIVE_NOISE * abs(best).max())
            if solve_count and not (residual.item(residual.argmax()) if band else abs(residual).max()) > self._min_gain:
                self._solves_left, self._solve_count = max_count - solve_count, solve_count
                self._batch_solve_count += solve_count
                return True
            if not band or stop - start < model.size:
                policy = self._groups.find_greedy_policy(q_values, best, start)
            else:
                if not solve_count:  # greedy choices are arbitrary until a value arrives, so approach the large rewards
                    policy = model.find_greedy_policy(-(model.matrix @ compute_goal_distances(model, best)))
                else:  # a switch between choices that rounding noise separates can cut a long path
                    model.improve_policy(policy, q_values, best, is_changed := residual > self._min_gain)
                    changed = np.flatnonzero(is_changed)
                    _improve_neighbours(model, self._rewards, best, policy, changed, band.radius, self._min_gain)
                residual = q_values.take(policy) - values
            if band:
                values -= band.solve_policy(policy, residual)
            elif self._lu_solver:
                values -= self._lu_solver.solve_policy(self._rows, policy, residual, self._base + start)
            else:
                break
        return False

    def _back_up(self, start: int, stop: int) -> tuple[Floats, Floats]:
        """Return the Q values of the states from `start` to `stop`, and their maxima."""
        choices = self._groups.get_choices(start, stop)
        q_values = self._rows.add_product(self.values, self._rewards[choices].copy(), choices.start)
        return q_values, self._groups.store_maxima(q_values, self._best, start, stop)

    def _estimate_stage(self, start: int, stop: int) -> Floats:
        """Fill the values from `start` to `stop` from those of the previous stages, and return that range."""
        (_, older, newest), values = self._history, self.values[self._base + start : self._base + stop]
        if len(newest) != len(values):
            older = newest = newest.take(np.arange(len(values)), mode="clip")
            self._is_smooth = False
        values[:] = 2 * newest - older if self._is_smooth else newest
        self._history = [older, newest, values]
        return values


def _improve_neighbours(
    model: TransitionMatrix,
    rewards: Floats,
    values: Floats,
    policy: Indices,
    changed: Indices,
    radius: int,
    min_gain: float,
) -> None:
    """Back up the states near the `changed` choices, then near the choices that this changes, and so on, in place.

    The boundary between two actions often moves by one state per backup, which would otherwise take a solve each.
    """
    work = 0
    while len(changed) and (work := work + len(changed) * (2 * radius + 1) + _STEP_OVERHEAD) < 2 * model.size:
        states = sort_distinct(np.add.outer(changed, np.arange(-radius, radius + 1)).ravel().clip(0, model.size - 1))
        offsets, choices = select_segments(model.first_choice, states)
        q_values = model.rows.select_rows(choices).add_product(values, rewards[choices])
        groups = ChoiceGroups(offsets)
        values[states] = best = groups.maximize_per_state(q_values)
        is_improved = best - q_values[policy[states] - model.first_choice[states] + offsets[:-1]] > min_gain
        changed = states[is_improved]
        policy[changed] = choices[groups.find_greedy_policy(q_values, best)[is_improved]]
