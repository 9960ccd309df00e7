"""The rows and rewards of successive policies. Selecting all of them anew takes as long as about five sweeps."""

from collections.abc import Callable

import numpy as np

from verify.mdp.integer_arrays import Floats, Indices, Integers, compute_offsets, get_segment_lengths, select_segments
from verify.mdp.matvec import SparseRows

_MAX_REPLACED_FRACTION = 0.15  # of the rows; beyond it, selecting all rows anew is faster
_REPLACEMENT_OVERHEAD = 300  # the fixed cost of replacing some rows, in rows
_MAX_RESIDUAL_FRACTION = 0.2  # that an evaluation leaves
_MIN_FINAL_REDUCTION = 30  # of the residual; a smaller one is not worth another round

type RowConverter = Callable[[SparseRows, Floats, Indices], SparseRows]


class PolicySelector:
    def __init__(self, rows: SparseRows, rewards: Floats, convert: RowConverter | None = None) -> None:
        """`convert` edits new rows and rewards in place, given their indices in the policy, and returns the rows."""
        self._all_rows, self._all_rewards, self._convert = rows, rewards, convert
        self._policy = np.empty(0, dtype=np.int64)
        self.changed_fraction = 1.0  # of the choices, in which the last policy differs from the one before

    def select_policy(self, policy: Indices) -> tuple[SparseRows, Floats]:
        """If few choices changed, this overwrites the previous result, which may then have entries of weight 0."""
        size = len(policy)
        changed = np.flatnonzero(policy != self._policy) if size == len(self._policy) else np.arange(size)
        self.changed_fraction = len(changed) / size
        if len(changed) > max(_MAX_REPLACED_FRACTION * size - _REPLACEMENT_OVERHEAD, 0):
            self._policy = policy.copy()
            self._rows, self._rewards = self._select_choices(self._policy, np.arange(size))
        elif len(changed):
            self._policy[changed] = choices = policy[changed]
            rows, self._rewards[changed] = self._select_choices(choices, changed)
            self._rows = _replace_rows(self._rows, changed, rows)
        return self._rows, self._rewards

    def choose_tolerance(self, residual: float, final_tolerance: float) -> float:
        """Return the residual to evaluate the last policy to. The fewer choices changed, the smaller it is."""
        tolerance = residual * min(self.changed_fraction, _MAX_RESIDUAL_FRACTION)
        return tolerance if tolerance > _MIN_FINAL_REDUCTION * final_tolerance else final_tolerance

    def _select_choices(self, choices: Indices, indices: Indices) -> tuple[SparseRows, Floats]:
        rows, rewards = self._all_rows.select_rows(choices), self._all_rewards.take(choices)
        return self._convert(rows, rewards, indices) if self._convert else rows, rewards


def _replace_rows(rows: SparseRows, indices: Indices, replacements: SparseRows) -> SparseRows:
    """Replace the rows at increasing `indices`, in place if the `replacements` fit."""
    lengths = get_segment_lengths(replacements.offsets)
    growth = lengths - (rows.offsets[indices + 1] - rows.offsets[indices])
    if (is_longer := growth > 0).any():
        rows = _extend_rows(rows, indices[is_longer], growth[is_longer])
    entries = np.arange(len(replacements.columns)) + (rows.offsets[indices] - replacements.offsets[:-1]).repeat(lengths)
    rows.weights[select_segments(rows.offsets, indices[growth < 0])[1]] = 0
    rows.columns[entries], rows.weights[entries] = replacements.columns, replacements.weights
    return rows


def _extend_rows(rows: SparseRows, indices: Indices, growth: Integers) -> SparseRows:
    """Append `growth` entries of weight 0 to each of the rows at increasing `indices`."""
    dtype = rows.offsets.dtype
    offsets = compute_offsets(growth).astype(dtype).repeat(np.diff(indices, prepend=-1, append=len(rows.offsets) - 1))
    offsets += rows.offsets
    insertions = rows.offsets[indices + 1].repeat(growth)
    return SparseRows(offsets, np.insert(rows.columns, insertions, 0), np.insert(rows.weights, insertions, 0))
