"""Serialize an instance as a witness, and replay and cross-check it before it is reported."""

from verify.core.syntax.claims import Claim
from verify.errors import InputError, InternalError, ReplayError
from verify.logic.instances.instance import Instance
from verify.run.replay import ReplayedWitness, replay
from verify.run.witness import Document, encode_witness, to_witness
lazy from verify.run.cross_check.comparison import find_disagreement

NOT_SHRUNK_NOTE = "Its shrinking did not finish."


def build_replayed_witness(claim: Claim, instance: Instance, is_final: bool = True) -> tuple[Document, ReplayedWitness]:
    """The witness file's content, and the result of replaying those very bytes, which sympy confirms."""
    note = _format_witness_note(claim) if is_final else f"{_format_witness_note(claim)} {NOT_SHRUNK_NOTE}".lstrip()
    document = to_witness(claim.id, claim.statement, instance, note)
    try:
        replayed = replay(encode_witness(document), {claim.id: claim})
    except (ReplayError, InputError) as error:
        raise InternalError(f"the witness of {claim.id} does not replay: {error}") from error
    if disagreement := find_disagreement(claim.statement, replayed.instance):
        raise InternalError(f"sympy disagrees with the witness of {claim.id}: {disagreement}")
    return document, replayed


def _format_witness_note(claim: Claim) -> str:
    kind = "An example of" if claim.statement.existential else "A counterexample to"
    return claim.summary and f"{kind} the claim: {claim.summary}"
