"""Gauss-Seidel sweeps in a model's own order or its reverse, as in time steps. Nothing here is trusted.

Without cycles, one sweep over all choices is backward induction, and one sweep of a policy evaluates it.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from verify.mdp.bounds.float_model import RELATIVE_NOISE, SUBNORMAL_GUARD, TransitionMatrix
from verify.mdp.bounds.layer_schedule import SegmentSchedule, build_schedule
from verify.mdp.bounds.layering import Layering
from verify.mdp.bounds.policy_selector import PolicySelector
from verify.mdp.bounds.policy_sweeps import PolicySweeps, convert_for_sweeps
from verify.mdp.integer_arrays import Floats, Indices, get_segment_lengths
from verify.mdp.matvec import SparseRows
from verify.mdp.progress import report_progress

_MAX_ROUNDS = 100
_MAX_STALLS = 3  # consecutive rounds with little progress, as near discount 1, where a linear solver is faster
_SWEEPS_PER_BLOCK, _MAX_SWEEPS = 2, 32
_MIXING_OVERHEAD, _MIN_MIXING_RATIO = 4000, 10  # in states; where mixing is that cheap, it follows every sweep
_MAX_SMALL_SIZE = 2000  # states, up to which trying a banded solve costs less than the calls of the sweeps


def sweep_layers(model: TransitionMatrix, rewards: Floats, direction: int, max_span: float) -> Iterator[Floats]:
    """Yield improving estimates of V*, each of which is likely to have a residual whose range is at most `max_span`.

    Sweeps visit the states in increasing order if `direction` is 1, and in decreasing order if it is -1.
    """
    solver = _LayerSolver(Layering(model, direction), rewards)
    # The states after the feedback are acyclic, and no earlier state reads them.
    for start, stop in (0, solver.feedback.stop), (solver.feedback.stop, model.size):
        if start < stop:
            yield from solver.iterate_policies(start, stop, max_span)
    yield solver.values


class _LayerSolver:
    def __init__(self, layering: Layering, rewards: Floats) -> None:
        self._layering, self._model, self._rewards = layering, layering.model, rewards
        self.values, self.feedback = np.zeros(layering.model.size), layering.feedback
        self._ordered_values = self.values[:: layering.direction]  # per position

    def iterate_policies(self, start: int, stop: int, max_span: float) -> Iterator[Floats]:
        """At the positions from `start` to `stop`, alternate a sweep over all choices with sweeps of its policy.

        Yield `values` early where certifying them is likely to save a sweep.
        """
        schedule = build_schedule(self._layering, self._rewards, start, stop)
        outdated = self._ordered_values[max(start, self.feedback.start) : self.feedback.stop]  # when a sweep reads them
        if is_segmented := isinstance(schedule, SegmentSchedule):
            outdated = self._ordered_values[start:stop]
            schedule.sweep_choices(self.values)
        selector = PolicySelector(self._model.rows, self._rewards, partial(self._convert_rows, start))
        mixing_cost = max(self.feedback.stop - self.feedback.start, 0) + _MIXING_OVERHEAD
        length = 1 if stop - start > _MIN_MIXING_RATIO * mixing_cost else _SWEEPS_PER_BLOCK
        vector, previous_span, stall_count = np.empty(2 * self._model.size), np.inf, 0
        for round_index in range(_MAX_ROUNDS):
            change = outdated.copy()
            schedule.sweep_choices(self.values)
            change -= outdated
            span = change.max(initial=0) - change.min(initial=0)
            noise = RELATIVE_NOISE * max(outdated.max(initial=0), -outdated.min(initial=0))
            target_span = max(max_span, noise)
            if not span > target_span or stall_count == _MAX_STALLS:
                break
            # Solving a self-loop divides rounding errors by its exit probability, so `span` can stall above `noise`.
            if span > previous_span / 2 and span * (1 - self._layering.loop_probability.max()) <= noise:
                break
            report_progress(f"bounding the values, round {round_index + 1}: residual {span:.1e}")
            policy = schedule.find_greedy_policy(self.values)[:: self._layering.direction]
            vector[:stop] = self._ordered_values[:stop]
            sweeps = PolicySweeps(vector, *selector.select_policy(policy), start, self.feedback)
            tolerance = selector.choose_tolerance(span, target_span / 2)
            is_solved = (len(policy) <= _MAX_SMALL_SIZE or stall_count > 0) and sweeps.solve_banded()
            sweep_count = 0 if is_solved else sweeps.sweep_to_tolerance(tolerance, length, _MAX_SWEEPS // length)
            is_stalled = sweep_count == _MAX_SWEEPS and span > previous_span / 2
            previous_span, stall_count = span, stall_count + 1 if is_stalled else 0
            self._ordered_values[start:stop] = vector[start:stop]
            # The segments' first policy is often optimal, and two sweeps evaluate it unless it has short cycles.
            is_likely_final = sweep_count <= 2 if is_segmented and not round_index else tolerance < target_span
            if is_likely_final and stop == self._model.size and sweep_count < _MAX_SWEEPS:
                yield self.values

    def _convert_rows(self, start: int, rows: SparseRows, rewards: Floats, indices: Indices) -> SparseRows:
        """Prepare the `rows` of the positions `start` + `indices` for `PolicySweeps`."""
        if self._layering.direction < 0:
            np.subtract(self._model.size - 1, rows.columns, out=rows.columns)
        rewards += SUBNORMAL_GUARD
        first, last = indices.searchsorted(self._layering.backward_range - start).tolist()
        part = rows.slice_rows(first, last)
        sources = np.add(indices[first:last], start, dtype=rows.columns.dtype).repeat(get_segment_lengths(part.offsets))
        convert_for_sweeps(part, rewards[first:last], sources, self._model.size)
        return rows
