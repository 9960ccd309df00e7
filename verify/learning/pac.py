"""PAC estimation of a predicate's probability from sampled tasks: sample sizes, failure probabilities and blocks."""

from collections import defaultdict
from functools import lru_cache
from math import ceil, comb, floor, prod

import numpy as np
from gmpy2 import mpz

from verify.core.numbers.enclosure import ln
from verify.core.numbers.rationals import ONE, ZERO, Rational, mpq
from verify.errors import InputError
from verify.mdp.integer_arrays import Mask

MAX_TAIL_COST = 10**11  # term count times bits per term
MAX_JOINT_SAMPLES = 4  # the all-pairs deviation probability takes time doubly exponential in this
MIN_EPS = mpq(1, 10**100)


def compute_sample_size(delta: Rational, eps: Rational, pairs: int) -> int:
    """Return the least m ≥ ln(2 K / δ) / (2 ε²), which estimates all K pairs within ε with probability 1 - δ."""
    if eps < MIN_EPS:
        raise InputError("eps must be at least 1e-100")
    sample_size = ceil(ln(2 * pairs / delta) / (2 * eps**2))
    return int(sample_size)


def compute_deviation_probability(probability: Rational, samples: int, eps: Rational) -> Rational:
    """Return the exact probability that the mean of `samples` trials deviates from `probability` by at least `eps`."""
    if probability in (0, 1):
        return ZERO
    min_successes, max_successes = (
        max(int(floor(samples * (probability - eps))) + 1, 0),  # noqa: RUF046 (floor returns an mpz)
        min(int(ceil(samples * (probability + eps))) - 1, samples),  # noqa: RUF046
    )
    success_weight, denominator = probability.numerator, probability.denominator
    if (max_successes - min_successes + 100) * samples * denominator.bit_length() > MAX_TAIL_COST:
        raise InputError(f"the exact binomial tail of {samples:,} samples is too expensive to compute")
    failure_weight, within_eps_weight = denominator - success_weight, mpz(0)
    term = (
        comb(samples, min_successes) * success_weight**min_successes * failure_weight ** max(samples - min_successes, 0)
    )
    for successes in range(min_successes, max_successes + 1):
        within_eps_weight += term
        term = term * ((samples - successes) * success_weight) // ((successes + 1) * failure_weight)
    return 1 - mpq(within_eps_weight, denominator**samples)


@lru_cache(maxsize=64)  # a witness is evaluated several times
def compute_any_pair_deviation_probability(
    states: Rational, unpaid: Rational, samples: Rational, eps: Rational
) -> Rational:
    """Return the exact probability that some state pair's empirical reward agreement deviates by at least `eps`.

    In each sampled task, each state independently has reward 0 with probability `unpaid`, and otherwise reward 1.
    """
    if samples > MAX_JOINT_SAMPLES:
        raise OverflowError(f"samples must be at most {MAX_JOINT_SAMPLES} for the all-pairs probability, not {samples}")
    state_count, sample_count = int(states), int(samples)
    histories = range(2**sample_count)  # a state's rewards in the sampled tasks, as bits
    history_probabilities = [
        prod((1 - unpaid if history >> i & 1 else unpaid for i in range(sample_count)), start=ONE)
        for history in histories
    ]
    agreement = unpaid**2 + (1 - unpaid) ** 2
    is_within_eps = [abs(1 - mpq(differences, samples) - agreement) < eps for differences in range(sample_count + 1)]
    compatible_histories = [
        frozenset(right for right in histories if is_within_eps[(left ^ right).bit_count()]) for left in histories
    ]
    # Maps the set of histories allowed for the next state to its probability, with no deviation so far.
    distribution = {frozenset(histories): ONE}
    for _ in range(state_count):
        next_distribution: dict[frozenset[int], Rational] = defaultdict(lambda: ZERO)
        for allowed, probability in distribution.items():
            for history in allowed:
                next_distribution[allowed & compatible_histories[history]] += (
                    probability * history_probabilities[history]
                )
        distribution = next_distribution
    return 1 - sum(distribution.values(), ZERO)


def find_greedy_clique_cover(related: Mask) -> list[int]:
    """Return block labels of a greedy clique cover of `related`: each state joins the first compatible block."""
    labels = np.zeros(len(related), dtype=np.int64)
    for state in range(1, len(related)):
        earlier_labels = labels[:state]
        conflict_counts = np.bincount(earlier_labels[~related[state, :state]], minlength=earlier_labels.max() + 2)
        labels[state] = conflict_counts.argmin()
    return list(labels.tolist())
