"""The binary expansion of a linear system's solution, from one float factorisation.

Each step solves in floats for the next few dozen bits of the solution and updates the residual in integers, so no
error accumulates (Wan, "An algorithm to solve integer linear systems exactly using numerical methods").
"""

from itertools import batched
from math import lcm
from typing import Any

import numpy as np
from gmpy2 import mpz
from numpy.typing import NDArray

from verify.mdp.integer_arrays import (
    Indices,
    get_max_magnitude,
    get_random_floats,
    multiply_integers,
    reduce_fraction_arrays,
    to_integer_array,
)
from verify.mdp.linalg.dense_solver import FloatSolver
from verify.mdp.linalg.equations import Equations
from verify.mdp.linalg.float_system import divide_to_floats
from verify.mdp.matvec import build_matvec

MAX_COEFFICIENT = 256  # of a random combination
_SAFE_BITS = 50  # mantissa bits (of 53) available to a digit times the condition number
_LOW_BITS = 25  # a digit is split here, so that a combination of many does not overflow
_BATCH_SIZE = 2**16  # digits that are combined at once
_CAPACITY_FACTOR = 4  # of the digits' array when it grows; its unused pages take no memory


class BinaryExpansion:
    """`unit` times a policy's values, in signed digits of `width` bits, off by at most `error` in the last digit."""

    def __init__(self, rows: Equations, solve: FloatSolver, horizon: float) -> None:
        self.width = width = _SAFE_BITS - int(horizon).bit_length()
        self.error = 1 << _SAFE_BITS + 6 - width
        dtype = object if get_max_magnitude(rows.scale) >> 61 else np.int64
        self._scale, self._solve = rows.scale.astype(dtype, copy=False), solve
        self._weighted = build_matvec(rows.first_entry, rows.target, rows.weight.astype(dtype, copy=False), len(rows))
        self._residual = np.zeros(len(rows), dtype=dtype)
        self._to_float = divide_to_floats(np.array([1 << width]), self._scale)
        self._rewards, self.unit = multiply_integers(rows.scale, rows.reward_numerator), 1
        if get_max_magnitude(rows.reward_denominator) > 1:  # the unit makes the right-hand side integral
            rewards, divisor = reduce_fraction_arrays(self._rewards, rows.reward_denominator)
            self.unit = lcm(*set(divisor.tolist()))
            self._rewards = multiply_integers(rewards, to_integer_array([self.unit]) // divisor)
        self.integer_digit_count = get_max_magnitude(self._rewards).bit_length() // width + 1
        self._coefficients = (get_random_floats(len(rows)) * MAX_COEFFICIENT).astype(np.int64) + 1
        self._digits, self._digit_count = np.empty((0, len(rows)), dtype=np.int64), 0

    @property
    def step_count(self) -> int:
        """The number of digits after the binary point, which is negative before the integer part is complete."""
        return self._digit_count - self.integer_digit_count

    def extend_digits(self, step_count: int) -> None:
        """Raises FloatingPointError if inaccurate float solutions make the digits overflow."""
        if (digit_count := self.integer_digit_count + step_count) > len(self._digits):
            digits = np.empty(
                (_CAPACITY_FACTOR * digit_count + _BATCH_SIZE // len(self._scale), len(self._scale)), dtype=np.int64
            )
            digits[: self._digit_count], self._digits = self._digits[: self._digit_count], digits
        scale, width, residual = self._scale, self.width, self._residual
        is_long, shift = scale.dtype == object, np.array(width, dtype=scale.dtype)
        with np.errstate(invalid="raise"):
            for digit in self._digits[self._digit_count : digit_count]:
                right_hand_side = residual if is_long else residual * self._to_float
                residual <<= shift
                if is_long:
                    right_hand_side = divide_to_floats(residual, scale)
                if self._digit_count < self.integer_digit_count:
                    rewards: Any = self._rewards >> width * (-1 - self.step_count)
                    rewards = (rewards & (1 << width) - 1 if self._digit_count else rewards).astype(scale.dtype)
                    right_hand_side += divide_to_floats(rewards, scale)
                    residual += rewards
                digit[...] = self._solve(right_hand_side)
                # On int64 these terms wrap around, but their sum is of the order of the scale, so it is exact.
                exact = digit.astype(object) if is_long else digit
                self._weighted(exact, residual)
                residual -= scale * exact
                self._digit_count += 1

    def extend_combination(self, states: Indices | slice, combination: Any, step_count: int) -> Any:
        """Append the digits after `step_count` to `combination`, a sum of the `states`' values times random numbers."""
        size = len(self._scale) if isinstance(states, slice) else len(states)
        coefficients = self._coefficients[:size]
        for start in range(self.integer_digit_count + step_count, self._digit_count, stride := 1 + _BATCH_SIZE // size):
            digits = self._digits[start : min(start + stride, self._digit_count), states]
            high_parts = (digits >> _LOW_BITS).dot(coefficients)
            low_parts = digits.dot(coefficients) - (high_parts << _LOW_BITS)  # both terms wrap around
            for batch in batched(zip(high_parts.tolist(), low_parts.tolist(), strict=True), 32, strict=False):
                part, width = 0, self.width  # short Python integers are faster than the long combination
                for high, low in batch:
                    part = (part << width) + ((high << _LOW_BITS) + low)
                combination = (combination << width * len(batch)) + part
        return combination

    def join_digits(self, step_count: int) -> NDArray[np.uint8]:
        """Per state, return the digits up to `step_count` as the little-endian bytes of one signed integer."""
        digits = self._digits[: self.integer_digit_count + step_count]
        size = len(digits) * self.width // 8
        buffer = np.empty((len(self._scale), size + 8), dtype=np.uint8)
        carry = np.zeros(len(self._scale), dtype="<i8")
        # Each digit is written as eight bytes; the next digit overwrites the overlapping ones.
        words = np.ndarray((size + 1, len(buffer)), "<i8", buffer, strides=(1, buffer.shape[1]))
        for position, digit in enumerate(digits[::-1]):
            byte, bit = divmod(position * self.width, 8)
            carry += digit << bit
            words[byte] = carry
            carry >>= (bit + self.width) // 8 * 8
        words[-1] = carry
        return buffer


def decode_integers(encodings: NDArray[np.uint8]) -> list[Any]:
    """Convert each row of little-endian bytes to a signed integer."""
    rows = np.ascontiguousarray(encodings).view(f"V{encodings.shape[1]}").ravel().tolist()
    return [mpz.from_bytes(row, "little", signed=True) for row in rows]
