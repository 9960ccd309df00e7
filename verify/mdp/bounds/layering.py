"""The dependencies between a model's states in its own order or the reverse. Nothing here is trusted."""

import numpy as np

from verify.mdp.bounds.float_model import TransitionMatrix
from verify.mdp.integer_arrays import Indices, Integers, get_segment_lengths
from verify.mdp.matvec import split_into_batches

MIN_STAGE_SIZE = 64  # states, on average; in smaller stages the overhead of the calls dominates
_MIN_REDUCED_ENTRIES = 6  # per state; with fewer, scanning them all is faster than finding each state's last target


def find_stage_boundaries(model: TransitionMatrix, direction: int) -> Indices:
    """Return the offsets of the stages, which are ranges of states that are never re-entered.

    Transitions between stages lead to lower indices if `direction` is 1, and to higher ones if it is -1.
    """
    (offsets, targets, _), states, reach = model.rows, np.arange(model.size)[::direction], np.empty(model.size)
    for start, stop in model.batches:  # a choice's targets are sorted, so only its last or its first one matters
        choices = model.get_choices(start, stop)
        entries = offsets[1:][choices] - 1 if direction > 0 else offsets[choices]
        model.store_maxima(targets.take(entries) * float(direction), reach, start, stop)
    reach = np.fmax.accumulate(reach[::direction], out=reach[::direction])
    ends = np.flatnonzero(reach <= direction * states) + 1  # in the order of solving
    # A small stage joins the previous one if its first choice has a short transition into that.
    is_joined = get_segment_lengths(ends) < MIN_STAGE_SIZE
    sources = states[ends[:-1][is_joined]]
    rows = model.rows.select_rows(model.first_choice.take(sources))
    steps = direction * (sources.astype(targets.dtype).repeat(get_segment_lengths(rows.offsets)) - rows.columns)
    is_joined[is_joined] = rows.sum_marked_weights((steps > 0) & (steps < MIN_STAGE_SIZE)) > 0
    boundaries = np.concatenate([[0], ends[:-1][~is_joined], [model.size]])
    return boundaries if direction > 0 else model.size - boundaries[::-1]


class Layering:
    """A layer is a range of states with no transition to an earlier state of the range, so they are backed up together.

    A state's position is its index if `direction` is 1, and counts from the last state if it is -1.
    """

    def __init__(self, model: TransitionMatrix, direction: int) -> None:
        self.model, self.direction = model, direction
        self.loop_probability = np.zeros(model.first_choice[-1])  # per choice
        self.has_self_loop = np.zeros(model.size, dtype=np.bool_)  # per state
        self.feedback = slice(model.size, 0)  # contains the position of each successor of an earlier state
        self._backward_batches: list[int] = []  # the offsets of those with a self-loop or a later successor
        first_reader = np.full(model.size, model.size, dtype=model.rows.columns.dtype)
        for start, stop in split_into_batches(model.first_state_entry):
            np.minimum.at(first_reader, *self._scan_entries(start, stop))
        offsets = self.to_state_boundaries(np.array(self._backward_batches or [0]))
        self.backward_range = np.array([offsets.min(), offsets.max()])  # of the positions of those batches
        # Per position, the end of the longest layer that starts there.
        self.layer_end = np.minimum.accumulate(first_reader[::-1])[::-1].copy()

    def to_positions(self, states: Integers) -> Integers:
        """Also converts positions to states."""
        return states if self.direction > 0 else self.model.size - 1 - states

    def to_state_boundaries(self, boundaries: Indices) -> Indices:
        """Convert offsets between positions to offsets between states."""
        return boundaries if self.direction > 0 else self.model.size - boundaries

    def _scan_entries(self, start: int, stop: int) -> tuple[Integers, Integers]:
        """Record the self-loops and feedback of the states from `start` to `stop`.

        Per entry, return its target's position, and its source's if that is later or else the state count.
        If all sources are later, one entry per state suffices.
        """
        model, choices = self.model, self.model.get_choices(start, stop)
        first_entry = model.first_state_entry[start : stop + 1]
        targets = model.rows.columns[first_entry[0] : first_entry[-1]]
        sources = self.to_positions(np.arange(start, stop, dtype=targets.dtype))
        if len(targets) > _MIN_REDUCED_ENTRIES * len(sources) and start not in self._backward_batches[-1:]:
            extremum = np.maximum if self.direction > 0 else np.minimum
            last_targets = self.to_positions(extremum.reduceat(targets, first_entry[:-1] - first_entry[0]))
            if (last_targets < sources).all():
                return last_targets, sources
        targets, sources = self.to_positions(targets), sources.repeat(get_segment_lengths(first_entry))
        if (is_backward := targets >= sources).any():
            self._backward_batches += start, stop
            if (is_loop := targets == sources).any():
                rows = model.rows.slice_rows(choices.start, choices.stop)
                self.loop_probability[choices] = rows.sum_marked_weights(is_loop)
                self.has_self_loop[self.to_positions(sources[is_loop])] = True
            if len(later := targets[is_backward & ~is_loop]):
                known = self.feedback
                self.feedback = slice(min(known.start, int(later.min())), max(known.stop, int(later.max()) + 1))
            np.maximum(sources, is_backward * sources.dtype.type(model.size), out=sources)
        return targets, sources
