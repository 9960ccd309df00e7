"""Theorem 4, part 1: under Q*, Q-learning converges to Q*."""

from verify.families.behaviours import build_rare_action_example
from verify.language import (
    Expr,
    Proof,
    Setting,
    Statement,
    claim,
    computed,
    count,
    define,
    forall,
    given,
    ite,
)
from verify.papers.li.q_learning import TARGET_READING, QLearning, claim_mean_update_contracts
from verify.papers.li.quotients import claim_optimal_action_policy
lazy from verify.learning import step_sizes

SOURCE = "Li et al. 2006, Theorem 4, part 1"


@claim(
    "li.4.1.converges",
    expect="conditional",
    source=SOURCE,
    reading="The step sizes of each abstract pair lie in [0, 1] and sum to ∞, and their squares do not. The weights "
    "w(s, a) are arbitrary and the fixed point does not depend on them, so the behaviour may change at every step. "
    f"{TARGET_READING}",
    assuming=["stochastic approximation"],
    justification="Take Δ = Q − Q* on the abstract pairs, and F = target − Q*. Given the history, which includes the "
    "ground state, the mean target is that of weights concentrated on that state. The statement makes it a "
    "γ-contraction with the fixed point Q* for all weights, so the mean of F is at most γ ‖Δ‖ in size. The target "
    "grows at most linearly, which bounds the variance. The learner must meet the conditions on the step sizes.",
)
def claim_q_learning_converges(m: Setting) -> Statement:
    """Under Q*, Q-learning converges to the ground Q*, and its greedy policy is optimal."""
    q = QLearning(m)
    is_ground_q = forall(m.pairs, lambda s, a: q.abstract.Q(m.phi(s), a) == m.Q(s, a))
    return given(m.phi.is_q_star).then(*q.convergence_conditions, is_ground_q, q.is_greedy_optimal)


@claim_q_learning_converges.proof
def prove_q_learning_converges(p: Proof, m: Setting, q: QLearning, is_ground_q: Expr) -> None:
    p.have(is_ground_q)
    p.use(claim_optimal_action_policy, m=m, pick=lambda s: q.greedy_policy(m.phi(s)))
    p.use(claim_mean_update_contracts)


@claim(
    "li.4.1.global-steps",
    expect="refuted",
    source=SOURCE,
    reading="The conditions on the step sizes are on their sums over all times, as printed. Q starts at 0 and "
    "α_t = 1/t. One action is taken only at t = 4, 9, 16, ..., so infinitely often. The other is optimal and "
    "worth 0, so every target is the reward.",
    finding="ambiguous",
    cause="With α_t = 1/t, an action taken only at t = 4, 9, 16, … keeps half of its first error.",
    repair="Ask for both conditions over the updates of each abstract pair: li.4.1.converges.",
    examples=lambda: [build_rare_action_example()],
)
def claim_convergence_with_global_step_sizes(m: Setting) -> Statement:
    """Under Q*, Q-learning converges to Q* if every pair is visited for ever, Σ α_t = ∞ and Σ α_t² < ∞."""
    usual = m.optimal_policy()
    steps_decay = computed(
        "Σ α_t = ∞ and Σ α_t² < ∞",
        by=lambda _: step_sizes.is_robbins_monro_schedule(),
        uses=(),
        meaning="for 1/t",
        truth=True,
    )
    left = computed(
        "left",
        by=lambda _: step_sizes.compute_residual_error_fraction(),
        uses=(),
        meaning="Π (1 − α_t) over t = 4, 9, 16, ...",
    )
    limit = define(
        "Q_limit", m.pairs, lambda s, a: ite(a == usual(s), 0, (1 - left()) * m.R(s, a)), meaning="what Q tends to"
    )
    two_arms = count(m.states) == 1, count(m.actions) == 2, m.offers_everything, forall(m.states, lambda s: m.V(s) == 0)
    return given(*two_arms, m.phi.is_q_star, steps_decay()).then(forall(m.pairs, lambda s, a: limit(s, a) == m.Q(s, a)))
