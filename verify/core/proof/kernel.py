"""The proof kernel: the only code that creates theorems.

A `Fact` states that its formula follows from its assumptions, for all sizes of the finite sorts and all values of the
symbols and free variables. Defined symbols satisfy their equations, and Skolem functions satisfy their defining
implications. Terms are total in this logic, so a theorem also proves the definedness obligations of its statement.
"""

import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from weakref import WeakSet

lazy import z3

from verify.core.proof.laws import LAWS
from verify.core.proof.smtlib import SmtlibTranslation
from verify.core.proof.substitution import Substitution, get_signature
from verify.core.syntax.claims import Claim
from verify.core.terms.constructors import (
    describe_sort,
    make_binder,
    make_call,
    make_conjunction,
    make_distribution_constraint,
    make_implication,
    make_op,
)
from verify.core.terms.definedness import build_definedness_obligations, build_solvability_condition
from verify.core.terms.programs import analyze_program, make_feasibility_formula, rewrite_subterms
from verify.core.terms.statement import Statement
from verify.core.terms.terms import (
    BOOL,
    PROGRAM_KINDS,
    REAL,
    TRUE,
    BaseSort,
    Binder,
    BinderKind,
    Lambda,
    Op,
    Operator,
    Sort,
    Symbol,
    Term,
    Var,
    list_base_sorts,
)
from verify.errors import LanguageError
lazy from verify.core.proof.z3_solver import SolverStatus, check_satisfiability

LINEAR_LIMIT, NONLINEAR_LIMIT = 2_000_000, 100_000  # in z3's resource units
_MAX_CACHED_SCRIPT_COUNT = 20_000
# `som` expands products. The complete non-linear procedure (`nra`) is disabled because it ignores the resource limit.
_OPTIONS = {"som": True, "som_blowup": 10_000, "arith.nl.nra": False}


class KernelError(LanguageError):
    """An inference rule was applied to arguments that violate its side conditions."""


@dataclass(frozen=True, eq=False)
class ProvedTheorem:
    """A proved statement, with the laws, lemmas and SMT-LIB scripts that its proof uses directly."""

    label: str
    statement: Statement = field(repr=False)
    laws: tuple[str, ...]
    lemmas: tuple[ProvedTheorem, ...]
    scripts: tuple[str, ...] = field(repr=False)  # its own solver steps; each is unsatisfiable
    facts: tuple[Fact, ...] = field(default=(), repr=False)  # for the definedness obligations, then the conclusion


@dataclass(frozen=True, eq=False, repr=False)
class Fact:
    """The sequent `assumptions` ⊢ `formula`, derived from `parents`."""

    formula: Term
    assumptions: frozenset[Term]
    parents: tuple[Fact, ...]
    source: Claim | ProvedTheorem | str | None  # a law, a lemma or a solver's script
    inference: tuple[Any, ...] = ()  # the rule's name and its arguments other than facts, for certificates only


class _SharedSolver(threading.local):
    """One per thread, as a z3 context is not thread-safe."""

    def __init__(self) -> None:
        self.unsatisfiable_scripts: set[str] = set()

    @cached_property
    def context(self) -> Any:
        return z3.Context()


_SHARED_SOLVER = _SharedSolver()
_THEOREMS: WeakSet[ProvedTheorem] = WeakSet()


class Kernel:
    """The inference rules for one statement. Each rule rejects facts that another `Kernel` instance created."""

    def __init__(self, statement: Statement, effort: int = 1, context: Any = None) -> None:
        """`effort` multiplies the resource limit of each solver step. `context` is a z3 context to share."""
        if statement.existential:
            raise KernelError("cannot prove an existential statement: it requires a witness")
        self.statement, self._context, self._effort = statement, context, effort
        self._facts: set[Fact] = set()
        self._definitions: dict[Symbol, tuple[Lambda, Lambda, Term] | None] = {}
        self._freeze_definitions(statement.symbols)
        self._conditions, self._obligations = statement.conditions, tuple(build_definedness_obligations(statement))

    @property
    def obligations(self) -> tuple[tuple[int, Term], ...]:
        """The statement's definedness obligations, in the order that `conclude_theorem` expects."""
        return self._obligations

    @property
    def context(self) -> Any:
        """The z3 context of the queries whose answers depend on the earlier ones."""
        self._context = self._context or z3.Context()
        return self._context

    def assume_formula(self, formula: Term) -> Fact:
        """Derive `formula` under the assumption `formula`."""
        return self._create_fact(("assume",), formula, assumptions=frozenset([formula]))

    def discharge_assumption(self, fact: Fact, assumption: Term) -> Fact:
        """Derive `assumption ⇒ fact.formula`, removing `assumption` from the assumptions."""
        formula = make_op(Operator.IMPLIES, assumption, fact.formula)
        return self._create_fact(
            ("discharge", assumption), formula, [fact], assumptions=fact.assumptions - {assumption}
        )

    def introduce_forall(self, fact: Fact, variable: Var) -> Fact:
        """Derive `∀ variable. fact.formula`. `variable` must not be free in `fact.assumptions`."""
        if any(variable in assumption.free_variables for assumption in fact.assumptions):
            raise KernelError("cannot generalize over a variable that is free in an assumption")
        formula = make_binder(BinderKind.FORALL, variable, TRUE, fact.formula)
        return self._create_fact(("generalize", variable), formula, [fact])

    def instantiate_quantifier(self, quantified: Binder, element: Term) -> Fact:
        """Derive `(∀ x. P(x)) ⇒ P(element)`, or `P(element) ⇒ ∃ x. P(x)`."""
        case = _instantiate_quantifier_body(quantified, element)
        sides = (quantified, case) if quantified.kind == BinderKind.FORALL else (case, quantified)
        return self._create_fact(("instantiate", quantified, element), Op(Operator.IMPLIES, sides, BOOL))

    def skolemize_formula(self, quantified: Binder, name: str) -> tuple[Term, Fact]:
        """Return a fresh Skolem term c and the fact `P(c) ⇒ ∀ x. P(x)`, or `(∃ x. P(x)) ⇒ P(c)`.

        The term applies a new symbol called `name` to the free variables of `quantified`.
        """
        self._freeze_definitions(quantified.symbols)
        params = tuple(sorted(quantified.free_variables, key=lambda variable: variable.serial))
        symbol = Symbol(name, params, quantified.range)
        self._freeze_definitions([symbol])
        case = _instantiate_quantifier_body(quantified, element := make_call(symbol, *params))
        sides = (case, quantified) if quantified.kind == BinderKind.FORALL else (quantified, case)
        return element, self._create_fact(("skolemize", quantified, symbol), Op(Operator.IMPLIES, sides, BOOL))

    def instantiate_program(self, program: Binder, weights: Lambda) -> Fact:
        """Derive that if `weights` are a feasible distribution, `program` is feasible and its optimum is no worse."""
        constraints, objective = _instantiate_program_body(program, weights)
        consequences = [make_feasibility_formula(program)]
        if program.kind != BinderKind.FEASIBLE:
            sides = (program, objective) if program.kind == BinderKind.MINIMIZE else (objective, program)
            consequences.append(make_op(Operator.LE, *sides))
        formula = make_op(Operator.IMPLIES, constraints, make_conjunction(consequences))
        return self._create_fact(("feasible", program, weights), formula)

    def skolemize_program(self, program: Binder, name: str) -> tuple[Lambda, Fact]:
        """Return fresh weights, and the fact that they are feasible and optimal if `program` is feasible.

        The feasible set is closed and bounded and the objective is affine, so an optimum is attained.
        """
        self._freeze_definitions(program.symbols)
        columns = tuple(map(Var, list_base_sorts(program.range)))
        params = (*sorted(program.free_variables, key=lambda variable: variable.serial), *columns)
        symbol = Symbol(name, params, REAL)
        self._freeze_definitions([symbol])
        constraints, objective = _instantiate_program_body(
            program, weights := Lambda(columns, make_call(symbol, *params))
        )
        is_optimal = TRUE if program.kind == BinderKind.FEASIBLE else make_op(Operator.EQ, program, objective)
        formula = make_op(
            Operator.IMPLIES, make_feasibility_formula(program), make_conjunction([constraints, is_optimal])
        )
        return weights, self._create_fact(("optimize", program, symbol), formula)

    def instantiate_definition(self, symbol: Symbol, args: Sequence[Term], contraction: Fact | None = None) -> Fact:
        """Derive the equation of `symbol` at `args`, conditional on its domain.

        For a recursive `symbol`, `contraction` must prove that the equation has a unique solution.
        """
        self._freeze_definitions([symbol])
        if (definition := self._definitions[symbol]) is None:
            raise KernelError(f"{symbol.name} has no equation")
        domain, equation, side_condition = definition
        if side_condition is not TRUE and (contraction is None or contraction.formula is not side_condition):
            raise KernelError(f"the equation of {symbol.name} has not been proved a contraction")
        formula = make_implication(domain(*args), make_op(Operator.EQ, make_call(symbol, *args), equation(*args)))
        return self._create_fact(("unfold", symbol, tuple(args)), formula, [contraction] if contraction else [])

    def instantiate_theorem(
        self, source: Claim | ProvedTheorem, sorts: Mapping[BaseSort, Sort], rules: Mapping[Symbol, Lambda]
    ) -> Fact:
        """Derive `hypotheses ⇒ conclusion` of the law or theorem `source`, after substituting `sorts` and `rules`."""
        if source not in (LAWS if isinstance(source, Claim) else _THEOREMS):
            raise KernelError("only a law or a theorem of the kernel can be cited")
        statement, substitution = source.statement, Substitution(sorts, rules)
        antecedent = make_conjunction(build_hypotheses(statement, substitution))
        formula = make_implication(antecedent, substitution(statement.conclusion))
        return self._create_fact(("cite", substitution), formula, source=source)

    def derive_by_smt(self, goal: Term, facts: Sequence[Fact], **options: bool) -> Fact | None:
        """Derive `goal` from `facts` with one quantifier-free z3 query. Return None unless z3 answers unsat.

        `options` are those of `SmtlibTranslation`.
        """
        script = SmtlibTranslation(**options).build_script(
            [*(fact.formula for fact in facts), make_op(Operator.NOT, _check_formula(goal))]
        )
        limit = self._effort * (LINEAR_LIMIT if options.get("linear") else NONLINEAR_LIMIT)
        # On linear real arithmetic z3 is complete, so one context and its answers serve all proofs.
        is_shared = options.get("linear") and "to_int" not in script
        if not (is_shared and script in _SHARED_SOLVER.unsatisfiable_scripts):
            context = _SHARED_SOLVER.context if is_shared else self.context
            result = check_satisfiability(script, context, limit, tactic="simplify smt", **_OPTIONS)
            if result.status is not SolverStatus.UNSAT:
                return None
            if is_shared and len(_SHARED_SOLVER.unsatisfiable_scripts) < _MAX_CACHED_SCRIPT_COUNT:
                _SHARED_SOLVER.unsatisfiable_scripts.add(script)
        return self._create_fact(("smt", options), goal, facts, source=script)

    def conclude_theorem(self, label: str, definedness: Sequence[Fact], conclusion: Fact) -> ProvedTheorem:
        """Create the theorem from one fact per definedness obligation and one for the conclusion.

        Each fact may assume only the statement's conditions and the premises that precede its goal.
        """
        premises, facts = self.statement.premises, [*definedness, conclusion]
        goals = [*self._obligations, (len(premises), self.statement.conclusion)]
        if not self._facts.issuperset(facts) or [fact.formula for fact in facts] != [goal for _, goal in goals]:
            raise KernelError("the facts do not match the statement's definedness obligations and conclusion")
        for fact, (premise_count, _) in zip(facts, goals, strict=True):
            if not fact.assumptions <= {*self._conditions, *premises[:premise_count]}:
                raise KernelError("the proof has an assumption that is neither a condition nor a preceding premise")
        sources = list(dict.fromkeys(fact.source for fact in collect_ancestors(facts)))
        theorem = ProvedTheorem(
            label,
            self.statement,
            laws=tuple(source.id for source in sources if isinstance(source, Claim)),
            lemmas=tuple(source for source in sources if isinstance(source, ProvedTheorem)),
            scripts=tuple(source for source in sources if isinstance(source, str)),
            facts=tuple(facts),
        )
        _THEOREMS.add(theorem)
        return theorem

    def _create_fact(
        self,
        inference: tuple[Any, ...],
        formula: Term,
        parents: Sequence[Fact] = (),
        source: Claim | ProvedTheorem | str | None = None,
        assumptions: frozenset[Term] | None = None,
    ) -> Fact:
        """Register a fact. `assumptions` defaults to the union of the assumptions of `parents`."""
        if not self._facts.issuperset(parents):
            raise KernelError("a parent fact was not created by this kernel")
        if assumptions is None:
            assumptions = frozenset().union(*(parent.assumptions for parent in parents))
        fact = Fact(_check_formula(formula), assumptions, tuple(parents), source, inference)
        self._facts.add(fact)
        return fact

    def _freeze_definitions(self, symbols: Iterable[Symbol], dependency_path: tuple[Symbol, ...] = ()) -> None:
        """Freeze each symbol's definition after those of its dependencies, rejecting cycles."""
        for symbol in symbols:
            if symbol in self._definitions:
                continue
            if symbol in dependency_path:
                raise KernelError(f"{symbol.name} is defined in terms of itself through another quantity")
            if (equation := symbol.equation) is None:
                self._definitions[symbol] = None
                continue
            params = set(symbol.params)
            if len(params) < len(symbol.params) or not equation.free_variables | symbol.domain.free_variables <= params:
                raise KernelError(f"{symbol.name} must depend only on its parameters")
            self._freeze_definitions(symbol.domain.symbols | (equation.symbols - {symbol}), (*dependency_path, symbol))
            side_condition = build_solvability_condition(symbol) if symbol.is_recursive else TRUE
            self._definitions[symbol] = (
                Lambda(symbol.params, symbol.domain),
                Lambda(symbol.params, equation),
                side_condition,
            )


def build_hypotheses(statement: Statement, substitution: Substitution) -> list[Term]:
    """Return the substituted conditions, equations of recursive or replaced quantities, and premises of `statement`."""
    equations = []
    for symbol in statement.quantities:
        if symbol.equation is not None and (symbol.is_recursive or symbol in substitution.rules):
            params = substitution.map_parameters(symbol)
            equation = make_implication(
                symbol.domain, make_op(Operator.EQ, make_call(symbol, *symbol.params), symbol.equation)
            )
            formula = substitution(equation, params)
            for param in reversed(params.values()):
                formula = make_binder(BinderKind.FORALL, param, TRUE, formula)
            equations.append(formula)
    return [*map(substitution, statement.conditions), *equations, *map(substitution, statement.premises)]


def collect_ancestors(facts: Sequence[Fact]) -> list[Fact]:
    """Return `facts` and their transitive parents in topological order."""
    visited: dict[Fact, None] = {}
    stack = [(fact, False) for fact in reversed(facts)]
    while stack:
        fact, is_expanded = stack.pop()
        if is_expanded:
            visited[fact] = None
        elif fact not in visited:
            stack += [(fact, True), *((parent, False) for parent in reversed(fact.parents))]
    return list(visited)


def _instantiate_quantifier_body(quantified: Binder, element: Term) -> Term:
    """Return the guarded body of `quantified` at `element`, which must have the bound variable's sort."""
    if (
        quantified.kind not in (BinderKind.FORALL, BinderKind.EXISTS)
        or element.sort is not quantified.range
        or element.loose_bound_range
    ):
        raise KernelError(f"cannot instantiate this '{quantified.kind}' with {describe_sort(element.sort)}")
    guard, body = quantified.instantiate_body(element)
    return (
        body
        if guard is TRUE
        else Op(Operator.IMPLIES if quantified.kind == BinderKind.FORALL else Operator.AND, (guard, body), BOOL)
    )


def _instantiate_program_body(program: Binder, weights: Lambda) -> tuple[Term, Term]:
    """Return the formula that `weights` are a distribution that satisfies `program`, and the objective there."""
    if (
        program.kind not in PROGRAM_KINDS
        or get_signature(weights) != [*list_base_sorts(program.range), REAL]
        or weights.body.loose_bound_range
    ):
        raise KernelError(f"cannot instantiate this '{program.kind}' with these weights")
    analyze_program(program)  # raises unless it is linear

    def replace_mass(term: Term) -> Term | None:
        return weights(*term.args[1:]) if isinstance(term, Op) and term.name is Operator.MASS else None

    variable, elements = Var(program.range), [Var(param.sort) for param in weights.params]
    guard, objective = (rewrite_subterms(part, variable, replace_mass) for part in program.instantiate_body(variable))
    return make_conjunction([make_distribution_constraint(elements, weights(*elements)), guard]), objective


def _check_formula(term: Term) -> Term:
    """Return `term` if it is Boolean and has no loose bound variable; otherwise raise `KernelError`."""
    if term.sort is not BOOL or term.loose_bound_range:
        raise KernelError(f"expected a formula, but got {describe_sort(term.sort)}")
    return term
