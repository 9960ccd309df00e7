"""Users' files of claims, and running the command in the background."""

import subprocess
import sys
import time

from verify.smt.query_context import RLIMIT_PER_SECOND

HEADER = "import os, time\nfrom pathlib import Path\nfrom verify.language import *\n"
TRUE = """
@claim("small-discount")
def small_discount(m: AnyMdp):
    return m.discount < 1
"""
FALSE = '''
@claim("no-loss")
def no_loss(m: Setting):
    """Merging <b>is</b> [red]free[/red]."""
    print("noise")
    return forall(m.states, lambda s: m.loss(s) == 0)
'''
SHORT_SEARCH_BUDGETS = {"first_screening": 20, "screening": 60, "samples": 100, "hypothesis_examples": 10}
SHORT_SEARCH_CONSTANTS = {
    "verify.run.counterexample_search._SLICE_WORK": 10,  # each stage of the screening takes at least one slice
    "verify.run.counterexample_search._SHRINK_WORK": 25,
    "verify.run.counterexample_search._SHRINK_SAMPLE_COUNT": 50,
    "verify.run.counterexample_search._ROUND_WORK": 20,
    "verify.run.counterexample_search._ROUND_SAMPLES": 100,
    "verify.smt.bounded._BUDGET": 0.07 * RLIMIT_PER_SECOND,
    "verify.smt.generate._BUDGET": 0.02 * RLIMIT_PER_SECOND,
    "verify.smt.search._BUDGET": 0.03 * RLIMIT_PER_SECOND,
}


def format_overrides(constants):
    """Return source that sets `constants`, by their dotted paths, in the process that runs it and in its workers."""
    paths = {path: path.rpartition(".")[0] for path in constants}
    return "".join(f"\nimport {module}; {path} = {constants[path]!r}" for path, module in paths.items()) + "\n"


# The source of the `short_search` fixture, for a claim file.
SHORT_SEARCH = (
    format_overrides(SHORT_SEARCH_CONSTANTS) + f"verify.run.options._SEARCH_BUDGETS.update({SHORT_SEARCH_BUDGETS})\n"
)
# For the tutorial's claim, whose repair only the linear tactic proves.
SHORT_REPAIR_SEARCH = SHORT_SEARCH + format_overrides(
    {
        "verify.repairs.engine._SCREENING_WORK": 50,
        "verify.repairs.engine._EXTREME_DISCOUNT_WORK": 50,
        "verify.repairs.engine._SEARCH_WORK_RATIO": 0.02,
        "verify.repairs.screening._TIGHTNESS_WORK": 50,
        "verify.prove.engine.BUDGETS_WITH_LEMMAS": (100, 100),
    }
)
SHORT_REPAIR_SEARCH += (
    "verify.prove.engine.CLAIM_EFFORT = verify.prove.engine.CLAIM_EFFORT._replace(instantiation=100)\n"
)


def build_side_effect_claim(id, action):
    """Return the source of a claim that executes the expression `action` when it is evaluated."""
    return f'''
@claim("{id}")
def {id}(m: AnyMdp):
    return computed("x", by=lambda instance: {action}, uses=m.symbols, meaning="", truth=True)()
'''


def write_claim_file(directory, *claims, name="mine.py"):
    (directory / name).write_text(HEADER + "".join(claims))
    return name


def start_command(directory, *arguments):
    command = [sys.executable, "-m", "verify", *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, cwd=directory, start_new_session=True, **pipes)


def wait_until(condition):
    for _ in range(2400):
        if result := condition():
            return result
        time.sleep(0.05)
    raise AssertionError("condition did not become true within 120 seconds")
