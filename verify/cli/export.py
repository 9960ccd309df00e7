"""The `export` command."""

import sys
from collections.abc import Sequence
from pathlib import Path

import click

from verify.cli import models, parameters
from verify.cli.console import ExitStatus, print_error
from verify.errors import InputError, ReplayError
from verify.files import write_file_atomically
lazy from verify.formats.sources import add_source_to_errors
lazy from verify.papers import load_catalogue
lazy from verify.report.export import EXPORTS
lazy from verify.run.options import build_options
lazy from verify.run.replay import replay
lazy from verify.scheduling.claim_registry import ClaimRegistry


@click.command()
@click.argument("witness", type=parameters.PATH, help="A witness file.")
@parameters.add_file_option("--to", required=True, help="A .tex, .svg or .dot file to write.")
@parameters.claim_files_option
@parameters.add_timeout_option("Seconds for loading each claim file; by default 120.")
def export_witness(witness: Path, to: Path, claims: Sequence[Path], timeout: float | None) -> None:
    """Replay a witness, then write it as LaTeX or as a diagram."""

    if (render := EXPORTS.get(to.suffix.lower())) is None:
        raise InputError(f"--to must end in one of {', '.join(EXPORTS)}")
    models.validate_output_paths([witness], [to])
    known_claims = ClaimRegistry.from_paths(load_catalogue, claims, build_options(timeout=timeout).timeout).get_claims()
    try:
        with add_source_to_errors(witness):
            content = render(replay(witness.read_bytes(), known_claims))
    except ReplayError as error:
        print_error(f"{witness} does not replay, so nothing was written: {error}")
        sys.exit(ExitStatus.FAILED)
    write_file_atomically(to, content)
    models.print_written_path(to)
