"""Turn the guards of a universal conclusion into premises, which the decoder can repair."""

from dataclasses import replace
from functools import lru_cache

from verify.core.terms.constructors import make_call, make_conjunction, make_op
from verify.core.terms.statement import Statement
from verify.core.terms.terms import TRUE, Binder, BinderKind, Op, Operator, Symbol, Term
from verify.logic.dependencies import unfold_definition
from verify.sample.batch.constraints import Constraint, iter_constraints
from verify.sample.generation.draw_order import is_number


@lru_cache(maxsize=64)
def skolemize_conclusion(statement: Statement) -> Statement:
    """Rewrite the conclusion `∀ x: p(x) ⇒ q(x)` as the premise `p(c)` and the conclusion `q(c)`, for a new variable c.

    A witness of the result is one of `statement`. Unless the decoder can repair p, return `statement`, since the
    maximum over all x is a better margin.
    """
    result, antecedents, goal = statement, list[Term](), statement.conclusion
    tolerances = set(filter(is_number, statement.variables)) - {sort.horizon for sort in statement.sorts}
    is_quantified = False
    while not statement.existential and (parts := _split_implication(goal)):
        is_quantified |= not (isinstance(goal, Op) and goal.name is Operator.IMPLIES)
        antecedent, goal = parts
        antecedents.append(antecedent)
        if is_quantified and any(_needs_repair(item, tolerances) for item in iter_constraints(antecedent)):
            premises = (*statement.premises, make_conjunction(antecedents))
            result = replace(statement, premises=premises, conclusion=goal, declared=statement.symbols)
    return result


def _needs_repair(constraint: Constraint, tolerances: set[Symbol]) -> bool:
    """Whether it is an equality, or sets the tight value of one of `tolerances`. Mutation rarely meets either."""
    return constraint.relation is Operator.EQ or any(map(constraint.is_affine_in, constraint.variables & tolerances))


def _split_implication(formula: Term) -> tuple[Term, Term] | None:
    """Return an antecedent and a consequent, with a new variable in place of an outermost universal one."""
    match formula:
        case Op(name=Operator.IMPLIES, args=(antecedent, consequent)):
            return antecedent, consequent
        case Binder(kind=BinderKind.FORALL):
            return formula.instantiate_body(_create_variable(formula))
        case Op(name=Operator.NOT, args=(Binder(kind=BinderKind.EXISTS) as binder,)):
            guard, body = binder.instantiate_body(_create_variable(binder))
            return guard, make_op(Operator.NOT, body)
    return None if (definition := unfold_definition(formula)) is None else (TRUE, definition)


def _create_variable(binder: Binder) -> Term:
    return make_call(Symbol("skolem", (), binder.range))
