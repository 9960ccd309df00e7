"""The commands that decide claims: `check` and `search`."""

import re
from collections.abc import Sequence
from pathlib import Path

import click

from verify.cli import parameters
from verify.cli.lazy_imports import defer_library_imports
from verify.errors import InputError
lazy from verify.cli.check_runner import CommandSession
lazy from verify.run.options import build_options
lazy from verify.scheduling.resumable_search import ResumableSearch

_out_option = parameters.add_directory_option(
    "--out", default="reports/latest", help="The directory for reports and witnesses."
)
_run_options = parameters.combine_parameters(
    parameters.seed_option,
    click.option("--effort", default=1, help="Multiply every budget of instances and solver work."),
    click.option(
        "--workers", type=click.IntRange(1, 512), metavar="INTEGER", help="Processes; by default, one per core."
    ),
    parameters.claim_timeout_option,
    parameters.add_flag("--verbose", "-v", help="Show every result in full."),
    parameters.json_option,
)

_SECONDS_PER_UNIT = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


@click.command()
@click.argument("selectors", nargs=-1, metavar="[SELECTOR]...", help="Ids, globs such as 'li.2.*', or your .py files.")
@_out_option
@parameters.add_directory_option("--witnesses", help="Put witnesses and certificates here, with a gallery page.")
@click.option(
    "--require", metavar="VERDICT", help="The weakest verdict that passes: tested, bounded, conditional or proved."
)
@parameters.add_file_option("--baseline", help="An earlier report.json; fail on a weaker verdict or a lost claim.")
@parameters.cvc5_option
@parameters.add_flag("--premises", help="Drop each premise in turn: is it needed?")
@parameters.add_flag("--tightness", help="Maximise left side over right side.")
@parameters.add_number_option("--discount", help="The discount for --tightness.")
@parameters.add_flag("--repair", help="Propose and decide repairs of each refuted claim.")
@parameters.add_flag("--no-cache", help="Reuse no stored certificate or witness.")
@_run_options
def check_claims(
    selectors: Sequence[str],
    out: Path,
    witnesses: Path | None,
    require: str | None,
    baseline: Path | None,
    cvc5: bool,
    premises: bool,
    tightness: bool,
    discount: str | None,
    repair: bool,
    no_cache: bool,
    seed: int,
    effort: int,
    workers: int | None,
    timeout: float | None,
    verbose: bool,
    as_json: bool,
) -> None:
    """Decide claims: by default all those of the two papers."""

    with defer_library_imports(for_claims=True):
        options = build_options(seed, effort, timeout, require, cvc5, premises, tightness, discount, repair)
        create_session = CommandSession  # resolves the lazy import
    runner = create_session(selectors, options, out, witnesses, baseline)  # claim files import libraries as usual
    with defer_library_imports(for_claims=True):
        with runner.start_workers(workers) as (pool, on_result):
            runner.run.check_claims(pool, on_result, None if no_cache else runner.evidence_path)
        runner.finish_run(verbose, as_json, reuse_renderings=not no_cache)


@click.command()
@parameters.selectors_argument
@click.option("--time", default="1m", metavar="DURATION", help="How long to search: 90, 90s, 10m or 2h.")
@click.option("--scheduler", metavar="ADDRESS", help="Use this Dask cluster.")
@_out_option
@_run_options
def search_counterexamples(
    selectors: Sequence[str],
    time: str,
    scheduler: str | None,
    out: Path,
    seed: int,
    effort: int,
    workers: int | None,
    timeout: float | None,
    verbose: bool,
    as_json: bool,
) -> None:
    """Search for counterexamples over growing sizes. Run it again with the same --out to resume."""

    duration = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) *([smhd]?)", time.strip().lower())
    if not duration:
        raise InputError(f"--time takes a duration such as 90, 90s, 10m or 2h, not {time!r}")
    if scheduler and workers:
        raise InputError("--workers sets local processes; with --scheduler, the cluster has its own")
    seconds = float(duration[1]) * _SECONDS_PER_UNIT[duration[2]]
    runner = CommandSession(
        selectors, build_options(seed, effort, timeout), out, command=["search", "--time", duration[0]]
    )
    resumable_search = ResumableSearch(runner.run, runner.output_directory)
    with runner.start_workers(workers, scheduler, seconds) as (pool, on_result):
        resumable_search.run_search(pool, seconds, on_result)
    runner.finish_run(verbose, as_json)
