"""A timeout keeps what was established, and nothing more."""

import multiprocessing.connection
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

import verify
from tests.cli.claim_files import FALSE, TRUE, write_claim_file
from verify.language import AnyMdp, Positive, claim, computed, given
from verify.run import counterexample_search, decide, processes
from verify.run.replay import replay
from verify.run.witness import encode_witness

TIMEOUT = 100


def block(*_, **__):
    time.sleep(600)


@pytest.fixture
def block_function(monkeypatch):
    """Return a function that replaces a module's function with one that blocks, whereupon the timeout expires."""
    is_blocked, clock = multiprocessing.get_context("fork").RawValue("b"), SimpleNamespace(monotonic=time.monotonic)

    def signal_and_block(*_, **__):
        is_blocked.value = True
        block()

    def wait_and_advance_clock(connections, _timeout):
        multiprocessing.connection.wait(connections, 0.02)
        if is_blocked.value:
            clock.monotonic = lambda: time.monotonic() + TIMEOUT

    monkeypatch.setattr(processes, "time", clock)
    monkeypatch.setattr(processes, "wait", wait_and_advance_clock)
    return lambda module, name: monkeypatch.setattr(module, name, signal_and_block)


@claim("true-bound")
def claim_true_bound(x: Positive):
    return given(x < 5).then(x <= 6)


@claim("false-bound")
def claim_false_bound(x: Positive):
    return x <= 1


@claim("opaque")
def claim_computed_predicate(m: AnyMdp):
    return computed("x", by=lambda instance: True, uses=m.symbols, meaning="", truth=True)()


@pytest.mark.parametrize(
    ("module", "function_name", "options", "stage"),
    [
        (counterexample_search.smt, "generate", {}, "the search for a witness"),
        (counterexample_search.smt, "tighten", {"tightness": True}, "the measurement of tightness"),
        (decide, "_check_premise_necessity", {"premises": True}, "the check of premise 1"),
    ],
)
def test_proof_survives_timeout(block_function, module, function_name, options, stage):
    block_function(module, function_name)
    result = verify.check(claim_true_bound, timeout=TIMEOUT, **options)
    assert (result.verdict, result.ok, bool(result.proof)) == ("proved", True, True)
    assert f"expired during {stage}" in result.notes[-1]


def test_witness_survives_timeout_during_shrinking(block_function):
    block_function(counterexample_search.sampler, "shrink_witness")
    result = verify.check(claim_false_bound, timeout=TIMEOUT)
    assert (
        result.verdict
        == replay(encode_witness(result.witness), {"false-bound": claim_false_bound}).verdict
        == "refuted"
    )
    assert "shrinking" in result.notes[-1]


def test_partial_search_is_unknown(block_function):
    block_function(counterexample_search.sampler, "sample_with_hypothesis")
    result = verify.check(claim_computed_predicate, timeout=TIMEOUT, require="tested")
    assert (result.verdict, result.ok) == ("unknown", False) and result.instances


def test_proof_without_instance_is_unknown(block_function):
    @claim("unsatisfiable")
    def unsatisfiable(x: Positive):
        return given(x < 0).then(x > 1)

    block_function(counterexample_search.smt, "generate")
    result = verify.check(unsatisfiable, timeout=TIMEOUT)
    assert (result.verdict, result.ok, result.proof) == ("unknown", False, None)


def test_proof_with_unchecked_needs_is_unknown(block_function):
    @claim("dependent", needs=[claim_false_bound])
    def dependent(x: Positive):
        return x > 0

    block_function(decide, "_check_required_lemmas")
    result = verify.check(dependent, timeout=TIMEOUT)
    assert (result.verdict, result.ok) == ("unknown", False) and "needs" in result.notes[-1]


def test_concurrent_threads_have_independent_timeouts():
    @claim("blocking")
    def blocking(m: AnyMdp):
        return computed("x", by=block, uses=m.symbols, meaning="", truth=True)()

    with ThreadPoolExecutor() as executor:
        results = executor.map(
            lambda one, timeout: verify.check(one, timeout=timeout), [blocking, claim_false_bound], [1, 60]
        )
    assert [result.verdict for result in results] == ["unknown", "refuted"]


def test_check_runs_without_main_guard(tmp_path):
    main = "import verify\nprint('start')\nprint(verify.check(no_loss, timeout=60).verdict)\n"
    output = subprocess.check_output(
        [sys.executable, write_claim_file(tmp_path, TRUE, FALSE, main)], cwd=tmp_path, text=True
    )
    assert output.split().count("start") == 1 and output.split()[-1] == "refuted"
