"""The content of solution and audit reports, shared by the text and HTML printers, which escape and truncate it."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from math import ceil, floor

from gmpy2 import mpz

from verify.api.audit import Audit
from verify.api.bounded_values import BoundedValues
from verify.api.solve import SolvedModel
from verify.core.numbers.rationals import Rational, mpq
from verify.mdp.model import Mdp
from verify.report.text import audit_text
from verify.report.text.formatting import format_count, format_model_summary, format_readable


@dataclass(frozen=True)
class ModelTable:
    """`rows` may be a single-use iterator, so that a printer formats only the rows that it shows."""

    title: str
    header: list[str]
    rows: Iterable[list[str]]
    row_count: int


@dataclass(frozen=True)
class SolutionTables:
    notes: list[str]
    values: ModelTable


@dataclass(frozen=True)
class AuditTables:
    summary: str
    loss: ModelTable
    types: ModelTable
    lost_actions: ModelTable
    theorems: ModelTable


def build_solution_tables(solved: SolvedModel | BoundedValues, max_length: int = 40) -> SolutionTables:
    """Fractions longer than `max_length` characters are shown as decimals."""
    if isinstance(solved, BoundedValues):
        return _build_bound_tables(solved)
    format_value = partial(format_readable, max_length=max_length)
    start, values = solved.convert_start_value(format_value), solved.convert_values(format_value)
    header = ["state", _get_value_heading(solved.mdp), "optimal actions"]
    rows = ([state, value, ", ".join(solved.optimal_actions[state])] for state, value in values.items())
    notes = [f"From the start: {start}"] if start else []
    return SolutionTables(notes, ModelTable("Optimal values", header, rows, len(values)))


def _get_value_heading(mdp: Mdp) -> str:
    if mdp.is_reachability:
        return f"{'minimum' if mdp.costs else 'maximum'} probability"
    return "least cost" if mdp.costs else "V*"


def _build_bound_tables(solved: BoundedValues) -> SolutionTables:
    """The bounds are decimals with a fixed number of digits, and are shown in full."""
    denominator = mpz(solved.rational_bounds.denominator)
    digit_count = len(str(denominator)) - 1

    def format_bound(bound: Rational) -> str:
        integer_part, fraction_part = divmod(mpz(abs(bound) * denominator), denominator)
        return f"{'-' * (bound < 0)}{integer_part}.{str(fraction_part).zfill(digit_count)}"

    quantity = _get_value_heading(solved.mdp)
    notes = ["The bounds are proved, and also hold for the policy shown."]
    if start := solved.convert_start_bounds(lambda bound: bound * denominator):
        low, high = floor(start[0]), ceil(start[1])
        notes.append(f"From the start: {format_bound(mpq(low, denominator))} to {format_bound(mpq(high, denominator))}")
    header = ["state", f"{quantity} at least", "at most", "action"]
    rows = ([state, *bounds, solved.policy[state]] for state, bounds in solved.iterate_bounds(format_bound))
    return SolutionTables(notes, ModelTable("Bounds on the optimal values", header, rows, len(solved.mdp.states)))


def build_audit_tables(audit: Audit) -> AuditTables:
    source = f" from dropping {', '.join(audit.dropped)}" if audit.dropped else ""
    details = list(map(list, audit_text.list_audit_details(audit)))
    types = [list(audit_text.describe_type_result(audit, kind)) for kind in audit.types]
    lost_actions = ([audit_text.describe_lost_action(item)] for item in audit.lost_actions)
    theorems = [
        [theorem.id, theorem.statement, audit_text.describe_theorem_outcome(theorem, audit)]
        for theorem in audit.theorems
    ]
    return AuditTables(
        summary=f"{format_model_summary(audit.mdp)}; {format_count(audit.size, 'block')}{source}",
        loss=ModelTable("Loss", [], details, len(details)),
        types=ModelTable("Types", ["type", "holds", "why not"], types, len(types)),
        lost_actions=ModelTable("Optimal actions that a block loses", [], lost_actions, len(audit.lost_actions)),
        theorems=ModelTable("Theorems", ["claim", "says", "here"], theorems, len(theorems)),
    )
