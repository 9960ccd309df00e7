"""Run the engines on one claim. The claim's expectation is read only after the verdict is final."""

import time
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import replace

from verify.core.syntax.claims import Claim, Verdict
from verify.errors import InputError, ReplayError, VerifyError
from verify.logic.printing.render import to_text
from verify.prove.engine import ProofResult, confirm_with_cvc5, prove_claim, prove_premises_unsatisfiable
from verify.run.certificates.certificate import build_certificate, replay_certificate
from verify.run.checkpoints import Checkpoint, SaveCheckpoint
from verify.run.counterexample_search import CounterexampleSearch
from verify.run.failed_steps import iter_step_checks
from verify.run.interleaving import prove_while_searching
from verify.run.options import DEFAULT_OPTIONS, Options
from verify.run.results import (
    PROVEN_VERDICTS,
    NotableInstance,
    NoteKind,
    PremiseCheck,
    ProofRecord,
    Result,
    compare_with_expected,
)
from verify.run.stored_evidence import StoredEvidence
from verify.run.verdict import merge_search_result, summarize_search
from verify.run.witness import to_witness


def decide_claim(
    claim: Claim,
    lemmas: Sequence[Claim] = (),
    options: Options = DEFAULT_OPTIONS,
    save: SaveCheckpoint = lambda _: None,
    stored: StoredEvidence | None = None,
) -> Result:
    """Return the result for `claim`. An automatic proof may cite `lemmas`, once it has proved them.

    `save` receives the result to report if the process is killed before the next checkpoint. With `stored`,
    its certificates and witness are tried before any search, and the result has a certificate for each proof.
    """
    started = time.process_time()
    result = Result(id=claim.id, verdict=Verdict.UNKNOWN, assuming=list(claim.assuming))
    is_universal = not claim.statement.existential

    def finalize_result(current: Result) -> Result:
        current.seconds = round(time.process_time() - started, 2)
        return compare_with_expected(claim, current, options.require)

    def save_progress(stage: str, *, needs_checked: bool = True, search_complete: bool = False) -> None:
        snapshot = _snapshot_result(claim, result, search, needs_checked, search_complete)
        save(Checkpoint(finalize_result(snapshot), stage))

    def save_search_progress() -> None:
        save_progress("the shrinking of the witness" if search.found_by else "the search for a witness")

    search, proof = (
        (CounterexampleSearch(claim.statement, options), None)
        if options.proof_only
        else _start_search_from_stored_evidence(claim, lemmas, options, stored)
    )
    # A written proof is checked even if there is a counterexample: accepting both is an internal error.
    if proof or options.proof_only or (is_universal and (claim.script or not search.found_by)):
        save_progress("the proof attempt", needs_checked=not claim.needs)
        is_uninterrupted = claim.script or options.proof_only
        proof = proof or (
            prove_claim(claim, lemmas) if is_uninterrupted else prove_while_searching(claim, lemmas, search)
        )
        if proof:
            _record_proof(claim, proof, result, options, omit_failure=bool(search.found_by))
    if options.proof_only and result.proof:
        search = _start_search(claim, options)
    if claim.needs and (result.proof or not options.proof_only):
        save_progress("the check of the lemmas in `needs`", needs_checked=False)
        _check_required_lemmas(claim, lemmas, result, options, stored)
    is_certificate_pending = bool(stored and result.proof)

    def certify_proof() -> None:
        """Build the certificate as soon as there is an instance, so that a later timeout does not lose it."""
        nonlocal is_certificate_pending
        if is_certificate_pending and stored and proof and search.valid_instance is not None:
            is_certificate_pending = False
            save_progress("the replay of the certificate")
            _add_certificate(claim, proof, search, result, stored)

    certify_proof()
    if search.needs_shrinking or not search.found_by:
        save_search_progress()
    search.on_progress = save_search_progress
    needs_instance = result.proof is not None and search.valid_instance is None
    if needs_instance or not (options.proof_only or search.stored.valid_count):
        search.run_full_search(proved=result.proof is not None)
        certify_proof()
    if options.tightness and not search.found_by and is_universal:
        save_progress("the measurement of tightness", search_complete=True)
        _measure_tightness(claim, search, result, options)
        if search.found_by:
            save_search_progress()
    merge_search_result(claim, result, summarize_search(claim, search))
    if not result.instances and not result.undefined and (result.proof or not options.proof_only):
        save_progress("the proof attempt that the premises are unsatisfiable")
        _try_vacuity_proof(claim, result)
    if proof and proof.failed_steps and result.has_note(NoteKind.NO_PROOF):
        _check_failed_steps(
            claim, proof, result, options, lambda stage: save(Checkpoint(finalize_result(deepcopy(result)), stage))
        )
    if options.premises and not result.witness and is_universal:
        premise_count = len(claim.statement.premises)
        for index in range(premise_count):
            save(Checkpoint(finalize_result(deepcopy(result)), f"the check of premise {index + 1} of {premise_count}"))
            result.premises.append(_check_premise_necessity(claim, index, options))
    return finalize_result(result)


def _snapshot_result(
    claim: Claim, result: Result, search: CounterexampleSearch, needs_checked: bool, search_complete: bool
) -> Result:
    """Return a copy of `result` with the evidence so far. An incomplete search earns neither `tested` nor `bounded`."""
    snapshot = deepcopy(result)
    try:
        evidence = summarize_search(claim, search, shrink=False)
    except VerifyError:  # a witness may exceed a replay limit until it is shrunk; any other error recurs at the end
        return Result(id=claim.id, verdict=Verdict.UNKNOWN, finished=False)
    is_decided = evidence.witness or (
        result.proof and any(statistics.valid_count for statistics in search.statistics_by_source.values())
    )
    snapshot.finished = needs_checked and bool(is_decided or search_complete)
    merge_search_result(claim, snapshot, evidence)
    if not snapshot.finished or not snapshot.instances:
        snapshot.proof, snapshot.unconfirmed = None, []
    return snapshot


def _start_search(claim: Claim, options: Options) -> CounterexampleSearch:
    return _start_search_from_stored_evidence(claim, (), options, None)[0]


def _start_search_from_stored_evidence(
    claim: Claim, lemmas: Sequence[Claim], options: Options, stored: StoredEvidence | None
) -> tuple[CounterexampleSearch, ProofResult | None]:
    """Evaluate the claim's examples and replay `stored`, or else draw the first samples. Return any stored proof."""
    search = CounterexampleSearch(claim.statement, options)
    for example in claim.examples() if claim.examples else ():
        for instance in example.iter_instances(claim.statement):
            search.generated.record_instance(instance)
    if stored and (certificate := stored.replay_certificate(claim, lemmas)):
        search.stored.record_instance(certificate.instance.copy_with_values({}))
        search.stored.max_ratio = None  # one arbitrary instance says nothing about tightness
        return search, certificate.proof
    if stored and not search.found_by and (witness := stored.replay_witness(claim)) is not None:
        search.stored.record_instance(witness.copy_with_values({}))
    search.run_initial_sampling(expects_proof=not claim.statement.existential)
    return search, None


def _add_certificate(
    claim: Claim, proof: ProofResult, search: CounterexampleSearch, result: Result, stored: StoredEvidence
) -> None:
    """Add to `result` the certificate that was reused, or else a new one, once those very bytes have replayed."""
    assert search.valid_instance is not None
    try:
        if search.stored.valid_count:
            content = stored.certificates[claim.id]
        else:
            content = build_certificate(claim, proof, search.valid_instance)
            replay_certificate(content, {claim.id: claim})
    except (ReplayError, InputError) as error:  # the kernel has accepted the proof, so the verdict stands
        result.notes.append(f"No certificate of {claim.id} is stored, as it would not replay: {error}.")
    else:
        result.certificates = (result.certificates or {}) | {claim.id: content}


def to_proof_record(proof_result: ProofResult) -> ProofRecord:
    steps, laws, lemmas = list(proof_result.steps), list(proof_result.laws), list(proof_result.lemmas)
    checked = len(proof_result.scripts), proof_result.confirmed_by_cvc5
    return ProofRecord(proof_result.automatic, steps, laws, lemmas, *checked, list(proof_result.typeset))


def _record_proof(
    claim: Claim, proof_result: ProofResult, result: Result, options: Options, omit_failure: bool = False
) -> None:
    if proof_result.theorem:
        if options.cvc5:
            proof_result = confirm_with_cvc5(proof_result)
        result.proof = to_proof_record(proof_result)
        if options.cvc5 and not proof_result.confirmed_by_cvc5:
            result.unconfirmed.append(claim.id)
    elif not omit_failure:
        result.add_note(f"No proof: {proof_result.failure}", NoteKind.NO_PROOF)


def _check_failed_steps(
    claim: Claim, proof: ProofResult, result: Result, options: Options, save_result: Callable[[str], None]
) -> None:
    """Replace the note on the missing proof with one note per failed step. After a timeout, both remain."""
    summary, stage = f"No proof: {proof.failure}", "the search for a counterexample to a failed step"
    save_result(stage)
    for check in iter_step_checks(claim, proof.failed_steps, options):
        result.failed_steps.append(check)
        result.add_note(check.description, NoteKind.NO_PROOF)
        save_result(stage)
    result.notes[result.notes.index(summary)] = note = "No proof: the written proof is incomplete."
    result.note_kinds[note] = result.note_kinds.pop(summary)


def _try_vacuity_proof(claim: Claim, result: Result) -> None:
    proof_result = prove_premises_unsatisfiable(claim.statement)
    result.proof, result.unconfirmed = None, []  # the proof may be vacuous
    if proof_result.theorem:
        result.verdict, result.proof = Verdict.VACUOUS, to_proof_record(proof_result)
        result.notes, result.note_kinds = [], {}
    elif not result.irrational:
        note = "No instance was found that meets the premises, nor a proof that there is none."
        result.add_note(note, NoteKind.NO_INSTANCE)


def _check_required_lemmas(
    claim: Claim, lemmas: Sequence[Claim], result: Result, options: Options, stored: StoredEvidence | None
) -> None:
    ids = [lemma.id for lemma in lemmas]
    for lemma in claim.needs:
        earlier = lemmas[: ids.index(lemma.id)] if lemma.id in ids else ()
        lemma_result = Result(id=lemma.id, verdict=Verdict.UNKNOWN, assuming=list(lemma.assuming))
        search, proof = _start_search_from_stored_evidence(lemma, earlier, options, stored)
        proof = proof or prove_claim(lemma, earlier)
        _record_proof(lemma, proof, lemma_result, options)
        _check_required_lemmas(lemma, lemmas, lemma_result, options, stored)
        if search.valid_instance is None:  # its proof counts only if its premises can be met
            search.run_full_search(proved=lemma_result.proof is not None)
        merge_search_result(lemma, lemma_result, summarize_search(lemma, search))
        if lemma_result.certificates:
            result.certificates = (result.certificates or {}) | lemma_result.certificates
        if stored and lemma_result.proof and search.valid_instance is not None:
            _add_certificate(lemma, proof, search, result, stored)
        result.unconfirmed += lemma_result.unconfirmed
        result.assuming += [theorem for theorem in lemma_result.assuming if theorem not in result.assuming]
        if lemma_result.verdict in PROVEN_VERDICTS:
            result.notes.append(f"It also rests on the lemma {lemma.id}, which is {lemma_result.verdict}.")
        else:
            result.unproved_needs.append(lemma.id)
            result.notes += [
                f"It also needs the lemma {lemma.id}, which is only {lemma_result.verdict}.",
                *lemma_result.notes,
            ]


def _measure_tightness(claim: Claim, search: CounterexampleSearch, result: Result, options: Options) -> None:
    statistics = search.maximize_ratio(proved=result.proof is not None)
    if statistics.max_ratio_instance is None:
        result.notes.append("Tightness was not measured: no instance gave an upper bound with a positive right side.")
        return
    discount_text = "" if options.discount is None else f" at discount {options.discount}"
    note = f"The best ratio of left side to right side found{discount_text} is {statistics.max_ratio}."
    result.closest = str(statistics.max_ratio)
    result.tightest = NotableInstance(
        note, to_witness(claim.id, claim.statement, statistics.max_ratio_instance, note), result.closest
    )


def _check_premise_necessity(claim: Claim, index: int, options: Options) -> PremiseCheck:
    original = claim.statement
    premises = original.premises[:index] + original.premises[index + 1 :]
    statement = replace(original, premises=premises, declared=original.symbols)
    stronger_claim = Claim(
        f"{claim.id}.without-{index + 1}", lambda: statement
    )  # a distinct id, as its witness does not refute the original
    search = _start_search(stronger_claim, options)
    search.run_full_search()
    evidence = summarize_search(stronger_claim, search)
    return PremiseCheck(
        to_text(original.premises[index]), evidence.witness, evidence.undefined.note if evidence.undefined else ""
    )
