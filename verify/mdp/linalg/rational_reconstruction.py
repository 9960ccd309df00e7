"""Rational reconstruction from binary expansions."""

from typing import Any

from gmpy2 import f_divmod_2exp, f_mod_2exp, mpz, xmpz

MARGIN_BITS = 32  # extra bits that make a spurious match unlikely; the exact check rejects any that occurs
_LEADING_BITS = 600  # leading bits used to compute a sequence of Euclidean steps before applying it to the full numbers


class DenominatorSearch:
    """Incremental search for a number's denominator in increasingly precise expansions of it."""

    def __init__(self) -> None:
        self._reached: tuple[Any, Any] | None = None

    def find_denominator(self, approximation: Any, fraction_bits: int, error: int) -> Any | None:
        """Return the denominator of a small fraction within (approximation ± error) / 2**fraction_bits, or None."""
        if fraction_bits < error.bit_length() + MARGIN_BITS:
            return None
        # Each row is a remainder and its factor: remainder = factor * approximation, modulo 2**places.
        half = mpz(1) << fraction_bits - 1
        if self._reached:
            rows = [
                (f_mod_2exp(factor * approximation + half, fraction_bits) - half, factor) for factor in self._reached
            ]
        else:
            rows = [(2 * half, mpz(0)), (f_mod_2exp(approximation, fraction_bits), mpz(1))]
        halfway = (fraction_bits + error.bit_length()) // 2
        (low, factor), (high, previous_factor) = _reduce_remainders(rows, halfway)
        if low <= error * abs(factor) and factor.bit_length() < fraction_bits - halfway - MARGIN_BITS // 2:
            self._reached = None
            return abs(factor)
        # Further digits must not move a remainder past `half`, or it could not be recomputed from its factor.
        self._reached = (
            (factor, previous_factor) if high + error * (abs(factor) + abs(previous_factor)) < half >> 2 else None
        )
        return None


def _reduce_remainders(rows: list[tuple[Any, Any]], bits: int) -> list[tuple[Any, Any]]:
    """Run Euclid's algorithm on two `rows` until the first remainder has at most `bits` bits."""
    while True:
        # The last quotient from leading bits may be off by one, so the pair is normalised and sorted.
        (low, factor), (high, previous_factor) = rows = sorted([(x, y) if x >= 0 else (-x, -y) for x, y in rows])
        if (length := low.bit_length()) <= bits:
            return rows
        dropped_bits = max(0, high.bit_length() - _LEADING_BITS)
        threshold = max(bits - dropped_bits, _LEADING_BITS // 2 + 8 if dropped_bits else 0)
        if length - dropped_bits <= threshold:
            a, b, c, d = 0, 1, 1, -(high // low)
        else:
            a, b, c, d = _compute_euclid_matrix(high >> dropped_bits, low >> dropped_bits, threshold)
        rows = [
            (a * high + b * low, a * previous_factor + b * factor),
            (c * high + d * low, c * previous_factor + d * factor),
        ]


def _compute_euclid_matrix(high: Any, low: Any, bits: int) -> tuple[Any, Any, Any, Any]:
    """Return the matrix of the Euclidean steps that reduce `low` to about `bits` bits.

    Each remainder carries its cofactor of `low` in its last `shift` bits, so one operation in place is a whole step.
    """
    shift = high.bit_length() - bits + 4
    first, second, threshold = xmpz(high << shift), xmpz((low << shift) + 1), xmpz(1 << bits + shift)
    while second >= threshold:
        first %= second
        first, second = second, first
    half = 1 << shift - 1
    (new_high, b), (new_low, d) = f_divmod_2exp(first + half, shift), f_divmod_2exp(second + half, shift)
    b, d = b - half, d - half
    return (new_high - b * low) // high, b, (new_low - d * low) // high, d


def reconstruct_numerators(
    approximations: list[Any], fraction_bits: int, error: int, common: Any
) -> tuple[list[Any], Any] | None:
    """Return the fractions near approximations / 2**fraction_bits, over `common` or a small multiple of it."""
    results: list[Any] = []
    tolerance = error * common
    window = 2 * tolerance
    for approximation in approximations:
        nearest, remainder = f_divmod_2exp(approximation * common + tolerance, fraction_bits)
        if remainder > window:
            dropped_bits = tolerance.bit_length()
            missing_factor = DenominatorSearch().find_denominator(
                remainder - tolerance >> dropped_bits, fraction_bits - dropped_bits, 2
            )
            if not missing_factor:
                return None
            results = [number * missing_factor for number in results]
            common, tolerance, window = common * missing_factor, tolerance * missing_factor, window * missing_factor
            nearest = approximation * common + tolerance >> fraction_bits
        results.append(nearest)
    return results, common
