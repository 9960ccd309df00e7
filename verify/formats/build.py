"""Validate a `RawModel` and convert it to an `Mdp`. All per-transition work is vectorized."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from math import ceil, log2
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from verify.core.numbers.rationals import MAX_LENGTH, ParsedNumber, Rational, mpq, read_number
from verify.errors import InputError
from verify.formats.decimal_columns import read_decimals
from verify.formats.named import (
    apply_partition,
    apply_start_distribution,
    build_name_index,
    format_number,
    format_value,
    is_within_rounding_error,
)
from verify.formats.raw_model import Codes, NumberColumn, RawModel, check_size
from verify.mdp.integer_arrays import (
    Indices,
    Integers,
    compute_bounded_lcm,
    compute_offsets,
    get_max_magnitude,
    multiply_integers,
    narrow_dtype,
    reduce_fraction_arrays,
    select_segments,
    sum_segments,
    to_common_denominators,
    to_integer_array,
)
from verify.mdp.model import Mdp
from verify.mdp.sparse import SparseModel

_ENTRY_BATCH_SIZE = 100_000
_MIN_VECTORIZED_COUNT = 200  # distinct numbers; with fewer, the overhead of the NumPy calls dominates
_DENOMINATOR_BITS = ceil(MAX_LENGTH * log2(10))


def build_mdp(raw_model: RawModel) -> Mdp:
    notes = list(raw_model.notes)
    _check_names(raw_model)
    discount = read_discount(raw_model.discount, notes)
    _add_terminal_loops(raw_model)
    sparse = _build_sparse_model(raw_model, notes)
    mdp = Mdp(
        raw_model.states, raw_model.actions, discount, sparse, variables=raw_model.variables, costs=raw_model.costs
    )
    mdp = replace(mdp, notes=tuple(notes), objects=raw_model.objects)
    if raw_model.start is not None:
        mdp = apply_start_distribution(mdp, raw_model.start)
    if raw_model.blocks is not None:
        return apply_partition(mdp, raw_model.blocks, raw_model.weights)
    if raw_model.weights is not None:
        raise InputError("weights are given without blocks")
    return mdp


def _check_names(raw_model: RawModel) -> None:
    if not (raw_model.states and raw_model.actions):
        raise InputError(f"the model is empty: it has no {'actions' if raw_model.states else 'states'}")
    check_size(len(raw_model.states), len(raw_model.target))
    for kind, names in (
        ("state", raw_model.states),
        ("action", raw_model.actions),
        ("variable", list(raw_model.variables)),
    ):
        if "" in build_name_index(names, kind):
            raise InputError(f"one {kind} has an empty name")
        try:
            "".join(names).encode()
        except UnicodeEncodeError:
            raise InputError(f"the name of one {kind} is not valid Unicode") from None
    for name, values in raw_model.variables.items():
        if len(values) != len(raw_model.states):
            raise InputError(
                f"variable {format_value(name)} has {len(values)} values for {len(raw_model.states)} states"
            )


def read_discount(number: object, notes: list[str]) -> Rational:
    if number is None:
        raise InputError("the model has no discount; give one, as with --discount 0.95 or discount='19/20'")
    try:
        discount, _, snapped = read_number(number)
    except InputError as error:
        raise InputError(f"discount: {error}") from None
    if not 0 <= discount <= 1:
        raise InputError(f"the discount must be between 0 and 1, not {format_number(discount)}")
    if snapped:
        notes.append(f"The discount {number} is within round-off of {discount}, and was read as that.")
    return discount


@dataclass(frozen=True)
class _ParsedColumn:
    """The numerator, denominator and rounding tolerance of each distinct number in a column."""

    numerator: Integers
    denominator: Integers
    rounding_tolerance: NDArray[Any]

    @staticmethod
    def from_column(
        numbers: NumberColumn, kind: str, format_location: Callable[[int], str], notes: list[str]
    ) -> _ParsedColumn:
        numerators, denominators, tolerances = columns = np.empty((3, len(numbers.distinct)), dtype=object)
        is_pending, snapped = np.ones(len(numbers.distinct), dtype=np.bool_), []
        if len(numbers.distinct) >= _MIN_VECTORIZED_COUNT:
            decimals = read_decimals(numbers.distinct)
            columns[:, decimals.indices] = np.array(decimals[1:], dtype=object)
            is_pending[decimals.indices] = (decimals.numerator < 0) & (kind == "probability")
        for code in np.flatnonzero(is_pending).tolist():
            number = numbers.distinct[code]
            try:
                parsed_number = _read_checked_number(number, kind)
            except InputError as error:
                raise InputError(f"{format_location(int(np.argmax(numbers.codes == code)))}: {kind} {error}") from None
            numerators[code] = int(parsed_number.value.numerator)
            denominators[code] = int(parsed_number.value.denominator)
            tolerances[code] = parsed_number.rounding_tolerance
            if parsed_number.snapped:
                snapped.append(f"{number!s} is {parsed_number.value}")
        if snapped:
            examples = ", ".join(snapped[:3]) + (f", and {len(snapped) - 3:,} more" if len(snapped) > 3 else "")
            notes.append(f"A {kind} within round-off of a simple fraction was read as that fraction: {examples}.")
        return _ParsedColumn(
            to_integer_array(numerators.tolist()), to_integer_array(denominators.tolist()), tolerances.copy()
        )

    def get_fractions(self, codes: Codes) -> tuple[Integers, Integers]:
        return self.numerator[codes], self.denominator[codes]


def _read_checked_number(number: object, kind: str) -> ParsedNumber:
    parsed_number = read_number(number)
    if kind == "probability" and parsed_number.value < 0:
        raise InputError(f"{format_value(number)} is negative")
    return parsed_number


def _build_sparse_model(raw_model: RawModel, notes: list[str]) -> SparseModel:
    def locate_entry(entry: int) -> str:
        target = raw_model.states[raw_model.target[entry]]
        return f"{_format_choice_location(raw_model, raw_model.choice[entry])}, next state {format_value(target)}"

    probability = _ParsedColumn.from_column(raw_model.probability, "probability", locate_entry, notes)
    locate_reward = (
        locate_entry if raw_model.reward_per_entry else lambda choice: _format_choice_location(raw_model, choice)
    )
    reward = _ParsedColumn.from_column(raw_model.reward, "cost" if raw_model.costs else "reward", locate_reward, notes)
    identity, batch_models, rescaled_count = np.arange(len(raw_model.states)), [], 0
    for batch in _iterate_batches(raw_model):
        numerators, denominator = _to_common_denominators(
            raw_model, batch, *probability.get_fractions(raw_model.probability.codes[batch.entries])
        )
        total = sum_segments(numerators, batch.offsets)
        rescaled_count += _check_sums(raw_model, batch, total, denominator, probability.rounding_tolerance)
        positive = numerators > 0
        batch_model = SparseModel(
            np.array([0, len(batch.choices)]),
            raw_model.action[batch.choices].astype(np.int64),
            *_compute_choice_rewards(raw_model, batch, reward, numerators, total),
            total,
            compute_offsets(positive.astype(np.int64))[batch.offsets],
            raw_model.target[batch.entries[positive]].astype(np.int64),
            numerators[positive],
        )
        batch_models.append(batch_model.relabel_targets(identity))  # sorts each row and merges duplicate targets
    if rescaled_count:
        rows = "1 row" if rescaled_count == 1 else f"{rescaled_count:,} rows"
        notes.append(f"In {rows}, the probabilities missed 1 only by rounding, and were divided by their sum.")
    return _concatenate_models(batch_models, compute_offsets(np.bincount(raw_model.state)))


def _format_choice_location(raw_model: RawModel, choice: Any) -> str:
    state, action = raw_model.states[raw_model.state[choice]], raw_model.actions[raw_model.action[choice]]
    return f"state {format_value(state)}, action {format_value(action)}"


def _add_terminal_loops(raw_model: RawModel) -> None:
    """Give each state without choices a zero-reward self-loop for every action."""
    terminal = np.flatnonzero(np.bincount(raw_model.state, minlength=len(raw_model.states)) == 0).astype(np.int32)
    check_size(transitions=len(raw_model.target) + len(terminal) * len(raw_model.actions))
    if len(terminal):
        loops = np.repeat(terminal, len(raw_model.actions))
        loop_indices = np.arange(len(loops), dtype=np.int32)
        raw_model.choice = np.concatenate([raw_model.choice, loop_indices + len(raw_model.state)])
        raw_model.state = np.concatenate([raw_model.state, loops])
        raw_model.action = np.concatenate([raw_model.action, loop_indices % len(raw_model.actions)])
        raw_model.target = np.concatenate([raw_model.target, loops])
        raw_model.probability = raw_model.probability.pad_with_number(1, len(loops))
        raw_model.reward = raw_model.reward.pad_with_number(0, len(loops))


class _Batch(NamedTuple):
    choices: Indices
    entries: Indices
    offsets: Indices  # the index of each choice's first entry, followed by the entry count


def _iterate_batches(raw_model: RawModel) -> Iterator[_Batch]:
    """Yield the choices sorted by state and action, in batches that bound the size of temporary arrays."""
    choices = _sort_choices(raw_model)
    first = compute_offsets(np.bincount(raw_model.choice, minlength=len(choices)))
    if not np.diff(first).all():
        raise InputError(
            f"{_format_choice_location(raw_model, np.diff(first).argmin())}: the probabilities sum to 0, not 1"
        )
    entry_order = np.argsort(raw_model.choice, kind="stable")
    for batch_choices in np.array_split(choices, min(len(choices), len(entry_order) // _ENTRY_BATCH_SIZE + 1)):
        batch_offsets, entries = select_segments(first, batch_choices)
        yield _Batch(batch_choices, entry_order[entries], batch_offsets)


def _sort_choices(raw_model: RawModel) -> Indices:
    key = raw_model.state.astype(np.int64) * len(raw_model.actions) + raw_model.action
    order = np.argsort(key, kind="stable")
    if (repeated := np.diff(key[order]) == 0).any():
        raise InputError(f"{_format_choice_location(raw_model, order[repeated.argmax()])} is listed twice")
    return order


def _to_common_denominators(
    raw_model: RawModel, batch: _Batch, numerator: Integers, denominator: Integers
) -> tuple[Integers, Integers]:
    """Convert each row to a common denominator, whose length is limited to avoid quadratic memory use."""
    max_bit_lengths = np.diff(batch.offsets) * get_max_magnitude(denominator).bit_length()
    for row in np.flatnonzero(max_bit_lengths > _DENOMINATOR_BITS).tolist():
        row_denominators = denominator[batch.offsets[row] : batch.offsets[row + 1]].tolist()
        if compute_bounded_lcm(row_denominators, _DENOMINATOR_BITS) is None:
            location = _format_choice_location(raw_model, batch.choices[row])
            raise InputError(f"{location}: the row's common denominator is over the limit of {MAX_LENGTH:,} digits")
    return to_common_denominators(numerator, denominator, batch.offsets)


def _check_sums(
    raw_model: RawModel, batch: _Batch, total: Integers, denominator: Integers, tolerance: NDArray[Any]
) -> int:
    """Reject rows whose sum differs from 1 by more than `tolerance`; count those that differ by less."""
    invalid_rows = np.flatnonzero(total != denominator)
    if len(invalid_rows):
        row_tolerances = np.add.reduceat(tolerance[raw_model.probability.codes[batch.entries]], batch.offsets[:-1])[
            invalid_rows
        ]
        sums = map(mpq, total[invalid_rows].tolist(), denominator[invalid_rows].tolist(), strict=False)
        for choice, row_sum, row_tolerance in zip(
            batch.choices[invalid_rows].tolist(), sums, row_tolerances, strict=True
        ):
            if not is_within_rounding_error(row_sum, row_tolerance):
                raise InputError(
                    f"{_format_choice_location(raw_model, choice)}: the probabilities sum to "
                    f"{format_number(row_sum)}, not 1"
                )
    return len(invalid_rows)


def _compute_choice_rewards(
    raw_model: RawModel, batch: _Batch, parsed: _ParsedColumn, probability_numerators: Integers, total: Integers
) -> tuple[Integers, Integers]:
    """Return the reward of each choice. Per-entry rewards are weighted by their probabilities."""
    codes = raw_model.reward.codes[batch.entries if raw_model.reward_per_entry else batch.choices]
    if raw_model.reward_per_entry and np.array_equal(
        codes, np.repeat(codes[batch.offsets[:-1]], np.diff(batch.offsets))
    ):
        codes = codes[batch.offsets[:-1]]
    numerator, denominator = parsed.get_fractions(codes)
    if len(codes) > len(batch.choices):
        terms, denominator = _to_common_denominators(
            raw_model, batch, multiply_integers(numerator, probability_numerators), denominator
        )
        numerator, denominator = reduce_fraction_arrays(
            sum_segments(terms, batch.offsets), multiply_integers(denominator, total)
        )
    return narrow_dtype(-numerator if raw_model.costs else numerator), narrow_dtype(denominator)


def _concatenate_models(batch_models: Sequence[SparseModel], first_choice: Indices) -> SparseModel:
    field_names = ("action", "reward_numerator", "reward_denominator", "total", "target", "mass")
    return SparseModel(
        first_choice=first_choice,
        first_entry=compute_offsets(np.concatenate([np.diff(batch_model.first_entry) for batch_model in batch_models])),
        **{name: np.concatenate([getattr(batch_model, name) for batch_model in batch_models]) for name in field_names},
    )
