"""Partition refinement by hashed signatures.

The hash is linear in the probabilities, so it depends only on the total probability of each block. Bisimilar states
are therefore never separated; a collision can only leave the partition too coarse, which the caller's check detects.
"""

from collections import defaultdict
from collections.abc import Callable
from functools import cached_property, lru_cache
from math import lcm

import numpy as np
from gmpy2 import next_prime
from numpy.typing import NDArray

from verify.mdp.integer_arrays import (
    Indices,
    Integers,
    compute_offsets,
    compute_segment_ids,
    find_equal_key_segments,
    get_max_magnitude,
    get_segment_lengths,
    hash_keys,
    sort_distinct,
    sum_segments_wrapping,
)
from verify.mdp.matvec import MIN_SPARSE_MATVEC_SIZE, SparseRows, build_matvec
from verify.mdp.progress import report_progress
from verify.mdp.shortest_paths import GoalDistances
from verify.mdp.solve import MAX_DENSE_STATE_COUNT
from verify.mdp.sparse import SparseModel

type HashArray = NDArray[np.uint64]
_PRIME_BITS = 24
_MAX_ROUNDS = 300  # signature rounds that cost about as much as a full splitter-based refinement
_DISTANCE_SPLIT_THRESHOLD = 25  # estimated remaining rounds above which splitting by distance is faster
_MAX_UNHALVED_ROUNDS = 8
_MAX_DISTINCT_TOTALS = 500  # distinct row totals above which no small common multiple exists
_MAX_HALF_WORD_SIZE = 10_000  # states, up to which half of each signature is unlikely to collide
_MAX_PACKED_SIZE = 2**18  # likewise for the bits that a state's index leaves
_MAX_STRIDE = 3  # rounds between two counts of the blocks
_SAMPLE_SIZE = 64  # states
_HALF_WORD_BITS = np.uint64(32)
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def refine_labels(model: SparseModel, label: Indices, attempt: int, max_block_count: int) -> Indices:
    """Consecutive labels from 0 of a finer partition that is very likely stable. Each attempt uses another hash.

    Once there are more than `max_block_count` blocks, this may separate all states.
    """
    signature = _hash_actions(model, attempt) + label.view(np.uint64) * _HASH_MULTIPLIER
    if (block_count := _count_blocks(signature)) > max_block_count:
        return np.arange(model.size)
    hashed = _HashedModel(model, attempt)
    if model.size <= MAX_DENSE_STATE_COUNT:
        return _refine_by_splitters(hashed, signature)
    signature, final_count = _refine_by_signatures(hashed, signature, block_count, max_block_count)
    if final_count is None:
        return _refine_by_splitters(hashed, signature)
    return np.arange(model.size) if final_count > max_block_count else _to_dense_labels(signature)


def _hash_actions(model: SparseModel, attempt: int) -> HashArray:
    """Per state, a hash of its actions and their rewards."""

    def to_uint64(numbers: Integers) -> HashArray:
        if numbers.dtype == object:
            numbers = _compute_remainders(numbers, int(next_prime(2**61 + 1000 * attempt)))
        return numbers.view(np.uint64)

    salts = _generate_salts(3, attempt)
    hashes = to_uint64(model.reward_numerator) * salts[0]
    hashes += to_uint64(model.reward_denominator) * salts[1]
    hashes += to_uint64(model.action) * salts[2]
    hashes ^= hashes >> _HALF_WORD_BITS
    hashes *= _HASH_MULTIPLIER
    hashes ^= hashes >> _HALF_WORD_BITS
    return sum_segments_wrapping(hashes.view(np.int64), model.first_choice).view(np.uint64)


def _count_blocks(signature: HashArray) -> int:
    """Return at most the number of distinct signatures, and very likely that number."""
    ordered = signature.view(np.uint32)[1::2].copy() if len(signature) <= _MAX_HALF_WORD_SIZE else signature.copy()
    ordered.sort()
    return 1 + int(np.count_nonzero(ordered[1:] != ordered[:-1]))


def _group_states(signature: HashArray) -> tuple[Indices, Indices]:
    """Return the states in the order of their signatures' leading bits, and the offsets of equal ones."""
    if len(signature) > _MAX_PACKED_SIZE:
        return (order := signature.argsort()), find_equal_key_segments(signature.take(order))
    mask = (1 << len(signature).bit_length()) - 1
    keys = signature.view(np.int64) & ~mask  # sorting these with the states in their last bits is faster than `argsort`
    keys |= np.arange(len(keys))
    keys.sort()
    return keys & mask, find_equal_key_segments(keys | mask)


def _to_dense_labels(signature: HashArray) -> Indices:
    order, offsets = _group_states(signature)
    label = np.empty_like(order)
    label[order] = compute_segment_ids(offsets)
    return label


class _HashedModel:
    """Per state, its entries, weighted by probability and action."""

    def __init__(self, model: SparseModel, attempt: int) -> None:
        totals = sort_distinct(model.total).tolist()
        prime = int(next_prime(2 ** (_PRIME_BITS - 1) + 1000 * attempt))
        while totals[-1] >= prime and not all(total % prime for total in totals):
            prime = int(next_prime(prime))
        salts = _generate_salts(get_max_magnitude(model.action) + 1, prime)
        # An odd factor loses no bit modulo 2**64.
        factor = (salts.view(np.int64) % (prime - 1) | 1).take(model.action)
        lengths = get_segment_lengths(model.first_entry)
        # With a small common denominator the probabilities scale to integers, and sums need no modulus.
        self.whole = len(totals) < _MAX_DISTINCT_TOTALS and (common := lcm(*totals)) < prime
        if self.whole:
            if len(totals) > 1:  # each quotient is an integer, which floats give exactly and much faster
                factor *= (common / model.total).astype(np.int64)
            self.weight = factor.repeat(lengths)
            self.weight *= model.mass.astype(np.int64, copy=False)
        else:
            inverses = np.array([pow(total, -1, prime) for total in totals])
            factor *= inverses[np.array(totals, dtype=model.total.dtype).searchsorted(model.total)]
            self.weight = _compute_remainders(
                _compute_remainders(factor, prime).repeat(lengths) * _compute_remainders(model.mass, prime), prime
            )
        self.prime, self.first_entry, self.target = prime, model.first_entry[model.first_choice], model.target

        self._matvec = build_matvec(self.first_entry, self.target, self.weight.view(np.uint64), model.size)
        # Only a signature's leading bits are summed; with a modulus, few enough that no sum overflows.
        max_sum = 0 if self.whole else prime * get_max_magnitude(get_segment_lengths(self.first_entry))
        self._dropped_bits = _HALF_WORD_BITS if self.whole else np.uint64(1 + max_sum.bit_length())

    def add_successor_hashes(self, signature: HashArray) -> None:
        """Add to each signature the weighted sum of its successors', in place."""
        if self.whole:
            self._matvec(signature >> self._dropped_bits, signature)
        else:
            sums = self._matvec(signature >> self._dropped_bits)
            signature += _compute_remainders(sums.view(np.int64), self.prime).view(np.uint64)

    @cached_property
    def goal_distances(self) -> GoalDistances:
        return GoalDistances(self.first_entry, self.target)

    @cached_property
    def acyclic_sweep(self) -> Callable[[HashArray], HashArray] | None:
        """A hash of each state's signature and those of all its descendants, or None if one sweep cannot compute it.

        It needs integer weights W, and every state to be absorbing or to move one way in the model's order. With w the
        sums of W's rows, h = (1 - w) * signature + W h modulo 2**64, and h = signature at an absorbing state.

        Bisimilar states share a signature, and so share h, by induction along the order: a block with an absorbing
        state has h = signature throughout, and no other block has a transition to itself.
        """
        size, lengths = len(self.first_entry) - 1, get_segment_lengths(self.first_entry)
        sample = np.arange(1, size, 1 + size // _SAMPLE_SIZE)  # which reveals most cyclic models
        if not self.whole or (
            np.count_nonzero(self.target[self.first_entry[sample]] < sample)
            and np.count_nonzero(self.target[self.first_entry[1:][sample] - 1] > sample)
        ):
            return None
        steps = self.target - np.arange(size).repeat(lengths)
        loop_counts = sum_segments_wrapping((steps == 0).astype(np.int64), self.first_entry)
        if steps.min() < 0 < steps.max() or (loop_counts % lengths).any():
            return None
        weights = self.weight * (steps != 0)
        factors = (1 - sum_segments_wrapping(weights, self.first_entry)).view(np.uint64)
        direction, rows = 1, SparseRows(self.first_entry, self.target, weights.view(np.uint64))
        if steps.max() > 0:
            offsets = len(weights) - self.first_entry[::-1]
            direction, rows = -1, SparseRows(offsets, size - 1 - self.target[::-1], rows.weights[::-1].copy())

        def sweep_hashes(signature: HashArray) -> HashArray:
            hashes = ((signature ^ signature >> _HALF_WORD_BITS) * factors)[::direction].copy()
            return rows.add_product(hashes, hashes)[::direction]

        return sweep_hashes


@lru_cache
def _generate_salts(count: int, seed: int) -> HashArray:
    return hash_keys(np.arange(count) + count * seed) | np.uint64(1)


def _compute_remainders(numbers: Integers, modulus: int) -> Indices:
    """NumPy divides by one number several times faster than it takes the remainder."""
    remainder: Integers = numbers - numbers // modulus * modulus
    return remainder.astype(np.int64, copy=False)


def _refine_by_signatures(
    hashed: _HashedModel, signature: HashArray, block_count: int, max_block_count: int
) -> tuple[HashArray, int | None]:
    """Repeatedly update each signature from its successors'. Also return the block count if that is final."""
    rounds, stride, next_split_round, sweep = 0, 1, 1, None
    while rounds < _MAX_ROUNDS:
        previous_signature, previous_count = signature.copy(), block_count
        for _ in range(stride):
            if sweep:
                signature ^= sweep(signature)
            else:
                hashed.add_successor_hashes(signature)
            signature *= _HASH_MULTIPLIER
        rounds, block_count = rounds + stride, _count_blocks(signature)
        report_progress(f"bisimulation: {block_count:,} blocks")
        if block_count <= previous_count or block_count > max_block_count:
            return signature, block_count
        remaining_rounds = (max_block_count + 1 - block_count) * stride / (block_count - previous_count)
        if (
            len(signature) > MIN_SPARSE_MATVEC_SIZE
            and remaining_rounds > _DISTANCE_SPLIT_THRESHOLD
            and block_count < 3 * previous_count
            and rounds >= next_split_round
        ):
            if not sweep and hashed.acyclic_sweep:  # from now on, a round reaches all descendants
                sweep = hashed.acyclic_sweep
            else:
                # A distance carries a difference along a whole path, instead of one step.
                goals = _select_new_blocks(signature, previous_signature, is_halved=rounds > _MAX_UNHALVED_ROUNDS)
                signature += hashed.goal_distances.compute_distances(goals).view(np.uint64)
                signature *= _HASH_MULTIPLIER
                next_split_round = rounds * 3 // 2 + 3
        stride = 1 if sweep else min(stride + 1, _MAX_STRIDE)
    return signature, None


def _select_new_blocks(signature: HashArray, previous_signature: HashArray, *, is_halved: bool) -> Indices:
    """Return the states of the blocks that have just split off, where refinement is advancing.

    If `is_halved`, select about half of those blocks, as distances to all may not tell two ends of a path apart. The
    result must be a union of blocks.
    """
    order, offsets = _group_states(previous_signature)
    ordered = signature.take(order)
    is_new = ordered != ordered.take((offsets[:-1] + offsets[1:]) // 2).repeat(get_segment_lengths(offsets))
    new_states: Indices = order[is_new]
    if is_halved and len(new_states):
        new_states = new_states[ordered[is_new] >= signature[new_states[len(new_states) // 2]]]
    return new_states


def _refine_by_splitters(hashed: _HashedModel, signature: HashArray) -> Indices:
    """Refine by one splitter block at a time. The largest part of a split is implied by the others and skipped."""
    label = _to_dense_labels(signature)
    order = np.argsort(hashed.target, kind="stable")
    entry_offsets = compute_offsets(np.bincount(hashed.target, minlength=len(label))).tolist()
    source, weight = compute_segment_ids(hashed.first_entry)[order].tolist(), hashed.weight[order].tolist()
    block = label.tolist()
    members: list[set[int]] = [set() for _ in range(label.max() + 1)]
    for state, block_index in enumerate(block):
        members[block_index].add(state)
    worklist = sorted(range(len(members)), key=lambda block_index: -len(members[block_index]))[1:]
    while worklist:
        inflow: dict[int, int] = defaultdict(int)
        for target in members[worklist.pop()]:
            for entry in range(entry_offsets[target], entry_offsets[target + 1]):
                inflow[source[entry]] += weight[entry]
        groups: dict[int, dict[int, set[int]]] = defaultdict(lambda: defaultdict(set))
        for state, amount in inflow.items():
            if len(members[block[state]]) > 1 and amount % hashed.prime:
                groups[block[state]][amount % hashed.prime].add(state)
        for block_index, touched in groups.items():
            for part in touched.values():
                members[block_index] -= part
            *smaller, members[block_index] = sorted(filter(None, [members[block_index], *touched.values()]), key=len)
            for part in smaller:
                if not len(members) % 1024:
                    report_progress(f"bisimulation: {len(members):,} blocks")
                for state in part:
                    block[state] = len(members)
                worklist.append(len(members))
                members.append(part)
    return np.array(block)
