"""Everything that the linear tactic derives from a list of facts before it looks at a goal."""

from collections.abc import Iterator, Sequence

from verify.core.terms.constructors import ONE_TERM
from verify.core.terms.statement import collect_transitive_dependencies
from verify.core.terms.terms import (
    KERNEL_ROLES,
    REAL,
    Call,
    Op,
    Operator,
    Role,
    Symbol,
    Term,
    iter_subterms,
)
from verify.prove.linear.builders import (
    get_head,
    make_lt,
)
from verify.prove.linear.clauses import Clause
from verify.prove.linear.first_order import FirstOrderSolver
from verify.prove.linear.library import Library, is_distance
from verify.prove.linear.reduction import Reducer
from verify.prove.linear.relations import iter_relation_templates
from verify.prove.linear.scalars import CoefficientField
from verify.prove.linear.search import CertificateSearch
from verify.prove.linear.summation import SumRules
from verify.prove.linear.tasks import Budget, Task
from verify.prove.linear.templates import FunctionSet, Template
from verify.prove.linear.theory import Theory
from verify.prove.linear_forms import is_scalar


class Analysis:
    """The solver, the clauses and the templates for one task."""

    def __init__(self, rules: SumRules, task: Task, budget: Budget) -> None:
        goal, facts = task.goal, task.facts
        self.rules, pending = rules, list[Clause]()
        self.solver = FirstOrderSolver(rules, pending.append)
        for fact in facts:
            self.solver.add_fact(fact)
        formulas = [goal, *(fact.formula for fact in facts)]
        parameters = _select_parameters(formulas)
        symbols = {parameter.symbol for parameter in parameters}
        scalar_facts = [
            rules.derive_linearly(clause.formula, clause.facts)
            for clause in pending
            if is_scalar(clause.formula) and clause.formula.symbols <= symbols and not clause.variables
        ]
        self.reducer = Reducer(
            rules, self.solver, CoefficientField(rules, parameters, scalar_facts, list(_iter_sample_hints(pending)))
        )
        self.reducer.opaque_symbols.update(task.worst_cases)
        self.theory = Theory(self.reducer, pending)
        self.functions = FunctionSet(formulas, rules.get_point)
        self.search = CertificateSearch(self.theory, budget)
        self.library = Library(self.theory, self.functions, self.search)
        if task.use_library:
            self.library.add_lemmas(formulas, list(pending))

    def list_templates(self, tier: int) -> list[Template]:
        """Return the templates to activate in `tier`."""
        templates = [*self.library.range_templates, *self.functions.list_templates(tier)]
        if tier > 0:
            templates += iter_relation_templates(self.reducer, list(self.functions.unary.values()))
        return templates


def _iter_sample_hints(clauses: Sequence[Clause]) -> Iterator[Term]:
    """Yield 1 < C for each bound p ≤ C·q by a distribution q. At a smaller C, the facts would be contradictory."""
    for clause in clauses:
        match clause.literal:
            case Op(name=Operator.LE, args=(_, Op(name=Operator.MUL, args=(scale, Call(symbol=weight))))):
                if weight.role in KERNEL_ROLES and is_scalar(scale):
                    yield make_lt(ONE_TERM, scale)


def _select_parameters(formulas: Sequence[Term]) -> list[Call]:
    """Return the numbers that must be coefficients. The others occur linearly, so they can be unknowns."""
    symbols = collect_transitive_dependencies(symbol for formula in formulas for symbol in formula.symbols)
    numbers = [symbol for symbol in symbols if symbol.sort is REAL and symbol.is_variable and not symbol.params]
    selected: set[Symbol] = {symbol for symbol in numbers if symbol.role is Role.DISCOUNT}
    is_strict = any(get_head(part) is Operator.LT for part in iter_subterms(formulas[0]))
    for formula in (*formulas, *(symbol.equation for symbol in symbols if symbol.equation is not None)):
        for part in iter_subterms(formula):
            match part:
                case Op(name=Operator.DIV, args=(_, divisor)):
                    selected |= divisor.symbols
                case Op(name=Operator.MUL, args=args) if not is_scalar(part):
                    selected |= {symbol for arg in args if is_scalar(arg) for symbol in arg.symbols}
                case Op(name=Operator.MUL, args=(left, right)) if not any(
                    side.symbols <= selected for side in (left, right)
                ):
                    selected |= min(left.symbols, right.symbols, key=len)
                case Op(name=Operator.ABS | Operator.MAX | Operator.MIN | Operator.POW) if is_scalar(part):
                    selected |= part.symbols
                case Op(name=Operator.LE | Operator.LT, args=(left, bound)) if is_distance(left):
                    selected |= bound.symbols
    return [Call(symbol, (), REAL) for symbol in numbers if is_strict or symbol in selected]
