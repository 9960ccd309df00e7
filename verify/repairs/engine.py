"""Propose repairs of a refuted claim, screen them, and decide the survivors like any other claim."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import copy, deepcopy
from dataclasses import replace
from functools import partial
from itertools import combinations, islice

from verify.core.numbers.rationals import mpq
from verify.core.syntax.claims import Claim, Verdict
from verify.core.terms.terms import Term
from verify.errors import LanguageError
from verify.prove.engine import prove_claim
from verify.run.checkpoints import Checkpoint, SaveCheckpoint
from verify.run.decide import decide_claim
from verify.run.options import Options
from verify.run.replay import read_instance
from verify.run.results import VERDICTS_BY_STRENGTH, NoteKind, Repair, Result
from verify.run.stored_evidence import StoredEvidence
lazy from verify.repairs.bounds import Bound, BoundFamily, list_unused_tolerances
lazy from verify.repairs.candidates import AddedPremise, Candidate, Change
lazy from verify.repairs.comparisons import Conclusion
lazy from verify.repairs.premises import StockPremises
lazy from verify.repairs.screening import InstancePool
lazy from verify.repairs.summands import SummandFinder
lazy from verify.repairs.trace import Trace

# Budgets at effort 1. The prover's work is limited for one attempt, and for all that fail.
_MAX_PROOF_WORK, _MAX_FAILED_WORK, _MAX_FAILED_PROOF_COUNT = 10_000, 40_000, 8
_SCREENING_WORK, _EXTREME_DISCOUNT_WORK = 700, 1_200  # of the batched search, before a proof attempt
_SEARCH_WORK_RATIO = 0.4  # during a proof attempt, per unit of the prover's work
_HIGH_DISCOUNT, _LOW_DISCOUNT = mpq(99, 100), mpq(1, 100)
_MAX_SHAPE_COUNT = 3  # the choices of powers that are given to the prover
_MAX_UNPROVED_DECISION_COUNT = 2  # each runs a full search
_WRITTEN_PROOF_NOTE = "Delete the claim's written proof, which does not prove this statement."


class _AttemptEndedError(Exception):
    """Ends a proof attempt that has used up its work, or whose candidate has a counterexample."""


def decide_and_repair_claim(
    claim: Claim,
    lemmas: Sequence[Claim],
    options: Options,
    save: SaveCheckpoint = lambda _: None,
    stored: StoredEvidence | None = None,
) -> Result:
    """Return the result of `decide_claim`, with repairs if `options.repair` is set and the claim is refuted."""
    result = decide_claim(claim, lemmas, options, save, stored)
    if not options.repair or result.verdict is not Verdict.REFUTED:
        return result
    started = time.process_time()

    def save_repairs(repairs: Sequence[Repair]) -> None:
        result.repairs = sorted(repairs, key=lambda repair: -VERDICTS_BY_STRENGTH.index(repair.verdict))
        save(Checkpoint(deepcopy(result), "the search for repairs"))

    save_repairs([])
    search = _RepairSearch(claim, result, lemmas, options, save_repairs)
    search.run_search()
    if not result.repairs:
        result.add_note(search.describe_failure(), NoteKind.NO_REPAIR)
    result.seconds = round(result.seconds + time.process_time() - started, 2)
    return result


class _RepairSearch:
    def __init__(
        self,
        claim: Claim,
        result: Result,
        lemmas: Sequence[Claim],
        options: Options,
        save_repairs: Callable[[Sequence[Repair]], None],
    ) -> None:
        assert result.witness is not None
        self._lemmas, self._save_repairs = lemmas, save_repairs
        self._options = replace(options, premises=False, require=None, repair=False)
        self._trace = Trace.from_claim(claim)
        self._statement = self._trace.statement
        self._conclusion = Conclusion(self._statement.conclusion)
        self._pool = InstancePool(self._statement, read_instance(result.witness, self._statement), options)
        self._summands = SummandFinder(self._trace, self._conclusion, self._pool.instances).find_summands()
        self._stock = StockPremises(self._trace)
        self._repairs: list[Repair] = []
        self._unproved: list[Candidate] = []  # those that passed the screening
        self._claims: dict[Candidate, tuple[str | None, Claim]] = {}
        self._failed_work, self._failed_proof_count, self._degenerate_count = 0.0, 0, 0

    def run_search(self) -> None:
        """Try a change of one kind first, and larger changes only while no candidate passes the screening."""
        self._repair_bound()
        unproved_bounds, premises = [] if self._repairs else self._unproved.copy(), self._stock.premises
        self._repair_premises([(premise,) for premise in premises])
        if not self._has_survivor and (tolerances := list_unused_tolerances(self._statement)):
            self._repair_bound(added_terms=tolerances)
        if not self._has_survivor:
            self._repair_premises([pair for pair in combinations(premises, 2) if pair[0].group != pair[1].group])
        for premise in premises:
            if not self._has_survivor:
                self._repair_bound([premise])
        pending = filter(self._screen_candidate, unproved_bounds if self._repairs else self._unproved)
        for candidate in islice(pending, _MAX_UNPROVED_DECISION_COUNT * self._options.effort):
            if self._decide_candidate(candidate):
                break

    @property
    def _has_survivor(self) -> bool:
        return bool(self._repairs or self._unproved)

    def describe_failure(self) -> str:
        bounds = (
            "No other constant or power of the horizon gave a bound that passed the search"
            if any(summand.monomials for summand in self._summands)
            else "The conclusion has no bound whose constant can be changed"
        )
        premises = (
            f"none of the {len(self._stock.premises)} stock premises that apply excluded all counterexamples"
            + " and left a non-degenerate instance" * bool(self._degenerate_count)
            if self._stock.premises
            else "no stock premise applies"
        )
        budget = " The budget of candidates ran out; --effort allows more." * self._pool.is_exhausted
        return f"No repair was found. {bounds}, and {premises}.{budget}"

    def _repair_premises(self, premise_sets: Sequence[Sequence[AddedPremise]]) -> None:
        """The first survivor always gets a proof attempt. Once a repair is proved, a failed one ends the search."""
        proved_groups, is_first = [], True
        for premises in premise_sets:
            groups = [premise.group for premise in premises]
            candidate = Candidate(self._statement, self._conclusion.formula, premises)
            if groups in proved_groups or not self._screen_candidate(candidate):
                continue
            can_prove, is_first = is_first or self._can_prove, False
            if can_prove and self._prove_candidate(candidate) and self._decide_candidate(candidate):
                proved_groups.append(groups)
            elif self._screen_candidate(candidate):  # it may have been refuted during the attempt
                if self._repairs:
                    return
                self._unproved.append(candidate)

    def _repair_bound(self, premises: Sequence[AddedPremise] = (), added_terms: Sequence[Term] = ()) -> None:
        """For successive shapes, try to prove the least constants, and then larger ones."""
        family = BoundFamily(
            self._statement, self._conclusion, self._summands, self._pool.instances, premises, added_terms
        )
        failed_bounds: list[Bound] = []
        while len(failed_bounds) < _MAX_SHAPE_COUNT * self._options.effort and self._can_prove:
            if (fitted := self._fit_and_screen(family, partial(family.fit_bound, failed_bounds))) is None:
                return
            bound, candidate = fitted
            if self._prove_candidate(candidate):
                self._decide_candidate(candidate)
                return
            if fitted := self._fit_and_screen(family, partial(family.fit_constants, bound)):
                self._unproved.append(fitted[1])
                if proved := self._prove_larger_constants(family, fitted[0], bound):
                    self._decide_candidate(proved)
                    return
            failed_bounds.append(bound)

    def _fit_and_screen(
        self, family: BoundFamily, fit_bound: Callable[[], Bound | None]
    ) -> tuple[Bound, Candidate] | None:
        """Alternate between fitting a bound to the pool and searching for a counterexample, which joins the pool."""
        while (bound := fit_bound()) and (candidate := family.build_candidate(bound)):
            if self._screen_shape(family, bound) and self._screen_candidate(candidate):
                return bound, candidate
            if family.holds_on_pool(bound):  # it is undefined or degenerate, or the budget has run out
                break
        return None

    def _screen_shape(self, family: BoundFamily, bound: Bound) -> bool:
        """Screen the powers of `bound`, with the largest constants. A wrong power fails at an extreme discount."""
        if (weakest := family.build_candidate(family.raise_constants(bound))) is None:
            return True
        discounts = [_HIGH_DISCOUNT, *[_LOW_DISCOUNT] * family.has_discount_factor(bound)]
        return all(
            self._pool.screen_candidate(weakest.statement, _EXTREME_DISCOUNT_WORK, discount)
            for discount in (discounts if self._statement.models else ())
        )

    def _prove_larger_constants(self, family: BoundFamily, least: Bound, failed: Bound) -> Candidate | None:
        """Try `least`, then about twice its constants, then those in between.

        Far larger constants are harder to prove: their slack admits certificates that hold for some discounts only.
        """

        def prove_bound(bound: Bound) -> Candidate | None:
            candidate = family.build_candidate(bound) if bound != failed and self._can_prove else None
            is_proved = candidate and self._screen_candidate(candidate) and self._prove_candidate(candidate)
            return candidate if is_proved else None

        larger = list(islice(family.iter_raised_bounds(least), 1, 3))
        if (proved := prove_bound(least)) is None:
            for bound in reversed(larger):
                if (tighter := prove_bound(bound)) is None:
                    break
                proved = tighter
        return proved

    @property
    def _can_prove(self) -> bool:
        effort = self._options.effort
        return (
            self._failed_work < _MAX_FAILED_WORK * effort
            and self._failed_proof_count < _MAX_FAILED_PROOF_COUNT * effort
        )

    def _screen_candidate(self, candidate: Candidate) -> bool:
        if not self._pool.screen_candidate(candidate.statement, _SCREENING_WORK):
            return False
        is_degenerate = bool(candidate.premises) and self._pool.is_degenerate(candidate.statement)
        self._degenerate_count += is_degenerate
        return not is_degenerate

    def _get_claim(self, candidate: Candidate) -> tuple[str | None, Claim]:
        """Return the edited body, if the edits are known, and the claim to decide."""
        if candidate not in self._claims:
            edit_lists = [change.edits for change in self._list_changes(candidate)]
            edits = None if None in edit_lists else [edit for each in edit_lists for edit in each or ()]
            self._claims[candidate] = self._trace.build_repaired_claim(candidate.statement, edits)
        return self._claims[candidate]

    def _list_changes(self, candidate: Candidate) -> list[Change]:
        premise_changes = [self._stock.build_change(candidate.premises)] if candidate.premises else []
        return [*premise_changes, *candidate.bound_changes]

    def _prove_candidate(self, candidate: Candidate) -> bool:
        """Try the claim's written proof, if it has one, and then the automatic proof."""
        body, claim = self._get_claim(candidate)
        if claim.script:
            with suppress(LanguageError):
                if prove_claim(claim, self._lemmas).theorem:
                    return True
            claim = copy(claim)
            claim.script = None
            self._claims[candidate] = body, claim
        proof_work, effort, statement = 0.0, self._options.effort, candidate.statement

        def continue_search(work: float, _upcoming_work: float) -> None:
            nonlocal proof_work
            proof_work += work
            search_work = _SCREENING_WORK + _SEARCH_WORK_RATIO * proof_work / effort
            if proof_work > _MAX_PROOF_WORK * effort or not self._pool.screen_candidate(statement, search_work):
                raise _AttemptEndedError

        with suppress(_AttemptEndedError):
            if prove_claim(claim, self._lemmas, on_work=continue_search).theorem:
                return True
        self._failed_work += proof_work
        self._failed_proof_count += 1
        return False

    def _decide_candidate(self, candidate: Candidate) -> bool:
        """Record `candidate` as a repair and return True, unless it is refuted, vacuous or unknown."""
        body, claim = self._get_claim(candidate)
        result = decide_claim(claim, self._lemmas, self._options)
        if result.verdict not in VERDICTS_BY_STRENGTH[1:]:
            return False
        changes = self._list_changes(candidate)
        ratios = [self._pool.measure_tightness(candidate.statement), result.closest and mpq(result.closest)]
        tightness = max((ratio for ratio in ratios if ratio is not None), default=None)
        notes = [_WRITTEN_PROOF_NOTE] * bool(self._trace.claim.script and not claim.script)
        repair = Repair(
            kind=candidate.kind,
            verdict=result.verdict,
            description=" ".join([*(change.description for change in changes), *notes]),
            source=body or "\n".join(change.expression for change in changes),
            replaces_body=body is not None,
            tightness=None if tightness is None else str(tightness),
        )
        self._repairs.append(repair)
        self._save_repairs(self._repairs)
        return True
