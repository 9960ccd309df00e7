"""The schedule enlarges the best sizes, and symmetric runs keep their symmetry."""

from itertools import islice

import numpy as np

from verify.language import AnyMdp, Natural, Setting, claim, count, forall, given, up_to
from verify.logic.instances.statistics import SearchStatistics
from verify.sample.batch.decoder import Decoder
from verify.sample.batch.evolution import Population
from verify.sample.batch.operations import WorkCounter
from verify.sample.batch.plan import build_search_plan
from verify.sample.batch.schedule import Run, Schedule
from verify.sample.batch.search import BatchedSearch
from verify.sample.batch.symmetry import list_symmetries


@claim("bounded")
def bound_values(m: AnyMdp):
    return given(m.offers_everything, m.rewards_within(0, 1)).then(
        forall(m.states, lambda s: m.V(s) <= 1 / (1 - m.discount))
    )


STATEMENT = bound_values.statement


def build_sizes(state_count, action_count):
    return dict(zip(STATEMENT.sorts, (state_count, action_count), strict=True))


def list_sizes(schedule, is_selected):
    return [tuple(run.sizes.values()) for sweep in (1, 2, 3) for run in schedule.iter_runs(sweep) if is_selected(run)]


def test_larger_runs_start_from_the_smallest_sizes_with_the_best_margin():
    schedule = Schedule(STATEMENT, np.random.default_rng(0), range(1, 7), 4)
    for dimensions, gene_count, margin in [((2, 2), 10, -0.5), ((3, 2), 30, -0.1), ((6, 4), 200, -0.1), ((5, 1), 9, 0)]:
        schedule.record_margin(build_sizes(*dimensions), gene_count, margin)
    larger = list_sizes(schedule, lambda run: run.dimensions is None)
    assert (4, 2) in larger and all(3 <= states <= 5 and 2 <= actions <= 4 for states, actions in larger)


def test_no_run_exceeds_the_limits():
    schedule = Schedule(STATEMENT, np.random.default_rng(0), range(1, 4), 2)
    schedule.record_margin(build_sizes(3, 2), 30, -0.1)
    assert all(states <= 3 and actions <= 2 for states, actions in list_sizes(schedule, lambda run: True))


def test_first_sweep_has_no_symmetric_run():
    schedule = Schedule(STATEMENT, np.random.default_rng(0), range(1, 9), 4)
    assert not any(run.is_symmetric for run in schedule.iter_runs(0))
    assert (4, 4) in list_sizes(schedule, lambda run: run.is_symmetric)


@np.errstate(all="ignore")
def test_symmetric_population_has_circulant_transitions():
    decoder = Decoder(
        STATEMENT, build_search_plan(STATEMENT), build_sizes(4, 2), np.random.default_rng(0), WorkCounter()
    )
    population = Population(decoder, 64)
    population.impose_symmetries(list_symmetries(decoder, 4)[:, :1])
    generation = next(islice(iter(population.run_generation, None), 5, None))
    transitions = generation.batch.tables[STATEMENT.models[0].transition]
    is_circulant = np.isclose(transitions, np.roll(transitions, (1, 1), axis=(0, 2))).all(axis=(0, 1, 2))
    assert is_circulant.mean() > 0.7 and transitions.std(axis=-1).min() > 0  # rounding to a grid may break ties


def test_plateau_above_the_first_sizes_adds_runs_with_one_more_state():
    counts = []
    for margins in ([-0.1], [-0.1, -0.1]):
        schedule = Schedule(STATEMENT, np.random.default_rng(0), range(1, 9), 4)
        schedule.record_margin(build_sizes(2, 2), 10, -0.5)
        for margin in margins:
            schedule.record_margin(build_sizes(3, 2), 30, margin)
        counts.append(list_sizes(schedule, lambda run: run.dimensions is None).count((4, 2)))
    assert counts[1] > counts[0] + 40


def test_larger_runs_have_no_more_blocks_than_states():
    m = Setting()
    statement = given().then(m.phi.size <= count(m.states))
    schedule = Schedule(statement, np.random.default_rng(0), range(1, 9), 4)
    schedule.record_margin(dict.fromkeys(statement.sorts, 2), 10, -0.1)
    larger = [run.sizes for run in schedule.iter_runs(2) if run.dimensions is None]
    counts = {(sizes[m.states.sort], sizes[m.phi.blocks.sort]) for sizes in larger}
    assert (3, 3) in counts and all(block_count <= state_count for state_count, block_count in counts)


def test_later_sweeps_have_horizons_of_two_cycles():
    m, steps = AnyMdp(), up_to(Natural("n"))
    schedule = Schedule(given().then(count(steps) <= count(m.states)), np.random.default_rng(0), range(3, 4), 1)
    step_counts = [run.sizes[steps.sort] for _ in range(100) for run in schedule.iter_runs(1)]
    assert step_counts.count(2 * 3 + 1) > len(step_counts) / 10


def test_search_imposes_symmetries_on_a_symmetric_run(monkeypatch):
    symmetry_counts = []
    monkeypatch.setattr(Schedule, "iter_runs", lambda *_: [Run(build_sizes(4, 2), (4, 2), is_symmetric=True)])
    monkeypatch.setattr(Population, "impose_symmetries", lambda _, table: symmetry_counts.append(table.shape[1]))
    BatchedSearch(SearchStatistics(STATEMENT), 0).run_search(1)
    assert symmetry_counts and all(symmetry_counts)
