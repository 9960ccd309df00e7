"""Modified policy iteration with Gauss-Seidel sweeps, for models with long paths. Nothing here is trusted.

States are sorted so that one sweep carries values along a whole path. Work is limited to a window of that order:
states enter it a few levels or components at a time, and leave it once they have converged.
"""

import numpy as np

from verify.mdp.bounds.float_model import RELATIVE_NOISE, TransitionMatrix
from verify.mdp.bounds.level_order import LevelOrderedModel, StateOrder
from verify.mdp.bounds.policy_selector import PolicySelector
from verify.mdp.bounds.policy_sweeps import PolicySweeps
from verify.mdp.integer_arrays import Floats
from verify.mdp.progress import report_progress

_SLIDING_SWEEPS = 12  # per round
_MIN_STALLS = 3  # rounds in which a sliding window does not advance, from which its sweeps are accelerated
_MIN_WIDTH, _MAX_WIDTH = 1200, 8000  # states in a sliding window; a narrower one needs fewer sweeps, but more calls
_ROUNDS_PER_STATE, _WIDTH_ADAPTATION = 10, 0.2  # the width approaches this many rounds' progress, at this rate
_SWEEPS_PER_BLOCK = 7
_MIN_ACCELERATED_BLOCKS, _MAX_ACCELERATED_BLOCKS = 5, 16  # per round, once the policy has settled
_MAX_WORK = 2000  # sweeps over all states, after which a linear solver is likely to be faster
_BACKUP_WORK = 4  # the cost of a backup of all choices, in sweeps
_MIN_STEP_LEVELS, _MIN_STEP_STATES = 8, 500  # per round, the window's end advances by at least these
_STEP_GROWTH = 1.3  # per round in which the window's start does not advance, as in models with long cycles
_POSITIVE_SHARE = 0.85  # of the residual's permitted span; values mostly rise, since they start from a lower bound
_MIN_RELATIVE_GAIN = 1e-3  # of the permitted span; smaller gains than that span add up along a path


def sweep_windows(
    model: TransitionMatrix, rewards: Floats, order: StateOrder, discount: float, max_span: float
) -> Floats:
    """Estimate V* from a lower bound, aiming at a residual whose range is at most `max_span`."""
    ordered = LevelOrderedModel(model, rewards, order)
    ends = ordered.closed_ends  # no transition leaves the states before one, so their least reward bounds their values
    minima = np.minimum.reduceat(model.maximize_per_state(rewards).take(order.states), np.append(0, ends[:-1]))
    initial_values = (np.minimum.accumulate(minima) / (1 - discount)).repeat(np.diff(ends, prepend=0))
    solver = _WindowSolver(ordered, initial_values, max_span)
    values = solver.slide_window(order.period) if order.period else solver.grow_window()
    return values.take(ordered.position)


class _WindowSolver:
    def __init__(self, model: LevelOrderedModel, initial_values: Floats, max_span: float) -> None:
        self._model, self._policy = model, model.first_choice[:-1].copy()
        self._requested_span = self._max_span = max_span
        self._vector = np.tile(initial_values, 2)
        self._values: Floats = self._vector[: model.size]
        self._previous_values = self._vector[model.size :]  # equal to `_values` before and after a backup
        self._q_values = np.empty(len(model.rewards))
        self._selector, self._may_be_banded = PolicySelector(model.rows, model.rewards), True

    def slide_window(self, period: int) -> Floats:
        """Solve a sequence of components, a few at a time.

        A state starts from the value `period` states earlier, as the components are often copies of one another.
        """
        model, values = self._model, self._values
        start = stop = work = stall_count = 0
        block_count, width = 1, float(_MIN_WIDTH)
        while start < model.size and work < _MAX_WORK * model.size:
            # The states from `stop` on cannot affect earlier ones.
            previous_stop, stop = stop, max(stop, model.find_closed_end(start + int(width)))
            if period <= previous_stop < stop:
                count = stop - previous_stop
                estimate = np.tile(values[previous_stop - period : previous_stop], 1 + count // period)[:count]
                self._previous_values[previous_stop:stop] = values[previous_stop:stop] = estimate
            first_unconverged, is_policy_settled = self._improve_policy(start, stop)
            report_progress(f"bounding the values: {first_unconverged:,} of {model.size:,} states")
            previous_start, start = start, model.find_first_dependent(first_unconverged)
            width += _WIDTH_ADAPTATION * (_ROUNDS_PER_STATE * (start - previous_start) - width)
            width = min(max(width, _MIN_WIDTH), _MAX_WIDTH)
            if start < stop:
                stall_count = stall_count + 1 if start == previous_start else 0
                is_stalled = is_policy_settled and stall_count >= _MIN_STALLS
                block_count = _increase_block_count(block_count) if is_stalled else 1
                work += self._evaluate_policy(start, stop, block_count, is_sliding=True)
        return values

    def grow_window(self) -> Floats:
        """Let states enter a few levels at a time, and re-enter if a change spreads back to them."""
        model = self._model
        self._policy = model.find_descending_policy()  # greedy choices are arbitrary until a value arrives
        start = stop = max_start = margin = work = 0
        step_levels, block_count = float(_MIN_STEP_LEVELS), 1
        while work < _MAX_WORK * model.size:
            if stop < model.size:
                step_levels = _MIN_STEP_LEVELS if start > max_start else step_levels * _STEP_GROWTH
                max_start = max(max_start, start)
                last = model.find_last_dependency(model.level[stop] + int(step_levels))
                stop = min(max(last + 1, stop + _MIN_STEP_STATES), model.size)
            work += self._evaluate_policy(start, stop, block_count)
            start = model.find_first_dependent(start)
            first_unconverged, is_policy_settled = self._improve_policy(start, stop)
            if first_unconverged == model.size:
                break
            report_progress(f"bounding the values: {first_unconverged:,} of {model.size:,} states")
            block_count = _increase_block_count(block_count) if is_policy_settled and stop == model.size else 1
            # Without a growing margin, a change that spreads to earlier states would cross one level per round.
            first = model.find_first_dependent(first_unconverged)
            margin = 4 * margin + start - first if first < start else 0
            start = max(first - margin, 0)
        return self._values

    def _improve_policy(self, start: int, stop: int) -> tuple[int, bool]:
        """Back up the states from `start` to `stop`, a few levels at a time, so that improvements travel far.

        Return the first that has not converged, or `stop`, and whether the new choices explain little of the residual.
        """
        model, best = self._model, self._values[start:stop]
        for batch_start, batch_stop in model.split_by_level(start, stop):
            choices = slice(model.first_choice.item(batch_start), model.first_choice.item(batch_stop))
            self._q_values[choices] = model.rewards[choices]
            backups = model.rows.add_product(self._vector, self._q_values[choices], choices.start)
            model.store_maxima(backups, self._values, batch_start, batch_stop)
        magnitude = max(best.max(), -best.min(), abs(self._values[0]))
        self._max_span = span = max(self._requested_span, RELATIVE_NOISE * magnitude / (1 - _POSITIVE_SHARE))
        gain = self._q_values.take(self._policy[start:stop])
        np.subtract(best, gain, out=gain)
        q_values = self._q_values[model.first_choice[start] : model.first_choice[stop]]
        model.improve_policy(self._policy[start:stop], q_values, best, gain > _MIN_RELATIVE_GAIN * span, start)
        residual = best - self._previous_values[start:stop]
        self._previous_values[start:stop] = best
        is_unconverged = (residual > _POSITIVE_SHARE * span) | (residual < (_POSITIVE_SHARE - 1) * span)
        index = int(is_unconverged.argmax())
        is_policy_settled = 4 * gain.max() < max(residual.max(), -residual.min())
        return start + index if is_unconverged[index] else stop, bool(is_policy_settled)

    def _evaluate_policy(self, start: int, stop: int, block_count: int, *, is_sliding: bool = False) -> int:
        """Sweep the states from `start` to `stop` under the policy, in up to `block_count` blocks. Return the work."""
        feedback = self._model.feedback
        sweeps = PolicySweeps(self._vector, *self._selector.select_policy(self._policy[start:stop]), start, feedback)
        if start >= feedback.stop or (block_count == 1 and not is_sliding):
            sweep_count = sweeps.sweep_briefly(_SWEEPS_PER_BLOCK)
        elif self._may_be_banded and sweeps.solve_banded():
            sweep_count = _MIN_ACCELERATED_BLOCKS * _SWEEPS_PER_BLOCK
        else:
            self._may_be_banded, length = False, _SWEEPS_PER_BLOCK if block_count > 1 else _SLIDING_SWEEPS
            sweep_count = sweeps.sweep_to_tolerance(self._max_span / 10, length, block_count)
        self._previous_values[start:stop] = self._values[start:stop]
        return (sweep_count + _BACKUP_WORK) * max(stop - start, _MIN_STEP_STATES)


def _increase_block_count(block_count: int) -> int:
    return min(max(2 * block_count, _MIN_ACCELERATED_BLOCKS), _MAX_ACCELERATED_BLOCKS)
