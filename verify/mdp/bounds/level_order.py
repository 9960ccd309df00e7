"""A float model with its states sorted for Gauss-Seidel sweeps. Nothing here is trusted."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from verify.mdp.bounds.float_model import CHOICE_SAMPLE_STEP, SUBNORMAL_GUARD, TransitionMatrix
from verify.mdp.bounds.layering import MIN_STAGE_SIZE, find_stage_boundaries
from verify.mdp.bounds.policy_sweeps import convert_for_sweeps
from verify.mdp.choice_groups import ChoiceGroups
from verify.mdp.integer_arrays import (
    Floats,
    Indices,
    Integers,
    Mask,
    compute_offsets,
    compute_segment_ids,
    find_equal_key_segments,
    get_random_floats,
    get_segment_lengths,
)
from verify.mdp.matvec import SparseRows, split_into_batches, transpose_pattern
from verify.mdp.shortest_paths import GoalDistances
lazy from verify.mdp.linalg.float_solvers import label_strong_components

_MIN_DEPTH = 32  # shorter paths gain too little over Jacobi sweeps
_SAMPLE_SIZE = 1000
_STATES_PER_LEVEL = 256  # in an order that is not by distance
_MAX_COMPONENT_FRACTION = 0.25  # of the states
_MAX_EXIT_FRACTION = 0.1  # of the states
_MAX_GOAL_FRACTION = 0.01
_MAX_STAGE_COUNT = 100  # in an order by distance
_BACKUP_ENTRIES = 16_000  # per part of a backup; smaller parts cost more in calls than their fresher values gain
_TIE_BREAK = 1e-6  # the largest random addition to a probability


class StateOrder(NamedTuple):
    states: Integers  # in the order of a sweep
    level: Indices  # per position in `states`; it starts at 0 and grows by steps of 1
    period: int = 0  # positive in an order by component: the median distance between the starts of cyclic components


def order_by_distance(model: TransitionMatrix, rewards: Floats) -> StateOrder | None:
    """Order the states by stage, then by distance to a large reward. Return None if that is short for all of them."""
    best_rewards = model.maximize_per_state(rewards)
    level = compute_goal_distances(model, best_rewards)
    goals = np.flatnonzero(level == 0)
    if (is_closed := level == model.size).any():  # these have no successor outside, so they come first
        level += 1
        level[is_closed] = 0
    if (depth := level.max()) < _MIN_DEPTH:
        return None
    stage = _label_goal_stages(model, goals)
    if 0 < stage.max() < min(_MAX_STAGE_COUNT, model.size / (depth + 1)):
        level += stage * (depth + 1)
        level = (np.bincount(level) > 0).cumsum().take(level) - 1
    direction = _find_direction_within_levels(model, rewards, best_rewards, level)
    states = np.argsort(level[::direction].astype(np.min_scalar_type(level.max())), kind="stable")
    states = states if direction > 0 else model.size - 1 - states
    return StateOrder(states, level.take(states))


def _label_goal_stages(model: TransitionMatrix, goals: Indices) -> Indices:
    """Number the stages in order, if a long transition from one of `goals` suggests that reaching it ends a stage."""
    goals = goals[:: 1 + len(goals) // _SAMPLE_SIZE]
    rows = model.rows.select_rows(model.first_choice.take(goals))
    steps = rows.columns - goals.repeat(get_segment_lengths(rows.offsets))
    if abs(longest := steps[abs(steps).argmax()]) < MIN_STAGE_SIZE:
        return np.zeros(model.size, dtype=np.int64)
    stage = compute_segment_ids(find_stage_boundaries(model, -int(np.sign(longest))))
    return stage if longest < 0 else stage[-1] - stage


def _find_direction_within_levels(
    model: TransitionMatrix, rewards: Floats, best_rewards: Floats, level: Indices
) -> int:
    """Return -1 if, within levels, sampled choices with the best reward mostly move to higher indices, and else 1."""
    choices = np.arange(0, len(rewards), CHOICE_SAMPLE_STEP)
    states = model.first_choice.searchsorted(choices, side="right") - 1
    is_best = rewards[choices] == best_rewards[states]
    offsets, targets, probabilities = model.rows.select_rows(choices[is_best])
    sources = states[is_best].repeat(get_segment_lengths(offsets))
    probabilities *= level.take(targets) == level.take(sources)
    return -1 if probabilities @ (targets > sources) > 2 * probabilities @ (targets < sources) else 1


def order_by_component(model: TransitionMatrix) -> StateOrder | None:
    """Order the strongly connected components topologically, as SciPy numbers them. Return None if one is large."""
    component = label_strong_components(model.first_state_entry, model.rows.columns)
    if (sizes := np.bincount(component)).max() > _MAX_COMPONENT_FRACTION * model.size:
        return None
    states = _sort_by_component(model, component)
    # No level splits a component.
    first_state = compute_offsets(sizes)
    level_starts = np.unique(first_state[first_state.searchsorted(np.arange(0, model.size, _STATES_PER_LEVEL))])
    gaps = np.diff(first_state[:-1][sizes > 1])
    period = int(np.sort(gaps)[len(gaps) // 2]) if len(gaps) else 1
    return StateOrder(states, compute_segment_ids(np.union1d(level_starts, model.size)), period)


def _sort_labels(label: Indices) -> Integers:
    """Return the stable order of labels that are below their count, by a counting sort."""
    return transpose_pattern(np.arange(len(label) + 1), label, 0)[1]


def _sort_by_component(model: TransitionMatrix, component: Indices) -> Integers:
    """Within a component with few exits, put states nearer to an exit first, so that a sweep covers a whole path."""
    entries = model.rows._replace(offsets=model.first_state_entry)

    def mark_exits(rows: SparseRows, source_component: Indices) -> Mask:
        return np.minimum.reduceat(component.take(rows.columns), rows.offsets[:-1]) < source_component

    sample = np.arange(0, model.size, model.size // _SAMPLE_SIZE | 1)
    if mark_exits(entries.select_rows(sample), component[sample]).mean() > _MAX_EXIT_FRACTION:
        return _sort_labels(component)
    exits = np.flatnonzero(mark_exits(entries, component))
    distance = GoalDistances(entries.offsets, entries.columns).compute_distances(exits)
    states = _sort_labels(distance.clip(max=model.size - 1))
    return states.take(_sort_labels(component.take(states)))


def compute_goal_distances(model: TransitionMatrix, best_rewards: Floats) -> Indices:
    """Per state, return the steps to a large reward, or the state count if there is no path."""
    return GoalDistances(model.first_state_entry, model.rows.columns).compute_distances(_find_goals(best_rewards))


def _find_goals(rewards: Floats) -> Indices:
    """Return the states whose reward exceeds the typical one if they are few, and else those with the largest."""
    goals = np.flatnonzero(rewards > np.median(rewards[:: 1 + len(rewards) // _SAMPLE_SIZE]))
    return goals if 0 < len(goals) < _MAX_GOAL_FRACTION * len(rewards) else np.flatnonzero(rewards == rewards.max())


class LevelOrderedModel(ChoiceGroups):
    """A model whose rows are in the form that `PolicySweeps` needs."""

    def __init__(self, model: TransitionMatrix, rewards: Floats, state_order: StateOrder) -> None:
        order, self.level, _ = state_order
        first_choice, self.rows, self.rewards = model.copy_choices(model.first_choice, rewards, order)
        super().__init__(first_choice)
        self.rewards += SUBNORMAL_GUARD
        self.position: Integers = np.empty(self.size, self.rows.columns.dtype)  # per state of `model`, its index here
        self.position[order] = np.arange(self.size)
        first_entry = self.rows.offsets.take(first_choice)
        for start, stop in split_into_batches(first_entry):
            choices, lengths = self.get_choices(start, stop), get_segment_lengths(first_entry[start : stop + 1])
            batch = self.rows.slice_rows(choices.start, choices.stop)
            batch.columns[:] = self.position.take(batch.columns, mode="wrap")
            sources = np.arange(start, stop, dtype=batch.columns.dtype).repeat(lengths)
            convert_for_sweeps(batch, self.rewards[choices], sources, self.size)
        self._first_state = find_equal_key_segments(self.level)
        level_entry = first_entry[self._first_state[:-1]]
        self._batch_starts: list[int] = self._first_state[
            find_equal_key_segments(level_entry // _BACKUP_ENTRIES)
        ].tolist()
        last_column = np.maximum.reduceat(self.rows.columns, level_entry)
        self._last_dependency = np.maximum.accumulate(last_column.astype(np.int64) - self.size)  # per level
        # This contains each successor of an earlier state. One sweep evaluates the states after it.
        self.feedback = slice(0, max(int(self._last_dependency[-1]) + 1, 0))
        level_ends = self._first_state[1:]
        self.closed_ends = level_ends[self._last_dependency < level_ends]
        self.rows = self.rows.remove_zeros()  # the solved self-loops

    def find_descending_policy(self) -> Indices:
        """Return the choices that are likeliest to move to an earlier state.

        With ties broken at random, the policy's values already reflect both of two nearly equal choices.
        """
        is_earlier, maxima = np.repeat([1.0, 0.0], self.size), np.empty(self.size)
        policy = np.empty(self.size, np.int64)
        for start, stop in self.batches:
            choices = self.get_choices(start, stop)
            tie_breaks = _TIE_BREAK * get_random_floats(choices.stop - choices.start)
            to_earlier = self.rows.add_product(is_earlier, tie_breaks, choices.start)
            best = self.store_maxima(to_earlier, maxima, start, stop)
            policy[start:stop] = self.find_greedy_policy(to_earlier, best, start)
        return policy

    def split_by_level(self, start: int, stop: int) -> Iterator[tuple[int, int]]:
        """Split a range of states between levels, into parts that are large enough to be backed up one by one."""
        starts = self._batch_starts
        return pairwise([start, *starts[bisect_right(starts, start) : bisect_left(starts, stop)], stop])

    def find_last_dependency(self, level: int) -> int:
        """Return the last state that is in or before `level`, or is a successor of such a state."""
        level = min(level, len(self._last_dependency) - 1)
        return int(max(self._last_dependency[level], self._first_state[level + 1] - 1))

    def find_closed_end(self, state: int) -> int:
        """Return the state count, or a boundary from `state` on that no transition of an earlier state crosses."""
        index = min(int(self.closed_ends.searchsorted(state)), len(self.closed_ends) - 1)
        return int(self.closed_ends[index])

    def find_first_dependent(self, state: int) -> int:
        """Return an index of at most `state`, before which no state has `state` or a later one as a successor."""
        return min(state, int(self._first_state[self._last_dependency.searchsorted(state)]))
