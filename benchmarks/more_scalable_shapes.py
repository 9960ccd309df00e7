"""More models from five fields, scaled by a target state count. No solver was run while they were chosen.

The structures follow standard models, some simplified; the parameters are typical values for each.
This file has operations research and economics, and `more_scalable_ai_shapes` has the other three fields.
"""

import random
from collections.abc import Callable
from itertools import product
from math import dist, exp, sqrt
from statistics import NormalDist

from benchmarks import more_scalable_ai_shapes
from benchmarks.more_scalable_ai_shapes import discretise_distribution, replace_item, round_reward, select_size
from benchmarks.scalable_ai_shapes import TERMINAL, Choice, tabulate_reachable_mdp
from verify.mdp.model import Mdp


def build_ambulance_dispatch(state_count: int) -> Mdp:
    """Dispatch one of three ambulances to each call, after uniformisation. The reward is the probability of a timely
    response, weighted by priority. A state has each ambulance's zone (0 if idle) and the pending call, if any."""
    zone_count = select_size(state_count, lambda zones: (zones + 1) ** 3 * (2 * zones + 1))
    rng, zones = random.Random(0), range(1, zone_count + 1)
    stations = [(rng.random(), rng.random()) for _ in range(3)]
    centres = {zone: (rng.random(), rng.random()) for zone in zones}
    distances = [{zone: dist(station, centres[zone]) for zone in zones} for station in stations]
    call_rates = [((zone, priority), rng.randint(30, 90) // zone_count) for zone in zones for priority in (1, 10)]

    def list_events(assignments: tuple[int, ...]) -> list[tuple[object, int]]:
        rates = [round(100 / (1 + distances[a][zone])) if zone else 0 for a, zone in enumerate(assignments)]
        return [
            *(((assignments, call), rate) for call, rate in call_rates),
            *(((replace_item(assignments, a, 0), None), rate) for a, rate in enumerate(rates)),
            ((assignments, None), 300 - sum(rates)),
        ]

    def list_choices(state: tuple[tuple[int, ...], tuple[int, int] | None]) -> list[Choice]:
        assignments, call = state
        if call is None or all(assignments):
            return [(0, list_events(assignments))]
        zone, priority = call
        return [
            (round_reward(priority * exp(-2 * distances[a][zone]), 3), list_events(replace_item(assignments, a, zone)))
            for a in range(3)
            if not assignments[a]
        ]

    return tabulate_reachable_mdp([((0, 0, 0), None)], "99/100", list_choices)


def build_assemble_to_order(state_count: int) -> Mdp:
    """Benjaafar and ElHafsi's assemble-to-order system, after uniformisation: choose which of three components to
    produce, and whether to serve the lower of two demand classes. A sale uses one unit of each component."""
    capacity, production_rates, holding_costs = round(state_count ** (1 / 3)) - 1, (20, 18, 22), (1, 2, 3)
    demand_rate, high_loss_rate, low_loss_rate = 8, 80, 20  # per class; a loss rate is the cost of rejecting the class

    def build_choice(stock: tuple[int, ...], production: tuple[int, ...], serves_low_class: bool) -> Choice:
        after_sale = tuple(level - 1 for level in stock) if all(stock) else stock
        cost = sum(unit_cost * level for unit_cost, level in zip(holding_costs, stock, strict=True))
        cost += high_loss_rate * (not all(stock)) + low_loss_rate * (not serves_low_class)
        outcomes = [(replace_item(stock, c, stock[c] + production[c]), production_rates[c]) for c in range(3)]
        return -cost, [*outcomes, (after_sale, demand_rate), (after_sale if serves_low_class else stock, demand_rate)]

    def list_choices(stock: tuple[int, ...]) -> list[Choice]:
        return [
            build_choice(stock, production, serves_low_class)
            for production in product(*((0, 1) if level < capacity else (0,) for level in stock))
            for serves_low_class in ((False, True) if all(stock) else (False,))
        ]

    return tabulate_reachable_mdp(product(range(capacity + 1), repeat=3), "99/100", list_choices)


def build_diagnostic_facility(state_count: int) -> Mdp:
    """Green, Savin and Wang's diagnostic facility: each slot of a day serves an emergency, if there is one, or else
    a waiting inpatient or outpatient. Patients who remain at the end of the day incur a penalty."""
    slot_count = select_size(state_count, lambda slots: (slots + 1) * (slots + 2) * (2 * slots + 3) / 3)

    def build_service(slot: int, inpatients: int, outpatients: int, revenue: int) -> Choice:
        arrivals = product(((0, 6), (1, 4)), ((0, 16), (1, 84)), ((False, 9), (True, 1)))
        return revenue - 15 * outpatients, [
            ((slot + 1, inpatients + i, outpatients + o, has_emergency), p * q * r)
            for (i, p), (o, q), (has_emergency, r) in arrivals
        ]

    def list_choices(state: tuple[int, int, int, bool]) -> list[Choice]:
        slot, inpatients, outpatients, has_emergency = state
        if slot == slot_count:
            return [(-2000 * inpatients - 100 * outpatients, [(TERMINAL, 1)])]
        services = [(inpatients - 1, outpatients, 200), (inpatients, outpatients - 1, 1000)]
        choices = [build_service(slot, *service) for service in services if min(service) >= 0 and not has_emergency]
        return choices or [build_service(slot, inpatients, outpatients, 0)]

    return tabulate_reachable_mdp([(0, 0, 0, False)], "1", list_choices)


def discretise_autoregression(
    level_count: int, persistence: float, deviation: float
) -> tuple[list[float], list[list[tuple[int, int]]]]:
    """Tauchen's method over two stationary standard deviations. Return the levels and each level's outcomes."""
    bound = 2 * deviation / sqrt(1 - persistence**2)
    levels = [bound * (2 * index / (level_count - 1) - 1) for index in range(level_count)]
    return levels, [discretise_distribution(NormalDist(persistence * level, deviation).cdf, levels) for level in levels]


def build_menu_cost(state_count: int) -> Mdp:
    """A monthly menu cost model: inflation erodes a firm's real price, and productivity is autoregressive. The firm
    keeps its price, or pays to reset it to one of seven grid points around the static optimum."""
    level_count = max(round(0.65 * state_count ** (1 / 3)), 2)
    price_count = state_count // level_count
    log_productivity, shocks = discretise_autoregression(level_count, 0.66, 0.0428)
    price_step = 0.5 / (price_count - 1)
    drift, drift_percent = divmod(round(100 * 0.0021 / price_step), 100)

    def build_period(price: int, level: int, menu_cost: float) -> Choice:
        real_price = exp(price * price_step - 0.25)
        profit = real_price**-4 * (real_price - 0.75 * exp(-log_productivity[level]))
        prices = (max(price - drift, 0), 100 - drift_percent), (max(price - drift - 1, 0), drift_percent)
        return round_reward(profit - menu_cost, 6), [((i, j), p * q) for i, p in prices for j, q in shocks[level]]

    def list_choices(state: tuple[int, int]) -> list[Choice]:
        price, level = state
        optimum, stride = round((0.25 - log_productivity[level]) / price_step), max(round(0.01 / price_step), 1)
        targets = [target for k in range(-3, 4) if 0 <= (target := optimum + k * stride) < price_count]
        return [build_period(price, level, 0), *(build_period(target, level, 0.007) for target in targets)]

    return tabulate_reachable_mdp(product(range(price_count), range(level_count)), "9966/10000", list_choices)


def build_patent_renewal(state_count: int) -> Mdp:
    """Pakes's patent renewal model: pay a rising annual fee for up to 20 years, or let the patent lapse. The return
    drops to 0 on obsolescence; otherwise it is the larger of its depreciated value and an exponential draw."""
    level_count = max(state_count // 20, 3)
    returns = [0.0, *(10 * 5000 ** (index / (level_count - 2)) for index in range(level_count - 1))]

    def list_choices(state: tuple[int, int]) -> list[Choice]:
        age, level = state
        obsolescence, scale = exp(-0.005 * returns[level]), 5000 * 0.55**age

        def compute_cdf(value: float) -> float:
            if value < 0.85 * returns[level]:
                return obsolescence
            return 1 - (1 - obsolescence) * exp(-(value + 1000) / scale)

        outcomes = discretise_distribution(compute_cdf, returns)
        renewal = [((age + 1, index) if age < 19 else TERMINAL, weight) for index, weight in outcomes]
        return [(0, [(TERMINAL, 1)]), (round(returns[level] - 50 * 1.2**age), renewal)]

    return tabulate_reachable_mdp(product(range(20), range(level_count)), "9/10", list_choices)


def build_sovereign_default(state_count: int) -> Mdp:
    """The government's problem in Arellano's default model, for a fixed logistic bond price schedule. It repays and
    moves its debt by at most ten grid points, or defaults. A debt index of -1 means exclusion from the market."""
    level_count = max(round(sqrt(state_count) / 3.4), 2)
    debt_count = state_count // level_count - 1
    log_income, shocks = discretise_autoregression(level_count, 0.945, 0.025)
    debts = [0.3 * index / (debt_count - 1) for index in range(debt_count)]

    def build_repayment(debt: int, level: int, next_debt: int) -> Choice:
        price = 1 / 1.017 / (1 + exp(30 * (debts[next_debt] - 0.15 - log_income[level])))
        consumption = exp(log_income[level]) - debts[debt] + price * debts[next_debt]
        return round_reward(-1 / consumption, 6), [((next_debt, j), weight) for j, weight in shocks[level]]

    def list_choices(state: tuple[int, int]) -> list[Choice]:
        debt, level = state
        outcomes = [((i, j), p * q) for i, p in ((0, 282), (-1, 718)) for j, q in shocks[level]]
        default = round_reward(-1 / min(exp(log_income[level]), 0.969), 6), outcomes
        next_debts = range(max(debt - 10, 0), min(debt + 11, debt_count)) if debt >= 0 else ()
        return [default, *(build_repayment(debt, level, next_debt) for next_debt in next_debts)]

    return tabulate_reachable_mdp(product(range(-1, debt_count), range(level_count)), "953/1000", list_choices)


SHAPES: dict[str, Callable[[int], Mdp]] = {
    # Operations research
    "ambulance dispatch": build_ambulance_dispatch,
    "assemble to order": build_assemble_to_order,
    "diagnostic facility, discount 1": build_diagnostic_facility,
    # Economics
    "menu cost": build_menu_cost,
    "patent renewal": build_patent_renewal,
    "sovereign default": build_sovereign_default,
    # Reinforcement learning
    "puddle world, discount 1": more_scalable_ai_shapes.build_puddle_world,
    "cart-pole": more_scalable_ai_shapes.build_cart_pole,
    "2048, discount 1": more_scalable_ai_shapes.build_2048,
    # AI planning
    "blocksworld, discount 1": more_scalable_ai_shapes.build_blocksworld,
    "academic advising, discount 1": more_scalable_ai_shapes.build_academic_advising,
    # Probabilistic model checking
    "zeroconf, discount 1": more_scalable_ai_shapes.build_zeroconf,
    "CSMA/CD, discount 1": more_scalable_ai_shapes.build_csma,
    "resource gathering, discount 1": more_scalable_ai_shapes.build_resource_gathering,
}
