"""CPU time to an exact witness, with default options, on the false claims in `claims/` and on the catalogue's."""

import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

from benchmarks.timing import format_duration, print_header, print_row
from verify.core.syntax.claims import Claim, Verdict
from verify.logic.instances.conversion import get_dimensions
from verify.papers import load_catalogue
from verify.prove.lemmas import LEMMAS
from verify.run.counterexample_search import CounterexampleSearch
from verify.run.decide import decide_claim
from verify.run.options import DEFAULT_TIMEOUT, Options
from verify.run.processes import Aborted, run_in_child
from verify.run.results import Result
from verify.scheduling.claim_registry import ClaimRegistry

_CLAIM_DIRECTORY = Path(__file__).parent / "claims"
_SEEDS = range(5)
_MAX_CATALOGUE_STATES = 6


def measure_search(claim: Claim, seed: int) -> float | None:
    """Return the CPU time to the first witness, or None if there is none. The claim's examples are not used."""
    search, start = CounterexampleSearch(claim.statement, Options(seed=seed)), time.process_time()
    search.run_initial_sampling()
    search.run_full_search()
    return time.process_time() - start if search.found_by else None


def measure_check(claim: Claim, seed: int) -> float | None:
    """Return the CPU time of the verdict `refuted` in a new worker: the proof attempt, shrinking and sympy included."""

    def run_decision(_: object) -> Result:
        return decide_claim(claim, [*LEMMAS, *load_catalogue()], Options(seed=seed))

    result = run_in_child(run_decision, 10 * DEFAULT_TIMEOUT)
    return None if isinstance(result, Aborted) or result.verdict is not Verdict.REFUTED else result.seconds


def load_claims(pattern: str) -> list[Claim]:
    paths = sorted(_CLAIM_DIRECTORY.glob(pattern))
    return ClaimRegistry.from_paths(tuple, paths).select_claims([str(path) for path in paths])


def list_catalogue_claims() -> list[Claim]:
    """Return the claims that have a witness, except those with `computed` quantities or only large examples."""

    def has_small_witness(claim: Claim) -> bool:
        instances = [x for example in (claim.examples or tuple)() for x in example.iter_instances(claim.statement)]
        return min((get_dimensions(claim.statement, x)[0] for x in instances), default=0) <= _MAX_CATALOGUE_STATES

    return [
        claim
        for claim in load_catalogue()
        if claim.expect in (Verdict.REFUTED, Verdict.WITNESSED)
        and not claim.statement.has_procedures
        and has_small_witness(claim)
    ]


def print_summary(
    name: str, claims: list[Claim], seeds: range, measure: Callable[[Claim, int], float | None] = measure_search
) -> None:
    times = {(claim.id, seed): measure(claim, seed) for seed in seeds for claim in claims}
    found = [seconds for seconds in times.values() if seconds is not None]
    missed = ", ".join(f"{id} (seed {seed})" for (id, seed), seconds in times.items() if seconds is None)
    print_row(
        name, f"{len(found)} of {len(times)}", format_duration(median(found)), format_duration(max(found)), missed
    )


def main() -> None:
    print_header(["claims", "runs with a witness", "median", "maximum", "missed"])
    load_catalogue()  # as in the command, a worker inherits the modules but builds the statements itself
    print_summary("corpus, 5 seeds, to the verdict", load_claims("corpus_*.py"), _SEEDS, measure_check)
    print_summary("catalogue, without its examples", list_catalogue_claims(), _SEEDS[:1])
    print_summary("held-out sets", load_claims("held_out_*.py"), _SEEDS[:1])
