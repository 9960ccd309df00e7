"""The unvalidated output of a reader: names, index columns and unparsed numbers."""

import reprlib
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from operator import getitem
from typing import Any

import numpy as np
from numpy.typing import NDArray

from verify.errors import InputError
from verify.mdp.integer_arrays import compute_offsets, compute_segment_ids

type Codes = NDArray[np.integer[Any]]

MAX_STATES = 10_000_000
MAX_REACHABLE_STATES = 2_000_000  # the default `max_states` for state exploration, which might not terminate
MAX_TRANSITIONS = 100_000_000
TERMINAL = "terminal"


def check_size(states: int = 0, transitions: int = 0) -> None:
    if states > MAX_STATES:
        raise InputError(f"the model has more than the limit of {MAX_STATES:,} states")
    if transitions > MAX_TRANSITIONS:
        raise InputError(f"the model has more than the limit of {MAX_TRANSITIONS:,} transitions")


def validate_state_limit(max_states: object) -> int:
    if type(max_states) is not int or not 1 <= max_states <= MAX_STATES:
        raise InputError(f"max_states must be a whole number from 1 to {MAX_STATES:,}")
    return max_states


def make_state_limit_error(max_states: int) -> InputError:
    return InputError(f"more than max_states = {max_states:,} states can be reached; bound the model, or raise it")


def create_index_map() -> defaultdict[Any, int]:
    """Return a dictionary that assigns consecutive indices to new keys."""
    return defaultdict(count().__next__)


@dataclass
class NumberColumn:
    """A dictionary-encoded column of numbers, so that each distinct value is parsed once."""

    distinct: Sequence[object]
    codes: Codes

    @staticmethod
    def from_values(values: Sequence[object]) -> NumberColumn:
        collector = NumberCollector()
        collector.add_values(values)
        return collector.to_column()

    @staticmethod
    def from_array(values: NDArray[Any]) -> NumberColumn:
        if values.dtype == object:
            return NumberColumn.from_values(values.tolist())
        if values.dtype == bool:
            values = values.view(np.uint8)
        distinct = np.unique(values)
        # `tolist` would widen a float32, and hide how coarsely it was rounded.
        is_low_precision = values.dtype.kind == "f" and values.dtype != np.float64
        return NumberColumn(
            list(distinct) if is_low_precision else distinct.tolist(), distinct.searchsorted(values).astype(np.int32)
        )

    def pad_with_number(self, number: object, row_count: int) -> NumberColumn:
        padding_codes = np.full(row_count, len(self.distinct), dtype=np.int32)
        return NumberColumn([*self.distinct, number], np.concatenate([self.codes, padding_codes]))


class NumberCollector:
    """Each type has its own index: True equals 1, and a float equals the Fraction of its binary value."""

    def __init__(self) -> None:
        self._indices: defaultdict[type, defaultdict[object, int]] = defaultdict(partial(defaultdict, count().__next__))
        self._codes = array("i")

    def add_values(self, values: Sequence[object]) -> None:
        indices = map(self._indices.__getitem__, map(type, values))
        try:
            codes = list(map(getitem, indices, values, strict=True))
        except TypeError:
            codes = [self._indices[type(v)][v if is_hashable(v) else reprlib.repr(v)] for v in values]
        self._codes.fromlist(codes)

    def to_column(self) -> NumberColumn:
        by_code = {code: value for index in self._indices.values() for value, code in index.items()}
        return NumberColumn(list(map(by_code.__getitem__, range(len(by_code)))), np.asarray(self._codes))


def is_hashable(value: object) -> bool:
    try:
        hash(value)
    except TypeError:
        return False
    return True


@dataclass(frozen=True)
class Goal:
    """A reachability objective. The conditions are in the syntax of verify.formats.symbolic.conditions."""

    target: str
    objective: str | None = None  # "probability" or "reward"; by default "reward" if the model has rewards
    constraint: str = "true"  # for a probability, the condition that must hold until `target` does
    property_name: str | None = None  # of the JANI property that defines the goal


@dataclass
class RawModel:
    """A choice is a state with an action; an entry is one outcome of a choice.

    Both may come in any order. Entries of a choice with the same target add up. A state with no choice is terminal.
    """

    states: Sequence[str]
    actions: Sequence[str]
    state: Codes  # per choice
    action: Codes  # per choice
    choice: Codes  # per entry
    target: Codes  # per entry
    probability: NumberColumn  # per entry
    reward: NumberColumn  # per choice, or per entry
    reward_per_entry: bool = False
    costs: bool = False  # `reward` holds costs to minimise
    discount: object = None
    variables: Mapping[str, Sequence[object]] = field(default_factory=dict)
    start: object = None  # `start`, `blocks` and `weights` use state names; see verify.formats.named
    blocks: object = None
    weights: object = None
    notes: Sequence[str] = ()
    objects: Sequence[object] | None = None  # the user's own Python states, without an added terminal one
    # Per terminated entry, the next state that the source names; None if that is not a state of the model.
    terminated_successors: Mapping[int, int | None] = field(default_factory=dict)
    has_rewards: bool = True  # otherwise `reward` is 0, and the model needs a goal
    goal: Goal | None = None  # from a property in the source
    minimize: bool | None = None  # the direction of that property
    definitions: Mapping[str, Sequence[object]] = field(default_factory=dict)  # labels, formulas, constants; per state

    @staticmethod
    def from_transitions(
        states: Sequence[str],
        actions: Sequence[str],
        state: Codes,
        action: Codes,
        target: Codes,
        probability: NumberColumn,
        reward: NumberColumn,
    ) -> RawModel:
        """Build a raw model from a table with one row per entry."""
        key = state.astype(np.int64) * len(actions) + action
        pairs = np.sort(key)
        pairs = pairs[np.diff(pairs, prepend=-1) > 0]
        choice = pairs.searchsorted(key).astype(np.int32)
        state, action = np.divmod(pairs, max(len(actions), 1))
        return RawModel(states, actions, state, action, choice, target, probability, reward, reward_per_entry=True)


def expand_segment_ids(lengths: Any) -> Codes:
    """Return the segment index of each item, for consecutive segments of the given `lengths`."""
    return compute_segment_ids(compute_offsets(np.asarray(lengths, dtype=np.int64))).astype(np.int32)


def choose_terminal_name(states: Sequence[str]) -> str:
    """Return an unused name for the absorbing state that terminated transitions lead to."""
    name, existing_names = TERMINAL, set(states)
    while name in existing_names:
        name += "'"
    return name


def make_index_names(size: int) -> list[str]:
    return list(map(str, range(size)))


def generate_action_names(labels: Sequence[str]) -> Iterator[str]:
    """Within a state, unlabelled choices are #1, #2, ...; choices that share a label are go, go#2, ..."""
    seen: Counter[str] = Counter()
    for label in labels:
        seen[label] += 1
        yield label if label and seen[label] == 1 else f"{label}#{seen[label]}"
