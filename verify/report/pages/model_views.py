"""Diagrams and tables for a model, solution, abstraction or audit. Large ones are summarised."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from verify.abstraction.bisimulation import solve_via_quotient
from verify.abstraction.partition import StatePartition
from verify.api.audit import Audit
from verify.api.bounded_values import BoundedValues
from verify.api.solve import SmallestAbstraction, SolvedModel, solve
from verify.core.numbers.rationals import ExtendedRational
from verify.mdp.model import Mdp
from verify.mdp.policies import compute_minimum_values, restrict_choices
from verify.report.figures.diagrams import Diagram, build_mdp_diagram
from verify.report.pages.templating import render_html
from verify.report.text import audit_text as words
from verify.report.text.formatting import SHORT_NUMBER_LENGTH, format_count, format_model_summary, format_readable
from verify.report.text.model_tables import ModelTable, build_audit_tables, build_solution_tables
from verify.report.text.tables import ReportTable

MAX_TRANSITIONS = 50_000  # the limit for expanding or re-solving a model for display
MAX_ROWS = 25
_STATUS_CSS_CLASSES = {True: "good", False: "bad", None: "doubt"}


@dataclass(frozen=True)
class PlotFigure:
    svg: str
    caption: str


@dataclass(frozen=True)
class ModelView:
    notes: Sequence[str]
    parts: Sequence[Diagram | PlotFigure | ReportTable]
    verdict: str = ""
    reason: str = ""
    css_class: str = ""  # a CSS class


def render_audit_page(name: str, audits: Sequence[Audit], *, ranking: bool = False) -> str:
    """Render a standalone HTML page for one audit or, if `ranking` is set, for a variable ranking."""
    return render_html(
        "sheet.html",
        title=f"Audit of {name}",
        sheet=build_ranking_view(audits) if ranking else build_audit_view(*audits),
    )


def build_model_view(mdp: Mdp) -> ModelView:
    def iterate_rows() -> Iterator[list[str]]:
        for name, state_choices in zip(mdp.states, mdp.choices, strict=True):
            for action, (reward, row) in state_choices.items():
                successors = words.format_truncated_list(
                    (f"{mdp.states[t]}: {_format_short_number(p)}" for t, p in row), len(row)
                )
                yield [name, mdp.actions[action], _format_short_number(-reward if mdp.costs else reward), successors]

    header = ["state", "action", "cost" if mdp.costs else "reward", "next"]
    table = (
        [truncate_table(ModelTable("Model", header, iterate_rows(), len(mdp.sparse.action)), keys=2)]
        if _is_within_size_limit(mdp)
        else []
    )
    return ModelView(mdp.notes, [build_mdp_diagram(mdp), *table])


def build_solution_view(solved: SolvedModel | BoundedValues) -> ModelView:
    mdp, tables = solved.mdp, build_solution_tables(solved)
    if isinstance(solved, BoundedValues):
        return ModelView([*mdp.notes, *tables.notes], [truncate_table(tables.values)])
    optimal = ((s, a) for s, actions in enumerate(solved.solution.optimal_actions) for a in actions)
    notes = {"V*": list(solved.convert_values(_format_short_number).values())}
    diagram = build_mdp_diagram(mdp, followed=set(optimal), followed_legend="optimal actions", notes=notes)
    return ModelView([*mdp.notes, *tables.notes], [diagram, truncate_table(tables.values)])


def build_abstraction_view(abstraction: SmallestAbstraction) -> ModelView:
    minimality = (
        "the least possible"
        if abstraction.minimal
        else f"not proved the least: at least {abstraction.at_least:,} are needed"
    )
    summary = (
        f"{format_count(abstraction.size, 'block')} of the type {words.TYPE_NAMES[abstraction.type]}, {minimality}."
    )
    diagram = build_mdp_diagram(replace(abstraction.mdp, blocks=abstraction.partition.block.tolist(), weights=None))
    return ModelView(
        [summary, *abstraction.mdp.notes], [diagram, _build_block_table(abstraction.mdp, abstraction.partition)]
    )


def build_audit_view(audit: Audit) -> ModelView:
    tables = build_audit_tables(audit)
    notes = [f"{tables.summary}.", *audit.mdp.notes]
    parts = [
        truncate_table(tables.loss),
        truncate_table(tables.types),
        *_build_audit_parts(audit),
        *([truncate_table(tables.lost_actions, keys=0)] if audit.lost_actions else []),
        truncate_table(tables.theorems),
        _build_block_table(audit.mdp, audit.partition),
    ]
    verdict, reason = words.describe_verdict(audit)
    return ModelView(notes, parts, f"{verdict.capitalize()}.", reason, _STATUS_CSS_CLASSES[audit.ok])


def build_ranking_view(audits: Sequence[Audit]) -> ModelView:
    header, *rows = map(list, words.build_ranking_rows(audits))
    marked = frozenset(i for i, audit in enumerate(audits) if audit.ok is False)
    table = ReportTable("The cost of dropping each variable", header, rows, marked=marked, note=words.RANKING_CAVEAT)
    return ModelView([f"{format_model_summary(audits[0].mdp)}.", *audits[0].mdp.notes], [table])


def _build_audit_parts(audit: Audit) -> Iterator[Diagram | ReportTable]:
    """The ground and abstract MDPs under the worst optimal abstract policy, and their values side by side."""
    mdp, block = replace(audit.mdp, blocks=audit.partition.block.tolist()), audit.partition.block.tolist()
    index = {name: action for action, name in enumerate(mdp.actions)}
    policy = [index[name] for name in audit.loss.abstract_policy or ()]
    worst = [] if audit.loss.state is None else [mdp.states.index(audit.loss.state)]
    thick = f"{'the worst' if worst else 'an'} optimal abstract policy"
    followed = {(state, policy[b]) for state, b in enumerate(block)} if policy else set()
    yield build_mdp_diagram(
        mdp, marked=worst, marked_legend="where it loses most", followed=followed, followed_legend=thick
    )
    if audit.abstract:
        abstract = replace(audit.abstract, states=[f"b{b}" for b in range(audit.size)])
        diagram = build_mdp_diagram(abstract, followed=set(enumerate(policy)), followed_legend=thick)
        yield Diagram(diagram.picture, f"The abstract MDP: {diagram.caption}")
    if audit.abstract and policy and _is_within_size_limit(mdp):
        yield _build_value_comparison_table(mdp, audit.abstract, block, policy, worst)


def _build_value_comparison_table(
    mdp: Mdp, abstract: Mdp, block: list[int], policy: list[int], worst: list[int]
) -> ReportTable:
    ground, abstract_values = solve(mdp), solve_via_quotient(abstract).values
    chosen = mdp.sparse.action == np.array(policy)[np.array(block)[mdp.sparse.state]]
    policy_values = [
        -np.inf if value is None else value
        for value in compute_minimum_values(restrict_choices(mdp, chosen), solve_via_quotient)
    ]
    losses = [
        np.inf if isinstance(actual, float) else optimal_value - actual
        for optimal_value, actual in zip(ground.solution.values, policy_values, strict=True)
    ]
    order = list(range(len(block)))
    if len(order) > MAX_ROWS:
        order.sort(key=lambda state: (state not in worst, -losses[state]))

    def build_row(state: int) -> list[str]:
        name, b = mdp.states[state], block[state]
        optimal_value, predicted, actual = (
            _format_short_number(-value if mdp.costs else value)
            for value in (ground.solution.values[state], abstract_values[b], policy_values[state])
        )
        optimal = ", ".join(ground.optimal_actions[name])
        return [
            name,
            f"b{b}",
            optimal,
            mdp.actions[policy[b]],
            optimal_value,
            predicted,
            actual,
            _format_short_number(losses[state]),
        ]

    header = ["state", "block", "optimal actions", "abstract action", "V*", "abstract V*", "real value", "loss"]
    title = "Ground and abstract " + ("costs" if mdp.costs else "values")
    table = truncate_table(
        ModelTable(title + ", largest loss first" * (len(order) > MAX_ROWS), header, map(build_row, order), len(order))
    )
    return replace(table, marked=frozenset(map(order.index, worst)))


def _build_block_table(mdp: Mdp, partition: StatePartition) -> ReportTable:
    def build_row(block: int) -> list[str]:
        members = np.flatnonzero(partition.block == block).tolist()
        return [
            f"b{block}",
            f"{len(members):,}",
            words.format_truncated_list((mdp.states[s] for s in members), len(members)),
        ]

    return truncate_table(
        ModelTable("Blocks", ["block", "size", "members"], map(build_row, range(partition.size)), partition.size)
    )


def truncate_table(table: ModelTable, keys: int = 1) -> ReportTable:
    note = f"The first {MAX_ROWS} of {table.row_count:,} rows." if table.row_count > MAX_ROWS else ""
    return ReportTable(table.title, table.header, list(islice(table.rows, MAX_ROWS)), keys, note=note)


def _is_within_size_limit(mdp: Mdp) -> bool:
    return len(mdp.sparse.target) <= MAX_TRANSITIONS


def _format_short_number(number: ExtendedRational) -> str:
    return format_readable(number, SHORT_NUMBER_LENGTH)
