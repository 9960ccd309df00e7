"""Batch reduction of fractions with one large denominator, much faster than one full gcd per fraction."""

import fractions
from collections.abc import Iterable, Iterator
from itertools import batched, chain, pairwise, repeat
from operator import mul
from typing import Any

from gmpy2 import divexact, fac, gcd, lcm, mpz, primorial

from verify.core.numbers.rationals import Rational, mpq
from verify.mdp.progress import report_progress

type _Group = tuple[list[Any], Any]  # numerators and their denominator
_MIN_GROUP_SIZE = 64
_SHORT_DENOMINATOR_BITS = 350  # bit length up to which a direct gcd is faster
_MIN_BATCH_BITS = 4000  # beyond those, of all denominators of a group
_BATCH_SIZE = 160
_SMALL_FACTOR_PRODUCT = lcm(fac(64), primorial(500))  # small factors likely to divide some numerator of a batch


class Fraction(fractions.Fraction):
    """Two coprime integers. `mpq` copies them without a gcd, but only from a class of this name."""

    __slots__ = "denominator", "numerator"


def reduce_fractions(groups: Iterable[_Group]) -> list[Rational]:
    """Reduce the numerators of all `groups` to lowest terms. Equal fractions of a group share one object."""
    fractions: list[Rational] = []
    previous_denominator = prime_multiple = mpz(1)
    for numerators, denominator in _merge_small_groups(groups):
        distinct = dict.fromkeys(numerators)
        if len(distinct) * (denominator.bit_length() - _SHORT_DENOMINATOR_BITS) < _MIN_BATCH_BITS:
            reduced = list(map(mpq, distinct, repeat(denominator), strict=False))
        else:
            prime_multiple = _update_prime_multiple(prime_multiple, previous_denominator, denominator)
            previous_denominator, reduced = denominator, []
            for batch in batched(map(mpz, distinct), _BATCH_SIZE, strict=False):
                report_progress(f"reducing fractions: {len(fractions) + len(reduced):,} done")
                reduced += _cancel_common_factors(batch, denominator, prime_multiple)
        if len(distinct) < len(numerators):
            reduced = list(map(dict(zip(distinct, reduced, strict=True)).__getitem__, numerators))
        fractions += reduced
    return fractions


def _update_prime_multiple(prime_multiple: Any, previous_denominator: Any, denominator: Any) -> Any:
    """Given a number with the prime factors of `previous_denominator`, return one with those of `denominator`.

    It is much shorter than `denominator` if that has high powers of small primes, or the same factor once per stage.
    """
    new_factor = divexact(denominator, gcd(denominator, previous_denominator))
    small_factors = gcd(new_factor, _SMALL_FACTOR_PRODUCT)
    large_factors = divexact(new_factor, _raise_to_full_powers(small_factors, new_factor))
    return gcd(lcm(prime_multiple, small_factors, large_factors), denominator)


def _merge_small_groups(groups: Iterable[_Group]) -> Iterator[_Group]:
    """Bring consecutive groups to one denominator, if theirs are long and they are too small for a batch."""
    pending: list[_Group] = []
    count = 0
    for (numerators, denominator), next_group in pairwise(chain(groups, [([], 0)])):
        pending.append((numerators, denominator))
        count += len(numerators)
        is_long = denominator.bit_length() > _SHORT_DENOMINATOR_BITS
        if is_long and count < _MIN_GROUP_SIZE and next_group[0] and not next_group[1] % denominator:
            continue
        if len(pending) > 1:
            scaled = (map(mul, part, repeat(divexact(denominator, own)), strict=False) for part, own in pending)
            numerators = list(chain.from_iterable(scaled))
        yield numerators, denominator
        pending, count = [], 0


def _raise_to_full_powers(divisor: Any, number: Any) -> Any:
    """Return the largest divisor of `number` that has only the prime factors of its `divisor`."""
    while (larger := gcd(divisor * divisor, number)) != divisor:
        divisor = larger
    return divisor


def _cancel_common_factors(numerators: tuple[Any, ...], denominator: Any, prime_multiple: Any) -> list[Rational]:
    """Reduce one batch. Every prime factor of `denominator` must divide `prime_multiple`."""
    # Adjacent numerators usually share the same factors with `denominator`. A wrong prediction affects only the speed.
    likely_factor = gcd(next(filter(None, numerators), 0) * _SMALL_FACTOR_PRODUCT, denominator)
    cofactor = divexact(denominator, likely_factor)
    if cofactor.bit_length() <= _SHORT_DENOMINATOR_BITS:
        return list(map(mpq, numerators, repeat(denominator), strict=False))
    divisors = list(map(gcd, numerators, repeat(likely_factor), strict=False))
    quotients = list(map(divexact, numerators, divisors, strict=False))
    # Any factor that a quotient shares with its denominator divides `cofactor`, so one gcd finds all their primes.
    product, modulus = mpz(1), gcd(cofactor, prime_multiple)
    for quotient in filter(None, quotients):
        product = product * quotient % modulus
    if (missed_primes := gcd(product, modulus)) > 1:
        missed_powers = _raise_to_full_powers(missed_primes, cofactor)
        for index, quotient in enumerate(quotients):
            if (divisor := gcd(quotient, missed_primes)) > 1:
                divisor = divisor if missed_powers == missed_primes else gcd(quotient, missed_powers)
                quotients[index], divisors[index] = divexact(quotient, divisor), divisors[index] * divisor
    denominators = {factor: int(divexact(denominator, factor)) for factor in set(divisors)}
    coprime: Any = object.__new__(Fraction)
    reduced = []
    for quotient, factor in zip(quotients, divisors, strict=True):
        coprime.numerator, coprime.denominator = int(quotient), denominators[factor] if quotient else 1
        reduced.append(mpq(coprime))
    return reduced
