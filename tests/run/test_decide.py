import pytest

import verify
from verify.core.numbers.rationals import mpq
from verify.core.syntax.claims import Verdict
from verify.errors import InputError, InternalError
from verify.language import (
    Fraction,
    NonNegative,
    Positive,
    Setting,
    claim,
    computed,
    count,
    exists,
    forall,
    given,
)
from verify.papers.abel.theorem_3_2 import claim_bucket_subclass, claim_loss_bound
from verify.prove import engine as prover
from verify.prove.engine import prove_claim
from verify.report.text.verdict_text import describe_unexpected_result
from verify.run import decide as deciding
from verify.run.replay import replay
from verify.run.results import ExpectationStatus, get_expectation_status


def build_loss_claim(constant, premises=lambda m, eps: [m.phi.q_star_within(eps)], **options):
    @claim("weakened", **options)
    def weakened(m: Setting, eps: NonNegative):
        bound = constant * eps / (1 - m.discount) ** 2
        return given(*premises(m, eps)).then(forall(m.states, lambda s: m.loss(s) <= bound))

    return weakened


def build_claim(build, **options):
    @claim("stated", **options)
    def claim_statement(m: Setting):
        return build(m)

    return claim_statement


@pytest.mark.parametrize(
    "weakened",
    [build_loss_claim(Fraction(3, 2)), build_loss_claim(Fraction(19, 10)), build_loss_claim(2, lambda m, eps: [])],
    ids=["constant 3/2", "constant 19/10", "premise dropped"],
)
@pytest.mark.usefixtures("short_proof_attempts")
def test_weakened_theorem_is_refuted(weakened):
    result = verify.check(weakened)
    assert (result.verdict, result.standing) == ("refuted", ExpectationStatus.AGAINST_EXPECTATION)
    assert replay(result.witness, {}).verdict == "refuted"
    assert len(result.witness["states"]) <= 4
    assert mpq(result.reasons[0].left) > mpq(result.reasons[0].right)


def test_expectation_does_not_affect_verdict_or_witness():
    hopeful, gloomy = (verify.check(build_loss_claim(0, expect=expect)) for expect in ("proved", "refuted"))
    assert hopeful.witness == gloomy.witness
    assert (hopeful.ok, gloomy.ok) == (False, True)


@pytest.mark.parametrize(
    "premise",
    [
        lambda m: m.discount > 1,
        lambda m: m.phi.is_q_star & ~m.phi.is_pi_star,
        lambda m: exists(m.pairs, lambda s, a: m.Q(s, a) > m.V(s)),
    ],
)
@pytest.mark.usefixtures("short_search")
def test_unsatisfiable_premises_are_vacuous(premise):
    result = verify.check(build_claim(lambda m: given(premise(m)).then(m.discount < 0)))
    assert (result.verdict, result.ok, result.standing) == ("vacuous", False, ExpectationStatus.AGAINST_EXPECTATION)


@pytest.mark.usefixtures("short_search")
def test_proof_without_valid_instance_does_not_pass():
    result = verify.check(build_claim(lambda m: given(count(m.states) > 500).then(m.discount < 1)))
    assert (result.verdict, result.ok, result.proof) == ("unknown", False, None)


@pytest.mark.usefixtures("short_search", "short_proof_attempts")
def test_division_by_zero_is_reported_with_instance():
    result = verify.check(build_claim(lambda m: m.discount / m.discount == 1))
    assert (result.verdict, result.undefined.model["discount"]) == ("unknown", "0")
    assert "division by zero" in result.undefined.note
    assert (
        verify.check(build_claim(lambda m: given(m.discount > 0).then(m.discount / m.discount == 1))).verdict
        == "proved"
    )


@pytest.mark.parametrize(
    "build",
    [lambda m: given(m.discount**2 == Fraction(1, 2)).then(m.discount < 0), lambda m: m.discount**2 != Fraction(1, 2)],
)
@pytest.mark.usefixtures("short_search", "short_proof_attempts")
def test_decide_returns_unknown_for_irrational_counterexample(build):
    result = verify.check(build_claim(build))
    assert (result.verdict, result.witness) == ("unknown", None)


def test_decide_finds_minimal_six_state_counterexample():
    result = verify.check(build_claim(lambda m: given(m.phi.is_q_star).then(count(m.states) - m.phi.size < 5)))
    assert (result.verdict, len(result.witness["states"])) == ("refuted", 6)


@pytest.mark.usefixtures("short_search")
def test_existential_claim_without_witness_is_unknown():
    result = verify.check(build_claim(lambda m: given(m.phi.is_q_star).sometimes(~m.phi.is_a_star)))
    assert (result.verdict, result.standing) == ("unknown", ExpectationStatus.EVIDENCE_MISSING)


@pytest.mark.usefixtures("short_search")
def test_decide_returns_tested_for_computed_predicate():
    def build(m):
        return computed("n", by=lambda instance: mpq(instance[m.states.sort]), uses=m.symbols, meaning="")() >= 1

    result = verify.check(build_claim(build), require="proved")
    assert (result.verdict, result.standing) == (
        "tested",
        ExpectationStatus.EVIDENCE_MISSING,
    ) and result.instances > 100


@pytest.mark.usefixtures("short_search")
def test_decide_distinguishes_assumed_from_unproved_lemma():
    true, false = (lambda m: m.discount < 1), (lambda m: m.discount > 0)
    assert verify.check(build_claim(true, assuming=["a classical theorem"])).verdict == "conditional"
    assert verify.check(build_claim(true, needs=[build_claim(true, assuming=["another"])])).assuming == ["another"]
    assert verify.check(build_claim(true, needs=[build_claim(false)])).verdict == "unknown"


@pytest.mark.usefixtures("short_search")
def test_proof_unconfirmed_by_cvc5_does_not_pass(monkeypatch):
    pytest.importorskip("cvc5")

    @claim("lemma")
    def lemma(x: Positive):
        return x + 1 > 1

    @claim("main", needs=[lemma])
    def main(x: Positive):
        return x + 2 > 1

    assert verify.check(main, cvc5=True).ok
    monkeypatch.setattr(prover, "confirm_scripts", lambda _: False)
    result = verify.check(main, cvc5=True)
    assert (result.verdict, result.standing, result.unconfirmed) == (
        "proved",
        ExpectationStatus.EVIDENCE_MISSING,
        ["main", "lemma"],
    )
    assert "cvc5 did not confirm" in describe_unexpected_result(result)


def test_claim_in_loop_captures_loop_variable():
    made = []
    for bound in (2, 0):

        @claim(f"above-{bound}")
        def claim_lower_bound(x: Positive):
            return x > bound  # noqa: B023

        made.append(claim_lower_bound)
    assert [verify.check(each).verdict for each in made] == ["refuted", "proved"]


@pytest.mark.usefixtures("short_search")
def test_definedness_premise_is_reported_as_needed():
    @claim("guarded")
    def claim_guarded_division(x: NonNegative):
        return given(x > 0).then(x / x == 1)

    [check] = verify.check(claim_guarded_division, premises=True).premises
    assert check.witness is None and "division by zero" in check.undefined


@pytest.mark.parametrize("option", [{"effort": 0}, {"effort": 1.5}, {"seed": -1}, {"seed": "1"}, {"require": "sure"}])
def test_invalid_option_raises_input_error(option):
    with pytest.raises(InputError, match=next(iter(option))):
        verify.check(claim_loss_bound, **option)


def test_proof_with_counterexample_raises_internal_error(monkeypatch):
    genuine = prove_claim(claim_bucket_subclass, [])
    monkeypatch.setattr(deciding, "prove_claim", lambda *_, **__: genuine)
    false = build_loss_claim(0)
    false.proof(lambda *_: None)
    with pytest.raises(InternalError, match="both a proof and"):
        verify.check(false)


@pytest.mark.usefixtures("default_search")
def test_true_claim_is_checked_on_random_and_smt_instances():
    result = verify.check(claim_loss_bound)
    assert result.verdict == "proved" and result.random.merged > 100 and result.smt.merged > 3
    assert max(result.random.sizes)[0] >= 6 and result.random.screened > 2_000 and not result.searched


@pytest.mark.usefixtures("short_search")
def test_premises_option_drops_each_premise():
    @claim("spare")
    def claim_with_redundant_premise(m: Setting, d: Positive):
        return given(m.discount > 0, m.phi.q_star_buckets(d)).then(m.phi.q_star_within(d))

    unneeded, needed = verify.check(claim_with_redundant_premise, premises=True).premises
    assert unneeded.witness is None
    assert (
        replay(needed.witness, {claim_with_redundant_premise.id: claim_with_redundant_premise}).claim_id
        == "spare.without-2"
    )


def test_tightness_option_attains_value_bound():
    value_bound = build_claim(
        lambda m: given(m.rewards_within(0, 1)).then(forall(m.states, lambda s: m.V(s) <= 1 / (1 - m.discount)))
    )
    tightest = verify.check(value_bound, tightness=True, discount="1/2").tightest
    assert mpq(99, 100) < mpq(tightest.ratio) <= 1 and tightest.model["discount"] == "1/2"


@pytest.mark.parametrize(
    ("expect", "verdict", "require", "expected"),
    [
        (None, "tested", None, ExpectationStatus.EVIDENCE_MISSING),
        (None, "bounded", None, ExpectationStatus.EVIDENCE_MISSING),
        (None, "conditional", None, ExpectationStatus.OK),
        (None, "tested", "tested", ExpectationStatus.OK),
        (None, "tested", "bounded", ExpectationStatus.EVIDENCE_MISSING),
        (None, "refuted", "tested", ExpectationStatus.AGAINST_EXPECTATION),
        ("tested", "tested", None, ExpectationStatus.OK),
        ("proved", "tested", "tested", ExpectationStatus.EVIDENCE_MISSING),
        (None, "refuted", None, ExpectationStatus.AGAINST_EXPECTATION),
        (None, "conditional", "proved", ExpectationStatus.EVIDENCE_MISSING),
        ("proved", "bounded", None, ExpectationStatus.EVIDENCE_MISSING),
        ("tested", "proved", None, ExpectationStatus.OK),
        ("refuted", "refuted", "proved", ExpectationStatus.OK),
        ("refuted", "proved", None, ExpectationStatus.AGAINST_EXPECTATION),
        ("refuted", "conditional", None, ExpectationStatus.AGAINST_EXPECTATION),
        ("refuted", "tested", None, ExpectationStatus.EVIDENCE_MISSING),
        ("vacuous", "vacuous", None, ExpectationStatus.AGAINST_EXPECTATION),
        ("unknown", "unknown", None, ExpectationStatus.EVIDENCE_MISSING),
    ],
)
def test_verdict_is_compared_with_expectation(expect, verdict, require, expected):
    assert (
        get_expectation_status(build_loss_claim(2, expect=expect), Verdict(verdict), require and Verdict(require))
        is expected
    )


def test_needed_lemma_accepts_smt_generated_instance():
    lemma = build_claim(
        lambda m: given(m.discount**2 + m.discount == Fraction(144, 289) + Fraction(12, 17)).then(m.discount > 0)
    )
    assert verify.check(build_claim(lambda m: given().sometimes(m.discount > 0), needs=[lemma])).verdict == "witnessed"
