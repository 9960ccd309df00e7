import gc
import os
import subprocess
import sys

import pytest
from hypothesis import HealthCheck, settings

from tests.cli.claim_files import SHORT_SEARCH_BUDGETS, SHORT_SEARCH_CONSTANTS
from tests.cli.fork_server import run_forked_command
from verify.prove import engine, proof
from verify.prove.strategy import Effort
from verify.run import counterexample_search, options

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each of several hundred subprocesses would compile the package
gc.set_threshold(200_000)  # the tests allocate many short-lived terms


def pytest_runtest_logfinish():
    """Exclude the caches of finished tests from full collections, such as Hypothesis's and the one at exit."""
    gc.collect()
    gc.freeze()


def run_subprocess_command(arguments, cwd):
    command = [sys.executable, "-m", "verify", *arguments]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)


def build_command_runner(run, cwd):
    def run_command(*arguments):
        completed = run(list(map(str, arguments)), cwd)
        assert "Traceback" not in completed.stderr, completed.stderr
        return completed

    return run_command


@pytest.fixture
def cli(tmp_path):
    """Run the real command in a temporary directory, in its own process but without the time for imports."""
    return build_command_runner(run_forked_command, tmp_path)


@pytest.fixture
def cold_cli(tmp_path):
    """Like `cli`, in a new interpreter: for tests of start-up, and so that each command's lazy imports are tested."""
    return build_command_runner(run_subprocess_command, tmp_path)


@pytest.fixture(autouse=True)
def limit_screening_budget(request, monkeypatch):
    """Shorten the batched search, also under `cli`. A test with "refute" in its name keeps the default budgets."""
    if "refute" not in request.node.name and "default_search" not in request.fixturenames:
        monkeypatch.setitem(options._SEARCH_BUDGETS, "first_screening", 20)
        monkeypatch.setitem(options._SEARCH_BUDGETS, "screening", 600)
        monkeypatch.setattr(counterexample_search, "_SHRINK_WORK", 25)


@pytest.fixture
def default_search():
    """Disable `limit_screening_budget`."""


@pytest.fixture
def short_search(monkeypatch):
    """Shorten each engine's search, for a claim on which it finds nothing and so uses its whole budget."""
    for name, count in SHORT_SEARCH_BUDGETS.items():
        monkeypatch.setitem(options._SEARCH_BUDGETS, name, count)
    for path, value in SHORT_SEARCH_CONSTANTS.items():
        monkeypatch.setattr(path, value)


@pytest.fixture
def short_proof_attempts(monkeypatch):
    """Shorten each tactic's attempt on a false goal, which uses the whole budget. The linear tactic gets one round."""
    monkeypatch.setattr(engine, "CLAIM_EFFORT", Effort(instantiation=500, linear=300))
    monkeypatch.setattr(engine, "BUDGETS_WITH_LEMMAS", (250, 500))
    for name in ("STEP_EFFORT", "_HYPOTHESIS_EFFORT"):
        monkeypatch.setattr(proof, name, Effort(instantiation=1_000, linear=300))
    monkeypatch.setattr(engine, "_RESULT_CACHE", dict(engine._RESULT_CACHE))  # later tests must not see these failures
