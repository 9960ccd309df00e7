"""The fast path for columns of decimals gives the results of `read_number`."""

import random

import numpy as np
import pytest

from verify import InputError, load
from verify.core.numbers.rationals import UnquotedNumber, read_number
from verify.formats import build
from verify.formats.decimal_columns import read_decimals


def generate_numbers(seed, count):
    """Half of the numbers are within 1,000 round-off errors of a fraction with a small denominator."""
    rng = random.Random(seed)
    for _ in range(count):
        value = rng.choice([-1, 1]) * rng.random() * 10.0 ** rng.choice([-18, -9, -4, -1, 0, 0, 0, 2, 5, 6])
        if rng.random() < 0.5:
            denominator = rng.choice([1, 3, rng.randint(1, 10_001), 9999, 10_000])
            value = round(value * denominator) / denominator * (1 + rng.choice([0, 1, -3, 9, -30, 1000]) * 2.0**-53)
            value += rng.choice([0, 0, 1e-16, -1e-16])
        text = format(value, f".{rng.randint(1, 19)}{rng.choice('efgE')}")
        yield rng.choice([value, float(text), UnquotedNumber(text), UnquotedNumber(text), text])


def test_results_equal_those_of_read_number():
    numbers = list(generate_numbers(0, 5000))
    decimals = read_decimals(numbers)
    assert len(decimals.indices) > len(numbers) / 5
    for index, *actual in zip(*decimals, strict=True):
        value, tolerance, snapped = read_number(numbers[index])
        assert actual == [value.numerator, value.denominator, tolerance]
        assert not snapped


def test_column_without_plain_decimals_has_no_results():
    assert not len(read_decimals([1, "0.12345678901234567", 0.333333333333, 1 / 3, float("nan"), None]).indices)


def generate_arrays():
    rng = np.random.default_rng(0)
    transitions = rng.random((2, 20, 20))
    transitions[0, 0] = [1, 1, 1] + [0] * 17
    return transitions / transitions.sum(axis=2, keepdims=True), rng.normal(size=(20, 2))


def test_model_is_same_with_few_calls_of_read_number(monkeypatch):
    calls = []
    monkeypatch.setattr(build, "read_number", lambda number: calls.append(number) or read_number(number))
    actual = load(generate_arrays(), "1/2")
    assert len(calls) < 100
    monkeypatch.setattr(build, "_MIN_VECTORIZED_COUNT", 10**6)
    expected = load(generate_arrays(), "1/2")
    assert (actual.choices, actual.notes) == (expected.choices, expected.notes)


def test_negative_probability_is_rejected():
    transitions, rewards = generate_arrays()
    transitions[1, 2, 3] = -0.012345678901234567
    with pytest.raises(InputError, match=r"state '2', action '1', next state '3'.* is negative"):
        load((transitions, rewards), "1/2")
