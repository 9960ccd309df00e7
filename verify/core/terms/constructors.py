"""Term constructors that check sorts, and the limits `MAX_DEPTH` and `MAX_SIZE`."""

from collections.abc import Iterable, Sequence

from verify.core.numbers.rationals import Rational, mpq
from verify.core.terms.terms import (
    BOOL,
    FALSE,
    PROGRAM_KINDS,
    REAL,
    TRUE,
    BaseSort,
    Binder,
    BinderKind,
    BoundVar,
    Call,
    Const,
    FunctionSort,
    Op,
    Operator,
    SimplexSort,
    Sort,
    Symbol,
    Term,
    Var,
)
from verify.errors import LanguageError

MAX_DEPTH = 80
MAX_SIZE = 200_000

_SIGNATURES: frozendict[Operator, tuple[tuple[Sort, ...], Sort]] = frozendict(
    {
        **dict.fromkeys(
            [Operator.ADD, Operator.SUB, Operator.MUL, Operator.DIV, Operator.POW, Operator.MAX, Operator.MIN],
            ((REAL, REAL), REAL),
        ),
        **dict.fromkeys(
            [Operator.NEG, Operator.ABS, Operator.CEIL, Operator.FLOOR, Operator.EXP, Operator.LN, Operator.SQRT],
            ((REAL,), REAL),
        ),
        **dict.fromkeys([Operator.LE, Operator.LT], ((REAL, REAL), BOOL)),
        Operator.NOT: ((BOOL,), BOOL),
        Operator.IMPLIES: ((BOOL, BOOL), BOOL),
    }
)


def make_number(value: Rational | int) -> Const:
    return Const(mpq(value), REAL)


ZERO_TERM, ONE_TERM = make_number(0), make_number(1)


def make_op(name: Operator, *args: Term) -> Term:
    """Apply the operation `name`: a key of `_SIGNATURES`, or one that `_get_op_signature` lists."""
    expected, sort = _get_op_signature(name, [arg.sort for arg in args])
    expect_sorts(f"'{name}'", expected, args)
    return _check_term_limits(Op(name, args, sort))


def _get_op_signature(name: Operator, sorts: list[Sort]) -> tuple[tuple[Sort, ...], Sort]:
    """Return the expected argument sorts and the result sort of operation `name` applied to `sorts`."""
    match name, sorts:
        case Operator.AND | Operator.OR, [_, _, *_]:
            return (BOOL,) * len(sorts), BOOL
        case Operator.EQ, [sort, _]:
            return (sort, sort), BOOL
        case Operator.ITE, [_, sort, _]:
            return (BOOL, sort, sort), sort
        case Operator.APPLY, [FunctionSort() as maps, _]:
            return (maps, maps.source), maps.target
        case Operator.MASS, [SimplexSort() as simplex, *_]:
            return (simplex, *simplex.sorts), REAL
        case Operator.INDEX, [BaseSort() as sort] if is_finite(sort):
            return (sort,), REAL
        case _ if name in _SIGNATURES:
            return _SIGNATURES[name]
    raise LanguageError(f"there is no operation '{name}' on {', '.join(map(describe_sort, sorts)) or 'nothing'}")


def make_step(sort: Sort, number: Term) -> Term:
    """Return the element of `sort` whose index is `number`."""
    if isinstance(number, Op) and number.name is Operator.INDEX and number.args[0].sort is sort:
        return number.args[0]
    expect_sorts("a step", (REAL,), (number,))
    if not (isinstance(sort, BaseSort) and is_finite(sort)):
        raise LanguageError(f"{describe_sort(sort)} has no index")
    return _check_term_limits(Op(Operator.STEP, (number,), sort))


def make_call(symbol: Symbol, *args: Term) -> Term:
    expect_sorts(symbol.name, tuple([param.sort for param in symbol.params]), args)
    return _check_term_limits(Call(symbol, args, symbol.sort))


def make_binder(kind: BinderKind, variable: Var, guard: Term, body: Term) -> Term:
    """Bind `variable` in `guard` and `body`. For kind "avg", `guard` is the numeric weight."""
    if not (isinstance(variable.sort, SimplexSort) if kind in PROGRAM_KINDS else is_finite(variable.sort)):
        raise LanguageError(
            f"'{kind}' ranges over states, actions, blocks or policies, not {describe_sort(variable.sort)}"
        )
    sort: Sort = BOOL if kind in (BinderKind.FORALL, BinderKind.EXISTS) else REAL
    if kind in PROGRAM_KINDS:
        expect_sorts(f"'{kind}'", (BOOL, REAL), (guard, body))
        sort, body = (BOOL, ZERO_TERM) if kind == BinderKind.FEASIBLE else (REAL, body)
    elif kind != BinderKind.MAP:
        expect_sorts(f"'{kind}'", (REAL if kind == BinderKind.AVG else BOOL, sort), (guard, body))
    elif (
        isinstance(variable.sort, BaseSort)
        and isinstance(body.sort, BaseSort)
        and is_finite(body.sort)
        and guard is TRUE
    ):
        sort = FunctionSort(variable.sort, body.sort)
    else:
        raise LanguageError(f"a map must give a state, action or block everywhere, not {describe_sort(body.sort)}")

    return _check_term_limits(
        Binder(kind, variable.sort, _bind_variable(guard, variable, 0), _bind_variable(body, variable, 0), sort)
    )


def _bind_variable(term: Term, variable: Var, level: int) -> Term:
    """Replace `variable` with the bound variable of the binder that is `level` binders above `term`."""
    if variable not in term.free_variables:
        return term
    if term is variable:
        return BoundVar(level, variable.sort)
    level += isinstance(term, Binder)
    return term.replace_children(tuple([_bind_variable(child, variable, level) for child in term.children]))


def make_conjunction(formulas: Iterable[Term]) -> Term:
    """Return the flattened conjunction of `formulas`, in order, without duplicates or `TRUE`."""
    parts = list(dict.fromkeys(part for formula in formulas for part in list_conjuncts(formula)))
    return make_op(Operator.AND, *parts) if len(parts) > 1 else parts[0] if parts else TRUE


def list_conjuncts(formula: Term) -> list[Term]:
    if isinstance(formula, Op) and formula.name == Operator.AND:
        return [part for arg in formula.args for part in list_conjuncts(arg)]
    return [] if formula is TRUE else [formula]


def make_implication(premise: Term, conclusion: Term) -> Term:
    if premise is FALSE:
        return TRUE
    return conclusion if premise is TRUE or conclusion is TRUE else make_op(Operator.IMPLIES, premise, conclusion)


def make_forall(variables: Iterable[Var], body: Term, guard: Term = TRUE) -> Term:
    """Return the formula that `body` holds for all values of `variables` that satisfy `guard`."""
    if body is TRUE:
        return TRUE
    for variable in reversed(list(variables)):
        body, guard = make_binder(BinderKind.FORALL, variable, guard, body), TRUE
    return make_implication(guard, body)


def make_distribution_constraint(variables: Var | Sequence[Var], weight: Term) -> Term:
    """Return the formula that `weight` is a distribution over one variable, or a joint one over several."""
    variables, total = [variables] if isinstance(variables, Var) else variables, weight
    for variable in reversed(variables):
        total = make_binder(BinderKind.SUM, variable, TRUE, total)
    non_negative = make_forall(variables, make_op(Operator.LE, ZERO_TERM, weight))
    return make_op(Operator.AND, non_negative, make_op(Operator.EQ, total, ONE_TERM))


def is_finite(sort: Sort) -> bool:
    return sort is not REAL and sort is not BOOL and type(sort) is not SimplexSort


def describe_sort(sort: Sort) -> str:
    article = "an" if sort.kind.startswith(("a", "e")) else "a"
    return f"{article} {sort.kind}" + (f" (of {sort.name})" if is_finite(sort) else "")


def expect_sorts(operation_name: str, sorts: tuple[Sort, ...], args: tuple[Term, ...]) -> None:
    """Raise LanguageError, with a hint at the probable cause, unless `args` have `sorts`."""
    if sorts == tuple([arg.sort for arg in args]):
        return
    expected, actual = (
        ", ".join(map(describe_sort, sort_list)) or "nothing" for sort_list in (sorts, [arg.sort for arg in args])
    )
    mismatched_kinds = {sort.kind for sort in sorts} ^ {arg.sort.kind for arg in args}
    if len(sorts) != len(args):
        hint = "Check the number of arguments."
    elif expected == actual:
        hint = "These sets only share a name, as those of two MDPs do. When you use a lemma, give m=... first."
    elif isinstance(sorts[0], FunctionSort) and isinstance(args[0].sort, FunctionSort) and sorts[0] is not args[0].sort:
        hint = "phi.lift(pi) turns a policy on blocks into one on states."
    elif operation_name in ("'lt'", "'le'") and not any(arg.sort in (REAL, BOOL) for arg in args):
        hint = "Only numbers have an order; compare states, actions and blocks with == or !=."
    elif "formula" in mismatched_kinds or ("number" in mismatched_kinds and BOOL in sorts):
        hint = "Put each comparison in parentheses, as in (x <= y) & (y <= z); ite(formula, 1, 0) makes a number."
    elif {"state", "block"} & mismatched_kinds:
        hint = "A partition turns a state into its block, as in phi(s); phi.members(b) ranges over a block's states."
    else:
        hint = "Check the order of the arguments, and that they belong to the same MDP."
    raise LanguageError(f"{operation_name} takes {expected}, but got {actual}. {hint}")


def _check_term_limits(term: Term) -> Term:
    if term.depth > MAX_DEPTH or term.size > MAX_SIZE:
        raise LanguageError(
            f"a formula exceeds the limit of {MAX_DEPTH} nesting levels or {MAX_SIZE:,} subterms. "
            "Name some subterms with define(...)."
        )
    return term
