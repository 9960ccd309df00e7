"""A statement and its definitions as a listing: their order, and their lines of indented text."""

from itertools import chain

from verify.core.terms.statement import Statement
from verify.core.terms.terms import BOOL, TRUE, Role, Symbol
from verify.logic.printing.render import FormulaLine, to_text


def render_statement_lines(statement: Statement) -> list[str]:
    """Render `statement` as lines of text, without unfolding definitions."""
    lines = to_text.render_statement(statement)
    margin = max(len(line.lead) for line in lines)
    return [f"{line.lead:>{margin}} {_format_line(line)}" for line in lines]


def render_definition_lines(statement: Statement) -> list[str]:
    """Render the definition of each quantity and variable of `statement`."""
    return [
        _format_line(line)
        for symbol in chain(*order_definitions(statement))
        for line in to_text.render_symbol_details(symbol)
    ]


def order_definitions(statement: Statement) -> tuple[list[Symbol], list[Symbol]]:
    """Split the symbols into primary (referenced or constrained quantities, partitions by a relation) and others."""
    referenced = [symbol for formula in (*statement.premises, statement.conclusion) for symbol in formula.symbols]
    order = sorted(statement.symbols, key=lambda symbol: (symbol.is_variable, symbol.sort is not BOOL))
    referenced += [symbol for symbol in order if symbol.condition is not TRUE]
    primary = [symbol for symbol in order if symbol in referenced and not symbol.is_variable]
    primary += [symbol for symbol in order if symbol.role is Role.PARTITION and symbol.support]
    return primary, [symbol for symbol in order if symbol not in primary]


def _format_line(line: FormulaLine) -> str:
    return "  " * line.depth + line.formula + (f"  — {line.gloss}" if line.gloss else "")
