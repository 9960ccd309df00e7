"""Exact solution of a large linear system, by recovering fractions from its binary expansion.

A denominator of b bits shows in an expansion of 2b bits, and a known factor of it costs only its own length. So the
states are split into groups in topological order, and each group searches only for the factor that its denominator
adds to those of its successors.
"""

from collections.abc import Sequence
from itertools import pairwise
from math import isqrt
from typing import Any, NamedTuple

import numpy as np
from gmpy2 import lcm, mpz

from verify.mdp.integer_arrays import (
    Indices,
    compute_segment_ids,
    find_equal_key_segments,
    index_distinct_pairs,
    to_segment_lists,
)
from verify.mdp.linalg import rational_reconstruction
from verify.mdp.linalg.binary_expansion import MAX_COEFFICIENT, BinaryExpansion, decode_integers
from verify.mdp.linalg.equations import ValueVector
from verify.mdp.linalg.float_system import FloatSystem
from verify.mdp.linalg.memory_estimate import compute_log2
from verify.mdp.matvec import MIN_SPARSE_MATVEC_SIZE
from verify.mdp.progress import report_progress

_SPARE_BITS = 160  # extra bits per value, to recover factors that cancel in the random combination
_MIN_STRIDE = 8  # steps between two denominator searches
_MAX_UNGROUPED_STEPS = 60  # up to this length, groups cost more than they save
_MIN_GROUP_SIZE = 64  # states


class _Group(NamedTuple):
    states: Indices | slice
    size: int
    successors: Sequence[int] = ()  # the earlier groups that its transitions enter


class IterativeRefinement:
    def __init__(self, system: FloatSystem, expansion: BinaryExpansion) -> None:
        self._system, self._expansion = system, expansion
        self._groups, self._label = [_Group(slice(None), system.size)], system.equations.state
        self._may_split = system.size > MIN_SPARSE_MATVEC_SIZE
        self._denominators: list[Any] = []  # of the first groups
        self._start_search()
        # The determinant is at most the product of the diagonal.
        self.sufficient_step_count = (
            2 * int(compute_log2(system.equations.scale).sum() + 1)
            + (expansion.error * MAX_COEFFICIENT * system.size).bit_length()
            + rational_reconstruction.MARGIN_BITS
            + 8
        ) // expansion.width + 1

    @staticmethod
    def from_system(system: FloatSystem) -> IterativeRefinement | None:
        """Return None if `system` is singular or too ill-conditioned in floating point."""
        if not (system.solver and system.horizon):
            return None
        return IterativeRefinement(system, BinaryExpansion(system.equations, system.solver, system.horizon))

    def reconstruct_exact_values(self, max_steps: int) -> ValueVector | None:
        """Return the values as fractions, or None if `max_steps` fractional digits do not determine them.

        Raises FloatingPointError if inaccurate float solutions make the digits overflow.
        """
        expansion, max_steps = self._expansion, min(max_steps, self.sufficient_step_count)
        while (step_count := max(expansion.step_count, 0)) < max_steps:
            report_progress(f"exact values: {step_count:,} of at most {self.sufficient_step_count:,} steps")
            expansion.extend_digits(min(max_steps, step_count + _MIN_STRIDE + step_count // 8))
            if self._may_split and expansion.step_count > _MAX_UNGROUPED_STEPS:
                self._split_states()
            while self._find_next_denominator():
                if len(self._denominators) == len(self._groups):
                    return self._reconstruct_numerators()
                self._start_search()
        return None

    def get_approximate_values(self) -> ValueVector:
        """Return the approximation given by the digits computed so far."""
        expansion = self._expansion
        numerators = decode_integers(expansion.join_digits(expansion.step_count))
        denominator = mpz(expansion.unit) << expansion.step_count * expansion.width
        return ValueVector.from_groups([numerators], [denominator], self._system.equations.state, expansion.error)

    def _split_states(self) -> None:
        self._may_split = False
        if self._system.component.any():
            self._groups, self._label = _group_states(self._system)
            self._start_search()

    def _get_known_factor(self, group: _Group) -> Any:
        return lcm(*(self._denominators[index] for index in group.successors))

    def _start_search(self) -> None:
        """A random combination of a group's values has almost their common denominator."""
        self._search = rational_reconstruction.DenominatorSearch()
        self._known_factor = self._get_known_factor(self._groups[len(self._denominators)])
        self._combination, self._combined_step_count = mpz(0), -self._expansion.integer_digit_count

    def _find_next_denominator(self) -> bool:
        expansion, group, factor = self._expansion, self._groups[len(self._denominators)], self._known_factor
        self._combination = expansion.extend_combination(group.states, self._combination, self._combined_step_count)
        self._combined_step_count = expansion.step_count
        missing_factor = self._search.find_denominator(
            self._combination * factor >> factor.bit_length(),
            expansion.step_count * expansion.width - factor.bit_length(),
            expansion.error * MAX_COEFFICIENT * group.size + 1,
        )
        if missing_factor:
            self._denominators.append(factor * missing_factor)
        return bool(missing_factor)

    def _reconstruct_numerators(self) -> ValueVector | None:
        expansion, denominators, numerators = self._expansion, self._denominators, []
        expansion.extend_digits(step_count := (max(denominators).bit_length() + _SPARE_BITS) // expansion.width + 1)
        report_progress("turning digits into fractions")
        encodings, fraction_bits = expansion.join_digits(step_count), step_count * expansion.width
        for index, group in enumerate(self._groups):
            # A successor's denominator may have gained a factor since the search.
            denominator = lcm(denominators[index], self._get_known_factor(group))
            dropped_bytes = max(0, fraction_bits - denominator.bit_length() - _SPARE_BITS) // 8
            reconstructed = rational_reconstruction.reconstruct_numerators(
                decode_integers(encodings[group.states, dropped_bytes:]),
                fraction_bits - 8 * dropped_bytes,
                expansion.error + 1,
                denominator,
            )
            if not reconstructed:
                self.sufficient_step_count = 0  # further digits would give the same denominators
                return None
            numerators.append(reconstructed[0])
            denominators[index] = reconstructed[1]
        return ValueVector.from_groups(numerators, [number * expansion.unit for number in denominators], self._label)


def _group_states(system: FloatSystem) -> tuple[list[_Group], Indices]:
    """Return groups of whole components, and each state's position in their order."""
    # This order is topological too, and it keeps short values apart from long ones.
    rows, order = system.equations, np.lexsort((system.component, system.denominator_bits))
    boundaries = find_equal_key_segments(system.component[order])
    cuts = np.arange(0, system.size, max(_MIN_GROUP_SIZE, 2 * isqrt(system.size)))
    # Cutting on both sides of a component gives a large one its own group.
    around_cuts = boundaries[boundaries.searchsorted(cuts)], boundaries[boundaries.searchsorted(cuts, "right") - 1]
    offsets = sorted({*np.concatenate(around_cuts).tolist(), system.size})
    count, position = len(offsets) - 1, np.empty_like(order)
    position[order] = np.arange(system.size)
    group = compute_segment_ids(np.array(offsets))[position]
    source, target = rows.broadcast_to_entries(group), group[rows.target]
    is_exit = target < source
    sources, targets, _ = index_distinct_pairs(source[is_exit], target[is_exit], count)
    successors = to_segment_lists(targets, sources.searchsorted(np.arange(count + 1)))
    spans = zip(pairwise(offsets), successors, strict=True)
    return [_Group(order[start:stop], stop - start, indices) for (start, stop), indices in spans], position
