"""The witnesses of the benchmarks' held-out claims, checked by the exact evaluator without any search."""

import runpy
from contextlib import nullcontext
from pathlib import Path

import pytest

from verify.core.evaluation.evaluate import Outcome, evaluate_statement
from verify.core.syntax.claims import Claim

CLAIM_DIRECTORY = Path(__file__).parent.parent / "benchmarks" / "claims"


@pytest.mark.parametrize("path", sorted(CLAIM_DIRECTORY.glob("held_out_*.py")), ids=lambda path: path.stem)
def test_each_claim_fails_on_its_witness(path, monkeypatch):
    monkeypatch.syspath_prepend(CLAIM_DIRECTORY)
    # Recording the local names doubles the time to build a statement, and only a written proof reads them.
    monkeypatch.setattr("verify.core.syntax.claims.record_local_names", lambda *_: nullcontext({}))
    namespace = runpy.run_path(path)
    statements = {value.id: value.statement for value in namespace.values() if isinstance(value, Claim)}
    assert statements.keys() == namespace["WITNESSES"].keys()
    for claim_id, witness in namespace["WITNESSES"].items():
        statement = statements[claim_id]
        outcomes = (evaluate_statement(statement, instance) for instance in witness.iter_instances(statement))
        assert Outcome.FAILS in outcomes, claim_id
