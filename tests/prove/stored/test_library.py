"""The stored proofs of lemmas are current, and a wrong or outdated one proves nothing."""

import msgspec
import pytest

from scripts.build_lemma_library import REGISTRY, list_library_claims
from verify.core.evaluation.encoding import decode_without_procedures, encode_statement
from verify.core.proof.kernel import Kernel
from verify.core.syntax.claims import Claim
from verify.language import NonNegative, Setting, claim, forall, given
from verify.papers import load_catalogue
from verify.prove import engine
from verify.prove.lemmas import LEMMAS, abstract_q_error
from verify.prove.stored.decoder import REPLAY_EFFORT, TableDecoder
from verify.prove.stored.encoder import encode_theorems
from verify.prove.stored.library import LIBRARY_PATH, LemmaLibrary, load_library, serialize_library
from verify.prove.stored.nodes import StoredTheorem

CLAIMS = list_library_claims()
REBUILD_HINT = "run `python scripts/build_lemma_library.py`"


def build_loss_bound(constant, id="loss-bound"):
    @claim(id)
    def bound_loss(m: Setting, eps: NonNegative):
        return given(m.phi.q_star_within(eps)).then(
            forall(m.states, lambda s: m.loss(s) <= constant * eps / (1 - m.discount) ** 2)
        )

    return bound_loss


@pytest.mark.parametrize("lemma", CLAIMS, ids=lambda lemma: lemma.id)
def test_stored_proof_replays_against_the_current_statement(lemma):
    theorem = load_library().find_theorem(lemma, CLAIMS)
    assert theorem is not None, REBUILD_HINT
    assert theorem.statement is lemma.statement


@pytest.mark.parametrize("lemma", [c for c in CLAIMS if c not in load_catalogue()], ids=lambda lemma: lemma.id)
def test_stored_lemma_is_also_proved_by_search(lemma):
    proof = engine.prove_claim(lemma, REGISTRY.get_preceding_claims(lemma))
    assert proof.theorem is not None, proof.failure


def test_weaker_bound_cites_the_stored_lemma_without_proving_it(monkeypatch):
    attempted, attempt_proof = [], engine._ClaimProver.attempt_proof

    def record_attempt(prover, *arguments):
        attempted.append(prover._claim.id)
        return attempt_proof(prover, *arguments)

    monkeypatch.setattr(engine, "_RESULT_CACHE", {})
    monkeypatch.setattr(engine._ClaimProver, "attempt_proof", record_attempt)
    proof = engine.prove_claim(build_loss_bound(3), [*LEMMAS, *load_catalogue()])
    assert proof.lemmas == ("abel.3.2.loss", "lemma.abstract-q-error")
    assert attempted == ["loss-bound"]


def test_claim_with_a_stored_id_and_another_statement_has_no_theorem():
    assert load_library().find_theorem(build_loss_bound(1, "abel.3.2.loss"), ()) is None
    assert load_library().find_theorem(build_loss_bound(2, "abel.3.2.loss"), ()) is not None


def test_stored_proof_under_a_false_statement_is_rejected():
    false_lemma, document = build_loss_bound(1, "abel.3.2.loss"), msgspec.json.decode(LIBRARY_PATH.read_bytes())
    index, _ = document["entries"][false_lemma.id]
    document["theorems"][index]["statement"] = encode_statement(false_lemma.statement)
    assert LemmaLibrary(msgspec.json.encode(document)).find_theorem(false_lemma, ()) is None


def test_lemma_without_a_stored_proof_is_proved_by_search(monkeypatch):
    monkeypatch.setattr(engine, "load_library", lambda: LemmaLibrary(serialize_library({})))
    original = next(lemma for lemma in load_catalogue() if lemma.id == "abel.3.2.loss")
    copy = Claim("copy", original.function)
    copy.script = original.script
    assert engine.prove_claim(copy, LEMMAS).lemmas == (abstract_q_error.id,)


@pytest.mark.parametrize("lemma", CLAIMS, ids=lambda lemma: lemma.id)
def test_replayed_theorem_encodes_to_a_table_that_replays(lemma):
    """The check of a new certificate relies on this, and skips the tables of stored lemmas."""
    theorem = load_library().find_theorem(lemma, CLAIMS)
    stored_theorems, indices = encode_theorems([theorem])
    stored = msgspec.json.decode(msgspec.json.encode(stored_theorems[-1]), type=StoredTheorem)
    statement, lemmas = decode_without_procedures(stored.statement), dict(enumerate(indices))
    assert TableDecoder(stored, statement, lemmas, Kernel(statement, REPLAY_EFFORT)).replay_theorem().label == lemma.id
