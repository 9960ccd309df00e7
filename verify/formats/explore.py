"""Build a model from a step function by breadth-first search of the reachable states."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import fields, is_dataclass
from functools import cache
from numbers import Real
from typing import Any

import numpy as np

from verify.errors import InputError
from verify.formats.named import format_value
from verify.formats.raw_model import (
    MAX_STATES,
    NumberColumn,
    RawModel,
    check_size,
    choose_terminal_name,
    create_index_map,
    expand_segment_ids,
    is_hashable,
    make_state_limit_error,
    validate_state_limit,
)
from verify.mdp.progress import report_progress

type StepFunction = Callable[[Any, Any], Iterable[Sequence[Any]]]
type VariableExtractor = Callable[[Any], Mapping[str, object]]
_TERMINAL_INDEX = -1  # placeholder for the added terminal state, which is numbered after the search
_OUTCOME_FORMAT = "(probability, next state, reward) or (probability, next state, reward, terminated)"
# The usual types come first, since checking an abstract class takes longer than recording an outcome.
_ITERABLE_TYPES, _OUTCOME_TYPES, _REAL_TYPES = (list, tuple, Iterable), (tuple, list), (float, int, Real)


def get_named_fields(state: Any) -> Mapping[str, object]:
    """The variables of a named tuple or a dataclass; those of a plain tuple are x0, x1 and so on."""
    if is_dataclass(state):
        return {field.name: getattr(state, field.name) for field in fields(state)}
    if isinstance(state, tuple):
        return dict(zip(getattr(state, "_fields", None) or _make_field_names(len(state)), state, strict=True))
    return {}


@cache
def _make_field_names(count: int) -> list[str]:
    return [f"x{index}" for index in range(count)]


def explore_states(
    step: StepFunction,
    roots: Iterable[Hashable],
    actions: Callable[[Any], Iterable[Hashable]],
    name: Callable[[Any], object] = str,
    variables: VariableExtractor = get_named_fields,
    max_states: int = MAX_STATES,
    keep_objects: bool = False,
) -> RawModel:
    """Number the states in discovery order, `roots` first. An action with no outcomes is disabled."""
    explorer = _StateExplorer(validate_state_limit(max_states))
    for root in roots:
        explorer.register_state(root)
    action_index, choices = create_index_map(), list[int]()
    for index, state in enumerate(explorer.states):  # the list grows during iteration
        for action in actions(state):
            try:
                if (length := explorer.record_outcomes(step(state, action))) is not None:
                    choices += index, action_index[_require_hashable_value(action)], length
            except _BadStepError as error:
                raise InputError(f"state {format_value(state)}, action {format_value(action)}: {error}") from None
        if index % 10_000 == 0:
            check_size(transitions=len(explorer.targets))
            report_progress(f"exploring the model: {len(explorer.states):,} states")
    names, target = [str(name(state)) for state in explorer.states], np.array(explorer.targets, dtype=np.int32)
    state_variables = list(map(variables, explorer.states))
    if (is_terminated := target == _TERMINAL_INDEX).any():
        target[is_terminated] = len(names)
        names.append(choose_terminal_name(names))
        state_variables.append({})
    sources, action_indices, lengths = np.array(choices, dtype=np.int32).reshape(-1, 3).T
    numbers = NumberColumn.from_values(explorer.probabilities), NumberColumn.from_values(explorer.rewards)
    raw_model = RawModel(
        names,
        list(map(str, action_index)),
        sources,
        action_indices,
        expand_segment_ids(lengths),
        target,
        *numbers,
        True,
    )
    raw_model.variables, raw_model.objects = (
        _build_variable_columns(state_variables),
        explorer.states if keep_objects else None,
    )
    raw_model.terminated_successors = explorer.index_terminated_successors()
    return raw_model


class _BadStepError(InputError):
    """An invalid step result. The caller adds the state and action to the message."""


class _StateExplorer:
    def __init__(self, max_states: int) -> None:
        self.states: list[Hashable] = []
        self.probabilities: list[object] = []
        self.targets: list[int] = []
        self.rewards: list[object] = []
        self._index: dict[Hashable, int] = {}
        self._terminated_successors: dict[int, object] = {}
        self._max_states = max_states

    def register_state(self, state: Any) -> int:
        try:
            return self._index[state]
        except KeyError, TypeError:
            self._index[_require_hashable_value(state)] = index = len(self.states)
        if index >= self._max_states:
            raise make_state_limit_error(self._max_states)
        self.states.append(state)
        return index

    def index_terminated_successors(self) -> dict[int, int | None]:
        successors = self._terminated_successors.items()
        return {entry: self._index.get(state) if is_hashable(state) else None for entry, state in successors}

    def record_outcomes(self, outcomes: object) -> int | None:
        """Record the `outcomes` of one choice. Return the number recorded, or None if there are none."""
        if not isinstance(outcomes, _ITERABLE_TYPES):
            raise _BadStepError(f"expected a list of outcomes, each {_OUTCOME_FORMAT}, not {format_value(outcomes)}")
        targets, initial_count, outcome = self.targets, len(self.targets), None
        for outcome in outcomes:
            length = len(outcome) if isinstance(outcome, _OUTCOME_TYPES) else 0
            if length == 3:
                (probability, target, reward), terminated = outcome, False
            elif length == 4:
                probability, target, reward, terminated = outcome
            else:
                raise _BadStepError(
                    f"expected a list of outcomes, each {_OUTCOME_FORMAT}, but one is {format_value(outcome)}"
                )
            if isinstance(probability, _REAL_TYPES) and probability == 0:  # its target may be outside the model
                continue
            if terminated not in (False, True):
                raise _BadStepError(f"terminated must be true or false, not {format_value(terminated)}")
            if terminated:
                self._terminated_successors[len(targets)] = target
            targets.append(_TERMINAL_INDEX if terminated else self.register_state(target))
            self.probabilities.append(probability)
            self.rewards.append(reward)
        return None if outcome is None else len(targets) - initial_count


def _require_hashable_value(value: object) -> Hashable:
    if not is_hashable(value):
        raise _BadStepError(f"states and actions must be hashable, as tuples are; {format_value(value)} is not")
    return value


def _build_variable_columns(state_variables: Sequence[Mapping[str, object]]) -> dict[str, list[object]]:
    names = dict.fromkeys(name for values in state_variables for name in values)
    return {str(name): [_to_json_value(values.get(name)) for values in state_variables] for name in names}


def _to_json_value(value: object) -> object:
    """Convert `value` to a JSON scalar, falling back to its `repr`."""
    if type(value) is int:
        return value
    value = value.item() if isinstance(value, np.generic) else value
    is_json_value = value is None or isinstance(value, str | int) or (isinstance(value, float) and np.isfinite(value))
    return value if is_json_value else repr(value)
