"""End-to-end time: from a file through the command line, and from arrays or a Gymnasium table in Python.

In Python, `abstract` finds the type Q* alone. The audited partition is the coarsest bisimulation.
Storm has no `abstract` or `audit`, so it is timed on solving alone. It receives exact numbers with the discount
already applied, while mdp-verify reads and checks a model file or floats.
"""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import stormpy
from scipy.sparse import csr_array

import verify
from benchmarks import storm
from benchmarks.timing import (
    assert_results_agree,
    format_duration,
    format_number,
    measure_fastest_python_run,
    measure_min_time,
    print_header,
    print_row,
    run_in_subprocess,
)
from benchmarks.workloads import WORKLOADS, Workload
from verify.abstraction.bisimulation import compute_coarsest_bisimulation
from verify.core.numbers.rationals import mpq
from verify.mdp.model import Mdp

_MODELS = ["Taxi", "FrozenLake 8x8", "FrozenLake 30x30", "random 300", "chain 10,000", "tandem queue", "Hanoi"]
_COMMANDS = ["solve", "abstract", "audit"]


def _time_from_file(workload: Workload, mdp: Mdp, directory: Path) -> list[float]:
    json_path, drn_path = directory / "model.json", directory / "model.drn"
    verify.save(mdp, json_path)
    stormpy.io.export_to_drn(storm.build_value_model(mdp), drn_path)
    runs = [
        measure_fastest_python_run(["-m", "verify", command, json_path, "--json"], directory / command)
        for command in _COMMANDS
    ]
    runs.append(measure_fastest_python_run(["-m", "benchmarks.storm", drn_path, workload.storm], directory / "storm"))
    solved, *_, reference_values = (json.loads(run.output.read_bytes()) for run in runs)
    assert_results_agree(list(solved["values"].values()) == reference_values, workload.name)
    return [run.seconds for run in runs]


def _build_arrays(mdp: Mdp) -> object:
    model, actions = mdp.sparse, len(mdp.actions)
    transitions = csr_array(
        (model.mass / model.total.repeat(np.diff(model.first_entry)), model.target, model.first_entry)
    )
    transitions.resize(transitions.shape[0], model.size)
    rewards = (model.reward_numerator / model.reward_denominator).reshape(-1, actions)
    return [transitions[action::actions] for action in range(actions)], rewards


def _build_gymnasium_table(mdp: Mdp) -> object:
    return {
        state: {
            action: [(float(probability), target, float(reward), False) for target, probability in row]
            for action, (reward, row) in choices.items()
        }
        for state, choices in enumerate(mdp.choices)
    }


def _time_from_python(build_source: Callable[[Mdp], object], workload: Workload, mdp: Mdp, _: Path) -> list[float]:
    source = build_source(mdp)
    labels = dict(zip(map(str, range(mdp.sparse.size)), mdp.blocks, strict=True))
    calls: list[Callable[[Mdp], Any]] = [
        lambda loaded: list(verify.solve(loaded).values.values()),
        lambda loaded: verify.coarsest(loaded, "q_star").blocks,
        lambda loaded: verify.audit(loaded, labels).safe,
    ]
    for call in calls:  # imports are not timed here
        call(verify.load(source, mdp.discount))
    runs = [measure_min_time(lambda call=call: call(verify.load(source, mdp.discount))) for call in calls]
    settings = storm.create_environment(workload.storm)
    runs.append(measure_min_time(lambda: storm.get_values(storm.solve_model(storm.build_value_model(mdp), settings))))
    assert_results_agree([mpq(value.p, value.q) for value in runs[0][1]] == list(map(mpq, runs[-1][1])), workload.name)
    return [seconds for seconds, _ in runs]


_MEASUREMENTS = {
    "file": _time_from_file,
    "arrays": partial(_time_from_python, _build_arrays),
    "table": partial(_time_from_python, _build_gymnasium_table),
}


def main() -> None:
    print_header(["model", "from", *_COMMANDS, "Storm solves", "speedup in solving"])
    for workload in (workload for workload in WORKLOADS if workload.name in _MODELS):
        mdp = workload.build()
        mdp = replace(mdp, blocks=compute_coarsest_bisimulation(mdp).tolist(), variables={})
        for source, measure in _MEASUREMENTS.items():
            with TemporaryDirectory() as directory:
                times = run_in_subprocess(measure, workload, mdp, Path(directory))
            print_row(workload.label, source, *map(format_duration, times), f"{format_number(times[-1] / times[0])}x")
