"""The commands on a user's own model: `solve` and `audit`, and what they share with `abstract`."""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import click
lazy from rich.console import Console
lazy from rich.text import Text

from verify.cli import parameters
from verify.cli.console import ExitStatus, print_error, print_json
from verify.cli.lazy_imports import defer_library_imports
from verify.errors import InputError
from verify.files import resolve_destination, write_file_atomically
from verify.mdp.progress import listen_for_forecast, listening
lazy from verify.api import solve
lazy from verify.api.audit import Audit, AuditOptions, audit_without_sympy
lazy from verify.api.load import load, parse_options
lazy from verify.api.partition_input import apply_proposed_partition
lazy from verify.api.ranking import rank_variables_without_sympy
lazy from verify.formats.blocks import apply_blocks_file
lazy from verify.formats.document import check_model_path, save_abstract_model
lazy from verify.mdp.model import Mdp
lazy from verify.report.model_json import (
    encode_policy,
    serialize_audit,
    serialize_ranking,
    serialize_solution,
)
lazy from verify.report.pages.model_views import render_audit_page
lazy from verify.report.text.formatting import escape_control_characters
lazy from verify.report.text.model_text import format_audit, format_ranking, format_solution

_EXACT_FALLBACK_NOTICE = "Floats are inconclusive for this model, so the bounds need exact values, which may take long."


@click.command()
@parameters.model_parameters
@parameters.goal_options
@parameters.add_number_option(
    "--precision", help="Give proved bounds at most this far apart, as 1e-6, not exact values."
)
@parameters.add_flag("--all", "in_full", help="Show every state, and every fraction in full.")
@parameters.json_option
@defer_library_imports()
def solve_model(
    model: str,
    discount: str | None,
    options: Sequence[str],
    costs: bool,
    start: Sequence[str],
    target: str | None,
    precision: str | None,
    in_full: bool,
    as_json: bool,
) -> None:
    """Give a model's exact optimal values and all its optimal actions, or proved bounds on the values."""

    def print_forecast(forecast: str) -> None:
        print_error(forecast if precision is None else _EXACT_FALLBACK_NOTICE)

    with show_progress(), listen_for_forecast(print_forecast):
        solved = solve.solve(load_model(model, discount, options, costs, start, target), precision=precision)
    if as_json:
        print_json(serialize_solution(solved))
    else:
        print_lines(format_solution(solved, in_full))


@click.command()
@parameters.model_parameters
@parameters.goal_options
@parameters.add_file_option("--blocks", help="A JSON or CSV file with the blocks, and any weights.")
@click.option("--drop", multiple=True, metavar="NAME", help="Merge the states that differ only in this variable.")
@parameters.add_flag("--rank", help="Rank the variables even if the model has blocks.")
@click.option("--tolerance", metavar="LOSS", help="Pass if the loss is at most this, as 0.5 or 2%.")
@parameters.start_only_option
@parameters.eps_option
@parameters.buckets_option
@parameters.write_option
@parameters.add_file_option("--policy", help="Write the lifted policy, as JSON or, to a .csv, as CSV.")
@parameters.add_file_option("--html", help="Also write the findings as a page that works offline.")
@parameters.search_effort_option
@parameters.add_flag("--exact", help="Give exact numbers even where they are long.")
@parameters.json_option
@defer_library_imports()
def audit_model(
    model: str,
    discount: str | None,
    options: Sequence[str],
    costs: bool,
    start: Sequence[str],
    target: str | None,
    blocks: Path | None,
    drop: Sequence[str],
    rank: bool,
    tolerance: str | None,
    start_only: bool,
    eps: str | None,
    width: str | None,
    write: Path | None,
    policy: Path | None,
    html: Path | None,
    effort: int,
    exact: bool,
    as_json: bool,
) -> None:
    """Judge a partition: its types, whether it is safe, and its worst loss. With none, rank the variables."""

    if bool(blocks) + bool(drop) + rank > 1:
        raise InputError("give only one of --blocks, --drop and --rank")
    check_model_path(write)
    validate_output_paths([model, blocks], [write, policy, html])
    with show_progress():
        mdp = load_model(model, discount, options, costs, start, target)
        audit_options = AuditOptions(tolerance, start_only, eps, width, effort, exact)
        if blocks:
            mdp = apply_blocks_file(mdp, blocks)
        if ranking := rank or not (drop or mdp.blocks is not None):
            if not mdp.variables:
                raise InputError(f"{model} has no variables to rank: give a partition with --blocks FILE")
            if write or policy:
                raise InputError("--write and --policy need one partition: give --blocks or --drop")
            audits = rank_variables_without_sympy(mdp, audit_options)
        else:
            names = (name for text in drop for name in ([text] if text in mdp.variables else text.split(",")))
            dropped = tuple(dict.fromkeys(names))
            mdp = apply_proposed_partition(mdp, None, None, dropped)
            audits = [audit_without_sympy(mdp, dropped, audit_options)]
    if as_json:
        print_json(serialize_ranking(audits) if ranking else serialize_audit(audits[0]))
    else:
        print_lines(format_ranking(audits) if ranking else format_audit(audits[0]))
    if html:
        write_file_atomically(html, render_audit_page(Path(model).name, audits, ranking=ranking))
        print_written_path(html)
    if not ranking:
        _write_audit_outputs(audits[0], write, policy)
        sys.exit({True: ExitStatus.OK, False: ExitStatus.FAILED, None: ExitStatus.EVIDENCE_MISSING}[audits[0].ok])


def load_model(
    model: str,
    discount: str | None,
    options: Sequence[str],
    costs: bool,
    start: Sequence[str] = (),
    target: str | None = None,
) -> Mdp:

    settings = parse_options(list(options))
    for name, flag in ("costs", costs or None), ("start", list(start) or None), ("target", target):
        if flag is not None and settings.setdefault(name, flag) is not flag:
            raise InputError(f"give either --{name} or -o {name}=..., not both")
    return load(model, discount, **settings)


def _write_audit_outputs(result: Audit, model_file: Path | None, policy_file: Path | None) -> None:

    if model_file and result.abstract:
        save_abstract_model(
            result.abstract, result.mdp, result.partition, model_file, "The abstract MDP of an audited partition."
        )
        print_written_path(model_file)
    elif model_file:
        print_error(f"{model_file} was not written, as there is no abstract MDP")
    if policy_file and result.policy:
        write_file_atomically(policy_file, encode_policy(result.policy, as_csv=policy_file.suffix.lower() == ".csv"))
        print_written_path(policy_file)
    elif policy_file:
        print_error(f"{policy_file} was not written, as there is no optimal abstract policy")


def validate_output_paths(inputs: Sequence[str | Path | None], outputs: Sequence[Path | None]) -> None:
    """Reject `outputs` that would overwrite one of `inputs`, another output, or a non-regular file."""
    used_paths = {Path(os.path.realpath(file)) for file in inputs if file}
    for output in filter(None, outputs):
        if (resolved_path := resolve_destination(output)) in used_paths:
            raise InputError(f"writing {output} would replace another file of this command; choose a new name")
        used_paths.add(resolved_path)


def print_written_path(path: Path | None) -> None:
    if path:
        print_error(f"wrote {path}")


def print_lines(lines: Iterable[str]) -> None:
    sys.stdout.writelines(f"{line}\n" for line in lines)


@contextmanager
def show_progress() -> Iterator[None]:
    """Show a spinner with the current step if stderr is a terminal."""
    if not sys.stderr.isatty():
        yield
        return

    with (
        Console(stderr=True).status("") as status,
        listening(lambda step: status.update(Text(escape_control_characters(step)))),
    ):
        yield
