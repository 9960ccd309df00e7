"""Builders of large models from spaceflight, manufacturing, mining, health care and transport."""

from typing import Any

import numpy as np

from benchmarks.large_shapes import Action, assemble_mdp, restrict_actions
from verify.mdp.model import Mdp


def build_station_keeping(fuel_levels: int, side: int) -> Mdp:
    """A satellite drifts away from the centre of its slot. Each burn moves it back and uses one unit of fuel."""
    shape = fuel_levels, side, side
    fuel, north, east = np.indices(shape).reshape(3, -1)
    revenue = (60 - (north - side // 2) ** 2 - (east - side // 2) ** 2).clip(0)
    drifts = (0, 0, 8), (0, 1, 5), (0, -1, 1), (1, 0, 3), (-1, 0, 3)

    def build_burn(rows: int, columns: int) -> Action:
        used = int(bool(rows or columns))
        return revenue - 15 * used, [
            (np.ravel_multi_index((fuel - used, north + rows + r, east + columns + c), shape, mode="clip"), weight)
            for r, c, weight in drifts
        ]

    burns = [build_burn(*burn) for burn in ((0, 0), (0, -4), (3, 0), (-3, 0))]
    return restrict_actions(assemble_mdp(len(fuel), burns), [True, *[fuel > 0] * 3])


def build_tool_wear(wear_levels: int, capacity: int) -> Mdp:
    """A machine serves a queue at one of three speeds. Speed wears the tool, which is never replaced and slows down."""
    shape = wear_levels, 2, capacity
    wear, is_rush, queue = np.indices(shape).reshape(3, -1)

    def get_target(wear_step: int, rush: Any, queue_step: int) -> Any:
        return np.ravel_multi_index((wear + wear_step, rush, queue + queue_step), shape, mode="clip")

    def build_speed(speed: int) -> Action:
        services, arrivals = (10 + 8 * speed) * (2 * wear_levels - wear) // wear_levels, 20 + 15 * is_rush
        return 3 * services * (queue > 0) - queue - 12 * speed**2, [
            (get_target(0, is_rush, 1), arrivals),
            (get_target(0, is_rush, -1), services),
            (get_target(0, 1 - is_rush, 0), 3),
            (get_target(1, is_rush, 0), 1 + 2 * speed),
            (get_target(0, is_rush, 0), 100 - arrivals - services - 2 * speed),
        ]

    return assemble_mdp(len(wear), list(map(build_speed, range(3))))


def build_mine(reserve_levels: int, price_levels: int) -> Mdp:
    """Run or suspend a mine, at a price that reverts to its mean. Switching has a cost, and the ore runs out."""
    shape = reserve_levels, price_levels, 2
    reserve, price, is_open = np.indices(shape).reshape(3, -1)
    price_steps = (-1, price_levels + price), (0, price_levels), (1, 2 * price_levels - price)

    def build_extraction(amount: int) -> Action:
        extracted, will_be_open = np.minimum(amount, reserve), int(amount > 0)
        cost = extracted * (price_levels // 2 + 4 * extracted + (reserve_levels - reserve) // 50)
        return extracted * price - cost - 80 * (is_open != will_be_open) - 1, [
            (np.ravel_multi_index((reserve - extracted, price + step, will_be_open), shape, mode="clip"), weight)
            for step, weight in price_steps
        ]

    return assemble_mdp(len(reserve), list(map(build_extraction, range(3))))


def build_blood_bank(max_units: int) -> Mdp:
    """Order platelets, which keep for four days. Demand takes the oldest first; shortages and waste cost extra."""
    shape = (max_units,) * 4
    stock = np.indices(shape).reshape(4, -1)  # from the oldest to the newest
    cumulative, demands = stock.cumsum(axis=0), [(3, 2), (7, 4), (11, 3), (18, 1)]
    remainders = [np.minimum(stock, (cumulative - demand).clip(0)) for demand, _ in demands]
    penalty = sum(
        weight * (20 * (demand - cumulative[-1]).clip(0) + 5 * remainder[0])
        for (demand, weight), remainder in zip(demands, remainders, strict=True)
    )

    def build_order(amount: int) -> Action:
        return -penalty - 30 * amount - 60 * (amount > 0), [
            (np.ravel_multi_index((*remainder[1:], amount), shape), weight)
            for (_, weight), remainder in zip(demands, remainders, strict=True)
        ]

    return assemble_mdp(max_units**4, list(map(build_order, range(0, max_units, 4))))


def build_ride_hailing(side: int, hours: int) -> Mdp:
    """A driver waits or cruises through a city. Rides lead to the centre before noon, and to a suburb afterwards."""
    shape = hours, side, side
    hour, row, column = np.indices(shape).reshape(3, -1)
    draw = np.random.default_rng(side).integers
    centre = side // 2 + draw(-side // 8, side // 8, (2, len(hour)))
    destination = np.where(2 * hour < hours, centre, draw(side, size=(2, len(hour))))
    fare = 30 + 2 * (abs(destination[0] - row) + abs(destination[1] - column))
    requests = 1 + draw(3, size=len(hour)) + 6 * (abs(row - side // 2) + abs(column - side // 2) < side // 4)

    def build_move(rows: int, columns: int) -> Action:
        cell = (row + rows).clip(0, side - 1), (column + columns).clip(0, side - 1)
        return fare * requests // 20 - 2 * bool(rows or columns), [
            (np.ravel_multi_index(((hour + 1) % hours, *destination), shape), requests),
            (np.ravel_multi_index(((hour + 1) % hours, *cell), shape), 2),
            (np.ravel_multi_index((hour, *cell), shape), 18 - requests),
        ]

    return assemble_mdp(len(hour), [build_move(*move) for move in ((0, 0), (0, 1), (1, 0), (0, -1), (-1, 0))])
