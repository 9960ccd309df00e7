"""Run the command in a new process that is forked from one with the slow libraries already imported."""

import multiprocessing
import os
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

from verify.run import counterexample_search, options

_PRELOADED_MODULES = [
    __name__,
    "jinja2",
    "latex2mathml.converter",
    "scipy.optimize",
    "scipy.sparse.linalg",
    "tests.cli.preloaded_catalogue",
    "verify.cli.check_runner",
    "verify.cli.main",
    "verify.prove.programs.tactic",
    "verify.run.cross_check.comparison",
    "verify.run.decide",
    "verify.sample.batch.search",
    "verify.sample.hypothesis_driver",
]


def run_forked_command(arguments, cwd):
    """Like `subprocess.run` of `python -m verify`, with captured text output and this process's search budgets."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(_PRELOADED_MODULES)
    with tempfile.TemporaryDirectory() as directory:
        paths = [Path(directory, name) for name in ("stdout", "stderr")]
        budgets = options._SEARCH_BUDGETS, counterexample_search._SHRINK_WORK
        process = context.Process(target=_run_main, args=(arguments, cwd, dict(os.environ), paths, budgets))
        process.start()
        process.join()
        return subprocess.CompletedProcess(arguments, process.exitcode, *(path.read_text("utf-8") for path in paths))


def _run_main(arguments, cwd, environment, output_paths, budgets):
    options._SEARCH_BUDGETS, counterexample_search._SHRINK_WORK = budgets
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    for descriptor, path in enumerate(output_paths, start=1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND), descriptor)
    sys.argv[1:] = arguments
    runpy.run_module("verify", run_name="__main__", alter_sys=True)
