"""The batched search: evolutionary runs at the scheduled sizes, within a budget of work."""

from collections.abc import Iterator
from itertools import count
from math import atanh

import numpy as np

from verify.core.numbers.rationals import Rational
from verify.logic.instances.instance import Instance
from verify.logic.instances.statistics import SearchStatistics
from verify.sample.batch.decoder import Decoder
from verify.sample.batch.evaluator import BatchTooLargeError
from verify.sample.batch.evolution import INFEASIBLE, MAX_TIE_MARGIN, Generation, Population
from verify.sample.batch.operations import WorkCounter
from verify.sample.batch.plan import OrderVariant, build_search_plan
from verify.sample.batch.rounding import iter_roundings
from verify.sample.batch.schedule import SMALL_GENE_COUNT, Run, Schedule
from verify.sample.batch.skolemization import skolemize_conclusion
from verify.sample.batch.symmetry import list_symmetries
from verify.sample.generation.sizes import MAX_ACTIONS, MAX_STATES, estimate_cost

WORK_UNIT = 1_000_000  # array elements; about a millisecond
_WIDTHS = (512, 128, 32)  # tried in this order, until the arrays fit
_ORDER_VARIANTS = (OrderVariant.DEFAULT, OrderVariant.SCALARS_FIRST, OrderVariant.REWARDS_LAST)  # by sweep
_NEAR_MISS_MARGIN, _MAX_NEAR_MISSES = -0.15, 10
_MAX_REJECTIONS = 6  # per run
# The cost of an exact check, in ordinary instances: at any size, and at one that sweep 0 or a routine check takes.
_MAX_EXACT_COST, _MAX_ROUTINE_COST = 2_000, 200
_FIRST_RUN_WORK, _RUN_WORK = 10.0, 110.0  # per run: in sweep 0, and in sweep 1, after which it grows
_FIRST_SWEEP_WORK = 250  # each time that sweep 0 has taken this much, its runs become narrower
_PROGRESS_WINDOW = 24  # generations
_MIN_PROGRESS = 0.1  # over the window, as a fraction of the remaining distance to 0
_MAX_EXTENSION = 7  # times the share; half of that for a large run that has not passed the earlier ones
_MEDIUM_GENE_COUNT = 90
_MIN_GENERATION_COUNT, _MIN_WIDTH = 8, 64
_EXHAUSTED_SHARE = 0.3  # of a run's work, at exhausted sizes


def _get_run_work(sweep: int) -> float:
    return WORK_UNIT * float(_RUN_WORK * sweep**0.7 if sweep else _FIRST_RUN_WORK)


def _compute_distance(margin: float) -> float:
    """Return half the logarithm of the factor by which the two sides differ, which still shrinks near margin -1.

    Beyond that, the distance grows with the violation of the premises.
    """
    return atanh(min(max(-margin, 0), 0.999)) * (1 + min(max(INFEASIBLE - margin, 0), 1e3))


class BatchedSearch:
    """A resumable search. It stops at the first witness, and is determined by `seed`."""

    def __init__(
        self,
        statistics: SearchStatistics,
        seed: int,
        *,
        min_states: int = 1,
        max_states: int = MAX_STATES,
        max_actions: int = MAX_ACTIONS,
        measures_tightness: bool = False,
        discount: Rational | None = None,
    ) -> None:
        self._statistics, self._statement = statistics, statistics.statement
        self._rng, self._work, self._work_limit = np.random.default_rng(seed), WorkCounter(), 0.0
        self._measures_tightness, self._discount = measures_tightness, discount
        self._schedule = Schedule(self._statement, self._rng, range(min_states, max_states + 1), max_actions)
        self._near_misses: list[tuple[float, Instance]] = []
        self._column_costs: dict[tuple[int, int] | None, float] = {}  # of a generation, by dimensions
        self._steps = self._iter_steps()

    def run_search(self, budget: float) -> None:
        """Continue for `budget` times `WORK_UNIT`, less what the previous call spent beyond its budget."""
        self._work_limit += budget * WORK_UNIT
        with np.errstate(all="ignore"):
            while self._statistics.witness is None and self._work.total < self._work_limit:
                if not next(self._steps, False):
                    return

    def pop_near_misses(self) -> list[Instance]:
        """Return unchecked instances with short numbers that came closest to a witness since the last call."""
        closest, self._near_misses = sorted(self._near_misses, key=lambda item: -item[0]), []
        return [instance for _, instance in closest[:_MAX_NEAR_MISSES]]

    def _mask_extreme_discounts(self, generation: Generation) -> Generation:
        """Mark the columns as infeasible whose discount rounding would change too much."""
        margins = generation.margins
        for model in self._statement.models:
            discounts = generation.batch.tables[model.discount]
            margins = np.where((discounts > 0.1) & (discounts < 0.95), margins, INFEASIBLE)
        return generation._replace(margins=margins)

    def _record_near_miss(self, population: Population, generation: Generation) -> None:
        if (margins := generation.margins).max() > _NEAR_MISS_MARGIN:
            roundings = iter_roundings(population.decoder, generation.batch, int(margins.argmax()), None, (10,))
            self._near_misses += [(margins.max(), self._remove_skolem_variables(item)) for item in roundings]

    def _iter_steps(self) -> Iterator[bool]:
        """Run one generation per step."""
        for sweep in count():
            for run in self._schedule.iter_runs(sweep):
                cost = estimate_cost(self._statement, run.sizes)
                if not sweep and _MAX_ROUTINE_COST < cost <= _MAX_EXACT_COST:
                    continue
                if cost <= _MAX_EXACT_COST and (started := self._start_run(run, sweep)):
                    for _ in self._run_evolution(*started, sweep):
                        yield True
                elif run.dimensions and not sweep:
                    self._schedule.dimensions.remove(run.dimensions)
            if not self._schedule.dimensions:
                return
            yield True

    def _start_run(self, run: Run, sweep: int) -> tuple[Population, Generation] | None:
        statement = skolemize_conclusion(self._statement)
        plan = build_search_plan(statement, _ORDER_VARIANTS[sweep % len(_ORDER_VARIANTS)])
        decoder = Decoder(statement, plan, run.sizes, self._rng, self._work)
        discount = None if self._discount is None else float(self._discount)
        for width in self._list_widths(run, sweep):
            if decoder.gene_count * width > 1 << 18:
                continue
            try:
                population = Population(decoder, width, is_diverse=not self._measures_tightness, discount=discount)
                if run.is_symmetric and run.dimensions:
                    population.impose_symmetries(list_symmetries(decoder, run.dimensions[0]))
                start, generation = self._work.total, population.run_generation()
            except BatchTooLargeError:
                continue
            if run.dimensions:
                self._column_costs[run.dimensions] = (self._work.total - start) / width
            return population, generation
        return None

    def _list_widths(self, run: Run, sweep: int) -> list[int]:
        """Omit the widths at which a costly statement would spend its budget on random samples instead of evolution."""
        if sweep:
            cost = self._column_costs.get(run.dimensions, 0)
            return [width for width in _WIDTHS if width * cost < _get_run_work(sweep) or width < _WIDTHS[0]]
        return list(_WIDTHS[min(int(self._work.total / WORK_UNIT / _FIRST_SWEEP_WORK), len(_WIDTHS) - 1) :])

    def _run_evolution(self, population: Population, generation: Generation, sweep: int) -> Iterator[None]:
        """Evolve for the run's share of work, and beyond it while the margin approaches 0 fast enough."""
        start = self._work.total
        share = _get_run_work(sweep)
        sizes, gene_count = dict(population.decoder.sizes), population.decoder.gene_count
        if is_exhausted := not population.is_symmetric and self._schedule.is_exhausted(sizes):
            share *= _EXHAUSTED_SHARE
        elif sweep and gene_count <= SMALL_GENE_COUNT:
            share *= 2  # small sizes converge within this, and have most counterexamples
        record_margin = self._schedule.get_best_margin()
        best, rejection_count, history = generation, 0, []
        nearest = self._mask_extreme_discounts(generation)
        while True:
            self._statistics.screened_count += len(generation.margins)
            if generation.margins.max() > 0:
                if self._check_best_column(population, generation):
                    yield
                    return
                population.reject_candidates()
                rejection_count += 1
            if generation.margins.max() > best.margins.max():
                best = generation
            nearest = max(nearest, self._mask_extreme_discounts(generation), key=lambda item: item.margins.max())
            yield
            history.append((population.get_best_open_margin(), np.maximum(population.fitness, -3).mean()))
            (old_margin, old_mean), (margin, mean) = history[max(0, len(history) - _PROGRESS_WINDOW)], history[-1]
            is_promising = sweep > 0 and _compute_distance(old_margin) > (1 + _MIN_PROGRESS) * _compute_distance(margin)
            is_stalled = len(history) > _PROGRESS_WINDOW and abs(mean - old_mean) < 1e-4
            extension = (
                _MAX_EXTENSION if margin > record_margin or gene_count <= _MEDIUM_GENE_COUNT else _MAX_EXTENSION / 2
            )
            work_limit = start + share * (extension if is_promising else 1)
            if is_stalled or rejection_count >= _MAX_REJECTIONS or self._work.total >= work_limit:
                break
            before = self._work.total
            try:
                generation = population.run_generation()
            except BatchTooLargeError:  # a projection evaluates more columns than the population has
                break
            cost = self._work.total - before
            if sweep and not is_exhausted and cost * _MIN_GENERATION_COUNT > share and len(history) == 1:
                # A few wide generations would be a random sample, so evolve fewer islands for longer.
                population.shrink_width(max(_MIN_WIDTH, population.width // 4))
                share = max(share, min(cost * _MIN_GENERATION_COUNT, 3 * _get_run_work(sweep)))
        if sweep:
            margin = float(best.margins.max())
            if margin <= MAX_TIE_MARGIN:
                margin = max(margin, *(open_margin for open_margin, _ in history))
            self._schedule.record_margin(sizes, gene_count, margin)
            self._record_near_miss(population, nearest)
        is_cheap = estimate_cost(self._statement, population.decoder.sizes) <= _MAX_ROUTINE_COST
        if best.margins.max() > INFEASIBLE and (self._measures_tightness or (sweep and is_cheap)):
            self._check_best_column(population, best, (20, 200, 10**4) if self._measures_tightness else (200,))

    def _remove_skolem_variables(self, instance: Instance) -> Instance:
        return Instance({key: instance[key] for key in (*self._statement.sorts, *self._statement.variables)})

    def _check_best_column(
        self, population: Population, generation: Generation, *denominators: tuple[int, ...]
    ) -> bool:
        """Record exact roundings of the column with the largest margin. Return whether one is a witness."""
        column = int(generation.margins.argmax())
        q_genome = generation.genomes[:, column] if generation.uses_q_view[column] else None
        for instance in iter_roundings(population.decoder, generation.batch, column, q_genome, *denominators):
            self._work.total += int(estimate_cost(self._statement, instance) * WORK_UNIT / 2)
            self._statistics.record_instance(self._remove_skolem_variables(instance))
            if self._statistics.witness is not None:
                return True
        return False
