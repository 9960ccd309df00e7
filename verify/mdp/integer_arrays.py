"""Arithmetic on arrays of integers that never overflows: int64 while that is safe, else Python integers."""

from collections.abc import Iterable, Sequence
from functools import cache
from itertools import pairwise
from math import lcm
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Indices = NDArray[np.int64]
type Floats = NDArray[np.float64]
type Mask = NDArray[np.bool_]
type Integers = NDArray[Any]  # int64 while every entry is below SMALL, else Python integers
INT64_SAFE_LIMIT = 2**62
MAX_PYTHON_INTEGER_BITS = 1000  # up to this length, Python integers have less overhead than GMP's


def to_integer_array(values: list[int]) -> Integers:
    fits_int64 = not values or (min(values) > -INT64_SAFE_LIMIT and max(values) < INT64_SAFE_LIMIT)
    return np.array(values, dtype=np.int64 if fits_int64 else object)


def get_max_magnitude(values: Integers) -> int:
    """Return the maximum absolute value. On short arrays, `argmax` is much faster than `max`."""
    return int(max(values.item(values.argmax()), -values.item(values.argmin()))) if values.size else 0


def narrow_dtype(values: Integers) -> Integers:
    return values.astype(np.int64 if get_max_magnitude(values) < INT64_SAFE_LIMIT else object, copy=False)


def multiply_integers(left: Integers, right: Integers | int) -> Integers:
    largest = abs(right) if isinstance(right, int) else get_max_magnitude(right)
    dtype = np.int64 if (get_max_magnitude(left) or 1) * (largest or 1) < INT64_SAFE_LIMIT else object
    product: Integers = left.astype(dtype, copy=False) * np.asarray(right, dtype=dtype)
    return product


def reduce_fraction_arrays(numerator: Integers, denominator: Integers) -> tuple[Integers, Integers]:
    divisor = np.gcd(numerator, denominator)
    return narrow_dtype(numerator // divisor), narrow_dtype(denominator // divisor)


def compute_bounded_lcm(numbers: Iterable[int], max_bits: int) -> int | None:
    """Return the least common multiple of `numbers`, or None as soon as it exceeds `max_bits`."""
    multiple = 1
    for number in set(numbers):
        if (multiple := lcm(multiple, number)).bit_length() > max_bits:
            return None
    return multiple


def build_mask(indices: Indices | Sequence[int], size: int) -> Mask:
    is_marked = np.zeros(size, dtype=np.bool_)
    is_marked[np.asarray(indices, dtype=np.int64)] = True
    return is_marked


def compute_offsets(lengths: Indices | Mask) -> Indices:
    """Return the start offset of each consecutive segment, followed by the total length."""
    segment_offsets = np.zeros(len(lengths) + 1, dtype=np.int64)
    lengths.cumsum(out=segment_offsets[1:])
    return segment_offsets


def get_segment_lengths(segment_offsets: Indices) -> Indices:
    return segment_offsets[1:] - segment_offsets[:-1]


def to_segment_lists(items: Integers, segment_offsets: Indices) -> list[list[int]]:
    flat_items = items.tolist()
    return [flat_items[start:stop] for start, stop in pairwise(segment_offsets.tolist())]


def compute_segment_ids(segment_offsets: Indices) -> Indices:
    """Return the segment index of each item."""
    return np.arange(len(segment_offsets) - 1).repeat(get_segment_lengths(segment_offsets))


def select_segments(segment_offsets: Integers, segments: Indices) -> tuple[Indices, Indices]:
    """Return the offsets and item indices of the concatenation of `segments`."""
    starts = segment_offsets[segments]
    lengths = segment_offsets[1:][segments] - starts
    packed = compute_offsets(lengths)
    items = (starts - packed[:-1]).repeat(lengths)
    items += np.arange(len(items))
    return packed, items


def find_equal_key_segments(keys: NDArray[Any]) -> Indices:
    """Return the offsets of the segments of equal adjacent `keys`."""
    starts = np.empty(len(keys) + 1, dtype=np.bool_)
    starts[0] = starts[-1] = True
    np.not_equal(keys[1:], keys[:-1], out=starts[1:-1])
    return starts.nonzero()[0]


def sort_distinct(keys: NDArray[Any]) -> NDArray[Any]:
    """`np.unique`, with less overhead and without its import of `numpy.ma`."""
    ordered = np.sort(keys)
    return ordered[find_equal_key_segments(ordered)[:-1]]


def index_distinct_pairs(left: Indices, right: Indices, limit: int) -> tuple[Indices, Indices, Indices]:
    """Return both sides of the distinct pairs of numbers below `limit`, and each pair's index among those."""
    distinct = sort_distinct(keys := left * limit + right)
    return distinct // limit, distinct % limit, distinct.searchsorted(keys)


def find_first_marked(marked: Mask, segment_offsets: Indices) -> Indices:
    """Return the index of the first marked item of each segment. Every segment must have one."""
    marked_indices = marked.nonzero()[0]
    return marked_indices[marked_indices.searchsorted(segment_offsets[:-1])]


def hash_keys(keys: NDArray[Any]) -> NDArray[np.uint64]:
    """Hash 64-bit `keys` bijectively (the output function of SplitMix64)."""
    hashes = keys.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        hashes ^= hashes >> np.uint64(shift)
        hashes *= np.uint64(factor)
    hashes ^= hashes >> np.uint64(31)
    return hashes


def get_random_floats(count: int) -> Floats:
    """Return the same numbers between 0 and 1 on every call. The caller must not change them."""
    return _generate_random_floats(count.bit_length())[:count]


@cache
def _generate_random_floats(bits: int) -> Floats:
    return hash_keys(np.arange(1 << bits)) / 2.0**64


def sum_segments_wrapping(values: Indices, segment_offsets: Indices) -> Indices:
    """Sum each segment modulo 2**64. On short segments this is faster than `reduceat`."""
    return get_segment_lengths(compute_offsets(values).take(segment_offsets))


def sum_segments(values: Integers, segment_offsets: Indices) -> Integers:
    """Sum each segment. No segment may be empty."""
    if get_max_magnitude(values) * get_max_magnitude(get_segment_lengths(segment_offsets)) < INT64_SAFE_LIMIT:
        return sum_segments_wrapping(values.astype(np.int64, copy=False), segment_offsets)
    return narrow_dtype(np.add.reduceat(values.astype(object, copy=False), segment_offsets[:-1]))


def to_common_denominators(
    numerator: Integers, denominator: Integers, segment_offsets: Indices
) -> tuple[Integers, Integers]:
    """Return the numerators over each segment's common denominator, and those denominators."""
    common = np.lcm.reduceat(denominator, segment_offsets[:-1])
    broadcast = common.repeat(get_segment_lengths(segment_offsets))
    # An lcm that overflowed is either detected here or still a common multiple.
    if denominator.dtype != object and ((common <= 0).any() or (broadcast % denominator).any()):
        return to_common_denominators(numerator, denominator.astype(object), segment_offsets)
    return multiply_integers(numerator, broadcast // denominator), narrow_dtype(common)


def sum_fractions(group: Indices, numerator: Integers, denominator: Integers) -> tuple[Integers, Integers]:
    """The exact sum of each group's fractions, in lowest terms, in increasing order of the groups that occur."""
    order = np.argsort(group, kind="stable")
    segment_offsets = find_equal_key_segments(group[order])
    scaled, common = to_common_denominators(numerator[order], denominator[order], segment_offsets)
    return reduce_fraction_arrays(sum_segments(scaled, segment_offsets), common)
