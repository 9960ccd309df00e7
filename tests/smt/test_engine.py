from dataclasses import replace
from itertools import permutations, product

import pytest
import z3

from tests.sample.test_sample import KNOWN_SIZES
from verify.core.evaluation.evaluate import Outcome, evaluate_statement
from verify.core.evaluation.values import iter_entries
from verify.core.numbers.rationals import mpq
from verify.core.proof.z3_solver import SolverStatus, check_satisfiability
from verify.core.terms.terms import Role
from verify.errors import InternalError
from verify.language import (
    AnyMdp,
    Fraction,
    Natural,
    NonNegative,
    Number,
    Positive,
    Setting,
    Tasks,
    computed,
    count,
    exists,
    exp,
    forall,
    given,
    ln,
    maximum,
    partition,
    quantity,
    table,
    total,
    up_to,
)
from verify.logic.instances.conversion import get_dimensions
from verify.logic.instances.instance import Instance
from verify.logic.instances.statistics import SearchStatistics, evaluate_bound_ratio
from verify.papers import load_catalogue
from verify.smt import query_context, ratio_maximization
from verify.smt.cases import enumerate_cases
from verify.smt.engine import bounded, generate, search, tighten
from verify.smt.smtlib_builder import SmtlibBuilder

CLAIMS = {claim.id: claim for claim in load_catalogue()}
TRUE_CLAIMS = [id for id, claim in CLAIMS.items() if claim.expect not in ("refuted", "witnessed")]


def make_loss_bound(constant):
    m, eps = Setting(), NonNegative("eps")
    bound = constant * eps / (1 - m.discount) ** 2
    return given(m.phi.q_star_within(eps)).then(forall(m.states, lambda s: m.loss(s) <= bound))


def run_engines(statement, effort=0.3):
    statistics = SearchStatistics(statement)
    generate(statistics, 0, effort)
    sizes = bounded(statistics, effort)
    search(statistics, 0, effort)
    return statistics, sizes


class RecordingStatistics(SearchStatistics):
    def __init__(self, statement):
        super().__init__(statement)
        self.recorded_values = []

    def record_instance(self, instance):
        self.recorded_values.append([instance[variable] for variable in self.statement.variables])
        return super().record_instance(instance)


# Generating


@pytest.mark.parametrize("id", TRUE_CLAIMS)
def test_generate_finds_instances_for_true_claims(id):
    statistics = SearchStatistics(CLAIMS[id].statement)
    generate(statistics, 0, 1 if id == "li.6.gadget" else 0.2)  # few slices contain the gadget
    assert statistics.valid_count and statistics.witness is None and statistics.undefined_instance is None


def test_generate_produces_diverse_instances():
    statistics = RecordingStatistics(CLAIMS["li.3.qstar"].statement)
    generate(statistics, 0)
    reward = statistics.statement.variables.index(statistics.statement.get_symbol("R"))
    rewards = {r for values in statistics.recorded_values for _, r in iter_entries(values[reward], 2)}
    assert statistics.valid_count == statistics.attempt_count and statistics.merged_count > statistics.valid_count / 2
    assert len(statistics.sizes) > 5 and len(statistics.discounts) > 3 and len(rewards) > 30


@pytest.mark.parametrize(
    "premise",
    [
        lambda m: forall(m.states, lambda s: m.V(s) == Fraction(7, 3)),
        lambda m: m.discount == Fraction(99, 101),
        lambda m: forall(m.pairs, lambda s, a: (m.V(s) == Fraction(7, 3)) & (m.R(s, a) == 1)),
        lambda m: forall(m.pairs, lambda s, a: m.P(s, a, s) == Fraction(5, 17)),
        lambda m: forall(m.pairs, lambda s, a: m.P(s, a, s) == m.discount / 7 + Fraction(1, 13)),
    ],
)
def test_generate_satisfies_equality_premises(premise):
    m = AnyMdp()
    statistics = SearchStatistics(given(premise(m)).then(m.discount < 1))
    generate(statistics, 0, 0.5)
    assert statistics.valid_count == statistics.attempt_count > 1


def test_generate_is_deterministic_per_seed():
    def generate_instances(seed):
        statistics = RecordingStatistics(make_loss_bound(2))
        generate(statistics, seed, 0.3)
        tighten(statistics, seed, 0.005)
        return repr(statistics.recorded_values)

    first, other = generate_instances(1), generate_instances(2)
    assert first == generate_instances(1) != other


def test_procedure_claim_gets_instances_but_no_bounded_sizes():
    m = AnyMdp()
    halved = computed("halved", by=lambda i: i.evaluate_term(m.discount.term) / 2, uses=m.symbols, meaning="")()
    statistics = SearchStatistics(given(halved > 0).then(halved < m.discount))
    generate(statistics, 0, 0.2)
    assert statistics.valid_count and bounded(statistics) == search(statistics, 0) == []


# Witnesses


@pytest.mark.parametrize("constant", [Fraction(3, 2), Fraction(19, 10)])
@pytest.mark.parametrize("seed", range(3))
def test_search_refutes_lowered_constant(constant, seed):
    statistics = SearchStatistics(make_loss_bound(constant))
    search(statistics, seed)
    assert evaluate_statement(statistics.statement, statistics.witness) is Outcome.FAILS


SIZES = {id: size for id, size in KNOWN_SIZES.items() if not CLAIMS[id].statement.has_procedures} | {
    "abel.3.3.size-tight": (4, 2),
    "abel.3.3.1.printed": (2, 2),
    "abel.3.3.1.transitive": (3, 1),
}


@pytest.mark.parametrize("id", SIZES)
def test_search_finds_witness_at_known_size(id):
    statistics, (states, actions) = SearchStatistics(CLAIMS[id].statement), SIZES[id]
    for effort in (0.5, 5):  # the sizes with fewer actions have no witness, and use their whole share of the effort
        if statistics.witness is None:
            search(statistics, 0, effort, min_states=states, max_states=states, max_actions=actions)
    assert get_dimensions(statistics.statement, statistics.witness)[0] == states


def test_search_finds_five_state_counterexample():
    m = AnyMdp()
    rising = m.states.where(lambda s: exists(m.states, lambda t: m.V(s) + 1 == m.V(t)))
    statistics = SearchStatistics(given(m.discount > 0).then(count(rising) <= 3))
    assert all(states < 5 for states, _ in bounded(statistics, 0.3)) and statistics.witness is None
    assert (4, 2) in search(statistics, 0)
    assert get_dimensions(statistics.statement, statistics.witness)[0] == 5


def test_tighten_attains_loss_bound(monkeypatch):
    monkeypatch.setattr(ratio_maximization, "_TARGET_RATIO", mpq(991, 1000))  # stop once the assertion holds
    statistics = SearchStatistics(make_loss_bound(2))
    tighten(statistics, 2, discount=mpq(1, 2))
    assert (
        mpq(99, 100)
        < statistics.max_ratio
        == evaluate_bound_ratio(statistics.statement, statistics.max_ratio_instance)
        <= 1
    )
    assert statistics.discounts == {mpq(1, 2)}


def test_tighten_finds_simple_maximum_exactly():
    x, y = Positive("x"), Number("y")
    statistics = SearchStatistics(given(7 * y <= 5 * x).then(y <= x))
    tighten(statistics, 0, 0.01)
    assert statistics.max_ratio == mpq(5, 7)


def test_incorrect_translation_raises_internal_error(monkeypatch):
    monkeypatch.setattr(SmtlibBuilder, "encode_maximum", lambda _, candidates: candidates[0][1])
    x, y = Number("x"), Number("y")
    with pytest.raises(InternalError):
        search(SearchStatistics(given().then(y <= maximum(x, y))), 0)


def test_model_with_oversized_number_is_no_translation_error():
    x = Number("x")
    fixed_point = quantity("y", lambda y: y() / 2 + 1 / (x + 3) ** 10**9)  # the power is over the size limit
    statistics = SearchStatistics(given(x > 2).then(fixed_point() < 0))
    instance = Instance(dict.fromkeys(x.term.symbols, mpq(0)))
    result = query_context.QueryResult(SolverStatus.SAT, instance, exact=True)
    query_context.QueryContext(statistics).validate_witness(result)
    assert (statistics.attempt_count, statistics.valid_count, statistics.witness) == (1, 0, None)


# Bounded sizes


@pytest.mark.parametrize("id", ["li.2.qstar-astar", "li.3.astar"])
def test_bounded_verifies_sizes_with_mergeable_states(id):
    sizes = bounded(SearchStatistics(CLAIMS[id].statement))
    assert sizes == sorted(sizes) and {(1, 1), (1, 2), (2, 1), (2, 2)} <= set(sizes)


def test_bounded_finds_isolated_counterexample():
    m = Setting()
    isolated_case = (m.discount == Fraction(997, 1009)) & ~m.offers_everything & ~m.phi.is_identity
    statistics = SearchStatistics(replace(given().then(~isolated_case), declared=m.symbols))
    assert bounded(statistics) == [(1, 1), (1, 2), (2, 1)]
    assert get_dimensions(statistics.statement, statistics.witness) == (2, 2)


def test_bounded_excludes_size_on_unknown(monkeypatch):
    monkeypatch.setattr(
        query_context,
        "check_satisfiability",
        lambda text, context, _, **options: check_satisfiability(text, context, 1, **options),
    )
    m = AnyMdp()
    assert (
        bounded(SearchStatistics(given(m.rewards_within(0, 1)).then(forall(m.states, lambda s: m.V(s) >= 0))), 0.2)
        == []
    )


def test_bounded_limits_other_sorts_and_adds_note():
    tasks = Tasks()
    statistics = SearchStatistics(replace(given().then(count(tasks.tasks) <= 2), declared=tasks.symbols))
    assert max(bounded(statistics))[0] == 2 and "tasks" in statistics.notes[0]


def test_bounded_unrolls_constant_horizon_at_every_size():
    m = AnyMdp()
    statement = replace(given().then(total(up_to(3), lambda k: k) < 2 * count(m.states)), declared=m.symbols)
    statistics = SearchStatistics(statement)  # it fails only below 4 states, the number of steps
    assert bounded(statistics) == [] and statistics.witness is not None


def test_variable_horizon_is_bounded_at_no_size():
    statistics = SearchStatistics(given().then(count(up_to(Natural("n"))) <= 200))
    assert bounded(statistics) == [] and "variable horizon" in statistics.notes[0]


def test_bounded_excludes_sizes_with_vacuous_task_premises():
    tasks = Tasks()
    has_more_tasks = count(tasks.tasks) > count(tasks.mdp.states)
    assert (
        bounded(
            SearchStatistics(replace(given(has_more_tasks).then(tasks.mdp.discount < 0), declared=tasks.symbols)), 0.2
        )
        == []
    )


@pytest.mark.parametrize("states", range(1, 5))
def test_cases_cover_every_pair_of_partitions(states):
    m = AnyMdp()
    statement = given().then(partition(m, "φ").finer_than(partition(m, "ψ")))
    partitions = [variable for variable in statement.variables if variable.role is Role.PARTITION]

    def build_relation(labels, order):
        return tuple(labels[s] == labels[t] for s in order for t in order)

    covered = {
        tuple(build_relation(case[variable], order) for variable in partitions)
        for case in enumerate_cases(statement, (states, 1))
        for order in permutations(range(states))
    }
    all_relations = {build_relation(labels, range(states)) for labels in product(range(states), repeat=states)}
    assert covered == set(product(all_relations, all_relations))


# Edge cases


def test_unsatisfiable_premises_yield_no_instance():
    m = AnyMdp()
    statistics, _ = run_engines(
        given(m.rewards_within(0, 1), exists(m.states, lambda s: m.V(s) < 0)).then(m.discount < 0), 0.1
    )
    assert statistics.attempt_count == 0 and not statistics.has_irrational_witness


def test_irrational_premise_yields_no_witness_or_size():
    m = AnyMdp()
    statistics, sizes = run_engines(given(m.discount**2 == Fraction(1, 2)).then(m.discount < Fraction(1, 2)), 0.1)
    assert statistics.has_irrational_witness and statistics.valid_count == 0 and sizes == []
    assert all("irrational" in note for note in statistics.notes) and statistics.notes


def test_irrational_counterexample_prevents_bounded_verdict():
    m = AnyMdp()
    statistics, sizes = run_engines(given().then((m.discount**2 != Fraction(1, 2)) | (count(m.states) == 1)))
    assert statistics.has_irrational_witness and statistics.valid_count and statistics.witness is None and sizes == []


def test_irrational_model_is_replaced_by_rational_model():
    x, y = Positive("x"), Positive("y")
    statistics = SearchStatistics(given(y * y == x, x > 1, x < 3).then(x > 5))
    assert bounded(statistics) == [] and statistics.witness is not None and not statistics.has_irrational_witness


@pytest.mark.parametrize("conclusion", [lambda q: q == q, lambda q: q * 0 == 0])
def test_division_by_zero_is_reported_as_undefined(conclusion):
    m = AnyMdp()
    statement = given().then(forall(m.states, lambda s: conclusion(1 / (m.V(s) - Fraction(355, 113)))))
    for engine in (bounded, lambda statistics: search(statistics, 0, 0.2)):
        statistics = SearchStatistics(statement)
        engine(statistics)
        assert (
            statistics.witness is None
            and evaluate_statement(statement, statistics.undefined_instance) is Outcome.UNDEFINED
        )
    assert bounded(SearchStatistics(statement)) == []


def test_premise_guards_division():
    x = Number("x")
    statistics, sizes = run_engines(given(x != 0).then(x / x == 1))
    assert sizes == [(1, 1)] and statistics.valid_count and statistics.undefined_instance is None


def test_bounded_reports_unsolvable_equation_as_undefined():
    m, rate = AnyMdp(), Positive("rate")
    steps = quantity("steps", m.states, lambda steps, s: 1 + rate * maximum(m.states, steps))
    statistics = SearchStatistics(given(rate == 1).then(forall(m.states, lambda s: steps(s) < 0)))
    assert bounded(statistics) == [] and statistics.undefined_instance is not None


def test_bounded_returns_no_sizes_at_discount_1():
    assert bounded(SearchStatistics(CLAIMS["li.3.undiscounted"].statement)) == []


def test_transcendental_terms_yield_no_false_witness():
    x, n = Positive("x"), Natural("n")
    assert run_engines(given().then(ln(x + 1) <= x, exp(x) > 1))[1] == [(1, 1)]
    statistics, sizes = run_engines(given(n <= 9).then(2**n > n, exp(x) > 1 + x + x * x / 2))
    assert (
        statistics.valid_count and statistics.witness is None and not statistics.has_irrational_witness and sizes == []
    )


def test_smtlib_script_omits_user_names(monkeypatch):
    texts = []
    monkeypatch.setattr(
        query_context,
        "check_satisfiability",
        lambda text, *args, **kw: texts.append(text) or check_satisfiability(text, *args, **kw),
    )
    m = AnyMdp()
    f = table("| (assert false) ;", m.states)
    statistics = SearchStatistics(given().then(forall(m.states, lambda s: f(s) < 3)))
    bounded(statistics)
    assert statistics.witness is not None and texts and not any("|" in text for text in texts)


@pytest.mark.parametrize("tactic", ["", "smt", "qfnra-nlsat"])
def test_consecutive_queries_respect_resource_limit(tactic):
    context, limit = z3.Context(), 5_000
    xs = [z3.Real(f"x{i}", context) for i in range(7)]
    hard = [sum(x * xs[i - 1] * xs[i - 3] for i, x in enumerate(xs)) == 3, sum(x * x * x * x for x in xs) < 2]
    for _ in range(2):
        answer = check_satisfiability(hard, context, limit, tactic=tactic)
        assert answer.status is SolverStatus.UNKNOWN and limit <= answer.resources_used < 2 * limit
    assert check_satisfiability([xs[0] > 1], context, limit, tactic=tactic).status is SolverStatus.SAT
