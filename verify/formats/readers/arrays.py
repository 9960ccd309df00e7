"""Transition and reward arrays, as pymdptoolbox and QuantEcon lay them out, in memory or in an `.npz` file."""

import math
from collections.abc import Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from verify.errors import InputError
from verify.formats.named import format_value, to_name
from verify.formats.npz import read_npz
from verify.formats.raw_model import MAX_STATES, Codes, NumberColumn, RawModel, check_size, make_index_names
from verify.formats.readers import has_suffix
from verify.mdp.integer_arrays import get_max_magnitude

DESCRIPTION = "arrays (transitions, rewards), QuantEcon's (R, Q, beta[, s_indices, a_indices]), or an .npz file"
type Array = NDArray[Any]
type Matrices = list[Any]  # per action, a dense or sparse matrix from state to next state
_LAYOUTS = "layout=ASS for (action, state, next state) or layout=SAS for (state, action, next state)"
_TABLE_KEYS = ("state", "action", "next_state", "probability")
_PAIR_KEYS = ("rewards", "transitions", "discount", "s_indices", "a_indices")  # as QuantEcon's DiscreteDP takes them
_EXACT_IN_ANY_FLOAT = 2**11


def is_supported_source(source: object) -> bool:
    return has_suffix(source, ".npz") or (isinstance(source, tuple | list) and len(source) in (2, 3, len(_PAIR_KEYS)))


def read_model(source: Any, *, costs: bool, layout: object = None, states: Any = None, actions: Any = None) -> RawModel:
    arrays = read_npz(source) if isinstance(source, Path) else _name_arrays(source)
    if ("costs" in arrays) == ("rewards" in arrays):
        raise InputError("expected one array named R, for rewards, or else one named costs")
    costs, rewards = costs or "costs" in arrays, arrays.get("costs", arrays.get("rewards"))
    if "s_indices" in arrays or "a_indices" in arrays:
        raw_model = _read_state_action_pairs(arrays, rewards, costs)
    elif "transitions" in arrays:
        raw_model = _read_matrices(arrays["transitions"], rewards, layout or arrays.get("layout"), costs)
    else:
        raw_model = _read_transition_arrays(arrays, np.asarray(rewards))
    raw_model.states = _apply_names(raw_model.states, arrays.get("states") if states is None else states, "states")
    raw_model.actions = _apply_names(
        raw_model.actions, arrays.get("actions") if actions is None else actions, "actions"
    )
    raw_model.costs = costs
    if arrays.get("discount") is not None:
        raw_model.discount = _require_shape(_to_dense_array(np.squeeze(arrays["discount"])), (), "discount")[()]
    if "start" in arrays:
        start = _require_shape(_to_dense_array(arrays["start"]), (len(raw_model.states),), "start")
        raw_model.start = dict(zip(raw_model.states, start, strict=True))
    return raw_model


def _name_arrays(items: Sequence[Any]) -> dict[str, Any]:
    """A tuple with a discount has the arguments of QuantEcon's DiscreteDP, whose indices are None in product form."""
    if len(items) == 2:
        return {"transitions": items[0], "rewards": items[1]}
    key_count = 3 if all(indices is None for indices in items[3:]) else len(_PAIR_KEYS)
    return dict(zip(_PAIR_KEYS[:key_count], items, strict=False), layout="SAS")


def _require_shape(values: Array, shape: tuple[int, ...], name: str) -> Array:
    if values.shape != shape:
        raise InputError(f"{name} has shape {values.shape}, not {shape}")
    return values


def _apply_names(numbers: Any, names: Any, kind: str) -> Any:
    if names is None:
        return numbers
    return list(map(to_name, _require_shape(np.asarray(names, dtype=object), (len(numbers),), kind)))


def _read_transition_arrays(arrays: Mapping[str, Array], rewards: Array) -> RawModel:
    """Read arrays with one item per transition, the compact representation for large models."""
    if not all(name in arrays for name in _TABLE_KEYS):
        raise InputError(f"expected an array named P, or else the columns {', '.join(_TABLE_KEYS)} and reward")
    shape = (arrays["state"].size,)
    state, action, target, probability = (_require_shape(arrays[name], shape, name) for name in _TABLE_KEYS)
    for name in _TABLE_KEYS[:3]:
        if arrays[name].dtype.kind not in "iu" or not arrays[name].size or arrays[name].min() < 0:
            raise InputError(f"{name} must hold integers, numbered from 0")
    size, action_count = int(max(state.max(), target.max())) + 1, int(action.max()) + 1
    check_size(max(size, action_count))
    state, action, target = (column.astype(np.int32, copy=False) for column in (state, action, target))
    numbers = (
        NumberColumn.from_array(_to_dense_array(probability)),
        NumberColumn.from_array(_to_dense_array(_require_shape(rewards, shape, "reward"))),
    )
    return RawModel.from_transitions(
        make_index_names(size), make_index_names(action_count), state, action, target, *numbers
    )


def _read_state_action_pairs(arrays: Mapping[str, Any], rewards: Any, costs: bool) -> RawModel:
    """Read QuantEcon's state-action-pair form, in which each array has one item or row per choice."""
    if not arrays.keys() >= {"transitions", "s_indices", "a_indices"}:
        raise InputError("state-action pairs need the arrays R, Q, s_indices and a_indices")
    matrix = arrays["transitions"] if _is_sparse(arrays["transitions"]) else _to_dense_array(arrays["transitions"])
    if len(matrix.shape) != 2 or 0 in matrix.shape:
        raise InputError(f"Q has shape {matrix.shape}, not (L, S) for L state-action pairs and S states")
    pair_count, size = matrix.shape
    reward = _require_shape(_to_dense_array(rewards), (pair_count,), "R")
    state, action = (_require_shape(_to_dense_array(arrays[key]), (pair_count,), key) for key in _PAIR_KEYS[3:])
    for name, indices, limit in ("s_indices", state, size), ("a_indices", action, MAX_STATES):
        are_integers = all(kind is not bool and issubclass(kind, Integral) for kind in _get_item_types(indices))
        if not (are_integers and indices.min() >= 0 and indices.max() < limit):
            raise InputError(f"{name} must hold integers from 0 to {limit - 1:,}")
    check_size(size)
    enabled = reward != (math.inf if costs else -math.inf)
    state, action = state[enabled].astype(np.int32), action[enabled].astype(np.int32)
    if not (choice_counts := np.bincount(state, minlength=size)).all():
        raise InputError(f"state {choice_counts.argmin()} has no available action in s_indices")
    row, target, probability = _get_nonzero_entries(matrix)
    selection, choice = enabled[row], np.cumsum(enabled, dtype=np.int32) - 1
    names = make_index_names(size), make_index_names(int(action.max()) + 1)
    numbers = NumberColumn.from_array(probability[selection]), NumberColumn.from_array(reward[enabled])
    return RawModel(*names, state, action, choice[row[selection]], target[selection], *numbers)


def _get_item_types(array: Array) -> set[type]:
    return set(map(type, array.ravel().tolist())) if array.dtype == object else {array.dtype.type}


def _is_sparse(matrix: object) -> bool:
    return hasattr(matrix, "tocoo")


def _has_sparse_matrices(value: Any) -> bool:
    is_sequence = isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim == 1)
    return is_sequence and len(value) > 0 and _is_sparse(value[0])


def _to_dense_array(value: Any) -> Array:
    if _is_sparse(value):
        check_size(transitions=math.prod(value.shape))
        value = value.toarray()
    if isinstance(value, np.ndarray) and value.dtype == object and value.ndim == 1:
        value = list(value)
    dtypes = {getattr(item, "dtype", None) for item in value} if isinstance(value, list | tuple) else set()
    if len(dtypes) > 1:
        value = [_to_object_array(item) if isinstance(item, np.ndarray) else item for item in value]
    try:
        # Lists keep dtype object so that NumPy does not round fractions or large integers to floats.
        array = np.asarray(value, dtype=object if len(dtypes) > 1 or None in dtypes else None)
    except ValueError:
        raise InputError("an array's rows differ in length") from None
    if array.dtype.kind not in "biufOU" or np.ma.is_masked(value):
        raise InputError(f"expected a plain array of real numbers, not of {array.dtype} in a {type(value).__name__}")
    if any(issubclass(kind, np.ndarray | list) or _is_sparse(kind) for kind in _get_item_types(array)):
        raise InputError("an array's rows differ in length, or it holds arrays in place of numbers")
    return array.astype(object) if array.dtype.kind == "U" else array


def _to_object_array(array: Array) -> Array:
    """Convert `array` to dtype object without widening float32 items, whose precision sets the tolerance."""
    return np.fromiter(array.flat, object, array.size).reshape(array.shape)


def _concatenate_arrays(arrays: Sequence[Array]) -> Array:
    """Concatenate `arrays` without changing any value through type promotion."""
    concatenated = np.concatenate(arrays)
    promoted_parts = (part for part in arrays if part.dtype != concatenated.dtype and part.size)
    if any(part.dtype.kind == "f" or get_max_magnitude(part) > _EXACT_IN_ANY_FLOAT for part in promoted_parts):
        return np.concatenate(list(map(_to_object_array, arrays)))
    return concatenated


def _is_action_first(shape: tuple[int, ...], layout: object) -> bool:
    if len(shape) != 3 or 0 in shape or shape[2] not in shape[:2]:
        raise InputError(
            f"the transitions have shape {shape}, not (A, S, S) or (S, A, S) for S states and A actions; "
            "in a pair they come before the rewards, and in QuantEcon's (R, Q, beta) after them"
        )
    if layout is None:
        if shape[0] == shape[1] > 1:
            raise InputError(f"the shape {shape} cannot tell states from actions; give the option {_LAYOUTS}")
        return shape[1] == shape[2]
    letters = "".join(filter(str.isalpha, str(layout))).upper()
    if (action_first := {"ASS": True, "PYMDPTOOLBOX": True, "SAS": False, "QUANTECON": False}.get(letters)) is None:
        raise InputError(f"unknown layout {format_value(layout)}; give {_LAYOUTS}")
    if shape[action_first] != shape[2]:
        raise InputError(f"the transitions have shape {shape}, which does not fit the layout {letters}")
    return action_first


def _split_by_action(array: Array, action_first: bool) -> Matrices:
    return list(array if action_first else array.swapaxes(0, 1))


def _validate_sparse_matrices(value: Any) -> Matrices:
    size = value[0].shape[0]
    if not all(_is_sparse(matrix) and matrix.shape == (size, size) for matrix in value):
        raise InputError("sparse matrices, one for each action, must all be square and of one size")
    check_size(size, size * len(value))
    return list(value)


def _read_matrices(transitions: Any, rewards: Any, layout: object, costs: bool) -> RawModel:
    if _has_sparse_matrices(transitions):
        matrices, action_first = _validate_sparse_matrices(transitions), True
    else:
        transitions = _to_dense_array(transitions)
        action_first = _is_action_first(transitions.shape, layout)
        matrices = _split_by_action(transitions, action_first)
    size, action_count = matrices[0].shape[0], len(matrices)
    entries = [_get_nonzero_entries(matrix) for matrix in matrices]
    choice = np.concatenate([row * np.int64(action_count) + action for action, (row, _, _) in enumerate(entries)])
    target, probability = (
        np.concatenate([nonzero[1] for nonzero in entries]),
        _concatenate_arrays([nonzero[2] for nonzero in entries]),
    )
    disabled_reward = math.inf if costs else -math.inf
    table = _read_reward_table(rewards, size, action_count, action_first)
    if per_entry := isinstance(table, list):
        reward = _concatenate_arrays(
            [_get_matrix_values(matrix, *nonzero[:2]) for matrix, nonzero in zip(table, entries, strict=True)]
        )
        enabled = np.stack([_find_rows_differing_from(matrix, disabled_reward) for matrix in table], axis=1).ravel()
        enabled[choice[reward == disabled_reward]] = False
    else:
        reward = np.ravel(table)
        enabled = reward != disabled_reward
    if not (has_enabled_action := enabled.reshape(size, action_count).any(axis=1)).all():
        raise InputError(
            f"state {has_enabled_action.argmin()} has no available action: every reward or cost is {disabled_reward}"
        )
    selection = slice(None) if enabled.all() else enabled[choice]
    state, action = np.divmod(np.flatnonzero(enabled), action_count)
    choice = (np.cumsum(enabled, dtype=np.int32) - 1)[choice[selection]]
    numbers = (
        NumberColumn.from_array(probability[selection]),
        NumberColumn.from_array(reward[selection if per_entry else enabled]),
    )
    return RawModel(
        make_index_names(size),
        make_index_names(action_count),
        state,
        action,
        choice,
        target[selection],
        *numbers,
        per_entry,
    )


def _get_nonzero_entries(matrix: Any) -> tuple[Codes, Codes, Array]:
    if _is_sparse(matrix):
        coo_matrix = matrix.tocoo()
        selection = _to_dense_array(coo_matrix.data) != 0
        return coo_matrix.row[selection], coo_matrix.col[selection], coo_matrix.data[selection]
    row, column = np.divmod(np.flatnonzero(matrix != 0), matrix.shape[1])  # several times faster than np.nonzero
    return row, column, matrix[row, column]


def _get_matrix_values(matrix: Any, row: Codes, column: Codes) -> Array:
    if _is_sparse(matrix):
        return np.asarray(matrix.tocsr()[row, column]).ravel() if len(row) else np.empty(0, matrix.dtype)
    return np.asarray(matrix[row, column])


def _find_rows_differing_from(matrix: Any, value: float) -> Array:
    return np.ones(matrix.shape[0], np.bool_) if _is_sparse(matrix) else np.asarray((matrix != value).any(axis=1))


def _read_reward_table(rewards: Any, size: int, action_count: int, action_first: bool) -> Array | Matrices:
    """Return the rewards as a (state, action) array, or as one matrix per action."""
    if _has_sparse_matrices(rewards):
        if len(rewards) != action_count or rewards[0].shape != (size, size):
            raise InputError(f"expected {action_count} reward matrices of shape {(size, size)}")
        return _validate_sparse_matrices(rewards)
    table: Array = _to_dense_array(rewards)
    full_shape = (action_count, size, size) if action_first else (size, action_count, size)
    if table.shape == full_shape:
        return _split_by_action(table, action_first)
    if table.shape == (size, action_count):
        return table
    if table.shape == (action_count, size):
        return table.T
    if table.shape == (size,):
        return np.broadcast_to(table[:, None], (size, action_count))
    raise InputError(f"the rewards have shape {table.shape}, not {(size, action_count)}, {(size,)} or {full_shape}")
