from functools import cache
from pathlib import Path
from random import Random

import msgspec
import pytest

from verify.core.proof.kernel import Kernel
from verify.core.syntax.claims import Verdict
from verify.core.terms.constructors import make_binder, make_number, make_op
from verify.core.terms.terms import TRUE, BinderKind, Operator, Var
from verify.errors import InputError, ReplayError
from verify.language import AnyMdp, Expr, Number, claim, computed, define, finite_set, forall, given, lemmas, table
from verify.logic.instances.instance import Instance
from verify.prove.engine import build_proof_result, prove_claim
from verify.run import decide
from verify.run.certificates import schema
from verify.run.certificates.certificate import build_certificate, replay_certificate
from verify.run.certificates.schema import parse_certificate, serialize_certificate
from verify.run.counterexample_search import CounterexampleSearch
from verify.run.decide import decide_claim
from verify.run.options import Options
from verify.run.stored_evidence import StoredEvidence
from verify.run.witness import encode_witness

FORMAT_1_PATH = Path(__file__).with_name("format_1.proof")


def build_gap_claim(margin=0):
    @claim("gap")
    def gap(m: AnyMdp):
        pi = m.policy()
        return given().then(forall(m.states, lambda s: m.V(s) - m.V_pi(pi, s) >= margin))

    @gap.proof
    def prove_gap(p, m, pi):
        regret = define("regret", m.states, lambda s: m.V(s) - m.V_pi(pi, s))
        with p.fix(m.states) as s:
            p.have(regret(s) >= 0, "no policy is better", by=lemmas.no_policy_is_better)

    return gap


def build_square_claim(bound, **options):
    @claim("square", **options)
    def square(x: Number):
        return given(x >= 1).then(x * x >= bound)

    return square


def find_instance(stated):
    search = CounterexampleSearch(stated.statement, Options())
    search.run_initial_sampling()
    return search.valid_instance


def certify_claim(stated):
    return build_certificate(stated, prove_claim(stated), find_instance(stated))


@cache
def get_gap_certificate():
    return certify_claim(build_gap_claim())


@cache
def get_square_certificate():
    return certify_claim(build_square_claim(1))


def forge_certificate(content, modify_certificate):
    """Apply `modify` and recompute the checksum, so that only the kernel can reject the result."""
    certificate = parse_certificate(content)
    modify_certificate(certificate)
    return serialize_certificate(certificate)


def test_replay_reproduces_proof():
    stated = build_gap_claim()
    proof, replayed = prove_claim(stated), replay_certificate(get_gap_certificate(), {"gap": stated})
    assert replayed.known and replayed.proof.theorem.statement is stated.statement
    assert (replayed.proof.steps, replayed.proof.typeset) == (proof.steps, proof.typeset)
    assert (replayed.proof.laws, replayed.proof.lemmas) == (
        proof.laws,
        ("lemma.no-policy-is-better", *proof.lemmas[1:]),
    )
    assert not replay_certificate(get_gap_certificate(), {}).known


def test_replay_accepts_format_1():
    replayed = replay_certificate(FORMAT_1_PATH.read_bytes(), {})
    assert replayed.proof.lemmas == ("lemma.no-policy-is-better",) and "law.mean" in replayed.proof.laws


def test_replay_accepts_reformatted_certificate():
    assert replay_certificate(msgspec.json.format(get_gap_certificate()).replace(b"\n", b"\r\n"), {}).proof.theorem


def test_replay_rejects_other_statement():
    with pytest.raises(ReplayError, match="not that of the claim gap"):
        replay_certificate(get_gap_certificate(), {"gap": build_gap_claim(-1)})


def test_replay_rejects_edited_outline():
    with pytest.raises(ReplayError, match="sha256"):
        replay_certificate(get_gap_certificate().replace(b"no policy is better", b"obvious"), {})


def test_replay_omits_id_of_changed_lemma():
    claims = {"lemma.no-policy-is-better": build_square_claim(1)}
    assert "lemma.no-policy-is-better" not in replay_certificate(get_gap_certificate(), claims).proof.lemmas


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not a certificate"),
        (b'{"certificate": 1}', "missing required field"),
        (b'{"certificate": 2}', "format 1, not 2"),
        (b'{"certificate": 1, "instance": {"a": ' + b"[" * 100_000, "not a certificate"),
        (b'{"certificate": 1, "claim": "\xff"}', "not a certificate"),
    ],
    ids=["empty", "incomplete", "later version", "nested", "not UTF-8"],
)
def test_malformed_certificate_raises_input_error(content, message):
    with pytest.raises(InputError, match=message):
        replay_certificate(content, {})


def test_replay_rejects_oversized_certificate(monkeypatch):
    monkeypatch.setattr(schema, "MAX_CERTIFICATE_BYTES", 1_000)
    with pytest.raises(InputError, match="at most 1,000 bytes"):
        replay_certificate(get_gap_certificate(), {})


# The table of `square` starts with ℝ, truth and x, so the first node has index 3.
_GOAL_NODES = [[2], ["mul", 3, 3], "2", ["le", 5, 4]]


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ([["assume", 6]], "neither a condition nor a preceding premise"),
        ([{}, ["smt", 7, 6]], "z3 does not confirm"),
        ([{}, ["smt", 7, 6, 8]], "8 is not the index of an earlier Fact"),
        ([{"trust": True}, ["smt", 7, 6]], "no options"),
        ([True, {}, ["smt", 8, 7]], "do not match"),
        ([["cite", 0, {}, {}]], "neither a law nor an earlier theorem"),
        ([True, ["define", 2, 7, 5]], "cannot be defined here"),
        ([["symbol", "y", 0], [7], "1", ["add", 8, 9], True, ["define", 7, 11, 10], ["unfold", 8]], "contraction"),
        ([["var", 0], ["bind", "forall", 7, 6, 6]], "ranges over"),
        ([["add", 5, 6]], "takes a number"),
        ([["axiom", 6]], "is not a node"),
    ],
)
def test_kernel_rejects_forged_proof_of_false_statement(nodes, message):
    def modify_certificate(certificate):
        theorem = certificate.theorems[-1]
        theorem.statement.conclusion[1] = "2"
        theorem.nodes, theorem.facts = [*_GOAL_NODES, *nodes], [6 + len(nodes)]
        certificate.outline, certificate.instance["evidence"]["values"]["x"] = [], "2"

    with pytest.raises(ReplayError, match=message):
        replay_certificate(forge_certificate(get_square_certificate(), modify_certificate), {})


def test_replay_rejects_instance_that_violates_premises():
    def modify_certificate(certificate):
        certificate.instance["evidence"]["values"]["x"] = "0"

    with pytest.raises(ReplayError, match="premises are satisfiable"):
        replay_certificate(forge_certificate(get_square_certificate(), modify_certificate), {})


def test_replay_handles_mutated_nodes():
    random, rejected_count = Random(0), 0

    def modify_certificate(certificate):
        node = random.choice([node for node in random.choice(certificate.theorems).nodes if isinstance(node, list)])
        node[random.randrange(len(node))] = random.choice([*range(-1, 40), None, "sum", [], {}, 1.5, True])

    for _ in range(60):
        try:
            replay_certificate(forge_certificate(FORMAT_1_PATH.read_bytes(), modify_certificate), {})
        except ReplayError:
            rejected_count += 1
    assert rejected_count > 50


def test_replay_accepts_long_proof_with_skolem_function():
    elements = finite_set("X")
    f = table("f", elements, elements, elements)
    stated = claim("chain")(lambda: given().then(forall(elements, lambda x: f(x, x, x) <= f(x, x, x))))
    kernel = Kernel(stated.statement)
    first, second, bound = (Var(elements.sort) for _ in range(3))
    # `second` enters the table before `first`, so the Skolem function's parameters are permuted on replay.
    body = make_op(Operator.LE, make_number(0), f(Expr(second), Expr(first), Expr(bound)).term)
    _, fact = kernel.skolemize_formula(make_binder(BinderKind.EXISTS, bound, TRUE, body), "c")
    fact = kernel.derive_by_smt(fact.formula, [fact], linear=True)
    for count in range(1_100):
        fact = kernel.discharge_assumption(fact, TRUE) if count % 50 == 0 else kernel.derive_by_smt(TRUE, [fact])
    _, instance_fact = kernel.skolemize_formula(stated.statement.conclusion, "d")
    theorem = kernel.conclude_theorem(
        "chain", [], kernel.derive_by_smt(stated.statement.conclusion, [fact, instance_fact])
    )
    instance = Instance({elements.sort: 1, stated.statement.get_symbol("f"): [[[make_number(0).value]]]})
    assert replay_certificate(
        build_certificate(stated, build_proof_result(theorem, True, []), instance), {}
    ).proof.theorem


def test_replay_accepts_lemma_with_computed_quantity():
    def state_bound(m: AnyMdp):
        size = computed("size", by=lambda instance: 1, uses=m.symbols, meaning="")
        return given().then(abs(size()) >= 0)

    lemma = claim("lemma")(state_bound)

    @claim("user")
    def claim_with_lemma(m: AnyMdp):
        return abs(m.discount) >= 0

    @claim_with_lemma.proof
    def prove_dependent_claim(p, m):
        p.use(lemma, m=m, size=m.discount)

    assert replay_certificate(certify_claim(claim_with_lemma), {}).proof.lemmas == ("lemma",)


def forbid_search(monkeypatch):
    def raise_assertion_error(*_, **__):
        raise AssertionError("a stored result must not be searched for again")

    monkeypatch.setattr(decide, "prove_claim", raise_assertion_error)
    monkeypatch.setattr(CounterexampleSearch, "run_full_search", raise_assertion_error)


def test_decide_reuses_certificates_of_claim_and_needs(monkeypatch):
    stated = build_square_claim(1, needs=[build_gap_claim()])
    first = decide_claim(stated, stored=StoredEvidence())
    assert not first.reused and first.certificates.keys() == {"square", "gap"}
    forbid_search(monkeypatch)
    second = decide_claim(stated, stored=StoredEvidence(first.certificates))
    assert (second.verdict, second.reused, second.instances) == (Verdict.PROVED, True, 1)
    assert (second.proof, second.certificates) == (first.proof, first.certificates)


def test_decide_runs_optional_analyses_on_reused_proof():
    stated, options = build_square_claim(1), Options(cvc5=True, premises=True, tightness=True)
    result = decide_claim(stated, (), options, stored=StoredEvidence({"square": certify_claim(stated)}))
    assert result.reused and result.proof.confirmed_by_cvc5 and result.premises[0].witness and result.closest == "1"


@pytest.mark.parametrize("length", [None, 200])
def test_decide_ignores_stale_or_truncated_certificate(length):
    stored = StoredEvidence({"square": get_square_certificate()[:length]})
    result = decide_claim(build_square_claim(2), stored=stored)
    assert (result.verdict, result.reused, bool(result.certificates)) == (Verdict.REFUTED, False, False)


def test_decide_ignores_certificate_of_other_claim():
    result = decide_claim(build_square_claim(2), stored=StoredEvidence({"square": get_gap_certificate()}))
    assert result.verdict is Verdict.REFUTED


@pytest.mark.usefixtures("short_search")
def test_vacuous_claim_has_no_certificate():
    @claim("vacuous")
    def claim_vacuous(x: Number):
        return given(x > 1, x < 0).then(x == 5)

    result = decide_claim(claim_vacuous, stored=StoredEvidence())
    assert result.verdict is Verdict.VACUOUS and not result.certificates


def test_decide_reuses_only_current_and_shrunk_witness(monkeypatch):
    stated, checkpoints = build_square_claim(2), []
    first = decide_claim(stated, save=checkpoints.append)
    interrupted = next(checkpoint.result.witness for checkpoint in checkpoints if checkpoint.result.witness)
    assert not decide_claim(stated, stored=StoredEvidence({}, {"square": encode_witness(interrupted)})).reused
    stored = StoredEvidence({}, {"square": encode_witness(first.witness)})
    assert decide_claim(build_square_claim(1), stored=stored).verdict is Verdict.PROVED
    forbid_search(monkeypatch)
    second = decide_claim(stated, stored=stored)
    assert (second.verdict, second.found_by, second.witness) == (Verdict.REFUTED, "stored", first.witness)
