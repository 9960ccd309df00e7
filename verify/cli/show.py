"""The `show` command."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import click
lazy from rich.console import Console

from verify.cli import parameters
from verify.cli.console import print_error, print_json
from verify.errors import InputError
lazy from verify.core.syntax.claims import Claim
lazy from verify.logic.printing.listing import render_definition_lines, render_statement_lines
lazy from verify.papers import load_catalogue
lazy from verify.prove.engine import prove_claim
lazy from verify.report.text.terminal import print_claim, print_line
lazy from verify.report.theorem_latex import HEADER, render_theorem
lazy from verify.run.decide import to_proof_record
lazy from verify.run.options import build_options
lazy from verify.run.processes import Aborted, JobProcess
lazy from verify.scheduling.claim_registry import ClaimRegistry
lazy from verify.scheduling.output_directory import OutputDirectory


@click.command()
@click.argument(
    "selectors", nargs=-1, metavar="[ID]...", help="Ids, globs or .py files. With none, list the catalogue."
)
@parameters.add_directory_option("--smtlib", help="Write each step of the proofs here.")
@parameters.add_flag("--latex", help="Print theorem and proof environments for amsthm.")
@parameters.add_timeout_option("Seconds for each proof, and for loading each file; by default 120.")
@parameters.json_option
def show_claim(
    selectors: Sequence[str], smtlib: Path | None, latex: bool, timeout: float | None, as_json: bool
) -> None:
    """Print a claim's statement, source and proof."""

    if latex and (as_json or not selectors):
        raise InputError("--latex takes an id, a glob or a .py file, and cannot be combined with --json")
    seconds = build_options(timeout=timeout).timeout
    registry, console, descriptions = (
        ClaimRegistry.from_selectors(load_catalogue, selectors, seconds),
        Console(),
        [],
    )
    claims = registry.select_claims(selectors)
    proofs = _find_proofs(registry, claims, seconds) if selectors or smtlib else ((None, []) for _ in claims)
    for claim, (proof, scripts) in zip(claims, proofs, strict=True):
        if smtlib:
            OutputDirectory(smtlib).write_files(
                {f"{claim.id}.{n:03}.smt2": script.encode() for n, script in enumerate(scripts, 1)}
            )
        if as_json:
            metadata = {
                key: getattr(claim, key)
                for key in ("id", "summary", "source", "reading", "cause", "repair", "assuming", "justification")
            }
            lines = {
                "statement": render_statement_lines(claim.statement),
                "definitions": render_definition_lines(claim.statement),
            }
            descriptions.append({**metadata, **lines, "proof": None if isinstance(proof, str) else proof})
        elif latex:
            if isinstance(proof, str):
                print_error(f"{claim.id} is set as a conjecture, as it has no proof: {proof}")
            print(HEADER, render_theorem(claim, None if isinstance(proof, str) else proof), sep="\n")
        elif selectors:
            print_claim(console, claim, proof)
        else:
            print_line(console, f"{claim.id:28} {claim.summary}")
    if as_json:
        print_json({"claims": descriptions})


def _find_proofs(registry: ClaimRegistry, claims: list[Claim], timeout: float) -> Iterator[tuple[Any, list[str]]]:
    with closing(JobProcess()) as process:
        for claim in claims:
            outcome = process.run_job(partial(_find_proof, registry, claim.id), timeout)
            if isinstance(outcome, Aborted):
                cause = f"died ({outcome.crash})" if outcome.crash else f"exceeded the timeout of {timeout:g} seconds"
                outcome = f"the prover {cause}", []
            yield outcome


def _find_proof(registry: ClaimRegistry, claim_id: str, _save_checkpoint: object) -> tuple[Any, list[str]]:
    """Return the proof's record or the reason for its failure, and its SMT-LIB scripts."""

    claim = registry.get_claims()[claim_id]
    if claim.statement.existential:
        return None, []
    with registry.add_source_location():
        attempt = prove_claim(claim, registry.get_preceding_claims(claim))
    return (to_proof_record(attempt), list(attempt.scripts)) if attempt.theorem else (attempt.failure, [])
