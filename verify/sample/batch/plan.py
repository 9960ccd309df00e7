"""The order in which the variables are decoded, and the constraints that each of them repairs."""

from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property, lru_cache
from itertools import permutations

import numpy as np

from verify.core.terms.constructors import make_op
from verify.core.terms.contraction import is_sequence
from verify.core.terms.statement import Statement
from verify.core.terms.terms import (
    BOOL,
    KERNEL_ROLES,
    REAL,
    TRUE,
    Call,
    Const,
    FunctionSort,
    Op,
    Operator,
    Role,
    Symbol,
    Term,
    Var,
    iter_subterms,
)
from verify.logic.dependencies import collect_variable_dependencies
from verify.sample.batch.constraints import STRICT_MARGIN, Constraint, iter_constraints
from verify.sample.batch.operations import to_float
from verify.sample.generation.draw_order import is_number
from verify.sample.generation.variable_bounds import collect_required_variables

_ROLE_ORDER = [Role.OFFERS, Role.PARTITION, Role.DISCOUNT, Role.TRANSITION, Role.REWARD, Role.WEIGHTS]


def is_choice(variable: Symbol) -> bool:
    """Whether `variable` selects an element at each point: a map, or a table of elements other than a partition."""
    if isinstance(variable.sort, FunctionSort):
        return not variable.params
    return variable.role is Role.TABLE and bool(variable.params) and variable.sort not in (REAL, BOOL)


@dataclass(eq=False)
class VariablePlan:
    """How one variable is decoded: its box, and the constraints of which it is the last input."""

    variable: Symbol
    low: float = -np.inf
    high: float = np.inf
    is_integer: bool = False
    constraints: list[Constraint] = field(default_factory=list)
    exact_bounds: list[Constraint] = field(default_factory=list)  # those that `low` and `high` replace

    @cached_property
    def equalities(self) -> list[Constraint]:
        return [item for item in self.constraints if item.relation is Operator.EQ and item.is_continuous]

    @cached_property
    def assignments(self) -> list[tuple[Constraint, Call, Term]]:
        """The equalities that set an entry of the table to another entry, or to a term that does not read it."""

        def is_entry(term: Term) -> bool:
            return isinstance(term, Call) and term.symbol is self.variable and bool(term.args)

        assignments = []
        for item in self.equalities:
            for target, source in permutations(item.formula.children):
                is_independent = is_entry(source) or self.variable not in collect_variable_dependencies(source)
                if isinstance(target, Call) and is_entry(target) and is_independent:
                    assignments.append((item, target, source))
                    break
        return assignments

    @cached_property
    def domain_variables(self) -> frozenset[Symbol]:
        return collect_required_variables(self.variable.domain)

    def get_sole_entry(self, constraint: Constraint) -> Call | None:
        """Return the table's entry at the scopes of `constraint`, if `constraint` reads the table only there."""
        entry = Call(self.variable, tuple(x for x in constraint.scopes if isinstance(x, Var)), REAL)
        calls = {term for term in iter_subterms(constraint.formula) if isinstance(term, Call)}
        reads = {call for call in calls if self.variable in collect_variable_dependencies(call.symbol)}
        return entry if self.variable.params and reads == {entry} else None

    @cached_property
    def entry_bounds(self) -> list[Constraint]:
        """The inequalities whose rows are the entries of the table, and are affine in that entry alone."""
        bounds = []
        for item in self.constraints:
            if item.relation in (None, Operator.EQ) or self.get_sole_entry(item) is None:
                continue
            parts = [item]
            match item.formula:
                case Op(name=name, args=(Op(name=Operator.ABS, args=(inner,)), limit)):
                    parts = [
                        Constraint(item.scopes, make_op(name, x, limit)) for x in (inner, make_op(Operator.NEG, inner))
                    ]
            bounds += [part for part in parts if part.is_affine_in(self.variable)]
        return bounds

    @cached_property
    def repairable_constraints(self) -> list[Constraint]:
        """The constraints that decoding satisfies directly: pointwise ones of a map, affine ones of a scalar."""
        if is_choice(self.variable):
            return [item for item in self.constraints if item.is_pointwise_in(self.variable)]
        is_scalar = self.variable.sort is REAL and not self.variable.params
        return [item for item in self.constraints if is_scalar and item.is_affine_in(self.variable)]


@dataclass(frozen=True)
class SearchPlan:
    variables: tuple[VariablePlan, ...]  # in decoding order
    goal: Term  # the conclusion, less any antecedents that became constraints
    goal_value: bool  # the truth value of `goal` in a witness


class OrderVariant(Enum):
    """Which variables repair a constraint that several share."""

    DEFAULT = auto()  # scalars take tight values, and tables follow the rewards
    SCALARS_FIRST = auto()  # a scalar with a constant upper bound comes first, and tables are clipped to it
    REWARDS_LAST = auto()  # rewards repair the equalities that they share with distributions and tables


@lru_cache(maxsize=64)
def build_search_plan(statement: Statement, variant: OrderVariant = OrderVariant.DEFAULT) -> SearchPlan:
    formulas, goal = list(statement.premises), statement.conclusion
    while isinstance(goal, Op) and goal.name is Operator.IMPLIES and not statement.existential:
        formulas.append(goal.args[0])
        goal = goal.args[1]
    formulas += [s.condition for s in statement.symbols if s.role not in (*KERNEL_ROLES, Role.PARTITION)]
    plans = {variable: VariablePlan(variable) for variable in statement.variables}
    for plan in plans.values():
        if plan.variable.role in KERNEL_ROLES or plan.variable.sort is BOOL:
            plan.low, plan.high = 0, 1
    constraints = [item for formula in formulas for item in iter_constraints(formula) if not _absorb_bound(item, plans)]
    if statement.existential:  # the comparisons among its conjuncts can be repaired like premises
        constraints += [item for item in iter_constraints(goal) if item.relation and not _absorb_bound(item, plans)]
    order = _order_variables(plans, constraints, variant)
    for item in constraints:
        plans[max(item.variables, key=order.index, default=order[0])].constraints.append(item)
    return SearchPlan(tuple(plans[variable] for variable in order), goal, statement.existential)


def _absorb_bound(constraint: Constraint, plans: dict[Symbol, VariablePlan]) -> bool:
    """Store a constant bound or integrality condition on all entries of a variable. Return whether that enforces it."""
    calls = [side for side in constraint.formula.children if isinstance(side, Call) and side.symbol.is_variable]
    if not constraint.relation or len(calls) != 1:
        return False
    call, plan = calls[0], plans[calls[0].symbol]
    domain_guards = {call.symbol.instantiate_domain(*call.args), TRUE}
    if len({arg for arg in call.args if isinstance(arg, Var)}) < len(call.args) or not all(
        isinstance(item, Var) or item in domain_guards for item in constraint.scopes
    ):
        return False
    left, right = constraint.formula.children
    other, margin = right if left is call else left, STRICT_MARGIN * (constraint.relation is Operator.LT)
    if constraint.relation is Operator.EQ and other in (make_op(Operator.FLOOR, call), make_op(Operator.CEIL, call)):
        plan.is_integer = True
        return True
    if not isinstance(other, Const):
        return False
    value = to_float(other.value)
    margin *= min(1, 10 * abs(value) or 1)
    if right is call or constraint.relation is Operator.EQ:
        plan.low = max(plan.low, value + margin)
    if left is call or constraint.relation is Operator.EQ:
        plan.high = min(plan.high, value - margin)
    plan.exact_bounds.append(constraint)
    return call.symbol.role not in KERNEL_ROLES  # normalizing a row can move it out of its box


def _order_variables(
    plans: dict[Symbol, VariablePlan], constraints: list[Constraint], variant: OrderVariant
) -> list[Symbol]:
    """Put last the variables that can repair a constraint, subject to the dependencies of domains and supports."""

    rewards_last = variant is OrderVariant.REWARDS_LAST

    def get_priority(variable: Symbol) -> float:
        own = [item for item in constraints if variable in item.variables]
        if variable.role in _ROLE_ORDER:
            is_discrete = any(item.relation and not item.is_continuous for item in own)
            is_first = (is_discrete and variable.role is Role.TRANSITION) or _is_read_through_map(variable, own)
            rank = _ROLE_ORDER.index(variable.role) - 0.1 * is_first  # its peers are fitted to it
            return 7.5 if rewards_last and variable.role is Role.REWARD else rank
        if is_number(variable):
            if variant is OrderVariant.SCALARS_FIRST and np.isfinite(plans[variable].high):
                return 2.5
            if any(item.relation is Operator.EQ and (item.scopes or not item.is_affine_in(variable)) for item in own):
                return 2.5
            return 11 - plans[variable].is_integer if any(item.is_affine_in(variable) for item in own) else 2.5
        if is_choice(variable):
            pointwise = [item for item in own if item.is_pointwise_in(variable)]
            is_selected = any(
                len(item.variables) > 2
                and (item.relation is not Operator.EQ or any(map(is_sequence, item.formula.symbols)))
                for item in pointwise
            )
            return 8 if is_selected else 2.7
        if variable.sort is not REAL:
            return 2.6
        has_equality = any(item.relation is Operator.EQ for item in own)
        return (9 if has_equality and not rewards_last else 6) + (variable.role is Role.TABLE) / 2

    pending, order = sorted(plans, key=get_priority), list[Symbol]()
    while pending:
        ready = (v for v in pending if _collect_decoding_inputs(v).isdisjoint(set(pending) - {v}))
        order.append(next(ready, min(pending, key=lambda variable: variable.serial)))
        pending.remove(order[-1])
    return order


def _is_read_through_map(variable: Symbol, constraints: list[Constraint]) -> bool:
    """Whether a comparison indexes `variable` by another variable's value, so that its rows may share one entry."""
    terms = (term for item in constraints if item.relation for term in iter_subterms(item.formula))
    calls = (term for term in terms if isinstance(term, Call) and term.symbol is variable)
    return any(isinstance(arg, Call) and arg.symbol.is_variable for call in calls for arg in call.args)


@lru_cache(maxsize=1024)
def _collect_decoding_inputs(variable: Symbol) -> frozenset[Symbol]:
    support = variable.support.body if variable.support else TRUE
    items = (variable.domain, support, variable.sort, *(param.sort for param in variable.params))
    return frozenset().union(*map(collect_required_variables, items))
