"""Share the work on an undecided claim between the automatic prover and the search for a witness."""

from collections.abc import Sequence
from functools import lru_cache

from verify.core.syntax.claims import Claim
from verify.prove.engine import ProofResult, prove_claim
from verify.run.counterexample_search import CounterexampleSearch
from verify.run.options import DEFAULT_OPTIONS

# The search's work per unit of the prover's. Most proofs are short, so the ratio grows as an attempt goes on.
_INITIAL_SEARCH_RATIO = 0.5
_RATIO_GROWTH_WORK = 6_000  # the prover's work over which the ratio grows by 1
_LEMMA_SEARCH_WORK = 200


class _WitnessFoundError(Exception):
    pass


@lru_cache(maxsize=1024)
def _is_quickly_refuted(lemma: Claim) -> bool:
    """A file often holds a false guess before its repair, and failing to prove that would take many times as long."""
    search = CounterexampleSearch(lemma.statement, DEFAULT_OPTIONS)
    search.run_initial_sampling()
    search.advance_full_search(_LEMMA_SEARCH_WORK)
    return search.found_by is not None


def prove_while_searching(claim: Claim, lemmas: Sequence[Claim], search: CounterexampleSearch) -> ProofResult | None:
    """Return the result of the automatic proof attempt, or None if `search` finds a witness before it ends.

    Neither engine restarts, and both count work instead of time, so the outcome is determined by the seed.
    """
    proof_work = 0.0

    def advance_search(work: float, upcoming_work: float) -> None:
        nonlocal proof_work
        proof_work += work
        total_work = proof_work + upcoming_work
        search.advance_full_search(total_work * (_INITIAL_SEARCH_RATIO + total_work / _RATIO_GROWTH_WORK))
        if search.found_by:
            raise _WitnessFoundError

    try:
        return prove_claim(claim, lemmas, on_work=advance_search, is_refuted=_is_quickly_refuted)
    except _WitnessFoundError:
        return None
