"""Bellman's equations in floats, with a rigorous bound on the rounding error of a backup."""

from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from verify.core.numbers.rationals import Rational
from verify.mdp.choice_groups import ChoiceGroups
from verify.mdp.heap import reserve_heap
from verify.mdp.integer_arrays import Floats, Indices, Integers, get_segment_lengths
from verify.mdp.linalg.float_system import divide_to_floats
from verify.mdp.matvec import SparseRows
from verify.mdp.sparse import SparseModel

EPSILON = 2.0**-52  # twice the unit round-off u
_EXTRA_ROUNDINGS = 8.0  # in units of EPSILON, beyond one per entry
_UNDERFLOW_ERROR = 1e-300  # exceeds the total error of all subnormal results in one row
CHOICE_SAMPLE_STEP = 17  # a prime, so that a sample is unlikely to favour one action
RELATIVE_NOISE = 1e-14  # of the largest |V|; estimates do not aim at a smaller residual
SUBNORMAL_GUARD = 1e-280  # added to an estimate's rewards, so that decaying values avoid the slow subnormal range
_BYTES_PER_STATE, _BYTES_PER_ENTRY = 200, 24  # of a typical estimate's arrays
_ALL = slice(0, None)


class TransitionMatrix(ChoiceGroups):
    """A discounted transition matrix, with one row per choice."""

    def __init__(self, first_choice: Indices, matrix: csr_array) -> None:
        super().__init__(first_choice)
        self.matrix, self.rows = matrix, SparseRows(matrix.indptr, matrix.indices, matrix.data)

    @cached_property
    def max_relative_error(self) -> float:
        """The largest rounding error of a backup, as a multiple of the largest absolute value."""
        return (int(get_segment_lengths(self.rows.offsets).max()) + _EXTRA_ROUNDINGS) * EPSILON

    @cached_property
    def first_state_entry(self) -> Integers:
        """Per state, the index of its first entry, and then the entry count."""
        return self.rows.offsets.take(self.first_choice)

    def copy_choices(self, offsets: Indices, rewards: Floats, ranges: Indices) -> tuple[Indices, SparseRows, Floats]:
        """Concatenate some `ranges` of the choices between `offsets`. Return their new offsets, rows and rewards."""
        lengths = get_segment_lengths(self.rows.offsets)
        choices = SparseRows(offsets.astype(lengths.dtype), lengths, rewards).select_rows(ranges)
        first_entry = np.zeros(len(choices.columns) + 1, lengths.dtype)
        choices.columns.cumsum(out=first_entry[1:], dtype=lengths.dtype)
        entries = self.rows._replace(offsets=self.rows.offsets.take(offsets)).select_rows(ranges)
        return choices.offsets.astype(np.int64), entries._replace(offsets=first_entry), choices.weights

    def compute_q_values(self, rewards: Floats, values: Floats, choices: slice = _ALL) -> Floats:
        """`rewards` has an element for every choice, and the result only for `choices`."""
        q_values: Floats = self.rows.add_product(values, np.zeros(len(rewards[choices])), choices.start)
        q_values += rewards[choices]
        return q_values


class FloatModel(TransitionMatrix):
    """The matrix of `model` times `discount`, close enough to the exact one for rigorous error bounds."""

    def __init__(self, model: SparseModel, discount: Rational) -> None:
        reserve_heap(_BYTES_PER_STATE * model.size + _BYTES_PER_ENTRY * len(model.target))
        index_type = np.int32 if 2 * len(model.target) < 2**31 else np.int64  # a sweep has two columns per state
        offsets, targets = model.first_entry.astype(index_type), model.target.astype(index_type)
        factor = int(discount.numerator) / int(discount.denominator)
        if object in (model.mass.dtype, model.total.dtype):
            probabilities = (
                divide_to_floats(model.mass, model.total.repeat(get_segment_lengths(model.first_entry))) * factor
            )
        else:
            probabilities = model.mass.astype(np.float64)
            SparseRows(offsets, targets, probabilities).scale_rows(factor / model.total)
        super().__init__(
            model.first_choice, csr_array((probabilities, targets, offsets), (len(model.total), model.size))
        )

    def bound_rounding_error(self, rewards: Floats, magnitude: float) -> Floats:
        """Per choice, bound the error of Q or Q - V in floats, where `magnitude` is the largest |V|.

        With k entries, M = `magnitude` and reward r, the errors to first order are at most:

        - 5u M from the probabilities, which sum to at most 1. Each is rounded in up to three conversions (mass,
          total and discount), one division and one product.
        - k u M from the sum of products, in any order.
        - 3u |r| from the reward's two conversions and one division.
        - u (M + |r|) from adding r, and u (2M + |r|) from each of up to three later additions of V or of this bound.

        The total is (k + 12) u M + 7u |r|. The bound is (2k + 16) u M + 10u |r|, which is at least a third larger.
        That slack covers the higher orders, the bound's own rounding and subnormal probabilities.
        """
        error: Floats = abs(rewards)
        error *= 5 * EPSILON
        error += _UNDERFLOW_ERROR
        error += (get_segment_lengths(self.rows.offsets) + _EXTRA_ROUNDINGS) * (EPSILON * magnitude)
        return error

    def bound_residuals(self, rewards: Floats, values: Floats, magnitude: float) -> tuple[float, float, Indices]:
        """Bound the exact Q - V from below on a policy's choices and from above on all; also return that policy.

        `magnitude` is M, the largest |V| of `values`. By `bound_rounding_error`, a computed Q value q is within
        (k + 6) u M + 4u |r| of the exact one. As |r| <= |q| + M to first order, that is (k + 10) u M + 4u |q|. The
        resulting upper bound increases with q, so with the largest k it suffices to take each state's largest q.

        Let D be the largest |q - V| of those, so that |q| <= D + M. Subtracting V and adding the error bound round by
        u D each, for a total of (k + 14) u M + 6u D. The bound is (2k + 16) u M + 10u D, at least a fifth larger.
        """
        residuals, policy = np.empty(self.size), np.empty(self.size, dtype=np.int64)
        for start, stop in self.batches:
            q_values = self.compute_q_values(rewards, values, self.get_choices(start, stop))
            best = self.store_maxima(q_values, residuals, start, stop)
            policy[start:stop] = self.find_greedy_policy(q_values, best, start)
            best -= values[start:stop]
        low, high = residuals.min(), residuals.max()
        error = self.max_relative_error * magnitude + 5 * EPSILON * max(-low, high) + _UNDERFLOW_ERROR
        return low - error, high + error, policy

    def bound_advantages(self, rewards: Floats, values: Floats) -> tuple[Floats, Floats]:
        """Per choice, return a strict lower and a strict upper bound on the exact Q - V of `values`."""
        advantages = self.compute_q_values(rewards, values)
        advantages -= values.take(self.state)
        error = self.bound_rounding_error(rewards, abs(values).max())
        return advantages - error, np.add(advantages, error, out=error)
