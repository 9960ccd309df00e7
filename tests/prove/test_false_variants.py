"""False variants of the theorems. Each has a replayable witness, and no tactic or written proof proves it."""

import pytest

from verify.core.syntax.claims import Claim
from verify.language import (
    Fraction,
    NonNegative,
    Positive,
    Setting,
    Undiscounted,
    ceil,
    claim,
    count,
    distribution,
    exists,
    exp,
    finite_set,
    forall,
    given,
    ln,
    maximum,
    partition,
    same_buckets,
    table,
    total,
)
from verify.logic.instances.statistics import SearchStatistics
from verify.papers import load_catalogue
from verify.papers.abel import theorem_3_2, theorem_3_3
from verify.papers.li import figure_1b, theorem_2, theorem_3
from verify.prove.engine import prove_claim
from verify.run.evidence import build_replayed_witness
from verify.sample.engine import sample_instances
from verify.scheduling.claim_registry import ClaimRegistry
from verify.smt.engine import search

pytestmark = pytest.mark.usefixtures("short_proof_attempts")
LEMMAS = list(ClaimRegistry(load_catalogue).get_claims().values())  # the refuted claims too
VARIANTS = {}


def register_variant(name, statement, proof_of=None, kind=Setting):
    def state_claim(m: kind, eps: NonNegative, d: Positive):
        return statement(m, eps, d)

    VARIANTS[name] = claim(name)(state_claim), proof_of


def for_all_states(m, predicate):
    return forall(m.states, predicate)


def has_loss_at_most(m, bound):
    return for_all_states(m, lambda s: m.loss(s) <= bound)


def agrees_on_enabled_actions(m, predicate):
    """Blocks may mix states with different enabled actions."""
    return forall(
        m.phi.pairs, lambda s, t: forall(m.actions_of(s).where(lambda a: m.offers(t, a)), lambda a: predicate(s, t, a))
    )


def has_equal_q_on_enabled_actions(m):
    return agrees_on_enabled_actions(m, lambda s, t, a: m.Q(s, a) == m.Q(t, a))


def make_size_bound(factor, premise=True):
    def statement(m, eps, d):
        phi, buckets = m.phi, partition(m, "ψ", by=same_buckets(m, d))
        premises = [phi.q_star_within(eps)] if premise else []
        return given(*premises).then(buckets.size <= factor(m, ceil(eps / d)) * phi.size)

    return statement


def make_table_statement(formula):
    def statement(*_):
        X = finite_set("X")
        return given().then(formula(X, distribution("w", X), table("f", X), table("h", X)))

    return statement


is_planning_optimal, loss = theorem_3.is_lifted_policy_optimal, theorem_3_2.claim_loss_bound

# Premises dropped or weakened
register_variant("no-premise", lambda m, *_: given().then(is_planning_optimal(m)))
register_variant(
    "pi-star-plans", lambda m, *_: given(m.phi.is_pi_star).then(is_planning_optimal(m)), theorem_3.claim_q_star_planning
)
register_variant(
    "zero-weights", lambda m, *_: given(m.phi.is_a_star).then(is_planning_optimal(m)), theorem_3.claim_a_star_planning
)
register_variant(
    "nothing-tempts", lambda m, *_: given().then(figure_1b.has_positive_loss(m)), figure_1b.claim_loss_for_any_weights
)
register_variant(
    "any-size",
    make_size_bound(lambda m, k: (k + 1) ** count(m.actions), premise=False),
    theorem_3_3.claim_general_size_bound,
)
register_variant("any-partition", lambda m, *_: given().then(m.phi.is_pi_star))
register_variant("model-identity", lambda m, *_: given(m.phi.is_model).then(m.phi.is_identity))
register_variant(
    "q-star-q-pi", lambda m, *_: given(m.phi.is_q_star).then(m.phi.is_q_pi), theorem_2.claim_model_implies_q_pi
)
register_variant("a-star-q-star", lambda m, *_: given(m.phi.is_a_star).then(m.phi.is_q_star))
register_variant("pi-star-a-star", lambda m, *_: given(m.phi.is_pi_star).then(m.phi.is_a_star))
register_variant("within-buckets", lambda m, _, d: given(m.phi.q_star_within(d)).then(m.phi.q_star_buckets(d)))
register_variant(
    "finer-both-ways", lambda m, *_: given(m.phi.finer_than(psi := partition(m))).then(psi.finer_than(m.phi))
)
register_variant("values-positive", lambda m, *_: given().then(for_all_states(m, lambda s: m.V(s) >= 0)))

# Constants lowered
register_variant(
    "loss-1", lambda m, e, _: given(m.phi.q_star_within(e)).then(has_loss_at_most(m, e / (1 - m.discount))), loss
)
register_variant(
    "loss-2", lambda m, e, _: given(m.phi.q_star_within(e)).then(has_loss_at_most(m, 2 * e / (1 - m.discount))), loss
)
register_variant("half-width", lambda m, _, d: given(m.phi.q_star_buckets(d)).then(m.phi.q_star_within(d / 2)))
register_variant(
    "one-digit-fewer", make_size_bound(lambda m, k: k ** count(m.actions)), theorem_3_3.claim_general_size_bound
)
register_variant("no-factor", make_size_bound(lambda m, k: 1))
register_variant(
    "no-horizon", lambda m, e, _: given(m.rewards_within(0, e)).then(for_all_states(m, lambda s: m.V(s) <= e))
)
register_variant(
    "short-horizon", lambda m, e, _: given(m.rewards_within(0, e)).then(for_all_states(m, lambda s: m.V(s) <= 4 * e))
)
register_variant("fewer-blocks", lambda m, *_: given().then(m.phi.size <= count(m.actions)))

# Strictness changed
register_variant("loss-strict", lambda m, *_: given(m.phi.is_q_star).then(for_all_states(m, lambda s: m.loss(s) < 0)))
register_variant("q-below-v", lambda m, *_: given().then(forall(m.pairs, lambda s, a: m.Q(s, a) < m.V(s))))
register_variant("discount-positive", lambda m, *_: given().then(m.discount > 0))
register_variant("cancel-discount", lambda m, e, d: given(m.discount * e <= m.discount * d).then(e <= d))
register_variant("ceil-strict", lambda m, e, d: given().then(e / d < ceil(e / d)))
register_variant("ceil-adds", lambda m, e, d: given().then(ceil(e) + ceil(d) <= ceil(e + d)))
register_variant("exp-strict", lambda m, e, _: given().then(1 + e < exp(e)))
register_variant("ln-positive", lambda m, _, d: given(d != 1).then(ln(d) > 0))
register_variant("above-mean", make_table_statement(lambda X, w, f, _: exists(X, lambda x: f(x) > w.avg(f))))
register_variant(
    "max-adds",
    make_table_statement(lambda X, _, f, h: maximum(X, f) + maximum(X, h) <= maximum(X, lambda x: f(x) + h(x))),
)
register_variant(
    "mean-product", make_table_statement(lambda X, w, f, h: w.avg(lambda x: f(x) * h(x)) == w.avg(f) * w.avg(h))
)
register_variant("term-below-sum", make_table_statement(lambda X, _, f, h: forall(X, lambda x: f(x) <= total(X, f))))
register_variant(
    "all-have-weight",
    make_table_statement(lambda X, w, f, _: (w.avg(f) >= maximum(X, f)).implies(forall(X, lambda x: f(x) >= w.avg(f)))),
)
register_variant(
    "markov",
    make_table_statement(
        lambda X, w, f, _: w.chance(lambda x: f(x) >= 1) <= Fraction(1, 2) * w.avg(lambda x: abs(f(x)))
    ),
)

# False only where states have different enabled actions
register_variant(
    "mixed-plans",
    lambda m, *_: given(has_equal_q_on_enabled_actions(m)).then(is_planning_optimal(m)),
    theorem_3.claim_q_star_planning,
)
register_variant("mixed-a-star", lambda m, *_: given(has_equal_q_on_enabled_actions(m)).then(m.phi.is_a_star))
register_variant(
    "mixed-values",
    lambda m, *_: given(has_equal_q_on_enabled_actions(m)).then(forall(m.phi.pairs, lambda s, t: m.V(s) == m.V(t))),
)
register_variant(
    "shared-action",
    lambda m, *_: given().then(exists(m.actions, lambda a: for_all_states(m, lambda s: m.offers(s, a)))),
)

# False only at discount 1
register_variant(
    "undiscounted",
    lambda m, *_: given(m.phi.is_q_star).then(is_planning_optimal(m)),
    theorem_3.claim_q_star_planning,
    Undiscounted,
)
register_variant(
    "undiscounted-a-star",
    lambda m, *_: given(m.phi.is_a_star, m.weights.positive).then(is_planning_optimal(m)),
    theorem_3.claim_a_star_planning,
    Undiscounted,
)
register_variant(
    "undiscounted-greedy",
    lambda m, *_: given(m.is_greedy(pi := m.policy())).then(m.is_optimal(pi)),
    kind=Undiscounted,
)


def test_variant_count_is_at_least_40():
    assert len(VARIANTS) >= 40


@pytest.mark.parametrize(
    "theorem", dict.fromkeys(proof_of for _, proof_of in VARIANTS.values() if proof_of), ids=lambda theorem: theorem.id
)
def test_shortened_attempt_proves_the_true_theorem(theorem):
    """So a variant's written proof fails because the variant is false, not because the budget is small."""
    uncached = Claim("uncached", theorem.function)
    uncached.script = theorem.script
    assert prove_claim(uncached, LEMMAS).theorem


@pytest.mark.parametrize("name", VARIANTS)
def test_prove_rejects_false_variant(name):
    false_claim, proof_of = VARIANTS[name]
    statistics = SearchStatistics(false_claim.statement)
    sample_instances(statistics, 0, 3000)
    if statistics.witness is None:
        search(statistics, 0, 1, max_states=4)
    assert statistics.witness is not None
    build_replayed_witness(false_claim, statistics.witness)  # raises unless it replays
    assert prove_claim(false_claim, LEMMAS).theorem is None
    if proof_of:
        false_claim.proof(proof_of.script)
        assert "remains to show" in prove_claim(false_claim, LEMMAS).failure
