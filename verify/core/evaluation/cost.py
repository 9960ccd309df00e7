"""An estimate of the work of evaluating a statement, from the sizes alone."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cache
from math import prod
from typing import Any

from verify.core.evaluation.values import compute_cardinality
from verify.core.terms.contraction import count_index_parameters
from verify.core.terms.programs import analyze_program
from verify.core.terms.statement import Statement
from verify.core.terms.terms import PROGRAM_KINDS, Binder, Call, Op, Operator, Symbol, Term, Var

_ENCLOSURE_STEPS = 10_000  # of an exponential in an equation, which is evaluated in intervals in each iteration
_PROGRAM_STEPS = 8_000  # the fixed cost of solving and checking a linear program


def estimate_evaluation_steps(statement: Statement, sizes: Mapping[Any, int]) -> int:
    """Return an upper estimate of the steps of `evaluate_statement` at `sizes`, excluding equation solving."""

    @cache
    def count_steps(term: Term) -> int:
        if isinstance(term, Binder) and term.kind in PROGRAM_KINDS:
            return count_program_steps(term)
        if isinstance(term, Op) and term.name is Operator.EXP and any(symbol.is_recursive for symbol in term.symbols):
            return _ENCLOSURE_STEPS + count_steps(term.args[0])
        iteration_count = compute_cardinality(term.range, sizes) if isinstance(term, Binder) else 1
        return 1 + iteration_count * sum(map(count_steps, term.children))

    def count_program_steps(binder: Binder) -> int:
        """Count the coefficients' steps, and one pivot on the whole matrix for each row."""
        coefficients = analyze_program(binder).list_coefficients()
        counts = [
            prod(compute_cardinality(x.sort, sizes) for x in scopes if isinstance(x, Var)) for scopes, _ in coefficients
        ]
        steps = sum(count * count_steps(term) for count, (_, term) in zip(counts, coefficients, strict=True))
        return _PROGRAM_STEPS + 4 * steps + 8 * sum(counts) ** 2 // counts[0]

    def record_table_requests(term: Term, iteration_counts: Mapping[Var, int]) -> None:
        """Record how many tables of a family such as V[π] the calls in `term` request. Only those are computed."""
        if term.symbols.isdisjoint(families):
            return
        if isinstance(term, Call) and (index := term.args[: count_index_parameters(term.symbol)]):
            varying = frozenset().union(*(arg.free_variables for arg in index))
            requested_tables[term.symbol][index] = prod(iteration_counts[variable] for variable in varying)
        if isinstance(term, Binder):
            iteration_counts = {**iteration_counts, term.opened_form[0]: compute_cardinality(term.range, sizes)}
        for child in term.opened_form[1:] if isinstance(term, Binder) else term.children:
            record_table_requests(child, iteration_counts)

    families = set(filter(count_index_parameters, statement.symbols))
    requested_tables: defaultdict[Symbol, dict[tuple[Term, ...], int]] = defaultdict(dict)
    formulas = (*statement.conditions, *statement.premises, statement.conclusion)
    for formula in formulas:
        record_table_requests(formula, {})
    total = sum(map(count_steps, formulas))
    for symbol in reversed(statement.symbols):
        extents, count = (
            [compute_cardinality(param.sort, sizes) for param in symbol.params],
            count_index_parameters(symbol),
        )
        table_count = min(prod(extents[:count]), sum(requested_tables[symbol].values())) if count else 1
        extents[:count] = [min(extent, table_count) for extent in extents[:count]]
        for term in filter(None, (symbol.domain, symbol.equation)):
            total += table_count * prod(extents[count:]) * count_steps(term)
            record_table_requests(term, dict(zip(symbol.params, extents, strict=True)))
    return total
