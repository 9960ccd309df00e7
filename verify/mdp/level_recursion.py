"""The integer recursion of backward induction, which keeps the values over their least common denominator."""

from collections.abc import Sequence
from itertools import pairwise
from math import gcd
from typing import Any, NamedTuple

import numpy as np
from gmpy2 import mpz

from verify.mdp.integer_arrays import (
    INT64_SAFE_LIMIT,
    MAX_PYTHON_INTEGER_BITS,
    Indices,
    Integers,
    Mask,
    get_max_magnitude,
    get_segment_lengths,
)
from verify.mdp.matvec import MIN_KERNEL_ENTRIES, SparseRows
from verify.mdp.progress import report_progress

_MIN_ENTRIES_PER_LEVEL = 48  # on average, from which NumPy's overhead per level pays
_MAX_RESCALINGS_PER_ENTRY = 8


class LevelRecursion(NamedTuple):
    """Per row, multiplier * Q = reward + sum of weight * V[target]. Per state, V is the maximum Q.

    States are sorted by level. A target is at an earlier level unless its weight is 0, and a row's weights sum to at
    most its level's multiplier.
    """

    transitions: SparseRows
    rewards: Integers  # per row
    multipliers: list[int]  # per level
    first_row: Indices  # per state, and one past the last
    level: Indices  # per state
    level_offsets: Indices  # per level, its first state, and one past the last


class LevelValues(NamedTuple):
    numerators: Integers  # of V, per state
    denominators: list[Any]  # per level; each divides the next
    optimal: Mask  # per row


def solve_recursion(recursion: LevelRecursion) -> LevelValues:
    transitions, level = recursion.transitions, recursion.level
    if len(transitions.columns) >= _MIN_ENTRIES_PER_LEVEL * len(recursion.multipliers):
        last_use = level.copy()  # per state, the last level that has a transition to it
        entry_counts = get_segment_lengths(transitions.offsets[recursion.first_row])
        np.maximum.at(last_use, transitions.columns, level.repeat(entry_counts))
        if (last_use - level).sum() <= _MAX_RESCALINGS_PER_ENTRY * len(transitions.columns):
            return _solve_on_arrays(recursion, last_use)
    return _solve_on_lists(recursion)


def _solve_on_arrays(recursion: LevelRecursion, last_use: Indices) -> LevelValues:
    """Solve one level at a time, in int64 until that may overflow, and rescale the values that are still needed."""
    transitions, rewards, multipliers, first_row, level, level_offsets = recursion
    first_entry, targets, weights = transitions
    level_rows, skipped = first_row[level_offsets], (last_use > level + 1).nonzero()[0]
    max_rewards = np.maximum.reduceat(abs(rewards), level_rows[:-1]).tolist()
    is_short = object not in (weights.dtype, rewards.dtype)
    values, live = np.zeros(len(level), np.int64 if is_short else object), skipped[:0]
    denominator: Any = 1
    max_numerator, all_q, all_best, numerators, denominators = 0, [], [], [], []
    columns = level_offsets, level_rows, first_entry[level_rows], skipped.searchsorted(level_offsets)
    bounds = pairwise(zip(*(column.tolist() for column in columns), strict=True))
    for index, ((state, row, entry, skip), (state_stop, row_stop, entry_stop, skip_stop)) in enumerate(bounds):
        report_progress(f"exact values: {state:,} of {len(level):,} states")
        multiplier, max_reward = multipliers[index], max_rewards[index]
        if is_short and (max_numerator + 1) * multiplier + (max_reward + 1) * denominator >= INT64_SAFE_LIMIT:
            is_short, values = False, values.astype(object)
        if type(denominator) is int and denominator.bit_length() > MAX_PYTHON_INTEGER_BITS:
            denominator, values = mpz(denominator), np.fromiter(map(mpz, values.tolist()), object)
        if is_short and len(targets) >= MIN_KERNEL_ENTRIES:
            q_values = transitions.add_product(values, rewards[row:row_stop] * denominator, row)
        else:
            terms = values[targets[entry:entry_stop]] * weights[entry:entry_stop]
            q_values = np.add.reduceat(terms, first_entry[row:row_stop] - entry)
            if max_reward:
                q_values += rewards[row:row_stop] * np.array(denominator, values.dtype)
        best = q_values
        if row_stop - row > state_stop - state:
            best = np.maximum.reduceat(q_values, first_row[state:state_stop] - row)
        all_q.append(q_values)
        all_best.append(best)
        if (divisor := _find_common_divisor(multiplier, best)) > 1:
            best, multiplier = best // divisor, multiplier // divisor
        values[state:state_stop], denominator = best, denominator * multiplier
        numerators.append(best)
        denominators.append(denominator)
        if is_short:
            max_numerator = max(max_numerator * multiplier, get_max_magnitude(best))
        if len(live) and multiplier > 1:
            values[live := live[last_use[live] > index]] *= multiplier
        if skip < skip_stop:
            live = np.concatenate([live, (added := skipped[skip:skip_stop])[values[added].nonzero()]])
    optimal = np.concatenate(all_q) == np.concatenate(all_best).repeat(get_segment_lengths(first_row))
    return LevelValues(np.concatenate(numerators), denominators, optimal)


def _solve_on_lists(recursion: LevelRecursion) -> LevelValues:
    """Solve one state at a time, and rescale a value when it is read."""
    first_entry, targets, weights = (column.tolist() for column in recursion.transitions)
    rewards, first_row, size = recursion.rewards.tolist(), recursion.first_row.tolist(), len(recursion.level)
    denominator: Any = 1
    all_best = []
    values, own_denominators, numerators, denominators, all_q = [0] * size, [1] * size, [], [], []
    for multiplier, (start, stop) in zip(
        recursion.multipliers, pairwise(recursion.level_offsets.tolist()), strict=True
    ):
        if type(denominator) is int and denominator.bit_length() > MAX_PYTHON_INTEGER_BITS:
            denominator = mpz(denominator)
        best = []
        for state in range(start, stop):
            q_values = []
            for row in range(first_row[state], first_row[state + 1]):
                total = rewards[row] * denominator
                for entry in range(first_entry[row], first_entry[row + 1]):
                    if value := values[target := targets[entry]]:
                        if own_denominators[target] is not denominator:
                            values[target] = value = value * (denominator // own_denominators[target])
                            own_denominators[target] = denominator
                        total += value * weights[entry]
                q_values.append(total)
            best.append(max(q_values))
            all_q += q_values
        all_best += best
        if (divisor := _find_common_divisor(multiplier, best)) > 1:
            best = [numerator // divisor for numerator in best]
        if divisor != multiplier:
            denominator *= multiplier // divisor
        denominators.append(denominator)
        values[start:stop], own_denominators[start:stop] = best, [denominator] * len(best)
        numerators += best
    optimal = np.fromiter(all_q, object) == np.fromiter(all_best, object).repeat(
        get_segment_lengths(recursion.first_row)
    )
    return LevelValues(np.fromiter(numerators, object), denominators, optimal)


def _find_common_divisor(multiplier: int, numerators: Sequence[Any] | Integers) -> int:
    if multiplier == 1:
        return 1
    divisor = gcd(multiplier, numerators[0] % multiplier, numerators[-1] % multiplier)  # usually 1
    if divisor == 1 or len(numerators) <= 2:
        return divisor
    return gcd(divisor, *(numerators.tolist() if isinstance(numerators, np.ndarray) else numerators))
