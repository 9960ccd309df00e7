import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import pytest

from verify.papers import load_catalogue
from verify.prove.engine import prove_claim
from verify.run.counterexample_search import CounterexampleSearch
from verify.run.decide import decide_claim
from verify.run.options import DEFAULT_OPTIONS
from verify.scheduling.claim_registry import ClaimFile, ClaimRegistry
from verify.smt.engine import generate

EXAMPLES = Path(__file__).parents[2] / "examples"
PATHS = [EXAMPLES / "conjectures.py", *sorted(EXAMPLES.glob("literature/*.py"))]
REGISTRY = ClaimRegistry(load_catalogue, tuple(map(ClaimFile.from_path, PATHS)))
AUTOMATIC = ["greedy-loss", "shaping"]
WRITTEN = ["mico", "residual", "two-quotients"]
# .ci/run decides every statement, which takes minutes. With the above, this sample uses each part of the vocabulary.
QUICK_PROOFS = [
    "abel-2016.1.abstract-q",
    "composition.model",
    "exact-homomorphism.values",
    "interval-optimal",
    "options.no-gain",
    "relative-options.flat",
]
SLOW_REFUTATIONS = {"abel-2016.3", "finite-horizon-loss.false", "interval-width.false", "similar-models.false"}
DOCUMENTED_ROWS = re.findall(
    r"^\| `([^`]+)` \|.*\| (proved|refuted) \|([^|]*)\|$", (EXAMPLES.parent / "docs/literature.md").read_text(), re.M
)


@cache
def get_claim(id):
    return REGISTRY.get_claims()[id]


def decide_example(id):
    return decide_claim(get_claim(id), REGISTRY.get_preceding_claims(get_claim(id)))


@pytest.mark.usefixtures("short_search")
def test_conjectures_are_proved_refuted_and_vacuous():
    proved, refuted, vacuous = map(decide_example, ["policy-improvement", "equal-values-merge", "action-gap"])
    assert (proved.verdict, refuted.verdict, vacuous.verdict) == ("proved", "refuted", "vacuous")
    assert proved.proof.automatic and len(refuted.witness["states"]) == 2 and not vacuous.ok


@pytest.mark.parametrize("id", AUTOMATIC + WRITTEN)
def test_literature_result_is_proved_and_satisfiable(id):
    cvc5 = find_spec("cvc5") is not None
    attempt = prove_claim(get_claim(id), REGISTRY.get_preceding_claims(get_claim(id)), cvc5=cvc5)
    assert attempt.theorem, attempt.failure
    assert attempt.automatic == (id in AUTOMATIC) and attempt.confirmed_by_cvc5 == cvc5

    hunt = CounterexampleSearch(get_claim(id).statement, DEFAULT_OPTIONS)
    hunt.run_initial_sampling()
    if not hunt.random.valid_count:
        generate(hunt.smt, DEFAULT_OPTIONS.seed)
    assert hunt.random.valid_count + hunt.smt.valid_count and not hunt.found_by


@pytest.mark.parametrize("id", QUICK_PROOFS)
def test_quick_literature_statement_is_proved(id):
    attempt = prove_claim(get_claim(id), REGISTRY.get_preceding_claims(get_claim(id)))
    assert attempt.theorem, attempt.failure


def test_documented_verdicts_and_proofs_match_claims():
    assert len(DOCUMENTED_ROWS) > 50
    for id, verdict, proof in DOCUMENTED_ROWS:
        assert verdict == (get_claim(id).expect or "proved"), id
        assert (proof.strip() in ("needed", "optional")) == (get_claim(id).script is not None), id


def test_witness_with_partition_by_relation_is_shrunk():
    result = decide_example("intersection.model.false")
    assert result.verdict == "refuted" and len(result.witness["states"]) <= 6


@pytest.mark.parametrize(
    "id", [id for id, verdict, _ in DOCUMENTED_ROWS if verdict == "refuted" and id not in SLOW_REFUTATIONS]
)
def test_false_statement_is_refuted_within_default_budget(id):
    hunt = CounterexampleSearch(get_claim(id).statement, DEFAULT_OPTIONS)
    hunt.run_initial_sampling()
    hunt.run_full_search()
    assert hunt.found_by
