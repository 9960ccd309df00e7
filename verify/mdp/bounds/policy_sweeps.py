"""Gauss-Seidel sweeps of one policy, each of which is one sparse product. Nothing here is trusted.

States are numbered in the order of a sweep. The rows multiply a vector with two values per state: they read earlier
states from the first half, which holds the current sweep, and later states from the second, which holds the previous.
"""

from typing import NamedTuple

import numpy as np

from verify.mdp.bounds.anderson import iterate_with_mixing
from verify.mdp.integer_arrays import Floats, Integers, compute_segment_ids
from verify.mdp.matvec import SparseRows
lazy from verify.mdp.linalg.float_solvers import solve_banded_system

_SAMPLE_STEP = 61
_MIN_RELATIVE_CHANGE = 0.05  # of the first sweep's; below it, improving the policy gains more than sweeps


def solve_self_loops(rows: SparseRows, rewards: Floats, sources: Integers) -> None:
    """In place, let each choice repeat until its state changes.

    `sources` has the source state of each entry. A self-loop remains as an entry of weight 0.
    """
    if (is_loop := rows.columns == sources).any():
        factors = 1 / (1 - rows.sum_marked_weights(is_loop))
        np.multiply(rows.weights, ~is_loop, out=rows.weights)
        rows.scale_rows(factors)
        rewards *= factors


def convert_for_sweeps(rows: SparseRows, rewards: Floats, sources: Integers, state_count: int) -> None:
    """In place, solve the self-loops, and let the entries with a later target read the second half of the vector."""
    solve_self_loops(rows, rewards, sources)
    np.add(rows.columns, (rows.columns > sources) * rows.columns.dtype.type(state_count), out=rows.columns)


class PolicySweeps(NamedTuple):
    """A policy on the consecutive states from `start`. Its methods update their values in `vector`."""

    vector: Floats
    rows: SparseRows
    rewards: Floats
    start: int
    feedback: slice  # contains each state that is a successor of an earlier one

    def sweep_briefly(self, max_count: int) -> int:
        """Sweep until a sample of the feedback changes much less than at first. Return the number of sweeps."""
        _, feedback, previous_feedback = views = self._get_views()
        first_change = 0.0
        for count in range(1, max_count):
            self._sweep(*views)
            if count % 2:
                change = abs(feedback[::_SAMPLE_STEP] - previous_feedback[::_SAMPLE_STEP]).sum()
                first_change = first_change or change
                if change < _MIN_RELATIVE_CHANGE * first_change or not len(feedback):
                    return count
        self._sweep(*views)
        return max_count

    def sweep_to_tolerance(self, tolerance: float, block_length: int, max_block_count: int) -> int:
        """Accelerate blocks of sweeps, until a sweep changes the feedback by at most `tolerance`. Count the sweeps."""
        _, feedback, previous_feedback = views = self._get_views()

        def sweep_block() -> bool:
            for _ in range(block_length if len(feedback) else 1):
                self._sweep(*views)
            change = feedback - previous_feedback
            return not max(change.max(initial=0), -change.min(initial=0)) > tolerance

        return block_length * iterate_with_mixing(sweep_block, feedback, max_block_count)

    def solve_banded(self) -> bool:
        """Evaluate the policy directly, or return False if its band is too wide."""
        rows, (values, feedback, previous_feedback) = self.rows, self._get_views()
        previous_feedback[:] = feedback
        source, target = compute_segment_ids(rows.offsets), rows.columns % (len(self.vector) // 2) - self.start
        residual = rows.add_product(self.vector, self.rewards - values)
        inside = (target >= 0) & (target < len(values)) & (rows.weights > 0)
        correction = solve_banded_system(source[inside], target[inside], rows.weights[inside], residual)
        if correction is not None:
            values += correction
        return correction is not None

    def _sweep(self, values: Floats, feedback: Floats, previous_feedback: Floats) -> None:
        previous_feedback[:] = feedback
        values[:] = self.rewards
        self.rows.add_product(self.vector, values)

    def _get_views(self) -> tuple[Floats, Floats, Floats]:
        """Return the policy's values, those of them that are in the feedback, and the latter's previous values."""
        stop = self.start + len(self.rewards)
        feedback = slice(max(self.start, self.feedback.start), min(stop, self.feedback.stop))
        return self.vector[self.start : stop], self.vector[feedback], self.vector[len(self.vector) // 2 :][feedback]
