"""A fast path of `read_number` for columns of measured or computed floats, nearly all of which are distinct."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from verify.core.numbers.rationals import (
    EXPORTED_DIGITS,
    MAX_SNAPPED_DENOMINATOR,
    PRINTED_FLOAT_DIGITS,
    UnquotedNumber,
    read_number,
)
from verify.mdp.integer_arrays import Floats, Indices, Integers, Mask, reduce_fraction_arrays, to_integer_array

_DECIMAL = re.compile(r"(-?\d{1,5})\.(\d{1,30})(?:[eE]-(\d\d?))?", re.ASCII)
_LONG_MANTISSAS = range(10 ** (PRINTED_FLOAT_DIGITS[0] - 1), 10 ** PRINTED_FLOAT_DIGITS[-1])
_MAX_SHORT_DIGITS = EXPORTED_DIGITS - 1  # significant, and after the point
_SNAP_DISTANCE = 1e-14  # times max(1, |value|); exceeds the tolerance of `read_number` plus the errors of floats
_FIXED_POINT_SCALE = 2**52


class Decimals(NamedTuple):
    indices: Indices
    numerator: Integers
    denominator: Integers
    rounding_tolerance: NDArray[Any]


def read_decimals(numbers: Sequence[object]) -> Decimals:
    """Read the floats and unquoted decimals below 10^5 that are short or long, if `read_number` does not snap them."""
    rows = [
        (index, mantissa, len(match[2]) + int(match[3] or 0), type(number) is float)
        for index, number in enumerate(numbers)
        if type(number) in (float, UnquotedNumber)
        and (match := _DECIMAL.fullmatch(repr(number)))
        and abs(mantissa := int(match[1] + match[2])) < _LONG_MANTISSAS.stop
    ]
    indices, mantissas, decimal_counts, is_float = np.array(rows, dtype=np.int64).reshape(-1, 4).T
    is_long = abs(mantissas) >= _LONG_MANTISSAS.start
    is_short = (abs(mantissas) < 10**_MAX_SHORT_DIGITS) & (decimal_counts <= _MAX_SHORT_DIGITS)
    counts, codes = np.unique(decimal_counts, return_inverse=True)
    powers = to_integer_array([10**count for count in counts.tolist()])
    numerators, denominators = reduce_fraction_arrays(mantissas, powers[codes])
    may_snap = (denominators > MAX_SNAPPED_DENOMINATOR) & _is_near_simple_fraction(mantissas / 10.0**decimal_counts)
    selected = np.flatnonzero((is_long | is_short) & ~may_snap)
    # The tolerance of such a number depends only on these properties.
    keys = (4 * decimal_counts + 2 * is_long + is_float)[selected]
    _, first, codes = np.unique(keys, return_index=True, return_inverse=True)
    tolerances = np.array([read_number(numbers[i]).rounding_tolerance for i in indices[selected[first]]], dtype=object)
    return Decimals(indices[selected], numerators[selected], denominators[selected], tolerances[codes])


def _is_near_simple_fraction(values: Floats) -> Mask:
    """By Legendre's theorem, a fraction p/q within 1 / (2 q^2) of a value is a convergent of it."""
    fractions, tolerance = values % 1, _SNAP_DISTANCE * np.maximum(abs(values), 1)
    remainder = np.rint(fractions * _FIXED_POINT_SCALE).astype(np.int64)
    dividend = np.full_like(remainder, _FIXED_POINT_SCALE)
    previous, denominator = np.zeros_like(remainder), np.ones_like(remainder)
    indices, is_near = np.arange(len(values)), np.zeros(len(values), dtype=np.bool_)
    while len(indices):
        products = fractions[indices] * denominator
        is_near[indices] |= abs(products - np.rint(products)) <= tolerance[indices] * denominator
        quotient, next_remainder = np.divmod(dividend, np.maximum(remainder, 1))
        previous, denominator = denominator, np.minimum(quotient, MAX_SNAPPED_DENOMINATOR + 1) * denominator + previous
        is_active = (remainder > 0) & (denominator <= MAX_SNAPPED_DENOMINATOR)
        indices, dividend, remainder, previous, denominator = (
            array[is_active] for array in (indices, remainder, next_remainder, previous, denominator)
        )
    return is_near
