"""Models from five fields, scaled by a target state count. No solver was run while they were chosen.

The structures follow standard models; the parameters are typical values, not those of a particular publication.
This file has operations research and economics, and `scalable_ai_shapes` has the other three fields.
"""

import random
from collections.abc import Callable
from itertools import combinations, product
from math import comb, exp, log, log2, sqrt

from benchmarks import scalable_ai_shapes
from benchmarks.scalable_ai_shapes import TERMINAL, Choice, tabulate_reachable_mdp
from verify.core.numbers.rationals import mpq
from verify.mdp.model import Mdp


def build_queue_routing(state_count: int) -> Mdp:
    """Route each arrival to one of three parallel queues with different service rates, after uniformisation.
    A job costs 1 a step, and an arrival at a full queue is lost at a cost of 50."""
    capacity, arrival_rate, service_rates = round(state_count ** (1 / 3)) - 1, 8, (5, 3, 2)

    def add_jobs(lengths: tuple[int, ...], queue: int, job_count: int) -> tuple[int, ...]:
        return *lengths[:queue], max(0, min(lengths[queue] + job_count, capacity)), *lengths[queue + 1 :]

    def list_choices(lengths: tuple[int, ...]) -> list[Choice]:
        departures = [(add_jobs(lengths, queue, -1), rate) for queue, rate in enumerate(service_rates)]
        loss = mpq(50 * arrival_rate, arrival_rate + sum(service_rates))
        return [
            (-sum(lengths) - loss * (length == capacity), [(add_jobs(lengths, queue, 1), arrival_rate), *departures])
            for queue, length in enumerate(lengths)
        ]

    return tabulate_reachable_mdp(product(range(capacity + 1), repeat=3), "99/100", list_choices)


def build_job_scheduling(state_count: int) -> Mdp:
    """Schedule jobs with exponential processing times on two machines, with preemption, to minimise the expected
    weighted sum of completion times. A state is the set of unfinished jobs."""
    rng, job_count = random.Random(0), round(log2(state_count))
    rates, weights = ([rng.randint(1, 9) for _ in range(job_count)] for _ in range(2))

    def list_choices(unfinished: int) -> list[Choice]:
        jobs = [job for job in range(job_count) if unfinished >> job & 1]
        cost_rate = sum(weights[job] for job in jobs)
        return [
            (mpq(-cost_rate, sum(rates[j] for j in running)), [(unfinished ^ 1 << j, rates[j]) for j in running])
            for running in combinations(jobs, 2 if len(jobs) > 1 else 1)
        ]

    return tabulate_reachable_mdp(range(2**job_count), "1", list_choices)


def build_organ_acceptance(state_count: int) -> Mdp:
    """Accept a donor organ of one of 14 qualities, or wait while the disease progresses. A higher severity raises
    both the offer rate and the mortality. Quality 0 means that there is no offer."""
    severity_count, quality_count = max(round(state_count / 15), 2), 14

    def list_offers(severity: int) -> list[tuple[int, int]]:
        per_mille = 5 + 30 * severity // severity_count
        return [(0, 1000 - quality_count * per_mille), *((q + 1, per_mille) for q in range(quality_count))]

    def list_choices(state: tuple[int, int]) -> list[Choice]:
        severity, quality = state
        mortality = 1 + 50 * severity**2 // severity_count**2
        outcomes = [(TERMINAL, 1000 * mortality)]
        for change, per_mille in ((-1, 50), (0, 830 - mortality), (1, 100), (2, 20)):
            next_severity = max(0, min(severity + change, severity_count - 1))
            outcomes += [((next_severity, offer), per_mille * weight) for offer, weight in list_offers(next_severity)]
        transplant_reward = mpq(600 + 25 * quality - 300 * severity // severity_count, 10)
        return [(1, outcomes), (transplant_reward, [(TERMINAL, 1)])] if quality else [(1, outcomes)]

    return tabulate_reachable_mdp(product(range(severity_count), range(quality_count + 1)), "99/100", list_choices)


def build_stochastic_growth(state_count: int) -> Mdp:
    """The neoclassical growth model, with two productivity levels and logarithmic utility to six decimals.
    The next capital stock is any feasible grid point within 24 points of the current one."""
    grid_size = state_count // 2
    capital = [2 + 4 * index / grid_size for index in range(grid_size)]

    def list_choices(state: tuple[int, int]) -> list[Choice]:
        index, shock = state
        resources = (0.95, 1.05)[shock] * capital[index] ** 0.36 + 0.9 * capital[index]
        return [
            (mpq(round(10**6 * log(resources - capital[k])), 10**6), [((k, shock), 9), ((k, 1 - shock), 1)])
            for k in range(max(index - 24, 0), min(index + 25, grid_size))
            if capital[k] < resources
        ]

    return tabulate_reachable_mdp(product(range(grid_size), range(2)), "24/25", list_choices)


def build_entry_and_exit(state_count: int) -> Mdp:
    """A firm enters a market at a sunk cost, or exits for a scrap value. Demand and the fixed cost follow
    independent bounded random walks."""
    level_count = round(sqrt(state_count / 2))

    def list_levels(level: int, weights: tuple[int, ...]) -> list[tuple[int, int]]:
        return [(max(0, min(level + step, level_count - 1)), w) for step, w in enumerate(weights, -(len(weights) // 2))]

    def list_choices(state: tuple[int, int, int]) -> list[Choice]:
        is_active, demand, cost = state
        shocks = list(product(list_levels(demand, (1, 2, 4, 2, 1)), list_levels(cost, (1, 3, 1))))
        profit = mpq((1000 * demand - 400 * cost) // (level_count - 1) - 300, 100)
        return [
            (reward, [((action, d, c), p * q) for (d, p), (c, q) in shocks])
            for action, reward in enumerate((2 * is_active, profit - 10 * (1 - is_active)))
        ]

    return tabulate_reachable_mdp(product(range(2), range(level_count), range(level_count)), "19/20", list_choices)


def build_occupational_choice(state_count: int) -> Mdp:
    """Keane and Wolpin's career model: each year, work in one of two occupations, study or stay at home.
    Wages, in whole dollars, depend on schooling, experience and a shock with three values."""
    horizon = min(range(1, 100), key=lambda years: abs(3 * comb(years + 3, 4) - state_count))

    def list_choices(state: tuple[int, int, int, int, int]) -> list[Choice]:
        year, first, second, schooling, shock = state
        first_log_wage = 9.21 + 0.04 * schooling + 0.033 * first - 0.0005 * first**2 + 0.25 * shock
        second_log_wage = 8.48 + 0.08 * schooling + 0.067 * second - 0.001 * second**2 + 0.022 * first - 0.25 * shock
        options = [
            (round(exp(first_log_wage)), (first + 1, second, schooling)),
            (round(exp(second_log_wage)), (first, second + 1, schooling)),
            (5000 * (schooling < 12), (first, second, schooling + 1)),
            (14500, (first, second, schooling)),
        ]
        return [
            (reward, [((year + 1, *history, s) if year + 1 < horizon else TERMINAL, 2 - abs(s)) for s in (-1, 0, 1)])
            for reward, history in options
        ]

    return tabulate_reachable_mdp([(0, 0, 0, 10, shock) for shock in (-1, 0, 1)], "19/20", list_choices)


SHAPES: dict[str, Callable[[int], Mdp]] = {
    # Operations research
    "queue routing": build_queue_routing,
    "job scheduling, discount 1": build_job_scheduling,
    "organ acceptance": build_organ_acceptance,
    # Economics
    "stochastic growth": build_stochastic_growth,
    "entry and exit": build_entry_and_exit,
    "occupational choice": build_occupational_choice,
    # Reinforcement learning
    "mountain car": scalable_ai_shapes.build_mountain_car,
    "deep sea, discount 1": scalable_ai_shapes.build_deep_sea,
    "Tetris": scalable_ai_shapes.build_tetris,
    # AI planning
    "tireworld, discount 1": scalable_ai_shapes.build_tireworld,
    "crossing traffic": scalable_ai_shapes.build_crossing_traffic,
    # Probabilistic model checking
    "consensus, discount 1": scalable_ai_shapes.build_consensus,
    "self-stabilisation, discount 1": scalable_ai_shapes.build_self_stabilisation,
    "FireWire, discount 1": scalable_ai_shapes.build_firewire,
}
