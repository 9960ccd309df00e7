"""Build and replay certificates: a proof of a claim's statement, and an instance that satisfies its premises."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import msgspec
lazy import z3

from verify.core.evaluation.encoding import decode_statement, decode_without_procedures, is_stored_statement
from verify.core.proof.kernel import Kernel, ProvedTheorem
from verify.core.syntax.claims import Claim
from verify.core.terms.statement import Statement
from verify.errors import InputError, ReplayError
from verify.logic.instances.instance import Instance
from verify.prove.engine import ProofResult, build_proof_result
from verify.prove.stored.decoder import REPLAY_EFFORT, TableDecoder
from verify.prove.stored.encoder import TableEncoder, encode_theorems
from verify.prove.stored.library import load_library
from verify.prove.stored.nodes import StoredTheorem, is_theorem_citation
from verify.run.certificates.schema import (
    CERTIFICATE_VERSION,
    Certificate,
    parse_certificate,
    serialize_certificate,
)
from verify.run.replay import replay
from verify.run.witness import to_witness

_MAX_CACHED_LEMMA_COUNT = 256
_REPLAYED_LEMMAS: dict[tuple[object, ...], ProvedTheorem] = {}


@dataclass(frozen=True)
class ReplayedCertificate:
    claim_id: str
    statement: Statement
    proof: ProofResult
    instance: Instance  # satisfies the premises
    known: bool  # the statement was compared with that of a known claim


def build_certificate(claim: Claim, proof: ProofResult, instance: Instance) -> bytes:
    """Return the content of a certificate file for `proof`. `instance` must satisfy the premises of `claim`."""
    assert proof.theorem is not None
    theorems, lemma_indices = encode_theorems(proof.theorem.lemmas)
    lemmas = list(lemma_indices)
    for stored, lemma in zip(theorems, lemmas, strict=True):
        if load_library().has_replayed(lemma):  # so the check of the new certificate need not replay it again
            _cache_lemma(_get_lemma_key(stored, lemmas), lemma)
    encoder = TableEncoder(proof.theorem.statement, proof.theorem.facts, lemma_indices)
    outline = list(map(encoder.encode_outline_step, proof.outline))
    theorems.append(encoder.build_stored_theorem(proof.theorem.label))
    document = to_witness(claim.id, replace(claim.statement, existential=True), instance)
    del document["claim"], document["evidence"]["statement"]
    return serialize_certificate(
        Certificate(CERTIFICATE_VERSION, claim.id, proof.automatic, outline, document, theorems)
    )


def replay_certificate(content: bytes, claims: Mapping[str, Claim]) -> ReplayedCertificate:
    """Check a certificate with no search, against its statement in `claims` if present.

    Raise ReplayError if the check fails, and InputError if `content` is malformed.
    """
    certificate = parse_certificate(content)
    *stored_lemmas, stored = certificate.theorems
    claim = claims.get(certificate.claim)
    if claim and not is_stored_statement(claim.statement, stored.statement):
        raise ReplayError(f"its statement is not that of the claim {claim.id}")
    statement = claim.statement if claim else decode_statement(stored.statement)
    instance = _replay_instance(certificate, statement)
    lemmas: list[ProvedTheorem] = []
    context = z3.Context()  # one for all theorems, as creating it takes longer than replaying a short lemma
    for lemma in stored_lemmas:
        lemmas.append(_replay_lemma(lemma, lemmas, context))
    decoder = _create_decoder(stored, statement, lemmas, context)
    theorem = decoder.replay_theorem()
    proof = build_proof_result(
        theorem, certificate.automatic, list(map(decoder.decode_outline_step, certificate.outline))
    )
    # A report shows a lemma's current statement beside its id, so omit the id of one that has changed.
    changed_ids = {
        lemma.label
        for lemma in stored_lemmas
        if lemma.label in claims and not is_stored_statement(claims[lemma.label].statement, lemma.statement)
    }
    proof = replace(proof, lemmas=tuple(id for id in proof.lemmas if id not in changed_ids))
    return ReplayedCertificate(certificate.claim, statement, proof, instance, known=claim is not None)


def _create_decoder(
    stored: StoredTheorem, statement: Statement, lemmas: list[ProvedTheorem], context: Any
) -> TableDecoder:
    return TableDecoder(stored, statement, dict(enumerate(lemmas)), Kernel(statement, REPLAY_EFFORT, context))


def _replay_lemma(stored: StoredTheorem, lemmas: list[ProvedTheorem], context: Any) -> ProvedTheorem:
    """Many certificates hold the same lemma, which is replayed once for the same nodes and the same cited theorems."""
    key = _get_lemma_key(stored, lemmas)
    if (theorem := _REPLAYED_LEMMAS.get(key)) is None:
        theorem = _create_decoder(stored, decode_without_procedures(stored.statement), lemmas, context).replay_theorem()
        _cache_lemma(key, theorem)
    return theorem


def _get_lemma_key(stored: StoredTheorem, lemmas: list[ProvedTheorem]) -> tuple[object, ...]:
    """Return a key with the cited theorems in place of their indices, which differ between certificates."""
    nodes, cited = list(stored.nodes), []
    for position, node in enumerate(stored.nodes):
        if is_theorem_citation(node):
            nodes[position] = ["cite", 0, *node[2:]]
            cited.append(lemmas[node[1]] if 0 <= node[1] < len(lemmas) else None)
    return msgspec.json.encode(msgspec.structs.replace(stored, nodes=nodes)), *cited


def _cache_lemma(key: tuple[object, ...], theorem: ProvedTheorem) -> None:
    if len(_REPLAYED_LEMMAS) < _MAX_CACHED_LEMMA_COUNT:
        _REPLAYED_LEMMAS.setdefault(key, theorem)


def _replay_instance(certificate: Certificate, statement: Statement) -> Instance:
    """Replay the certificate's instance as a witness of the existential form of `statement`."""
    if not isinstance(evidence := certificate.instance.get("evidence"), dict):
        raise InputError('its instance needs the key "evidence"')
    stored = msgspec.structs.replace(certificate.theorems[-1].statement, existential=True)
    document = certificate.instance | {"claim": "", "evidence": evidence | {"statement": msgspec.to_builtins(stored)}}
    try:
        return replay(document, {"": Claim(certificate.claim, lambda: replace(statement, existential=True))}).instance
    except ReplayError as error:
        raise ReplayError(f"its instance does not show that the premises are satisfiable: {error}") from None
