"""Builders of small models from textbooks on economics, games and control."""

from itertools import product
from typing import Any

from benchmarks.shapes import Outcomes, tabulate_mdp
from verify.core.numbers.rationals import mpq
from verify.mdp.model import Mdp

type _Choice = tuple[Any, Outcomes]


def build_bus_engine(mileage_levels: int) -> Mdp:
    """Keep an engine, whose running cost grows with its mileage, or replace it at a fixed cost."""

    def build_month(mileage: int, fixed_cost: int) -> _Choice:
        outcomes = [(min(mileage + step, mileage_levels - 1), weight) for step, weight in enumerate((35, 64, 1))]
        return -fixed_cost - mpq(mileage, 200), outcomes

    return tabulate_mdp(mileage_levels, "999/1000", lambda s: {0: build_month(s, 0), 1: build_month(0, 10)})


def build_snakes_and_ladders() -> Mdp:
    """Land on square 100 in the fewest turns, choosing a die with four or six faces. A roll past it is lost."""
    ladders = {1: 38, 4: 14, 9: 31, 21: 42, 28: 84, 36: 44, 51: 67, 71: 91, 80: 100}
    snakes = {16: 6, 47: 26, 49: 11, 56: 53, 62: 19, 64: 60, 87: 24, 93: 73, 95: 75, 98: 78}
    jumps = ladders | snakes

    def build_turn(square: int, face_count: int) -> _Choice:
        landings = range(square + 1, square + face_count + 1)
        return -1, [(jumps.get(landing, landing) if landing <= 100 else square, 1) for landing in landings]

    return tabulate_mdp(
        101, "1", lambda s: {0: build_turn(s, 4), 1: build_turn(s, 6)} if s < 100 else {0: (0, [(100, 1)])}
    )


def build_american_put(step_count: int) -> Mdp:
    """Exercise or hold a put with strike 100. The price starts at 100 and moves by 2% a step, in whole cents."""
    nodes = [(step, rises) for step in range(step_count + 1) for rises in range(step + 1)]
    index, end = {node: state for state, node in enumerate(nodes)}, len(nodes)

    def build_choices(step: int, rises: int) -> dict[int, _Choice]:
        cents = int(10_000 * mpq(51, 50) ** (2 * rises - step))
        outcomes = [(index.get((step + 1, rises + rise), end), weight) for rise, weight in enumerate((12, 13))]
        return {0: (0, outcomes), 1: (mpq(max(10_000 - cents, 0), 100), [(end, 1)])}

    return tabulate_mdp(end + 1, "999/1000", lambda s: build_choices(*nodes[s]) if s < end else {0: (0, [(end, 1)])})


def build_traffic_light(max_queue: int) -> Mdp:
    """Minimise the cars that wait on two roads. Green serves one car a step, and a switch serves none."""
    states = list(product(range(max_queue + 1), range(max_queue + 1), range(2)))
    index = {state: number for number, state in enumerate(states)}

    def build_choice(main: int, side: int, green: int, switches: int) -> _Choice:
        queues = [main, side]
        queues[green] = max(queues[green] - 1 + switches, 0)
        return -main - side, [
            (index[min(queues[0] + a, max_queue), min(queues[1] + b, max_queue), green ^ switches], u * v)
            for (a, u), (b, v) in product(enumerate((3, 2)), enumerate((3, 1)))
        ]

    return tabulate_mdp(len(states), "19/20", lambda s: {a: build_choice(*states[s], a) for a in range(2)})


def build_savings(wealth_levels: int) -> Mdp:
    """Consume up to 15 units, with quadratic utility. Savings earn 4%, and income has three persistent levels."""
    incomes, income_weights = (2, 5, 9), ((7, 2, 1), (1, 8, 1), (1, 2, 7))

    def build_choices(wealth: int, level: int) -> dict[int, _Choice]:
        cash = wealth + wealth // 25 + incomes[level]
        return {
            amount: (
                mpq(amount * (32 - amount), 32),
                [(3 * min(cash - amount, wealth_levels - 1) + k, w) for k, w in enumerate(income_weights[level])],
            )
            for amount in range(min(cash, 15) + 1)
        }

    return tabulate_mdp(3 * wealth_levels, "19/20", lambda s: build_choices(*divmod(s, 3)))


def build_key_and_door(side: int) -> Mdp:
    """Fetch a key from one corner, open the door in the middle wall, and reach the far corner. A move may fail."""
    states = [
        (row, column, has_key)
        for has_key, row, column in product((False, True), range(side), range(side))
        if (column < side // 2 or has_key) and (column != side // 2 or row == side // 2)
    ]
    index, goal = {state: number for number, state in enumerate(states)}, len(states) - 1

    def build_move(state: int, down: int, right: int) -> _Choice:
        row, column, has_key = states[state]
        cell = row + down, column + right
        return -1, [(index.get((*cell, has_key or cell == (side - 1, 0)), state), 9), (state, 1)]

    moves = (0, 1), (1, 0), (0, -1), (-1, 0)
    return tabulate_mdp(
        len(states),
        "99/100",
        lambda s: {a: build_move(s, *move) for a, move in enumerate(moves)} if s != goal else {0: (0, [(goal, 1)])},
    )
