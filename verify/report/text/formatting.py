"""Format users' text and exact numbers for display."""

from decimal import MAX_EMAX, MIN_EMIN, Context
from functools import lru_cache
from math import inf
from typing import SupportsIndex

from gmpy2 import mpz

from verify.core.numbers.rationals import ExtendedRational, Rational, mpq
lazy from verify.mdp.model import Mdp

SHORT_NUMBER_LENGTH = 7  # the longest fraction shown without its decimal, in characters
_MIN_CACHED_BITS = 1000  # of a denominator


def escape_control_characters(text: str) -> str:
    """Escape the control characters in `text`, so that a name cannot move the cursor or start a line."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def format_exact(number: ExtendedRational) -> str:
    """Format a rational of any length as "2/5", or an infinity as "inf"."""
    if isinstance(number, float) or number in (inf, -inf):  # arithmetic on mpq and inf gives an mpfr
        return str(float(number))
    if (denominator := number.denominator).bit_length() > _MIN_CACHED_BITS:
        return f"{mpz(number.numerator)}/{_format_denominator(denominator)}"
    return str(number if isinstance(number, mpq) else mpq(number.numerator, denominator))


@lru_cache
def _format_denominator(denominator: SupportsIndex) -> str:
    """A model's long values share a few denominators, whose conversion would take half of the printing time."""
    return str(mpz(denominator))


def format_readable(number: ExtendedRational, max_length: int = 40) -> str:
    """Format a short number exactly, a long one with its decimal, and one over `max_length` as the decimal alone."""
    if isinstance(number, mpq) and number.denominator.bit_length() > 4 * max(max_length, SHORT_NUMBER_LENGTH):
        return format_decimal(number)  # a digit has under 4 bits, so the exact text would be too long
    text = format_exact(number)
    if isinstance(number, float) or len(text) <= SHORT_NUMBER_LENGTH or ("/" not in text and len(text) <= max_length):
        return text
    return f"{text} {format_decimal(number)}" if len(text) <= max_length else format_decimal(number)


def format_decimal(number: Rational, digit_count: int = 6) -> str:
    """Format `number` as an approximation with `digit_count` significant digits."""
    numerator, denominator = int(number.numerator), int(number.denominator)
    # Making a Decimal takes quadratic time.
    dropped_bits = max(0, min(numerator.bit_length(), denominator.bit_length()) - 128)
    context = Context(digit_count, Emin=MIN_EMIN, Emax=MAX_EMAX)
    return f"≈ {context.divide(numerator >> dropped_bits, denominator >> dropped_bits):g}"


def format_model_summary(mdp: Mdp) -> str:
    sizes = f"{format_count(len(mdp.states), 'state')}, {format_count(len(mdp.actions), 'action')}"
    objective = f", {'a probability' if mdp.is_reachability else 'costs'} to minimise" if mdp.costs else ""
    return f"{sizes}, discount {format_readable(mdp.discount)}{objective}"


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
