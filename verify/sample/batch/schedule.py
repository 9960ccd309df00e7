"""The sizes at which the batched search runs next, from the margins of its earlier runs."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import chain, cycle, pairwise
from typing import Any, NamedTuple

import numpy as np

from verify.core.terms.statement import Statement
from verify.core.terms.terms import BaseSort
from verify.logic.instances.conversion import get_primary_mdp
from verify.sample.batch.evolution import INFEASIBLE, MAX_TIE_MARGIN
from verify.sample.batch.symmetry import MIN_PERIOD
from verify.sample.generation.sizes import is_size_allowed, list_step_counts

# (states, actions), with the sizes of most counterexamples first.
_SIZES = [
    (2, 2),
    (3, 1),
    (3, 2),
    (4, 2),
    (1, 4),
    (5, 1),
    (2, 3),
    (5, 2),
    (3, 3),
    (6, 2),
    (8, 1),
    (3, 4),
    (2, 4),
    (4, 3),
    (8, 2),
    (4, 4),
    (5, 4),
    (7, 3),
]
_SYMMETRIC_SIZES = [(4, 4), (5, 2), (3, 4), (6, 1), (4, 2), (5, 4), (3, 3), (6, 2), (5, 1)]
SMALL_GENE_COUNT = 45
_PLATEAU_TOLERANCE, _MAX_PLATEAU_MARGIN = 2e-3, -0.02
_MAX_GROWTH_MARGIN = -0.01  # a run that ends closer to 0 has usually attained the bound
_CLOSE_MARGIN = -0.2  # above it, the next larger sizes may get a run after each other one
_MAX_TASK_COUNT = 4

type Sizes = dict[Any, int]


class Run(NamedTuple):
    sizes: Sizes
    dimensions: tuple[int, int] | None = None  # the states and actions from which they were drawn
    is_symmetric: bool = False


def is_searchable(statement: Statement) -> bool:
    """Whether `statement` has a float evaluation. A quantity that Python computes has none."""
    return bool(statement.variables) and not statement.has_procedures


class Schedule:
    def __init__(self, statement: Statement, rng: np.random.Generator, states: range, max_actions: int) -> None:
        self._statement, self._rng, self._states, self._max_actions = statement, rng, states, max_actions
        self.dimensions = self._list_dimensions(_SIZES)
        self._margins: defaultdict[tuple[int, ...], list[float]] = defaultdict(list)  # of each run, by its sizes
        self._gene_counts: dict[tuple[int, ...], int] = {}

    def iter_runs(self, sweep: int) -> Iterator[Run]:
        """Yield a run per dimension. After sweep 0, three other kinds of run come between those.

        One repeats the most productive dimensions, one enlarges the best sizes so far, and one is symmetric.
        """
        repeated = cycle(self.dimensions[:1] + self.dimensions[2:4] + self.dimensions[:1])
        for index, dimensions in enumerate(list(self.dimensions)):
            if run := self._draw_run(dimensions, sweep):
                yield run
            run = self._draw_run(next(repeated), sweep) if sweep and index % 2 else None
            if run and not self.is_exhausted(run.sizes):
                yield run
            if sweep and (sweep > 1 or index >= 3):
                yield from filter(None, self._iter_extra_runs(index, sweep))

    def record_margin(self, sizes: Sizes, gene_count: int, margin: float) -> None:
        self._margins[key := tuple(sizes.values())].append(margin)
        self._gene_counts[key] = gene_count

    def is_exhausted(self, sizes: Sizes) -> bool:
        """Whether the runs at `sizes` only met ties or, if it is small, twice reached one margin well below 0."""
        margins = sorted(self._margins.get(key := tuple(sizes.values()), ()))
        if len(margins) < 2 or self._gene_counts[key] > SMALL_GENE_COUNT:
            return INFEASIBLE < max(margins, default=0) < MAX_TIE_MARGIN
        return margins[-1] < _MAX_PLATEAU_MARGIN and margins[-1] - margins[-2] < _PLATEAU_TOLERANCE

    def get_best_margin(self) -> float:
        """Return the largest margin at which a run has ended, except those of an attained bound."""
        margins = (max(values) for values in self._margins.values())
        return max((margin for margin in margins if margin < _MAX_GROWTH_MARGIN), default=INFEASIBLE)

    def _draw_run(self, dimensions: tuple[int, int], sweep: int) -> Run | None:
        sizes = self._draw_sizes(*dimensions, sweep)
        return None if sizes is None else Run(sizes, dimensions)

    def _iter_extra_runs(self, index: int, sweep: int) -> Iterator[Run | None]:
        if index % 3 == 0 and (margin := self.get_best_margin()) > MAX_TIE_MARGIN:
            yield self._draw_larger_run(margin, sweep)
        if index % 3 == 1 and (dimensions := next(self._symmetric_dimensions, None)):
            run = self._draw_run(dimensions, sweep)
            yield run and run._replace(is_symmetric=True)
        if (plateau := self._find_rising_plateau()) is not None:
            yield self._draw_larger_run(plateau, sweep, is_minimal=True)

    def _find_rising_plateau(self) -> float | None:
        """Return the best margin that two runs reached, if it is close to 0 and above that of the first sizes."""
        margins = sorted(chain(*self._margins.values()))
        minimum = max(_CLOSE_MARGIN, max(next(iter(self._margins.values()), [0])) + 10 * _PLATEAU_TOLERANCE)
        plateaus = [high for low, high in pairwise(margins) if high - low < _PLATEAU_TOLERANCE]
        return max((margin for margin in plateaus if minimum < margin < _MAX_GROWTH_MARGIN), default=None)

    @cached_property
    def _symmetric_dimensions(self) -> Iterator[tuple[int, int]]:
        has_states = any(sort.kind == "state" for sort in self._statement.sorts)
        return cycle([item for item in self._list_dimensions(_SYMMETRIC_SIZES) if has_states and item[0] >= MIN_PERIOD])

    def _draw_larger_run(self, margin: float, sweep: int, *, is_minimal: bool = False) -> Run | None:
        """Enlarge some of the smallest sizes that reached `margin`, as margins often grow with the sizes.

        With `is_minimal`, each set but those of actions gains one element.
        """
        best = [
            key for key, values in self._margins.items() if any(abs(margin - x) < _PLATEAU_TOLERANCE for x in values)
        ]
        old_sizes = dict(zip(self._statement.sorts, min(best, key=self._gene_counts.__getitem__), strict=True))
        sizes: Sizes = {}
        increment = 1 if is_minimal else int(self._rng.choice([1, 1, 2]))
        for sort, size in old_sizes.items():
            if sort.dependencies:
                sizes[sort] = self._draw_block_count(sort, sizes, sweep)
            else:
                is_action = sort.kind == "action"
                is_enlarged = not is_action if is_minimal else self._rng.random() < (0.5 if is_action else 0.8)
                sizes[sort] = max(size, min(size + increment * is_enlarged, self._get_max_size(sort)))
        return Run(sizes) if is_size_allowed(self._statement, sizes) else None

    def _get_max_size(self, sort: BaseSort) -> int:
        if sort.horizon:
            return max(list_step_counts(self._statement, sort))
        return {"action": self._max_actions, "task": _MAX_TASK_COUNT}.get(sort.kind, self._states[-1])

    def _draw_block_count(self, sort: BaseSort, sizes: Sizes, sweep: int) -> int:
        """Return an upper bound. A low one makes a free partition merge, and leaves fewer genes."""
        partition = sort.dependencies[0]
        element_count = sizes[partition.params[0].sort]
        if partition.support is not None:
            return element_count
        if sweep and element_count > 3 and self._rng.random() < 0.5:
            return (element_count + 1) // 2
        return element_count if sweep % 3 == 2 else min(element_count, 3 + sweep % 3)

    def _draw_step_count(self, sort: BaseSort, state_count: int, sweep: int) -> int:
        """After sweep 0, half of the horizons are the length of a path through all states, a cycle, or two."""
        step_counts = list_step_counts(self._statement, sort)
        size = int(self._rng.choice([state_count, state_count + 1, 2 * state_count + 1])) if sweep else 0
        if max(2, min(step_counts)) <= size <= max(step_counts) and self._rng.random() < 0.5:
            return size
        return int(self._rng.choice([n for n in step_counts if n > 2] or step_counts))

    def _list_dimensions(self, sizes: list[tuple[int, int]]) -> list[tuple[int, int]]:
        """Map each of `sizes` to the nearest dimensions that the limits and the premises allow."""
        if not is_searchable(self._statement):
            return []
        allowed = [
            (state_count, action_count)
            for state_count in self._states
            for action_count in range(1, self._max_actions + 1)
            if self._draw_sizes(state_count, action_count, 0) is not None
        ]
        nearest = [min(allowed, key=lambda d: abs(d[0] - s) + abs(d[1] - a)) for s, a in sizes] if allowed else []
        has_actions = any(sort.kind == "action" for sort in self._statement.sorts)
        return list(dict.fromkeys((s if self._statement.sorts else 1, a if has_actions else 1) for s, a in nearest))

    def _draw_sizes(self, state_count: int, action_count: int, sweep: int) -> Sizes | None:
        """Return a size per sort that satisfies the premises on sizes. That of a sort of blocks is an upper bound."""
        primary, sorts = get_primary_mdp(self._statement), self._statement.sorts
        map_targets = {variable.sort for variable in self._statement.variables if variable.params}
        for attempt in range(12):
            sizes: Sizes = {}
            for sort in sorts:
                if sort.horizon:
                    sizes[sort] = self._draw_step_count(sort, state_count, sweep)
                    continue
                if sort.dependencies:
                    sizes[sort] = self._draw_block_count(sort, sizes, sweep)
                    continue
                size = {"action": action_count, "task": int(self._rng.integers(2, _MAX_TASK_COUNT + bool(sweep)))}.get(
                    sort.kind, state_count
                )
                is_primary = sort in (primary.states, primary.actions) if primary else sort is sorts[0]
                if not is_primary and (attempt or (sweep > 1 and sort.kind != "task" and self._rng.random() < 0.5)):
                    size = int(self._rng.integers(1, (max(size, 5) if attempt else size) + 1))
                elif (
                    not is_primary
                    and sort in map_targets
                    and size > 2
                    and self._rng.random() < (0.6 if sort.kind == "action" else 0.2)
                ):
                    size = (size + 1) // 2  # so that a map merges elements, and can still be onto
                sizes[sort] = size
            if is_size_allowed(self._statement, sizes):
                return sizes
        return None
