"""What a written proof can say. Every method ends in the kernel, so none can introduce a falsehood."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from inspect import currentframe
from traceback import walk_stack
from types import CodeType
from typing import Any, cast

from verify.core.proof.kernel import Fact, ProvedTheorem
from verify.core.proof.laws import LAWS
from verify.core.syntax.claims import Claim
from verify.core.syntax.distribution import Distribution
from verify.core.syntax.distribution_ranges import JointDistribution
from verify.core.syntax.syntax import Ranges, Value, convert_element, open_ranges, to_term, wrap_term
from verify.core.terms.constructors import describe_sort, make_binder, make_conjunction, make_forall
from verify.core.terms.programs import make_program
from verify.core.terms.statement import get_dependencies
from verify.core.terms.terms import BOOL, TRUE, Binder, BinderKind, Lambda, SimplexSort, Symbol, Term, Var
from verify.errors import LanguageError
from verify.logic.dependencies import unfold_conjuncts
from verify.logic.printing.render import choose_variable_name
from verify.prove.context import ProofContext, TacticFailedError
from verify.prove.failed_step import FailedStep, UnprovedLemmaError
from verify.prove.lemma_application import (
    LemmaApplication,
    build_explicit_unifier,
    find_lemma_applications,
    is_applicable,
)
from verify.prove.outline import INTRODUCTION_VERB, OutlineStep
from verify.prove.programs.script_steps import to_distribution, to_weights
from verify.prove.real_functions.instances import list_real_function_facts
from verify.prove.script_arguments import list_printed_names
from verify.prove.steps.generalization import depends_on_steps
from verify.prove.strategy import SIDE_CONDITION_EFFORT, STEP_EFFORT, Strategy
from verify.prove.tactics import Tactics

_HYPOTHESIS_EFFORT = STEP_EFFORT._replace(linear=SIDE_CONDITION_EFFORT.linear)


class Proof:
    """The state of a written proof, passed to the function that a claim's `proof` method decorates.

    The variables' conditions and the premises are the initial facts. The kernel checks every step. After the last
    step, the automatic tactic attempts the conclusion. A step that fails is assumed from then on, so that one run
    reports every failure.

    Example:
        >>> @claim("q-at-most-v")
        ... def q_at_most_v(m: AnyMdp):
        ...     return forall(m.pairs, lambda s, a: m.Q(s, a) <= m.V(s))
        >>> @q_at_most_v.proof
        ... def prove_q_at_most_v(p: Proof, m):
        ...     with p.fix(m.pairs) as (s, a):
        ...         p.have(m.backup(s, a, m.V) <= m.V(s))
    """

    def __init__(
        self,
        session: ProofContext,
        known: Sequence[Fact],
        named: Callable[[str], Claim],
        theorem_of: Callable[[Claim], ProvedTheorem],
        script_code: CodeType | None = None,
    ) -> None:
        self._context, self._kernel, self._prove_lemma = session, session.kernel, theorem_of
        self._find_lemma = named
        self._hints: list[Term] = []
        self._names: dict[Var, str] = {}
        self._depth = 0
        self.known = list(known)
        self.outline: list[OutlineStep] = []
        self.failed_steps: list[FailedStep] = []
        self.unproved_formulas: set[Term] = set()  # assumed; the kernel accepts no theorem that depends on one
        self._script_code = script_code
        self._scopes: list[tuple[list[Var], Term]] = []  # the variables and the guard of each enclosing block
        self._choices: dict[Symbol, Term] = {}

    def have(self, formula: Value, why: str = "", *, by: Claim | str | Sequence[Claim | str] = ()) -> None:
        """Prove `formula` from the current facts and add it to them.

        Args:
            formula: The formula to prove.
            why: A justification to print beside the step.
            by: Lemmas or laws, or their ids, to `use` first.
        """
        goal = self._to_formula(formula)
        for lemma in [by] if isinstance(by, Claim | str) else by:
            self._apply_lemma(lemma, {}, goal)
        self.known.append(self.attempt_step(goal, "Have", why))

    def use(self, lemma: Claim | str, /, **values: Any) -> None:
        """Prove the premises of `lemma` and add its conclusion to the facts.

        Args:
            lemma: A claim, a law, or the id of one.
            **values: Values for the lemma's variables, by name. The others are inferred by matching.
        """
        self._apply_lemma(lemma, values, TRUE)

    def choose(self, *ranges_then_test: Any, name: str = "") -> Any:
        """Prove that an element of the last range satisfies the test, and return such an element.

        Args:
            *ranges_then_test: One or more ranges, then a function from their elements to a formula.
            name: The element's name in the printed proof.

        Returns:
            The element or, with several ranges, a function from elements of the preceding ranges to it.
        """
        if len(ranges_then_test) < 2 or not callable(ranges_then_test[-1]):
            raise LanguageError("choose takes ranges and then a test, as in choose(m.states, lambda s: ...)")
        *ranges, test = ranges_then_test
        (*outer, (variable, guard)), elements = open_ranges(ranges)
        if isinstance(variable.sort, SimplexSort):
            program = make_program(BinderKind.EXISTS, variable, guard, to_term(test(*elements)))
            return self._choose_distribution(outer, cast(Binder, program), elements[-1], name)
        existential = cast(Binder, make_binder(BinderKind.EXISTS, variable, guard, to_term(test(*elements))))
        with self._open_scope(outer):
            exists = self.attempt_step(existential, "Choose" + (f" {name} from" if name else " from"))
            element, fact = self._kernel.skolemize_formula(
                existential, name or choose_variable_name(existential.range, set(self._names.values()))
            )
            chosen = fact.formula.children[1]
            self.known.append(Tactics(self._context).derive_by_logic(chosen, [exists, fact]))
            self._choices |= dict.fromkeys(element.symbols, self._close_over_scopes(chosen))
        if not outer:
            self._hints.append(element)
            return wrap_term(element)
        rule = Lambda(tuple(variable for variable, _ in outer), element)
        return lambda *args: wrap_term(_apply_choice_function(rule, [to_term(arg) for arg in args]))

    def _choose_distribution(self, outer: Sequence[tuple[Var, Term]], program: Binder, like: Any, name: str) -> Any:
        with self._open_scope(outer):
            feasible = self.attempt_step(program, "Choose" + (f" {name} from" if name else " from"))
            weights, fact = self._context.programs.create_optimizer(self._kernel, program, name)
            chosen = fact.formula.children[1]
            self.known.append(Tactics(self._context).derive_by_logic(chosen, [feasible, fact]))
            self._choices |= dict.fromkeys(weights.body.symbols, self._close_over_scopes(chosen))
            self._add_candidate(weights)
        rule = Lambda(tuple(variable for variable, _ in outer), weights.body)

        def get_distribution(*args: Value) -> Any:
            return to_distribution(Lambda(weights.params, _apply_choice_function(rule, [*map(to_term, args)])), like)

        return get_distribution if outer else get_distribution()

    def _add_candidate(self, weights: Lambda) -> None:
        self._context.programs.candidates.append((weights, make_conjunction(guard for _, guard in self._scopes)))

    def consider(self, *values: Value | Distribution | JointDistribution) -> None:
        """Add `values`, such as a candidate policy or a maximum, as instantiation hints for later steps.

        A distribution is tried in each minimum, maximum and `exists` over distributions, also after the enclosing
        `fix` block.
        """
        terms = []
        for value in values:
            if isinstance(value, Distribution | JointDistribution):
                self._add_candidate(weights := to_weights(value))
                with self._open_scope([(column, TRUE) for column in weights.params]):
                    self._append_outline_step("Consider", weights.body)
            else:
                terms.append(to_term(value))
        if terms:
            self._hints += terms
            self._append_outline_step("Consider", *terms)

    def get_symbol(self, name: str) -> Any:
        """Return the set, variable or quantity of the statement that is printed as `name`, such as "W′".

        A symbol with no parameters is returned as a term, and any other as a function of its parameters.
        """
        values = list_printed_names(self._kernel.statement)
        if name not in values:
            raise LanguageError(f"the statement has no {name!r}; it has {', '.join(values)}")
        return values[name]

    @contextmanager
    def fix(self, *ranges: Ranges) -> Iterator[Any]:
        """Introduce arbitrary elements of `ranges`. Facts proved in the `with` block then hold for all elements.

        Yields:
            The element, or a tuple of elements if there are several.
        """
        scopes, elements = open_ranges(ranges)
        with self._open_scope(scopes):
            yield elements[0] if len(elements) == 1 else tuple(elements)

    @contextmanager
    def suppose(self, formula: Value) -> Iterator[None]:
        """Assume `formula` in a `with` block. Facts proved in the block then hold under that assumption."""
        supposed = self._to_formula(formula)
        self._append_outline_step("Suppose", supposed)
        with self._open_scope([], supposed):
            yield

    def prove_goal(self, goal: Term, verb: str, why: str = "") -> Fact:
        """Prove `goal` from the current facts, and record the step."""
        strategy = self.prepare_goal(goal)
        fact = strategy.prove_goal(goal, self.known, STEP_EFFORT)
        for step in strategy.outline:
            self.record_step(*step)
        self.record_step(verb, goal, why or ("by the worst case" if strategy.has_used_worst_case else ""))
        return fact

    def prepare_goal(self, goal: Term) -> Strategy:
        """Add the facts about the real functions and recursive equations in `goal`, and return its strategy."""
        if not depends_on_steps(goal):
            self.known += list_real_function_facts(self._context, goal, self.known)
        strategy = Strategy(self._context, self._hints)
        strategy.prove_contractions([goal], self.known)
        return strategy

    def attempt_step(self, goal: Term, verb: str, why: str = "", location: str = "") -> Fact:
        """Like `prove_goal`, but on failure append to `failed_steps` and return `goal` as an assumption."""
        step_number = len(self.outline) + 1
        try:
            fact = self.prove_goal(goal, verb, why)
        except TacticFailedError as error:
            self._record_failure(step_number, error, goal, location)
            self.record_step(verb, goal, why)
            return self._assume_unproved(goal)
        if not self.unproved_formulas.isdisjoint(fact.assumptions):
            self._record_failure(step_number, None, goal, location)
        return fact

    def record_step(self, verb: str, formula: Term, why: str = "") -> None:
        """Record a step for the printed proof."""
        self._append_outline_step(verb, formula, why=why)

    def _apply_lemma(self, cited: Claim | str, values: dict[str, Any], goal: Term) -> None:
        lemma = self._find_lemma(cited) if isinstance(cited, str) else cited
        if not isinstance(lemma, Claim):
            raise LanguageError(f"a proof can use a claim, a law or the id of one, not {type(lemma).__name__}")
        source: Claim | ProvedTheorem | None = None
        try:
            source = lemma if lemma in LAWS else self._prove_lemma(lemma)
        except UnprovedLemmaError as error:
            self._record_failure(len(self.outline) + 1, error)
        known, statement = (
            unfold_conjuncts(make_conjunction(fact.formula for fact in self.known)),
            self._kernel.statement,
        )
        formulas = [goal, statement.conclusion, *statement.premises, *self._hints]
        found = list(find_lemma_applications(lemma, formulas, known, build_explicit_unifier(lemma, values)))
        if not found and source:
            names = ", ".join(symbol.name for symbol in lemma.statement.variables)
            raise LanguageError(f"{lemma.id} does not fit here. Say with keywords what stands for some of {names}.")
        found = [application for application in found if is_applicable(application, known)] or found
        if not source or not self._derive_conclusions(source, found):
            for application in found:
                self.known.append(self._assume_unproved(application.conclusion))
                self.record_step(f"By {lemma.id},", application.conclusion)

    def _derive_conclusions(self, source: Claim | ProvedTheorem, applications: Sequence[LemmaApplication]) -> bool:
        """Add the conclusion of each application whose hypothesis is proved. If none is, record a failure."""
        errors = []
        for application in applications:
            try:
                self.known.append(application.derive_conclusion(self._context, source, self.known, _HYPOTHESIS_EFFORT))
                self.record_step(f"By {application.lemma.id},", application.conclusion)
            except TacticFailedError as error:
                errors.append(error)
        if len(errors) < len(applications):
            return True
        lemma, substitution = applications[0].lemma, applications[0].substitution
        hypothesis = make_conjunction(map(substitution, [*lemma.statement.conditions, *lemma.statement.premises]))
        self._record_failure(len(self.outline) + 1, errors[0], hypothesis, lemma_id=lemma.id)
        return False

    def _assume_unproved(self, formula: Term) -> Fact:
        self.unproved_formulas.add(formula)
        return self._kernel.assume_formula(formula)

    def _record_failure(
        self,
        step_number: int,
        error: TacticFailedError | UnprovedLemmaError | None,
        goal: Term | None = None,
        location: str = "",
        lemma_id: str = "",
    ) -> None:
        lines = [line for frame, line in walk_stack(currentframe()) if frame.f_code is self._script_code]
        location = location or f"Step {step_number}" + (f" (line {lines[-1]})" if lines else "")
        formula = goal and self._close_over_scopes(goal)
        choices: list[Term] = []
        dependencies = set(get_dependencies(formula) if formula else ())
        for symbol, choice in reversed(self._choices.items()):
            if symbol in dependencies:
                choices.insert(0, choice)
                dependencies.update(get_dependencies(choice))
        self.failed_steps.append(FailedStep(step_number, location, error, formula, tuple(choices), lemma_id))

    def _close_over_scopes(self, formula: Term) -> Term:
        for variables, guard in reversed(self._scopes):
            formula = make_forall(variables, formula, guard)
        return make_forall(sorted(formula.free_variables, key=lambda variable: variable.serial), formula)

    @contextmanager
    def _open_scope(self, scopes: Sequence[tuple[Var, Term]], supposed: Term = TRUE) -> Iterator[None]:
        for variable, guard in scopes:
            self._names[variable] = choose_variable_name(variable.sort, set(self._names.values()))
            self._append_outline_step(INTRODUCTION_VERB, variable, guard)
        outside, hints = list(self.known), list(self._hints)
        guard = make_conjunction([*(guard for _, guard in scopes), supposed])
        self.known.append(self._kernel.assume_formula(guard))
        self._hints += [variable for variable, _ in scopes]
        indent = bool(scopes) or supposed is not TRUE
        self._depth += indent
        self._scopes.append((variables := [variable for variable, _ in scopes], guard))
        try:
            yield
            inside = self.known[len(outside) + 1 :]
        finally:
            self.known, self._hints, self._depth = outside, hints, self._depth - indent
            self._scopes.pop()
            for variable, _ in scopes:
                del self._names[variable]
        for fact in inside:
            if not self.unproved_formulas.isdisjoint(fact.assumptions):  # the kernel would not generalize it
                self.known.append(self._assume_unproved(make_forall(variables, fact.formula, guard)))
            else:
                self.known.append(self._generalize_fact(fact, variables, guard))

    def _generalize_fact(self, fact: Fact, variables: Sequence[Var], guard: Term) -> Fact:
        fact = self._kernel.discharge_assumption(fact, guard) if guard in fact.assumptions else fact
        for variable in reversed(variables):
            fact = self._kernel.introduce_forall(fact, variable) if variable in fact.formula.free_variables else fact
        return fact

    def _to_formula(self, value: Value) -> Term:
        formula = to_term(value)
        if formula.sort is not BOOL:
            raise LanguageError(f"a step of a proof must be a formula, not {describe_sort(formula.sort)}")
        if not formula.free_variables <= self._names.keys():
            raise LanguageError("an element is used outside the `with p.fix(...)`, forall or sum that introduced it")
        return formula

    def _append_outline_step(self, verb: str, *terms: Term, why: str = "") -> None:
        self.outline.append(OutlineStep(self._depth, verb, terms, dict(self._names), str(why or "")))


def _apply_choice_function(rule: Lambda, args: Sequence[Term]) -> Term:
    if len(args) == len(rule.params):
        args = [convert_element(param.sort, arg) for param, arg in zip(rule.params, args, strict=True)]
    if [arg.sort for arg in args] != [param.sort for param in rule.params]:
        raise LanguageError(f"this choice takes {', '.join(describe_sort(param.sort) for param in rule.params)}")
    return rule(*args)
