"""Templates from linear dependencies between rewards, since a policy's value is linear in them."""

from collections.abc import Iterator, Sequence
from itertools import product

from verify.core.terms.terms import Call, FunctionSort, Term
from verify.prove.linear.builders import make_mul, make_sub, make_total
from verify.prove.linear.monomials import get_free_variables
from verify.prove.linear.reduction import Form, Reducer, Scope
from verify.prove.linear.scalars import Coefficient
from verify.prove.linear.templates import Template
from verify.prove.linear_forms import is_recursive

type _Combination = dict[Template, Coefficient]


def iter_relation_templates(reducer: Reducer, functions: Sequence[Template]) -> Iterator[Template]:
    """Yield, with both signs, each combination of recursive `functions` in which their rewards cancel.

    Plain differences are omitted, as `FunctionSet` has them. A combination may need the value of a policy under
    other rewards, which is not among `functions`. That value is also compared with the optimal values.
    """
    optimal_values = [f for f in functions if isinstance(f.term, Call) and is_recursive(f.term) and not _get_policy(f)]
    for combination in _iter_dependencies(reducer, list(dict.fromkeys([*functions, *_iter_evaluations(functions)]))):
        term = make_total([make_mul(reducer.field.to_term(c), function.term) for function, c in combination.items()])
        yield (template := next(iter(combination))._replace(term=term))
        yield template.negate_term()
        for function, optimal in product(combination, optimal_values):
            if function not in functions and function.variables == optimal.variables:
                yield function._replace(term=make_sub(function.term, optimal.term))


def _get_policy(function: Template) -> Term | None:
    """Return the deterministic policy whose value `function` is."""
    match function.term:
        case Call(symbol=symbol, args=(policy, _)) if symbol.is_recursive and isinstance(policy.sort, FunctionSort):
            return policy
    return None


def _iter_evaluations(functions: Sequence[Template]) -> Iterator[Template]:
    """Yield each policy value in `functions` at each of their policies."""
    policies = dict.fromkeys(filter(None, map(_get_policy, functions)))
    for function, policy in product(functions, policies):
        if (own := _get_policy(function)) and own.sort == policy.sort:
            yield function._replace(term=function.term.replace_children((policy, function.term.children[1])))


def _iter_dependencies(reducer: Reducer, functions: Sequence[Template]) -> Iterator[_Combination]:
    """Yield a basis of the combinations of `functions` whose rewards cancel, by Gaussian elimination."""
    one = reducer.field.one
    basis: list[tuple[Form, _Combination]] = []  # in echelon form: the pivot of a form is its first monomial
    for function in functions:
        if not (rewards := _compute_reward_form(reducer, function)):
            continue
        combination = {function: one}
        for form, summands in basis:
            if (pivot := next(iter(form))) in rewards:
                factor = -rewards[pivot] / form[pivot]
                rewards = _add_multiple(rewards, factor, form)
                combination = _add_multiple(combination, factor, summands)
        if rewards:
            basis.append((rewards, combination))
        elif list(combination.values()) != [one, -one]:
            yield combination


def _compute_reward_form(reducer: Reducer, function: Template) -> Form:
    """Return the monomials of the equation of `function` that depend on the point, but not on `function` itself."""
    call = function.term
    if not (isinstance(call, Call) and call.symbol.is_recursive) or function.guards:
        return {}
    form = reducer.normalize_term(call.symbol.instantiate_equation(*call.args), Scope())
    return {
        monomial: coefficient
        for monomial, coefficient in form.items()
        if get_free_variables(monomial) and all(call.symbol not in factor.symbols for factor in monomial.factors)
    }


def _add_multiple[K](
    left: dict[K, Coefficient], factor: Coefficient, right: dict[K, Coefficient]
) -> dict[K, Coefficient]:
    """Return `left` + `factor` · `right`, without its zero entries."""
    return Reducer.add_summands([*left.items(), *((key, factor * value) for key, value in right.items())])
