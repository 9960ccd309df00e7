"""Builders of large models of services and vehicles, at discount 0.99."""

from typing import Any

import numpy as np

from benchmarks.large_shapes import Action, assemble_mdp, restrict_actions
from verify.mdp.model import Mdp


def build_autoscaling(capacity: int, max_servers: int, load_levels: int) -> Mdp:
    """Stop or start a server, or neither. Requests queue up at a rate that follows a random walk."""
    queue, servers, load = np.indices((capacity, max_servers, load_levels)).reshape(3, -1)
    shape = capacity, max_servers, load_levels

    def build_scaling(change: int) -> Action:
        def get_target(queue_step: int, load_step: int) -> Any:
            return np.ravel_multi_index((queue + queue_step, servers + change, load + load_step), shape, mode="clip")

        arrivals, services = (get_target(1, 0), 2 + 2 * load), (get_target(-1, 0), 1 + servers)
        others = [(get_target(0, -1), 1), (get_target(0, 1), 1), (get_target(0, 0), max_servers - servers)]
        return -queue - 4 * servers - 30 * (change > 0), [arrivals, services, *others]

    return assemble_mdp(len(queue), list(map(build_scaling, (-1, 0, 1))))


def build_vehicle_charging(charge_levels: int, price_levels: int) -> Mdp:
    """In each hour of the week a parked car may charge or discharge. Trips use charge, and are likelier by day."""
    shape = 168, 2, price_levels, charge_levels
    hour, is_away, price, charge = np.indices(shape).reshape(4, -1)
    is_day = (hour % 24 >= 7) & (hour % 24 < 19)
    away_weight = np.where(is_away, 6, np.where(is_day, 3 - (hour >= 120), 0))

    def build_charging(amount: int) -> Action:
        level = (charge + np.where(is_away, -7, amount)).clip(0, charge_levels - 1)
        cost = np.where(is_away, 500 * (charge < 7), (level - charge) * (4 + price + 3 * is_day) + abs(level - charge))
        return -cost, [
            (np.ravel_multi_index(((hour + 1) % 168, away, price + step, level), shape, mode="clip"), weight * chance)
            for away, weight in ((0, 10 - away_weight), (1, away_weight))
            for step, chance in ((-1, 1), (0, 4), (1, 1))
        ]

    mdp = assemble_mdp(len(hour), list(map(build_charging, (0, -5, 5, 12))))
    return restrict_actions(mdp, [True, *[is_away == 0] * 3])


def build_sailing(side: int) -> Mdp:
    """Cross a lake in the least time, in a wind that turns at random. A boat cannot sail straight into the wind."""
    shape = side, side, 8
    row, column, wind = np.indices(shape).reshape(3, -1)
    is_open = (row != side * 3 // 4) | (column != side * 2 // 3)
    headings = (-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1)

    def build_leg(heading: int) -> Action:
        angle, (rows, columns) = abs((heading - wind + 4) % 8 - 4), headings[heading]
        cell = row + rows * is_open, column + columns * is_open
        outcomes = [
            (np.ravel_multi_index((*cell, (wind + turn) % 8), shape, mode="clip"), weight)
            for turn, weight in ((-1, 3), (0, 4), (1, 3))
        ]
        return -(1 + angle) * (14 if rows and columns else 10) * is_open, outcomes

    return restrict_actions(
        assemble_mdp(len(row), list(map(build_leg, range(8)))), [wind != (h + 4) % 8 for h in range(8)]
    )


def build_recommender(item_count: int) -> Mdp:
    """Recommend one of five related items. The user accepts, picks a popular item, or leaves for state 0."""
    item, rng = np.arange(item_count), np.random.default_rng(item_count)
    margin = rng.integers(1, 40, item_count)

    def draw_popular_items() -> Any:
        return (item_count ** rng.random(item_count)).astype(np.int64) * (item > 0)

    def build_recommendation() -> Action:
        related = (item + rng.integers(-200, 201, item_count)).clip(1, item_count - 1) * (item > 0)
        appeal = rng.integers(20, 80, item_count)
        outcomes = [(related, appeal), (draw_popular_items(), 85 - appeal), (draw_popular_items(), 10), (0, 5)]
        return margin[related] * appeal // 100 * (item > 0), outcomes

    return assemble_mdp(item_count, [build_recommendation() for _ in range(5)])


def build_file_transfer(packet_count: int) -> Mdp:
    """Send packets over a fading channel, at low or high power. A loss doubles the random wait before the retry."""
    shape = packet_count, 4, 8, 3
    remaining, losses, wait, quality = np.indices(shape).reshape(4, -1)
    is_sending = (remaining > 0) & (wait == 0)

    def list_outcomes(packets: Any, loss_count: Any, delay: Any, weight: Any) -> list[tuple[Any, Any]]:
        return [
            (np.ravel_multi_index((packets, loss_count, delay, quality + step), shape, mode="clip"), weight * chance)
            for step, chance in ((-1, 1), (0, 6), (1, 1))
        ]

    def build_attempt(power: int) -> Action:
        success = 2 + 2 * quality + 3 * power
        outcomes = list_outcomes(remaining, losses, wait - 1, ~is_sending)
        outcomes += list_outcomes(remaining - 1, 0, 0, 2 * success * is_sending)
        for delay in 2**losses // 2, 2**losses - 1:
            outcomes += list_outcomes(remaining, losses + 1, delay, (10 - success) * is_sending)
        return (10 * success - 5 - 25 * power) * is_sending, outcomes

    return restrict_actions(assemble_mdp(len(wait), [build_attempt(0), build_attempt(1)]), [True, is_sending])
