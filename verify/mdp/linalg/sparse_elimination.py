"""Exact solution of a large linear system in fractions, one strongly connected component at a time."""

from collections import defaultdict
from heapq import heapify, heappop, heappush
from itertools import pairwise

import numpy as np

from verify.core.markov.graph import find_strong_components
from verify.core.numbers.rationals import ONE, ZERO, Rational, mpq
from verify.mdp.linalg.equations import Equations, ValueVector
from verify.mdp.linalg.float_system import FloatSystem
from verify.mdp.linalg.memory_estimate import compute_log2
from verify.mdp.progress import report_progress

_CONSTANT_COLUMN = -1  # the key of a row's constant term
_MAX_ENTRIES_PER_STATE = 8  # each entry costs a sum of long fractions
_LONG_DENOMINATOR_BITS = 8000  # bits of a common denominator
_Row = dict[int, Rational]  # a state's value, as a combination of unknown values and a constant


def is_elimination_cheap(system: FloatSystem) -> bool:
    """Predict whether elimination is faster than iterative refinement, whose cost grows with the common denominator."""
    rows, component = system.equations, system.component
    source = rows.broadcast_to_entries(rows.state)
    is_internal = (component[source] == component[rows.target]) & (source != rows.target)
    sizes = np.bincount(component)
    cyclic_sizes = np.minimum(sizes, np.bincount(component[source], is_internal) - sizes + 1)  # 1 for a plain cycle
    # Adding two large fractions costs about as much as iterative refinement spends per state.
    if (cyclic_sizes**3).sum() <= 64 * system.size and np.count_nonzero(source != rows.target) <= 1.5 * system.size:
        return True
    # Otherwise it is faster if components are independent, so each denominator is far below the common one.
    has_small_components = 10 * (cyclic_sizes**4).sum() <= system.size**3
    common_bits = compute_log2(rows.scale).sum()
    return bool(
        has_small_components
        and len(rows.target) <= _MAX_ENTRIES_PER_STATE * system.size
        and common_bits > _LONG_DENOMINATOR_BITS
        and 16 * system.denominator_bits.max() <= common_bits
    )


def solve_by_components(rows: Equations) -> ValueVector:
    spans = [slice(*span) for span in pairwise(rows.first_entry.tolist())]
    targets = rows.target.tolist()
    coefficients = list(map(mpq, rows.weight.tolist(), rows.broadcast_to_entries(rows.scale).tolist(), strict=False))
    rewards = list(map(mpq, rows.reward_numerator.tolist(), rows.reward_denominator.tolist(), strict=False))
    values: dict[int, Rational] = {}

    def build_row(state: int) -> _Row:
        """Build the row of `state`. Known values are substituted last, because they are the large numbers."""
        row = {_CONSTANT_COLUMN: rewards[state]}
        for target, coefficient in zip(targets[spans[state]], coefficients[spans[state]], strict=True):
            _add_term(row, target, coefficient)
        row = _eliminate_self_loop(row, state)
        for target in [target for target in row if target in values]:
            _add_term(row, _CONSTANT_COLUMN, row.pop(target) * values[target])
        return row

    for component_index, component in enumerate(find_strong_components([targets[span] for span in spans])):
        if not component_index % 256:
            report_progress(f"exact values: {len(values):,} of {len(rows):,} states")
        if len(component) == 1:
            values[component[0]] = build_row(component[0])[_CONSTANT_COLUMN]
            continue
        for state, row in reversed(_triangularize_rows({state: build_row(state) for state in component})):
            constant = row.pop(_CONSTANT_COLUMN)
            values[state] = sum((coefficient * values[target] for target, coefficient in row.items()), constant)
    return ValueVector.from_fractions([values[state] for state in range(len(rows))])


def _add_term(row: _Row, key: int, term: Rational) -> None:
    row[key] = existing + term if (existing := row.get(key, ZERO)) else term


def _eliminate_self_loop(row: _Row, state: int) -> _Row:
    if state not in row:
        return row
    exit_probability = ONE - row.pop(state)
    return {key: term / exit_probability for key, term in row.items()}


def _triangularize_rows(rows: dict[int, _Row]) -> list[tuple[int, _Row]]:
    """Eliminate states in order of least fill-in. Each returned row refers only to later states."""
    dependents: dict[int, set[int]] = defaultdict(set)
    for state, row in rows.items():
        for key in row:
            dependents[key].add(state)

    def estimate_fill_in(state: int) -> int:
        return len(rows[state]) * len(dependents[state])

    queue = [(estimate_fill_in(state), state) for state in rows]
    heapify(queue)
    eliminated = []
    while queue:
        queued_fill_in, state = heappop(queue)
        if estimate_fill_in(state) > queued_fill_in:
            heappush(queue, (estimate_fill_in(state), state))
            continue
        if not len(rows) % 16:
            report_progress(f"exact values: {len(rows):,} states of a component left")
        row = _eliminate_self_loop(rows.pop(state), state)
        eliminated.append((state, row))
        for dependent in dependents.pop(state) - {state}:
            coefficient = rows[dependent].pop(state)
            for key, term in row.items():
                _add_term(rows[dependent], key, coefficient * term)
                dependents[key].add(dependent)
        for key in row:
            dependents[key].discard(state)
    return eliminated
