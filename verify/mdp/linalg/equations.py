"""Bellman's equations with integer coefficients."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
from gmpy2 import bit_length, lcm, mpz
from numpy.typing import NDArray

from verify.core.numbers.rationals import Rational
from verify.mdp.integer_arrays import (
    Indices,
    Integers,
    Mask,
    compute_segment_ids,
    find_equal_key_segments,
    get_max_magnitude,
    get_segment_lengths,
    hash_keys,
    multiply_integers,
    select_segments,
    sum_segments_wrapping,
    to_segment_lists,
)
from verify.mdp.matvec import MIN_KERNEL_ENTRIES, MIN_SPARSE_MATVEC_SIZE, SparseRows, build_matvec
from verify.mdp.sparse import SparseModel

type ObjectArray = NDArray[np.object_]  # of mpz or int
_HASH_MULTIPLIER = 0x2545F4914F6CDD1D


@dataclass(frozen=True, eq=False)
class ValueVector:
    """The value of state s is numerators[i] / denominators[group[i]], where i = label[s]."""

    numerators: Integers
    denominators: ObjectArray  # positive, one per group
    group: Indices  # per numerator, in increasing order
    label: Indices
    error: int = 0  # estimated error of the numerators; 0 for an exact candidate
    fractions: list[Rational] | None = None  # per numerator, cached because reduction is expensive

    @staticmethod
    def from_groups(
        numerators: Sequence[Sequence[Any]], denominators: Sequence[Any], label: Indices, error: int = 0
    ) -> ValueVector:
        """`numerators` has one sequence per denominator."""
        group = np.arange(len(numerators)).repeat(list(map(len, numerators)))
        flat_numerators = np.fromiter(chain.from_iterable(numerators), object, len(group))
        return ValueVector(flat_numerators, np.fromiter(map(mpz, denominators), object), group, label, error)

    @staticmethod
    def from_fractions(fractions: list[Rational]) -> ValueVector:
        numerators = np.fromiter((fraction.numerator for fraction in fractions), object)
        denominators = np.fromiter((fraction.denominator for fraction in fractions), object)
        return ValueVector(numerators, denominators, indices := np.arange(len(fractions)), indices, 0, fractions)

    def scale_to_common_denominator(self) -> tuple[ObjectArray, Any]:
        """Return the numerators over one denominator, and that. Cached fractions are returned over 1."""
        if self.fractions:
            return np.fromiter(self.fractions, object), mpz(1)
        common = lcm(*self.denominators)
        return self.numerators * (np.array(common, dtype=object) // self.denominators)[self.group], common

    def list_groups(self) -> list[tuple[list[Any], Any]]:
        """Return each denominator with its numerators."""
        offsets = self.group.searchsorted(np.arange(len(self.denominators) + 1))
        return list(zip(to_segment_lists(self.numerators, offsets), self.denominators.tolist(), strict=True))

    @cached_property
    def bit_lengths(self) -> list[Indices]:
        """The bit lengths of the numerators and of the denominators."""
        return [np.fromiter(map(bit_length, part.tolist()), np.int64) for part in (self.numerators, self.denominators)]

    @cached_property
    def max_bit_length(self) -> int:
        """The maximum bit length of a numerator or denominator."""
        return max(map(get_max_magnitude, self.bit_lengths))

    @property
    def integer_bits(self) -> int:
        """An exponent e such that every absolute value is below 2**e."""
        numerator_bits, denominator_bits = self.bit_lengths
        return int((numerator_bits - denominator_bits[self.group]).max()) + 1


@dataclass(frozen=True, eq=False)
class Equations:
    """One row per choice: Q = reward + sum of weight * V[target] / scale. Targets may repeat; no row is empty.

    With one row per state, these are the linear system of a policy.
    """

    state: Indices  # per row; in increasing order, unless the states were relabelled
    reward_numerator: Integers
    reward_denominator: Integers
    scale: Integers
    first_entry: Indices
    target: Indices
    weight: Integers

    @staticmethod
    def from_model(model: SparseModel, discount: Rational, is_terminal: Mask | None = None) -> Equations:
        """Choices in `is_terminal`, and all choices at discount 0, become self-loops of weight 0."""
        rewards = model.reward_numerator, model.reward_denominator
        equations = Equations(model.state, *rewards, model.total, model.first_entry, model.target, model.mass)
        if is_terminal is not None:
            equations = equations._clear_entries(equations.broadcast_to_entries(is_terminal))
        return equations.apply_discount(discount)

    def apply_discount(self, discount: Rational) -> Equations:
        if discount == 1:
            return self
        if not discount:
            return self._clear_entries(np.ones(len(self.target), dtype=np.bool_))
        scale = multiply_integers(self.scale, int(discount.denominator))
        return replace(self, scale=scale, weight=multiply_integers(self.weight, int(discount.numerator)))

    def _clear_entries(self, is_cleared: Mask) -> Equations:
        target = np.where(is_cleared, self.broadcast_to_entries(self.state), self.target)
        return replace(self, target=target, weight=np.where(is_cleared, 0, self.weight))

    def __len__(self) -> int:
        return len(self.state)

    def broadcast_to_entries(self, per_row: NDArray[Any]) -> NDArray[Any]:
        return per_row.repeat(get_segment_lengths(self.first_entry))

    def select_rows(self, rows: Indices) -> Equations:
        if len(rows) > MIN_SPARSE_MATVEC_SIZE and len(self.target) > MIN_KERNEL_ENTRIES and self.weight.dtype != object:
            first_entry, target, weight = SparseRows(self.first_entry, self.target, self.weight).select_rows(rows)
        else:
            first_entry, entries = select_segments(self.first_entry, rows)
            target, weight = self.target[entries], self.weight[entries]
        rewards = self.reward_numerator[rows], self.reward_denominator[rows]
        return Equations(self.state[rows], *rewards, self.scale[rows], first_entry, target, weight)

    def relabel_states(self, label: Indices) -> Equations:
        return replace(self, state=label[self.state], target=label[self.target])

    def merge_equal_rows(self) -> tuple[Equations, Indices]:
        """Return fewer rows, in any order, and per original row the index of an equal one. A hash only proposes."""
        per_row = self.state, self.reward_numerator, self.reward_denominator, self.scale
        if len(self) and all(column.dtype != object for column in (*per_row, self.weight)):
            rank = np.arange(len(self.target)) - self.broadcast_to_entries(self.first_entry[:-1])
            entry_keys = hash_keys((rank << 32) + self.target).view(np.int64) * (2 * self.weight + 1)
            key = sum_segments_wrapping(entry_keys, self.first_entry)
            for column in per_row:
                key = (key ^ key >> 31) * _HASH_MULTIPLIER + column
            order = key.argsort()
            groups = find_equal_key_segments(key[order])
            merged, row_index = self.select_rows(order[groups[:-1]]), np.empty_like(order)
            row_index[order] = compute_segment_ids(groups)
            restored = merged.select_rows(row_index)
            if all(np.array_equal(getattr(self, f.name), getattr(restored, f.name)) for f in fields(self)):
                return merged, row_index
        return self, np.arange(len(self))

    def compute_weighted_sums(self, values: NDArray[Any]) -> NDArray[Any]:
        """Per row, the sum of weight * values[target]. On int64 values it wraps around."""
        dtype = np.result_type(self.weight, values)
        matvec = build_matvec(self.first_entry, self.target, self.weight.astype(dtype, copy=False), len(values))
        return matvec(values.astype(dtype, copy=False))
