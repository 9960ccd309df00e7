"""Declare a partition: arbitrary, by an equivalence relation, or as the variable of a quantifier."""

from collections.abc import Callable
from dataclasses import replace

from verify.core.syntax.binders import count, exists, forall
from verify.core.syntax.declare import (
    check_closed_formula,
    check_flag,
    declare_symbol,
    finite_set,
)
from verify.core.syntax.map_ranges import maps
from verify.core.syntax.syntax import (
    Expr,
    Range,
    Value,
    iff,
    make_formula,
)
from verify.core.terms import constructors
from verify.core.terms.definedness import build_definedness_condition
from verify.core.terms.requirements import add_requirement, make_requirement
from verify.core.terms.terms import (
    QUANTIFIED_PARTITION_NAME,
    TRUE,
    BaseSort,
    Binder,
    BinderKind,
    Lambda,
    Op,
    Operator,
    Role,
    Term,
    Var,
    substitute_variables,
)
from verify.errors import LanguageError
from verify.logic.vocabulary.mdps import SymbolicMdp
from verify.logic.vocabulary.partitions import BucketRelation, SymbolicPartition


def partition(
    mdp: SymbolicMdp,
    name: str = "φ",
    *,
    by: Callable[[Expr, Expr], Value] | None = None,
    assume_equivalence: bool = False,
) -> SymbolicPartition:
    """Declare an arbitrary partition of the states, or the partition into the classes of an equivalence relation.

    Args:
        mdp: The MDP whose states are partitioned.
        name: The name in printed statements and witnesses.
        by: A function from two states to a formula. The claim is undefined where it is not an equivalence.
        assume_equivalence: Whether to exclude the instances on which `by` is not an equivalence instead.

    Example:
        >>> psi = partition(m, "ψ", by=lambda s, t: m.V(s) == m.V(t))
        >>> statement = given(m.phi.is_q_star).then(m.phi.finer_than(psi))
    """
    if not isinstance(mdp, SymbolicMdp):
        raise LanguageError('a partition is of an MDP, as in partition(m, "ψ") or partition(m.abstract, "ψ")')
    check_flag("assume_equivalence", assume_equivalence)
    name = mdp.reserve_name(name)
    blocks = finite_set(f"{mdp.states.sort.name}/{name}", "block")
    pair = Var(mdp.states.sort), Var(mdp.states.sort)
    relation = None if by is None else Lambda(pair, make_formula("by", by, *map(Expr, pair)))
    label = declare_symbol(name, [mdp.states], blocks.sort, f"a partition of {mdp.states.sort.name}", Role.PARTITION)
    assert isinstance(blocks.sort, BaseSort)
    blocks.sort.dependencies = (label.symbol,)
    condition = forall(blocks, lambda b: exists(mdp.states, lambda s: label(s) == b))
    if relation:
        check_closed_formula(name, relation.body, pair)
        label.symbol.support = relation
        label.symbol.meaning += " into the classes of a relation"
        requirement: Term = TRUE
        if assume_equivalence:
            label.symbol.meaning += ", assumed to be an equivalence"
        else:
            formula = by.get_requirement() if isinstance(by, BucketRelation) else _build_equivalence_formula(relation)
            requirement = make_requirement(f"the relation of {name} is an equivalence", formula)
        add_requirement(label.symbol, requirement)
        class_constraint = constructors.make_forall(
            pair, iff(label(Expr(pair[0])) == label(Expr(pair[1])), Expr(relation.body)).term
        )
        condition &= Expr(constructors.make_implication(requirement, class_constraint))
    label.symbol.condition = condition.term
    return SymbolicPartition(mdp, name, blocks, label)


def _build_equivalence_formula(relation: Lambda) -> Term:
    """Return the formula that `relation` is defined everywhere, reflexive, symmetric and transitive."""
    s, t = relation.params
    everywhere_defined = constructors.make_forall([s, t], build_definedness_condition(relation.body))
    if _is_equality_of_features(relation.body, s, t):
        return everywhere_defined
    u = Var(s.sort)
    reflexive = constructors.make_forall([s], relation(s, s))
    symmetric = constructors.make_forall([s, t], relation(t, s), relation(s, t))
    transitive = constructors.make_forall(
        [s, t, u], relation(s, u), constructors.make_conjunction([relation(s, t), relation(t, u)])
    )
    return constructors.make_conjunction([everywhere_defined, reflexive, symmetric, transitive])


def _is_equality_of_features(formula: Term, s: Var, t: Var) -> bool:
    """Return whether `formula` is a conjunction of equations f(s) == f(t), which makes it an equivalence."""
    match formula:
        case Op(name=Operator.AND, args=args):
            return all(_is_equality_of_features(arg, s, t) for arg in args)
        case Op(name=Operator.EQ, args=(left, right)):
            return any(
                y not in left.free_variables and substitute_variables(left, {x: y}) is right
                for x, y in ((s, t), (t, s))
            )
        case Binder(kind=BinderKind.FORALL):
            _, guard, body = formula.opened_form
            return guard.free_variables.isdisjoint((s, t)) and _is_equality_of_features(body, s, t)
    return False


def labellings(mdp: SymbolicMdp, labels: Range[Expr] | None = None) -> Range[SymbolicPartition]:
    """Return the range of all partitions, represented as maps from states to labels.

    A sum or a count includes each partition once, however many maps represent it.

    Args:
        mdp: The MDP whose states are partitioned.
        labels: The range of labels. The default, the states themselves, represents every partition.

    Example:
        >>> formula = exists(labellings(m), lambda psi: psi.is_q_star & (psi.size <= 2))
    """
    if not isinstance(mdp, SymbolicMdp):
        raise LanguageError("labellings takes an MDP, as in labellings(m)")
    label_range = mdp.states if labels is None else labels
    label_maps = maps(mdp.states, label_range)
    variable = Var(label_maps.sort)

    def has_same_blocks(other: Expr) -> Expr:
        label_map = Expr(variable)
        return forall(mdp.states, mdp.states, lambda s, t: iff(label_map(s) == label_map(t), other(s) == other(t)))

    multiplicity = Lambda((variable,), count(label_maps.where(has_same_blocks)).term)
    all_labels = Range(label_range.sort, Expr)
    return replace(
        label_maps,
        wrap_element=lambda label: SymbolicPartition(mdp, QUANTIFIED_PARTITION_NAME, all_labels, Expr(label)),
        multiplicity=multiplicity,
    )
