"""Verdicts, witnesses and claims on a terminal. All text goes in as `Text`, which rich never reads as markup."""

from collections.abc import Iterable, Mapping, Sequence

from rich import box
from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.padding import Padding
from rich.table import Table as Grid
from rich.text import Text

from verify.core.evaluation.evaluate import evaluate_statement
from verify.core.syntax.claims import Claim, Verdict
from verify.core.terms.statement import Statement
from verify.logic.instances.explain import explain_formula
from verify.logic.instances.instance import Instance
from verify.logic.printing.listing import render_definition_lines, render_statement_lines
from verify.report.text.formatting import escape_control_characters, format_count
from verify.report.text.tables import ReportTable, build_instance_tables
from verify.report.text.verdict_text import (
    FINDINGS,
    KERNEL_HEADING,
    PROSE_HEADING,
    count_verdicts,
    describe_evidence_limits,
    describe_premise_check,
    describe_repair,
    describe_unchecked_argument,
    describe_unexpected_result,
    describe_verdict,
    format_comparison,
    format_sizes,
    get_repair_title,
)
from verify.run.figure_data import SizeRow
from verify.run.replay import ReplayedWitness, read_instance, read_statement
from verify.run.results import ExpectationStatus, NoteKind, PremiseCheck, ProofRecord, Repair, Report, Result, StepCheck
from verify.run.witness import Document
from verify.scheduling.baseline import Change

_COLOURS = {
    ExpectationStatus.OK: "green",
    ExpectationStatus.EVIDENCE_MISSING: "yellow",
    ExpectationStatus.AGAINST_EXPECTATION: "bold red",
}
_MAX_DETAILED_CLAIMS = 6  # up to this many claims, each is shown in full


def print_line(console: Console, text: str, style: str = "", indent: int = 0) -> None:
    for line in text.split("\n"):
        console.print(Text(" " * indent + escape_control_characters(line), style), soft_wrap=True)


def print_report(console: Console, report: Report, claims: Mapping[str, Claim], is_verbose: bool) -> None:
    for result in report.claims:
        has_extras = result.premises or result.tightest or result.has_note(NoteKind.NO_REPAIR)
        is_detailed = (
            is_verbose
            or len(report.claims) <= _MAX_DETAILED_CLAIMS
            or not result.ok
            or has_extras
            or result.has_note(NoteKind.ABORTED)
        )
        if is_detailed or result.verdict is Verdict.REFUTED:
            print_result(console, result, claims.get(result.id), is_brief=not is_detailed)
    if report.table_2:
        _print_table(console, _build_size_table(report.table_2), 0)
        console.print()
    width = max((len(result.id) for result in report.claims), default=0)
    for result in report.claims:
        line = Text.assemble(f"{result.id:{width}}  ", (f"{result.verdict:11}", _COLOURS[result.standing]))
        console.print(line + Text(f"  {_format_summary(result)}"), soft_wrap=True)
    counts = ", ".join(f"{count} {verdict}" for verdict, count in count_verdicts(report.claims).items())
    failing = sum(not result.ok for result in report.claims)
    outcome = f"{failing} not as expected" if failing else "all as expected"
    print_line(console, f"\n{format_count(len(report.claims), 'claim')}: {counts}; {outcome}.", "bold")


def _build_size_table(rows: list[SizeRow]) -> ReportTable:
    def format_cell(row: SizeRow, column: str) -> str:
        printed = row.printed.get(column, str(row.computed[column]))
        return f"{row.computed[column]}" + ("" if printed == str(row.computed[column]) else f" ({printed})")

    columns = list(rows[0].computed)
    title = "Table 2 of Li et al., recomputed, with the printed size in brackets where it differs"
    return ReportTable(
        title, ["domain", *columns], [[row.domain, *(format_cell(row, c) for c in columns)] for row in rows], 1
    )


def _format_summary(result: Result) -> str:
    """Return the text after the verdict: the extent of the evidence, and why the result fails if it does."""
    if result.ok:
        return _summarize_result(result)
    is_undecided = result.verdict in (Verdict.TESTED, Verdict.BOUNDED)
    return (
        f"{_summarize_result(result)}. {describe_unexpected_result(result)}"
        if is_undecided
        else describe_unexpected_result(result)
    )


def _summarize_result(result: Result) -> str:
    if result.witness:
        size = (
            f"{len(result.witness['states'])}×{len(result.witness['actions'])} " if "states" in result.witness else ""
        )
        repairs = f"; {format_count(len(result.repairs), 'repair')}" if result.repairs else ""
        return f"{size}witness{', reused' * result.reused}{repairs}"
    assumed = f"; assumed, not checked: {', '.join(result.assuming)}" if result.verdict is Verdict.CONDITIONAL else ""
    if result.reused:
        return f"certificate, reused{assumed}"
    has_size = result.verdict is Verdict.BOUNDED and max(result.bounded) > (1, 1)
    bounded = f"; no counterexample at {format_sizes(result.bounded)}" if has_size else ""
    return f"{result.random.met + result.generated.met:,} sampled, {result.smt.met:,} SMT-generated{bounded}{assumed}"


def print_result(console: Console, result: Result, claim: Claim | None, is_brief: bool = False) -> None:
    """Without `claim`, each instance is shown by the statement that its document holds."""
    console.print(Text.assemble((result.id, "bold"), "  ", (result.verdict, _COLOURS[result.standing])))
    details = [] if is_brief else [describe_verdict(result), *describe_evidence_limits(result)]
    for sentence in filter(None, [claim.summary if claim else "", *details]):
        print_line(console, sentence, indent=2)
    if result.verdict is Verdict.CONDITIONAL and claim:
        print_line(console, KERNEL_HEADING, "bold", 2)
        print_line(console, "\n".join(render_statement_lines(claim.statement)), indent=4)
        print_line(console, PROSE_HEADING, "bold", 2)
        print_line(console, "\n".join(describe_unchecked_argument(result.assuming, claim, {})), indent=4)
    if result.witness:
        print_document(console, result.witness, claim)
    if result.verdict is Verdict.REFUTED and claim and claim.repair:
        print_line(console, f"Repair: {claim.repair}", indent=2)
    for repair in result.repairs:
        print_repair(console, repair, indent=2)
    for case in filter(None, (result.undefined, result.tightest)):
        print_line(console, case.note, indent=2)
        print_document(console, case.model, claim, has_reasons=False)
    for step in result.failed_steps:
        print_step_witness(console, step)
    for check in result.premises:
        print_premise_check(console, check, claim)
    console.print()


def print_repair(console: Console, repair: Repair, indent: int = 0) -> None:
    """The source is indented by 4 columns, as the body of a function is."""
    print_line(console, get_repair_title(repair), "bold", indent)
    print_line(console, "\n".join(describe_repair(repair)), indent=indent)
    print_line(console, repair.source, indent=4)


def print_step_witness(console: Console, step: StepCheck) -> None:
    if step.witness:
        print_line(console, f"The counterexample {step.witness['claim']}:", "bold", 2)
        print_document(console, step.witness, None)


def print_premise_check(console: Console, check: PremiseCheck, claim: Claim | None) -> None:
    print_line(console, f"Is the premise «{check.premise}» needed? {describe_premise_check(check)}", "bold", 2)
    if check.witness:
        print_document(console, check.witness, claim)


def print_document(console: Console, document: Document, claim: Claim | None, *, has_reasons: bool = True) -> None:
    """Print the tables of an instance in witness form and, if `has_reasons`, how the conclusion evaluates on it."""
    statement = claim.statement if claim else read_statement(document)
    instance = read_instance(document, statement)
    if has_reasons:
        evaluate_statement(statement, instance)  # so that the tables have the quantities of the premises
        _print_instance(console, statement, instance)
    else:
        _print_tables(console, build_instance_tables(statement, instance))


def print_witness(console: Console, replayed: ReplayedWitness, *, with_statement: bool = False) -> None:
    if with_statement:
        print_line(console, "\n".join(render_statement_lines(replayed.statement)), indent=2)
    _print_instance(console, replayed.statement, replayed.instance)


def _print_instance(console: Console, statement: Statement, instance: Instance) -> None:
    reasons = explain_formula(statement.conclusion, instance)
    _print_tables(console, build_instance_tables(statement, instance, reasons))
    for reason in reasons:
        print_line(console, reason.format_sentence(format_comparison(reason) if reason.relation else ""), "bold", 2)


def _print_tables(console: Console, tables: Iterable[ReportTable]) -> None:
    for table in tables:
        _print_table(console, table, 2)


def _print_table(console: Console, table: ReportTable, indent: int) -> None:
    print_line(console, table.title, "italic", indent)
    widths = [max(map(cell_len, column)) for column in zip(table.header, *table.rows, strict=True)]
    available_width = console.width - indent - 2
    for columns in _group_columns_by_width(widths, table.keys, available_width):
        if _get_total_width(widths, columns) <= available_width:
            console.print(_align_columns(table, {column: widths[column] for column in columns}, indent + 2))
        else:
            console.print(Padding(_build_folding_grid(table, columns), (0, 0, 0, indent + 2), expand=False))
    if table.note:
        print_line(console, table.note, indent=indent + 2)


def _align_columns(table: ReportTable, widths: Mapping[int, int], indent: int) -> Text:
    """Lay out columns that need no folding, which takes rich's tables several times as long."""

    def format_row(row: Sequence[str]) -> str:
        return "  ".join(set_cell_size(row[column], width) for column, width in widths.items())

    header = format_row(table.header)
    lines = [(header, "bold"), ("─" * cell_len(header), "")]
    lines += [(format_row(row), "bold" if index in table.marked else "") for index, row in enumerate(table.rows)]
    return Text("\n").join(Text.assemble(" " * indent, line) for line in lines)


def _build_folding_grid(table: ReportTable, columns: list[int]) -> Grid:
    grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for column in columns:
        grid.add_column(Text(table.header[column]), overflow="fold")
    for index, row in enumerate(table.rows):
        grid.add_row(*(Text(row[column]) for column in columns), style="bold" if index in table.marked else "")
    return grid


def _get_total_width(widths: list[int], columns: Iterable[int]) -> int:
    return sum(widths[column] + 2 for column in columns)


def _group_columns_by_width(widths: list[int], key_count: int, available_width: int) -> list[list[int]]:
    """Split the columns into groups that fit in `available_width`, each starting with the key columns."""
    keys = list(range(key_count))
    groups = [keys.copy()]
    for column in range(key_count, len(widths)):
        if groups[-1] != keys and _get_total_width(widths, [*groups[-1], column]) > available_width:
            groups.append(keys.copy())
        groups[-1].append(column)
    return groups


def print_changes(console: Console, changes: list[Change]) -> None:
    print_line(console, "Changes since the baseline:" if changes else "No change since the baseline.", "bold")
    for change in changes:
        remark = "  (worse)" if change.worse else ""
        text = f"{change.id}: {change.before or 'new'} → {change.after or 'lost'}{remark}"
        print_line(console, text, "red" if change.worse else "", 2)


def print_claim(console: Console, claim: Claim, proof: ProofRecord | str | None) -> None:
    """`proof` is a record, or why there is none."""
    finding = claim.finding and FINDINGS[claim.finding]
    print_line(console, claim.id, "bold")
    is_conditional = claim.assuming and isinstance(proof, ProofRecord)
    sections = {
        "": [claim.summary],
        "Source": [claim.source],
        KERNEL_HEADING if is_conditional else "Statement": render_statement_lines(claim.statement),
        "Where": render_definition_lines(claim.statement),
        "Reading": [claim.reading],
        "Finding": [finding or ""],
        "Why": [claim.cause],
        "Repair": [claim.repair],
        PROSE_HEADING: describe_unchecked_argument(claim.assuming, claim, {}),
        "Needs": [f"{lemma.id}: {lemma.summary}" for lemma in claim.needs],
        **(build_proof_sections(proof) if isinstance(proof, ProofRecord) else {"No proof": [proof or ""]}),
    }
    print_sections(console, sections)


def print_sections(console: Console, sections: Mapping[str, list[str]]) -> None:
    for heading, lines in sections.items():
        if any(lines):
            if heading:
                print_line(console, f"\n{heading}", "bold")
            print_line(console, "\n".join(lines), indent=2)


def build_proof_sections(proof: ProofRecord) -> dict[str, list[str]]:
    kind = "automatic" if proof.automatic else "written"
    heading = f"Proof ({kind}; {format_count(proof.solver_steps, 'solver step')})"
    steps = [f"{number}. {step}" for number, step in enumerate(proof.steps, 1)]
    return {heading: steps, "Laws used": proof.laws, "Lemmas used": proof.lemmas}
