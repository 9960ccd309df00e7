"""The transition graph on arrays. SciPy searches it as a graph with one node per choice and one per state."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import count
from typing import cast

import numpy as np
lazy from scipy.sparse import csr_array
lazy from scipy.sparse.csgraph import breadth_first_order, connected_components

from verify.core.markov.graph import TransitionGraph
from verify.mdp.integer_arrays import (
    Indices,
    Integers,
    Mask,
    build_mask,
    compute_offsets,
    compute_segment_ids,
    get_segment_lengths,
    select_segments,
    to_segment_lists,
)
from verify.mdp.matvec import transpose_pattern

_MIN_VECTORIZED_SIZE = 200  # choice count up to which the methods on lists do not import SciPy
_MIN_VECTORIZED_PASSES = 1
_MIN_PASS_FRACTION = 0.05  # of the entries; a worklist replaces further passes once one would remove fewer


class ArrayGraph(TransitionGraph):
    def __init__(
        self, state: Indices, first_choice: Indices, first_entry: Indices, target: Indices, reward_sign: Integers
    ) -> None:
        self._choice_state, self._first_entry, self._target = state, first_entry, target
        self._first_choice, self._sign, self.size = first_choice, reward_sign, len(first_choice) - 1

    @cached_property
    def state(self) -> list[int]:  # type: ignore[override]
        return cast("list[int]", self._choice_state.tolist())

    @cached_property
    def sign(self) -> list[int]:  # type: ignore[override]
        return cast("list[int]", self._sign.tolist())

    @cached_property
    def targets(self) -> list[list[int]]:  # type: ignore[override]
        return to_segment_lists(self._target, self._first_entry)

    @cached_property
    def incoming_choices(self) -> list[list[int]]:
        bits = len(self._sign).bit_length()
        choices = np.sort(self._target << bits | compute_segment_ids(self._first_entry)) & (1 << bits) - 1
        return to_segment_lists(choices, compute_offsets(np.bincount(self._target, minlength=self.size)))

    def get_choices_by_reward_sign(self, sign: int) -> list[int]:
        selected: list[int] = np.flatnonzero(self._sign == sign).tolist()
        return selected

    def find_intra_component_choices(self, choices: Sequence[int]) -> list[int]:
        if len(self._sign) <= _MIN_VECTORIZED_SIZE:
            return super().find_intra_component_choices(choices)
        selected = np.fromiter(choices, np.int64)
        return cast("list[int]", self.select_intra_component_choices(selected, self.mark_choices(selected)).tolist())

    def find_closed_choices(self, choices: Iterable[int]) -> list[int]:
        if len(self._sign) <= _MIN_VECTORIZED_SIZE:
            return super().find_closed_choices(choices)
        distinct = self.mark_choices(np.fromiter(choices, np.int64)).nonzero()[0]
        return cast("list[int]", self.select_closed_choices(distinct).tolist())

    def find_end_component_choices(self, sign: int) -> list[int]:
        if len(self._sign) <= _MIN_VECTORIZED_SIZE:
            return super().find_end_component_choices(sign)
        retained, allowed = np.arange(len(self._sign)), None
        candidates = self.select_intra_component_choices((self._sign == sign).nonzero()[0])  # usually none
        while len(candidates) and len(inner := self.select_intra_component_choices(retained, allowed)) < len(retained):
            allowed = self.mark_choices(retained := self.select_closed_choices(inner))
            candidates = candidates[allowed.take(candidates)]
        return cast("list[int]", candidates.tolist())

    def compute_backward_reachability(
        self, goals: Iterable[int], allowed: Sequence[bool] | None = None
    ) -> dict[int, int | None]:
        if len(self._sign) <= _MIN_VECTORIZED_SIZE:
            return super().compute_backward_reachability(goals, allowed)
        policy: dict[int, int | None] = dict.fromkeys(goals)
        goal_nodes = np.fromiter(policy, np.int64) + len(self._sign)
        order, choice = self._search_backwards(goal_nodes, None if allowed is None else np.array(allowed))
        states = (order[order >= len(self._sign)] - len(self._sign))[1 + len(policy) :]
        policy.update(zip(states.tolist(), choice.take(states).tolist(), strict=True))
        return policy

    def mark_choices(self, choices: Indices) -> Mask:
        return build_mask(choices, len(self._sign))

    def find_approaching_choices(self, goal_choices: Indices, allowed: Mask | None = None) -> Indices:
        """Per state, return the first choice of a shortest path of `allowed` choices that ends with a goal choice.

        The result is negative where there is no such path.
        """
        return self._search_backwards(goal_choices, allowed)[1].astype(np.int64)

    def select_intra_component_choices(self, candidates: Indices, allowed: Mask | None = None) -> Indices:
        """Return the `candidates` that stay within a strongly connected component of the `allowed` choices."""
        if not len(candidates):
            return candidates
        label = connected_components(self._build_reverse_graph(candidates[:0], allowed), connection="strong")[1]
        component = label[len(self._sign) :]
        offsets, entries = select_segments(self._first_entry, candidates)
        source = component.take(self._choice_state.take(candidates)).repeat(get_segment_lengths(offsets))
        return _remove_choices(candidates, offsets, (component.take(self._target.take(entries)) != source).nonzero()[0])

    def select_closed_choices(self, choices: Indices) -> Indices:
        """`find_closed_choices` of distinct, increasing `choices`."""
        for pass_index in count():
            offsets, entries = select_segments(self._first_entry, choices)
            state, target = self._choice_state.take(choices), self._target.take(entries)
            is_dead_end = np.ones(self.size, dtype=np.bool_)
            is_dead_end[state] = False
            if not len(open_entries := is_dead_end.take(target).nonzero()[0]):
                break
            if pass_index >= _MIN_VECTORIZED_PASSES and len(open_entries) < _MIN_PASS_FRACTION * len(target):
                rest = ArrayGraph(state, choices.searchsorted(self._first_choice), offsets, target, self._sign[choices])
                return choices[TransitionGraph.find_closed_choices(rest, range(len(choices)))]
            choices = _remove_choices(choices, offsets, open_entries)
        return choices

    @cached_property
    def _reverse_edges(self) -> tuple[Integers, Integers]:
        """Per state, the offset of the choices that can lead to it, and those choices."""
        offsets, choices = transpose_pattern(self._first_entry, self._target, 0)
        return offsets[: self.size + 1], choices

    def _build_reverse_graph(self, root_successors: Indices, allowed: Mask | None) -> csr_array:
        """The nodes are the choices, then the states, then a root.

        A state has an edge to each choice that can lead to it. A choice has one to its own state if it is `allowed`,
        and otherwise to the root.
        """
        (offsets, incoming), choice_count = self._reverse_edges, len(self._sign)
        root, owners = choice_count + self.size, self._choice_state + choice_count
        edge_count = choice_count + len(incoming) + len(root_successors)
        dtype = np.int32 if edge_count + self.size < 2**31 else np.int64
        owners = owners if allowed is None else np.where(allowed, owners, root)
        successors = np.concatenate([owners, incoming, root_successors], dtype=dtype)
        first_edge = np.concatenate([np.arange(choice_count), offsets, [edge_count]], dtype=dtype)
        np.add(first_edge[choice_count:-1], choice_count, out=first_edge[choice_count:-1])
        return csr_array((np.ones(edge_count), successors, first_edge), shape=(root + 1, root + 1))

    def _search_backwards(self, goal_nodes: Indices, allowed: Mask | None) -> tuple[Integers, Integers]:
        """Return the nodes in breadth-first order from the root, and per state the node before it."""
        root = len(self._sign) + self.size
        order, parent = breadth_first_order(self._build_reverse_graph(goal_nodes, allowed), root)
        return order, parent[len(self._sign) : root]


def _remove_choices(choices: Indices, offsets: Indices, entries: Indices) -> Indices:
    """Remove the `choices` that have one of `entries`, which are indices into their segments at `offsets`."""
    is_retained = np.ones(len(offsets), dtype=np.bool_)
    is_retained[offsets.searchsorted(entries, "right")] = False
    return choices[is_retained[1:]]
