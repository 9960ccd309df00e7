"""The JSON model file, as a path, as bytes, or already parsed into a dictionary."""

from array import array
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from math import isfinite
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec import UNSET, Raw

from verify.core.numbers.rationals import UnquotedNumber, to_rational
from verify.errors import InputError
from verify.formats.json_text import check_keys, parse_json
from verify.formats.named import build_name_index, format_value, get_state_index, to_name
from verify.formats.raw_model import NumberCollector, RawModel, check_size, expand_segment_ids
from verify.formats.readers import has_suffix

DESCRIPTION = "a model file (.json) or its dictionary"
FORMAT_VERSION = 1
_REQUIRED_KEYS = ("states", "actions", "choices")
_OPTIONAL_KEYS = (
    "format",
    "discount",
    "blocks",
    "weights",
    "variables",
    "start",
    "note",
    "members",
    "claim",
    "evidence",
)
_CHOICE_BATCH_SIZE = 1_000
_MAPPING_TYPES = dict, Mapping  # checking the abstract class is slow


class _Choice(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    state: Any
    action: Any
    next: dict[Any, Any]
    reward: Any = UNSET
    cost: Any = UNSET


_DECODER = msgspec.json.Decoder(list[_Choice], float_hook=UnquotedNumber)


def is_supported_source(source: object) -> bool:
    # A pipe, such as /dev/stdin, has no suffix.
    return has_suffix(source, ".json", "") or isinstance(source, bytes | Mapping)


def read_model(source: Path | bytes | Mapping[str, Any]) -> RawModel:
    document = source.read_bytes() if isinstance(source, Path) else source
    if isinstance(document, bytes):
        document = _parse_top_level(document.removeprefix(BOM_UTF8))
    _check_top_level(document)
    states, actions = _read_names(document, "states"), _read_names(document, "actions")
    check_size(states=len(states))
    index = build_name_index(states, "state")
    raw_model = _read_choices(_get_list(document, "choices"), index, build_name_index(actions, "action"))
    raw_model.variables = _read_variables(document.get("variables", {}), index)
    raw_model.discount, raw_model.start = document.get("discount"), document.get("start")
    raw_model.blocks, raw_model.weights = document.get("blocks"), document.get("weights")
    return raw_model


def _parse_top_level(data: bytes) -> Any:
    """The document with its choices still as bytes, since parsing millions of them at once takes gigabytes.

    msgspec lets a repeated key pass. Each key has a colon, so its result is used only if the counts match. Otherwise,
    and for any error, the strict parser decides, and reports the location.
    """
    with suppress(msgspec.DecodeError, RecursionError, UnicodeDecodeError):
        parts = msgspec.json.decode(data, type=dict[str, Raw])
        colon_count = sum(1 + np.count_nonzero(np.frombuffer(part, np.uint8) == ord(":")) for part in parts.values())
        if colon_count == data.count(b":"):
            return {
                key: msgspec.json.decode(part, type=list[Raw]) if key == "choices" else parse_json(bytes(part))
                for key, part in parts.items()
            }
    return parse_json(data)


def _check_top_level(document: object) -> None:
    if not isinstance(document, Mapping):
        raise InputError(
            f"a model file holds one object with states, actions and choices, not {format_value(document)}"
        )
    if to_rational(version := document.get("format", FORMAT_VERSION), "format") != FORMAT_VERSION:
        raise InputError(f"format {format_value(version)} is not known; this release reads format {FORMAT_VERSION}")
    check_keys(document, _REQUIRED_KEYS + _OPTIONAL_KEYS)
    for key in _REQUIRED_KEYS:
        if key not in document:
            raise InputError(f"the key {key!r} is missing")


def _get_list(document: Mapping[str, Any], key: str) -> Sequence[Any]:
    if not isinstance(items := document[key], list | tuple | range) or isinstance(items, UnquotedNumber):
        raise InputError(f"{key} must be a list, not {format_value(items)}")
    return items


def _read_names(document: Mapping[str, Any], key: str) -> list[str]:
    names = _get_list(document, key)
    try:
        return list(map(to_name, names))
    except InputError as error:
        raise InputError(f"{key}: {error}") from None


def _decode_choice_batches(choices: Sequence[Any]) -> Iterator[list[_Choice]]:
    for offset in range(0, len(choices), _CHOICE_BATCH_SIZE):
        batch = choices[offset : offset + _CHOICE_BATCH_SIZE]
        if isinstance(batch[0], Raw):
            text = b"[%s]" % b",".join(batch)
            with suppress(msgspec.DecodeError, RecursionError, UnicodeDecodeError):
                decoded = _DECODER.decode(text)
                key_count = sum(3 + len(c.next) + (c.reward is not UNSET) + (c.cost is not UNSET) for c in decoded)
                if key_count == text.count(b":"):
                    yield decoded
                    continue
            batch = parse_json(text)
        yield [_parse_choice(item, number) for number, item in enumerate(batch, offset + 1)]


def _parse_choice(item: object, choice_number: int) -> _Choice:
    try:
        if not isinstance(item, _MAPPING_TYPES):
            raise InputError(f"expected an object with state, action, reward and next, not {format_value(item)}")
        check_keys(item, _Choice.__struct_fields__)
        for key in "state", "action", "next":
            if key not in item:
                raise InputError(f"the key {key!r} is missing")
        if not isinstance(item["next"], _MAPPING_TYPES):
            raise InputError(f"next must map states to probabilities, not {format_value(item['next'])}")
    except InputError as error:
        raise InputError(f"choice {choice_number}: {error}") from None
    return _Choice(**item)


def _read_choices(choices: Sequence[Any], states: Mapping[str, int], actions: Mapping[str, int]) -> RawModel:
    state, action, length, target = array("i"), array("i"), array("i"), array("i")
    probability, reward, costs = NumberCollector(), NumberCollector(), None
    for batch in _decode_choice_batches(choices):
        costs = batch[0].cost is not UNSET if costs is None else costs
        reward.add_values(_get_rewards(batch, costs))
        rows = [choice.next for choice in batch]
        try:
            index_columns = (
                _look_up_indices([choice.state for choice in batch], states),
                _look_up_indices([choice.action for choice in batch], actions),
                _look_up_indices(list(chain.from_iterable(rows)), states),
            )
        except KeyError, InputError:
            raise InputError(next(_find_unknown_names(batch, states, actions))) from None
        for column, indices in zip(
            (state, action, target, length), (*index_columns, list(map(len, rows))), strict=True
        ):
            column.fromlist(indices)
        probability.add_values([number for row in rows for number in row.values()])
    if not state:
        raise InputError("the model is empty: it has no choices")
    columns = np.asarray(state), np.asarray(action), expand_segment_ids(length), np.asarray(target)
    return RawModel(
        list(states), list(actions), *columns, probability.to_column(), reward.to_column(), costs=bool(costs)
    )


def _format_choice_location(choice: _Choice) -> str:
    return f"state {format_value(choice.state)}, action {format_value(choice.action)}"


def _get_rewards(batch: Sequence[_Choice], costs: bool) -> list[object]:
    for choice in batch:
        if (choice.cost is UNSET) == costs or (choice.reward is UNSET) != costs:
            raise InputError(
                f"{_format_choice_location(choice)}: give every choice a reward, or else give every choice a cost"
            )
    return [choice.cost if costs else choice.reward for choice in batch]


def _look_up_indices(names: Sequence[Any], index: Mapping[str, int]) -> list[int]:
    try:
        return list(map(index.__getitem__, names))
    except KeyError, TypeError:
        return [index[to_name(name)] for name in names]


def _find_unknown_names(
    batch: Iterable[_Choice], states: Mapping[str, int], actions: Mapping[str, int]
) -> Iterator[str]:
    for choice in batch:
        targets = [("next state", name, states) for name in choice.next]
        for kind, name, index in ("state", choice.state, states), ("action", choice.action, actions), *targets:
            with suppress(InputError):
                if to_name(name) in index:
                    continue
            yield f"{_format_choice_location(choice)}: unknown {kind} {format_value(name)}"


def _read_variables(variables: object, index: Mapping[str, int]) -> dict[str, list[object]]:
    if not isinstance(variables, Mapping):
        raise InputError(f"variables must map each variable's name to its values, not {format_value(variables)}")
    return {
        to_name(name): _read_variable_values(values, index, f"variable {format_value(name)}")
        for name, values in variables.items()
    }


def _read_variable_values(values: object, index: Mapping[str, int], location: str) -> list[object]:
    if isinstance(values, Mapping):
        by_state = {get_state_index(name, index, location): value for name, value in values.items()}
        for name, state in index.items():
            if state not in by_state:
                raise InputError(f"{location}: state {format_value(name)} has no value")
        values = [by_state[state] for state in range(len(index))]
    if not isinstance(values, list | tuple | range) or isinstance(values, UnquotedNumber):
        raise InputError(
            f"{location} must list a value for each state, or map states to values, not {format_value(values)}"
        )
    return [value if type(value) is int else _read_variable_value(value, location) for value in values]


def _read_variable_value(value: object, location: str) -> object:
    if isinstance(value, UnquotedNumber):
        value = float(value.text)
    elif isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | int) or (isinstance(value, float) and isfinite(value)):
        return value
    raise InputError(f"{location}: a value is text, a finite number, true, false or null, not {format_value(value)}")
