"""An island-model evolutionary search at fixed sizes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from verify.core.terms.terms import REAL, Role, Symbol
from verify.sample.batch.constraints import STRICT_MARGIN
from verify.sample.batch.decoder import Decoder
from verify.sample.batch.direct_repair import DecodingModes
from verify.sample.batch.evaluator import Batch
from verify.sample.batch.margin import MIN_GAP, MarginEvaluator
from verify.sample.batch.mutation import ISLAND_SIZE, Mutator, round_genomes
from verify.sample.batch.priors import sample_genomes
from verify.sample.batch.solvers import Array
from verify.sample.generation.draw_order import is_number

INFEASIBLE = -2.0  # an upper bound on the margin of an instance that violates a premise
MAX_TIE_MARGIN = -0.99  # up to this, a margin shows no direction towards a witness
_PRIOR_GENERATIONS = 2
_INEQUALITY_PROJECTION_PERIOD = 4  # generations
_SELECTION_START, _SELECTION_PERIOD = 32, 8  # generations
_TOURNAMENT_SIZE = 8  # islands
_CONVERGED_MARGIN = -2e-4  # an island this close to 0 attains the bound, and no longer explores
_CONVERGING_MARGIN = -5e-3  # the same, if it was this close at the last selection and has not crossed 0 since
# In most runs, if a premise excludes discount 0: the margin usually tends to 0 there, which attracts every island.
_MIN_POSITIVE_DISCOUNT = 0.4
_COLUMN_ATTRIBUTES = (  # the arrays of a population whose last axis is the column
    *("_genomes", "fitness", "_best_margins", "_previous_margins", "_low", "_high", "_grids", "_is_on_grid"),
    *("_ignores_ties", "_has_long_horizon", "_has_pinned_scalar", "_gene_sources"),
)


def _reduce_islands(values: Array) -> Array:
    return np.asarray(values.reshape(-1, ISLAND_SIZE).max(axis=1))


class Generation(NamedTuple):
    genomes: Array
    batch: Batch
    margins: Array  # positive for a candidate witness, and below `INFEASIBLE` if a premise fails
    uses_q_view: Array


class Population:
    """Each child competes with its parent alone, and islands periodically replace worse islands.

    Islands differ in objective and parametrization. Otherwise all converge to a family that attains the bound.
    """

    def __init__(self, decoder: Decoder, width: int, *, is_diverse: bool = True, discount: float | None = None) -> None:
        self.decoder, self.width, self.min_gap, self.generation_count = decoder, width, MIN_GAP, 0
        self._pool = sample_genomes(decoder, _PRIOR_GENERATIONS * width)
        self._mutator: Mutator | None = None
        self._genomes, self.fitness = self._pool[:, :width].copy(), np.full(width, -np.inf)
        self._best_margins, self._previous_margins = np.full((2, width), -1e9)
        self._is_diverse = is_diverse
        self._gene_sources = np.zeros((0, width), int)
        plans, choose = decoder.plan.variables, self._choose_per_island
        tables = [plan for plan in plans if plan.variable.sort is REAL and plan.variable.params]
        numeric = [plan for plan in plans if plan.variable.sort is REAL]
        discrete = [plan for plan in numeric if not all(item.is_continuous for item in plan.constraints)]
        is_discrete = discrete or decoder.plan.goal_value  # an existential statement often asks for an exact tie
        self._grids = choose([0] * (4 if is_discrete else 24) + [1, 1, 2, 3])  # tables are multiples of 1 / grid
        self._is_on_grid, rounds_all = np.zeros((decoder.gene_count, width), bool), choose([True, not discrete])
        for plan in tables:
            self._is_on_grid[decoder.rows[plan.variable]] = rounds_all | (plan in discrete)
        self._has_long_horizon, self._has_pinned_scalar = np.zeros((2, width), bool)
        self._low, self._high = np.empty((2, decoder.gene_count, width))
        for variable, rows in decoder.rows.items():
            self._low[rows], self._high[rows] = low, high = decoder.boxes[variable]
            if variable.role is Role.DISCOUNT:
                if low == STRICT_MARGIN and high > 0.5 and discount is None and decoder.rng.random() < 0.8:
                    low = _MIN_POSITIVE_DISCOUNT
                pinned = self._choose_discounts(variable, discount).clip(low, high)
                self._low[rows], self._high[rows] = np.fmax(pinned, low), np.fmin(pinned, high)
                self._has_long_horizon |= pinned > 0.8
        for plan in numeric:  # a tolerance of 0 attains most bounds, so some islands pin it to its maximum
            if is_number(plan.variable) and np.isfinite(plan.high):
                rows, is_pinned = decoder.rows[plan.variable], choose([False, True])
                self._low[rows] = np.where(is_pinned, self._high[rows], self._low[rows])
                self._has_pinned_scalar |= is_pinned
        has_premises = any(plan.constraints and plan.variable.role is not Role.OFFERS for plan in plans)
        self._ignores_ties = choose([False, is_diverse])
        has_q_view = decoder.q_view_model is not None and sum(p.variable.role is Role.REWARD for p in tables) == 1
        self._modes = DecodingModes(
            uses_q_view=choose([False, False, has_q_view]),
            is_relaxed=choose([False] * 4 + [is_diverse and has_premises]),
            has_relative_discounts=choose([False, discount is None]),
        )
        scalars = [p.variable for p in plans if p.variable.role is Role.TABLE and p.repairable_constraints]
        if len(scalars) > 1 and is_diverse:  # inflating a scalar drives its term of the bound to 0
            choices = choose(range(len(scalars) + 1))
            self._modes.inflated = {scalar: choices == i for i, scalar in enumerate(scalars)}

    @property
    def is_symmetric(self) -> bool:
        return len(self._gene_sources) > 0

    def impose_symmetries(self, symmetries: Array) -> None:
        """Give each island one column of `symmetries`, which maps each gene to the gene that it must equal."""
        self._gene_sources = symmetries[:, self._choose_per_island(range(symmetries.shape[1]))]

    def _choose_per_island(self, options: Sequence[Any]) -> Array:
        return np.asarray(self.decoder.rng.choice(options, self.width // ISLAND_SIZE).repeat(ISLAND_SIZE))

    def _choose_discounts(self, variable: Symbol, discount: float | None) -> Array:
        """Return the value at which each column's discount is pinned, or NaN if it is free."""
        if not any(variable is model.discount for model in self.decoder.statement.models):
            return self._choose_per_island([np.nan, np.nan, 0.3, 0.5, 0.7])
        if discount is not None:
            return np.full(self.width, discount)
        undiscounted = [1.0] * 5 * (self.decoder.boxes[variable][1] == 1)
        return self._choose_per_island([np.nan, np.nan, np.nan, 0.5, 0.5, 0.9, 0.9, 0.99, 0.999, *undiscounted])

    def run_generation(self) -> Generation:
        """Evaluate one child per column, keep it unless its parent is fitter, and return the children."""
        plan, count = self.decoder.plan, self.generation_count
        if count >= _SELECTION_START and count % _SELECTION_PERIOD == 0:
            self._select_islands()
        children = self._breed_children()
        self.generation_count += 1
        projects_inequalities = self.generation_count % _INEQUALITY_PROJECTION_PERIOD == 0
        batch, penalties = self.decoder.decode_genomes(children, self._modes, projects_inequalities)

        def compute_margins(evaluator: MarginEvaluator) -> Array:
            return np.nan_to_num(evaluator.compute_margin(plan.goal, plan.goal_value, batch.root), nan=-1.5).clip(
                -1.5, 1
            )

        margins = compute_margins(MarginEvaluator(batch, self.min_gap, self._ignores_ties))
        fitness = feasible_margins = np.where(penalties == 0, margins, INFEASIBLE - 1e-9 - penalties)
        if self._modes.is_relaxed.any():
            # These islands approach from the other side: the goal holds, and the premises' violation is minimized.
            gaps = compute_margins(MarginEvaluator(batch, self.min_gap, is_absolute=True))
            relaxed = np.where(gaps > 0, -penalties / (penalties + gaps), margins - 2)
            fitness = np.where(self._modes.is_relaxed, relaxed, fitness)
        np.copyto(self._genomes, children, where=fitness >= self.fitness)
        self.fitness = np.maximum(fitness, self.fitness)
        self._best_margins = np.maximum(self._best_margins, fitness)
        return Generation(children, batch, feasible_margins, self._modes.uses_q_view.copy())

    def _breed_children(self) -> Array:
        if self.generation_count < _PRIOR_GENERATIONS:
            children = self._pool[:, self.generation_count * self.width :][:, : self.width].copy()
        else:
            self._mutator = self._mutator or Mutator(self.decoder)
            children = self._mutator.mutate_genomes(self._genomes, self.fitness, self._pool)
        if self.is_symmetric:
            children = np.take_along_axis(children, self._gene_sources, axis=0)
        if len(columns := np.flatnonzero(self._grids)):
            rounded = round_genomes(self.decoder, children[:, columns], self._grids[columns])
            children[:, columns] = np.where(self._is_on_grid[:, columns], rounded, children[:, columns])
        return np.asarray(np.minimum(np.maximum(children, self._low, out=children), self._high, out=children))

    def _select_islands(self) -> None:
        """In each tournament, copy the most promising islands over the least, with their parametrization."""
        best, previous = (_reduce_islands(x) for x in (self._best_margins, self._previous_margins))
        promise = best + 2 * np.minimum(best - previous, 0.1)
        if self._is_diverse:
            promise[~self._find_open_islands()] = -np.inf
        sources, modes = np.arange(len(best)), self._modes
        objectives = sum(
            mask << i
            for i, mask in enumerate(
                [modes.is_relaxed, self._has_long_horizon, self._has_pinned_scalar, *modes.inflated.values()]
            )
        )
        for objective in np.unique(objectives):  # islands compete only under the same objective
            members = np.flatnonzero(np.asarray(objectives)[::ISLAND_SIZE] == objective)
            for start in range(0, len(members), _TOURNAMENT_SIZE):
                group = members[start : start + _TOURNAMENT_SIZE]
                ranking, count = group[np.argsort(promise[group], kind="stable")], (len(group) + 1) // 3
                sources[ranking[:count]] = ranking[::-1][:count]
        self._keep_islands(sources)
        self._previous_margins = self._best_margins.copy()

    def shrink_width(self, width: int) -> None:
        """Keep only the best open islands, as many as have `width` columns."""
        best = np.where(self._find_open_islands(), _reduce_islands(self._best_margins), -np.inf)
        self._keep_islands(np.argsort(-best, kind="stable")[: width // ISLAND_SIZE])

    def _keep_islands(self, sources: Array) -> None:
        """Replace the islands with copies of those at the indices `sources`."""
        columns, modes = (sources[:, None] * ISLAND_SIZE + np.arange(ISLAND_SIZE)).ravel(), self._modes
        for name in _COLUMN_ATTRIBUTES:
            setattr(self, name, getattr(self, name).take(columns, axis=-1))
        self.width, self._modes = (
            len(columns),
            DecodingModes(
                modes.uses_q_view[columns],
                modes.is_relaxed[columns],
                modes.has_relative_discounts[columns],
                {scalar: mask[columns] for scalar, mask in modes.inflated.items()},
            ),
        )

    def _find_open_islands(self) -> Array:
        """Return which islands are not converging to a margin of 0."""
        best, previous = (_reduce_islands(x) for x in (self._best_margins, self._previous_margins))
        return np.asarray((best < _CONVERGED_MARGIN) & (previous < _CONVERGING_MARGIN))

    def get_best_open_margin(self) -> float:
        """Return the best fitness of the open islands that maximize the margin.

        If those met only ties, as with an equality that holds, include the relaxed islands.
        """
        is_open = self._find_open_islands().repeat(ISLAND_SIZE) | (not self._is_diverse)
        best = self.fitness.max(initial=-1e9, where=is_open & ~self._modes.is_relaxed)
        return float(best if best > MAX_TIE_MARGIN else self.fitness.max(initial=-1e9, where=is_open))

    def reject_candidates(self) -> None:
        """After a candidate fails the exact check, require a larger gap and discard the fitness of all candidates."""
        self.min_gap = min(10 * self.min_gap, 1e-3)
        self.fitness[self.fitness > -1e-6] = -np.inf
