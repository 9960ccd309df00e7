"""Solves a model by certified bounds where its exact values would be long, with the optimal choices still exact."""

from dataclasses import replace
from math import ceil, log10

import numpy as np

from verify.abstraction.bisimulation import compute_coarsest_bisimulation
from verify.abstraction.partition import StatePartition
from verify.core.numbers.rationals import Rational, mpq
from verify.mdp.integer_arrays import Floats, Indices, Mask, find_first_marked, get_max_magnitude
from verify.mdp.linalg.equations import Equations
from verify.mdp.linalg.float_system import FloatSystem
from verify.mdp.model import Mdp
from verify.mdp.ranked_values import RankedValues
from verify.mdp.solution import Solution
from verify.mdp.solve import solve_mdp
from verify.mdp.sparse import SparseModel
lazy from verify.mdp.bounds.value_bounds import compute_value_bounds

MAX_EXACT_BITS = 2**25  # of all denominators together; up to this, exact values take about as long as bounds
MAX_SHORT_VALUE_BITS = 2_000  # of one denominator; up to this, exact values cost a constant factor at any size


class _LongRunError(Exception):
    """Interrupts the exact solver before a slow step."""


def solve_with_bounds(mdp: Mdp, *, choices_only: bool = False) -> Solution:
    """Return a solution with an `error`, or the exact one if it is short or the bounds leave a tie undecided.

    With `choices_only`, the caller needs only the optimal choices, so a large model's short values are not computed.

    With an `error`, every policy of optimal choices attains V*, and at discount 1 only an exact 0 is given as 0.
    """
    model = mdp.sparse
    scale_bits = (get_max_magnitude(model.total) * mdp.discount.denominator).bit_length()
    if model.size**2 * scale_bits <= MAX_EXACT_BITS:
        return solve_mdp(mdp)
    if mdp.discount == 1 and (solution := _solve_without_long_run(mdp)):  # there, bounds take several solves
        return solution
    if (bounds := compute_value_bounds(mdp)).solution:
        return bounds.solution
    policy, optimal = bounds.policy, bounds.possibly_optimal
    # In this Markov chain on the choices, the values are Q of `policy`, so bisimilar choices have equal Q.
    choice_count = len(model.action)
    chain = replace(
        model,
        first_choice=np.arange(choice_count + 1),
        action=np.zeros(choice_count, dtype=np.int64),
        target=policy[model.target],
    )
    classes = StatePartition.from_labels(compute_coarsest_bisimulation(replace(mdp, storage=chain)))
    # If every choice that may be optimal ties with `policy`, then `policy` cannot be improved, and all are optimal.
    # At discount 1, a policy of such choices has the same distribution of reward sequences, so it is proper too.
    if (classes.block != classes.block[policy][model.state])[optimal].any():
        return solve_mdp(mdp)
    if not choices_only and _are_values_within_size_limit(chain, classes, policy, mdp.discount):
        return solve_mdp(mdp)
    if not (rounded := round_to_decimals(*(side[classes.representatives] for side in bounds.q))):
        return solve_mdp(mdp)
    multiples, step = rounded
    if mdp.discount == 1 and not _is_closed_without_rewards(model, policy, multiples[classes.block[policy]] == 0):
        return solve_mdp(mdp)
    order = np.argsort(multiples, kind="stable")
    q = RankedValues([multiple * step for multiple in multiples[order].tolist()], np.argsort(order)[classes.block])
    values = [q.distinct[rank] for rank in q.rank[policy].tolist()]
    return Solution(mdp, values, optimal, lambda: q, lambda: find_first_marked(optimal, model.first_choice), step)


def round_to_decimals(lower: Floats, upper: Floats) -> tuple[Indices, Rational] | None:
    """Return integers and a power of 10, `step`: each integer times `step` is within `step` of its whole interval.

    Half the width, the rounding to an integer and the float errors contribute at most 1/4, 1/2 and 1/8 of `step`.
    Return None if a bound is too large.
    """
    if not (magnitude := np.maximum(abs(lower), abs(upper)).max()) < 1e300:
        return None
    step = mpq(10) ** ceil(log10(max(2 * (upper - lower).max(), 2.0**-48 * magnitude, 1e-290)))
    return np.rint((lower + upper) / 2 / float(step)).astype(np.int64), step


def _solve_without_long_run(mdp: Mdp) -> Solution | None:
    def interrupt_solver() -> None:
        raise _LongRunError

    try:
        return solve_mdp(mdp, interrupt_solver)
    except _LongRunError:
        return None


def _is_closed_without_rewards(model: SparseModel, policy: Indices, is_member: Mask) -> bool:
    """Whether `policy` stays within the member states and earns nothing there, which proves that their values are 0."""
    rows = model.select_choices(choices := policy[is_member], np.arange(len(choices) + 1))
    return bool(is_member[rows.target].all()) and not rows.reward_numerator.any()


def _are_values_within_size_limit(
    chain: SparseModel, classes: StatePartition, policy: Indices, discount: Rational
) -> bool:
    """Estimate the exact values' length on the quotient of the states of `chain` that belong to `policy`."""
    states = StatePartition.from_labels(classes.block[policy])
    label = np.zeros(chain.size, dtype=np.int64)
    label[policy] = states.block
    rows = Equations.from_model(chain.select_states(policy[states.representatives]).relabel_targets(label), discount)
    bits = FloatSystem(rows).denominator_bits
    return bool(bits.sum() <= MAX_EXACT_BITS or bits.max() <= MAX_SHORT_VALUE_BITS)
