"""The terms whose maxima may serve as intermediate bounds: the statement's functions and their differences."""

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations, permutations, product
from typing import NamedTuple

from verify.core.terms.constructors import ZERO_TERM, is_finite, list_conjuncts, make_binder, make_call, make_forall
from verify.core.terms.statement import collect_transitive_dependencies
from verify.core.terms.terms import (
    REAL,
    TRUE,
    BaseSort,
    BinderKind,
    Call,
    Operator,
    Role,
    Sort,
    Symbol,
    Term,
    Var,
    iter_subterms,
    substitute_variables,
)
from verify.logic.dependencies import unfold_definition
from verify.prove.linear.builders import (
    get_head,
    get_indicator_test,
    is_element_equation,
    make_add,
    make_eq,
    make_indicator,
    make_le,
    make_mul,
    make_neg,
    make_sub,
    sort_variables,
)
from verify.prove.linear_forms import is_binder, is_recursive

type PointFactory = Callable[[Sort, int], Var]  # the generic variable of a sort with a given index

MAX_TEMPLATES = 40  # per tier, before both signs are taken
MAX_LABEL_DEPTH = 2


class Template(NamedTuple):
    """A term over `variables`, considered where `guards` hold."""

    variables: tuple[Var, ...]
    guards: tuple[Term, ...]
    term: Term

    def negate_term(self) -> Template:
        return self._replace(term=make_neg(self.term))


class FunctionSet:
    """The real functions of states, blocks and pairs that `formulas` mention, at generic points."""

    def __init__(self, formulas: Sequence[Term], get_point: PointFactory) -> None:
        self._get_point = get_point
        self.unary: dict[Term, Template] = {}
        self.on_pairs: dict[Term, Template] = {}
        self.resolvents: dict[tuple[Symbol, tuple[Term, ...]], None] = {}  # occupancies, with their policies
        symbols = collect_transitive_dependencies(symbol for formula in formulas for symbol in formula.symbols)
        self.labels = [symbol for symbol in symbols if _is_label(symbol)]
        self._visited: set[object] = set()
        for formula in formulas:
            self._collect_functions(formula)
        self.scaled_values = [function for function in self.unary.values() if _is_scaled_by_table(function.term)]

    def _collect_functions(self, term: Term, is_own_equation: bool = False) -> None:
        for part in iter_subterms(term):
            if (
                is_binder(part, BinderKind.MAX, BinderKind.MIN)
                and len(part.free_variables) == 1
                and not is_own_equation
            ):
                [variable] = part.free_variables
                if any(
                    symbol.role is Role.TABLE and symbol.is_variable and len(symbol.params) == 2
                    for symbol in part.symbols
                ):
                    self._add_function(substitute_variables(part, {variable: self._get_point(variable.sort, 0)}))
            elif (
                isinstance(part, Call)
                and (key := (part.symbol, *map(_get_closed_policy, part.args))) not in self._visited
            ):
                self._visited.add(key)
                self._add_call(part)
                if part.symbol.equation is not None:
                    self._collect_functions(part.symbol.instantiate_equation(*part.args), part.symbol.is_recursive)

    def _add_call(self, call: Call) -> None:
        symbol = call.symbol
        policies = tuple(arg for arg in call.args if not isinstance(arg.sort, BaseSort))
        if (
            call.sort is not REAL
            or len(policies) == len(call.args)
            or any(policy.free_variables for policy in policies)
        ):
            return
        if _is_resolvent(symbol):
            self.resolvents[symbol, call.args[:-2]] = None
        elif is_recursive(call) or (symbol.is_variable and symbol.role is Role.TABLE):
            is_fixed = [
                not isinstance(arg.sort, BaseSort) or (arg.sort.kind == "task" and not arg.free_variables)
                for arg in call.args
            ]
            args = [
                arg if fixed else self._get_point(arg.sort, 0) for arg, fixed in zip(call.args, is_fixed, strict=True)
            ]
            points = [arg for arg in args if isinstance(arg, Var) and arg.sort.kind != "task"]
            is_pair = [point.sort.kind for point in points[1:]] == ["action"]
            if is_pair or (len(points) == 1 and unfold_definition(call) is None):
                domain = [part for part in list_conjuncts(symbol.instantiate_domain(*args)) if part.free_variables]
                self._add_function(make_call(symbol, *args), tuple(domain), is_pair)

    def _add_function(self, term: Term, guards: tuple[Term, ...] = (), is_pair: bool = False) -> None:
        (self.on_pairs if is_pair else self.unary)[term] = Template(sort_variables(term.free_variables), guards, term)

    def list_on_sort(self, sort: Sort) -> list[Template]:
        """Return the unary functions on `sort`, including those that labels pull back to it."""
        return [
            f for f in self._list_composed(self.unary) if f.variables == (self._get_point(sort, 0),) and not f.guards
        ]

    def add_block_extrema(self, sort: Sort) -> None:
        """If no function is defined on the blocks `sort`, add each state function's maximum over a block."""
        if self.list_on_sort(sort):
            return
        for label in (label for label in self.labels if label.sort is sort and label.role is Role.PARTITION):
            member = self._get_point(label.params[0].sort, 0)
            for function in self.list_on_sort(member.sort):
                if not _is_composed_with(function.term, label):
                    guard = make_eq(make_call(label, member), self._get_point(sort, 0))
                    self._add_function(make_binder(BinderKind.MAX, member, guard, function.term))

    def _list_composed(self, functions: dict[Term, Template]) -> list[Template]:
        result = level = list(functions.values())
        for _ in range(MAX_LABEL_DEPTH):
            composed = []
            for function, label in product(level, self.labels):
                if (point := self._get_point(label.sort, 0)) in function.variables:
                    binding = {point: make_call(label, self._get_point(label.params[0].sort, 0))}
                    term, *guards = (substitute_variables(part, binding) for part in (function.term, *function.guards))
                    composed.append(Template(sort_variables(term.free_variables), tuple(guards), term))
            result, level = [*result, *composed], composed
        return result

    def list_templates(self, tier: int) -> list[Template]:
        """Return, with both signs, the values and their differences (tier 0), or the rarer combinations (tier 1)."""
        templates = list(dict.fromkeys(self._iter_differences() if tier == 0 else self._iter_combinations()))
        return [signed for template in templates[:MAX_TEMPLATES] for signed in (template, template.negate_term())]

    def _iter_differences(self) -> Iterator[Template]:
        yield from _iter_pairwise_differences(self._list_composed(self.unary))
        yield from (function for function in self.unary.values() if is_recursive(function.term))

    def _iter_combinations(self) -> Iterator[Template]:
        functions = self._list_composed(self.unary)
        tables = [function for function in functions if not is_recursive(function.term)]
        recursive = [function for function in functions if is_recursive(function.term)]
        for difference, table in product(_iter_pairwise_differences(recursive), tables):
            if difference.variables == table.variables:
                yield from (
                    difference._replace(term=combine(difference.term, table.term)) for combine in (make_add, make_sub)
                )
        if any(isinstance(term, Call) and unfold_definition(term) is None for term in self.on_pairs):
            yield from _iter_pairwise_differences(self._list_composed(self.on_pairs))
        for function, label in product(recursive, self.labels):
            point, other = (self._get_point(label.params[0].sort, index) for index in range(2))
            is_partition = label.role is Role.PARTITION
            if is_partition and function.variables == (point,) and not _is_composed_with(function.term, label):
                guard = make_eq(make_call(label, other), make_call(label, point))
                yield Template(
                    (point, other),
                    (guard,),
                    make_sub(function.term, substitute_variables(function.term, {point: other})),
                )


def _iter_pairwise_differences(functions: Sequence[Template]) -> Iterator[Template]:
    for left, right in combinations(functions, 2):
        points = [
            [variable for variable in function.variables if variable.sort.kind != "task"] for function in (left, right)
        ]
        if points[0] == points[1] and (is_recursive(left.term) or is_recursive(right.term)):
            variables = sort_variables({*left.variables, *right.variables})
            yield Template(
                variables, tuple(dict.fromkeys([*left.guards, *right.guards])), make_sub(left.term, right.term)
            )


def _is_composed_with(term: Term, label: Symbol) -> bool:
    """Return whether `label` occurs in `term` other than in a policy, so that `term` is a function of the label."""
    parts = [arg for arg in term.args if isinstance(arg.sort, BaseSort)] if isinstance(term, Call) else [term]
    return any(label in part.symbols for part in parts)


def _get_closed_policy(argument: Term) -> Term | None:
    is_index = not isinstance(argument.sort, BaseSort) or argument.sort.kind == "task"
    return argument if is_index and not argument.free_variables else None


def _is_label(symbol: Symbol) -> bool:
    """Return whether `symbol` is a variable that maps the states of one MDP to those of another."""
    is_map = len(symbol.params) == 1 and is_finite(symbol.sort) and symbol.sort is not symbol.params[0].sort
    return is_map and symbol.is_variable and symbol.sort.kind != "action" and symbol.params[0].sort.kind != "action"


def _is_scaled_by_table(value: Term) -> bool:
    """Return whether the equation of `value` multiplies it by a table, such as a discount that depends on the state."""
    if not (isinstance(value, Call) and value.symbol.is_recursive):
        return False
    parts = iter_subterms(value.symbol.instantiate_equation(*value.args))
    return any(
        value.symbol in scaled.symbols
        and not is_recursive(factor)
        and any(s.role is Role.TABLE and s.is_variable and s.params and s.sort is REAL for s in factor.symbols)
        for part in parts
        if get_head(part) is Operator.MUL
        for factor, scaled in permutations(part.children)
    )


def _is_resolvent(symbol: Symbol) -> bool:
    """Return whether `symbol` solves K(t, s) = c·[s = t] + Σ A(s, u) K(t, u), as an occupancy does."""
    if not symbol.is_recursive or len(symbol.params) < 2 or symbol.equation is None:
        return False
    tests = filter(None, map(get_indicator_test, iter_subterms(symbol.equation)))
    return any(is_element_equation(test) and set(test.children) == set(symbol.params[-2:]) for test in tests)


def list_resolvent_lemmas(symbol: Symbol, leading: tuple[Term, ...]) -> list[Term]:
    """Return that an occupancy is non-negative, and its flow equation K(t, s) = c·[s = t] + Σ K(u, s) A(u, t)."""
    target, start, middle = (Var(symbol.params[-1].sort) for _ in range(3))
    free = sort_variables({variable for argument in leading for variable in argument.free_variables})

    def replace_calls(term: Term, replace: Callable[[Term], Term]) -> Term:
        if isinstance(term, Call) and term.symbol is symbol:
            return replace(term.args[-1])
        return term.replace_children(tuple(replace_calls(child, replace) for child in term.children))

    at_middle = symbol.instantiate_equation(*leading, target, middle)
    step = make_sub(
        replace_calls(at_middle, lambda u: make_indicator(make_eq(u, target))),
        replace_calls(at_middle, lambda _: ZERO_TERM),
    )
    inflow = make_binder(BinderKind.SUM, middle, TRUE, make_mul(make_call(symbol, *leading, middle, start), step))
    source = replace_calls(symbol.instantiate_equation(*leading, target, start), lambda _: ZERO_TERM)
    value = make_call(symbol, *leading, target, start)
    return [
        make_forall([*free, target, start], formula)
        for formula in (make_le(ZERO_TERM, value), make_eq(value, make_add(source, inflow)))
    ]
