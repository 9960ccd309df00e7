"""Builders of textbook planning problems."""

from itertools import product
from math import comb
from typing import Any

from benchmarks.shapes import Outcomes, tabulate_mdp
from verify.core.numbers.rationals import mpq
from verify.mdp.model import Mdp

type _Choices = dict[int, tuple[Any, Outcomes]]


def build_car_rental(capacity: int) -> Mdp:
    """Move up to two cars overnight between two sites. At each, up to two are rented and up to two are returned."""

    def simulate_day(cars: int, demand_weights: tuple[int, ...]) -> list[tuple[int, int, int]]:
        """List the cars rented, the cars left and the weight of each outcome."""
        return [
            (min(cars, demand), min(max(cars - demand, 0) + returned, capacity), weight * comb(2, returned))
            for (demand, weight), returned in product(enumerate(demand_weights), range(3))
        ]

    def build_move(first: int, second: int, moved: int) -> tuple[Any, Outcomes]:
        days = simulate_day(min(first, capacity), (2, 2, 1)), simulate_day(min(second, capacity), (1, 1, 3))
        rented = sum(mpq(count * weight, 20) for day in days for count, _, weight in day)
        return 10 * rented - 2 * abs(moved), [(a[1] * (capacity + 1) + b[1], a[2] * b[2]) for a, b in product(*days)]

    def build_choices(state: int) -> _Choices:
        first, second = divmod(state, capacity + 1)
        return {m + 2: build_move(first - m, second + m, m) for m in range(-min(2, second), min(2, first) + 1)}

    return tabulate_mdp((capacity + 1) ** 2, "9/10", build_choices)


def build_bandit(horizon: int) -> Mdp:
    """Two Bernoulli arms with uniform priors. A state counts each arm's successes and failures."""
    counts = [count for count in product(range(horizon), repeat=4) if sum(count) < horizon]
    index, end = {count: state for state, count in enumerate(counts)}, len(counts)

    def build_pull(count: tuple[int, ...], arm: int) -> tuple[Any, Outcomes]:
        outcomes = [
            (index.get((*count[:k], count[k] + 1, *count[k + 1 :]), end), count[k] + 1) for k in (2 * arm, 2 * arm + 1)
        ]
        return mpq(outcomes[0][1], outcomes[0][1] + outcomes[1][1]), outcomes

    return tabulate_mdp(
        end + 1, "1", lambda s: {arm: build_pull(counts[s], arm) for arm in (0, 1)} if s < end else {0: (0, [(s, 1)])}
    )


def build_racetrack(side: int) -> Mdp:
    """Drive round one corner at speeds up to 3. An acceleration fails one time in ten, and a crash restarts."""
    cells = [(x, y) for x, y in product(range(side), repeat=2) if x < 4 or y >= side - 4]
    cars = [(*cell, *speed) for cell in cells for speed in product(range(4), repeat=2)]
    index, finish = {car: state for state, car in enumerate(cars)}, len(cars)

    def drive_car(x: int, y: int, x_speed: int, y_speed: int) -> int:
        x_speed, y_speed = min(max(x_speed, 0), 3), min(max(y_speed, 0), 3)
        if x + x_speed >= side and y + y_speed < side:
            return finish
        return index.get((x + x_speed, y + y_speed, x_speed, y_speed), 0)

    def build_choices(state: int) -> _Choices:
        if state == finish:
            return {0: (0, [(finish, 1)])}
        x, y, x_speed, y_speed = cars[state]
        return {
            action: (-1, [(drive_car(x, y, x_speed + dx, y_speed + dy), 9), (drive_car(*cars[state]), 1)])
            for action, (dx, dy) in enumerate(product((-1, 0, 1), repeat=2))
        }

    return tabulate_mdp(finish + 1, "99/100", build_choices)


def build_epidemic(population: int) -> Mdp:
    """Susceptible, infected and immune people, one event per step. Restrictions cost, and slow the infections."""
    groups = [(s, i) for s in range(population + 1) for i in range(population + 1 - s)]
    index = {group: state for state, group in enumerate(groups)}

    def build_choice(susceptible: int, infected: int, restriction: int) -> tuple[Any, Outcomes]:
        events = {
            (susceptible - 1, infected + 1): (3 - restriction) * susceptible * infected,
            (susceptible, infected - 1): population * infected // 2,
            (susceptible + 1, infected): 2 * (population - susceptible - infected),
        }
        events[susceptible, infected] = 2 * population**2 - sum(events.values())
        return -infected - restriction**2, [(index[group], weight) for group, weight in events.items() if weight]

    return tabulate_mdp(len(groups), "19/20", lambda s: {a: build_choice(*groups[s], a) for a in range(3)})


def build_elevator(floors: int) -> Mdp:
    """Move or serve a floor. In half of the steps a call arrives at a random floor; each open call costs 1."""

    def build_choices(state: int) -> _Choices:
        floor, calls = divmod(state, 1 << floors)
        moves = (max(floor - 1, 0), calls), (min(floor + 1, floors - 1), calls), (floor, calls & ~(1 << floor))
        arrivals = [(0, floors), *((1 << caller, 1) for caller in range(floors))]
        return {
            action: (-calls.bit_count(), [(level << floors | left | call, weight) for call, weight in arrivals])
            for action, (level, left) in enumerate(moves)
        }

    return tabulate_mdp(floors << floors, "19/20", build_choices)


def build_secretary(candidate_count: int) -> Mdp:
    """Pass or accept each candidate, who is or is not the best so far. The value is the chance to accept the best."""
    end = 2 * candidate_count

    def build_choices(state: int) -> _Choices:
        if state == end:
            return {0: (0, [(end, 1)])}
        seen, is_best = divmod(state + 2, 2)
        following = [(min(2 * seen, end), seen), (min(2 * seen + 1, end), 1)]
        return {0: (0, following), 1: (mpq(seen * is_best, candidate_count), [(end, 1)])}

    return tabulate_mdp(end + 1, "1", build_choices)


def build_single_queue(capacity: int) -> Mdp:
    """Choose one of three service rates, at a quadratic cost. Each waiting job costs 1."""

    def build_choice(jobs: int, rate: int) -> tuple[Any, Outcomes]:
        outcomes = [(min(jobs + 1, capacity - 1), 2), (max(jobs - 1, 0), 1 + rate), (jobs, 3 - rate)]
        return -jobs - 4 * rate**2, outcomes

    return tabulate_mdp(capacity, "19/20", lambda jobs: {rate: build_choice(jobs, rate) for rate in range(3)})
