"""Builders of small models of bookings, maintenance, navigation, labour markets, sport and servers."""

from itertools import product
from typing import Any

from benchmarks.shapes import Outcomes, tabulate_mdp
from verify.core.numbers.rationals import mpq
from verify.mdp.model import Mdp

type _Choice = tuple[Any, Outcomes]


def build_overbooking(days: int, max_bookings: int) -> Mdp:
    """Open or close the cheap fare each day. Bookings may be cancelled, and those beyond the seats are compensated."""
    width, seats = max_bookings + 1, 4 * max_bookings // 5
    end = (days + 1) * width

    def build_choices(state: int) -> dict[int, _Choice]:
        day, booked = divmod(state, width)
        if day >= days:
            return {0: (-250 * max(booked - seats, 0), [(end, 1)])}
        following, choices = state + width, {}
        for action, (fare, demand) in enumerate([(0, 0), (180, 30), (110, 70)][: 3 if booked < max_bookings else 1]):
            outcomes = [(following + 1, demand), (following - 1, booked), (following, 100 - demand - booked)]
            choices[action] = mpq(fare * demand - 80 * booked, 100), [(t, w) for t, w in outcomes if w]
        return dict(choices)

    return tabulate_mdp(end + 1, "1", build_choices)


def build_two_machines(wear_levels: int) -> Mdp:
    """Two identical machines wear at random. Replacing both at once shares the set-up cost."""

    def build_period(wear: tuple[int, int], replaced: tuple[int, ...]) -> _Choice:
        first, second = (0 if is_new else level for level, is_new in zip(wear, replaced, strict=True))
        outcomes = [
            (min(first + a, wear_levels - 1) * wear_levels + min(second + b, wear_levels - 1), p * q)
            for (a, p), (b, q) in product(enumerate((5, 4, 1)), repeat=2)
        ]
        return -first - second - 40 * sum(replaced) - 30 * any(replaced), outcomes

    plans = list(product((0, 1), repeat=2))
    return tabulate_mdp(
        wear_levels**2, "19/20", lambda s: {a: build_period(divmod(s, wear_levels), p) for a, p in enumerate(plans)}
    )


def build_four_rooms(side: int) -> Mdp:
    """Reach the far corner of four rooms that are joined by doors. A move slips sideways with probability 1/5."""
    middle, doors = side // 2, (side // 4, 3 * side // 4)
    cells = [(r, c) for r, c in product(range(side), repeat=2) if middle not in (r, c) or r in doors or c in doors]
    index, headings = {cell: state for state, cell in enumerate(cells)}, ((0, 1), (1, 0), (0, -1), (-1, 0))

    def build_move(state: int, heading: int) -> _Choice:
        if state == len(cells) - 1:
            return 0, [(state, 1)]
        row, column = cells[state]
        steps = [(*headings[(heading + turn) % 4], weight) for turn, weight in ((0, 8), (1, 1), (3, 1))]
        return -1, [(index.get((row + rows, column + columns), state), weight) for rows, columns, weight in steps]

    return tabulate_mdp(len(cells), "19/20", lambda s: {heading: build_move(s, heading) for heading in range(4)})


def build_job_search(wage_count: int, benefit_months: int) -> Mdp:
    """Accept a wage offer or wait for the next, while benefits run out. A job ends with probability 1/25 a month."""

    def list_offers(months_left: int, factor: int) -> list[tuple[int, int]]:
        return [(months_left * wage_count + w, factor * min(w + 1, wage_count - w)) for w in range(wage_count)]

    employed, total = benefit_months + 1, sum(weight for _, weight in list_offers(0, 1))

    def build_choices(state: int) -> dict[int, _Choice]:
        status, wage = divmod(state, wage_count)
        working = 20 + wage, [(employed * wage_count + wage, 24 * total), *list_offers(benefit_months, 1)]
        if status == employed:
            return {0: working}
        return {0: working, 1: (25 if status else 8, list_offers(max(status - 1, 0), 1))}

    return tabulate_mdp((employed + 1) * wage_count, "99/100", build_choices)


def build_tennis_set() -> Mdp:
    """Win a set of first to six games, by playing each point safely or aggressively. Pressure spoils aggression."""
    points = [*product(range(4), repeat=2), (4, 3), (3, 4)]
    scores = list(product(product(range(6), repeat=2), points))
    index, end = {score: state for state, score in enumerate(scores)}, len(scores)

    def get_successor(state: int, won: int) -> int:
        (games, other_games), (ours, theirs) = scores[state]
        ours, theirs = ours + won, theirs + 1 - won
        if max(ours, theirs) >= 4 and abs(ours - theirs) >= 2:
            return index.get(((games + won, other_games + 1 - won), (0, 0)), end + won)
        return index[(games, other_games), (3, 3) if ours == theirs == 4 else (ours, theirs)]

    def build_choices(state: int) -> dict[int, _Choice]:
        if state >= end:
            return {0: (state - end, [(end, 1)])}
        games, (ours, theirs) = scores[state]
        safe = 8 if sum(games) % 2 else 12
        chances = safe, safe + 1 - 2 * (theirs > ours)
        return {
            a: (0, [(get_successor(state, 1), p), (get_successor(state, 0), 20 - p)]) for a, p in enumerate(chances)
        }

    return tabulate_mdp(end + 2, "1", build_choices)


def build_sleeping_server(capacity: int) -> Mdp:
    """A server is asleep, starting or running. It may be woken or put to sleep, to trade power against waiting."""

    def build_step(queue: int, mode: int) -> _Choice:
        event = 3 * queue + (0, 2)[mode] if mode < 2 else 3 * max(queue - 1, 0) + 2
        outcomes = [(3 * min(queue + 1, capacity - 1) + mode, 3), (event, (5, 1, 5)[mode])]
        return -queue - (0, 12, 8)[mode], [*outcomes, (3 * queue + mode, (2, 6, 2)[mode])]

    return tabulate_mdp(3 * capacity, "49/50", lambda s: {0: build_step(s // 3, 0), 1: build_step(s // 3, s % 3 or 1)})
