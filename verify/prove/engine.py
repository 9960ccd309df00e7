"""Proving a claim for every size: by its written proof if it has one, and otherwise automatically."""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from difflib import get_close_matches

from verify.core.proof.kernel import Fact, ProvedTheorem
from verify.core.proof.laws import LAWS
from verify.core.syntax.claims import Claim
from verify.core.terms.definedness import build_definedness_obligations, build_solvability_condition
from verify.core.terms.statement import Statement
from verify.core.terms.terms import FALSE, Term
from verify.errors import LanguageError, VerifyError
from verify.logic.printing.render import FormulaLine
from verify.prove.context import ProofContext, TacticFailedError, WorkListener
from verify.prove.cvc5_check import confirm_scripts
from verify.prove.failed_step import FailedStep, UnprovedLemmaError
from verify.prove.lemma_application import LemmaApplication, find_useful_applications, select_candidate_sets
from verify.prove.lemmas import LEMMAS
from verify.prove.linear_forms import is_recursive
from verify.prove.outline import OutlineStep
from verify.prove.proof import Proof
from verify.prove.script_arguments import resolve_script_arguments
from verify.prove.steps.generalization import GENERALIZATION_ID
from verify.prove.stored.library import load_library
from verify.prove.strategy import CLAIM_EFFORT, SIDE_CONDITION_EFFORT, Strategy
from verify.prove.tactics import Tactics

BUDGETS_WITH_LEMMAS = 500, 2_000  # with the likeliest one, and with all
STORED_LEMMA_BUDGET = 250
MAX_FAILED_LEMMAS = 3

type LemmaFilter = Callable[[Claim], bool]


@dataclass(frozen=True)
class ProofResult:
    """Laws, lemmas and scripts include those of the lemmas, and of theirs."""

    theorem: ProvedTheorem | None
    failure: str = ""
    automatic: bool = True
    steps: tuple[str, ...] = ()
    laws: tuple[str, ...] = ()
    lemmas: tuple[str, ...] = ()
    scripts: tuple[str, ...] = ()  # in SMT-LIB; each is unsatisfiable
    confirmed_by_cvc5: bool = False
    typeset: tuple[FormulaLine, ...] = ()  # the steps, with their formulas in LaTeX
    outline: tuple[OutlineStep, ...] = ()  # the steps as terms
    failed_steps: tuple[FailedStep, ...] = ()  # of a written proof


def build_proof_result(theorem: ProvedTheorem, automatic: bool, outline: Sequence[OutlineStep]) -> ProofResult:
    used = _collect_transitive_lemmas(theorem)
    return ProofResult(
        theorem,
        automatic=automatic,
        steps=tuple(step.format_text() for step in outline),
        typeset=tuple(step.format_latex() for step in outline),
        outline=tuple(outline),
        laws=tuple(sorted({law for part in used for law in part.laws})),
        lemmas=tuple(dict.fromkeys(lemma.label for lemma in used[1:] if lemma.label != GENERALIZATION_ID)),
        scripts=tuple(dict.fromkeys(script for part in used for script in part.scripts)),
    )


def prove_claim(
    claim: Claim,
    lemmas: Sequence[Claim] = (),
    *,
    cvc5: bool = False,
    on_work: WorkListener | None = None,
    is_refuted: LemmaFilter = lambda _: False,
) -> ProofResult:
    """An automatic proof may cite the `lemmas`. Each is proved, from those before it, when it is first needed.

    `on_work` is told the tactics' work on `claim` itself, as that on a lemma depends on what is already cached.
    `is_refuted` is asked before the search for a proof of a lemma that an automatic proof has chosen.
    """
    attempt, _ = _get_cached_result(claim, tuple(lemmas), (), on_work, is_refuted)
    return confirm_with_cvc5(attempt) if cvc5 and attempt.theorem else attempt


def confirm_with_cvc5(proof: ProofResult) -> ProofResult:
    return replace(proof, confirmed_by_cvc5=confirm_scripts(proof.scripts))


def prove_premises_unsatisfiable(statement: Statement) -> ProofResult:
    """Try to prove that no instance of any size satisfies the premises of `statement`."""
    absurd = Statement(statement.premises, FALSE, declared=statement.symbols)
    return _ClaimProver(Claim("impossible", lambda: absurd), LEMMAS, ()).attempt_proof()


_CacheKey = tuple[Claim, tuple[Claim, ...]]
_RESULT_CACHE: dict[object, ProofResult] = {}


def _get_cached_result(
    claim: Claim,
    lemmas: tuple[Claim, ...],
    in_progress: tuple[_CacheKey, ...],
    on_work: WorkListener | None = None,
    is_refuted: LemmaFilter = lambda _: False,
) -> tuple[ProofResult, bool]:
    """Return the cached proof result, and whether it depends on `lemmas`."""
    if (claim, lemmas) in in_progress:
        return ProofResult(None, "its proof is circular."), False
    if claim.statement.existential:
        return ProofResult(None, "an existence claim is settled by a witness."), False
    alone, among = (claim, claim.script), (claim, claim.script, lemmas)
    if alone not in _RESULT_CACHE and among not in _RESULT_CACHE:
        run = _ClaimProver(claim, lemmas, (*in_progress, (claim, lemmas)), is_refuted)
        attempt = run.attempt_proof(on_work)
        _RESULT_CACHE[among if run.depends_on_lemmas else alone] = attempt
    return (_RESULT_CACHE[alone], False) if alone in _RESULT_CACHE else (_RESULT_CACHE[among], True)


@contextmanager
def _disable_garbage_collection() -> Iterator[None]:
    """A search makes many short-lived terms, and collecting while they live would double its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class _ClaimProver:
    def __init__(
        self,
        claim: Claim,
        lemmas: tuple[Claim, ...],
        in_progress: tuple[_CacheKey, ...],
        is_refuted: LemmaFilter = lambda _: False,
    ) -> None:
        self._is_refuted = is_refuted
        self._claim, self._statement, self._lemmas, self._in_progress = claim, claim.statement, lemmas, in_progress
        self._context = ProofContext(self._statement)
        self._kernel = self._context.kernel
        self._conditions = [self._kernel.assume_formula(formula) for formula in self._statement.conditions]
        self._premises = [self._kernel.assume_formula(formula) for formula in self._statement.premises]
        self._proof = Proof(
            self._context,
            [*self._conditions, *self._premises],
            self._find_lemma,
            self._prove_lemma,
            getattr(claim.script, "__code__", None),
        )
        self._context.find_theorem = self._find_theorem
        self._stage = ""
        self._count_lemmas: dict[LemmaApplication, Fact] = {}
        self.depends_on_lemmas = False

    @_disable_garbage_collection()
    def attempt_proof(self, on_work: WorkListener | None = None) -> ProofResult:
        self._context.on_work = on_work or self._context.on_work
        automatic, failed_steps = self._claim.script is None, self._proof.failed_steps
        try:
            self._prove_contractions()
            conclusion = self._run_automatic_tactic() if automatic else self._run_proof_script()
            definedness = self._prove_definedness()
        except (TacticFailedError, UnprovedLemmaError) as error:
            step_number = len(self._proof.outline) + 1
            failed_steps.append(FailedStep(step_number, self._stage or f"Step {step_number}", error))
        if failed_steps:
            failure = " ".join(step.describe_failure() for step in failed_steps if step.error)
            steps = tuple(step.format_text() for step in self._proof.outline)
            return ProofResult(None, failure, automatic, steps, failed_steps=() if automatic else tuple(failed_steps))
        theorem = self._kernel.conclude_theorem(self._claim.id, definedness, conclusion)
        return build_proof_result(theorem, automatic, self._proof.outline)

    def _prove_contractions(self) -> None:
        """Prove each recursive equation a contraction, using only the premises before its first use."""
        statement, self._stage = self._statement, "Showing that an equation has one solution"
        solvability = {s: build_solvability_condition(s) for s in statement.symbols if s.is_recursive}
        for count, goal in build_definedness_obligations(statement):
            # Equations that differ only in their rewards share one condition.
            symbols = [symbol for symbol, condition in solvability.items() if condition is goal]
            if symbols and symbols[0] not in self._context.contractions:
                fact = self._prove_obligation(goal, [*self._conditions, *self._premises[:count]])
                self._context.contractions.update(dict.fromkeys(symbols, fact))
        Strategy(self._context).prove_contractions(statement.conditions, self._proof.known)

    def _prove_definedness(self) -> list[Fact]:
        self._stage = "Showing that the statement is defined"
        contractions, facts = [fact for fact in self._context.contractions.values() if fact], []
        for count, goal in build_definedness_obligations(self._statement):
            allowed = {*self._statement.conditions, *self._statement.premises[:count], *self._proof.unproved_formulas}
            given = [*self._conditions, *self._premises[:count], *(f for f in contractions if f.formula is goal)]
            try:
                facts.append(self._prove_obligation(goal, given))
            except TacticFailedError:
                if self._claim.script is None:
                    raise
                facts.append(self._prove_obligation(goal, [f for f in self._proof.known if f.assumptions <= allowed]))
        return facts

    def _prove_obligation(self, goal: Term, known: Sequence[Fact]) -> Fact:
        return Strategy(self._context).prove_side_condition(goal, known)

    def _run_proof_script(self) -> Fact:
        script, self._stage = self._claim.script, ""
        assert script is not None
        try:
            script(self._proof, *resolve_script_arguments(self._claim, script))
        except VerifyError, TacticFailedError, UnprovedLemmaError:
            raise
        except Exception as error:
            message = f"the proof of {self._claim.id} raised {type(error).__name__}: {error}"
            raise LanguageError(message).with_traceback(error.__traceback__) from error
        location = "The last step, from the written proof to the conclusion,"
        return self._proof.attempt_step(self._statement.conclusion, "Therefore", location=location)

    def _run_automatic_tactic(self) -> Fact:
        goal, self._stage = self._statement.conclusion, "The automatic tactic"
        strategy = self._proof.prepare_goal(goal)
        fact = strategy.prove_goal(goal, self._proof.known, CLAIM_EFFORT, lemmas=self)
        for step in (*strategy.outline, *strategy.bounds):
            self._proof.record_step(*step)
        if not isinstance(outcome := self._discharge_lemmas(fact, self._count_lemmas), Fact):
            raise TacticFailedError(goal)
        self._proof.record_step("Show", goal, "by the worst case" if strategy.has_used_worst_case else "")
        return outcome

    def assume_count_lemmas(self, goal: Term) -> list[Fact]:
        applications = find_useful_applications(LEMMAS, goal, self._proof.known) if self._claim not in LEMMAS else []
        self._count_lemmas = {
            application: self._kernel.assume_formula(application.conclusion)
            for application in applications
            if not is_recursive(application.conclusion)
        }
        return list(self._count_lemmas.values())

    def prove_with_stored_lemma(self, goal: Term) -> Fact | None:
        lemmas = load_library().select_lemmas_about(goal, self._lemmas)
        return self._prove_from_lemmas(goal, lemmas, [STORED_LEMMA_BUDGET]) if lemmas else None

    def prove_with_lemmas(self, goal: Term) -> Fact | None:
        return self._prove_from_lemmas(goal, list(self._lemmas), BUDGETS_WITH_LEMMAS)

    def _prove_from_lemmas(self, goal: Term, lemmas: list[Claim], budgets: Sequence[int]) -> Fact | None:
        """Assume the lemmas and prove only those that the proof uses. Retry without any that cannot be proved."""
        self.depends_on_lemmas = True
        for _ in range(MAX_FAILED_LEMMAS):
            applications = find_useful_applications(lemmas, goal, self._proof.known)
            assumptions = {citation: self._kernel.assume_formula(citation.conclusion) for citation in applications}
            if (fact := self._try_candidate_sets(goal, assumptions, budgets)) is None:
                break
            outcome = self._discharge_lemmas(fact, assumptions)
            if isinstance(outcome, Fact):
                return outcome
            lemmas.remove(outcome)
        return None

    def _try_candidate_sets(
        self, goal: Term, assumptions: dict[LemmaApplication, Fact], budgets: Sequence[int]
    ) -> Fact | None:
        lists = select_candidate_sets(list(assumptions), goal, self._statement.premises)
        for chosen, budget in zip(lists, budgets, strict=False):
            with self._context.limit_resources(budget), suppress(TacticFailedError):
                return Tactics(self._context).prove_goal(
                    goal, [*self._proof.known, *(assumptions[one] for one in chosen)]
                )
        return None

    def _discharge_lemmas(self, fact: Fact, assumptions: dict[LemmaApplication, Fact]) -> Fact | Claim:
        """Return `fact` with its assumed lemmas discharged, or the lemma whose proof failed."""
        pending, used = list(assumptions.items()), []
        while pending:
            citation, _ = pending.pop()
            if citation.conclusion in fact.assumptions:
                if citation.lemma not in load_library() and self._is_refuted(citation.lemma):
                    return citation.lemma
                try:
                    theorem = self._prove_lemma(citation.lemma)
                    known, earlier = self._proof.known, [fact for _, fact in pending]
                    cited = citation.derive_conclusion(self._context, theorem, known, SIDE_CONDITION_EFFORT, earlier)
                except TacticFailedError, UnprovedLemmaError:
                    return citation.lemma
                conditional = self._kernel.discharge_assumption(fact, citation.conclusion)
                fact = Tactics(self._context).derive_by_logic(fact.formula, [conditional, cited])
                used.append(citation)
        for citation in reversed(used):
            self._proof.record_step(f"By {citation.lemma.id},", citation.conclusion)
        return fact

    def _find_lemma(self, id: str) -> Claim:
        self.depends_on_lemmas = True
        available_lemmas = {lemma.id: lemma for lemma in (*LAWS, *self._lemmas)}
        if id not in available_lemmas:
            hint = "".join(f" Did you mean {close!r}?" for close in get_close_matches(id, available_lemmas, n=1))
            raise LanguageError(f"no law, and no claim before {self._claim.id}, has the id {id!r}.{hint}")
        return available_lemmas[id]

    def _find_theorem(self, lemma: Claim) -> ProvedTheorem | None:
        """Prove a lemma of the tactics. It may cite only `LEMMAS`, so that its proof is shared between claims."""
        stored = load_library().find_theorem(lemma, self._lemmas)
        return stored or _get_cached_result(lemma, LEMMAS, self._in_progress)[0].theorem

    def _prove_lemma(self, lemma: Claim) -> ProvedTheorem:
        if theorem := load_library().find_theorem(lemma, self._lemmas):
            return theorem
        before = self._lemmas[: self._lemmas.index(lemma)] if lemma in self._lemmas else self._lemmas
        attempt, depends = _get_cached_result(lemma, before, self._in_progress, is_refuted=self._is_refuted)
        self.depends_on_lemmas |= depends
        if attempt.theorem is None:
            raise UnprovedLemmaError(f"the lemma {lemma.id} is not proved: {attempt.failure}")
        return attempt.theorem


def _collect_transitive_lemmas(theorem: ProvedTheorem) -> list[ProvedTheorem]:
    """Return `theorem` and its transitive lemmas in pre-order."""
    visited: dict[ProvedTheorem, None] = {}
    stack = [theorem]
    while stack:
        if (current := stack.pop()) not in visited:
            visited[current] = None
            stack += reversed(current.lemmas)
    return list(visited)
