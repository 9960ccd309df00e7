"""The maximum over each state's choices, and the choice that attains it."""

from functools import cached_property

import numpy as np

from verify.mdp.integer_arrays import (
    Floats,
    Indices,
    Mask,
    compute_offsets,
    find_first_marked,
    get_segment_lengths,
    select_segments,
)
from verify.mdp.matvec import expand_offsets, split_into_batches

_BATCH_CHOICES = 2**14
_MAX_SHORT_GROUP = 16  # choices per state up to which `reduceat` spends most of its time between the groups
_MAX_ARGMAX_STATES = 1000  # for more, a pass per choice offset is faster, despite its many calls
_MAX_SELECTED_FRACTION = 0.05  # of the states; for more, one pass over all choices is faster than selecting theirs


class ChoiceGroups:
    """Choices sorted by state. A method's `per_choice` holds the choices of consecutive states from `start`."""

    def __init__(self, first_choice: Indices) -> None:
        self.first_choice, self.size = first_choice, len(first_choice) - 1
        width, choice_count = int(get_segment_lengths(first_choice).max()), int(first_choice[-1])
        self._is_short = choice_count <= _MAX_SHORT_GROUP * self.size
        self._stride = width if self._is_short and width * self.size == choice_count else None
        self._inner_offsets = range(1, width - 1)  # of a state's choices, without the first and the last
        # Where no state has many more choices than the average, a search can take one choice of every state at a time.
        self._scan_length = width - 1 if (width - 1) * self.size <= 2 * choice_count else None

    @cached_property
    def state(self) -> Indices:
        """Per choice, its source state."""
        return expand_offsets(self.first_choice)

    @cached_property
    def batches(self) -> list[tuple[int, int]]:
        """Consecutive ranges of states, such that a few arrays over their choices fit in the processor's cache."""
        return split_into_batches(self.first_choice, _BATCH_CHOICES)

    def select_states(self, states: Indices) -> ChoiceGroups:
        if self._stride:
            return ChoiceGroups(self.first_choice[: len(states) + 1])
        return ChoiceGroups(compute_offsets(get_segment_lengths(self.first_choice).take(states)))

    def get_choices(self, start: int, stop: int) -> slice:
        return slice(self.first_choice.item(start), self.first_choice.item(stop))

    def maximize_per_state(self, per_choice: Floats) -> Floats:
        return self.store_maxima(per_choice, np.empty(self.size), 0, self.size)

    def store_maxima(self, per_choice: Floats, per_state: Floats, start: int, stop: int) -> Floats:
        """Write the maxima of the states from `start` to `stop` to that range of `per_state`, and return the range."""
        best = per_state[start:stop]
        if stride := self._stride:
            np.maximum(per_choice[::stride], per_choice[stride - 1 :: stride], out=best)
            for offset in self._inner_offsets:
                np.maximum(best, per_choice[offset::stride], out=best)
        elif self._is_short:
            best.fill(-np.inf)
            np.maximum.at(per_state, self.state[self.get_choices(start, stop)], per_choice)
        else:
            np.maximum.reduceat(per_choice, self.first_choice[start:stop] - self.first_choice[start], out=best)
        return best

    def find_greedy_policy(self, per_choice: Floats, best: Floats | None = None, start: int = 0) -> Indices:
        """Per state, return its first choice that is not below `best`, its maximum."""
        best = self.maximize_per_state(per_choice) if best is None else best
        if (stride := self._stride) == 2:
            return self.first_choice[start : start + len(best)] + (per_choice[::2] < best)
        if stride and len(best) <= _MAX_ARGMAX_STATES:
            ranks: Indices = per_choice.reshape(-1, stride).argmax(1)
            return self.first_choice[start : start + len(best)] + ranks
        if stride:
            is_later = per_choice[::stride] < best
            rank = is_later.astype(np.uint8)
            for offset in self._inner_offsets:
                is_later &= per_choice[offset::stride] < best
                rank += is_later
            return self.first_choice[start : start + len(best)] + rank.astype(np.int64)
        first = self.first_choice[start]
        if self._scan_length is not None:
            policy: Indices = self.first_choice[start : start + len(best)] - first
            for _ in range(self._scan_length):
                policy += per_choice.take(policy) < best
            policy += first
            return policy
        state = self.state[first : first + len(per_choice)] - start if start else self.state[: len(per_choice)]
        greedy = np.flatnonzero(~(per_choice < best.take(state)))
        policy = np.full(len(best), len(per_choice))
        np.minimum.at(policy, state.take(greedy), greedy)
        policy += first
        return policy

    def improve_policy(
        self, policy: Indices, per_choice: Floats, best: Floats, is_improved: Mask, start: int = 0
    ) -> None:
        """Where `is_improved`, replace the entry of `policy` by that of `find_greedy_policy`."""
        if len(states := np.flatnonzero(is_improved)) > _MAX_SELECTED_FRACTION * len(policy):
            policy[states] = self.find_greedy_policy(per_choice, best, start).take(states)
        elif len(states):
            offsets, choices = select_segments(self.first_choice[start:], states)
            q_values = per_choice.take(choices - self.first_choice[start])
            is_best = ~(q_values < best.take(states).repeat(get_segment_lengths(offsets)))
            policy[states] = choices.take(find_first_marked(is_best, offsets))
