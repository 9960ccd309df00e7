"""The `replay` command."""

import os
import sys
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

import click
lazy import msgspec
lazy from rich.console import Console

from verify.cli import parameters
from verify.cli.console import ExitStatus, print_error, print_json
from verify.errors import InputError, ReplayError
lazy from verify.formats.sources import add_source_to_errors
lazy from verify.logic.printing.listing import render_definition_lines, render_statement_lines
lazy from verify.papers import load_catalogue
lazy from verify.report.text.terminal import print_line, print_witness
lazy from verify.run import replay as replaying
lazy from verify.run.certificates.certificate import replay_certificate
lazy from verify.run.certificates.schema import CERTIFICATE_SUFFIX, MAX_CERTIFICATE_BYTES
lazy from verify.run.options import build_options
lazy from verify.run.processes import Aborted, JobProcess
lazy from verify.scheduling.claim_registry import ClaimRegistry

_RUN_RECORD_NAMES = "report.json", "report.new.json", "campaign.json"

type _Outcome = dict[str, object]


@click.command()
@click.argument(
    "files",
    type=parameters.PATH,
    nargs=-1,
    required=True,
    metavar="FILE...",
    help="Witnesses, certificates, or directories of them, such as --out.",
)
@parameters.claim_files_option
@parameters.add_timeout_option("Seconds for each certificate, and for loading each file; by default 120.")
@parameters.add_flag("--verbose", "-v", help="Show every witness and proof in full.")
@parameters.json_option
def replay_witnesses(
    files: Sequence[Path], claims: Sequence[Path], timeout: float | None, verbose: bool, as_json: bool
) -> None:
    """Re-check witnesses and proof certificates, with no search."""

    seconds = build_options(timeout=timeout).timeout
    registry, console = ClaimRegistry.from_paths(load_catalogue, claims, seconds), Console(quiet=as_json)
    paths = [path for file in files for path in _list_evidence_files(file)]
    is_verbose, statuses = verbose or len(paths) == 1, {ExitStatus.OK}
    outcomes: dict[str, list[_Outcome]] = {"witnesses": [], "certificates": []}
    with closing(JobProcess()) as process:
        for path in paths:
            is_certificate = path.suffix == CERTIFICATE_SUFFIX
            try:
                if is_certificate:
                    outcome = _replay_certificate_file(path, registry, console, is_verbose, process, seconds)
                else:
                    outcome = _replay_witness_file(path, registry, console, is_verbose)
            except (ReplayError, InputError) as error:
                is_wrong = isinstance(error, ReplayError)
                print_error(f"{path} does not replay: {error}" if is_wrong else f"error: {error}")
                statuses.add(ExitStatus.FAILED if is_wrong else ExitStatus.BAD_INPUT)
                outcome = {"ok": False, "error": str(error)}
            outcomes["certificates" if is_certificate else "witnesses"].append({"file": str(path), **outcome})
    if as_json:
        print_json(outcomes)
    sys.exit(max(statuses))


def _replay_witness_file(path: Path, registry: ClaimRegistry, console: Console, is_verbose: bool) -> _Outcome:
    with add_source_to_errors(path), registry.add_source_location():
        replayed = replaying.replay(path.read_bytes(), registry.get_claims())
    print_line(console, f"{path} replays: {_describe_subject(replayed.claim_id, replayed.known)} is {replayed.verdict}")
    if is_verbose:
        print_witness(console, replayed, with_statement=True)
    return {"ok": True, "id": replayed.claim_id, "verdict": replayed.verdict, "known_claim": replayed.known}


def _replay_certificate_file(
    path: Path, registry: ClaimRegistry, console: Console, is_verbose: bool, process: JobProcess, timeout: float
) -> _Outcome:
    """Replay in `process`, because the kernel's work is not bounded by the size of the file."""
    result = process.run_job(partial(_run_certificate_job, path, registry), timeout)
    if isinstance(result, Aborted):
        cause = f"crashed ({result.crash})" if result.crash else f"exceeded the timeout of {timeout:g} seconds"
        raise ReplayError(f"the kernel {cause}")
    outcome, summary, details = result
    print_line(console, f"{path} replays: {summary}")
    if is_verbose:
        print_line(console, "\n".join(details), indent=2)
    return dict(outcome)


def _run_certificate_job(
    path: Path, registry: ClaimRegistry, _save_checkpoint: object
) -> tuple[_Outcome, str, list[str]]:
    """Return the outcome for `--json`, a summary, and the lines of the statement and the outline."""
    with add_source_to_errors(path), registry.add_source_location(), path.open("rb") as stream:
        replayed = replay_certificate(stream.read(MAX_CERTIFICATE_BYTES + 1), registry.get_claims())
    subject = _describe_subject(replayed.claim_id, replayed.known)
    summary = f"the statement of {subject} is proved" if replayed.known else f"{subject} is proved"
    details = [*render_statement_lines(replayed.statement), *render_definition_lines(replayed.statement)]
    outcome = {"ok": True, "id": replayed.claim_id, "known_claim": replayed.known}
    return outcome, summary, [*details, "", *replayed.proof.steps]


def _describe_subject(claim_id: str, is_known: bool) -> str:
    return claim_id if is_known else f"the statement in the file ({claim_id} is not a known claim)"


def _list_evidence_files(path: Path) -> list[Path]:
    if not os.path.isdir(path):
        return [path]
    files = [
        file
        for directory in (path, path / "witnesses")
        for file in sorted([*directory.glob("*.json"), *directory.glob(f"*{CERTIFICATE_SUFFIX}")])
        if not _is_run_record(file)
    ]
    if not files:
        raise InputError(f"{path} holds no witness file or certificate")
    return files


def _is_run_record(path: Path) -> bool:
    """Return whether `path` is a report or a saved search, and not the witness of a claim with such a name."""
    if path.name not in _RUN_RECORD_NAMES:
        return False
    try:
        return "evidence" not in msgspec.json.decode(path.read_bytes(), type=dict[str, msgspec.Raw])
    except OSError, msgspec.DecodeError:  # its replay reports the cause
        return False
