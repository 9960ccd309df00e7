"""A policy's rows, and the product that sweeps them."""

import numpy as np

from verify.mdp.bounds.policy_selector import PolicySelector
from verify.mdp.matvec import SparseRows


def test_repeated_selections_match_source_rows():
    def add_indices(rows, rewards, indices):
        rows.scale_rows(1.0 + indices)
        rewards += indices
        return rows

    source = SparseRows(np.array([0, 1, 3, 6]), np.array([0, 1, 2, 0, 1, 2]), np.arange(1.0, 7))
    selector, rng = PolicySelector(source, np.array([0.5, 0.25, 0]), add_indices), np.random.default_rng(0)
    policy, indices = np.ones(4000, dtype=np.int64), np.arange(4000)
    for change_count in [0, 2, 2, 5, 0, 5, 900] * 7:
        policy[rng.integers(-10 - change_count, 10, change_count)] = rng.integers(3, size=change_count)
        rows, rewards = selector.select_policy(policy)
        products = rows.add_product(np.array([1.0, 10, 100]), np.zeros(4000))
        assert np.array_equal(products, np.array([1, 320, 654])[policy] * (1 + indices))
        assert np.array_equal(rewards, np.array([0.5, 0.25, 0])[policy] + indices)


def test_product_into_own_input_sees_earlier_rows():
    vector = np.array([1.0, 0, 0, 0])
    SparseRows(np.arange(4), np.arange(3), np.full(3, 2.0)).add_product(vector, vector[1:])
    assert vector.tolist() == [1, 2, 4, 8]
