"""Leaves out of the iteration the states that no other state enters. Nothing here is trusted.

Their values affect no other state, so one backup at the end gives them. Factored models often have many.
"""

from collections.abc import Callable, Iterator
from itertools import chain

import numpy as np
from scipy.sparse import csr_array

from verify.mdp.bounds.float_model import TransitionMatrix
from verify.mdp.integer_arrays import Floats, Mask, get_segment_lengths
from verify.mdp.matvec import split_into_batches

_MAX_ENTERED_FRACTION = 0.8  # of the states; with more, copying their rows costs more than it saves


def find_entered_states(model: TransitionMatrix) -> Mask | None:
    """Mark state 0 and each successor of another state. Return None if nearly all are."""
    first_entry, columns = model.first_state_entry, model.rows.columns
    is_entered, states = np.zeros(model.size, dtype=np.bool_), np.arange(model.size, dtype=columns.dtype)
    lengths = get_segment_lengths(first_entry)
    samples = ((columns.take(entries), states) for entries in (first_entry[:-1] + lengths // 2, first_entry[1:] - 1))
    batches = (
        (columns[first_entry[start] : first_entry[stop]], states[start:stop].repeat(lengths[start:stop]))
        for start, stop in split_into_batches(first_entry)
    )
    for targets, sources in chain(samples, batches):  # each state's middle and last entries usually suffice for None
        is_entered[(targets * (targets != sources)).astype(np.int64)] = True
        if np.count_nonzero(is_entered) > _MAX_ENTERED_FRACTION * model.size:
            return None
    return is_entered


def solve_entered_states_first(
    model: TransitionMatrix,
    rewards: Floats,
    is_entered: Mask,
    generate_estimates: Callable[[TransitionMatrix, Floats], Iterator[Floats]],
) -> Iterator[Floats]:
    """Extend each estimate of the entered states' model to all states."""
    entered = np.flatnonzero(is_entered)
    first_choice, rows, entered_rewards = model.copy_choices(model.first_choice, rewards, entered)
    targets = (is_entered.cumsum(dtype=rows.columns.dtype) - 1).take(rows.columns, mode="wrap")
    matrix = csr_array((rows.weights, targets, rows.offsets), (len(entered_rewards), len(entered)))
    # An entry whose target is not entered is a self-loop, so its choice repeats until the state changes.
    exit_probabilities = model.rows.add_product(is_entered - 1.0, np.ones(len(rewards)))
    for estimate in generate_estimates(TransitionMatrix(first_choice, matrix), entered_rewards):
        values = np.zeros(model.size)
        values[entered] = estimate
        q_values = model.rows.add_product(values, rewards.copy())
        values = model.maximize_per_state(np.divide(q_values, exit_probabilities, out=q_values))
        values[entered] = estimate
        yield values
