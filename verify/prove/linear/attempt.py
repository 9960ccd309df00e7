"""One attempt at a task: split its goal into inequalities, and find and replay a certificate for each."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce

from verify.core.proof import laws
from verify.core.proof.kernel import Fact
from verify.core.terms.constructors import (
    ONE_TERM,
    ZERO_TERM,
    list_conjuncts,
    make_binder,
    make_conjunction,
    make_forall,
    make_op,
)
from verify.core.terms.terms import BOOL, TRUE, BaseSort, Binder, BinderKind, Call, Op, Operator, Term, Var
from verify.logic.dependencies import unfold_definition
from verify.prove.context import TacticFailedError, split_implication
from verify.prove.linear.analysis import Analysis
from verify.prove.linear.builders import (
    get_head,
    is_comparison,
    iter_unbound_subterms,
    make_add,
    make_le,
    make_lt,
    make_mul,
    make_neg,
    make_not,
    make_sub,
    replace_subterm,
)
from verify.prove.linear.maxima import MAX_VARIABLES, WorstCase
from verify.prove.linear.refinement import find_split_condition, list_witness_candidates
from verify.prove.linear.scalars import CaseSplitRequiredError, split_piecewise
from verify.prove.linear.summation import SumRules
from verify.prove.linear.tasks import MAX_CASE_SPLITS, Budget, Position, Task, TaskProver
from verify.prove.linear.templates import Template
from verify.prove.linear_forms import is_binder

# In each round: the number of closed rows, the number of rows about each generic point, and the template tiers.
ROUNDS = ((60, 60, 0), (150, 150, 0), (240, 240, 1), (450, 450, 1), (1500, 450, 1), (1500, 650, 2), (1500, 1500, 2))
FIRST_ROUND_COUNT = 4  # the other rounds wait until case splits have failed
MAX_NEGATIVE_TERMS, MAX_POSITIVE_WEIGHTS = 4, 1

type Plan = Callable[[], Fact]


class Attempt:
    """Planning registers the template of every subgoal before any is proved. `prove_task` proves derived tasks."""

    def __init__(self, rules: SumRules, budget: Budget, task: Task, prove_task: TaskProver) -> None:
        self._rules, self._budget, self._task, self._prove_task = rules, budget, task, prove_task
        self.analysis: Analysis | None = None  # a goal that only derived tasks prove needs none
        self._round_index, self._round_count = 0, FIRST_ROUND_COUNT

    def get_analysis(self) -> Analysis:
        self.analysis = self.analysis or Analysis(self._rules, self._task, self._budget)
        return self.analysis

    def prove_goal(self) -> Fact:
        return self._refute_facts() if self._task.is_refutation else self.plan_goal(self._task.goal, Position())()

    def plan_goal(self, goal: Term, position: Position) -> Plan:
        """Return a function that derives `goal` under the guards of `position`, with its variables free."""
        rules, is_negated = self._rules, get_head(goal) is Operator.NOT
        atom = goal.children[0] if is_negated else goal

        def apply_sign(formula: Term) -> Term:
            return make_not(formula) if is_negated else formula

        def combine_plans(*plans: Plan) -> Plan:
            return lambda: rules.derive_linearly(position.state_goal(goal), [plan() for plan in plans])

        match atom:
            case Op(name=Operator.AND | Operator.OR) if (atom.name is Operator.OR) == is_negated:
                return combine_plans(*(partial(self._prove_conjunct, apply_sign(part), position) for part in atom.args))
            case Op(name=Operator.AND | Operator.OR):
                *others, last = map(apply_sign, atom.args)
                return combine_plans(self.plan_goal(last, position.add_guard(make_conjunction(map(make_not, others)))))
            case Op(name=Operator.IMPLIES, args=(premise, conclusion)) if not is_negated:
                return combine_plans(self.plan_goal(conclusion, position.add_guard(premise)))
            case Op(name=Operator.EQ, args=(left, right)) if left.sort is BOOL and not is_negated:
                return combine_plans(
                    self.plan_goal(right, position.add_guard(left)), self.plan_goal(left, position.add_guard(right))
                )
            case Call(symbol=symbol) if symbol.domain is TRUE and (body := unfold_definition(atom)) is not None:
                return combine_plans(
                    self.plan_goal(apply_sign(body), position),
                    lambda: rules.kernel.instantiate_definition(symbol, atom.children),
                )
            case Binder(kind=BinderKind.FORALL | BinderKind.EXISTS) if (atom.kind is BinderKind.EXISTS) == is_negated:
                variable, inner_position = self._enter_binder(atom, position)
                plan = self.plan_goal(apply_sign(atom.instantiate_body(variable)[1]), inner_position)
                return lambda: rules.derive_linearly(
                    position.state_goal(goal), self._list_witness_facts(atom, variable, plan())
                )
            case Op(name=Operator.LE | Operator.LT, args=(left, right)) if is_negated:
                return combine_plans(
                    self.plan_goal((make_lt if atom.name is Operator.LE else make_le)(right, left), position)
                )
        elements = [x for x in position.variables if isinstance(x.sort, BaseSort) and x.sort.kind != "task"]
        if (fixed_plan := self._plan_with_fixed_variables(goal, position, elements[-MAX_VARIABLES:])) is not None:
            return fixed_plan
        solver = self.get_analysis().solver
        if not is_comparison(goal) or solver.is_implied(goal, position.guards):
            return partial(self._prove_by_logic, goal, position)
        left, right = goal.children
        differences = [make_sub(left, right), make_sub(right, left)][: 1 + (get_head(goal) is Operator.EQ)]
        relation = Operator.LT if get_head(goal) is Operator.LT else Operator.LE
        return combine_plans(*(self._plan_comparison(term, relation, position) for term in differences))

    def _enter_binder(self, binder: Binder, position: Position) -> tuple[Var, Position]:
        variable = self._rules.get_point(binder.range, sum(other.sort is binder.range for other in position.variables))
        return variable, Position((*position.variables, variable), position.guards).add_guard(
            binder.instantiate_body(variable)[0]
        )

    def _list_witness_facts(self, quantified: Binder, variable: Var, fact: Fact) -> list[Fact]:
        """Give `fact`, in which `variable` is free, at the Skolem term of `quantified`."""
        element, witnessed = self._rules.context.get_skolem_witness(quantified)
        return [
            witnessed,
            *self._rules.instantiate_fact(self._rules.kernel.introduce_forall(fact, variable), [element]),
        ]

    def _prove_conjunct(self, goal: Term, position: Position) -> Fact:
        """Prove `goal`, and let later subgoals use it."""
        fact = self.plan_goal(goal, position)()
        general = self._rules.generalize_fact(fact, position.variables)
        if self.analysis:
            self.analysis.solver.add_fact(general)
        self._task = self._task.add_facts(general)
        return fact

    def _plan_with_fixed_variables(self, goal: Term, position: Position, varied: Sequence[Var]) -> Plan | None:
        """Return a plan that fixes the variables other than `varied`, and assumes the guards about them."""
        fixed = [variable for variable in position.variables if variable not in varied]
        outer = [guard for guard in position.guards if guard.free_variables.isdisjoint(varied)]
        if not fixed and not outer:
            return None
        rules, inner = self._rules, make_conjunction(guard for guard in position.guards if guard not in outer)
        subgoal = make_op(Operator.IMPLIES, make_conjunction(outer), make_forall(varied, goal, inner))
        formula = reduce(lambda body, x: make_binder(BinderKind.FORALL, x, TRUE, body), reversed(fixed), subgoal)

        def prove_formula() -> Fact:
            facts, instance = [], formula
            for _ in fixed:
                assert isinstance(instance, Binder)
                facts.append(rules.context.get_skolem_witness(instance)[1])
                instance = split_implication(facts[-1])[0]
            hypothesis, conclusion = instance.children
            task = replace(self._task, goal=conclusion).add_facts(rules.kernel.assume_formula(hypothesis))
            proved = self._prove_task(task)
            general = rules.derive_linearly(formula, [*facts, rules.kernel.discharge_assumption(proved, hypothesis)])
            facts = [
                *rules.instantiate_fact(general, fixed),
                *rules.instantiate_fact(rules.kernel.assume_formula(subgoal.children[1]), varied)[1:],
            ]
            return rules.derive_linearly(position.state_goal(goal), facts)

        return prove_formula

    def _prove_by_logic(self, goal: Term, position: Position) -> Fact:
        """Prove `goal` by first-order reasoning, or else by a witness or by contradiction."""
        try:
            return self.get_analysis().solver.derive_implication(goal, position.guards)
        except TacticFailedError:
            if plan := self._plan_with_fixed_variables(goal, position, ()):
                return plan()
        with suppress(TacticFailedError):
            return self._prove_by_contradiction(goal, make_le(ONE_TERM, ZERO_TERM), self._task)
        if not is_binder(goal, BinderKind.EXISTS):
            raise TacticFailedError(goal)
        for element in list_witness_candidates(self.get_analysis(), goal):
            instance = self._rules.kernel.instantiate_quantifier(goal, element)
            with suppress(TacticFailedError):
                fact = self._prove_task(replace(self._task, goal=split_implication(instance)[0], is_speculative=True))
                return self._rules.derive_linearly(goal, [fact, instance])
        raise TacticFailedError(goal)

    def _plan_comparison(self, term: Term, relation: Operator, position: Position) -> Plan:
        """Return a plan that tries the first rounds, then case splits at the worst case, then the other rounds."""
        plan = self._plan_inequality(term, relation, position)

        def prove_comparison() -> Fact:
            with suppress(TacticFailedError):
                return plan()
            if self._task.split_count < MAX_CASE_SPLITS:
                self.get_analysis().search.raise_case_split()
            if self._may_need_cases(term, relation, position):
                with suppress(TacticFailedError), self._budget.reserve_half():
                    return self._prove_at_worst_case(term, relation, position)
            if self._round_count < len(ROUNDS) and not self._task.is_speculative:
                self._round_index, self._round_count = FIRST_ROUND_COUNT, len(ROUNDS)
                with suppress(TacticFailedError):
                    return plan()
            self.get_analysis().search.raise_case_split()
            raise TacticFailedError(make_op(relation, term, ZERO_TERM))

        return prove_comparison

    def _may_need_cases(self, term: Term, relation: Operator, position: Position) -> bool:
        analysis = self.get_analysis()
        factors = [factor for maximum in analysis.search.maxima.values() for m in maximum.form for factor in m.factors]
        return (
            relation is Operator.LT
            or any(get_head(part) in (Operator.MAX, Operator.MIN) for part in iter_unbound_subterms(term))
            or any(get_head(factor) is Operator.DIV for factor in factors)
            or analysis.theory.has_point_splits
            or bool(analysis.functions.scaled_values)
            or bool(analysis.search.list_negative_terms() or find_split_condition(analysis, position.variables))
        )

    def _prove_at_worst_case(self, term: Term, relation: Operator, position: Position) -> Fact:
        """Refute that `term` lacks `relation` to 0 at the elements where it is largest."""
        rules, goal = self._rules, make_op(relation, term, ZERO_TERM)
        if not position.variables:
            return self._prove_by_contradiction(goal, goal, self._task)
        worst = WorstCase(rules, Template(position.variables, position.guards, term), "W")
        task = replace(self._task, worst_cases=(*self._task.worst_cases, worst.symbol))
        if task.use_library:
            task = task.add_facts(*filter(None, map(self._find_sign_fact, self.get_analysis().functions.scaled_values)))
        task = task.add_facts(worst.derive_definition(rules.kernel.assume_formula(worst.nonempty)))
        bound = make_op(relation, worst.term, ZERO_TERM)
        fact = rules.discharge_assumptions(self._prove_by_contradiction(bound, bound, task), [worst.nonempty])
        return rules.derive_linearly(position.state_goal(goal), [fact, *worst.list_bound_facts(position.variables)])

    def _find_sign_fact(self, function: Template) -> Fact | None:
        """Return that `function` has one sign, if that is provable. It can then multiply the bounds on a table."""
        for sign in (make_le(ZERO_TERM, function.term), make_le(function.term, ZERO_TERM)):
            goal = make_forall(function.variables, sign)
            with suppress(TacticFailedError), self._budget.reserve_half():
                return self._prove_task(replace(self._task, goal=goal, use_library=False, is_speculative=True))
        return None

    def _prove_by_contradiction(self, goal: Term, inequality: Term, task: Task) -> Fact:
        """Prove the closed `goal` by deriving `inequality`, which implies it, from its negation."""
        negation = self._rules.kernel.assume_formula(make_not(goal))
        task = replace(task, goal=inequality, is_speculative=True, is_refutation=True).add_facts(negation)
        fact = self._rules.discharge_assumptions(self._prove_task(task), [negation.formula])
        return self._rules.derive_linearly(goal, [fact])

    def _refute_facts(self) -> Fact:
        """Derive the goal directly or from a contradiction. Otherwise ask for a case split."""
        analysis, goal = self.get_analysis(), self._task.goal
        assert isinstance(goal, Op)
        if analysis.solver.is_implied(goal):
            return analysis.solver.derive_implication(goal)
        analysis.search.add_closed_rows(self._task.facts[-1].formula)
        with suppress(TacticFailedError):
            return self._prove_closed_inequality(goal.args[0], goal.name)
        negative_terms = [t for t in analysis.search.list_negative_terms() if t is not make_sub(*goal.args[::-1])]
        for term in negative_terms[:MAX_NEGATIVE_TERMS]:
            with suppress(TacticFailedError):
                contrary = self._prove_closed_inequality(make_neg(term), Operator.LE)
                known = analysis.solver.derive_implication(make_lt(term, ZERO_TERM))
                return self._rules.derive_linearly(goal, [contrary, known])
        for weight in analysis.search.list_positive_weights()[:MAX_POSITIVE_WEIGHTS]:
            with suppress(TacticFailedError):
                scaled = self._prove_closed_inequality(make_mul(weight, goal.args[0]), goal.name)
                sign = analysis.solver.derive_implication(make_lt(ZERO_TERM, weight))
                return self._rules.derive_linearly(
                    goal, [scaled, sign, *self._rules.list_sign_rules([weight, goal.args[0]])]
                )
        if condition := find_split_condition(analysis):
            raise CaseSplitRequiredError(condition)
        analysis.search.raise_case_split()
        raise TacticFailedError(goal)

    def _plan_inequality(self, term: Term, relation: Operator, position: Position) -> Plan:
        """Replace each maximum that increases `term`, and each such absolute value, by its cases."""
        rules, analysis, goal = self._rules, self.get_analysis(), make_op(relation, term, ZERO_TERM)
        atom = self._find_convex_atom(term)

        def plan_case(value: Term, case_position: Position) -> Plan:
            assert atom is not None  # adding 0 keeps a product with a constant uninterpreted, as it was before
            return self._plan_inequality(
                replace_subterm(term, atom, make_add(value, ZERO_TERM), under_binders=False), relation, case_position
            )

        if isinstance(atom, Op):
            _, *values = split_piecewise(atom)
            plans = [plan_case(value, position) for value in values]
            return lambda: rules.derive_linearly(position.state_goal(goal), [plan() for plan in plans])
        if isinstance(atom, Binder) and len(position.variables) < MAX_VARIABLES:
            if position.variables:  # a contraction argument may need the bound with the extremum in it
                analysis.library.range_templates.append(Template(position.variables, position.guards, term))
            variable, inner_position = self._enter_binder(atom, position)
            guard, body = atom.instantiate_body(variable)
            plan = plan_case(body, inner_position)

            def prove_extremum() -> Fact:
                law = laws.law_maximum if get_head(atom) == (BinderKind.MAX, variable.sort) else laws.law_minimum
                fact = rules.context.instantiate_law(law, variable, G=guard, f=body)
                nonempty, attained = list_conjuncts(fact.formula)[1].children
                assert isinstance(attained, Binder)
                facts = [fact, analysis.solver.derive_implication(nonempty, position.guards)]
                return rules.derive_linearly(
                    position.state_goal(goal), [*facts, *self._list_witness_facts(attained, variable, plan())]
                )

            return prove_extremum
        if not position.variables:
            return partial(self._prove_closed_inequality, term, relation)
        template = Template(position.variables, position.guards, term)
        maximum = analysis.search.get_maximum(template)
        is_assumed = bool(position.guards) and not analysis.solver.is_implied(maximum.nonempty)
        nonempty = rules.kernel.assume_formula(maximum.nonempty) if is_assumed else None
        if not is_assumed:
            analysis.search.activate_template(template, cost=0)

        def prove_by_maximum() -> Fact:
            analysis.search.activate_template(template, nonempty, cost=0)
            try:
                bound = self._prove_closed_inequality(maximum.term, relation)
            finally:
                analysis.search.deactivate_template(template)
            bound = rules.discharge_assumptions(bound, [maximum.nonempty])
            return rules.derive_linearly(
                position.state_goal(goal), [bound, *maximum.list_bound_facts(position.variables)]
            )

        return prove_by_maximum

    def _find_convex_atom(self, term: Term) -> Term | None:
        """Return a maximum or absolute value that increases `term`, or a minimum that decreases it."""
        reducer = self.get_analysis().reducer
        values = self.get_analysis().theory.evaluate_form(reducer.to_form(reducer.expander.expand_term(term)))
        for atom in iter_unbound_subterms(term):
            is_concave = get_head(atom) is Operator.MIN or is_binder(atom, BinderKind.MIN)
            if is_concave or get_head(atom) in (Operator.ABS, Operator.MAX) or is_binder(atom, BinderKind.MAX):
                uses = [(monomial, value) for monomial, value in values.items() if atom in monomial.factors]
                if uses and all(not monomial.variables and (value < 0) == is_concave for monomial, value in uses):
                    return atom
        return None

    def _prove_closed_inequality(self, term: Term, relation: Operator) -> Fact:
        analysis = self.get_analysis()
        for index, (closed_count, open_count, tier_count) in enumerate(ROUNDS[: self._round_count]):
            if (index >= self._round_index or index == 0) and self._budget.remaining > 0:
                if tier_count > 1:
                    analysis.library.add_decompositions()
                for tier in range(tier_count if self._task.use_library else 0):
                    for template in analysis.list_templates(tier):
                        analysis.search.activate_template(template)
                if fact := analysis.search.derive_bound(term, relation, closed_count, open_count):
                    self._round_index = max(index, self._round_index)
                    return fact
        raise TacticFailedError(make_op(relation, term, ZERO_TERM))
