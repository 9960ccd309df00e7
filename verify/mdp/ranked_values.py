"""Exact numbers as order-preserving integer ranks, and Q* in that form."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
from gmpy2 import mpz

from verify.core.numbers.rationals import Rational, mpq
from verify.mdp.integer_arrays import (
    INT64_SAFE_LIMIT,
    Indices,
    Integers,
    Mask,
    build_mask,
    compute_bounded_lcm,
    get_max_magnitude,
    multiply_integers,
    sort_distinct,
    to_integer_array,
)
from verify.mdp.labels import index_distinct_items
from verify.mdp.linalg.batch_gcd import reduce_fractions
from verify.mdp.linalg.equations import Equations, ObjectArray, ValueVector
from verify.mdp.model import Mdp
from verify.mdp.progress import report_progress

_MAX_UNIT_BITS = 500  # of a common multiple of the choices' denominators; with a longer one, fractions are faster


@dataclass(frozen=True)
class RankedValues:
    """Exact numbers, represented by order-preserving integer ranks."""

    distinct: list[Rational]  # increasing
    rank: Indices  # per item, its index in `distinct`

    @staticmethod
    def from_numbers(numbers: Sequence[Rational]) -> RankedValues:
        distinct, indices = index_distinct_items(numbers)
        label = np.array(indices, dtype=np.int64)
        # Comparing two large fractions takes two large products; the leading bits usually decide the order.
        order = sorted((_compute_sort_key(number), number, index) for index, number in enumerate(distinct))
        return RankedValues([number for _, number, _ in order], np.argsort([index for _, _, index in order])[label])

    def __getitem__(self, item: int) -> Rational:
        rank: int = self.rank[item]
        return self.distinct[rank]


def _compute_sort_key(number: Rational) -> tuple[int, mpz, mpz]:
    """Return a monotone sort key of `number`: its sign, binary exponent and leading 64 bits."""
    numerator, denominator = abs(number.numerator), number.denominator
    exponent, sign = numerator.bit_length() - denominator.bit_length(), (number > 0) - (number < 0)
    bits = (numerator << max(0, 64 - exponent) >> max(0, exponent - 64)) // denominator
    excess = bits >> 64  # 0 or 1
    return sign, sign * (exponent + excess), sign * (bits >> excess)


def rank_q_values(mdp: Mdp, values: ValueVector, reduced: list[Rational], optimal: Mask) -> RankedValues:
    """Rank Q* in multiples of 1 / the common denominator, so each distinct value is divided by it only once.

    `reduced` has the fraction of each numerator of `values`, which are V*.
    """
    report_progress("ranking Q*")
    scaled, common = values.scale_to_common_denominator()
    rows = Equations.from_model(mdp.sparse, mdp.discount).select_rows(np.flatnonzero(~optimal))
    rows = rows.relabel_states(values.label)
    denominators = rows.scale.tolist() + rows.reward_denominator.tolist()
    unit = None if values.fractions else compute_bounded_lcm(denominators, _MAX_UNIT_BITS)
    multiples, ranks = _rank_integers(rows, scaled, common, unit) if unit else _rank_fractions(rows, scaled, common)
    distinct, value_ranks = np.fromiter(multiples, object), ranks[: len(scaled)]
    others = distinct[is_other := ~build_mask(value_ranks, len(distinct))].tolist()
    quotients = reduce_fractions([(others, common * unit)]) if unit else (multiple / common for multiple in others)
    distinct[is_other], distinct[value_ranks] = np.fromiter(quotients, object), np.fromiter(reduced, object)
    rank = ranks[values.label[mdp.sparse.state]]
    rank[~optimal] = ranks[len(scaled) :]
    return RankedValues(distinct.tolist(), rank)


def _rank_integers(rows: Equations, scaled: ObjectArray, common: Any, unit: int) -> tuple[list[Any], Indices]:
    """Return `unit` * `common` * (V, then Q of `rows`) as the increasing distinct numbers, and each one's rank."""
    is_short = (get_max_magnitude(scaled) + 1) * unit < INT64_SAFE_LIMIT  # a row's weights sum to at most `unit`
    per_value: Integers = scaled.astype(np.int64) if is_short else scaled
    units = to_integer_array([unit])
    rewards = multiply_integers(rows.reward_numerator, units // rows.reward_denominator)
    successor_terms = multiply_integers(rows.compute_weighted_sums(per_value), units // rows.scale)
    reward_terms = multiply_integers(rewards, int(common)) if is_short else rewards * np.array(common, object)
    multiples = np.concatenate([multiply_integers(per_value, unit), successor_terms + reward_terms])
    if multiples.dtype != object:
        return (distinct := sort_distinct(multiples)).tolist(), distinct.searchsorted(multiples)
    ordered = sorted(set(numbers := multiples.tolist()))
    return ordered, np.fromiter(map(dict(zip(ordered, count(), strict=False)).__getitem__, numbers), np.int64)


def _rank_fractions(rows: Equations, scaled: ObjectArray, common: Any) -> tuple[list[Rational], Indices]:
    """`_rank_integers` with a unit of 1."""
    columns = rows.compute_weighted_sums(scaled), rows.scale, rows.reward_numerator, rows.reward_denominator
    q_values = [
        mpq(successor_sum, scale) + mpq(numerator * common, denominator)
        for successor_sum, scale, numerator, denominator in zip(*(column.tolist() for column in columns), strict=True)
    ]
    ranked = RankedValues.from_numbers([*scaled, *q_values])
    return ranked.distinct, ranked.rank
