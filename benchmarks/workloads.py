"""The benchmark workloads and their groups."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from statistics import geometric_mean

from benchmarks import (
    applied_shapes,
    control_shapes,
    held_out_shapes,
    more_scalable_shapes,
    planning_shapes,
    scalable_shapes,
    shapes,
    textbook_shapes,
)
from benchmarks.timing import format_number
from verify.mdp.model import Mdp

TUNED, SCALABLE, LATEST = "tuned", "scalable", "latest"


@dataclass(frozen=True)
class Workload:
    name: str
    build: Callable[[], Mdp]
    storm: str | None = None  # Storm's fastest configuration for V*, by the survey; None if V* is not timed
    group: str = TUNED

    @property
    def label(self) -> str:
        return self.name + " †" * (self.group == LATEST)


_TOPOLOGICAL, _EIGEN = "vi-to-pi, topological", "vi-to-pi, eigen"
_BY_COMPONENT, _BY_COMPONENT_EIGEN = "topological vi-to-pi, topological", "topological vi-to-pi, eigen"
_BY_COMPONENT_ELIMINATION = "topological vi-to-pi, elimination"
WORKLOADS = [
    Workload("Taxi", partial(shapes.build_taxi, rainy=False), _TOPOLOGICAL),
    Workload("rainy Taxi", partial(shapes.build_taxi, rainy=True), _EIGEN),
    Workload("FrozenLake 8x8", partial(shapes.build_frozen_lake, 8), _EIGEN),
    Workload("FrozenLake 30x30", partial(shapes.build_frozen_lake, 30), _TOPOLOGICAL),
    Workload("random 100", partial(shapes.build_random_sparse, 100), _TOPOLOGICAL),
    Workload("random 300", partial(shapes.build_random_sparse, 300), _TOPOLOGICAL),
    Workload("random 1,000", partial(shapes.build_random_sparse, 1000), _TOPOLOGICAL),
    Workload("random 100, 17 digits", partial(shapes.build_random_sparse, 100, digits=17), _EIGEN),
    Workload(
        "random 100, discount 0.999999",
        partial(shapes.build_random_sparse, 100, discount="999999/1000000"),
        _TOPOLOGICAL,
    ),
    Workload("grid 50x50", partial(shapes.build_grid, 50), _TOPOLOGICAL),
    Workload("grid 100x100", partial(shapes.build_grid, 100)),
    Workload("chain 10,000", partial(shapes.build_chain, 10_000), _TOPOLOGICAL),
    Workload("chain 100,000", partial(shapes.build_chain, 100_000)),
    Workload("100 blocks, 100,000 states", partial(shapes.build_bisimilar_expansion, 100_000)),
    Workload("forest", partial(shapes.build_forest, 2000), _TOPOLOGICAL),
    Workload("inventory", partial(shapes.build_inventory, 500), _TOPOLOGICAL),
    Workload("tandem queue", partial(shapes.build_tandem_queue, 25), _TOPOLOGICAL),
    Workload("gambler, discount 1", partial(shapes.build_gambler, 500), _TOPOLOGICAL),
    Workload("Pig, discount 1", partial(shapes.build_pig_game, 40), _BY_COMPONENT_ELIMINATION),
    Workload("Hanoi", partial(shapes.build_hanoi, 7), _EIGEN),
    Workload("machine repair", partial(shapes.build_machine_repair, 600), _TOPOLOGICAL),
    Workload("ring of servers", partial(shapes.build_servers, 7), _TOPOLOGICAL),
    Workload("windy grid", partial(shapes.build_windy_grid, 30), _TOPOLOGICAL),
    Workload("battery", partial(shapes.build_battery, 50, 10), _TOPOLOGICAL),
    Workload("knapsack, discount 1", partial(shapes.build_knapsack, 40, 60), _BY_COMPONENT),
    Workload("river swim", partial(shapes.build_river_swim, 600), _TOPOLOGICAL),
    Workload("car rental", partial(planning_shapes.build_car_rental, 12), _EIGEN),
    Workload("bandit, discount 1", partial(planning_shapes.build_bandit, 14), _BY_COMPONENT),
    Workload("racetrack", partial(planning_shapes.build_racetrack, 14), _TOPOLOGICAL),
    Workload("epidemic", partial(planning_shapes.build_epidemic, 31), _EIGEN),
    Workload("elevator", partial(planning_shapes.build_elevator, 7), _EIGEN),
    Workload("cliff walk", control_shapes.build_cliff_walk, _TOPOLOGICAL),
    Workload("blackjack, discount 1", control_shapes.build_blackjack, _BY_COMPONENT),
    Workload("fishery, discount 1", partial(control_shapes.build_fishery, 25, 60), _BY_COMPONENT),
    Workload("perishable stock", partial(control_shapes.build_perishable_stock, 7), _TOPOLOGICAL),
    Workload("call admission", partial(control_shapes.build_call_admission, 31), _TOPOLOGICAL),
    Workload("sensor", partial(control_shapes.build_sensor, 30, 10), _TOPOLOGICAL),
    Workload("bus engine", partial(textbook_shapes.build_bus_engine, 90), _TOPOLOGICAL),
    Workload("snakes and ladders, discount 1", textbook_shapes.build_snakes_and_ladders, _TOPOLOGICAL),
    Workload("American put", partial(textbook_shapes.build_american_put, 50), _BY_COMPONENT),
    Workload("traffic light", partial(textbook_shapes.build_traffic_light, 15), _BY_COMPONENT_EIGEN),
    Workload("savings", partial(textbook_shapes.build_savings, 200), _TOPOLOGICAL),
    Workload("key and door", partial(textbook_shapes.build_key_and_door, 24), _TOPOLOGICAL),
    Workload("overbooking, discount 1", partial(applied_shapes.build_overbooking, 40, 20), _BY_COMPONENT),
    Workload("two machines", partial(applied_shapes.build_two_machines, 25), _EIGEN),
    Workload("four rooms", partial(applied_shapes.build_four_rooms, 25), _TOPOLOGICAL),
    Workload("job search", partial(applied_shapes.build_job_search, 40, 12), _TOPOLOGICAL),
    Workload("tennis set, discount 1", applied_shapes.build_tennis_set, _BY_COMPONENT_ELIMINATION),
    Workload("sleeping server", partial(applied_shapes.build_sleeping_server, 200), _TOPOLOGICAL),
]
_SCALABLE_STATE_COUNTS = 200, 1000, 5000
_SCALABLE_CONFIGURATIONS = {  # per state count
    "queue routing": (_EIGEN, _TOPOLOGICAL, _TOPOLOGICAL),
    "job scheduling, discount 1": (_BY_COMPONENT_EIGEN, _BY_COMPONENT_EIGEN, _BY_COMPONENT_ELIMINATION),
    "organ acceptance": (_TOPOLOGICAL, _TOPOLOGICAL, _TOPOLOGICAL),
    "stochastic growth": (_TOPOLOGICAL, _TOPOLOGICAL, _TOPOLOGICAL),
    "entry and exit": (_BY_COMPONENT_EIGEN, _BY_COMPONENT_EIGEN, _BY_COMPONENT_EIGEN),
    "occupational choice": (_BY_COMPONENT_EIGEN, _BY_COMPONENT_EIGEN, _BY_COMPONENT_EIGEN),
    "mountain car": (_EIGEN, _EIGEN, _EIGEN),
    "deep sea, discount 1": (_BY_COMPONENT_EIGEN, _BY_COMPONENT_EIGEN, _BY_COMPONENT_EIGEN),
    "Tetris": (_TOPOLOGICAL, _TOPOLOGICAL, _TOPOLOGICAL),
    "tireworld, discount 1": (_TOPOLOGICAL, _TOPOLOGICAL, _TOPOLOGICAL),
    "crossing traffic": (_BY_COMPONENT, _TOPOLOGICAL, _TOPOLOGICAL),
    "consensus, discount 1": ("ratsearch", _TOPOLOGICAL, _BY_COMPONENT),
    "self-stabilisation, discount 1": ("ratsearch", "ratsearch", "ratsearch"),
    "FireWire, discount 1": ("ratsearch", "ratsearch", "ratsearch"),
    "ambulance dispatch": (_TOPOLOGICAL, _BY_COMPONENT_EIGEN, _BY_COMPONENT_EIGEN),
    "assemble to order": (_BY_COMPONENT, _BY_COMPONENT, _BY_COMPONENT),
    "diagnostic facility, discount 1": (_BY_COMPONENT, _BY_COMPONENT_ELIMINATION, _BY_COMPONENT_ELIMINATION),
    "menu cost": (_TOPOLOGICAL, _TOPOLOGICAL, _TOPOLOGICAL),
    "patent renewal": (_BY_COMPONENT_EIGEN, _BY_COMPONENT, _BY_COMPONENT_EIGEN),
    "sovereign default": (_TOPOLOGICAL, _TOPOLOGICAL, _TOPOLOGICAL),
    "puddle world, discount 1": (_TOPOLOGICAL, _BY_COMPONENT, _BY_COMPONENT),
    "cart-pole": (_TOPOLOGICAL, _TOPOLOGICAL, _TOPOLOGICAL),
    "2048, discount 1": (_BY_COMPONENT_ELIMINATION, _BY_COMPONENT_EIGEN, _BY_COMPONENT_ELIMINATION),
    "blocksworld, discount 1": ("vi-to-pi, elimination", _TOPOLOGICAL, _TOPOLOGICAL),
    "academic advising, discount 1": (_BY_COMPONENT_EIGEN, _BY_COMPONENT, _BY_COMPONENT),
    "zeroconf, discount 1": (_TOPOLOGICAL, _TOPOLOGICAL, _BY_COMPONENT),
    "CSMA/CD, discount 1": (_BY_COMPONENT_ELIMINATION, _BY_COMPONENT_ELIMINATION, _BY_COMPONENT),
    "resource gathering, discount 1": (_TOPOLOGICAL, _TOPOLOGICAL, _TOPOLOGICAL),
    "serial inventory": (_TOPOLOGICAL, _BY_COMPONENT, _BY_COMPONENT),
    "vehicle restocking, discount 1": (_BY_COMPONENT, _BY_COMPONENT, _BY_COMPONENT_EIGEN),
    "capital adjustment": (_BY_COMPONENT_EIGEN, _BY_COMPONENT_EIGEN, _BY_COMPONENT_EIGEN),
    "retirement": (_BY_COMPONENT, _BY_COMPONENT, _BY_COMPONENT),
    "acrobot": (_TOPOLOGICAL, _TOPOLOGICAL, _TOPOLOGICAL),
    "Pac-Man": (_TOPOLOGICAL, _BY_COMPONENT, _TOPOLOGICAL),
    "Canadian traveller, discount 1": (_TOPOLOGICAL, _TOPOLOGICAL, _TOPOLOGICAL),
    "wildfire": (_BY_COMPONENT_ELIMINATION, _BY_COMPONENT_EIGEN, _BY_COMPONENT_EIGEN),
    "bounded retransmission, discount 1": (_BY_COMPONENT_ELIMINATION, _BY_COMPONENT_EIGEN, _BY_COMPONENT),
    "dining philosophers, discount 1": (_BY_COMPONENT_ELIMINATION, _BY_COMPONENT_ELIMINATION, _BY_COMPONENT),
}
WORKLOADS += [
    Workload(f"{name}, about {state_count:,}", partial(build, state_count), configuration, group)
    for group, module in ((SCALABLE, scalable_shapes), (SCALABLE, more_scalable_shapes), (LATEST, held_out_shapes))
    for name, build in module.SHAPES.items()
    for state_count, configuration in zip(_SCALABLE_STATE_COUNTS, _SCALABLE_CONFIGURATIONS[name], strict=True)
]
# These show where Storm is as fast or faster. They are selected by their result, so no mean includes them.
WORST_CASES = [
    Workload("secretary, discount 1", partial(planning_shapes.build_secretary, 300), _BY_COMPONENT),
    Workload("single queue", partial(planning_shapes.build_single_queue, 30), "pi, eigen"),
]


def print_means(speedups: dict[Workload, float]) -> None:
    groups = dict.fromkeys(workload.group for workload in speedups)
    means = {group: geometric_mean(speedups[w] for w in speedups if w.group == group) for group in groups}
    means["all"] = geometric_mean(speedups.values())
    print(
        "\nGeometric mean of the speedups: "
        + ", ".join(f"{format_number(mean)}x ({name})" for name, mean in means.items())
    )
    print(f"Load average: {os.getloadavg()[1]:.1f} on {os.cpu_count()} cores")
