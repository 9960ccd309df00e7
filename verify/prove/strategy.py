"""The one order in which the tactics are tried, on a claim, a step of a written proof or a side condition.

1. On a goal about sequences or square roots, the step tactic.
2. On a claim with no written proof, instantiation with a stored lemma about the same quantities.
3. Instantiation, which is quick, and also handles counts, rounding, exp and ln.
4. On a claim with no written proof, instantiation with the lemmas that apply.
5. The linear tactic, which `ProgramTactic` supplies with the facts about linear programs over distributions.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import reduce
from typing import NamedTuple, Protocol

from verify.core.proof.kernel import Fact
from verify.core.proof.smtlib import is_nonlinear
from verify.core.terms.constructors import make_binder, make_conjunction, make_implication
from verify.core.terms.definedness import build_solvability_condition
from verify.core.terms.statement import collect_transitive_dependencies
from verify.core.terms.terms import TRUE, BinderKind, Op, Term, iter_subterms
from verify.prove.context import ProofContext, TacticFailedError
from verify.prove.linear.builders import sort_variables
from verify.prove.linear.derivation import Derivation
from verify.prove.linear_forms import is_scalar
from verify.prove.programs.patterns import has_programs
from verify.prove.real_functions.instances import list_sign_facts
from verify.prove.steps.generalization import depends_on_steps
from verify.prove.steps.tactic import StepTactic, involves_steps
from verify.prove.stored.side_conditions import derive_shared_condition
from verify.prove.tactics import Tactics
lazy from verify.prove.programs.tactic import ProgramTactic


class Effort(NamedTuple):
    """The budget of each tactic, in its own units."""

    instantiation: int
    linear: int


SIDE_CONDITION_EFFORT, STEP_EFFORT, CLAIM_EFFORT = Effort(1_500, 3_000), Effort(4_000, 16_000), Effort(1_500, 16_000)

# The typical work of a stage, with its imports. The search for a witness gets its share of that in advance.
_INSTANTIATION_STAGE_WORK, _LEMMA_STAGE_WORK, _LINEAR_STAGE_WORK = 450, 750, 1_100


class LemmaSource(Protocol):
    """The lemmas that an automatic proof may cite."""

    def prove_with_stored_lemma(self, goal: Term) -> Fact | None:
        """Prove `goal` by a short instantiation from one lemma about its quantities whose proof is stored."""

    def prove_with_lemmas(self, goal: Term) -> Fact | None:
        """Prove `goal` by instantiation from the applicable lemmas."""

    def assume_count_lemmas(self, goal: Term) -> Sequence[Fact]:
        """Assume lemmas for the linear tactic, which finds its own bounds on values. The caller discharges them."""


class Strategy:
    """After a proof, `outline`, `bounds` and `has_used_worst_case` describe it for printing."""

    def __init__(self, context: ProofContext, hints: Sequence[Term] = ()) -> None:
        self._context, self._hints = context, hints
        self.outline: list[tuple[str, Term]] = []  # of the step tactic
        self.bounds: list[tuple[str, Term]] = []  # of the linear tactic
        self.has_used_worst_case = False

    def prove_goal(self, goal: Term, known: Sequence[Fact], effort: Effort, lemmas: LemmaSource | None = None) -> Fact:
        """Derive `goal` from `known`, or raise the `TacticFailedError` that names the subgoal open in instantiation."""
        if involves_steps(goal, known):
            tactic = StepTactic(self._context)
            with suppress(TacticFailedError):
                fact = tactic.prove_goal(goal, known)
                self.outline = tactic.outline
                return fact
        return self._prove_without_steps(goal, known, effort, lemmas)

    def prove_side_condition(self, goal: Term, known: Sequence[Fact]) -> Fact:
        """Derive the definedness or contraction obligation `goal` from `known`."""

        def prove_part(part: Term, facts: Sequence[Fact]) -> Fact:
            facts = [*facts, *list_sign_facts(self._context, part)]
            return Strategy(self._context)._prove_without_steps(part, facts, SIDE_CONDITION_EFFORT, None)

        if depends_on_steps(goal):
            return StepTactic(self._context).prove_side_condition(goal, known, prove_part)
        if any(fact.formula is goal for fact in known) or has_programs([goal]):
            return prove_part(goal, known)
        return derive_shared_condition(self._context.kernel, goal, known) or prove_part(goal, known)

    def _prove_without_steps(
        self, goal: Term, known: Sequence[Fact], effort: Effort, lemmas: LemmaSource | None
    ) -> Fact:
        tactics = Tactics(self._context, self._hints)
        if is_linear_first := has_programs([goal]):  # instantiation knows nothing about a program
            with suppress(TacticFailedError):
                return self._prove_linearly(goal, known, effort.linear)
        if lemmas and (cited := lemmas.prove_with_stored_lemma(goal)):
            return cited
        if lemmas:
            self._context.on_work(0, _INSTANTIATION_STAGE_WORK)
        try:
            with self._context.limit_resources(effort.instantiation):
                fact = tactics.prove_goal(goal, known)
        except TacticFailedError as error:
            if lemmas:
                self._context.on_work(0, _LEMMA_STAGE_WORK)
                if cited := lemmas.prove_with_lemmas(goal):
                    return cited
            is_side_condition = effort is SIDE_CONDITION_EFFORT
            if _has_unconstrained_procedure(goal, known) or (is_side_condition and _is_decided(error.goal, known)):
                raise
            facts = [*known, *(lemmas.assume_count_lemmas(goal) if lemmas else ())]
            if not is_linear_first or len(facts) > len(known):
                self._context.on_work(0, _LINEAR_STAGE_WORK)
                with suppress(TacticFailedError):
                    return self._prove_linearly(goal, facts, effort.linear)
            raise
        self.has_used_worst_case = tactics.has_used_worst_case
        return fact

    def prove_contractions(self, formulas: Sequence[Term], known: Sequence[Fact]) -> None:
        """Try, once, to show that each recursive equation behind `formulas` is a contraction."""
        contractions = self._context.contractions
        for symbol in collect_transitive_dependencies(symbol for formula in formulas for symbol in formula.symbols):
            if symbol.is_recursive and symbol not in contractions:
                contractions[symbol] = None
                with suppress(TacticFailedError):
                    contractions[symbol] = self.prove_side_condition(build_solvability_condition(symbol), known)

    def _prove_linearly(self, goal: Term, known: Sequence[Fact], work: int) -> Fact:
        """The linear tactic takes closed formulas, so generalize `goal` and `known` over their free variables."""
        rules, tactic = Derivation(self._context), ProgramTactic(self._context, work)
        local = {
            fact.formula: fact for fact in known if fact.formula.free_variables and fact.formula in fact.assumptions
        }
        closed_facts = []
        for fact in (fact for fact in known if fact.formula not in local):
            fact = rules.discharge_assumptions(fact, reversed(local))
            if not any(assumption.free_variables for assumption in fact.assumptions):
                closed_facts.append(rules.generalize_fact(fact, sort_variables(fact.formula.free_variables)))
        statement = make_implication(make_conjunction(local), goal)
        variables = sort_variables(statement.free_variables)
        closure = reduce(lambda body, x: make_binder(BinderKind.FORALL, x, TRUE, body), reversed(variables), statement)
        general = tactic.prove_goal(closure, closed_facts)
        self.bounds = tactic.steps
        return rules.derive_linearly(goal, [*rules.instantiate_fact(general, variables), *local.values()])


def _is_decided(goal: Term, known: Sequence[Fact]) -> bool:
    """Return whether `goal` and all that is stated of its symbols is linear in parameters, as |γ| < 1 usually is.

    Instantiation is complete there, so the linear tactic would only repeat its failure.
    """
    formulas = [goal, *(fact.formula for fact in known if not fact.formula.symbols.isdisjoint(goal.symbols))]
    parts = (part for formula in formulas for part in iter_subterms(formula))
    return all(map(is_scalar, formulas)) and not any(isinstance(part, Op) and is_nonlinear(part) for part in parts)


def _has_unconstrained_procedure(goal: Term, known: Sequence[Fact]) -> bool:
    """Return whether `goal` is about a computed table of which nothing is known, so that no row can bound it."""
    computed = {symbol for symbol in goal.symbols if symbol.procedure}
    return bool(computed) and computed.isdisjoint(
        collect_transitive_dependencies(symbol for fact in known for symbol in fact.formula.symbols)
    )
