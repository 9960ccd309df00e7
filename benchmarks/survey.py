"""Finding Storm's fastest exact configuration for each workload."""

from benchmarks.storm import CONFIGURATIONS
from benchmarks.timing import format_duration, print_header, print_row, run_in_subprocess
from benchmarks.values import TIMEOUT_SECONDS, time_storm_solve
from benchmarks.workloads import WORKLOADS, WORST_CASES
from verify.mdp.solve import solve_mdp


def main() -> None:
    print_header(["model", "configurations that were the fastest so far, in the order tried"])
    for workload in (workload for workload in WORKLOADS + WORST_CASES if workload.storm):
        mdp, best_seconds, records = workload.build(), TIMEOUT_SECONDS, []
        expected = list(map(str, solve_mdp(mdp).values))
        for configuration in dict.fromkeys([workload.storm, *CONFIGURATIONS]):
            # The extra 0.05 s lets the first run finish with cold caches.
            measurement = run_in_subprocess(
                time_storm_solve, mdp, configuration, min(TIMEOUT_SECONDS, best_seconds + 0.05)
            )
            if measurement and measurement[1] != expected:
                records.append(f"{configuration}: other values")
            elif measurement and measurement[0] < best_seconds:
                best_seconds = measurement[0]
                records.append(f"{configuration}: {format_duration(best_seconds)}")
        print_row(workload.name, "; ".join(records) or f"none within {TIMEOUT_SECONDS} s")
