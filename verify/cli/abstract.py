"""The `abstract` command."""

import sys
from collections.abc import Sequence
from pathlib import Path

import click

from verify.cli import parameters
from verify.cli.console import ExitStatus, print_json
from verify.cli.lazy_imports import defer_library_imports
from verify.cli.models import (
    load_model,
    print_lines,
    print_written_path,
    show_progress,
    validate_output_paths,
)
from verify.errors import InputError
from verify.files import write_file_atomically
lazy from verify.api.audit import AuditOptions, audit_without_sympy
lazy from verify.api.compress import Compression, Compressor
lazy from verify.api.partition_input import apply_proposed_partition
lazy from verify.api.solve import find_coarsest_abstractions, get_default_types
lazy from verify.formats.document import check_model_path, save_abstract_model
lazy from verify.report.compression_output import encode_policy_table, serialize_compression
lazy from verify.report.model_json import serialize_abstractions, serialize_written_loss
lazy from verify.report.pages.compression_view import render_compression_page
lazy from verify.report.text.audit_text import describe_written_loss
lazy from verify.report.text.compression_text import describe_compression, format_compression
lazy from verify.report.text.formatting import escape_control_characters
lazy from verify.report.text.model_text import format_abstractions


@click.command()
@parameters.model_parameters
@parameters.goal_options
@click.option(
    "--type",
    "types",
    multiple=True,
    metavar="TYPE",
    help="Only this type: model, homomorphism, q_pi, q_pi_any_policy, q_star, a_star, pi_star.",
)
@parameters.eps_option
@parameters.buckets_option
@click.option(
    "--max-loss", metavar="LOSS", help="Instead of the types, find few blocks that lose at most this, as 0.5 or 2%."
)
@parameters.start_only_option
@parameters.add_flag("--features", help="With --max-loss, find the best variables to drop.")
@parameters.add_file_option("--policy", help="With --max-loss, write the policy as a table: JSON or, to a .csv, CSV.")
@parameters.add_file_option("--html", help="With --max-loss, also write a page that plots blocks against loss.")
@parameters.write_option
@parameters.search_effort_option
@parameters.add_flag("--all", "in_full", help="List the blocks, however many.")
@parameters.json_option
@defer_library_imports()
def abstract_model(
    model: str,
    discount: str | None,
    options: Sequence[str],
    costs: bool,
    start: Sequence[str],
    target: str | None,
    types: Sequence[str],
    eps: str | None,
    width: str | None,
    max_loss: str | None,
    start_only: bool,
    features: bool,
    policy: Path | None,
    html: Path | None,
    write: Path | None,
    effort: int,
    in_full: bool,
    as_json: bool,
) -> None:
    """Find a smallest abstraction of each type, or a small one within a loss budget."""

    requested_types = {*types, *["q_star_eps"] * (eps is not None), *["buckets"] * (width is not None)}
    check_model_path(write)
    validate_output_paths([model], [write, policy, html])
    if max_loss is not None:
        if requested_types:
            raise InputError("give either --max-loss or --type, --eps and --buckets, not both")
        with show_progress():
            mdp = load_model(model, discount, options, costs, start, target)
            compressor = Compressor(mdp, max_loss=max_loss, start_only=start_only, features=features, effort=effort)
            result = compressor.compress_model()
        _write_compression_outputs(result, write, policy, in_full=in_full, as_json=as_json)
        is_interrupted = (
            _write_compression_page(compressor, result, Path(model).name, html) if html else result.interrupted
        )
        sys.exit(ExitStatus.INTERRUPTED if is_interrupted else ExitStatus.OK)
    for flag, value in ("--start-only", start_only), ("--features", features), ("--policy", policy), ("--html", html):
        if value:
            raise InputError(f"{flag} needs --max-loss")
    if write and len(requested_types) != 1:
        raise InputError("--write needs exactly one type: give one --type, or --eps, or --buckets, or --max-loss")
    with show_progress():
        mdp = load_model(model, discount, options, costs, start, target)
        selected_types = requested_types if types or write else get_default_types(mdp)
        abstractions = find_coarsest_abstractions(mdp, selected_types, eps=eps, width=width, effort=effort)
        written_audit = None
        if write and abstractions[0].type == "homomorphism":
            note = (
                "The image of the coarsest homomorphism. Each block has the actions and the value of its first member."
            )
        elif write:
            partitioned = apply_proposed_partition(mdp, abstractions[0], None, ())
            written_audit = audit_without_sympy(partitioned, options=AuditOptions(effort=effort))
            note = f"The abstract MDP of a {abstractions[0].type} abstraction, with uniform weights."
            note += f" {describe_written_loss(written_audit)}"
        if write:
            save_abstract_model(abstractions[0].abstract, mdp, abstractions[0].partition, write, note)
    if as_json:
        print_json(
            serialize_abstractions(abstractions)
            | ({"written": serialize_written_loss(written_audit)} if written_audit else {})
        )
    else:
        print_lines(
            format_abstractions(
                abstractions, in_full, skipped=not (types or write or "q_pi_any_policy" in selected_types)
            )
        )
        if write:
            print_lines([escape_control_characters(note)])
    print_written_path(write)


def _write_compression_outputs(
    result: Compression, model_file: Path | None, policy_file: Path | None, *, in_full: bool, as_json: bool
) -> None:
    if as_json:
        print_json(serialize_compression(result))
    else:
        print_lines(format_compression(result, in_full))
    if model_file:
        note = f"The abstract MDP of a compression. {describe_compression(result)[1]}"
        save_abstract_model(result.abstract, result.mdp, result.partition, model_file, note)
        print_written_path(model_file)
    if policy_file:
        write_file_atomically(policy_file, encode_policy_table(result, as_csv=policy_file.suffix.lower() == ".csv"))
        print_written_path(policy_file)


def _write_compression_page(compressor: Compressor, result: Compression, model_name: str, path: Path) -> bool:
    """Search other budgets for the plot, and write the page. Return whether a search was interrupted."""
    if not (is_interrupted := result.interrupted):
        try:
            with show_progress():
                compressor.search_other_budgets()
        except KeyboardInterrupt:
            is_interrupted = True
    write_file_atomically(path, render_compression_page(model_name, result, compressor.get_tradeoff()))
    print_written_path(path)
    return is_interrupted
