"""Builders of large models in which stock, health or a budget is used up, at discount 0.99."""

from typing import Any

import numpy as np

from benchmarks.large_shapes import Action, assemble_mdp
from verify.mdp.model import Mdp


def build_parcel_pickup(side: int) -> Mdp:
    """A drone collects four parcels in any order. Gusts push it sideways."""
    shape = 16, side, side
    collected, row, column = np.indices(shape).reshape(3, -1)
    parcels = (side // 6, side // 3), (side // 2, side - 5), (side - 8, side // 2), (2 * side // 3, 4)
    found = sum(((row == r) & (column == c)) << bit for bit, (r, c) in enumerate(parcels)) & ~collected
    headings = (0, 1), (1, 0), (0, -1), (-1, 0)

    def get_target(heading: int) -> Any:
        rows, columns = headings[heading % 4]
        return np.ravel_multi_index((collected | found, row + rows, column + columns), shape, mode="clip")

    reward = 500 * (found > 0) - (collected < 15)
    return assemble_mdp(
        len(row), [(reward, [(get_target(h), 14), (get_target(h + 1), 1), (get_target(h - 1), 1)]) for h in range(4)]
    )


def build_ageing_battery(health_levels: int, charge_levels: int, price_levels: int) -> Mdp:
    """Trade energy at a price that follows a random walk. Each use may reduce the capacity for good."""
    shape = health_levels, price_levels, charge_levels
    health, price, charge = np.indices(shape).reshape(3, -1)
    capacity = (charge_levels - 1) * (health + health_levels) // (2 * health_levels - 1)

    def build_trade(amount: int) -> Action:
        level, wear = (charge + amount).clip(0, capacity), abs(amount)
        return (charge - level) * (10 + 3 * price) - wear, [
            (np.ravel_multi_index((health - loss, price + step, level), shape, mode="clip"), weight * chance)
            for loss, weight in ((0, 40 - wear), (1, wear))
            for step, chance in ((-1, 1), (0, 2), (1, 1))
        ]

    return assemble_mdp(len(health), list(map(build_trade, (0, -4, 4))))


def build_dual_sourcing(capacity: int, max_order: int) -> Mdp:
    """Order from a cheap supplier, which takes three days, or from a dear one overnight. Backorders cost extra."""
    shape = capacity, max_order, max_order
    stock, arriving, waiting = np.indices(shape).reshape(3, -1)
    level = stock - capacity // 5

    def build_orders(regular: int, express: int) -> Action:
        outcomes = [
            (np.ravel_multi_index((stock + arriving + express - demand, waiting, regular), shape, mode="clip"), weight)
            for demand, weight in ((1, 2), (4, 5), (9, 2))
        ]
        return -20 * regular - 35 * express - np.maximum(level, -9 * level), outcomes

    return assemble_mdp(len(stock), [build_orders(r, e) for r in (0, 3, 6, max_order - 1) for e in (0, 5)])


def build_outbreak(side: int) -> Mdp:
    """Choose how far to restrict contacts. An infection moves a susceptible person to the infected, who recover."""
    shape = side, side
    susceptible, infected = np.indices(shape).reshape(2, -1)

    def build_restriction(level: int) -> Action:
        infections, recoveries = (6 - 2 * level) * susceptible * infected // side, 2 * infected
        outcomes = [
            (np.ravel_multi_index((susceptible + change, infected + step), shape, mode="clip"), weight)
            for change, step, weight in (
                (-1, 1, infections),
                (0, -1, recoveries),
                (0, 0, 8 * side - infections - recoveries),
            )
        ]
        return -infected - 4 * (infected - side // 4).clip(0) - 5 * level**2, outcomes

    return assemble_mdp(side * side, list(map(build_restriction, range(3))))


def build_budget_pacing(budget: int, slots: int) -> Mdp:
    """Bid for advertisements in each slot of a day, while the competition varies. The budget is renewed at midnight."""
    shape = slots, 3, budget
    slot, competition, remaining = np.indices(shape).reshape(3, -1)

    def build_bid(bid: int) -> Action:
        wins = np.where(remaining >= bid, 20 * bid // (bid + 4 + 6 * competition), 0)
        return wins * (3 + slot * (slots - slot) // (2 * slots)), [
            (
                np.ravel_multi_index(
                    ((slot + 1) % slots, competition + step, np.where(slot + 1 < slots, remaining - cost, budget)),
                    shape,
                    mode="clip",
                ),
                weight * chance,
            )
            for cost, weight in ((bid, wins), (0, 20 - wins))
            for step, chance in ((-1, 1), (0, 3), (1, 1))
        ]

    return assemble_mdp(len(slot), list(map(build_bid, (0, 5, 12, 25))))
