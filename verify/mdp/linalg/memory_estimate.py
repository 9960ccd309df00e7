"""Memory estimates for a policy's exact values, made before any big-integer arithmetic."""

from collections.abc import Callable
from math import log2

import numpy as np
lazy import psutil

from verify.errors import InputError
from verify.mdp.integer_arrays import Floats, Indices, Integers, get_max_magnitude, index_distinct_pairs
from verify.mdp.linalg.equations import Equations

_BYTES_PER_BIT = 0.5  # numerator, denominator, and the same again for temporaries
_MIN_AVAILABLE_BYTES = 2**28
_SECONDS_PER_BIT = 1e-8  # of a denominator, to solve and print; fill-in of the float factors makes it longer
_LINEAR_COST_BITS = 50_000  # above this length, the cost per bit grows with about its square root
_MIN_FORECAST_SECONDS = 2
_PRECISION_ADVICE = "For proved bounds instead, use solve --precision 1e-6."


def get_memory_limit() -> int:
    """Return the physical memory or the process's address-space limit, whichever is smaller, in bytes."""

    limits = psutil.Process().rlimit(psutil.RLIMIT_AS) if hasattr(psutil, "RLIMIT_AS") else ()
    return int(min(limit for limit in (psutil.virtual_memory().total, *limits) if limit > 0))


def is_memory_check_needed(rows: Equations) -> bool:
    """Return whether the worst-case size of the values exceeds the memory limit."""
    max_bytes = _get_worst_case_bits(rows) * _BYTES_PER_BIT
    return max_bytes > _MIN_AVAILABLE_BYTES and max_bytes > get_memory_limit()


def _get_worst_case_bits(rows: Equations) -> int:
    return len(rows) ** 2 * get_max_magnitude(rows.scale).bit_length()


def describe_long_run(rows: Equations, get_bits: Callable[[], Floats]) -> str | None:
    """Forecast the size and time of the exact values, given `estimate_denominator_bits`; None if the run is short."""
    min_bits = _MIN_FORECAST_SECONDS / _SECONDS_PER_BIT
    if _get_worst_case_bits(rows) < min_bits or (bits := get_bits()).sum() < min_bits:
        return None
    seconds = bits @ np.sqrt(np.maximum(bits / _LINEAR_COST_BITS, 1)) * _SECONDS_PER_BIT
    duration = f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:,.0f} minutes"
    return (
        f"Unless they cancel, the exact values of {len(rows):,} states have up to about {bits.max() / log2(10):,.0f} "
        f"digits each, and need on the order of {_format_bytes(bits.sum() * _BYTES_PER_BIT)} and {duration}. "
        f"{_PRECISION_ADVICE}"
    )


def find_memory_error(rows: Equations, bits: Floats) -> InputError | None:
    """`bits` is the result of `estimate_denominator_bits`."""
    required_bytes = bits.sum() * _BYTES_PER_BIT
    if required_bytes <= get_memory_limit():
        return None
    return InputError(
        f"The exact values would not fit in memory: {len(rows):,} states with fractions of up to about "
        f"{bits.max() / log2(10):,.0f} digits need about {_format_bytes(required_bytes)}, and there are "
        f"{_format_bytes(get_memory_limit())}. {_PRECISION_ADVICE}"
    )


def _format_bytes(byte_count: float) -> str:
    return f"{byte_count / 1e6:,.0f} MB" if byte_count < 1e10 else f"{byte_count / 1e9:,.0f} GB"


def compute_log2(positive: Integers) -> Floats:
    return np.array([log2(number) for number in positive]) if positive.dtype == object else np.log2(positive)


def estimate_denominator_bits(rows: Equations, component: Indices) -> Floats:
    """Estimate from below the bit length of each value's denominator, assuming no cancellation.

    The denominator is the product of the determinants of the components on one path to a reward. A component's
    label must exceed those of its successors, as SciPy's do.
    """
    source, target = rows.broadcast_to_entries(component), component[rows.target]
    exits_component = source != target
    pivot_bits = np.bincount(component, _estimate_pivot_bits(rows, exits_component))
    # The bits stay at -inf in the components that lead to no reward.
    bits = np.where(np.bincount(component, rows.reward_numerator != 0), pivot_bits, -np.inf).tolist()
    sources, targets, _ = index_distinct_pairs(source[exits_component], target[exits_component], len(bits))
    for node, successor, pivot in zip(sources.tolist(), targets.tolist(), pivot_bits[sources].tolist(), strict=True):
        if (total := bits[successor] + pivot) > bits[node]:
            bits[node] = total
    return np.array(bits).clip(min=0)[component]


def _estimate_pivot_bits(rows: Equations, exits_component: Integers) -> Floats:
    """Per row in lowest terms, a lower bound on its pivot: the scale less the weights on and left of the diagonal."""
    starts, source = rows.first_entry[:-1], rows.broadcast_to_entries(rows.state)
    loop = np.add.reduceat(rows.weight * (rows.target == source), starts)
    left = np.add.reduceat(rows.weight * ((rows.target < source) & ~exits_component), starts)
    content = np.gcd(rows.scale - loop, np.gcd.reduceat(rows.weight * (rows.target != source), starts))
    return compute_log2(np.maximum((rows.scale - loop - left) // np.maximum(content, 1), 1))
