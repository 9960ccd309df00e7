import pytest

from tests.sample.conjectures import BOUNDS, build_distinct_value_bound, build_loss_bound
from verify.language import (
    AnyMdp,
    Fraction,
    Natural,
    NonNegative,
    Setting,
    computed,
    count,
    exists,
    forall,
    given,
    labellings,
)
from verify.logic.instances.conversion import get_dimensions
from verify.logic.instances.statistics import SearchStatistics
from verify.papers import load_catalogue
from verify.sample.batch.search import BatchedSearch
from verify.sample.engine import sample_instances, sample_with_hypothesis, shrink_witness

CLAIMS = {claim.id: claim for claim in load_catalogue()}
KNOWN_SIZES = {
    "li.1.maps": (2, 1),
    "li.2.model-qpi-any-policy": (2, 2),
    "li.2.strict-model": (2, 1),
    "li.2.strict-qpi": (3, 1),
    "li.2.strict-qstar": (3, 2),
    "li.2.strict-astar": (2, 2),
    "li.2.strict-pistar": (2, 1),
    "li.2.coarsest-unique": (3, 2),
    "li.3.zero-weight": (2, 2),
    "li.3.undiscounted": (3, 2),
    "li.3.pistar-fails": (2, 2),
    "li.6.per-mdp": (2, 2),
    "abel.3.1.asymmetric": (2, 1),
    "abel.3.2.loss-printed": (2, 2),
}


def run_sampling(statement, sample_count, seed=0, **sizes):
    statistics = SearchStatistics(statement)
    sample_instances(statistics, seed, sample_count, **sizes)
    return statistics


def summarize_statistics(statistics):
    closest_values = statistics.max_ratio_instance and [
        statistics.max_ratio_instance[v] for v in statistics.statement.variables
    ]
    return (
        statistics.attempt_count,
        statistics.valid_count,
        statistics.merged_count,
        statistics.sizes,
        statistics.discounts,
        statistics.max_ratio,
        closest_values,
    )


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize(("claim_id", "size"), KNOWN_SIZES.items())
def test_sampling_finds_witness_of_known_size(claim_id, size, seed):
    statement = CLAIMS[claim_id].statement
    statistics = run_sampling(statement, 2000, seed, max_states=size[0], max_actions=size[1])
    assert statistics.witness is not None
    assert get_dimensions(statement, statistics.witness) == size


@pytest.mark.parametrize(
    "claim_id",
    ["li.2.model-qpi", "li.2.qpi-qstar", "li.3.astar", "abel.3.2.bucket-loss", "abel.3.3.size", "li.4.2.greedy"],
)
def test_sampling_mostly_satisfies_premises_and_merges_states(claim_id):
    statistics = run_sampling(CLAIMS[claim_id].statement, 500)
    assert statistics.witness is None and statistics.undefined_instance is None
    assert (
        statistics.valid_count > statistics.attempt_count / 2 and statistics.merged_count > 0.8 * statistics.valid_count
    )
    assert max(statistics.sizes)[0] >= 6
    assert min(statistics.discounts) == 0 and max(statistics.discounts) >= Fraction(99, 100)


@pytest.mark.parametrize("build_bound", BOUNDS)
def test_sampling_satisfies_generic_premises_and_refutes_halved_bound(build_bound):
    true_statistics = run_sampling(build_bound(1), 250)
    assert true_statistics.witness is None and true_statistics.undefined_instance is None
    assert true_statistics.valid_count > true_statistics.attempt_count / 8
    false_statistics = run_sampling(build_bound(Fraction(1, 2)), 250)
    BatchedSearch(false_statistics, 0).run_search(1000)
    assert false_statistics.witness is not None


@pytest.mark.parametrize("max_value_count", [4, 5])
def test_sampling_refutes_claim_needing_five_or_six_states(max_value_count):
    statement = build_distinct_value_bound(max_value_count)
    assert (
        get_dimensions(statement, shrink_witness(statement, run_sampling(statement, 900).witness))[0]
        == max_value_count + 1
    )


def test_sampling_counts_no_valid_instance_for_unsatisfiable_premises():
    m, eps = Setting(), NonNegative("eps")
    statistics = run_sampling(given(m.phi.q_star_within(eps), eps < 0).then(m.phi.is_identity), 200)
    assert statistics.attempt_count > 100 and statistics.valid_count == 0


def test_sampling_detects_division_by_zero():
    m = AnyMdp()
    assert (
        run_sampling(given().then(forall(m.states, lambda s: m.V(s) / m.V(s) == 1)), 100).undefined_instance is not None
    )


def test_search_is_deterministic_for_rebuilt_statement():
    def run_search(seed):
        statistics = run_sampling(build_loss_bound(1), 60, seed)
        sample_with_hypothesis(statistics, seed, 8)
        BatchedSearch(statistics, seed).run_search(100)
        return repr(summarize_statistics(statistics))

    assert run_search(3) == run_search(3) != run_search(4)


def test_sampling_respects_size_and_count_limits():
    statistics = run_sampling(build_loss_bound(1), 200, min_states=9, max_states=10, max_actions=2)
    assert set(statistics.sizes) == {(9, 1), (9, 2), (10, 1), (10, 2)}
    assert statistics.attempt_count <= 200


def test_sampling_skips_sizes_over_cost_limit():
    m = AnyMdp()
    statement = given().then(forall(labellings(m), lambda phi: phi.size <= count(m.states)))
    assert max(run_sampling(statement, 300).sizes)[0] in (4, 5)
    assert run_sampling(statement, 300, min_states=12, max_states=12).attempt_count == 0


def test_sampling_satisfies_size_premises():
    m = AnyMdp()
    statistics = run_sampling(given(count(m.actions) == 3).then(exists(m.pairs, m.is_best)), 100)
    assert statistics.valid_count > 0.8 * statistics.attempt_count


def test_procedure_runs_only_after_earlier_premises_with_bounded_counts():
    m, n, calls = AnyMdp(), Natural("n"), []

    def record_call(instance):
        calls.append((instance.evaluate_term(m.offers_everything.term), instance.evaluate_term(n.term)))
        return instance.evaluate_term(n.term)

    recorded = computed("noted", by=record_call, uses=[*m.symbols, *n.term.symbols], meaning="n again")()
    run_sampling(given(m.offers_everything, n >= 1 / (1 - m.discount), recorded <= n).then(n >= 1), 300)
    assert len(calls) > 50
    assert all(all_enabled and 1 <= repeat_count < 100 for all_enabled, repeat_count in calls)


def test_hypothesis_search_finds_witness_without_side_effects(tmp_path, monkeypatch, capfd, recwarn):
    monkeypatch.chdir(tmp_path)
    refuted_statistics, valid_statistics = (
        SearchStatistics(CLAIMS["li.2.strict-pistar"].statement),
        SearchStatistics(CLAIMS["abel.3.2.loss"].statement),
    )
    sample_with_hypothesis(refuted_statistics, 0, 100)
    sample_with_hypothesis(valid_statistics, 0, 40)
    assert refuted_statistics.witness is not None
    assert (
        valid_statistics.witness is None and valid_statistics.merged_count > 15 and valid_statistics.attempt_count <= 40
    )
    assert not list(tmp_path.iterdir()) and capfd.readouterr() == ("", "") and not recwarn
