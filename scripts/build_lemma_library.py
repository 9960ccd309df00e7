"""Prove the lemmas and the catalogue, and store the proofs in the package: `python scripts/build_lemma_library.py`."""

from unittest.mock import patch

from verify.core.syntax.claims import Claim, Verdict, list_module_claims
from verify.papers import load_catalogue
from verify.prove.engine import prove_claim
from verify.prove.real_functions import lemmas as real_function_lemmas
from verify.prove.steps import sums as sum_lemmas
from verify.prove.stored.library import LIBRARY_PATH, serialize_library
from verify.prove.stored.nodes import StoredTheorem
from verify.prove.stored.side_conditions import search_for_proof
from verify.scheduling.claim_registry import ClaimRegistry

REGISTRY = ClaimRegistry.from_paths(load_catalogue, [])


def list_library_claims() -> list[Claim]:
    claims = [*REGISTRY.get_claims().values(), *real_function_lemmas.LEMMAS, *list_module_claims(sum_lemmas)]
    return [claim for claim in claims if claim.expect in (None, Verdict.PROVED, Verdict.CONDITIONAL)]


def main() -> None:
    LIBRARY_PATH.write_bytes(serialize_library({}))  # so that no new proof rests on an old one
    theorems, side_conditions = {}, []

    def record_side_condition(encoded_statement: bytes) -> StoredTheorem | None:
        side_conditions.append(search_for_proof(encoded_statement))
        return side_conditions[-1]

    for claim in list_library_claims():
        with patch("verify.prove.stored.side_conditions.search_for_proof", record_side_condition):
            proof = prove_claim(claim, REGISTRY.get_preceding_claims(claim))
        if proof.theorem is None:
            raise SystemExit(f"{claim.id} is not proved: {proof.failure}")
        theorems[claim.id] = proof.theorem
    LIBRARY_PATH.write_bytes(serialize_library(theorems, filter(None, side_conditions)))


if __name__ == "__main__":
    main()
