"""The levels of an acyclic model: per state, the length of its longest path, ignoring self-loops."""

import numpy as np

from verify.mdp.integer_arrays import Indices, compute_offsets, get_max_magnitude, get_segment_lengths, sort_distinct
from verify.mdp.matvec import MIN_SPARSE_MATVEC_SIZE, SparseRows
from verify.mdp.sparse import SparseModel
lazy from verify.mdp.linalg.float_solvers import label_strong_components

_SAMPLING_MULTIPLIER = 0x9E3779B1
_MAX_PRODUCTS = 64  # beyond these, Kahn's algorithm is faster


def find_levels(model: SparseModel) -> Indices | None:
    """Return each state's level, or None if the model has a cycle other than a self-loop."""
    entry_offsets, states = model.first_entry[model.first_choice], np.arange(model.size)
    starts, entry_counts = entry_offsets[:-1], get_segment_lengths(entry_offsets)
    # One arbitrary successor per state reveals a cycle in most cyclic models, without a pass over all entries.
    level = _compute_path_lengths(model.target[starts + (states * _SAMPLING_MULTIPLIER >> 16) % entry_counts], states)
    if level is None:
        return None
    source = states.repeat(entry_counts)
    is_exit = source != model.target
    # Where the state includes the time step, every path from it has the same length, unless it stops early.
    if not np.count_nonzero(level[model.target] + is_exit > level[source]):
        return level
    if model.size > MIN_SPARSE_MATVEC_SIZE:
        if get_max_magnitude(label_strong_components(entry_offsets, model.target)) < model.size - 1:
            return None
        exits = SparseRows(entry_offsets, model.target, is_exit.astype(np.float64))
        if (level := _remove_sinks_repeatedly(exits)) is not None:
            return level
    bits = model.size.bit_length()
    return _sort_topologically(sort_distinct((model.target << bits | source)[is_exit]), model.size)


def _remove_sinks_repeatedly(exits: SparseRows) -> Indices | None:
    """Find the levels of an acyclic graph with one product per level. Return None if there are too many."""
    level, is_remaining = np.zeros(size := len(exits.offsets) - 1), np.ones(size)
    for _ in range(_MAX_PRODUCTS):
        is_remaining = np.minimum(exits.add_product(is_remaining, np.zeros(size)), 1)
        if not is_remaining.item(is_remaining.argmax()):
            return level.astype(np.int64)
        level += is_remaining
    return None


def _compute_path_lengths(successor: Indices, states: Indices) -> Indices | None:
    """Count each state's steps to a fixed point of `successor` by pointer jumping. Return None if there is a cycle."""
    jumps = [successor]
    for _ in range(len(states).bit_length()):
        jumps.append(jumps[-1].take(jumps[-1]))
    if (successor.take(end := jumps.pop()) != end).any():
        return None
    lengths: Indices = (successor != states).astype(np.int64)
    for jump in jumps:
        if not np.count_nonzero(remaining := lengths.take(jump)):
            break
        lengths += remaining
    return lengths


def _sort_topologically(edges: Indices, size: int) -> Indices | None:
    """Find the levels by Kahn's algorithm. The sorted `edges` have their target in the bits above their source."""
    bits = size.bit_length()
    source = edges & (1 << bits) - 1
    successor_counts = np.bincount(source, minlength=size)
    offsets, predecessors = compute_offsets(np.bincount(edges >> bits, minlength=size)).tolist(), source.tolist()
    pending_counts = successor_counts.tolist()  # per state, its successors that have no level yet
    level, queue = [0] * size, (successor_counts == 0).nonzero()[0].tolist()
    for target in queue:
        for state in predecessors[offsets[target] : offsets[target + 1]]:
            pending_counts[state] = count = pending_counts[state] - 1
            if not count:
                level[state] = level[target] + 1
                queue.append(state)
    return np.fromiter(level, np.int64, size) if len(queue) == size else None
