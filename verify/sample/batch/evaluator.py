"""Float evaluation of terms on a batch of instances. It does not check domains: only the exact evaluator does.

The last axis of every array is the batch, and each enclosing binder adds a leading axis. A map is one integer with a
digit per source element. A sort of blocks is padded to a common size, with the true size stored per instance.
"""

from collections.abc import Mapping
from functools import partial, reduce
from math import prod
from typing import Any

import numpy as np

from verify.core.evaluation.values import compute_cardinality
from verify.core.terms.contraction import (
    BellmanForm,
    LogSumExpForm,
    count_index_parameters,
    is_sequence,
    match_bellman_form,
    match_logsumexp,
)
from verify.core.terms.programs import analyze_program
from verify.core.terms.terms import (
    BOOL,
    PROGRAM_KINDS,
    TRUE,
    Binder,
    BinderKind,
    Call,
    Const,
    FunctionSort,
    Op,
    Operator,
    Sort,
    Symbol,
    Term,
    Var,
)
from verify.logic.dependencies import collect_variable_dependencies
from verify.sample.batch.operations import (
    OPERATION_COST,
    OPERATIONS,
    TOLERANCE,
    Scope,
    WorkCounter,
    broadcast_array,
    expand_first_axis,
    get_indices,
    reduce_first_axis,
    to_float,
)
from verify.sample.batch.programs import minimize_excess, solve_programs, tabulate_constraints
from verify.sample.batch.solvers import Array, solve_bellman_equations, solve_fixed_points

MAX_ARRAY_SIZE = 1 << 22
_MAX_DISCOUNT = 1 - 1e-12  # stands in for 1, at which the Bellman equation is singular
_MAX_MAP_COUNT = 1 << 62


class BatchTooLargeError(Exception):
    """An array would have more than `MAX_ARRAY_SIZE` elements, or a map would overflow its integer."""


class Batch:
    """The float tables of the variables of `width` instances, with a cache of derived arrays."""

    def __init__(self, sizes: Mapping[Any, int], width: int, work: WorkCounter) -> None:
        self.sizes, self.width, self.work, self.root = sizes, width, work, Scope({}, (width,))
        self.tables: dict[Symbol, Array] = {}  # also holds a recursive quantity while its equation is solved
        self.block_counts: dict[Sort, Array] = {}
        self._probe_axes: dict[Symbol, int] = {}  # of the quantities being solved: the axis of Newton's perturbations
        self._cache: dict[tuple[Any, ...], Array] = {}  # a key starts with the term or symbol that was evaluated

    def assign_table(self, variable: Symbol, table: Array) -> None:
        if variable in self.tables:
            self._cache = {k: v for k, v in self._cache.items() if variable not in collect_variable_dependencies(k[0])}
        self.tables[variable] = table

    def select_columns(self, columns: Array) -> Batch:
        selection = Batch(self.sizes, len(columns), self.work)
        selection.tables = {variable: table.take(columns, axis=-1) for variable, table in self.tables.items()}
        selection.block_counts = {sort: counts[columns] for sort, counts in self.block_counts.items()}
        return selection

    def get_size(self, sort: Sort) -> int:
        size = self.sizes.get(sort) or (1 if sort is BOOL else compute_cardinality(sort, self.sizes))
        if size > _MAX_MAP_COUNT:
            raise BatchTooLargeError
        return size

    def extend_scope(self, scope: Scope, variable: Var, binder: Binder | None = None) -> Scope:
        """An array within `binder` has no axis for a variable that `binder` does not use."""
        shape = (self.get_size(variable.sort), *scope.shape)
        if (size := prod(shape)) > MAX_ARRAY_SIZE and binder:
            for unused in scope.values.keys() - binder.free_variables:
                values = scope.values[unused]
                size //= len(values) if values is get_indices(len(values), values.ndim - 1) else 1
        if size > MAX_ARRAY_SIZE or len(shape) > 30:
            raise BatchTooLargeError
        return Scope({**scope.values, variable: get_indices(shape[0], len(scope.shape))}, shape)

    def compute_padding_mask(self, sort: Sort, elements: Array) -> Array | None:
        """Return where `elements` exist in each instance, or None if `sort` has no padding."""
        if not isinstance(sort, FunctionSort):
            return elements < self.block_counts[sort] if sort in self.block_counts else None
        if sort.source not in self.block_counts and sort.target not in self.block_counts:
            return None
        base, source_size = self.sizes[sort.target], self.sizes[sort.source]
        sources = get_indices(source_size, elements.ndim)
        is_used = sources < self.block_counts.get(sort.source, source_size)
        limits = np.where(is_used, self.block_counts.get(sort.target, base), 1)
        return np.asarray((elements // base**sources % base < limits).all(axis=0))

    def open_binder(self, binder: Binder, scope: Scope) -> tuple[Scope, Array | None]:
        """Return the scope of the body, and the mask or weights of the guard. None means true everywhere."""
        variable, guard, _ = binder.opened_form
        scope = self.extend_scope(scope, variable, binder)
        padding = self.compute_padding_mask(variable.sort, scope.values[variable])
        if guard is TRUE:
            return scope, padding
        mask = self.evaluate_term(guard, scope)
        if padding is not None:
            mask = mask * padding
        return scope, None if mask.dtype == bool and mask.all() else mask

    def evaluate_cached(self, term: Term, scope: Scope, scope_key: object) -> Array:
        """Evaluate `term` once per `scope_key`, which must determine `scope`."""
        if (result := self._cache.get(key := (term, scope_key))) is None:
            result = self._cache[key] = self._evaluate_compound(term, scope)
        return result

    def evaluate_term(self, term: Term, scope: Scope) -> Array:
        if isinstance(term, Var):
            return scope.values[term]
        # A quantity that is being solved has an axis of perturbations, which the root scope lacks.
        if term.free_variables or (self._probe_axes and not term.symbols.isdisjoint(self._probe_axes)):
            return self._evaluate_compound(term, scope)
        return self.evaluate_cached(term, self.root, None)

    def _evaluate_compound(self, term: Term, scope: Scope) -> Array:
        match term:
            case Call():
                result = self._evaluate_call(term.symbol, [self.evaluate_term(arg, scope) for arg in term.args])
            case Op(name=Operator.APPLY):
                (mapping, element), base = (self.evaluate_term(arg, scope) for arg in term.args), self.sizes[term.sort]
                result = mapping // base**element % base
            case Op(name=Operator.STEP, args=(number,)):
                indices = np.nan_to_num(np.rint(self.evaluate_term(number, scope)))
                result = indices.clip(0, self.sizes[term.sort] - 1).astype(int)
            case Op(name=Operator.LN) if form := match_logsumexp(term):
                result = self._evaluate_logsumexp(form, scope)
            case Binder(kind=kind) if kind in PROGRAM_KINDS:
                value, infeasibility = self.evaluate_program(term, scope)
                is_feasible = infeasibility <= TOLERANCE
                result = is_feasible if kind is BinderKind.FEASIBLE else np.where(is_feasible, value, np.nan)
            case Op():
                result = OPERATIONS[term.name](*[self.evaluate_term(arg, scope) for arg in term.args])
            case Binder():
                result = self._evaluate_binder(term, scope)
            case Const():
                result = np.array([term.value if term.sort is BOOL else to_float(term.value)])
            case _:
                result = self.evaluate_term(term, scope)
        self.work.total += OPERATION_COST + result.size
        return result

    def _evaluate_binder(self, binder: Binder, scope: Scope) -> Array:
        scope, mask = self.open_binder(binder, scope)
        variable, _, body = binder.opened_form
        values = self.evaluate_term(body, scope)
        self.work.total += OPERATION_COST + values.size
        if isinstance(binder.sort, FunctionSort) and binder.kind is BinderKind.MAP:
            self.get_size(binder.sort)
            digit_values = self.sizes[binder.sort.target] ** scope.values[variable]
            return reduce_first_axis(BinderKind.SUM, values * digit_values, mask, scope).astype(int)
        if binder.kind is not BinderKind.AVG:
            return reduce_first_axis(binder.kind, values, mask, scope)
        assert mask is not None
        mean: Array = np.einsum("i...,i...->...", expand_first_axis(mask, scope), expand_first_axis(values, scope))
        self.work.total += mean.size * scope.shape[0]
        if np.isnan(mean).any():  # a term with weight 0 may be undefined
            return reduce_first_axis(BinderKind.SUM, mask * values, mask != 0, scope)
        return mean

    def _evaluate_logsumexp(self, form: LogSumExpForm, scope: Scope) -> Array:
        """Subtract the largest exponent first, so that no power overflows."""
        weights, exponents = (
            self._tabulate_existing(term, (form.variable,), scope) for term in (form.weight, form.exponent)
        )
        exponents = np.where(weights != 0, exponents, -np.inf)
        largest = exponents.max(axis=0)
        self.work.total += 10 * (OPERATION_COST + exponents.size)
        return np.asarray(largest + np.log((weights * np.exp(exponents - largest)).sum(axis=0)))

    def evaluate_program(self, binder: Binder, scope: Scope) -> tuple[Array, Array]:
        """Return the optimal value of a linear program, and the least violation of its constraints.

        The value of a feasibility problem is the largest relative residual of an inequality at the best point.
        """
        program, sign = analyze_program(binder), -1 if binder.kind is BinderKind.MAXIMIZE else 1
        # One program is solved per value of its free variables. Newton's perturbations share the optimal point.
        shapes = [scope.values[variable].shape for variable in binder.free_variables]
        shape = np.broadcast_shapes((1,) * (len(scope.shape) - 1) + (self.width,), *shapes)
        full_shape, selection = list(shape), [slice(None)] * len(shape)
        for axis in (axis for symbol, axis in self._probe_axes.items() if symbol in binder.symbols):
            full_shape[axis:], selection[axis] = scope.shape[axis:], slice(1)
            shape = (*shape[:axis], 1, *scope.shape[axis + 1 :])
        costs = self._tabulate_existing(program.objective, program.columns, Scope(scope.values, tuple(full_shape)))
        costs = costs.reshape(-1, *full_shape)
        tabulate = partial(self._tabulate_existing, scope=Scope(scope.values, shape))
        no_rows = np.zeros((0, len(costs), *shape))
        rows = tabulate_constraints(program, tabulate) if program.constraints else (no_rows, no_rows)
        if (2 + sum(map(len, rows))) * (rows[0].shape[1] + len(rows[1])) * prod(shape) > MAX_ARRAY_SIZE:
            raise BatchTooLargeError
        is_column = tabulate(TRUE, program.columns).reshape(-1, *shape)
        if binder.kind is BinderKind.FEASIBLE:
            value, infeasibility, work = minimize_excess(is_column, *rows)
            infeasibility = infeasibility + np.maximum(value, 0)
        else:
            point, infeasibility, work = solve_programs(sign * costs[:, *selection], is_column, *rows)
            value = (point * costs).sum(axis=0)
        self.work.total += 3 * work + 300 * OPERATION_COST
        return value, infeasibility

    def _tabulate_existing(self, term: Term, params: tuple[Var, ...], scope: Scope) -> Array:
        """Like `tabulate_term`, but 0 or false at padding."""
        values = self.tabulate_term(term, params, scope)
        for axis, param in enumerate(params):
            padding = self.compute_padding_mask(param.sort, get_indices(values.shape[axis], values.ndim - axis - 1))
            values = values if padding is None else np.where(padding, values, values.dtype.type(0))
        return values

    def _evaluate_call(self, symbol: Symbol, args: list[Array]) -> Array:
        index_count = count_index_parameters(symbol)
        index, args = args[:index_count], args[index_count:]
        if (table := self.tables.get(symbol)) is None:
            key = (symbol, *((value.shape, value.tobytes()) for value in index))
            if (table := self._cache.get(key)) is None:
                table = self._cache[key] = self._compute_table(symbol, index)
        if not args:
            return table
        trailing_shape = table.shape[len(args) :]
        if len(trailing_shape) == 1 and all(arg.shape[-1] == 1 for arg in args):
            return table.take(args[0][..., 0], axis=0) if len(args) == 1 else table[*[arg[..., 0] for arg in args]]
        offsets = args[0]
        for arg, size in zip(args[1:], table.shape[1:], strict=False):
            offsets = offsets * size + arg
        stride = prod(trailing_shape)
        result: Array = table.take(offsets * stride + np.arange(stride).reshape(trailing_shape))
        self.work.total += 2 * (OPERATION_COST + result.size)
        return result

    def tabulate_term(self, term: Term, params: tuple[Var, ...], scope: Scope | None = None) -> Array:
        """Return `term` at all values of `params`, with shape (*sizes of `params`, *`scope.shape`)."""
        scope = reduce(self.extend_scope, reversed(params), scope or self.root)
        return broadcast_array(self.evaluate_term(term, scope), scope.shape)

    def _compute_table(self, symbol: Symbol, index: list[Array]) -> Array:
        assert symbol.equation is not None
        equation, params = symbol.equation, symbol.params[len(index) :]
        shape = np.broadcast_shapes((self.width,), *(value.shape for value in index)) if index else (self.width,)
        scope = Scope(dict(zip(symbol.params, index, strict=False)), shape)
        if not symbol.is_recursive:
            return self.tabulate_term(equation, params, scope)
        if form := match_bellman_form(symbol):
            return self._solve_bellman_form(form, scope)
        table_shape = [self.get_size(param.sort) for param in params]
        size = prod(table_shape)
        if is_sequence(symbol):
            return self._compute_sequence(symbol, params, scope)
        probe_scope = Scope(scope.values, (size + 1, *shape))

        def apply_equation(points: Array) -> Array:
            self._assume_table(symbol, points.reshape(*table_shape, *probe_scope.shape))
            images = self.tabulate_term(equation, params, probe_scope).reshape(points.shape)
            self.work.total += size * (3 * OPERATION_COST + points.size)
            return np.where(
                self._tabulate_existing(symbol.domain, params, probe_scope).reshape(points.shape), images, 0
            )

        if size * prod(probe_scope.shape) > MAX_ARRAY_SIZE:
            raise BatchTooLargeError
        self._probe_axes[symbol] = -len(probe_scope.shape)
        solution = solve_fixed_points(apply_equation, size, shape)
        del self._probe_axes[symbol]
        self._assume_table(symbol, None)
        return solution.reshape(*table_shape, *shape)

    def _compute_sequence(self, symbol: Symbol, params: tuple[Var, ...], scope: Scope) -> Array:
        assert symbol.equation is not None
        if prod(shape := (*(self.get_size(param.sort) for param in params), *scope.shape)) > MAX_ARRAY_SIZE:
            raise BatchTooLargeError
        steps = np.zeros(shape)
        for step in range(len(steps)):
            self._assume_table(symbol, steps)
            step_scope = Scope({**scope.values, params[0]: np.array([step])}, scope.shape)
            steps[step] = self.tabulate_term(symbol.equation, params[1:], step_scope)
        self._assume_table(symbol, None)
        return steps

    def _assume_table(self, symbol: Symbol, table: Array | None) -> None:
        """Set or, if `table` is None, remove the provisional value of the recursive `symbol`."""
        self._cache = {k: v for k, v in self._cache.items() if symbol not in getattr(k[0], "symbols", ())}
        if table is None:
            del self.tables[symbol]
        else:
            self.tables[symbol] = table

    def compute_domain_mask(self, variable: Symbol) -> Array:
        """Return which entries of the table of `variable` exist in each instance."""
        return self._tabulate_existing(variable.domain, variable.params, self.root)

    def _solve_bellman_form(self, form: BellmanForm, scope: Scope) -> Array:
        pair = (form.action or _UNIT_VARIABLE, form.state)
        is_enabled, rewards = (self.tabulate_term(term, pair, scope) for term in (form.enabled, form.reward))
        discount = np.minimum(self.evaluate_term(form.discount, scope), _MAX_DISCOUNT)
        matrices = discount * self.tabulate_term(form.probability, (*pair, form.successor), scope)
        state_count = matrices.shape[1]
        if (
            padding := self.compute_padding_mask(form.state.sort, get_indices(state_count, len(scope.shape)))
        ) is not None:
            matrices = np.where(padding & padding[:, None], matrices, 0)
            is_enabled, rewards = is_enabled | ~padding, np.where(padding, rewards, 0)
        values, iteration_count = solve_bellman_equations(
            np.where(is_enabled, rewards, -np.inf), matrices, may_diverge=bool(discount.max() == _MAX_DISCOUNT)
        )
        cost = (3 * state_count + 15) * OPERATION_COST + 3 * matrices.size + state_count * matrices[0].size
        self.work.total += iteration_count * cost
        return values


_UNIT_VARIABLE = Var(BOOL)  # an axis of size 1, for a Bellman equation without a maximum
