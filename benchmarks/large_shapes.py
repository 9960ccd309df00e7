"""Builders of models with up to a million states at discount 0.99, from arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from benchmarks.shapes import to_named_mdp
from verify.core.numbers.rationals import mpq
from verify.mdp.model import Mdp
from verify.mdp.policies import restrict_choices
from verify.mdp.sparse import SparseModel

type Action = tuple[Any, Sequence[tuple[Any, Any]]]  # reward in tenths, and (target, weight); arrays over the states


def assemble_mdp(size: int, actions: Sequence[Action]) -> Mdp:
    outcomes = [(action, *outcome) for action, (_, outcomes) in enumerate(actions) for outcome in outcomes]
    states = np.arange(size)
    model = SparseModel.from_entries(
        state=np.tile(states, len(actions)),
        action=np.arange(len(actions)).repeat(size),
        reward_numerator=np.concatenate([np.broadcast_to(reward, size) for reward, _ in actions]),
        reward_denominator=np.full(size * len(actions), 10),
        choice=np.concatenate([states + action * size for action, _, _ in outcomes]),
        target=np.concatenate([np.broadcast_to(target, size) for _, target, _ in outcomes]),
        numerator=np.concatenate([np.broadcast_to(weight, size) for _, _, weight in outcomes]),
    )
    return to_named_mdp(model, mpq(99, 100))


def build_random(size: int) -> Mdp:
    """Four actions, each with three random successors."""
    draw = np.random.default_rng(size).integers
    return assemble_mdp(
        size,
        [(draw(11, size=size), [(draw(size, size=size), draw(1, 10, size)) for _ in range(3)]) for _ in range(4)],
    )


def build_grid(side: int) -> Mdp:
    """The grid of `shapes.build_grid`."""
    state = np.arange(side * side)
    is_goal = state == state[-1]
    neighbours = [state + move * ~is_goal for move in _list_grid_moves(side)]
    return assemble_mdp(
        len(state),
        [(10 * is_goal, [(neighbours[a], 8), (neighbours[a - 1], 1), (neighbours[a - 3], 1)]) for a in range(4)],
    )


def build_chain(size: int) -> Mdp:
    """The chain of `shapes.build_chain`."""
    state = np.arange(size)
    reward = 10 * (state == size - 1)
    return assemble_mdp(
        size, [(reward, [((state - 1).clip(0), 1)]), (reward, [(state, 1), ((state + 1).clip(max=size - 1), 9)])]
    )


def build_forest(ages: int) -> Mdp:
    """The forest of `shapes.build_forest`."""
    age = np.arange(ages)
    oldest = age == ages - 1
    return assemble_mdp(
        ages, [(40 * oldest, [(0, 1), (age + 1 - oldest, 9)]), (10 * (age.clip(max=1) + oldest), [(0, 1)])]
    )


def build_tandem_queue(capacity: int) -> Mdp:
    """Two queues in series share one server. A job costs 1/10 per step in the first and 2/10 in the second."""
    state = np.arange(capacity**2)
    first, second = np.divmod(state, capacity)
    arrival = state + capacity * (first + 1 < capacity)
    services = [state + (1 - capacity) * ((first > 0) & (second + 1 < capacity)), state - (second > 0)]
    return assemble_mdp(len(state), [(-first - 2 * second, [(arrival, 3), (served, 7)]) for served in services])


def build_battery(levels: int, prices: int) -> Mdp:
    """Buy, hold or sell one unit, at a price that follows a random walk."""
    level, price = np.divmod(np.arange(levels * prices), prices)

    def build_trade(amount: int) -> Action:
        stored = (level + amount).clip(0, levels - 1)
        outcomes = [(stored * prices + (price + step).clip(0, prices - 1), 2 - abs(step)) for step in (-1, 0, 1)]
        return (level - stored) * (price + 10) - abs(level - stored), outcomes

    return assemble_mdp(levels * prices, list(map(build_trade, (-1, 0, 1))))


def build_servers(server_count: int) -> Mdp:
    """In each step one random server fails. Up to two neighbours can be restarted; each running server earns 1/10."""
    state = np.arange(1 << server_count)

    def build_restart(mask: int) -> Action:
        outcomes = [((state | mask) & ~(1 << server), 1 + server % 3) for server in range(0, server_count, 2)]
        shifted = (state >> 1) | (state & 1) << server_count - 1
        return np.bitwise_count(state).astype(np.int64) - mask.bit_count(), [*outcomes, (shifted | mask, 8)]

    return assemble_mdp(len(state), list(map(build_restart, (0, 1, 3))))


def build_hills(length: int) -> Mdp:
    """Walk left or right along a line whose rewards have many local maxima."""
    state = np.arange(length)
    reward = (10 * np.sin(state / 300) + 5 * np.sin(state / 77)).astype(np.int64)
    return assemble_mdp(length, [(reward, [((state + step).clip(0, length - 1), 9), (state, 1)]) for step in (-1, 1)])


def build_reservoir(levels: int, seasons: int) -> Mdp:
    """Release up to three units of water at a seasonal price, while zero to three flow in."""
    season, level = np.divmod(np.arange(levels * seasons), levels)
    wetness = 1 + 4 * season // seasons

    def build_release(amount: int) -> Action:
        released, next_season = np.minimum(amount, level), (season + 1) % seasons * levels
        weights = 5 - wetness, 3, 3, wetness
        outcomes = [(next_season + (level - released + k).clip(max=levels - 1), weights[k]) for k in range(4)]
        return released * (12 - 2 * wetness) + released * level // 100 - released**2, outcomes

    return assemble_mdp(levels * seasons, list(map(build_release, range(4))))


def build_ticket_pricing(days: int, seats: int) -> Mdp:
    """Sell seats before departure at one of four prices. A higher price sells less often."""
    state = np.arange(days * seats)
    day, unsold = np.divmod(state, seats)
    following, can_sell = np.where(day > 0, state - seats, state), (day > 0) & (unsold > 0)
    return assemble_mdp(
        len(state),
        [
            (price * chance * can_sell, [(following - can_sell, chance), (following, 10 - chance)])
            for price, chance in ((4, 9), (6, 7), (9, 4), (14, 2))
        ],
    )


def build_pursuit(side: int) -> Mdp:
    """A hunter and a randomly moving prey on a torus. A catch earns 1 and moves the prey away."""
    state = np.arange(side**4)
    hunter, prey = np.divmod(state, side**2)

    def move_cell(cell: Any, rows: int, columns: int) -> Any:
        return (cell // side + rows) % side * side + (cell + columns) % side

    steps, is_caught = [(0, 1), (1, 0), (0, -1), (-1, 0)], hunter == prey
    prey = np.where(is_caught, move_cell(prey, side // 2, side // 3), prey)
    escapes = [(prey, 4), *((move_cell(prey, *step), 1) for step in steps)]
    return assemble_mdp(
        len(state),
        [(10 * is_caught, [(move_cell(hunter, *step) * side**2 + cell, w) for cell, w in escapes]) for step in steps],
    )


def build_pendulum(resolution: int) -> Mdp:
    """Swing a pendulum up with a weak motor. A successor's angle is rounded at random to an adjacent grid point."""
    angle, speed = np.divmod(np.arange(resolution**2), resolution)
    radians, velocity = 2 * np.pi * angle / resolution, 16 * speed / (resolution - 1) - 8

    def build_push(torque: int) -> Action:
        next_velocity = (velocity + 0.75 * np.sin(radians) + 0.3 * torque).clip(-8, 8)
        next_speed = np.rint((next_velocity + 8) / 16 * (resolution - 1)).astype(np.int64)
        shift, tenths = np.divmod(np.rint(next_velocity * resolution / (4 * np.pi)).astype(np.int64), 10)
        weights = 10 - tenths, tenths
        outcomes = [((angle + shift + k) % resolution * resolution + next_speed, weights[k]) for k in (0, 1)]
        return np.rint(10 * np.cos(radians)).astype(np.int64) - abs(torque), outcomes

    return assemble_mdp(resolution**2, list(map(build_push, (-1, 0, 1))))


def build_warehouse(side: int, charges: int) -> Mdp:
    """A robot drives between shelves to a packing station, which sends it back. A move may use a unit of charge."""
    state = np.arange(side * side * charges)
    cell, charge = np.divmod(state, charges)
    row, column = np.divmod(cell, side)
    is_station, has_charger = cell == side * (side - 1) + side // 2, (row % 16 == 0) & (column % 16 == 0)

    def build_move(rows: int, columns: int) -> tuple[Action, Any]:
        next_row, next_column = row + rows, column + columns
        is_inside = (next_row >= 0) & (next_row < side) & (next_column >= 0) & (next_column < side)
        is_free = is_inside & ((next_row % 8 == 0) | (next_column % 4 < 2)) & (charge > 0)
        target = np.where(is_station | ~is_free, 0, next_row * side + next_column) * charges
        outcomes = [(target + charge, 6), (target + (charge - 1).clip(0), 3), (state, 1)]
        return (1000 * is_station - 1, outcomes), is_free

    moves, masks = zip(*(build_move(*step) for step in ((0, 1), (1, 0), (0, -1), (-1, 0))), strict=True)
    waiting = -1, [(state + (has_charger & (charge + 1 < charges)), 1)]
    return restrict_actions(assemble_mdp(len(state), [*moves, waiting]), [*masks, True])


def build_american_put(days: int) -> Mdp:
    """Hold or exercise an option on a binomial lattice of prices. The last state is the closed position."""
    day, rises = (np.append(column, 0) for column in np.tril_indices(days))
    state = np.arange(len(day))
    is_open = state < state[-1]
    payoff = np.rint(1000 * (1 - 1.01 ** (2 * rises - day))).astype(np.int64).clip(0) * is_open
    holding = [(np.where(is_open & (day + 1 < days), state + day + step, state[-1]), 1) for step in (1, 2)]
    return restrict_actions(assemble_mdp(len(state), [(0, holding), (payoff, [(state[-1], 1)])]), [True, payoff > 0])


def build_long_schedule(steps: int) -> Mdp:
    """In each of many steps, buy or sell at random prices, with a stock of at most two. The last step repeats."""
    state, draw = np.arange(3 * steps), np.random.default_rng(steps).integers
    step, stock = np.divmod(state, 3)
    following = 3 * (step + 1).clip(max=steps - 1)
    trades = (-1, draw(20, size=len(state)) * (stock > 0)), (1, -draw(10, size=len(state)))
    return assemble_mdp(
        len(state),
        [(reward, [(following + (stock + amount).clip(0, 2), 3), (following + stock, 1)]) for amount, reward in trades],
    )


def build_hazardous_grid(side: int) -> Mdp:
    """Each move on a grid earns a random reward, and ends the run in state 0 with probability 3/10."""
    state, draw = np.arange(side * side), np.random.default_rng(side).integers
    neighbours = [(state + move) * (state > 0) for move in _list_grid_moves(side)]
    return assemble_mdp(
        len(state),
        [
            (draw(20, size=len(state)) * (state > 0), [(neighbours[a], 6), (neighbours[a - 1], 1), (0, 3)])
            for a in range(4)
        ],
    )


def build_lost_sales(capacity: int, max_order: int) -> Mdp:
    """Orders, in multiples of three, arrive after three days. Demand that exceeds the stock is lost."""
    stock, pipeline = np.divmod(np.arange(capacity * max_order**3), max_order**3)
    arriving, waiting = np.divmod(pipeline, max_order**2)
    available, demands = stock + 3 * arriving, [(2, 1), (5, 3), (8, 3), (12, 1)]
    sales = sum(weight * np.minimum(available, demand) for demand, weight in demands)

    def build_order(amount: int) -> Action:
        following = waiting * max_order + amount
        outcomes = [((available - d).clip(0, capacity - 1) * max_order**3 + following, weight) for d, weight in demands]
        return 5 * sales - 45 * amount - stock, outcomes

    return assemble_mdp(len(stock), list(map(build_order, range(max_order))))


def build_call_admission(capacity: int) -> Mdp:
    """Three classes of calls share a link, which slows down when crowded. Admit the best one, two or three classes."""
    state, strides = np.arange(capacity**3), (capacity**2, capacity, 1)
    calls = [state // stride % capacity for stride in strides]
    congestion, idle = (sum(calls) - capacity).clip(0) ** 2 // 8, 3 * capacity - sum(calls)
    departures = [(state - stride * (count > 0), count) for stride, count in zip(strides, calls, strict=True)]

    def build_admission(class_count: int) -> Action:
        admitted = [(rank < class_count) & (calls[rank] + 1 < capacity) for rank in range(3)]
        arrivals = [(state + stride * mask, capacity // 2) for stride, mask in zip(strides, admitted, strict=True)]
        revenue = sum(price * mask for price, mask in zip((90, 50, 20), admitted, strict=True))
        return revenue - congestion, [*arrivals, *departures, (state, idle)]

    return assemble_mdp(len(state), list(map(build_admission, (1, 2, 3))))


def build_fleet_maintenance(wear_levels: int) -> Mdp:
    """In each step one of four machines may wear, which lowers its output. At most one machine is overhauled."""
    state, strides = np.arange(wear_levels**4), [wear_levels**machine for machine in range(4)]
    output = sum(
        (2 + rank) * (wear_levels**2 - (state // stride % wear_levels) ** 2) for rank, stride in enumerate(strides)
    )

    def build_wear(start: Any) -> list[tuple[Any, Any]]:
        return [
            (start, 4),
            *((start + stride * (start // stride % wear_levels + 1 < wear_levels), 1) for stride in strides),
        ]

    overhauls = [(output - 9000, build_wear(state - state // stride % wear_levels * stride)) for stride in strides]
    return assemble_mdp(len(state), [(output, build_wear(state)), *overhauls])


def build_household_savings(asset_levels: int) -> Mdp:
    """Consume a share of assets and income, with logarithmic utility. Income has seven levels and is persistent."""
    assets, income = np.divmod(np.arange(asset_levels * 7), 7)
    cash = assets + assets // 120 + 40 * (1 + income)

    def build_consumption(percent: int) -> Action:
        saved = (cash * (100 - percent) // 100).clip(max=asset_levels - 1)
        outcomes = [(7 * saved + (income + step).clip(0, 6), weight) for step, weight in ((-1, 1), (0, 8), (1, 1))]
        return np.rint(1000 * np.log(cash - saved)).astype(np.int64), outcomes

    return assemble_mdp(len(assets), list(map(build_consumption, (1, 2, 3, 5, 8, 13, 25, 50, 100))))


def build_staged_walk(stages: int, cells: int) -> Mdp:
    """Walk along a line of random rewards. Each step may lead on to the next line, and none leads back."""
    state, draw = np.arange(stages * cells), np.random.default_rng(1).integers
    stage, cell = np.divmod(state, cells)

    def build_step(step: int) -> Action:
        ahead, behind = (state - cell + (cell + change).clip(0, cells - 1) for change in (step, -step))
        return draw(30, size=len(state)), [(ahead, 6), (behind, 3), (state - cells * (stage > 0), 6)]

    return assemble_mdp(len(state), list(map(build_step, (-1, 1))))


def _list_grid_moves(side: int) -> list[Any]:
    """Per direction, the change of each state's index, which is 0 at a wall."""
    row, column = np.divmod(np.arange(side * side), side)
    return [column + 1 < side, side * (row + 1 < side), -1 * (column > 0), -side * (row > 0)]


def restrict_actions(mdp: Mdp, is_enabled: list[Any]) -> Mdp:
    """`is_enabled` has a mask over the states per action."""
    choices = np.flatnonzero(np.column_stack(np.broadcast_arrays(*is_enabled)))
    return restrict_choices(mdp, choices)
