"""Reserving heap space retains no array, and is skipped for small models."""

import tracemalloc

import pytest

from verify.mdp.heap import reserve_heap


@pytest.mark.parametrize(("byte_count", "expected_mebibytes"), [(1 << 20, 0), (16 << 20, 16), (1 << 40, 60)])
def test_reservation_is_bounded_and_freed(byte_count, expected_mebibytes):
    tracemalloc.start()
    reserve_heap(byte_count)
    retained_bytes, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (retained_bytes >> 20, peak_bytes >> 20) == (0, expected_mebibytes)
