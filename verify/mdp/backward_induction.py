"""Exact optimal values of a model whose only cycles are self-loops, such as one with a finite horizon.

One backward pass computes Q* in integers, of every choice that floats do not prove suboptimal. The maximum at each
state is Bellman's equation itself, so the Bellman check has nothing to add.
"""

from itertools import pairwise
from math import lcm
from typing import NamedTuple

import numpy as np
from gmpy2 import mpz

from verify.mdp.acyclic_levels import find_levels
from verify.mdp.integer_arrays import (
    Indices,
    Integers,
    Mask,
    compute_bounded_lcm,
    compute_offsets,
    find_equal_key_segments,
    get_max_magnitude,
    get_segment_lengths,
    multiply_integers,
    reduce_fraction_arrays,
    select_segments,
    to_integer_array,
)
from verify.mdp.labels import index_distinct_items
from verify.mdp.level_recursion import LevelRecursion, solve_recursion
from verify.mdp.linalg.equations import Equations, ValueVector
from verify.mdp.matvec import MIN_KERNEL_ENTRIES, SparseRows
from verify.mdp.model import Mdp

_MIN_FILTERED_ENTRIES_PER_LEVEL, _MIN_FILTERED_ROWS_PER_STATE = 100, 1.5
_MIN_FILTERED_BITS = 50  # of a denominator; below this, the integers fit in int64 and are as fast as floats
_OVERHEAD_BITS = 500  # the fixed cost of an operation on integers, as a length
_SMALL_MODEL_BITS = 2**25  # of all entries' products, which take about 10 ms
_BITS_PER_STATE = 40_000  # products that cost less than the overhead of policy iteration
_BITS_PER_POLICY_ENTRY = 2500  # likewise for its sweeps, its digits and its exact check
_MAX_TOTAL_BITS = 2**32  # of all rows' Q, which bounds the memory


class _SortedModel(NamedTuple):
    """States in the order of their levels, without self-loops.

    Repeating a choice until it leaves is worth Q = (scale * reward + sum of weight * V[target]) / divisor.
    """

    rows: Equations
    divisors: Integers  # per row
    first_row: Indices  # per state, and one past the last
    level_offsets: Indices  # per level, its first state, and one past the last


def solve_by_backward_induction(mdp: Mdp) -> tuple[ValueVector, Mask] | None:
    """Return V* and a mask of the optimal choices, or None if the model has a cycle, has no V* or exceeds a limit."""
    model = mdp.sparse
    if (level := find_levels(model)) is None:
        return None
    order, level_offsets = level.argsort(kind="stable"), compute_offsets(np.bincount(level))
    choices = select_segments(model.first_choice, order)[1]
    optimal = np.zeros(len(choices), dtype=np.bool_)
    if mdp.discount == 1:
        # A choice that never leaves its state has Q = V if its reward is 0, and otherwise an infinite total.
        is_absorbing = model.is_absorbing
        if np.count_nonzero(model.reward_numerator[is_absorbing] > 0):
            return None
        optimal = is_absorbing & (model.reward_numerator == 0)
        choices = choices[(optimal | ~is_absorbing)[choices]]
    position = np.empty_like(order)
    position[order] = np.arange(model.size)
    rows = Equations.from_model(model, mdp.discount).select_rows(choices).relabel_states(position)
    if len(first_row := find_equal_key_segments(rows.state)) <= model.size:
        return None
    problem = _SortedModel(rows, _remove_self_loops(rows), first_row, level_offsets)
    if (contenders := _find_contenders(problem)) is not None:
        rows, choices = rows.select_rows(contenders), choices[contenders]
        problem = _SortedModel(rows, problem.divisors[contenders], find_equal_key_segments(rows.state), level_offsets)
    if not (multipliers := _find_multipliers(problem)):
        return None
    unit, level = multipliers.pop(0), level[order]
    result = solve_recursion(_build_recursion(problem, level, unit, multipliers))
    optimal[choices] |= result.optimal
    distinct, group = index_distinct_items(result.denominators)
    denominators = np.fromiter((mpz(unit * denominator) for denominator in distinct), object)
    return ValueVector(result.numerators, denominators, np.array(group)[level], position), optimal


def _remove_self_loops(rows: Equations) -> Integers:
    """Set the weights of self-loops to 0, in place, and return the divisors."""
    loops, divisors = (rows.target == rows.broadcast_to_entries(rows.state)).nonzero()[0], rows.scale.copy()
    # Only at discount 0 can a row have several loops, and then their weights are 0.
    divisors[rows.first_entry.searchsorted(loops, "right") - 1] -= rows.weight[loops].astype(divisors.dtype)
    rows.weight[loops] = 0
    return np.maximum(divisors, 1)


def _find_contenders(problem: _SortedModel) -> Indices | None:
    """Return the rows that floats do not prove suboptimal, or None if that is unlikely to save time."""
    rows, divisors, first_row, level_offsets = problem
    level_count = len(level_offsets) - 1
    if (
        len(rows.target) < max(MIN_KERNEL_ENTRIES, _MIN_FILTERED_ENTRIES_PER_LEVEL * level_count)
        or len(rows) < _MIN_FILTERED_ROWS_PER_STATE * len(first_row)
        or object in (rows.reward_numerator.dtype, rows.reward_denominator.dtype, divisors.dtype, rows.weight.dtype)
        or lcm(*divisors[:: 1 + len(rows) // 32].tolist()).bit_length() * (level_count - 1) < _MIN_FILTERED_BITS
    ):
        return None
    q_values = rows.scale / divisors * rows.reward_numerator / rows.reward_denominator
    transitions = SparseRows(rows.first_entry, rows.target, rows.weight / rows.broadcast_to_entries(divisors))
    max_reward, values = abs(q_values).max(), np.zeros(len(first_row) - 1)
    for start, stop in pairwise(first_row[level_offsets].tolist()):
        states = rows.state[start:stop]
        transitions.add_product(values, level_q := q_values[start:stop], start)
        values[states[0] : states[-1] + 1] = -np.inf
        np.maximum.at(values, states, level_q)
    # A row's weights sum to at most 1, so each level adds its rounding errors to those of the earlier ones. A term is
    # rounded at most 8 times more than its row has entries, by 2**-53 of itself; `error` is twice that bound.
    rounding_count = level_count * (get_max_magnitude(get_segment_lengths(rows.first_entry)) + 8)
    error = rounding_count * 2.0**-52 * (max_reward + abs(values).max())
    return np.flatnonzero(q_values >= (values - 2 * error)[rows.state])


def _find_multipliers(problem: _SortedModel) -> list[int] | None:
    """Return a common denominator of scale * reward, and then per level a common multiple of its divisors.

    Return None if their product is so long that policy iteration may be faster.
    """
    rows, divisors = problem.rows, problem.divisors.tolist()
    size, entry_count = len(problem.first_row) - 1, len(rows.target)
    total_bits = _SMALL_MODEL_BITS + size * (_BITS_PER_STATE + _BITS_PER_POLICY_ENTRY * entry_count // len(rows))
    multipliers, remaining_bits = [], min(total_bits // entry_count, _MAX_TOTAL_BITS // len(rows)) - _OVERHEAD_BITS
    reward_denominators = []
    if len(fractional := (rows.reward_denominator != 1).nonzero()[0]):  # the scale often cancels these
        _, reduced = reduce_fraction_arrays(rows.scale[fractional], rows.reward_denominator[fractional])
        reward_denominators = reduced.tolist()
    level_rows = problem.first_row[problem.level_offsets].tolist()
    for numbers in reward_denominators, *(divisors[start:stop] for start, stop in pairwise(level_rows)):
        if (multiplier := compute_bounded_lcm(numbers, remaining_bits)) is None:
            return None
        multipliers.append(multiplier)
        remaining_bits -= (multiplier - 1).bit_length()
    return multipliers


def _build_recursion(problem: _SortedModel, level: Indices, unit: int, multipliers: list[int]) -> LevelRecursion:
    """Return the recursion of `unit` * V*."""
    rows = problem.rows
    factors = to_integer_array(multipliers)[level[rows.state]] // problem.divisors
    rewards = multiply_integers(rows.scale, rows.reward_numerator)
    if get_max_magnitude(rows.reward_denominator) > 1:
        rewards = multiply_integers(rewards, unit) // rows.reward_denominator
    weights = rows.weight
    if get_max_magnitude(factors) > 1:
        rewards = multiply_integers(rewards, factors)
        weights = multiply_integers(weights, rows.broadcast_to_entries(factors))
    transitions = SparseRows(rows.first_entry, rows.target, weights)
    return LevelRecursion(transitions, rewards, multipliers, problem.first_row, level, problem.level_offsets)
