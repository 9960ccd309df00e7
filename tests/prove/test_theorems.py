"""Every theorem of the catalogue, and every general lemma, is proved."""

import pytest

from verify.papers import load_catalogue
from verify.prove.engine import prove_claim
from verify.scheduling.claim_registry import ClaimRegistry

REGISTRY = ClaimRegistry(load_catalogue)
THEOREMS = [claim for claim in REGISTRY.get_claims().values() if claim.expect == "proved"]


@pytest.mark.parametrize("theorem", THEOREMS, ids=lambda claim: claim.id)
def test_catalogue_theorem_is_proved(theorem):
    result = prove_claim(theorem, REGISTRY.get_preceding_claims(theorem))
    assert result.theorem, result.failure
    assert result.theorem.statement is theorem.statement and result.scripts


@pytest.mark.parametrize("id", ["abel.3.2.loss", "abel.3.3.size", "li.2.model-qpi", "li.3.qstar"])
def test_catalogue_proof_is_confirmed_by_cvc5(id):
    """This is a sample: .ci/run has cvc5 confirm the whole catalogue."""
    pytest.importorskip("cvc5")
    theorem = REGISTRY.get_claims()[id]
    assert prove_claim(theorem, REGISTRY.get_preceding_claims(theorem), cvc5=True).confirmed_by_cvc5
