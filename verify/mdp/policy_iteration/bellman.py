"""The exact Bellman check, in integers. It alone decides optimality, independently of the solvers."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import gmpy2
import numpy as np
from numpy.typing import NDArray

from verify.mdp.integer_arrays import (
    MAX_PYTHON_INTEGER_BITS,
    Indices,
    Integers,
    get_max_magnitude,
    get_segment_lengths,
    index_distinct_pairs,
    multiply_integers,
    select_segments,
)
from verify.mdp.linalg.equations import Equations, ObjectArray, ValueVector

_BATCH_BITS = 2**24  # total bits of big-integer products per batch
_MAX_UNFILTERED_BITS = 1_200_000  # of all products, up to which they cost less than a fixed-point filter
_MAX_SHORT_BITS = 112
_MIN_FILTER_BITS = 28  # significant bits of the fixed-point values
_MIN_STATES_PER_VALUE = 2  # from this ratio, many rows are likely to be equal once states are replaced by labels
_lcm = np.frompyfunc(gmpy2.lcm, 2, 1)


def compute_advantage_signs(equations: Equations, values: ValueVector) -> NDArray[np.int8]:
    """Return the sign of Q - V per choice. A difference within `values.error` counts as 0."""
    if len(values.denominators) == 1:
        if not values.error and (short_signs := _compute_short_signs(equations, values)) is not None:
            return short_signs
        if len(equations.target) * (values.max_bit_length + 1000) <= _MAX_UNFILTERED_BITS:
            return _compute_exact_signs(equations, values)
    advantage = _compute_truncated_advantages(equations, values)
    sign = np.sign(advantage).astype(np.int8)
    near_zero = (abs(advantage) // 4 < equations.scale).nonzero()[0]
    rows = equations.select_rows(near_zero)
    if len(values.label) >= _MIN_STATES_PER_VALUE * len(values.numerators):
        rows, row_index = rows.relabel_states(values.label).merge_equal_rows()
        sign[near_zero] = _compute_exact_signs(rows, replace(values, label=np.arange(len(values.numerators))))[
            row_index
        ]
    else:
        sign[near_zero] = _compute_exact_signs(rows, values)
    return sign


def _compute_short_signs(equations: Equations, values: ValueVector) -> NDArray[np.int8] | None:
    """Return the signs for values over one denominator, or None if the numbers are too long for machine arithmetic.

    A positive multiple of Q - V is an integer, and is computed modulo 2**64. If it may overflow, it is also computed in
    floats, with an error below 2**61: either that result is too large to have the wrong sign, or there is no overflow.
    """
    scale, numerator, denominator = equations.scale, equations.reward_numerator, equations.reward_denominator
    common = int(values.denominators[0])
    if common >> _MAX_SHORT_BITS or object in (scale.dtype, equations.weight.dtype, numerator.dtype, denominator.dtype):
        return None
    # A row's weights sum to at most its scale, so this bounds the sum of the terms' absolute values.
    bound = get_max_magnitude(scale) * (
        (2 * get_max_magnitude(values.numerators) + 1) * get_max_magnitude(denominator)
        + (get_max_magnitude(numerator) + 1) * common
    )

    def compute_multiples(numerators: NDArray[Any], common: np.number) -> NDArray[Any]:
        per_state = numerators[values.label]
        change = equations.compute_weighted_sums(per_state) - scale * per_state[equations.state]
        multiples: NDArray[Any] = change * denominator + numerator * common * scale
        return multiples

    if bound < 2**63:
        multiples = compute_multiples(values.numerators.astype(np.int64, copy=False), np.int64(common))
        return np.sign(multiples).astype(np.int8)
    # Each term passes through at most this many roundings, with a relative error of up to 2**-52 each.
    if bound * (get_max_magnitude(get_segment_lengths(equations.first_entry)) + 8) >> _MAX_SHORT_BITS:
        return None
    wrapped = (np.append(values.numerators.astype(object), np.array(common, object)) & 2**64 - 1).astype(np.uint64)
    multiples = compute_multiples(wrapped.view(np.int64)[:-1], wrapped.view(np.int64)[-1])
    estimates = compute_multiples(values.numerators.astype(np.float64), np.float64(common))
    return np.sign(np.where(abs(estimates) > 2.0**62, estimates, multiples)).astype(np.int8)


def _compute_exact_signs(rows: Equations, values: ValueVector) -> NDArray[np.int8]:
    exact = []
    for differences, unit in compute_advantages(rows, values):
        nonzero = differences.astype(np.bool_).nonzero()[0]
        significant = (
            nonzero[abs(differences[nonzero]) > multiply_integers(unit[nonzero], 2 * values.error)]
            if values.error
            else nonzero
        )
        exact.append(np.zeros(len(differences), dtype=np.int8))
        exact[-1][significant] = np.sign(differences[significant])
    return np.concatenate(exact)


def compute_advantages(equations: Equations, values: ValueVector) -> Iterator[tuple[ObjectArray, Integers]]:
    """Yield batches of (difference, unit) per row, where Q - V = difference / (unit * the denominator of V)."""
    numerators, denominators = values.numerators, values.denominators
    if values.max_bit_length <= MAX_PYTHON_INTEGER_BITS:
        numerators, denominators = (np.fromiter(map(int, part.tolist()), object) for part in (numerators, denominators))
    numerators, group = numerators[values.label], values.group[values.label]
    for batch in _iterate_batches(equations, values):
        rows = _scale_to_own_denominators(batch, denominators, group) if len(denominators) > 1 else batch
        successor_terms = numerators[rows.target]
        np.multiply(successor_terms, rows.weight, out=successor_terms, where=rows.weight != 1)
        differences = np.add.reduceat(successor_terms, rows.first_entry[:-1]) - numerators[rows.state] * rows.scale
        fractional, rewarded = (rows.reward_denominator != 1).nonzero()[0], rows.reward_numerator.nonzero()[0]
        differences[fractional] *= rows.reward_denominator[fractional]
        scaled_rewards = multiply_integers(rows.scale[rewarded], rows.reward_numerator[rewarded])
        differences[rewarded] += denominators[group[rows.state[rewarded]]] * scaled_rewards
        yield differences, multiply_integers(rows.scale, rows.reward_denominator)


def _scale_to_own_denominators(rows: Equations, denominators: ObjectArray, group: Indices) -> Equations:
    """Multiply each weight / scale by the denominator of the row's state over that of the target.

    A state's denominator differs little from its successors', so these ratios are short in lowest terms.
    """
    source, target = rows.broadcast_to_entries(group[rows.state]), group[rows.target]
    crossing = (source != target).nonzero()[0]
    sources, targets, pair = index_distinct_pairs(source[crossing], target[crossing], len(denominators))
    multipliers, divisors = _reduce_ratio(denominators[sources], denominators[targets])
    weight, scale = rows.weight.astype(object), rows.scale
    if len(fractional := crossing[(divisors != 1)[pair]]):
        # The rows with a fractional ratio are multiplied by the least common multiple of their divisors.
        divisor = np.ones(len(weight), dtype=object)
        divisor[crossing] = divisors[pair]
        selected = np.bincount(rows.first_entry.searchsorted(fractional, "right") - 1).nonzero()[0]
        offsets, entries = select_segments(rows.first_entry, selected)
        row_lcm, scale = _lcm.reduceat(divisor[entries], offsets[:-1]), scale.astype(object)
        weight[entries] *= row_lcm.repeat(get_segment_lengths(offsets)) // divisor[entries]
        scale[selected] *= row_lcm
    weight[crossing] *= multipliers[pair]
    return replace(rows, weight=weight, scale=scale)


@partial(np.frompyfunc, nin=2, nout=2)
def _reduce_ratio(numerator: Any, denominator: Any) -> tuple[Any, Any]:
    quotient, remainder = divmod(numerator, denominator)
    return gmpy2.mpq(numerator, denominator).as_integer_ratio() if remainder else (quotient, 1)


def _iterate_batches(equations: Equations, values: ValueVector) -> Iterator[Equations]:
    """Yield the rows in order, in batches whose products with `values` take about `_BATCH_BITS` bits."""
    batch_count = min(len(equations.target) * (values.max_bit_length + 256) // _BATCH_BITS, len(equations))
    return (
        map(equations.select_rows, np.array_split(np.arange(len(equations)), batch_count))
        if batch_count > 1
        else iter([equations])
    )


def _compute_truncated_advantages(equations: Equations, values: ValueVector) -> Integers:
    """Compute scale * (Q - V) in fixed point, which avoids big-integer arithmetic for most choices.

    Each value is off by less than 3/2 and each reward by less than 1, and a row's weights sum to at most its scale. So
    the exact value differs from the result by less than 4 * scale.
    """
    scale_bits = get_max_magnitude(equations.scale).bit_length()
    dtype, available_bits = (np.int64, 58 - scale_bits) if scale_bits <= 34 else (object, 60)
    fraction_bits = available_bits - (integer_bits := values.integer_bits)
    spare_bits = 61 - get_max_magnitude(equations.reward_numerator).bit_length()
    if integer_bits + spare_bits >= _MIN_FILTER_BITS:  # a coarser filter keeps decimal rewards in int64
        fraction_bits = min(fraction_bits, spare_bits)
    fixed = _to_fixed_point(values, fraction_bits).astype(dtype, copy=False)[values.label]
    multiplier, divisor = 1 << max(0, fraction_bits), 1 << max(0, -fraction_bits)
    reward = multiply_integers(equations.reward_numerator, multiplier) // multiply_integers(
        equations.reward_denominator, divisor
    )
    change: Integers = equations.compute_weighted_sums(fixed) - equations.scale * fixed[equations.state]
    return change + multiply_integers(equations.scale, reward)


def _to_fixed_point(values: ValueVector, fraction_bits: int) -> Indices:
    """Return the values times 2**fraction_bits, which must be at most 2**60, by dividing only leading bits.

    Truncating both operands to a 64-bit denominator changes the quotient by about 1/8 at most, and rounding by 1.
    """
    dropped_bits = values.bit_lengths[1] - 64
    numerators = _shift_numbers(values.numerators, fraction_bits - dropped_bits[values.group])
    quotients: ObjectArray = numerators // _shift_numbers(values.denominators, -dropped_bits)[values.group]
    return quotients.astype(np.int64)


def _shift_numbers(numbers: ObjectArray, left_shift: Indices) -> ObjectArray:
    if left_shift.min() < 0:
        numbers = numbers >> np.maximum(-left_shift, 0).astype(object)
    return numbers << np.maximum(left_shift, 0).astype(object) if left_shift.max() > 0 else numbers
