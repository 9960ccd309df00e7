"""Theorem 5: up to a*, model-based learning with fixed weights ends up optimal."""

from verify.language import Expr, NonNegative, Proof, Setting, Statement, claim, forall, given, norm, predicate
from verify.logic.vocabulary.mdps import SymbolicMdp
from verify.papers.li.behaviour import EPISODE_READING
from verify.papers.li.figure_1a import declare_behaviour_pair
from verify.papers.li.quotients import (
    STATE_WEIGHT_LEMMAS,
    claim_optimal_action_policy,
    claim_residual_bound,
    is_valid_mdp,
)
lazy from verify.families.figure_1a import Figure1a

SOURCE = "Li et al. 2006, Theorem 5"


def is_model_within_tolerance(one: SymbolicMdp, other: SymbolicMdp, eps: Expr | int) -> Expr:
    """Two abstract models differ by at most ε in every reward and probability."""

    def is_close(b: Expr, a: Expr) -> Expr:
        transitions_close = forall(one.states, lambda c: abs(one.P(b, a, c) - other.P(b, a, c)) <= eps)
        return (abs(one.R(b, a) - other.R(b, a)) <= eps) & transitions_close

    return forall(one.pairs, is_close)


class ModelLearning:
    """Any estimate of each ground pair's reward and transitions, mixed by the fixed weights."""

    def __init__(self, m: Setting) -> None:
        self.estimate = m.variant("est", rewards=True, transitions=True)
        self.phi = m.phi.of(self.estimate)
        self.learnt = self.phi.quotient(m.weights)
        self.policy = self.learnt.optimal_policy("π_est")


@claim(
    "li.5.converges",
    expect="conditional",
    source=SOURCE,
    reading="Every ground pair is tried infinitely often, and its own estimates are mixed by positive weights.",
    assuming=["the strong law of large numbers"],
    justification="The samples of a ground pair are independent, identically distributed and bounded, and there are "
    "finitely many pairs. So with probability 1, for each ε > 0, the premise on the estimates holds from some time on. "
    "The statement's error bounds tend to 0 with ε, and a small enough ε meets its condition on the action gaps.",
)
def claim_empirical_model_converges(m: Setting, eps: NonNegative) -> Statement:
    """Under a*, the empirical abstract model and its Q* tend to the true ones, and its policy ends up optimal."""
    learner, abstract = ModelLearning(m), m.abstract
    estimate, learnt = learner.estimate, learner.learnt
    slip = eps * (1 + m.discount * norm(m.phi.blocks, abstract.V))
    error = slip / (1 - m.discount)
    estimates_are_close = predicate(
        "each pair's estimated reward and transitions are within ε",
        forall(m.pairs, lambda s, a: abs(estimate.R(s, a) - m.R(s, a)) <= eps),
        forall(m.pairs, lambda s, a: estimate.next(s, a).distance(m.next(s, a)) <= eps),
    )
    wide_gaps = forall(
        abstract.pairs, lambda b, a: abstract.is_best(b, a) | (abstract.V(b) - abstract.Q(b, a) > 2 * error)
    )
    values_are_close = forall(abstract.pairs, lambda b, a: abs(learnt.Q(b, a) - abstract.Q(b, a)) <= error)
    return given(m.phi.is_a_star, m.weights.positive, estimates_are_close).then(
        is_model_within_tolerance(learnt, abstract, eps),
        values_are_close,
        wide_gaps.implies(m.is_optimal(m.phi.lift(learner.policy))),
    )


@claim_empirical_model_converges.proof
def prove_empirical_model_converges(
    p: Proof, m: Setting, eps: Expr, learner: ModelLearning, slip: Expr, wide_gaps: Expr, values_are_close: Expr
) -> None:
    phi, abstract, estimate, learnt = m.phi, m.abstract, learner.estimate, learner.learnt
    size = norm(phi.blocks, abstract.V)

    def build_successor_value(t: Expr) -> Expr:
        return abstract.V(phi(t))

    p.have(is_valid_mdp(learnt))
    p.have(forall(m.pairs, phi.blocks, lambda s, a, b: abs(learner.phi.mass(s, a, b) - phi.mass(s, a, b)) <= eps))
    p.have(is_model_within_tolerance(learnt, abstract, eps))
    p.have(forall(m.states, lambda t: abs(build_successor_value(t)) <= size))
    p.have(
        forall(
            m.pairs,
            lambda s, a: (
                abs(estimate.next(s, a).avg(build_successor_value) - m.next(s, a).avg(build_successor_value))
                <= eps * size
            ),
        )
    )
    p.have(
        forall(
            m.pairs,
            lambda s, a: (
                abs(estimate.backup(s, a, build_successor_value) - m.backup(s, a, build_successor_value)) <= slip
            ),
        )
    )
    for model in m, estimate:
        p.use(STATE_WEIGHT_LEMMAS.backup_lemma, m=model, phi=phi, F=abstract.V)
    p.have(forall(abstract.pairs, lambda b, a: abs(learnt.backup(b, a, abstract.V) - abstract.Q(b, a)) <= slip))
    p.use(claim_residual_bound, m=learnt, U=abstract.V, Z=abstract.Q, eta=slip)
    p.have(values_are_close)
    p.use(STATE_WEIGHT_LEMMAS.optimal_action_lemma, m=m)
    with p.suppose(wide_gaps):
        p.have(forall(phi.blocks, lambda b: abstract.is_best(b, learner.policy(b))))
        p.use(claim_optimal_action_policy, m=m, pick=lambda s: learner.policy(phi(s)))


@claim(
    "li.5.pooled-counts",
    expect="refuted",
    source=SOURCE,
    reading="The theorem fixes w, and does not say how the estimates use it. Here the learner sees only blocks, so it "
    f"pools its counts per block and action. {EPISODE_READING}",
    finding="ambiguous",
    cause="Counts pooled per block weigh each member by how often the policy goes there.",
    repair="Estimate each ground pair apart, and mix the estimates by the fixed weights: li.5.converges. With pooled "
    "counts and a fixed policy the model depends on that policy, but its plans are still optimal (li.4.2.greedy).",
    examples=lambda: [Figure1a().build_example()],
)
def claim_pooled_counts_converge(m: Setting) -> Statement:
    """Under a*, the empirical abstract model tends to one limit, whatever policy collects the data."""
    one, other, premises = declare_behaviour_pair(m)
    return given(*premises).then(is_model_within_tolerance(one.limit_mdp, other.limit_mdp, 0))
