import pytest

from verify.core.syntax.claims import Claim
from verify.language import Fraction, NonNegative, Setting, claim, forall, given
from verify.prove import engine
from verify.prove.lemmas import LEMMAS
from verify.prove.tactics import Tactics
from verify.run import interleaving
from verify.run.counterexample_search import CounterexampleSearch
from verify.run.interleaving import prove_while_searching
from verify.run.options import Options
from verify.run.witness import to_witness


@claim("lowered-constant")
def claim_lowered_constant(m: Setting, eps: NonNegative):
    bound = Fraction(3, 2) * eps / (1 - m.discount) ** 2
    return given(m.phi.q_star_within(eps)).then(forall(m.states, lambda s: m.loss(s) <= bound))


@claim("bounded-values")
def claim_bounded_values(m: Setting):
    return given(m.rewards_within(0, 1)).then(forall(m.states, lambda s: m.V(s) <= 1 / (1 - m.discount)))


def create_search(entry):
    return CounterexampleSearch(entry.statement, Options())


@pytest.mark.usefixtures("default_search")
def test_witness_ends_proof_attempt():
    search = create_search(claim_lowered_constant)
    assert prove_while_searching(claim_lowered_constant, (), search) is None
    assert search.best_witness is not None


@pytest.mark.usefixtures("default_search")
def test_pauses_do_not_change_witness():
    paused, unpaused = create_search(claim_lowered_constant), create_search(claim_lowered_constant)
    for work_limit in range(0, 3000, 70):
        paused.advance_full_search(work_limit)
    unpaused.run_full_search()
    documents = [to_witness("", search.statement, search.best_witness) for search in (paused, unpaused)]
    assert documents[0] == documents[1] and paused.random.screened_count == unpaused.random.screened_count


def test_proof_from_stored_lemma_starts_no_search():
    search = create_search(claim_bounded_values)
    assert prove_while_searching(claim_bounded_values, LEMMAS, search).lemmas == ("lemma.optimal-value-range",)
    assert search.random.screened_count == 0


@pytest.mark.usefixtures("default_search")
def test_first_screening_is_complete_before_instantiation_starts(monkeypatch):
    def record_screened_count(*_):
        screened_counts.append(deferred.random.screened_count)
        raise InterruptedError

    deferred, immediate = create_search(claim_bounded_values), create_search(claim_bounded_values)
    deferred.run_initial_sampling(expects_proof=True)
    immediate.run_initial_sampling()
    screened_counts = [deferred.random.screened_count]
    monkeypatch.setattr(Tactics, "_prove_by_worst_case", record_screened_count)
    with pytest.raises(InterruptedError):
        prove_while_searching(Claim("copy", claim_bounded_values.function), (), deferred)
    assert screened_counts[0] < immediate.random.screened_count <= screened_counts[1]


@pytest.mark.usefixtures("short_proof_attempts")
def test_false_earlier_claim_is_refuted_instead_of_attempted(monkeypatch):
    @claim("guess")
    def state_false_bound(m: Setting):
        return given(m.rewards_within(0, 1)).then(forall(m.states, lambda s: m.V(s) <= 1))

    @claim("weaker-guess")
    def weaker_guess(m: Setting):
        return given(m.rewards_within(0, 1)).then(forall(m.states, lambda s: m.V(s) <= 2))

    attempted, prove_lemma = [], engine._ClaimProver._prove_lemma

    def record_attempt(prover, lemma):
        attempted.append(lemma)
        return prove_lemma(prover, lemma)

    monkeypatch.setattr(engine._ClaimProver, "_prove_lemma", record_attempt)
    monkeypatch.setattr(search := create_search(weaker_guess), "advance_full_search", lambda _: None)
    assert prove_while_searching(weaker_guess, [state_false_bound], search).theorem is None and not attempted
    assert engine.prove_claim(Claim("unfiltered", weaker_guess.function), [state_false_bound]).theorem is None
    assert attempted == [state_false_bound]


def test_search_share_grows_with_proof_work(monkeypatch):
    def report_work(_claim, _lemmas, on_work, is_refuted):
        for _ in range(4):
            on_work(1000, 0)

    search, limits = create_search(claim_bounded_values), []
    monkeypatch.setattr(interleaving, "prove_claim", report_work)
    monkeypatch.setattr(search, "advance_full_search", limits.append)
    prove_while_searching(claim_bounded_values, (), search)
    assert limits == sorted(limits) and limits[0] < 1000 and limits[-1] > 4000


def test_cross_check_has_random_and_smt_generated_instances():
    search = create_search(claim_bounded_values)
    search.run_full_search(proved=True)
    assert search.random.valid_count > 0 and search.smt.valid_count > 0
