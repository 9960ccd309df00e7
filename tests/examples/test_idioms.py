"""Each idiom of docs/language.md, in a statement that is true with `wrong` = 0 and false with 1."""

import pytest

from verify.language import Setting, count, forall, given, total
from verify.logic.instances.statistics import SearchStatistics
from verify.sample.engine import sample_instances


def state_lifted_stochastic_policy(m, wrong):
    pi = m.abstract.stochastic_policy()
    same = forall(m.states, lambda s: m.V_pi(m.phi.lift(pi), s) == m.abstract.V_pi(pi, m.phi(s)))
    return given(m.phi.is_q_star if wrong else m.phi.is_model).then(same)


def state_greedy_stochastic_policy(m, wrong):
    pi = m.stochastic_policy()
    return given(m.is_greedy(pi, m.R if wrong else m.Q)).then(m.is_optimal(pi))


def state_occupancy_from_state(m, wrong):
    pi, horizon = m.policy(), 1 if wrong else 1 / (1 - m.discount)
    return given().then(
        forall(m.states, lambda s: m.V_pi(pi, s) == horizon * m.occupancy(pi, s).avg(lambda t: m.R(t, pi(t))))
    )


def state_deterministic_transition(m, wrong):
    still = m.derived("still", next=m.next if wrong else lambda s, a: s)
    return given().then(forall(m.pairs, lambda s, a: still.V(s) >= m.R(s, a) / (1 - m.discount)))


def state_filtered_pairs(m, wrong):
    best = m.pairs.where(m.offers if wrong else m.is_best)
    return given().then(count(best) >= count(m.states), total(best, lambda s, a: m.V(s) - m.Q(s, a)) == 0)


def state_equal_distributions(m, wrong):
    def has_equal_dynamics(s, t, a):
        return (m.R(s, a) == m.R(t, a)) & (m.next(s, a) == m.next(s if wrong else t, a))

    return given(m.phi.agrees(has_equal_dynamics)).then(m.phi.is_model)


@pytest.mark.parametrize("wrong", [0, 1])
@pytest.mark.parametrize(
    "idiom",
    [
        state_lifted_stochastic_policy,
        state_greedy_stochastic_policy,
        state_occupancy_from_state,
        state_deterministic_transition,
        state_filtered_pairs,
        state_equal_distributions,
    ],
)
def test_idiom_matches_documented_semantics(idiom, wrong):
    tally = SearchStatistics(idiom(Setting(), wrong))
    sample_instances(tally, 0, 600 if wrong else 250)
    assert tally.valid_count and tally.undefined_instance is None and (tally.witness is not None) == wrong
