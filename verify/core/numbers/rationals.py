"""Exact rationals, and the conversion of user-supplied numbers to them.

`mpq` is the element type of sympy's `QQ` on gmpy2. Using it directly avoids importing sympy, and keeps the type
the same when python-flint is installed. Its `str` also has no limit on digits.
"""

import re
import reprlib
import sys
from decimal import Decimal
from numbers import Rational as AnyRational
from numbers import Real
from typing import Any, NamedTuple

from gmpy2 import mpq, mpz
lazy import numpy as np
lazy from sympy import Rational as SympyRational

from verify.errors import InputError

__all__ = [
    "ONE",
    "ZERO",
    "ExtendedRational",
    "ParsedNumber",
    "Rational",
    "UnquotedNumber",
    "mpq",
    "read_number",
    "to_rational",
    "to_sympy",
]

type Rational = mpq
type ExtendedRational = Rational | float  # the only floats are inf and -inf
ZERO: Rational = mpq(0)
ONE: Rational = mpq(1)

MAX_LENGTH = 100_000
MAX_EXPONENT = 1_000
MAX_SNAPPED_DENOMINATOR = 10_000
PRINTED_FLOAT_DIGITS = range(15, 18)
_MIN_ROUNDED_DECIMALS = 4
EXPORTED_DIGITS = 12
_MAX_COINCIDENCE = mpq(1, 10_000)  # bounds q² × unit, about the probability that a random decimal matches some p/q
_EPSILON = mpq(sys.float_info.epsilon)
_FRACTION = re.compile(r"([+-]?\d+) */ *(\d+)", re.ASCII)
_DECIMAL = re.compile(r"([+-]?)(?=\.?\d)(\d*)(?:\.(\d*))?(?:[eE]([+-]?\d+))?", re.ASCII)


class UnquotedNumber(NamedTuple):
    """An unquoted numeric literal in a file, which a program may have printed from a float."""

    text: str

    def __repr__(self) -> str:
        return self.text


class ParsedNumber(NamedTuple):
    value: Rational
    rounding_tolerance: Rational = ZERO  # a bound on the rounding error relative to the intended value
    snapped: bool = False  # the input was replaced by a nearby simple fraction


def to_rational(number: object, label: str = "number") -> Rational:
    """Convert text, an integer, any library's rational, or a float. `label` prefixes the error message."""
    if isinstance(number, mpq):
        return number
    try:
        return read_number(number).value
    except InputError as error:
        raise InputError(f"{label}: {error}") from None


def to_sympy(number: Rational) -> Any:

    return SympyRational.from_coprime_ints(int(number.numerator), int(number.denominator))


def read_number(number: Any) -> ParsedNumber:
    if isinstance(number, str | Decimal):
        return _read_text(str(number))[0]
    if isinstance(number, UnquotedNumber):
        return _read_printed_float(number.text)
    if isinstance(number, float):
        return _read_double(float(number))
    if isinstance(number, AnyRational) and not isinstance(number, bool):
        return ParsedNumber(mpq(int(number.numerator), int(number.denominator)))
    if isinstance(number, Real) and hasattr(number, "dtype"):
        return _read_numpy_float(number)
    raise _make_invalid_number_error(number)


def _make_invalid_number_error(number: object) -> InputError:
    return InputError(f"{reprlib.repr(number)} is not a finite number such as 3, 0.95, 1e-3 or 2/5")


def _read_text(text: str) -> tuple[ParsedNumber, int, Rational]:
    """Parse `text` exactly. For a decimal, also return its significant digit count and half its last digit's unit."""
    if len(text) > MAX_LENGTH:
        raise InputError(f"a number of {len(text):,} characters is over the limit of {MAX_LENGTH:,}")
    text = text.strip()
    if decimal := _DECIMAL.fullmatch(text):
        sign, integer_part, fraction, exponent = decimal.groups("")
        shift = mpz(exponent) if exponent else mpz(0)
        if abs(shift) > MAX_EXPONENT:
            raise InputError(f"the exponent of {reprlib.repr(text)} is over the limit of {MAX_EXPONENT:,}")
        digits, decimal_count = integer_part + fraction, len(fraction) - shift
        unit = mpq(10) ** -decimal_count
        rounding_tolerance = unit / 2 if decimal_count >= _MIN_ROUNDED_DECIMALS else ZERO
        return ParsedNumber(mpz(sign + digits) * unit, rounding_tolerance), len(digits.lstrip("0")), unit / 2
    if (ratio := _FRACTION.fullmatch(text)) and (denominator := mpz(ratio[2])):
        return ParsedNumber(mpq(mpz(ratio[1]), denominator)), 0, ZERO
    raise _make_invalid_number_error(text)


def _read_printed_float(text: str, is_binary_float: bool = False) -> ParsedNumber:
    parsed, digit_count, half_unit = _read_text(text)
    value = parsed.value
    if digit_count < PRINTED_FLOAT_DIGITS[0] and (
        digit_count >= EXPORTED_DIGITS or 2 * half_unit * 10**EXPORTED_DIGITS <= 1
    ):
        candidate = _snap_to_simple_fraction(value, half_unit, parsed.rounding_tolerance)
        if candidate.snapped and candidate.value.denominator**2 * 2 * half_unit <= _MAX_COINCIDENCE:
            return candidate
    if digit_count in PRINTED_FLOAT_DIGITS:
        # The rounding error of a few operations; a complement such as 1 - 0.999 has the rounding error of 1.
        tolerance = max(4 * _EPSILON * abs(value), _EPSILON / 2, half_unit)
    elif is_binary_float:
        tolerance = _EPSILON * abs(value)
    elif digit_count > PRINTED_FLOAT_DIGITS[-1]:
        tolerance = ZERO
    else:
        return parsed
    return _snap_to_simple_fraction(value, tolerance, parsed.rounding_tolerance + 2 * _EPSILON)


def _read_double(number: float) -> ParsedNumber:
    """Parse the shortest decimal form of `number`, so that a model is the same in memory and printed to a file."""
    return _read_printed_float(repr(number), is_binary_float=True)


def _read_numpy_float(number: Any) -> ParsedNumber:

    epsilon = mpq(float(np.finfo(number.dtype).eps))
    if epsilon <= _EPSILON:
        return _read_double(float(number))
    parsed = _read_text(np.format_float_scientific(number, trim="-"))[0]
    return _snap_to_simple_fraction(
        parsed.value, 2 * epsilon * abs(parsed.value), parsed.rounding_tolerance + 2 * epsilon * abs(parsed.value)
    )


def _snap_to_simple_fraction(value: Rational, tolerance: Rational, rounding_tolerance: Rational) -> ParsedNumber:
    """Return the first non-zero convergent of `value` within `tolerance`, if its denominator is small, else `value`."""
    numerator, denominator = value.numerator, value.denominator
    if denominator > MAX_SNAPPED_DENOMINATOR:
        remainder_bound = tolerance.numerator * denominator // tolerance.denominator + 1
        previous_denominator, convergent_denominator = mpz(1), mpz(0)
        while True:
            quotient, remainder = divmod(numerator, denominator)
            previous_denominator, convergent_denominator = (
                convergent_denominator,
                quotient * convergent_denominator + previous_denominator,
            )
            if convergent_denominator > MAX_SNAPPED_DENOMINATOR:
                break
            # The remainder is the convergent's error, times both denominators.
            if remainder < remainder_bound * convergent_denominator:
                convergent = mpq(round(value * convergent_denominator), convergent_denominator)
                if convergent and abs(convergent - value) <= tolerance:
                    return ParsedNumber(convergent, rounding_tolerance + tolerance, snapped=True)
            numerator, denominator = denominator, remainder
    return ParsedNumber(value, rounding_tolerance)
