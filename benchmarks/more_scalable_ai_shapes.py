"""More models from reinforcement learning, AI planning and model checking, scaled by a target state count."""

import random
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import pairwise, product
from math import cos, hypot, log, sin, sqrt
from statistics import NormalDist
from typing import Any

from benchmarks.scalable_ai_shapes import TERMINAL, Choice, tabulate_reachable_mdp
from verify.core.numbers.rationals import Rational, mpq
from verify.mdp.model import Mdp

DIRECTIONS = (0, 1), (0, -1), (1, 0), (-1, 0)


def select_size(state_count: int, estimate_state_count: Callable[[int], float]) -> int:
    """Return the size from 1 to 99 whose estimate is nearest to `state_count` by ratio."""
    return min(range(1, 100), key=lambda size: abs(log(estimate_state_count(size) / state_count)))


def replace_item[T](items: tuple[T, ...], index: int, value: T) -> tuple[T, ...]:
    return *items[:index], value, *items[index + 1 :]


def round_reward(reward: float, decimal_count: int) -> Rational:
    return mpq(round(reward * 10**decimal_count), 10**decimal_count)


def discretise_distribution(cdf: Callable[[float], float], grid: Sequence[float]) -> list[tuple[int, int]]:
    """Assign each value to its nearest point of `grid`. Return (index, weight) pairs whose weights sum to 1000."""
    cumulative = [0, *(round(1000 * cdf((low + high) / 2)) for low, high in pairwise(grid)), 1000]
    return [(index, high - low) for index, (low, high) in enumerate(pairwise(cumulative)) if high > low]


def build_puddle_world(state_count: int) -> Mdp:
    """Puddle world on a square grid: a step has length 0.05 and Gaussian noise. It costs 1, plus 400 times the
    distance into each of two puddles."""
    side = max(round(sqrt(state_count)), 11)  # a coarser grid has no goal cell
    centres = [(index + 0.5) / side for index in range(side)]
    moves = {
        (index, step): discretise_distribution(NormalDist(centres[index] + 0.05 * step, 0.01).cdf, centres)
        for index, step in product(range(side), (-1, 0, 1))
    }

    def list_choices(state: tuple[int, int]) -> list[Choice]:
        column, row = state
        x, y = centres[column], centres[row]
        if x + y >= 1.9:
            return []
        distances = hypot(x - max(0.1, min(x, 0.45)), y - 0.75), hypot(x - 0.45, y - max(0.4, min(y, 0.8)))
        reward = round_reward(-1 - 400 * sum(max(0.1 - distance, 0) for distance in distances), 2)
        return [
            (reward, [((i, j), p * q) for i, p in moves[column, dx] for j, q in moves[row, dy]])
            for dx, dy in DIRECTIONS
        ]

    return tabulate_reachable_mdp(product(range(side), repeat=2), "1", list_choices)


def build_cart_pole(state_count: int) -> Mdp:
    """Cart-pole aggregated into a uniform four-dimensional grid, with transitions estimated from 20 samples per cell
    and action. Each step earns 1 until the cart or the pole leaves its range."""
    rng, side, bounds = random.Random(0), round(state_count**0.25), (2.4, 2.0, 0.2095, 2.0)

    def sample_successor(cell: tuple[int, ...], force: int) -> object:
        position, velocity, angle, angular_velocity = (
            bound * (2 * (index + rng.random()) / side - 1) for index, bound in zip(cell, bounds, strict=True)
        )
        thrust = (force + 0.05 * angular_velocity**2 * sin(angle)) / 1.1
        angular_acceleration = (9.8 * sin(angle) - thrust * cos(angle)) / (0.5 * (4 / 3 - cos(angle) ** 2 / 11))
        acceleration = thrust - 0.05 * angular_acceleration * cos(angle) / 1.1
        position, angle = position + 0.02 * velocity, angle + 0.02 * angular_velocity
        if abs(position) > bounds[0] or abs(angle) > bounds[2]:
            return TERMINAL
        point = position, velocity + 0.02 * acceleration, angle, angular_velocity + 0.02 * angular_acceleration
        return tuple(max(0, min(int(side * (x / b + 1) / 2), side - 1)) for x, b in zip(point, bounds, strict=True))

    def list_choices(cell: tuple[int, ...]) -> list[Choice]:
        return [(1, list(Counter(sample_successor(cell, force) for _ in range(20)).items())) for force in (-10, 10)]

    return tabulate_reachable_mdp(product(range(side), repeat=4), "99/100", list_choices)


def build_2048(state_count: int) -> Mdp:
    """The game 2048 on a board of two rows, until a target tile appears or no move remains. A merge earns the new
    tile's value. A board holds exponents in row-major order, with 0 for an empty cell."""
    width = 2 if state_count < 500 else 3
    target_exponent = max(round(state_count ** (1 / (2 * width))), 3)
    rows = [list(range(width)), list(range(width, 2 * width))]
    columns = [[column, column + width] for column in range(width)]
    moves = [[line[::step] for line in lines] for lines in (rows, columns) for step in (1, -1)]

    def slide_tiles(board: tuple[int, ...], lines: list[list[int]]) -> tuple[int, tuple[int, ...]]:
        score, result = 0, [0] * len(board)
        for line in lines:
            tiles = [board[cell] for cell in line if board[cell]]
            for cell in line:
                result[cell] = tiles.pop(0) if tiles else 0
                if tiles and tiles[0] == result[cell]:
                    result[cell] = tiles.pop(0) + 1
                    score += 2 ** result[cell]
        return score, tuple(result)

    def list_spawns(board: tuple[int, ...]) -> list[tuple[Any, int]]:
        if target_exponent in board:
            return [(TERMINAL, 1)]
        empty_cells = [cell for cell, tile in enumerate(board) if not tile]
        return [(replace_item(board, cell, tile), w) for cell in empty_cells for tile, w in ((1, 9), (2, 1))]

    def list_choices(board: tuple[int, ...]) -> list[Choice]:
        slides = [slide_tiles(board, lines) for lines in moves]
        return [(score, list_spawns(result)) for score, result in slides if result != board]

    initial = {second for first, _ in list_spawns((0,) * (2 * width)) for second, _ in list_spawns(first)}
    return tabulate_reachable_mdp(sorted(initial), "1", list_choices)


def build_blocksworld(state_count: int) -> Mdp:
    """Probabilistic blocksworld: picking up or stacking a block fails with probability 1/4, which leaves it on the
    table. Each action costs 1 until the blocks form one ordered tower. A state has each block's support."""
    block_count = select_size(state_count, lambda blocks: 125 * 7.5 ** (blocks - 4))
    table, hand = -1, -2

    def list_choices(supports: tuple[int, ...]) -> list[Choice]:
        if supports == tuple(range(table, block_count - 1)):
            return []
        clear = [block for block in range(block_count) if block not in supports and supports[block] != hand]
        if hand in supports:
            moves = [(supports.index(hand), support) for support in (table, *clear)]
        else:
            moves = [(block, hand) for block in clear]
        return [
            (-1, [(replace_item(supports, block, support), 3), (replace_item(supports, block, table), 1)])
            for block, support in moves
        ]

    return tabulate_reachable_mdp([(table,) * block_count], "1", list_choices)


def build_academic_advising(state_count: int) -> Mdp:
    """Academic advising: take one course a term, whose pass probability rises with the prerequisites passed. A first
    attempt costs 1, a retake 2, and each term 5 more until every required course is passed."""
    rng, course_count = random.Random(0), select_size(state_count, lambda courses: 3**courses)
    prerequisites = [rng.sample(range(course), min(course, rng.randint(1, 3))) for course in range(course_count)]
    untaken, failed, passed = range(3)

    def build_attempt(grades: tuple[int, ...], course: int) -> Choice:
        count, passed_count = len(prerequisites[course]), sum(grades[c] == passed for c in prerequisites[course])
        weights = (1 + count + 4 * passed_count, 4 * (1 + count - passed_count)) if count else (4, 1)
        outcomes = [(replace_item(grades, course, g), w) for g, w in zip((passed, failed), weights, strict=True)]
        return -6 if grades[course] == untaken else -7, outcomes

    def list_choices(grades: tuple[int, ...]) -> list[Choice]:
        if all(grade == passed for grade in grades[course_count // 2 :]):
            return []
        return [build_attempt(grades, course) for course in range(course_count) if grades[course] != passed]

    return tabulate_reachable_mdp([(untaken,) * course_count], "1", list_choices)


def build_zeroconf(state_count: int) -> Mdp:
    """IPv4 zeroconf with a digital clock, whose resolution scales: a host sends four probes, two seconds apart, and
    draws a new address on a reply. A message takes at most a second and is lost with probability 1/10. The value is
    the maximum probability of adopting an address that is in use."""
    collision_limit = max(min(state_count // 120, 10), 1)
    second = select_size(
        state_count, lambda ticks: (collision_limit + 1) * (4 * ticks**2 + 36 * ticks + 18) + 120 * ticks
    )

    def list_addresses(collisions: int) -> list[tuple[Any, int]]:
        clock = -60 * second if collisions == collision_limit else 0  # the rate limit delays the first probe
        return [((collisions, is_used, 0, clock, None, 0), w) for is_used, w in ((True, 1000), (False, 64024))]

    def list_choices(state: tuple[int, bool, int, int, str | None, int]) -> list[Choice]:
        collisions, is_used, probes, clock, message, age = state
        choices: list[Choice] = []
        idle = collisions, is_used, probes, clock, None, 0
        if message == "probe":
            choices.append((0, [((*idle[:4], "reply", 0) if is_used else idle, 9), (idle, 1)]))
        elif message == "reply":
            addresses = list_addresses(min(collisions + 1, collision_limit))
            choices.append((0, [*((target, 9 * weight) for target, weight in addresses), (idle, 65024)]))
        elif probes == 4 and clock == 2 * second:
            choices.append((int(is_used), [(TERMINAL, 1)]))
        elif clock == 2 * second or probes == clock == 0:
            return [(0, [((collisions, is_used, probes + 1, 0, "probe", 0), 1)])]
        if clock < 2 * second and age < second:
            choices.append((0, [((collisions, is_used, probes, clock + 1, message, age + bool(message)), 1)]))
        return choices

    return tabulate_reachable_mdp([address for address, _ in list_addresses(0)], "1", list_choices)


def build_csma(state_count: int) -> Mdp:
    """CSMA/CD for two stations with binary exponential backoff. Propagation takes at most one tick, and a slot two.
    The value is the maximum expected number of ticks until each has sent one frame."""
    backoff_limit = select_size(state_count, lambda limit: 60 * 3**limit)
    frame_ticks, done = max(round(state_count / 2 / 3**backoff_limit), 2), ("done", 0, 0)

    def list_backoffs(station: tuple[str, int, int]) -> list[tuple[str, int, int]]:
        stage = min(station[1] + 1, backoff_limit)
        return [("waiting", stage, 2 * slots) for slots in range(2**stage)]

    def list_choices(stations: tuple[tuple[str, int, int], ...]) -> list[Choice]:
        """A station is (phase, backoff stage, ticks until the phase ends)."""
        choices: list[Choice] = []
        for index, (phase, stage, ticks) in enumerate(stations):
            if ticks or phase == "done":
                continue
            other_phase, _, other_ticks = stations[1 - index]
            if phase == "sending":
                choices.append((0, [(replace_item(stations, index, done), 1)]))
            elif other_phase != "sending":
                choices.append((0, [(replace_item(stations, index, ("sending", stage, frame_ticks)), 1)]))
            else:
                if other_ticks >= frame_ticks - 1:  # a collision
                    choices.append((0, [(pair, 1) for pair in product(*map(list_backoffs, stations))]))
                if other_ticks < frame_ticks:  # the station senses that the bus is busy
                    choices.append((0, [(replace_item(stations, index, s), 1) for s in list_backoffs(stations[index])]))
        if choices or stations == (done, done):
            return choices
        return [(1, [(tuple((phase, stage, max(ticks - 1, 0)) for phase, stage, ticks in stations), 1)])]

    return tabulate_reachable_mdp([(("waiting", 0, 0),) * 2], "1", list_choices)


def build_resource_gathering(state_count: int) -> Mdp:
    """Resource gathering on a 5 x 5 grid: deliver quotas of gold and gems in the fewest expected steps. In an enemy's
    cell, an attack with probability 1/10 returns the agent to its base without its load."""
    gold_quota = max(round(sqrt(state_count / 94)) - 1, 1)
    gem_quota = max(round(state_count / 94 / (gold_quota + 1)) - 1, 1)
    base, gold_cell, gem_cell, enemy_cells = (2, 0), (2, 4), (4, 3), {(2, 3), (3, 4)}

    def list_choices(state: tuple[tuple[int, int], bool, bool, int, int]) -> list[Choice]:
        (x, y), has_gold, has_gem, gold_due, gems_due = state
        if gold_due == gems_due == 0:
            return []
        if (x, y) == base:
            gold_due, gems_due = max(gold_due - has_gold, 0), max(gems_due - has_gem, 0)
            has_gold = has_gem = False
        attacked = base, False, False, gold_due, gems_due
        choices: list[Choice] = []
        for cell in ((x + dx, y + dy) for dx, dy in DIRECTIONS if 0 <= x + dx < 5 and 0 <= y + dy < 5):
            moved = cell, has_gold or cell == gold_cell, has_gem or cell == gem_cell, gold_due, gems_due
            choices.append((-1, [(moved, 9), (attacked, 1)] if cell in enemy_cells else [(moved, 1)]))
        return choices

    return tabulate_reachable_mdp([(base, False, False, gold_quota, gem_quota)], "1", list_choices)
