"""Repairs that satisfy a constraint in closed form: normalization, assignment, and clipping to an interval."""

from dataclasses import dataclass, field

import numpy as np

from verify.core.terms.terms import KERNEL_ROLES, Call, Operator, Role, Symbol, Term
from verify.sample.batch.constraints import STRICT_MARGIN, Constraint
from verify.sample.batch.evaluator import Batch
from verify.sample.batch.operations import OPERATION_COST, TOLERANCE
from verify.sample.batch.plan import VariablePlan
from verify.sample.batch.solvers import Array

_INFLATION_FACTOR = 1000
_MIN_MASS = 1e-7  # a smaller probability would hide within the tolerance of a premise, and round to 0
_INSET = 1e-3  # of an interval's width, so that a clipped entry stays inside it after rounding


@dataclass
class DecodingModes:
    """Boolean arrays with one entry per column, which let islands use different parametrizations."""

    uses_q_view: Array  # the genes of the primary rewards are Q*, up to scale and shift
    is_relaxed: Array  # a policy is not repaired to meet a numeric constraint
    has_relative_discounts: Array  # the gene of a discount is its relative position in its feasible interval
    inflated: dict[Symbol, Array] = field(default_factory=dict)  # the scalar is set far above its tight value


def assign_entries(constraint: Constraint, target: Call, source: Term, genes: Array, batch: Batch) -> None:
    """Enforce `target == source` by assignment. The last write wins, so a class of equal entries gets one value."""
    scope, mask = constraint.open_scopes(batch)
    offsets = np.arange(batch.width)
    for arg, stride in zip(target.args, np.cumprod(genes.shape[:0:-1])[::-1], strict=True):
        offsets = offsets + batch.evaluate_term(arg, scope) * stride
    is_assigned, offsets, values = np.broadcast_arrays(mask, offsets, batch.evaluate_term(source, scope))
    is_assigned = is_assigned & np.isfinite(values)
    np.put(genes, offsets[is_assigned], values[is_assigned])
    batch.work.total += 8 * (OPERATION_COST + values.size)


def compute_affine_coefficients(
    constraints: list[Constraint], variable: Symbol, batch: Batch
) -> list[tuple[Array, Array]]:
    """Return, per constraint, the intercepts and slopes of its residuals. This overwrites the table of `variable`.

    For a scalar they have one row per value of the scopes, and for a table its shape.
    """
    shape = (*(batch.sizes[param.sort] for param in variable.params), batch.width)

    def compute_residuals(value: float) -> list[Array]:
        batch.assign_table(variable, np.full(shape, value))
        residuals = [constraint.compute_residuals(batch) for constraint in constraints]
        if not variable.params:
            return residuals
        # The rows of a constraint vary its outermost variable fastest, and those of a table its last index.
        return [np.moveaxis(rows.reshape(*shape[-2::-1], -1).T, 0, -1) for rows in residuals]

    return [(at_0, at_1 - at_0) for at_0, at_1 in zip(compute_residuals(0.0), compute_residuals(1.0), strict=True)]


def _solve_affine_constraints(
    constraints: list[Constraint], variable: Symbol, batch: Batch
) -> list[tuple[Array, Array]]:
    """Return, per constraint, the interval that each row allows. This overwrites the table of `variable`."""
    intervals, coefficients = [], compute_affine_coefficients(constraints, variable, batch)
    for constraint, (intercept, slopes) in zip(constraints, coefficients, strict=True):
        roots = -(intercept + STRICT_MARGIN * (constraint.relation is Operator.LT)) / slopes
        bounds_below, bounds_above = (
            (slopes != 0,) * 2 if constraint.relation is Operator.EQ else (slopes < 0, slopes > 0)
        )
        intervals.append((np.where(bounds_below, roots, -np.inf), np.where(bounds_above, roots, np.inf)))
        batch.work.total += 6 * (OPERATION_COST + roots.size)
    return intervals


def clip_entries(plan: VariablePlan, genes: Array, batch: Batch, is_skipped: Array) -> None:
    """Move each entry that violates `plan.entry_bounds` just inside its interval. A row of a kernel keeps its sum."""
    low, high = np.full(genes.shape, plan.low, float), np.full(genes.shape, plan.high, float)
    for row_lows, row_highs in _solve_affine_constraints(plan.entry_bounds, plan.variable, batch):
        low, high = np.fmax(low, row_lows), np.fmin(high, row_highs)
    inset = _INSET * (high - low).clip(0, 0.1)
    clipped = np.where(genes < low - TOLERANCE, low + inset, np.where(genes > high + TOLERANCE, high - inset, genes))
    clipped = clipped.clip(low, high)  # a long horizon would amplify a violation within the tolerance
    if plan.variable.role in KERNEL_ROLES:  # spread the missing mass in proportion to each entry's remaining range
        support = compute_support(plan.variable, batch)
        deficit = 1 - (clipped * support).sum(axis=-2, keepdims=True)
        room = np.maximum(np.where(deficit > 0, high - clipped, clipped - low) - inset, 0) * support
        clipped += deficit * room / np.maximum(room.sum(axis=-2, keepdims=True), np.abs(deficit) + 1e-300)
    np.copyto(genes, clipped, where=~is_skipped & np.isfinite(clipped))
    batch.work.total += 20 * (OPERATION_COST + genes.size)


def compute_support(kernel: Symbol, batch: Batch) -> Array:
    support = batch.compute_domain_mask(kernel)
    return support & batch.tabulate_term(kernel.support.body, kernel.support.params) if kernel.support else support


def decode_kernel(kernel: Symbol, genes: Array, batch: Batch) -> Array:
    """Normalize each row over its support. A row without mass becomes uniform."""
    is_restricted = kernel.support or kernel.params[-1].sort in batch.block_counts
    support = compute_support(kernel, batch) if is_restricted else np.True_
    masses = genes * ((genes > _MIN_MASS) & support)
    totals = masses.sum(axis=-2, keepdims=True)
    if (is_empty := totals <= 0).any():
        masses += is_empty * support
        totals = np.maximum(masses.sum(axis=-2, keepdims=True), 1e-300)
    masses /= totals
    np.copyto(genes, masses, where=support)
    return masses


def decode_scalar(plan: VariablePlan, gene: Array, batch: Batch, modes: DecodingModes) -> Array:
    """Clip `gene` to the interval that its affine constraints allow. A gene outside it gives a tight value."""
    low, high = np.full(batch.width, plan.low), np.full(batch.width, plan.high)
    if plan.repairable_constraints:
        for row_lows, row_highs in _solve_affine_constraints(plan.repairable_constraints, plan.variable, batch):
            low, high = np.fmax(low, row_lows.max(axis=0)), np.fmin(high, row_highs.min(axis=0))
        if plan.variable.role is Role.DISCOUNT:
            gene = np.where(modes.has_relative_discounts, low + gene * (high - low), gene)
        if (is_inflated := modes.inflated.get(plan.variable)) is not None:
            low = np.where(is_inflated & (low > 0), low * _INFLATION_FACTOR, low)
    if plan.is_integer:
        gene, low, high = np.round(gene), np.ceil(low - TOLERANCE), np.floor(high + TOLERANCE)
    return np.asarray(np.maximum(gene.clip(low, high), np.ceil(plan.low) if plan.is_integer else plan.low))
