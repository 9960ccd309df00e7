"""The order in which the exact linear solvers are tried."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import cast

import numpy as np

from verify.mdp.integer_arrays import Floats, Indices, get_max_magnitude, sort_distinct
from verify.mdp.linalg import sparse_elimination
from verify.mdp.linalg.equations import ValueVector
from verify.mdp.linalg.float_system import FloatSystem
from verify.mdp.linalg.iterative_refinement import IterativeRefinement
from verify.mdp.linalg.short_solution import propose_short_solution

_UNDERFLOW_THRESHOLD = 1e-290
_MAX_LUMPED_FRACTION = 0.8  # of the states; above a half, equal values must also have equal equations
_MAX_QUICK_BITS = 2**24  # of all distinct values, at worst
_MAX_QUICK_HORIZON = 2**10  # beyond this, rounding errors may separate equal values
_INITIAL_REFINEMENT_STEPS = 64  # refinement steps before the remaining cost is compared with elimination
_SHORT_REFINEMENT_STEPS = 12  # refinement steps that detect small values when the memory estimate is exceeded


def generate_solutions[Checked](
    system: FloatSystem,
    check: Callable[[ValueVector], Checked | None],
    is_doubtful: Callable[[], bool] | None = None,
    before_long_run: Callable[[], None] = lambda: None,
) -> Iterator[Checked]:
    """Pass candidate solutions of `system` to `check`, cheapest first, and yield its truthy results.

    The last candidate is exact. One with a positive `error` is approximate, which may suffice to reject a policy; it
    precedes a long computation if the policy `is_doubtful`. `before_long_run` is called before a large system is
    solved, or one whose states may have equal values that floats cannot identify.
    """
    if (candidate := propose_short_solution(system)) and (checked := check(candidate)):
        yield checked
    keys = _compute_value_keys(system)
    if keys is None or not _is_quick(system, len(distinct := sort_distinct(keys))):
        before_long_run()
    if keys is not None and len(distinct) <= _MAX_LUMPED_FRACTION * system.size:
        members = _select_members(system, label := distinct.searchsorted(keys))
        if 2 * len(members) <= system.size or system.has_equal_rows(label, members):
            merged = FloatSystem(system.equations.select_rows(members).relabel_states(label))
            for candidate in _propose_long_solutions(merged, is_doubtful):
                if not (checked := check(replace(candidate, label=candidate.label.take(label)))):
                    break
                yield checked
        before_long_run()
    yield from filter(None, map(check, _propose_long_solutions(system, is_doubtful)))


def _propose_long_solutions(system: FloatSystem, is_doubtful: Callable[[], bool] | None) -> Iterator[ValueVector]:
    if refinement := IterativeRefinement.from_system(system):
        with suppress(FloatingPointError):
            values = refinement.reconstruct_exact_values(
                _SHORT_REFINEMENT_STEPS if system.memory_error else _INITIAL_REFINEMENT_STEPS
            )
            if not (values or system.memory_error or sparse_elimination.is_elimination_cheap(system)):
                if refinement.sufficient_step_count > 8 * _INITIAL_REFINEMENT_STEPS and is_doubtful and is_doubtful():
                    yield refinement.get_approximate_values()
                values = refinement.reconstruct_exact_values(refinement.sufficient_step_count)
            if values:
                yield values
    if system.memory_error:
        raise system.memory_error
    yield sparse_elimination.solve_by_components(system.equations)


def _is_quick(system: FloatSystem, distinct_count: int) -> bool:
    """Whether the values are sure to be short, and floats have probably identified all equal ones."""
    scale = system.equations.scale
    return (
        scale.dtype != object
        and distinct_count**2 * get_max_magnitude(scale).bit_length() <= _MAX_QUICK_BITS
        and cast("float", system.horizon) <= _MAX_QUICK_HORIZON
    )


def _compute_value_keys(system: FloatSystem) -> Indices | None:
    """Return integers that are equal where the float values are, apart from rounding, or None if floats cannot tell."""
    if (values := system.values) is None or np.count_nonzero(values[abs(values) < _UNDERFLOW_THRESHOLD]):
        return None  # values that underflow are indistinguishable from 0
    return values.view(np.int64) >> 10


def _select_members(system: FloatSystem, label: Indices) -> Indices:
    """Per label, return a state with the least expected step count, so that those states' system terminates too."""
    steps, least_steps = cast("Floats", system.step_counts), np.full(get_max_magnitude(label) + 1, np.inf)
    np.minimum.at(least_steps, label, steps)
    candidates, members = (steps == least_steps[label]).nonzero()[0], np.empty(len(least_steps), dtype=np.int64)
    members[label[candidates]] = candidates
    return members
