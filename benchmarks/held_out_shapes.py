"""Held-out models, scaled by a target state count. They were written without running or reading mdp-verify's solver.

There are two from each of operations research, economics, reinforcement learning, AI planning and probabilistic model
checking, in that order. The structures follow standard models, some simplified; the parameters are typical values.
"""

import random
from itertools import product
from math import atan2, cos, dist, exp, log, pi, prod, sin, sqrt
from statistics import NormalDist

from benchmarks.more_scalable_ai_shapes import discretise_distribution, replace_item, round_reward, select_size
from benchmarks.more_scalable_shapes import discretise_autoregression
from benchmarks.scalable_ai_shapes import TERMINAL, Choice, tabulate_reachable_mdp
from verify.core.numbers.rationals import mpq
from verify.mdp.model import Mdp

type Cell = tuple[int, int]


def build_serial_inventory(state_count: int) -> Mdp:
    """Clark and Scarf's two-echelon system: a warehouse orders batches of 8 and ships to a retailer with backorders."""
    side, demands = round(sqrt(state_count)), discretise_distribution(NormalDist(4, 1.5).cdf, range(10))
    levels = range(-(side // 3), side - side // 3)

    def list_choices(state: tuple[int, int]) -> list[Choice]:
        stock, level = state
        cost, outcomes = stock + max(2 * level, -19 * level), [(level - demand, weight) for demand, weight in demands]
        return [
            (-cost - 3 * order, [((stock + order - shipment, max(x + shipment, levels[0])), p) for x, p in outcomes])
            for order, shipment in product((0, 8), range(min(stock, levels[-1] - level, 8) + 1))
            if stock + order - shipment < side
        ]

    return tabulate_reachable_mdp(product(range(side), levels), "95/100", list_choices)


def build_vehicle_restocking(state_count: int) -> Mdp:
    """Vehicle routing with uniform demands on a fixed tour: after each customer, proceed or restock at the depot."""
    rng, count = random.Random(0), round(sqrt(state_count / 2))
    capacity, sites = 2 * count, [(rng.uniform(-50, 50), rng.uniform(-50, 50)) for _ in range(count)]
    tour = [*sorted(sites, key=lambda site: atan2(*site)), (0, 0)]
    demands = [range(low := rng.randint(1, count // 3), low + count // 3 + 1) for _ in tour]

    def build_visit(customer: int, load: int, distance: float) -> Choice:
        stockout_probability = mpq(sum(demand > load for demand in demands[customer]), len(demands[customer]))
        cost = round_reward(distance, 2) + stockout_probability * round_reward(2 * dist(tour[customer], (0, 0)), 2)
        return -cost, [((customer, load - d + capacity * (d > load)), 1) for d in demands[customer]]

    def list_choices(state: tuple[int, int]) -> list[Choice]:
        customer, load = state
        origin, target = tour[customer : customer + 2]
        if customer == count - 1:
            return [(-round_reward(dist(origin, target), 2), [(TERMINAL, 1)])]
        detour = dist(origin, (0, 0)) + dist((0, 0), target)
        return [build_visit(customer + 1, load, dist(origin, target)), build_visit(customer + 1, capacity, detour)]

    return tabulate_reachable_mdp(product(range(count), range(capacity)), "1", list_choices)


def build_capital_adjustment(state_count: int) -> Mdp:
    """Cooper and Haltiwanger's plant investment, with fixed and convex adjustment costs and a resale discount."""
    log_profitability, shocks = discretise_autoregression(round(0.8 * state_count ** (1 / 3)), 0.7, 0.15)
    count = state_count // len(shocks)
    step, rates = 2.5 / count, (-0.2, -0.1, 0, 0.035, 0.069, 0.1, 0.15, 0.2, 0.3, 0.4, 0.6, 0.8, 1)
    offsets = {rate: round(log(0.931 + rate) / step) for rate in rates}  # 6.9% of the capital depreciates

    def build_investment(index: int, level: int, target: int) -> Choice:
        capital, rate = 14 * exp(index * step), exp((target - index) * step) - exp(offsets[0] * step)
        cost = max(rate, 0.975 * rate) + 0.049 / 2 * rate**2 + 0.039 * (target != max(index + offsets[0], 0))
        profit = exp(log_profitability[level]) * capital**0.592 - cost * capital
        return round_reward(profit, 4), [((target, j), weight) for j, weight in shocks[level]]

    def list_choices(state: tuple[int, int]) -> list[Choice]:
        targets = {max(0, min(state[0] + offset, count - 1)) for offset in offsets.values()}
        return [build_investment(*state, target) for target in sorted(targets)]

    return tabulate_reachable_mdp(product(range(count), range(len(shocks))), "95/100", list_choices)


def build_retirement(state_count: int) -> Mdp:
    """Iskhakov et al.'s life-cycle model of consumption and irreversible retirement: log utility, lognormal wages."""
    period_count = round(sqrt(state_count / 8))
    max_wealth, pension = 4 * period_count, [(2, 1)]
    wages = discretise_distribution(lambda wage: NormalDist(log(8), 0.2).cdf(log(wage)), range(16))

    def build_period(age: int, wealth: int, consumption: int, works: bool) -> Choice:
        return round_reward(log(consumption) - works, 6), [
            ((age + 1, min(wealth - consumption + income, max_wealth), works), weight)
            for income, weight in (wages if works else pension)
        ]

    def list_choices(state: tuple[int, int, bool]) -> list[Choice]:
        age, wealth, is_worker = state
        if age == period_count - 1:
            return [(round_reward(log(wealth), 6), [(TERMINAL, 1)])]
        actions = product(range(1, min(wealth, 20) + 1), (False, True) if is_worker else (False,))
        return [build_period(age, wealth, *action) for action in actions]

    states = product(range(period_count), range(1, max_wealth + 1), (False, True))
    return tabulate_reachable_mdp(states, "98/100", list_choices)


def build_acrobot(state_count: int) -> Mdp:
    """Sutton's acrobot swing-up on a grid of two angles and two velocities, with multilinear interpolation."""
    side = round(state_count**0.25)
    axes = *[(-pi, 2 * pi / side)] * 2, *((-k * pi, 2 * k * pi / (side - 1)) for k in (4, 9))  # (origin, spacing)

    def build_step(state: tuple[int, ...], torque: int) -> Choice:
        a, b, u, v = (origin + index * spacing for index, (origin, spacing) in zip(state, axes, strict=True))
        for _ in range(4):
            d1, d2, phi2 = 3.5 + cos(b), 1.25 + cos(b) / 2, 4.9 * sin(a + b)
            phi1 = 14.7 * sin(a) + phi2 - sin(b) * v * (v / 2 + u)
            dv = (torque + d2 / d1 * phi1 - u * u * sin(b) / 2 - phi2) / (1.25 - d2 * d2 / d1)
            u, v = max(-4 * pi, min(u - (d2 * dv + phi1) / d1 / 20, 4 * pi)), max(-9 * pi, min(v + dv / 20, 9 * pi))
            a, b = a + u / 20, b + v / 20
        if -cos(a) - cos(a + b) > 1:
            return -1, [(TERMINAL, 1)]
        cells = [divmod(round(100 * (x - low) / step), 100) for x, (low, step) in zip((a, b, u, v), axes, strict=True)]
        corners = product(*(((i % side, 100 - weight), ((i + 1) % side, weight)) for i, weight in cells))
        return -1, [(tuple(i for i, _ in corner), prod(weight for _, weight in corner)) for corner in corners]

    states = product(range(side), repeat=4)
    return tabulate_reachable_mdp(states, "99/100", lambda state: [build_step(state, torque) for torque in (-1, 0, 1)])


def list_neighbours(cell: Cell, cells: set[Cell]) -> list[Cell]:
    return sorted(target for target in cells if dist(cell, target) == 1)


def build_pacman(state_count: int) -> Mdp:
    """Pac-Man with two pellets and a random ghost. A step scores -1, a pellet 10, a win 500 and a loss -500."""
    last = 2 * select_size(state_count, lambda size: 3 * ((2 * size + 1) ** 2 - size**2) ** 2)
    cells = {(x, y) for x, y in product(range(last + 1), repeat=2) if x % 2 == 0 or y % 2 == 0}

    def build_move(target: Cell, ghost: Cell, pellets: frozenset[Cell]) -> Choice:
        score, remaining, ghost_moves = 10 * (target in pellets) - 1, pellets - {target}, list_neighbours(ghost, cells)
        if target == ghost or not remaining:
            return score + (-500 if remaining else 500), [(TERMINAL, 1)]
        outcomes = [(TERMINAL if cell == target else (target, cell, remaining), 1) for cell in ghost_moves]
        return score - mpq(500 * (target in ghost_moves), len(ghost_moves)), outcomes

    def list_choices(state: tuple[Cell, Cell, frozenset[Cell]]) -> list[Choice]:
        return [build_move(target, *state[1:]) for target in (state[0], *list_neighbours(state[0], cells))]

    return tabulate_reachable_mdp([((0, 0), (last, last), frozenset({(0, last), (last, 0)}))], "9/10", list_choices)


def build_canadian_traveller(state_count: int) -> Mdp:
    """The Canadian traveller on a grid: an uncertain road's status is observed at its ends. Giving up costs 500."""
    road_count = select_size(state_count, lambda count: 60 * 1.9**count)
    rng, cells = random.Random(0), set(product(range(4), repeat=2))
    costs = {frozenset((a, b)): rng.randint(1, 50) for a in sorted(cells) for b in list_neighbours(a, cells)}
    blocked_percent = {road: rng.randint(10, 60) for road in rng.sample(list(costs), road_count)}

    def build_move(cell: Cell, target: Cell, statuses: tuple[str, ...]) -> Choice:
        observations = [
            (("blocked", p), ("open", 100 - p)) if target in road and status == "unknown" else ((status, 1),)
            for (road, p), status in zip(blocked_percent.items(), statuses, strict=True)
        ]
        outcomes = [((target, tuple(s for s, _ in row)), prod(p for _, p in row)) for row in product(*observations)]
        return -costs[frozenset((cell, target))], [(TERMINAL, 1)] if target == (3, 3) else outcomes

    def list_choices(state: tuple[Cell, tuple[str, ...]]) -> list[Choice]:
        cell, statuses = state
        blocked = [road for road, status in zip(blocked_percent, statuses, strict=True) if status == "blocked"]
        targets = [target for target in list_neighbours(cell, cells) if {cell, target} not in blocked]
        return [(-500, [(TERMINAL, 1)]), *(build_move(cell, target, statuses) for target in targets)]

    initial_statuses = tuple("open" if (0, 0) in road else "unknown" for road in blocked_percent)
    return tabulate_reachable_mdp([((0, 0), initial_statuses)], "1", list_choices)


def build_wildfire(state_count: int) -> Mdp:
    """The planning competition's Wildfire: extinguish a cell or remove its fuel, to protect the target cell 0."""
    cells = [divmod(index, 3) for index in range(select_size(state_count, lambda count: 3**count))]
    neighbours = [[j for j, other in enumerate(cells) if 0 < dist(cell, other) < 2] for cell in cells]
    fuel, burning, burnt = range(3)

    def build_step(state: tuple[int, ...], treated: int | None) -> Choice:
        action_cost = 0 if treated is None else 10 if state[treated] == burning else 5
        outcomes = [(state if treated is None else replace_item(state, treated, burnt), 1)]
        for index, status in enumerate(state):
            fire_count = sum(state[j] == burning for j in neighbours[index])
            if status == fuel and index != treated and (index or fire_count):
                percent = round(100 / (1 + exp(4.5 - fire_count)))
                ignitions = (fuel, 100 - percent), (burning, percent)
                outcomes = [(replace_item(s, index, new), p * q) for s, p in outcomes for new, q in ignitions]
        return -action_cost - 100 * (state[0] != fuel) - 5 * state[1:].count(burning), outcomes

    def list_choices(state: tuple[int, ...]) -> list[Choice]:
        treatable = [index for index, status in enumerate(state) if status == burning or (index and status == fuel)]
        return [build_step(state, treated) for treated in (None, *treatable)]

    return tabulate_reachable_mdp(product(range(3), repeat=len(cells)), "975/1000", list_choices)


def build_bounded_retransmission(state_count: int) -> Mdp:
    """The bounded retransmission protocol, with channel delays of 0 or 1: the maximum probability of an abort."""
    chunk_count, max_retries, timeout = max(round(state_count / 30), 1), 2, 3

    def list_choices(state: tuple[int, int, str, int, int]) -> list[Choice]:
        chunk, retries, message, clock, delay = state
        if message == "lost" and clock < timeout:
            return [(0, [((chunk, retries, message, clock + 1, 0), 1)])]
        if message == "lost":
            return [(0, [((chunk, retries + 1, "frame", 0, 0), 1)]) if retries < max_retries else (1, [(TERMINAL, 1)])]
        next_frame = (chunk + 1, 0, "frame", 0, 0) if chunk + 1 < chunk_count else TERMINAL
        delivered, loss_percent = ((chunk, retries, "ack", clock, 0), 2) if message == "frame" else (next_frame, 1)
        delivery = 0, [(delivered, 100 - loss_percent), ((chunk, retries, "lost", clock, 0), loss_percent)]
        return [delivery] if delay else [delivery, (0, [((chunk, retries, message, clock + 1, 1), 1)])]

    return tabulate_reachable_mdp([(0, 0, "frame", 0, 0)], "1", list_choices)


def build_dining_philosophers(state_count: int) -> Mdp:
    """Lehmann and Rabin's dining philosophers: the maximum expected steps until one eats, if each moves once per round.
    A philosopher is (phase, has moved). Phase 0 draws a side, ±1 waits for that side's fork and ±2 holds it."""
    count = max(select_size(state_count, lambda size: 2 * 4**size), 3)

    def build_step(state: tuple[tuple[int, bool], ...], index: int) -> Choice:
        phase = state[index][0]
        side = phase if abs(phase) == 1 else -phase // 2
        is_fork_free = state[(index + side) % count][0] != -2 * side
        if abs(phase) == 2 and is_fork_free:
            return 1, [(TERMINAL, 1)]
        next_phases = (-1, 1) if phase == 0 else (0,) if abs(phase) == 2 else (2 * phase if is_fork_free else phase,)
        ends_round = sum(has_moved for _, has_moved in state) == count - 1
        ring = tuple((p, has_moved and not ends_round) for p, has_moved in state)
        return 1, [(replace_item(ring, index, (next_phase, not ends_round)), 1) for next_phase in next_phases]

    return tabulate_reachable_mdp(
        [((0, False),) * count], "1", lambda state: [build_step(state, i) for i in range(count) if not state[i][1]]
    )


SHAPES = {
    "serial inventory": build_serial_inventory,
    "vehicle restocking, discount 1": build_vehicle_restocking,
    "capital adjustment": build_capital_adjustment,
    "retirement": build_retirement,
    "acrobot": build_acrobot,
    "Pac-Man": build_pacman,
    "Canadian traveller, discount 1": build_canadian_traveller,
    "wildfire": build_wildfire,
    "bounded retransmission, discount 1": build_bounded_retransmission,
    "dining philosophers, discount 1": build_dining_philosophers,
}
