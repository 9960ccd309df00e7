"""An MDP in floats, ground or abstract. It guides the search and never decides a result."""

from functools import cached_property

import numpy as np
from scipy.sparse import csr_array, eye_array

from verify.core.numbers.rationals import ONE, Rational, mpq
from verify.mdp.bounds.estimation import estimate_values
from verify.mdp.bounds.float_model import FloatModel, TransitionMatrix
from verify.mdp.integer_arrays import Floats, Indices, Mask, find_equal_key_segments
from verify.mdp.linalg.float_system import divide_to_floats
from verify.mdp.matvec import SparseRows
from verify.mdp.model import Mdp
lazy from verify.mdp.linalg.float_solvers import build_sparse_solver

RELATIVE_TOLERANCE = 1e-9  # values within this fraction of the largest magnitude count as equal
_MAX_DISCOUNT = 1 - mpq(1, 2**20)  # keeps the values of improper policies finite
_MAX_DENSE_SIZE = 150  # states
_MAX_DENSE_ROUNDS = 200  # of policy iteration


class FloatMdp(TransitionMatrix):
    def __init__(self, state: Indices, matrix: csr_array, reward: Floats, discount: float) -> None:
        super().__init__(find_equal_key_segments(state), matrix)
        self.state, self.reward, self.discount = state, reward, discount

    def compute_backups(self, values: Floats) -> Floats:
        return self.compute_q_values(self.reward, values)

    def covers_every_state(self, choices: Mask) -> bool:
        return bool(np.logical_or.reduceat(choices, self.first_choice[:-1]).all())

    def estimate_values(self, allowed: Mask, guess: Floats, *, minimize: bool = False) -> Floats:
        """Estimate the best (or worst) values of a policy within `allowed`."""
        sign = -1 if minimize else 1
        rewards, values = sign * self.reward, sign * guess
        if self.size > _MAX_DENSE_SIZE:
            choices = np.flatnonzero(allowed)
            restricted = TransitionMatrix(choices.searchsorted(self.first_choice), self.matrix[choices])
            tolerance = RELATIVE_TOLERANCE / 10 * (1 - self.discount) * abs(values).max()
            return sign * estimate_values(restricted, rewards[choices], values, self.discount, tolerance)
        policy = self.find_greedy_policy(np.where(allowed, self.compute_q_values(rewards, values), -np.inf))
        for _ in range(_MAX_DENSE_ROUNDS):
            values = np.linalg.solve(self._build_dense_system(policy), rewards[policy]).astype(np.float64, copy=False)
            q_values = np.where(allowed, self.compute_q_values(rewards, values), -np.inf)
            policy = self.find_greedy_policy(q_values)
            if (q_values[policy] - values).max() <= RELATIVE_TOLERANCE / 1000 * abs(values).max():
                break
        return sign * values

    def find_greedy_choices(self, guess: Floats) -> tuple[Mask, Floats]:
        """Estimate the optimal choices and the optimal values."""
        values = self.estimate_values(np.ones(len(self.state), dtype=np.bool_), guess)
        return self.find_near_maxima(self.compute_backups(values), values), values

    def find_near_maxima(self, q_values: Floats, values: Floats) -> Mask:
        """Mark the `q_values` that equal their state's maximum, within the tolerance for the size of `values`."""
        threshold = self.maximize_per_state(q_values) - RELATIVE_TOLERANCE * abs(values).max()
        return q_values >= threshold[self.state]

    def compute_occupancy(self, policy: Indices, masses: Floats) -> Floats:
        """Per state, the discounted visits under `policy` from the initial `masses`, which may be negative."""
        if self.size <= _MAX_DENSE_SIZE:
            return np.linalg.solve(self._build_dense_system(policy).T, masses).astype(np.float64, copy=False)
        matrix = csr_array((eye_array(self.size, format="csr") - self.matrix[policy]).T)
        return build_sparse_solver(SparseRows.from_array(matrix), avoid_fill_in=True)(masses)

    def _build_dense_system(self, policy: Indices) -> Floats:
        system: Floats = np.eye(self.size) - self._dense_matrix[policy]
        return system

    @cached_property
    def _dense_matrix(self) -> Floats:
        return np.asarray(self.matrix.toarray(), dtype=np.float64)


def convert_to_floats(mdp: Mdp) -> tuple[FloatMdp, Rational]:
    """Return `mdp` in floats, and the unit of its rewards, which is 1 unless they are long fractions."""
    model, discount = mdp.sparse, min(mdp.discount, _MAX_DISCOUNT)
    numerator, denominator, unit = model.reward_numerator, model.reward_denominator, ONE
    if object in (numerator.dtype, denominator.dtype):
        fractions = list(map(mpq, numerator.tolist(), denominator.tolist(), strict=True))
        unit = max(map(abs, fractions)) or ONE
        rewards = np.array([float(fraction / unit) for fraction in fractions])
    else:
        rewards = divide_to_floats(numerator, denominator)
    matrix = FloatModel(model, discount).matrix
    return FloatMdp(model.state, matrix, rewards, float(discount)), unit
