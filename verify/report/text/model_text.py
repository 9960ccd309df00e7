"""Text output of `solve`, `abstract` and `audit`."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from verify.api.audit import Audit
from verify.api.bounded_values import BoundedValues
from verify.api.solve import SmallestAbstraction, SolvedModel
from verify.mdp.model import Mdp
from verify.report.text import audit_text as words
from verify.report.text.formatting import escape_control_characters, format_model_summary
from verify.report.text.model_tables import ModelTable, build_audit_tables, build_solution_tables

MAX_ROWS = 60  # per table, unless --all is given


def format_solution(solved: SolvedModel | BoundedValues, in_full: bool) -> Iterator[str]:
    yield from format_heading(solved.mdp)
    tables = build_solution_tables(solved, max_length=10**9 if in_full else 50)
    for note in tables.notes:
        yield from (note, "")
    values = tables.values
    yield from format_table([values.header, *islice(values.rows, None if in_full else MAX_ROWS)])
    if values.row_count > MAX_ROWS and not in_full:
        yield f"... and {values.row_count - MAX_ROWS:,} more; --all or --json gives every state."


def format_abstractions(abstractions: Sequence[SmallestAbstraction], in_full: bool, skipped: bool) -> Iterator[str]:
    """`skipped` is true if the type q_pi_any_policy was omitted because of the model's size."""
    mdp = abstractions[0].mdp
    yield from format_heading(mdp)
    rows = [("type", "blocks", "")]
    for abstraction in abstractions:
        caveat = (
            "" if abstraction.minimal else f"not proved minimal: at least {abstraction.at_least:,} (try more --effort)"
        )
        rows.append((words.TYPE_NAMES[abstraction.type], f"{abstraction.size:,}", caveat))
    yield from format_table(rows)
    if skipped:
        yield "Q^pi over all ground policies is slow on a model this large; --type q_pi_any_policy asks for it."
    if not in_full and len(mdp.states) > MAX_ROWS // 3:
        yield from ("", "--all or --json lists the blocks.")
        return
    yield ""
    yield from format_table(
        (words.TYPE_NAMES[abstraction.type], " ".join(f"{{{', '.join(block)}}}" for block in abstraction.blocks))
        for abstraction in abstractions
    )


def format_audit(audit: Audit) -> Iterator[str]:
    tables = build_audit_tables(audit)
    yield from format_heading(audit.mdp, tables.summary)
    yield escape_control_characters("{}. {}".format(*words.describe_verdict(audit)))
    yield from format_table(("", *row) for row in tables.loss.rows)
    yield from _format_section(tables.types)
    if tables.lost_actions.row_count:
        yield from _format_section(tables.lost_actions, words.MAX_LISTED_ITEMS)
    yield from _format_section(tables.theorems)


def format_ranking(audits: Sequence[Audit]) -> Iterator[str]:
    yield from format_heading(audits[0].mdp)
    yield from format_table(words.build_ranking_rows(audits))
    yield from ("", words.RANKING_CAVEAT)


def _format_section(table: ModelTable, max_rows: int | None = None) -> Iterator[str]:
    yield from ("", table.title)
    yield from format_table(("", *row) for row in islice(table.rows, max_rows))
    if max_rows is not None and table.row_count > max_rows:
        yield f"  ... and {table.row_count - max_rows:,} more; --json gives them all."


def format_heading(mdp: Mdp, summary: str = "") -> Iterator[str]:
    yield escape_control_characters(summary or format_model_summary(mdp))
    yield from (f"Note: {escape_control_characters(note)}" for note in mdp.notes)
    yield ""


def format_table(rows: Iterable[Sequence[str]]) -> Iterator[str]:
    """Plain padded columns: rich takes minutes over a million rows, and would wrap long numbers."""
    cells = [list(map(escape_control_characters, row)) for row in rows]
    widths = [min(max(map(len, column)), 64) for column in zip(*cells, strict=True)]
    return ("  ".join(map(str.ljust, row, widths, strict=False)).rstrip() for row in cells)
