import subprocess
import sys

import hypothesis

from verify.core.evaluation.evaluate import Outcome
from verify.language import NonNegative, Setting, claim, exists, forall, given, predicate
from verify.logic.instances.statistics import SearchStatistics
from verify.sample.conclusion_margin import compute_margin
from verify.sample.hypothesis_driver import run_hypothesis_search


@claim("test.bound")
def claim_true_bound(m: Setting, eps: NonNegative):
    bound = 2 * eps / (1 - m.discount) ** 2
    return given(m.phi.q_star_within(eps)).then(forall(m.states, lambda s: m.loss(s) <= bound))


@claim("test.nested")
def claim_nested_formula(m: Setting):
    is_dominated = exists(m.states, lambda s: forall(m.actions_of(s), lambda a: m.R(s, a) < m.V(s)))
    return predicate("dominated", is_dominated | ~m.phi.is_q_star)


class MarginRecorder(SearchStatistics):
    def __init__(self, statement):
        super().__init__(statement)
        self.margins = []

    def record_instance(self, instance):
        outcome = super().record_instance(instance)
        if outcome in (Outcome.HOLDS, Outcome.FAILS):
            self.margins.append((outcome, compute_margin(self.statement.conclusion, instance)))
        self.witness = None
        return outcome


def record_margins(entry, seed, count):
    recorder = MarginRecorder(entry.statement)
    run_hypothesis_search(recorder, seed, count)
    return recorder.margins


def test_margin_sign_matches_outcome():
    margins = record_margins(claim_nested_formula, 0, 100)
    assert {outcome for outcome, _ in margins} == {Outcome.HOLDS, Outcome.FAILS}
    assert all(0 <= margin <= 1 if outcome is Outcome.HOLDS else -1 <= margin <= 0 for outcome, margin in margins)
    assert any(0 < abs(margin) < 1 for _, margin in margins)


def test_target_lowers_margins(monkeypatch):
    def sum_margins():
        return sum(margin - 1 for seed in range(3) for _, margin in record_margins(claim_true_bound, seed, 100))

    targeted_sum = sum_margins()
    monkeypatch.setattr(hypothesis, "target", lambda _: None)
    assert targeted_sum < sum_margins()


def test_seed_determines_instances():
    assert record_margins(claim_true_bound, 1, 30) == record_margins(claim_true_bound, 1, 30)


def test_search_writes_no_cache_directory(tmp_path, pytestconfig):
    script = (
        f"import sys; sys.path.insert(0, {str(pytestconfig.rootpath)!r})\n"
        "from tests.sample.test_hypothesis_driver import *\n"
        "assert record_margins(claim_true_bound, 0, 30)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert not list(tmp_path.iterdir())


def test_search_on_a_frozen_heap_prints_no_warning():
    script = """
import gc
from tests.sample.test_hypothesis_driver import SearchStatistics, claim_true_bound, run_hypothesis_search
gc.freeze()
run_hypothesis_search(SearchStatistics(claim_true_bound.statement), 0, 4)
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stderr == b""
