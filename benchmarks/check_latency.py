"""The CPU time of `mdp-verify check` with one worker: start-up, imports, the engines and the reports."""

import json
import re
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.timing import assert_results_agree, format_duration, print_header, print_row, run_python

_README_PATH = Path(__file__).parents[1] / "README.md"
_RUN_COUNT, _CATALOGUE_RUN_COUNT = 3, 2  # the first run compiles the modules and templates that it uses


def _measure_check(directory: Path, selectors: list[Path], expected_status: int) -> tuple[float, list[dict]]:
    """Return the CPU time of the command and its child processes, and its results."""
    arguments = ["-m", "verify", "check", *selectors, "--no-cache", "--workers", 1, "--out", directory / "out"]
    seconds = run_python(arguments, directory / "printed", expected_status).seconds
    return seconds, json.loads((directory / "out" / "report.json").read_bytes())["claims"]


def _measure_fastest_check(
    directory: Path, selectors: list[Path], expected_status: int, run_count: int
) -> tuple[float, list[dict]]:
    return min((_measure_check(directory, selectors, expected_status) for _ in range(run_count)), key=itemgetter(0))


def _print_measurement(name: str, seconds: float, results: list[dict]) -> None:
    decision_seconds = sum(result["seconds"] for result in results)
    print_row(name, *map(format_duration, (seconds, decision_seconds, seconds - decision_seconds)))


def main() -> None:
    [false_source] = re.findall(r"```python\n(from verify.language .*?)```", _README_PATH.read_text(), re.DOTALL)
    true_source = false_source.replace("<= eps", "<= 2 * eps")
    print_header(["check", "whole command", "deciding the claims", "everything else"])
    with TemporaryDirectory() as name:
        directory = Path(name)
        claim_path = directory / "my_claims.py"
        for source, verdict, status in ((false_source, "refuted", 1), (true_source, "proved", 0)):
            claim_path.write_text(source)
            seconds, results = _measure_fastest_check(directory, [claim_path], status, _RUN_COUNT)
            assert_results_agree(results[0]["verdict"] == verdict, "the README's claim")
            _print_measurement(f"the README's claim, {verdict}", seconds, results)
        _print_measurement("the catalogue", *_measure_fastest_check(directory, [], 0, _CATALOGUE_RUN_COUNT))
