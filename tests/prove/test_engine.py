import re
import sys
from pathlib import Path

import pytest

from verify.errors import InputError, InternalError, LanguageError
from verify.language import (
    AnyMdp,
    NonNegative,
    Number,
    Positive,
    Setting,
    Tasks,
    claim,
    distribution,
    exists,
    finite_set,
    forall,
    given,
    laws,
    lemmas,
    maximum,
    quantity,
    table,
    total,
)
from verify.papers import load_catalogue
from verify.prove import cvc5_check
from verify.prove.engine import prove_claim, prove_premises_unsatisfiable
from verify.scheduling.claim_registry import ClaimRegistry

MANUAL = (Path(__file__).parents[2] / "docs" / "proofs.md").read_text(encoding="utf-8")


def state_reward_shaping(m: AnyMdp):
    F = table("F", m.states)
    shaped = m.derived("F", reward=lambda s, a: m.backup(s, a, F) - F(s))
    return forall(m.pairs, lambda s, a: shaped.Q(s, a) == m.Q(s, a) - F(s))


def state_reward_scaling(m: AnyMdp, c: Positive):
    scaled = m.derived("c", reward=lambda s, a: c * m.R(s, a))
    return forall(m.states, lambda s: scaled.V(s) == c * m.V(s))


def state_lipschitz_bound(m: AnyMdp, eps: NonNegative):
    other = m.variant("2", rewards=True)
    return given(forall(m.pairs, lambda s, a: abs(m.R(s, a) - other.R(s, a)) <= eps)).then(
        forall(m.states, lambda s: abs(m.V(s) - other.V(s)) <= eps / (1 - m.discount))
    )


def state_residual_bound(m: AnyMdp, eps: NonNegative):
    W = table("W", m.states)
    small = forall(m.states, lambda s: abs(maximum(m.actions_of(s), lambda a: m.backup(s, a, W)) - W(s)) <= eps)
    return given(small).then(forall(m.states, lambda s: abs(W(s) - m.V(s)) <= eps / (1 - m.discount)))


def state_policy_improvement(m: AnyMdp):
    old, new = m.policy("old"), m.policy("new")
    return given(forall(m.states, lambda s: m.Q_pi(old, s, new(s)) >= m.V_pi(old, s))).then(
        forall(m.states, lambda s: m.V_pi(new, s) >= m.V_pi(old, s))
    )


def state_effective_horizon(m: AnyMdp):
    sigma = m.stochastic_policy()
    steps = quantity("steps", m.states, lambda X, s: 1 + m.discount * sigma(s).avg(lambda a: m.next(s, a).avg(X)))
    return forall(m.states, lambda s: steps(s) == 1 / (1 - m.discount))


def state_union_bound():
    X, K = finite_set("X"), finite_set("K")
    w, bad = distribution("w", X), table("bad", X, K, values=bool)
    return w.chance(lambda x: exists(K, lambda k: bad(x, k))) <= total(K, lambda k: w.chance(lambda x: bad(x, k)))


def state_discount_bound(m: AnyMdp, RMAX: NonNegative):
    other = m.variant("2", discount=True)
    g, h = m.discount, other.discount
    return given(m.rewards_within(0, RMAX), h <= g).then(
        forall(m.states, lambda s: m.V(s) - other.V(s) <= (g - h) * RMAX / ((1 - g) * (1 - h)))
    )


def state_simulation_lemma(m: AnyMdp, eps_r: NonNegative, eps_p: NonNegative, RMAX: NonNegative):
    other, g = m.variant("2", rewards=True, transitions=True), m.discount
    rewards = forall(m.pairs, lambda s, a: abs(m.R(s, a) - other.R(s, a)) <= eps_r)
    transitions = forall(m.pairs, lambda s, a: m.next(s, a).distance(other.next(s, a)) <= eps_p)
    bound = eps_r / (1 - g) + g * eps_p * RMAX / (2 * (1 - g) ** 2)
    return given(m.rewards_within(0, RMAX), rewards, transitions).then(
        forall(m.policies, m.states, lambda pi, s: abs(m.V_pi(pi, s) - other.V_pi(pi, s)) <= bound)
    )


def state_zero_model_loss(m: Setting):
    return given(m.phi.is_model).then(forall(m.states, lambda s: m.loss(s) == 0))


@pytest.mark.parametrize(
    "conjecture",
    [
        state_reward_shaping,
        state_reward_scaling,
        state_lipschitz_bound,
        state_residual_bound,
        state_policy_improvement,
        state_effective_horizon,
        state_union_bound,
        state_discount_bound,
        state_simulation_lemma,
        state_zero_model_loss,
    ],
)
def test_prove_succeeds_without_proof_script(conjecture):
    result = prove_claim(claim("mine")(conjecture), list(ClaimRegistry(load_catalogue).get_claims().values()))
    assert result.theorem and result.automatic, result.failure


def test_prove_accepts_manual_examples():
    names = {"__name__": "manual"}
    exec("".join(re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)), names)
    automatic, written = prove_claim(names["greedy_loss"]), prove_claim(names["residual_loss"])
    assert automatic.theorem and automatic.automatic
    assert written.theorem and not written.automatic
    assert "the Bellman operator contracts" in written.steps[0] and "law.mean" in written.laws
    assert all(f"`{lemma.function.__name__}`" in MANUAL for lemma in lemmas.LEMMAS)


def state_value_bound(m: AnyMdp):
    return given(m.rewards_within(0, 1)).then(forall(m.states, lambda s: m.V(s) <= 1 / (1 - m.discount)))


@pytest.mark.usefixtures("short_proof_attempts")
def test_prove_failure_names_step_and_goal():
    conjecture_claim = claim("mine")(state_value_bound)

    @conjecture_claim.proof
    def prove_conjecture(p, m):
        p.have(m.discount < 1)
        p.have(forall(m.states, lambda s: (m.V(s) >= 0) & (m.V(s) <= 1)))

    result = prove_claim(conjecture_claim)
    assert re.fullmatch(r"Step 2 \(line \d+\) fails\. It remains to show V\*\(\w\) ≤ 1\.", result.failure)
    assert result.theorem is None and result.steps[0] == "Have γ < 1"


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (lambda p, m: p.have(m.discount), "must be a formula"),
        (lambda p: p.have(True), "already evaluated this"),
        (lambda p, n: None, "asks for 'n'"),
        (lambda p: p.use("law.mena"), "Did you mean 'law.mean'"),
        (lambda p: p.use(3), "a claim, a law or the id"),
        (lambda p: p.use(laws.mean), "does not fit"),
        (lambda p, m: p.use(laws.mean, Z=m.states), "has no 'Z'"),
        (lambda p, m: p.use(laws.exp_bound, x=m.discount > 0), "wrong kind"),
        (lambda p, m: p.choose(m.states), "ranges and then a test"),
        (lambda p, m: forall(m.states, lambda s: p.have(s == s)), "outside"),
        (lambda p: p.qed(), "raised AttributeError"),
    ],
)
def test_invalid_proof_script_raises_language_error(script, message):
    conjecture_claim = claim("mine")(state_value_bound)
    conjecture_claim.proof(script)
    with pytest.raises(LanguageError, match=message):
        prove_claim(conjecture_claim)


def test_prove_rejects_false_lemma_expected_proved():
    def state_non_negative_values(m: AnyMdp):
        return forall(m.states, lambda s: m.V(s) >= 0)

    false, automatic, written = (
        claim(id, expect="proved")(state_non_negative_values) for id in ("false", "automatic", "written")
    )
    written.proof(lambda p: p.use(false))
    assert prove_claim(automatic, [false]).theorem is None
    assert "the lemma false is not proved" in prove_claim(written, [false]).failure


@pytest.mark.usefixtures("short_proof_attempts")
def test_use_requires_lemma_premises():
    @claim("mine")
    def conjecture_claim(m: AnyMdp):
        return forall(m.states, lambda s: m.V(s) >= 0)

    conjecture_claim.proof(lambda p: p.use(lemmas.optimal_value_range, low=0, high=1))
    assert "It remains to show R(s, a) ≥ 0" in prove_claim(conjecture_claim).failure


def test_use_applies_lemma_to_abstract_mdp_and_tasks():
    @claim("abstract")
    def abstract(m: Setting):
        return forall(m.abstract.policies, m.phi.blocks, lambda pi, b: m.abstract.V_pi(pi, b) <= m.abstract.V(b))

    @claim("family")
    def claim_task_family(tasks: Tasks):
        m = tasks.mdp
        return forall(tasks.tasks, m.policies, m.states, lambda k, pi, s: tasks(k).V_pi(pi, s) <= tasks(k).V(s))

    for conjecture_claim in (abstract, claim_task_family):
        conjecture_claim.proof(lambda p: p.use(lemmas.no_policy_is_better))
        result = prove_claim(conjecture_claim)
        assert result.theorem and result.steps[0].startswith("By lemma.no-policy-is-better"), result.failure


def test_prove_is_independent_of_earlier_calls():
    first = prove_claim(claim("first")(state_lipschitz_bound))
    prove_claim(claim("other")(state_reward_shaping))
    assert prove_claim(claim("second")(state_lipschitz_bound)).scripts == first.scripts
    lemma_dependent_claim = claim("needy")(state_discount_bound)
    assert prove_claim(lemma_dependent_claim, lemmas.LEMMAS).lemmas == ("lemma.optimal-value-range",)
    assert "lemma.optimal-value-range" not in prove_claim(lemma_dependent_claim).lemmas


def test_prove_premises_unsatisfiable_accepts_only_contradictions():
    m, x = AnyMdp(), Number("x")
    has_negative_value = exists(m.states, lambda s: m.V(s) < 0)
    assert prove_premises_unsatisfiable(
        given(exists(m.pairs, lambda s, a: m.Q(s, a) > m.V(s))).then(has_negative_value)
    ).theorem
    assert prove_premises_unsatisfiable(
        given(m.rewards_within(0, 1), has_negative_value).sometimes(has_negative_value)
    ).theorem
    for possible in (
        has_negative_value,
        m.discount**2 * 2 == 1,
        1 / x > 1 / x,
    ):  # the last is undefined at 0, which is not false
        assert prove_premises_unsatisfiable(given(possible).then(has_negative_value)).theorem is None


def test_prove_rejects_existential_claim():
    assert "witness" in prove_claim(claim("some")(lambda: given().sometimes(Number("x") > 0))).failure


def test_cvc5_check_confirms_raises_or_abstains(monkeypatch):
    pytest.importorskip("cvc5")
    conjecture_claim = claim("mine")(state_value_bound)
    assert (
        prove_claim(conjecture_claim, cvc5=True).confirmed_by_cvc5
        and not prove_claim(conjecture_claim).confirmed_by_cvc5
    )
    with pytest.raises(InternalError, match="cvc5 refutes"):
        cvc5_check.confirm_scripts(["(set-logic ALL)(declare-const x Real)(assert (> x 0.0))(check-sat)"])
    monkeypatch.setattr(cvc5_check, "RESOURCE_LIMIT", 1)
    result = prove_claim(conjecture_claim, cvc5=True)
    assert result.theorem and not result.confirmed_by_cvc5


def test_missing_cvc5_error_includes_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "cvc5", None)
    with pytest.raises(InputError, match="pip install cvc5"):
        prove_claim(claim("mine")(state_value_bound), cvc5=True)
