"""Search for a witness of one statement with every engine."""

import math
from collections import deque
from collections.abc import Callable
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

from verify.core.terms.statement import Statement
from verify.logic.instances.conversion import compute_complexity, get_dimensions
from verify.logic.instances.instance import Instance
from verify.logic.instances.statistics import SearchStatistics
from verify.run.options import Options
from verify.sample import engine as sampler
from verify.smt import engine as smt
lazy from verify.sample.batch.search import BatchedSearch

_LEADING_SAMPLE_COUNT = 30  # of the first samples; the rest follow the screening, which finds more witnesses
_SHRINK_SAMPLE_COUNT = 200
_UNIT_SIZE_EFFORT_FACTOR = 0.2  # of the effort: with one state or one action there is little to search
_CROSS_CHECK_EFFORT_FACTOR = 0.35
_CROSS_CHECK_SCREENING_FACTOR = 0.25
_TIGHTNESS_SAMPLES = 2_000
_ROUND_SAMPLES = 1_000
# Budgets of the batched search at effort 1, in its units of work.
_SHRINK_WORK = 250
_ROUND_WORK = 3_000
_TIGHTNESS_WORK = 5_000
_SLICE_WORK = 100  # between two points at which the full search can pause
_EXACT_ENGINE_WORK = 500  # the typical cost of one exact engine, in the same units
_STAGE_COUNT = 6  # of screening in the full search. The slower exact engines follow the first


class _SearchStep(NamedTuple):
    work: float  # an estimate, in the units of the batched search
    run: Callable[[], object]
    is_exact: bool = True


class CounterexampleSearch:
    """The search state of one statement. Each method stops at the first witness."""

    def __init__(self, statement: Statement, options: Options) -> None:
        self.statement, self._options, self._seed, self._effort = statement, options, options.seed, options.effort
        self.generated, self.random, self.smt = (
            SearchStatistics(statement),
            SearchStatistics(statement),
            SearchStatistics(statement),
        )
        self.stored = SearchStatistics(statement)  # the witness, or the certificate's instance, of an earlier run
        self.bounded: list[tuple[int, int]] = []
        self.searched: list[tuple[int, int]] = []
        self.on_progress: Callable[[], None] = lambda: None  # called after each step, and each smaller witness
        self._shrunk_witness: Instance | None = None
        self._spent_work = 0.0  # by the completed steps of the full search

    @property
    def statistics_by_source(self) -> dict[str, SearchStatistics]:
        return {"generator": self.generated, "sampling": self.random, "smt": self.smt, "stored": self.stored}

    @property
    def found_by(self) -> str | None:
        return next(
            (source for source, statistics in self.statistics_by_source.items() if statistics.witness is not None), None
        )

    @property
    def needs_shrinking(self) -> bool:
        """A generator's witness is not shrunk, as its structure illustrates the claim. A stored one already is."""
        return self.found_by not in (None, "generator", "stored")

    @property
    def valid_instance(self) -> Instance | None:
        """An instance that satisfies the premises, if any was found."""
        instances = (statistics.valid_instance for statistics in self.statistics_by_source.values())
        return next((instance for instance in instances if instance is not None), None)

    @property
    def best_witness(self) -> Instance | None:
        """The smallest witness so far, without further shrinking."""
        if self._shrunk_witness is not None:
            return self._shrunk_witness
        return self.statistics_by_source[self.found_by].witness if self.found_by else None

    @cached_property
    def _batched_search(self) -> BatchedSearch:
        return BatchedSearch(self.random, self._seed)

    def run_initial_sampling(self, *, expects_proof: bool = False) -> None:
        """Run a short search, which refutes most false claims.

        With `expects_proof`, it is only a cross-check, and the rest of its screening starts the full search.
        """
        screening = self._get_budget("first_screening") * (_CROSS_CHECK_SCREENING_FACTOR if expects_proof else 1)
        if deferred := self._get_budget("first_screening") - screening:
            self._steps.appendleft(_SearchStep(deferred, lambda: self._batched_search.run_search(deferred), False))
        samples = sampler.iter_samples(self.random, self._seed, self._get_budget("first_samples"))
        self._run_until_witness(
            lambda: list(islice(samples, _LEADING_SAMPLE_COUNT)),
            lambda: self._batched_search.run_search(screening),
            lambda: list(samples),
        )

    def advance_full_search(self, work_limit: float) -> None:
        """Run the next steps of the full search, while their total work since its start is within `work_limit`."""
        while self._steps and self.found_by is None and self._spent_work + self._steps[0].work <= work_limit:
            step = self._steps.popleft()
            self._spent_work += step.work
            self._run_until_witness(step.run)

    def run_full_search(self, *, proved: bool = False) -> None:
        """Run every engine. A `proved` statement gets a short cross-check, if that finds a valid instance."""
        if proved:
            self._run_cross_check()
        else:
            self.advance_full_search(math.inf)
        if not proved or self.valid_instance is None:  # last, as a non-linear query can be slow
            self._run_until_witness(lambda: self.bounded.extend(smt.bounded(self.smt, self._effort)))

    def _run_cross_check(self) -> None:
        """Test on SMT-generated instances, then run the exact engines until a random one meets the premises."""
        effort = self._effort * _CROSS_CHECK_EFFORT_FACTOR
        self._run_until_witness(lambda: smt.generate(self.smt, self._seed + 1, effort))
        for index, step in enumerate(step for step in self._steps if step.is_exact):
            if self.random.valid_count or (index and self.valid_instance is not None):
                return
            self._run_until_witness(step.run)

    @cached_property
    def _steps(self) -> deque[_SearchStep]:
        """The remaining steps of the full search. The order is fixed, so pauses do not change the witness."""
        seed, effort, get_budget = self._seed, self._effort, self._get_budget
        exact_runs = [
            lambda: sampler.sample_instances(self.random, seed + 1, get_budget("samples")),
            lambda: smt.generate(self.smt, seed, effort),
            lambda: self.searched.extend(smt.search(self.smt, seed, effort)),
            lambda: sampler.sample_with_hypothesis(self.random, seed, get_budget("hypothesis_examples")),
        ]
        screening = _SearchStep(_SLICE_WORK, lambda: self._batched_search.run_search(_SLICE_WORK), is_exact=False)
        # z3 completes the near misses, which finds the exact ties that floats only approach.
        completion = _SearchStep(
            _SLICE_WORK,
            lambda: smt.search_near_instances(self.smt, self._batched_search.pop_near_misses()),
            is_exact=False,
        )
        stage = [*[screening] * math.ceil(get_budget("screening") / _STAGE_COUNT / _SLICE_WORK), completion]
        exact_steps = [_SearchStep(_EXACT_ENGINE_WORK * effort, run) for run in exact_runs]
        return deque([*stage, *exact_steps, *stage * (_STAGE_COUNT - 1)])

    def search_at_size(self, states: int) -> None:
        """Run one round of a resumable search on instances with `states` states."""
        seed, effort = self._seed, self._effort
        size: dict[str, Any] = {"min_states": states, "max_states": states}
        self._run_until_witness(
            lambda: sampler.sample_instances(self.random, seed, _ROUND_SAMPLES * effort, **size),
            lambda: BatchedSearch(self.random, seed, **size).run_search(_ROUND_WORK * effort),
            lambda: self.searched.extend(smt.search(self.smt, seed, effort, **size)),
        )

    def maximize_ratio(self, *, proved: bool) -> SearchStatistics:
        """Maximize the bound's left side over its right side, and return the statistics with the largest ratio."""
        tightness_search, discount = CounterexampleSearch(self.statement, self._options), self._options.discount
        smt.tighten(tightness_search.smt, self._seed, self._effort, discount=discount)
        if tightness_search.found_by is None and not (
            proved and tightness_search.smt.max_ratio == 1
        ):  # nothing can pass a proved bound
            BatchedSearch(tightness_search.random, self._seed, measures_tightness=True, discount=discount).run_search(
                _TIGHTNESS_WORK * self._effort
            )
            if not tightness_search.random.screened_count and discount is None:
                sampler.sample_instances(tightness_search.random, self._seed, _TIGHTNESS_SAMPLES * self._effort)
        self.random.screened_count += tightness_search.random.screened_count
        for original, maximized in ((self.smt, tightness_search.smt), (self.random, tightness_search.random)):
            for instance in (maximized.witness, maximized.undefined_instance):
                if instance is not None:
                    original.record_instance(instance)
        return max(
            tightness_search.smt,
            tightness_search.random,
            key=lambda statistics: (statistics.max_ratio is not None, statistics.max_ratio or 0),
        )

    def find_smallest_witness(self) -> Instance | None:
        """Return the witness, shrunk if it `needs_shrinking`."""
        if not self.needs_shrinking:
            return self.best_witness
        assert self.best_witness is not None
        smaller: Instance | None = sampler.shrink_witness(self.statement, self.best_witness)
        while smaller is not None:
            self._shrunk_witness = smaller
            self.on_progress()
            smaller = self._find_smaller_witness(smaller)
        return self._shrunk_witness

    def _find_smaller_witness(self, witness: Instance) -> Instance | None:
        states, actions = get_dimensions(self.statement, witness)
        search = CounterexampleSearch(self.statement, self._options)
        for max_state_count, max_action_count in [(states - 1, max(actions, 2)), (states, actions - 1)]:
            if max_state_count and max_action_count:
                search._search_within_size(max_states=max_state_count, max_actions=max_action_count)
        if (source := search.found_by) is None or (candidate := search.statistics_by_source[source].witness) is None:
            return None
        candidate = sampler.shrink_witness(self.statement, candidate)
        return (
            candidate
            if compute_complexity(self.statement, candidate) < compute_complexity(self.statement, witness)
            else None
        )

    def _search_within_size(self, **size: Any) -> None:
        effort = self._effort * (_UNIT_SIZE_EFFORT_FACTOR if 1 in size.values() else 1)
        self._run_until_witness(
            lambda: sampler.sample_instances(self.random, self._seed, int(_SHRINK_SAMPLE_COUNT * effort), **size),
            lambda: BatchedSearch(self.random, self._seed, **size).run_search(_SHRINK_WORK * effort),
        )

    def _run_until_witness(self, *steps: Callable[[], object]) -> None:
        for step in steps:
            if self.found_by is None:
                step()
                self.on_progress()

    def _get_budget(self, name: str) -> int:
        return self._options.budgets[name]
