"""Build a partition from state names, from a function of the state, or by dropping variables."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from numbers import Number
from typing import Any, Protocol, runtime_checkable

import numpy as np

from verify.abstraction.partition import StatePartition
from verify.api.solve import SmallestAbstraction
from verify.errors import InputError
from verify.formats.json_text import check_keys
from verify.formats.named import apply_partition, format_value
from verify.formats.raw_model import TERMINAL
from verify.mdp.integer_arrays import Mask, compute_segment_ids
from verify.mdp.model import Mdp


@runtime_checkable
class _WeightedBlocks(Protocol):
    """The result of `compress`, whose guarantee depends on its weights."""

    partition: StatePartition
    blocks: list[list[str]]
    weights: dict[str, Any]


@dataclass
class _Lookup:
    """One call of a partition function, in which the state hashes as `key`: its name, number or variable tuple."""

    key: object
    hashed: bool = False
    matched: bool = False
    label: object = None
    error: Exception | None = None


class StateName(str):
    """A state name. Comparisons such as `state == 5` raise an error instead of being false for every state."""

    __slots__ = ("_lookup",)
    _lookup: _Lookup

    def __hash__(self) -> int:
        self._lookup.hashed = True
        return hash(self._lookup.key)

    def __eq__(self, other: object) -> bool:
        lookup = self._lookup
        if not isinstance(other, StateName) and isinstance(other, str | Number | tuple) and other == lookup.key:
            lookup.matched = True
            return True
        if not isinstance(lookup.key, str) and isinstance(other, StateName | Number | tuple):
            return self is other
        if isinstance(other, Number | tuple):
            hint = "tuple(state), which holds its variables" if isinstance(other, tuple) else "int(state)"
            raise InputError(
                f"blocks: a state is a name, such as {format_value(str(self))}; to match {other}, use {hint}"
            )
        return super().__eq__(other)

    def __ne__(self, other: object) -> bool:
        return not self == other


class State(StateName):
    """A state's name, with its variables as `state.row`, `state["row"]`, `state[0]` or `x, y = state`."""

    def __new__(cls, name: str, variables: Mapping[str, object]) -> State:
        state = super().__new__(cls, name)
        vars(state).update(variables)
        return state

    def __getitem__(self, key: Any) -> Any:
        return vars(self)[key] if isinstance(key, str) else tuple(self)[key]

    def __iter__(self) -> Iterator[Any]:
        return iter(vars(self).values())


def apply_proposed_partition(mdp: Mdp, blocks: object, weights: object, drop: Sequence[str]) -> Mdp:
    """Return `mdp` with the proposed partition as its `blocks`. `mdp.weights` is kept only with `mdp.blocks`."""
    if blocks is not None and drop:
        raise InputError("give either blocks or variables to drop, not both")
    if isinstance(blocks, _WeightedBlocks):
        weights = blocks.weights if weights is None else weights
        blocks = blocks.blocks
    if isinstance(blocks, SmallestAbstraction):
        blocks = blocks.blocks
    if callable(blocks):
        blocks = dict(zip(mdp.states, _compute_state_labels(mdp, blocks), strict=True))
    if blocks is not None:
        return apply_partition(mdp, blocks, weights)
    if drop:
        mdp = replace(mdp, blocks=create_variable_partitioner(mdp)(drop).block.tolist(), weights=None)
    if mdp.blocks is None:
        raise InputError("the model has no blocks of its own: give blocks, or variables to drop")
    return mdp if weights is None else apply_partition(mdp, dict(zip(mdp.states, mdp.blocks, strict=True)), weights)


def get_variable_names(mdp: Mdp) -> list[str]:
    if not mdp.variables:
        raise InputError("the model's states have no variables, so give a partition as blocks")
    return list(mdp.variables)


def _compute_state_labels(mdp: Mdp, label: Callable[[Any], object]) -> Iterator[object]:
    """Yield each state's label. An added terminal state that `label` cannot handle gets a unique label."""
    if mdp.objects is not None:
        yield from map(label, mdp.objects)
        yield from [object()] * (len(mdp.states) - len(mdp.objects))
        return
    rows = zip(_find_added_terminal_states(mdp).tolist(), mdp.states, *mdp.variables.values(), strict=True)
    for index, (added, name, *values) in enumerate(rows):
        try:
            yield _label_state(label, name, dict(zip(mdp.variables, values, strict=True)), None if added else index)
        except TypeError, ValueError, LookupError:
            if not added:
                raise
            yield object()


def _label_state(label: Callable[[Any], object], name: str, variables: dict[str, object], index: int | None) -> object:
    """An object has one hash, so a function that hashes the state is called once for each key that may denote it."""

    def call_with_key(key: object) -> _Lookup:
        state = State(name, variables) if variables else StateName(name)
        state._lookup = lookup = _Lookup(key)
        try:
            lookup.label = label(state)
        except Exception as error:  # raised below, unless another key matches
            lookup.error = error
        lookup.key = name  # the label may contain the state
        return lookup

    result = call_with_key(name)
    if result.hashed:
        lookups = [result]
        if re.fullmatch(r"-?\d{1,100}", name):
            lookups.append(call_with_key(int(name)))
        elif index is not None and call_with_key(index).matched:
            raise InputError(
                f"blocks: the function looks up the number {index}, but that state is {format_value(name)}"
            )
        if variables:
            lookups.append(call_with_key(tuple(variables.values())))
        matches = [lookup for lookup in lookups if lookup.matched]
        if any(lookup.label != matches[0].label for lookup in matches[1:]):
            raise InputError(
                f"blocks: the function looks up state {format_value(name)} by several kinds of key; "
                "write str(state), int(state) or tuple(state) in each lookup"
            )
        result = matches[0] if matches else result
    if result.error:
        raise result.error
    return result.label


def _find_added_terminal_states(mdp: Mdp) -> Mask:
    """Return a mask of the states that match an added terminal state: absorbing, zero reward, no variables."""
    model = mdp.sparse
    source = model.state[compute_segment_ids(model.first_entry)]
    added = np.ones(model.size, dtype=np.bool_)
    added[source[source != model.target]] = False
    added[model.state[model.reward_numerator != 0]] = False
    for state in np.flatnonzero(added).tolist():
        unset = [values[state] is None for values in mdp.variables.values()]
        added[state] = all(unset) if unset else mdp.states[state].rstrip("'") == TERMINAL
    return added


def create_variable_partitioner(mdp: Mdp) -> Callable[[Sequence[str]], StatePartition]:
    """Return a function from the dropped variables to the partition by the others."""
    # Terminal states stay separate even if every variable is dropped.
    names, coarsest = get_variable_names(mdp), StatePartition.from_labels(_find_added_terminal_states(mdp))
    encode_variable = cache(lambda name: StatePartition.from_labels(iter(mdp.variables[name])).block)

    def build_partition(dropped: Sequence[str]) -> StatePartition:
        check_keys(dropped, names, "variable")
        partition = coarsest
        for name in names:
            if name not in dropped:
                partition = partition.split_by_codes(encode_variable(name))
        return partition

    return build_partition
