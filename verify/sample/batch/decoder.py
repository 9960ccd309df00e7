"""Decode genomes into instances that satisfy the premises where a direct repair exists.

A genome is a column that concatenates the flattened tables of all variables.
"""

from collections.abc import Mapping
from math import prod
from typing import Any

import numpy as np

from verify.core.terms.statement import Statement
from verify.core.terms.terms import BOOL, KERNEL_ROLES, REAL, FunctionSort, Operator, Role, Sort, Symbol
from verify.logic.instances.conversion import get_primary_mdp
from verify.sample.batch.constraints import STRICT_MARGIN, Constraint
from verify.sample.batch.direct_repair import (
    DecodingModes,
    assign_entries,
    clip_entries,
    compute_support,
    decode_kernel,
    decode_scalar,
)
from verify.sample.batch.discrete_repair import find_discrete_domain, round_entries
from verify.sample.batch.evaluator import Batch
from verify.sample.batch.operations import OPERATION_COST, TOLERANCE, WorkCounter, get_indices
from verify.sample.batch.plan import SearchPlan, VariablePlan
from verify.sample.batch.projection import DIFFERENCE_STEP, solve_bounded_least_squares
from verify.sample.batch.solvers import Array

_MAX_MAGNITUDE = 100.0  # of a gene, unless its constant bounds are larger
_PROBES_PER_COLUMN = 4  # the budget of one projection, in evaluations per column of the batch


def list_index_sorts(variable: Symbol) -> list[Sort]:
    own = [variable.sort.source] if isinstance(variable.sort, FunctionSort) else []
    return [*(param.sort for param in variable.params), *own]


class Decoder:
    def __init__(
        self,
        statement: Statement,
        plan: SearchPlan,
        sizes: Mapping[Any, int],
        rng: np.random.Generator,
        work: WorkCounter,
    ) -> None:
        self.statement, self.plan, self.sizes, self.rng, self.work = statement, plan, sizes, rng, work
        self.shapes: dict[Symbol, tuple[int, ...]] = {}
        self.rows: dict[Symbol, slice] = {}
        self.boxes: dict[Symbol, tuple[float, float]] = {}
        self.gene_count = 0
        for item in plan.variables:
            shape = self.shapes[item.variable] = tuple(sizes[sort] for sort in list_index_sorts(item.variable))
            self.rows[item.variable] = slice(self.gene_count, self.gene_count + prod(shape))
            self.gene_count += prod(shape)
            self.boxes[item.variable] = self._compute_box(item)
        primary, order = get_primary_mdp(statement), list(self.shapes)
        is_decodable = primary and all(
            v in order and order.index(v) <= order.index(primary.model.reward) for v in primary.model
        )
        reward_plans = [item for item in plan.variables if item.variable.role is Role.REWARD]
        is_assigned = any(item.assignments or find_discrete_domain(item) for item in reward_plans)
        self.q_view_model = primary.model if primary and is_decodable and not is_assigned else None

    def _compute_box(self, plan: VariablePlan) -> tuple[float, float]:
        sort = plan.variable.sort
        if sort not in (REAL, BOOL):
            return 0, self.sizes[sort.target if isinstance(sort, FunctionSort) else sort] - 1
        if (domain := find_discrete_domain(plan)) and domain.values:
            return min(domain.values), max(domain.values)
        limit = max([_MAX_MAGNITUDE, *(10 * abs(x) for x in (plan.low, plan.high) if np.isfinite(x))])
        low, high = max(plan.low, -limit), min(plan.high, limit)
        return (np.ceil(low), np.floor(high)) if plan.is_integer else (low, high)

    def get_genes(self, genomes: Array, variable: Symbol) -> Array:
        """Return a writable view of the genes of `variable`, in the shape of its table."""
        return genomes[self.rows[variable]].reshape(*self.shapes[variable], -1, copy=False)

    def decode_genomes(
        self, genomes: Array, modes: DecodingModes, projects_inequalities: bool = False
    ) -> tuple[Batch, Array]:
        """Repair `genomes` in place. Return the instances, and by how much each still violates the premises."""
        batch, penalties = Batch(self.sizes, genomes.shape[1], self.work), np.zeros(genomes.shape[1])
        self.work.total += 4 * (genomes.size + len(self.rows) * OPERATION_COST)
        for plan in self.plan.variables:
            variable = plan.variable
            genes = self.get_genes(genomes, variable)
            batch.assign_table(variable, self._decode_table(plan, genes, batch, modes))
            if plan.entry_bounds:
                clip_entries(
                    plan, genes, batch, modes.uses_q_view & (variable is getattr(self.q_view_model, "reward", None))
                )
                batch.assign_table(variable, self._decode_table(plan, genes, batch, modes))
            if domain := find_discrete_domain(plan):
                round_entries(plan, domain, genes, batch)
                batch.assign_table(variable, self._decode_table(plan, genes, batch, modes))
            for constraint, target, source in plan.assignments:
                assign_entries(constraint, target, source, genes, batch)
                genes.clip(plan.low, plan.high, out=genes)  # no penalty enforces the box
                batch.assign_table(variable, self._decode_table(plan, genes, batch, modes))
            if variable.sort is REAL and not plan.is_integer:
                targets = [c for c in plan.constraints if c.is_continuous and c not in plan.repairable_constraints]
                is_clipped = variable.role in KERNEL_ROLES and plan.entry_bounds and not plan.equalities
                if is_clipped:
                    targets = [item for item in targets if plan.get_sole_entry(item) is None]
                if not projects_inequalities:
                    targets = [item for item in targets if item.relation is Operator.EQ]
                if targets and self._project_genes(plan, targets, genes, batch, modes, penalties == 0):
                    batch.assign_table(variable, self._decode_table(plan, genes, batch, modes))
            penalties += _sum_violations(plan.constraints, batch)
        return batch, np.nan_to_num(penalties, nan=1e6, posinf=1e6)

    def _decode_table(self, plan: VariablePlan, genes: Array, batch: Batch, modes: DecodingModes) -> Array:
        variable = plan.variable
        if variable.role is Role.PARTITION:
            return self._decode_partition(variable, genes, batch)
        if variable.role in KERNEL_ROLES:
            return decode_kernel(variable, genes, batch)
        if isinstance(variable.sort, FunctionSort):
            return self._decode_map(plan, variable.sort, genes, batch, modes)
        if variable.sort is BOOL:
            if variable.role is Role.OFFERS:
                genes[..., 0, :] += ~genes.any(axis=-2)
            return genes > 0.5
        if variable.sort is not REAL:
            constants = [np.full(genes.shape, target) for target in range(self.sizes[variable.sort])]
            _select_targets(plan, genes, batch, modes, constants)
            return np.asarray(genes.astype(int) % batch.block_counts.get(variable.sort, self.sizes[variable.sort]))
        if not variable.params:
            return decode_scalar(plan, genes, batch, modes)
        return np.round(genes) if plan.is_integer else self._derive_rewards(plan, genes, batch, modes.uses_q_view)

    def _decode_partition(self, variable: Symbol, genes: Array, batch: Batch) -> Array:
        if variable.support:
            labels = batch.tabulate_term(variable.support.body, variable.support.params).argmax(axis=0)
        else:
            labels = genes.astype(int)
        padding = batch.compute_padding_mask(variable.params[0].sort, get_indices(len(labels), 1))
        labels = labels if padding is None else np.where(padding, labels, labels[0])
        ranks = (labels == get_indices(self.sizes[variable.sort], 2)).any(axis=1).cumsum(axis=0)
        batch.block_counts[variable.sort] = ranks[-1]
        return np.take_along_axis(ranks - 1, labels, axis=0)

    def _decode_map(
        self, plan: VariablePlan, sort: FunctionSort, genes: Array, batch: Batch, modes: DecodingModes
    ) -> Array:
        batch.get_size(sort)
        base = self.sizes[sort.target]
        digit_values = base ** get_indices(genes.shape[-2], 1)
        _select_targets(plan, genes, batch, modes, [np.full(batch.width, x * digit_values.sum()) for x in range(base)])
        digits = genes.astype(int) % batch.block_counts.get(sort.target, base)
        padding = batch.compute_padding_mask(sort.source, get_indices(genes.shape[-2], 1))
        return np.asarray((digits * digit_values * (1 if padding is None else padding)).sum(axis=-2))

    def _derive_rewards(self, plan: VariablePlan, genes: Array, batch: Batch, uses_q_view: Array) -> Array:
        """Where the genes are Q*, return the rewards that produce it, mapped affinely into their box."""
        model = self.q_view_model
        if model is None or plan.variable is not model.reward or not uses_q_view.any():
            return genes
        is_enabled = batch.tables[model.enabled_actions]
        values = np.where(is_enabled, genes, -np.inf).max(axis=-2)
        expected = np.einsum("...satw,...tw->...saw", batch.tables[model.transition], values)
        rewards, axes = genes - batch.tables[model.discount] * expected, tuple(range(genes.ndim - 1))
        if np.isfinite(plan.low) or np.isfinite(plan.high):
            least = np.where(is_enabled, rewards, np.inf).min(axis=axes)
            greatest = np.where(is_enabled, rewards, -np.inf).max(axis=axes)
            if np.isfinite(plan.high - plan.low):
                rewards = plan.low + (rewards - least) * (plan.high - plan.low) / np.maximum(greatest - least, 1e-6)
            else:
                rewards = rewards + (plan.low - least if np.isfinite(plan.low) else plan.high - greatest)
        self.work.total += 10 * (OPERATION_COST + genes.size)
        return np.where(uses_q_view, rewards, genes)

    def _project_genes(
        self,
        plan: VariablePlan,
        constraints: list[Constraint],
        genes: Array,
        batch: Batch,
        modes: DecodingModes,
        is_viable: Array,
    ) -> bool:
        """Apply a Gauss-Newton step on `constraints` to some columns that violate them. Return whether any did."""
        variable, size = plan.variable, prod(genes.shape[:-1])
        violating = np.flatnonzero((_sum_violations(constraints, batch) > 0) & is_viable)
        columns = self.rng.permutation(violating)[: 1 + _PROBES_PER_COLUMN * batch.width // (size + 1)]
        if not len(columns):
            return False
        repeated = columns.repeat(size + 1)
        probes = batch.select_columns(repeated)
        offsets = np.tile(DIFFERENCE_STEP * np.eye(size, size + 1, 1), len(columns)).reshape(*genes.shape[:-1], -1)
        start = genes.reshape(size, -1)[:, columns].T
        weights, rows = np.ones_like(start), []
        if variable.role in KERNEL_ROLES:
            probes.tables[variable] += offsets
            support = compute_support(variable, probes)
            rows.append((probes.tables[variable].sum(axis=-2) - 1) * support.any(axis=-2))
            is_allowed = support.reshape(size, -1)[:, :: size + 1].T
            start, weights = start * is_allowed, (start + 0.01) * is_allowed  # small probabilities stay small
        else:
            weights[::2] = np.where(start[::2] == 0, 1e-4, 1)  # in half of the columns, zeros move last
            probes.tables[variable] = self._derive_rewards(
                plan, genes[..., repeated] + offsets, probes, modes.uses_q_view[repeated]
            )
        rows = [row.reshape(-1, len(columns), size + 1) for row in rows]
        for constraint in constraints:
            row = constraint.compute_residuals(probes).reshape(-1, len(columns), size + 1)
            if constraint.relation is not Operator.EQ:  # only the violated inequalities are active
                row = (row + STRICT_MARGIN * (constraint.relation is Operator.LT)) * (row[:, :, :1] > -TOLERANCE)
            rows.append(row)
        residuals = np.concatenate(rows).transpose(1, 0, 2)
        point = solve_bounded_least_squares(residuals, start, weights, self.boxes[variable], self.work)
        genes.reshape(size, -1, copy=False)[:, columns] = point.T
        return True


def _select_targets(
    plan: VariablePlan, genes: Array, batch: Batch, modes: DecodingModes, constants: list[Array]
) -> None:
    """Replace each target that violates a pointwise constraint with the one that violates them least.

    `constants` has, for each target, the table that selects it everywhere.
    """
    if not plan.repairable_constraints:
        return
    costs = TOLERANCE * (genes != get_indices(len(constants), genes.ndim))
    axes = (*reversed(range(genes.ndim - 1)), genes.ndim - 1)  # a constraint's outermost variable is its last axis
    for target, table in enumerate(constants):
        batch.assign_table(plan.variable, table)
        for constraint in plan.repairable_constraints:
            violations = constraint.compute_violations(batch).reshape(-1, *genes.transpose(axes).shape).sum(axis=0)
            costs[target] += violations.transpose(axes) * ~(modes.is_relaxed & bool(constraint.relation))
    genes[:] = costs.argmin(axis=0)


def _sum_violations(constraints: list[Constraint], batch: Batch) -> Array:
    return sum((item.compute_violations(batch).sum(axis=0) for item in constraints), np.zeros(batch.width))
