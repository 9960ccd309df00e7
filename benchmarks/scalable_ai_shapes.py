"""Models from reinforcement learning, AI planning and model checking, scaled by a target state count."""

import random
from collections.abc import Callable, Hashable, Iterable
from itertools import product
from math import cos, log2, sqrt
from typing import Any

import numpy as np

from benchmarks.shapes import to_named_mdp
from verify.core.numbers.rationals import mpq
from verify.mdp.model import Mdp
from verify.mdp.sparse import SparseModel

type Choice = tuple[Any, list[tuple[Any, int]]]  # (reward, [(next state, weight)])

TERMINAL = "terminal"


def tabulate_reachable_mdp(
    initial_states: Iterable[Hashable], discount: str, list_choices: Callable[[Any], list[Choice]]
) -> Mdp:
    """Index the reachable states breadth first, dropping outcomes of weight 0.

    `TERMINAL`, and any state for which `list_choices` returns no choice, gets one zero-reward self-loop.
    """
    states = list(initial_states)
    indices = {state: index for index, state in enumerate(states)}
    choices: list[tuple[int, int, int, int]] = []  # (state, action, reward numerator, reward denominator)
    entries: list[tuple[int, int, int]] = []  # (choice, target, weight)

    def intern_state(state: Hashable) -> int:
        if state not in indices:
            indices[state] = len(states)
            states.append(state)
        return indices[state]

    for index, state in enumerate(states):  # `intern_state` extends the list during the iteration
        enabled = (state != TERMINAL and list_choices(state)) or [(0, [(state, 1)])]
        for action, (reward, outcomes) in enumerate(enabled):
            entries += [(len(choices), intern_state(target), weight) for target, weight in outcomes if weight]
            choices.append((index, action, int(reward.numerator), int(reward.denominator)))
    choice_columns, entry_columns = np.array(choices).T, np.array(entries).T
    model = SparseModel.from_entries(
        state=choice_columns[0],
        action=choice_columns[1],
        reward_numerator=choice_columns[2],
        reward_denominator=choice_columns[3],
        choice=entry_columns[0],
        target=entry_columns[1],
        numerator=entry_columns[2],
    )
    return to_named_mdp(model, mpq(discount))


def build_mountain_car(state_count: int) -> Mdp:
    """Mountain car on a square grid of positions and velocities, with bilinear interpolation in hundredths."""
    last_index = round(sqrt(state_count)) - 1

    def interpolate_coordinate(fraction: float) -> list[tuple[int, int]]:
        index, remainder = divmod(round(100 * last_index * fraction), 100)
        return [(index, 100 - remainder), (index + 1, remainder)]

    def build_step(state: tuple[int, int], throttle: int) -> Choice:
        position, velocity = 1.7 * state[0] / last_index - 1.2, 0.14 * state[1] / last_index - 0.07
        velocity = max(-0.07, min(velocity + 0.001 * throttle - 0.0025 * cos(3 * position), 0.07))
        position += velocity
        if position >= 0.5:
            return -1, [(TERMINAL, 1)]
        if position <= -1.2:
            position, velocity = -1.2, 0
        corners = product(interpolate_coordinate((position + 1.2) / 1.7), interpolate_coordinate(velocity / 0.14 + 0.5))
        return -1, [((x, v), p * q) for (x, p), (v, q) in corners]

    grid = product(range(last_index + 1), repeat=2)
    return tabulate_reachable_mdp(grid, "99/100", lambda state: [build_step(state, a) for a in (-1, 0, 1)])


def build_deep_sea(state_count: int) -> Mdp:
    """Stochastic deep sea: descend one row a step. Moving right has a small cost and fails with probability
    1/depth; moving right in the last column earns 1."""
    depth = round(sqrt(2 * state_count))

    def list_choices(state: tuple[int, int]) -> list[Choice]:
        row, column = state
        left, below, right = ((row + 1, max(column + d, 0)) if row + 1 < depth else TERMINAL for d in (-1, 0, 1))
        return [(0, [(left, 1)]), (int(column == depth - 1) - mpq(1, 100 * depth), [(right, depth - 1), (below, 1)])]

    return tabulate_reachable_mdp([(0, 0)], "1", list_choices)


def build_tetris(state_count: int) -> Mdp:
    """Melax's reduced Tetris: five pieces of at most 2 x 2 cells, on a board that keeps its top two rows.
    Each row that is pushed out costs 100."""
    width = max(round(log2(state_count / 5) / 2), 2)
    # Per piece, its rotations. Boards and rotations are tuples of row bit masks, from the bottom up.
    pieces = [[(1,)], [(3,), (1, 1)], [(1, 2), (2, 1)], [(3, 1), (3, 2), (1, 3), (2, 3)], [(3, 3)]]

    def build_drop(board: tuple[int, ...], masks: list[int]) -> Choice:
        rows, height = [*board, 0, 0], len(board)
        while height and not any(rows[height - 1 + offset] & mask for offset, mask in enumerate(masks)):
            height -= 1
        for offset, mask in enumerate(masks):
            rows[height + offset] |= mask
        rows = [row for row in rows if 0 < row < 2**width - 1]
        return -100 * len(rows[:-2]), [((tuple(rows[-2:]), piece), 1) for piece in range(len(pieces))]

    def list_choices(state: tuple[tuple[int, ...], int]) -> list[Choice]:
        board, piece = state
        return [
            build_drop(board, [mask << column for mask in rotation])
            for rotation in pieces[piece]
            for column in range(width + 1 - max(rotation).bit_length())
        ]

    return tabulate_reachable_mdp([((), 0)], "4/5", list_choices)


def build_tireworld(state_count: int) -> Mdp:
    """Tireworld on a random road map: a move causes a flat tire with probability 2/5, and a tire change succeeds
    with probability 1/2. The value is the probability of reaching the goal."""
    spare_count = max(round(log2(state_count / 60)), 1)
    location_count = max(round(state_count / (4 * 2**spare_count)) + 1, 4)
    rng, goal = random.Random(0), location_count - 1
    roads = [(location, rng.randrange(location)) for location in range(1, location_count)]
    roads += [tuple(rng.sample(range(location_count), 2)) for _ in range(location_count // 2)]
    neighbours = [sorted({a + b - x for a, b in roads if x in (a, b)}) for x in range(location_count)]

    def list_choices(state: tuple[int, bool, bool, frozenset[int]]) -> list[Choice]:
        location, is_flat, has_spare, spares = state
        if location == goal:
            return [(1, [(TERMINAL, 1)])]
        choices: list[Choice] = [
            (0, [((target, False, has_spare, spares), 3), ((target, True, has_spare, spares), 2)])
            for target in neighbours[location]
            if not is_flat
        ]
        if location in spares:
            choices.append((0, [((location, is_flat, True, spares - {location}), 1)]))
        if has_spare:
            choices.append((0, [((location, False, False, spares), 1), (state, 1)]))
        return choices

    spares = frozenset(rng.sample(range(goal), spare_count))
    return tabulate_reachable_mdp([(0, False, False, spares)], "1", list_choices)


def build_crossing_traffic(state_count: int) -> Mdp:
    """A robot crosses one lane, where a car enters from the east with probability 3/10 a step. Each step costs 1
    until the goal, and forever after a collision."""
    width = min(range(2, 20), key=lambda columns: abs(log2(2.5 * columns * 2**columns / state_count)))

    def build_move(column: int, row: int, cars: int) -> Choice:
        column, row = max(0, min(column, width - 1)), max(0, min(row, 2))
        if (column, row) == (width - 1, 2):
            return -1, [(TERMINAL, 1)]
        lanes = [(cars >> 1, 7), (cars >> 1 | 1 << (width - 1), 3)]
        return -1, [("collided" if row == 1 and lane >> column & 1 else (column, row, lane), w) for lane, w in lanes]

    def list_choices(state: Any) -> list[Choice]:
        if state == "collided":
            return [(-1, [(state, 1)])]
        column, row, cars = state
        return [build_move(column + x, row + y, cars) for x, y in ((0, 0), (0, 1), (0, -1), (1, 0), (-1, 0))]

    return tabulate_reachable_mdp([(width - 1, 0, 0)], "19/20", list_choices)


def build_consensus(state_count: int) -> Mdp:
    """The shared coin of Aspnes and Herlihy's consensus protocol, for two processes under an adversarial scheduler.
    The value is the maximum probability that they disagree."""
    threshold = 2 * max(round((state_count - 16) / 128), 1)

    def list_steps(counter: int, phase: str, coin: int) -> list[tuple[int, tuple[str, int]]]:
        if phase == "flip":
            return [(counter, ("write", -1)), (counter, ("write", 1))]
        if phase == "write":
            return [(counter + coin, ("check", 0))]
        return [(counter, ("flip", 0) if abs(counter) < threshold else ("decided", 1 if counter > 0 else -1))]

    def list_choices(state: tuple[int, tuple[str, int], tuple[str, int]]) -> list[Choice]:
        counter, first, second = state
        choices: list[Choice] = []
        if first[0] != "decided":
            choices.append((0, [((value, process, second), 1) for value, process in list_steps(counter, *first)]))
        if second[0] != "decided":
            choices.append((0, [((value, first, process), 1) for value, process in list_steps(counter, *second)]))
        return choices or [(int(first != second), [(TERMINAL, 1)])]

    return tabulate_reachable_mdp([(0, ("flip", 0), ("flip", 0))], "1", list_choices)


def build_self_stabilisation(state_count: int) -> Mdp:
    """Israeli and Jalfon's ring: the scheduled process passes its token left or right, and tokens that meet merge.
    The value is the maximum expected number of steps until one token remains."""
    process_count = round(log2(state_count))

    def list_choices(tokens: int) -> list[Choice]:
        return [
            (1, [(tokens & ~(1 << process) | 1 << (process + step) % process_count, 1) for step in (-1, 1)])
            for process in range(process_count)
            if tokens >> process & 1 and tokens.bit_count() > 1
        ]

    return tabulate_reachable_mdp(range(1, 2**process_count), "1", list_choices)


def build_firewire(state_count: int) -> Mdp:
    """FireWire root contention with a digital clock, whose resolution scales. Two nodes each draw a short or a long
    wait, and equal draws may repeat the round. The value is the maximum expected number of ticks to elect a root."""
    delay, *bounds = (max(round(ticks * state_count / 776), 1) for ticks in (36, 76, 85, 159, 167))

    def list_choices(state: tuple[str, str, int]) -> list[Choice]:
        first, second, clock = state
        choices: list[Choice] = []
        if "start" in (first, second):
            deadline, next_clock = delay, clock if first == second else 0
            if first == "start":
                choices.append((0, [((wait, second, next_clock), 1) for wait in ("short", "long")]))
            if second == "start":
                choices.append((0, [((first, wait, next_clock), 1) for wait in ("short", "long")]))
        else:
            earliest, deadline = bounds[:2] if first == second == "short" else bounds[2:]
            if first == second and clock >= earliest:
                choices.append((0, [(("start", "start", 0), 1)]))
            if clock >= earliest - delay:
                choices.append((0, [(TERMINAL, 1)]))
        if clock < deadline:
            choices.append((1, [((first, second, clock + 1), 1)]))
        return choices

    return tabulate_reachable_mdp([("start", "start", 0)], "1", list_choices)
