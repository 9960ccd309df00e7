"""A model's choices as flat integer arrays, for models too large for Python objects."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from math import lcm

import numpy as np

from verify.core.markov.choices import Choice, Choices
from verify.core.numbers.rationals import mpq
from verify.mdp.array_graph import ArrayGraph
from verify.mdp.integer_arrays import (
    Indices,
    Integers,
    Mask,
    compute_offsets,
    compute_segment_ids,
    find_equal_key_segments,
    get_segment_lengths,
    narrow_dtype,
    reduce_fraction_arrays,
    select_segments,
    sum_segments,
    to_common_denominators,
    to_integer_array,
)


@dataclass(frozen=True)
class SparseModel:
    """Choices sorted by state, then action; a choice's entries sorted by target, distinct and positive.

    Each choice has its own denominators, in lowest terms: one common denominator would grow with the model as soon
    as rows are divided by their sums.
    """

    first_choice: Indices  # per state, and one past the last
    action: Indices  # per choice
    reward_numerator: Integers  # per choice
    reward_denominator: Integers  # per choice
    total: Integers  # per choice: the sum of its entries' masses
    first_entry: Indices  # per choice, and one past the last
    target: Indices  # per entry
    mass: Integers  # per entry: its probability is mass / total

    @staticmethod
    def from_choices(choices: Choices) -> SparseModel:
        all_choices = [
            (action, *enabled_actions[action]) for enabled_actions in choices for action in sorted(enabled_actions)
        ]
        totals = [lcm(*(int(p.denominator) for _, p in row)) for _, _, row in all_choices]
        return SparseModel(
            first_choice=np.cumsum([0, *map(len, choices)]),
            action=np.array([action for action, _, _ in all_choices], dtype=np.int64),
            reward_numerator=to_integer_array([int(reward.numerator) for _, reward, _ in all_choices]),
            reward_denominator=to_integer_array([int(reward.denominator) for _, reward, _ in all_choices]),
            total=to_integer_array(totals),
            first_entry=np.cumsum([0, *(len(row) for _, _, row in all_choices)]),
            target=np.array([target for _, _, row in all_choices for target, _ in row], dtype=np.int64),
            mass=to_integer_array(
                [int(p * total) for (_, _, row), total in zip(all_choices, totals, strict=True) for _, p in row]
            ),
        )

    @staticmethod
    def from_entries(
        *,
        state: Indices,
        action: Indices,
        reward_numerator: Integers,
        reward_denominator: Integers,
        choice: Indices,
        target: Indices,
        numerator: Integers,
        denominator: Integers | None = None,
    ) -> SparseModel:
        """Build from unsorted arrays: the first four per choice, the others per entry, whose `choice` indexes those.

        Repeated entries add up, zeros are dropped, and each row is divided by its sum. The caller has checked that
        every state has a choice, that no two choices share state and action, and that every row has a positive sum.
        """
        order = np.argsort(state * (action.max() + 1) + action, kind="stable")
        inverse_order = np.empty_like(order)
        inverse_order[order] = np.arange(len(order))
        first_choice = compute_offsets(np.bincount(state))
        size = len(first_choice) - 1
        key = inverse_order[choice] * size + target
        nonzero = np.flatnonzero(numerator)
        nonzero = nonzero[np.argsort(key[nonzero], kind="stable")]
        key, mass = key[nonzero], numerator[nonzero]
        if denominator is not None:
            mass, _ = to_common_denominators(mass, denominator[nonzero], find_equal_key_segments(key // size))
        rewards = reduce_fraction_arrays(reward_numerator[order], reward_denominator[order])
        return SparseModel(
            first_choice, action[order].astype(np.int64, copy=False), *rewards, *_build_transition_rows(key, mass, size)
        )

    @property
    def size(self) -> int:
        """The number of states."""
        return len(self.first_choice) - 1

    @cached_property
    def state(self) -> Indices:
        """Per choice, its source state."""
        return compute_segment_ids(self.first_choice)

    @cached_property
    def is_absorbing(self) -> Mask:
        """Per choice, whether its only target is its own state."""
        is_absorbing: Mask = self.target[self.first_entry[:-1]] == self.state
        is_absorbing &= get_segment_lengths(self.first_entry) == 1
        return is_absorbing

    @cached_property
    def graph(self) -> ArrayGraph:
        return ArrayGraph(self.state, self.first_choice, self.first_entry, self.target, np.sign(self.reward_numerator))

    def select_choices(self, choices: Indices, first_choice: Indices) -> SparseModel:
        """Select `choices` and assign them to new states by the offsets `first_choice`. Targets are not renumbered."""
        first_entry, entries = select_segments(self.first_entry, choices)
        return SparseModel(
            first_choice,
            self.action[choices],
            self.reward_numerator[choices],
            self.reward_denominator[choices],
            self.total[choices],
            first_entry,
            self.target[entries],
            self.mass[entries],
        )

    def select_states(self, states: Indices) -> SparseModel:
        """Select the choices of `states`, in that order. Targets are not renumbered."""
        first_choice, choices = select_segments(self.first_choice, states)
        return self.select_choices(choices, first_choice)

    def relabel_targets(self, label: Indices) -> SparseModel:
        """Replace each target by its `label`, and sum the entries with equal targets."""
        target = label[self.target]
        size = int(target.max()) + 1
        key = compute_segment_ids(self.first_entry) * size + target
        order = np.argsort(key, kind="stable")
        rows = _build_transition_rows(key[order], self.mass[order], size)
        return SparseModel(self.first_choice, self.action, self.reward_numerator, self.reward_denominator, *rows)

    def to_choices(self) -> Choices:
        targets, masses, actions = self.target.tolist(), self.mass.tolist(), self.action.tolist()
        rewards = map(mpq, self.reward_numerator.tolist(), self.reward_denominator.tolist(), strict=False)
        all_choices: list[Choice] = [
            (reward, [(targets[entry], mpq(masses[entry], total)) for entry in range(*span)])
            for reward, total, span in zip(
                rewards, self.total.tolist(), pairwise(self.first_entry.tolist()), strict=True
            )
        ]
        return [{actions[c]: all_choices[c] for c in range(*span)} for span in pairwise(self.first_choice.tolist())]


def _build_transition_rows(key: Indices, mass: Integers, size: int) -> tuple[Integers, Indices, Indices, Integers]:
    """The last four fields of a `Sparse`, from entries sorted by key = choice * size + target."""
    key_offsets = find_equal_key_segments(key)
    if len(key_offsets) <= len(key):
        key, mass = key[key_offsets[:-1]], sum_segments(mass, key_offsets)
    choice = key // size
    target = key - choice * size
    first_entry = find_equal_key_segments(choice)
    mass = narrow_dtype(mass // np.gcd.reduceat(mass, first_entry[:-1])[choice])
    return sum_segments(mass, first_entry), first_entry, target, mass
