"""Builders of problems from operations research and games."""

from functools import cache
from itertools import product
from typing import Any

from benchmarks.shapes import Outcomes, tabulate_mdp
from verify.api.load import load
from verify.core.numbers.rationals import mpq
from verify.mdp.model import Mdp

type _Choices = dict[int, tuple[Any, Outcomes]]


def build_cliff_walk() -> Mdp:
    return load("gym:CliffWalking-v1", "99/100", is_slippery=True)


def build_sensor(max_age: int, battery_levels: int) -> Mdp:
    """Minimise the age of a sensor's last report. Sending uses harvested energy, on a channel that is good or bad."""
    states = list(product(range(max_age), range(battery_levels), range(2)))
    index = {state: number for number, state in enumerate(states)}

    def build_choice(age: int, energy: int, is_good: int, sends: int) -> tuple[Any, Outcomes]:
        success_weight = sends * (9 if is_good else 4)
        ages = (0, success_weight), (min(age + 1, max_age - 1), 10 - success_weight)
        energies = (energy - sends, 3), (min(energy - sends + 1, battery_levels - 1), 1)
        channels = (is_good, 4), (1 - is_good, 1)
        return -age, [(index[a, e, c], u * v * w) for (a, u), (e, v), (c, w) in product(ages, energies, channels) if u]

    return tabulate_mdp(
        len(states),
        "19/20",
        lambda s: {sends: build_choice(*states[s], sends) for sends in range(1 + bool(states[s][1]))},
    )


def build_call_admission(channel_count: int) -> Mdp:
    """Admit or block cheap calls, to keep channels free for calls that pay five times as much. One event per step."""
    loads = [(cheap, dear) for cheap in range(channel_count + 1) for dear in range(channel_count + 1 - cheap)]
    index, total_rate = {calls: state for state, calls in enumerate(loads)}, 3 * channel_count

    def build_choice(cheap: int, dear: int, admits_cheap: int) -> tuple[Any, Outcomes]:
        has_room = cheap + dear < channel_count
        cheap_rate, dear_rate = has_room * admits_cheap * channel_count, has_room * channel_count // 2
        rates = {
            (cheap + 1, dear): cheap_rate,
            (cheap, dear + 1): dear_rate,
            (cheap - 1, dear): cheap,
            (cheap, dear - 1): dear,
        }
        rates[cheap, dear] = total_rate - sum(rates.values())
        return mpq(cheap_rate + 5 * dear_rate, total_rate), [
            (index[calls], rate) for calls, rate in rates.items() if rate
        ]

    return tabulate_mdp(len(loads), "99/100", lambda s: {admits: build_choice(*loads[s], admits) for admits in (0, 1)})


def build_perishable_stock(max_order: int) -> Mdp:
    """Order units that last three days and are issued oldest first. Orders, shortages and expired units cost."""
    stocks = list(product(range(max_order + 1), repeat=3))
    index, demand_weights = {stock: state for state, stock in enumerate(stocks)}, (1, 2, 4, 5, 4, 3, 1)

    def build_order(stock: tuple[int, ...], amount: int) -> tuple[Any, Outcomes]:
        old, middle, new = stock
        cost, outcomes = mpq(amount), []
        for demand, weight in enumerate(demand_weights):
            middle_left = min(middle, max(old + middle - demand, 0))
            new_left = min(new, max(old + middle + new - demand, 0))
            cost += mpq(weight, 20) * (3 * max(old - demand, 0) + 10 * max(demand - old - middle - new, 0))
            outcomes.append((index[middle_left, new_left, amount], weight))
        return -cost, outcomes

    return tabulate_mdp(len(stocks), "19/20", lambda s: {a: build_order(stocks[s], a) for a in range(max_order + 1)})


def build_fishery(season_count: int, capacity: int) -> Mdp:
    """Harvest up to four fifths of a stock in each season. The rest grows logistically, in a bad, fair or good year."""
    end = season_count * capacity

    def build_harvest(state: int, fifths: int) -> tuple[Any, Outcomes]:
        season, stock = divmod(state, capacity)
        left = stock - (catch := stock * fifths // 5)
        stocks = (min(left + rate * left * (capacity - left) // (4 * capacity), capacity - 1) for rate in (1, 3, 5))
        targets = (min((season + 1) * capacity + grown, end) for grown in stocks)
        return 3 * catch - 2 * fifths, list(zip(targets, (3, 5, 2), strict=True))

    return tabulate_mdp(
        end + 1, "1", lambda s: {a: build_harvest(s, a) for a in range(5)} if s < end else {0: (0, [(end, 1)])}
    )


def build_blackjack() -> Mdp:
    """Stick or hit, with an infinite deck. The dealer shows one card, and hits below 17."""
    hands = [(points, False) for points in range(4, 22)] + [(points, True) for points in range(12, 22)]
    cards = [(card, 4 if card == 10 else 1) for card in range(1, 11)]
    states = list(product(hands, range(1, 11)))
    index, end = {state: number for number, state in enumerate(states)}, len(states)

    def add_card(points: int, has_high_ace: bool, card: int) -> tuple[int, bool]:
        low_points = points - 10 * has_high_ace + card
        is_high = (has_high_ace or card == 1) and low_points <= 11
        return low_points + 10 * is_high, is_high

    @cache
    def compute_sticking_reward(points: int, dealer: tuple[int, bool]) -> Any:
        if dealer[0] >= 17:
            return 1 if dealer[0] > 21 else (points > dealer[0]) - (points < dealer[0])
        return sum(mpq(w, 13) * compute_sticking_reward(points, add_card(*dealer, card)) for card, w in cards)

    def build_choices(state: int) -> _Choices:
        if state == end:
            return {0: (0, [(end, 1)])}
        hand, shown = states[state]
        hits = [(index.get((add_card(*hand, card), shown), end), weight) for card, weight in cards]
        return {
            0: (compute_sticking_reward(hand[0], add_card(0, False, shown)), [(end, 1)]),
            1: (mpq(-sum(weight for target, weight in hits if target == end), 13), hits),
        }

    return tabulate_mdp(end + 1, "1", build_choices)
