"""Float estimates of V* by modified policy iteration. Nothing here is trusted."""

from collections.abc import Iterator
from functools import partial
from math import log

import numpy as np
from scipy.sparse import csr_array

from verify.mdp.bounds.anderson import iterate_with_mixing
from verify.mdp.bounds.float_model import TransitionMatrix
from verify.mdp.bounds.policy_selector import PolicySelector
from verify.mdp.bounds.policy_system import DAMPING, MAX_LU_STATE_COUNT, solve_policy_system
from verify.mdp.integer_arrays import (
    Floats,
    Indices,
    Mask,
    compute_offsets,
    get_random_floats,
    get_segment_lengths,
    select_segments,
)
from verify.mdp.matvec import SparseRows
from verify.mdp.progress import report_progress
from verify.mdp.shortest_paths import GoalDistances

_MAX_ROUNDS = 1000
_MAX_SWEEPS_PER_ROUND, _SWEEPS_PER_CHECK = 16, 4  # while the policy changes
_SWEEPS_PER_BLOCK, _MIN_BLOCKS, _MAX_BLOCKS = 6, 6, 24  # once it has settled
_MAX_SETTLED_CHANGES = 0.001  # of the choices
_MIXTURE_REDUCTION = 50  # of the residual, after which improving a mixture of choices gains more than evaluating it
_HUB_SAMPLE_SIZE, _MIN_HUB_FRACTION = 256, 0.8  # of the choices; removing fewer entries makes row lengths erratic
_TIE_SAMPLE_STEP = 61
_MIN_TIED_CHOICES = 1.25  # greedy choices per state, from which they are mixed
_MAX_STALLED_NOISE = 32  # rounding errors; sweeps can cycle at such a residual
_MAX_OFFSET_RATIO = 100  # of the largest |V| before centring to that after it
_BACKUPS_PER_SOLVE = 4
_MAX_REMAINING_SWEEPS = 4000  # above this forecast, a linear solver replaces the sweeps
_SOLVES_PER_CHECK, _MAX_SOLVES = 16, 256  # at discount 1, where most models need no check


def estimate_values(
    model: TransitionMatrix, rewards: Floats, values: Floats, discount: float, tolerance: float
) -> Floats:
    return [*refine_values(model, rewards, values, discount, tolerance)][-1]


def refine_values(
    model: TransitionMatrix,
    rewards: Floats,
    values: Floats,
    discount: float,
    tolerance: float,
    *,
    may_restart: bool = True,
) -> Iterator[Floats]:
    """Improve `values` until their Bellman residual is within `tolerance`, or as small as rounding allows.

    Yield the result, and before it any estimate that only lacks the backup that a certificate repeats.
    If `discount` is 1, yield NaN once solves make too little progress, as with a very long horizon. If `may_restart`,
    `values` are 0 and some reward is negative, the solves start from a policy that terminates quickly.
    """
    noise, previous_error, uses_solver = model.max_relative_error / 2, np.inf, False
    visited_policies, solve_count, sweep_count = set(), 0, _MAX_SWEEPS_PER_ROUND
    may_restart &= discount == 1 and not values.any() and bool(rewards.min() < 0)  # improper policies need costs
    policy, q_values = model.first_choice[:-1].copy(), np.empty(len(rewards))
    block_count, is_large = 1, model.size > MAX_LU_STATE_COUNT
    hub = _find_hub(model.rows) if is_large and discount < 1 else None
    selector = PolicySelector(model.rows, rewards, None if hub is None else partial(_remove_column, hub))
    for round_index in range(_MAX_ROUNDS):
        best, max_gain = _improve_policy(model, rewards, values, q_values, policy)
        residual = best - values
        error = _measure_residual(residual, is_discounted=discount < 1)
        stall_factor = _MAX_STALLED_NOISE if discount < 1 and error >= previous_error else 1
        target_error = max(tolerance, stall_factor * noise * max(best.max(), -best.min()), 1e-300)
        # A repeated policy whose residual does not shrink means that the linear solver is at its limit.
        policy_hash = hash(policy.tobytes()) if uses_solver else None
        if not error > target_error or (policy_hash in visited_policies and error > previous_error / 2):
            magnitude, values = abs(values).max(), _center_values(values, residual, discount)
            if not magnitude > _MAX_OFFSET_RATIO * abs(values).max():
                break
            continue  # the removed constant had set the rounding error, and so `target_error`
        report_progress(f"bounding the values, round {round_index + 1}: residual {error:.1e}")
        if not uses_solver and round_index >= 3:
            rate = min(log(previous_error / error) / sweep_count, 1.0)
            remaining_sweeps = log(error / target_error) / max(rate, 1 - discount, 1e-9)
            if uses_solver := remaining_sweeps > (_MAX_REMAINING_SWEEPS if is_large else _MAX_SWEEPS_PER_ROUND):
                selector = selector if hub is None else PolicySelector(model.rows, rewards)
        # Ties that persist while the residual shrinks are symmetries, which need no mixing.
        if (round_index == 0 or error > previous_error / 2) and _has_many_ties(model, q_values, best):
            rows, policy_rewards = _mix_choices(model, rewards, q_values == best.take(model.state))
            max_change, block_count = max(target_error / 2, error / _MIXTURE_REDUCTION), 1
        else:
            rows, policy_rewards = selector.select_policy(policy)
            max_change = selector.choose_tolerance(error, 0.9 * target_error)
            is_settled = (
                round_index and is_large and (2 * max_gain < error or selector.changed_fraction < _MAX_SETTLED_CHANGES)
            )
            block_count = min(max(2 * block_count, _MIN_BLOCKS), _MAX_BLOCKS) if is_settled else 1
        previous_error = error
        if uses_solver and may_restart:
            # Above V*, greedy policies can be improper. Improving those can take a round per state of a long path.
            values, may_restart = _evaluate_shortest_path_policy(model, rewards), False
        elif uses_solver:
            visited_policies.add(hash(policy.tobytes()))
            transitions = csr_array((rows.weights, rows.columns, rows.offsets), shape=(model.size,) * 2)
            values = values + solve_policy_system(transitions, residual, values, error)
            if discount == 1 and (solve_count := solve_count + 1) % _SOLVES_PER_CHECK == 0:
                if solve_count == _MAX_SOLVES or _is_horizon_too_long(transitions, values):
                    values = np.full(model.size, np.nan)
                    break
                values = _extrapolate_switch(model, rewards, values, policy, int(residual.argmax()))
            for _ in range(_BACKUPS_PER_SOLVE * (1 + solve_count // _SOLVES_PER_CHECK)):
                values = model.maximize_per_state(model.compute_q_values(rewards, values))
        else:
            values, sweep_count = _sweep_policy(rows, policy_rewards, best, max_change, block_count, discount, hub)
            if is_large and discount < 1 and max_change < tolerance and not selector.changed_fraction:
                residual = rows.add_product(values, policy_rewards - values)
                if np.ptp(residual) <= 2 * tolerance:
                    yield _center_values(values, residual, discount)
    yield values


def _improve_policy(
    model: TransitionMatrix, rewards: Floats, values: Floats, q_values: Floats, policy: Indices
) -> tuple[Floats, float]:
    """Fill `q_values` and make `policy` greedy. Return the backed-up values and the largest gain of a new choice."""
    (best, gain), has_values = np.empty((2, model.size)), values.any()
    for start, stop in model.batches:
        choices = model.get_choices(start, stop)
        q_values[choices] = rewards[choices]
        if has_values:
            model.rows.add_product(values, q_values[choices], choices.start)
        maxima = model.store_maxima(q_values[choices], best, start, stop)
        np.subtract(maxima, q_values.take(policy[start:stop]), out=gain[start:stop])
    model.improve_policy(policy, q_values, best, gain > 0)
    return best, gain.max()


def _find_hub(rows: SparseRows) -> int | None:
    """Return a target of nearly all choices, if any, such as a terminal or an initial state."""
    sample = rows.select_rows((get_random_floats(_HUB_SAMPLE_SIZE) * (len(rows.offsets) - 1)).astype(np.int64))
    targets, counts = np.unique(sample.columns, return_counts=True)
    return int(targets[counts.argmax()]) if counts.max() > _MIN_HUB_FRACTION * _HUB_SAMPLE_SIZE else None


def _remove_column(column: int, rows: SparseRows, _rewards: Floats, _indices: Indices) -> SparseRows:
    np.multiply(rows.weights, rows.columns != column, out=rows.weights)
    return rows.remove_zeros()


def _center_values(values: Floats, residual: Floats, discount: float) -> Floats:
    """Below discount 1, adding a constant to `values` centres their `residual` on 0 (MacQueen's bounds)."""
    return values + (residual.min() + residual.max()) / 2 / (1 - discount) if discount < 1 else values


def _measure_residual(residual: Floats, *, is_discounted: bool) -> float:
    """Return the largest absolute residual after `_center_values`."""
    low, high = residual.min(), residual.max()
    return float((high - low) / 2 if is_discounted else max(high, -low))


def _sweep_policy(
    rows: SparseRows, rewards: Floats, values: Floats, tolerance: float, blocks: int, discount: float, hub: int | None
) -> tuple[Floats, int]:
    """Return the values after some Jacobi sweeps, which stop early at a residual of `tolerance`, and their count.

    If `blocks` exceeds 1, up to that many blocks of sweeps are accelerated. `values` is overwritten.
    The values are relative to that of `hub`, if any, so `rows` need no entries in its column.
    """
    if hub is not None:
        values -= values[hub]
    buffer, mean = np.empty(len(values)), values.mean()
    length = _SWEEPS_PER_BLOCK if blocks > 1 else _SWEEPS_PER_CHECK

    def sweep_block() -> bool:
        for source, output in [(values, buffer), (buffer, values)] * (length // 2):
            if hub is None:
                output[:] = rewards
            else:
                np.subtract(rewards, rows.add_product(source, rewards[[hub]], hub).item(), out=output)
            rows.add_product(source, output)
        if blocks > 1 and discount < 1 and hub is None:  # a constant error decays slowly and is harmless
            np.add(values, mean - values.mean(), out=values)
        return not _measure_residual(np.subtract(values, buffer, out=buffer), is_discounted=discount < 1) > tolerance

    if blocks > 1:
        return values, length * iterate_with_mixing(sweep_block, values, blocks)
    counts = range(length, _MAX_SWEEPS_PER_ROUND + 1, length)
    return values, next((count for count in counts if sweep_block()), _MAX_SWEEPS_PER_ROUND)


def _find_terminal_choices(model: TransitionMatrix) -> Mask:
    is_terminal: Mask = model.matrix @ np.ones(model.size) == 0
    return is_terminal


def _evaluate_shortest_path_policy(model: TransitionMatrix, rewards: Floats) -> Floats:
    """Evaluate the policy that, of the choices that can approach termination, takes the least expected distance."""
    matrix, is_terminal = model.matrix, _find_terminal_choices(model)
    distances = GoalDistances(matrix.indptr[model.first_choice], matrix.indices)
    distance = distances.compute_distances(np.unique(model.state[is_terminal]))
    can_approach = np.minimum.reduceat(distance[matrix.indices], matrix.indptr[:-1]) < distance[model.state]
    policy = model.find_greedy_policy(np.where(can_approach | is_terminal, -(matrix @ distance), -np.inf))
    return solve_policy_system(matrix[policy], rewards[policy], distance.astype(np.float64))


def _extrapolate_switch(
    model: TransitionMatrix, rewards: Floats, values: Floats, policy: Indices, state: int
) -> Floats:
    """Raise `values` to those of the policy that takes, wherever it can, the same choice offset as `state`.

    The boundary between two actions otherwise moves by one state per backup. Terminal choices are retained, since no
    policy is proper without them.
    """
    choices = model.first_choice[:-1] + (policy[state] - model.first_choice[state])
    choices = np.where((choices < model.first_choice[1:]) & ~_find_terminal_choices(model)[policy], choices, policy)
    residual = model.compute_q_values(rewards, values)[choices] - values
    return np.fmax(values, values + solve_policy_system(model.matrix[choices], residual, values))


def _is_horizon_too_long(transitions: csr_array, values: Floats) -> bool:
    """Whether a solve can leave over half of the residual, as the expected step count exceeds 1 / (1 - `DAMPING`).

    The margins of a certificate grow with that count, so its width would be about 1% of the largest value or more.
    """
    return bool(solve_policy_system(transitions, np.full(len(values), 1 - DAMPING), values).max() > 1 / 2)


def _has_many_ties(model: TransitionMatrix, q_values: Floats, best: Floats) -> bool:
    states = np.arange(0, model.size, _TIE_SAMPLE_STEP if model.size > MAX_LU_STATE_COUNT else 1)
    offsets, choices = select_segments(model.first_choice, states)
    is_greedy = q_values.take(choices) == best.take(states).repeat(get_segment_lengths(offsets))
    return bool(np.count_nonzero(is_greedy) >= _MIN_TIED_CHOICES * len(states))


def _mix_choices(model: TransitionMatrix, rewards: Floats, greedy: Mask) -> tuple[SparseRows, Floats]:
    """Return the transitions and rewards of a mixture of the `greedy` choices, which spreads values both ways."""
    choices = np.flatnonzero(greedy)
    state, index_type = model.state[choices], model.matrix.indices.dtype
    counts = np.bincount(state)
    mixture = csr_array(
        (1 / counts[state], choices.astype(index_type), compute_offsets(counts).astype(index_type)),
        shape=(model.size, len(greedy)),
    )
    transitions = mixture @ model.matrix
    return SparseRows(transitions.indptr, transitions.indices, transitions.data), mixture @ rewards
