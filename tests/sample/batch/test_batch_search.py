import numpy as np
import pytest

from tests.sample.conjectures import build_loss_bound
from verify.core.evaluation.evaluate import Outcome, evaluate_statement, get_witness_outcome
from verify.core.evaluation.values import iter_entries
from verify.core.numbers.rationals import mpq
from verify.language import (
    AnyMdp,
    Fraction,
    Natural,
    NonNegative,
    Setting,
    Tasks,
    Undiscounted,
    claim,
    computed,
    count,
    distribution,
    exists,
    forall,
    given,
    labellings,
    norm,
    table,
    total,
)
from verify.logic.instances.conversion import compute_complexity, get_dimensions
from verify.logic.instances.statistics import SearchStatistics, evaluate_bound_ratio
from verify.sample.batch.search import BatchedSearch
from verify.sample.batch.solvers import solve_bellman_equations, solve_fixed_points
from verify.sample.engine import shrink_witness


def run_search(statement, budget, seed=0, **options):
    statistics = SearchStatistics(statement)
    BatchedSearch(statistics, seed, **options).run_search(budget)
    return statistics


@claim("horizon")
def lost_horizon_factor(m: Setting, eps: NonNegative):
    bound = 10 * eps / (1 - m.discount)
    return given(m.rewards_within(0, 1), m.phi.model_within(eps, eps)).then(
        forall(m.states, lambda s: abs(m.abstract.V(m.phi(s)) - m.V(s)) <= bound)
    )


@claim("equalities")
def stationary_mean_value(m: AnyMdp):
    pi, mu = m.policy(), distribution("μ", m.states)
    is_stationary = forall(m.states, lambda t: mu.avg(lambda s: m.P(s, pi(s), t)) == mu(t))
    return given(is_stationary, forall(m.states, lambda s: mu(s) > 0), mu.avg(lambda s: m.R(s, pi(s))) == 0).then(
        forall(m.states, lambda s: m.V_pi(pi, s) == 0)
    )


@claim("integer")
def integer_horizon(m: AnyMdp, n: Natural):
    return given(m.rewards_within(0, 1), n >= norm(m.states, m.V), n >= 7).then(m.discount**n <= Fraction(9, 10))


@claim("undiscounted")
def undiscounted_values(m: Undiscounted):
    return given(m.discount == 1, m.rewards_within(0, 1)).then(norm(m.states, m.V) <= 3 * count(m.states))


@claim("tasks")
def common_optimal_policy(family: Tasks):
    m = family.mdp
    has_same_rewards = forall(
        family.tasks, family.tasks, m.pairs, lambda j, k, s, a: family(j).R(s, a) == family(k).R(s, a)
    )
    return given(has_same_rewards).then(
        exists(m.policies, lambda pi: forall(family.tasks, lambda k: family(k).is_optimal(pi)))
    )


@claim("largest")
def largest_size(m: AnyMdp):
    return given(count(m.states) == 8, count(m.actions) == 4, m.offers_everything, m.rewards_within(0, 1)).then(
        norm(m.states, m.V) <= 50
    )


@claim("existential")
def exact_abstraction_exists(m: Setting):
    return given(m.phi.is_q_star).sometimes(~m.phi.is_model)


FALSE_CLAIMS = [
    lost_horizon_factor,
    stationary_mean_value,
    integer_horizon,
    undiscounted_values,
    common_optimal_policy,
    largest_size,
    exact_abstraction_exists,
]


@pytest.mark.parametrize("false_claim", FALSE_CLAIMS, ids=lambda false_claim: false_claim.id)
def test_search_finds_exact_witness(false_claim):
    statement = false_claim.statement
    witness = run_search(statement, 3000).witness
    assert evaluate_statement(statement, witness.copy_with_values({})) is get_witness_outcome(statement)


def test_search_refutes_loss_bound_with_lowered_constant():
    assert run_search(build_loss_bound(Fraction(19, 20)), 12_000).witness is not None


def test_rounding_error_is_not_a_witness():
    x = table("x")()
    statistics = run_search(given(x > 0).then((x + 10**20) - 10**20 == x), 100)
    assert statistics.valid_count > 0 and statistics.witness is None


def test_screened_instances_are_counted_separately():
    statistics = run_search(build_loss_bound(1), 500, max_states=2, max_actions=1)
    assert statistics.witness is None and statistics.screened_count > 10_000 and 0 < statistics.attempt_count < 20


def test_search_respects_size_limits():
    statement = lost_horizon_factor.statement
    assert get_dimensions(
        statement, run_search(statement, 3000, min_states=5, max_states=5, max_actions=1).witness
    ) == (5, 1)


def test_statement_with_procedure_is_not_screened():
    m = AnyMdp()
    constant = computed("c", by=lambda instance: 1, meaning="one", uses=m.symbols)
    assert run_search(given().then(constant() <= 0), 100).screened_count == 0


def test_sizes_with_too_many_maps_are_skipped():
    m = Setting()
    statement = given().then(forall(labellings(m), labellings(m), lambda phi, psi: phi.size + psi.size >= 2))
    assert run_search(statement, 100, min_states=8).screened_count == 0


@pytest.mark.parametrize(("cost", "expected_sweeps"), [(1, [0]), (1_000, [1]), (10**6, [])])
def test_costly_sizes_are_deferred_or_dropped(monkeypatch, cost, expected_sweeps):
    def record_sweep(search, run, sweep):
        sweeps.append(sweep)
        return start_run(search, run, sweep)

    sweeps, start_run = [], BatchedSearch._start_run
    monkeypatch.setattr(BatchedSearch, "_start_run", record_sweep)
    monkeypatch.setattr("verify.sample.batch.search.estimate_cost", lambda *_: cost)
    run_search(build_loss_bound(1), 0.001)
    assert sweeps == expected_sweeps


def test_tightness_search_approaches_loss_bound():
    statistics = SearchStatistics(statement := build_loss_bound(1))
    search = BatchedSearch(
        statistics, 0, min_states=4, max_states=4, max_actions=2, measures_tightness=True, discount=mpq(1, 2)
    )
    for _ in range(25):
        if (statistics.max_ratio or 0) <= mpq(9, 10):
            search.run_search(100)
    assert statistics.witness is None and statistics.discounts == {mpq(1, 2)} and mpq(9, 10) < statistics.max_ratio <= 1
    instance = statistics.max_ratio_instance.copy_with_values({})
    assert evaluate_statement(statement, instance) is Outcome.HOLDS
    assert evaluate_bound_ratio(statement, instance) == statistics.max_ratio


def test_shrunk_witness_has_short_numbers():
    statement = lost_horizon_factor.statement
    witness = run_search(statement, 3000).witness
    shrunk = shrink_witness(statement, witness)
    assert evaluate_statement(statement, shrunk.copy_with_values({})) is Outcome.FAILS
    assert compute_complexity(statement, shrunk) <= compute_complexity(statement, witness)
    [model] = statement.models
    numbers = [
        x for v in (model.reward, model.discount, model.transition) for _, x in iter_entries(shrunk[v], len(v.params))
    ]
    assert max(number.denominator for number in numbers) <= 1000


def test_newton_iteration_converges_where_terms_of_a_maximum_are_tied():
    def apply_equation(points):
        return np.broadcast_to(1 + 0.99 * points.max(axis=0), points.shape)

    assert np.allclose(solve_fixed_points(apply_equation, 3, (1,)), 100)


def test_size_with_a_costly_exact_check_is_searched():
    @claim("labellings")
    def has_few_values(m: AnyMdp):
        def is_coarse_and_exact(label):
            block_count = total(m.states, lambda s: 1 / count(m.states.where(lambda t: label(t) == label(s))))
            is_exact = forall(m.states, m.states, lambda s, t: (label(s) != label(t)) | (m.V(s) == m.V(t)))
            return (block_count <= Fraction(9, 2)) & is_exact

        return exists(labellings(m), is_coarse_and_exact)

    statistics = run_search(has_few_values.statement, 2_000, min_states=5, max_states=5, max_actions=1)
    assert evaluate_statement(has_few_values.statement, statistics.witness) is Outcome.FAILS


@pytest.mark.parametrize(("loop_reward", "expected"), [(0, [1, 0]), (1e-16, [1, 0]), (1e-10, [np.nan, np.nan])])
def test_recurring_reward_has_no_value_at_discount_1(loop_reward, expected):
    rewards, transitions = np.array([[1, loop_reward]]), np.array([[[0, 1], [0, 1]]])
    values, _ = solve_bellman_equations(rewards[..., None], (1 - 1e-12) * transitions[..., None], may_diverge=True)
    assert values[:, 0] == pytest.approx(expected, nan_ok=True)
