"""Induction, square roots and logsumexp. Each statement is true at `factor` 1 and false at 99/100."""

from importlib.util import find_spec

import pytest

from verify.core.syntax.claims import Claim
from verify.language import (
    AnyMdp,
    Fraction,
    Natural,
    NonNegative,
    Probability,
    count,
    distribution,
    exists,
    finite_set,
    forall,
    given,
    kernel,
    ln,
    logsumexp,
    maximum,
    sequence,
    sqrt,
    table,
    total,
    up_to,
)
from verify.prove.engine import prove_claim
from verify.run.certificates.certificate import build_certificate, replay_certificate
from verify.run.counterexample_search import CounterexampleSearch
from verify.run.options import DEFAULT_OPTIONS


def define_iterates(m, horizon):
    def apply_backup(previous, _, s):
        return maximum(m.actions_of(s), lambda a: m.backup(s, a, previous))

    return sequence("V", up_to(horizon), m.states, start=0, step=apply_backup)


def state_triangular_sum(factor):
    n = Natural("n")
    return total(up_to(n), lambda k: k) <= factor * n * (n + 1) / 2


def state_geometric_sequence(factor):
    n, ratio = Natural("n"), Probability("r")
    x = sequence("x", up_to(n), start=0, step=lambda x, k: 1 + ratio * x)
    return (1 - ratio) * x(n) <= factor * (1 - ratio**n)


def state_value_iteration_rate(factor):
    m, n = AnyMdp(), Natural("n")
    V, bound = define_iterates(m, n), factor * m.discount**n / (1 - m.discount)
    return given(m.rewards_within(0, 1)).then(forall(m.states, lambda s: abs(V(n, s) - m.V(s)) <= bound))


def state_increment_from_first_step(factor):
    m, n = AnyMdp(), Natural("n")
    V, later = define_iterates(m, n), up_to(n).where(lambda k: k >= 1)
    return given(m.rewards_within(0, 1)).then(
        forall(m.states, later, lambda s, k: abs(V(k, s) - V(k - 1, s)) <= factor * m.discount ** (k - 1))
    )


def state_transition_error(factor):
    m, n, eps = AnyMdp(), Natural("n"), NonNegative("eps")
    model, g = m.variant("2", transitions=True), m.discount
    V, W, bound = define_iterates(m, n), define_iterates(model, n), factor**70 * g * eps / (2 * (1 - g) ** 2)
    is_close = forall(m.pairs, lambda s, a: m.next(s, a).distance(model.next(s, a)) <= eps)
    return given(m.rewards_within(0, 1), is_close).then(forall(m.states, lambda s: V(n, s) - W(n, s) <= bound))


def state_root_mean_square(factor):
    X = finite_set("X")
    w, f = distribution("w", X), table("f", X)
    return w.avg(f) <= sqrt(factor * w.avg(lambda x: f(x) ** 2))


def state_policy_is_no_better(factor):
    m, n = AnyMdp(), Natural("n")
    V, pi = define_iterates(m, n), kernel("π", up_to(n), m.pairs)
    W = sequence("W", up_to(n), m.states, start=0, step=lambda W, k, s: pi(k, s).avg(lambda a: m.backup(s, a, W)))
    return forall(m.states, lambda s: W(n, s) <= factor * V(n, s))


def state_constant_horizon(factor):
    m = AnyMdp()
    V, g = define_iterates(m, 2), m.discount
    return given(m.rewards_within(0, 1)).then(forall(m.states, lambda s: V(2, s) <= factor * (1 + g)))


def state_mean_inequality(factor):
    x, y = NonNegative("x"), NonNegative("y")
    return sqrt(x * y) <= factor * (x + y) / 2


def state_soft_maximum_bound(factor):
    X = finite_set("X")
    f = table("f", X)
    return logsumexp(X, f) <= maximum(X, f) + factor * ln(count(X))


BUILDERS = [function for name, function in list(globals().items()) if name.startswith("state_")]
for_builders = pytest.mark.parametrize("build", BUILDERS, ids=lambda function: function.__name__)


def run_search(claim):
    search = CounterexampleSearch(claim.statement, DEFAULT_OPTIONS)
    search.run_initial_sampling()
    return search


@for_builders
def test_true_statement_is_proved_and_its_certificate_replays(build):
    claim, cvc5 = Claim("true", lambda: build(1)), find_spec("cvc5") is not None
    result = prove_claim(claim, cvc5=cvc5)
    assert result.theorem and result.confirmed_by_cvc5 == cvc5, result.failure
    search = run_search(claim)
    assert not search.found_by
    assert replay_certificate(build_certificate(claim, result, search.valid_instance), {}).proof.theorem


@for_builders
@pytest.mark.usefixtures("short_proof_attempts")
def test_false_statement_is_refuted_and_not_proved(build):
    claim = Claim("false", lambda: build(Fraction(99, 100)))
    assert prove_claim(claim).theorem is None
    (search := run_search(claim)).run_full_search()
    assert search.found_by


@pytest.mark.parametrize("offset", [-1, 1, Fraction(1, 2)])
def test_step_outside_range_prevents_proof(offset):
    def build_statement():
        f = table("f", steps := up_to(Natural("n")))
        return forall(steps, lambda k: f(k + offset) == f(k + offset))

    assert "defined" in prove_claim(Claim("undefined", build_statement)).failure


def test_chosen_step_is_a_number():
    claim = Claim("choice", lambda: exists(up_to(n := Natural("n")), lambda k: k == n))

    @claim.proof
    def _(p):
        n = p.get_symbol("n")
        last = p.choose(up_to(n), lambda k: k == n)
        p.have(last + 1 > n)

    assert prove_claim(claim).theorem


def test_constant_horizon_gives_one_range_in_statement_and_proof():
    def build_statement():
        f = table("f", up_to(3))
        return given(forall(up_to(3), lambda k: f(k) >= k)).then(f(2) >= 2)

    claim = Claim("constant", build_statement)

    @claim.proof
    def _(p):
        p.have(count(up_to(3)) == 4)

    assert [sort.name for sort in claim.statement.sorts] == ["0…3"] and prove_claim(claim).theorem


def test_ranges_with_different_horizons_are_not_confused():
    def build_statement():
        short, long = up_to(Natural("m")), up_to(Natural("n"))
        return count(short) == count(long)

    assert prove_claim(Claim("confused", build_statement)).theorem is None
