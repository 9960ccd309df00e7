"""Gauss-Seidel sweeps over all choices, a layer at a time. Nothing here is trusted.

Narrow layers are not worth a NumPy call each. The states are then cut into segments, which are swept side by side. A
segment starts from outdated values, but their influence on the greedy choices usually fades within a few dozen layers.
"""

from itertools import pairwise

import numpy as np

from verify.mdp.bounds.float_model import CHOICE_SAMPLE_STEP, SUBNORMAL_GUARD
from verify.mdp.bounds.layering import Layering
from verify.mdp.bounds.policy_sweeps import solve_self_loops
from verify.mdp.choice_groups import ChoiceGroups
from verify.mdp.integer_arrays import Floats, Indices, get_segment_lengths, select_segments

MIN_LAYER_ENTRIES = 300  # on average; in smaller layers the overhead of the calls dominates
_MIN_SEGMENTED_LAYERS = 200
_SEGMENT_LAYERS = 64  # at least
_STEP_ENTRIES = 5000  # of all segments; longer segments look further ahead, but need more calls


class LayerSchedule:
    """Backs up one layer after the other, on the model's own matrix."""

    def __init__(self, layering: Layering, rewards: Floats, boundaries: Indices) -> None:
        """`boundaries` are the increasing offsets of the layers in the model's own order."""
        self._layering, model = layering, layering.model
        self._states = slice(int(boundaries[0]), int(boundaries[-1]))
        self._choices = model.get_choices(self._states.start, self._states.stop)
        self._rewards, self._q_values = rewards, np.empty(len(rewards))
        self._policy: Indices | None = None
        has_self_loop = np.logical_or.reduceat(layering.has_self_loop[: boundaries[-1]], boundaries[:-1])
        spans = pairwise(boundaries.tolist()), pairwise(model.first_choice[boundaries].tolist())
        self._layers = list(zip(*spans, has_self_loop.tolist(), strict=True))[:: layering.direction]

    def sweep_choices(self, values: Floats) -> None:
        model, loop_probability = self._layering.model, self._layering.loop_probability
        np.add(self._rewards[self._choices], SUBNORMAL_GUARD, out=self._q_values[self._choices])
        for (start, stop), (first, last), has_self_loop in self._layers:
            backups = model.rows.add_product(values, self._q_values[first:last], first)
            if has_self_loop:
                # A choice repeats until the state changes.
                source_values = values[start:stop].repeat(get_segment_lengths(model.first_choice[start : stop + 1]))
                backups -= loop_probability[first:last] * source_values
                backups /= 1 - loop_probability[first:last]
            model.store_maxima(backups, values, start, stop)

    def find_greedy_policy(self, values: Floats) -> Indices:
        """Return the best choices of the sweep that gave `values`, in the model's own order."""
        states = self._states
        q_values = self._q_values[self._choices]
        self._policy = _update_policy(self._layering.model, self._policy, q_values, values[states], states.start)
        return self._policy


class SegmentSchedule:
    """Backs up the first layer of every segment, then the second of every segment, and so on, on a sorted copy."""

    def __init__(self, layering: Layering, rewards: Floats, boundaries: Indices) -> None:
        """Column j of `boundaries` has the increasing offsets of the layers of segment j, in the model's own order."""
        self._model = model = layering.model
        self._range, segment_count = slice(int(boundaries[0, 0]), int(boundaries[-1, -1])), boundaries.shape[1]
        first_state = np.append(boundaries[:-1].T, self._range.stop)  # per layer
        layers = np.arange(len(first_state) - 1).reshape(segment_count, -1).T[:: layering.direction].ravel()
        offsets, self._states = select_segments(first_state, layers)
        _, self._rows, self._rewards = model.copy_choices(model.first_choice.take(first_state), rewards, layers)
        self._groups = groups = model.select_states(self._states)
        steps = offsets[::segment_count]
        self._steps = list(zip(pairwise(steps.tolist()), pairwise(groups.first_choice[steps].tolist()), strict=True))
        self._rewards += SUBNORMAL_GUARD
        if layering.has_self_loop[self._range].any():
            for (start, stop), (first, last) in self._steps:
                rows = self._rows.slice_rows(first, last)
                entry_counts = get_segment_lengths(self._rows.offsets.take(groups.first_choice[start : stop + 1]))
                solve_self_loops(rows, self._rewards[first:last], self._states[start:stop].repeat(entry_counts))
        self._q_values, self._best = np.empty(len(self._rewards)), np.empty(groups.size)
        self._policy: Indices | None = None

    def sweep_choices(self, values: Floats) -> None:
        for (start, stop), (first, last) in self._steps:
            self._q_values[first:last] = self._rewards[first:last]
            backups = self._rows.add_product(values, self._q_values[first:last], first)
            values[self._states[start:stop]] = self._groups.store_maxima(backups, self._best, start, stop)

    def find_greedy_policy(self, _values: Floats) -> Indices:
        """Return the best choices of the last sweep, in the model's own order."""
        self._policy = _update_policy(self._groups, self._policy, self._q_values, self._best, 0)
        policy = np.empty(self._model.size, dtype=np.int64)
        policy[self._states] = self._policy - self._groups.first_choice[:-1]
        policy[self._range] += self._model.first_choice[self._range]
        return policy[self._range]


def build_schedule(layering: Layering, rewards: Floats, start: int, stop: int) -> LayerSchedule | SegmentSchedule:
    """Schedule the positions from `start` to `stop`."""
    layer_end, direction = layering.layer_end, layering.direction
    entry_count = np.ptp(layering.model.first_state_entry[layering.to_state_boundaries(np.array([start, stop]))])
    sample = np.arange(start, stop, CHOICE_SAMPLE_STEP)
    layer_count = (stop - start) * np.mean(1 / (layer_end[sample] - sample))
    if layer_count <= max(_MIN_SEGMENTED_LAYERS, entry_count / MIN_LAYER_ENTRIES):
        offsets = [start]
        while offsets[-1] < stop:
            offsets.append(min(layer_end.item(offsets[-1]), stop))
        return LayerSchedule(layering, rewards, layering.to_state_boundaries(np.array(offsets[::direction])))
    segment_count = 1 + int(layer_count / max(_SEGMENT_LAYERS, entry_count / _STEP_ENTRIES))
    segments = np.linspace(start, stop, segment_count + 1).astype(np.int64)
    steps, ends = [segments[:-1]], segments[1:]
    while (steps[-1] < ends).any():
        steps.append(np.minimum(layer_end.take(steps[-1], mode="clip"), ends))
    return SegmentSchedule(layering, rewards, layering.to_state_boundaries(np.array(steps)[::direction, ::direction]))


def _update_policy(groups: ChoiceGroups, policy: Indices | None, q_values: Floats, best: Floats, start: int) -> Indices:
    """Return a greedy policy of the states from `start`, which overwrites the previous `policy`, if any."""
    if policy is None:
        return groups.find_greedy_policy(q_values, best, start)
    groups.improve_policy(policy, q_values, best, q_values.take(policy - groups.first_choice[start]) < best, start)
    return policy
