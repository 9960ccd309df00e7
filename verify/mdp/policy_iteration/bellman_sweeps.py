"""Value iteration's sweeps, in floats."""

from collections.abc import Callable
from functools import partial

import numpy as np

from verify.mdp.choice_groups import ChoiceGroups
from verify.mdp.integer_arrays import Floats, Indices, get_max_magnitude, get_segment_lengths
from verify.mdp.linalg.equations import Equations
from verify.mdp.linalg.float_system import find_shared_rows
from verify.mdp.matvec import (
    MIN_SPARSE_MATVEC_SIZE,
    Matvec,
    Scatter,
    SparseRows,
    build_matvec,
    build_scatter,
    wrap_product,
)

# From values, which it overwrites, and a count of sweeps to Q of the last sweep, per choice.
type Sweep = Callable[[Floats, int], Floats]
_MAX_DENSE_CELLS_PER_ENTRY = 40
_MAX_SLOTS_PER_CHOICE, _MAX_SCATTERED_ROW_LENGTH = 3, 4


def build_sweeps(equations: Equations, probabilities: Floats, first_choice: Indices) -> Callable[[Floats], Sweep]:
    """Return a function from the rewards to the sweeps of the model with these discounted `probabilities`."""
    size, width = len(first_choice) - 1, get_max_magnitude(get_segment_lengths(first_choice))
    if shared := find_shared_rows(equations, probabilities, size):
        members, index = shared
        rows = SparseRows(equations.first_entry, equations.target, probabilities).select_rows(members)
        multiply_members = build_matvec(*rows, size)
        matvec = wrap_product(lambda values: multiply_members(values).take(index))
    elif size <= MIN_SPARSE_MATVEC_SIZE and len(equations) * size <= _MAX_DENSE_CELLS_PER_ENTRY * len(probabilities):
        # On a small model, one dense product is faster than the three NumPy calls of a sparse one.
        cells = equations.broadcast_to_entries(np.arange(0, cell_count := len(equations) * size, size))
        matvec = wrap_product(np.bincount(cells + equations.target, probabilities, cell_count).reshape(-1, size).dot)
    elif (
        size > MIN_SPARSE_MATVEC_SIZE
        and width * size <= _MAX_SLOTS_PER_CHOICE * len(equations)
        and len(probabilities) <= _MAX_SCATTERED_ROW_LENGTH * len(equations)
    ):
        slot = (np.arange(len(equations)) - first_choice[equations.state]) * size + equations.state
        scatter = build_scatter(equations.broadcast_to_entries(slot), equations.target, probabilities)
        return partial(_build_slot_sweep, scatter, slot, (width, size))
    else:
        matvec = build_matvec(equations.first_entry, equations.target, probabilities, size)
    return partial(_build_choice_sweep, matvec, ChoiceGroups(first_choice))


def _build_choice_sweep(matvec: Matvec, groups: ChoiceGroups, rewards: Floats) -> Sweep:
    def run_sweeps(values: Floats, count: int) -> Floats:
        for _ in range(count):
            groups.store_maxima(q_values := matvec(values, rewards.copy()), values, 0, len(values))
        return q_values

    return run_sweeps


def _build_slot_sweep(scatter: Scatter, slot: Indices, shape: tuple[int, int], rewards: Floats) -> Sweep:
    """Keep Q in a table with a column per state, whose maximum is a few vector instructions per state.

    `slot` is each choice's index in the flattened table.
    """
    q_table, reward_table = np.empty(shape), np.full(shape, -np.inf)
    flat_q, reward_table.ravel()[slot], maximize = q_table.ravel(), rewards, np.maximum.reduce

    def run_sweeps(values: Floats, count: int) -> Floats:
        for _ in range(count):
            q_table[...] = reward_table
            scatter(values, flat_q)
            maximize(q_table, out=values)
        return flat_q[slot]

    return run_sweeps
