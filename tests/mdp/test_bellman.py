import random
from math import prod

import numpy as np
import pytest
from gmpy2 import lcm, mpz
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.mdp.models import DISCOUNTS, build_seeded_strategy, generate_random_choices
from verify.core.markov.optimality import compute_backup
from verify.core.numbers.rationals import mpq
from verify.mdp.linalg import equations as equations_module
from verify.mdp.linalg import rational_reconstruction
from verify.mdp.linalg.batch_gcd import reduce_fractions
from verify.mdp.linalg.equations import Equations, ValueVector
from verify.mdp.policy_iteration.bellman import compute_advantage_signs
from verify.mdp.sparse import SparseModel


@settings(max_examples=300)
@given(
    build_seeded_strategy(lambda rng: rng),
    st.sampled_from([*DISCOUNTS, mpq(1)]),
    st.sampled_from([1, 3, 2**15, 2**31, 10**17]),
)
def test_advantage_signs_are_exact_near_zero(rng, discount, largest):
    """Each reward is set so that Q - V is zero, or near the fixed-point resolution."""
    unit = mpq(2) ** rng.choice([-2000, -64, 0, 30, 62, 2000])
    values = [unit * mpq(rng.randint(-9, 9), rng.choice([1, 1, 7, 2**20])) for _ in range(5)]
    choices, expected = generate_random_choices(rng, 5, rewards=(0,), largest=largest), []
    for value, enabled_actions in zip(values, choices, strict=True):
        for action, choice in enabled_actions.items():
            expected.append(rng.choice([-1, 0, 1]))
            advantage = expected[-1] * unit / 2 ** rng.randrange(70)
            enabled_actions[action] = value + advantage - compute_backup(choice, discount, values), choice[1]
    equations, common = (
        Equations.from_model(SparseModel.from_choices(choices), discount),
        lcm(*(value.denominator for value in values)),
    )
    over_common = ValueVector.from_groups([[mpz(value * common) for value in values]], [common], np.arange(5))
    parts, denominators = (values[:2], values[2:]), [common * rng.choice([1, 6, 10**40]) for _ in range(2)]
    numerators = [[mpz(value * number) for value in part] for part, number in zip(parts, denominators, strict=True)]
    in_groups = ValueVector.from_groups(numerators, denominators, np.arange(5))
    assert compute_advantage_signs(equations, in_groups).tolist() == expected
    assert compute_advantage_signs(equations, ValueVector.from_fractions(values)).tolist() == expected
    assert compute_advantage_signs(equations, over_common).tolist() == expected


@pytest.mark.parametrize("hashes_collide", [False, True])
def test_advantage_signs_are_exact_with_shared_values(hashes_collide, monkeypatch):
    """Many rows are equal once their states are replaced by labels, and every Q - V is below the resolution."""
    if hashes_collide:
        monkeypatch.setattr(equations_module, "hash_keys", lambda keys: np.zeros(len(keys), dtype=np.uint64))
    choices = generate_random_choices(random.Random(0), 200, rewards=(0,), largest=2, successors=2)
    numerators, label = np.array([mpz(2**90 + offset) for offset in range(3)], dtype=object), np.arange(200) % 3
    values = [mpq(numerator, 7) for numerator in numerators[label]]
    advantages = [
        compute_backup(choice, 1, values) - value
        for value, enabled_actions in zip(values, choices, strict=True)
        for choice in enabled_actions.values()
    ]
    equations = Equations.from_model(SparseModel.from_choices(choices), mpq(1))
    signs = compute_advantage_signs(equations, ValueVector.from_groups([numerators], [7], label))
    assert signs.tolist() == [(advantage > 0) - (advantage < 0) for advantage in advantages]
    assert (len(equations.relabel_states(label).merge_equal_rows()[0]) == len(equations)) == hashes_collide


@given(build_seeded_strategy(lambda rng: rng), st.sampled_from([1, 20, 300, 301, 5000]))
def test_denominator_search_succeeds_at_double_precision(rng, bits):
    fraction, fraction_bits = mpq(rng.randint(-(2**bits), 2**bits), rng.randint(1, 2**bits)), 2 * bits + 60
    approximation = fraction * 2**fraction_bits // 1 + rng.randint(-999, 999)
    assert (
        rational_reconstruction.DenominatorSearch().find_denominator(approximation, fraction_bits, 1000)
        == fraction.denominator
    )
    assert (
        rational_reconstruction.DenominatorSearch().find_denominator(
            mpz(rng.getrandbits(fraction_bits)), fraction_bits, 1000
        )
        is None
    )


@given(build_seeded_strategy(lambda rng: rng), st.sampled_from([1, 20, 300, 2000]))
def test_denominator_search_resumes_from_shorter_expansions(rng, bits):
    fraction, search = (
        mpq(rng.randint(-(2**bits), 2**bits), rng.randint(1, 2**bits)),
        rational_reconstruction.DenominatorSearch(),
    )
    for fraction_bits in [*sorted(rng.sample(range(40, 2 * bits + 60), 8)), 2 * bits + 60]:
        denominator = search.find_denominator(
            fraction * 2**fraction_bits // 1 + rng.randint(-999, 999), fraction_bits, 1000
        )
    assert denominator == fraction.denominator


@settings(max_examples=150)
@given(build_seeded_strategy(lambda rng: rng))
def test_reduce_fractions_returns_lowest_terms(rng):
    """A denominator is a multiple of the previous one, or another product of the same factors."""
    factors = [mpz(rng.getrandbits(rng.choice([2, 12, 90, 500])) + 2) for _ in range(6)] + [mpz(2) ** 70, mpz(503)]

    def draw_numerator():
        shared = prod(rng.choices(factors, k=rng.choice([0, 0, 0, 0, 1, 5])))
        return mpz(rng.choice([0, 1, -1, 1, -1]) * rng.getrandbits(rng.choice([2, 900])) * shared)

    groups, denominator = [], mpz(1)
    for _ in range(rng.randint(1, 6)):
        denominator = rng.choice([1, denominator]) * prod(rng.choices(factors, k=rng.randint(1, 9)))
        groups.append(([draw_numerator() for _ in range(rng.choice([1, 2, 40, 200]))], denominator))
    expected = [mpq(number, denominator).as_integer_ratio() for numbers, denominator in groups for number in numbers]
    assert [fraction.as_integer_ratio() for fraction in reduce_fractions(groups)] == expected


@pytest.mark.parametrize("digits", [4, 8, 10, 12])
def test_advantage_signs_are_exact_with_decimal_rewards(digits):
    """The rewards fit in int64, and every Q - V is within one unit of their last digit."""
    rng = random.Random(digits)
    values = [mpq(rng.getrandbits(80), 2**78 + 1) for _ in range(20)]
    choices, expected = generate_random_choices(rng, 20, rewards=(0,)), []
    for value, enabled_actions in zip(values, choices, strict=True):
        for action, choice in enabled_actions.items():
            expected.append(rng.choice([-1, 1]))
            tie = (value - compute_backup(choice, mpq(1, 2), values)) * 10**digits
            enabled_actions[action] = mpq(tie // 1 + (expected[-1] > 0), 10**digits), choice[1]
    equations = Equations.from_model(SparseModel.from_choices(choices), mpq(1, 2))
    assert compute_advantage_signs(equations, ValueVector.from_fractions(values)).tolist() == expected


def test_reconstruct_numerators_recovers_missing_factors():
    fractions = [mpq(1, 7), mpq(-5, 14), mpq(3), mpq(2, 63)]
    approximations = [fraction * 2**200 // 1 for fraction in fractions]
    numerators, common = rational_reconstruction.reconstruct_numerators(approximations, 200, 2, mpz(7))
    assert (numerators, common) == ([18, -45, 378, 4], 126)


@pytest.mark.parametrize("bits", range(40, 125, 3))
def test_advantage_signs_are_exact_where_int64_wraps_around(bits):
    """Each state's Q - V is a multiple of 2**63 or 2**64 in units of the denominator, or next to one."""
    rng, common = random.Random(bits), 2**bits + 1
    offsets = [k * 2**63 + d for k in range(-4, 5) for d in (-1, 0, 1)] if bits > 66 else [-1, 0, 1]
    successors = [rng.getrandbits(bits) for _ in range(2)]
    # With the reward 1 and these two successors, Q is (2 * common + their sum) / (2 * common).
    successors[1] += sum(successors) % 2
    numerators = [*successors, *(common + sum(successors) // 2 - offset for offset in offsets)]
    choices = [{0: (mpq(1), [(0, mpq(1, 2)), (1, mpq(1, 2))])} for _ in numerators]
    values = ValueVector.from_groups([list(map(mpz, numerators))], [common], np.arange(len(numerators)))
    signs = compute_advantage_signs(Equations.from_model(SparseModel.from_choices(choices), mpq(1)), values)
    assert signs.tolist()[2:] == [(offset > 0) - (offset < 0) for offset in offsets]
