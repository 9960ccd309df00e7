"""Drawing single numbers, rewards and other tables of numbers, up to the limits that the premises set."""

from collections.abc import Mapping
from math import ceil, floor
from typing import Any

from verify.core.evaluation.values import Undefined, build_table, get_entry, iter_entries
from verify.core.numbers.rationals import ONE, ZERO, Rational
from verify.core.terms.terms import Role
from verify.sample.generation.context import GenerationContext
from verify.sample.generation.draw_order import DrawStep, list_positions
from verify.sample.generation.primitives import DISCOUNTS, FRACTIONS, NUMBERS, VALUE_POOLS, parse_rationals
from verify.sample.generation.tables import build_table_from_entries, get_shape, map_entries
from verify.sample.generation.variable_bounds import (
    LOWER,
    UPPER,
    FeasibleInterval,
    Position,
    compute_intervals,
    round_bound,
)

_ATTEMPTS = 6
_NUMBER_STRATEGIES = {"low": 4, "high": 2, "unit": 3, "any": 2, "conclusion": 1}
_DISCOUNT_STRATEGIES = ("any",) * 12 + ("low", "high")
_TABLE_STRATEGIES = {"any": 2, "by block": 1, "near": 3, "shifted": 3, "edges": 2}
_PERTURBATIONS = parse_rationals("0 1 -1 1 -1 1/2 -1/2")
_UNBOUNDED_INTERVAL = FeasibleInterval()


def draw_number(context: GenerationContext, step: DrawStep) -> None:
    choice_source, instance = context.choice_source, context.instance
    span = compute_intervals(step.bounds, instance).get((), _UNBOUNDED_INTERVAL)
    if step.variable.role is not Role.DISCOUNT:
        strategy = choice_source.choose_option(step, _NUMBER_STRATEGIES)
    else:  # not adaptive, or the easiest discount would dominate
        strategy = (
            "high"
            if span.has_value(ONE) and choice_source.draw_one_in(2)
            else choice_source.choose_item(_DISCOUNT_STRATEGIES)
        )
    for _ in range(_ATTEMPTS):
        value = _draw_candidate_number(context, step, span, strategy)
        for candidate in dict.fromkeys((value, ONE * ceil(value))):  # an integer may be required
            step.assign_value(instance, candidate)
            if step.is_satisfied(instance):
                return
        strategy = "any"


def _draw_candidate_number(
    context: GenerationContext, step: DrawStep, span: FeasibleInterval, strategy: str
) -> Rational:
    value = None
    if strategy in ("low", "high"):
        value = span.get_endpoint(LOWER if strategy == "low" else UPPER, context.unit)
    elif strategy == "unit":
        value = context.unit
    elif strategy == "conclusion":
        conclusion_interval = compute_intervals(step.conclusion_bounds, context.instance).get((), _UNBOUNDED_INTERVAL)
        value = conclusion_interval.high if conclusion_interval.low is None else conclusion_interval.low
    if value is None:
        value = context.choice_source.choose_item(DISCOUNTS if step.variable.role is Role.DISCOUNT else NUMBERS)
    if span.has_value(value):
        return value
    if span.low is None:
        assert span.high is not None, "an unbounded interval contains every value"
        return span.high - abs(value)
    return span.low + (
        abs(value) if span.high is None else context.choice_source.choose_item(FRACTIONS) * (span.high - span.low)
    )


def draw_rewards(context: GenerationContext, step: DrawStep) -> None:
    """The first rewards of an MDP are planted. Those of a variant may instead stay near them."""
    model, instance = step.model, context.instance
    varies = any(similar_symbol.role is Role.REWARD for similar_symbol in step.same_shape_symbols)
    if model is None or (
        varies and context.choice_source.choose_option((step, "planted"), {False: 3, True: 1}) is False
    ):
        draw_numeric_table(context, step)
        return

    def draw_planted_rewards(*task: int) -> Any:
        return context.get_mdp_generator(model, task).draw_rewards(
            get_entry(instance[model.transition], task), instance[model.discount]
        )

    rewards = build_table(get_shape(step.variable, instance)[:-2], draw_planted_rewards)
    if allowed := compute_intervals(step.bounds, instance):
        rewards = _rescale_rewards(context, step, rewards, allowed)
    step.assign_value(instance, rewards)


def _rescale_rewards(
    context: GenerationContext, step: DrawStep, rewards: Any, allowed: Mapping[Position, FeasibleInterval]
) -> Any:
    """Shifting and scaling all rewards together keeps what was planted."""
    assert step.model is not None
    arity = len(step.variable.params)
    values = [reward for _, reward in iter_entries(rewards, arity)]
    lows, highs = (
        [end for span in allowed.values() if (end := span.get_endpoint(side)) is not None] for side in (LOWER, UPPER)
    )
    low = min(lows) if len(lows) == len(values) else None
    high = max(highs) if len(highs) == len(values) else None
    # A shift by whole steps of this size moves Q* by whole units, and so keeps buckets.
    grid = context.unit * (1 - context.instance[step.model.discount] or 1)
    shift, scale = ZERO, ONE
    if low is not None:
        shift = max(0, ceil((low - min(values)) / grid)) * grid
        if high is not None and max(values) + shift > high > low:
            scale = (high - low) / (max(values) + shift - low)
            context.unit *= scale
    elif high is not None:
        shift = min(0, floor((high - max(values)) / grid)) * grid
    moved = map_entries(rewards, lambda reward: (low or ZERO) + (reward + shift - (low or ZERO)) * scale)
    clamped = {
        at: allowed.get(at, _UNBOUNDED_INTERVAL).clamp_value(reward) for at, reward in iter_entries(moved, arity)
    }
    return build_table_from_entries(get_shape(step.variable, context.instance), clamped)


def draw_numeric_table(context: GenerationContext, step: DrawStep) -> None:
    """A table: arbitrary, constant on the planted blocks, close to another table, or at the ends of its limits."""
    choice_source, instance, variable = context.choice_source, context.instance, step.variable
    strategy, value_pool = choice_source.choose_option(step, _TABLE_STRATEGIES), choice_source.choose_item(VALUE_POOLS)
    similar_symbol = (
        instance[choice_source.choose_item(step.same_shape_symbols)]
        if step.same_shape_symbols and strategy in ("near", "shifted")
        else None
    )
    shift = ZERO if choice_source.draw_one_in(2) else context.unit * choice_source.choose_item(_PERTURBATIONS)
    allowed = compute_intervals(step.bounds, instance)
    drawn: dict[Position, Rational] = {}

    def draw_entry(position: Position) -> Rational:
        span = allowed.get(position, _UNBOUNDED_INTERVAL)
        if (
            strategy == "edges"
            and (edge := span.get_endpoint(choice_source.choose_item((LOWER, UPPER)), context.unit)) is not None
        ):
            return edge
        if similar_symbol is not None and not isinstance(near := get_entry(similar_symbol, position), Undefined):
            offset = shift if strategy == "shifted" else context.unit * choice_source.choose_item(_PERTURBATIONS)
            return span.clamp_value(round_bound(near, LOWER) + offset)  # a quantity may be irrational, a variable not
        key = context.get_planted_blocks(variable, position) if strategy == "by block" else position
        if key not in drawn:
            drawn[key] = context.unit * choice_source.choose_item(value_pool)
        return span.clamp_value(drawn[key])

    values = {position: draw_entry(position) for position in list_positions(variable, instance)}
    step.assign_value(instance, build_table_from_entries(get_shape(variable, instance), values))
