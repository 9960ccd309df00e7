"""Floating-point approximations of the equations, used only for estimates and never for a verdict."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
from gmpy2 import bit_length

from verify.errors import InputError
from verify.mdp.integer_arrays import (
    Floats,
    Indices,
    Integers,
    get_max_magnitude,
    get_random_floats,
    get_segment_lengths,
    sort_distinct,
)
from verify.mdp.linalg import memory_estimate
from verify.mdp.linalg.dense_solver import FloatSolver, build_dense_solver
from verify.mdp.linalg.equations import Equations
from verify.mdp.matvec import MIN_SPARSE_MATVEC_SIZE, Matvec, SparseRows, build_matvec, subtract_identity
lazy from verify.mdp.linalg.fill_in import estimate_factorization_sweeps
lazy from verify.mdp.linalg.float_solvers import (
    MAX_UNORDERED_COMPONENT_SIZE,
    build_sparse_solver,
    label_strong_components,
)
lazy from verify.mdp.linalg.lu_solver import LuSolver

_MAX_SCALED_EXPONENT, _MAX_EXPONENT_RANGE = 332, 2000
_NO_DIVISOR = np.ones(1, dtype=np.int64)
_MIN_SHARED_ROW_LENGTH, _MIN_SHARED_ENTRIES = 3, 2000  # a search for shared rows costs about this many entries
_MAX_DIRECT_SIZE = 500  # states, up to which a factorisation is quick whatever its fill-in
_MAX_QUICK_SWEEPS = 1000  # a factorisation that takes this many costs about as much as a few BiCGSTAB solves
_HASH_TOLERANCE = 1e-13  # relative
_MAX_HORIZON = 2.0**42  # expected steps beyond which a float solution has fewer than 8 reliable bits


def divide_to_floats(numerator: Integers, denominator: Integers) -> Floats:
    """Divide elementwise. The quotients must be in float range; the operands need not be."""
    return (numerator / denominator).astype(np.float64, copy=False)


def scale_to_floats(batches: Iterable[tuple[Integers, Integers]], divisors: Integers = _NO_DIVISOR) -> Floats:
    """Return floats proportional to `batches` of (numerators, denominators) of any size, each over one of `divisors`.

    The largest positive quotient is scaled to about 1, and negative ones are clipped at about -1e100.
    """
    parts = [(*_split_exponents(numerators), *_split_exponents(denominators)) for numerators, denominators in batches]
    mantissas, exponents, denominator_mantissas, denominator_exponents = map(np.concatenate, zip(*parts, strict=True))
    divisor_mantissas, divisor_exponents = _split_exponents(divisors)
    mantissas /= denominator_mantissas * divisor_mantissas
    exponents -= denominator_exponents + divisor_exponents
    if len(reference := exponents[mantissas > 0 if mantissas.max() > 0 else mantissas < 0]):
        exponents -= reference.max()
    scaled: Floats = np.ldexp(mantissas, exponents.clip(-_MAX_EXPONENT_RANGE, _MAX_SCALED_EXPONENT))
    return scaled


def _split_exponents(numbers: Integers) -> tuple[Floats, Indices]:
    """`np.frexp` for integers beyond the range of floats."""
    if numbers.dtype != object:
        mantissas, exponents = np.frexp(numbers)
        return mantissas, exponents.astype(np.int64)
    dropped_bits = (np.fromiter(map(bit_length, numbers.tolist()), np.int64) - 62).clip(min=0)
    mantissas, exponents = _split_exponents((numbers >> dropped_bits.astype(object)).astype(np.int64))
    return mantissas, exponents + dropped_bits


def compute_scaled_rewards(equations: Equations) -> Floats:
    """Floats in proportion to the rewards."""
    numerator, denominator = equations.reward_numerator, equations.reward_denominator
    return (
        scale_to_floats([(numerator, denominator)])
        if object in (numerator.dtype, denominator.dtype)
        else divide_to_floats(numerator, denominator)
    )


def compute_discounted_probabilities(equations: Equations) -> Floats:
    """Per entry, its discounted probability."""
    if object in (equations.weight.dtype, equations.scale.dtype):
        return divide_to_floats(equations.weight, equations.broadcast_to_entries(equations.scale))
    scales: Floats = equations.broadcast_to_entries(equations.scale.astype(np.float64))
    np.divide(equations.weight, scales, out=scales)
    return scales


def find_shared_rows(equations: Equations, probabilities: Floats, size: int) -> tuple[Indices, Indices] | None:
    """Return one row for each distinct distribution over `size` states, and per row the index of its distribution.

    Return None unless that saves much, as where an action's outcome depends only on a post-decision state.
    """
    if (
        size <= MIN_SPARSE_MATVEC_SIZE
        or len(probabilities) < _MIN_SHARED_ROW_LENGTH * len(equations) + _MIN_SHARED_ENTRIES
    ):
        return None
    hashes = build_matvec(equations.first_entry, equations.target, probabilities, size)(get_random_floats(size))
    if 2 * len(distinct := sort_distinct(hashes)) > len(equations):
        return None
    index, members = distinct.searchsorted(hashes), np.empty(len(distinct), dtype=np.int64)
    members[index] = np.arange(len(equations))
    return members, index


class FloatSystem:
    """The linear system of one policy, with cached floating-point results."""

    def __init__(self, equations: Equations, damping: float = 1) -> None:
        self.equations, self._probabilities = equations, compute_discounted_probabilities(equations)
        self.size, self._damping = len(equations), damping
        if damping != 1:
            self._probabilities *= damping

    @cached_property
    def component(self) -> Indices:
        """Per state, a label of its strongly connected component."""
        return label_strong_components(self.equations.first_entry, self.equations.target)

    @cached_property
    def may_fill_in(self) -> bool:
        """Whether the factors may take much longer than the sweeps, as many states branch and a component is large."""
        return bool(
            self.size > _MAX_DIRECT_SIZE
            and np.count_nonzero(get_segment_lengths(self.equations.first_entry) > 1) > _MAX_DIRECT_SIZE
            and get_max_magnitude(np.bincount(self.component)) > MAX_UNORDERED_COMPONENT_SIZE
        )

    @cached_property
    def denominator_bits(self) -> Floats:
        """Per state, the estimated bit length of its exact value's denominator."""
        return memory_estimate.estimate_denominator_bits(self.equations, self.component)

    def describe_long_run(self) -> str | None:
        return memory_estimate.describe_long_run(self.equations, lambda: self.denominator_bits)

    @cached_property
    def memory_error(self) -> InputError | None:
        """The error to raise if the values are as large as estimated, or None if the estimate fits in memory."""
        return (
            memory_estimate.find_memory_error(self.equations, self.denominator_bits)
            if memory_estimate.is_memory_check_needed(self.equations)
            else None
        )

    @cached_property
    def step_counts(self) -> Floats | None:
        """Per state, the expected number of discounted steps, or None if the float result is unreliable."""
        if not self.solver:
            return None
        with np.errstate(all="ignore"):  # the inverse of a nearly singular matrix may hold infinities
            steps = self.solver(np.ones(self.size))
        return steps if steps.item(steps.argmin()) > 0.5 and steps.item(steps.argmax()) < _MAX_HORIZON else None

    @cached_property
    def horizon(self) -> float | None:
        """The maximum of `step_counts`."""
        return None if (steps := self.step_counts) is None else steps.item(steps.argmax())

    @property
    def is_proved_proper(self) -> bool:
        """Whether the step counts t satisfy discount * P t < t, which proves that every state terminates."""
        if self._damping != 1 or (steps := self.step_counts) is None or not self.horizon:
            return False
        rows = self.equations
        # The relative error of a row's sum is below 2**-52 * (its length + 3), and underflow adds far less than 1/4.
        margin = 0.25 + self.horizon * 2.0**-52 * (get_max_magnitude(get_segment_lengths(rows.first_entry)) + 3)
        return bool((self._matvec(steps) + margin < steps).all())

    def has_equal_rows(self, label: Indices, members: Indices) -> bool:
        """Whether each state seems to have the reward and the probability of each `label` of its label's member."""
        rows, member = self.equations, members[label]
        hashes = self._matvec(get_random_floats(len(members))[label])
        is_equal = abs(hashes - hashes[member]) <= _HASH_TOLERANCE * hashes
        for column in rows.reward_numerator, rows.reward_denominator:
            is_equal &= column == column[member]
        return bool(is_equal.all())

    @property
    def _matvec(self) -> Matvec:
        return build_matvec(self.equations.first_entry, self.equations.target, self._probabilities, self.size)

    @cached_property
    def values(self) -> Floats | None:
        """The solution for `compute_scaled_rewards`, or None if the float result is unreliable."""
        return self.solver(compute_scaled_rewards(self.equations)) if self.solver and self.horizon else None

    @cached_property
    def solver(self) -> FloatSolver | None:
        """A function from rewards to values, or None if the system is singular in floats."""
        if shared := find_shared_rows(self.equations, self._probabilities, self.size):
            return self._build_shared_row_solver(*shared)
        try:
            if self.size > MIN_SPARSE_MATVEC_SIZE:
                return self._build_sparse_solver()
            rows, diagonal = self.equations, np.arange(self.size)
            return build_dense_solver(
                np.concatenate([rows.broadcast_to_entries(rows.state), diagonal]),
                np.concatenate([rows.target, diagonal]),
                np.concatenate([-self._probabilities, np.ones(self.size)]),
                self.size,
            )
        except RuntimeError:
            return None

    def _build_sparse_solver(self) -> FloatSolver | None:
        transitions = SparseRows(self.equations.first_entry, self.equations.target, self._probabilities)
        if np.count_nonzero(transitions.get_diagonal() >= 1):  # the matrix would lack that diagonal entry
            return None
        matrix = subtract_identity(transitions)
        np.negative(matrix.weights, matrix.weights)
        if self.size <= _MAX_DIRECT_SIZE:
            return LuSolver(matrix)
        # Before a refusal, the few solves do not repay a slow factorisation.
        is_slow = bool(self.memory_error) and estimate_factorization_sweeps(matrix.to_array()) > _MAX_QUICK_SWEEPS
        return build_sparse_solver(matrix, avoid_fill_in=is_slow, component=self.component)

    def _build_shared_row_solver(self, members: Indices, index: Indices) -> FloatSolver | None:
        """Solve for the expected next value of each distinct distribution, which is a smaller system."""
        rows = self.equations.select_rows(members)
        merged = FloatSystem(rows.relabel_states(index), self._damping)
        if not (solve := merged.solver):
            return None
        compute_expectations = build_matvec(rows.first_entry, rows.target, merged._probabilities, self.size)
        return lambda rewards: rewards + solve(compute_expectations(rewards)).take(index)
