"""The Hypothesis phase: it draws instances one variable at a time, and `target` steers it to a small margin."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache, partial
from unittest.mock import patch

import hypothesis
from hypothesis import strategies as st
from hypothesis.internal.conjecture import providers
from hypothesis.internal.constants_ast import Constants

from verify.core.evaluation.evaluate import Outcome
from verify.core.terms.statement import Statement
from verify.logic.instances.instance import Instance
from verify.logic.instances.statistics import SearchStatistics
from verify.sample.conclusion_margin import compute_margin
from verify.sample.generation.choice_source import AdaptiveWeights, ChoiceSource
from verify.sample.generation.context import GenerationContext
from verify.sample.generation.draw_order import DrawStep, compute_draw_order
from verify.sample.generation.generator import draw_variable
from verify.sample.generation.primitives import UNITS
from verify.sample.generation.sizes import MAX_ACTIONS, draw_sizes
from verify.sample.sampling_loop import evaluate_instance, iter_valid_instances

_STATE_COUNTS = (2, 3, 4, 1, 5, 6)
_WARMUP_COUNT = 100
_UNMET_SCORE = -2.0  # below the score of every instance that satisfies the premises


class _FinishedError(Exception):
    pass


class OpaqueInstance:
    """Hides an instance from Hypothesis, which would print every term behind it."""

    def __init__(self, instance: Instance | None) -> None:
        self.instance = instance


@lru_cache(maxsize=1024)
def _get_integer_strategy(limit: int) -> st.SearchStrategy[int]:
    """A lookup in Hypothesis's own cache of strategies takes about as long as a draw."""
    return st.integers(0, limit - 1)


def draw_below(hypothesis_draw: st.DrawFn, limit: int) -> int:
    return hypothesis_draw(_get_integer_strategy(limit)) if limit > 1 else 0


@st.composite
def _draw_variable(hypothesis_draw: st.DrawFn, context: GenerationContext, step: DrawStep) -> None:
    """One strategy per variable, so that Hypothesis can mutate or shrink it and keep the others."""
    context.choice_source.draw_below = partial(draw_below, hypothesis_draw)
    draw_variable(context, step)


def build_instance_strategy(
    statement: Statement, weights: AdaptiveWeights, state_counts: Sequence[int], max_actions: int, max_cost: float
) -> st.SearchStrategy[OpaqueInstance]:
    """Generate instances that are fitted to the premises, but may not satisfy them; None if a draw fails."""

    @st.composite
    def draw_instance(hypothesis_draw: st.DrawFn) -> OpaqueInstance:
        source = ChoiceSource(partial(draw_below, hypothesis_draw), weights)
        if (sizes := draw_sizes(statement, source, source.choose_item(state_counts), max_actions, max_cost)) is None:
            return OpaqueInstance(None)
        context = GenerationContext(source, Instance(sizes), source.choose_option("unit", UNITS))
        try:
            for step in compute_draw_order(statement, hypothesis_draw(st.booleans())):
                hypothesis_draw(_draw_variable(context, step))
        except ArithmeticError:
            return OpaqueInstance(None)
        return OpaqueInstance(context.instance)

    return draw_instance()


def train_weights(
    statistics: SearchStatistics, seed: int, state_counts: range, max_actions: int, count: int = _WARMUP_COUNT
) -> AdaptiveWeights:
    """Train the generators' weights on seeded instances, as the weights must stay fixed under Hypothesis."""
    choice_source = ChoiceSource.from_seed(f"warm-up {seed}")
    for _ in iter_valid_instances(statistics, choice_source, count, state_counts, max_actions):
        pass
    return choice_source.adaptive_weights


def run_hypothesis_search(statistics: SearchStatistics, seed: int, count: int) -> None:
    """Record up to `count` instances. Hypothesis spends about half of them on optimising the best margin so far."""
    if count < 1 or statistics.witness is not None:
        return
    statement, remaining_budget, max_cost = statistics.statement, float(count), max(2, count / 20)
    weights = train_weights(SearchStatistics(statement), seed, range(2, 5), MAX_ACTIONS, min(count // 2, _WARMUP_COUNT))

    def is_finished() -> bool:
        return remaining_budget < 1 or statistics.witness is not None

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=count,
        database=None,
        deadline=None,
        derandomize=False,
        phases=[hypothesis.Phase.generate, hypothesis.Phase.target],
        report_multiple_bugs=False,
        suppress_health_check=list(hypothesis.HealthCheck),
        verbosity=hypothesis.Verbosity.quiet,
    )
    @hypothesis.given(build_instance_strategy(statement, weights, _STATE_COUNTS, MAX_ACTIONS, max_cost))
    def check_instance(drawn: OpaqueInstance) -> None:
        nonlocal remaining_budget
        if not is_finished():  # Hypothesis runs the last one twice
            outcome, cost = evaluate_instance(statistics, drawn.instance, max_cost)
            remaining_budget -= cost
            is_valid = outcome in (Outcome.HOLDS, Outcome.FAILS)
            hypothesis.target(_score_instance(statement, drawn.instance if is_valid else None))
        if is_finished():
            raise _FinishedError

    # Hypothesis would mix in the constants of every imported local module, and cache them in the working directory.
    # A seed's instances would then depend on unrelated code.
    without_constants = patch.object(providers, "_get_local_constants", Constants, create=True)
    with suppress(_FinishedError), without_constants, warnings.catch_warnings():
        # In a worker the heap is frozen, so Hypothesis does not see what references its own generator.
        warnings.filterwarnings("ignore", "It looks like `register_random`")
        check_instance()


def _score_instance(statement: Statement, instance: Instance | None) -> float:
    """The score is larger the closer `instance` is to a witness."""
    if instance is None:
        return _UNMET_SCORE
    margin = compute_margin(statement.conclusion, instance)
    return margin if statement.existential else -margin
