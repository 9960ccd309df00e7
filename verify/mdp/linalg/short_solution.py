"""A candidate solution of a linear system whose values are short fractions, read off one float solution."""

from fractions import Fraction
from typing import cast

import numpy as np
from gmpy2 import mpz

from verify.mdp.integer_arrays import Floats, sort_distinct
from verify.mdp.linalg.equations import ValueVector
from verify.mdp.linalg.float_system import FloatSystem

_RELATIVE_ERROR = 2.0**-48  # of a float solution, per expected step
_MAX_NUMERATOR_ERROR = 2.0**-4


def propose_short_solution(system: FloatSystem) -> ValueVector | None:
    """Return a likely solution if floats determine a common denominator and the numerators, or else None."""
    rows = system.equations
    if object in (rows.reward_numerator.dtype, rows.reward_denominator.dtype) or not system.horizon:
        return None
    values = cast("Floats", system.values)
    common = _find_common_denominator(values, float(abs(values).max()) * system.horizon * _RELATIVE_ERROR)
    if not common:
        return None
    numerators = np.rint(values * common).astype(np.int64)
    distinct = sort_distinct(numerators)
    group = np.zeros(len(distinct), dtype=np.int64)
    return ValueVector(distinct, np.array([mpz(common)], dtype=object), group, distinct.searchsorted(numerators))


def _find_common_denominator(values: Floats, error: float) -> int | None:
    """Return a number whose product with every value, which is off by up to `error`, is close to an integer."""
    common = 1
    while (tolerance := error * common) < _MAX_NUMERATOR_ERROR:
        scaled = values * common
        distances = abs(scaled - np.rint(scaled))
        if (distance := distances.item(distances.argmax())) <= tolerance:
            return common
        # A match with a larger denominator would be likely by chance. gmpy2 2.3's method has a reference counting bug.
        fraction = Fraction(distance).limit_denominator(int(tolerance**-0.5 / 4))
        if abs(float(fraction) - distance) > tolerance:
            return None
        common *= fraction.denominator
    return None
