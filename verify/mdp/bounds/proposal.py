"""Selects a method that estimates V* of a large model from a sample of its transitions. Nothing here is trusted."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from verify.mdp.bounds.entered_states import find_entered_states, solve_entered_states_first
from verify.mdp.bounds.estimation import refine_values
from verify.mdp.bounds.float_model import TransitionMatrix
from verify.mdp.bounds.gauss_seidel import sweep_windows
from verify.mdp.bounds.layer_schedule import MIN_LAYER_ENTRIES
from verify.mdp.bounds.layering import MIN_STAGE_SIZE, find_stage_boundaries
from verify.mdp.bounds.layers import sweep_layers
from verify.mdp.bounds.level_order import StateOrder, order_by_component, order_by_distance
from verify.mdp.bounds.stage_solvers import MAX_BAND_RADIUS, MAX_SPARSE_STAGE_SIZE, MIN_SPARSE_STAGE_SIZE
from verify.mdp.bounds.stages import iterate_stage_policies
from verify.mdp.integer_arrays import (
    Floats,
    Indices,
    Integers,
    get_segment_lengths,
    hash_keys,
    select_segments,
    sort_distinct,
)
from verify.mdp.matvec import SparseRows

_MIN_STATE_COUNT = 2000
_SAMPLE_SIZE = 1000  # choices
_MAX_WIDE_REVERSE_RATIO, _MAX_NARROW_REVERSE_RATIO = 0.4, 0.05  # up to which layers are the first choice
_MAX_ONE_WAY_REVERSE_RATIO = 0.2  # up to which they are the last
_MAX_DRIFT_REVERSE_RATIO = 0.4  # of the expected distances
_MAX_SHORT_STEP_FRACTION = 0.05
_MIN_RESET_PROBABILITY = 0.15
_MAX_STAGE_FRACTION = 0.25  # of the states
_PROBE_STATE_COUNT, _PROBE_STEPS, _MAX_PROBE_SIZE = 5, 6, 4000


def generate_estimates(model: TransitionMatrix, rewards: Floats, discount: float, max_span: float) -> Iterator[Floats]:
    """Yield the estimates of `propose_values`, then refine the last one by a method that suits any model."""
    values = np.zeros(model.size)
    for values in propose_values(model, rewards, discount, max_span):
        yield values
    yield from refine_values(model, rewards, values, discount, max_span / 2)


def propose_values(model: TransitionMatrix, rewards: Floats, discount: float, max_span: float) -> Iterator[Floats]:
    """Yield improving estimates of V* below discount 1, aiming at a residual whose range is at most `max_span`.

    Yield nothing where `refine_values` is as fast, as on a model that is small or has short paths.
    """
    if model.size < _MIN_STATE_COUNT:
        return
    choices = np.sort(hash_keys(np.arange(_SAMPLE_SIZE)) % np.uint64(len(rewards))).astype(np.int64)
    sample = model.rows.select_rows(choices)
    states = model.first_choice.searchsorted(choices, side="right") - 1
    steps = sample.columns - states.repeat(get_segment_lengths(sample.offsets))
    down, _, up = np.bincount(np.sign(steps) + 1, sample.weights, minlength=3)
    direction = 1 if up <= down else -1
    reverse_ratio = min(up, down) / max(up, down, 1e-300)  # of the probability against the direction to that along it
    has_wide_layers = _may_have_wide_layers(model, -direction * steps)
    is_layered = bool(reverse_ratio <= (_MAX_WIDE_REVERSE_RATIO if has_wide_layers else _MAX_NARROW_REVERSE_RATIO))
    resets_quickly = _resets_quickly(sample)
    if not (resets_quickly or (is_layered and has_wide_layers)):
        values = _solve_stages(model, rewards, steps, max_span, is_layered=is_layered)
        if values is not None:
            yield values
            return
    is_one_way = reverse_ratio <= _MAX_ONE_WAY_REVERSE_RATIO
    if is_layered:
        yield from sweep_layers(model, rewards, direction, max_span)
    elif resets_quickly:
        return
    elif is_one_way and (order := order_by_component(model)):
        yield sweep_windows(model, rewards, order, discount, max_span)
    elif is_one_way:
        yield from sweep_layers(model, rewards, direction, max_span)
    elif (is_entered := find_entered_states(model)) is not None:
        estimate = partial(generate_estimates, discount=discount, max_span=max_span)
        yield from solve_entered_states_first(model, rewards, is_entered, estimate)
    elif order := _order_by_graph(model, rewards, steps * sample.weights):
        yield sweep_windows(model, rewards, order, discount, max_span)


def _solve_stages(
    model: TransitionMatrix, rewards: Floats, steps: Indices, max_span: float, *, is_layered: bool
) -> Floats | None:
    """Use direct solves if the sampled `steps` are all short, or if the longest ones lead from stage to stage."""
    down, up = -int(steps.min()), int(steps.max())
    direction, radius = 1 if down > up else -1, max(min(down, up), 0)
    if max(down, up) <= MAX_BAND_RADIUS:
        return None if is_layered else iterate_stage_policies(model, rewards, np.array([0, model.size]), 1, max_span)
    min_size = MIN_STAGE_SIZE if radius <= MAX_BAND_RADIUS else MIN_SPARSE_STAGE_SIZE
    if radius >= MAX_SPARSE_STAGE_SIZE or max(down, up) < min_size:
        return None
    sizes = get_segment_lengths(boundaries := find_stage_boundaries(model, direction))
    if sizes.mean() < min_size or sizes.max() > _MAX_STAGE_FRACTION * model.size:
        return None
    return iterate_stage_policies(model, rewards, boundaries, direction, max_span)


def _order_by_graph(model: TransitionMatrix, rewards: Floats, weighted_steps: Floats) -> StateOrder | None:
    """Try the likelier order first. Return None if neither is likely to gain much over Jacobi sweeps."""
    expands_quickly, has_short_cycle = _probe_graph(model.first_state_entry, model.rows.columns)
    if expands_quickly:
        return None if has_short_cycle else order_by_component(model)
    distances = np.bincount(weighted_steps > 0, abs(weighted_steps), minlength=2)  # down and up
    if distances.min() <= _MAX_DRIFT_REVERSE_RATIO * distances.max() or not has_short_cycle:
        return order_by_component(model) or order_by_distance(model, rewards)
    return order_by_distance(model, rewards) or order_by_component(model)


def _probe_graph(first_entry: Integers, target: Integers) -> tuple[bool, bool]:
    """Take a few steps from a few states, which saves searching the whole graph.

    Return whether they lead to many states, so that paths are short, and whether they close a cycle of several states.
    """
    size = len(first_entry) - 1
    origins = states = np.linspace(0, size - 1, _PROBE_STATE_COUNT + 2).astype(np.int64)[1:-1]
    has_cycle = False
    for _ in range(_PROBE_STEPS):
        offsets, entries = select_segments(first_entry, states)
        successors = target[entries]
        states = sort_distinct(successors[successors != states.repeat(get_segment_lengths(offsets))])
        has_cycle |= bool(np.isin(origins, states).any())
        if len(states) > min(size // 2, _MAX_PROBE_SIZE):
            return True, has_cycle
    return False, has_cycle


def _may_have_wide_layers(model: TransitionMatrix, steps: Indices) -> bool:
    """Whether few of the positive `steps` are shorter than a wide layer."""
    is_short = (steps > 0) & (2 * steps < MIN_LAYER_ENTRIES * model.size / len(model.rows.columns))
    return bool(np.count_nonzero(is_short) <= _MAX_SHORT_STEP_FRACTION * len(steps))


def _resets_quickly(sample: SparseRows) -> bool:
    """Whether every choice is likely to lead to one and the same state, so that sweeps converge fast in any order."""
    targets, counts = np.unique(sample.columns, return_counts=True)
    return bool(sample.sum_marked_weights(sample.columns == targets[counts.argmax()]).min() >= _MIN_RESET_PROBABILITY)
