import re
from io import StringIO

import pytest
from rich.console import Console

import verify
from verify.core.syntax.claims import Verdict
from verify.language import AnyMdp, Number, claim, computed, forall, given, lemmas, maximum
from verify.prove import proof
from verify.report.text.terminal import print_result
from verify.run.decide import decide_claim
from verify.run.options import Options
from verify.run.replay import replay

pytestmark = pytest.mark.usefixtures("short_search")
PROOF_ONLY = Options(proof_only=True)


@pytest.fixture(autouse=True)
def reduce_step_budget(monkeypatch):
    monkeypatch.setattr(proof, "STEP_EFFORT", proof.STEP_EFFORT._replace(instantiation=300, linear=1_000))


def build_claim(script):
    @claim("mine")
    def claim_statement(m: AnyMdp):
        return given(m.rewards_within(0, 1)).then(m.discount < 1)

    claim_statement.proof(script)
    return claim_statement


def describe_steps(result):
    return [re.sub(r" \(line \d+\)", "", check.description) for check in result.failed_steps]


@pytest.mark.parametrize("options", [PROOF_ONLY, Options()])
def test_step_check_classifies_failing_steps_as_false_or_open(options):
    def run_proof_script(p, m):
        one = computed("one", by=lambda instance: 1, uses=m.symbols, meaning="")
        with p.fix(m.states) as s:
            p.have(m.V(s) <= one())
        p.have(m.discount >= 0)
        p.have(one() >= 1)  # true, but the prover cannot read a computed quantity

    claim_statement = build_claim(run_proof_script)
    result = decide_claim(claim_statement, (), options)
    false_step, open_step = describe_steps(result)
    assert false_step.startswith("Step 2 is false, on this MDP: at s = ")
    assert open_step == "Step 4 is not refuted; this subgoal is open: one ≥ 1."
    assert result.proof is None and result.witness is None and not result.ok
    print_result(Console(file=(text := StringIO())), result, claim_statement)
    assert "mine.step-2" in text.getvalue() and "R(s, a)" in text.getvalue()


def test_step_check_reports_false_step_after_contradiction():
    def run_proof_script(p, m):
        p.have(m.discount > 1)
        p.have(2 * m.discount > 1)
        p.have(m.discount < 2)

    result = decide_claim(build_claim(run_proof_script), (), PROOF_ONLY)
    assert [description[:15] for description in describe_steps(result)] == ["Step 1 is false", "Step 2 is false"]
    assert all(replay(check.witness, {}).verdict is Verdict.REFUTED for check in result.failed_steps)


def test_search_respects_suppositions_and_choices():
    def run_proof_script(p, m):
        zero = computed("zero", by=lambda instance: 0, uses=m.symbols, meaning="")
        p.consider(maximum(m.states, m.V))
        best = p.choose(m.states, lambda s: forall(m.states, lambda t: m.V(t) <= m.V(s)))
        with p.fix(m.states) as s, p.suppose(m.V(s) >= 1):
            p.have(m.V(best) >= 1 + zero())
        p.have(m.V(best) <= 1)

    open_step, false_step = describe_steps(decide_claim(build_claim(run_proof_script), (), PROOF_ONLY))
    assert "is not refuted" in open_step and "is false, on this MDP" in false_step


def test_step_check_reports_false_hypothesis_and_unproved_lemma():
    @claim("unproved")
    def claim_unproved(m: AnyMdp):
        return m.discount > 0

    def run_proof_script(p, m):
        p.use(lemmas.optimal_value_range, low=1, high=2)
        p.use(claim_unproved, m=m)

    first, second = describe_steps(decide_claim(build_claim(run_proof_script), (), PROOF_ONLY))[:2]
    assert re.match(r"Step 1 cites lemma\.\S+, whose hypothesis is false", first)
    assert second.startswith("Step 2 fails, as the lemma unproved is not proved")


@pytest.mark.parametrize(
    ("build_statement", "verdict"),
    [
        (lambda x: given(x > 1).then(x > 0), Verdict.PROVED),
        (lambda x: given(x > 0).then(x > 1), Verdict.UNKNOWN),
        (lambda x: given(x > 1, x < 0).then(x == 5), Verdict.VACUOUS),
        (lambda x: given(x * x == 2).then(x < 2), Verdict.UNKNOWN),  # no rational satisfies the premise
        (lambda x: given().sometimes(x > 0), Verdict.UNKNOWN),
    ],
)
def test_prove_claim_requires_proof_and_instance(build_statement, verdict):
    @claim("mine")
    def claim_statement(x: Number):
        return build_statement(x)

    result = verify.prove_claim(claim_statement)
    assert (result.verdict, result.ok, result.witness) == (verdict, verdict is Verdict.PROVED, None)
