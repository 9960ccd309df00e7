"""The sampling engine. Each search records statistics, stops at the first witness, and is determined by its seed."""

from collections.abc import Iterator

from verify.core.terms.statement import Statement
from verify.logic.instances.conversion import get_dimensions
from verify.logic.instances.instance import Instance
from verify.logic.instances.statistics import SearchStatistics
from verify.sample.generation.choice_source import ChoiceSource
from verify.sample.generation.sizes import MAX_ACTIONS, MAX_STATES
from verify.sample.sampling_loop import iter_valid_instances
from verify.sample.shrink.shrinker import shrink_exactly
lazy from verify.sample.batch.simplification import simplify_witness
lazy from verify.sample.hypothesis_driver import run_hypothesis_search

# In exactly evaluated instances. The larger budget is for a statement that the batched search cannot evaluate.
_SHRINK_BUDGET, _EXACT_SHRINK_BUDGET = 600, 5000


def iter_samples(
    statistics: SearchStatistics,
    seed: int,
    count: int,
    *,
    max_states: int = MAX_STATES,
    max_actions: int = MAX_ACTIONS,
    min_states: int = 1,
) -> Iterator[Instance]:
    """Check up to `count` instances, the smallest first, and yield the valid ones. A costly one counts as several."""
    return iter_valid_instances(
        statistics, ChoiceSource.from_seed(seed), count, range(min_states, max_states + 1), max_actions
    )


def sample_instances(statistics: SearchStatistics, seed: int, count: int, **size_limits: int) -> None:
    """Run `iter_samples` to its end."""
    for _ in iter_samples(statistics, seed, count, **size_limits):
        pass


def sample_with_hypothesis(statistics: SearchStatistics, seed: int, count: int) -> None:
    """Up to `count` instances from the same generators, with Hypothesis making the choices."""

    run_hypothesis_search(statistics, seed, count)


def shrink_witness(statement: Statement, witness: Instance) -> Instance:
    """Return a witness that is no larger: fewest states and actions, then all actions enabled, then short numbers."""
    if statement.has_procedures:
        return shrink_exactly(statement, witness, _EXACT_SHRINK_BUDGET)
    witness, dimensions = shrink_exactly(statement, witness, _SHRINK_BUDGET // 4), None
    while dimensions != (dimensions := get_dimensions(statement, witness)):
        witness = shrink_exactly(statement, simplify_witness(statement, witness), _SHRINK_BUDGET)
    return witness
