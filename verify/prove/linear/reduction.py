"""Conditional rewriting of monomials: definitions, Kronecker deltas, total weights and equations between elements."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import permutations
from typing import NamedTuple

from verify.core.proof import laws
from verify.core.proof.kernel import Fact
from verify.core.terms.constructors import ONE_TERM, ZERO_TERM, list_conjuncts, make_conjunction, make_op
from verify.core.terms.terms import KERNEL_ROLES, TRUE, BinderKind, Call, Op, Operator, Symbol, Term, Var
from verify.logic.dependencies import unfold_definition
from verify.prove.context import split_implication
from verify.prove.linear.builders import (
    get_head,
    get_indicator_test,
    is_element_equation,
    iter_unbound_subterms,
    make_add,
    make_eq,
    make_indicator,
    make_mul,
    make_nonzero,
    make_not,
    make_product,
    make_sub,
    make_summation,
    match_term,
    replace_subterm,
)
from verify.prove.linear.clauses import Clause
from verify.prove.linear.expansion import Expander
from verify.prove.linear.first_order import FirstOrderSolver
from verify.prove.linear.marginals import MarginalRules
from verify.prove.linear.monomials import Monomial, MonomialTable
from verify.prove.linear.scalars import Coefficient, CoefficientField
from verify.prove.linear.summation import SumRules
from verify.prove.linear_forms import is_binder

type Form = dict[Monomial, Coefficient]

MAX_REDUCTION_DEPTH = 60


class Reduction(NamedTuple):
    """The sum over `context` of `old` equals that of `new`, by `condition` and the facts that `justify` returns."""

    context: Monomial
    old: Term
    new: Term
    condition: Term = TRUE
    justify: Callable[[], Iterable[Fact | None]] = tuple


@dataclass(eq=False)
class Scope:
    """Hypotheses about free variables, with the reductions that are valid under them."""

    hypotheses: tuple[Term, ...] = ()
    reductions: dict[Monomial, Reduction | None] = field(default_factory=dict)
    forms: dict[Monomial, Form] = field(default_factory=dict)
    heights: dict[Monomial, int] = field(default_factory=dict)  # the longest chain of reductions from each monomial


class Reducer:
    """Computes normal forms, and records each reduction for the replay in the kernel."""

    def __init__(self, rules: SumRules, solver: FirstOrderSolver, coefficients: CoefficientField) -> None:
        self.rules, self.solver, self.field = rules, solver, coefficients
        self.table = MonomialTable(rules.get_variable)
        self.expander = Expander(rules, self.table, coefficients)
        self.marginals = MarginalRules(self.table)
        self.opaque_symbols: set[Symbol] = set()
        self.restricted_weights: set[object] = set()  # symbols of which a clause says where they are 0
        self.sections: list[tuple[Term, Var]] = []  # (f(..., g(y)), y) for each right inverse g of f
        self._rewrites: dict[object, list[tuple[Term, Term, Clause]]] = {}
        self._point_equations: list[tuple[Var, Term, Clause]] = []  # x = t, for each x that meets the guards
        self._coarse_heads: set[object] = set()  # of functions that a clause makes equal on different arguments

    def add_equation(self, clause: Clause) -> None:
        """Use a clause that equates two elements as a rewrite rule, from the larger side to the smaller."""
        for variable, value in permutations(clause.literal.children):
            if isinstance(variable, Var) and variable not in value.free_variables and clause.guards:
                self._point_equations.append((variable, value, clause))
        right, left = sorted(clause.literal.children, key=_get_order_key)
        if isinstance(left, Var) or (left.children and is_binder(left.children[0], BinderKind.MAP)):
            return
        if not all(variable in left.free_variables for variable in clause.variables):
            self._coarse_heads.add(get_head(left))
            return
        self._rewrites.setdefault(get_head(left), []).append((left, right, clause))
        if isinstance(right, Var) and isinstance(left, Call) and not isinstance(left.args[-1], Var):
            self.sections.append((left, right))

    def list_support(self, factors: Iterable[Term], goal: Term | None = None) -> tuple[Term, ...]:
        """Return what holds if no weight in `factors` is 0; with `goal`, only the formulas that may bear on it."""
        formulas = dict.fromkeys(
            get_indicator_test(factor) or make_nonzero(factor)
            for factor in factors
            if get_indicator_test(factor) or get_head(factor) in self.restricted_weights
        )
        if goal is None:
            return tuple(formulas)
        adjacent = [formula for formula in formulas if not formula.free_variables.isdisjoint(goal.free_variables)]
        linked = frozenset().union(*(formula.free_variables for formula in adjacent))
        return tuple(formula for formula in formulas if formula.free_variables <= linked)

    def is_implied(self, goal: Term, factors: Sequence[Term], scope: Scope) -> bool:
        return all(
            self.solver.is_implied(part, (*scope.hypotheses, *self.list_support(factors, part)))
            for part in list_conjuncts(goal)
        )

    def to_form(self, combination: Iterable[tuple[Term, Monomial]]) -> Form:
        return self.add_summands(
            (monomial, self.field.to_element(coefficient)) for coefficient, monomial in combination
        )

    @staticmethod
    def add_summands[Key](summands: Iterable[tuple[Key, Coefficient]]) -> dict[Key, Coefficient]:
        form: dict[Key, Coefficient] = {}
        for key, coefficient in summands:
            form[key] = form[key] + coefficient if key in form else coefficient
        return {key: coefficient for key, coefficient in form.items() if coefficient}

    def normalize_term(self, term: Term, scope: Scope) -> Form:
        return self.normalize_form(self.to_form(self.expander.expand_term(term)), scope)

    def normalize_form(self, form: Form, scope: Scope, depth: int = 0) -> Form:
        return self.add_summands(
            (reduced, self.field.multiply_elements(coefficient, factor))
            for monomial, coefficient in form.items()
            for reduced, factor in self.normalize_monomial(monomial, scope, depth).items()
        )

    def normalize_monomial(self, monomial: Monomial, scope: Scope, depth: int = 0) -> Form:
        if monomial not in scope.forms:
            candidates = self._iter_reductions(self.table.open_monomial(monomial), scope)
            valid = (step for step in candidates if self.is_implied(step.condition, step.context.factors, scope))
            reduction = next(valid, None) if depth < MAX_REDUCTION_DEPTH else None
            if reduction is None:
                form, height = {monomial: self.field.one}, 0
            else:
                replacement = self.compute_replacement(reduction)
                form = self.normalize_form(replacement, scope, depth + 1)
                height = 1 + max((scope.heights[other] for other in replacement), default=0)
            if monomial not in scope.forms:  # otherwise a cycle of rewrite rules has already fixed it
                scope.reductions[monomial], scope.forms[monomial], scope.heights[monomial] = reduction, form, height
        return scope.forms[monomial]

    def compute_replacement(self, reduction: Reduction) -> Form:
        expansion = self.expander.expand_term(reduction.new)
        return self.to_form((c, self.table.multiply_monomials(reduction.context, m)) for c, m in expansion)

    def _iter_reductions(self, monomial: Monomial, scope: Scope) -> Iterator[Reduction]:
        variables, factors = monomial
        contexts = [Monomial(variables, factors[:i] + factors[i + 1 :]) for i in range(len(factors))]
        for factor, context in zip(factors, contexts, strict=True):
            for element in self.table.list_elements(factor):
                for simpler in self._iter_simpler_elements(element, monomial, scope):
                    yield Reduction(
                        context, factor, replace_subterm(factor, element, simpler), make_eq(element, simpler)
                    )
        for factor, context in zip(factors, contexts, strict=True):
            if (test := get_indicator_test(factor)) is not None:
                yield from self._iter_indicator_reductions(factor, test, context)
        for factor, context in zip(factors, contexts, strict=True):
            if isinstance(factor, Call) and factor.symbol.is_variable and factor.args and factor.args[-1] in variables:
                variable = factor.args[-1]
                if not any(variable in other.free_variables for other in (*context.factors, *factor.args[:-1])):
                    assert isinstance(variable, Var)
                    total = make_summation([variable], factor)
                    remaining = Monomial(tuple(x for x in variables if x is not variable), context.factors)
                    yield Reduction(remaining, total, ONE_TERM, make_eq(total, ONE_TERM))
        for factor, context in zip(factors, contexts, strict=True):
            yield from self._iter_unfoldings(factor, context)
        yield from self._iter_cancellations(monomial)
        for context, total, marginal in self.marginals.iter_rewrites(monomial):
            yield Reduction(context, total, marginal, make_eq(total, marginal))
        yield from self._iter_support_reductions(monomial, contexts)
        for factor, context in zip(factors, contexts, strict=True):
            if (test := get_indicator_test(factor)) is not None:
                yield Reduction(context, factor, ONE_TERM, test)
                yield Reduction(context, factor, ZERO_TERM, make_not(test))

    def _iter_simpler_elements(self, element: Term, monomial: Monomial, scope: Scope) -> Iterator[Term]:
        """Yield candidates for `element`; the caller checks each equation."""
        if get_head(element) is Operator.APPLY and is_binder(mapping := element.children[0], BinderKind.MAP):
            yield mapping.instantiate_body(element.children[1])[1]
        if get_head(element) is Operator.ITE:
            yield from element.children[1:]
        for left, right, clause in self._rewrites.get(get_head(element), ()):
            if (binding := match_term(left, element, frozenset(clause.variables), {})) is not None:
                yield self.table.substitute_variables(right, binding)
        if element in monomial.variables:
            yield from self._iter_support_points(element, monomial)
        for equation in filter(is_element_equation, scope.hypotheses):
            right, left = sorted(equation.children, key=_get_order_key)
            if left is element and left is not right:
                yield right
        if get_head(element) in self._coarse_heads and element.children:
            *leading, argument = element.children
            terms = (*monomial.factors, *scope.hypotheses)
            others = dict.fromkeys(other for term in terms for other in self.table.list_elements(term))

            def get_key(term: Term) -> tuple[object, ...]:
                return not term.free_variables.isdisjoint(monomial.variables), *_get_order_key(term)

            for other in sorted(others, key=get_key):
                if other.sort is argument.sort and get_key(other) < get_key(argument) and not get_key(other)[0]:
                    yield element.replace_children((*leading, other))

    def _iter_support_points(self, element: Term, monomial: Monomial) -> Iterator[Term]:
        """Yield candidates for the only value of the summed `element` that has weight."""
        for variable, value, clause in self._point_equations:
            if variable.sort is not element.sort:
                continue
            patterns = [part for guard in clause.guards for part in iter_unbound_subterms(guard)]
            variables, start = frozenset(clause.variables), {variable: element}
            bindings = (match_term(p, factor, variables, start) for p in patterns for factor in monomial.factors)
            for binding in filter(None, bindings) if value.free_variables else [start]:
                point = self.table.substitute_variables(value, binding)
                if value.free_variables <= binding.keys() and element not in point.free_variables:
                    yield point

    def _iter_indicator_reductions(self, factor: Term, test: Term, context: Monomial) -> Iterator[Reduction]:
        if get_head(test) is Operator.AND:
            first, rest = make_indicator(test.children[0]), make_indicator(make_conjunction(test.children[1:]))
            yield Reduction(
                context, factor, make_mul(first, rest), TRUE, partial(self._list_indicator_facts, first, rest)
            )
        if not is_element_equation(test):
            return
        left, right = test.children
        if left is right:
            yield Reduction(context, factor, ONE_TERM)
        for variable, value in ((left, right), (right, left)):
            if isinstance(variable, Var) and variable in context.variables and variable not in value.free_variables:
                inner = [factor, *(other for other in context.factors if variable in other.free_variables)]
                outer = tuple(other for other in context.factors if variable not in other.free_variables)
                yield Reduction(
                    Monomial(tuple(x for x in context.variables if x is not variable), outer),
                    make_summation([variable], make_product(inner)),
                    self.table.substitute_variables(make_product(inner), {variable: value}),
                    TRUE,
                    partial(self._list_delta_facts, variable, value, inner),
                )
        is_left_summed, is_right_summed = (
            not side.free_variables.isdisjoint(context.variables) for side in (left, right)
        )
        if not is_left_summed and (is_right_summed or _get_order_key(left) < _get_order_key(right)):
            yield Reduction(context, factor, make_indicator(make_eq(right, left)))

    def _iter_unfoldings(self, factor: Term, context: Monomial) -> Iterator[Reduction]:
        match factor:
            case Call(symbol=symbol) if symbol not in self.opaque_symbols and (body := unfold_definition(factor)):
                domain = symbol.instantiate_domain(*factor.args)
                yield Reduction(context, factor, body, domain, lambda: [self.rules.context.get_definition(factor)])
            case Op(name=Operator.ITE, args=(test, if_true, if_false)) if get_indicator_test(factor) is None:
                cases = (if_true, make_indicator(test)), (if_false, make_indicator(make_not(test)))
                new = make_add(*(make_mul(*case) for case in cases))
                yield Reduction(
                    context, factor, new, TRUE, lambda: [f for c in cases for f in self._list_indicator_facts(*c)]
                )
            case Op(name=Operator.DIV, args=(dividend, divisor)) if dividend is not ONE_TERM:
                new = make_mul(dividend, make_op(Operator.DIV, ONE_TERM, divisor))
                condition = TRUE if self.field.is_coefficient(divisor) else make_nonzero(divisor)
                yield Reduction(context, factor, new, condition, partial(self._list_quotient_facts, factor, new))

    def _iter_cancellations(self, monomial: Monomial) -> Iterator[Reduction]:
        """Cancel a factor against its inverse."""
        for inverse in monomial.factors:
            if get_head(inverse) is Operator.DIV and inverse.children[0] is ONE_TERM:
                divisor, rest = inverse.children[1], list(monomial.factors)
                if divisor in rest:
                    rest.remove(divisor)
                    rest.remove(inverse)
                    law = self.rules.context.instantiate_law(laws.quotient, x=ONE_TERM, y=divisor)
                    context, old = Monomial(monomial.variables, tuple(rest)), make_mul(divisor, inverse)
                    yield Reduction(context, old, ONE_TERM, make_nonzero(divisor), [law].copy)

    def _iter_support_reductions(self, monomial: Monomial, contexts: Sequence[Monomial]) -> Iterator[Reduction]:
        """Use that a block's weight is 0 outside the block."""
        for (i, weight), (j, other) in permutations(enumerate(monomial.factors), 2):
            if (equation := get_support_equation(weight)) is None:
                continue
            label, block = equation.children
            if label in self.table.list_elements(other) and label not in self.table.list_elements(block):
                yield Reduction(contexts[j], other, replace_subterm(other, label, block), equation)
            test = get_indicator_test(other)
            if label is block and test is not None and is_element_equation(test) and label in test.children:
                moved = replace_subterm(weight, label, test.children[test.children[0] is label])
                rest = tuple(factor for k, factor in enumerate(monomial.factors) if k not in (i, j))
                condition = make_op(Operator.OR, test, make_eq(moved, ZERO_TERM))
                justify = partial(self._list_indicator_facts, weight, other)
                yield Reduction(Monomial(monomial.variables, rest), make_mul(weight, other), moved, condition, justify)

    def _list_indicator_facts(self, value: Term, indicator: Term) -> list[Fact | None]:
        """Give that `value` times `indicator` is `value` or 0."""
        complement = make_sub(indicator, ONE_TERM)
        identity = self.rules.derive_identities(
            (make_mul(value, indicator), make_add(value, make_mul(value, complement)))
        )
        return [
            identity,
            *self.rules.list_sign_rules([value, indicator]),
            *self.rules.list_sign_rules([value, complement]),
        ]

    def _list_delta_facts(self, variable: Var, value: Term, factors: list[Term]) -> list[Fact]:
        rules = self.rules
        law = rules.context.instantiate_law(laws.single_term, variable, G=TRUE, f=make_product(factors), y=value)
        premise = split_implication(law)[0]
        assert is_binder(premise, BinderKind.FORALL)
        pointwise = rules.derive_linearly(premise.instantiate_body(variable)[1], rules.list_sign_rules(factors)[:1])
        return [law, rules.kernel.introduce_forall(pointwise, variable)]

    def _list_quotient_facts(self, quotient: Term, product: Term) -> list[Fact | None]:
        """Give that `quotient`, x / y, equals `product`, x · (1 / y), if y is not 0."""
        rules, (dividend, divisor), inverse = self.rules, quotient.children, product.children[1]
        unit_error, difference = make_sub(make_mul(divisor, inverse), ONE_TERM), make_sub(quotient, product)
        expanded = make_sub(make_sub(make_mul(divisor, quotient), dividend), make_mul(dividend, unit_error))
        return [
            self.field.derive_nonzero(divisor) if self.field.is_coefficient(divisor) else None,
            *(rules.context.instantiate_law(laws.quotient, x=x, y=divisor) for x in (dividend, ONE_TERM)),
            rules.derive_identities((make_mul(divisor, difference), expanded)),
            *rules.list_sign_rules([divisor, difference]),
            *rules.list_sign_rules([dividend, unit_error]),
        ]


def get_support_equation(weight: Term) -> Term | None:
    """Return the equation between elements that holds wherever `weight` is not 0, if it has one."""
    if isinstance(weight, Call) and weight.symbol.role in KERNEL_ROLES and weight.symbol.support:
        return equation if is_element_equation(equation := weight.symbol.support(*weight.args)) else None
    return None


def _get_order_key(element: Term) -> tuple[int, int, list[int]]:
    """Order elements by size, then by the age of their symbols and variables."""
    newest = max((symbol.serial for symbol in element.symbols), default=0)
    return element.size, newest, sorted(variable.serial for variable in element.free_variables)
