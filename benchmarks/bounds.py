"""Time certified bounds on V* at discount 0.99, on a model that is already in each engine's native representation."""

import tracemalloc
from dataclasses import fields
from functools import partial

import numpy as np
from scipy.sparse import csr_array

from benchmarks import large_industry_shapes, large_resource_shapes, large_service_shapes, large_shapes, storm
from benchmarks.timing import (
    assert_results_agree,
    format_duration,
    format_number,
    measure_min_time,
    print_header,
    print_row,
    run_in_subprocess,
)
from benchmarks.values import copy_without_caches
from benchmarks.workloads import Workload, print_means
from verify.core.numbers.rationals import mpq
from verify.mdp.bounds.rational_bounds import RationalBounds, compute_rational_bounds
from verify.mdp.integer_arrays import Floats
from verify.mdp.model import Mdp

PRECISION = mpq(1, 10**6)  # the width of our intervals, and Storm's maximum error, which allows twice that width
TIMEOUT_SECONDS = 20  # per configuration of Storm
_EXTRA_ROUNDS, _MAX_REPEATED_SECONDS = 2, 1.5  # short runs alternate again, as the machine's speed drifts
WORKLOADS = [
    Workload("random", partial(large_shapes.build_random, 50_000)),
    Workload("grid", partial(large_shapes.build_grid, 224)),
    Workload("chain", partial(large_shapes.build_chain, 50_000)),
    Workload("forest", partial(large_shapes.build_forest, 50_000)),
    Workload("tandem queue", partial(large_shapes.build_tandem_queue, 224)),
    Workload("battery", partial(large_shapes.build_battery, 1000, 50)),
    Workload("servers", partial(large_shapes.build_servers, 16)),
    Workload("hills", partial(large_shapes.build_hills, 200_000)),
    Workload("reservoir", partial(large_shapes.build_reservoir, 2000, 52)),
    Workload("ticket pricing", partial(large_shapes.build_ticket_pricing, 500, 200)),
    Workload("pursuit", partial(large_shapes.build_pursuit, 16)),
    Workload("pendulum", partial(large_shapes.build_pendulum, 300)),
    Workload("warehouse", partial(large_shapes.build_warehouse, 80, 40)),
    Workload("American put", partial(large_shapes.build_american_put, 500)),
    Workload("hazardous grid", partial(large_shapes.build_hazardous_grid, 300)),
    Workload("long schedule", partial(large_shapes.build_long_schedule, 30_000)),
    Workload("lost sales", partial(large_shapes.build_lost_sales, 400, 5)),
    Workload("call admission", partial(large_shapes.build_call_admission, 45)),
    Workload("fleet maintenance", partial(large_shapes.build_fleet_maintenance, 18)),
    Workload("household savings", partial(large_shapes.build_household_savings, 10_000)),
    Workload("staged walk", partial(large_shapes.build_staged_walk, 500, 200)),
    Workload("autoscaling", partial(large_service_shapes.build_autoscaling, 400, 25, 8)),
    Workload("vehicle charging", partial(large_service_shapes.build_vehicle_charging, 100, 5)),
    Workload("sailing", partial(large_service_shapes.build_sailing, 100)),
    Workload("recommender", partial(large_service_shapes.build_recommender, 120_000)),
    Workload("file transfer", partial(large_service_shapes.build_file_transfer, 2500)),
    Workload("parcel pickup", partial(large_resource_shapes.build_parcel_pickup, 70)),
    Workload("ageing battery", partial(large_resource_shapes.build_ageing_battery, 200, 60, 8)),
    Workload("dual sourcing", partial(large_resource_shapes.build_dual_sourcing, 600, 10)),
    Workload("outbreak", partial(large_resource_shapes.build_outbreak, 400)),
    Workload("budget pacing", partial(large_resource_shapes.build_budget_pacing, 500, 96)),
    Workload("station keeping", partial(large_industry_shapes.build_station_keeping, 150, 25)),
    Workload("tool wear", partial(large_industry_shapes.build_tool_wear, 400, 150)),
    Workload("mine", partial(large_industry_shapes.build_mine, 1000, 100)),
    Workload("blood bank", partial(large_industry_shapes.build_blood_bank, 17)),
    Workload("ride hailing", partial(large_industry_shapes.build_ride_hailing, 80, 24)),
    Workload("chain", partial(large_shapes.build_chain, 1_000_000)),
    Workload("forest", partial(large_shapes.build_forest, 1_000_000)),
    Workload("grid", partial(large_shapes.build_grid, 1000)),
    Workload("random", partial(large_shapes.build_random, 1_000_000)),
]


def time_mdp_verify_bounds(mdp: Mdp) -> tuple[float, RationalBounds, float]:
    """Also return the peak size of the arrays in megabytes, the model's included."""
    tracemalloc.start()
    compute_rational_bounds(copy_without_caches(mdp), PRECISION)
    peak_bytes = tracemalloc.get_traced_memory()[1] + sum(
        getattr(mdp.sparse, f.name).nbytes for f in fields(mdp.sparse)
    )
    tracemalloc.stop()
    return *measure_min_time(lambda: compute_rational_bounds(copy_without_caches(mdp), PRECISION)), peak_bytes / 1e6


def time_storm_bounds(mdp: Mdp, configuration: str, timeout_seconds: float) -> tuple[float, Floats]:
    """Storm's sound methods need nonnegative rewards, so a constant is added to them and removed from the values."""
    offset = max(0.0, -(mdp.sparse.reward_numerator / mdp.sparse.reward_denominator).min())
    model, settings = (
        storm.build_float_model(mdp, offset),
        storm.create_sound_environment(configuration, float(PRECISION)),
    )
    seconds, result = measure_min_time(partial(storm.solve_model, model, settings), timeout_seconds)
    return seconds, np.array(result.get_value_vector()[:-1]) - offset / float(1 - mdp.discount)


def is_within_precision(values: Floats, bounds: RationalBounds) -> bool:
    excess = np.maximum(bounds.lower / bounds.denominator - values, values - bounds.upper / bounds.denominator)
    return bool(excess.max() <= 1.01 * float(PRECISION))


def contains_fixed_point(mdp: Mdp, bounds: RationalBounds) -> bool:
    """Check `bounds` against plain value iteration from their midpoints, with MacQueen's error bounds."""
    model, discount, tolerance = mdp.sparse, float(mdp.discount), float(PRECISION) / 10
    probabilities = model.mass / model.total.repeat(np.diff(model.first_entry))
    transitions = csr_array(
        (discount * probabilities, model.target, model.first_entry), shape=(len(model.total), model.size)
    )
    lower, upper = bounds.lower / bounds.denominator, bounds.upper / bounds.denominator
    rewards, values = model.reward_numerator / model.reward_denominator, (lower + upper) / 2
    while True:
        change = np.maximum.reduceat(rewards + transitions @ values, model.first_choice[:-1]) - values
        if np.ptp(change) / (1 - discount) <= tolerance:
            values += change.mean() / (1 - discount)
            return bool(np.maximum(lower - values, values - upper).max() <= tolerance)
        values += change


def main() -> None:
    print_header(["model", "states", "mdp-verify", "memory", "Storm", "speedup", "Storm's method"])
    speedups = {}
    for workload in WORKLOADS:
        mdp = workload.build()
        our_seconds, bounds, megabytes = run_in_subprocess(time_mdp_verify_bounds, mdp)
        storm_seconds, fastest, values = TIMEOUT_SECONDS, None, None
        for configuration in storm.SOUND_CONFIGURATIONS:  # each stops once it is slower than the fastest so far
            if result := run_in_subprocess(time_storm_bounds, mdp, configuration, storm_seconds):
                (storm_seconds, values), fastest = result, configuration
        for _ in range(_EXTRA_ROUNDS if storm_seconds < _MAX_REPEATED_SECONDS else 0):
            our_seconds = min(our_seconds, run_in_subprocess(time_mdp_verify_bounds, mdp)[0])
            storm_seconds = min(storm_seconds, run_in_subprocess(time_storm_bounds, mdp, fastest, TIMEOUT_SECONDS)[0])
        is_confirmed = values is not None and is_within_precision(values, bounds)
        assert_results_agree(is_confirmed or contains_fixed_point(mdp, bounds), workload.name)
        if fastest and not is_confirmed:  # as with sound value iteration on the servers; the time still counts
            fastest += ", which misses the precision"
        speedups[workload] = storm_seconds / our_seconds
        prefix = "over " * (fastest is None)
        print_row(
            workload.label,
            f"{len(mdp.states):,}",
            format_duration(our_seconds),
            f"{megabytes:,.0f} MB",
            prefix + format_duration(storm_seconds),
            f"{prefix}{format_number(speedups[workload])}x",
            fastest or "all timed out",
        )
    print_means(speedups)
