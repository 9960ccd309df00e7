"""Time V*, as fractions in lowest terms, of a model that is already in each engine's native representation."""

from dataclasses import replace
from functools import partial

from gmpy2 import lcm

import verify
from benchmarks import storm
from benchmarks.timing import (
    assert_results_agree,
    format_duration,
    format_number,
    measure_min_time,
    print_header,
    print_row,
    run_in_subprocess,
)
from benchmarks.workloads import WORKLOADS, WORST_CASES, Workload, print_means
from verify.core.markov.optimality import compute_backup
from verify.core.numbers.rationals import Rational, mpq
from verify.mdp.model import Mdp

TIMEOUT_SECONDS = 60  # seconds


def copy_without_caches(mdp: Mdp) -> Mdp:
    """Return a copy of `mdp` without cached properties."""
    return replace(mdp, storage=replace(mdp.sparse))


def time_storm_solve(mdp: Mdp, configuration: str, timeout_seconds: float) -> tuple[float, list[str]]:
    has_costs = mdp.discount == 1 and mdp.sparse.reward_numerator.max() <= 0
    model, settings = storm.build_value_model(mdp, has_costs=has_costs), storm.create_environment(configuration)
    seconds, result = measure_min_time(
        partial(storm.solve_model, model, settings, has_costs=has_costs), timeout_seconds
    )
    values = storm.get_values(result)
    return seconds, [str(-mpq(value)) for value in values] if has_costs else values


def time_mdp_verify_solve(mdp: Mdp) -> tuple[float, list[object]]:
    verify.solve(copy_without_caches(mdp))  # imports are not timed here
    return measure_min_time(lambda: verify.solve(copy_without_caches(mdp)).solution.values)


def satisfies_bellman_equation(mdp: Mdp, values: list[Rational]) -> bool:
    """Check V*. Scaling `values` to integers avoids a long gcd per transition.

    At discount 1, the equation determines V* if every choice has a cost, apart from self-loops at the value 0.
    """
    model = mdp.sparse
    is_terminal = model.is_absorbing & (model.reward_numerator == 0) & [not values[state] for state in model.state]
    has_one_solution = mdp.discount < 1 or (is_terminal | (model.reward_numerator < 0)).all()
    common = lcm(*{value.denominator for value in values})
    scaled = [value.numerator * (common // value.denominator) for value in values]
    return has_one_solution and all(
        max(compute_backup((reward * common, row), mdp.discount, scaled) for reward, row in choices.values()) == value
        for choices, value in zip(mdp.choices, scaled, strict=True)
    )


def _print_table(workloads: list[Workload]) -> dict[Workload, float]:
    """Time and print `workloads`, and return their speedups."""
    print_header(["model", "states", "mdp-verify", "Storm", "speedup", "Storm's configuration"])
    speedups = {}
    for workload in workloads:
        mdp = workload.build()
        our_seconds, values = run_in_subprocess(time_mdp_verify_solve, mdp)
        storm_seconds, reference_values = run_in_subprocess(time_storm_solve, mdp, workload.storm, TIMEOUT_SECONDS) or (
            TIMEOUT_SECONDS,
            None,
        )
        if reference_values is None:
            assert_results_agree(satisfies_bellman_equation(mdp, values), workload.name)
        else:
            assert_results_agree(values == list(map(mpq, reference_values)), workload.name)
        speedups[workload], prefix = storm_seconds / our_seconds, "over " * (reference_values is None)
        times = (
            format_duration(our_seconds),
            prefix + format_duration(storm_seconds),
            f"{prefix}{format_number(speedups[workload])}x",
        )
        print_row(workload.label, f"{len(values):,}", *times, workload.storm)
    return speedups


def main() -> None:
    print_means(_print_table([workload for workload in WORKLOADS if workload.storm]))
    print("\nWorst cases, which no mean includes:\n")
    _print_table(WORST_CASES)
