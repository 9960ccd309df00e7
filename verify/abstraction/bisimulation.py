"""The coarsest bisimulation, and solving through it.

States are bisimilar if they enable the same actions, with the same rewards and the same probability of each block.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import count

import numpy as np

from verify.abstraction.refinement import refine_labels
from verify.mdp.backward_induction import solve_by_backward_induction
from verify.mdp.heap import reserve_heap
from verify.mdp.integer_arrays import (
    Indices,
    Mask,
    compute_offsets,
    compute_segment_ids,
    find_equal_key_segments,
    get_max_magnitude,
    get_segment_lengths,
    multiply_integers,
    select_segments,
    sum_segments,
)
from verify.mdp.matvec import MIN_SPARSE_MATVEC_SIZE, SparseRows
from verify.mdp.model import Mdp
from verify.mdp.progress import report_progress
from verify.mdp.ranked_values import RankedValues
from verify.mdp.solution import Solution
from verify.mdp.solve import MAX_DENSE_STATE_COUNT, solve_by_policy_iteration, solve_mdp
from verify.mdp.sparse import SparseModel

_BATCH_SIZE = 2**16  # entries compared at once
_MAX_UNMERGED_STATE_COUNT, _MAX_UNMERGED_ENTRY_COUNT = 100, 2000
_BYTES_PER_ENTRY = 1000  # a generous estimate of the solvers' arrays
_MAX_DEFERRED_STATE_COUNT, _MAX_DEFERRED_ENTRY_COUNT = 10_000, 200_000  # beyond these, every step of the solver is slow
_MIN_LARGE_ENTRY_COUNT = 2_000_000  # above this, any merging is worthwhile before policy iteration


class _MergeableModelError(Exception):
    """Interrupts a solver. The argument is a bisimulation that halves the state count."""


def compute_coarsest_bisimulation(mdp: Mdp) -> Indices:
    """Per state, its block. Blocks are numbered in the order of their first members."""
    return _find_bisimulation(mdp.sparse, mdp.sparse.size - 1)


def _find_bisimulation(model: SparseModel, max_block_count: int) -> Indices:
    """Return the coarsest bisimulation. If that exceeds `max_block_count`, this may separate all states instead."""
    attempts = count()
    block = np.zeros(model.size, dtype=np.int64)
    while True:
        label = refine_labels(model, block, next(attempts), max_block_count)
        if get_max_magnitude(label) == model.size - 1:
            return np.arange(model.size)
        block = _renumber_blocks(label)
        unstable_states = [states for states in _find_unstable_states(model, block) if len(states)]
        if not unstable_states:
            return block
        block[np.concatenate(unstable_states)] += model.size


def find_unstable_pair(mdp: Mdp, block: Indices) -> tuple[int, int] | None:
    """Return two states of one block that violate bisimulation, or None if `block` is a bisimulation."""
    for states in _find_unstable_states(mdp.sparse, block):
        if len(states):
            return int(_find_representatives(block)[block[states[0]]]), int(states[0])
    return None


def solve_with_merging(mdp: Mdp) -> Solution:
    """Solve exactly. Merge bisimilar states before any slow step, unless that is unlikely to save time."""
    model, entry_count = mdp.sparse, len(mdp.sparse.target)
    reserve_heap(_BYTES_PER_ENTRY * entry_count)
    block = compute_coarsest_bisimulation(mdp) if entry_count > _MIN_LARGE_ENTRY_COUNT else None
    if block is not None and 2 * get_max_magnitude(block) < model.size:
        return solve_via_quotient(mdp, block)
    if model.size <= _MAX_UNMERGED_STATE_COUNT and entry_count <= _MAX_UNMERGED_ENTRY_COUNT:
        return solve_mdp(mdp)
    if optimum := solve_by_backward_induction(mdp):
        solution = Solution.from_verified_values(mdp, *optimum)
    elif block is not None:
        return solve_via_quotient(mdp, block)
    elif model.size > _MAX_DEFERRED_STATE_COUNT or entry_count > _MAX_DEFERRED_ENTRY_COUNT:
        return solve_via_quotient(mdp, _find_bisimulation(model, model.size // 2), solve_by_policy_iteration)
    else:
        try:
            solution = solve_by_policy_iteration(mdp, partial(_interrupt_if_mergeable, model))
        except _MergeableModelError as error:
            return solve_via_quotient(mdp, error.args[0], solve_by_policy_iteration)
    return replace(solution, find_q=partial(_rank_q_with_merging, solution))


def _find_halving_bisimulation(model: SparseModel) -> Indices | None:
    block = _find_bisimulation(model, model.size // 2)
    return block if 2 * get_max_magnitude(block) < model.size else None


def _interrupt_if_mergeable(model: SparseModel) -> None:
    if (block := _find_halving_bisimulation(model)) is not None:
        raise _MergeableModelError(block)


def _rank_q_with_merging(solution: Solution) -> RankedValues:
    """Ranking takes a long fraction per choice, so it is worth solving the quotient for."""
    block = _find_halving_bisimulation(solution.mdp.sparse)
    return (solution if block is None else solve_via_quotient(solution.mdp, block)).q


def solve_via_quotient(
    mdp: Mdp, block: Indices | None = None, solver: Callable[[Mdp], Solution] = solve_mdp
) -> Solution:
    """Solve the model with bisimilar states merged. `block` is a bisimulation, if the caller has one."""
    model = mdp.sparse
    if block is None and model.size <= MAX_DENSE_STATE_COUNT:
        return solver(mdp)
    block = compute_coarsest_bisimulation(mdp) if block is None else block
    members = _find_representatives(block)
    if len(members) == model.size:
        return solver(mdp)
    quotient = model.select_states(members).relabel_targets(block)
    merged = solver(Mdp([mdp.states[member] for member in members.tolist()], mdp.actions, mdp.discount, quotient))
    shift = model.first_choice[:-1] - quotient.first_choice[block]
    _, image = select_segments(quotient.first_choice, block)
    return Solution(
        mdp,
        [merged.values[label] for label in block.tolist()],
        merged.optimal[image],
        find_q=lambda: RankedValues(merged.q.distinct, merged.q.rank[image]),
        find_policy=lambda: merged.policy[block] + shift,
        error=merged.error,
    )


def _find_representatives(label: Indices) -> Indices:
    first_member = np.full(label.max() + 1, len(label))
    np.minimum.at(first_member, label, np.arange(len(label)))
    return first_member


def _renumber_blocks(label: Indices) -> Indices:
    first_member = _find_representatives(label)[label]
    return compute_offsets(first_member == np.arange(len(label)))[first_member]


def _find_unstable_states(model: SparseModel, block: Indices) -> Iterator[Indices]:
    """Yield in batches the states whose choices differ from their block representative's. This check is exact."""
    first_member, choice_counts = _find_representatives(block)[block], get_segment_lengths(model.first_choice)
    non_representatives = np.flatnonzero(first_member != np.arange(model.size))
    # Each batch also takes time in proportion to the block count.
    batch_size = max(1, max(_BATCH_SIZE, model.size) * model.size // len(model.target))
    for start in range(0, len(non_representatives), batch_size):
        states = non_representatives[start : start + batch_size]
        report_progress(f"checking the blocks: state {states[0]:,} of {model.size:,}")
        counts, representatives = choice_counts[states], first_member[states]
        is_unstable = counts != choice_counts[representatives]
        offsets, left = select_segments(model.first_choice, states)
        shift = (model.first_choice[representatives] - model.first_choice[states]) * ~is_unstable
        right = left + shift.repeat(counts)
        differs = _compare_block_probabilities(model, block, left, right)
        for column in model.action, model.reward_numerator, model.reward_denominator:
            differs |= column[left] != column[right]
        is_unstable[offsets.searchsorted(differs.nonzero()[0], "right") - 1] = True
        yield states[is_unstable]


def _compare_block_probabilities(model: SparseModel, block: Indices, left: Indices, right: Indices) -> Mask:
    """Per pair of a `left` and a `right` choice, return whether they give some block different probabilities."""
    left_total, right_total = model.total[left], model.total[right]
    # These factors bring a pair to its common denominator, which bounds every sum of its masses.
    divisor = np.gcd(left_total, right_total)
    sides = (left, right_total // divisor), (right, left_total // divisor)
    if model.size > MIN_SPARSE_MATVEC_SIZE and object not in (
        model.mass.dtype,
        divisor.dtype,
        multiply_integers(left_total, sides[0][1]).dtype,
    ):
        operands = []
        for choices, factors in sides:
            rows = SparseRows(model.first_entry, model.target, model.mass).select_rows(choices)
            rows.scale_rows(factors)
            operands.append(rows._replace(columns=block.take(rows.columns)))
        return operands[0].find_differing_rows(operands[1])
    block_count = get_max_magnitude(block) + 1
    offsets, entries = select_segments(model.first_entry, np.concatenate([left, right]))
    row = compute_segment_ids(offsets)
    masses = multiply_integers(model.mass[entries], np.concatenate([sides[0][1], -sides[1][1]])[row])
    keys = row % len(left) * block_count + block[model.target[entries]]
    order = keys.argsort(kind="stable")
    groups = find_equal_key_segments(keys := keys[order])
    differs = np.zeros(len(left), dtype=np.bool_)
    differs[keys[groups[:-1][sum_segments(masses[order], groups) != 0]] // block_count] = True
    return differs
