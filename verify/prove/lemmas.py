"""Facts about MDPs that proofs keep needing. They are claims like any other: proved when first used, not trusted."""

from verify.core.proof import laws
from verify.core.syntax.binders import count, forall
from verify.core.syntax.claims import Claim, claim
from verify.core.syntax.declare import NonNegative, Number
from verify.core.syntax.premises import given
from verify.core.syntax.syntax import Expr
from verify.core.terms.statement import Statement
from verify.logic.vocabulary.parameter_types import AnyMdp, Setting
from verify.logic.vocabulary.partition_declarations import partition
from verify.logic.vocabulary.partitions import SymbolicPartition
from verify.prove.proof import Proof


def _is_in_value_range(m: AnyMdp, value: Expr, low: Expr, high: Expr) -> Expr:
    return (low / (1 - m.discount) <= value) & (value <= high / (1 - m.discount))


@claim("lemma.no-policy-is-better", expect="proved")
def no_policy_is_better(m: AnyMdp) -> Statement:
    """No deterministic policy is worth more than V*."""
    return given().then(forall(m.policies, m.states, lambda pi, s: m.V_pi(pi, s) <= m.V(s)))


@claim("lemma.no-stochastic-policy-is-better", expect="proved")
def no_stochastic_policy_is_better(m: AnyMdp) -> Statement:
    """No stochastic policy is worth more than V*."""
    sigma = m.stochastic_policy()
    return given().then(forall(m.states, lambda s: m.V_pi(sigma, s) <= m.V(s)))


@claim("lemma.greedy-is-optimal", expect="proved")
def greedy_is_optimal(m: AnyMdp) -> Statement:
    """A policy that takes an optimal action in every state is optimal."""
    greedy = m.policies.where(lambda pi: forall(m.states, lambda s: m.is_best(s, pi(s))))
    return given().then(forall(greedy, m.is_optimal))


@claim("lemma.optimal-value-range", expect="proved")
def optimal_value_range(m: AnyMdp, low: Number, high: Number) -> Statement:
    """Rewards between two bounds give optimal values between those over 1 − γ."""
    return given(m.rewards_within(low, high)).then(forall(m.states, lambda s: _is_in_value_range(m, m.V(s), low, high)))


@claim("lemma.policy-value-range", expect="proved")
def policy_value_range(m: AnyMdp, low: Number, high: Number) -> Statement:
    """Rewards between two bounds give every policy values between those over 1 − γ."""
    return given(m.rewards_within(low, high)).then(
        forall(m.policies, m.states, lambda pi, s: _is_in_value_range(m, m.V_pi(pi, s), low, high))
    )


@claim("lemma.blocks-are-fewer", expect="proved")
def blocks_are_fewer() -> Statement:
    """A partition has no more blocks than there are states."""
    m = AnyMdp()  # not a parameter, so that the statement omits its tables and also applies to a quotient
    phi = partition(m, "φ")
    return given().then(phi.size <= count(m.states))


@blocks_are_fewer.proof
def prove_block_count_bound(p: Proof, m: AnyMdp, phi: SymbolicPartition) -> None:
    p.use(laws.fibres, X=m.states, Y=phi.blocks, label=phi)
    p.have(forall(phi.blocks, lambda b: count(phi.members(b)) >= 1))


@claim("lemma.a-star-keeps-values", expect="proved")
def a_star_keeps_values(m: Setting) -> Statement:
    """Under a*, a block is worth what its members are, whatever the weights."""
    return given(m.phi.is_a_star).then(forall(m.states, lambda s: m.abstract.V(m.phi(s)) == m.V(s)))


@claim("lemma.abstract-q-error", expect="proved")
def abstract_q_error(m: Setting, eps: NonNegative) -> Statement:
    """Under Q*-ε, the abstract Q* is within ε / (1 − γ) of the ground one, whatever the weights."""
    return given(m.phi.q_star_within(eps)).then(
        forall(m.pairs, lambda s, a: abs(m.abstract.Q(m.phi(s), a) - m.Q(s, a)) <= eps / (1 - m.discount))
    )


LEMMAS = tuple(value for value in list(globals().values()) if isinstance(value, Claim))
