"""The stock premises, in the variable names of a claim."""

import ast
from collections.abc import Iterator, Sequence
from itertools import chain, count

from verify.core.syntax.premises import given
from verify.core.terms.constructors import list_conjuncts
from verify.core.terms.statement import get_dependencies
from verify.logic.dependencies import unfold_conjuncts
from verify.logic.vocabulary.parameter_types import Setting, Tasks
from verify.logic.vocabulary.partitions import Weights
from verify.repairs.candidates import AddedPremise, Change
from verify.repairs.source import Edit
from verify.repairs.trace import Evaluation, Scope, Trace


class StockPremises:
    """The stock premises that use only variables of the statement, and that it does not already have."""

    def __init__(self, trace: Trace) -> None:
        self._evaluation = _find_premise_evaluation(trace)
        scope, statement = trace.get_scope(self._evaluation), trace.statement
        present = {*unfold_conjuncts(*statement.premises), *chain(*map(list_conjuncts, statement.conditions))}
        self.premises: list[AddedPremise] = []
        for name, expression, group in _iter_expressions(scope):
            if (formula := scope.evaluate_text(expression)) is None or present >= {*unfold_conjuncts(formula)}:
                continue
            if all(symbol in statement.variables for symbol in get_dependencies(formula) if symbol.is_variable):
                present |= {*unfold_conjuncts(formula)}
                self.premises.append(AddedPremise(formula, name, expression, group))

    def build_change(self, premises: Sequence[AddedPremise]) -> Change:
        text = ", ".join(premise.expression for premise in premises)
        names = " and ".join(premise.name for premise in premises)
        return Change(f"Require {names}.", text, self._build_edits(text))

    def _build_edits(self, text: str) -> tuple[Edit, ...] | None:
        if self._evaluation is None:
            return None
        site = self._evaluation.site
        index, start, end, _ = site.span
        if not isinstance(self._evaluation.value, given):
            return Edit(index, start, start, f"given({text}).then("), Edit(index, end, end, ")")
        if site.argument_end is None:
            return (Edit(index, end - 1, end - 1, text),)
        return (Edit(index, site.argument_end, site.argument_end, f", {text}"),)


def _find_premise_evaluation(trace: Trace) -> Evaluation | None:
    """Return the evaluation of the returned formula if the claim returns one, or else of the last `given(...)`."""
    for evaluation in reversed(trace.evaluations):
        site = evaluation.site
        if isinstance(evaluation.value, given):
            if site.node_type is ast.Call and site.span.text.partition("(")[0].endswith("given"):
                return evaluation
        elif (
            site.parent_type is ast.Return
            and evaluation is trace.evaluations[-1]
            and evaluation.value is trace.statement.conclusion
        ):
            return evaluation
    return None


def _iter_expressions(scope: Scope) -> Iterator[tuple[str, str, object]]:
    """Yield the name, the Python expression and the group of each stock premise about the variables of `scope`."""
    s, a, b, task = (
        next(name for index in count() if (name := f"{stem}{index or ''}") not in scope.variables)
        for stem in ("s", "a", "b", "task")
    )
    settings = [name for name, value in scope.variables.items() if isinstance(value, Setting)]
    weights = [name for name, value in scope.variables.items() if isinstance(value, Weights)]
    for name in (*weights, *(f"{setting}.weights" for setting in settings)):
        yield f"positive weights in {name}", f"{name}.positive", (name, "weights")
    for name, _ in scope.iter_mdp_names():
        yield f"a discount below 1 in {name}", f"{name}.discount < 1", (name, "discount below 1")
        yield f"a discount above 0 in {name}", f"{name}.discount > 0", (name, "discount above 0")
        yield f"the same actions in every state of {name}", f"{name}.offers_everything", (name, "actions")
    for name, value in [*scope.variables.items(), *((f"{setting}.abstract", None) for setting in settings)]:
        m, template = name, "{}"
        if isinstance(value, Tasks):
            m, template = f"{name}({task})", f"forall({name}.tasks, lambda {task}: {{}})"
        elif value is not None and name not in dict(scope.iter_mdp_names()):
            continue
        if value is not None:
            non_negative = f"forall({m}.pairs, lambda {s}, {a}: {m}.R({s}, {a}) >= 0)"
            yield f"non-negative rewards in {name}", template.format(non_negative), (name, "rewards")
            for low in (-1, 0):
                expression = template.format(f"{m}.rewards_within({low}, 1)")
                yield f"rewards in [{low}, 1] in {name}", expression, (name, "rewards")
        is_unique = f"implies({m}.is_best({s}, {a}) & {m}.is_best({s}, {b}), {a} == {b})"
        expression = template.format(f"forall({m}.pairs, {m}.actions, lambda {s}, {a}, {b}: {is_unique})")
        yield f"a unique optimal action in every state of {name}", expression, (name, "optimal action")
