"""The `prove` command."""

import sys
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

import click
lazy from rich.console import Console

from verify.cli import parameters
from verify.cli.console import print_json
lazy from verify.cli.check_runner import EXIT_STATUSES
lazy from verify.papers import load_catalogue
lazy from verify.report.text.terminal import print_result
lazy from verify.run.checkpoints import recover_result
lazy from verify.run.options import build_options
lazy from verify.run.processes import Aborted, JobProcess
lazy from verify.run.results import compare_with_expected, get_worst_status
lazy from verify.scheduling.claim_registry import ClaimRegistry
lazy from verify.scheduling.scheduler import CheckRun, decide_registered_claim


@click.command()
@parameters.selectors_argument
@parameters.cvc5_option
@parameters.seed_option
@parameters.claim_timeout_option
@parameters.json_option
def prove_claims(selectors: Sequence[str], cvc5: bool, seed: int, timeout: float | None, as_json: bool) -> None:
    """Run only the prover, and say of each failing step whether it is false. Write no file."""

    options = replace(build_options(seed, timeout=timeout, cvc5=cvc5), proof_only=True)
    registry = ClaimRegistry.from_selectors(load_catalogue, selectors, options.timeout)
    run, console = CheckRun(registry, registry.select_claims(selectors), options), Console(quiet=as_json)
    with closing(JobProcess()) as process:
        for claim in run.claims:
            outcome = process.run_job(run.create_job(claim, decide_registered_claim), options.timeout)
            result = recover_result(claim.id, outcome, options.timeout) if isinstance(outcome, Aborted) else outcome
            run.finished[claim.id] = compare_with_expected(claim, result, None)
            print_result(console, result, claim)
    if as_json:
        print_json({"claims": run.results})
    sys.exit(EXIT_STATUSES[get_worst_status(run.results)])
